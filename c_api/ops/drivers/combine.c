#include "ops/drivers/combine.h"

#include <float.h>
#include <math.h>

#include "ops/drivers/convert.h"
#include "ops/drivers/loops.h"
#include "ops/drivers/strided.h"

enum { BLOCK = 256, SHORTEST_VECTOR_ROW = 8 };

#define ROW_LOOP(DTYPE, T, name, op, expression)                                              \
  static void name##_##DTYPE(void *out, const void *left, const void *right, int64_t count) { \
    if (DT_##DTYPE == DT_FLOAT && count >= SHORTEST_VECTOR_ROW) {                             \
      floats_binary(op, out, left, right, count);                                             \
      return;                                                                                 \
    }                                                                                         \
    INDEPENDENT_LOOP for (int64_t i = 0; i < count; i++) {                                    \
      T a = ((const T *)left)[i], b = ((const T *)right)[i];                                  \
      ((T *)out)[i] = (T)(expression);                                                        \
    }                                                                                         \
  }

static void combine_halves(BinaryOp op, DType dtype, uint16_t *out, const uint16_t *left,
                           const uint16_t *right, int64_t count) {
  float a[BLOCK], b[BLOCK];
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t length = MIN(BLOCK, count - done);
    convert_row(DT_FLOAT, a, dtype, left + done, length);
    convert_row(DT_FLOAT, b, dtype, right + done, length);
    floats_binary(op, a, a, b, length);
    convert_row(dtype, out + done, DT_FLOAT, a, length);
  }
}

#define EACH_HALF(X, ...) X(HALF, uint16_t, __VA_ARGS__) X(BFLOAT16, uint16_t, __VA_ARGS__)
#define HALF_LOOP(DTYPE, T, name, op)                                                         \
  static void name##_##DTYPE(void *out, const void *left, const void *right, int64_t count) { \
    combine_halves(op, DT_##DTYPE, out, left, right, count);                                  \
  }
#define ROW_LOOPS(EACH, name, op, expression) \
  EACH(ROW_LOOP, name, op, expression) EACH_HALF(HALF_LOOP, name, op)
#define ENTRIES(EACH, name) EACH(LOOP_ENTRY, name) EACH_HALF(LOOP_ENTRY, name)

ROW_LOOPS(EACH_NUMBER, add, BINARY_ADD, a + b)
ROW_LOOPS(EACH_NUMBER, subtract, BINARY_SUB, a - b)
ROW_LOOPS(EACH_NUMBER, multiply, BINARY_MUL, (a * b))
ROW_LOOPS(EACH_INEXACT, divide, BINARY_DIV, a / b)
EACH_INTEGER(ROW_LOOP, divide, BINARY_DIV, QUOTIENT(a, b))
ROW_LOOPS(EACH_REAL, maximum, BINARY_MAX, LARGER(a, b))
ROW_LOOPS(EACH_REAL, minimum, BINARY_MIN, SMALLER(a, b))
ONLY_BOOL(ROW_LOOP, subtract, BINARY_SUB, a != b)

RowLoop row_loop(BinaryOp op, DType dtype) {
  static const RowLoop loops[][DTYPE_COUNT] = {
      [BINARY_ADD] = {[DT_BOOL] = maximum_UINT8, ENTRIES(EACH_NUMBER, add)},
      [BINARY_SUB] = {[DT_BOOL] = subtract_BOOL, ENTRIES(EACH_NUMBER, subtract)},
      [BINARY_MUL] = {[DT_BOOL] = minimum_UINT8, ENTRIES(EACH_NUMBER, multiply)},
      [BINARY_DIV] = {ENTRIES(EACH_NUMBER, divide)},
      [BINARY_MAX] = {[DT_BOOL] = maximum_UINT8, ENTRIES(EACH_REAL, maximum)},
      [BINARY_MIN] = {[DT_BOOL] = minimum_UINT8, ENTRIES(EACH_REAL, minimum)},
  };
  return loops[op][storage_type(dtype)];
}

bool join_strings(TString *out, const TString *a, const TString *b, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    Str head = tstring_str(a + i), tail = tstring_str(b + i);
    TString joined = {.large = {0}};
    char *text = tstring_allocate(&joined, head.size + tail.size);
    if (!text) return false;
    if (head.size) memcpy(text, head.data, head.size);
    if (tail.size) memcpy(text + head.size, tail.data, tail.size);
    tstring_clear(out + i);
    out[i] = joined;
  }
  return true;
}

static double largest_finite(DType dtype) {
  return dtype == DT_HALF ? 65504 : dtype == DT_BFLOAT16 ? 0x1.fep127 : dtype == DT_FLOAT ? FLT_MAX : DBL_MAX;
}

void fill_identity(BinaryOp op, DType dtype, bool finite, void *into, int64_t count) {
  Complex128 value;
  dtype = storage_type(dtype);
  if (op != BINARY_MAX && op != BINARY_MIN) {
    convert_row(dtype, &value, DT_BOOL, &(bool){op == BINARY_MUL}, 1);
  } else if (dtype_in(dtype, FLOAT_TYPES)) {
    double furthest = finite ? largest_finite(dtype) : INFINITY;
    convert_row(dtype, &value, DT_DOUBLE, &(double){op == BINARY_MIN ? furthest : -furthest}, 1);
  } else {
    uint64_t lowest = dtype_in(dtype, SIGNED_TYPES) ? (uint64_t)1 << (8 * dtype_size(dtype) - 1) : 0;
    convert_row(dtype, &value, DT_UINT64, &(uint64_t){op == BINARY_MIN ? ~lowest : lowest}, 1);
  }
  copy_row(dtype_size(dtype), into, 1, &value, 0, count);
}

#define DIVIDE_CASE(DTYPE, T, Divisor)                                                         \
  case DT_##DTYPE:                                                                             \
    for (int64_t i = 0; i < count; i++) ((T *)row)[i] = (T)(((T *)row)[i] / (Divisor)divisor); \
    return;

void divide_row(DType dtype, void *row, int64_t count, double divisor) {
  if (divisor == 0 && dtype_in(dtype, INTEGER_TYPES)) return;
  switch (dtype) {
    EACH_SIGNED(DIVIDE_CASE, int64_t)
    EACH_UNSIGNED(DIVIDE_CASE, uint64_t)
    DIVIDE_CASE(COMPLEX64, Complex64, float)
    DIVIDE_CASE(COMPLEX128, Complex128, double)
    ONLY_DOUBLE(DIVIDE_CASE, double)
    default:
      floats_with_scalar(BINARY_DIV, row, row, (float)divisor, count);
  }
}
