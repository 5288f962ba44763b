// Where a product or a convolution puts its result, and what it does to it while it is still in the cache.
#pragma once

#include "compute/elementwise/mapping.h"

// The stages apply in this order, and all zeros does nothing. All but the last two work on registers.
typedef struct Epilogue {
  const float *shift, *scale, *bias;  // One for each channel: (result + shift) * scale + bias.
  const float *residual;              // Is added. May not overlap the output.
  int64_t residual_stride;
  bool clamps;
  float low, high;
  const float *slopes;  // Of a leaky ReLU, for each channel.
  UnaryOp activation;
  const Mapping *mapping;            // Any other work.
  int64_t first_row, first_channel;  // Where the output begins in the mapping's grid.
} Epilogue;

static inline bool has_second_pass(const Epilogue *epilogue) {
  return epilogue->activation || epilogue->mapping;
}

// Rows (or pixels) of channels. A stride above the channel count writes into a wider tensor.
typedef struct Output {
  float *data;
  int64_t stride;
  Epilogue epilogue;
} Output;

// The part from this row and this channel on.
static inline Output output_at(const Output *output, int64_t row, int64_t channel) {
  Output part = *output;
  Epilogue *epilogue = &part.epilogue;
  part.data += row * part.stride + channel;
  if (epilogue->shift) epilogue->shift += channel;
  if (epilogue->scale) epilogue->scale += channel;
  if (epilogue->bias) epilogue->bias += channel;
  if (epilogue->slopes) epilogue->slopes += channel;
  if (epilogue->residual) epilogue->residual += row * epilogue->residual_stride + channel;
  epilogue->first_row += row;
  epilogue->first_channel += channel;
  return part;
}

// Puts dense results that were made some other way through the output's epilogue.
void output_store(const Output *output, const float *results, int64_t rows, int64_t channels);
