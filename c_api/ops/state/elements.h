// What tensor lists, tensor arrays and queues share: runs of tensors, of which some may be unset.
#pragma once

#include "core/op/kernel.h"

typedef VEC(Tensor) Elements;

void elements_free(Elements *elements);
// Drops elements from the end, or adds unset ones.
MUST_USE Status *elements_resize(Elements *elements, int64_t count);
// Each appends, and shares the memory.
MUST_USE Status *elements_push(Elements *elements, const Tensor *tensor);
MUST_USE Status *elements_push_all(Elements *elements, const Elements *others);
MUST_USE Status *elements_push_row(Elements *elements, const Tensor *tensor, int64_t row);
MUST_USE Status *elements_unstack(Elements *elements, const Tensor *tensor);
MUST_USE Status *elements_split(Elements *elements, const Tensor *tensor, const Tensor *lengths);

// Adds to `shape` what the elements that are set say, and fails unless that makes it whole.
MUST_USE Status *elements_common_shape(const Tensor *elements, size_t count, Shape *shape);
// Both give an output, with zeros for what is unset. `shape` is what is known of each element: in
// elements_concat, without its first dimension, which for an unset element is its entry in
// `leading` (which may be NULL or short), or else `fixed_length`.
MUST_USE Status *elements_stack(OpContext *ctx, int output, const Tensor *elements, size_t count,
                                Shape shape);
MUST_USE Status *elements_concat(OpContext *ctx, const Elements *elements, Shape shape, int64_t fixed_length,
                                 const Tensor *leading);

// Unset counts as zero.
MUST_USE Status *element_add(const Tensor *a, const Tensor *b, Tensor *sum);
MUST_USE Status *element_zeros_like(const Tensor *element, Tensor *zeros);
// For the `add` and `zeros_like` of a variant: both append one result for each element.
MUST_USE Status *elements_add(const Elements *a, const Elements *b, Elements *sums);
MUST_USE Status *elements_zeros_like(const Elements *elements, Elements *zeros);

// Copies the element into the corner of one row of a batch, which is at least as large along every axis.
MUST_USE Status *copy_into_row(Tensor *batch, int64_t row, const Tensor *element);

// The shape with one more dimension in front.
MUST_USE Status *stacked_shape(int64_t count, const Shape *element, Shape *shape);
