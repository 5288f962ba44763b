// Arithmetic on sparse tensors, and their dense forms.
#include <tgmath.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/loops.h"
#include "ops/drivers/region.h"
#include "ops/drivers/sort.h"
#include "ops/drivers/strided.h"
#include "ops/sparse/sparse.h"

// Combines the entries into output 0, which has the dense shape.
static Status *scatter_entries(OpContext *ctx, const Sparse *sparse, int op) {
  int64_t strides[MAX_RANK];
  TRY(check_bounds(sparse));
  dense_strides(OUT_SHAPE(0)->dims, tensor_rank(OUT(0)), strides);
  Scatter scatter = {.op = op,
                     .rows = tensor_count(OUT(0)),
                     .width = 1,
                     .indices = sparse_offsets(ctx, sparse, strides),
                     .count = sparse->count,
                     .repeats_update = !tensor_rank(sparse->values)};
  TRY_ALLOC(scatter.indices);
  return scatter_rows(1, OUT(0)->dtype, OUT(0)->data, sparse->values->data, &scatter);
}

// Here the indices may also be a vector or a scalar, for a dense vector, and the values one scalar.
static int64_t loose_size(const Tensor *indices, int axis) {
  return tensor_rank(indices) == UNKNOWN || tensor_rank(indices) > axis ? tensor_dim(indices, axis) : 1;
}

static Status *shape_to_dense(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 0, 2));
  TRY(require_shape(ctx, 1, &SHAPE(loose_size(IN(0), 1))));
  if (tensor_rank(IN(2)) != 0) TRY(require_shape(ctx, 2, &SHAPE(loose_size(IN(0), 0))));
  TRY(require_rank(ctx, 3, 0));
  return shape_from_input(ctx, 1, OUT_SHAPE(0));
}

static Status *run_to_dense(OpContext *ctx) {
  Sparse sparse = {.indices = op_indices(ctx, IN(0)),
                   .dims = OUT_SHAPE(0)->dims,
                   .values = IN(2),
                   .count = loose_size(IN(0), 0),
                   .rank = loose_size(IN(0), 1)};
  TRY_ALLOC(sparse.indices);
  if (attr_bool(ctx->attrs, "validate_indices")) TRY(check_order(&sparse));
  TRY(op_alloc(ctx, 0, OUT_SHAPE(0)));
  TRY(fill_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, IN(3)->data, tensor_count(OUT(0))));
  return scatter_entries(ctx, &sparse, SCATTER_ASSIGN);
}

static Status *shape_dense_add(OpContext *ctx) {
  Shape sizes;
  TRY(sparse_sizes(ctx, 0, 1, &sizes));
  TRY(shape_from_input(ctx, 2, OUT_SHAPE(0)));
  return shape_merge(OUT_SHAPE(0), IN_SHAPE(3));
}

static Status *run_dense_add(OpContext *ctx) {
  Sparse sparse;
  TRY(read_sparse(ctx, 0, 1, &sparse));
  TRY(op_forward(ctx, 3, 0));
  return scatter_entries(ctx, &sparse, BINARY_ADD);
}

static Status *shape_values(OpContext *ctx) {
  TRY(sparse_sizes(ctx, 0, 1, OUT_SHAPE(0)));
  OUT_SHAPE(0)->rank = 1;
  return OK;
}

static Status *run_with_dense(OpContext *ctx) {
  Sparse sparse;
  Shape shape;
  int64_t strides[MAX_RANK];
  TRY(read_sparse(ctx, 0, 1, &sparse));
  TRY(check_bounds(&sparse));
  TRY(check_dense_size(sparse.dims, sparse.rank));
  TRY(shape_make(&shape, sparse.dims, sparse.rank));
  TRY(require_rank_between(ctx, 3, 0, shape.rank));
  TRY(broadcast_strides(IN_SHAPE(3), &shape, strides));
  const int64_t *offsets = sparse_offsets(ctx, &sparse, strides);
  TRY_ALLOC(offsets);
  TRY(gather_rows(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, IN(3)->data, 1, offsets, sparse.count));
  row_loop(ctx->op->variant, OUT(0)->dtype)(OUT(0)->data, sparse.values->data, OUT(0)->data, sparse.count);
  return OK;
}

static Status *shape_add(OpContext *ctx) {
  Shape a, b;
  TRY(sparse_sizes(ctx, 0, 1, &a));
  TRY(sparse_sizes(ctx, 3, 1, &b));
  TRY(dim_merge(&a.dims[1], b.dims[1]));
  REQUIRE(a.dims[1] != 0, "Input shapes must not be empty");
  *OUT_SHAPE(0) = SHAPE(UNKNOWN, a.dims[1]);
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  if (ctx->op->variant != BINARY_ADD) return OK;
  *OUT_SHAPE(2) = SHAPE(a.dims[1]);
  return require_rank(ctx, 6, 0);
}

static double magnitude(const Tensor *tensor, int64_t index) {
  Complex128 value;
  convert_row(DT_COMPLEX128, &value, tensor->dtype, tensor_at(tensor, index), 1);
  return fabs(value);
}

// Merges the two sorted lists. Where both have an entry, a sum is dropped if it is below the threshold. A
// maximum or minimum also counts the zero of the list that has none.
static Status *run_add(OpContext *ctx) {
  Sparse a, b;
  TRY(read_sparse(ctx, 0, 1, &a));
  TRY(read_sparse(ctx, 3, 1, &b));
  REQUIRE(!compare_indices(a.dims, b.dims, a.rank), "Operands' shapes do not match");
  TRY(check_bounds(&a));
  TRY(check_bounds(&b));
  TRY(op_alloc(ctx, 0, &SHAPE(a.count + b.count, a.rank)));
  TRY(op_alloc(ctx, 1, &SHAPE(a.count + b.count)));
  bool adds = ctx->op->variant == BINARY_ADD;
  RowLoop combine = row_loop((BinaryOp)ctx->op->variant, OUT(1)->dtype);
  double threshold = adds ? tensor_real(IN(6), 0) : 0;
  int64_t count = 0;
  for (int64_t i = 0, j = 0; i < a.count || j < b.count;) {
    int order = i == a.count   ? 1
                : j == b.count ? -1
                               : compare_indices(sparse_index(&a, i), sparse_index(&b, j), a.rank);
    const Sparse *first = order > 0 ? &b : &a;
    int64_t entry = order > 0 ? j++ : i++;
    void *value = tensor_at(OUT(1), count);
    memcpy(tensor_at(OUT(0), count * a.rank), sparse_index(first, entry), (size_t)a.rank * sizeof(int64_t));
    memcpy(value, tensor_at(first->values, entry), dtype_size(OUT(1)->dtype));
    if (!order) combine(value, value, tensor_at(b.values, j++), 1);
    if (order && !adds) combine(value, value, &(int64_t){0}, 1);
    count += order || !adds || threshold <= magnitude(OUT(1), count);
  }
  OUT_SHAPE(0)->dims[0] = OUT_SHAPE(1)->dims[0] = count;
  if (adds) op_share(ctx, 2, IN(2));
  return OK;
}

static Status *shape_add_gradient(OpContext *ctx) {
  Shape sizes;
  TRY(shape_with_rank(ctx, 3, 2, &sizes));
  TRY(require_shape(ctx, 0, &SHAPE(sizes.dims[0])));
  for (int i = 0; i < 2; i++) {
    TRY(require_shape(ctx, i + 1, &SHAPE(UNKNOWN, sizes.dims[1])));
    *OUT_SHAPE(i) = SHAPE(tensor_dim(IN(i + 1), 0));
  }
  return OK;
}

static Status *run_add_gradient(OpContext *ctx) {
  Sparse sum = {IN(3)->data, .count = tensor_dim(IN(3), 0), .rank = tensor_dim(IN(3), 1)};
  for (int i = 0; i < 2; i++) {
    int64_t count = tensor_count(OUT(i)), *sources = SCRATCH(int64_t, count);
    TRY_ALLOC(sources);
    for (int64_t entry = 0, next = 0; entry < count; entry++) {
      int order = -1;
      while (next < sum.count &&
             (order = compare_indices(sparse_index(&sum, next), tensor_at(IN(i + 1), entry * sum.rank),
                                      sum.rank)) < 0)
        next++;
      sources[entry] = order ? -1 : next++;
    }
    TRY(gather_rows(ctx->run->threads, OUT(i)->dtype, OUT(i)->data, IN(0)->data, 1, sources, count));
  }
  return OK;
}

// Gives the output's shape, and the strides that take an index to its place there.
static Status *reduced_shape(OpContext *ctx, Shape *out, int64_t *strides) {
  Shape sizes, kept;
  TRY(sparse_sizes(ctx, 0, 1, &sizes));
  TRY(require_rank_between(ctx, 3, 0, 1));
  TRY(shape_from_input(ctx, 2, &kept));
  if (kept.rank == UNKNOWN || !value_is_known(ctx, 3)) return OK;
  if (shape_is_known(&kept)) TRY(check_dense_size(kept.dims, kept.rank));
  uint32_t reduced = 0;
  for (int64_t i = 0; i < tensor_count(IN(3)); i++) {
    int axis = 0;
    TRY(resolve_axis(tensor_int(IN(3), i), kept.rank, &axis));
    reduced |= 1U << axis;
    kept.dims[axis] = 1;
  }
  dense_strides(kept.dims, kept.rank, strides);
  out->rank = 0;
  for (int axis = 0; axis < kept.rank; axis++) {
    if (reduced >> axis & 1) strides[axis] = 0;
    if (!(reduced >> axis & 1) || attr_bool(ctx->attrs, "keep_dims"))
      out->dims[out->rank++] = kept.dims[axis];
  }
  return OK;
}

static Status *shape_reduce(OpContext *ctx) {
  return reduced_shape(ctx, OUT_SHAPE(0), (int64_t[MAX_RANK]){0});
}

// A place without entries is zero, even for the maximum.
static Status *run_reduce(OpContext *ctx) {
  Sparse sparse;
  int64_t strides[MAX_RANK];
  TRY(reduced_shape(ctx, OUT_SHAPE(0), strides));
  TRY(read_sparse(ctx, 0, 1, &sparse));
  TRY(check_bounds(&sparse));
  Scatter scatter = {.op = SCATTER_ASSIGN,
                     .rows = tensor_count(OUT(0)),
                     .width = 1,
                     .indices = sparse_offsets(ctx, &sparse, strides),
                     .count = sparse.count};
  TRY_ALLOC(scatter.indices);
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  if (ctx->op->variant == BINARY_MAX)
    TRY(scatter_rows(1, OUT(0)->dtype, OUT(0)->data, sparse.values->data, &scatter));
  scatter.op = ctx->op->variant;
  return scatter_rows(1, OUT(0)->dtype, OUT(0)->data, sparse.values->data, &scatter);
}

static Status *shape_reduce_to_sparse(OpContext *ctx) {
  Shape dense = UNKNOWN_SHAPE;
  TRY(at_run_time(reduced_shape(ctx, &dense, (int64_t[MAX_RANK]){0})));
  set_sparse_shapes(ctx, 0, 1, UNKNOWN, dense.rank);
  return OK;
}

static Status *run_reduce_to_sparse(OpContext *ctx) {
  Sparse sparse;
  Shape dense = {0};
  int64_t strides[MAX_RANK];
  TRY(reduced_shape(ctx, &dense, strides));
  TRY(read_sparse(ctx, 0, 1, &sparse));
  TRY(check_bounds(&sparse));
  const int64_t *offsets = sparse_offsets(ctx, &sparse, strides);
  Keyed *sorted = SCRATCH(Keyed, 2 * sparse.count);
  TRY_ALLOC(offsets && sorted);
  for (int64_t i = 0; i < sparse.count; i++) sorted[i] = (Keyed){(uint64_t)offsets[i], i};
  sort_keyed(sorted, sorted + sparse.count, sparse.count);
  TRY(op_alloc(ctx, 0, &SHAPE(sparse.count, dense.rank)));
  TRY(op_alloc(ctx, 1, &SHAPE(sparse.count)));
  RowLoop combine = row_loop((BinaryOp)ctx->op->variant, OUT(1)->dtype);
  int64_t count = 0;
  for (int64_t i = 0; i < sparse.count; i++) {
    const void *value = tensor_at(sparse.values, sorted[i].index);
    if (i && sorted[i].key == sorted[i - 1].key) {
      combine(tensor_at(OUT(1), count - 1), tensor_at(OUT(1), count - 1), value, 1);
      continue;
    }
    unravel_offset((int64_t)sorted[i].key, &dense, tensor_at(OUT(0), count * dense.rank));
    memcpy(tensor_at(OUT(1), count++), value, dtype_size(OUT(1)->dtype));
  }
  OUT_SHAPE(0)->dims[0] = count;
  OUT_SHAPE(1)->dims[0] = count;
  return op_output_ints(ctx, 2, &SHAPE(dense.rank), dense.dims);
}

static void softmax_doubles(double *values, int64_t count) {
  double largest = values[0], total = 0;
  for (int64_t i = 1; i < count; i++) largest = MAX(largest, values[i]);
  for (int64_t i = 0; i < count; i++) total += values[i] = exp(values[i] - largest);
  for (int64_t i = 0; i < count; i++) values[i] /= total;
}

// The results are in row-major order, whatever the entries' own.
static Status *run_softmax(OpContext *ctx) {
  Sparse sparse;
  const int64_t *entries = NULL;
  TRY(read_sparse(ctx, 0, 1, &sparse));
  REQUIRE(sparse.rank >= 2, "Input should have rank >= 2, but has rank %jd", sparse.rank);
  TRY(check_dense_size(sparse.dims, sparse.rank));
  TRY(sorted_entries(ctx, &sparse, &entries));
  TRY(gather_rows(1, OUT(0)->dtype, OUT(0)->data, sparse.values->data, 1, entries, sparse.count));
  for (int64_t first = 0, end = 0; first < sparse.count; first = end) {
    while (end < sparse.count && !compare_indices(sparse_index(&sparse, entries[first]),
                                                  sparse_index(&sparse, entries[end]), sparse.rank - 1))
      end++;
    void *row = tensor_at(OUT(0), first);
    if (OUT(0)->dtype == DT_FLOAT)
      floats_softmax(row, row, 1, end - first);
    else
      softmax_doubles(row, end - first);
  }
  return OK;
}

static Status *shape_product_op(OpContext *ctx) {
  Shape sizes, a;
  TRY(sparse_sizes(ctx, 0, 1, &sizes));
  TRY(require_shape(ctx, 2, &SHAPE(2)));
  TRY(require_shape(ctx, 0, &SHAPE(UNKNOWN, 2)));
  TRY(shape_from_input(ctx, 2, &a));
  TRY(require_rank(ctx, 3, 2));
  int flips_a = attr_bool(ctx->attrs, "adjoint_a"), flips_b = attr_bool(ctx->attrs, "adjoint_b");
  REQUIRE(dims_compatible(shape_dim(&a, !flips_a), tensor_dim(IN(3), flips_b)),
          "Cannot multiply A and B because inner dimension does not match: %jd vs. %jd",
          shape_dim(&a, !flips_a), tensor_dim(IN(3), flips_b));
  *OUT_SHAPE(0) = SHAPE(shape_dim(&a, flips_a), tensor_dim(IN(3), !flips_b));
  return OK;
}

typedef struct SparseProduct {
  Sparse a;
  const Tensor *b, *out;  // B has been transposed, but not conjugated.
  bool flips_a, flips_b;
} SparseProduct;

// Adds up the output's rows [begin, end).
#define PRODUCT_LOOP(DTYPE, T, name)                                                                   \
  static void name##_##DTYPE(void *context, int64_t begin, int64_t end, int worker) {                  \
    const SparseProduct job = *(const SparseProduct *)context;                                         \
    for (int64_t entry = 0, width = tensor_dim(job.out, 1); entry < job.a.count; entry++) {            \
      const int64_t *index = sparse_index(&job.a, entry), row = index[job.flips_a];                    \
      if (row < begin || row >= end) continue;                                                         \
      T *out = (T *)job.out->data + row * width, factor = ((const T *)job.a.values->data)[entry];      \
      const T *b = (const T *)job.b->data + index[!job.flips_a] * width;                               \
      if (job.flips_a) factor = CONJUGATE(factor);                                                     \
      if (DT_##DTYPE == DT_FLOAT && width >= 8)                                                        \
        floats_accumulate_scaled((float *)out, (const float *)b, (float)factor, width);                \
      else                                                                                             \
        for (int64_t i = 0; i < width; i++) out[i] += factor * (job.flips_b ? CONJUGATE(b[i]) : b[i]); \
    }                                                                                                  \
  }
#define EACH_FACTOR(X, ...) EACH_INEXACT(X, __VA_ARGS__) X(INT32, int32_t, __VA_ARGS__)
EACH_FACTOR(PRODUCT_LOOP, product)

static Status *run_product(OpContext *ctx) {
  static const RangeFunction loops[DTYPE_COUNT] = {EACH_FACTOR(LOOP_ENTRY, product)};
  Tensor b = *IN(3);
  SparseProduct job = {
      .b = &b, .out = OUT(0), attr_bool(ctx->attrs, "adjoint_a"), attr_bool(ctx->attrs, "adjoint_b")};
  TRY(read_sparse(ctx, 0, 1, &job.a));
  TRY(check_bounds(&job.a));
  if (job.flips_b) {
    TRY_ALLOC(b.data = op_scratch(ctx, 1, tensor_bytes(IN(3))));
    TRY(copy_permuted(ctx->run->threads, b.data, IN(3), (int[]){1, 0}));
  }
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  int64_t rows = tensor_dim(OUT(0), 0);
  int threads =
      threads_worth_using(ctx->run->threads, (double)job.a.count * (double)tensor_dim(OUT(0), 1) / 2);
  parallel_pieces(threads, rows, ceil_div(rows, threads), loops[b.dtype], &job);
  return OK;
}

static Status *shape_filled_gradient(OpContext *ctx) {
  OUT_SHAPE(1)->rank = 0;
  TRY(require_rank(ctx, 1, 1));
  return shape_with_rank(ctx, 0, 1, OUT_SHAPE(0));
}

// What no entry took goes to the default value.
static Status *run_filled_gradient(OpContext *ctx) {
  int64_t count = tensor_count(IN(0)), total = tensor_count(IN(1)), *targets = SCRATCH(int64_t, total);
  const int64_t *places = IN(0)->data;
  TRY_ALLOC(targets);
  TRY(require_in_range(places, count, total, "reverse_index_map"));
  TRY(gather_rows(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, IN(1)->data, 1, places, count));
  memset(targets, 0, (size_t)total * sizeof *targets);
  for (int64_t i = 0; i < count; i++) targets[places[i]] = -1;
  memset(OUT(1)->data, 0, tensor_bytes(OUT(1)));
  return scatter_rows(
      1, OUT(1)->dtype, OUT(1)->data, IN(1)->data,
      &(Scatter){.op = BINARY_ADD, .rows = 1, .width = 1, .indices = targets, .count = total});
}

OP_FAMILY(sparse_math_ops,  //
          {"SparseToDense", shape_to_dense, run_to_dense, .flags = OP_OWN_OUTPUTS},
          {"SparseTensorDenseAdd", shape_dense_add, run_dense_add, NUMBER_TYPES, OP_OWN_OUTPUTS},
          {"SparseDenseCwiseMul", shape_values, run_with_dense, NUMBER_TYPES, .variant = BINARY_MUL},
          {"SparseDenseCwiseDiv", shape_values, run_with_dense, NUMBER_TYPES, .variant = BINARY_DIV},
          {"SparseDenseCwiseAdd", shape_values, run_with_dense, NUMBER_TYPES, .variant = BINARY_ADD},
          {"SparseAdd", shape_add, run_add, NUMBER_TYPES, OP_OWN_OUTPUTS, .variant = BINARY_ADD},
          {"SparseAddGrad", shape_add_gradient, run_add_gradient, NUMBER_TYPES},
          {"SparseReduceSum", shape_reduce, run_reduce, NUMBER_TYPES, OP_WIDEN_HALVES, BINARY_ADD},
          {"SparseReduceMax", shape_reduce, run_reduce, REAL_TYPES, .variant = BINARY_MAX},
          {"SparseSoftmax", shape_values, run_softmax, FLOAT_TYPES, OP_WIDEN_HALVES},
          {"SparseTensorDenseMatMul", shape_product_op, run_product, INEXACT_TYPES | TYPE(INT32),
           OP_WIDEN_HALVES},
          {"SparseFillEmptyRowsGrad", shape_filled_gradient, run_filled_gradient, NUMBER_TYPES},
          {"RaggedFillEmptyRowsGrad", shape_filled_gradient, run_filled_gradient, NUMBER_TYPES},
          {"SparseSparseMaximum", shape_add, run_add, REAL_TYPES, OP_WIDEN_HALVES, BINARY_MAX},
          {"SparseSparseMinimum", shape_add, run_add, REAL_TYPES, OP_WIDEN_HALVES, BINARY_MIN},
          {"SparseReduceSumSparse", shape_reduce_to_sparse, run_reduce_to_sparse, NUMBER_TYPES,
           OP_WIDEN_HALVES, BINARY_ADD},
          {"SparseReduceMaxSparse", shape_reduce_to_sparse, run_reduce_to_sparse, REAL_TYPES, OP_WIDEN_HALVES,
           BINARY_MAX});
