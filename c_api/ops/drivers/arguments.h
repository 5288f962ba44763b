// Reading the small integer inputs that steer an op, in its shape rule and its run alike.
#pragma once

#include "core/op/kernel.h"

// A tensor seen as [outer, length, inner] around one axis.
typedef struct Around {
  int64_t outer, length, inner;
} Around;

static inline Around around_axis(const Shape *shape, int axis) {
  return (Around){shape_product(shape, 0, axis), shape->dims[axis],
                  shape_product(shape, axis + 1, shape->rank)};
}

// The number of elements under one index of the first axis.
static inline int64_t row_width(const Tensor *tensor) {
  return shape_product(&tensor->shape, 1, tensor_rank(tensor));
}

// Checks that the shape of input `data` begins with that of input `ids`, and appends the rest of it.
MUST_USE Status *append_row_shape(const OpContext *ctx, int data, int ids, Shape *shape);

// Passes a scalar, or a vector of one element.
MUST_USE Status *require_single(const OpContext *ctx, int index);
// Resolves a one-element input against a rank. UNKNOWN if either is.
MUST_USE Status *axis_from_input(OpContext *ctx, int index, int rank, int *axis);
// For a run, after the rule has passed that axis.
static inline int checked_axis(int64_t axis, int rank) { return (int)(axis < 0 ? axis + rank : axis); }

// Passes if each of the inputs [first, end) may be a scalar.
MUST_USE Status *require_scalars(const OpContext *ctx, int first, int end);
// Passes if all indices are in [0, limit). `name` is the input's, for the message.
MUST_USE Status *require_in_range(const int64_t *indices, int64_t count, int64_t limit, const char *name);

// The shape of the variable that a resource input holds, as far as static inference knows it.
const Shape *held_shape(const OpContext *ctx, int index);

// During static inference: what is known of a short integer scalar or vector's elements. Negative ones count
// as unknown. False if even their number is unknown.
bool known_elements(const OpContext *ctx, int index, Shape *elements);
// Records them for an output, if static inference is running and the output is such a value.
void hint_elements(OpContext *ctx, int output, const Shape *elements);
// Gives output 0 what is known of input 0's elements.
void pass_elements_on(OpContext *ctx);
