// What the int8 and the half tiles share. They sum one panel of a strip in the L1 cache, as
// [row][PANEL_WIDTH] totals, a chunk of the depth at a time. The totals then go through the epilogue.
#pragma once

#include "compute/gemm/finish.h"
#include "compute/narrow/tiles.h"

enum { PANEL_VECTORS = REGISTERS / 8, PANEL_WIDTH = PANEL_VECTORS * LANES, CACHE_LINE = 64 };

// A strip is cut into tiles of nearly equal height, since a short one is slow. The first rows have one more.
typedef struct Tiling {
  int count, height, rows_in_taller;
} Tiling;

SIMD_INLINE Tiling tiling_of(const NarrowStrip *strip) {
  int count = (strip->count + TILE_ROWS - 1) / TILE_ROWS, height = strip->count / count;
  return (Tiling){count, height, strip->count % count * (height + 1)};
}

// Memory that the tiles of a chunk fetch while they work.
typedef struct Lookahead {
  uintptr_t weights;  // Those that come next, so many lines at a time.
  int64_t lines;
  const Output *output;  // Set for the last chunk.
  const int64_t *output_rows;
  int64_t column;
} Lookahead;

SIMD_INLINE void fetch_weights(Lookahead *ahead) {
  for (int64_t i = 0; i < ahead->lines; i++) fetch_address(ahead->weights + (uintptr_t)i * CACHE_LINE);
  ahead->weights += (uintptr_t)ahead->lines * CACHE_LINE;
}

// A tile of few rows does little but wait for its weights, so it fetches them at the rate that it reads them.
enum { FEW_ROWS = 3, STREAMING_DISTANCE = 4096 };
SIMD_INLINE void stream_ahead(const void *weights, int size) {
  UNROLL for (int i = 0; i < size; i += CACHE_LINE)
      fetch_address((uintptr_t)weights + STREAMING_DISTANCE + (uintptr_t)i);
}

SIMD_INLINE void fetch_outputs(const Lookahead *ahead, int row, int rows) {
  const Output *output = ahead->output;
  for (int r = row; output && r < row + rows; r++) {
    const Epilogue *epilogue = &output->epilogue;
    fetch_floats(output->data + ahead->output_rows[r] * output->stride + ahead->column, PANEL_WIDTH);
    if (epilogue->residual)
      fetch_floats(epilogue->residual + ahead->output_rows[r] * epilogue->residual_stride + ahead->column,
                   PANEL_WIDTH);
  }
}

SIMD_INLINE void store_totals(const NarrowStrip *strip, const float *totals, const Output *output,
                              int64_t column, int64_t width) {
  const Output own = *output;
  for (int r = 0; r < strip->count; r++, totals += PANEL_WIDTH) {
    int64_t row = strip->output_rows[r];
    UNROLL for (int64_t i = 0; i < PANEL_WIDTH; i += LANES) {
      if (i >= width) break;
      Floats x = v_finish(v_load(totals + i), &own.epilogue, row, column + i, width - i);
      v_store_up_to(own.data + row * own.stride + column + i, x, width - i);
    }
  }
}

typedef void (*SumPanel)(const NarrowStrip *strip, const NarrowProduct *product, int64_t column,
                         float *totals);

// The totals leave the stack before the second pass, which needs most of what a kernel may take.
__attribute__((noinline)) static void store_panels(SumPanel sum, const NarrowStrip *strip,
                                                   const NarrowProduct *product, int64_t begin, int64_t end) {
  _Alignas(Floats) float totals[TALLEST_STRIP * PANEL_WIDTH];
  const Output *output = &product->output;
  for (int64_t column = begin; column < end; column += PANEL_WIDTH) {
    if (strip->num_taps)
      sum(strip, product, column, totals);
    else
      memset(totals, 0, sizeof totals);
    if (end - column >= PANEL_WIDTH)
      store_totals(strip, totals, output, column, PANEL_WIDTH);
    else
      store_totals(strip, totals, output, column, end - column);
  }
}

SIMD_INLINE void multiply_panels(SumPanel sum, const NarrowStrip *strip, const NarrowProduct *product,
                                 int64_t begin, int64_t end) {
  store_panels(sum, strip, product, begin, end);
  const Output *output = &product->output;
  const int64_t *rows = strip->output_rows;
  int run = rows[strip->count - 1] - rows[0] == strip->count - 1 ? strip->count : 1;
  for (int r = 0; has_second_pass(&output->epilogue) && r < strip->count; r += run)
    run_second_pass(output, rows[r], run, begin, end - begin);
}
