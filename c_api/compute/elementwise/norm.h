// Normalising groups of floats to variance 1, and if asked to mean 0.
#pragma once

#include "compute/gemm/epilogue.h"
#include "compute/host.h"

// The input is [batch, positions, groups, width]. Each group of each item is normalised by itself.
typedef struct Norm {
  int64_t batch, positions, groups, width;
  bool is_centred;
  float epsilon;
} Norm;

// The output may be the input. With an epilogue, its stride is all the channels of a position, or with one
// position may divide the width.
MUST_USE bool norm_floats(const Host *host, const Norm *norm, const float *input, const Output *output);
