// Element types.
#pragma once

#include <string.h>

#include "base/macros.h"

// The values are those of TF_DataType.
typedef enum DType {
  DT_INVALID,
  DT_FLOAT,
  DT_DOUBLE,
  DT_INT32,
  DT_UINT8,
  DT_INT16,
  DT_INT8,
  DT_STRING,
  DT_COMPLEX64,
  DT_INT64,
  DT_BOOL,
  DT_QINT8,
  DT_QUINT8,
  DT_QINT32,
  DT_BFLOAT16,
  DT_QINT16,
  DT_QUINT16,
  DT_UINT16,
  DT_COMPLEX128,
  DT_HALF,
  DT_RESOURCE,
  DT_VARIANT,
  DT_UINT32,
  DT_UINT64,
  DT_FLOAT8_E5M2,
  DT_FLOAT8_E4M3FN,
  DT_FLOAT8_E4M3FNUZ,
  DT_FLOAT8_E4M3B11FNUZ,
  DT_FLOAT8_E5M2FNUZ,
  DT_INT4,
  DT_UINT4,
  DT_INT2,
  DT_UINT2,
  DT_FLOAT4_E2M1FN,
  DTYPE_COUNT,
  DT_REF = 100,  // Added to the type of a graph edge that carries a version 1 variable. No tensor has it.
} DType;

typedef float _Complex Complex64;
typedef double _Complex Complex128;

typedef uint64_t DTypeSet;
#define TYPE(name) ((DTypeSet)1 << DT_##name)
#define SIGNED_TYPES (TYPE(INT8) | TYPE(INT16) | TYPE(INT32) | TYPE(INT64))
#define UNSIGNED_TYPES (TYPE(UINT8) | TYPE(UINT16) | TYPE(UINT32) | TYPE(UINT64))
#define INTEGER_TYPES (SIGNED_TYPES | UNSIGNED_TYPES)
#define INDEX_TYPES (TYPE(INT32) | TYPE(INT64))
#define HALF_TYPES (TYPE(HALF) | TYPE(BFLOAT16))
#define FLOAT_TYPES (HALF_TYPES | TYPE(FLOAT) | TYPE(DOUBLE))
#define COMPLEX_TYPES (TYPE(COMPLEX64) | TYPE(COMPLEX128))
#define REAL_TYPES (INTEGER_TYPES | FLOAT_TYPES)
#define NUMBER_TYPES (REAL_TYPES | COMPLEX_TYPES)
#define QUANTIZED_TYPES (TYPE(QINT8) | TYPE(QUINT8) | TYPE(QINT16) | TYPE(QUINT16) | TYPE(QINT32))
// Their elements own memory: a TString, or an `Object *`.
#define OWNING_TYPES (TYPE(STRING) | TYPE(RESOURCE) | TYPE(VARIANT))

static inline bool dtype_is_valid(DType dtype) { return dtype > DT_INVALID && dtype < DTYPE_COUNT; }
static inline bool dtype_in(DType dtype, DTypeSet set) {
  return (unsigned)dtype < DTYPE_COUNT && (set >> dtype & 1);
}
static inline bool dtype_is_plain(DType dtype) { return !dtype_in(dtype, OWNING_TYPES); }
static inline bool dtype_is_ref(DType dtype) { return dtype > DT_REF; }
static inline DType dtype_base(DType dtype) { return dtype_is_ref(dtype) ? dtype - DT_REF : dtype; }

extern const uint8_t dtype_sizes[DTYPE_COUNT];
// The bytes of one element in memory (24 for a string); 0 for an invalid type.
static inline size_t dtype_size(DType dtype) {
  return (unsigned)dtype < DTYPE_COUNT ? dtype_sizes[dtype] : 0;
}
const char *dtype_name(DType dtype);  // "float", "int32_ref"; "invalid" for anything else.

// Conversions of one value, rounding to nearest even.
float half_to_float(uint16_t half);
uint16_t float_to_half(float value);
static inline float bfloat16_to_float(uint16_t bfloat16) {
  uint32_t bits = (uint32_t)bfloat16 << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
static inline uint16_t float_to_bfloat16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (value != value) return (uint16_t)(bits >> 16 & 0x8000) | 0x7fc0;
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// X(DTYPE, C type, ...) for the types that C computes with directly. Half and bfloat16 go through float.
#define EACH_SIGNED(X, ...)    \
  X(INT8, int8_t, __VA_ARGS__) \
  X(INT16, int16_t, __VA_ARGS__) X(INT32, int32_t, __VA_ARGS__) X(INT64, int64_t, __VA_ARGS__)
#define EACH_UNSIGNED(X, ...)    \
  X(UINT8, uint8_t, __VA_ARGS__) \
  X(UINT16, uint16_t, __VA_ARGS__) X(UINT32, uint32_t, __VA_ARGS__) X(UINT64, uint64_t, __VA_ARGS__)
#define EACH_FLOAT(X, ...) X(FLOAT, float, __VA_ARGS__) X(DOUBLE, double, __VA_ARGS__)
#define EACH_COMPLEX(X, ...) X(COMPLEX64, Complex64, __VA_ARGS__) X(COMPLEX128, Complex128, __VA_ARGS__)
#define EACH_INTEGER(X, ...) EACH_SIGNED(X, __VA_ARGS__) EACH_UNSIGNED(X, __VA_ARGS__)
#define EACH_REAL(X, ...) EACH_INTEGER(X, __VA_ARGS__) EACH_FLOAT(X, __VA_ARGS__)
#define EACH_NUMBER(X, ...) EACH_REAL(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)
