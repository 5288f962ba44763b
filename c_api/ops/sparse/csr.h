// Matrices in compressed sparse rows, or batches of them, which ops pass in variants. They are immutable.
#pragma once

#include "core/op/kernel.h"

#define CSR_TYPES (TYPE(FLOAT) | TYPE(DOUBLE) | COMPLEX_TYPES)

// Rows are counted through the whole batch. Each has its columns in rising order.
typedef struct Csr {
  Object object;
  Shape shape;     // Of rank 2 or 3.
  Tensor starts;   // int32: each row's first entry, and then the number of entries.
  Tensor columns;  // int32: one for each entry.
  Tensor values;
} Csr;

static inline int64_t csr_batch(const Csr *matrix) {
  return shape_product(&matrix->shape, 0, matrix->shape.rank - 2);
}
static inline int64_t csr_height(const Csr *matrix) { return shape_dim(&matrix->shape, -2); }
static inline int64_t csr_width(const Csr *matrix) { return shape_dim(&matrix->shape, -1); }
static inline int64_t csr_rows(const Csr *matrix) { return tensor_count(&matrix->starts) - 1; }
static inline int32_t csr_start(const Csr *matrix, int64_t row) {
  return ((int32_t *)matrix->starts.data)[row];
}
static inline int32_t csr_column(const Csr *matrix, int64_t entry) {
  return ((int32_t *)matrix->columns.data)[entry];
}

typedef struct CsrEntry {
  int64_t row, column;
  const void *value;
} CsrEntry;
typedef VEC(CsrEntry) CsrEntries;

// Checks the rank, and that 32 bits can count the rows and the columns.
MUST_USE Status *csr_check_shape(const Shape *shape);
// Both give a new reference. Entries must be in bounds. They may come in any order, and those at one place
// add up.
MUST_USE Status *csr_new(const Shape *shape, DType dtype, const CsrEntries *entries, Csr **result);
MUST_USE Status *csr_transposed(const Csr *matrix, bool conjugates, Csr **result);

// Borrows an input's matrix. DT_INVALID accepts any type.
MUST_USE Status *csr_input(const OpContext *ctx, int index, DType dtype, Csr **matrix);

// into[i] += *factor * from[i]
typedef void (*AddScaled)(void *into, const void *factor, const void *from, int64_t count);
AddScaled add_scaled_for(DType dtype);
void conjugate_in_place(const Tensor *tensor);  // Leaves a real one as it is.
