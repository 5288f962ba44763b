// The two kinds of node that are lowered. Each function fills a body, which is to be freed even after a
// failure.
#pragma once

#include "graph/graph.h"

MUST_USE Status *lower_call_module(const Node *node, FunctionBody *body);

bool is_xla_op(const Node *node);
// Whether an input is a constant on whose value the lowering may depend.
bool xla_op_reads_value(const Tensor *known);
MUST_USE Status *lower_xla_op(const Node *node, const Tensor *known, FunctionLibrary *library,
                              FunctionBody *body);
