#include "compute/channels.h"

#include "base/pool.h"
#include "compute/vector_math.h"

enum { PART_ROWS = 256 };

typedef struct Job {
  const ChannelTerms *terms;
  const float *shift;
  float *out;
} Job;

static double row_cycles(const ChannelTerms *terms) { return 3 + (double)terms->channels * 0.3; }

static void add_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  ISA_PICK(channel_loops)->add(job->terms, begin, end, job->shift, job->out);
}

void channels_add(const ChannelTerms *terms, const float *shift, float *out, int threads) {
  parallel_for(threads, terms->rows, row_cycles(terms), add_rows, &(Job){terms, shift, out});
}

static void sum_parts(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const ChannelTerms *terms = job->terms;
  for (int64_t part = begin; part < end; part++)
    ISA_PICK(channel_loops)
        ->sum(terms, part * PART_ROWS, MIN((part + 1) * PART_ROWS, terms->rows),
              job->out + part * terms->channels);
}

bool channels_sum(const Host *host, const ChannelTerms *terms, float *sums) {
  int64_t parts = ceil_div(terms->rows, PART_ROWS);
  Job job = {terms, NULL, parts == 1 ? sums : HOST_SCRATCH(host, float, parts * terms->channels)};
  if (!job.out) return false;
  parallel_for(host->threads, parts, row_cycles(terms) * PART_ROWS, sum_parts, &job);
  if (parts != 1) floats_sum_columns(sums, job.out, parts, terms->channels, terms->channels);
  return true;
}
