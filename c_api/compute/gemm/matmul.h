// Matrix multiplication.
#pragma once

#include "compute/gemm/product.h"

// Steps count elements.
typedef struct Matrix {
  const void *data;
  int64_t row_step, column_step;
} Matrix;

// A dense matrix of `rows` by `columns` once it has been transposed, if it is to be.
static inline Matrix dense_matrix(const void *data, int64_t rows, int64_t columns, bool transposed) {
  return transposed ? (Matrix){data, 1, rows} : (Matrix){data, columns, 1};
}

// [rows, depth] times [depth, columns].
typedef struct Matmul {
  int64_t rows, depth, columns;
  Matrix a, b;
} Matmul;

WeightsSource matmul_weights(const Matmul *m);  // Operand b.

// One of b's steps is 1. If the host keeps weights they are b, which then need not have data.
MUST_USE bool matmul_floats(const Host *host, const Matmul *matmul, const Output *output);
// The same, but left for the caller to run.
MUST_USE bool matmul_as_product(const Host *host, const Matmul *matmul, const Output *output,
                                Product *product);

// Where one product of a batch has its operands and its output, in elements.
typedef struct BatchItem {
  int64_t a, b, out;
} BatchItem;

typedef struct Batch {
  int64_t count;
  const BatchItem *items;
} Batch;
// The epilogue may have no residual and no mapping.
MUST_USE bool matmul_floats_batch(const Host *host, const Matmul *matmul, const Batch *batch,
                                  const Output *output);

// Integers wrap, so signed and unsigned ones multiply alike.
typedef enum Scalar {
  SCALAR_FLOAT,
  SCALAR_DOUBLE,
  SCALAR_INT8,
  SCALAR_INT16,
  SCALAR_INT32,
  SCALAR_INT64,
  SCALAR_COUNT
} Scalar;
static inline size_t scalar_size(Scalar scalar) {
  return scalar >= SCALAR_INT8 ? (size_t)1 << (scalar - SCALAR_INT8) : scalar == SCALAR_FLOAT ? 4 : 8;
}

// out += a * b or out -= a * b, for any steps, on the calling thread and with no other memory. A complex
// product is four of these.
void matmul_add(Scalar scalar, const Matmul *matmul, void *out, int64_t row_step, int64_t column_step,
                bool subtract);
// The same, but it gives up once work_should_stop.
void matmul_add_stoppably(Scalar scalar, const Matmul *matmul, void *out, int64_t row_step,
                          int64_t column_step, bool subtract);
