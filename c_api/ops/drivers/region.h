// Outputs that are a part or a rearrangement of a tensor.
#pragma once

#include "core/op/kernel.h"

// Gives the output, whose shape the rule has set, the elements of `from` that begin at `first` and lie
// `strides` apart. It shares their memory if they are dense and aligned. For rows with OP_OWN_OUTPUTS.
MUST_USE Status *op_output_region(OpContext *ctx, int output, const Tensor *from, int64_t first,
                                  const int64_t *strides);

// The strides that make a dense array of shape `from` one of shape `into`. Leading ones may be dropped.
MUST_USE Status *broadcast_strides(const Shape *from, const Shape *into, int64_t *strides);
