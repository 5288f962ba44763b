// Adding a bias to each channel, and its gradient.
#include "compute/elementwise/channels.h"
#include "ops/drivers/elementwise.h"
#include "ops/nn/bridge.h"
#include "ops/nn/plain.h"
#include "ops/nn/sliding.h"

static int bias_axis(const OpContext *ctx) {
  return image_format(ctx->attrs, 0).channels_first ? 1 : tensor_rank(IN(0)) - 1;
}

static Status *shape_bias_add(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 2, MAX_RANK));
  TRY(require_rank(ctx, 1, 1));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  if (tensor_rank(IN(0)) == UNKNOWN) return OK;
  return status_suffix(dim_merge(&OUT_SHAPE(0)->dims[bias_axis(ctx)], tensor_dim(IN(1), 0)),
                       ": there must be one bias for each channel");
}

EACH_INTEGER(BINARY_LOOP, add, T, a + b)
EACH_COMPLEX(BINARY_LOOP, add, T, a + b)
BINARY_LOOP(DOUBLE, double, add, T, a + b)
static const Elementwise addition = {{[DT_FLOAT] = vector_binary_span,
                                      [DT_DOUBLE] = add_DOUBLE,
                                      EACH_INTEGER(LOOP_ENTRY, add) EACH_COMPLEX(LOOP_ENTRY, add)}};

static Status *run_bias_add(OpContext *ctx) {
  int after = tensor_rank(IN(0)) - 1 - bias_axis(ctx);
  if (IN(0)->dtype == DT_FLOAT && !after) {
    int64_t channels = tensor_count(IN(1));
    channels_add(&(ChannelTerms){tensor_count(IN(0)) / channels, channels, {IN(0)->data}}, IN(1)->data,
                 OUT(0)->data, ctx->run->threads);
    return OK;
  }
  Tensor bias = *IN(1);
  while (after--) TRY(shape_append(&bias.shape, 1));
  return map_tensors(ctx->run->threads, &addition, &(int){BINARY_ADD}, OUT(0),
                     (const Tensor *[]){IN(0), &bias}, 2);
}

static Status *shape_bias_gradient(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 2, MAX_RANK));
  *OUT_SHAPE(0) = SHAPE(tensor_dim(IN(0), bias_axis(ctx)));
  return OK;
}

static Status *run_bias_gradient(OpContext *ctx) {
  Pixels gradient;
  TRY(pixels_to_read(ctx, IN(0), bias_axis(ctx), &gradient));
  int64_t channels = gradient.channels, rows = tensor_count(IN(0)) / channels;
  if (IN(0)->dtype == DT_FLOAT) {
    OpHost host = op_host(ctx, NULL);
    TRY_ALLOC(channels_sum(&host.host, &(ChannelTerms){rows, channels, {gradient.data}}, OUT(0)->data));
    return OK;
  }
  size_t row_bytes = tensor_bytes(OUT(0));
  memset(OUT(0)->data, 0, row_bytes);
  for (int64_t row = 0; row < rows; row++)
    add_row(IN(0)->dtype, OUT(0)->data, (const char *)gradient.data + (size_t)row * row_bytes, channels);
  return OK;
}

OP_FAMILY(bias_ops,  //
          {"BiasAdd", shape_bias_add, run_bias_add, NUMBER_TYPES, OP_IN_PLACE},
          {"BiasAddV1", shape_bias_add, run_bias_add, NUMBER_TYPES, OP_IN_PLACE},
          {"BiasAddGrad", shape_bias_gradient, run_bias_gradient, NUMBER_TYPES, OP_WIDEN_HALVES});
