// Inverses, determinants and linear systems.
#include <complex.h>
#include <float.h>
#include <math.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/linalg/matrices.h"

static Status *shape_square(OpContext *ctx) {
  Shape batch;
  int64_t side = 0;
  TRY(batch_of(ctx, 0, &batch));
  TRY(square_side(ctx, &side));
  for (int i = 0; i < ctx->num_outputs; i++)
    TRY(batched_shape(OUT_SHAPE(i), &batch, ctx->op->variant ? &SHAPE(side, side) : &SCALAR_SHAPE));
  return OK;
}

static Status *check_system(OpContext *ctx, bool broadcasts) {
  Shape batch, other;
  TRY(batch_of(ctx, 0, &batch));
  TRY(batch_of(ctx, 1, &other));
  TRY(broadcasts ? shape_broadcast(&batch, &other, &batch) : shape_merge(&batch, &other));
  REQUIRE(dims_compatible(tensor_dim(IN(0), -2), tensor_dim(IN(1), -2)),
          "The matrix and the right-hand side must have as many rows, but have shapes %s and %s",
          SHAPE_TEXT(IN_SHAPE(0)), SHAPE_TEXT(IN_SHAPE(1)));
  return batched_shape(OUT_SHAPE(0), &batch, &SHAPE(tensor_dim(IN(0), -1), tensor_dim(IN(1), -1)));
}

static Status *shape_solve(OpContext *ctx) {
  TRY(check_system(ctx, false));
  return square_side(ctx, &(int64_t){0});
}

static Status *shape_triangle(OpContext *ctx) {
  TRY(check_system(ctx, true));
  return square_side(ctx, &(int64_t){0});
}

static Status *shape_least_squares(OpContext *ctx) {
  TRY(require_rank(ctx, 2, 0));
  REQUIRE_AT_RUN_TIME(!IN(2)->data || tensor_real(IN(2), 0) >= 0, "l2_regularizer must not be negative");
  return check_system(ctx, false);
}

static Status *factor_cholesky(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0);
  if (!algebra->lapack->cholesky(&a)) matrix_fill(&a, NAN);
  matrix_clear_triangle(&a, false);
  matrix_store(algebra, 0, &a, false);
  return OK;
}

// With no right-hand side, it inverts.
static Status *solve(Algebra *algebra) {
  const OpContext *ctx = algebra->ctx;
  DenseMatrix a = matrix_load(algebra, 0);
  DenseMatrix b = ctx->num_inputs > 1 ? matrix_load(algebra, 1) : matrix_new(algebra, a.rows, a.rows);
  if (ctx->num_inputs == 1) {
    matrix_fill(&b, 0);
    for (int i = 0; i < a.rows; i++) *matrix_at(&b, i, i) = 1;
  }
  REQUIRE(algebra->lapack->factor_lu(&a, algebra->pivots), "Input is not invertible: matrix %jd is singular",
          algebra->index);
  algebra->lapack->solve_lu(&a, algebra->pivots, attr_bool(ctx->attrs, "adjoint"), &b);
  matrix_store(algebra, 0, &b, false);
  return OK;
}

static Status *solve_triangle(Algebra *algebra) {
  const Attrs *attrs = algebra->ctx->attrs;
  bool flips = !algebra->is_complex;  // The transpose is quicker to load, and is then the adjoint.
  DenseMatrix a = (flips ? matrix_load_transposed : matrix_load)(algebra, 0), b = matrix_load(algebra, 1);
  algebra->lapack->solve_triangle(&a, attr_bool(attrs, "lower") != flips,
                                  attr_bool(attrs, "adjoint") != flips, &b);
  matrix_store(algebra, 0, &b, false);
  return OK;
}

static Status *solve_normal_equations(Algebra *algebra) {
  const LinalgModule *lapack = algebra->lapack;
  DenseMatrix a = matrix_load(algebra, 0), b = matrix_load(algebra, 1),
              x = matrix_new(algebra, a.columns, b.columns);
  bool is_tall = a.rows >= a.columns;
  DenseMatrix gram = matrix_new(algebra, MIN(a.rows, a.columns), MIN(a.rows, a.columns));
  lapack->multiply(&a, is_tall, &a, !is_tall, &gram);
  for (int i = 0; i < gram.rows; i++) *matrix_at(&gram, i, i) += tensor_real(algebra->ctx->inputs[2], 0);
  REQUIRE(lapack->cholesky(&gram),
          "Matrix %jd is rank deficient or ill-conditioned: set fast to false, or raise l2_regularizer",
          algebra->index);
  if (is_tall) lapack->multiply(&a, true, &b, false, &x);
  for (int adjoint = 0; adjoint < 2; adjoint++)
    lapack->solve_triangle(&gram, true, adjoint, is_tall ? &x : &b);
  if (!is_tall) lapack->multiply(&a, true, &b, false, &x);
  matrix_store(algebra, 0, &x, false);
  return OK;
}

static Status *solve_least_squares(Algebra *algebra) {
  const OpContext *ctx = algebra->ctx;
  if (attr_bool(ctx->attrs, "fast")) return solve_normal_equations(algebra);
  DenseMatrix a = matrix_load(algebra, 0), b = matrix_load(algebra, 1),
              x = matrix_new(algebra, MAX(a.rows, a.columns), b.columns);
  bool is_finite = matrix_is_finite(&a) && matrix_is_finite(&b);
  matrix_fill(&x, is_finite ? 0 : NAN);
  if (is_finite) {
    for (int i = 0; i < b.columns; i++)
      memcpy(matrix_at(&x, 0, i), matrix_at(&b, 0, i), (size_t)b.rows * sizeof(double) << b.is_complex);
    double epsilon = dtype_in(IN(0)->dtype, TYPE(DOUBLE) | TYPE(COMPLEX128)) ? DBL_EPSILON : FLT_EPSILON;
    TRY(algebra->lapack->least_squares(&a, epsilon * MIN(a.rows, a.columns), &x));
  }
  matrix_store(algebra, 0, &x, false);
  return OK;
}

// The product is kept as a fraction and a power of two, so that it cannot overflow on the way.
static Status *find_determinant(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0);
  algebra->lapack->factor_lu(&a, algebra->pivots);
  Complex128 sign = 1;
  double fraction = 1;
  int64_t power = 0;
  for (int i = 0, exponent = 0; i < a.rows; i++, power += exponent) {
    const double *pivot = matrix_at(&a, i, i);
    Complex128 value = a.is_complex ? *(const Complex128 *)pivot : *pivot;
    double size = cabs(value);
    sign *= (a.is_complex ? value / size : copysign(1, pivot[0])) * (algebra->pivots[i] == i + 1 ? 1 : -1);
    fraction = frexp(fraction * size, &exponent);
  }
  if (fraction == 0) sign = 0;
  if (isnan(fraction)) sign *= NAN;
  if (algebra->ctx->num_outputs == 1)
    sign *= ldexp(fraction, (int)power);
  else
    values_store(algebra, 1, DT_DOUBLE, &(double){log(2 * fraction) + (double)(power - 1) * M_LN2}, 1);
  values_store(algebra, 0, DT_COMPLEX128, &sign, 1);
  return OK;
}

static void fill_with_ones(OpContext *ctx) {
  for (int64_t i = 0; i < tensor_count(OUT(0)); i++)
    convert_row(OUT(0)->dtype, tensor_at(OUT(0), i), DT_DOUBLE, &(double){1}, 1);
}

OP_FAMILY(solver_ops,  //
          MATRIX_OP("Cholesky", shape_square, 2, factor_cholesky),
          MATRIX_OP("MatrixInverse", shape_square, 2, solve), MATRIX_OP("MatrixSolve", shape_solve, 2, solve),
          MATRIX_OP("MatrixTriangularSolve", shape_triangle, 2, solve_triangle),
          MATRIX_OP("MatrixSolveLs", shape_least_squares, 2, solve_least_squares),
          MATRIX_OP("MatrixDeterminant", shape_square, 0, find_determinant, fill_with_ones),
          MATRIX_OP("LogMatrixDeterminant", shape_square, 0, find_determinant, fill_with_ones));
