// Quantized tensors of TensorFlow 1's eight-bit graphs: integers that stand for even steps over a range of
// floats. The roundings are TensorFlow's, which has one set for single values and one for whole tensors.
#pragma once

#include "core/op/kernel.h"

typedef struct Levels {
  DType dtype;
  float low, high;
} Levels;

// The range is in two inputs, which follow each other.
Levels input_levels(const OpContext *ctx, int tensor, int low);
// Sets the op's last two outputs.
void output_levels(OpContext *ctx, Levels levels);
// For a shape rule: the inputs from `first` on are ends of ranges, and so are the last two outputs.
MUST_USE Status *check_ranges(OpContext *ctx, int first);

int64_t lowest_level(DType dtype);
int64_t highest_level(DType dtype);
float level_value(Levels levels, int64_t level);
int64_t unclamped_level(Levels levels, float value);
int64_t nearest_level(Levels levels, float value);
// The 32-bit levels of the products of two tensors.
Levels product_levels(Levels a, Levels b);

// Gives a whole tensor in other levels, as plain integers.
MUST_USE Status *requantized(const Tensor *tensor, Levels from, Levels to, Tensor *result);
// Shares plain integers of the right width as output 0.
void output_quantized(OpContext *ctx, const Tensor *integers);
// The tensor as plain integers, borrowed.
Tensor as_integers(const Tensor *tensor);
// NOT_FOUND unless the type is in the set.
MUST_USE Status *require_served(const OpContext *ctx, DType dtype, DTypeSet served);
