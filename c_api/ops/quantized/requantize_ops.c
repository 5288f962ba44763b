// Moving quantized tensors to another range: to eight bits, or to a common one for joining.
#include <math.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/compose.h"
#include "ops/quantized/levels.h"
#include "ops/state/elements.h"

// --- From 32 bits to 8 ---

static Levels used_levels(const OpContext *ctx) {
  const int32_t *values = IN(0)->data;
  int32_t least = INT32_MAX;
  int32_t most = INT32_MIN;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    least = MIN(least, values[i]);
    most = MAX(most, values[i]);
  }
  Levels levels = input_levels(ctx, 0, 1);
  return (Levels){DT_QUINT8, fminf(0, level_value(levels, least)), level_value(levels, most)};
}

static int64_t to_fixed_point(double value) { return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN; }

// In fixed point, with 16 bits of fraction.
static void narrow(const OpContext *ctx, Levels from, Levels to) {
  const double one = 0x1p16;
  float width = to.high - to.low;
  float middle = (float)((from.low + from.high) / 2.0);
  int64_t scale = 0;
  int64_t offset = (int64_t)one / 2;
  if (width != 0) {
    scale = to_fixed_point(255 * one * (from.high - from.low) / width);
    offset += to_fixed_point(middle * (float)(255.0 / width) * one);
    offset -= to_fixed_point(round(one * (to.low * 255.0) / width));
  }
  const int32_t *in = IN(0)->data;
  uint8_t *out = OUT(0)->data;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    int64_t level = ((in[i] * scale >> 32) + offset) >> 16;
    out[i] = (uint8_t)MAX(0, MIN(level, UINT8_MAX));
  }
}

static Status *shape_narrow(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return check_ranges(ctx, 1);
}

// The op is given its range, or finds it; and may give nothing but the range.
static Status *run_narrow(OpContext *ctx) {
  TRY(require_served(ctx, IN(0)->dtype, TYPE(QINT32)));
  Levels levels = ctx->num_inputs > 3 ? input_levels(ctx, 0, 3) : used_levels(ctx);
  output_levels(ctx, levels);
  if (ctx->num_outputs == 2) return OK;
  TRY(require_served(ctx, OUT(0)->dtype, TYPE(QUINT8)));
  REQUIRE(ctx->num_inputs == 3 || (levels.low <= 0 && levels.high >= levels.low),
          "The requested range must start at or below zero and must not fall, but is [%g, %g]", levels.low,
          levels.high);
  narrow(ctx, input_levels(ctx, 0, 1), levels);
  return OK;
}

// --- Joining. The inputs are the axis, the tensors, their ranges' bottoms, and then their tops. ---

static Status *shape_concat(OpContext *ctx) {
  int count = ctx->num_inputs / 3;
  for (int i = 1 + count; i < ctx->num_inputs; i++) TRY(require_single(ctx, i));
  Tensor result;
  TRY(sub_op_infer(ctx, &(SubOp){"Concat", ctx->inputs, 1 + count, ctx->attrs}, &result));
  *OUT_SHAPE(0) = result.shape;
  return check_ranges(ctx, ctx->num_inputs);
}

static Levels part_levels(const OpContext *ctx, int part) {
  int count = ctx->num_inputs / 3;
  return (Levels){OUT(0)->dtype, (float)tensor_real(IN(1 + count + part), 0),
                  (float)tensor_real(IN(1 + 2 * count + part), 0)};
}

static Levels common_levels(const OpContext *ctx) {
  Levels common = {OUT(0)->dtype, 0, -INFINITY};
  for (int part = 0; part < ctx->num_inputs / 3; part++) {
    common.low = fminf(common.low, part_levels(ctx, part).low);
    common.high = fmaxf(common.high, part_levels(ctx, part).high);
  }
  if (lowest_level(common.dtype) == 0) return common;
  float end = fmaxf(-common.low, fabsf(common.high));
  return (Levels){common.dtype, -end, end};
}

static Status *run_concat(OpContext *ctx) {
  int count = ctx->num_inputs / 3;
  Levels common = common_levels(ctx);
  SCOPED(elements_free) Elements parts = {0};
  const Tensor **inputs = SCRATCH(const Tensor *, count + 1);
  TRY_ALLOC(inputs);
  TRY(elements_resize(&parts, count));
  for (int i = 0; i < count; i++) {
    Levels own = part_levels(ctx, i);
    Tensor integers = as_integers(IN(1 + i));
    if (own.low == common.low && own.high == common.high)
      tensor_share(&parts.items[i], &integers);
    else
      TRY(requantized(&integers, own, common, &parts.items[i]));
    inputs[i] = &parts.items[i];
  }
  inputs[count] = IN(0);
  SCOPED(tensor_release) Tensor joined = {0};
  TRY(sub_op_run(ctx, &(SubOp){"ConcatV2", inputs, count + 1, ctx->attrs}, &joined));
  output_quantized(ctx, &joined);
  output_levels(ctx, common);
  return OK;
}

OP_FAMILY(requantize_ops,  //
          {"Requantize", shape_narrow, run_narrow}, {"RequantizationRange", shape_narrow, run_narrow},
          {"QuantizeDownAndShrinkRange", shape_narrow, run_narrow},
          {"QuantizedConcat", shape_concat, run_concat, TYPE(QUINT8) | TYPE(QINT32)});
