// Normal numbers between any bounds, by Robert's methods. They are drawn one after another from one stream,
// as TensorFlow does on one thread.
#include "base/work.h"
#include "ops/drivers/convert.h"
#include "ops/random/normal.h"
#include "ops/random/parameters.h"

enum { MEAN, DEVIATION, LOW, HIGH, NUM_PARAMETERS };
enum { MAX_ATTEMPTS = 1000, SCALAR_BATCH = 100 };

typedef enum Proposal { NORMAL, UNIFORM, EXPONENTIAL } Proposal;

typedef struct Truncated {
  Philox *philox;
  DType dtype;
  double mean, deviation;
  double low, high;  // In deviations from the mean.
  Proposal proposal;
} Truncated;

// Gives the number of values that one block of the stream makes.
static int next_block(const Truncated *self, bool is_normal, double *values) {
  uint32_t words[4];
  philox_fill(self->philox, words, 1);
  if (self->dtype == DT_DOUBLE) {
    values[0] = unit_double(words[0], words[1]);
    values[1] = unit_double(words[2], words[3]);
    if (is_normal) normal_doubles(words, values);
    return 2;
  }
  float floats[4];
  for (int i = 0; i < 4; i++) floats[i] = unit_float(words[i] << spare_bits(self->dtype));
  for (int i = 0; is_normal && i < 4; i += 2) normal_floats(words + i, floats + i);
  for (int i = 0; i < 4; i++) values[i] = floats[i];
  return 4;
}

// The best rate for an exponential proposal.
static double tail_rate(double low) { return (low + sqrt(low * low + 4)) / 2; }

// Makes a few candidates, with NaN for those that are rejected, and gives their number.
static int propose(const Truncated *self, double *candidates) {
  double draws[4];
  double tests[4];
  int count = next_block(self, self->proposal == NORMAL, draws);
  if (self->proposal == UNIFORM) next_block(self, false, tests);
  if (self->proposal == EXPONENTIAL) count /= 2;
  for (int i = 0; i < count; i++) {
    double z = draws[i];
    bool is_accepted = z >= self->low && z <= self->high;
    if (self->proposal == UNIFORM) {
      z = z * (self->high - self->low) + self->low;
      is_accepted = tests[i] <= exp(((self->low < 0 ? 0 : self->low * self->low) - z * z) / 2);
    } else if (self->proposal == EXPONENTIAL) {
      double rate = tail_rate(self->low);
      z = self->low - log(draws[2 * i]) / rate;
      is_accepted = draws[2 * i + 1] <= exp(-(rate - z) * (rate - z) / 2) && z < self->high;
    }
    candidates[i] = is_accepted ? z : NAN;
  }
  return count;
}

static Status *choose_proposal(const double *given, Truncated *self) {
  REQUIRE(
      given[DEVIATION] > 0 && given[LOW] < given[HIGH] && (isfinite(given[LOW]) || isfinite(given[HIGH])),
      "Invalid parameters: the deviation must be positive, and the bounds in order and not both infinite");
  // Mirrored if need be, so that the upper tail is the one to draw from.
  bool mirrors = given[LOW] == -INFINITY || given[HIGH] < given[MEAN];
  self->mean = given[MEAN];
  self->deviation = mirrors ? -given[DEVIATION] : given[DEVIATION];
  double low = (given[mirrors ? HIGH : LOW] - self->mean) / self->deviation;
  double high = (given[mirrors ? LOW : HIGH] - self->mean) / self->deviation;
  double narrow = exp(0.5 + low * (low - sqrt(low * low + 4)) / 4) / tail_rate(low);
  bool holds_bulk = (low < -1.3 && high >= 0) || (high > 1.3 && low <= 0);
  self->proposal = holds_bulk ? NORMAL : high - low < narrow ? UNIFORM : EXPONENTIAL;
  self->low = low;
  self->high = high;
  return OK;
}

// Fills `count` elements of output 0, `step` apart.
static Status *draw_batch(OpContext *ctx, Philox *philox, const double *given, int64_t first, int64_t count,
                          int64_t step) {
  Truncated self = {philox, OUT(0)->dtype};
  TRY(choose_proposal(given, &self));
  for (int64_t made = 0, rejected = 0; made < count && !work_should_stop();) {
    double candidates[4];
    for (int i = 0, size = propose(&self, candidates); i < size && made < count; i++) {
      rejected = isnan(candidates[i]) ? rejected + 1 : 0;
      REQUIRE_OR(INTERNAL, rejected <= MAX_ATTEMPTS, "No sample was accepted in %d attempts", MAX_ATTEMPTS);
      if (rejected) continue;
      double value = candidates[i] * self.deviation + self.mean;
      convert_row(self.dtype, tensor_at(OUT(0), first + made++ * step), DT_DOUBLE, &value, 1);
    }
  }
  return OK;
}

// Each parameter is a scalar, or has an element for each row.
static Status *shape_by_rows(OpContext *ctx) {
  TRY(shape_from_input(ctx, 0, OUT_SHAPE(0)));
  REQUIRE(OUT_SHAPE(0)->rank != 0, "Shape tensor must not be empty");
  for (int i = 1; i < ctx->num_inputs; i++) {
    TRY(require_rank_between(ctx, i, 0, 1));
    int64_t count = shape_count(IN_SHAPE(i));
    REQUIRE(count == 1 || dims_compatible(count, shape_dim(OUT_SHAPE(0), 0)),
            "Input %d must have one element, or one for each row, but has %jd", i, count);
  }
  return OK;
}

static Status *run_by_rows(OpContext *ctx) {
  int64_t total = tensor_count(OUT(0));
  bool is_uniform =
      tensor_count(IN(1)) == 1 && tensor_count(IN(2)) == 1 && !tensor_rank(IN(3)) && !tensor_rank(IN(4));
  int64_t size = is_uniform ? SCALAR_BATCH : total / tensor_dim(OUT(0), 0);
  int64_t batches = ceil_div(total, size);
  Philox philox;
  TRY(op_philox(ctx, 0, (uint64_t)(batches * 2 * MAX_ATTEMPTS * (size + 3) / 4), &philox));
  for (int64_t batch = 0; batch < batches; batch++) {
    double given[NUM_PARAMETERS];
    for (int i = 0; i < NUM_PARAMETERS; i++)
      given[i] = tensor_real(IN(1 + i), tensor_count(IN(1 + i)) == 1 ? 0 : batch);
    TRY(draw_batch(ctx, &philox, given, batch * size, MIN(size, total - batch * size), 1));
  }
  return OK;
}

static Status *shape_stateless(OpContext *ctx) {
  TRY(check_seeding(ctx, 1));
  return shape_with_parameters(ctx, NUM_PARAMETERS);
}

static Status *run_stateless(OpContext *ctx) {
  Parameters parameters;
  Philox philox;
  TRY(read_parameters(ctx, NUM_PARAMETERS, &parameters));
  TRY(op_philox(ctx, 1, 0, &philox));
  for (int64_t set = 0; set < parameters.count; set++) {
    double given[NUM_PARAMETERS];
    for (int i = 0; i < NUM_PARAMETERS; i++) given[i] = parameters.values[i][set];
    TRY(draw_batch(ctx, &philox, given, set, tensor_count(OUT(0)) / parameters.count, parameters.count));
  }
  return OK;
}

OP_FAMILY(truncated_ops,  //
          {"ParameterizedTruncatedNormal", shape_by_rows, run_by_rows, SEEDED_BY_ATTRS},
          {"StatelessParameterizedTruncatedNormal", shape_stateless, run_stateless, .variant = BY_SEEDS});
