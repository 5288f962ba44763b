// Ops that call a function: in a counted loop, on each row, or once.
#include "core/op/run_time_checks.h"
#include "ops/control/calling.h"
#include "ops/drivers/arguments.h"

static Status *shape_for(OpContext *ctx) { return at_run_time(require_scalars(ctx, 0, 3)); }

static Status *run_for(OpContext *ctx) {
  int64_t start = tensor_int(IN(0), 0);
  int64_t limit = tensor_int(IN(1), 0);
  int64_t delta = tensor_int(IN(2), 0);
  REQUIRE(delta > 0   ? start <= limit
          : delta < 0 ? start >= limit
                      : start == limit,
          "Invalid start/limit/delta: %jd %jd %jd", start, limit, delta);
  SCOPED(closure_free) Closure body = {0};
  SCOPED(elements_free) Elements state = {0};
  TRY(closure_init(&body, ctx, "body", 0, 0));
  for (int i = 3; i < ctx->num_inputs; i++) TRY(elements_push(&state, IN(i)));
  for (int64_t i = start; delta > 0 ? i < limit : i > limit; i += delta) {
    SCOPED(tensor_release) Tensor counter = {0};
    SCOPED(elements_free) Elements next = {0};
    TRY(tensor_from_ints(&counter, DT_INT32, &SCALAR_SHAPE, &i));
    TRY(closure_call(&body, ctx, &(Elements){&counter, 1}, &state, &next));
    SWAP(state, next);
  }
  return output_components(ctx, &state);
}

static Status *shape_map(OpContext *ctx) {
  int64_t rows = UNKNOWN;
  for (int i = 0; i < attr_type_count(ctx, "Targuments"); i++) {
    TRY(require_rank_between(ctx, i, 1, MAX_RANK));
    TRY(dim_merge(&rows, shape_dim(IN_SHAPE(i), 0)));
  }
  TRY(shape_from_output_shapes(ctx));
  for (int i = 0; i < ctx->num_outputs; i++) TRY(shape_insert(OUT_SHAPE(i), 0, rows));
  return OK;
}

// The first row's result decides the shape.
static Status *store_row(OpContext *ctx, int output, int64_t row, const Tensor *result) {
  Shape shape;
  TRY(stacked_shape(tensor_dim(IN(0), 0), &result->shape, &shape));
  if (row == 0) TRY(op_alloc(ctx, output, &shape));
  REQUIRE(shape_equal(&shape, OUT_SHAPE(output)), "Result %d has shape %s in row %jd, unlike that of row 0",
          output, SHAPE_TEXT(&result->shape), row);
  int64_t size = tensor_count(result);
  return copy_elements(result->dtype, tensor_at(OUT(output), row * size), result->data, size);
}

static Status *run_map(OpContext *ctx) {
  int num_captured = attr_type_count(ctx, "Tcaptured");
  SCOPED(closure_free) Closure function = {0};
  TRY(closure_init(&function, ctx, "f", ctx->num_inputs, num_captured));
  int64_t rows = tensor_dim(IN(0), 0);
  for (int i = 0; rows == 0 && i < ctx->num_outputs; i++)
    TRY(op_alloc(ctx, i, shape_is_known(OUT_SHAPE(i)) ? OUT_SHAPE(i) : &SHAPE(0)));
  for (int64_t row = 0; row < rows; row++) {
    SCOPED(elements_free) Elements arguments = {0};
    SCOPED(elements_free) Elements results = {0};
    for (int i = 0; i < ctx->num_inputs - num_captured; i++) TRY(elements_push_row(&arguments, IN(i), row));
    TRY(closure_call(&function, ctx, &arguments, NULL, &results));
    TRY(check_components(ctx->attrs, &results));
    for (int i = 0; i < ctx->num_outputs; i++) TRY(store_row(ctx, i, row, &results.items[i]));
  }
  return OK;
}

static Status *shape_batch(OpContext *ctx) {
  int64_t rows = UNKNOWN;
  for (int i = 0; i < attr_type_count(ctx, "Tin"); i++) {
    TRY(at_run_time(require_rank_between(ctx, i, 1, MAX_RANK)));
    TRY(at_run_time(dim_merge(&rows, shape_dim(IN_SHAPE(i), 0))));
  }
  return OK;
}

// The size that a batch is padded to, since the function may have been made for just those.
static int64_t padded_size(const OpContext *ctx, int64_t rows) {
  const Attr *allowed = attr_list(ctx->attrs, "allowed_batch_sizes", ATTR_INT);
  for (int i = 0; rows && i < allowed->count; i++)
    if (allowed->ints[i] >= rows) return allowed->ints[i];
  return rows;
}

// Copies of the first row fill the batch.
static Status *pad_rows(const Tensor *tensor, int64_t rows, Tensor *padded) {
  Shape shape = tensor->shape;
  shape.dims[0] = rows;
  TRY(tensor_alloc(padded, tensor->dtype, &shape));
  TRY(copy_elements(tensor->dtype, padded->data, tensor->data, tensor_count(tensor)));
  int64_t width = row_width(tensor);
  for (int64_t at = tensor_count(tensor); at < rows * width; at += width)
    TRY(copy_elements(tensor->dtype, tensor_at(padded, at), tensor->data, width));
  return OK;
}

// Each request is a batch of its own.
static Status *run_batch(OpContext *ctx) {
  int count = attr_type_count(ctx, "Tin");
  int64_t rows = tensor_dim(IN(0), 0);
  int64_t padded = padded_size(ctx, rows);
  SCOPED(closure_free) Closure function = {0};
  SCOPED(elements_free) Elements arguments = {0};
  SCOPED(elements_free) Elements results = {0};
  TRY(closure_init(&function, ctx, "f", ctx->num_inputs, ctx->num_inputs - count));
  for (int i = 0; i < count; i++) {
    TRY(elements_push(&arguments, padded > rows ? &(Tensor){0} : IN(i)));
    if (padded > rows) TRY(pad_rows(IN(i), padded, &arguments.items[i]));
  }
  TRY(closure_call(&function, ctx, &arguments, NULL, &results));
  VEC_EACH (result, &results) {
    REQUIRE_OR(FAILED_PRECONDITION, tensor_dim(result, 0) == padded,
               "A batched result has shape %s, but must have the batch's %jd rows",
               SHAPE_TEXT(&result->shape), padded);
    result->shape.dims[0] = rows;
  }
  return output_components(ctx, &results);
}

OP_FAMILY(functional_ops,  //
          {"For", shape_for, run_for, .flags = CALLER_FLAGS},
          {"MapDefun", shape_map, run_map, .flags = CALLER_FLAGS},
          {"BatchFunction", shape_batch, run_batch, .flags = CALLER_FLAGS});
