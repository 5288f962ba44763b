// Sparse tensors, which ops take as three inputs: indices [count, rank], values [count] and the dense shape.
#pragma once

#include "core/op/kernel.h"

typedef struct Sparse {
  const int64_t *indices, *dims;
  const Tensor *values;
  int64_t count, rank;
} Sparse;

static inline const int64_t *sparse_index(const Sparse *sparse, int64_t entry) {
  return sparse->indices + entry * sparse->rank;
}
int compare_indices(const int64_t *a, const int64_t *b, int64_t rank);  // In row-major order.

// The index of the element at that place of a dense array.
void unravel_offset(int64_t offset, const Shape *shape, int64_t *index);

// Checks the three inputs' shapes against each other, and gives [count, rank]. They are `step` inputs apart.
MUST_USE Status *sparse_sizes(const OpContext *ctx, int first, int step, Shape *sizes);
// Gives three outputs, `step` apart, the shapes of a sparse tensor with these sizes.
void set_sparse_shapes(OpContext *ctx, int first, int step, int64_t count, int64_t rank);

// For a run whose rule called sparse_sizes. The dimensions must not be negative.
MUST_USE Status *read_sparse(OpContext *ctx, int first, int step, Sparse *sparse);
MUST_USE Status *check_bounds(const Sparse *sparse);
// The number of elements of the dense form must fit in int64_t.
MUST_USE Status *check_dense_size(const int64_t *dims, int64_t rank);
// Each index comes after the one before.
MUST_USE Status *check_order(const Sparse *sparse);
// The entries in row-major order, in scratch memory. Equal ones keep their order.
MUST_USE Status *sorted_entries(OpContext *ctx, const Sparse *sparse, const int64_t **entries);
// Where each entry lies in a dense array with these strides, in scratch memory. NULL without memory.
MUST_USE int64_t *sparse_offsets(OpContext *ctx, const Sparse *sparse, const int64_t *strides);
// Fills the outputs `first` and `first + step` with the indices and the values of some entries.
MUST_USE Status *output_entries(OpContext *ctx, int first, int step, const Sparse *sparse,
                                const int64_t *entries, int64_t count);
