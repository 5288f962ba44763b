// Broadcasting the parameters of a distribution.
#include "ops/random/parameters.h"

#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/strided.h"

static Status *common_shape(const OpContext *ctx, int num_parameters, Shape *shape) {
  *shape = SCALAR_SHAPE;
  for (int i = ctx->num_inputs - num_parameters; i < ctx->num_inputs; i++)
    TRY(shape_broadcast(shape, IN_SHAPE(i), shape));
  return OK;
}

Status *shape_with_parameters(OpContext *ctx, int num_parameters) {
  Shape common;
  Shape *shape = OUT_SHAPE(0);
  TRY(shape_from_input(ctx, 0, shape));
  TRY(at_run_time(common_shape(ctx, num_parameters, &common)));
  if (common.rank == UNKNOWN || shape->rank == UNKNOWN) return OK;
  Shape tail = shape_slice(shape, MAX(0, shape->rank - common.rank), shape->rank);
  REQUIRE_AT_RUN_TIME(shapes_compatible(&tail, &common), "Shape %s must end with that of the parameters, %s",
                      SHAPE_TEXT(shape), SHAPE_TEXT(&common));
  return OK;
}

Status *read_parameters(OpContext *ctx, int num_parameters, Parameters *parameters) {
  Shape common;
  TRY(common_shape(ctx, num_parameters, &common));
  parameters->count = shape_count(&common);
  for (int i = 0; i < num_parameters; i++) {
    const Tensor *given = IN(ctx->num_inputs - num_parameters + i);
    int64_t strides[MAX_RANK] = {0};
    for (int axis = 0, rank = tensor_rank(given); axis < rank; axis++)
      if (tensor_dim(given, axis) > 1)
        strides[common.rank - rank + axis] = shape_product(&given->shape, axis + 1, rank);
    const double *own = op_converted(ctx, given, DT_DOUBLE);
    double *all = SCRATCH(double, parameters->count);
    TRY_ALLOC(own && all);
    TRY(copy_strided(1, DT_DOUBLE, common.dims, common.rank, all, NULL, own, strides));
    parameters->values[i] = all;
  }
  return OK;
}
