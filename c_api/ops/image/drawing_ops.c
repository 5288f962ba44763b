// Drawing the outlines of boxes on images.
#include <math.h>

#include "core/op/kernel.h"

enum { MAX_CHANNELS = 4 };

static const float default_colours[][MAX_CHANNELS] = {
    {1, 1, 0, 1},       {0, 0, 1, 1},    {1, 0, 0, 1},    {0, 1, 0, 1}, {0.5F, 0, 0.5F, 1},
    {0.5F, 0.5F, 0, 1}, {0.5F, 0, 0, 1}, {0, 0, 0.5F, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}};

static Status *shape_draw(OpContext *ctx) {
  TRY(shape_with_rank(ctx, 0, 4, OUT_SHAPE(0)));
  int64_t channels = OUT_SHAPE(0)->dims[3];
  REQUIRE(channels == UNKNOWN || channels == 1 || channels == 3 || channels == MAX_CHANNELS,
          "Channel depth should be either 1 (GRY), 3 (RGB), or 4 (RGBA)");
  TRY(require_shape(ctx, 1, &SHAPE(OUT_SHAPE(0)->dims[0], UNKNOWN, 4)));
  if (ctx->num_inputs < 3) return OK;
  TRY(require_rank(ctx, 2, 2));
  REQUIRE(tensor_dim(IN(2), 1) == UNKNOWN || tensor_dim(IN(2), 1) >= channels,
          "colors must have equal or more channels than the image");
  return OK;
}

static const float *colour_of(const OpContext *ctx, int64_t box) {
  if (ctx->num_inputs > 2 && tensor_count(IN(2)))
    return tensor_at(IN(2), box % tensor_dim(IN(2), 0) * tensor_dim(IN(2), 1));
  // On a grey image every box is white.
  return default_colours[tensor_dim(IN(0), 3) == 1 ? 0 : (size_t)box % COUNT_OF(default_colours)];
}

// Paints the part of a rectangle that lies on the image. Both ends are included.
static void paint(Tensor *images, int64_t image, const int64_t *from, const int64_t *to,
                  const float *colour) {
  const int64_t *dims = images->shape.dims;
  for (int64_t y = MAX(from[0], 0); y <= MIN(to[0], dims[1] - 1); y++)
    for (int64_t x = MAX(from[1], 0); x <= MIN(to[1], dims[2] - 1); x++)
      memcpy(tensor_at(images, ((image * dims[1] + y) * dims[2] + x) * dims[3]), colour,
             (size_t)dims[3] * sizeof *colour);
}

static Status *run_draw(OpContext *ctx) {
  memcpy(OUT(0)->data, IN(0)->data, tensor_bytes(IN(0)));
  int64_t count = tensor_dim(IN(1), 1);
  for (int64_t i = 0; i < tensor_dim(IN(1), 0) * count; i++) {
    const float *box = tensor_at(IN(1), 4 * i);
    int64_t ends[4];  // The top, left, bottom and right.
    for (int side = 0; side < 4; side++)
      ends[side] =
          (int64_t)fminf(fmaxf(box[side] * (float)(tensor_dim(IN(0), 1 + side % 2) - 1), -0x1p60F), 0x1p60F);
    if (ends[0] > ends[2] || ends[1] > ends[3]) continue;
    for (int side = 0; side < 4; side++) {
      int64_t edge[4];
      memcpy(edge, ends, sizeof edge);
      edge[side ^ 2] = ends[side];
      paint(OUT(0), i / count, edge, edge + 2, colour_of(ctx, i % count));
    }
  }
  return OK;
}

OP_FAMILY(drawing_ops,  //
          {"DrawBoundingBoxes", shape_draw, run_draw, .flags = OP_WIDEN_HALVES},
          {"DrawBoundingBoxesV2", shape_draw, run_draw, .flags = OP_WIDEN_HALVES});
