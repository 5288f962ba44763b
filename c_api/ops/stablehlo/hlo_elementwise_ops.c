// The elementwise ops of StableHLO that TensorFlow lacks, or defines otherwise at the edges. What the
// specification leaves open is as in XLA.
#include <tgmath.h>

#include "ops/drivers/elementwise.h"

// These ops have no signature to check their types.
static Status *shape_each(OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++)
    REQUIRE(dtype_in(IN(i)->dtype, ctx->op->types) && IN(i)->dtype == IN(0)->dtype, "Operand %d cannot be %s",
            i, dtype_name(IN(i)->dtype));
  return ctx->num_inputs > 1 ? shape_broadcast_inputs(ctx) : shape_unchanged(ctx);
}

// --- Integers ---

#define WIDTH (8 * sizeof(T))
#define AS_UNSIGNED(a) ((uint64_t)(a) << (64 - WIDTH) >> (64 - WIDTH))
#define AS_SIGNED(a) ((int64_t)((uint64_t)(a) << (64 - WIDTH)) >> (64 - WIDTH))

static inline uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return power;
}

ELEMENTWISE(divide, EACH_INTEGER, BINARY_LOOP, T, b == 0 ? (T)-1 : (T)QUOTIENT(a, b), 4);
ELEMENTWISE(take_remainder, EACH_INTEGER, BINARY_LOOP, T, b == 0 ? a : (T)REMAINDER(a, b), 4);
ELEMENTWISE(power, EACH_INTEGER, BINARY_LOOP, T,
            IS_NEGATIVE(b) && a != 1 && !IS_MINUS_ONE(a) ? 0 : wrapping_power((uint64_t)a, AS_UNSIGNED(b)),
            20);
ELEMENTWISE(shift_left, EACH_INTEGER, BINARY_LOOP, T, AS_UNSIGNED(b) < WIDTH ? (uint64_t)a << b : 0, 2);
ELEMENTWISE(shift_right, EACH_INTEGER, BINARY_LOOP, T, AS_UNSIGNED(b) < WIDTH ? AS_UNSIGNED(a) >> b : 0, 2);
ELEMENTWISE(shift_right_signed, EACH_INTEGER, BINARY_LOOP, T, AS_SIGNED(a) >> MIN(AS_UNSIGNED(b), WIDTH - 1),
            2);
ELEMENTWISE(leading_zeros, EACH_INTEGER, UNARY_LOOP, T,
            a ? (size_t)__builtin_clzll(AS_UNSIGNED(a)) - (64 - WIDTH) : WIDTH, 3);
// Of the bits of a float: the magnitudes of negative ones are reversed.
ELEMENTWISE(order_key, EACH_SIGNED, UNARY_LOOP, T, a < 0 ? a ^ (T)(AS_UNSIGNED(-1) >> 1) : a);

// --- Floats ---

EACH_INTEGER(UNARY_LOOP, sign, T, IS_NEGATIVE(a) ? -1 : a != 0)
EACH_FLOAT(UNARY_LOOP, sign, T, a > 0 ? 1 : a < 0 ? -1 : a)
EACH_COMPLEX(UNARY_LOOP, sign, T, a == 0 ? 0 : a / fabs(a))
static const Elementwise sign = {{EACH_NUMBER(LOOP_ENTRY, sign)}};

EACH_FLOAT(UNARY_LOOP, cube_root, T, cbrt(a))
EACH_COMPLEX(UNARY_LOOP, cube_root, T, a == 0 ? 0 : cexp(clog(a) / 3))
static const Elementwise cube_root = {{EACH_INEXACT(LOOP_ENTRY, cube_root)}, 30};

ELEMENTWISE(round_away, EACH_FLOAT, UNARY_LOOP, T, round(a), 4);
ELEMENTWISE(complex_angle, EACH_COMPLEX, BINARY_LOOP, T, -I *clog((b + I * a) / csqrt(a * a + b * b)), 100);

// As a float, the highest integer is itself or the power of two after it, so the test is exact.
#define SATURATE(DTYPE, T, From)                                                                           \
  case DT_##DTYPE: {                                                                                       \
    const T lowest = IS_NEGATIVE((T) - 1) ? (T)((uint64_t)1 << (8 * sizeof(T) - 1)) : 0,                   \
            highest = (T)~lowest;                                                                          \
    for (int64_t i = 0; i < span->count; i++) {                                                            \
      From x = ((const From *)span->in[0])[i];                                                             \
      ((T *)span->out)[i] = x != x ? 0 : x <= (From)lowest ? lowest : x >= (From)highest ? highest : (T)x; \
    }                                                                                                      \
    return true;                                                                                           \
  }
#define SATURATING_LOOP(name, From)             \
  static bool name(const Span *span) {          \
    switch (*(const DType *)span->parameters) { \
      EACH_INTEGER(SATURATE, From)              \
      default:                                  \
        return false;                           \
    }                                           \
  }
SATURATING_LOOP(saturate_floats, float)
SATURATING_LOOP(saturate_doubles, double)

static Status *run_saturate(OpContext *ctx) {
  static const Elementwise saturate = {
      {[DT_FLOAT] = saturate_floats, [DT_DOUBLE] = saturate_doubles}, 2, "The result must be an integer"};
  return map_elements(ctx, &saturate, &OUT(0)->dtype);
}

typedef struct FloatFormat {
  int64_t exponent_bits, mantissa_bits;
} FloatFormat;

// Rounds to nearest even. What is too large becomes infinite, and what is subnormal becomes zero.
static uint64_t reduce_bits(uint64_t bits, FloatFormat from, FloatFormat into) {
  uint64_t sign_bit = (uint64_t)1 << (from.exponent_bits + from.mantissa_bits),
           unit = (uint64_t)1 << from.mantissa_bits;
  uint64_t infinity = sign_bit - unit, size = bits & (sign_bit - 1);
  if (size > infinity) return bits;
  if (into.mantissa_bits < from.mantissa_bits) {
    uint64_t last = unit >> into.mantissa_bits;
    size = (size + last / 2 - !(size & last)) & ~(last - 1);
  }
  if (into.exponent_bits < from.exponent_bits) {
    uint64_t bias = ((uint64_t)1 << (from.exponent_bits - 1)) - 1,
             reach = ((uint64_t)1 << (into.exponent_bits - 1)) - 1;
    if (size / unit > bias + reach) size = infinity;
    if (size / unit <= bias - reach) size = 0;
  }
  return (bits & sign_bit) | size;
}

static Status *run_reduce_precision(OpContext *ctx) {
  static const FloatFormat formats[DTYPE_COUNT] = {
      [DT_HALF] = {5, 10}, [DT_BFLOAT16] = {8, 7}, [DT_FLOAT] = {8, 23}, [DT_DOUBLE] = {11, 52}};
  FloatFormat into = {attr_int(ctx->attrs, "exponent_bits"), attr_int(ctx->attrs, "mantissa_bits")};
  size_t size = dtype_size(IN(0)->dtype);
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    uint64_t bits = 0;
    memcpy(&bits, tensor_at(IN(0), i), size);
    bits = reduce_bits(bits, formats[IN(0)->dtype], into);
    memcpy(tensor_at(OUT(0), i), &bits, size);
  }
  return OK;
}

// A body may run on vectors those whose names begin so.
#define EACH_ROW(name, table, served) ELEMENTWISE_ROW("_HloEach" name, shape_each, table, served)

OP_FAMILY(hlo_elementwise_ops,  //
          EACH_ROW("Divide", divide, INTEGER_TYPES), EACH_ROW("Remainder", take_remainder, INTEGER_TYPES),
          EACH_ROW("Power", power, INTEGER_TYPES), EACH_ROW("ShiftLeft", shift_left, INTEGER_TYPES),
          EACH_ROW("ShiftRight", shift_right, INTEGER_TYPES),
          EACH_ROW("ShiftRightSigned", shift_right_signed, INTEGER_TYPES),
          EACH_ROW("LeadingZeros", leading_zeros, INTEGER_TYPES),
          EACH_ROW("OrderKey", order_key, SIGNED_TYPES), EACH_ROW("Sign", sign, NUMBER_TYPES),
          EACH_ROW("Cbrt", cube_root, INEXACT_TYPES), EACH_ROW("Round", round_away, FLOAT_TYPES),
          EACH_ROW("Atan2", complex_angle, COMPLEX_TYPES),
          {"_HloEachSaturate", shape_each, run_saturate, FLOAT_TYPES, OP_WIDEN_HALVES},
          {"_HloEachReducePrecision", shape_each, run_reduce_precision, FLOAT_TYPES});
