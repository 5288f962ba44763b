// Winograd's F(4x4, 3x3). conv.c calls the first part, and the rest is shared by the method's own files.
#pragma once

#include "compute/conv/conv.h"
#include "compute/gemm/product.h"
#include "compute/simd/isa.h"

// Energy is a sum of squares. A tile may have so many times that of its weakest window, and a filter that of
// its weakest tap. It is 4 and 9 where all is even, so rounding errors grow about thirtyfold at worst.
enum { WINOGRAD_ENERGY_RATIO = 4096 };

typedef struct WinogradGuard {
  bool suits_filter, is_reversed;  // The second says that the taps run backwards.
  const float *channel_shares;     // What each input channel counts for in a tile's energy.
  bool *is_inexact;                // For each tile. The method sets it.
} WinogradGuard;

bool winograd_pays(const Conv *conv, bool constant_filter);
// The filter is nine adjacent taps, in either order, each a matrix or its transpose. Its data is the host's.
MUST_USE bool winograd_guard_init(WinogradGuard *guard, const Host *host, const Conv *conv,
                                  const WeightsSource *filter);
// For a filter that it suits. The taps are PACKED_PANELS, as the direct sum takes them.
MUST_USE bool winograd_forward(const Host *host, const Conv *conv, const float *input, const Weights *taps,
                               const WinogradGuard *guard, const Output *output);
// Makes the inexact tiles again by the direct sum.
MUST_USE bool winograd_redo_inexact(const WinogradGuard *guard, const Host *host, const Conv *conv,
                                    const float *input, const Weights *taps, const Output *output);

// --- Within the method ---

enum { WINOGRAD_OUTPUT = 4, WINOGRAD_INPUT = 6, WINOGRAD_POINTS = WINOGRAD_INPUT * WINOGRAD_INPUT };

enum { WINOGRAD_SMALL_FILTER = 128 * 128 };  // Inputs times outputs.

typedef struct WinogradTile {
  int64_t image, y, x;  // Of its first output.
} WinogradTile;
int64_t winograd_tiles(const Conv *conv);
WinogradTile winograd_tile(const Conv *conv, int64_t index);

// One product for each point, of a block of tiles by one panel of the filter.
typedef struct PointProducts {
  Strip *strip;  // Its rows are the tiles, at the first point.
  Output sums;
  int64_t width;                 // Of the panel, in whole vectors.
  int64_t input_step, sum_step;  // From one point to the next.
} PointProducts;

// Packed as a filter of 36 taps would be, or NULL without memory.
const float *winograd_transform_filter(const Host *host, const Weights *taps, WeightsLayout layout,
                                       bool is_reversed);
// Needs no transformed filter.
void winograd_multiply_taps(const PointProducts *products, const Weights *taps, int64_t panel);

// The same rows of each of the nine taps: `count` floats, which is a whole number of vectors.
typedef struct TapRows {
  const float *data;
  int64_t tap_step, count;
} TapRows;

// In each, the transformed values of successive points are `point_step` floats apart.
typedef struct WinogradLoops {
  // Each gives one row of six points.
  void (*filter[WINOGRAD_INPUT])(float *points, int64_t point_step, const TapRows *taps);
  // The 6x6 pixels from (y, x) on, which may lie outside the image. Fills whole vectors. False if the tile's
  // energy is not finite, or too uneven.
  bool (*input)(float *points, int64_t point_step, const float *image, const Window *window, int64_t channels,
                const float *channel_shares, int64_t y, int64_t x);
  // Channels [channel, channel + count) of the `height` by `width` pixels from `pixel` on.
  void (*output)(const float *points, int64_t point_step, const Output *output, int64_t pixel,
                 int64_t line_step, int64_t height, int64_t width, int64_t channel, int64_t count);
} WinogradLoops;
ISA_DECLARE(WinogradLoops, winograd_loops);
