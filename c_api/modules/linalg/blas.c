#include "modules/linalg/blas.h"

#include <stdatomic.h>

enum { SMALL_TRIANGLE = 8, SMALL_PRODUCT = 512 };

typedef double Block[SMALL_TRIANGLE][SMALL_TRIANGLE];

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

// Adds to the lower triangle alone.
// NOLINTNEXTLINE(misc-no-recursion)
static void add_to_triangle(int64_t side, int64_t depth, double factor, Strided a, Strided b, Strided out) {
  if (side <= SMALL_TRIANGLE) {
    Block whole = {0};
    add_product(side, depth, side, factor, a, b, (Strided){whole[0], SMALL_TRIANGLE, 1});
    for (int64_t row = 0; row < side; row++)
      for (int64_t column = 0; column <= row; column++) *at(out, row, column) += whole[row][column];
    return;
  }
  int64_t half = round_up(side / 2, SMALL_TRIANGLE);
  add_to_triangle(half, depth, factor, a, b, out);
  add_product(side - half, depth, half, factor, from(a, half, 0), b, from(out, half, 0));
  add_to_triangle(side - half, depth, factor, from(a, half, 0), from(b, 0, half), from(out, half, half));
}

// A symmetric matrix's stored half, as a lower triangle, after scaling.
static Strided scaled_half(Char half, Int side, double factor, double *data, Int stride) {
  Strided lower = stored(data, stride, !is(half, 'L'));
  for (int64_t i = 0; i < *side; i++) scale(from(lower, i, i), *side - i, 1, factor);
  return lower;
}

void dsyrk_(Char half, Char form, Int side, Int depth, const double *factor, const double *a, Int a_stride,
            const double *kept, double *c, Int c_stride, size_t half_length, size_t form_length) {
  Strided tall = stored(a, a_stride, !is(form, 'N'));
  add_to_triangle(*side, *depth, *factor, tall, transposed(tall),
                  scaled_half(half, side, *kept, c, c_stride));
}

void dsyr2k_(Char half, Char form, Int side, Int depth, const double *factor, const double *a, Int a_stride,
             const double *b, Int b_stride, const double *kept, double *c, Int c_stride, size_t half_length,
             size_t form_length) {
  Strided x = stored(a, a_stride, !is(form, 'N')), y = stored(b, b_stride, !is(form, 'N'));
  Strided out = scaled_half(half, side, *kept, c, c_stride);
  add_to_triangle(*side, *depth, *factor, x, transposed(y), out);
  add_to_triangle(*side, *depth, *factor, y, transposed(x), out);
}

typedef struct Triangle {
  bool lower, has_unit_diagonal;
  int64_t columns;  // Of the right-hand side.
  bool solves;      // Or else multiplies.
} Triangle;

static void add_earlier_rows(Block x, Strided a, int64_t row, double sign) {
  for (int64_t k = 0; k < row; k++) {
    double weight = sign * *at(a, row, k);
#pragma omp simd
    for (int i = 0; i < SMALL_TRIANGLE; i++) x[row][i] += weight * x[k][i];
  }
}

static void solve_block(const Triangle *t, int64_t side, Strided a, Block x) {
  for (int64_t row = 0; row < side; row++) {
    add_earlier_rows(x, a, row, -1);
    double pivot = t->has_unit_diagonal ? 1 : *at(a, row, row);
#pragma omp simd
    for (int i = 0; i < SMALL_TRIANGLE; i++) x[row][i] /= pivot;
  }
}

static void multiply_block(const Triangle *t, int64_t side, Strided a, Block x) {
  for (int64_t row = side - 1; row >= 0; row--) {
    double pivot = t->has_unit_diagonal ? 1 : *at(a, row, row);
#pragma omp simd
    for (int i = 0; i < SMALL_TRIANGLE; i++) x[row][i] *= pivot;
    add_earlier_rows(x, a, row, 1);
  }
}

// Takes a few columns at once, side by side. An upper triangle is a lower one read backwards.
static void apply_small_triangle(const Triangle *t, int64_t side, Strided a, Strided b) {
  if (!t->lower && side) {
    a = (Strided){at(a, side - 1, side - 1), -a.row_step, -a.column_step};
    b = (Strided){at(b, side - 1, 0), -b.row_step, b.column_step};
  }
  for (int64_t first = 0; first < t->columns; first += SMALL_TRIANGLE) {
    int64_t width = MIN(SMALL_TRIANGLE, t->columns - first);
    Block x = {0};
    for (int64_t i = 0; i < width; i++)
      for (int64_t row = 0; row < side; row++) x[row][i] = *at(b, row, first + i);
    (t->solves ? solve_block : multiply_block)(t, side, a, x);
    for (int64_t i = 0; i < width; i++)
      for (int64_t row = 0; row < side; row++) *at(b, row, first + i) = x[row][i];
  }
}

// Solving does one half, takes its part from the other, and does that. Multiplying undoes those steps.
// NOLINTNEXTLINE(misc-no-recursion)
static void apply_triangle(const Triangle *t, int64_t side, Strided a, Strided b) {
  if (side <= SMALL_TRIANGLE) {
    apply_small_triangle(t, side, a, b);
    return;
  }
  int64_t half = round_up(side / 2, SMALL_TRIANGLE), first = t->lower ? 0 : side - half,
          other = t->lower ? half : 0;
  if (t->solves) apply_triangle(t, half, from(a, first, first), from(b, first, 0));
  if (!t->solves) apply_triangle(t, side - half, from(a, other, other), from(b, other, 0));
  add_product(side - half, half, t->columns, t->solves ? -1 : 1, from(a, other, first), from(b, first, 0),
              from(b, other, 0));
  if (t->solves) apply_triangle(t, side - half, from(a, other, other), from(b, other, 0));
  if (!t->solves) apply_triangle(t, half, from(a, first, first), from(b, first, 0));
}

// A triangle on the right is one on the left, with everything transposed.
static void use_triangle(bool solves, Char side, Char half, Char form, Char diagonal, Int rows, Int columns,
                         const double *factor, const double *a, Int a_stride, double *b, Int b_stride) {
  bool on_right = is(side, 'R'), flips = on_right == is(form, 'N');
  scale(stored(b, b_stride, false), *rows, *columns, *factor);
  apply_triangle(&(Triangle){is(half, 'L') != flips, is(diagonal, 'U'), on_right ? *rows : *columns, solves},
                 on_right ? *columns : *rows, stored(a, a_stride, flips), stored(b, b_stride, on_right));
}

void dtrsm_(Char side, Char half, Char form, Char diagonal, Int rows, Int columns, const double *factor,
            const double *a, Int a_stride, double *b, Int b_stride, size_t side_length, size_t half_length,
            size_t form_length, size_t diagonal_length) {
  use_triangle(true, side, half, form, diagonal, rows, columns, factor, a, a_stride, b, b_stride);
}

void dtrmm_(Char side, Char half, Char form, Char diagonal, Int rows, Int columns, const double *factor,
            const double *a, Int a_stride, double *b, Int b_stride, size_t side_length, size_t half_length,
            size_t form_length, size_t diagonal_length) {
  use_triangle(false, side, half, form, diagonal, rows, columns, factor, a, a_stride, b, b_stride);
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

static void add_scaled(Strided y, Strided x, double factor, int64_t count) {
  if (y.row_step == 1 && x.row_step == 1) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) y.data[i] += x.data[i] * factor;
  } else {
    for (int64_t i = 0; i < count; i++) *at(y, i, 0) += *at(x, i, 0) * factor;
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
      add_scaled(out, stored(a, a_stride, false), *factor * *at(in, column, 0), *rows);
    else
      *at(out, column, 0) += *factor * dot(a, in, *rows);
  }
}

void dsymv_(Char half, Int side, const double *factor, const double *a, Int a_stride, const double *x,
            Int x_step, const double *kept, double *y, Int y_step, size_t half_length) {
  Strided in = vector(x, *side, x_step), out = vector(y, *side, y_step);
  scale(out, *side, 1, *kept);
  for (int64_t i = 0; *factor != 0 && i < *side; i++, a += *a_stride) {
    int64_t first = is(half, 'L') ? i + 1 : 0, count = is(half, 'L') ? *side - first : i;
    add_scaled(from(out, first, 0), stored(a + first, a_stride, false), *factor * *at(in, i, 0), count);
    *at(out, i, 0) += *factor * (a[i] * *at(in, i, 0) + dot(a + first, from(in, first, 0), count));
  }
}

void dger_(Int rows, Int columns, const double *factor, const double *x, Int x_step, const double *y,
           Int y_step, double *a, Int a_stride) {
  Strided down = vector(x, *rows, x_step), across = vector(y, *columns, y_step),
          out = stored(a, a_stride, false);
  for (int64_t column = 0; column < *columns; column++) {
    double weight = *factor * *at(across, column, 0);
    if (weight != 0) add_scaled(from(out, 0, column), down, weight, *rows);
  }
}
