// What the parts of the importer share.
#pragma once

#include "compiler/import/tensorflow/import.h"
#include "compiler/ir/build.h"

// How deep calls and loops may lie within one module. A deeper call becomes a program of its own.
enum { MAX_NESTING = 48 };

// The importer guesses that variables are not written, that nothing blocks, and that loops keep their shapes.
// An attempt that learns otherwise notes it here, and is made again.
typedef struct Findings {
  Arena arena;
  Map variables;        // By address: see variables.c.
  Map loops;            // By node and index: see loop_shapes.c.
  bool writes_unknown;  // It may write to any variable.
  bool is_ordered;      // Instructions may block, so every dependency must be recorded.
  bool widens_halves;   // It multiplies matrices of a half type: see halves.c.
  bool must_retry;
  int attempts;
} Findings;

typedef struct Importer {
  const Environment *environment;
  Module *module;
  Findings *findings;
  Region *region;  // Where instructions go.
  Arena scratch;   // For this attempt.
  bool folds, is_plain;
  Value *dead;  // Stands for every value, and every predicate, that is dead in all runs.
  Map joins;    // Of pairs of predicates.
  int depth, loop_depth;
  size_t num_imported;
  int num_reference_writes;
  bool may_poll;  // A variable has been read in a loop.
  int awaited_mark;
  bool is_refused, lacks_a_function;
} Importer;

// In stock, what is read from a version 1 variable is the variable's own memory, and shows later writes.
typedef struct Alias {
  Value *handle;
  int writes_before, loop_depth;  // As they were when it was read.
} Alias;

// One output of a node. It counts only once, and if, its predicate is alive.
typedef struct Edge {
  Value *value, *predicate;
  const DeviceName *device;
  const Alias *alias;  // Or NULL.
} Edge;

// What has become of a node.
typedef struct NodeState {
  Edge *outputs, *fed;  // An output that is not fed has no value there.
  Value *done;          // The predicate of a control edge from it.
  struct Frame *frame;  // The loop that its outputs are in.
  uint64_t used;        // Bit i: something takes output i. The last bit stands for the rest too.
  int last_write;       // The newest write to a version 1 variable that it comes after.
  bool is_imported, is_required, is_fetched;
} NodeState;

// One use of a graph: the session's, or a function's body at one call.
typedef struct Scope {
  const struct Scope *caller;
  const Function *function;
  const char *path;
  Device *device;
  Value *predicate;  // Of all its nodes.
  NodeState *nodes;  // By id.
} Scope;

// A node that is being imported, with its inputs and the outputs so far.
typedef struct Site {
  Importer *importer;
  const Scope *scope;
  const Node *node;
  const Attrs *attrs;
  Builder b;  // Its predicate covers all the node's inputs, control inputs too.
  Edge *edges, *outputs;
  Value **inputs;  // The values of those edges.
  Value *controls, *done;
  uint64_t used;
  bool is_required;  // It must run even if nothing uses its outputs.
  bool is_fetched;
} Site;

static inline uint64_t output_bit(int index) { return (uint64_t)1 << MIN(index, 63); }
static inline Device *site_device(const Site *site) { return site->b.origin->device; }

static inline const Edge *port_edge(const Scope *scope, Port port) {
  const NodeState *source = &scope->nodes[port.node->id];
  if (source->fed && source->fed[port.index].value) return &source->fed[port.index];
  return source->outputs ? &source->outputs[port.index] : NULL;
}

// --- edges.c ---

// A predicate that is alive if both are. Either may be NULL.
Value *join_predicates(Site *site, Value *first, Value *second);
// Sets an output, under the site's predicate.
void give_output(Site *site, int index, Value *value);
// Makes an instruction's results, of unknown shape, the node's outputs. NULL after a failure.
Instr *add_node_instr(Site *site, Opcode opcode, Value *const *operands, int count);
// Makes control edges from the node wait for the instruction.
void finish_node_instr(Site *site, Instr *instr);
// Makes an output an input unchanged.
void pass_input(Site *site, int input, int output);
// The predicate of a control edge from a node that gives this edge, and does nothing else.
Value *arrival(Site *site, const Edge *edge);
// The edge as a value that is itself dead when its predicate is: for where deadness must show at run time.
Value *gate(Site *site, const Edge *edge);
// Gives the value the sizes that the others have in common, and late symbols for the rest. Without
// `keeps_late`, no late size counts as common, as it may belong to a region that the value lies outside.
void merge_shapes(Module *module, Value *value, Value *const *others, int count, bool keeps_late);

// --- nodes.c ---

MUST_USE Status *scope_open(Importer *importer, Scope *scope, const Graph *graph);
// The nodes are in the order of graph_walk.
MUST_USE Status *import_nodes(Importer *importer, const Scope *scope, const Nodes *order);
MUST_USE Status *import_node(Importer *importer, const Scope *scope, const Node *node);
// A site with no inputs yet.
MUST_USE Status *site_begin(Importer *importer, const Scope *scope, const Node *node, Device *device,
                            Site *site);
// Gathers a node's device and inputs. A variable is read wherever a plain tensor is wanted.
MUST_USE Status *site_open(Importer *importer, const Scope *scope, const Node *node, Site *site);
MUST_USE Status *import_site(Site *site);
// A port as a result of a graph or a function. A variable is read.
MUST_USE Status *result_edge(Site *site, const Scope *scope, Port port, Edge *edge);

// --- kernels.c ---

MUST_USE Status *import_kernel(Site *site);

// --- expand.c ---

bool is_expanded(const Node *node);
MUST_USE Status *import_expanded(Site *site);

// --- calls.c ---

MUST_USE Status *import_call(Site *site);
MUST_USE Status *import_symbolic_gradient(Site *site);
MUST_USE Status *import_xla(Site *site);
MUST_USE Status *import_if(Site *site);
MUST_USE Status *import_case(Site *site);
MUST_USE Status *import_while(Site *site);

// --- loop_shapes.c ---

// Gives a value that a loop carries the shape that it is guessed to keep, from the one that it starts with.
void guess_loop_shape(Importer *importer, const Node *loop, int index, const Value *first, Value *carried);
// Notes where the next iteration's value differs.
void check_loop_shape(Importer *importer, const Node *loop, int index, const Value *carried,
                      const Value *next);

// --- frames.c ---

MUST_USE Status *import_switch(Site *site);
MUST_USE Status *import_merge(Site *site);
bool is_merge(const Node *node);
bool is_frame_edge(const Node *node);  // An Enter, an Exit or a NextIteration.
MUST_USE Status *import_with_frames(Importer *importer, const Scope *scope, const Nodes *order);

// --- variables.c ---

MUST_USE Status *import_variable(Site *site);
// `*reader` is the instruction that reads it, or NULL if it is taken for a constant.
MUST_USE Status *read_variable(Site *site, Value *handle, DType dtype, Value **value, Instr **reader);
// Gives a constant handle the hints that a shape rule may count on.
MUST_USE Status *describe_handle(Importer *importer, Value *handle);
// Notes which variables the instruction may write to.
MUST_USE Status *note_writes(Importer *importer, const Instr *instr);
// Whether the value is the constant that reads of the variable have become.
bool is_known_to_hold(Importer *importer, const Value *handle, const Value *value);
void note_unknown_writes(Importer *importer);
void findings_restart(Findings *findings);
void findings_free(Findings *findings);
