#include "compute/elementwise/norm.h"

#include <math.h>
#include <string.h>

#include "base/pool.h"
#include "compute/elementwise/channels.h"

enum { CACHED_FLOATS = 2048 };

typedef struct Job {
  const Norm *norm;
  const float *input;
  const float *scale, *bias;  // Applied while normalising, and so taken out of the output's epilogue.
  Output output;
  bool has_epilogue;
} Job;

static bool does_something(const Epilogue *epilogue) {
  return epilogue->shift || epilogue->scale || epilogue->bias || epilogue->residual || epilogue->clamps ||
         epilogue->slopes || has_second_pass(epilogue);
}

// A row is a whole number of groups, and of the output's rows.
static int64_t row_size(const Job *job) { return MAX(job->norm->width, job->output.stride); }

static void normalize_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  int64_t width = job->norm->width, channels = job->output.stride, size = row_size(job);
  for (int64_t row = begin, count; row < end; row += count) {
    count = MIN(end - row, MAX(1, CACHED_FLOATS / size));
    Output part = output_at(&job->output, row * size / channels, 0);
    floats_normalize(part.data, job->input + row * size, count * size / width, width, job->scale, job->bias,
                     job->norm->epsilon, job->norm->is_centred);
    if (job->has_epilogue) output_store(&part, part.data, count * size / channels, channels);
  }
}

static void normalize_adjacent(const Host *host, const Norm *norm, const float *input, const Output *output) {
  Job job = {.norm = norm, .input = input, .output = *output};
  Epilogue *rest = &job.output.epilogue;
  if (output->stride == norm->width && !rest->shift) {
    job.scale = TAKE(rest->scale);
    job.bias = TAKE(rest->bias);
  }
  job.has_epilogue = does_something(rest);
  int64_t size = row_size(&job), rows = norm->batch * norm->groups * norm->width / size;
  parallel_for(host->threads, rows, 30 + (double)size * 0.5, normalize_rows, &job);
}

// Replaces each channel's sum by the mean over its group.
static void average_groups(const Norm *norm, float *sums) {
  for (float *group = sums; group < sums + norm->groups * norm->width; group += norm->width) {
    float mean = floats_sum(group, norm->width) / (float)(norm->positions * norm->width);
    for (int64_t i = 0; i < norm->width; i++) group[i] = mean;
  }
}

// The last pass over one item's positions.
typedef struct Scaling {
  const float *input;
  int64_t channels;
  Epilogue statistics;
  Output output;
} Scaling;

static void scale_positions(void *context, int64_t begin, int64_t end, int worker) {
  const Scaling *job = context;
  int64_t channels = job->channels;
  for (int64_t row = begin, count; row < end; row += count) {
    count = MIN(end - row, MAX(1, CACHED_FLOATS / channels));
    Output part = output_at(&job->output, row, 0);
    output_store(&(Output){part.data, channels, job->statistics}, job->input + row * channels, count,
                 channels);
    if (does_something(&part.epilogue)) output_store(&part, part.data, count, channels);
  }
}

bool norm_floats(const Host *host, const Norm *norm, const float *input, const Output *output) {
  if (norm->positions == 1) {
    normalize_adjacent(host, norm, input, output);
    return true;
  }
  int64_t channels = norm->groups * norm->width, size = norm->positions * channels;
  float *means = HOST_SCRATCH(host, float, 2 * channels);
  if (!means) return false;
  float *scales = means + channels;
  Output whole = {output->data, channels, output->epilogue};
  memset(means, 0, (size_t)channels * sizeof(float));
  for (int64_t item = 0; item < norm->batch; item++) {
    ChannelTerms terms = {.rows = norm->positions, .channels = channels, .first = {input + item * size}};
    if (norm->is_centred && !channels_sum(host, &terms, means)) return false;
    average_groups(norm, means);
    terms.first.center = means;
    terms.second = terms.first;
    if (!channels_sum(host, &terms, scales)) return false;
    average_groups(norm, scales);
    for (int64_t i = 0; i < channels; i++) scales[i] = 1 / sqrtf(scales[i] + norm->epsilon);
    for (int64_t i = 0; i < channels; i++) means[i] = -means[i];
    Scaling scaling = {.input = input + item * size,
                       .channels = channels,
                       .statistics = {.shift = means, .scale = scales},
                       .output = output_at(&whole, item * norm->positions, 0)};
    parallel_for(host->threads, norm->positions, (double)channels * 0.5, scale_positions, &scaling);
  }
  return true;
}
