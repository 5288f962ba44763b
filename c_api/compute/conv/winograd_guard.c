// Keeps Winograd's method to where it gives the direct sum's answer. It mixes all 36 pixels of a tile, and
// all nine taps, into each output, and relies on what does not belong there to cancel. That leaves rounding
// errors in proportion to the largest of them, and spreads NaN. So some filters are refused, and some tiles
// are redone.
#include <math.h>
#include <string.h>

#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/winograd.h"
#include "compute/elementwise/channels.h"

enum {
  TAPS = 9,
  // No trained filter has so few different magnitudes, so few bits, or so few weights that are not zero.
  MOST_HAND_MADE_VALUES = 16,
  HAND_MADE_FRACTION_BITS = 8,
  HAND_MADE_SPARSITY = 12,
};

// Its products with the inputs that a tile may hold, whose squares are finite, stay far from overflow.
static const float LARGEST_FILTER_ENERGY = 1e24f;

static bool has_few_values(const float *weights, int64_t count) {
  float seen[MOST_HAND_MADE_VALUES];
  int distinct = 0;
  for (int64_t i = 0; i < count; i++) {
    int at = 0;
    while (at < distinct && seen[at] != fabsf(weights[i])) at++;
    if (at == MOST_HAND_MADE_VALUES) return false;
    if (at == distinct) seen[distinct++] = fabsf(weights[i]);
  }
  return true;
}

static bool is_fixed_point(const float *weights, int64_t count, float typical) {
  float scale = ldexpf(1, HAND_MADE_FRACTION_BITS - ilogbf(typical));
  for (int64_t i = 0; i < count; i++)
    if (weights[i] * scale != truncf(weights[i] * scale)) return false;
  return true;
}

static bool is_sparse(const float *weights, int64_t count) {
  int64_t allowed = count / HAND_MADE_SPARSITY;
  for (int64_t i = 0; i < count && allowed >= 0; i++) allowed -= weights[i] != 0;
  return allowed >= 0;
}

// Programs compare what such a filter makes of a mask with whole numbers, or with zero.
static bool is_hand_made(const WeightsSource *filter, float energy) {
  int64_t count = TAPS * filter->depth * filter->columns;
  const float *weights = filter->data + MIN(0, (TAPS - 1) * filter->matrix_step);
  return has_few_values(weights, count) || is_sparse(weights, count) ||
         is_fixed_point(weights, count, sqrtf(energy) / sqrtf((float)count));
}

// The sum of the squares of one tap's weights, for each input channel.
static void tap_energies(const WeightsSource *filter, int64_t tap, float *energies) {
  const float *weights = filter->data + tap * filter->matrix_step;
  if (filter->column_step == 1) {
    for (int64_t row = 0; row < filter->depth; row++, weights += filter->row_step)
      energies[row] = floats_dot(weights, weights, filter->columns);
    return;
  }
  ChannelTerms squares = {
      .rows = filter->columns, .channels = filter->depth, .first = {weights}, .second = {weights}};
  ISA_PICK(channel_loops)->sum(&squares, 0, squares.rows, energies);
}

typedef struct Profiling {
  const WeightsSource *filter;
  float *energies;  // Scratch, for each input channel.
} Profiling;

// Gives each input channel's share of the filter's energy, and after those 1 if the method suits the filter,
// or 0.
static void profile_filter(void *context, const void *weights, void *into) {
  const Profiling *profiling = context;
  WeightsSource filter = source_within(*profiling->filter, weights);
  int64_t channels = filter.depth;
  float *shares = memset(into, 0, (size_t)(channels + 1) * sizeof(float));
  float total = 0, weakest_tap = INFINITY;
  for (int64_t tap = 0; tap < TAPS; tap++) {
    tap_energies(&filter, tap, profiling->energies);
    floats_accumulate(shares, profiling->energies, channels);
    float energy = floats_sum(profiling->energies, channels);
    total += energy;
    weakest_tap = MIN(weakest_tap, energy);
  }
  bool is_balanced =
      total > 0 && total < LARGEST_FILTER_ENERGY && total <= WINOGRAD_ENERGY_RATIO * weakest_tap;
  if (!is_balanced || is_hand_made(&filter, total)) return;
  floats_with_scalar(BINARY_DIV, shares, shares, total, channels);
  shares[channels] = 1;
}

bool winograd_guard_init(WinogradGuard *guard, const Host *host, const Conv *conv,
                         const WeightsSource *filter) {
  Profiling profiling = {filter, HOST_SCRATCH(host, float, filter->depth)};
  bool *is_inexact = HOST_SCRATCH(host, bool, winograd_tiles(conv));
  if (!profiling.energies || !is_inexact) return false;
  WeightsKey key = {.kind = winograd_guard_init,
                    .parameters = {filter->depth, filter->columns, filter->matrix_step}};
  const float *profile = host_weights(host, &key, filter->depth + 1, profile_filter, &profiling);
  if (!profile) return false;
  memset(is_inexact, 0, (size_t)winograd_tiles(conv) * sizeof *is_inexact);
  *guard = (WinogradGuard){.suits_filter = profile[filter->depth] != 0,
                           .is_reversed = filter->matrix_step < 0,
                           .channel_shares = profile,
                           .is_inexact = is_inexact};
  return true;
}

typedef struct Redoing {
  const Conv *conv;
  const float *input;
  Weights weights;
  const Output *output;
  int64_t *tiles;  // Their indices.
  float *patches;  // For each worker: the pixels of a tile, with zeros for padding.
} Redoing;

static void copy_patch(const Redoing *job, WinogradTile tile, float *patch) {
  const WindowAxis *down = &job->conv->window.axes[HEIGHT_AXIS],
                   *across = &job->conv->window.axes[WIDTH_AXIS];
  int64_t channels = job->conv->group_inputs, top = tile.y - down->padding, left = tile.x - across->padding;
  Interval ys = interval_inside(top, 1, WINOGRAD_INPUT, down->input);
  Interval xs = interval_inside(left, 1, WINOGRAD_INPUT, across->input);
  memset(patch, 0, (size_t)(WINOGRAD_POINTS * channels) * sizeof *patch);
  for (int64_t y = ys.begin; y < ys.end && xs.begin < xs.end; y++) {
    int64_t pixel = (tile.image * down->input + top + y) * across->input + left + xs.begin;
    memcpy(patch + (y * WINOGRAD_INPUT + xs.begin) * channels, job->input + pixel * channels,
           (size_t)((xs.end - xs.begin) * channels) * sizeof *patch);
  }
}

static void redo_tiles(void *context, int64_t begin, int64_t end, int worker) {
  const Redoing *job = context;
  int64_t height = job->conv->window.axes[HEIGHT_AXIS].output,
          width = job->conv->window.axes[WIDTH_AXIS].output;
  int64_t channels = job->conv->group_inputs, line = WINOGRAD_INPUT * channels, taps_line = 3 * channels;
  const Segment lines[] = {{0, 0}, {line, taps_line}, {2 * line, 2 * taps_line}};
  float *patch = job->patches + worker * WINOGRAD_POINTS * channels;
  for (int64_t i = begin; i < end && !work_should_stop(); i++) {
    WinogradTile tile = winograd_tile(job->conv, job->tiles[i]);
    copy_patch(job, tile, patch);
    Product product = {.left = patch,
                       .rows = {{1},
                                {1},
                                {MIN(WINOGRAD_OUTPUT, height - tile.y), line, width},
                                {MIN(WINOGRAD_OUTPUT, width - tile.x), channels, 1}},
                       .segments = {.items = lines, .count = COUNT_OF(lines), .length = taps_line, .step = 1},
                       .weights = job->weights,
                       .output = output_at(job->output, (tile.image * height + tile.y) * width + tile.x, 0)};
    product_run(&product, 1);
  }
}

bool winograd_redo_inexact(const WinogradGuard *guard, const Host *host, const Conv *conv, const float *input,
                           const Weights *taps, const Output *output) {
  int64_t tiles = winograd_tiles(conv), count = 0;
  if (LIKELY(!memchr(guard->is_inexact, true, (size_t)tiles))) return true;
  Redoing job = {.conv = conv,
                 .input = input,
                 .weights = *taps,
                 .output = output,
                 .tiles = HOST_SCRATCH(host, int64_t, tiles),
                 .patches = HOST_SCRATCH(host, float, conv->group_inputs * WINOGRAD_POINTS * host->threads)};
  if (!job.tiles || !job.patches) return false;
  for (int64_t tile = 0; tile < tiles; tile++)
    if (guard->is_inexact[tile]) job.tiles[count++] = tile;
  parallel_for(host->threads, count, (double)(taps->depth * taps->columns), redo_tiles, &job);
  return true;
}
