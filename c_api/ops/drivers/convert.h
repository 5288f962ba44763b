// Conversion between number types and bool, as the Cast op does it.
#pragma once

#include "core/op/kernel.h"

#define CONVERTIBLE_TYPES (NUMBER_TYPES | QUANTIZED_TYPES | TYPE(BOOL))

// Both types are among CONVERTIBLE_TYPES. The buffers may not overlap.
void convert_row(DType into_type, void *into, DType from_type, const void *from, int64_t count);
void convert_elements(int threads, DType into_type, void *into, DType from_type, const void *from,
                      int64_t count);
// The tensor's elements as that type, in scratch memory if they need converting. NULL without memory.
MUST_USE const void *op_converted(OpContext *ctx, const Tensor *tensor, DType dtype);
// Allocates an integer output, and fills it with these values.
MUST_USE Status *op_output_ints(OpContext *ctx, int output, const Shape *shape, const int64_t *values);
