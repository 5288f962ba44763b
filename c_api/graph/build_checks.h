// Which mistakes stop a node from being added to a graph. The others fail only a run that reaches the node.
//
// A kernel's shape rule makes every check that a run needs. TensorFlow makes fewer while a graph is built,
// and programs rely on that: a model may hold a wrong node that it never runs. So when a rule fails, it is
// asked again, and this time is shown only what TensorFlow's shape function for that op looks at.
#pragma once

#include "core/op/kernel.h"
#include "graph/graph.h"

// Calls the shape rule, and fails only if TensorFlow would refuse the node. `is_valid` tells whether the
// rule passed with all that is known; if not, the outputs' shapes may be unknown.
MUST_USE Status *infer_for_graph(const Node *node, OpContext *ctx, Arena *scratch, bool *is_valid);
