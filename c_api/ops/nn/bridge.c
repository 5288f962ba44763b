#include "ops/nn/bridge.h"

#include <math.h>

#include "core/op/fused.h"

static void *lend_scratch(const Host *host, int64_t count, size_t size) {
  return op_scratch(((const OpHost *)host)->ctx, count, size);
}

static const void *keep_with_weights(const Host *host, const WeightsKey *key, size_t size, FillFunction fill,
                                     void *context) {
  const OpHost *owner = (const OpHost *)host;
  DerivedKey derived = {key->kind};
  _Static_assert(sizeof derived.parameters == sizeof key->parameters, "the keys are alike");
  memcpy(derived.parameters, key->parameters, sizeof derived.parameters);
  if (key->count == tensor_count(owner->weights)) {
    derived.undo = key->undo;
    derived.size = tensor_bytes(owner->weights);
  }
  return op_derived(owner->ctx, owner->weights, &derived, size, fill, context);
}

OpHost op_host(OpContext *ctx, const Tensor *weights) {
  bool keeps = weights && tensor_is_constant(weights);
  return (OpHost){{ctx->run->threads, lend_scratch, keeps ? keep_with_weights : NULL}, ctx, weights};
}

Scalar scalar_of(DType dtype) {
  if (dtype == DT_FLOAT || dtype == DT_COMPLEX64) return SCALAR_FLOAT;
  if (dtype == DT_DOUBLE || dtype == DT_COMPLEX128) return SCALAR_DOUBLE;
  return SCALAR_INT8 + __builtin_ctz((unsigned)dtype_size(dtype));
}

Status *check_tail(const OpContext *ctx, int first) {
  for (int part = 0; part < TAIL_INPUTS; part++) {
    int64_t count = shape_count(IN_SHAPE(first + part));
    int64_t wanted = part == TAIL_RESIDUAL ? shape_count(OUT_SHAPE(0)) : tensor_dim(OUT(0), -1);
    REQUIRE(!count || dims_compatible(count, wanted), "Incompatible shapes: %s vs. %s",
            SHAPE_TEXT(OUT_SHAPE(0)), SHAPE_TEXT(IN_SHAPE(first + part)));
  }
  return OK;
}

static const float *tail_part(const OpContext *ctx, int index) {
  return tensor_count(IN(index)) ? IN(index)->data : NULL;
}

Output fused_output(const OpContext *ctx, int first) {
  static const UnaryOp activations[] = {
      [FUSED_LEAKY_RELU] = UNARY_LEAKY_RELU, [FUSED_SIGMOID] = UNARY_SIGMOID,       [FUSED_TANH] = UNARY_TANH,
      [FUSED_SWISH] = UNARY_SWISH,           [FUSED_HARD_SWISH] = UNARY_HARD_SWISH, [FUSED_GELU] = UNARY_GELU,
      [FUSED_GELU_TANH] = UNARY_GELU_TANH};
  FusedActivation activation = (FusedActivation)attr_int(ctx->attrs, "activation");
  int64_t channels = tensor_dim(OUT(0), -1);
  Tail tail = {.scale = tail_part(ctx, first + TAIL_SCALE),
               .bias = tail_part(ctx, first + TAIL_BIAS),
               .residual = tail_part(ctx, first + TAIL_RESIDUAL),
               .residual_stride = channels,
               .clamps = activation == FUSED_RELU || activation == FUSED_RELU6,
               .high = activation == FUSED_RELU6 ? 6 : INFINITY,
               .activation = activations[activation]};
  if (activation == FUSED_LEAKY_RELU) tail.alpha = attr_float(ctx->attrs, "alpha");
  if (activation == FUSED_PRELU) tail.slopes = tail_part(ctx, first + TAIL_SLOPES);
  return (Output){OUT(0)->data, channels, tail};
}
