// Pooling, with a vector across channels.
#include <float.h>
#include <math.h>

#include "compute/conv/pooling.h"
#include "compute/elementwise/vector_math.h"
#include "compute/simd/vector.h"

enum { MOST_VECTORS = 4 };

// The inputs under one window, in floats.
typedef struct Patch {
  int64_t first, planes, lines, pixels;
  int64_t plane_step, line_step, pixel_step;
} Patch;

#define EACH_INPUT(at, patch, channel)                                                           \
  for (int64_t z_ = 0, plane_ = (patch)->first + (channel); z_ < (patch)->planes;                \
       z_++, plane_ += (patch)->plane_step)                                                      \
    for (int64_t y_ = 0, line_ = plane_; y_ < (patch)->lines; y_++, line_ += (patch)->line_step) \
      for (int64_t x_ = 0, at = line_; x_ < (patch)->pixels; x_++, (at) += (patch)->pixel_step)

// The patch of a whole line of inputs.
static Patch line_patch(const Pooling *pooling, int64_t index) {
  const Window *window = &pooling->window;
  const WindowAxis *d = &window->axes[0], *h = &window->axes[1], *w = &window->axes[2];
  Line line = window_line(window, index);
  Interval zs = axis_taps_inside(d, line.z), ys = axis_taps_inside(h, line.y);
  int64_t channels = pooling->channels;
  return (Patch){window_input_line(window, line, zs.begin, ys.begin) * channels,
                 zs.end - zs.begin,
                 ys.end - ys.begin,
                 w->input,
                 h->input * w->input * channels,
                 w->input * channels,
                 channels};
}

SIMD_INLINE Patch pixel_patch(Patch patch, const WindowAxis *axis, int64_t x) {
  int64_t start = x * axis->stride - axis->padding, first = MAX(start, 0);
  patch.first += first * patch.pixel_step;
  patch.pixels = MIN(start + axis->taps, axis->input) - first;
  return patch;
}

SIMD_INLINE float patch_size(const Patch *patch) {
  return (float)(patch->planes * patch->lines * patch->pixels);
}

SIMD_INLINE Floats combine(PoolKind kind, Floats total, Floats x) {
  if (kind == POOL_MAX) return v_at_least(total, x);
  return kind == POOL_IEEE_MAX ? v_max(total, x) : total + x;
}

SIMD_INLINE void pool_vectors(PoolKind kind, const Patch *patch, const float *input, float *out,
                              int64_t channel, int vectors, int64_t left) {
  Floats totals[MOST_VECTORS];
  float first = kind == POOL_MAX ? -FLT_MAX : kind == POOL_IEEE_MAX ? -INFINITY : 0;
  UNROLL for (int v = 0; v < vectors; v++) totals[v] = v_splat(first);
  EACH_INPUT(at, patch, channel) {
    UNROLL for (int v = 0; v < vectors; v++) {
      Floats x = v_load_up_to(input + at + v * LANES, left);
      totals[v] = combine(kind, totals[v], x);
    }
  }
  UNROLL for (int v = 0; v < vectors; v++) v_store_up_to(
      out + channel + v * LANES, kind == POOL_AVERAGE ? totals[v] / patch_size(patch) : totals[v], left);
}

SIMD_INLINE void pool_line(PoolKind kind, const Pooling *pooling, int64_t line, const float *input,
                           float *out) {
  const WindowAxis axis = pooling->window.axes[WIDTH_AXIS];
  const Patch whole = line_patch(pooling, line);
  int64_t channels = pooling->channels;
  out += line * axis.output * channels;
  for (int64_t x = 0; x < axis.output; x++, out += channels) {
    Patch patch = pixel_patch(whole, &axis, x);
    int64_t c = 0;
    for (; c + MOST_VECTORS * LANES <= channels; c += MOST_VECTORS * LANES)
      pool_vectors(kind, &patch, input, out, c, MOST_VECTORS, LANES);
    for (; c + 2 * LANES <= channels; c += 2 * LANES) pool_vectors(kind, &patch, input, out, c, 2, LANES);
    for (; c < channels; c += LANES) pool_vectors(kind, &patch, input, out, c, 1, channels - c);
    if (UNLIKELY(pooling->counts_padding) &&
        patch.planes * patch.lines * patch.pixels < window_taps(&pooling->window))
      floats_unary(UNARY_RELU, out, out, channels);
  }
}

static void forward(const Pooling *pooling, int64_t line, const float *input, float *output) {
  if (pooling->kind == POOL_MAX)
    pool_line(POOL_MAX, pooling, line, input, output);
  else if (pooling->kind == POOL_AVERAGE)
    pool_line(POOL_AVERAGE, pooling, line, input, output);
  else if (pooling->kind == POOL_IEEE_MAX)
    pool_line(POOL_IEEE_MAX, pooling, line, input, output);
  else
    pool_line(POOL_SUM, pooling, line, input, output);
}

SIMD_INLINE void add_to(float *total, Floats x, int64_t left) {
  v_store_up_to(total, v_load_up_to(total, left) + x, left);
}

SIMD_INLINE void route_to_largest(const Patch *patch, const float *input, Floats gradient, float *result,
                                  int64_t channel, int64_t left) {
  Floats best = v_load_up_to(input + patch->first + channel, left);
  Ints chosen = {0};
  int32_t tap = 0;
  EACH_INPUT(at, patch, channel) {
    Floats x = v_load_up_to(input + at, left);
    Ints larger = x > best;
    best = v_at_least(best, x);
    chosen = (larger & tap++) | (~larger & chosen);
  }
  tap = 0;
  EACH_INPUT(at, patch, channel) add_to(result + at, (Floats)((chosen == tap++) & (Ints)gradient), left);
}

static void backward(const Pooling *pooling, int64_t line, const float *input, const float *gradient,
                     float *result) {
  const WindowAxis axis = pooling->window.axes[WIDTH_AXIS];
  const Patch whole = line_patch(pooling, line);
  int64_t channels = pooling->channels;
  gradient += line * axis.output * channels;
  for (int64_t x = 0; x < axis.output; x++, gradient += channels) {
    Patch patch = pixel_patch(whole, &axis, x);
    for (int64_t c = 0; c < channels; c += LANES) {
      Floats g = v_load_up_to(gradient + c, channels - c);
      if (pooling->kind == POOL_MAX) {
        route_to_largest(&patch, input, g, result, c, channels - c);
      } else {
        g /= patch_size(&patch);
        EACH_INPUT(at, &patch, c) add_to(result + at, g, channels - c);
      }
    }
  }
}

const PoolingLoops SIMD_TABLE(pooling_loops) = {forward, backward};
