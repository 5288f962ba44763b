// Picking slices of a tensor or a variable by index.
#include "core/device/variable.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/gather.h"

typedef struct Axes {
  int batch_dims, axis;  // The axis is UNKNOWN if its value is.
} Axes;

static Status *read_axes(OpContext *ctx, const Shape *params, Axes *axes) {
  int64_t batch_dims = attr_int(ctx->attrs, "batch_dims");
  int index_rank = tensor_rank(IN(1));
  REQUIRE_AT_RUN_TIME(batch_dims >= -index_rank && batch_dims <= index_rank,
                      "Expected batch_dims in the range [%d, %d], but got %jd", -index_rank, index_rank,
                      batch_dims);
  axes->batch_dims = checked_axis(batch_dims, index_rank);
  axes->axis = axes->batch_dims;
  REQUIRE(axes->batch_dims < params->rank, "params must be at least %d dimensional", axes->batch_dims + 1);
  if (ctx->num_inputs > 2) TRY(axis_from_input(ctx, 2, params->rank, &axes->axis));
  REQUIRE_AT_RUN_TIME(axes->axis == UNKNOWN || axes->axis >= axes->batch_dims,
                      "batch_dims (%d) must be less than or equal to axis (%d)", axes->batch_dims,
                      axes->axis);
  return OK;
}

static Status *gathered_shape(OpContext *ctx, const Shape *params, Shape *out) {
  const Shape *indices = IN_SHAPE(1);
  Axes axes;
  TRY(require_scalars(ctx, 2, ctx->num_inputs));
  if (params->rank == UNKNOWN || indices->rank == UNKNOWN) return OK;
  TRY(read_axes(ctx, params, &axes));
  if (axes.axis == UNKNOWN) return shape_of_rank(out, params->rank - 1 + indices->rank - axes.batch_dims);
  *out = shape_slice(params, 0, axes.axis);
  for (int axis = 0; axis < axes.batch_dims; axis++)
    TRY(status_prefix(dim_merge(&out->dims[axis], indices->dims[axis]),
                      "In batch dimension %d of params and indices: ", axis));
  TRY(shape_extend(out, indices, axes.batch_dims));
  return shape_extend(out, params, axes.axis + 1);
}

static Status *gather_from(OpContext *ctx, const Tensor *params) {
  const Shape *shape = &params->shape;
  Axes axes;
  TRY(read_axes(ctx, shape, &axes));
  Gather gather = {.batches = shape_product(shape, 0, axes.batch_dims),
                   .outer = shape_product(shape, axes.batch_dims, axes.axis),
                   .rows = shape->dims[axes.axis],
                   .width = shape_product(shape, axes.axis + 1, shape->rank),
                   .indices = op_indices(ctx, IN(1)),
                   .count = shape_product(IN_SHAPE(1), axes.batch_dims, tensor_rank(IN(1)))};
  TRY_ALLOC(gather.indices);
  TRY(require_in_range(gather.indices, tensor_count(IN(1)), gather.rows, "indices"));
  return gather_slices(ctx->run->threads, params->dtype, OUT(0)->data, params->data, &gather);
}

// The last axis of the indices addresses the first axes of the params.
static Status *gathered_nd_shape(OpContext *ctx, const Shape *params, Shape *out) {
  TRY(require_rank_between(ctx, 1, 1, MAX_RANK));
  REQUIRE(params->rank != 0, "params must be at least a vector");
  int64_t depth = tensor_dim(IN(1), -1);
  if (params->rank == UNKNOWN || depth == UNKNOWN) return OK;
  REQUIRE(depth <= params->rank, "index innermost dimension length must be <= params rank; saw: %jd vs. %d",
          depth, params->rank);
  *out = shape_slice(IN_SHAPE(1), 0, tensor_rank(IN(1)) - 1);
  REQUIRE_AT_RUN_TIME(shape_count(out) <= 0 || shape_count(params) != 0,
                      "Requested more than 0 entries, but params is empty. Params shape: %s",
                      SHAPE_TEXT(params));
  return shape_extend(out, params, (int)depth);
}

static Status *gather_nd_from(OpContext *ctx, const Tensor *params) {
  int depth = (int)tensor_dim(IN(1), -1);
  int64_t count = shape_product(IN_SHAPE(1), 0, tensor_rank(IN(1)) - 1);
  const int64_t *rows = NULL;
  TRY(flatten_indices(ctx, IN(1), count, depth, &params->shape, &rows));
  return gather_rows(ctx->run->threads, params->dtype, OUT(0)->data, params->data,
                     shape_product(&params->shape, depth, tensor_rank(params)), rows, count);
}

typedef struct Method {
  Status *(*shape)(OpContext *ctx, const Shape *params, Shape *out);
  Status *(*gather)(OpContext *ctx, const Tensor *params);
} Method;
static const Method along_axis = {gathered_shape, gather_from},
                    by_coordinates = {gathered_nd_shape, gather_nd_from};

static void hint_gathered(OpContext *ctx) {
  Shape elements, picked;
  if (!known_elements(ctx, 0, &elements) || !known_elements(ctx, 1, &picked)) return;
  for (int i = 0; i < picked.rank; i++)
    picked.dims[i] =
        picked.dims[i] >= 0 && picked.dims[i] < elements.rank ? elements.dims[picked.dims[i]] : UNKNOWN;
  hint_elements(ctx, 0, &picked);
}

static Status *shape_gather(OpContext *ctx) {
  const Method *method = ctx->op->data;
  TRY(method->shape(ctx, IN_SHAPE(0), OUT_SHAPE(0)));
  if (method == &along_axis) hint_gathered(ctx);
  return OK;
}

static Status *run_gather(OpContext *ctx) { return ((const Method *)ctx->op->data)->gather(ctx, IN(0)); }

static Status *shape_from_variable(OpContext *ctx) {
  return ((const Method *)ctx->op->data)->shape(ctx, held_shape(ctx, 0), OUT_SHAPE(0));
}

static Status *run_from_variable(OpContext *ctx) {
  const Method *method = ctx->op->data;
  Variable *variable = NULL;
  SCOPED(tensor_release) Tensor params = {0};
  TRY(tensor_variable(IN(0), &variable));
  TRY(variable_read(variable, OUT(0)->dtype, &params));
  TRY(method->shape(ctx, &params.shape, OUT_SHAPE(0)));
  TRY(op_alloc(ctx, 0, OUT_SHAPE(0)));
  return tensor_count(OUT(0)) ? method->gather(ctx, &params) : OK;
}

OP_FAMILY(gather_ops,  //
          {"Gather", shape_gather, run_gather, .data = &along_axis},
          {"GatherV2", shape_gather, run_gather, .data = &along_axis},
          {"GatherNd", shape_gather, run_gather, .data = &by_coordinates},
          {"ResourceGather", shape_from_variable, run_from_variable,
           .flags = OP_OWN_OUTPUTS | OP_READS_RESOURCES, .data = &along_axis},
          {"ResourceGatherNd", shape_from_variable, run_from_variable,
           .flags = OP_OWN_OUTPUTS | OP_READS_RESOURCES, .data = &by_coordinates});
