// Graphs of nodes, and the functions that they call.
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "core/op/op_def.h"

typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Function Function;
typedef struct FunctionLibrary FunctionLibrary;

// One output of a node. Laid out as TF_Output.
typedef struct Port {
  Node *node;
  int index;
} Port;

typedef VEC(Node *) Nodes;
typedef VEC(Port) Ports;

// The GraphDef version that TensorFlow 2.21 writes.
enum { GRAPH_DEF_VERSION = 2474 };

// A node lives as long as its graph.
struct Node {
  Graph *graph;
  int id;  // Its place in graph->nodes.
  const char *name, *op, *device;
  const OpDef *def;
  Function *function;  // Set if the op is a function's name.
  Attrs attrs;         // Checked, with defaults.
  int num_inputs, num_outputs;
  Port *inputs;
  DType *input_types, *output_types;  // As the signature has them, with DT_REF.
  Nodes control_inputs;

  Ports consumers;  // Each is a node and one of its inputs. These two hold after graph_index_consumers.
  Nodes control_outputs;
  struct Facts *facts;  // One for each output, once it is inferred: see graph/infer.h.
  Str recorded_shapes;  // The encoded AttrValue of an imported "_output_shapes".
  Str full_type;        // An encoded FullTypeDef, which is only passed on.
  uint64_t mark;        // For walks: see graph_new_mark.
};

struct Graph {
  RefCount refs;
  Mutex mutex;  // Guards everything here and in the nodes. The functions below expect it held.
  Nodes nodes;
  Map by_name;
  FunctionLibrary *library;
  int producer;
  bool requires_shape_functions;  // Of the ops that plugins define.
  _Atomic uint64_t edits;         // Raised whenever a node that is there changes. Needs no mutex to be read.

  Arena arena;
  size_t num_inferred;  // The nodes before this one have their facts.
  bool has_consumers;
  uint64_t last_mark;
  Map next_suffixes;  // For graph_unique_name.
  Map callees;        // A reference to each function that a node names as its op, by its identity.
};

MUST_USE Status *graph_new(Graph **graph);
Graph *graph_share(Graph *graph);
void graph_release(Graph *graph);  // Without the mutex.
DEFINE_SCOPED(Graph, graph_release)
Node *graph_find(const Graph *graph, Str name);

static inline bool node_is(const Node *node, const char *op) { return text_equal(node->op, op); }
static inline DType port_type(Port port) { return port.node->output_types[port.index]; }
// INVALID_ARGUMENT for NULL or a node of another graph, and OUT_OF_RANGE for an output that it lacks.
MUST_USE Status *graph_check_node(const Graph *graph, const Node *node);
MUST_USE Status *graph_check_port(const Graph *graph, Port port);
// Splits "node:1", or "node" for "node:0".
Str tensor_name_split(Str name, int *index);
MUST_USE Status *graph_find_port(const Graph *graph, Str name, Port *port);

// From now on, the graph keeps each node's consumers and control outputs.
MUST_USE Status *graph_index_consumers(Graph *graph);
// A value that no node's `mark` has yet.
static inline uint64_t graph_new_mark(Graph *graph) { return ++graph->last_mark; }

// Tells whether a walk goes from `node` to one of its sources, whose index is CONTROL_EDGE for a control
// input.
enum { CONTROL_EDGE = -1 };
typedef bool (*EdgeFilter)(void *context, const Node *node, Port source);
// Appends the roots and all that they depend on, each once and after its sources. A loop's NextIteration
// comes after its Merge; any other cycle is an error. `follow` may be NULL.
MUST_USE Status *graph_walk(Graph *graph, Node *const *roots, size_t count, EdgeFilter follow, void *context,
                            Nodes *order);

// Functions are immutable and reference-counted. A library is a thread-safe set of them, by name.
Function *function_share(Function *function);
void function_release(Function *function);
DEFINE_SCOPED(Function, function_release)
const char *function_name(const Function *function);
MUST_USE Status *function_signature(Function *function, const OpDef **signature);

MUST_USE Status *library_new(FunctionLibrary **library);
void library_free(FunctionLibrary *library);
// The same definition again is fine; another under a taken name is INVALID_ARGUMENT.
MUST_USE Status *library_add(FunctionLibrary *library, Function *function);
MUST_USE Status *library_remove(FunctionLibrary *library, Str name);
Function *library_find(FunctionLibrary *library, Str name);  // A new reference, or NULL.

// A function's nodes, with its attr placeholders filled in.
typedef struct FunctionBody {
  Graph *graph;
  Nodes arguments;    // An "_Arg" node for each tensor passed in.
  VEC(Port) results;  // One for each tensor returned.
  Nodes effects;      // Those of control_ret, or else the stateful: they run even if no result needs them.
  bool names_its_effects;  // It has a control_ret.
  const Function *owner;   // The function that caches this body, or NULL.
} FunctionBody;

// `library` resolves the functions that the body names as ops. The body is parsed on first use for these
// attrs, never changes, and lasts as long as the function. Thread-safe.
MUST_USE Status *function_instantiate(Function *function, FunctionLibrary *library, const Attrs *attrs,
                                      const FunctionBody **body);
// Whether the result at that index is just the argument at that index, as for a loop's invariant.
bool body_passes_through(const FunctionBody *body, int index);
