// Ops that repeat a value.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/region.h"
#include "ops/drivers/strided.h"

static Status *fill_output(OpContext *ctx, const void *value) {
  return fill_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, value, tensor_count(OUT(0)));
}

static Status *shape_fill(OpContext *ctx) {
  TRY(require_single(ctx, 1));
  for (int64_t i = 0; IN(0)->data && i < tensor_count(IN(0)); i++)
    REQUIRE(tensor_int(IN(0), i) >= 0, "Dimension %jd must be >= 0", tensor_int(IN(0), i));
  if (tensor_rank(IN(0)) != 0) return shape_from_input(ctx, 0, OUT_SHAPE(0));
  OUT_SHAPE(0)->rank = 1;
  return dim_from_input(ctx, 0, &OUT_SHAPE(0)->dims[0]);
}

static Status *run_fill(OpContext *ctx) { return fill_output(ctx, IN(1)->data); }

static Status *shape_empty(OpContext *ctx) { return shape_from_input(ctx, 0, OUT_SHAPE(0)); }

static Status *run_clear(OpContext *ctx) {
  return clear_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, tensor_count(OUT(0)));
}

static Status *shape_zeros(OpContext *ctx) {
  const Hints *hints = input_hints(ctx, 0);
  if (hints && hints->held_dtype) ctx->output_hints[0] = *hints;
  return shape_unchanged(ctx);
}

static Status *run_zeros(OpContext *ctx) {
  if (OUT(0)->dtype != DT_VARIANT) return run_clear(ctx);
  for (int64_t i = 0, count = tensor_count(OUT(0)); i < count; i++) {
    const Object *object = *(Object **)tensor_at(IN(0), i);
    if (!object) continue;
    REQUIRE(object->type->zeros_like, "A %s has no zero", object->type->name);
    TRY(object->type->zeros_like(object, tensor_at(OUT(0), i)));
  }
  return OK;
}

static Status *run_ones(OpContext *ctx) {
  Complex128 one;
  fill_identity(BINARY_MUL, OUT(0)->dtype, true, &one, 1);
  return fill_output(ctx, &one);
}

static int hot_axis(const OpContext *ctx) {
  int64_t axis = attr_int(ctx->attrs, "axis");
  return axis == -1 ? tensor_rank(IN(0)) : axis >= 0 && axis <= tensor_rank(IN(0)) ? (int)axis : UNKNOWN;
}

static Status *shape_one_hot(OpContext *ctx) {
  int64_t depth;
  TRY(dim_from_input(ctx, 1, &depth));
  TRY(require_scalars(ctx, 2, 4));
  if (tensor_rank(IN(0)) == UNKNOWN) return OK;
  REQUIRE_AT_RUN_TIME(hot_axis(ctx) != UNKNOWN, "Expected axis to be -1 or between [0, %d]",
                      tensor_rank(IN(0)));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return shape_insert(OUT_SHAPE(0), hot_axis(ctx), depth);
}

static Status *run_one_hot(OpContext *ctx) {
  const int64_t *index = op_indices(ctx, IN(0));
  TRY_ALLOC(index);
  TRY(fill_output(ctx, IN(3)->data));
  Around around = around_axis(OUT_SHAPE(0), hot_axis(ctx));
  for (int64_t plane = 0; plane < around.outer; plane++)
    for (int64_t column = 0; column < around.inner; column++, index++)
      if (*index >= 0 && *index < around.length)
        TRY(copy_elements(OUT(0)->dtype,
                          tensor_at(OUT(0), (plane * around.length + *index) * around.inner + column),
                          IN(2)->data, 1));
  return OK;
}

static Status *shape_tile(OpContext *ctx) {
  Shape *out = OUT_SHAPE(0);
  TRY(shape_from_input(ctx, 1, out));
  if (out->rank == UNKNOWN) return shape_of_rank(out, tensor_rank(IN(0)));
  TRY(require_rank(ctx, 0, out->rank));
  for (int axis = 0; axis < out->rank; axis++)
    out->dims[axis] = dim_multiply(out->dims[axis], tensor_dim(IN(0), axis));
  return OK;
}

static Status *run_tile(OpContext *ctx) {
  int64_t dense[MAX_RANK], dims[2 * MAX_RANK], strides[2 * MAX_RANK];
  int rank = 0;
  dense_strides(IN_SHAPE(0)->dims, tensor_rank(IN(0)), dense);
  for (int axis = 0; axis < tensor_rank(IN(0)); axis++) {
    dims[rank] = tensor_dim(OUT(0), axis) / tensor_dim(IN(0), axis);
    strides[rank++] = 0;
    dims[rank] = tensor_dim(IN(0), axis);
    strides[rank++] = dense[axis];
  }
  return copy_strided(ctx->run->threads, OUT(0)->dtype, dims, rank, OUT(0)->data, NULL, IN(0)->data, strides);
}

static Status *shape_broadcast_to(OpContext *ctx) {
  const Shape *in = IN_SHAPE(0);
  Shape *out = OUT_SHAPE(0);
  TRY(shape_from_input(ctx, 1, out));
  if (out->rank == UNKNOWN) return OK;
  REQUIRE(in->rank <= out->rank, "Rank of input (%d) must be no greater than rank of output shape (%d)",
          in->rank, out->rank);
  for (int back = 1; back <= in->rank; back++)
    if (shape_dim(in, -back) != 1) {
      Status *status = dim_merge(&out->dims[out->rank - back], shape_dim(in, -back));
      if (shape_dim(in, -back) == 0) status = at_run_time(status);
      TRY(status_prefix(status, "Unable to broadcast %s: ", SHAPE_TEXT(in)));
    }
  return OK;
}

static Status *run_broadcast_to(OpContext *ctx) {
  int64_t strides[MAX_RANK];
  TRY(broadcast_strides(IN_SHAPE(0), OUT_SHAPE(0), strides));
  return op_output_region(ctx, 0, IN(0), 0, strides);
}

OP_FAMILY(fill_ops,  //
          {"Fill", shape_fill, run_fill}, {"Empty", shape_empty, run_clear},
          {"ZerosLike", shape_zeros, run_zeros},
          {"OnesLike", shape_unchanged, run_ones, NUMBER_TYPES | TYPE(BOOL), OP_SHAPES_ONLY},
          {"OneHot", shape_one_hot, run_one_hot}, {"Tile", shape_tile, run_tile},
          {"BroadcastTo", shape_broadcast_to, run_broadcast_to, .flags = OP_OWN_OUTPUTS});
