// The table of the linalg module, which adapts LAPACK.
#pragma once

#include "core/module/module.h"

// Dense and column-major, of doubles or of complex doubles, and never empty.
typedef struct DenseMatrix {
  void *data;
  int rows, columns;
  bool is_complex;
} DenseMatrix;

// LAPACK counts in 32 bits, and its working memory is a few times a matrix.
enum { LARGEST_DENSE_MATRIX = 1 << 28 };

typedef struct Strided {
  double *data;
  int64_t row_step, column_step;
} Strided;
// out += a * b, or out -= a * b.
typedef void (*AddProduct)(int64_t rows, int64_t depth, int64_t columns, Strided a, Strided b, Strided out,
                           bool subtract);

// Each overwrites `a`, unless that is const. Those that give a status need finite elements.
typedef struct LinalgModule {
  ModuleHeader header;
  void (*lend_product)(AddProduct product);  // For LAPACK to use.
  // out = a * b, where one of the two may be its adjoint.
  void (*multiply)(const DenseMatrix *a, bool adjoint_a, const DenseMatrix *b, bool adjoint_b,
                   DenseMatrix *out);
  // From and into the lower triangle. False unless it is positive definite.
  bool (*cholesky)(DenseMatrix *a);
  // With row exchanges: row i with row pivots[i] - 1. False if it is singular.
  bool (*factor_lu)(DenseMatrix *a, int *pivots);
  void (*solve_lu)(const DenseMatrix *a, const int *pivots, bool adjoint, DenseMatrix *b);
  void (*solve_triangle)(const DenseMatrix *a, bool lower, bool adjoint, DenseMatrix *b);
  // Leaves R in the upper triangle. `q` has at least as many columns as R has rows.
  Status *(*qr)(DenseMatrix *a, DenseMatrix *q);
  // The values fall. `u` and the adjoint of v may be NULL, and are otherwise both square or both thin.
  Status *(*svd)(DenseMatrix *a, double *values, DenseMatrix *u, DenseMatrix *v_adjoint);
  // From the lower triangle. The values rise, and the vectors replace `a`.
  Status *(*eigen)(DenseMatrix *a, double *values, bool with_vectors);
  // The least solution of least error replaces the top of `b`, which has as many rows as a's longer side.
  Status *(*least_squares)(DenseMatrix *a, double rank_tolerance, DenseMatrix *b);

  // These leave reflections in `a`, and their factors, of its type, in `factors`: as geqrf, gehrd and sytrd
  // do.
  Status *(*householder)(DenseMatrix *a, void *factors);
  Status *(*hessenberg)(DenseMatrix *a, int low, int high, void *factors);
  Status *(*tridiagonal)(DenseMatrix *a, bool lower, double *diagonal, double *beside, void *factors);
  // Replaces the first `count` reflections of `householder` by their product.
  Status *(*multiply_reflections)(DenseMatrix *a, const void *factors, int count);
  // The values of a real matrix are their real parts and then their imaginary ones, and its vectors are as in
  // dgeev. `left` and `right` may be NULL.
  Status *(*general_eigen)(DenseMatrix *a, double *values, DenseMatrix *left, DenseMatrix *right);
  Status *(*schur)(DenseMatrix *a, double *values, DenseMatrix *vectors);
  // The columns are the diagonals below, on and above the main one, by rows. False if the matrix is singular.
  bool (*solve_diagonals)(DenseMatrix *diagonals, DenseMatrix *b);
} LinalgModule;
