// Products and systems with banded matrices, which are given as their diagonals. One complex loop serves all
// types.
#include <complex.h>
#include <float.h>
#include <math.h>

#include "ops/linalg/matrices.h"

// Input 0 holds diagonals, and the last input has a row for each of their elements.
static Status *shape_banded(OpContext *ctx, int64_t diagonals, bool broadcasts) {
  int last = ctx->num_inputs - 1;
  Shape batch;
  int64_t side = tensor_dim(IN(last), -2);
  TRY(batch_of(ctx, last, &batch));
  for (int i = 0; i < last; i++) {
    Shape other;
    TRY(batch_of(ctx, i, &other));
    TRY(broadcasts ? shape_broadcast(&batch, &other, &batch) : shape_merge(&batch, &other));
    TRY(dim_merge(&side, tensor_dim(IN(i), -1)));
    TRY(dim_merge(&diagonals, tensor_dim(IN(i), -2)));
  }
  return batched_shape(OUT_SHAPE(0), &batch, &SHAPE(side, tensor_dim(IN(last), -1)));
}

// --- Three diagonals ---

enum { ABOVE, MAIN, BELOW };

static Status *shape_product_of_three(OpContext *ctx) { return shape_banded(ctx, 1, false); }

static Status *multiply_three(Algebra *algebra) {
  DenseMatrix above = matrix_load(algebra, ABOVE);
  DenseMatrix middle = matrix_load(algebra, MAIN);
  DenseMatrix below = matrix_load(algebra, BELOW);
  DenseMatrix x = matrix_load(algebra, 3);
  for (int column = 0; column < x.columns; column++) {
    Complex128 before = 0;
    for (int i = 0; i < x.rows; i++) {
      Complex128 sum = COMPLEX_AT(middle, 0, i) * COMPLEX_AT(x, i, column);
      if (i > 0) sum += COMPLEX_AT(below, 0, i) * before;
      if (i + 1 < x.rows) sum += COMPLEX_AT(above, 0, i) * COMPLEX_AT(x, i + 1, column);
      before = COMPLEX_AT(x, i, column);
      COMPLEX_AT(x, i, column) = sum;
    }
  }
  matrix_store(algebra, 0, &x, false);
  return OK;
}

static Status *shape_solve_three(OpContext *ctx) {
  REQUIRE(attr_bool(ctx->attrs, "partial_pivoting") || !attr_bool(ctx->attrs, "perturb_singular"),
          "perturb_singular needs partial_pivoting");
  return shape_banded(ctx, 3, false);
}

// The least pivot that "perturb_singular" allows, or else zero.
static double least_pivot(const Algebra *algebra, DenseMatrix a) {
  if (!attr_bool(algebra->ctx->attrs, "perturb_singular")) return 0;
  double largest = 0;
  for (int i = 0; i < a.columns; i++)
    for (int band = i + 1 < a.columns ? ABOVE : MAIN; band <= (i ? BELOW : MAIN); band++)
      largest = fmax(largest, cabs(COMPLEX_AT(a, band, i)));
  bool is_double = dtype_in(algebra->ctx->inputs[0]->dtype, TYPE(DOUBLE) | TYPE(COMPLEX128));
  return (is_double ? DBL_EPSILON : FLT_EPSILON) * (largest > 0 ? largest : 1);
}

// Clears the entry under the diagonal in column i. Row i's place under the diagonal then holds the second
// entry after it, which an exchange of rows can fill.
static void eliminate(DenseMatrix a, DenseMatrix b, int i, bool pivots) {
  Complex128 upper[] = {COMPLEX_AT(a, MAIN, i), COMPLEX_AT(a, ABOVE, i), 0};
  Complex128 lower[] = {COMPLEX_AT(a, BELOW, i + 1), COMPLEX_AT(a, MAIN, i + 1),
                        i + 2 < b.rows ? COMPLEX_AT(a, ABOVE, i + 1) : 0};
  bool exchanges = pivots && cabs(lower[0]) > cabs(upper[0]);
  for (int k = 0; exchanges && k < 3; k++) SWAP(upper[k], lower[k]);
  Complex128 factor = lower[0] == 0 ? 0 : lower[0] / upper[0];
  COMPLEX_AT(a, MAIN, i) = upper[0];
  COMPLEX_AT(a, ABOVE, i) = upper[1];
  COMPLEX_AT(a, BELOW, i) = upper[2];
  COMPLEX_AT(a, MAIN, i + 1) = lower[1] - factor * upper[1];
  COMPLEX_AT(a, ABOVE, i + 1) = lower[2] - factor * upper[2];
  for (int column = 0; column < b.columns; column++) {
    if (exchanges) SWAP(COMPLEX_AT(b, i, column), COMPLEX_AT(b, i + 1, column));
    COMPLEX_AT(b, i + 1, column) -= factor * COMPLEX_AT(b, i, column);
  }
}

// A singular matrix gives NaN.
static Status *solve_three(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0);
  DenseMatrix b = matrix_load(algebra, 1);
  double least = least_pivot(algebra, a);
  bool pivots = attr_bool(algebra->ctx->attrs, "partial_pivoting");
  for (int i = 0; i + 1 < b.rows; i++) eliminate(a, b, i, pivots);
  for (int i = b.rows - 1; i >= 0; i--) {
    Complex128 pivot = cabs(COMPLEX_AT(a, MAIN, i)) < least ? least : COMPLEX_AT(a, MAIN, i);
    if (pivot == 0) {
      matrix_fill(&b, NAN);
      break;
    }
    Complex128 inverse = 1 / pivot;
    for (int column = 0; column < b.columns; column++) {
      Complex128 rest = COMPLEX_AT(b, i, column);
      if (i + 1 < b.rows) rest -= COMPLEX_AT(a, ABOVE, i) * COMPLEX_AT(b, i + 1, column);
      if (i + 2 < b.rows) rest -= COMPLEX_AT(a, BELOW, i) * COMPLEX_AT(b, i + 2, column);
      COMPLEX_AT(b, i, column) = rest * inverse;
    }
  }
  matrix_store(algebra, 0, &b, false);
  return OK;
}

// --- A triangle of any width. Diagonals come from the top down, and each element stands in its row's place.
// ---

static Status *shape_solve_band(OpContext *ctx) {
  int64_t bands = tensor_dim(IN(0), -2);
  int64_t side = tensor_dim(IN(0), -1);
  REQUIRE(bands != 0 && (side == UNKNOWN || bands <= side),
          "The number of bands must be positive and at most the matrix's size, but input 0 has shape %s",
          SHAPE_TEXT(IN_SHAPE(0)));
  return shape_banded(ctx, UNKNOWN, true);
}

static Status *solve_band(Algebra *algebra) {
  DenseMatrix bands = matrix_load(algebra, 0);
  DenseMatrix b = matrix_load(algebra, 1);
  bool is_lower = attr_bool(algebra->ctx->attrs, "lower");
  bool flips = attr_bool(algebra->ctx->attrs, "adjoint");
  // TensorFlow looks only at the first matrix of a batch. The others give infinities.
  for (int i = 0; algebra->index == 0 && i < bands.columns; i++)
    REQUIRE(COMPLEX_AT(bands, is_lower ? 0 : bands.rows - 1, i) != 0, "Input matrix is not invertible.");
  int step = is_lower != flips ? 1 : -1;
  for (int done = 0, i = step > 0 ? 0 : b.rows - 1; done < b.rows; done++, i += step) {
    for (int distance = MIN(done, bands.rows - 1); distance >= 0; distance--) {
      int other = i - step * distance;
      Complex128 entry =
          COMPLEX_AT(bands, is_lower ? distance : bands.rows - 1 - distance, flips ? other : i);
      if (flips) entry = conj(entry);
      for (int column = 0; column < b.columns; column++)
        COMPLEX_AT(b, i, column) = distance ? COMPLEX_AT(b, i, column) - entry * COMPLEX_AT(b, other, column)
                                            : COMPLEX_AT(b, i, column) / entry;
    }
  }
  matrix_store(algebra, 0, &b, false);
  return OK;
}

OP_FAMILY(band_ops,  //
          MATRIX_OP("TridiagonalMatMul", shape_product_of_three, 2, multiply_three, .works_in_complex = true),
          MATRIX_OP("TridiagonalSolve", shape_solve_three, 2, solve_three, .works_in_complex = true),
          MATRIX_OP("BandedTriangularSolve", shape_solve_band, 2, solve_band, .works_in_complex = true));
