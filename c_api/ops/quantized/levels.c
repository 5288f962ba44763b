// Between quantized integers and the floats that they stand for.
#include "ops/quantized/levels.h"

#include <math.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/loops.h"

Levels input_levels(const OpContext *ctx, int tensor, int low) {
  return (Levels){IN(tensor)->dtype, *(const float *)IN(low)->data, *(const float *)IN(low + 1)->data};
}

void output_levels(OpContext *ctx, Levels levels) {
  *(float *)OUT(ctx->num_outputs - 2)->data = levels.low;
  *(float *)OUT(ctx->num_outputs - 1)->data = levels.high;
}

Status *check_ranges(OpContext *ctx, int first) {
  *OUT_SHAPE(ctx->num_outputs - 2) = SCALAR_SHAPE;
  *OUT_SHAPE(ctx->num_outputs - 1) = SCALAR_SHAPE;
  return require_scalars(ctx, first, ctx->num_inputs);
}

Status *require_served(const OpContext *ctx, DType dtype, DTypeSet served) {
  REQUIRE_OR(NOT_FOUND, dtype_in(dtype, served), "No OpKernel was registered to support Op '%s' with %s",
             ctx->op->name, dtype_name(dtype));
  return OK;
}

static int64_t level_count(DType dtype) { return (int64_t)1 << 8 * dtype_size(dtype); }
int64_t lowest_level(DType dtype) {
  return dtype_in(storage_type(dtype), SIGNED_TYPES) ? -level_count(dtype) / 2 : 0;
}
int64_t highest_level(DType dtype) { return lowest_level(dtype) + level_count(dtype) - 1; }

// From the lowest level to one past the highest.
static double full_span(Levels levels) {
  double count = (double)level_count(levels.dtype);
  return (levels.high - levels.low) * (count / (count - 1));
}

float level_value(Levels levels, int64_t level) {
  if (levels.low == levels.high) return levels.low;
  double step = full_span(levels) / (double)level_count(levels.dtype);
  float origin = roundf(levels.low / (float)step) * (float)step;
  return (float)(origin + (double)(level - lowest_level(levels.dtype)) * step);
}

int64_t unclamped_level(Levels levels, float value) {
  if (levels.low == levels.high) return lowest_level(levels.dtype);
  double scale = (double)level_count(levels.dtype) / full_span(levels);
  double steps = round(value * scale) - round(levels.low * scale);
  return (int64_t)fmax(fmin(steps, 0x1p61), -0x1p61) + lowest_level(levels.dtype);
}

int64_t nearest_level(Levels levels, float value) {
  int64_t level = unclamped_level(levels, value);
  return MAX(lowest_level(levels.dtype), MIN(level, highest_level(levels.dtype)));
}

static float one_step(Levels levels) {
  return (levels.high - levels.low) / (float)(level_count(levels.dtype) - 1);
}

Levels product_levels(Levels a, Levels b) {
  float step = one_step(a) * one_step(b);
  return (Levels){DT_QINT32, step * (float)INT32_MIN, step * (float)INT32_MAX};
}

Status *requantized(const Tensor *tensor, Levels from, Levels to, Tensor *result) {
  float step = (float)((from.high - from.low) / ((double)level_count(from.dtype) - 1));
  float origin = from.high == from.low ? from.low : roundf(from.low / step) * step;
  origin -= (float)lowest_level(from.dtype) * step;
  float scale = to.high == to.low ? 0 : (float)(((double)level_count(to.dtype) - 1) / (to.high - to.low));
  float least = (float)lowest_level(to.dtype);
  float most = fminf((float)highest_level(to.dtype), 0x1.fffffep30F);
  float shift = roundf(to.low * scale) - least;
  TRY(tensor_alloc(result, storage_type(to.dtype), &tensor->shape));
  for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
    float value = origin + (float)tensor_int(tensor, i) * step;
    tensor_set_int(result, i, (int64_t)fminf(fmaxf(roundf(value * scale) - shift, least), most));
  }
  return OK;
}

Tensor as_integers(const Tensor *tensor) {
  Tensor integers = *tensor;
  integers.dtype = storage_type(tensor->dtype);
  return integers;
}

void output_quantized(OpContext *ctx, const Tensor *integers) {
  Tensor quantized = *integers;
  quantized.dtype = OUT(0)->dtype;
  op_share(ctx, 0, &quantized);
}
