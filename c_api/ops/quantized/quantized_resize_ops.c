// Bilinear resizing of quantized images, in fixed point.
#include <math.h>

#include "ops/drivers/compose.h"
#include "ops/image/resizing.h"
#include "ops/quantized/levels.h"

// A position between two of the original pixels. `weight` is the second's.
typedef struct Between {
  int64_t first, second, weight;
} Between;

static Between position_along(const OpContext *ctx, int axis, int64_t at, int64_t one) {
  int64_t size = tensor_dim(IN(0), axis);
  float scale = resize_scale(ctx->attrs, size, tensor_dim(OUT(0), axis));
  float position =
      attr_bool(ctx->attrs, "half_pixel_centers") ? ((float)at + 0.5F) * scale - 0.5F : (float)at * scale;
  int64_t second = MIN((int64_t)ceilf(position), size - 1);
  int64_t first = MIN(MAX((int64_t)floorf(position), 0), second);
  return (Between){first, second, (int64_t)((position - floorf(position)) * (float)one)};
}

// TensorFlow reads a 32-bit level through a float.
static int64_t level_at(const Tensor *images, int64_t at) { return (int64_t)(float)tensor_int(images, at); }

static int64_t blend_in_row(const Tensor *images, int64_t start, Between x, int64_t one) {
  int64_t channels = tensor_dim(images, 3);
  int64_t left = level_at(images, start + x.first * channels);
  return left * one + (level_at(images, start + x.second * channels) - left) * x.weight;
}

static Status *resize_integers(OpContext *ctx) {
  const Tensor *images = IN(0);
  const int64_t *dims = OUT_SHAPE(0)->dims;
  int64_t one = images->dtype == DT_QUINT8 ? 1 << 7 : 1 << 30;
  int64_t row_size = tensor_dim(images, 2) * dims[3];
  Between *columns = SCRATCH(Between, dims[2]);
  TRY_ALLOC(columns);
  for (int64_t x = 0; x < dims[2]; x++) columns[x] = position_along(ctx, 2, x, one);
  for (int64_t row = 0, at = 0; row < dims[0] * dims[1]; row++) {
    Between y = position_along(ctx, 1, row % dims[1], one);
    int64_t top_row = row / dims[1] * tensor_dim(images, 1);
    for (int64_t i = 0; i < dims[2] * dims[3]; i++) {
      Between x = columns[i / dims[3]];
      int64_t top = blend_in_row(images, (top_row + y.first) * row_size + i % dims[3], x, one);
      int64_t bottom = blend_in_row(images, (top_row + y.second) * row_size + i % dims[3], x, one);
      tensor_set_int(OUT(0), at++, (top + (bottom - top) / one * y.weight + one / 2) / one);
    }
  }
  return OK;
}

static Status *shape_quantized_resize(OpContext *ctx) {
  TRY(shape_resize(ctx));
  return check_ranges(ctx, 2);
}

static Status *run_resize(OpContext *ctx) {
  output_levels(ctx, input_levels(ctx, 0, 2));
  if (IN(0)->dtype != DT_FLOAT) return resize_integers(ctx);
  return sub_op_run(ctx, SUB_OP("ResizeBilinear", ctx->attrs, IN(0), IN(1)), OUT(0));
}

OP_FAMILY(quantized_resize_ops, {"QuantizedResizeBilinear", shape_quantized_resize, run_resize});
