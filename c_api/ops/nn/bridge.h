// What kernels need in order to call compute/: a Host, and scalar types.
#pragma once

#include "compute/gemm/matmul.h"
#include "core/op/kernel.h"
#include "core/tensor/weight.h"

typedef struct OpHost {
  Host host;
  OpContext *ctx;
  const Tensor *tensor;
} OpHost;

// What is made from `weights`, which may be NULL, is kept with them if they are constant.
OpHost op_host(OpContext *ctx, const Tensor *weights);

typedef struct WeightHost {
  OpHost op;
  Weight *weight;
  int64_t first;
  Tensor plain;     // Once it has been asked for.
  Status *failure;  // Why the weight could not be read.
} WeightHost;

// For the weight's elements from the `first` on. The weight outlives the host.
WeightHost weight_host(OpContext *ctx, Weight *weight, int64_t first);
static inline void weight_host_end(WeightHost *host) {
  tensor_release(&host->plain);
  status_free(host->failure);
}

// For a complex type, that of its parts.
Scalar scalar_of(DType dtype);
