// Making matrices of compressed sparse rows, and reading them.
#include "ops/drivers/convert.h"
#include "ops/sparse/csr.h"
#include "ops/sparse/sparse.h"

// --- From tensors ---

// The entries lack their values.
static Status *entries_at(const Tensor *indices, const Shape *shape, CsrEntries *entries) {
  Sparse places = {
      .indices = indices->data, .dims = shape->dims, .count = tensor_dim(indices, 0), .rank = shape->rank};
  TRY(csr_check_shape(shape));
  TRY(check_bounds(&places));
  for (int64_t i = 0; i < places.count; i++) {
    const int64_t *index = sparse_index(&places, i);
    int64_t row = shape->rank == 2 ? index[0] : index[0] * shape->dims[1] + index[1];
    TRY_ALLOC(VEC_PUSH(entries, (CsrEntry){row, index[shape->rank - 1]}));
  }
  return OK;
}

static Status *output_matrix(OpContext *ctx, const Shape *shape, DType dtype, const CsrEntries *entries) {
  SCOPED(object_release_scoped) Csr *matrix = NULL;
  TRY(csr_new(shape, dtype, entries, &matrix));
  return op_output_object(ctx, 0, matrix);
}

static Status *shape_from_dense(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 2, 3));
  TRY(require_shape(ctx, 1, &SHAPE(UNKNOWN, tensor_rank(IN(0)))));
  return shape_scalars(ctx);
}

static Status *run_from_dense(OpContext *ctx) {
  SCOPED(vec_free) CsrEntries entries = {0};
  TRY(entries_at(IN(1), IN_SHAPE(0), &entries));
  VEC_EACH (entry, &entries)
    entry->value = tensor_at(IN(0), entry->row * tensor_dim(IN(0), -1) + entry->column);
  return output_matrix(ctx, IN_SHAPE(0), IN(0)->dtype, &entries);
}

static Status *shape_from_sparse(OpContext *ctx) {
  Shape sizes;
  TRY(sparse_sizes(ctx, 0, 1, &sizes));
  int64_t rank = sizes.dims[1];
  REQUIRE(rank == UNKNOWN || rank == 2 || rank == 3, "SparseTensor must have rank 2 or 3, not %jd", rank);
  return shape_scalars(ctx);
}

static Status *run_from_sparse(OpContext *ctx) {
  Shape shape;
  SCOPED(vec_free) CsrEntries entries = {0};
  TRY(shape_from_input(ctx, 2, &shape));
  TRY(entries_at(IN(0), &shape, &entries));
  VEC_EACH (entry, &entries) entry->value = tensor_at(IN(1), entry - entries.items);
  return output_matrix(ctx, &shape, IN(1)->dtype, &entries);
}

static Status *run_transpose(OpContext *ctx) {
  Csr *matrix = NULL;
  SCOPED(object_release_scoped) Csr *transposed = NULL;
  TRY(csr_input(ctx, 0, attr_type(ctx->attrs, "type"), &matrix));
  TRY(csr_transposed(matrix, attr_bool(ctx->attrs, "conjugate"), &transposed));
  return op_output_object(ctx, 0, transposed);
}

// --- To tensors ---

static Status *shape_unknown(OpContext *ctx) { return OK; }

static Status *run_to_dense(OpContext *ctx) {
  Csr *matrix = NULL;
  DType dtype = OUT(0)->dtype;
  TRY(csr_input(ctx, 0, dtype, &matrix));
  TRY(op_alloc_zeros(ctx, 0, &matrix->shape));
  for (int64_t row = 0; row < csr_rows(matrix); row++)
    for (int64_t i = csr_start(matrix, row); i < csr_start(matrix, row + 1); i++)
      memcpy(tensor_at(OUT(0), row * csr_width(matrix) + csr_column(matrix, i)),
             tensor_at(&matrix->values, i), dtype_size(dtype));
  return OK;
}

static Status *shape_to_sparse(OpContext *ctx) {
  set_sparse_shapes(ctx, 0, 1, UNKNOWN, UNKNOWN);
  return OK;
}

static Status *run_to_sparse(OpContext *ctx) {
  Csr *matrix = NULL;
  TRY(csr_input(ctx, 0, OUT(1)->dtype, &matrix));
  int rank = matrix->shape.rank;
  TRY(op_alloc(ctx, 0, &SHAPE(tensor_count(&matrix->values), rank)));
  for (int64_t row = 0; row < csr_rows(matrix); row++)
    for (int64_t i = csr_start(matrix, row); i < csr_start(matrix, row + 1); i++) {
      int64_t index[] = {row / csr_height(matrix), row % csr_height(matrix), csr_column(matrix, i)};
      memcpy(tensor_at(OUT(0), i * rank), index + 3 - rank, (size_t)rank * sizeof *index);
    }
  op_share(ctx, 1, &matrix->values);
  return op_output_ints(ctx, 2, &SHAPE(rank), matrix->shape.dims);
}

static Status *shape_components(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = SHAPE(UNKNOWN);
  return require_rank(ctx, 1, 0);
}

static Status *run_components(OpContext *ctx) {
  Csr *matrix = NULL;
  TRY(csr_input(ctx, 0, OUT(2)->dtype, &matrix));
  int64_t index = tensor_int(IN(1), 0);
  REQUIRE(index >= 0 && index < csr_batch(matrix), "index (%jd) not in [0, %jd)", index, csr_batch(matrix));
  int64_t height = csr_height(matrix);
  int32_t first = csr_start(matrix, index * height);
  TRY(op_alloc(ctx, 0, &SHAPE(height + 1)));
  for (int64_t row = 0; row <= height; row++)
    tensor_set_int(OUT(0), row, csr_start(matrix, index * height + row) - first);
  Shape entries = SHAPE(tensor_int(OUT(0), height));
  tensor_view(OUT(1), &matrix->columns, first, &entries);
  tensor_view(OUT(2), &matrix->values, first, &entries);
  return OK;
}

static Status *run_count(OpContext *ctx) {
  Csr *matrix = NULL;
  TRY(csr_input(ctx, 0, DT_INVALID, &matrix));
  Shape batch = shape_slice(&matrix->shape, 0, matrix->shape.rank - 2);
  TRY(op_alloc(ctx, 0, &batch));
  int64_t height = csr_height(matrix);
  for (int64_t i = 0; i < csr_batch(matrix); i++)
    tensor_set_int(OUT(0), i, csr_start(matrix, (i + 1) * height) - csr_start(matrix, i * height));
  return OK;
}

OP_FAMILY(csr_ops,  //
          {"DenseToCSRSparseMatrix", shape_from_dense, run_from_dense, .flags = OP_OWN_OUTPUTS},
          {"SparseTensorToCSRSparseMatrix", shape_from_sparse, run_from_sparse, .flags = OP_OWN_OUTPUTS},
          {"SparseMatrixTranspose", shape_scalars, run_transpose, .flags = OP_OWN_OUTPUTS},
          {"CSRSparseMatrixToDense", shape_unknown, run_to_dense, .flags = OP_OWN_OUTPUTS},
          {"CSRSparseMatrixToSparseTensor", shape_to_sparse, run_to_sparse, .flags = OP_OWN_OUTPUTS},
          {"CSRSparseMatrixComponents", shape_components, run_components, .flags = OP_OWN_OUTPUTS},
          {"SparseMatrixNNZ", shape_unknown, run_count, .flags = OP_OWN_OUTPUTS});
