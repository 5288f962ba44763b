// The gradients of simulated quantization: they pass inside the range, and go to its ends outside it.
#include <math.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/quantized/nudging.h"

enum { RANGE_IN_ATTRS, WHOLE, LAST_AXIS, AXIS_IN_ATTR };

// UNKNOWN for one range.
static int range_axis(const OpContext *ctx) {
  if (ctx->op->variant == AXIS_IN_ATTR) return (int)attr_int(ctx->attrs, "axis");
  return ctx->op->variant == LAST_AXIS ? tensor_rank(IN(1)) - 1 : UNKNOWN;
}

static Status *shape_gradient(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  TRY(shape_merge(OUT_SHAPE(0), IN_SHAPE(1)));
  int64_t axis = attr_int(ctx->attrs, "axis");
  int rank = tensor_rank(IN(1)) == UNKNOWN ? MAX_RANK : tensor_rank(IN(1));
  REQUIRE(ctx->op->variant != AXIS_IN_ATTR || (axis >= UNKNOWN && axis < rank),
          "Axis %jd is not -1, nor one of shape %s", axis, SHAPE_TEXT(IN_SHAPE(1)));
  if (ctx->op->variant == LAST_AXIS) TRY(require_rank_between(ctx, 1, 1, MAX_RANK));
  bool is_whole = ctx->op->variant != LAST_AXIS && range_axis(ctx) == UNKNOWN;
  Shape range = is_whole ? SCALAR_SHAPE : SHAPE(tensor_dim(IN(1), range_axis(ctx)));
  for (int i = 2; i < ctx->num_inputs; i++) {
    TRY(require_shape(ctx, i, &range));
    *OUT_SHAPE(i - 1) = range;
  }
  return OK;
}

typedef struct Interval {
  double low, high;
} Interval;

static Status *read_interval(const OpContext *ctx, int64_t slice, Interval *interval) {
  if (ctx->op->variant == RANGE_IN_ATTRS)
    *interval = (Interval){attr_float(ctx->attrs, "min"), attr_float(ctx->attrs, "max")};
  else
    *interval = (Interval){tensor_real(IN(2), slice), tensor_real(IN(3), slice)};
  if (ctx->op->variant == AXIS_IN_ATTR) return OK;
  Nudged nudged;
  TRY(nudge_range(ctx, (float)interval->low, (float)interval->high, &nudged));
  *interval = nudged.is_empty ? (Interval){-INFINITY, INFINITY} : (Interval){nudged.low, nudged.high};
  return OK;
}

static Status *run_gradient(OpContext *ctx) {
  int axis = range_axis(ctx);
  Around view = axis == UNKNOWN ? (Around){1, 1, tensor_count(IN(1))} : around_axis(IN_SHAPE(1), axis);
  DType dtype = IN(0)->dtype;
  for (int64_t slice = 0; slice < view.length; slice++) {
    Interval interval;
    TRY(read_interval(ctx, slice, &interval));
    double ends[2] = {0};
    for (int64_t i = 0; i < view.outer * view.inner; i++) {
      int64_t at = (i / view.inner * view.length + slice) * view.inner + i % view.inner;
      double x = tensor_real(IN(1), at);
      double gradient = tensor_real(IN(0), at);
      double passed = gradient * (x >= interval.low && x <= interval.high);
      convert_row(dtype, tensor_at(OUT(0), at), DT_DOUBLE, &passed, 1);
      if (ctx->op->variant == AXIS_IN_ATTR) continue;
      ends[0] += gradient * (x < interval.low);
      ends[1] += gradient * (x > interval.high);
    }
    for (int i = 1; i < ctx->num_outputs; i++)
      convert_row(dtype, tensor_at(OUT(i), slice), DT_DOUBLE, &ends[i - 1], 1);
  }
  return OK;
}

OP_FAMILY(clamp_gradient_ops,  //
          {"FakeQuantWithMinMaxArgsGradient", shape_gradient, run_gradient, .variant = RANGE_IN_ATTRS},
          {"FakeQuantWithMinMaxVarsGradient", shape_gradient, run_gradient, .variant = WHOLE},
          {"FakeQuantWithMinMaxVarsPerChannelGradient", shape_gradient, run_gradient, .variant = LAST_AXIS},
          {"QuantizeAndDequantizeV4Grad", shape_gradient, run_gradient, .variant = AXIS_IN_ATTR});
