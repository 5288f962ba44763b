// Applying a Tail: the cheap part in registers, and the activation in a second pass over the L1 cache.
#pragma once

#include "compute/simd/vector.h"
#include "compute/tail.h"
#include "compute/vector_loops.h"

// For up to `left` channels of one row.
SIMD_INLINE Floats v_finish(Floats x, const Tail *tail, int64_t row, int64_t channel, int64_t left) {
  if (tail->scale) x *= v_load_up_to(tail->scale + channel, left);
  if (tail->bias) x += v_load_up_to(tail->bias + channel, left);
  if (tail->residual) x += v_load_up_to(tail->residual + row * tail->residual_stride + channel, left);
  return tail->clamps ? v_clamp(x, tail->low, tail->high) : x;
}

// The same for `count` whole vectors of the same channels, in rows `row_step` apart. Only the first `valid`
// of those rows exist.
SIMD_INLINE void v_finish_rows(Floats *x, int count, int64_t valid, const Tail *tail, int64_t row,
                               int64_t row_step, int64_t channel) {
  if (tail->scale) {
    Floats scale = v_load(tail->scale + channel);
    UNROLL for (int i = 0; i < count; i++) x[i] *= scale;
  }
  if (tail->bias) {
    Floats bias = v_load(tail->bias + channel);
    UNROLL for (int i = 0; i < count; i++) x[i] += bias;
  }
  if (tail->residual) {
    const float *residual = tail->residual + row * tail->residual_stride + channel;
    UNROLL for (int i = 0; i < count; i++) if (i < valid) x[i] +=
        v_load(residual + i * row_step * tail->residual_stride);
  }
  if (tail->clamps) {
    UNROLL for (int i = 0; i < count; i++) x[i] = v_clamp(x[i], tail->low, tail->high);
  }
}

static inline bool has_activation(const Tail *tail) { return tail->activation || tail->slopes; }

// For channels [channel, channel + width) of `count` successive rows.
static inline void activate(const Output *output, int64_t row, int64_t count, int64_t channel,
                            int64_t width) {
  const Tail *tail = &output->tail;
  const ElementLoops *loops = &SIMD_TABLE(element_loops);
  float *out = output->data + row * output->stride + channel;
  if (!tail->slopes && width == output->stride) {
    width *= count;
    count = 1;
  }
  for (; count > 0; count--, out += output->stride) {
    if (tail->slopes)
      loops->binary[BINARY_PRELU][VECTOR_VECTOR](out, out, tail->slopes + channel, width);
    else
      loops->unary[tail->activation](out, out, width, tail->alpha, 0);
  }
}
