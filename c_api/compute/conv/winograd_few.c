// Winograd's method for an image of few tiles. A transformed filter is four times the size of its taps, and
// reading it would then take longer than multiplying by it, so it is transformed in registers as it is used.
#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/conv_methods.h"

enum { TAPS = 9, GROUP_POINTS = WINOGRAD_GROUP * WINOGRAD_POINTS, SKEW = 16 };

typedef struct Job {
  const Conv *conv;
  WeightsSource source;
  const float *input;
  const Output *output;
  const WinogradLoops *loops;
  int threads;
  int64_t lanes, tiles, groups;
  float *taps;       // [vector of outputs][input][tap][lane]
  float *points;     // [group][row of points][input][point in the row][tile]
  float *unordered;  // For each worker: one group, as [point][tile][input].
  int64_t unordered_step;
  const WinogradGuard *guard;
} Job;

static void pack_vectors(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const WeightsSource *s = &job->source;
  const ProductLoops *loops = ISA_PICK(product_loops);
  for (int64_t row = begin; row < end; row++)
    for (int64_t column = 0; column < s->columns; column += job->lanes)
      loops->pack_rows(job->taps + (column * s->depth + row * job->lanes) * TAPS,
                       s->data + row * s->row_step + column, s->matrix_step, TAPS,
                       MIN(job->lanes, s->columns - column));
}

static void pack_taps(void *context, const void *weights, void *into) {
  Job *job = context;
  job->source = source_within(job->source, weights);
  job->taps = into;
  parallel_for(job->threads, job->source.depth, (double)(TAPS * job->source.columns) / 2, pack_vectors, job);
}

// The last group is filled with copies of the last tile.
static void transform_groups(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const Window *window = &job->conv->window;
  int64_t channels = job->conv->group_inputs, step = job->unordered_step;
  float *unordered = job->unordered + worker * GROUP_POINTS * step;
  for (int64_t group = begin; group < end; group++) {
    for (int64_t i = 0; i < WINOGRAD_GROUP; i++) {
      int64_t index = MIN(group * WINOGRAD_GROUP + i, job->tiles - 1);
      WinogradTile tile = winograd_tile(job->conv, index);
      bool is_exact =
          job->loops->input(unordered + i * step, WINOGRAD_GROUP * step,
                            job->input + tile.image * window_inputs(window) * channels, window, channels,
                            job->guard->channel_shares, tile.y - window->axes[HEIGHT_AXIS].padding,
                            tile.x - window->axes[WIDTH_AXIS].padding);
      if (UNLIKELY(!is_exact)) job->guard->is_inexact[index] = true;
    }
    for (int64_t width = GROUP_POINTS / WINOGRAD_INPUT, first = 0; first < GROUP_POINTS; first += width)
      transpose_2d(job->points + (group * GROUP_POINTS + first) * channels, width, unordered + first * step,
                   step, width, channels, sizeof(float));
  }
}

static void finish_vectors(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  int64_t channels = job->conv->group_inputs, lanes = job->lanes, size = TAPS * channels * lanes;
  _Alignas(64) float sums[GROUP_POINTS * WIDEST_VECTOR];
  for (int64_t vector = begin; vector < end && !work_should_stop(); vector++)
    for (int64_t group = 0; group < job->groups; group++) {
      uintptr_t next_taps = (uintptr_t)(job->taps + (vector + 1) * size) +
                            (uintptr_t)(size * group / job->groups) * sizeof(float);
      job->loops->multiply_group(
          sums, job->points + group * GROUP_POINTS * channels, job->taps + vector * size, channels, next_taps,
          ceil_div(TAPS * lanes * (int64_t)sizeof(float), WINOGRAD_INPUT * job->groups));
      for (int64_t i = 0; i < MIN(WINOGRAD_GROUP, job->tiles - group * WINOGRAD_GROUP); i++)
        winograd_store(job->conv, winograd_tile(job->conv, group * WINOGRAD_GROUP + i), sums + i * lanes,
                       WINOGRAD_GROUP * lanes, job->output, vector * lanes,
                       MIN(lanes, job->conv->group_outputs - vector * lanes));
    }
}

bool winograd_few_forward(const Host *host, const Conv *conv, const float *input, const WeightsSource *filter,
                          const WinogradGuard *guard, const Output *output) {
  int64_t channels = conv->group_inputs, tiles = winograd_tiles(conv), lanes = ISA_PICK(product_loops)->lanes;
  Job job = {conv,
             *filter,
             input,
             output,
             ISA_PICK(winograd_loops),
             host->threads,
             lanes,
             tiles,
             ceil_div(tiles, WINOGRAD_GROUP),
             .guard = guard};
  WeightsKey key = {winograd_few_forward, {filter->depth, filter->columns, filter->matrix_step}};
  job.taps = (float *)host_weights(host, &key, packed_size(filter, PACKED_PANELS), pack_taps, &job);
  job.unordered_step = round_up(channels, lanes) + SKEW;
  job.unordered =
      HOST_SCRATCH(host, float, MIN(host->threads, job.groups) * GROUP_POINTS * job.unordered_step);
  job.points = HOST_SCRATCH(host, float, job.groups * GROUP_POINTS * channels);
  if (!job.taps || !job.unordered || !job.points) return false;
  parallel_pieces(host->threads, job.groups, 1, transform_groups, &job);
  parallel_pieces(host->threads, ceil_div(filter->columns, lanes), 1, finish_vectors, &job);
  return true;
}
