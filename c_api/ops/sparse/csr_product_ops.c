// Products of a matrix of compressed sparse rows with a dense matrix, or with another sparse one.
#include "base/work.h"
#include "ops/drivers/compose.h"
#include "ops/sparse/csr.h"

typedef struct Flip {
  const char *transpose, *adjoint;  // Names of attrs.
} Flip;
static const Flip flips[] = {{"transpose_a", "adjoint_a"}, {"transpose_b", "adjoint_b"}};

static bool is_conjugated(const OpContext *ctx, int input) {
  return attr_bool(ctx->attrs, flips[input].adjoint);
}
static bool is_transposed(const OpContext *ctx, int input) {
  return attr_bool(ctx->attrs, flips[input].transpose) || is_conjugated(ctx, input);
}

static Status *check_flips(const OpContext *ctx) {
  for (int i = 0; i < 2; i++)
    REQUIRE(!attr_bool(ctx->attrs, flips[i].transpose) || !is_conjugated(ctx, i),
            "Only one of %s and %s may be true.", flips[i].adjoint, flips[i].transpose);
  return OK;
}

// Gives a new reference to the input's matrix, or to its transpose or adjoint.
static Status *sparse_operand(const OpContext *ctx, int input, DType dtype, Csr **operand) {
  Csr *matrix = NULL;
  TRY(csr_input(ctx, input, dtype, &matrix));
  if (is_transposed(ctx, input)) return csr_transposed(matrix, is_conjugated(ctx, input), operand);
  *operand = object_share(matrix);
  return OK;
}

static Status *check_inner_sides(const Shape *a, const Shape *b) {
  REQUIRE(shape_dim(a, -1) == shape_dim(b, -2),
          "Inner product dimensions of A and B do not agree. Shapes are: %s vs. %s", SHAPE_TEXT(a),
          SHAPE_TEXT(b));
  return OK;
}

// --- By a dense matrix ---

static Status *transpose_dense(const OpContext *ctx, Tensor *matrices, bool conjugates) {
  int64_t rank = tensor_rank(matrices);
  SCOPED(tensor_release) Tensor axes = {0};
  TRY(tensor_from_ints(&axes, DT_INT32, &SHAPE(rank), rank == 2 ? (int64_t[]){1, 0} : (int64_t[]){0, 2, 1}));
  return sub_op_run(ctx, SUB_OP(conjugates ? "ConjugateTranspose" : "Transpose", NULL, matrices, &axes),
                    matrices);
}

typedef struct DenseProduct {
  const Csr *a;
  const Tensor *b, *result;
} DenseProduct;

static void multiply_rows(void *context, int64_t begin, int64_t end, int worker) {
  const DenseProduct *product = context;
  const Csr *a = product->a;
  AddScaled add = add_scaled_for(a->values.dtype);
  int64_t width = tensor_dim(product->b, -1);
  for (int64_t row = begin; row < end && !work_should_stop(); row++) {
    int64_t first = row / csr_height(a) * csr_width(a);
    for (int64_t i = csr_start(a, row); i < csr_start(a, row + 1); i++)
      add(tensor_at(product->result, row * width), tensor_at(&a->values, i),
          tensor_at(product->b, (first + csr_column(a, i)) * width), width);
  }
}

static Status *shape_by_dense(OpContext *ctx) {
  TRY(require_rank_between(ctx, 1, 2, 3));
  if (tensor_rank(IN(1)) != UNKNOWN) TRY(shape_of_rank(OUT_SHAPE(0), tensor_rank(IN(1))));
  return check_flips(ctx);
}

static Status *run_by_dense(OpContext *ctx) {
  SCOPED(object_release_scoped) Csr *a = NULL;
  SCOPED(tensor_release) Tensor b = {0};
  TRY(sparse_operand(ctx, 0, IN(1)->dtype, &a));
  tensor_share(&b, IN(1));
  if (is_transposed(ctx, 1)) TRY(transpose_dense(ctx, &b, is_conjugated(ctx, 1)));
  REQUIRE(a->shape.rank == tensor_rank(&b), "Ranks of a and b must match, saw: %d vs. %d.", a->shape.rank,
          tensor_rank(&b));
  TRY(check_inner_sides(&a->shape, &b.shape));
  REQUIRE(tensor_rank(&b) == 2 || csr_batch(a) == tensor_dim(&b, 0),
          "Batch sizes of a and b must match, saw: %jd vs. %jd.", csr_batch(a), tensor_dim(&b, 0));
  Shape shape = a->shape;
  shape.dims[shape.rank - 1] = tensor_dim(&b, -1);
  TRY(op_alloc_zeros(ctx, 0, &shape));
  double entries_per_row = (double)tensor_count(&a->values) / (double)MAX(csr_rows(a), 1);
  parallel_for(ctx->run->threads, csr_rows(a), (entries_per_row + 1) * (double)(tensor_dim(&b, -1) + 8),
               multiply_rows, &(DenseProduct){a, &b, OUT(0)});
  if (attr_bool(ctx->attrs, "conjugate_output")) conjugate_in_place(OUT(0));
  return attr_bool(ctx->attrs, "transpose_output") ? transpose_dense(ctx, OUT(0), false) : OK;
}

// --- By a sparse matrix, with Gustavson's method ---

typedef struct SparseProduct {
  const Csr *a, *b;
  // For the row in progress, by column. A complex number has room for any type.
  Complex128 *sums;
  bool *is_used;
  CsrEntries entries;  // Without their values, which may still move.
  VEC(Complex128) values;
} SparseProduct;

static void sparse_product_free(SparseProduct *product) {
  mem_free(product->sums);
  mem_free(product->is_used);
  vec_free(&product->entries);
  vec_free(&product->values);
}

// A batch of one serves all matrices of the other operand.
static int64_t first_row(const Csr *matrix, int64_t index) {
  return csr_batch(matrix) == 1 ? 0 : index * csr_height(matrix);
}

static Status *append_row(SparseProduct *product, int64_t row) {
  const Csr *a = product->a;
  const Csr *b = product->b;
  AddScaled add = add_scaled_for(a->values.dtype);
  int64_t index = row / csr_height(a);
  int64_t a_row = first_row(a, index) + row % csr_height(a);
  size_t first = product->entries.count;
  for (int64_t i = csr_start(a, a_row); i < csr_start(a, a_row + 1); i++) {
    int64_t b_row = first_row(b, index) + csr_column(a, i);
    for (int64_t j = csr_start(b, b_row); j < csr_start(b, b_row + 1); j++) {
      int32_t column = csr_column(b, j);
      if (!product->is_used[column]) TRY_ALLOC(VEC_PUSH(&product->entries, (CsrEntry){row, column}));
      product->is_used[column] = true;
      add(&product->sums[column], tensor_at(&a->values, i), tensor_at(&b->values, j), 1);
    }
  }
  for (size_t i = first; i < product->entries.count; i++) {
    int64_t column = product->entries.items[i].column;
    TRY_ALLOC(VEC_PUSH(&product->values, product->sums[column]));
    product->sums[column] = 0;
    product->is_used[column] = false;
  }
  return OK;
}

static Status *shape_by_sparse(OpContext *ctx) {
  TRY(check_flips(ctx));
  return shape_scalars(ctx);
}

static Status *run_by_sparse(OpContext *ctx) {
  DType dtype = attr_type(ctx->attrs, "type");
  SCOPED(object_release_scoped) Csr *a = NULL;
  SCOPED(object_release_scoped) Csr *b = NULL;
  TRY(sparse_operand(ctx, 0, dtype, &a));
  TRY(sparse_operand(ctx, 1, dtype, &b));
  TRY(check_inner_sides(&a->shape, &b->shape));
  REQUIRE(csr_batch(a) == csr_batch(b) || csr_batch(a) == 1 || csr_batch(b) == 1,
          "Batch sizes of A and B are not compatible. Batch sizes are: %jd vs. %jd", csr_batch(a),
          csr_batch(b));
  Shape shape = SHAPE(csr_batch(a) == 1 ? csr_batch(b) : csr_batch(a), csr_height(a), csr_width(b));
  if (a->shape.rank == 2 && b->shape.rank == 2) shape_remove(&shape, 0);
  TRY(csr_check_shape(&shape));
  SCOPED(sparse_product_free) SparseProduct product = {a, b};
  TRY_ALLOC(product.sums = NEW_ARRAY(Complex128, csr_width(b)));
  TRY_ALLOC(product.is_used = NEW_ARRAY(bool, csr_width(b)));
  for (int64_t row = 0; row < shape_product(&shape, 0, shape.rank - 1); row++) {
    if (work_should_stop()) return OK;
    TRY(append_row(&product, row));
  }
  VEC_EACH (entry, &product.entries) entry->value = &product.values.items[entry - product.entries.items];
  SCOPED(object_release_scoped) Csr *result = NULL;
  TRY(csr_new(&shape, dtype, &product.entries, &result));
  return op_output_object(ctx, 0, result);
}

OP_FAMILY(csr_product_ops,  //
          {"SparseMatrixMatMul", shape_by_dense, run_by_dense, CSR_TYPES, OP_OWN_OUTPUTS},
          {"SparseMatrixSparseMatMul", shape_by_sparse, run_by_sparse, .flags = OP_OWN_OUTPUTS});
