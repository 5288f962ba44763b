// Sums of products of small integers, in the instruction set that this file is being compiled for. With byte
// dot products a row's elements have 8 bits. Otherwise they have 16, which costs no more.
#pragma once

#include "compute/simd/vector.h"

#if defined(SIMD_BYTE_DOTS)
enum { GROUP = 4 };
typedef int8_t RowElement;
#else
enum { GROUP = 2 };
typedef int16_t RowElement;
#endif

// VNNI takes a row's bytes as unsigned, and NEON as signed.
#if defined(SIMD_BYTE_DOTS) && defined(USE_NEON)
enum { LOWEST_BYTE = -128 };
#else
enum { LOWEST_BYTE = 0 };
#endif

typedef int32_t UnalignedInts __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef int16_t Shorts __attribute__((vector_size(LANES * 2), aligned(1), may_alias));

// These keep the low bits of each lane. GCC would move the lanes one by one.
SIMD_INLINE void v_store_shorts(void *to, Ints x) {
#if defined(USE_AVX512)
  _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)x));
#elif defined(USE_AVX2)
  __m256i low = (__m256i)(x & UINT16_MAX);
  _mm_storeu_si128(to, _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#elif defined(USE_SSE2)
  __m128i low = _mm_srai_epi32(_mm_slli_epi32((__m128i)x, 16), 16);
  _mm_storel_epi64(to, _mm_packs_epi32(low, low));
#else
  *(Shorts *)to = __builtin_convertvector(x, Shorts);
#endif
}

SIMD_INLINE void v_store_row_elements(RowElement *to, Ints x) {
#if defined(SIMD_BYTE_DOTS) && defined(USE_NEON)
  int32_t bytes = vget_lane_s32((int32x2_t)vmovn_s16(vcombine_s16(vmovn_s32(x), vdup_n_s16(0))), 0);
  memcpy(to, &bytes, sizeof bytes);
#elif defined(SIMD_BYTE_DOTS)
  _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)x));
#else
  v_store_shorts(to, x);
#endif
}

SIMD_INLINE Ints v_splat_word(const void *from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return (Ints){0} + word;
}

SIMD_INLINE Ints v_max_signed(Ints a, Ints b) {
#if defined(USE_AVX512)
  return (Ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(USE_AVX2)
  return (Ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
  return (Ints)v_select(a > b, (Floats)a, (Floats)b);
#endif
}

SIMD_INLINE Ints v_max_unsigned(Ints a, Ints b) {
#if defined(USE_AVX512)
  return (Ints)_mm512_max_epu32((__m512i)a, (__m512i)b);
#else
  return (Ints)v_select((Bits)a > (Bits)b, (Floats)a, (Floats)b);
#endif
}

// The products of the low halves, as int16. The high halves of `a` are zero.
SIMD_INLINE Ints v_multiply_low_halves(Ints a, Ints b) {
#if defined(USE_AVX512)
  return (Ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#else
  return ((Ints)((Bits)a << 16) >> 16) * ((Ints)((Bits)b << 16) >> 16);
#endif
}

// GROUP weights for each lane, in the form that v_dot takes.
SIMD_INLINE Ints v_load_weights(const char *from) {
#if defined(SIMD_BYTE_DOTS)
  return *(const UnalignedInts *)from;
#elif defined(USE_AVX512)
  return (Ints)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)from));
#elif defined(USE_AVX2)
  return (Ints)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)from));
#elif defined(USE_NEON)  // The first of each pair, and then the second of each.
  return (Ints)vmovl_s8(vtbl1_s8(vld1_s8((const int8_t *)from), (int8x8_t){0, 2, 4, 6, 1, 3, 5, 7}));
#elif defined(USE_SSE2)
  __m128i bytes = _mm_loadl_epi64((const __m128i *)from);
  return (Ints)_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
#else
  return __builtin_convertvector(*(const Shorts *)from, Ints);
#endif
}

// Adds to each lane the products of its weights with the GROUP elements that `row` has in every lane. The
// assembly keeps GCC from copying or spilling the sums.
SIMD_INLINE Ints v_dot(Ints sums, Ints row, Ints weights) {
#if defined(SIMD_BYTE_DOTS) && defined(USE_NEON)
  return vdotq_s32(sums, (int8x16_t)row, (int8x16_t)weights);
#elif defined(SIMD_BYTE_DOTS)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(row), "v"(weights));
  return sums;
#elif defined(USE_AVX512) || defined(USE_AVX2)
  Ints products;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(row), "v"(weights));
  return sums;
#elif defined(USE_NEON)
  sums = vmlal_laneq_s16(sums, vget_low_s16((int16x8_t)weights), (int16x8_t)row, 0);
  return vmlal_high_laneq_s16(sums, (int16x8_t)weights, (int16x8_t)row, 1);
#elif defined(USE_SSE2)
  return sums + (Ints)_mm_madd_epi16((__m128i)row, (__m128i)weights);
#else
  return sums + ((Ints)((Bits)row << 16) >> 16) * ((Ints)((Bits)weights << 24) >> 24) +
         (row >> 16) * (weights >> 8);
#endif
}
