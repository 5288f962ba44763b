// Gamma, Poisson and binomial numbers. Each has a stretch of the stream to itself, since the methods reject
// some of their draws.
#include <float.h>

#include "base/work.h"
#include "ops/drivers/convert.h"
#include "ops/math/special.h"
#include "ops/random/normal.h"
#include "ops/random/parameters.h"

// A block of the stream gives two numbers, which are used from the back.
typedef struct Source {
  Philox philox;
  double pairs[2][2];
  int left[2];
} Source;

static double next_number(Source *source, bool is_normal) {
  double *pair = source->pairs[is_normal];
  if (!source->left[is_normal]) {
    uint32_t words[4];
    philox_fill(&source->philox, words, 1);
    pair[0] = unit_double(words[0], words[1]);
    pair[1] = unit_double(words[2], words[3]);
    if (is_normal) normal_doubles(words, pair);
    source->left[is_normal] = 2;
  }
  return pair[--source->left[is_normal]];
}

static double next_uniform(Source *source) { return next_number(source, false); }

// One number to draw.
typedef struct Draw {
  Philox philox;  // At the start of the op's stream.
  int64_t index;
  double parameters[2];
  DType parameter_type;
  double largest;  // That the output's type holds.
} Draw;

static Source source_for(const Draw *draw, int64_t blocks_each) {
  Source source = {draw->philox};
  philox_skip(&source.philox, (uint64_t)(blocks_each * draw->index));
  return source;
}

// Marsaglia and Tsang's method.
static double draw_gamma(const Draw *draw) {
  Source source = source_for(draw, BLOCKS_RESERVED_PER_VALUE);
  double alpha = draw->parameters[0];
  if (alpha == 1) return -log1p(-next_uniform(&source));
  double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  double c = 1.0 / 3 / sqrt(d);
  while (true) {
    double x = next_number(&source, true);
    double v = 1 + c * x;
    if (v <= 0) continue;
    v = v * v * v;
    double u = next_uniform(&source);
    if (u < 1 - 0.0331 * (x * x) * (x * x) || log(u) < 0.5 * x * x + d * (1 - v + log(v)))
      return alpha < 1 ? d * v * pow(next_uniform(&source), 1 / alpha) : d * v;
  }
}

// Knuth's product for a small rate, and otherwise Hormann's transformed rejection, PTRS.
static double draw_poisson(const Draw *draw) {
  enum { MAX_ATTEMPTS = 1000 };  // Only a rate beyond the output's type needs so many.
  Source source = source_for(draw, BLOCKS_RESERVED_PER_VALUE);
  double rate = draw->parameters[0];
  if (rate < 10) {
    double bound = exp(-rate);
    int count = 0;
    for (double product = next_uniform(&source); product > bound; count++) product *= next_uniform(&source);
    return count;
  }
  double b = 0.931 + 2.53 * sqrt(rate);
  double a = -0.059 + 0.02483 * b;
  for (int attempt = 0; attempt < MAX_ATTEMPTS && isfinite(rate); attempt++) {
    double u = next_uniform(&source) - 0.5;
    double v = next_uniform(&source);
    double margin = 0.5 - fabs(u);
    double k = floor((2 * a / margin + b) * u + rate + 0.43);
    if (k > draw->largest) continue;
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (log(height) <= -rate + k * log(rate) - log_gamma(k + 1)) return k;
  }
  return rate;
}

// What Stirling's formula leaves out of log(k!).
static double stirling_error(double k) {
  double n = k + 1;
  if (k <= 9) return log_gamma(n) - ((k + 0.5) * log(n) - n + 0.5 * log(2 * M_PI));
  return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / (n * n)) / (n * n)) / n;
}

// Hormann's BTRS.
static double binomial_by_rejection(Source *source, double count, double p) {
  double deviation = sqrt(count * p * (1 - p));
  double b = 1.15 + 2.53 * deviation;
  double a = -0.0873 + 0.0248 * b + 0.01 * p;
  double odds = p / (1 - p);
  double mode = floor((count + 1) * p);
  while (true) {
    double u = next_uniform(source) - 0.5;
    double v = next_uniform(source);
    double margin = 0.5 - fabs(u);
    double k = floor((2 * a / margin + b) * u + (count * p + 0.5));
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    if (k < 0 || k > count) continue;
    double bound = (mode + 0.5) * log((mode + 1) / (odds * (count - mode + 1))) +
                   (count + 1) * log((count - mode + 1) / (count - k + 1)) +
                   (k + 0.5) * log(odds * (count - k + 1) / (k + 1)) + stirling_error(mode) +
                   stirling_error(count - mode) - stirling_error(k) - stirling_error(count - k);
    if (log(v * (2.83 + 5.1 / b) * deviation / (a / (margin * margin) + b)) <= bound) return k;
  }
}

// Counts the geometric waits between successes that fit in the trials.
static double binomial_by_waiting(Source *source, double count, double p) {
  double trials = 0;
  for (int successes = 0;; successes++) {
    trials += ceil(log(next_uniform(source)) / log1p(-p));
    if (trials > count) return successes;
  }
}

static double rounded_to(DType dtype, double value) {
  double stored = 0;
  convert_row(dtype, &stored, DT_DOUBLE, &value, 1);
  convert_row(DT_DOUBLE, &value, dtype, &stored, 1);
  return value;
}

static double draw_binomial(const Draw *draw) {
  enum { BLOCKS_FOR_WAITING = 42 };
  double count = draw->parameters[0];
  double p = draw->parameters[1];
  if (count <= 0 || p <= 0) return 0;
  if (isnan(p)) return NAN;
  if (p >= 1 || !isfinite(count)) return count;
  double rarer = p <= 0.5 ? p : rounded_to(draw->parameter_type, 1 - p);
  bool is_common = rounded_to(draw->parameter_type, count * rarer) >= 10;
  Source source = source_for(draw, is_common ? BLOCKS_RESERVED_PER_VALUE : BLOCKS_FOR_WAITING);
  double found = (is_common ? binomial_by_rejection : binomial_by_waiting)(&source, count, rarer);
  return p <= 0.5 ? found : count - found;
}

typedef struct Sampler {
  double (*draw)(const Draw *draw);
  int num_parameters;  // They are the op's last inputs.
} Sampler;

static const Sampler gamma_sampler = {draw_gamma, 1}, poisson_sampler = {draw_poisson, 1},
                     binomial_sampler = {draw_binomial, 2};

typedef struct Sampling {
  const Sampler *sampler;
  Parameters parameters;
  Draw first;
  const Tensor *out;
} Sampling;

// The stream goes through all samples of one set of parameters, and the output through all sets of a sample.
static void draw_range(void *context, int64_t begin, int64_t end, int worker) {
  const Sampling *job = context;
  int64_t sets = job->parameters.count;
  int64_t samples = tensor_count(job->out) / sets;
  bool is_integer = dtype_in(job->out->dtype, INDEX_TYPES);
  Draw draw = job->first;
  for (draw.index = begin; draw.index < end && !work_should_stop(); draw.index++) {
    int64_t set = draw.index / samples;
    for (int i = 0; i < job->sampler->num_parameters; i++)
      draw.parameters[i] = job->parameters.values[i][set];
    double value = job->sampler->draw(&draw);
    if (is_integer) value = isnan(value) ? 0 : fmin(value, draw.largest);
    convert_row(job->out->dtype, tensor_at(job->out, draw.index % samples * sets + set), DT_DOUBLE, &value,
                1);
  }
}

// A stateful op is given the shape of the samples, and a stateless one that of the whole result.
static Status *shape_sample(OpContext *ctx) {
  const Sampler *sampler = ctx->op->data;
  TRY(check_seeding(ctx, 1));
  if (ctx->op->variant != BY_ATTRS) return shape_with_parameters(ctx, sampler->num_parameters);
  TRY(shape_from_input(ctx, 0, OUT_SHAPE(0)));
  return shape_extend(OUT_SHAPE(0), IN_SHAPE(1), 0);
}

static Status *run_sample(OpContext *ctx) {
  static const double largest[DTYPE_COUNT] = {[DT_HALF] = 65504,
                                              [DT_FLOAT] = FLT_MAX,
                                              [DT_DOUBLE] = DBL_MAX,
                                              [DT_INT32] = INT32_MAX,
                                              [DT_INT64] = 0x1.fffffffffffffp62};
  Sampling job = {
      .sampler = ctx->op->data,
      .first = {.parameter_type = IN(ctx->num_inputs - 1)->dtype, .largest = largest[OUT(0)->dtype]},
      .out = OUT(0)};
  int64_t count = tensor_count(OUT(0));
  TRY(read_parameters(ctx, job.sampler->num_parameters, &job.parameters));
  TRY(op_philox(ctx, 1, (uint64_t)count * BLOCKS_RESERVED_PER_VALUE, &job.first.philox));
  parallel_for(ctx->run->threads, count, 300, draw_range, &job);
  return OK;
}

#define SAMPLER_ROW(name, sampler, ...) {name, shape_sample, run_sample, .data = &(sampler), __VA_ARGS__}

OP_FAMILY(rejection_ops,  //
          SAMPLER_ROW("RandomGamma", gamma_sampler, SEEDED_BY_ATTRS),
          SAMPLER_ROW("StatelessRandomGammaV2", gamma_sampler, .variant = BY_SEEDS),
          SAMPLER_ROW("StatelessRandomGammaV3", gamma_sampler, .variant = BY_KEY),
          SAMPLER_ROW("RandomPoisson", poisson_sampler, SEEDED_BY_ATTRS),
          SAMPLER_ROW("RandomPoissonV2", poisson_sampler, SEEDED_BY_ATTRS),
          SAMPLER_ROW("StatelessRandomPoisson", poisson_sampler, .variant = BY_SEEDS),
          SAMPLER_ROW("StatelessRandomBinomial", binomial_sampler, .variant = BY_SEEDS));
