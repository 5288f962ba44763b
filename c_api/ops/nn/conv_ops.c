// Convolutions and their gradients. Each op makes one of the input, the filter and the output from the other
// two.
#include "compute/conv/conv.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/strided.h"
#include "ops/nn/bridge.h"
#include "ops/nn/sliding.h"

typedef struct ConvOp {
  int spatial;  // Or 0 if the ranks say.
  ConvPart wanted;
  bool is_depthwise;
} ConvOp;

typedef struct ConvPlan {
  ImageFormat format;
  int batch_rank;
  Shape shapes[CONV_PARTS];  // With one batch axis.
  Conv conv;
} ConvPlan;

static const ConvOp *conv_op(const OpContext *ctx) { return ctx->op->data; }

// A gradient takes the wanted part's sizes in its place.
static Status *read_sizes(OpContext *ctx, ConvPart part, ConvPlan *plan) {
  Shape *shape = &plan->shapes[part];
  ImageFormat format = plan->format;
  TRY(shape_from_input(ctx, part, shape));
  if (shape->rank == UNKNOWN) return shape_of_rank(shape, format_rank(format));
  if (part == CONV_INPUT && shape->rank == 2 && format.spatial == 2 && !conv_op(ctx)->is_depthwise) {
    Shape sides = *shape;  // Just the height and the width.
    *shape = SHAPE(tensor_dim(IN(CONV_OUTPUT), 0), 0, 0, 0);
    shape->dims[channel_axis(format)] = tensor_dim(IN(CONV_FILTER), 2);
    for (int i = 0; i < 2; i++) shape->dims[spatial_axis(format, i)] = sides.dims[i];
  }
  REQUIRE(shape->rank == format_rank(format), "Input %d of %s must hold %d sizes, not %d", part,
          ctx->op->name, format_rank(format), shape->rank);
  return OK;
}

// The op "Conv" has any number of batch axes.
static Status *read_general_shapes(OpContext *ctx, ConvPlan *plan) {
  int64_t batch_rank = attr_int(ctx->attrs, "batch_dims");
  REQUIRE(batch_rank >= 0 && batch_rank < MAX_RANK, "batch_dims is out of range: %jd", batch_rank);
  plan->batch_rank = (int)batch_rank;
  int spatial = tensor_rank(IN(0)) - 1 - plan->batch_rank;
  REQUIRE(spatial == 2 || spatial == 3, "The input must have 2 or 3 spatial dimensions, but has %d", spatial);
  plan->format = image_format(ctx->attrs, spatial);
  Shape batch = shape_slice(IN_SHAPE(0), 0, plan->batch_rank);
  plan->shapes[CONV_INPUT] = SHAPE(shape_count(&batch));
  TRY(shape_extend(&plan->shapes[CONV_INPUT], IN_SHAPE(0), plan->batch_rank));
  return shape_with_rank(ctx, 1, spatial + 2, &plan->shapes[CONV_FILTER]);
}

static Status *read_shapes(OpContext *ctx, ConvPlan *plan) {
  const ConvOp *op = conv_op(ctx);
  if (!op->spatial) return read_general_shapes(ctx, plan);
  plan->batch_rank = 1;
  plan->format = image_format(ctx->attrs, op->spatial);
  for (ConvPart part = 0; part < (op->wanted == CONV_OUTPUT ? CONV_OUTPUT : CONV_PARTS); part++)
    TRY(part == op->wanted ? read_sizes(ctx, part, plan)
                           : shape_with_rank(ctx, part, op->spatial + 2, &plan->shapes[part]));
  return OK;
}

static Status *read_lists(const OpContext *ctx, ImageFormat format, WindowLists *lists) {
  const ConvOp *op = conv_op(ctx);
  TRY(window_list(ctx->attrs, "strides", format, &lists->strides));
  if (op->spatial || attr_list(ctx->attrs, "dilations", ATTR_INT)->count) {
    Status *status = window_list(ctx->attrs, "dilations", format, &lists->dilations);
    TRY(op->is_depthwise ? at_run_time(status) : status);
  }
  bool is_conv2d = op->spatial == 2 && op->wanted != CONV_FILTER && !op->is_depthwise;
  if (!is_spatial_only(lists->strides, format) ||
      (lists->dilations && !is_spatial_only(lists->dilations, format)))
    return at_run_time(fail(is_conv2d ? UNIMPLEMENTED : INVALID_ARGUMENT,
                            "Strides and dilations must be 1 in the batch and depth dimensions"));
  REQUIRE_AT_RUN_TIME(
      !op->is_depthwise || lists->strides[spatial_axis(format, 0)] == lists->strides[spatial_axis(format, 1)],
      "A depthwise convolution must have equal strides along rows and columns");
  return OK;
}

static Status *divide_channels(const OpContext *ctx, ConvPlan *plan, int64_t *outputs) {
  const Shape *filter = &plan->shapes[CONV_FILTER];
  int64_t inputs = plan->shapes[CONV_INPUT].dims[channel_axis(plan->format)], depth = shape_dim(filter, -2);
  Conv *conv = &plan->conv;
  *outputs = shape_dim(filter, -1);
  if (conv_op(ctx)->is_depthwise) {
    REQUIRE(dims_compatible(inputs, depth),
            "The input and the filter must have the same depth, but have %jd and %jd", inputs, depth);
    conv->groups = MAX(inputs, depth);
    conv->group_inputs = 1;
    conv->group_outputs = *outputs;
    *outputs = dim_multiply(conv->groups, *outputs);
    return OK;
  }
  conv->groups = 1;
  conv->group_inputs = depth;
  conv->group_outputs = *outputs;
  if (inputs == UNKNOWN || depth == UNKNOWN || inputs == depth) return OK;
  REQUIRE(depth > 0 && inputs > 0 && inputs % depth == 0,
          "The input's depth (%jd) must be a multiple of the filter's (%jd)", inputs, depth);
  conv->groups = inputs / depth;
  REQUIRE(*outputs == UNKNOWN || *outputs % conv->groups == 0,
          "The output's depth (%jd) must be a multiple of the number of groups (%jd)", *outputs,
          conv->groups);
  conv->group_outputs /= conv->groups;
  return OK;
}

static Status *plan_conv(OpContext *ctx, ConvPlan *plan) {
  TRY(read_shapes(ctx, plan));
  ImageFormat format = plan->format;
  int64_t taps[WINDOW_AXES + 2], outputs = 0;
  for (int i = 0; i < format.spatial; i++) taps[spatial_axis(format, i)] = plan->shapes[CONV_FILTER].dims[i];
  WindowLists lists = {taps};
  TRY(read_lists(ctx, format, &lists));
  TRY(divide_channels(ctx, plan, &outputs));
  TRY(place_window(ctx->attrs, format, &plan->shapes[CONV_INPUT], &lists, &plan->conv.window));
  Shape output = window_output_shape(&plan->conv.window, format, outputs);
  REQUIRE(conv_op(ctx)->wanted == CONV_OUTPUT || shapes_compatible(&output, &plan->shapes[CONV_OUTPUT]),
          "out_backprop has shape %s, but the convolution gives %s", SHAPE_TEXT(&plan->shapes[CONV_OUTPUT]),
          SHAPE_TEXT(&output));
  plan->shapes[CONV_OUTPUT] = output;
  return OK;
}

static Status *shape_conv(OpContext *ctx) {
  const ConvOp *op = conv_op(ctx);
  if (!op->spatial && tensor_rank(IN(0)) == UNKNOWN) return OK;
  ConvPlan plan;
  TRY(plan_conv(ctx, &plan));
  *OUT_SHAPE(0) = plan.shapes[op->wanted];
  if (op->wanted == CONV_OUTPUT && !op->is_depthwise)
    REQUIRE_AT_RUN_TIME(
        shape_count(&plan.shapes[CONV_FILTER]) || (op->spatial == 2 && shape_count(OUT_SHAPE(0)) <= 0),
        "The filter must not be empty, but has shape %s", SHAPE_TEXT(IN_SHAPE(1)));
  if (plan.batch_rank != 1) {
    *OUT_SHAPE(0) = shape_slice(IN_SHAPE(0), 0, plan.batch_rank);
    TRY(shape_extend(OUT_SHAPE(0), &plan.shapes[CONV_OUTPUT], 1));
  }
  return OK;
}

static bool convolve_floats(OpContext *ctx, const Conv *conv, void *const *parts) {
  const ConvOp *op = conv_op(ctx);
  OpHost host = op_host(ctx, op->wanted == CONV_FILTER ? NULL : IN(CONV_FILTER));
  if (op->wanted == CONV_FILTER)
    return conv_filter_gradient(&host.host, conv, parts[CONV_INPUT], parts[CONV_OUTPUT], parts[CONV_FILTER]);
  bool forward = op->wanted == CONV_OUTPUT;
  Output output = {parts[op->wanted], forward ? conv_outputs(conv) : conv_inputs(conv)};
  return forward ? conv_forward(&host.host, conv, parts[CONV_INPUT], &output)
                 : conv_backward(&host.host, conv, parts[CONV_OUTPUT], &output);
}

static Status *run_conv(OpContext *ctx) {
  ConvPart wanted = conv_op(ctx)->wanted;
  ConvPlan plan;
  TRY(plan_conv(ctx, &plan));
  Pixels pixels[CONV_PARTS];
  void *parts[CONV_PARTS];
  for (ConvPart part = 0; part < CONV_PARTS; part++) {
    const Tensor *tensor = part == wanted ? OUT(0) : IN(part);
    if (!tensor_count(tensor)) return clear_elements(1, OUT(0)->dtype, OUT(0)->data, tensor_count(OUT(0)));
    int axis = part == CONV_FILTER || !plan.format.channels_first ? tensor_rank(tensor) - 1 : plan.batch_rank;
    TRY((part == wanted ? pixels_to_write : pixels_to_read)(ctx, tensor, axis, &pixels[part]));
    parts[part] = pixels[part].data;
  }
  if (OUT(0)->dtype == DT_FLOAT)
    TRY_ALLOC(convolve_floats(ctx, &plan.conv, parts));
  else
    conv_plain(scalar_of(OUT(0)->dtype), &plan.conv, parts, wanted, ctx->run->threads);
  pixels_finish(ctx, &pixels[wanted]);
  return OK;
}

#define CONV_OP(name, ...)                                                                            \
  {                                                                                                   \
    name, shape_conv, run_conv, FLOAT_TYPES | TYPE(INT32), OP_WIDEN_HALVES, .data = &(const ConvOp) { \
      __VA_ARGS__                                                                                     \
    }                                                                                                 \
  }

OP_FAMILY(conv_ops,                                         //
          CONV_OP("Conv", 0, CONV_OUTPUT),                  //
          CONV_OP("Conv2D", 2, CONV_OUTPUT),                //
          CONV_OP("Conv2DBackpropInput", 2, CONV_INPUT),    //
          CONV_OP("Conv2DBackpropFilter", 2, CONV_FILTER),  //
          CONV_OP("Conv3D", 3, CONV_OUTPUT),                //
          CONV_OP("Conv3DBackpropInputV2", 3, CONV_INPUT),  //
          CONV_OP("Conv3DBackpropFilterV2", 3, CONV_FILTER),
          CONV_OP("DepthwiseConv2dNative", 2, CONV_OUTPUT, .is_depthwise = true),
          CONV_OP("DepthwiseConv2dNativeBackpropInput", 2, CONV_INPUT, .is_depthwise = true),
          CONV_OP("DepthwiseConv2dNativeBackpropFilter", 2, CONV_FILTER, .is_depthwise = true));
