// The one copy behind transposing, slicing, reversing, tiling, padding and joining, for every dtype.
#pragma once

#include "core/tensor/tensor.h"
#include "ops/drivers/walk.h"

// Copies a box of `dims` over initialised elements. Strides count elements; those of `from` may be zero or
// negative. NULL strides mean that the box is dense. The two must not overlap.
MUST_USE Status *copy_strided(int threads, DType dtype, const int64_t *dims, int rank, void *into,
                              const int64_t *into_strides, const void *from, const int64_t *from_strides);

// Sets `count` initialised elements to the one at `value`.
MUST_USE Status *fill_elements(int threads, DType dtype, void *into, const void *value, int64_t count);

// One row of plain elements, on the calling thread. A single element may be spread over itself.
void copy_row(size_t element_size, void *into, int64_t into_step, const void *from, int64_t from_step,
              int64_t count);

// Copies `rows` rows of `width` elements, whose starts are the given strides apart. Cheap when they are few.
MUST_USE Status *copy_matrix(int threads, DType dtype, int64_t rows, int64_t width, void *into,
                             int64_t into_stride, const void *from, int64_t from_stride);

// Sets initialised elements to zero, the empty string or no object.
MUST_USE Status *clear_elements(int threads, DType dtype, void *into, int64_t count);

// Writes the whole tensor with its axes in the order of `permutation`.
MUST_USE Status *copy_permuted(int threads, void *into, const Tensor *from, const int *permutation);
