// Applying an epilogue: the cheap part in registers, and the rest in a second pass over the L1 cache.
#pragma once

#include "compute/elementwise/functions.h"
#include "compute/elementwise/vector_loops.h"
#include "compute/gemm/epilogue.h"

// For up to `left` channels of one row.
SIMD_INLINE Floats v_finish(Floats x, const Epilogue *epilogue, int64_t row, int64_t channel, int64_t left) {
  if (epilogue->shift) x += v_load_up_to(epilogue->shift + channel, left);
  if (epilogue->scale) x *= v_load_up_to(epilogue->scale + channel, left);
  if (epilogue->bias) x += v_load_up_to(epilogue->bias + channel, left);
  if (epilogue->residual)
    x += v_load_up_to(epilogue->residual + row * epilogue->residual_stride + channel, left);
  if (epilogue->clamps) x = v_clamp(x, epilogue->low, epilogue->high);
  return epilogue->slopes ? v_leaky_relu(x, v_load_up_to(epilogue->slopes + channel, left)) : x;
}

// The same for `count` vectors of the same channels, in rows `row_step` apart. Only the first `valid` of
// those rows exist.
SIMD_INLINE void v_finish_rows(Floats *x, int count, int64_t valid, const Epilogue *epilogue, int64_t row,
                               int64_t row_step, int64_t channel, int64_t left) {
  if (epilogue->shift) {
    Floats shift = v_load_up_to(epilogue->shift + channel, left);
    UNROLL for (int i = 0; i < count; i++) x[i] += shift;
  }
  if (epilogue->scale || epilogue->bias) {
    Floats scale = epilogue->scale ? v_load_up_to(epilogue->scale + channel, left) : v_splat(1);
    Floats bias = epilogue->bias ? v_load_up_to(epilogue->bias + channel, left) : v_splat(-0.0f);
    UNROLL for (int i = 0; i < count; i++) x[i] = v_fma(x[i], scale, bias);
  }
  if (epilogue->residual) {
    const float *residual = epilogue->residual + row * epilogue->residual_stride + channel;
    UNROLL for (int i = 0; i < count; i++) if (i < valid) x[i] +=
        v_load_up_to(residual + i * row_step * epilogue->residual_stride, left);
  }
  if (epilogue->clamps) {
    UNROLL for (int i = 0; i < count; i++) x[i] = v_clamp(x[i], epilogue->low, epilogue->high);
  }
  if (epilogue->slopes) {
    Floats slopes = v_load_up_to(epilogue->slopes + channel, left);
    UNROLL for (int i = 0; i < count; i++) x[i] = v_leaky_relu(x[i], slopes);
  }
}

// For channels [channel, channel + width) of `count` successive rows.
static inline void run_second_pass(const Output *output, int64_t row, int64_t count, int64_t channel,
                                   int64_t width) {
  const Epilogue *epilogue = &output->epilogue;
  float *out = output->data + row * output->stride + channel;
  UnaryLoop activate = SIMD_TABLE(element_loops).unary[epilogue->activation];
  int64_t joined = width == output->stride ? count : 1;
  for (int64_t i = 0; epilogue->activation && i < count; i += joined)
    activate(out + i * output->stride, out + i * output->stride, joined * width, 0, 0);
  if (!epilogue->mapping) return;
  GridPart part = {epilogue->first_row + row, count, epilogue->first_channel + channel, width};
  mapping_apply(epilogue->mapping, part, out, output->stride);
}
