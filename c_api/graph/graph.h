// Graphs of nodes, and the functions that they call.
#pragma once

#include "base/map.h"
#include "core/op_def.h"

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
};

struct Graph {
  RefCount refs;
  Mutex mutex;  // Guards everything here and in the nodes. The functions below expect it held.
  Nodes nodes;
  Map by_name;
  FunctionLibrary *library;
  int producer;
  uint64_t edits;  // Raised whenever a node that is already there changes.
};

MUST_USE Status *graph_new(Graph **graph);
Graph *graph_share(Graph *graph);
void graph_release(Graph *graph);  // Without the mutex.
Node *graph_find(const Graph *graph, Str name);

// Functions are immutable and reference-counted. A library is a thread-safe set of them, by name.
Function *function_share(Function *function);
void function_release(Function *function);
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
  Nodes effects;      // Those of control_ret: they run even if no result needs them.
} FunctionBody;

// `library` resolves the functions that the body names as ops. The body is parsed on first use for these
// attrs, never changes, and lasts as long as the function. Thread-safe.
MUST_USE Status *function_instantiate(Function *function, FunctionLibrary *library, const Attrs *attrs,
                                      const FunctionBody **body);
