// Attention by blocks of rows, which skips the positions that a mask hides from a whole block.
#include "compute/attention/attention.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/pool.h"
#include "base/work.h"
#include "compute/gemm/product.h"

enum { BLOCK_ROWS = STRIP_ROWS, LINE_FLOATS = ALIGNMENT / sizeof(float) };
enum { FEW_ROWS = 4 };  // These read the keys and values where they lie, since packing would cost more.
enum { FEWEST_SKIPPING_POSITIONS = 96 };

// A position is masked if, with all scores 0, it ends up this far below its row's best. It then has weight 0
// for any scores within the bound. Far from 0, rounding could close the gap.
static const float MASKED_GAP = 8000, SCORE_BOUND = 3000, LARGEST_BEST = 1e6f;

// What a thread has packed, and for which matrix of the stack.
typedef struct WorkerState {
  _Alignas(ALIGNMENT) int64_t matrix;
  Weights keys, values;
  float largest_key;  // NaN if a key or a value is not finite. Negative until it is needed.
  float *packed_keys, *packed_values, *scores;
} WorkerState;

typedef struct Job {
  const Attention *attention;
  int64_t block_rows, blocks;  // Of each matrix.
  WeightsSource keys, values;
  Epilogue scaling;
  WorkerState *states;
  // For each block of each different mask: how many positions come before those that are masked whole. 0
  // until known.
  _Atomic int64_t *extents;
  int64_t mask_steps[MAPPING_AXES];
} Job;

static int64_t stack_offset(const Attention *a, const int64_t *steps, int64_t matrix) {
  int64_t offset = 0;
  for (int axis = a->stack_rank - 1; axis >= 0; matrix /= a->stack_dims[axis--])
    offset += matrix % a->stack_dims[axis] * steps[axis];
  return offset;
}

static float *row_of(const Attention *a, int part, int64_t matrix, int64_t row) {
  return a->parts[part].data + stack_offset(a, a->parts[part].stack_steps, matrix) +
         row * a->parts[part].row_step;
}

static Weights prepare(WeightsSource source, const float *data, float *packed) {
  source.data = data;
  if (packed) pack_weights(packed, &source, PACKED_PANELS, 1);
  if (packed) return packed_weights(packed, &source, PACKED_PANELS);
  bool has_rows = source.column_step == 1 && source.columns >= ISA_PICK(product_loops)->lanes;
  return (Weights){.layout = has_rows ? PLAIN_ROWS : PLAIN_COLUMNS,
                   .data = data,
                   .depth = source.depth,
                   .columns = source.columns,
                   .stride = has_rows ? source.row_step : source.column_step};
}

static void multiply(const float *left, RowAxis rows, int64_t depth, Weights right, Output output) {
  static const Segment whole_row = {0, 0};
  product_run(&(Product){.left = left,
                         .rows = {{1}, {1}, {1}, rows},
                         .segments = {&whole_row, 1, depth, 1},
                         .weights = right,
                         .output = output},
              1);
}

// --- Skipping what is masked ---

static int64_t probe_mask(const Attention *a, GridPart block, float *scores) {
  const ProductLoops *loops = ISA_PICK(product_loops);
  memset(scores, 0, (size_t)(block.rows * a->positions) * sizeof *scores);
  mapping_apply(a->scoring, block, scores, a->positions);
  int64_t extent = 1;
  for (int64_t row = block.rows - 1; row >= 0 && extent < a->positions; row--) {
    const float *masked = scores + row * a->positions;
    float best = floats_max(masked, a->positions);
    int64_t end = a->positions;
    while (end > extent && fabsf(best) < LARGEST_BEST && masked[end - 1] < best - MASKED_GAP) end--;
    extent = end;
  }
  // The product takes whole panels, and would read a last vector as part of the panel before.
  extent = round_up(extent, loops->panel_width);
  return extent + loops->lanes >= a->positions ? a->positions : extent;
}

static float largest_magnitude(const float *floats, int64_t count) {
  return fmaxf(floats_max(floats, count), -floats_min(floats, count));
}

static bool has_bounded_scores(const Job *job, WorkerState *state, const float *queries, int64_t rows) {
  const Attention *a = job->attention;
  if (state->largest_key < 0) {
    bool are_values_finite =
        isfinite(floats_sum(state->packed_values, packed_size(&job->values, PACKED_PANELS)));
    state->largest_key = are_values_finite
                             ? largest_magnitude(state->packed_keys, packed_size(&job->keys, PACKED_PANELS))
                             : NAN;
  }
  for (; rows > 0; rows--, queries += a->parts[PART_QUERIES].row_step) {
    float query_sum = sqrtf(floats_dot(queries, queries, a->depth) * (float)a->depth);
    if (!(query_sum * state->largest_key * fabsf(a->scale) + fabsf(a->shift) <= SCORE_BOUND)) return false;
  }
  return true;
}

static int64_t count_positions(const Job *job, WorkerState *state, int64_t index, GridPart block,
                               const float *queries) {
  const Attention *a = job->attention;
  if (!job->extents) return a->positions;
  _Atomic int64_t *known = &job->extents[stack_offset(a, job->mask_steps, state->matrix) + index];
  int64_t extent = atomic_load_explicit(known, memory_order_relaxed);
  if (!extent) extent = probe_mask(a, block, state->scores);
  atomic_store_explicit(known, extent, memory_order_relaxed);
  return extent < a->positions && has_bounded_scores(job, state, queries, block.rows) ? extent : a->positions;
}

static bool prepare_skipping(const Host *host, Job *job) {
  const Attention *a = job->attention;
  if (!a->may_skip || a->positions < FEWEST_SKIPPING_POSITIONS || a->rows <= FEW_ROWS) return true;
  int64_t count = job->blocks;
  for (int axis = a->stack_rank - 1; axis >= 0; axis--) {
    for (int i = 0; i < a->scoring->program->num_inputs; i++)
      if (a->scoring->inputs[i].strides[axis]) job->mask_steps[axis] = count;
    if (job->mask_steps[axis]) count *= a->stack_dims[axis];
  }
  job->extents = HOST_SCRATCH(host, _Atomic int64_t, count);
  for (int64_t i = 0; job->extents && i < count; i++) atomic_init(&job->extents[i], 0);
  return job->extents;
}

// --- Blocks of rows ---

static void attend_block(const Job *job, WorkerState *state, int64_t index) {
  const Attention *a = job->attention;
  int64_t row = index * job->block_rows, rows = MIN(job->block_rows, a->rows - row);
  GridPart block = {state->matrix * a->rows + row, rows, 0, a->positions};
  const float *queries = row_of(a, PART_QUERIES, state->matrix, row);
  int64_t positions = count_positions(job, state, index, block, queries);
  Weights keys = state->keys;
  keys.columns = positions;
  block.columns = positions;
  multiply(queries, (RowAxis){rows, a->parts[PART_QUERIES].row_step, 1}, a->depth, keys,
           (Output){state->scores, positions, job->scaling});
  if (a->scoring) mapping_apply(a->scoring, block, state->scores, positions);
  floats_softmax(state->scores, state->scores, rows, positions);
  if (a->weighting) mapping_apply(a->weighting, block, state->scores, positions);
  multiply(state->scores, (RowAxis){rows, positions, 1}, positions, state->values,
           (Output){row_of(a, PART_RESULT, state->matrix, row), a->parts[PART_RESULT].row_step});
}

static void attend(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const Attention *a = job->attention;
  WorkerState *state = &job->states[worker];
  for (int64_t block = begin; block < end && !work_should_stop(); block++) {
    int64_t matrix = block / job->blocks;
    if (state->matrix != matrix) {
      state->keys = prepare(job->keys, row_of(a, PART_KEYS, matrix, 0), state->packed_keys);
      state->values = prepare(job->values, row_of(a, PART_VALUES, matrix, 0), state->packed_values);
      state->matrix = matrix;
      state->largest_key = -1;
    }
    attend_block(job, state, block % job->blocks);
  }
}

static WeightsSource source_of(const AttentionPart *part, int64_t depth, int64_t columns) {
  return (WeightsSource){.count = 1,
                         .depth = depth,
                         .columns = columns,
                         .matrix_step = 0,
                         .row_step = part->row_step,
                         .column_step = part->column_step};
}

// The floats that it takes once it is packed, or 0 if it need not be.
static int64_t packing_room(const WeightsSource *source, int64_t rows) {
  bool is_readable = source->row_step == 1 || source->columns >= ISA_PICK(product_loops)->lanes;
  return rows <= FEW_ROWS && is_readable ? 0 : round_up(packed_size(source, PACKED_PANELS), LINE_FLOATS);
}

static const float *repeat(float *into, float value, int64_t count) {
  for (int64_t i = 0; i < count; i++) into[i] = value;
  return into;
}

bool attention_floats(const Host *host, const Attention *a) {
  Job job = {.attention = a,
             .block_rows = a->rows <= STRIP_CAPACITY ? a->rows : BLOCK_ROWS,
             .keys = source_of(&a->parts[PART_KEYS], a->depth, a->positions),
             .values = source_of(&a->parts[PART_VALUES], a->positions, a->width)};
  job.blocks = ceil_div(a->rows, job.block_rows);
  int64_t blocks = job.blocks;
  for (int axis = 0; axis < a->stack_rank; axis++) blocks *= a->stack_dims[axis];
  double cycles =
      (double)(job.block_rows + FEW_ROWS) * (double)a->positions * (2 + (double)(a->depth + a->width) / 16);
  int threads = threads_worth_using(host->threads, cycles * (double)blocks);
  int64_t keys = packing_room(&job.keys, a->rows), values = packing_room(&job.values, a->rows);
  int64_t each = keys + values + round_up(job.block_rows * a->positions, LINE_FLOATS);
  float *memory = HOST_SCRATCH(host, float, threads *each + 2 * a->positions);
  job.states = HOST_SCRATCH(host, WorkerState, threads);
  if (!memory || !job.states || !prepare_skipping(host, &job)) return false;
  for (int i = 0; i < threads; i++, memory += each)
    job.states[i] = (WorkerState){.matrix = -1,
                                  .packed_keys = keys ? memory : NULL,
                                  .packed_values = values ? memory + keys : NULL,
                                  .scores = memory + keys + values};
  if (a->scale != 1) job.scaling.scale = repeat(memory, a->scale, a->positions);
  if (a->shift != 0) job.scaling.bias = repeat(memory + a->positions, a->shift, a->positions);
  parallel_pieces(threads, blocks, 1, attend, &job);
  return true;
}
