// Transposing, reversing and rolling.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/elementwise.h"
#include "ops/drivers/region.h"
#include "ops/drivers/strided.h"

static Status *shape_transpose(OpContext *ctx) {
  Shape entries = SHAPE(tensor_rank(IN(0))), *out = OUT_SHAPE(0);
  TRY(require_shape(ctx, 1, &entries));
  TRY(shape_of_rank(out, MAX(entries.dims[0], tensor_dim(IN(1), 0))));
  if (!value_is_known(ctx, 1)) return OK;
  uint32_t seen = 0;
  for (int i = 0, axis = 0; i < out->rank; i++) {
    TRY(resolve_axis(tensor_int(IN(1), i), out->rank, &axis));
    REQUIRE_AT_RUN_TIME(!(seen >> axis & 1), "Axis %d is in the permutation twice", axis);
    seen |= 1U << axis;
    out->dims[i] = tensor_dim(IN(0), axis);
  }
  return OK;
}

static Status *output_transposed(OpContext *ctx, const Tensor *in) {
  int rank = tensor_rank(in);
  int64_t dense[MAX_RANK], strides[MAX_RANK];
  dense_strides(in->shape.dims, rank, dense);
  for (int i = 0; i < rank; i++) strides[i] = dense[checked_axis(tensor_int(IN(1), i), rank)];
  return op_output_region(ctx, 0, in, 0, strides);
}

static Status *run_transpose(OpContext *ctx) { return output_transposed(ctx, IN(0)); }

ELEMENTWISE(conjugate, EACH_COMPLEX, UNARY_LOOP, T, CONJUGATE(a));

static Status *run_conjugate_transpose(OpContext *ctx) {
  if (!dtype_in(IN(0)->dtype, COMPLEX_TYPES)) return run_transpose(ctx);
  SCOPED(tensor_release) Tensor conjugated = {0};
  TRY(tensor_alloc(&conjugated, IN(0)->dtype, IN_SHAPE(0)));
  TRY(map_tensors(ctx->run->threads, &conjugate, NULL, &conjugated, ctx->inputs, 1));
  return output_transposed(ctx, &conjugated);
}

// Input 1 lists the axes, or has a flag for each.
static Status *reversed_axes(const OpContext *ctx, uint32_t *axes) {
  *axes = 0;
  for (int i = 0, axis = 0; i < tensor_count(IN(1)); i++) {
    if (IN(1)->dtype == DT_BOOL) {
      *axes |= (uint32_t)(tensor_int(IN(1), i) != 0) << i;
      continue;
    }
    TRY(resolve_axis(tensor_int(IN(1), i), tensor_rank(IN(0)), &axis));
    REQUIRE(!(*axes >> axis & 1), "axis %d specified more than once.", axis);
    *axes |= 1U << axis;
  }
  return OK;
}

static Status *shape_reverse(OpContext *ctx) {
  if (tensor_rank(IN(0)) != 0)
    TRY(require_shape(ctx, 1, &SHAPE(IN(1)->dtype == DT_BOOL ? tensor_rank(IN(0)) : UNKNOWN)));
  return shape_unchanged(ctx);
}

static Status *run_reverse(OpContext *ctx) {
  uint32_t axes = 0;
  int64_t strides[MAX_RANK], first = 0;
  if (tensor_rank(IN(0)) && tensor_count(IN(0))) TRY(reversed_axes(ctx, &axes));
  dense_strides(IN_SHAPE(0)->dims, tensor_rank(IN(0)), strides);
  for (int axis = 0; axis < tensor_rank(IN(0)); axis++) {
    if (!(axes >> axis & 1)) continue;
    first += (tensor_dim(IN(0), axis) - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return op_output_region(ctx, 0, IN(0), first, strides);
}

static Status *shape_reverse_sequence(OpContext *ctx) {
  int64_t batch_axis = attr_int(ctx->attrs, "batch_dim"), time_axis = attr_int(ctx->attrs, "seq_dim");
  int rank = tensor_rank(IN(0)) == UNKNOWN ? MAX_RANK : tensor_rank(IN(0));
  REQUIRE_AT_RUN_TIME(
      MIN(batch_axis, time_axis) >= 0 && MAX(batch_axis, time_axis) < rank && batch_axis != time_axis,
      "batch_dim %jd and seq_dim %jd must be two different axes of shape %s", batch_axis, time_axis,
      SHAPE_TEXT(IN_SHAPE(0)));
  TRY(require_shape(ctx, 1, &SHAPE(tensor_dim(IN(0), (int)batch_axis))));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return tensor_rank(IN(0)) == UNKNOWN ? OK
                                       : dim_merge(&OUT_SHAPE(0)->dims[batch_axis], tensor_dim(IN(1), 0));
}

static Status *run_reverse_sequence(OpContext *ctx) {
  int batch_axis = (int)attr_int(ctx->attrs, "batch_dim"), time_axis = (int)attr_int(ctx->attrs, "seq_dim");
  Shape box = *IN_SHAPE(0);
  int64_t forward[MAX_RANK], backward[MAX_RANK], steps = box.dims[time_axis];
  dense_strides(box.dims, box.rank, forward);
  dense_strides(box.dims, box.rank, backward);
  int64_t step = forward[time_axis];
  backward[time_axis] = -step;
  box.dims[batch_axis] = 1;
  for (int64_t batch = 0; batch < tensor_count(IN(1)); batch++) {
    int64_t length = tensor_int(IN(1), batch), first = batch * forward[batch_axis],
            rest = first + length * step;
    REQUIRE(length >= 0 && length <= steps, "seq_lengths[%jd] = %jd is not in [0, %jd]", batch, length,
            steps);
    box.dims[time_axis] = length;
    if (length)
      TRY(copy_strided(ctx->run->threads, OUT(0)->dtype, box.dims, box.rank, tensor_at(OUT(0), first),
                       forward, tensor_at(IN(0), rest - step), backward));
    box.dims[time_axis] = steps - length;
    TRY(copy_strided(ctx->run->threads, OUT(0)->dtype, box.dims, box.rank, tensor_at(OUT(0), rest), forward,
                     tensor_at(IN(0), rest), forward));
  }
  return OK;
}

static Status *shape_roll(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  TRY(require_rank_between(ctx, 1, 0, 1));
  TRY(require_shape(ctx, 2, IN_SHAPE(1)));
  return shape_unchanged(ctx);
}

// Each shifted axis cuts the tensor in two, and every one of the resulting boxes moves as a whole.
static Status *run_roll(OpContext *ctx) {
  const Shape *shape = IN_SHAPE(0);
  int64_t shifts[MAX_RANK] = {0}, strides[MAX_RANK], dims[MAX_RANK];
  for (int64_t i = 0; i < tensor_count(IN(1)); i++) {
    int axis = 0;
    TRY(resolve_axis(tensor_int(IN(2), i), shape->rank, &axis));
    int64_t dim = shape->dims[axis];
    shifts[axis] = (shifts[axis] + tensor_int(IN(1), i) % dim + dim) % dim;
  }
  dense_strides(shape->dims, shape->rank, strides);
  for (uint32_t wrapped = 0; wrapped < 1U << shape->rank; wrapped++) {
    int64_t into = 0, from = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
      int64_t kept = shape->dims[axis] - shifts[axis];
      bool wraps = wrapped >> axis & 1;
      dims[axis] = wraps ? shifts[axis] : kept;
      from += wraps ? kept * strides[axis] : 0;
      into += wraps ? 0 : shifts[axis] * strides[axis];
    }
    TRY(copy_strided(ctx->run->threads, OUT(0)->dtype, dims, shape->rank, tensor_at(OUT(0), into), strides,
                     tensor_at(IN(0), from), strides));
  }
  return OK;
}

OP_FAMILY(reorder_ops,  //
          {"Transpose", shape_transpose, run_transpose, .flags = OP_OWN_OUTPUTS},
          {"ConjugateTranspose", shape_transpose, run_conjugate_transpose, .flags = OP_OWN_OUTPUTS},
          {"Reverse", shape_reverse, run_reverse, .flags = OP_OWN_OUTPUTS},
          {"ReverseV2", shape_reverse, run_reverse, .flags = OP_OWN_OUTPUTS},
          {"ReverseSequence", shape_reverse_sequence, run_reverse_sequence}, {"Roll", shape_roll, run_roll});
