// Nodes whose gradient is not that of their op.
#pragma once

#include "autodiff/graph/graph_emitter.h"

// The rule that the node's attrs put in place of its op's, or NULL.
const GradientRule *custom_rule_of(const Node *node);

// Gives each node for which the function has a saved gradient the form that gradients.h describes. The body
// must be the caller's own, freshly parsed.
MUST_USE Status *attach_saved_gradients(const Function *function, FunctionBody *body);
