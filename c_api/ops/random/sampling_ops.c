// Random orders and choices, and the ops that hand out a generator's state.
#include <math.h>

#include "compute/elementwise/vector_math.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/gather.h"
#include "ops/random/philox.h"

static Status *shape_shuffle(OpContext *ctx) {
  TRY(check_seeding(ctx, 1));
  return shape_unchanged(ctx);
}

static Status *run_shuffle(OpContext *ctx) {
  int64_t rows = tensor_dim(IN(0), 0);
  if (rows <= 1 || tensor_count(IN(0)) <= 1) {
    op_share(ctx, 0, IN(0));
    return OK;
  }
  enum { BATCH = 256 };  // Drawn first, so that the swaps' cache misses overlap.
  Philox philox;
  int64_t *order = SCRATCH(int64_t, rows);
  TRY_ALLOC(order);
  TRY(op_philox(ctx, 1, (uint64_t)ceil_div(rows - 1, 4), &philox));
  for (int64_t i = 0; i < rows; i++) order[i] = i;
  for (int64_t first = 0; first < rows - 1; first += BATCH) {
    uint32_t words[BATCH];
    int64_t count = MIN(BATCH, rows - 1 - first);
    philox_fill(&philox, words, ceil_div(count, 4));
    for (int64_t i = 0; i < count; i++)
      if (rows - first - i <= UINT32_MAX) words[i] %= (uint32_t)(rows - first - i);
    for (int64_t i = 0; i < count; i++) SWAP(order[first + i], order[first + i + words[i]]);
  }
  return op_output_rows(ctx, 0, IN(0), order, rows);
}

static Status *shape_multinomial(OpContext *ctx) {
  TRY(check_seeding(ctx, 2));
  TRY(shape_with_rank(ctx, 0, 2, OUT_SHAPE(0)));
  REQUIRE_AT_RUN_TIME(tensor_dim(IN(0), 1) != 0, "num_classes should be positive, got 0");
  return dim_from_input(ctx, 1, &OUT_SHAPE(0)->dims[1]);
}

// Running totals of the classes' weights. A logit that is not finite has none.
static void accumulate_weights(double *totals, int64_t classes) {
  double largest = -INFINITY, total = 0;
  for (int64_t i = 0; i < classes; i++)
    if (UNLIKELY(totals[i] > largest) && isfinite(totals[i])) largest = totals[i];
  for (int64_t i = 0; i < classes; i++) totals[i] = isfinite(totals[i]) ? totals[i] - largest : -INFINITY;
  doubles_unary(UNARY_EXP, totals, totals, classes);
  for (int64_t i = 0; i < classes; i++) {
    total += totals[i];
    totals[i] = total;
  }
}

static int64_t first_above(const double *sorted, int64_t count, double value) {
  int64_t found = 0;
  for (int64_t left = count; left; left /= 2) {
    int64_t half = left - left / 2;
    found += sorted[found + half - 1] <= value ? half : 0;
  }
  return found;
}

typedef struct Sampling {
  OpContext *ctx;
  const double *draws;  // From 0 to 1, for each sample.
  double *totals;       // A row for each worker.
} Sampling;

static void sample_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Sampling *job = context;
  OpContext *ctx = job->ctx;
  int64_t classes = tensor_dim(IN(0), 1), samples = tensor_dim(OUT(0), 1);
  double *totals = job->totals + worker * classes;
  for (int64_t row = begin; row < end; row++) {
    convert_row(DT_DOUBLE, totals, IN(0)->dtype, tensor_at(IN(0), row * classes), classes);
    accumulate_weights(totals, classes);
    for (int64_t i = row * samples; i < (row + 1) * samples; i++)
      tensor_set_int(OUT(0), i, first_above(totals, classes, job->draws[i] * totals[classes - 1]));
  }
}

static Status *run_multinomial(OpContext *ctx) {
  int64_t rows = tensor_dim(IN(0), 0), classes = tensor_dim(IN(0), 1), samples = tensor_dim(OUT(0), 1);
  int64_t reserved = rows * round_up(samples, 4) * 2;
  double cycles = 8 * (double)classes + 30 * (double)samples;
  int threads = (int)MIN(threads_worth_using(ctx->run->threads, cycles * (double)rows), MAX(rows, 1));
  double *draws = SCRATCH(double, (rows * samples)),
         *totals = op_scratch(ctx, classes, (size_t)threads * sizeof *totals);
  TRY_ALLOC(draws && totals);
  Words words = {0};
  TRY(op_philox(ctx, 2, (uint64_t)reserved * BLOCKS_RESERVED_PER_VALUE, &words.philox));
  for (int64_t i = 0; i < rows * samples; i++) {
    uint32_t high = next_word(&words), low = next_word(&words);
    draws[i] = unit_double(high, low);
  }
  parallel_for(threads, rows, cycles, sample_rows, &(Sampling){ctx, draws, totals});
  return OK;
}

static Status *shape_key(OpContext *ctx) {
  TRY(shape_scalars(ctx));
  if (!ctx->num_inputs) return OK;
  *OUT_SHAPE(0) = SHAPE(1);
  *OUT_SHAPE(1) = SHAPE(2);
  return require_shape(ctx, 0, &SHAPE(2));
}

// Gives the key and the counter if there are seeds, and the algorithm if there is an output for it.
static Status *run_key(OpContext *ctx) {
  if (ctx->num_outputs != 2) tensor_set_int(OUT(ctx->num_outputs - 1), 0, PHILOX_ALGORITHM);
  if (!ctx->num_inputs) return OK;
  Philox philox = philox_from_seeds(IN(0));
  memcpy(OUT(0)->data, &philox.key, sizeof philox.key);
  memcpy(OUT(1)->data, philox.counter, sizeof philox.counter);
  return OK;
}

static Status *shape_skip(OpContext *ctx) {
  if (ctx->num_outputs) *OUT_SHAPE(0) = SHAPE(STATE_SIZE);
  return require_scalars(ctx, 1, 3);
}

static Status *run_skip(OpContext *ctx) {
  Philox before;
  TRY(op_philox(ctx, 0, (uint64_t)tensor_int(IN(2), 0) * BLOCKS_RESERVED_PER_VALUE, &before));
  uint64_t state[STATE_SIZE] = {before.counter[0], before.counter[1], before.key};
  if (ctx->num_outputs) memcpy(OUT(0)->data, state, sizeof state);
  return OK;
}

OP_FAMILY(sampling_ops,  //
          {"RandomShuffle", shape_shuffle, run_shuffle, .flags = OP_OWN_OUTPUTS, SEEDED_BY_ATTRS},
          {"StatelessShuffle", shape_shuffle, run_shuffle, .flags = OP_OWN_OUTPUTS, .variant = BY_KEY},
          {"Multinomial", shape_multinomial, run_multinomial, FLOAT_TYPES, SEEDED_BY_ATTRS},
          {"StatelessMultinomial", shape_multinomial, run_multinomial, FLOAT_TYPES, .variant = BY_SEEDS},
          {"StatelessRandomGetAlg", shape_key, run_key}, {"StatelessRandomGetKeyCounter", shape_key, run_key},
          {"StatelessRandomGetKeyCounterAlg", shape_key, run_key},
          {"RngReadAndSkip", shape_skip, run_skip, .variant = BY_STATE},
          {"RngSkip", shape_skip, run_skip, .variant = BY_STATE});
