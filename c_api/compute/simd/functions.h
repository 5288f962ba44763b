// Elementary functions and activations of a vector, within a few units in the last place. The polynomials are
// minimax fits of the relative error over the stated ranges.
#pragma once

#include "compute/simd/vector.h"
#include "compute/vector_math.h"

#define LN2_HIGH 0x1.62e4p-1f  // Short enough that its products with exponents are exact.
#define LN2_LOW 0x1.7f7d1cp-20f
#define SQRT_HALF 0.707106781f

// The highest power comes first.
#define V_POLYNOMIAL(x, ...) \
  v_horner(x, (const float[]){__VA_ARGS__}, (int)COUNT_OF(((const float[]){__VA_ARGS__})))
SIMD_INLINE Floats v_horner(Floats x, const float *coefficients, int count) {
  Floats sum = v_splat(coefficients[0]);
  UNROLL for (int i = 1; i < count; i++) sum = v_fma(sum, x, v_splat(coefficients[i]));
  return sum;
}

// exp(x) = 2^n * (1 + excess).
typedef struct Exponential {
  Floats excess;
  Bits biased;  // n + 127, in the low bits.
} Exponential;

SIMD_INLINE Exponential v_exp_parts(Floats x) {
  Floats rounder = v_splat(0x1.8p23f + 127), shifted = v_scale_add(x, 1.44269504f, rounder);
  Floats n = shifted - rounder, r = v_scale_add(n, -LN2_LOW, v_scale_add(n, -LN2_HIGH, x));
  // (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2.
  Floats p = V_POLYNOMIAL(r, 0.00139465788f, 0.00836665928f, 0.0416662805f, 0.16666542f, 0.5f);
  return (Exponential){v_fma(p, r * r, r), (Bits)shifted};
}

SIMD_INLINE Floats v_exp(Floats x) {
  Exponential e = v_exp_parts(v_clamp(x, -104, 89));
  // 2^n in two factors, since it may itself be out of range.
  Bits sum = e.biased + 127, half = sum >> 1;
  Floats first = (Floats)(half << 23), second = (Floats)((sum - half) << 23);
  return v_fma(e.excess, first, first) * second;
}

// For x <= 88. Gives zero in place of subnormal numbers.
SIMD_INLINE Floats v_exp_bounded(Floats x) {
  Exponential e = v_exp_parts(v_at_least(x, v_splat(-88)));
  Floats power = (Floats)(e.biased << 23);
  return v_fma(e.excess, power, power);
}

// For -88 <= x <= 88.
SIMD_INLINE Floats v_expm1_bounded(Floats x) {
  Exponential e = v_exp_parts(x);
  Floats power = (Floats)(e.biased << 23);
  return v_fma(e.excess, power, power - 1);
}

// log(x * 2^shift), for a positive normal x.
SIMD_INLINE Floats v_log_normal(Floats x, Ints shift) {
  Ints exponent = (Ints)((Bits)x - (Bits)v_splat(SQRT_HALF)) >> 23;
  Floats f = (Floats)((Bits)x - ((Bits)exponent << 23)) - 1;
  Floats n = __builtin_convertvector(exponent + shift, Floats);
  // (log(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2).
  Floats p = V_POLYNOMIAL(f, 0.0897717029f, -0.144263014f, 0.148841649f, -0.165518761f, 0.199634463f,
                          -0.250025809f, 0.333339334f, -0.499999821f);
  return v_scale_add(n, LN2_HIGH, v_scale_add(n, LN2_LOW, v_fma(p, f * f, f)));
}

SIMD_INLINE Floats v_log(Floats x) {
  Ints tiny = x < 0x1p-126f;
  Floats y = v_log_normal(v_select(tiny, x * 0x1p23f, x), tiny & -23);
  y = v_select(x < INFINITY, y, x);
  return v_select(x == 0, v_splat(-INFINITY), v_select(x < 0, v_splat(NAN), y));
}

SIMD_INLINE Floats v_tanh(Floats x) {
  Floats e = v_expm1_bounded(v_at_most(v_abs(x + x), v_splat(20)));
  return v_with_sign(e / (e + 2), x);
}

// numerator * sigmoid(x).
SIMD_INLINE Floats v_times_sigmoid(Floats numerator, Floats x) {
  Exponential e = v_exp_parts(v_clamp(-x, -88, 89));
  return numerator / v_fma(e.excess + 1, (Floats)(e.biased << 23), v_splat(1));
}
SIMD_INLINE Floats v_sigmoid(Floats x) { return v_times_sigmoid(v_splat(1), x); }

// erfc(a) * exp(a^2) for 0 <= a <= 10.1.
SIMD_INLINE Floats v_scaled_erfc(Floats a) {
  Floats t = 1 / v_scale_add(a, 0.4f, v_splat(1));
  return t * V_POLYNOMIAL(t, 0.0414354354f, -0.141213119f, 0.0858497173f, 0.0858152881f, 0.0812543631f,
                          0.192749307f, 0.202053845f, 0.226419598f, 0.225635618f);
}

// For |x| <= 1.
SIMD_INLINE Floats v_erf_small(Floats x) {
  return x * V_POLYNOMIAL(x * x, 7.85385782e-05f, -0.000801019254f, 0.00518832775f, -0.026853811f,
                          0.112835854f, -0.37612626f, 1.12837911f);
}

SIMD_INLINE Floats v_erf(Floats x) {
  Floats a = v_at_most(v_abs(x), v_splat(10));
  Floats large = v_with_sign(1 - v_scaled_erfc(a) * v_exp_bounded(-a * a), x);
  return v_select(a < 1, v_erf_small(x), large);
}

SIMD_INLINE Floats v_erfc(Floats x) {
  // The rounding of a^2 would cost a^2 units in the last place, so it is split into an exact part and a rest.
  Floats a = v_at_most(v_abs(x), v_splat(10)), head = (Floats)((Bits)a & 0xfffff000);
  Floats rest = (head - a) * (head + a);
  Floats correction = V_POLYNOMIAL(rest, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1);
  Floats tail = v_scaled_erfc(a) * correction * v_exp_bounded(-head * head);
  return v_select(a < 0.5f, 1 - v_erf_small(x), v_select(x < 0, 2 - tail, tail));
}

SIMD_INLINE Floats v_gelu(Floats x) {
  Floats a = v_abs(x * SQRT_HALF), tail = v_scaled_erfc(a) * v_exp_bounded(-a * a);
  return x * 0.5f * v_select(x < 0, tail, 2 - tail);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
SIMD_INLINE Floats v_gelu_tanh(Floats x) {
  return v_times_sigmoid(x, x * v_scale_add(x * x, 1.59576912f * 0.044715f, v_splat(1.59576912f)));
}

SIMD_INLINE Floats v_softplus(Floats x) {
  Floats e = v_exp_bounded(-v_abs(x)), sum = e + 1;
  Floats log1p = v_log_normal(sum, (Ints){0}) + (e - (sum - 1)) / sum;
  return v_at_least(x, v_zero()) + log1p;
}

SIMD_INLINE Floats v_elu(Floats x, float negative_scale, float positive_scale) {
  return v_select(x < 0, v_expm1_bounded(v_clamp(x, -88, 0)) * negative_scale, x * positive_scale);
}

SIMD_INLINE Floats v_leaky_relu(Floats x, Floats slope) { return v_select(x > 0, x, x * slope); }
SIMD_INLINE Floats v_hard_sigmoid(Floats x) { return v_clamp(x + 3, 0, 6) * (1.0f / 6); }

// X(name, expression of the vector `x` and the floats `alpha` and `beta`), for every UnaryOp.
#define EACH_UNARY(X)                            \
  X(IDENTITY, x)                                 \
  X(NEG, -x)                                     \
  X(ABS, v_abs(x))                               \
  X(SQUARE, (x * x))                             \
  X(SQRT, v_sqrt(x))                             \
  X(RSQRT, 1 / v_sqrt(x))                        \
  X(RECIPROCAL, 1 / x)                           \
  X(EXP, v_exp(x))                               \
  X(LOG, v_log(x))                               \
  X(TANH, v_tanh(x))                             \
  X(SIGMOID, v_sigmoid(x))                       \
  X(ERF, v_erf(x))                               \
  X(ERFC, v_erfc(x))                             \
  X(RELU, v_at_least(x, v_zero()))               \
  X(RELU6, v_clamp(x, 0, 6))                     \
  X(CLAMP, v_clamp(x, alpha, beta))              \
  X(LEAKY_RELU, v_leaky_relu(x, v_splat(alpha))) \
  X(ELU, v_elu(x, 1, 1))                         \
  X(SELU, v_elu(x, 1.75809934f, 1.05070099f))    \
  X(SOFTPLUS, v_softplus(x))                     \
  X(SWISH, v_times_sigmoid(x, x))                \
  X(HARD_SIGMOID, v_hard_sigmoid(x))             \
  X(HARD_SWISH, (x * v_hard_sigmoid(x)))         \
  X(GELU, v_gelu(x))                             \
  X(GELU_TANH, v_gelu_tanh(x))                   \
  X(AFFINE, v_scale_add(x, alpha, v_splat(beta)))
