// The driver of reductions. Long sums are taken as a tree of blocks, whatever the number of threads.
#pragma once

#include "compute/elementwise/vector_math.h"
#include "core/op/kernel.h"

// Reduces a dense array over the axes in the bit mask, by BINARY_ADD, _MUL, _MAX or _MIN. The type is bool,
// or a number other than a half.
MUST_USE Status *reduce_axes(OpContext *ctx, BinaryOp op, DType dtype, void *out, const void *in,
                             const Shape *shape, uint32_t axes);
