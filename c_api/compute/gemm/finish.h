// Applying a Tail: the cheap part in registers, and the activation in a second pass over the L1 cache.
#pragma once

#include "compute/elementwise/functions.h"
#include "compute/elementwise/vector_loops.h"
#include "compute/gemm/epilogue.h"

static inline bool leaks(const Tail *tail) { return tail->slopes || tail->activation == UNARY_LEAKY_RELU; }
// One that needs the second pass.
static inline bool has_activation(const Tail *tail) { return tail->activation && !leaks(tail); }

// For up to `left` channels of one row.
SIMD_INLINE Floats v_finish(Floats x, const Tail *tail, int64_t row, int64_t channel, int64_t left) {
  if (tail->scale) x *= v_load_up_to(tail->scale + channel, left);
  if (tail->bias) x += v_load_up_to(tail->bias + channel, left);
  if (tail->residual) x += v_load_up_to(tail->residual + row * tail->residual_stride + channel, left);
  if (tail->clamps) x = v_clamp(x, tail->low, tail->high);
  if (!leaks(tail)) return x;
  return v_leaky_relu(x, tail->slopes ? v_load_up_to(tail->slopes + channel, left) : v_splat(tail->alpha));
}

// The same for `count` vectors of the same channels, in rows `row_step` apart. Only the first `valid` of
// those rows exist.
SIMD_INLINE void v_finish_rows(Floats *x, int count, int64_t valid, const Tail *tail, int64_t row,
                               int64_t row_step, int64_t channel, int64_t left) {
  if (tail->scale || tail->bias) {
    Floats scale = tail->scale ? v_load_up_to(tail->scale + channel, left) : v_splat(1);
    Floats bias = tail->bias ? v_load_up_to(tail->bias + channel, left) : v_splat(-0.0f);
    UNROLL for (int i = 0; i < count; i++) x[i] = v_fma(x[i], scale, bias);
  }
  if (tail->residual) {
    const float *residual = tail->residual + row * tail->residual_stride + channel;
    UNROLL for (int i = 0; i < count; i++) if (i < valid) x[i] +=
        v_load_up_to(residual + i * row_step * tail->residual_stride, left);
  }
  if (tail->clamps) {
    UNROLL for (int i = 0; i < count; i++) x[i] = v_clamp(x[i], tail->low, tail->high);
  }
  if (leaks(tail)) {
    Floats slopes = tail->slopes ? v_load_up_to(tail->slopes + channel, left) : v_splat(tail->alpha);
    UNROLL for (int i = 0; i < count; i++) x[i] = v_leaky_relu(x[i], slopes);
  }
}

// For channels [channel, channel + width) of `count` successive rows.
static inline void activate(const Output *output, int64_t row, int64_t count, int64_t channel,
                            int64_t width) {
  const Tail *tail = &output->tail;
  float *out = output->data + row * output->stride + channel;
  if (width == output->stride) {
    width *= count;
    count = 1;
  }
  for (; count > 0; count--, out += output->stride)
    SIMD_TABLE(element_loops).unary[tail->activation](out, out, width, tail->alpha, 0);
}
