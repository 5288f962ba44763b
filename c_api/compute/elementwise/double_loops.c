// The exponential function of doubles and its kin, within two units in the last place.
#include "compute/elementwise/vector_loops.h"
#include "compute/simd/vector.h"

enum { WIDTH = LANES / 2 };
typedef double Doubles __attribute__((vector_size(LANES * 4)));
typedef uint64_t Longs __attribute__((vector_size(LANES * 4)));

SIMD_INLINE Doubles clamped(Doubles x, double low, double high) {
  Longs below = (Longs)(x < low), above = (Longs)(x > high);
  return (Doubles)(((Longs)x & ~(below | above)) | (below & (Longs)(low - (Doubles){0})) |
                   (above & (Longs)(high - (Doubles){0})));
}

// exp(x) = 2^n * (1 + result). `biased` is n + 1023, in the low bits.
SIMD_INLINE Doubles excess_of_exp(Doubles x, Longs *biased) {
  static const double terms[] = {1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
                                 1.0 / 362880,     1.0 / 40320,     1.0 / 5040,     1.0 / 720,
                                 1.0 / 120,        1.0 / 24,        1.0 / 6,        1.0 / 2};
  const double rounder = 0x1.8p52 + 1023;
  Doubles shifted = x * M_LOG2E + rounder, n = shifted - rounder;
  Doubles r = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33, square = r * r, even = {0}, odd = {0};
  UNROLL for (size_t i = 0; i < COUNT_OF(terms); i += 2) {
    odd = odd * square + terms[i];
    even = even * square + terms[i + 1];
  }
  *biased = (Longs)shifted;
  return r + square * (even + odd * r);
}

SIMD_INLINE Doubles exponential(Doubles x) {
  Longs biased;
  Doubles excess = excess_of_exp(clamped(x, -746, 710), &biased);
  Longs sum = biased + 1023, half = sum >> 1;  // 2^n in two factors, since it may itself be out of range.
  return (excess + 1) * (Doubles)(half << 52) * (Doubles)((sum - half) << 52);
}

SIMD_INLINE Doubles hyperbolic_tangent(Doubles x) {
  Longs sign = (Longs)x & 1ULL << 63, biased;
  Doubles excess = excess_of_exp(clamped(2 * (Doubles)((Longs)x ^ sign), 0, 40), &biased);
  Doubles power = (Doubles)(biased << 52), grown = excess * power + (power - 1);
  return (Doubles)((Longs)(grown / (grown + 2)) | sign);
}

SIMD_INLINE Doubles apply(UnaryOp op, Doubles x) {
  if (op == UNARY_TANH) return hyperbolic_tangent(x);
  Doubles power = exponential(op == UNARY_EXP ? x : -x);
  return op == UNARY_EXP ? power : 1 / (1 + power);
}

static void unary(UnaryOp op, double *out, const double *in, int64_t count) {
  for (int64_t i = 0; i < count; i += WIDTH) {
    int64_t floats = 2 * (count - i);
    v_store_up_to((float *)(out + i),
                  (Floats)apply(op, (Doubles)v_load_up_to((const float *)(in + i), floats)), floats);
  }
}

const DoubleLoops SIMD_TABLE(double_loops) = {unary};
