// QR, singular value and eigenvalue decompositions.
#include <math.h>

#include "ops/linalg/matrices.h"

static Status *shape_qr(OpContext *ctx) {
  Shape batch;
  TRY(batch_of(ctx, 0, &batch));
  int64_t rows = tensor_dim(IN(0), -2), columns = tensor_dim(IN(0), -1);
  int64_t inner = attr_bool(ctx->attrs, "full_matrices") ? rows : MIN(rows, columns);
  TRY(batched_shape(OUT_SHAPE(0), &batch, &SHAPE(rows, inner)));
  return batched_shape(OUT_SHAPE(1), &batch, &SHAPE(inner, columns));
}

static Status *decompose_qr(Algebra *algebra) {
  const OpContext *ctx = algebra->ctx;
  DenseMatrix a = matrix_load(algebra, 0), q = matrix_new(algebra, a.rows, tensor_dim(OUT(0), -1));
  if (matrix_is_finite(&a)) {
    TRY(algebra->lapack->qr(&a, &q));
  } else {
    matrix_fill(&a, NAN);
    matrix_fill(&q, NAN);
  }
  matrix_clear_triangle(&a, true);
  matrix_store(algebra, 0, &q, false);
  matrix_store(algebra, 1, &a, false);
  return OK;
}

static void fill_empty_qr(OpContext *ctx) { set_diagonals(OUT(0)); }

// Vectors that are not wanted are an output of shape [0].
static Status *shape_svd(OpContext *ctx) {
  Shape batch;
  TRY(batch_of(ctx, 0, &batch));
  int64_t shorter = MIN(tensor_dim(IN(0), -2), tensor_dim(IN(0), -1));
  for (int i = 1; i <= 2; i++) {
    int64_t side = tensor_dim(IN(0), i - 3);
    TRY(batched_shape(OUT_SHAPE(i), &batch,
                      &SHAPE(side, attr_bool(ctx->attrs, "full_matrices") ? side : shorter)));
    if (!attr_bool(ctx->attrs, "compute_uv")) *OUT_SHAPE(i) = SHAPE(0);
  }
  return batched_shape(OUT_SHAPE(0), &batch, &SHAPE(shorter));
}

static Status *decompose_svd(Algebra *algebra) {
  const OpContext *ctx = algebra->ctx;
  bool wanted = attr_bool(ctx->attrs, "compute_uv");
  DenseMatrix a = matrix_load(algebra, 0),
              u = matrix_new(algebra, a.rows, wanted ? tensor_dim(OUT(1), -1) : 0);
  DenseMatrix v_adjoint = matrix_new(algebra, wanted ? tensor_dim(OUT(2), -1) : 0, a.columns);
  int count = MIN(a.rows, a.columns);
  if (matrix_is_finite(&a)) {
    TRY(algebra->lapack->svd(&a, algebra->values, wanted ? &u : NULL, wanted ? &v_adjoint : NULL));
  } else {
    matrix_fill(&(DenseMatrix){algebra->values, count, 1}, NAN);
    matrix_fill(&u, NAN);
    matrix_fill(&v_adjoint, NAN);
  }
  values_store(algebra, 0, DT_DOUBLE, algebra->values, count);
  if (!wanted) return OK;
  matrix_store(algebra, 1, &u, false);
  matrix_store(algebra, 2, &v_adjoint, true);
  return OK;
}

static void fill_empty_svd(OpContext *ctx) {
  for (int i = 1; i <= 2 && attr_bool(ctx->attrs, "compute_uv"); i++) set_diagonals(OUT(i));
}

static Status *shape_eigen(OpContext *ctx) {
  Shape batch;
  int64_t side = 0;
  TRY(batch_of(ctx, 0, &batch));
  TRY(square_side(ctx, &side));
  TRY(batched_shape(OUT_SHAPE(1), &batch, &SHAPE(side, side)));
  if (!attr_bool(ctx->attrs, "compute_v")) *OUT_SHAPE(1) = SHAPE(0);
  return batched_shape(OUT_SHAPE(0), &batch, &SHAPE(side));
}

static Status *decompose_eigen(Algebra *algebra) {
  bool wanted = attr_bool(algebra->ctx->attrs, "compute_v");
  DenseMatrix a = matrix_load(algebra, 0);
  matrix_clear_triangle(&a, false);
  REQUIRE(matrix_is_finite(&a), "Matrix %jd has no eigenvalues, since it is not finite", algebra->index);
  TRY(algebra->lapack->eigen(&a, algebra->values, wanted));
  values_store(algebra, 0, DT_DOUBLE, algebra->values, a.rows);
  if (wanted) matrix_store(algebra, 1, &a, false);
  return OK;
}

OP_FAMILY(decomposition_ops,  //
          MATRIX_OP("Qr", shape_qr, 2, decompose_qr, fill_empty_qr),
          MATRIX_OP("Svd", shape_svd, 1, decompose_svd, fill_empty_svd),
          MATRIX_OP("SelfAdjointEigV2", shape_eigen, 1, decompose_eigen));
