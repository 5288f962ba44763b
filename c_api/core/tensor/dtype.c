#include "core/tensor/dtype.h"

#include <math.h>

#define DTYPES(X)                                \
  X(FLOAT, "float", 4)                           \
  X(DOUBLE, "double", 8)                         \
  X(INT32, "int32", 4)                           \
  X(UINT8, "uint8", 1)                           \
  X(INT16, "int16", 2)                           \
  X(INT8, "int8", 1)                             \
  X(STRING, "string", 24)                        \
  X(COMPLEX64, "complex64", 8)                   \
  X(INT64, "int64", 8)                           \
  X(BOOL, "bool", 1)                             \
  X(QINT8, "qint8", 1)                           \
  X(QUINT8, "quint8", 1)                         \
  X(QINT32, "qint32", 4)                         \
  X(BFLOAT16, "bfloat16", 2)                     \
  X(QINT16, "qint16", 2)                         \
  X(QUINT16, "quint16", 2)                       \
  X(UINT16, "uint16", 2)                         \
  X(COMPLEX128, "complex128", 16)                \
  X(HALF, "half", 2)                             \
  X(RESOURCE, "resource", sizeof(void *))        \
  X(VARIANT, "variant", sizeof(void *))          \
  X(UINT32, "uint32", 4)                         \
  X(UINT64, "uint64", 8)                         \
  X(FLOAT8_E5M2, "float8_e5m2", 1)               \
  X(FLOAT8_E4M3FN, "float8_e4m3fn", 1)           \
  X(FLOAT8_E4M3FNUZ, "float8_e4m3fnuz", 1)       \
  X(FLOAT8_E4M3B11FNUZ, "float8_e4m3b11fnuz", 1) \
  X(FLOAT8_E5M2FNUZ, "float8_e5m2fnuz", 1)       \
  X(INT4, "int4", 1)                             \
  X(UINT4, "uint4", 1) X(INT2, "int2", 1) X(UINT2, "uint2", 1) X(FLOAT4_E2M1FN, "float4_e2m1fn", 1)

#define SIZE_ROW(dtype, name, size) [DT_##dtype] = (size),
const uint8_t dtype_sizes[DTYPE_COUNT] = {DTYPES(SIZE_ROW)};

const char *dtype_name(DType dtype) {
#define NAME_ROW(dtype, name, size) [DT_##dtype] = {name, name "_ref"},
  static const char *const names[DTYPE_COUNT][2] = {DTYPES(NAME_ROW)};
  return dtype_is_valid(dtype_base(dtype)) ? names[dtype_base(dtype)][dtype_is_ref(dtype)] : "invalid";
}

typedef union FloatBits {
  float value;
  uint32_t bits;
} FloatBits;

float half_to_float(uint16_t half) {
  uint32_t magnitude = half & 0x7fffu;
  FloatBits result = {.bits = magnitude << 13};
  if (magnitude >= 0x7c00)
    result.bits |= 0x7f800000;
  else if (magnitude >= 0x400)
    result.bits += (127u - 15) << 23;
  else
    result.value = (float)magnitude * 0x1p-24f;
  result.bits |= (uint32_t)(half & 0x8000) << 16;
  return result.value;
}

uint16_t float_to_half(float value) {
  uint16_t sign = signbit(value) ? 0x8000 : 0;
  FloatBits magnitude = {fabsf(value)};
  if (isnan(value)) return sign | 0x7e00;
  if (magnitude.value >= 65520.0f) return sign | 0x7c00;
  if (magnitude.value < 0x1p-14f) {
    // Floats near one half are spaced as subnormal halves are, so the addition does the rounding.
    magnitude.value += 0.5f;
    return sign | (uint16_t)(magnitude.bits & 0x7ff);
  }
  uint32_t bits = magnitude.bits - ((127u - 15) << 23);
  return sign | (uint16_t)((bits + 0xfff + (bits >> 13 & 1)) >> 13);
}
