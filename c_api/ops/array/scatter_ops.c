// Writing slices by index, into a new tensor, a copy or a variable. A row's variant is the Scatter's op.
#include "core/device/variable.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/strided.h"

// How many of the target's axes one index addresses, and how many axes the indices are laid out along.
typedef struct Addressing {
  int64_t depth;
  int index_axes;
} Addressing;

static Addressing by_rows(const Shape *indices) { return (Addressing){1, indices->rank}; }
static Addressing by_coordinates(const Shape *indices) {
  return indices->rank == 1 ? by_rows(indices) : (Addressing){shape_dim(indices, -1), indices->rank - 1};
}

static Status *check_updates(const Shape *target, const Shape *indices, const Shape *updates,
                             Addressing addressing) {
  REQUIRE_AT_RUN_TIME(target->rank != 0, "The target of a scatter must be at least 1-D");
  if (target->rank == UNKNOWN || indices->rank == UNKNOWN || addressing.depth == UNKNOWN) return OK;
  REQUIRE_AT_RUN_TIME(addressing.depth >= 1 && addressing.depth <= target->rank,
                      "Indices of shape %s cannot address shape %s", SHAPE_TEXT(indices), SHAPE_TEXT(target));
  Shape expected = shape_slice(indices, 0, addressing.index_axes);
  TRY(shape_extend(&expected, target, (int)addressing.depth));
  REQUIRE(shapes_compatible(updates, &expected),
          "Updates must have shape %s for indices of shape %s and a target of shape %s, but have %s",
          SHAPE_TEXT(&expected), SHAPE_TEXT(indices), SHAPE_TEXT(target), SHAPE_TEXT(updates));
  return OK;
}

static Status *scatter_by_coordinates(OpContext *ctx, const Tensor *target, const Tensor *indices,
                                      const Tensor *updates) {
  Addressing addressing = by_coordinates(&indices->shape);
  int depth = (int)addressing.depth;
  Scatter scatter = {.op = ctx->op->variant,
                     .rows = shape_product(&target->shape, 0, depth),
                     .width = shape_product(&target->shape, depth, tensor_rank(target)),
                     .count = shape_product(&indices->shape, 0, addressing.index_axes)};
  TRY(flatten_indices(ctx, indices, scatter.count, depth, &target->shape, &scatter.indices));
  return scatter_rows(ctx->run->threads, target->dtype, target->data, updates->data, &scatter);
}

static Status *check_tensor_updates(const OpContext *ctx, int indices) {
  TRY(require_rank_between(ctx, indices, 1, MAX_RANK));
  REQUIRE_AT_RUN_TIME(
      tensor_rank(IN(indices)) != 1 || (tensor_dim(IN(indices), 0) <= 0 && shape_dim(OUT_SHAPE(0), 0) <= 0),
      "Indices must have a last dimension that holds their coordinates, but have shape %s",
      SHAPE_TEXT(IN_SHAPE(indices)));
  REQUIRE(shape_count(OUT_SHAPE(0)) != 0 || shape_count(IN_SHAPE(indices)) <= 0,
          "Indices and updates specified for empty output shape");
  REQUIRE_AT_RUN_TIME(tensor_rank(IN(indices + 1)) != 0, "Updates must have rank at least one");
  Status *status = check_updates(OUT_SHAPE(0), IN_SHAPE(indices), IN_SHAPE(indices + 1),
                                 by_coordinates(IN_SHAPE(indices)));
  return tensor_rank(IN(indices)) == 1 ? at_run_time(status) : status;
}

static Status *shape_into_zeros(OpContext *ctx) {
  TRY(shape_from_input(ctx, 2, OUT_SHAPE(0)));
  return check_tensor_updates(ctx, 0);
}

static Status *run_into_zeros(OpContext *ctx) {
  TRY(clear_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, tensor_count(OUT(0))));
  return scatter_by_coordinates(ctx, OUT(0), IN(0), IN(1));
}

static Status *shape_into_copy(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return check_tensor_updates(ctx, 1);
}

static Status *run_into_copy(OpContext *ctx) {
  TRY(op_forward(ctx, 0, 0));
  return scatter_by_coordinates(ctx, OUT(0), IN(1), IN(2));
}

static Status *run_variable_coordinates(OpContext *ctx) {
  SCOPED(update_end) Update update = {0};
  TRY(require_rank_between(ctx, 1, 1, MAX_RANK));
  TRY(update_begin(&update, ctx->inputs, 1, IN(2)->dtype));
  TRY(check_updates(&update.values[0]->shape, IN_SHAPE(1), IN_SHAPE(2), by_coordinates(IN_SHAPE(1))));
  if (ctx->num_outputs) op_share(ctx, 0, IN(0));
  return scatter_by_coordinates(ctx, update.values[0], IN(1), IN(2));
}

static Status *shape_variable(OpContext *ctx) { return ctx->num_outputs ? shape_unchanged(ctx) : OK; }

static Status *shape_wrapped_rows(OpContext *ctx) {
  TRY(at_run_time(require_rank(ctx, 1, 1)));
  TRY(at_run_time(check_updates(IN_SHAPE(0), IN_SHAPE(1), IN_SHAPE(2), by_rows(IN_SHAPE(1)))));
  return shape_unchanged(ctx);
}

// Indices wrap around. TensorFlow also changes the input itself, but here a tensor is a value.
static Status *run_wrapped_rows(OpContext *ctx) {
  TRY(op_forward(ctx, 0, 0));
  if (!tensor_count(OUT(0))) return OK;
  int64_t *indices = SCRATCH(int64_t, tensor_count(IN(1)));
  TRY_ALLOC(indices);
  Scatter scatter = {.op = ctx->op->variant,
                     .rows = tensor_dim(IN(0), 0),
                     .width = row_width(IN(0)),
                     .indices = indices,
                     .count = tensor_count(IN(1))};
  for (int64_t i = 0; i < scatter.count; i++)
    indices[i] = (tensor_int(IN(1), i) % scatter.rows + scatter.rows) % scatter.rows;
  return scatter_rows(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, IN(2)->data, &scatter);
}

// A scalar update serves every element.
static Status *run_variable_rows(OpContext *ctx) {
  SCOPED(update_end) Update update = {0};
  SCOPED(tensor_release) Tensor repeated = {0};
  TRY(update_begin(&update, ctx->inputs, 1, IN(2)->dtype));
  const Tensor *target = update.values[0], *updates = IN(2);
  TRY(check_updates(&target->shape, IN_SHAPE(1), tensor_rank(updates) ? &updates->shape : &UNKNOWN_SHAPE,
                    by_rows(IN_SHAPE(1))));
  Scatter scatter = {.op = ctx->op->variant,
                     .rows = tensor_dim(target, 0),
                     .width = row_width(target),
                     .indices = op_indices(ctx, IN(1)),
                     .count = tensor_count(IN(1)),
                     .repeats_update = !tensor_rank(updates)};
  TRY_ALLOC(scatter.indices);
  TRY(require_in_range(scatter.indices, scatter.count, scatter.rows, "indices"));
  if (scatter.op == BINARY_DIV && dtype_in(updates->dtype, INTEGER_TYPES))
    for (int64_t i = 0, count = tensor_count(updates); i < count; i++)
      REQUIRE(tensor_int(updates, i), "Integer division by zero");
  if (scatter.repeats_update && scatter.count) {
    TRY(tensor_alloc(&repeated, updates->dtype, &SHAPE(scatter.width)));
    TRY(fill_elements(1, updates->dtype, repeated.data, updates->data, scatter.width));
    updates = &repeated;
  }
  if (ctx->num_outputs) op_share(ctx, 0, IN(0));
  return scatter_rows(ctx->run->threads, target->dtype, target->data, updates->data, &scatter);
}

#define ARITHMETIC_TYPES (NUMBER_TYPES | TYPE(BOOL))
#define COPY_ROW(name, op, served) {name, shape_into_copy, run_into_copy, served, OP_OWN_OUTPUTS, op}
#define COORDINATES_ROW(name, op, served) \
  {name, shape_variable, run_variable_coordinates, served, OP_OWN_OUTPUTS, op}
#define WRAPPED_ROW(name, op, served) {name, shape_wrapped_rows, run_wrapped_rows, served, OP_OWN_OUTPUTS, op}
#define ROWS_ROW(name, op, served) {name, shape_variable, run_variable_rows, served, OP_OWN_OUTPUTS, op}

OP_FAMILY(
    scatter_ops,  //
    {"ScatterNd", shape_into_zeros, run_into_zeros, ARITHMETIC_TYPES | TYPE(STRING), .variant = BINARY_ADD},
    COPY_ROW("TensorScatterUpdate", SCATTER_ASSIGN, 0),
    COPY_ROW("TensorScatterAdd", BINARY_ADD, ARITHMETIC_TYPES),
    COPY_ROW("TensorScatterSub", BINARY_SUB, ARITHMETIC_TYPES),
    COPY_ROW("TensorScatterMax", BINARY_MAX, REAL_TYPES | TYPE(BOOL)),
    COPY_ROW("TensorScatterMin", BINARY_MIN, REAL_TYPES | TYPE(BOOL)),
    COORDINATES_ROW("ResourceScatterNdUpdate", SCATTER_ASSIGN, 0),
    COORDINATES_ROW("ResourceScatterNdAdd", BINARY_ADD, ARITHMETIC_TYPES),
    COORDINATES_ROW("ResourceScatterNdSub", BINARY_SUB, ARITHMETIC_TYPES),
    ROWS_ROW("ResourceScatterUpdate", SCATTER_ASSIGN, 0),
    ROWS_ROW("ResourceScatterAdd", BINARY_ADD, NUMBER_TYPES),
    ROWS_ROW("ResourceScatterSub", BINARY_SUB, NUMBER_TYPES),
    ROWS_ROW("ResourceScatterMul", BINARY_MUL, NUMBER_TYPES),
    ROWS_ROW("ResourceScatterDiv", BINARY_DIV, NUMBER_TYPES),
    ROWS_ROW("ResourceScatterMax", BINARY_MAX, REAL_TYPES),
    ROWS_ROW("ResourceScatterMin", BINARY_MIN, REAL_TYPES), ROWS_ROW("ScatterUpdate", SCATTER_ASSIGN, 0),
    ROWS_ROW("ScatterAdd", BINARY_ADD, NUMBER_TYPES), ROWS_ROW("ScatterSub", BINARY_SUB, NUMBER_TYPES),
    ROWS_ROW("ScatterMul", BINARY_MUL, NUMBER_TYPES), ROWS_ROW("ScatterDiv", BINARY_DIV, NUMBER_TYPES),
    ROWS_ROW("ScatterMax", BINARY_MAX, REAL_TYPES), ROWS_ROW("ScatterMin", BINARY_MIN, REAL_TYPES),
    COORDINATES_ROW("ResourceScatterNdMax", BINARY_MAX, REAL_TYPES),
    COORDINATES_ROW("ResourceScatterNdMin", BINARY_MIN, REAL_TYPES),
    COORDINATES_ROW("ScatterNdUpdate", SCATTER_ASSIGN, 0),
    COORDINATES_ROW("ScatterNdAdd", BINARY_ADD, NUMBER_TYPES),
    COORDINATES_ROW("ScatterNdSub", BINARY_SUB, NUMBER_TYPES),
    COORDINATES_ROW("ScatterNdMax", BINARY_MAX, REAL_TYPES),
    COORDINATES_ROW("ScatterNdMin", BINARY_MIN, REAL_TYPES),
    COPY_ROW("ScatterNdNonAliasingAdd", BINARY_ADD, ARITHMETIC_TYPES),
    WRAPPED_ROW("InplaceUpdate", SCATTER_ASSIGN, 0), WRAPPED_ROW("InplaceAdd", BINARY_ADD, NUMBER_TYPES),
    WRAPPED_ROW("InplaceSub", BINARY_SUB, NUMBER_TYPES));
