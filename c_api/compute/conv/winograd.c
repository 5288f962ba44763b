// 3x3 convolution in tiles of 4x4 outputs, which take 36 multiplications a channel pair instead of 144. Tiles
// and filter are transformed to 36 points, each point is a matrix product, and the products transform back.
#include <string.h>

#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/conv_methods.h"

enum {
  // The transformed filter is four times the size, so it must serve enough tiles to be worth reading or
  // making.
  FEWEST_TILES = 12,
  FEWEST_TILES_FOR_ONE_USE = 64,
  // Smaller convolutions keep the direct sum's slightly better rounding.
  FEWEST_MULTIPLICATIONS = 1 << 21,
  TRANSFORM_STEPS = 220,  // What a vector of one tile costs to transform either way, in multiplications.
  FILTER_ROWS = 16,
  CACHE_LINE_FLOATS = 16,
  WIDEST_PANEL = 80,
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

void winograd_store(const Conv *conv, WinogradTile tile, const float *points, int64_t point_step,
                    const Output *output, int64_t channel, int64_t count) {
  int64_t height = conv->window.axes[HEIGHT_AXIS].output, width = conv->window.axes[WIDTH_AXIS].output;
  ISA_PICK(winograd_loops)
      ->output(points, point_step, output, (tile.image * height + tile.y) * width + tile.x, width,
               MIN(WINOGRAD_OUTPUT, height - tile.y), MIN(WINOGRAD_OUTPUT, width - tile.x), channel, count);
}

static bool has_winograd_form(const Conv *conv) {
  const WindowAxis *axes = conv->window.axes;
  for (int axis = HEIGHT_AXIS; axis <= WIDTH_AXIS; axis++)
    if (axes[axis].taps != 3 || axes[axis].stride != 1 || axes[axis].dilation != 1) return false;
  return conv->groups == 1 && memcmp(&axes[DEPTH_AXIS], &UNIT_AXIS, sizeof *axes) == 0;
}

bool winograd_few_pays(const Conv *conv) {
  // A group's multiplications and transforms, for one input and a vector of outputs.
  enum { GROUP_STEPS = 240, MOST_TILES = 16, SMALLEST_FILTER = 1 << 15, FEWEST_CHANNELS = 64 };
  if (!has_winograd_form(conv) || !ISA_PICK(winograd_loops)->multiply_group) return false;
  int64_t tiles = winograd_tiles(conv);
  return tiles <= MOST_TILES && MIN(conv->group_inputs, conv->group_outputs) >= FEWEST_CHANNELS &&
         conv->group_inputs * conv->group_outputs >= SMALLEST_FILTER &&
         ceil_div(tiles, WINOGRAD_GROUP) * GROUP_STEPS <
             8 * conv->window.batch * window_outputs(&conv->window);
}

bool winograd_pays(const Conv *conv, bool constant_filter) {
  if (!has_winograd_form(conv)) return false;
  int lanes = ISA_PICK(product_loops)->lanes;
  double tiles = (double)winograd_tiles(conv);
  double inputs = (double)conv->group_inputs, input_vectors = (double)ceil_div(conv->group_inputs, lanes);
  double output_vectors = (double)ceil_div(conv->group_outputs, lanes);
  double taps = 9 * (double)(conv->window.batch * window_outputs(&conv->window)) * inputs;
  double steps = tiles * (WINOGRAD_POINTS * (inputs + 4) * output_vectors +
                          TRANSFORM_STEPS * (input_vectors + output_vectors));
  return tiles >= (constant_filter ? FEWEST_TILES : FEWEST_TILES_FOR_ONE_USE) &&
         taps * (double)conv->group_outputs >= FEWEST_MULTIPLICATIONS &&
         steps < 0.75 * taps * output_vectors &&
         best_layout(0, conv->group_outputs, 3 * conv->group_inputs, conv->group_inputs) != PLAIN_COLUMNS;
}

typedef struct FilterJob {
  WeightsSource source;
  WeightsLayout layout;
  int threads;
  float *points;
} FilterJob;

// The result is packed as a filter of 36 taps would be.
static void transform_filter_bands(void *context, int64_t begin, int64_t end, int worker) {
  const FilterJob *job = context;
  const WeightsSource *all = &job->source;
  const ProductLoops *loops = ISA_PICK(product_loops);
  _Alignas(64) float taps[9 * FILTER_ROWS * WIDEST_PANEL];
  for (int64_t row = begin * FILTER_ROWS; row < MIN(end * FILTER_ROWS, all->depth); row += FILTER_ROWS)
    for (int64_t panel = 1, column = 0, next; column < all->columns; panel++, column = next) {
      next = panel_start(loops, all->columns, panel);
      WeightsSource part = *all;
      part.data += row * all->row_step + column * all->column_step;
      part.depth = MIN(FILTER_ROWS, all->depth - row);
      part.columns = next - column;
      pack_weights(taps, &part, job->layout, 1);
      int64_t count = packed_size(&part, job->layout) / part.count, width = count / part.depth;
      ISA_PICK(winograd_loops)
          ->filter(job->points + column * WINOGRAD_POINTS * all->depth + row * width, all->depth * width,
                   taps, count, count);
    }
}

static void transform_filter(void *context, const void *weights, void *into) {
  FilterJob *job = context;
  job->source = source_within(job->source, weights);
  job->points = into;
  parallel_for(job->threads, ceil_div(job->source.depth, FILTER_ROWS),
               (double)job->source.columns * FILTER_ROWS * 16, transform_filter_bands, job);
}

typedef struct Job {
  const Conv *conv;
  const float *input, *filter;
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
  if ((tile->x += WINOGRAD_OUTPUT) < job->tiles_across * WINOGRAD_OUTPUT) return;
  tile->x = 0;
  if ((tile->y += WINOGRAD_OUTPUT) < job->tiles_down * WINOGRAD_OUTPUT) return;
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

static void finish_panels(const Job *job, Interval tiles, const float *inputs, Interval panels, int worker) {
  const ProductLoops *loops = job->products;
  int64_t channels = job->conv->group_inputs, columns = job->conv->group_outputs;
  float *outputs = job->outputs + worker * WINOGRAD_POINTS * job->point_outputs;
  Segment segment;
  Strip strip = {(int)(tiles.end - tiles.begin), .segments = {&segment, 1, channels, 1}};
  for (int i = 0; i < strip.count; i++) {
    strip.rows[i] = inputs + i * job->tile_inputs;
    strip.output_rows[i] = i;
  }
  strip.ahead_step =
      MIN(64, ceil_div(loops->panel_width * (int64_t)sizeof(float), ceil_div(strip.count, loops->tile_rows)));
  for (int64_t panel = panels.begin; panel < panels.end && !work_should_stop(); panel++) {
    int64_t column = panel_start(loops, columns, panel),
            count = panel_start(loops, columns, panel + 1) - column;
    Weights weights = {job->layout, job->filter + column * WINOGRAD_POINTS * channels,
                       WINOGRAD_POINTS * channels,
                       round_up(count, loops->lanes >> (job->layout == PACKED_PAIRS))};
    Output sums = {outputs, job->tile_outputs};
    for (int64_t point = 0; point < WINOGRAD_POINTS; point++, sums.data += job->point_outputs) {
      segment = (Segment){point * job->point_inputs, point * channels};
      strip.ahead =
          (uintptr_t)weights.data + (uintptr_t)((point + 1) * channels * weights.columns) * sizeof(float);
      loops->multiply(&strip, &weights, 0, weights.columns, &sums);
    }
    WinogradTile tile = winograd_tile(job->conv, tiles.begin);
    for (int i = 0; i < strip.count; i++, next_tile(job, &tile))
      winograd_store(job->conv, tile, outputs + i * job->tile_outputs, job->point_outputs, job->output,
                     column, count);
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

bool winograd_forward(const Host *host, const Conv *conv, const float *input, const WeightsSource *filter,
                      const WinogradGuard *guard, const Output *output) {
  const ProductLoops *loops = ISA_PICK(product_loops);
  int threads = host->threads;
  WeightsLayout layout = best_layout(STRIP_ROWS, filter->columns, 1, filter->depth);
  WeightsKey key = {winograd_forward, {filter->depth, filter->columns, filter->matrix_step}};
  const float *points = host_weights(host, &key, packed_size(filter, layout) / 9 * WINOGRAD_POINTS,
                                     transform_filter, &(FilterJob){*filter, layout, threads});
  Job job = {conv,
             input,
             points,
             layout,
             output,
             loops,
             ISA_PICK(winograd_loops),
             tiles_along(conv, HEIGHT_AXIS),
             tiles_along(conv, WIDTH_AXIS),
             .panels = panel_count(loops, filter->columns),
             .guard = guard};
  job.tiles = conv->window.batch * job.tiles_down * job.tiles_across;
  job.blocks = ceil_div(job.tiles, STRIP_CAPACITY);
  // With few tiles, each thread takes a share of the filter instead.
  bool shares = job.blocks < threads && job.panels >= threads;
  if (!shares) job.blocks = MIN(job.tiles, round_up(MAX(job.blocks, job.tiles / STRIP_ROWS), threads));
  int64_t block_tiles = ceil_div(job.tiles, job.blocks);
  job.tile_inputs = round_up(filter->depth, loops->lanes);
  job.tile_outputs = MIN(round_up(filter->columns, loops->lanes), loops->panel_width + loops->lanes);
  if (filter->columns % loops->panel_width == 0) job.tile_outputs = loops->panel_width;
  job.point_inputs = point_step(block_tiles * job.tile_inputs);
  job.point_outputs = point_step(block_tiles * job.tile_outputs);
  job.inputs = HOST_SCRATCH(host, float, (shares ? 1 : threads) * job.point_inputs * WINOGRAD_POINTS);
  job.outputs = HOST_SCRATCH(host, float, job.point_outputs * WINOGRAD_POINTS * threads);
  if (!points || !job.inputs || !job.outputs) return false;
  if (!shares) parallel_pieces(threads, job.blocks, 1, run_blocks, &job);
  for (int64_t block = 0; shares && block < job.blocks; block++) {
    job.shared_block = block_at(&job, block);
    parallel_pieces(threads, job.shared_block.end - job.shared_block.begin, 1, transform_shared, &job);
    parallel_pieces(threads, job.panels, 1, finish_shared, &job);
  }
  return true;
}
