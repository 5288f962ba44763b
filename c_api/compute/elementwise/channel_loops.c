// The vector loops over rows whose parameters differ by channel, as in batch norm.
#include "compute/elementwise/channels.h"
#include "compute/simd/vector.h"

enum { BAND = 16 };  // Rows that share one load of the parameters.

typedef struct Parameters {
  Floats center, scale;
} Parameters;

SIMD_INLINE Parameters parameters_of(const ChannelTerm *term, int64_t channel, int64_t left) {
  return (Parameters){term->center ? v_load_up_to(term->center + channel, left) : v_zero(),
                      term->scale ? v_load_up_to(term->scale + channel, left) : v_splat(1)};
}

SIMD_INLINE Floats term_at(const float *values, Parameters parameters, int64_t left) {
  return (v_load_up_to(values, left) - parameters.center) * parameters.scale;
}

SIMD_INLINE void add_band(const ChannelTerms *t, int64_t top, int64_t bottom, int64_t c, int64_t left,
                          const float *shifts, float *out) {
  Parameters first = parameters_of(&t->first, c, left), second = parameters_of(&t->second, c, left);
  Floats shift = v_load_up_to(shifts + c, left);
  for (int64_t at = top * t->channels + c; at < bottom * t->channels; at += t->channels) {
    Floats x = term_at(t->first.values + at, first, left) + shift;
    if (t->second.values) x += term_at(t->second.values + at, second, left);
    v_store_up_to(out + at, x, left);
  }
}

static void add(const ChannelTerms *shared, int64_t begin, int64_t end, const float *shift, float *out) {
  const ChannelTerms terms = *shared;
  for (int64_t top = begin; top < end; top += BAND / 2) {
    int64_t bottom = MIN(top + BAND / 2, end), c = 0;
    for (; c + LANES <= terms.channels; c += LANES) add_band(&terms, top, bottom, c, LANES, shift, out);
    if (c < terms.channels) add_band(&terms, top, bottom, c, terms.channels - c, shift, out);
  }
}

SIMD_INLINE void sum_band(const ChannelTerms *t, int64_t top, int64_t bottom, int64_t c, int64_t left,
                          float *sums) {
  Parameters first = parameters_of(&t->first, c, left), second = parameters_of(&t->second, c, left);
  Floats total = v_zero();
  for (int64_t at = top * t->channels + c; at < bottom * t->channels; at += t->channels) {
    Floats x = term_at(t->first.values + at, first, left);
    total += t->second.values ? x * term_at(t->second.values + at, second, left) : x;
  }
  v_store_up_to(sums + c, v_load_up_to(sums + c, left) + total, left);
}

static void sum(const ChannelTerms *shared, int64_t begin, int64_t end, float *sums) {
  const ChannelTerms terms = *shared;
  memset(sums, 0, (size_t)terms.channels * sizeof *sums);
  for (int64_t top = begin; top < end; top += BAND) {
    int64_t bottom = MIN(top + BAND, end), c = 0;
    for (; c + LANES <= terms.channels; c += LANES) sum_band(&terms, top, bottom, c, LANES, sums);
    if (c < terms.channels) sum_band(&terms, top, bottom, c, terms.channels - c, sums);
  }
}

const ChannelLoops SIMD_TABLE(channel_loops) = {add, sum};
