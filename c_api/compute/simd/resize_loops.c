#include "compute/resize.h"
#include "compute/simd/vector.h"

SIMD_INLINE Floats v_between(Floats from, Floats to, float weight) { return from + (to - from) * weight; }

SIMD_INLINE Floats blend_pixels(const float *top, const float *bottom, float weight, int64_t low,
                                int64_t high, float across, int64_t left) {
  return v_between(v_between(v_load_up_to(top + low, left), v_load_up_to(top + high, left), across),
                   v_between(v_load_up_to(bottom + low, left), v_load_up_to(bottom + high, left), across),
                   weight);
}

static void blend_line(float *out, const float *top, const float *bottom, float weight, const Blend *columns,
                       int64_t width, int64_t channels) {
  int64_t x = 0;
  // A pixel narrower than a vector is still taken whole: the next pixel overwrites what was too much.
  if (channels < LANES) {
    int64_t last = columns[width - 1].high * channels + channels - LANES;
    for (; (width - x) * channels >= LANES && columns[x].high * channels <= last; x++, out += channels)
      v_store(out, blend_pixels(top, bottom, weight, columns[x].low * channels, columns[x].high * channels,
                                columns[x].weight, LANES));
  }
  for (; x < width; x++, out += channels) {
    const Blend column = columns[x];
    for (int64_t c = 0; c < channels; c += LANES)
      v_store_up_to(out + c,
                    blend_pixels(top + c, bottom + c, weight, column.low * channels, column.high * channels,
                                 column.weight, channels - c),
                    channels - c);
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

const ResizeLoops SIMD_TABLE(resize_loops) = {blend_line, sum_terms};
