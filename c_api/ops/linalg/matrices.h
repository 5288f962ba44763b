// The driver of the ops that treat each matrix of a batch alone, in double precision, with the linalg module.
#pragma once

#include "core/op/kernel.h"
#include "ops/modules.h"

enum { MATRIX_SLOTS = 4 };

// One thread's state. Each slot has room for any matrix of the op's inputs and outputs.
typedef struct Algebra {
  const OpContext *ctx;
  const LinalgModule *lapack;
  int64_t index;  // In the batch.
  bool is_complex;
  int free_slot;
  char *slots;
  size_t slot_size;
  int *pivots;
  double *values;  // As many of these two as a side of input 0.
} Algebra;

// What a row's `data` points to.
typedef struct MatrixOp {
  Status *(*apply)(Algebra *algebra);
  // Fills the outputs if an input is empty. Without it they are zeros.
  void (*fill_for_empty)(OpContext *ctx);
  bool works_in_complex;  // Even on real matrices.
} MatrixOp;

// A row's `variant` is how many axes output 0 has after those of the batch. Inputs broadcast to that batch.
Status *run_matrix_op(OpContext *ctx);
#define MATRIX_OP(name, shape, axes, ...)                                     \
  {                                                                           \
    name, shape, run_matrix_op, 0, 0, axes, &(const MatrixOp) { __VA_ARGS__ } \
  }

// These three take the next slot. The first leaves it uninitialised.
DenseMatrix matrix_new(Algebra *algebra, int64_t rows, int64_t columns);
DenseMatrix matrix_load(Algebra *algebra, int input);
DenseMatrix matrix_load_transposed(Algebra *algebra, int input);
// Writes the top left corner that the output has room for. With `adjoint`, it writes the whole adjoint.
void matrix_store(const Algebra *algebra, int output, const DenseMatrix *matrix, bool adjoint);
// Writes the output's `count` elements for this matrix, from reals or from complex numbers.
void values_store(const Algebra *algebra, int output, DType dtype, const void *values, int64_t count);

static inline double *matrix_at(const DenseMatrix *matrix, int64_t row, int64_t column) {
  return (double *)matrix->data + ((column * matrix->rows + row) << matrix->is_complex);
}
#define COMPLEX_AT(matrix, row, column) (*(Complex128 *)matrix_at(&(matrix), row, column))
void matrix_fill(DenseMatrix *matrix, double value);
void matrix_clear_triangle(DenseMatrix *matrix, bool lower);  // Without the diagonal.
bool matrix_is_finite(const DenseMatrix *matrix);
// Sets the diagonal of each of an output's matrices to one.
void set_diagonals(const Tensor *tensor);

// Shape rules: the axes before an input's last two, and those axes followed by others.
MUST_USE Status *batch_of(const OpContext *ctx, int input, Shape *batch);
MUST_USE Status *batched_shape(Shape *shape, const Shape *batch, const Shape *tail);
MUST_USE Status *square_side(const OpContext *ctx, int64_t *side);  // Of input 0.
