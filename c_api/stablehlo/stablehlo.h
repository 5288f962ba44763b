// XlaCallModule and the other Xla* ops. Each node of theirs is lowered to a function of ordinary ops, and
// runs as a call of that function.
#pragma once

#include "graph/graph.h"

// Begins the names of lowered functions. Those of a lowered function's regions are in its graph's own
// library.
#define LOWERED_PREFIX "xla:"

bool stablehlo_lowers(const Node *node);
// Lowers the node into `cache`, unless it is there already, and gives a new reference. `known` has, for each
// input, its shape as far as it is known and its data if it is constant. Functions that attrs name are in
// `library`. The cache must serve one graph alone.
MUST_USE Status *stablehlo_function(const Node *node, const Tensor *known, FunctionLibrary *library,
                                    FunctionLibrary *cache, Function **function);
// Finds what is wrong with an XlaCallModule node's module, as far as that shows without inputs.
MUST_USE Status *stablehlo_check(const Node *node);
