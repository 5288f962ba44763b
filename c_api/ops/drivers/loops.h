// What typed loops have in common: lists of types, and expressions that suit several.
#pragma once

#include "core/tensor/dtype.h"

// No iteration of the loop that follows reads what another writes.
#ifdef __clang__
#define INDEPENDENT_LOOP
#else
#define INDEPENDENT_LOOP _Pragma("GCC ivdep")
#endif

#define INEXACT_TYPES (FLOAT_TYPES | COMPLEX_TYPES)
#define WIDE_FLOAT_TYPES (TYPE(FLOAT) | TYPE(DOUBLE))

#define EACH_INEXACT(X, ...) EACH_FLOAT(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)
#define EACH_INDEX(X, ...) X(INT32, int32_t, __VA_ARGS__) X(INT64, int64_t, __VA_ARGS__)
#define ONLY_BOOL(X, ...) X(BOOL, uint8_t, __VA_ARGS__)
// Lists without float32, for ops that have vector code for it.
#define ONLY_DOUBLE(X, ...) X(DOUBLE, double, __VA_ARGS__)
#define EACH_OTHER_INEXACT(X, ...) ONLY_DOUBLE(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)
#define EACH_OTHER_REAL(X, ...) EACH_INTEGER(X, __VA_ARGS__) ONLY_DOUBLE(X, __VA_ARGS__)
#define EACH_OTHER_NUMBER(X, ...) EACH_OTHER_REAL(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)

// X(DTYPE, T, name) lists the function name_DTYPE in a table by dtype.
#define LOOP_ENTRY(DTYPE, Type, name) [DT_##DTYPE] = name##_##DTYPE,

// Both give NaN if either operand is.
#define LARGER(a, b) ((((a) > (b)) | ((a) != (a))) ? (a) : (b))
#define SMALLER(a, b) ((((a) < (b)) | ((a) != (a))) ? (a) : (b))
// These are silent on unsigned types, where a plain comparison draws a warning.
#define IS_NEGATIVE(a) ((a) < 1 && (a) != 0)
#define IS_MINUS_ONE(a) (IS_NEGATIVE(a) && (a) == (__typeof__(a))-1)
// For integers. Neither traps: a zero divisor gives zero, and the lowest value over -1 wraps.
#define QUOTIENT(a, b) ((b) == 0 ? 0 : IS_MINUS_ONE(b) ? -(a) : (a) / (b))
#define REMAINDER(a, b) ((b) == 0 || IS_MINUS_ONE(b) ? 0 : (a) % (b))
#define CONJUGATE(a) _Generic((a), Complex64: __builtin_conjf(a), Complex128: __builtin_conj(a), default: (a))

// The integer type that holds a quantized one; any other type itself.
static inline DType storage_type(DType dtype) {
  static const uint8_t stored[DTYPE_COUNT] = {[DT_QINT8] = DT_INT8,
                                              [DT_QUINT8] = DT_UINT8,
                                              [DT_QINT16] = DT_INT16,
                                              [DT_QUINT16] = DT_UINT16,
                                              [DT_QINT32] = DT_INT32};
  return stored[dtype] ? stored[dtype] : dtype;
}

// Rounds to an integer, with ties to even, in a way that vectorises on any CPU.
static inline float round_float(float x) {
  float size = __builtin_fabsf(x);
  return __builtin_copysignf(size < 0x1p23F ? size + 0x1p23F - 0x1p23F : size, x);
}
static inline double round_double(double x) {
  double size = __builtin_fabs(x);
  return __builtin_copysign(size < 0x1p52 ? size + 0x1p52 - 0x1p52 : size, x);
}
#define ROUND_EVEN(x) _Generic((x), float: round_float, default: round_double)(x)
#define ROUND_DOWN(x) (ROUND_EVEN(x) > (x) ? ROUND_EVEN(x) - 1 : ROUND_EVEN(x))
