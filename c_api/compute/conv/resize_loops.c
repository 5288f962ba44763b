// The vector loops that resize images: blends of two pixels, and weighted sums of many.
#include "compute/conv/resize.h"
#include "compute/simd/vector.h"

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

static void blend_across(float *out, const float *line, int64_t line_floats, const Blend *columns,
                         int64_t width, int64_t channels) {
  for (int64_t x = 0; x < width; x++, out += channels) {
    const Blend column = columns[x];
    const float *low = line + column.low * channels, *high = line + column.high * channels;
    // A narrow pixel is taken as four floats: the next pixel overwrites what was too much.
    if (channels <= 4 && x + 4 <= width && high - line + 4 <= line_floats) {
      *(Quad *)out = *(const Quad *)low + (*(const Quad *)high - *(const Quad *)low) * column.weight;
      continue;
    }
    for (int64_t c = 0; c < channels; c += LANES) {
      Floats from = v_load_up_to(low + c, channels - c), to = v_load_up_to(high + c, channels - c);
      v_store_up_to(out + c, from + (to - from) * column.weight, channels - c);
    }
  }
}

static void blend_down(float *out, const float *top, const float *bottom, float weight, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    Floats from = v_load_up_to(top + i, count - i), to = v_load_up_to(bottom + i, count - i);
    v_store_up_to(out + i, from + (to - from) * weight, count - i);
  }
}

static void sum_terms(float *out, const float *line, const Term *terms, const int64_t *starts, int64_t width,
                      int64_t channels) {
  for (int64_t x = 0; x < width; x++, out += channels)
    for (int64_t c = 0; c < channels; c += LANES) {
      Floats sum = v_zero();
      for (const Term *term = terms + starts[x]; term < terms + starts[x + 1]; term++)
        sum = v_scale_add(v_load_up_to(line + term->index * channels + c, channels - c), term->weight, sum);
      v_store_up_to(out + c, sum, channels - c);
    }
}

const ResizeLoops SIMD_TABLE(resize_loops) = {blend_across, blend_down, sum_terms};
