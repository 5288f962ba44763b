// Ops that pass values on unchanged, or stand for a value.
#include "core/op/kernel.h"

static Status *shape_identities(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) {
    *OUT_SHAPE(i) = *IN_SHAPE(i);
    if (input_hints(ctx, i)) ctx->output_hints[i] = *input_hints(ctx, i);
  }
  return OK;
}

static Status *run_identities(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) op_share(ctx, i, IN(i));
  return OK;
}

static Status *run_copy(OpContext *ctx) { return op_forward(ctx, 0, 0); }
static Status *run_nothing(OpContext *ctx) { return OK; }

static Status *shape_const(OpContext *ctx) {
  const Tensor *value = attr_tensor(ctx->attrs, "value");
  REQUIRE(value->dtype == OUT(0)->dtype, "Type mismatch between value (%s) and dtype (%s)",
          dtype_name(value->dtype), dtype_name(OUT(0)->dtype));
  *OUT_SHAPE(0) = value->shape;
  return OK;
}

static Status *run_const(OpContext *ctx) {
  op_share(ctx, 0, attr_tensor(ctx->attrs, "value"));
  return OK;
}

static Status *shape_declared(OpContext *ctx) {
  *OUT_SHAPE(0) = *attr_shape(ctx->attrs, "shape");
  return OK;
}

static Status *run_placeholder(OpContext *ctx) {
  const Shape *shape = attr_shape(ctx->attrs, "shape");
  Status *status = fail(INVALID_ARGUMENT, "You must feed a value for placeholder tensor '%s' with dtype %s",
                        ctx->kernel->name, dtype_name(OUT(0)->dtype));
  return shape->rank > 0 ? status_suffix(status, " and shape %s", SHAPE_TEXT(shape)) : status;
}

// While a graph is built, the output is only known to be as declared, since it may be fed.
static Status *shape_with_default(OpContext *ctx) {
  if (!ctx->output_hints) return shape_unchanged(ctx);
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  TRY(shape_merge(OUT_SHAPE(0), attr_shape(ctx->attrs, "shape")));
  return shape_declared(ctx);
}

static Status *shape_ensured(OpContext *ctx) {
  const Shape *expected = attr_shape(ctx->attrs, "shape");
  REQUIRE(shapes_compatible(IN_SHAPE(0), expected),
          "Shape of tensor %s is not compatible with expected shape %s", SHAPE_TEXT(IN_SHAPE(0)),
          SHAPE_TEXT(expected));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return shape_merge(OUT_SHAPE(0), expected);
}

static Status *run_fake(OpContext *ctx) {
  const Shape *shape = attr_shape(ctx->attrs, "shape");
  return op_alloc_zeros(ctx, 0, shape_is_known(shape) ? shape : &SHAPE(0));
}

OP_FAMILY(identity_ops,  //
          {"Identity", shape_identities, .flags = OP_VIEW},
          {"StopGradient", shape_identities, .flags = OP_VIEW},
          {"PreventGradient", shape_identities, .flags = OP_VIEW},
          {"GuaranteeConst", shape_identities, .flags = OP_VIEW},
          {"IdentityN", shape_identities, run_identities, .flags = OP_OWN_OUTPUTS},
          {"Snapshot", shape_identities, run_copy, .flags = OP_OWN_OUTPUTS},
          {"DeepCopy", shape_identities, run_copy, .flags = OP_OWN_OUTPUTS},
          {"EnsureShape", shape_ensured, .flags = OP_VIEW},
          {"PlaceholderWithDefault", shape_with_default, .flags = OP_VIEW},
          {"Const", shape_const, run_const, .flags = OP_OWN_OUTPUTS},
          {"Placeholder", shape_declared, run_placeholder, .flags = OP_OWN_OUTPUTS | OP_IMPURE},
          {"PlaceholderV2", shape_declared, run_placeholder, .flags = OP_OWN_OUTPUTS | OP_IMPURE},
          {"FakeParam", shape_declared, run_fake, .flags = OP_OWN_OUTPUTS | OP_IMPURE},
          {"NoOp", NULL, run_nothing});
