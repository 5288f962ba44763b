// The convolutions that TensorFlow 1's optimize_for_inference joined with mirrored padding and resizing.
#include "ops/drivers/compose.h"

typedef Status *(*Apply)(OpContext *ctx, const SubOp *sub, Tensor *result);

static Status *run_sub_op(OpContext *ctx, const SubOp *sub, Tensor *result) {
  return sub_op_run(ctx, sub, result);
}

// The inputs are the images, their new size if there is one, the paddings and the filter.
static Status *apply_steps(OpContext *ctx, Apply apply, Tensor *result) {
  SCOPED(attrs_free) Attrs attrs = {0};
  SCOPED(tensor_release) Tensor resized = {0};
  SCOPED(tensor_release) Tensor padded = {0};
  bool resizes = ctx->num_inputs > 3;
  if (resizes) {
    TRY(attrs_set_bool(&attrs, "align_corners", attr_bool(ctx->attrs, "resize_align_corners")));
    TRY(apply(ctx, SUB_OP("ResizeBilinear", &attrs, IN(0), IN(1)), &resized));
  }
  if (resized.data && resized.dtype != IN(0)->dtype) {
    SCOPED(tensor_release) Tensor converted = {0};
    TRY(tensor_converted(ctx, &resized, IN(0)->dtype, &converted));
    SWAP(resized, converted);
  }
  TRY(apply(ctx, SUB_OP("MirrorPad", ctx->attrs, resizes ? &resized : IN(0), IN(ctx->num_inputs - 2)),
            &padded));
  return apply(ctx, SUB_OP("Conv2D", ctx->attrs, &padded, IN(ctx->num_inputs - 1)), result);
}

static Status *shape_padded(OpContext *ctx) {
  Tensor result = {0};
  TRY(apply_steps(ctx, sub_op_infer, &result));
  *OUT_SHAPE(0) = result.shape;
  return OK;
}

static Status *run_padded(OpContext *ctx) { return apply_steps(ctx, run_sub_op, OUT(0)); }

OP_FAMILY(padded_conv_ops,  //
          {"FusedPadConv2D", shape_padded, run_padded, .flags = OP_OWN_OUTPUTS | OP_WIDEN_HALVES},
          {"FusedResizeAndPadConv2D", shape_padded, run_padded, .flags = OP_OWN_OUTPUTS | OP_WIDEN_HALVES});
