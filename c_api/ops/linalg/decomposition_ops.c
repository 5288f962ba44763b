// LU, QR, singular value and eigenvalue decompositions, and the square root.
#include <complex.h>
#include <math.h>

#include "core/op/run_time_checks.h"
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

static Status *shape_general_eigen(OpContext *ctx) {
  DType wanted = dtype_in(IN(0)->dtype, TYPE(FLOAT) | TYPE(COMPLEX64)) ? DT_COMPLEX64 : DT_COMPLEX128;
  TRY(shape_eigen(ctx));
  REQUIRE_AT_RUN_TIME(OUT(0)->dtype == wanted, "Invalid output dtype: the eigenvalues of %s matrices are %s",
                      dtype_name(IN(0)->dtype), dtype_name(wanted));
  return OK;
}

// The values rise in size.
static Status *decompose_general(Algebra *algebra) {
  bool wanted = attr_bool(algebra->ctx->attrs, "compute_v");
  DenseMatrix a = matrix_load(algebra, 0);
  DenseMatrix values = matrix_new(algebra, a.rows, 1);
  DenseMatrix vectors = matrix_new(algebra, wanted ? a.rows : 0, a.rows);
  REQUIRE(matrix_is_finite(&a), "Matrix %jd has no eigenvalues, since it is not finite", algebra->index);
  TRY(algebra->lapack->general_eigen(&a, values.data, NULL, wanted ? &vectors : NULL));
  Complex128 *found = values.data;
  for (int i = 0; i < a.rows; i++) {
    int least = i;
    for (int j = i + 1; j < a.rows; j++)
      if (cabs(found[j]) < cabs(found[least])) least = j;
    SWAP(found[i], found[least]);
    for (int row = 0; row < vectors.rows; row++)
      SWAP(COMPLEX_AT(vectors, row, i), COMPLEX_AT(vectors, row, least));
  }
  values_store(algebra, 0, DT_COMPLEX128, found, a.rows);
  if (wanted) matrix_store(algebra, 1, &vectors, false);
  return OK;
}

// Output 0 is like the input, and any other is a vector for each matrix.
static Status *shape_factors(OpContext *ctx) {
  Shape batch;
  int64_t side = 0;
  TRY(batch_of(ctx, 0, &batch));
  TRY(square_side(ctx, &side));
  for (int i = 0; i < ctx->num_outputs; i++)
    TRY(batched_shape(OUT_SHAPE(i), &batch, i ? &SHAPE(side) : &SHAPE(side, side)));
  return OK;
}

// LAPACK would choose its pivots by the sum of a number's parts, and so give other factors than TensorFlow's.
static bool factor_complex_lu(DenseMatrix *a, int *pivots) {
  for (int k = 0; k < a->rows; k++) {
    int best = k;
    for (int i = k + 1; i < a->rows; i++)
      if (cabs(COMPLEX_AT(*a, i, k)) > cabs(COMPLEX_AT(*a, best, k))) best = i;
    if (COMPLEX_AT(*a, best, k) == 0) return false;
    pivots[k] = best + 1;
    for (int j = 0; j < a->rows; j++) SWAP(COMPLEX_AT(*a, k, j), COMPLEX_AT(*a, best, j));
    for (int i = k + 1; i < a->rows; i++) COMPLEX_AT(*a, i, k) /= COMPLEX_AT(*a, k, k);
    for (int j = k + 1; j < a->rows; j++)
      for (int i = k + 1; i < a->rows; i++)
        COMPLEX_AT(*a, i, j) -= COMPLEX_AT(*a, i, k) * COMPLEX_AT(*a, k, j);
  }
  return true;
}

static Status *decompose_lu(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0);
  REQUIRE((a.is_complex ? factor_complex_lu : algebra->lapack->factor_lu)(&a, algebra->pivots),
          "Input is not invertible: matrix %jd is singular", algebra->index);
  matrix_store(algebra, 0, &a, false);
  double *rows = algebra->values;
  for (int i = 0; i < a.rows; i++) rows[i] = i;
  for (int i = 0; i < a.rows; i++) SWAP(rows[i], rows[algebra->pivots[i] - 1]);
  values_store(algebra, 1, DT_DOUBLE, rows, a.rows);
  return OK;
}

// In place, by Bjorck and Hammarling's recurrence.
static void root_of_triangle(DenseMatrix t) {
  for (int j = 0; j < t.rows; j++) {
    COMPLEX_AT(t, j, j) = csqrt(COMPLEX_AT(t, j, j));
    for (int i = j - 1; i >= 0; i--) {
      if (COMPLEX_AT(t, i, j) != 0) COMPLEX_AT(t, i, j) /= COMPLEX_AT(t, i, i) + COMPLEX_AT(t, j, j);
      for (int k = 0; k < i; k++) COMPLEX_AT(t, k, j) -= COMPLEX_AT(t, k, i) * COMPLEX_AT(t, i, j);
    }
  }
}

static bool is_nearly_real(DenseMatrix m) {
  const Complex128 *elements = m.data;
  double largest = 0;
  double imaginary = 0;
  for (int64_t i = 0; i < (int64_t)m.rows * m.columns; i++) {
    largest = fmax(largest, cabs(elements[i]));
    imaginary = fmax(imaginary, fabs(cimag(elements[i])));
  }
  return imaginary <= 1e-6 * largest;
}

// A real matrix without a real root gives NaN.
static Status *find_square_root(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0);
  DenseMatrix q = matrix_new(algebra, a.rows, a.rows);
  DenseMatrix spare = matrix_new(algebra, a.rows, a.rows);
  bool has_root = matrix_is_finite(&a);
  if (has_root) {
    TRY(algebra->lapack->schur(&a, spare.data, &q));
    root_of_triangle(a);
    algebra->lapack->multiply(&q, false, &a, false, &spare);
    algebra->lapack->multiply(&spare, false, &q, true, &a);
    has_root = dtype_in(algebra->ctx->inputs[0]->dtype, COMPLEX_TYPES) || is_nearly_real(a);
  }
  if (!has_root) matrix_fill(&a, NAN);
  matrix_store(algebra, 0, &a, false);
  return OK;
}

OP_FAMILY(decomposition_ops,  //
          MATRIX_OP("Qr", shape_qr, 2, decompose_qr, fill_empty_qr),
          MATRIX_OP("Svd", shape_svd, 1, decompose_svd, fill_empty_svd),
          MATRIX_OP("SelfAdjointEigV2", shape_eigen, 1, decompose_eigen),
          MATRIX_OP("Eig", shape_general_eigen, 1, decompose_general, .works_in_complex = true),
          MATRIX_OP("Lu", shape_factors, 2, decompose_lu),
          MATRIX_OP("MatrixSquareRoot", shape_factors, 2, find_square_root, .works_in_complex = true));
