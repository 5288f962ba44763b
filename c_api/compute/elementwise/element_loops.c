// Loops in which each output depends on the inputs at the same position.
#include "compute/elementwise/functions.h"
#include "compute/elementwise/vector_loops.h"

// Two vectors a turn, so that one's long chain of dependent steps overlaps the other's.
#define DEFINE_UNARY(name, expression)                                                               \
  SIMD_INLINE Floats apply_##name(Floats x, float alpha, float beta) { return expression; }          \
  static void unary_##name(float *out, const float *in, int64_t count, float alpha, float beta) {    \
    int64_t i = 0;                                                                                   \
    for (; i + 2 * LANES <= count; i += 2 * LANES) {                                                 \
      Floats first = v_load(in + i), second = v_load(in + i + LANES);                                \
      v_store(out + i, apply_##name(first, alpha, beta));                                            \
      v_store(out + i + LANES, apply_##name(second, alpha, beta));                                   \
    }                                                                                                \
    for (; i < count; i += LANES)                                                                    \
      v_store_up_to(out + i, apply_##name(v_load_up_to(in + i, count - i), alpha, beta), count - i); \
  }
EACH_UNARY(DEFINE_UNARY)

#define EACH_BINARY(X)                     \
  X(ADD, a + b)                            \
  X(SUB, a - b)                            \
  X(MUL, (a * b))                          \
  X(DIV, a / b)                            \
  X(MAX, v_max(a, b))                      \
  X(MIN, v_min(a, b))                      \
  X(SQUARED_DIFFERENCE, (a - b) * (a - b)) \
  X(PRELU, v_leaky_relu(a, b))             \
  X(EQUAL, v_truth(a == b))                \
  X(NOT_EQUAL, v_truth(a != b))            \
  X(LESS, v_truth(a < b))                  \
  X(LESS_EQUAL, v_truth(a <= b))           \
  X(ATAN2, v_atan2(a, b))

SIMD_INLINE void binary(float *out, const float *a, const float *b, int64_t count, BinaryForm form,
                        Floats (*apply)(Floats, Floats)) {
  if (count <= 0) return;
  bool one_a = form == SCALAR_VECTOR, one_b = form == VECTOR_SCALAR;
  Floats scalar = v_splat(one_a ? *a : *b);
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + LANES <= count; i += LANES)
    v_store(out + i, apply(one_a ? scalar : v_load(a + i), one_b ? scalar : v_load(b + i)));
  int64_t rest = count - i;
  if (rest)
    v_store_part(out + i,
                 apply(one_a ? scalar : v_load_part(a + i, rest), one_b ? scalar : v_load_part(b + i, rest)),
                 rest);
}

#define DEFINE_FORM(function, apply, form)                                          \
  static void function(float *out, const float *a, const float *b, int64_t count) { \
    binary(out, a, b, count, form, apply);                                          \
  }
#define DEFINE_BINARY(name, expression)                                          \
  static inline Floats combine_##name(Floats a, Floats b) { return expression; } \
  DEFINE_FORM(vectors_##name, combine_##name, VECTOR_VECTOR)                     \
  DEFINE_FORM(scalar_second_##name, combine_##name, VECTOR_SCALAR)               \
  DEFINE_FORM(scalar_first_##name, combine_##name, SCALAR_VECTOR)
EACH_BINARY(DEFINE_BINARY)

static void choose(float *out, const float *const operands[3], const int steps[3], int64_t count) {
  const float *condition = operands[0], *yes = operands[1], *no = operands[2];
  const bool varies[] = {steps[0], steps[1], steps[2]};
  Floats c = v_splat(*condition), y = v_splat(*yes), n = v_splat(*no);
  for (int64_t i = 0; i < count; i += LANES) {
    if (varies[0]) c = v_load_up_to(condition + i, count - i);
    if (varies[1]) y = v_load_up_to(yes + i, count - i);
    if (varies[2]) n = v_load_up_to(no + i, count - i);
    v_store_up_to(out + i, v_select(c != 0, y, n), count - i);
  }
}

#define DEFINE_LOAD(name, Type)                                                      \
  static void name(float *restrict out, const void *in, int64_t count) {             \
    const Type *restrict from = in;                                                  \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) out[i] = (float)from[i]; \
  }
DEFINE_LOAD(load_floats, float)
DEFINE_LOAD(load_bytes, uint8_t)
DEFINE_LOAD(load_int32s, int32_t)
DEFINE_LOAD(load_int64s, int64_t)

static void store_truths(uint8_t *restrict out, const float *restrict in, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; i++) out[i] = in[i] != 0;
}

static void accumulate_scaled(float *total, const float *in, float scale, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    int64_t left = count - i;
    v_store_up_to(total + i, v_scale_add(v_load_up_to(in + i, left), scale, v_load_up_to(total + i, left)),
                  left);
  }
}

static void quantize(float *out, const float *in, int64_t count, const Quantizer *shared) {
  const Quantizer q = *shared;
  for (int64_t i = 0; i < count; i += LANES) {
    Floats x = (v_clamp(v_load_up_to(in + i, count - i), q.low, q.high) - q.origin) * q.scale + q.shift;
    if (q.rounding) x = q.rounding == UNARY_FLOOR ? v_floor(x) : v_round(x);
    v_store_up_to(out + i, (x + q.offset) * q.step, count - i);
  }
}

typedef uint16_t Shorts __attribute__((vector_size(LANES * 2)));

static inline Floats widen_half(Shorts half) {
#if defined(USE_AVX512)
  return _mm512_cvtph_ps((__m256i)half);
#elif defined(USE_AVX2)
  return _mm256_cvtph_ps((__m128i)half);
#elif defined(USE_NEON)
  return vcvt_f32_f16((float16x4_t)half);
#else
  Bits bits = __builtin_convertvector(half, Bits), magnitude = bits & 0x7fff;
  Ints special = (Ints)magnitude >= 0x7c00;
  Bits normal = (magnitude << 13) + (112U << 23) + ((Bits)special & (112U << 23));
  Floats subnormal = __builtin_convertvector((Ints)magnitude, Floats) * 0x1p-24f;
  return v_with_sign(v_select((Ints)magnitude < 0x400, subnormal, (Floats)normal), (Floats)(bits << 16));
#endif
}

static inline Shorts narrow_half(Floats x) {
#if defined(USE_AVX512)
  return (Shorts)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(USE_AVX2)
  return (Shorts)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(USE_NEON)
  return (Shorts)vcvt_f16_f32(x);
#else
  Floats magnitude = v_at_most(v_abs(x), v_splat(0x1p16f));  // Which rounds to infinity.
  Bits bits = (Bits)magnitude, normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  Bits subnormal = (Bits)(magnitude + 0.5f) - (Bits)v_splat(0.5f);  // The addition does the rounding.
  Floats half = v_select(magnitude < 0x1p-14f, (Floats)subnormal, (Floats)normal);
  half = v_select(v_is_nan(x), (Floats)((Bits){0} + 0x7e00), half);
  return __builtin_convertvector((Bits)half | ((Bits)x >> 16 & 0x8000), Shorts);
#endif
}

static inline Floats widen_bfloat16(Shorts x) { return (Floats)(__builtin_convertvector(x, Bits) << 16); }

static inline Shorts narrow_bfloat16(Floats x) {
  Bits bits = (Bits)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
  Floats kept = v_select(v_is_nan(x), v_with_sign(v_splat(NAN), x), (Floats)rounded);
  return __builtin_convertvector((Bits)kept >> 16, Shorts);
}

SIMD_INLINE void widen(float *out, const uint16_t *in, int64_t count, Floats (*convert)(Shorts)) {
  for (; count >= LANES; count -= LANES, in += LANES, out += LANES) {
    Shorts x;
    memcpy(&x, in, sizeof x);
    v_store(out, convert(x));
  }
  if (count <= 0) return;
  Shorts last = {0};
  memcpy(&last, in, (size_t)count * sizeof *in);
  v_store_part(out, convert(last), count);
}

SIMD_INLINE void narrow(uint16_t *out, const float *in, int64_t count, Shorts (*convert)(Floats)) {
  for (; count >= LANES; count -= LANES, in += LANES, out += LANES) {
    Shorts x = convert(v_load(in));
    memcpy(out, &x, sizeof x);
  }
  if (count <= 0) return;
  Shorts last = convert(v_load_part(in, count));
  memcpy(out, &last, (size_t)count * sizeof *out);
}

static void from_half(float *out, const uint16_t *in, int64_t count) { widen(out, in, count, widen_half); }
static void to_half(uint16_t *out, const float *in, int64_t count) { narrow(out, in, count, narrow_half); }
static void from_bfloat16(float *out, const uint16_t *in, int64_t count) {
  widen(out, in, count, widen_bfloat16);
}
static void to_bfloat16(uint16_t *out, const float *in, int64_t count) {
  narrow(out, in, count, narrow_bfloat16);
}

#define UNARY_ENTRY(name, expression) [UNARY_##name] = unary_##name,
#define BINARY_ENTRY(name, expression) \
  [BINARY_##name] = {vectors_##name, scalar_second_##name, scalar_first_##name},

const ElementLoops SIMD_TABLE(element_loops) = {
    .unary = {EACH_UNARY(UNARY_ENTRY)},
    .binary = {EACH_BINARY(BINARY_ENTRY)},
    .select = choose,
    .load = {[CELL_FLOAT] = load_floats,
             [CELL_BYTE] = load_bytes,
             [CELL_INT32] = load_int32s,
             [CELL_INT64] = load_int64s},
    .store_truths = store_truths,
    .accumulate_scaled = accumulate_scaled,
    .quantize = quantize,
    .from_half = from_half,
    .from_bfloat16 = from_bfloat16,
    .to_half = to_half,
    .to_bfloat16 = to_bfloat16,
};
