// Bilinear and nearest-neighbour resizing, and the gradient of the latter.
#include <math.h>

#include "compute/conv/resize.h"
#include "compute/elementwise/vector_math.h"
#include "ops/drivers/convert.h"
#include "ops/image/resizing.h"
#include "ops/nn/plain.h"

enum { BILINEAR, NEAREST };

// Where each position along an axis of the resized images lies in the originals. NULL without memory.
static const Blend *axis_blends(OpContext *ctx, int64_t original, int64_t resized) {
  Blend *blends = SCRATCH(Blend, resized);
  bool aligns = attr_bool(ctx->attrs, "align_corners"), centers = attr_bool(ctx->attrs, "half_pixel_centers");
  float scale = resize_scale(ctx->attrs, original, resized);
  for (int64_t i = 0; blends && i < resized; i++) {
    float at = ((float)i + (centers ? 0.5f : 0)) * scale;
    if (ctx->op->variant == NEAREST)
      at = aligns ? roundf(at) : floorf(at);
    else if (centers)
      at -= 0.5f;
    int64_t low = at < 0 ? -1 : (int64_t)at, high = low + ((float)low < at);
    blends[i] = (Blend){MIN(MAX(low, 0), original - 1), MIN(high, original - 1), at - (float)low};
  }
  return blends;
}

typedef struct Resize {
  const Tensor *original, *resized;
  const Blend *rows, *columns;
  int64_t height, width, channels;  // Of the resized images.
  float *lines;                     // For blending: two for each worker.
} Resize;

static Status *plan_resize(OpContext *ctx, const Tensor *original, const Tensor *resized, Resize *r) {
  *r = (Resize){.original = original,
                .resized = resized,
                .height = tensor_dim(resized, 1),
                .width = tensor_dim(resized, 2),
                .channels = tensor_dim(resized, 3)};
  r->rows = axis_blends(ctx, tensor_dim(original, 1), r->height);
  r->columns = axis_blends(ctx, tensor_dim(original, 2), r->width);
  TRY_ALLOC(r->rows && r->columns);
  return OK;
}

// The first element of an original row, in the image that a resized line belongs to.
static int64_t original_row(const Resize *r, int64_t line, int64_t row) {
  return (line / r->height * tensor_dim(r->original, 1) + row) * tensor_dim(r->original, 2) * r->channels;
}

static void blend_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Resize *r = context;
  int64_t size = r->width * r->channels;
  float *lines = r->lines + 2 * size * worker;
  Blender blender = {.columns = r->columns,
                     .width = r->width,
                     .channels = r->channels,
                     .line_floats = tensor_dim(r->original, 2) * r->channels,
                     .blended = {lines, lines + size}};
  for (int64_t line = begin; line < end; line++) {
    Blend row = r->rows[line % r->height];
    blend_line(&blender, tensor_at(r->resized, line * size),
               tensor_at(r->original, original_row(r, line, row.low)),
               tensor_at(r->original, original_row(r, line, row.high)), row.weight);
  }
}

static ALWAYS_INLINE void pick_pixels(char *out, const char *row, const Resize *r, size_t size) {
  for (const Blend *column = r->columns, *end = column + r->width; column < end; column++, out += size)
    memcpy(out, row + (size_t)column->low * size, size);
}

static void pick_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Resize *r = context;
  size_t pixel = (size_t)r->channels * dtype_size(r->resized->dtype), line_size = pixel * (size_t)r->width;
  for (int64_t line = begin, previous = -1; line < end; line++) {
    int64_t first = original_row(r, line, r->rows[line % r->height].low);
    char *out = tensor_at(r->resized, line * r->width * r->channels);
    const char *row = tensor_at(r->original, first);
    if (first == previous)
      memcpy(out, out - line_size, line_size);
    else if (pixel == sizeof(float))
      pick_pixels(out, row, r, sizeof(float));
    else
      pick_pixels(out, row, r, pixel);
    previous = first;
  }
}

static Status *run_resize(OpContext *ctx) {
  Tensor original = *IN(0);
  bool blends = ctx->op->variant == BILINEAR;
  if (blends && shape_equal(IN_SHAPE(0), OUT_SHAPE(0))) {
    convert_elements(ctx->run->threads, DT_FLOAT, OUT(0)->data, IN(0)->dtype, IN(0)->data,
                     tensor_count(IN(0)));
    return OK;
  }
  if (blends && original.dtype != DT_FLOAT) {
    original = (Tensor){DT_FLOAT, NULL, (void *)op_converted(ctx, IN(0), DT_FLOAT), *IN_SHAPE(0)};
    TRY_ALLOC(original.data);
  }
  Resize r;
  TRY(plan_resize(ctx, &original, OUT(0), &r));
  if (blends) TRY_ALLOC(r.lines = SCRATCH(float, 2 * r.width * r.channels * ctx->run->threads));
  parallel_for(ctx->run->threads, tensor_dim(OUT(0), 0) * r.height,
               (double)r.width * (5 + (double)r.channels * 0.4), blends ? blend_lines : pick_lines, &r);
  return OK;
}

static void return_images(void *context, int64_t begin, int64_t end, int worker) {
  const Resize *r = context;
  for (int64_t line = begin * r->height; line < end * r->height; line++)
    for (int64_t x = 0, first = original_row(r, line, r->rows[line % r->height].low); x < r->width; x++)
      add_row(r->resized->dtype, tensor_at(r->original, first + r->columns[x].low * r->channels),
              tensor_at(r->resized, (line * r->width + x) * r->channels), r->channels);
}

static Status *run_gradient(OpContext *ctx) {
  Resize r;
  TRY(plan_resize(ctx, OUT(0), IN(0), &r));
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  parallel_for(ctx->run->threads, tensor_dim(OUT(0), 0),
               (double)(r.height * r.width) * (double)(20 + r.channels), return_images, &r);
  return OK;
}

OP_FAMILY(resize_ops,  //
          {"ResizeBilinear", shape_resize, run_resize, REAL_TYPES, .variant = BILINEAR},
          {"ResizeNearestNeighbor", shape_resize, run_resize, REAL_TYPES, .variant = NEAREST},
          {"ResizeNearestNeighborGrad", shape_to_size, run_gradient, REAL_TYPES, OP_WIDEN_HALVES, NEAREST});
