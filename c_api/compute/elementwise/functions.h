// Elementary functions and activations of a vector, within a few units in the last place. The polynomials are
// minimax fits of the relative error over the stated ranges.
#pragma once

#include "compute/elementwise/vector_math.h"
#include "compute/simd/vector.h"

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

// For |x| <= 1/2.
SIMD_INLINE Floats v_exp2_fraction(Floats x) {
  return V_POLYNOMIAL(x, 0.00132647273f, 0.00967151299f, 0.0555073358f, 0.240222424f, 0.693147004f, 1);
}

#if defined(USE_AVX512)
SIMD_INLINE Floats v_exp2(Floats x) {
  Floats fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT);  // Of an infinity it is 0.
  return _mm512_scalef_ps(v_exp2_fraction(fraction), x - fraction);
}
#define v_exp2_bounded v_exp2
#else
// For -127 <= x <= 128, whose ends give zero and infinity.
SIMD_INLINE Floats v_exp2_bounded(Floats x) {
  Floats rounder = v_splat(0x1.8p23f + 127), shifted = x + rounder;
  return (Floats)((Bits)shifted << 23) * v_exp2_fraction(x - (shifted - rounder));
}
SIMD_INLINE Floats v_exp2(Floats x) { return v_exp2_bounded(v_clamp(x, -127, 128)); }
#endif

SIMD_INLINE Floats v_expm1(Floats x) {
  Floats near = v_expm1_bounded(v_clamp(x, -88, 88));
  return v_select(x == 0, x, v_select(x > 88, v_exp(x), near));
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

// The second term puts back what the addition rounded away.
SIMD_INLINE Floats v_log1p(Floats x) {
  Floats sum = x + 1, y = v_log(sum);
  return v_select(sum == 1, x, v_select((sum > 0) & (x < INFINITY), y + (x - (sum - 1)) / sum, y));
}

// The argument is reduced in double precision, and the rare huge one is left to the C library.
SIMD_INLINE Floats v_sine(Floats x, bool is_cosine) {
  typedef double Doubles __attribute__((vector_size(LANES * 8)));
  const float largest = 0x1p16f, phase = is_cosine ? 0.5f : 0;
  Floats shifted = v_scale_add(x, (float)M_1_PI, v_splat(phase)) + 0x1.8p23f;
  Doubles turns = __builtin_convertvector(shifted - 0x1.8p23f - phase, Doubles);
  Floats r = __builtin_convertvector(
      __builtin_convertvector(x, Doubles) - turns * 0x1.921fb544p1 - turns * 0x1.0b4611a626331p-33, Floats);
  Floats square = r * r;  // The fit reaches a little past pi / 2.
  Floats y = r * V_POLYNOMIAL(square, 2.60387128e-06f, -0.000198087815f, 0.0083330553f, -0.166666597f, 1);
  y = (Floats)((Bits)v_clamp(y, -1, 1) ^ (Bits)shifted << 31);
  if (UNLIKELY(!(v_max_of_lanes(v_abs(x)) <= largest)))
    for (int i = 0; i < LANES; i++)
      if (fabsf(x[i]) > largest) y[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
  return y;
}

SIMD_INLINE Floats v_atan2(Floats y, Floats x) {
  Floats across = v_abs(x), up = v_abs(y), t = v_min(across, up) / v_max(across, up);
  t = v_select(across == up, v_select(up == 0, up, v_splat(1)), t);
  Floats angle = t * V_POLYNOMIAL(t * t, 0.00292069232f, -0.0163679291f, 0.0432118624f, -0.0755221471f,
                                  0.106660046f, -0.142110556f, 0.199937731f, -0.333331525f, 1);
  angle = v_select(up > across, (float)M_PI_2 - angle, angle);
  return v_with_sign(v_abs(v_select((Ints)x < 0, (float)M_PI - angle, angle)), y);
}

SIMD_INLINE Floats v_tanh(Floats x) {
  Floats e = v_expm1_bounded(v_at_most(v_abs(x + x), v_splat(20)));
  return v_with_sign(e / (e + 2), x);
}

SIMD_INLINE Floats v_sigmoid(Floats x) {
  Exponential e = v_exp_parts(v_clamp(-x, -88, 89));
  return 1 / v_fma(e.excess + 1, (Floats)(e.biased << 23), v_splat(1));
}

// x / (1 + 2^power). For activations, which need no relative accuracy where they vanish.
SIMD_INLINE Floats v_gated(Floats x, Floats power) { return x / (v_exp2(power) + 1); }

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

// The polynomial is the binary logarithm of the normal distribution's tail, fitted for the result's absolute
// error, which is below 3e-7.
SIMD_INLINE Floats v_gelu(Floats x) {
  Floats a = v_at_most(v_abs(x), v_splat(8));
  Floats tail = v_exp2_bounded(V_POLYNOMIAL(a, 2.52367208e-05f, -0.000700079079f, 0.00785468891f,
                                            -0.0530685671f, -0.459018469f, -1.15112591f, -1));
  Floats step =
      (Floats)((x > 0) & (Ints)v_splat(1));  // A product with it gives NaN for -inf, as the formula does.
  return v_fma(-a, v_select(a < 8, tail, v_zero()), x * step);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
SIMD_INLINE Floats v_gelu_tanh(Floats x) {
  const float slope = -1.59576912f * (float)M_LOG2E;
  return v_gated(x, x * v_scale_add(x * x, slope * 0.044715f, v_splat(slope)));
}

SIMD_INLINE Floats v_softplus(Floats x) {
  Floats e = v_exp_bounded(-v_abs(x)), sum = e + 1;
  Floats log1p = v_log_normal(sum, (Ints){0}) + (e - (sum - 1)) / sum;
  return v_at_least(x, v_zero()) + log1p;
}

SIMD_INLINE Floats v_elu(Floats x, float negative_scale, float positive_scale) {
  return v_select(x < 0, v_expm1_bounded(v_clamp(x, -88, 0)) * negative_scale, x * positive_scale);
}

SIMD_INLINE Floats v_truth(Ints mask) { return (Floats)(mask & (Ints)v_splat(1)); }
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
  X(EXPM1, v_expm1(x))                           \
  X(LOG1P, v_log1p(x))                           \
  X(ROUND, v_round(x))                           \
  X(FLOOR, v_floor(x))                           \
  X(CEIL, -v_floor(-x))                          \
  X(SIN, v_sine(x, false))                       \
  X(COS, v_sine(x, true))                        \
  X(ATAN, v_atan2(x, v_splat(1)))                \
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
  X(SWISH, v_gated(x, x * -(float)M_LOG2E))      \
  X(HARD_SIGMOID, v_hard_sigmoid(x))             \
  X(HARD_SWISH, (x * v_hard_sigmoid(x)))         \
  X(GELU, v_gelu(x))                             \
  X(GELU_TANH, v_gelu_tanh(x))                   \
  X(IS_TRUE, v_truth(x != 0))                    \
  X(NOT, v_truth(x == 0))                        \
  X(AFFINE, v_scale_add(x, alpha, v_splat(beta)))
