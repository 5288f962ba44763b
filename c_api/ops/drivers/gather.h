// Moving whole rows by index: the drivers of gathers and scatters.
#pragma once

#include "compute/elementwise/vector_math.h"
#include "core/op/kernel.h"

// out[batch, outer, i, :] = in[batch, outer, indices[batch, i], :]. The indices have been checked; a negative
// one gives a row of zeros.
typedef struct Gather {
  int64_t batches, outer, rows, width;  // The input's dimensions.
  const int64_t *indices;
  int64_t count;  // Of the indices of one batch.
} Gather;

MUST_USE Status *gather_slices(int threads, DType dtype, void *out, const void *in, const Gather *gather);

static inline MUST_USE Status *gather_rows(int threads, DType dtype, void *out, const void *in, int64_t width,
                                           const int64_t *indices, int64_t count) {
  return gather_slices(threads, dtype, out, in, &(Gather){1, 1, 0, width, indices, count});
}

// Allocates an output, and fills it with these slices along the tensor's first axis.
MUST_USE Status *op_output_rows(OpContext *ctx, int output, const Tensor *from, const int64_t *indices,
                                int64_t count);

enum { SCATTER_ASSIGN = -1 };

// out[indices[i], :] = out[indices[i], :] op updates[i, :], in order of i. `op` is a BinaryOp or
// SCATTER_ASSIGN. The indices have been checked; a negative one is skipped.
typedef struct Scatter {
  int op;
  int64_t rows, width;  // The output's dimensions.
  const int64_t *indices;
  int64_t count;
  bool repeats_update;  // One row of updates serves every index.
} Scatter;

MUST_USE Status *scatter_rows(int threads, DType dtype, void *out, const void *updates,
                              const Scatter *scatter);

// Turns indices [..., depth] into the numbers of the rows of `shape` that they pick, in scratch memory. One
// out of range is an error, or else -1 if attr "bad_indices_policy" is "IGNORE". `depth` is at most the rank.
MUST_USE Status *flatten_indices(OpContext *ctx, const Tensor *indices, int64_t count, int depth,
                                 const Shape *shape, const int64_t **rows);

// Items sorted by their owners, in scratch memory: owner k's are members[starts[k]] up to the next start.
typedef struct Groups {
  int64_t *starts, *members;
} Groups;
// The owners have been checked to lie in [0, limit). Each one's items keep their order.
MUST_USE Status *group_by_owner(OpContext *ctx, const int64_t *owners, int64_t count, int64_t limit,
                                Groups *groups);
