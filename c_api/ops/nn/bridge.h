// What kernels need in order to call compute/: a Host, scalar types, and the tail of a fused op.
#pragma once

#include "compute/gemm/matmul.h"
#include "core/op/kernel.h"

typedef struct OpHost {
  Host host;
  OpContext *ctx;
  const Tensor *weights;
} OpHost;

// What is made from `weights`, which may be NULL, is kept with them if they are constant.
OpHost op_host(OpContext *ctx, const Tensor *weights);

// For a complex type, that of its parts.
Scalar scalar_of(DType dtype);

// For the ops of core/op/fused.h, whose tail begins at input `first`. The first is part of the shape rule,
// and the second gives output 0 with that tail.
MUST_USE Status *check_tail(const OpContext *ctx, int first);
Output fused_output(const OpContext *ctx, int first);
