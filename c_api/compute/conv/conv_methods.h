// The special algorithms that conv.c chooses among.
#pragma once

#include "compute/conv/conv.h"
#include "compute/gemm/product.h"
#include "compute/simd/isa.h"

// At stride one, the gradient is a convolution with the reversed filter.
static inline Conv reversed_conv(const Conv *conv) {
  Conv reversed = {conv->window, conv->groups, conv->group_outputs, conv->group_inputs};
  for (WindowAxis *axis = reversed.window.axes; axis < reversed.window.axes + WINDOW_AXES; axis++) {
    SWAP(axis->input, axis->output);
    axis->padding = (axis->taps - 1) * axis->dilation - axis->padding;
  }
  return reversed;
}

// A convolution of one group as a product that lacks only its output. Its rows are images, planes, lines and
// pixels.
MUST_USE bool conv_as_product(const Host *host, const Conv *conv, const float *input, Product *product);

// For the methods that skip padding. The first tells whether the second is needed, which sets to NaN the
// outputs in which padding meets a weight that is not finite. The third does the same for the filter's
// gradient.
bool padding_may_give_nan(Scalar scalar, const Conv *conv, const void *filter);
void multiply_padding_by_filter(Scalar scalar, const Conv *conv, const void *filter, void *out,
                                int64_t stride);
void multiply_padding_by_gradient(Scalar scalar, const Conv *conv, const void *gradient,
                                  void *filter_gradient);

// Energy is a sum of squares. A tile may have so many times that of its weakest window, and a filter that of
// its weakest tap. It is 4 and 9 where all is even, so rounding errors grow about thirtyfold at worst.
enum { WINOGRAD_ENERGY_RATIO = 4096 };

typedef struct WinogradGuard {
  bool suits_filter;
  const float *channel_shares;  // What each input channel counts for in a tile's energy.
  bool *is_inexact;             // For each tile. The method sets it.
} WinogradGuard;

// The filter is nine adjacent taps, in either order, each a matrix or its transpose. Its data is the host's.
MUST_USE bool winograd_guard_init(WinogradGuard *guard, const Host *host, const Conv *conv,
                                  const WeightsSource *filter);
// Makes the inexact tiles again by the direct sum, for which it reads the filter as it was given.
MUST_USE bool winograd_redo_inexact(const WinogradGuard *guard, const Host *host, const Conv *conv,
                                    const float *input, const WeightsSource *filter, const Output *output);

// Winograd's F(4x4, 3x3), for a filter that it suits.
bool winograd_pays(const Conv *conv, bool constant_filter);
MUST_USE bool winograd_forward(const Host *host, const Conv *conv, const float *input,
                               const WeightsSource *filter, const WinogradGuard *guard, const Output *output);

// The same for a large filter, whose columns are adjacent, and few tiles.
bool winograd_few_pays(const Conv *conv);
MUST_USE bool winograd_few_forward(const Host *host, const Conv *conv, const float *input,
                                   const WeightsSource *filter, const WinogradGuard *guard,
                                   const Output *output);

enum { WINOGRAD_GROUP = 4, WIDEST_VECTOR = 16 };
enum { WINOGRAD_OUTPUT = 4, WINOGRAD_INPUT = 6, WINOGRAD_POINTS = WINOGRAD_INPUT * WINOGRAD_INPUT };

typedef struct WinogradTile {
  int64_t image, y, x;  // Of its first output.
} WinogradTile;
int64_t winograd_tiles(const Conv *conv);
WinogradTile winograd_tile(const Conv *conv, int64_t index);
// Transforms the points of channels [channel, channel + count) into the tile's outputs.
void winograd_store(const Conv *conv, WinogradTile tile, const float *points, int64_t point_step,
                    const Output *output, int64_t channel, int64_t count);

// In each, the transformed values of successive points are `point_step` floats apart.
typedef struct WinogradLoops {
  // `count` floats, a whole number of vectors, of each of the nine taps.
  void (*filter)(float *points, int64_t point_step, const float *taps, int64_t tap_step, int64_t count);
  // The 6x6 pixels from (y, x) on, which may lie outside the image. Fills whole vectors. False if the tile's
  // energy is not finite, or too uneven.
  bool (*input)(float *points, int64_t point_step, const float *image, const Window *window, int64_t channels,
                const float *channel_shares, int64_t y, int64_t x);
  // Channels [channel, channel + count) of the `height` by `width` pixels from `pixel` on.
  void (*output)(const float *points, int64_t point_step, const Output *output, int64_t pixel,
                 int64_t line_step, int64_t height, int64_t width, int64_t channel, int64_t count);
  // One vector of outputs for a group of tiles, as [point][tile][lane], from the layouts of winograd_few.c.
  // Each input of each row of points fetches `ahead_step` bytes from `ahead` on. NULL where registers are too
  // few.
  void (*multiply_group)(float *sums, const float *points, const float *taps, int64_t depth, uintptr_t ahead,
                         int64_t ahead_step);
} WinogradLoops;
ISA_DECLARE(WinogradLoops, winograd_loops);

// For one input a group, and no depth axis.
MUST_USE bool depthwise_forward(const Host *host, const Conv *conv, const float *input, const float *filter,
                                const Output *output);
// These three also need one output a group. The first stays on the calling thread.
void depthwise_lines(const Window *window, int64_t channels, const float *input, const float *filter,
                     const Output *output, bool fetches_ahead);
MUST_USE bool depthwise_backward(const Host *host, const Conv *conv, const float *gradient,
                                 const float *filter, const Output *output);
MUST_USE bool depthwise_filter_gradient(const Host *host, const Conv *conv, const float *input,
                                        const float *gradient, float *filter_gradient);

// One line of a depthwise convolution's output.
typedef struct DepthwiseLine {
  const float *input, *filter;                 // At the first line of taps that falls on the input.
  int64_t tap_lines, input_step, filter_step;  // How many do, and the floats from one to the next.
  int64_t channels;
  WindowAxis axis;
  const Output *output;
  int64_t first_pixel;
  bool fetches_ahead;
} DepthwiseLine;

typedef struct DepthwiseLoops {
  void (*forward)(const DepthwiseLine *lines, int count);  // Successive ones.
  void (*backward)(const DepthwiseLine *line);  // From a line of the axis's outputs to one of its inputs.
  // total[c] += a[i * a_step + c] * b[i * channels + c], for i in [0, count).
  void (*add_products)(float *total, const float *a, int64_t a_step, const float *b, int64_t count,
                       int64_t channels);
} DepthwiseLoops;
ISA_DECLARE(DepthwiseLoops, depthwise_loops);
