// The element types of 8 and 4 bits, which only Cast computes with. Each element takes one byte.
#pragma once

#include "core/tensor/dtype.h"

#define FLOAT8_TYPES (TYPE(FLOAT8_E5M2) | TYPE(FLOAT8_E4M3FN))
#define INT4_TYPES (TYPE(INT4) | TYPE(UINT4))

float float8_to_float(DType dtype, uint8_t bits);
// Rounds to nearest even. Too large a value becomes infinity, or NaN in the type that has no infinity.
uint8_t float8_from_double(DType dtype, double value);

static inline int8_t int4_to_int8(DType dtype, uint8_t bits) {
  int value = bits & 15;
  return (int8_t)(dtype == DT_INT4 && value >= 8 ? value - 16 : value);
}
