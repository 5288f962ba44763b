// 3x3 convolution in tiles of 4x4 outputs, which take 36 multiplications a channel pair instead of 144. Tiles
// and filter are transformed to 36 points, each point is a matrix product, and the products transform back.
#include <string.h>

#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/winograd.h"

enum {
  // A filter that is not constant is checked and packed in each run, so it must serve enough tiles.
  FEWEST_TILES_FOR_ONE_USE = 64,
  // Smaller convolutions keep the direct sum's slightly better rounding.
  FEWEST_MULTIPLICATIONS = 1 << 21,
  TRANSFORM_STEPS = 220,  // What a vector of one tile costs to transform either way, in multiplications.
  FILTER_STEPS = 140,     // The same for a vector of the filter.
  FEWEST_TILES_FOR_WHOLE_FILTER = 96,
  LARGEST_WHOLE_FILTER = 256 * 256,
  FEWEST_TILES_FOR_SMALL_FILTER = 12,
  CACHE_LINE_FLOATS = 16,
};

static int64_t tiles_along(const Conv *conv, int axis) {
  return ceil_div(conv->window.axes[axis].output, WINOGRAD_OUTPUT);
}

int64_t winograd_tiles(const Conv *conv) {
  return conv->window.batch * tiles_along(conv, HEIGHT_AXIS) * tiles_along(conv, WIDTH_AXIS);
}

WinogradTile winograd_tile(const Conv *conv, int64_t index) {
  int64_t across = tiles_along(conv, WIDTH_AXIS), down = tiles_along(conv, HEIGHT_AXIS),
          line = index / across;
  return (WinogradTile){line / down, line % down * WINOGRAD_OUTPUT, index % across * WINOGRAD_OUTPUT};
}

static bool has_winograd_form(const Conv *conv) {
  const WindowAxis *axes = conv->window.axes;
  for (int axis = HEIGHT_AXIS; axis <= WIDTH_AXIS; axis++)
    if (axes[axis].taps != 3 || axes[axis].stride != 1 || axes[axis].dilation != 1) return false;
  return conv->groups == 1 && memcmp(&axes[DEPTH_AXIS], &UNIT_AXIS, sizeof *axes) == 0;
}

bool winograd_pays(const Conv *conv, bool constant_filter) {
  if (!has_winograd_form(conv)) return false;
  int lanes = ISA_PICK(product_loops)->lanes;
  double tiles = (double)winograd_tiles(conv);
  double inputs = (double)conv->group_inputs, input_vectors = (double)ceil_div(conv->group_inputs, lanes);
  double output_vectors = (double)ceil_div(conv->group_outputs, lanes);
  double taps = 9 * (double)(conv->window.batch * window_outputs(&conv->window)) * inputs;
  double steps = tiles * (WINOGRAD_POINTS * (inputs + 4) * output_vectors +
                          TRANSFORM_STEPS * (input_vectors + output_vectors)) +
                 FILTER_STEPS * inputs * output_vectors;
  return (constant_filter || tiles >= FEWEST_TILES_FOR_ONE_USE) &&
         taps * (double)conv->group_outputs >= FEWEST_MULTIPLICATIONS &&
         steps < 0.75 * taps * output_vectors &&
         best_layout(0, conv->group_outputs, 3 * conv->group_inputs, conv->group_inputs) != PLAIN_COLUMNS;
}

typedef struct Job {
  const Conv *conv;
  const float *input;
  const Weights *taps;
  const float *filter;  // Transformed, or NULL if that is done as it is used.
  WeightsLayout layout;
  const Output *output;
  const ProductLoops *products;
  const WinogradLoops *transforms;
  int64_t tiles_down, tiles_across, tiles, blocks, panels;
  // A block of tiles is [point][tile][channel], first for all inputs and then for one panel of outputs.
  int64_t tile_inputs, point_inputs, tile_outputs, point_outputs;
  float *inputs, *outputs;  // For each worker; but if threads share each block, there is one of `inputs`.
  Interval shared_block;
  const WinogradGuard *guard;
} Job;

static void next_tile(const Job *job, WinogradTile *tile) {
  tile->x += WINOGRAD_OUTPUT;
  if (tile->x < job->tiles_across * WINOGRAD_OUTPUT) return;
  tile->x = 0;
  tile->y += WINOGRAD_OUTPUT;
  if (tile->y < job->tiles_down * WINOGRAD_OUTPUT) return;
  tile->y = 0;
  tile->image++;
}

static Interval block_at(const Job *job, int64_t block) {
  int64_t size = job->tiles / job->blocks, larger = job->tiles % job->blocks,
          begin = block * size + MIN(block, larger);
  return (Interval){begin, begin + size + (block < larger)};
}

static void transform_tiles(const Job *job, Interval tiles, float *points) {
  const Window *window = &job->conv->window;
  int64_t channels = job->conv->group_inputs;
  WinogradTile tile = winograd_tile(job->conv, tiles.begin);
  for (int64_t i = tiles.begin; i < tiles.end; i++, next_tile(job, &tile), points += job->tile_inputs) {
    bool is_exact = job->transforms->input(
        points, job->point_inputs, job->input + tile.image * window_inputs(window) * channels, window,
        channels, job->guard->channel_shares, tile.y - window->axes[HEIGHT_AXIS].padding,
        tile.x - window->axes[WIDTH_AXIS].padding);
    if (UNLIKELY(!is_exact)) job->guard->is_inexact[i] = true;
  }
}

static void multiply_points(const Job *job, const PointProducts *products, int64_t column) {
  const ProductLoops *loops = job->products;
  int64_t channels = job->conv->group_inputs;
  Segment segment;
  Strip *strip = products->strip;
  strip->segments = (Segments){&segment, 1, channels, 1};
  strip->ahead_step = MIN(
      64, ceil_div(loops->panel_width * (int64_t)sizeof(float), ceil_div(strip->count, loops->tile_rows)));
  Weights weights = {.layout = job->layout,
                     .data = job->filter + column * WINOGRAD_POINTS * channels,
                     .depth = WINOGRAD_POINTS * channels,
                     .columns = products->width};
  Output sums = products->sums;
  for (int64_t point = 0; point < WINOGRAD_POINTS; point++, sums.data += products->sum_step) {
    segment = (Segment){point * products->input_step, point * channels};
    strip->ahead =
        (uintptr_t)weights.data + (uintptr_t)((point + 1) * channels * weights.columns) * sizeof(float);
    loops->multiply(strip, &weights, 0, weights.columns, &sums);
  }
}

static void store_tiles(const Job *job, Interval tiles, const float *points, int64_t column, int64_t count) {
  const WindowAxis *axes = job->conv->window.axes;
  int64_t height = axes[HEIGHT_AXIS].output, width = axes[WIDTH_AXIS].output;
  WinogradTile tile = winograd_tile(job->conv, tiles.begin);
  for (int64_t i = tiles.begin; i < tiles.end; i++, next_tile(job, &tile), points += job->tile_outputs)
    job->transforms->output(
        points, job->point_outputs, job->output, (tile.image * height + tile.y) * width + tile.x, width,
        MIN(WINOGRAD_OUTPUT, height - tile.y), MIN(WINOGRAD_OUTPUT, width - tile.x), column, count);
}

static void finish_panels(const Job *job, Interval tiles, const float *inputs, Interval panels, int worker) {
  int64_t columns = job->conv->group_outputs;
  Strip strip = {(int)(tiles.end - tiles.begin)};
  for (int i = 0; i < strip.count; i++) {
    strip.rows[i] = inputs + i * job->tile_inputs;
    strip.output_rows[i] = i;
  }
  PointProducts products = {
      .strip = &strip,
      .sums = {job->outputs + worker * WINOGRAD_POINTS * job->point_outputs, job->tile_outputs},
      .input_step = job->point_inputs,
      .sum_step = job->point_outputs};
  for (int64_t panel = panels.begin; panel < panels.end && !work_should_stop(); panel++) {
    int64_t column = panel_start(job->products, columns, panel);
    int64_t count = panel_start(job->products, columns, panel + 1) - column;
    products.width = round_up(count, job->products->lanes >> (job->layout == PACKED_PAIRS));
    if (job->filter)
      multiply_points(job, &products, column);
    else
      winograd_multiply_taps(&products, job->taps, panel);
    store_tiles(job, tiles, products.sums.data, column, count);
  }
}

static void run_blocks(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  float *inputs = job->inputs + worker * WINOGRAD_POINTS * job->point_inputs;
  for (int64_t block = begin; block < end && !work_should_stop(); block++) {
    transform_tiles(job, block_at(job, block), inputs);
    finish_panels(job, block_at(job, block), inputs, (Interval){0, job->panels}, worker);
  }
}

static void transform_shared(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  int64_t first = job->shared_block.begin;
  transform_tiles(job, (Interval){first + begin, first + end}, job->inputs + begin * job->tile_inputs);
}

static void finish_shared(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  finish_panels(job, job->shared_block, job->inputs, (Interval){begin, end}, worker);
}

// An odd number of cache lines, so that the points fall in different sets of the cache.
static int64_t point_step(int64_t floats) {
  return (ceil_div(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

static bool transforms_whole_filter(const Job *job) {
  int64_t size = job->conv->group_inputs * job->conv->group_outputs;
  if (job->layout != PACKED_PANELS) return true;
  if (size <= WINOGRAD_SMALL_FILTER) return job->tiles >= FEWEST_TILES_FOR_SMALL_FILTER;
  return size <= LARGEST_WHOLE_FILTER && job->tiles >= FEWEST_TILES_FOR_WHOLE_FILTER;
}

static void choose_blocks(Job *job, int threads, bool shares_blocks) {
  const ProductLoops *loops = job->products;
  int64_t columns = job->conv->group_outputs;
  if (!shares_blocks)
    job->blocks = MIN(job->tiles, round_up(MAX(job->blocks, job->tiles / STRIP_ROWS), threads));
  int64_t block_tiles = ceil_div(job->tiles, job->blocks);
  job->tile_inputs = round_up(job->conv->group_inputs, loops->lanes);
  job->tile_outputs = MIN(round_up(columns, loops->lanes), loops->panel_width + loops->lanes);
  if (columns % loops->panel_width == 0) job->tile_outputs = loops->panel_width;
  job->point_inputs = point_step(block_tiles * job->tile_inputs);
  job->point_outputs = point_step(block_tiles * job->tile_outputs);
}

bool winograd_forward(const Host *host, const Conv *conv, const float *input, const Weights *taps,
                      const WinogradGuard *guard, const Output *output) {
  int threads = host->threads;
  Job job = {.conv = conv,
             .input = input,
             .taps = taps,
             .layout = best_layout(STRIP_ROWS, conv->group_outputs, 1, conv->group_inputs),
             .output = output,
             .products = ISA_PICK(product_loops),
             .transforms = ISA_PICK(winograd_loops),
             .tiles_down = tiles_along(conv, HEIGHT_AXIS),
             .tiles_across = tiles_along(conv, WIDTH_AXIS),
             .tiles = winograd_tiles(conv),
             .blocks = ceil_div(winograd_tiles(conv), STRIP_CAPACITY),
             .panels = panel_count(ISA_PICK(product_loops), conv->group_outputs),
             .guard = guard};
  if (transforms_whole_filter(&job)) {
    job.filter = winograd_transform_filter(host, taps, job.layout, guard->is_reversed);
    if (!job.filter) return false;
  }
  // With few tiles, each thread takes a share of the filter instead.
  bool shares = job.blocks < threads && job.panels >= threads;
  choose_blocks(&job, threads, shares);
  job.inputs = HOST_SCRATCH(host, float, (shares ? 1 : threads) * job.point_inputs * WINOGRAD_POINTS);
  job.outputs = HOST_SCRATCH(host, float, job.point_outputs * WINOGRAD_POINTS * threads);
  if (!job.inputs || !job.outputs) return false;
  if (!shares) parallel_pieces(threads, job.blocks, 1, run_blocks, &job);
  for (int64_t block = 0; shares && block < job.blocks; block++) {
    job.shared_block = block_at(&job, block);
    parallel_pieces(threads, job.shared_block.end - job.shared_block.begin, 1, transform_shared, &job);
    parallel_pieces(threads, job.panels, 1, finish_shared, &job);
  }
  return true;
}
