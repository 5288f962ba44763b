// The helpers that shape rules share.
#include "core/op/kernel.h"
#include "core/op/run_time_checks.h"

_Thread_local bool is_building_graph;

Status *at_run_time(Status *status) {
  bool is_deferred = status && is_building_graph && status->code != RESOURCE_EXHAUSTED;
  return is_deferred ? status_recode(status, UNIMPLEMENTED) : status;
}

Status *require_rank(const OpContext *ctx, int index, int rank) {
  REQUIRE(rank_may_be(IN_SHAPE(index), rank),
          "Shape must be rank %d but is rank %d: input %d of %s has shape %s", rank, tensor_rank(IN(index)),
          index, ctx->op->name, SHAPE_TEXT(IN_SHAPE(index)));
  return OK;
}

Status *require_rank_between(const OpContext *ctx, int index, int lowest, int highest) {
  int rank = tensor_rank(IN(index));
  REQUIRE(rank == UNKNOWN || (rank >= lowest && rank <= highest),
          "Shape must be at %s rank %d but is rank %d: input %d of %s has shape %s",
          rank < lowest ? "least" : "most", rank < lowest ? lowest : highest, rank, index, ctx->op->name,
          SHAPE_TEXT(IN_SHAPE(index)));
  return OK;
}

Status *shape_with_rank(const OpContext *ctx, int index, int rank, Shape *shape) {
  TRY(require_rank(ctx, index, rank));
  *shape = *IN_SHAPE(index);
  return shape->rank == UNKNOWN ? shape_of_rank(shape, rank) : OK;
}

static Status *read_shape(OpContext *ctx, int index, int64_t lowest, Shape *shape) {
  const Tensor *input = IN(index);
  if (!value_is_known(ctx, index)) {
    const Hints *hints = input_hints(ctx, index);
    if (tensor_rank(input) != 1 || !hints || !hints->has_elements)
      return shape_of_rank(shape, tensor_dim(input, 0));
    return shape_make(shape, hints->elements.dims, hints->elements.rank);
  }
  TRY(shape_of_rank(shape, tensor_count(input)));
  for (int i = 0; i < shape->rank; i++) {
    shape->dims[i] = tensor_int(input, i);
    REQUIRE(shape->dims[i] >= UNKNOWN, "Dimension %jd must be >= %jd", shape->dims[i], lowest);
    REQUIRE_AT_RUN_TIME(shape->dims[i] >= lowest, "Dimension %jd must be >= %jd", shape->dims[i], lowest);
  }
  return OK;
}

Status *shape_from_input(OpContext *ctx, int index, Shape *shape) {
  TRY(require_rank(ctx, index, 1));
  return read_shape(ctx, index, 0, shape);
}

Status *partial_shape_from_input(OpContext *ctx, int index, Shape *shape) {
  TRY(require_rank_between(ctx, index, 0, 1));
  if (tensor_rank(IN(index)) != 0) return read_shape(ctx, index, UNKNOWN, shape);
  REQUIRE(!value_is_known(ctx, index) || tensor_int(IN(index), 0) == UNKNOWN,
          "The only valid scalar shape tensor is the fully unknown shape specified as -1");
  shape->rank = UNKNOWN;
  return OK;
}

Status *dim_from_input(OpContext *ctx, int index, int64_t *dim) {
  TRY(require_rank(ctx, index, 0));
  *dim = UNKNOWN;
  if (!value_is_known(ctx, index)) return OK;
  *dim = tensor_int(IN(index), 0);
  REQUIRE(*dim >= 0, "Input %d of %s must not be negative, but is %jd", index, ctx->op->name, *dim);
  return OK;
}

Status *shape_unchanged(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return OK;
}

Status *shape_all_same(OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++) TRY(shape_merge(OUT_SHAPE(0), IN_SHAPE(i)));
  return OK;
}

Status *shape_scalars(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) OUT_SHAPE(i)->rank = 0;
  return OK;
}

Status *shape_broadcast_inputs(OpContext *ctx) {
  TRY(shape_broadcast(IN_SHAPE(0), IN_SHAPE(1), OUT_SHAPE(0)));
  for (int i = 2; i < ctx->num_inputs; i++) TRY(shape_broadcast(OUT_SHAPE(0), IN_SHAPE(i), OUT_SHAPE(0)));
  return OK;
}

Status *require_shape(const OpContext *ctx, int index, const Shape *shape) {
  REQUIRE(shapes_compatible(IN_SHAPE(index), shape), "Input %d of %s must have shape %s, but has %s", index,
          ctx->op->name, SHAPE_TEXT(shape), SHAPE_TEXT(IN_SHAPE(index)));
  return OK;
}

Status *shape_all_scalars(OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++) TRY(require_rank(ctx, i, 0));
  return shape_scalars(ctx);
}
