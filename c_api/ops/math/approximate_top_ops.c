// ApproxTopK, which here is exact.
#include <math.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/sort.h"

// Without "aggregate_to_topk", the result has as many candidates as a TPU would keep for that recall.
static int64_t candidate_count(const OpContext *ctx, int64_t size) {
  int64_t k = attr_int(ctx->attrs, "k");
  int64_t tile = tensor_rank(IN(0)) == 1 ? 1024 : 128;
  float recall = attr_float(ctx->attrs, "recall_target");
  if (attr_bool(ctx->attrs, "aggregate_to_topk")) return k;
  if (size <= tile) return size;
  if (k == 1) return tile;
  if (recall == 1) return size;
  int64_t logical = MAX(size, attr_int(ctx->attrs, "reduction_input_size_override"));
  int64_t needed = MAX(tile, (int64_t)fmin((double)(1 - k) / log((double)recall), (double)size));
  int halvings = 0;
  while (logical / needed >> (halvings + 1) && size / tile > (int64_t)1 << halvings) halvings++;
  return halvings ? ceil_div(ceil_div(size, tile), (int64_t)1 << halvings) * tile : size;
}

static Status *shape_top(OpContext *ctx) {
  float recall = attr_float(ctx->attrs, "recall_target");
  REQUIRE(recall > 0 && recall <= 1, "Invalid recall target: %g. Valid value range in : [0, 1.0].", recall);
  if (tensor_rank(IN(0)) == UNKNOWN) return OK;
  int axis = 0;
  TRY(resolve_axis(attr_int(ctx->attrs, "reduction_dimension"), tensor_rank(IN(0)), &axis));
  int64_t size = tensor_dim(IN(0), axis);
  int64_t k = attr_int(ctx->attrs, "k");
  REQUIRE(size == UNKNOWN || k <= size, "input must have at least k = %jd elements, but has %jd", k, size);
  REQUIRE(size <= INT32_MAX, "The indices of %jd elements do not fit in int32", size);
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  OUT_SHAPE(0)->dims[axis] = candidate_count(ctx, size);
  *OUT_SHAPE(1) = *OUT_SHAPE(0);
  return OK;
}

static Status *run_top(OpContext *ctx) {
  int rank = tensor_rank(IN(0));
  int axis = checked_axis(attr_int(ctx->attrs, "reduction_dimension"), rank);
  bool takes_least = !attr_bool(ctx->attrs, "is_max_k");
  Around in = around_axis(IN_SHAPE(0), axis);
  int64_t count = tensor_dim(OUT(0), axis);
  uint64_t *keys = SCRATCH(uint64_t, in.length *in.inner);
  Keyed *items = SCRATCH(Keyed, 2 * in.length);
  TRY_ALLOC(keys && items);
  for (int64_t outer = 0; outer < in.outer; outer++) {
    const float *values = tensor_at(IN(0), outer * in.length * in.inner);
    order_keys(DT_FLOAT, keys, values, in.length * in.inner);
    for (int64_t inner = 0; inner < in.inner; inner++) {
      for (int64_t i = 0; i < in.length; i++) {
        uint64_t key = keys[i * in.inner + inner];
        items[i] = (Keyed){takes_least ? key : ~key, i};
      }
      sort_keyed(items, items + in.length, in.length);
      for (int64_t i = 0; i < count; i++) {
        int64_t at = (outer * count + i) * in.inner + inner;
        ((float *)OUT(0)->data)[at] = values[items[i].index * in.inner + inner];
        ((int32_t *)OUT(1)->data)[at] = (int32_t)items[i].index;
      }
    }
  }
  return OK;
}

OP_FAMILY(approximate_top_ops, {"ApproxTopK", shape_top, run_top, .flags = OP_WIDEN_HALVES});
