#include "ops/sparse/sparse.h"

#include "ops/drivers/gather.h"
#include "ops/drivers/sort.h"

int compare_indices(const int64_t *a, const int64_t *b, int64_t rank) {
  for (int64_t axis = 0; axis < rank; axis++)
    if (a[axis] != b[axis]) return a[axis] < b[axis] ? -1 : 1;
  return 0;
}

Status *sparse_sizes(const OpContext *ctx, int first, int step, Shape *sizes) {
  TRY(shape_with_rank(ctx, first, 2, sizes));
  for (int axis = 0; axis < 2; axis++) {
    int input = first + (axis + 1) * step;
    TRY(require_shape(ctx, input, &SHAPE(sizes->dims[axis])));
    sizes->dims[axis] = MAX(sizes->dims[axis], tensor_dim(IN(input), 0));
  }
  return OK;
}

void set_sparse_shapes(OpContext *ctx, int first, int step, int64_t count, int64_t rank) {
  *OUT_SHAPE(first) = SHAPE(count, rank);
  *OUT_SHAPE(first + step) = SHAPE(count);
  if (first + 2 * step < ctx->num_outputs) *OUT_SHAPE(first + 2 * step) = SHAPE(rank);
}

Status *read_sparse(OpContext *ctx, int first, int step, Sparse *sparse) {
  *sparse = (Sparse){.indices = op_indices(ctx, IN(first)),
                     .dims = op_indices(ctx, IN(first + 2 * step)),
                     .values = IN(first + step),
                     .count = tensor_dim(IN(first), 0),
                     .rank = tensor_dim(IN(first), 1)};
  TRY_ALLOC(sparse->indices && sparse->dims);
  for (int64_t axis = 0; axis < sparse->rank; axis++)
    REQUIRE(sparse->dims[axis] >= 0, "Dimension %jd of a sparse tensor is negative: %jd", axis,
            sparse->dims[axis]);
  return OK;
}

Status *check_bounds(const Sparse *sparse) {
  const int64_t *index = sparse->indices;
  for (int64_t entry = 0; entry < sparse->count; entry++)
    for (int64_t axis = 0; axis < sparse->rank; axis++, index++)
      REQUIRE(*index >= 0 && *index < sparse->dims[axis],
              "indices[%jd, %jd] = %jd is out of bounds: need 0 <= index < %jd", entry, axis, *index,
              sparse->dims[axis]);
  return OK;
}

Status *check_dense_size(const int64_t *dims, int64_t rank) {
  int64_t size = 1;
  for (int64_t axis = 0; axis < rank; axis++)
    REQUIRE(CHECKED_MUL(size, dims[axis], &size),
            "Encountered overflow in the size of a sparse tensor's dense shape, at dimension %jd", axis);
  return OK;
}

Status *check_order(const Sparse *sparse) {
  for (int64_t entry = 1; entry < sparse->count; entry++) {
    int order = compare_indices(sparse_index(sparse, entry - 1), sparse_index(sparse, entry), sparse->rank);
    REQUIRE(order < 0, "indices[%jd] is %s", entry, order ? "out of order" : "repeated");
  }
  return OK;
}

static bool is_sorted(const Sparse *sparse) {
  for (int64_t entry = 1; entry < sparse->count; entry++)
    if (compare_indices(sparse_index(sparse, entry - 1), sparse_index(sparse, entry), sparse->rank) > 0)
      return false;
  return true;
}

// A stable sort by each axis in turn, from the last.
Status *sorted_entries(OpContext *ctx, const Sparse *sparse, const int64_t **entries) {
  int64_t count = sparse->count, *order = SCRATCH(int64_t, count);
  TRY_ALLOC(*entries = order);
  for (int64_t i = 0; i < count; i++) order[i] = i;
  if (is_sorted(sparse)) return OK;
  Keyed *items = SCRATCH(Keyed, 2 * count);
  TRY_ALLOC(items);
  for (int64_t axis = sparse->rank - 1; axis >= 0; axis--) {
    for (int64_t i = 0; i < count; i++)
      items[i] = (Keyed){(uint64_t)(sparse_index(sparse, order[i])[axis] ^ INT64_MIN), order[i]};
    sort_keyed(items, items + count, count);
    for (int64_t i = 0; i < count; i++) order[i] = items[i].index;
  }
  return OK;
}

int64_t *sparse_offsets(OpContext *ctx, const Sparse *sparse, const int64_t *strides) {
  int64_t *offsets = SCRATCH(int64_t, sparse->count);
  for (int64_t entry = 0; offsets && entry < sparse->count; entry++) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < sparse->rank; axis++)
      offset += sparse_index(sparse, entry)[axis] * strides[axis];
    offsets[entry] = offset;
  }
  return offsets;
}

Status *output_entries(OpContext *ctx, int first, int step, const Sparse *sparse, const int64_t *entries,
                       int64_t count) {
  Tensor indices = {DT_INT64, NULL, (void *)sparse->indices, SHAPE(sparse->count, sparse->rank)};
  TRY(op_output_rows(ctx, first, &indices, entries, count));
  return op_output_rows(ctx, first + step, sparse->values, entries, count);
}

void unravel_offset(int64_t offset, const Shape *shape, int64_t *index) {
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    index[axis] = offset % shape->dims[axis];
    offset /= shape->dims[axis];
  }
}
