// Ops that tell a tensor's shape, or change nothing but it.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"

static Status *set_size(Tensor *out, int64_t index, int64_t size) {
  REQUIRE(out->dtype != DT_INT32 || size <= INT32_MAX, "A size of %jd does not fit the output type int32",
          size);
  tensor_set_int(out, index, size);
  return OK;
}

static Status *shape_shapes(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) {
    *OUT_SHAPE(i) = SHAPE(tensor_rank(IN(i)));
    hint_elements(ctx, i, IN_SHAPE(i));
  }
  return OK;
}

static Status *run_shapes(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++)
    for (int axis = 0; axis < tensor_rank(IN(i)); axis++)
      TRY(set_size(OUT(i), axis, IN_SHAPE(i)->dims[axis]));
  return OK;
}

enum { ELEMENT_COUNT, RANK };
static int64_t measure(const OpContext *ctx) {
  return ctx->op->variant == RANK ? tensor_rank(IN(0)) : shape_count(IN_SHAPE(0));
}

static Status *shape_measure(OpContext *ctx) {
  OUT_SHAPE(0)->rank = 0;
  hint_elements(ctx, 0, &SHAPE(measure(ctx)));
  return OK;
}

static Status *run_measure(OpContext *ctx) { return set_size(OUT(0), 0, measure(ctx)); }

static int64_t product_of_positive_dims(const Shape *shape) {
  int64_t product = 1;
  for (int axis = 0; axis < shape->rank; axis++) product = dim_multiply(product, MAX(shape->dims[axis], 1));
  return product;
}

// Works out the one dimension that is left open. Where both shapes are empty, their zeros cancel.
static Status *complete_shape(const Shape *in, Shape *out, bool is_exact) {
  int open = UNKNOWN;
  bool has_zero = false;
  for (int axis = 0; axis < out->rank; axis++) {
    has_zero |= out->dims[axis] == 0;
    if (out->dims[axis] != UNKNOWN) continue;
    REQUIRE_AT_RUN_TIME(open == UNKNOWN || !is_exact, "Only one input size may be -1, not both %d and %d",
                        open, axis);
    if (open != UNKNOWN) return OK;
    open = axis;
  }
  int64_t count = shape_count(in);
  if (count == UNKNOWN || out->rank == UNKNOWN || (has_zero && !is_exact)) return OK;
  // TensorFlow leaves it open in a graph, so nodes that never run may expect another size.
  if (has_zero && !count && is_building_graph && open != UNKNOWN) return OK;
  if (open != UNKNOWN) {
    int64_t rest = product_of_positive_dims(out);
    REQUIRE(
        count % rest == 0,
        "Input to reshape is a tensor with %jd values, but the requested shape requires a multiple of %jd",
        count, rest);
    out->dims[open] = (has_zero ? product_of_positive_dims(in) : count) / rest;
  }
  REQUIRE(shape_count(out) == count,
          "Input to reshape is a tensor with %jd values, but the requested shape is %s", count,
          SHAPE_TEXT(out));
  return OK;
}

static Status *shape_reshape(OpContext *ctx) {
  if (tensor_rank(IN(1)) != 0) {
    TRY(partial_shape_from_input(ctx, 1, OUT_SHAPE(0)));
  } else {
    *OUT_SHAPE(0) = SHAPE(value_is_known(ctx, 1) ? tensor_int(IN(1), 0) : UNKNOWN);
    REQUIRE(OUT_SHAPE(0)->dims[0] >= UNKNOWN, "Size 0 must be non-negative, not %jd", OUT_SHAPE(0)->dims[0]);
  }
  TRY(complete_shape(IN_SHAPE(0), OUT_SHAPE(0), value_is_known(ctx, 1)));
  pass_elements_on(ctx);
  return OK;
}

static Status *shape_squeeze(OpContext *ctx) {
  const Shape *in = IN_SHAPE(0);
  if (in->rank == UNKNOWN) return OK;
  const Attr *listed = attr_list(ctx->attrs, "squeeze_dims", ATTR_INT);
  uint32_t dropped = 0;
  for (int i = 0, axis = 0; i < listed->count; i++) {
    TRY(resolve_axis(listed->ints[i], in->rank, &axis));
    REQUIRE(dims_compatible(in->dims[axis], 1), "Can not squeeze dim[%d], expected a dimension of 1, got %jd",
            axis, in->dims[axis]);
    dropped |= 1U << axis;
  }
  if (!listed->count && !shape_is_known(in)) return OK;
  Shape *out = OUT_SHAPE(0);
  out->rank = 0;
  for (int axis = 0; axis < in->rank; axis++)
    if (listed->count ? !(dropped >> axis & 1) : in->dims[axis] != 1) out->dims[out->rank++] = in->dims[axis];
  pass_elements_on(ctx);
  return OK;
}

static Status *shape_expand(OpContext *ctx) {
  int axis = 0, rank = tensor_rank(IN(0));
  REQUIRE(dims_compatible(shape_count(IN_SHAPE(1)), 1), "'dim' must be a tensor with a single value");
  if (rank == UNKNOWN) return OK;
  if (!value_is_known(ctx, 1)) return shape_of_rank(OUT_SHAPE(0), rank + 1);
  TRY(resolve_axis(tensor_int(IN(1), 0), rank + 1, &axis));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  TRY(shape_insert(OUT_SHAPE(0), axis, 1));
  pass_elements_on(ctx);
  return OK;
}

static Status *shape_bitcast(OpContext *ctx) {
  int64_t from = (int64_t)dtype_size(IN(0)->dtype), into = (int64_t)dtype_size(OUT(0)->dtype);
  Shape *shape = OUT_SHAPE(0);
  *shape = *IN_SHAPE(0);
  if (from > into) return shape_append(shape, from / into);
  if (from == into || shape->rank == UNKNOWN) return OK;
  REQUIRE(shape->rank > 0 && dims_compatible(shape_dim(shape, -1), into / from),
          "Cannot bitcast from %s to %s: the last dimension of %s must be %jd", dtype_name(IN(0)->dtype),
          dtype_name(OUT(0)->dtype), SHAPE_TEXT(shape), into / from);
  shape->rank--;
  return OK;
}

// Callers pass -1 for a size that they leave open, so the sizes may be any numbers.
static Status *read_sizes(OpContext *ctx, int index, Shape *sizes) {
  if (!value_is_known(ctx, index)) return shape_from_input(ctx, index, sizes);
  TRY(require_rank(ctx, index, 1));
  TRY(shape_of_rank(sizes, tensor_count(IN(index))));
  for (int axis = 0; axis < sizes->rank; axis++) sizes->dims[axis] = tensor_int(IN(index), axis);
  return OK;
}

static Status *shape_broadcast_args(OpContext *ctx) {
  Shape given[2], broadcast;
  for (int i = 0; i < 2; i++) TRY(read_sizes(ctx, i, &given[i]));
  TRY(shape_broadcast(&given[0], &given[1], &broadcast));
  *OUT_SHAPE(0) = SHAPE(broadcast.rank);
  hint_elements(ctx, 0, &broadcast);
  return OK;
}

static Status *run_broadcast_args(OpContext *ctx) {
  Shape given[2];
  for (int i = 0; i < 2; i++) TRY(read_sizes(ctx, i, &given[i]));
  for (int back = 1, rank = (int)tensor_count(OUT(0)); back <= rank; back++) {
    int64_t left = back <= given[0].rank ? shape_dim(&given[0], -back) : 1,
            right = back <= given[1].rank ? shape_dim(&given[1], -back) : 1;
    REQUIRE(left == right || left == 1 || right == 1,
            "Incompatible shapes: sizes %jd and %jd do not broadcast", left, right);
    tensor_set_int(OUT(0), rank - back, left == 1 ? right : left);
  }
  return OK;
}

// The axes that each operand's gradient is summed over: those where it has length one, unless the two are
// alike.
static Status *summed_axes(OpContext *ctx, Shape *axes) {
  Shape given[2], broadcast;
  for (int i = 0; i < 2; i++) TRY(shape_from_input(ctx, i, &given[i]));
  TRY(shape_broadcast(&given[0], &given[1], &broadcast));
  for (int i = 0; i < 2; i++) {
    axes[i].rank = shape_is_known(&given[0]) && shape_is_known(&given[1]) ? 0 : UNKNOWN;
    if (axes[i].rank == UNKNOWN || shape_equal(&given[0], &given[1])) continue;
    for (int axis = 0, own = given[i].rank - broadcast.rank; axis < broadcast.rank; axis++, own++)
      if (own < 0 || given[i].dims[own] == 1) axes[i].dims[axes[i].rank++] = axis;
  }
  return OK;
}

static Status *shape_summed_axes(OpContext *ctx) {
  Shape axes[2];
  TRY(summed_axes(ctx, axes));
  for (int i = 0; i < 2; i++) {
    *OUT_SHAPE(i) = SHAPE(axes[i].rank);
    hint_elements(ctx, i, &axes[i]);
  }
  return OK;
}

static Status *run_summed_axes(OpContext *ctx) {
  Shape axes[2];
  TRY(summed_axes(ctx, axes));
  for (int i = 0; i < 2; i++)
    for (int at = 0; at < axes[i].rank; at++) tensor_set_int(OUT(i), at, axes[i].dims[at]);
  return OK;
}

OP_FAMILY(shape_ops,  //
          {"Shape", shape_shapes, run_shapes, .flags = OP_SHAPES_ONLY},
          {"ShapeN", shape_shapes, run_shapes, .flags = OP_SHAPES_ONLY},
          {"Size", shape_measure, run_measure, .flags = OP_SHAPES_ONLY, .variant = ELEMENT_COUNT},
          {"Rank", shape_measure, run_measure, .flags = OP_SHAPES_ONLY, .variant = RANK},
          {"Reshape", shape_reshape, .flags = OP_VIEW}, {"Squeeze", shape_squeeze, .flags = OP_VIEW},
          {"ExpandDims", shape_expand, .flags = OP_VIEW}, {"Bitcast", shape_bitcast, .flags = OP_VIEW},
          {"BroadcastArgs", shape_broadcast_args, run_broadcast_args},
          {"BroadcastGradientArgs", shape_summed_axes, run_summed_axes});
