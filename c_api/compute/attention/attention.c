#include "compute/attention/attention.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/work.h"
#include "compute/gemm/product.h"

enum { BLOCK_ROWS = STRIP_ROWS, LINE_FLOATS = ALIGNMENT / sizeof(float) };

// What a thread has packed, and for which matrix of the stack.
typedef struct Desk {
  _Alignas(ALIGNMENT) int64_t matrix;
  float *keys, *values, *scores;
} Desk;

typedef struct Job {
  const Attention *attention;
  int64_t blocks;  // Of each matrix.
  WeightsSource keys, values;
  float *scales;
  Desk *desks;
} Job;

static float *row_of(const Attention *a, int part, int64_t matrix, int64_t row) {
  const AttentionPart *p = &a->parts[part];
  int64_t offset = row * p->row_step;
  for (int axis = a->stack_rank - 1; axis >= 0; matrix /= a->stack_dims[axis--])
    offset += matrix % a->stack_dims[axis] * p->stack_steps[axis];
  return p->data ? p->data + offset : NULL;
}

static void pack(float *packed, WeightsSource source, const float *data) {
  source.data = data;
  pack_weights(packed, &source, PACKED_PANELS, 1);
}

static void multiply(const float *left, RowAxis rows, const float *packed, const WeightsSource *right,
                     Output output) {
  static const Segment whole_row = {0, 0};
  product_run(&(Product){left,
                         {{1}, {1}, {1}, rows},
                         {&whole_row, 1, right->depth, 1},
                         packed_weights(packed, right, PACKED_PANELS),
                         output},
              1);
}

static void attend(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const Attention *a = job->attention;
  Desk *desk = &job->desks[worker];
  for (int64_t block = begin; block < end && !work_should_stop(); block++) {
    int64_t matrix = block / job->blocks, row = block % job->blocks * BLOCK_ROWS;
    int64_t rows = MIN(BLOCK_ROWS, a->rows - row);
    if (desk->matrix != matrix) {
      pack(desk->keys, job->keys, row_of(a, ATTENTION_KEYS, matrix, 0));
      pack(desk->values, job->values, row_of(a, ATTENTION_VALUES, matrix, 0));
      desk->matrix = matrix;
    }
    Tail tail = {job->scales, NULL, row_of(a, ATTENTION_MASK, matrix, row),
                 a->parts[ATTENTION_MASK].row_step};
    multiply(row_of(a, ATTENTION_QUERIES, matrix, row),
             (RowAxis){rows, a->parts[ATTENTION_QUERIES].row_step, 1}, desk->keys, &job->keys,
             (Output){desk->scores, a->positions, tail});
    floats_softmax(desk->scores, desk->scores, rows, a->positions);
    multiply(desk->scores, (RowAxis){rows, a->positions, 1}, desk->values, &job->values,
             (Output){row_of(a, ATTENTION_RESULT, matrix, row), a->parts[ATTENTION_RESULT].row_step});
  }
}

static WeightsSource source_of(const AttentionPart *part, int64_t depth, int64_t columns) {
  return (WeightsSource){NULL, 1, depth, columns, 0, part->row_step, part->column_step};
}

bool attention_floats(const Host *host, const Attention *a) {
  Job job = {a, ceil_div(a->rows, BLOCK_ROWS), source_of(&a->parts[ATTENTION_KEYS], a->depth, a->positions),
             source_of(&a->parts[ATTENTION_VALUES], a->positions, a->width)};
  int64_t blocks = job.blocks;
  for (int axis = 0; axis < a->stack_rank; axis++) blocks *= a->stack_dims[axis];
  double cycles = BLOCK_ROWS * (double)a->positions * (2 + (double)(a->depth + a->width) / 16);
  int threads = threads_worth_using(host->threads, cycles * (double)blocks);
  int64_t keys = round_up(packed_size(&job.keys, PACKED_PANELS), LINE_FLOATS);
  int64_t values = round_up(packed_size(&job.values, PACKED_PANELS), LINE_FLOATS);
  int64_t each = keys + values + round_up(BLOCK_ROWS * a->positions, LINE_FLOATS);
  float *memory = HOST_SCRATCH(host, float, threads *each + a->positions);
  job.desks = HOST_SCRATCH(host, Desk, threads);
  if (!memory || !job.desks) return false;
  for (int i = 0; i < threads; i++, memory += each)
    job.desks[i] = (Desk){-1, memory, memory + keys, memory + keys + values};
  job.scales = memory;
  for (int64_t i = 0; i < a->positions; i++) job.scales[i] = a->scale;
  parallel_pieces(threads, blocks, 1, attend, &job);
  return true;
}
