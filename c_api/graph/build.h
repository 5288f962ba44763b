// Adding nodes to a graph, and changing them. The graph's mutex is held throughout.
#pragma once

#include "graph/graph.h"

// What graph_add_node copies.
typedef struct NodeSpec {
  const char *name, *op, *device;  // The device may be NULL.
  const Attrs *attrs;              // Or NULL. Those that follow from the inputs may be left out.
  const Port *inputs;              // With lists laid flat.
  int num_inputs;
  // For each argument given, the length of its list or NOT_A_LIST. With NULL, a list whose length the attrs
  // do not give takes its share of the inputs that are left over.
  const int *arg_lengths;
  int num_args;
  Node *const *control_inputs;
  int num_control_inputs;
} NodeSpec;

// Fills in `arg_lengths` as described above.
MUST_USE Status *guess_lengths(const OpDef *def, const Attrs *attrs, int num_inputs, int *lengths);

// Checks the node and infers its shapes. A failure leaves the graph as it was.
MUST_USE Status *graph_add_node(Graph *graph, const NodeSpec *spec, Node **node);
// The same, under the first free name of the form "scope/Op". The spec's own name is not read.
MUST_USE Status *graph_emit(Graph *graph, const char *scope, NodeSpec spec, Node **node);
// `base`, or else the first of "base_1", "base_2", ... that no node has. It lasts as long as the graph.
MUST_USE Status *graph_unique_name(Graph *graph, Str base, const char **name);
// Undoes the adding of all nodes but the first `count`, which must not use them.
void graph_truncate(Graph *graph, size_t count);

// --- The steps of adding a node, for those who add many that may refer to one another ---

// An op's signature, or a function's.
typedef struct Callee {
  const OpDef *def;
  Function *function;  // Lasts as long as the graph that it was found for.
} Callee;
MUST_USE Status *callee_find(Graph *graph, Str op, Callee *callee);  // Or NOT_FOUND.
MUST_USE Status *callee_find_for_body(FunctionBody *body, FunctionLibrary *library, Str op, Callee *callee);

// Adds defaults to the attrs, checks them, and moves them into a new node with unconnected inputs.
MUST_USE Status *graph_append(Graph *graph, Str name, Callee callee, Str device, Attrs *attrs, Node **node);
// Sets or replaces an input, after checking its type.
MUST_USE Status *node_connect(Node *node, int input, Port source);
MUST_USE Status *node_add_control_inputs(Node *node, Node *const *sources, size_t count);  // Each only once.
// Puts the nodes from `first` on after their sources, and fails if they form a cycle.
MUST_USE Status *graph_sort_from(Graph *graph, size_t first);

// Checks attrs against the signature, with defaults added, and gives the types of the inputs and outputs.
MUST_USE Status *node_types(const OpDef *def, Attrs *attrs, DTypes *inputs, DTypes *outputs);
static inline bool input_accepts(DType expected, DType given) {
  return expected == given || expected == dtype_base(given);
}

// --- Changes to a finished node. Each leaves it as it was on failure. ---

MUST_USE Status *node_update_edge(Node *node, int input, Port source);
MUST_USE Status *node_run_after(Node *node, Node *source);
void node_clear_control_inputs(Node *node);
MUST_USE Status *node_set_device(Node *node, const char *device);
// A NULL value removes the attr, or restores its default.
MUST_USE Status *node_set_attr(Node *node, const char *name, const Attr *value);
// Gives a While node one more input and output.
MUST_USE Status *node_add_loop_variable(Node *node, Port source);

// Gives a node another op and attrs, which are moved, under which it has these inputs after its own, and at
// least its own outputs. `before` gets what node_restore needs, and owns the old attrs.
MUST_USE Status *node_extend(Node *node, Callee callee, Attrs *attrs, const Port *more, int count,
                             Node *before);
// The sources of the added inputs must be removed from the graph next.
void node_restore(Node *before);
