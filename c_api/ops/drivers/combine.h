// Arithmetic on rows of any number type: what reductions, scans, segments and scatters are made of.
#pragma once

#include "compute/elementwise/vector_math.h"
#include "core/tensor/tensor.h"

// out = a op b, where `out` may be either operand.
typedef void (*RowLoop)(void *out, const void *a, const void *b, int64_t count);

// For BINARY_ADD up to BINARY_MIN. On bool, adding is "or" and multiplying "and". An integer divided by zero
// gives zero. NULL if the type lacks the operation.
RowLoop row_loop(BinaryOp op, DType dtype);

// The sum of strings, where `out` may be either operand. False without memory.
MUST_USE bool join_strings(TString *out, const TString *a, const TString *b, int64_t count);

// Sets elements to the value that the operation leaves others unchanged with. For the maximum and minimum of
// floats that is an infinity, or else the furthest finite value.
void fill_identity(BinaryOp op, DType dtype, bool finite, void *into, int64_t count);

// Divides numbers other than halves in place. Integers are rounded toward zero, and need a whole divisor.
void divide_row(DType dtype, void *row, int64_t count, double divisor);
