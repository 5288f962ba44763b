#include "compute/elementwise/channels.h"

#include "base/pool.h"
#include "compute/elementwise/vector_math.h"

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

// Rows of a few channels waste most of a vector, so FOLD of them are taken as one.
enum { FOLD = 16, WIDEST_FOLDED = 31, FEWEST_FOLDED_ROWS = 8 * FOLD };

typedef struct Folded {
  ChannelTerms terms, rest;
  float parameters[5][FOLD * WIDEST_FOLDED];
} Folded;

static bool folds(const ChannelTerms *terms) {
  return terms->channels <= WIDEST_FOLDED && terms->channels % FOLD && terms->rows >= FEWEST_FOLDED_ROWS;
}

static const float *repeat(float *into, const float *values, int64_t channels) {
  for (int64_t i = 0; values && i < FOLD * channels; i++)
    into[i] = i < channels ? values[i] : into[i - channels];
  return values ? into : NULL;
}

static void fold_rows(const ChannelTerms *terms, Folded *folded) {
  int64_t channels = terms->channels, done = terms->rows / FOLD * FOLD * channels;
  folded->terms =
      (ChannelTerms){terms->rows / FOLD,
                     channels * FOLD,
                     {terms->first.values, repeat(folded->parameters[0], terms->first.center, channels),
                      repeat(folded->parameters[1], terms->first.scale, channels)},
                     {terms->second.values, repeat(folded->parameters[2], terms->second.center, channels),
                      repeat(folded->parameters[3], terms->second.scale, channels)}};
  folded->rest = *terms;
  folded->rest.rows %= FOLD;
  folded->rest.first.values += done;
  if (terms->second.values) folded->rest.second.values += done;
}

void channels_add(const ChannelTerms *terms, const float *shift, float *out, int threads) {
  if (!folds(terms)) {
    parallel_for(threads, terms->rows, row_cycles(terms), add_rows, &(Job){terms, shift, out});
    return;
  }
  Folded folded;
  fold_rows(terms, &folded);
  channels_add(&folded.terms, repeat(folded.parameters[4], shift, terms->channels), out, threads);
  channels_add(&folded.rest, shift, out + folded.terms.rows * folded.terms.channels, 1);
}

static void sum_parts(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const ChannelTerms *terms = job->terms;
  for (int64_t part = begin; part < end; part++)
    ISA_PICK(channel_loops)
        ->sum(terms, part * PART_ROWS, MIN((part + 1) * PART_ROWS, terms->rows),
              job->out + part * terms->channels);
}

static bool sum_folded(const Host *host, const ChannelTerms *terms, float *sums) {
  Folded folded;
  fold_rows(terms, &folded);
  float partial[(FOLD + 1) * WIDEST_FOLDED];
  if (!channels_sum(host, &folded.terms, partial)) return false;
  ISA_PICK(channel_loops)->sum(&folded.rest, 0, folded.rest.rows, partial + folded.terms.channels);
  floats_sum_columns(sums, partial, FOLD + 1, terms->channels, terms->channels);
  return true;
}

bool channels_sum(const Host *host, const ChannelTerms *terms, float *sums) {
  if (folds(terms)) return sum_folded(host, terms, sums);
  int64_t parts = ceil_div(terms->rows, PART_ROWS);
  Job job = {terms, NULL, parts == 1 ? sums : HOST_SCRATCH(host, float, parts * terms->channels)};
  if (!job.out) return false;
  parallel_for(host->threads, parts, row_cycles(terms) * PART_ROWS, sum_parts, &job);
  if (parts != 1) floats_sum_columns(sums, job.out, parts, terms->channels, terms->channels);
  return true;
}
