// See core/op/fused.h.
#include "compute/attention/attention.h"

#include "core/op/fused.h"
#include "ops/nn/bridge.h"

static Status *shape_attention(OpContext *ctx) {
  const Attr *dims = attr_list(ctx->attrs, "dims", ATTR_INT);
  OUT_SHAPE(0)->rank = dims->count;
  memcpy(OUT_SHAPE(0)->dims, dims->ints, (size_t)dims->count * sizeof *dims->ints);
  return OK;
}

static Status *run_attention(OpContext *ctx) {
  const Attr *sizes = attr_list(ctx->attrs, "sizes", ATTR_INT);
  const int64_t *size = sizes->ints, *steps = attr_list(ctx->attrs, "steps", ATTR_INT)->ints;
  Attention attention = {size[0],
                         size[1],
                         size[2],
                         size[3],
                         sizes->count - ATTENTION_SIZES,
                         size + ATTENTION_SIZES,
                         .scale = attr_float(ctx->attrs, "scale")};
  for (int part = 0; part < ATTENTION_PARTS; part++, steps += 2 + attention.stack_rank) {
    const Tensor *tensor = part == ATTENTION_RESULT ? OUT(0) : IN(part);
    attention.parts[part] =
        (AttentionPart){tensor_count(tensor) ? tensor->data : NULL, steps[0], steps[1], steps + 2};
  }
  OpHost host = op_host(ctx, NULL);
  TRY_ALLOC(attention_floats(&host.host, &attention));
  return OK;
}

OP_FAMILY(attention_ops, {"_TFCAttention", shape_attention, run_attention});
