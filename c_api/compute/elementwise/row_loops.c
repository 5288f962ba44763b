// Reductions, normalisations and transposition.
#include "compute/elementwise/functions.h"
#include "compute/elementwise/vector_loops.h"

enum { CHAINS = 4, SUM_BLOCK = CHAINS * LANES * 32 };

SIMD_INLINE Floats v_keep_first(Floats x, int64_t count, float filler) {
  return v_select(v_lane_numbers() < (int32_t)MIN(count, LANES), x, v_splat(filler));
}

typedef enum Summand { PLAIN, PRODUCT, SQUARED_DEVIATION } Summand;

// Up to `left` terms, then zeros.
SIMD_INLINE Floats add_terms(Floats total, Summand term, const float *a, const float *b, float mean,
                             int64_t left) {
  Floats x = v_load_up_to(a, left);
  if (term == PLAIN) return total + x;
  if (term == PRODUCT) return v_fma(x, v_load_up_to(b, left), total);
  x = left < LANES ? v_keep_first(x - mean, left, 0) : x - mean;
  return v_fma(x, x, total);
}

SIMD_INLINE float sum_terms(Summand term, const float *a, const float *b, float mean, int64_t count) {
  double total = 0;
  for (int64_t i = 0; i < count;) {
    int64_t end = MIN(i + SUM_BLOCK, count);
    Floats sums[CHAINS] = {0};
    for (; i + CHAINS * LANES <= end; i += CHAINS * LANES) {
      UNROLL for (int c = 0; c < CHAINS; c++) sums[c] =
          add_terms(sums[c], term, a + i + c * LANES, b + i + c * LANES, mean, LANES);
    }
    for (; i < end; i += LANES) sums[0] = add_terms(sums[0], term, a + i, b + i, mean, end - i);
    total += v_sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return (float)total;
}

static float sum(const float *in, int64_t count) { return sum_terms(PLAIN, in, in, 0, count); }
static float dot(const float *a, const float *b, int64_t count) { return sum_terms(PRODUCT, a, b, 0, count); }

// The minimum is the maximum of the negations.
SIMD_INLINE float signed_max(const float *in, int64_t count, float sign) {
  Floats best[CHAINS];
  Ints nan = {0};
  UNROLL for (int c = 0; c < CHAINS; c++) best[c] = v_splat(-INFINITY);
  int64_t i = 0;
  for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
    UNROLL for (int c = 0; c < CHAINS; c++) {
      Floats x = v_load(in + i + c * LANES) * sign;
      best[c] = v_at_least(best[c], x);
      nan |= v_is_nan(x);
    }
  }
  for (; i < count; i += LANES) {
    Floats x = v_keep_first(v_load_up_to(in + i, count - i) * sign, count - i, -INFINITY);
    best[0] = v_at_least(best[0], x);
    nan |= v_is_nan(x);
  }
  Floats all = v_at_least(v_at_least(best[0], best[1]), v_at_least(best[2], best[3]));
  return v_max_of_lanes(v_select(nan, v_splat(NAN), all)) * sign;
}

static float max(const float *in, int64_t count) { return signed_max(in, count, 1); }
static float min(const float *in, int64_t count) { return signed_max(in, count, -1); }

static void sum_columns(float *out, const float *in, int64_t rows, int64_t width, int64_t stride) {
  enum { ROWS = 16, GROUP = 32 * ROWS, SPAN = 1024 };  // Three levels of partial sums keep the accuracy.
  float group[SPAN];
  if (width > 0) memset(out, 0, (size_t)width * sizeof *out);
  for (int64_t left = 0; left < width; left += SPAN) {
    int64_t span = MIN(SPAN, width - left);
    for (int64_t top = 0; top < rows; top += ROWS) {
      int64_t height = MIN(ROWS, rows - top);
      bool opens = top % GROUP == 0, closes = (top + ROWS) % GROUP == 0 || top + ROWS >= rows;
      for (int64_t i = 0; i < span; i += LANES) {
        const float *from = in + top * stride + left + i;
        Floats total = v_zero();
        if (LIKELY(span - i >= LANES && height == ROWS)) {
          UNROLL for (int row = 0; row < ROWS; row++) total += v_load(from + row * stride);
        } else {
          for (int row = 0; row < height; row++) total += v_load_up_to(from + row * stride, span - i);
        }
        if (!opens) total += v_load(group + i);
        if (closes)
          v_store_up_to(out + left + i, v_load_up_to(out + left + i, span - i) + total, span - i);
        else
          v_store(group + i, total);
      }
    }
  }
}

SIMD_INLINE Floats scaled_shifted(Floats x, const float *scale, const float *shift, int64_t i, int64_t left) {
  if (scale && shift) return v_fma(x, v_load_up_to(scale + i, left), v_load_up_to(shift + i, left));
  if (scale) return x * v_load_up_to(scale + i, left);
  return shift ? x + v_load_up_to(shift + i, left) : x;
}

static void scale_shift(float *out, const float *in, int64_t rows, int64_t width, const float *scale,
                        const float *shift) {
  for (int64_t row = 0; row < rows; row++, in += width, out += width) {
    int64_t i = 0;
    for (; i + LANES <= width; i += LANES)
      v_store(out + i, scaled_shifted(v_load(in + i), scale, shift, i, LANES));
    int64_t rest = width - i;
    if (rest) v_store_part(out + i, scaled_shifted(v_load_part(in + i, rest), scale, shift, i, rest), rest);
  }
}

// The sum of exp(in - top). The terms go to `out` if there is one.
SIMD_INLINE float sum_exponentials(float *out, const float *in, int64_t width, float top) {
  double total = 0;
  for (int64_t i = 0; i < width;) {
    Floats sums = v_zero();
    for (int64_t end = MIN(i + SUM_BLOCK, width); i < end; i += LANES) {
      Floats e = v_exp_bounded(v_load_up_to(in + i, end - i) - top);
      if (out) v_store_up_to(out + i, e, end - i);
      sums += LIKELY(end - i >= LANES) ? e : v_keep_first(e, end - i, 0);
    }
    total += v_sum_of_lanes(sums);
  }
  return (float)total;
}

// In batches of rows, so that one row's reduction overlaps the next one's.
static void softmax(float *out, const float *in, int64_t rows, int64_t width) {
  enum { BATCH = 4 };
  for (; rows > 0; rows -= BATCH, in += BATCH * width, out += BATCH * width) {
    float value[BATCH];
    int64_t count = MIN(rows, BATCH);
    for (int r = 0; r < count; r++) value[r] = max(in + r * width, width);
    for (int r = 0; r < count; r++)
      value[r] = 1 / sum_exponentials(out + r * width, in + r * width, width, value[r]);
    for (int r = 0; r < count; r++) {
      float *row = out + r * width;
      for (int64_t i = 0; i < width; i += LANES)
        v_store_up_to(row + i, v_load_up_to(row + i, width - i) * value[r], width - i);
    }
  }
}

static void log_softmax(float *out, const float *in, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; row++, in += width, out += width) {
    float top = max(in, width), log_sum = logf(sum_exponentials(NULL, in, width, top));
    for (int64_t i = 0; i < width; i += LANES)
      v_store_up_to(out + i, v_load_up_to(in + i, width - i) - top - log_sum, width - i);
  }
}

static void normalize(float *out, const float *in, int64_t rows, int64_t width, const float *scale,
                      const float *shift, float epsilon, bool is_centred) {
  for (int64_t row = 0; row < rows; row++, in += width, out += width) {
    float mean = is_centred ? sum(in, width) / (float)width : 0;
    float factor = 1 / sqrtf(sum_terms(SQUARED_DEVIATION, in, in, mean, width) / (float)width + epsilon);
    for (int64_t i = 0; i < width; i += LANES) {
      Floats x = (v_load_up_to(in + i, width - i) - mean) * factor;
      v_store_up_to(out + i, scaled_shifted(x, scale, shift, i, width - i), width - i);
    }
  }
}

static void transpose_edge(float *out, int64_t out_stride, const float *in, int64_t in_stride, int64_t rows,
                           int64_t columns) {
  Floats square[LANES] = {0};
  for (int i = 0; i < rows; i++) square[i] = v_load_part(in + i * in_stride, columns);
  v_transpose(square);
  for (int i = 0; i < columns; i++) v_store_part(out + i * out_stride, square[i], rows);
}

static void transpose(float *out, int64_t out_stride, const float *in, int64_t in_stride, int64_t rows,
                      int64_t columns) {
  enum { BAND = 32 };  // Rows taken together, so that the output is written in whole cache lines.
  for (int64_t top = 0; top < rows; top += BAND)
    for (int64_t column = 0; column < columns; column += LANES)
      for (int64_t row = top; row < MIN(top + BAND, rows); row += LANES) {
        const float *from = in + row * in_stride + column;
        float *to = out + column * out_stride + row;
        if (row + LANES > rows || column + LANES > columns) {
          transpose_edge(to, out_stride, from, in_stride, MIN(LANES, rows - row),
                         MIN(LANES, columns - column));
          continue;
        }
        Floats square[LANES];
        UNROLL for (int i = 0; i < LANES; i++) square[i] = v_load(from + i * in_stride);
        v_transpose(square);
        UNROLL for (int i = 0; i < LANES; i++) v_store(to + i * out_stride, square[i]);
      }
}

const RowLoops SIMD_TABLE(row_loops) = {
    .sum = sum,
    .max = max,
    .min = min,
    .dot = dot,
    .sum_columns = sum_columns,
    .scale_shift = scale_shift,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .normalize = normalize,
    .transpose = transpose,
};
