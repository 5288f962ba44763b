#include "ops/nn/multiply.h"

#include "base/work.h"

enum { PIECE_ROWS = 96 };

// Products that share their right operand are one taller product, if their rows follow one another.
static void fold_batch_into_rows(Multiplication *m) {
  for (; m->batch_rank; m->batch_rank--) {
    BatchItem step = m->batch_steps[m->batch_rank - 1];
    int64_t count = m->batch_dims[m->batch_rank - 1], rows = m->matmul.rows;
    if (count == 1) continue;
    if (step.b) return;
    if (rows == 1) {
      m->matmul.a.row_step = step.a;
      m->out_row_step = step.out;
    }
    if (step.a != rows * m->matmul.a.row_step || step.out != rows * m->out_row_step) return;
    m->matmul.rows *= count;
  }
}

static Status *list_batch(OpContext *ctx, const Multiplication *m, Batch *batch) {
  int64_t count = 1;
  for (int axis = 0; axis < m->batch_rank; axis++) count *= m->batch_dims[axis];
  BatchItem *items = SCRATCH(BatchItem, count);
  TRY_ALLOC(items);
  *batch = (Batch){count, items};
  items[0] = (BatchItem){0};
  int64_t filled = 1;
  for (int axis = m->batch_rank - 1; axis >= 0; filled *= m->batch_dims[axis--]) {
    BatchItem step = m->batch_steps[axis];
    for (int64_t i = filled; i < filled * m->batch_dims[axis]; i++)
      items[i] = (BatchItem){items[i - filled].a + step.a, items[i - filled].b + step.b,
                             items[i - filled].out + step.out};
  }
  return OK;
}

typedef struct Job {
  const Multiplication *multiplication;
  Batch batch;
  int64_t pieces;  // Of each product.
} Job;

// One part of a complex matrix, or all of a real one, from this element on.
static Matrix part_of(Matrix matrix, int64_t first, DType dtype, int part) {
  int64_t parts = dtype_in(dtype, COMPLEX_TYPES) ? 2 : 1, size = (int64_t)dtype_size(dtype) / parts;
  return (Matrix){(const char *)matrix.data + (first * parts + part) * size, matrix.row_step * parts,
                  matrix.column_step * parts};
}

static void multiply_pieces(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const Multiplication *m = job->multiplication;
  const Matmul *whole = &m->matmul;
  int parts = dtype_in(m->dtype, COMPLEX_TYPES) ? 2 : 1;
  for (int64_t i = begin; i < end && !work_should_stop(); i++) {
    BatchItem item = job->batch.items[i / job->pieces];
    int64_t row = i % job->pieces * PIECE_ROWS;
    for (int a = 0; a < parts; a++)
      for (int b = 0; b < parts; b++) {
        Matmul piece = {.rows = MIN(PIECE_ROWS, whole->rows - row),
                        .depth = whole->depth,
                        .columns = whole->columns,
                        .a = part_of(whole->a, item.a + row * whole->a.row_step, m->dtype, a),
                        .b = part_of(whole->b, item.b, m->dtype, b)};
        Matrix out =
            part_of((Matrix){m->out, m->out_row_step, 1}, item.out + row * m->out_row_step, m->dtype, a ^ b);
        bool subtracts = (a && b) ^ (a && m->conjugates_a) ^ (b && m->conjugates_b);
        matmul_add_stoppably(scalar_of(m->dtype), &piece, (void *)out.data, out.row_step, out.column_step,
                             subtracts);
      }
  }
}

Status *multiply(OpContext *ctx, Multiplication *m) {
  fold_batch_into_rows(m);
  const Matmul *matmul = &m->matmul;
  OpHost host = op_host(ctx, m->weights);
  Output output = {m->out, m->out_row_step};
  if (m->dtype == DT_FLOAT && !m->batch_rank) {
    TRY_ALLOC(matmul_floats(&host.host, matmul, &output));
    return OK;
  }
  Job job = {m, .pieces = ceil_div(matmul->rows, PIECE_ROWS)};
  TRY(list_batch(ctx, m, &job.batch));
  if (m->dtype == DT_FLOAT) {
    TRY_ALLOC(matmul_floats_batch(&host.host, matmul, &job.batch, &output));
    return OK;
  }
  memset(m->out, 0, (size_t)(job.batch.count * matmul->rows * matmul->columns) * dtype_size(m->dtype));
  double cycles =
      200 + (double)MIN(matmul->rows, PIECE_ROWS) * (double)matmul->depth * (double)matmul->columns / 4;
  parallel_for(ctx->run->threads, job.batch.count * job.pieces, cycles, multiply_pieces, &job);
  return OK;
}
