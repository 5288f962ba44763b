// The layers of eight-bit graphs. Each hands plain integers to the op that it is named after, which is its
// row's `data`.
#include <math.h>

#include "ops/drivers/compose.h"
#include "ops/drivers/convert.h"
#include "ops/quantized/levels.h"

#define PLAIN_OP ((const char *)ctx->op->data)

// The variant is the number of inputs that come before the ranges.
static Status *shape_like_plain(OpContext *ctx) {
  Tensor result;
  TRY(check_ranges(ctx, ctx->op->variant));
  TRY(sub_op_infer(ctx, &(SubOp){PLAIN_OP, ctx->inputs, ctx->op->variant, ctx->attrs}, &result));
  *OUT_SHAPE(0) = result.shape;
  return OK;
}

static Status *require_operands(const OpContext *ctx, DTypeSet served) {
  TRY(require_served(ctx, IN(0)->dtype, served));
  TRY(require_served(ctx, IN(1)->dtype, (DTypeSet)1 << IN(0)->dtype));
  return require_served(ctx, OUT(0)->dtype, TYPE(QINT32));
}

// --- Products ---

// The levels counted from that of zero, in float64, where sums of their products are exact.
static Status *centred(const OpContext *ctx, int input, Levels levels, Tensor *result) {
  TRY(tensor_converted(ctx, IN(input), DT_DOUBLE, result));
  double zero = (int32_t)unclamped_level(levels, 0);
  double *values = result->data;
  for (int64_t i = 0, count = tensor_count(result); i < count; i++) values[i] -= zero;
  return OK;
}

static Status *run_product(OpContext *ctx) {
  TRY(require_operands(ctx, TYPE(QUINT8)));
  Levels a = input_levels(ctx, 0, 2);
  Levels b = input_levels(ctx, 1, 4);
  REQUIRE(a.high > a.low && b.high > b.low, "The top of each range must be larger than its bottom");
  SCOPED(tensor_release) Tensor left = {0};
  SCOPED(tensor_release) Tensor right = {0};
  SCOPED(tensor_release) Tensor product = {0};
  TRY(centred(ctx, 0, a, &left));
  TRY(centred(ctx, 1, b, &right));
  TRY(sub_op_run(ctx, SUB_OP(PLAIN_OP, ctx->attrs, &left, &right), &product));
  const double *sums = product.data;
  int32_t *out = OUT(0)->data;
  // TensorFlow adds in 32 bits, which wrap.
  for (int64_t i = 0, count = tensor_count(&product); i < count; i++)
    out[i] = fabs(sums[i]) < 0x1p63 ? (int32_t)(int64_t)sums[i] : 0;
  output_levels(ctx, product_levels(a, b));
  return OK;
}

// --- Sums, in a range that is wide enough for any ---

static Levels sum_levels(Levels a, Levels b, float headroom) {
  float end = fmaxf(fmaxf(a.high, -a.low), fmaxf(b.high, -b.low)) * headroom;
  return (Levels){DT_QINT32, -end, end};
}

// A tensor's levels are spread evenly from those of 0 and 1. A single operand is converted by itself.
static Status *widened(const OpContext *ctx, int input, Levels from, Levels to, bool is_single,
                       Tensor *result) {
  int64_t origin = unclamped_level(to, level_value(from, 0));
  int64_t step = (int32_t)(unclamped_level(to, level_value(from, 1)) - origin);
  TRY(tensor_alloc(result, DT_INT32, IN_SHAPE(input)));
  const uint8_t *levels = IN(input)->data;
  int32_t *wide = result->data;
  for (int64_t i = 0, count = tensor_count(result); i < count; i++)
    wide[i] = (int32_t)MAX(INT32_MIN, MIN(origin + levels[i] * step, INT32_MAX));
  if (is_single) *wide = (int32_t)nearest_level(to, level_value(from, *levels));
  return OK;
}

static Status *run_add(OpContext *ctx) {
  TRY(require_operands(ctx, TYPE(QUINT8)));
  Levels a = input_levels(ctx, 0, 2);
  Levels b = input_levels(ctx, 1, 4);
  Levels levels = sum_levels(a, b, 0x1p14F);
  SCOPED(tensor_release) Tensor left = {0};
  SCOPED(tensor_release) Tensor right = {0};
  bool is_left_single = tensor_count(IN(0)) == 1;
  TRY(widened(ctx, 0, a, levels, is_left_single, &left));
  TRY(widened(ctx, 1, b, levels, !is_left_single && tensor_count(IN(1)) == 1, &right));
  TRY(sub_op_run(ctx, SUB_OP(PLAIN_OP, NULL, &left, &right), &left));
  output_quantized(ctx, &left);
  output_levels(ctx, levels);
  return OK;
}

static Status *run_bias_add(OpContext *ctx) {
  TRY(require_operands(ctx, TYPE(QUINT8) | TYPE(QINT8)));
  Levels a = input_levels(ctx, 0, 2);
  Levels b = input_levels(ctx, 1, 4);
  Levels levels = sum_levels(a, b, 0x1p17F);
  SCOPED(tensor_release) Tensor sums = {0};
  SCOPED(tensor_release) Tensor bias = {0};
  TRY(requantized(IN(0), a, levels, &sums));
  TRY(requantized(IN(1), b, levels, &bias));
  int32_t zero = (int32_t)nearest_level(levels, 0);
  for (int64_t i = 0; i < tensor_count(&bias); i++) ((int32_t *)bias.data)[i] += zero;
  TRY(sub_op_run(ctx, SUB_OP(PLAIN_OP, NULL, &sums, &bias), &sums));
  output_quantized(ctx, &sums);
  output_levels(ctx, levels);
  return OK;
}

// --- Those that keep their input's range ---

static Status *shape_same_range(OpContext *ctx) {
  TRY(check_ranges(ctx, 1));
  return shape_unchanged(ctx);
}

// The variant is the upper bound, if there is one.
static Status *run_relu(OpContext *ctx) {
  Levels levels = input_levels(ctx, 0, 1);
  TRY(require_served(ctx, levels.dtype, TYPE(QUINT8) | TYPE(QINT32)));
  TRY(require_served(ctx, OUT(0)->dtype, (DTypeSet)1 << levels.dtype));
  int64_t bounds[] = {nearest_level(levels, 0), ctx->op->variant
                                                    ? nearest_level(levels, (float)ctx->op->variant)
                                                    : highest_level(levels.dtype)};
  Tensor integers = as_integers(IN(0));
  SCOPED(tensor_release) Tensor low = {0};
  SCOPED(tensor_release) Tensor high = {0};
  SCOPED(tensor_release) Tensor clamped = {0};
  TRY(tensor_from_ints(&low, integers.dtype, &SCALAR_SHAPE, &bounds[0]));
  TRY(tensor_from_ints(&high, integers.dtype, &SCALAR_SHAPE, &bounds[1]));
  TRY(sub_op_run(ctx, SUB_OP("Maximum", NULL, &integers, &low), &clamped));
  TRY(sub_op_run(ctx, SUB_OP("Minimum", NULL, &clamped, &high), &clamped));
  output_quantized(ctx, &clamped);
  output_levels(ctx, levels);
  return OK;
}

static Status *run_on_integers(OpContext *ctx) {
  Tensor integers = as_integers(IN(0));
  SCOPED(tensor_release) Tensor result = {0};
  const Tensor *inputs[] = {&integers, IN(1)};
  TRY(sub_op_run(ctx, &(SubOp){PLAIN_OP, inputs, ctx->op->variant, ctx->attrs}, &result));
  output_quantized(ctx, &result);
  output_levels(ctx, input_levels(ctx, 0, ctx->op->variant));
  return OK;
}

static Status *run_average(OpContext *ctx) {
  SCOPED(tensor_release) Tensor means = {0};
  TRY(tensor_converted(ctx, IN(0), DT_DOUBLE, &means));
  TRY(sub_op_run(ctx, SUB_OP(PLAIN_OP, ctx->attrs, &means), &means));
  // Rounded toward zero, but a whole mean may have come out a little short.
  const double *values = means.data;
  for (int64_t i = 0, count = tensor_count(&means); i < count; i++)
    tensor_set_int(OUT(0), i, (int64_t)(values[i] * (1 + 0x1p-45)));
  output_levels(ctx, input_levels(ctx, 0, 1));
  return OK;
}

#define LAYER(name, run, plain, operands, ...) \
  {name, shape_like_plain, run, .data = (plain), .variant = (operands), __VA_ARGS__}
#define EIGHT_BITS (TYPE(QUINT8) | TYPE(QINT8))

OP_FAMILY(eight_bit_layer_ops,  //
          LAYER("QuantizedConv2D", run_product, "Conv2D", 2),
          LAYER("QuantizedMatMul", run_product, "MatMul", 2), LAYER("QuantizedMul", run_product, "Mul", 2),
          LAYER("QuantizedAdd", run_add, "AddV2", 2), LAYER("QuantizedBiasAdd", run_bias_add, "BiasAdd", 2),
          LAYER("QuantizedAvgPool", run_average, "AvgPool", 1, .types = EIGHT_BITS),
          LAYER("QuantizedMaxPool", run_on_integers, "MaxPool", 1, .types = EIGHT_BITS),
          LAYER("QuantizedReshape", run_on_integers, "Reshape", 2, .types = TYPE(QUINT8) | TYPE(QINT32)),
          {"QuantizedRelu", shape_same_range, run_relu},
          {"QuantizedRelu6", shape_same_range, run_relu, .variant = 6});
