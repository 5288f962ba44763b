// Batches of matrix products of any number type, for the MatMul ops and Einsum.
#pragma once

#include "ops/nn/bridge.h"

// None of the sizes may be zero.
typedef struct Multiplication {
  DType dtype;
  Matmul matmul;
  bool conjugates_a, conjugates_b;
  const Tensor *weights;  // The tensor that matmul.b begins, if any.
  // The products stand on a grid. A step along one of its axes moves so far in the operands and the output.
  int batch_rank;
  int64_t batch_dims[MAX_RANK];
  BatchItem batch_steps[MAX_RANK];
  void *out;  // The products fill all of it.
  int64_t out_row_step;
} Multiplication;

MUST_USE Status *multiply(OpContext *ctx, Multiplication *m);
