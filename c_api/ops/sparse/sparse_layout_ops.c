// Reordering, reshaping, joining and cutting sparse tensors.
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/gather.h"
#include "ops/sparse/sparse.h"

static Status *output_sorted(OpContext *ctx, const Sparse *sparse) {
  const int64_t *entries = NULL;
  TRY(sorted_entries(ctx, sparse, &entries));
  return output_entries(ctx, 0, 1, sparse, entries, sparse->count);
}

static Status *shape_reorder(OpContext *ctx) {
  Shape sizes;
  TRY(sparse_sizes(ctx, 0, 1, &sizes));
  set_sparse_shapes(ctx, 0, 1, sizes.dims[0], sizes.dims[1]);
  return OK;
}

static Status *run_reorder(OpContext *ctx) {
  Sparse sparse;
  TRY(read_sparse(ctx, 0, 1, &sparse));
  return output_sorted(ctx, &sparse);
}

static Status *shape_reshape(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 2));
  TRY(require_shape(ctx, 1, &SHAPE(tensor_dim(IN(0), 1))));
  TRY(shape_with_rank(ctx, 2, 1, OUT_SHAPE(1)));
  *OUT_SHAPE(0) = SHAPE(tensor_dim(IN(0), 0), tensor_dim(IN(2), 0));
  return OK;
}

static Status *resolve_new_dims(const Tensor *old_shape, const Tensor *new_shape, int64_t *dims) {
  int64_t size = 1, product = 1, open = UNKNOWN;
  for (int64_t axis = 0; axis < tensor_count(old_shape); axis++)
    REQUIRE(tensor_int(old_shape, axis) >= 0 && CHECKED_MUL(size, tensor_int(old_shape, axis), &size),
            "The input shape is negative or too large in dimension %jd", axis);
  for (int64_t axis = 0; axis < tensor_count(new_shape); axis++) {
    dims[axis] = tensor_int(new_shape, axis);
    if (dims[axis] == UNKNOWN && open == UNKNOWN)
      open = axis;
    else
      REQUIRE(dims[axis] >= 0 && CHECKED_MUL(product, dims[axis], &product),
              "Size %jd is too large, or negative and not the only -1: %jd", axis, dims[axis]);
  }
  if (open != UNKNOWN) {
    REQUIRE(product,
            "reshape cannot infer the missing input size for an empty tensor unless all specified input "
            "sizes are non-zero");
    product *= dims[open] = size / product;
  }
  REQUIRE(product == size,
          "Input to reshape is a SparseTensor with %jd dense values, but the requested shape has %jd", size,
          product);
  return OK;
}

static Status *run_reshape(OpContext *ctx) {
  TRY(op_alloc(ctx, 0, OUT_SHAPE(0)));
  TRY(op_alloc(ctx, 1, OUT_SHAPE(1)));
  int64_t *dims = OUT(1)->data, *out = OUT(0)->data, rank = tensor_count(OUT(1));
  TRY(resolve_new_dims(IN(1), IN(2), dims));
  Sparse sparse = {.indices = IN(0)->data,
                   .dims = IN(1)->data,
                   .count = tensor_dim(IN(0), 0),
                   .rank = tensor_dim(IN(0), 1)};
  if (!tensor_count(OUT(0))) return OK;
  TRY(check_bounds(&sparse));
  for (int64_t entry = 0; entry < sparse.count; entry++, out += rank) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < sparse.rank; axis++)
      offset = offset * sparse.dims[axis] + sparse_index(&sparse, entry)[axis];
    for (int64_t axis = rank - 1; axis > 0; offset /= dims[axis--]) out[axis] = offset % dims[axis];
    out[0] = offset;
  }
  return OK;
}

static Status *shape_concat(OpContext *ctx) {
  int64_t count = 0, rank = UNKNOWN;
  for (int part = 0, parts = ctx->num_inputs / 3; part < parts; part++) {
    Shape sizes;
    TRY(sparse_sizes(ctx, part, parts, &sizes));
    TRY(dim_merge(&rank, sizes.dims[1]));
    count = dim_add(count, sizes.dims[0]);
  }
  set_sparse_shapes(ctx, 0, 1, count, rank);
  return OK;
}

static Status *run_concat(OpContext *ctx) {
  int axis = 0, parts = ctx->num_inputs / 3;
  int64_t count = tensor_dim(OUT(0), 0), rank = tensor_dim(OUT(0), 1), length = 0, first = 0;
  TRY(resolve_axis(attr_int(ctx->attrs, "concat_dim"), (int)MIN(rank, INT32_MAX), &axis));
  SCOPED(tensor_release) Tensor values = {0};
  TRY(tensor_alloc(&values, OUT(1)->dtype, &SHAPE(count)));
  int64_t *indices = SCRATCH(int64_t, dim_multiply(count, rank));
  TRY_ALLOC(indices);
  TRY(op_forward(ctx, 2 * parts, 2));
  int64_t *dims = OUT(2)->data;
  for (int part = 0; part < parts; part++) {
    Sparse sparse;
    TRY(read_sparse(ctx, part, parts, &sparse));
    for (int64_t d = 0; d < rank; d++)
      REQUIRE(d == axis || sparse.dims[d] == dims[d],
              "Input shapes must match: expected %jd for dimension %jd but got %jd at position %d", dims[d],
              d, sparse.dims[d], part);
    TRY(copy_elements(values.dtype, tensor_at(&values, first), sparse.values->data, sparse.count));
    memcpy(indices + first * rank, sparse.indices, tensor_bytes(IN(part)));
    for (int64_t end = first + sparse.count; first < end; first++) indices[first * rank + axis] += length;
    REQUIRE(CHECKED_ADD(length, sparse.dims[axis], &length), "Encountered overflow in the joined dimension");
  }
  dims[axis] = length;
  return output_sorted(
      ctx, &(Sparse){.indices = indices, .dims = dims, .values = &values, .count = count, .rank = rank});
}

static Status *shape_slice_op(OpContext *ctx) {
  Shape sizes;
  TRY(sparse_sizes(ctx, 0, 1, &sizes));
  for (int i = 3; i < 5; i++) TRY(require_shape(ctx, i, &SHAPE(sizes.dims[1])));
  set_sparse_shapes(ctx, 0, 1, UNKNOWN, sizes.dims[1]);
  return OK;
}

static Status *run_slice(OpContext *ctx) {
  Sparse sparse;
  TRY(read_sparse(ctx, 0, 1, &sparse));
  TRY(op_alloc(ctx, 2, OUT_SHAPE(2)));
  const int64_t *start = IN(3)->data, *size = IN(4)->data;
  int64_t *dims = OUT(2)->data, *entries = SCRATCH(int64_t, sparse.count), count = 0;
  TRY_ALLOC(entries);
  for (int64_t axis = 0; axis < sparse.rank; axis++) {
    REQUIRE(start[axis] >= 0 && size[axis] >= 0, "A slice's start and size must not be negative");
    dims[axis] = MAX(MIN(size[axis], sparse.dims[axis] - start[axis]), 0);
  }
  for (int64_t entry = 0; entry < sparse.count; entry++) {
    bool is_inside = true;
    for (int64_t axis = 0; axis < sparse.rank; axis++)
      is_inside &= (uint64_t)(sparse_index(&sparse, entry)[axis] - start[axis]) < (uint64_t)size[axis];
    entries[count] = entry;
    count += is_inside;
  }
  TRY(output_entries(ctx, 0, 1, &sparse, entries, count));
  for (int64_t *index = OUT(0)->data; count--;)
    for (int64_t axis = 0; axis < sparse.rank; axis++) *index++ -= start[axis];
  return OK;
}

static Status *shape_slice_gradient(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 1));
  TRY(require_rank(ctx, 1, 2));
  TRY(require_shape(ctx, 2, &SHAPE(tensor_dim(IN(1), 1))));
  TRY(require_shape(ctx, 3, &SHAPE(tensor_dim(IN(0), 0), tensor_dim(IN(1), 1))));
  *OUT_SHAPE(0) = SHAPE(tensor_dim(IN(1), 0));
  return OK;
}

// The slice's entries are among the whole's, in the same order.
static Status *run_slice_gradient(OpContext *ctx) {
  int64_t count = tensor_count(OUT(0)), rank = tensor_count(IN(2)), matched = 0,
          *sources = SCRATCH(int64_t, count);
  TRY_ALLOC(sources);
  const int64_t *whole = IN(1)->data, *start = IN(2)->data, *sliced = IN(3)->data;
  for (int64_t entry = 0; entry < count; entry++) {
    bool is_same = matched < tensor_count(IN(0));
    for (int64_t axis = 0; is_same && axis < rank; axis++)
      is_same = whole[entry * rank + axis] == sliced[matched * rank + axis] + start[axis];
    sources[entry] = is_same ? matched++ : -1;
  }
  REQUIRE_OR(INTERNAL, matched == tensor_count(IN(0)), "Only %jd of the slice's %jd entries are in the input",
             matched, tensor_count(IN(0)));
  return gather_rows(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, IN(0)->data, 1, sources, count);
}

static Status *shape_split(OpContext *ctx) {
  Shape sizes;
  TRY(require_rank(ctx, 0, 0));
  TRY(sparse_sizes(ctx, 1, 1, &sizes));
  for (int part = 0, parts = ctx->num_outputs / 3; part < parts; part++)
    set_sparse_shapes(ctx, part, parts, UNKNOWN, sizes.dims[1]);
  return OK;
}

// The first parts are longer by one, if the length does not divide evenly.
static Status *run_split(OpContext *ctx) {
  Sparse sparse;
  int axis = 0, parts = ctx->num_outputs / 3;
  TRY(read_sparse(ctx, 1, 1, &sparse));
  TRY(check_bounds(&sparse));
  TRY(resolve_axis(tensor_int(IN(0), 0), (int)MIN(sparse.rank, INT32_MAX), &axis));
  REQUIRE(parts <= sparse.dims[axis],
          "Input num_split should be between 1 and the splitting dimension size (%jd), got %d",
          sparse.dims[axis], parts);
  int64_t length = sparse.dims[axis] / parts, longer = sparse.dims[axis] % parts,
          *owners = SCRATCH(int64_t, sparse.count);
  TRY_ALLOC(owners);
  for (int64_t entry = 0; entry < sparse.count; entry++) {
    int64_t at = sparse_index(&sparse, entry)[axis];
    owners[entry] = at < longer * (length + 1) ? at / (length + 1) : (at - longer) / length;
  }
  Groups groups;
  TRY(group_by_owner(ctx, owners, sparse.count, parts, &groups));
  for (int part = 0; part < parts; part++) {
    int64_t count = groups.starts[part + 1] - groups.starts[part];
    TRY(output_entries(ctx, part, parts, &sparse, groups.members + groups.starts[part], count));
    for (int64_t i = 0; i < count; i++)
      ((int64_t *)OUT(part)->data)[i * sparse.rank + axis] -= part * length + MIN(part, longer);
    TRY(op_output_ints(ctx, 2 * parts + part, &SHAPE(sparse.rank), sparse.dims));
    tensor_set_int(OUT(2 * parts + part), axis, length + (part < longer));
  }
  return OK;
}

// The ragged op's indices are a vector of rows, and its dense shape is their number.
static bool is_ragged(const OpContext *ctx) { return ctx->op->variant; }

static Status *shape_fill_rows(OpContext *ctx) {
  Shape sizes = SHAPE(tensor_dim(IN(1), 0));
  if (is_ragged(ctx)) {
    TRY(require_rank(ctx, 1, 1));
    TRY(require_rank(ctx, 2, 0));
    TRY(shape_merge(&sizes, IN_SHAPE(0)));
  } else {
    TRY(sparse_sizes(ctx, 0, 1, &sizes));
    REQUIRE(sizes.dims[1] != 0, "Dense shape cannot be empty.");
  }
  *OUT_SHAPE(3) = SHAPE(sizes.dims[0]);
  sizes.dims[0] = UNKNOWN;
  *OUT_SHAPE(0) = sizes;
  *OUT_SHAPE(1) = *OUT_SHAPE(2) = SHAPE(UNKNOWN);
  if (value_is_known(ctx, 2)) {
    *OUT_SHAPE(2) = SHAPE(tensor_int(IN(2), 0));
    REQUIRE(tensor_dim(OUT(2), 0) >= 0, "The number of rows must not be negative");
  }
  return require_rank(ctx, 3, 0);
}

// Whether the entries are in order of row, and each row has one.
static bool has_every_row(const int64_t *indices, int64_t count, int64_t rank, int64_t rows) {
  int64_t last = -1;
  for (int64_t entry = 0; entry < count; last = indices[entry++ * rank])
    if (indices[entry * rank] != last + 1 && (indices[entry * rank] != last || !entry)) return false;
  return last + 1 == rows;
}

static Status *run_fill_rows(OpContext *ctx) {
  int64_t count = tensor_count(IN(1)), rank = tensor_count(IN(2)), rows = tensor_int(IN(2), 0), total = count;
  TRY(op_alloc(ctx, 2, &SHAPE(rows)));
  TRY(op_alloc(ctx, 3, &SHAPE(count)));
  int64_t *places = OUT(3)->data;
  if (has_every_row(IN(0)->data, count, rank, rows)) {
    for (int i = 0; i < 2; i++) op_share(ctx, i, IN(i));
    memset(OUT(2)->data, 0, tensor_bytes(OUT(2)));
    for (int64_t entry = 0; entry < count; entry++) places[entry] = entry;
    return OK;
  }
  int64_t *owners = SCRATCH(int64_t, count);
  TRY_ALLOC(owners);
  for (int64_t entry = 0; entry < count; entry++)
    owners[entry] = ((const int64_t *)IN(0)->data)[entry * rank];
  TRY(require_in_range(owners, count, rows, "The row of indices"));
  Groups groups;
  TRY(group_by_owner(ctx, owners, count, rows, &groups));
  bool *is_empty = OUT(2)->data;
  for (int64_t row = 0; row < rows; row++)
    total += is_empty[row] = groups.starts[row] == groups.starts[row + 1];
  int64_t *sources = SCRATCH(int64_t, total);
  TRY_ALLOC(sources);
  for (int64_t row = 0, at = 0; row < rows; row++) {
    if (is_empty[row]) sources[at++] = -1 - row;
    for (int64_t i = groups.starts[row]; i < groups.starts[row + 1]; i++, at++) {
      sources[at] = groups.members[i];
      places[sources[at]] = at;
    }
  }
  for (int i = 0; i < 2; i++) TRY(op_output_rows(ctx, i, IN(i), sources, total));
  for (int64_t at = 0; at < total; at++) {
    if (sources[at] >= 0) continue;
    ((int64_t *)OUT(0)->data)[at * rank] = -1 - sources[at];
    TRY(copy_elements(OUT(1)->dtype, tensor_at(OUT(1), at), IN(3)->data, 1));
  }
  return OK;
}

#define OWN .flags = OP_OWN_OUTPUTS

OP_FAMILY(sparse_layout_ops,  //
          {"SparseReorder", shape_reorder, run_reorder, OWN},
          {"SparseReshape", shape_reshape, run_reshape, OWN}, {"SparseConcat", shape_concat, run_concat, OWN},
          {"SparseSlice", shape_slice_op, run_slice, OWN},
          {"SparseSliceGrad", shape_slice_gradient, run_slice_gradient},
          {"SparseSplit", shape_split, run_split, OWN},
          {"SparseFillEmptyRows", shape_fill_rows, run_fill_rows, OWN},
          {"RaggedFillEmptyRows", shape_fill_rows, run_fill_rows, OWN, .variant = true});
