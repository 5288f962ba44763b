// Einsum as one batch of matrix products. Operands are read, and the output is written, where they lie
// whenever their axes allow it, so most transposes cost nothing.
#include "ops/drivers/strided.h"
#include "ops/nn/equation.h"
#include "ops/nn/multiply.h"

// An array indexed by labels. Its step is zero for a label that it lacks, and for one of size 1.
typedef struct Operand {
  void *data;
  const Tensor *tensor;  // If the data is still an input's own.
  int64_t steps[MAX_LABELS];
} Operand;

typedef struct Einsum {
  OpContext *ctx;
  DType dtype;
  Equation equation;
} Einsum;

static Status *shape_einsum(OpContext *ctx) {
  Equation equation;
  TRY(equation_read(ctx, &equation));
  if (!equation.is_known) return OK;
  OUT_SHAPE(0)->rank = equation.output.count;
  for (int axis = 0; axis < equation.output.count; axis++)
    OUT_SHAPE(0)->dims[axis] = equation.sizes[equation.output.items[axis]];
  return OK;
}

// A repeated label walks the diagonal.
static Operand operand_of(const Tensor *tensor, const Labels *labels) {
  Operand operand = {tensor->data, tensor};
  int64_t step = 1;
  for (int axis = labels->count - 1; axis >= 0; step *= tensor->shape.dims[axis--])
    if (tensor->shape.dims[axis] != 1) operand.steps[labels->items[axis]] += step;
  return operand;
}

// The labels that `owner` has, and that the two others have or lack as asked, from its longest step down.
static Labels labels_of(const Einsum *e, const Operand *owner, const Operand *second, bool in_second,
                        const Operand *third, bool in_third) {
  Labels labels = {0};
  for (int label = 0; label < e->equation.label_count; label++) {
    if (!owner->steps[label] || !second->steps[label] == in_second || !third->steps[label] == in_third)
      continue;
    int at = labels.count++;
    for (; at && owner->steps[labels.items[at - 1]] < owner->steps[label]; at--)
      labels.items[at] = labels.items[at - 1];
    labels.items[at] = (uint8_t)label;
  }
  return labels;
}

static Labels joined(Labels first, Labels second) {
  for (int i = 0; i < second.count; i++) first.items[first.count++] = second.items[i];
  return first;
}

static int64_t size_of(const Einsum *e, const Labels *labels) {
  int64_t size = 1;
  for (int i = 0; i < labels->count; i++) size *= e->equation.sizes[labels->items[i]];
  return size;
}

// The step of the one axis that the labels make together, or 0 if they make none.
static int64_t joint_step(const Einsum *e, const Operand *operand, const Labels *labels) {
  const uint8_t *items = labels->items;
  for (int i = 1; i < labels->count; i++)
    if (operand->steps[items[i - 1]] != operand->steps[items[i]] * e->equation.sizes[items[i]]) return 0;
  return labels->count ? operand->steps[items[labels->count - 1]] : 1;
}

static Status *new_operand(const Einsum *e, const Labels *labels, Operand *operand) {
  *operand = (Operand){op_scratch(e->ctx, size_of(e, labels), dtype_size(e->dtype))};
  TRY_ALLOC(operand->data);
  int64_t step = 1;
  for (int i = labels->count - 1; i >= 0; step *= e->equation.sizes[labels->items[i--]])
    operand->steps[labels->items[i]] = step;
  return OK;
}

static Status *copy_operand(const Einsum *e, const Operand *to, const Operand *from) {
  Labels labels = labels_of(e, to, to, true, to, true);
  int64_t dims[MAX_RANK], to_steps[MAX_RANK], from_steps[MAX_RANK];
  for (int i = 0; i < labels.count; i++) {
    dims[i] = e->equation.sizes[labels.items[i]];
    to_steps[i] = to->steps[labels.items[i]];
    from_steps[i] = from->steps[labels.items[i]];
  }
  return copy_strided(e->ctx->run->threads, e->dtype, dims, labels.count, to->data, to_steps, from->data,
                      from_steps);
}

// Views the operand as a batch of matrices, after copying it if that is the only way.
static Status *as_matrices(const Einsum *e, Operand *operand, const Labels *batch, const Labels *rows,
                           const Labels *columns, Matrix *matrix) {
  *matrix = (Matrix){operand->data, joint_step(e, operand, rows), joint_step(e, operand, columns)};
  if (MIN(matrix->row_step, matrix->column_step) == 1) return OK;
  Operand dense;
  Labels order = joined(joined(*batch, *rows), *columns);
  TRY(new_operand(e, &order, &dense));
  TRY(copy_operand(e, &dense, operand));
  *operand = dense;
  *matrix = (Matrix){dense.data, size_of(e, columns), 1};
  return OK;
}

// Each label of an operand is also the other's or the output's.
static Status *contract(const Einsum *e, Operand *a, Operand *b, const Operand *out) {
  Labels rows = labels_of(e, out, a, true, b, false), columns = labels_of(e, out, a, false, b, true);
  if (rows.count && joint_step(e, out, &rows) == 1) {
    SWAP(a, b);
    SWAP(rows, columns);
  }
  Labels batch = labels_of(e, out, a, true, b, true), depth = labels_of(e, b, a, true, out, false);
  Multiplication m = {e->dtype, {size_of(e, &rows), size_of(e, &depth), size_of(e, &columns)}};
  TRY(as_matrices(e, a, &batch, &rows, &depth, &m.matmul.a));
  TRY(as_matrices(e, b, &batch, &depth, &columns, &m.matmul.b));
  Operand result = *out;
  // Where the output has a diagonal, the products do not fill it.
  bool is_dense =
      !out->tensor || tensor_count(out->tensor) == size_of(e, &batch) * m.matmul.rows * m.matmul.columns;
  if (!is_dense || !joint_step(e, out, &rows) || joint_step(e, out, &columns) != 1) {
    Labels order = joined(joined(batch, rows), columns);
    TRY(new_operand(e, &order, &result));
  }
  m.weights = b->tensor;
  m.batch_rank = batch.count;
  for (int i = 0; i < batch.count; i++) {
    int label = batch.items[i];
    m.batch_dims[i] = e->equation.sizes[label];
    m.batch_steps[i] = (BatchItem){a->steps[label], b->steps[label], result.steps[label]};
  }
  m.out = result.data;
  m.out_row_step = joint_step(e, &result, &rows);
  TRY(multiply(e->ctx, &m));
  return result.data == out->data ? OK : copy_operand(e, out, &result);
}

// Sums over the labels that only this operand has, by multiplying it with ones.
static Status *sum_own_labels(const Einsum *e, Operand *operand, const Operand *other, const Operand *out) {
  Labels own = labels_of(e, operand, other, false, out, false);
  if (!own.count) return OK;
  Operand ones, sums;
  TRY(new_operand(e, &own, &ones));
  union {
    float single[2];
    double twice[2];
    int64_t integer;
  } one = {.twice = {0}};
  Scalar scalar = scalar_of(e->dtype);
  if (scalar == SCALAR_FLOAT)
    one.single[0] = 1;
  else if (scalar == SCALAR_DOUBLE)
    one.twice[0] = 1;
  else
    one.integer = 1;
  TRY(fill_elements(e->ctx->run->threads, e->dtype, ones.data, &one, size_of(e, &own)));
  Labels kept = labels_of(e, operand, &ones, false, &ones, false);
  TRY(new_operand(e, &kept, &sums));
  TRY(contract(e, &ones, operand, &sums));
  *operand = sums;
  return OK;
}

static Status *run_einsum(OpContext *ctx) {
  Einsum e = {ctx, OUT(0)->dtype};
  TRY(equation_read(ctx, &e.equation));
  Operand out = operand_of(OUT(0), &e.equation.output), inputs[2] = {0};
  Labels distinct = labels_of(&e, &out, &out, true, &out, true);
  bool sums_nothing = !tensor_count(IN(0)) || !tensor_count(IN(ctx->num_inputs - 1));
  if (sums_nothing || size_of(&e, &distinct) < tensor_count(OUT(0)))
    memset(out.data, 0, tensor_bytes(OUT(0)));
  if (sums_nothing) return OK;
  for (int i = 0; i < ctx->num_inputs; i++) inputs[i] = operand_of(IN(i), &e.equation.inputs[i]);
  for (int i = 0; i < ctx->num_inputs; i++) TRY(sum_own_labels(&e, &inputs[i], &inputs[!i], &out));
  return ctx->num_inputs == 1 ? copy_operand(&e, &out, &inputs[0])
                              : contract(&e, &inputs[0], &inputs[1], &out);
}

OP_FAMILY(einsum_ops, {"Einsum", shape_einsum, run_einsum, NUMBER_TYPES, OP_WIDEN_HALVES});
