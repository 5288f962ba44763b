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

static void normalize_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  int64_t width = job->norm->width, channels = job->output.stride;
  for (int64_t row = begin, count; row < end; row += count) {
    count = MIN(end - row, MAX(1, CACHED_FLOATS / width));
    Output part = output_at(&job->output, row * width / channels, 0);
    floats_normalize(part.data, job->input + row * width, count, width, job->scale, job->bias,
                     job->norm->epsilon, job->norm->is_centred);
    if (job->has_epilogue) output_store(&part, part.data, count * width / channels, channels);
  }
}

static void normalize_adjacent(const Host *host, const Norm *norm, const float *input, const Output *output) {
  Job job = {.norm = norm, .input = input, .output = *output};
  Epilogue *rest = &job.output.epilogue;
  if (output->stride == norm->width && !rest->shift) {
    job.scale = TAKE(rest->scale);
    job.bias = TAKE(rest->bias);
  }
  job.has_epilogue = rest->shift || rest->scale || rest->bias || rest->residual || rest->clamps ||
                     rest->slopes || has_second_pass(rest);
  parallel_for(host->threads, norm->batch * norm->groups, 30 + (double)norm->width * 0.5, normalize_rows,
               &job);
}

// Replaces each channel's sum by the mean over its group.
static void average_groups(const Norm *norm, float *sums) {
  for (float *group = sums; group < sums + norm->groups * norm->width; group += norm->width) {
    float mean = floats_sum(group, norm->width) / (float)(norm->positions * norm->width);
    for (int64_t i = 0; i < norm->width; i++) group[i] = mean;
  }
}

bool norm_floats(const Host *host, const Norm *norm, const float *input, const Output *output) {
  if (norm->positions == 1) {
    normalize_adjacent(host, norm, input, output);
    return true;
  }
  int64_t channels = norm->groups * norm->width, size = norm->positions * channels;
  float *zeros = HOST_SCRATCH(host, float, 3 * channels);
  if (!zeros) return false;
  float *means = memset(zeros + channels, 0, (size_t)channels * sizeof(float)), *scales = means + channels;
  memset(zeros, 0, (size_t)channels * sizeof(float));
  for (int64_t item = 0; item < norm->batch; item++) {
    ChannelTerms terms = {.rows = norm->positions, .channels = channels, .first = {input + item * size}};
    if (norm->is_centred && !channels_sum(host, &terms, means)) return false;
    average_groups(norm, means);
    terms.first.center = means;
    terms.second = terms.first;
    if (!channels_sum(host, &terms, scales)) return false;
    average_groups(norm, scales);
    for (int64_t i = 0; i < channels; i++) scales[i] = 1 / sqrtf(scales[i] + norm->epsilon);
    terms.first.scale = scales;
    terms.second = (ChannelTerm){0};
    channels_add(&terms, zeros, output->data + item * size, host->threads);
  }
  return true;
}
