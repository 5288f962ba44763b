// What is known of a graph's tensors before any run, from the kernels' shape rules. Nodes are inferred in
// order and only when something asks, so a model that is just loaded and run pays nothing for it. The graph's
// mutex is held throughout.
#pragma once

#include "core/op/kernel.h"
#include "graph/graph.h"

typedef struct Facts {
  Tensor tensor;    // The type and shape, and the elements too if it is a Const or a small constant.
  Hints *hints;     // Or NULL.
  Str handle_data;  // An encoded HandleData that a client gave.
} Facts;

// The port must be valid.
MUST_USE Status *port_facts(Port port, const Facts **facts);
MUST_USE Status *port_merge_shape(Port port, const Shape *shape);
// For a tensor that will be fed. It holds for the nodes that have not been inferred yet.
MUST_USE Status *port_forget_value(Port port, bool keeps_shape);
// What a resource or variant holds, as an encoded HandleData. Nothing is appended if nothing is known.
MUST_USE Status *port_handle_data(Port port, StrBuilder *out);
MUST_USE Status *port_set_handle_data(Port port, Str handle_data);
// Computes a value of any size that needs no feed and no state. Otherwise `value` stays no tensor.
MUST_USE Status *port_evaluate(Port port, Tensor *value);

// Infers every node. A mistake is an error in those from `first` on; in earlier ones it leaves shapes
// unknown.
MUST_USE Status *graph_check_shapes_from(Graph *graph, size_t first);

// For graph/ itself.
void node_forget_values(Node *node);
MUST_USE Status *node_grow_facts(Node *node, const DType *output_types, size_t count);
