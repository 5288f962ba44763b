// Where a product or a convolution puts its result, and what it does to it while it is still in the cache:
// activation(clamp(result * scale + bias + residual)).
#pragma once

#include "compute/elementwise/vector_math.h"

// All zeros does nothing.
typedef struct Tail {
  const float *scale, *bias;  // One for each channel.
  const float *residual;      // May not overlap the output.
  int64_t residual_stride;
  bool clamps;
  float low, high;
  UnaryOp activation;
  float alpha;
  const float *slopes;  // A leaky ReLU with a slope for each channel, in place of `activation`.
} Tail;

// Rows (or pixels) of channels. A stride above the channel count writes into a wider tensor.
typedef struct Output {
  float *data;
  int64_t stride;
  Tail tail;
} Output;

// The part from this row and this channel on.
static inline Output output_at(const Output *output, int64_t row, int64_t channel) {
  Output part = *output;
  part.data += row * part.stride + channel;
  if (part.tail.scale) part.tail.scale += channel;
  if (part.tail.bias) part.tail.bias += channel;
  if (part.tail.slopes) part.tail.slopes += channel;
  if (part.tail.residual) part.tail.residual += row * part.tail.residual_stride + channel;
  return part;
}

// Puts dense results that were made some other way through the output's tail.
void output_store(const Output *output, const float *results, int64_t rows, int64_t channels);
