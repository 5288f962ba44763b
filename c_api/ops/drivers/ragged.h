// Row splits: where each row of a ragged tensor begins, and where the last ends.
#pragma once

#include "core/kernel.h"

typedef struct Splits {
  const int64_t *at;
  int64_t rows;
} Splits;

// Checks that they are a vector that rises from zero to exactly `total`. May use scratch memory.
MUST_USE Status *read_splits(OpContext *ctx, const Tensor *tensor, int64_t total, Splits *splits);
