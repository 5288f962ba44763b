// Row splits: where each row of a ragged tensor begins, and where the last ends.
#pragma once

#include "core/op/kernel.h"

typedef struct Splits {
  const int64_t *at;
  int64_t rows;
} Splits;

// Checks that they are a vector that rises from zero to exactly `total`.
MUST_USE Status *check_splits(const Shape *shape, const int64_t *at, int64_t total);
// Checks them in the same way. May use scratch memory.
MUST_USE Status *read_splits(OpContext *ctx, const Tensor *tensor, int64_t total, Splits *splits);
// The splits of every level, outermost first, each checked against the next and the last against the values.
MUST_USE Status *read_nested_splits(OpContext *ctx, const Tensor *const *tensors, int levels,
                                    const Tensor *values, Splits **splits);
// Fills outputs from 0 on with the splits that stand for the axes of a dense shape, after the first.
MUST_USE Status *output_even_splits(OpContext *ctx, const Shape *shape);
// Checks that the total fits the output's type, too.
MUST_USE Status *output_splits(OpContext *ctx, int output, Splits splits);
