#include "ops/linalg/matrices.h"

#include <math.h>

#include "compute/gemm/matmul.h"
#include "ops/drivers/convert.h"

static DType working_type(const Algebra *algebra) { return algebra->is_complex ? DT_COMPLEX128 : DT_DOUBLE; }
static int64_t matrix_count(const Tensor *tensor) { return tensor_dim(tensor, -2) * tensor_dim(tensor, -1); }
static int64_t doubles_of(const DenseMatrix *m) { return ((int64_t)m->rows * m->columns) << m->is_complex; }
static int batch_rank(const OpContext *ctx) { return tensor_rank(OUT(0)) - ctx->op->variant; }
static void *spare_slot(const Algebra *algebra) { return algebra->slots + MATRIX_SLOTS * algebra->slot_size; }

DenseMatrix matrix_new(Algebra *algebra, int64_t rows, int64_t columns) {
  return (DenseMatrix){algebra->slots + (size_t)algebra->free_slot++ * algebra->slot_size, (int)rows,
                       (int)columns, algebra->is_complex};
}

static int64_t broadcast_index(const Algebra *algebra, const Tensor *input) {
  const OpContext *ctx = algebra->ctx;
  int64_t index = 0, step = 1, rest = algebra->index;
  for (int axis = batch_rank(ctx) - 1, own = tensor_rank(input) - 3; own >= 0; axis--, own--) {
    index += rest % tensor_dim(OUT(0), axis) % tensor_dim(input, own) * step;
    rest /= tensor_dim(OUT(0), axis);
    step *= tensor_dim(input, own);
  }
  return index;
}

static void load_rows(const Algebra *algebra, const Tensor *tensor, void *into) {
  int64_t count = matrix_count(tensor);
  convert_row(working_type(algebra), into, tensor->dtype,
              tensor_at(tensor, broadcast_index(algebra, tensor) * count), count);
}

DenseMatrix matrix_load_transposed(Algebra *algebra, int input) {
  const Tensor *tensor = algebra->ctx->inputs[input];
  DenseMatrix m = matrix_new(algebra, tensor_dim(tensor, -1), tensor_dim(tensor, -2));
  load_rows(algebra, tensor, m.data);
  return m;
}

DenseMatrix matrix_load(Algebra *algebra, int input) {
  const Tensor *tensor = algebra->ctx->inputs[input];
  DenseMatrix m = matrix_new(algebra, tensor_dim(tensor, -2), tensor_dim(tensor, -1));
  load_rows(algebra, tensor, spare_slot(algebra));
  transpose_2d(m.data, m.rows, spare_slot(algebra), m.columns, m.rows, m.columns,
               dtype_size(working_type(algebra)));
  return m;
}

void values_store(const Algebra *algebra, int output, DType dtype, const void *values, int64_t count) {
  const Tensor *tensor = &algebra->ctx->outputs[output];
  convert_row(tensor->dtype, tensor_at(tensor, algebra->index * count), dtype, values, count);
}

void matrix_store(const Algebra *algebra, int output, const DenseMatrix *m, bool adjoint) {
  const Tensor *tensor = &algebra->ctx->outputs[output];
  int64_t rows = tensor_dim(tensor, -2), columns = tensor_dim(tensor, -1);
  double *ordered = adjoint ? m->data : spare_slot(algebra);
  if (!adjoint)
    transpose_2d(ordered, columns, m->data, m->rows, columns, rows, dtype_size(working_type(algebra)));
  for (int64_t i = 1; adjoint && m->is_complex && i < doubles_of(m); i += 2) ordered[i] = -ordered[i];
  values_store(algebra, output, working_type(algebra), ordered, rows * columns);
}

void matrix_fill(DenseMatrix *m, double value) {
  for (int64_t i = 0, count = doubles_of(m); i < count; i++) ((double *)m->data)[i] = value;
}

void matrix_clear_triangle(DenseMatrix *m, bool lower) {
  for (int column = 0; column < m->columns; column++) {
    double *begin = matrix_at(m, lower ? MIN(column + 1, m->rows) : 0, column);
    double *end = matrix_at(m, lower ? m->rows : MIN(column, m->rows), column);
    memset(begin, 0, (size_t)(end - begin) * sizeof *begin);
  }
}

bool matrix_is_finite(const DenseMatrix *m) {
  for (int64_t i = 0, count = doubles_of(m); i < count; i++)
    if (!isfinite(((const double *)m->data)[i])) return false;
  return true;
}

void set_diagonals(const Tensor *tensor) {
  int64_t columns = tensor_dim(tensor, -1), side = MIN(tensor_dim(tensor, -2), columns);
  for (int64_t first = 0, count = tensor_count(tensor); first < count; first += matrix_count(tensor))
    for (int64_t i = 0; i < side; i++)
      convert_row(tensor->dtype, tensor_at(tensor, first + i * (columns + 1)), DT_DOUBLE, &(double){1}, 1);
}

typedef struct Job {
  Algebra first;  // The other workers' memory follows its own.
  int64_t side;
  Status *_Atomic failure;
} Job;

static void apply_to_range(void *context, int64_t begin, int64_t end, int worker) {
  Job *job = context;
  Algebra algebra = job->first;
  algebra.slots += (size_t)worker * (MATRIX_SLOTS + 1) * algebra.slot_size;
  algebra.pivots += worker * job->side;
  algebra.values += worker * job->side;
  for (algebra.index = begin; algebra.index < end && !job->failure; algebra.index++) {
    algebra.free_slot = 0;
    Status *status = ((const MatrixOp *)algebra.ctx->op->data)->apply(&algebra), *none = NULL;
    if (status && !atomic_compare_exchange_strong(&job->failure, &none, status)) status_free(status);
  }
}

static void add_product(int64_t rows, int64_t depth, int64_t columns, Strided a, Strided b, Strided out,
                        bool subtract) {
  matmul_add(SCALAR_DOUBLE,
             &(Matmul){.rows = rows,
                       .depth = depth,
                       .columns = columns,
                       .a = {a.data, a.row_step, a.column_step},
                       .b = {b.data, b.row_step, b.column_step}},
             out.data, out.row_step, out.column_step, subtract);
}

Status *run_matrix_op(OpContext *ctx) {
  const MatrixOp *op = ctx->op->data;
  if (!tensor_count(IN(0))) {
    for (int i = 0; i < ctx->num_outputs; i++) memset(OUT(i)->data, 0, tensor_bytes(OUT(i)));
    if (op->fill_for_empty) op->fill_for_empty(ctx);
    return OK;
  }
  int64_t batch = shape_product(OUT_SHAPE(0), 0, batch_rank(ctx)), room = 0;
  for (int i = 0; i < MIN(ctx->num_inputs, 2); i++) room = MAX(room, matrix_count(IN(i)));
  for (int i = 0; i < ctx->num_outputs; i++) room = MAX(room, tensor_count(OUT(i)) / batch);
  REQUIRE_OR(RESOURCE_EXHAUSTED, room <= LARGEST_DENSE_MATRIX, "A matrix may have at most %d elements",
             LARGEST_DENSE_MATRIX);
  Job job = {{ctx, .is_complex = op->works_in_complex || dtype_in(IN(0)->dtype, COMPLEX_TYPES)},
             MIN(tensor_dim(IN(0), -2), tensor_dim(IN(0), -1))};
  TRY(linalg_module_load(&job.first.lapack));
  job.first.lapack->lend_product(add_product);
  double cycles = 2000 + (double)room * (double)(job.side + 10);
  int threads = (int)MIN(threads_worth_using(ctx->run->threads, cycles * (double)batch), batch);
  job.first.slot_size = (size_t)round_up(room * (int64_t)dtype_size(working_type(&job.first)), ALIGNMENT);
  job.first.slots = op_scratch(ctx, (int64_t)threads * (MATRIX_SLOTS + 1), job.first.slot_size);
  job.first.pivots = SCRATCH(int, (threads * job.side));
  job.first.values = SCRATCH(double, (threads * job.side));
  TRY_ALLOC(job.first.slots && job.first.pivots && job.first.values);
  parallel_for(threads, batch, cycles, apply_to_range, &job);
  return job.failure;
}

Status *batch_of(const OpContext *ctx, int input, Shape *batch) {
  TRY(require_rank_between(ctx, input, 2, MAX_RANK));
  int rank = tensor_rank(IN(input));
  *batch = rank == UNKNOWN ? UNKNOWN_SHAPE : shape_slice(IN_SHAPE(input), 0, rank - 2);
  return OK;
}

Status *batched_shape(Shape *shape, const Shape *batch, const Shape *tail) {
  *shape = *batch;
  return shape_extend(shape, tail, 0);
}

Status *square_side(const OpContext *ctx, int64_t *side) {
  int64_t rows = tensor_dim(IN(0), -2), columns = tensor_dim(IN(0), -1);
  REQUIRE(dims_compatible(rows, columns), "The matrices must be square, but have shape %s",
          SHAPE_TEXT(IN_SHAPE(0)));
  *side = MAX(rows, columns);
  return OK;
}
