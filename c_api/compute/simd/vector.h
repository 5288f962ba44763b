// One vector of floats, in the instruction set that this file is being compiled for. Arithmetic and
// comparisons use the compiler's operators; what those cannot say, or say slowly, is a function here.
#pragma once

#include <math.h>
#include <string.h>

#include "base/macros.h"

#if defined(SIMD_AVX512)
#define LANES 16
#define REGISTERS 32
#elif defined(SIMD_AVX2)
#define LANES 8
#define REGISTERS 16
#elif defined(SIMD_NEON)
#define LANES 4
#define REGISTERS 32
#else
#define LANES 4
#define REGISTERS 16
#endif

// Without any of these, the functions below fall back on portable code.
#if defined(SIMD_AVX512)
#define USE_AVX512
#include <immintrin.h>
#elif defined(SIMD_AVX2)
#define USE_AVX2
#include <immintrin.h>
#elif defined(SIMD_NEON)
#define USE_NEON
#include <arm_neon.h>
#elif defined(__SSE2__)
#define USE_SSE2
#include <emmintrin.h>
#endif

#define SIMD_TABLE(table) SIMD_JOIN(table, SIMD_NAME)
#define SIMD_JOIN(table, isa) SIMD_PASTE(table, isa)
#define SIMD_PASTE(table, isa) table##_##isa

#define SIMD_INLINE static ALWAYS_INLINE

// With a sanitizer's checks on every element, unrolled tiles would take many minutes to compile.
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || __has_feature(address_sanitizer) || \
    __has_feature(thread_sanitizer)
#define UNROLL _Pragma("GCC unroll 1")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

typedef float Floats __attribute__((vector_size(LANES * 4)));
typedef int32_t Ints __attribute__((vector_size(LANES * 4)));  // Also masks: all ones or all zeros.
typedef uint32_t Bits __attribute__((vector_size(LANES * 4)));
typedef float UnalignedFloats __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

// Stops the compiler from loading a value again for each of its uses.
#if defined(USE_AVX512) || defined(USE_AVX2)
#define V_KEEP_IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define V_KEEP_IN_REGISTER(x) (void)(x)
#endif

SIMD_INLINE Floats v_splat(float x) { return x - (Floats){0}; }
SIMD_INLINE Floats v_zero(void) { return (Floats){0}; }
SIMD_INLINE Floats v_load(const float *from) { return *(const UnalignedFloats *)from; }
SIMD_INLINE void v_store(float *to, Floats x) { *(UnalignedFloats *)to = x; }

SIMD_INLINE Ints v_lane_numbers(void) {
  Ints numbers = {0};
  UNROLL for (int i = 0; i < LANES; i++) numbers[i] = i;
  return numbers;
}

// The first `count` lanes, 0 to LANES. The others touch no memory, and load as zero.
SIMD_INLINE Floats v_load_part(const float *from, int64_t count) {
#if defined(USE_AVX512)
  return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(USE_AVX2)
  return _mm256_maskload_ps(from, (__m256i)(v_lane_numbers() < (int32_t)count));
#else
  return (Floats){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                  count > 3 ? from[3] : 0};
#endif
}

SIMD_INLINE void v_store_part(float *to, Floats x, int64_t count) {
#if defined(USE_AVX512)
  _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
#elif defined(USE_AVX2)  // Its masked store takes tens of cycles on AMD.
  __m128 part = _mm256_castps256_ps128(x);
  if (count & 8) v_store(to, x);
  if (count & 4) {
    _mm_storeu_ps(to, part);
    part = _mm256_extractf128_ps(x, 1);
    to += 4;
  }
  if (count & 2) {
    _mm_storeu_si64(to, _mm_castps_si128(part));
    part = _mm_movehl_ps(part, part);
    to += 2;
  }
  if (count & 1) _mm_store_ss(to, part);
#else
  UNROLL for (int i = 0; i < LANES; i++) if (i < count) to[i] = x[i];
#endif
}

// For a positive count of any size.
SIMD_INLINE Floats v_load_up_to(const float *from, int64_t count) {
  return LIKELY(count >= LANES) ? v_load(from) : v_load_part(from, count);
}
SIMD_INLINE void v_store_up_to(float *to, Floats x, int64_t count) {
  if (LIKELY(count >= LANES))
    v_store(to, x);
  else
    v_store_part(to, x, count);
}

// For 1 to LANES lanes. Where a mask costs nothing, they have no branch.
SIMD_INLINE Floats v_load_end(const float *from, int64_t count) {
  return LANES == 16 ? v_load_part(from, count) : v_load_up_to(from, count);
}
SIMD_INLINE void v_store_end(float *to, Floats x, int64_t count) {
  LANES == 16 ? v_store_part(to, x, count) : v_store_up_to(to, x, count);
}

// Into the L2 cache. The address may lie outside any array.
SIMD_INLINE void fetch_address(uintptr_t address) {
  __builtin_prefetch((const void *)address, 0, 2);  // NOLINT(performance-no-int-to-ptr)
}
SIMD_INLINE void fetch_floats(const float *from, int count) {
  UNROLL for (int i = 0; i < count; i += 16) __builtin_prefetch(from + i);
}

// a * b + c, with one rounding where the CPU can.
SIMD_INLINE Floats v_fma(Floats a, Floats b, Floats c) {
#if defined(USE_AVX512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(USE_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(USE_NEON)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}
SIMD_INLINE Floats v_scale_add(Floats a, float b, Floats c) { return v_fma(a, v_splat(b), c); }

SIMD_INLINE Floats v_select(Ints mask, Floats yes, Floats no) {
#if defined(USE_AVX2)
  return _mm256_blendv_ps(no, yes, (Floats)mask);
#else
  return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
#endif
}

// Both give `x` on a tie, and if either is NaN.
SIMD_INLINE Floats v_at_least(Floats x, Floats low) {
#if defined(USE_AVX512)
  return _mm512_max_ps(low, x);
#elif defined(USE_AVX2)
  return _mm256_max_ps(low, x);
#elif defined(USE_SSE2)
  return _mm_max_ps(low, x);
#else
  return v_select(low > x, low, x);
#endif
}
SIMD_INLINE Floats v_at_most(Floats x, Floats high) {
#if defined(USE_AVX512)
  return _mm512_min_ps(high, x);
#elif defined(USE_AVX2)
  return _mm256_min_ps(high, x);
#elif defined(USE_SSE2)
  return _mm_min_ps(high, x);
#else
  return v_select(high < x, high, x);
#endif
}
SIMD_INLINE Floats v_clamp(Floats x, float low, float high) {
  return v_at_most(v_at_least(x, v_splat(low)), v_splat(high));
}

SIMD_INLINE Ints v_is_nan(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
// Both give NaN if either is NaN.
SIMD_INLINE Floats v_max(Floats a, Floats b) { return v_select(v_is_nan(b), b, v_at_least(a, b)); }
SIMD_INLINE Floats v_min(Floats a, Floats b) { return v_select(v_is_nan(b), b, v_at_most(a, b)); }

SIMD_INLINE Floats v_abs(Floats x) { return (Floats)((Bits)x & 0x7fffffff); }
// `magnitude` is not negative.
SIMD_INLINE Floats v_with_sign(Floats magnitude, Floats sign) {
  return (Floats)((Bits)magnitude | ((Bits)sign & 0x80000000));
}

SIMD_INLINE Floats v_sqrt(Floats x) {
#if defined(USE_AVX512)
  return _mm512_sqrt_ps(x);
#elif defined(USE_AVX2)
  return _mm256_sqrt_ps(x);
#elif defined(USE_NEON)
  return vsqrtq_f32(x);
#elif defined(USE_SSE2)
  return _mm_sqrt_ps(x);
#else
  for (int i = 0; i < LANES; i++) x[i] = sqrtf(x[i]);
  return x;
#endif
}

// Ties go to the even number.
SIMD_INLINE Floats v_round(Floats x) {
#if defined(USE_AVX512)
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(USE_AVX2)
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT);
#else
  Floats size = v_abs(x);
  return v_with_sign(v_select(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size), x);
#endif
}
SIMD_INLINE Floats v_floor(Floats x) { return v_select(v_round(x) > x, v_round(x) - 1, v_round(x)); }

#if defined(__clang__) || __GNUC__ >= 12
#define V_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define V_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Ints){__VA_ARGS__})
#endif

#if LANES == 16
#define EACH_LANE(f, k)                                                                               \
  f(0, k), f(1, k), f(2, k), f(3, k), f(4, k), f(5, k), f(6, k), f(7, k), f(8, k), f(9, k), f(10, k), \
      f(11, k), f(12, k), f(13, k), f(14, k), f(15, k)
#elif LANES == 8
#define EACH_LANE(f, k) f(0, k), f(1, k), f(2, k), f(3, k), f(4, k), f(5, k), f(6, k), f(7, k)
#else
#define EACH_LANE(f, k) f(0, k), f(1, k), f(2, k), f(3, k)
#endif

// Combines all the lanes, in a tree.
#define LANE_PARTNER(lane, distance) (((lane) ^ (distance)) % LANES)
#define DEFINE_LANE_FOLD(name, combine)                                         \
  SIMD_INLINE float name(Floats x) {                                            \
    if (LANES > 8) x = combine(x, V_SHUFFLE(x, x, EACH_LANE(LANE_PARTNER, 8))); \
    if (LANES > 4) x = combine(x, V_SHUFFLE(x, x, EACH_LANE(LANE_PARTNER, 4))); \
    x = combine(x, V_SHUFFLE(x, x, EACH_LANE(LANE_PARTNER, 2)));                \
    return combine(x, V_SHUFFLE(x, x, EACH_LANE(LANE_PARTNER, 1)))[0];          \
  }
SIMD_INLINE Floats v_add(Floats a, Floats b) { return a + b; }
DEFINE_LANE_FOLD(v_sum_of_lanes, v_add)
DEFINE_LANE_FOLD(v_max_of_lanes, v_max)
DEFINE_LANE_FOLD(v_min_of_lanes, v_min)

// Two floats, in every pair of lanes.
SIMD_INLINE Floats v_splat_pair(const float *from) {
  typedef uint64_t Pairs __attribute__((vector_size(LANES * 4)));
  uint64_t pair;
  memcpy(&pair, from, sizeof pair);
  return (Floats)((Pairs){0} + pair);
}

// The sum of each pair of lanes: those of `a`, and then those of `b`.
#define LANE_OF_PAIR(lane, member) (2 * (lane) + (member))
SIMD_INLINE Floats v_add_pairs(Floats a, Floats b) {
  return V_SHUFFLE(a, b, EACH_LANE(LANE_OF_PAIR, 0)) + V_SHUFFLE(a, b, EACH_LANE(LANE_OF_PAIR, 1));
}

// A square transposes in log2(LANES) rounds, each swapping the off-diagonal blocks of one size.
#define LANE_UPPER(lane, size) ((lane) & (size) ? (lane) - (size) + LANES : (lane))
#define LANE_LOWER(lane, size) ((lane) & (size) ? (lane) + LANES : (lane) + (size))
#define SWAP_BLOCKS(rows, size)                                                \
  UNROLL for (int i = 0; i < LANES; i++) if (!(i & (size))) {                  \
    Floats upper = (rows)[i], lower = (rows)[i + (size)];                      \
    (rows)[i] = V_SHUFFLE(upper, lower, EACH_LANE(LANE_UPPER, size));          \
    (rows)[i + (size)] = V_SHUFFLE(upper, lower, EACH_LANE(LANE_LOWER, size)); \
  }
SIMD_INLINE void v_transpose(Floats rows[LANES]) {
  SWAP_BLOCKS(rows, 1)
  SWAP_BLOCKS(rows, 2)
#if LANES > 4
  SWAP_BLOCKS(rows, 4)
#endif
#if LANES > 8
  SWAP_BLOCKS(rows, 8)
#endif
}
