#include "modules/linalg/blas.h"

#include <stdatomic.h>

enum { SMALL_TRIANGLE = 8, SMALL_PRODUCT = 512 };

static _Atomic AddProduct core_product;

void lend_product(AddProduct product) { core_product = product; }

static bool is(Char option, char letter) { return (*option & ~' ') == letter; }
static double *at(Strided m, int64_t row, int64_t column) {
  return m.data + row * m.row_step + column * m.column_step;
}
static Strided from(Strided m, int64_t row, int64_t column) {
  return (Strided){at(m, row, column), m.row_step, m.column_step};
}
static Strided transposed(Strided m) { return (Strided){m.data, m.column_step, m.row_step}; }
static Strided stored(const double *data, Int stride, bool transposes) {
  Strided m = {(double *)data, 1, *stride};
  return transposes ? transposed(m) : m;
}

// A factor of zero also clears NaN.
static void scale(Strided m, int64_t rows, int64_t columns, double factor) {
  for (int64_t column = 0; factor != 1 && column < columns; column++)
    for (int64_t row = 0; row < rows; row++)
      *at(m, row, column) = factor == 0 ? 0 : *at(m, row, column) * factor;
}

static void add_product(int64_t rows, int64_t depth, int64_t columns, double factor, Strided a, Strided b,
                        Strided out) {
  AddProduct product = core_product;
  if (!product || (factor != 1 && factor != -1) ||
      (double)rows * (double)depth * (double)columns <= SMALL_PRODUCT) {
    for (int64_t column = 0; factor != 0 && column < columns; column++)
      for (int64_t k = 0; k < depth; k++) {
        double weight = factor * *at(b, k, column);
        for (int64_t row = 0; row < rows; row++) *at(out, row, column) += *at(a, row, k) * weight;
      }
  } else if (out.column_step == 1) {
    product(rows, depth, columns, a, b, out, factor < 0);
  } else {
    product(columns, depth, rows, transposed(b), transposed(a), transposed(out), factor < 0);
  }
}

void dgemm_(Char a_form, Char b_form, Int rows, Int columns, Int depth, const double *factor, const double *a,
            Int a_stride, const double *b, Int b_stride, const double *kept, double *c, Int c_stride,
            size_t a_length, size_t b_length) {
  Strided out = stored(c, c_stride, false);
  scale(out, *rows, *columns, *kept);
  add_product(*rows, *depth, *columns, *factor, stored(a, a_stride, !is(a_form, 'N')),
              stored(b, b_stride, !is(b_form, 'N')), out);
}

typedef struct Triangle {
  bool lower, has_unit_diagonal;
  int64_t columns;  // Of the right-hand side.
} Triangle;

// Takes a few columns at once, side by side. An upper triangle is a lower one read backwards.
static void substitute(const Triangle *t, int64_t side, Strided a, Strided b) {
  if (!t->lower && side) {
    a = (Strided){at(a, side - 1, side - 1), -a.row_step, -a.column_step};
    b = (Strided){at(b, side - 1, 0), -b.row_step, b.column_step};
  }
  for (int64_t first = 0; first < t->columns; first += SMALL_TRIANGLE) {
    int64_t width = MIN(SMALL_TRIANGLE, t->columns - first);
    double x[SMALL_TRIANGLE][SMALL_TRIANGLE] = {0};
    for (int64_t i = 0; i < width; i++)
      for (int64_t row = 0; row < side; row++) x[row][i] = *at(b, row, first + i);
    for (int64_t row = 0; row < side; row++) {
      for (int64_t k = 0; k < row; k++) {
        double weight = *at(a, row, k);
#pragma omp simd
        for (int i = 0; i < SMALL_TRIANGLE; i++) x[row][i] -= weight * x[k][i];
      }
      double pivot = t->has_unit_diagonal ? 1 : *at(a, row, row);
#pragma omp simd
      for (int i = 0; i < SMALL_TRIANGLE; i++) x[row][i] /= pivot;
    }
    for (int64_t i = 0; i < width; i++)
      for (int64_t row = 0; row < side; row++) *at(b, row, first + i) = x[row][i];
  }
}

// Solves for one half, takes its part from the other, and solves for that.
static void solve(const Triangle *t, int64_t side, Strided a, Strided b) {  // NOLINT(misc-no-recursion)
  if (side <= SMALL_TRIANGLE) {
    substitute(t, side, a, b);
    return;
  }
  int64_t half = round_up(side / 2, SMALL_TRIANGLE), first = t->lower ? 0 : side - half,
          other = t->lower ? half : 0;
  solve(t, half, from(a, first, first), from(b, first, 0));
  add_product(side - half, half, t->columns, -1, from(a, other, first), from(b, first, 0), from(b, other, 0));
  solve(t, side - half, from(a, other, other), from(b, other, 0));
}

// A triangle on the right is one on the left, with everything transposed.
void dtrsm_(Char side, Char half, Char form, Char diagonal, Int rows, Int columns, const double *factor,
            const double *a, Int a_stride, double *b, Int b_stride, size_t side_length, size_t half_length,
            size_t form_length, size_t diagonal_length) {
  bool on_right = is(side, 'R'), flips = on_right == is(form, 'N');
  scale(stored(b, b_stride, false), *rows, *columns, *factor);
  solve(&(Triangle){is(half, 'L') != flips, is(diagonal, 'U'), on_right ? *rows : *columns},
        on_right ? *columns : *rows, stored(a, a_stride, flips), stored(b, b_stride, on_right));
}

// A vector with a negative step starts at its far end.
static Strided vector(const double *data, int64_t count, Int step) {
  return (Strided){(double *)data + (*step < 0 ? (1 - count) * *step : 0), *step, 0};
}

static double dot(const double *column, Strided x, int64_t count) {
  double sum = 0;
  if (x.row_step == 1) {
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (int64_t i = 0; i < count; i++) sum += column[i] * x.data[i];
  } else {
    for (int64_t i = 0; i < count; i++) sum += column[i] * *at(x, i, 0);
  }
  return sum;
}

static void add_scaled(Strided y, const double *column, double factor, int64_t count) {
  if (y.row_step == 1) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) y.data[i] += column[i] * factor;
  } else {
    for (int64_t i = 0; i < count; i++) *at(y, i, 0) += column[i] * factor;
  }
}

void dgemv_(Char form, Int rows, Int columns, const double *factor, const double *a, Int a_stride,
            const double *x, Int x_step, const double *kept, double *y, Int y_step, size_t form_length) {
  if (!*rows || !*columns) return;
  bool plain = is(form, 'N');
  Strided in = vector(x, plain ? *columns : *rows, x_step), out = vector(y, plain ? *rows : *columns, y_step);
  scale(out, plain ? *rows : *columns, 1, *kept);
  for (int64_t column = 0; *factor != 0 && column < *columns; column++, a += *a_stride) {
    if (plain)
      add_scaled(out, a, *factor * *at(in, column, 0), *rows);
    else
      *at(out, column, 0) += *factor * dot(a, in, *rows);
  }
}
