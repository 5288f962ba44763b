// Projective transformation of images: rotation, shear, zoom and their kin.
#include <math.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"

typedef enum FillMode { FILL_CONSTANT, FILL_NEAREST, FILL_REFLECT, FILL_WRAP, FILL_MODES } FillMode;
enum { COEFFICIENTS = 8 };

static FillMode fill_mode(const Attrs *attrs) {
  static const char *const names[] = {"CONSTANT", "NEAREST", "REFLECT", "WRAP"};
  FillMode mode = 0;
  while (mode < FILL_MODES && !attr_is(attrs, "fill_mode", names[mode])) mode++;
  return mode;
}

static Status *shape_projection(OpContext *ctx) {
  REQUIRE_AT_RUN_TIME(fill_mode(ctx->attrs) < FILL_MODES,
                      "fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP");
  REQUIRE_AT_RUN_TIME(
      attr_is(ctx->attrs, "interpolation", "NEAREST") || attr_is(ctx->attrs, "interpolation", "BILINEAR"),
      "interpolation must be NEAREST or BILINEAR");
  Shape images, size;
  TRY(shape_with_rank(ctx, 0, 4, &images));
  TRY(require_shape(ctx, 1, &SHAPE(tensor_dim(IN(1), 0) == 1 ? 1 : images.dims[0], COEFFICIENTS)));
  TRY(shape_from_input(ctx, 2, &size));
  REQUIRE(rank_may_be(&size, 2) && shape_count(&size), "output_shape must be a positive height and width");
  *OUT_SHAPE(0) = SHAPE(images.dims[0], shape_dim(&size, 0), shape_dim(&size, 1), images.dims[3]);
  return require_scalars(ctx, 3, ctx->num_inputs);
}

typedef struct Projection {
  const OpContext *ctx;
  FillMode mode;
  bool blends;
  DType dtype;  // Of these three: float for blending, and otherwise the op's.
  const char *images, *fill;
  char *out;
  int64_t height, width, channels, pixel_bytes;  // Of the input.
} Projection;

static float fold_inside(float at, int64_t count, FillMode mode) {
  float size = (float)count, last = size - 1;
  if (mode == FILL_CONSTANT || (at >= 0 && at <= last)) return at;
  if (mode == FILL_REFLECT && at < 0) {
    at += 2 * size * truncf(-at / (2 * size));
    at = at < -size ? at + 2 * size : -at - 1;
  } else if (mode == FILL_REFLECT) {
    at -= 2 * size * truncf(at / (2 * size));
    if (at >= size) at = 2 * size - at - 1;
  } else if (mode == FILL_WRAP && count > 1) {
    at += at < 0 ? size * (truncf(-at / last) + 1) : -size * truncf(at / last);
  }
  return at > 0 ? MIN(at, last) : 0;
}

// The coordinates are whole numbers.
static const void *pixel_or_fill(const Projection *p, const char *image, double y, double x) {
  bool inside = y >= 0 && y < (double)p->height && x >= 0 && x < (double)p->width;
  return inside ? image + ((int64_t)y * p->width + (int64_t)x) * p->pixel_bytes : p->fill;
}

static float floor_of(float x) {
  float whole = fabsf(x) < 0x1p23f ? (float)(int32_t)x : x;
  return whole - (float)(whole > x);
}

static void blend_pixel(const Projection *p, const char *image, float y, float x, float *out) {
  float top = floor_of(y), left = floor_of(x);
  const float *corners[4];
  for (int i = 0; i < 4; i++)
    corners[i] = pixel_or_fill(p, image, top + (float)(i >> 1), left + (float)(i & 1));
  for (int64_t c = 0; c < p->channels; c++) {
    float upper = (left + 1 - x) * corners[0][c] + (x - left) * corners[1][c];
    float lower = (left + 1 - x) * corners[2][c] + (x - left) * corners[3][c];
    out[c] = (top + 1 - y) * upper + (y - top) * lower;
  }
}

static void project_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Projection *p = context;
  const OpContext *ctx = p->ctx;
  int64_t height = tensor_dim(OUT(0), 1), width = tensor_dim(OUT(0), 2);
  for (int64_t line = begin; line < end; line++) {
    const char *image = p->images + line / height * p->height * p->width * p->pixel_bytes;
    const float *t = tensor_at(IN(1), line / height % tensor_dim(IN(1), 0) * COEFFICIENTS);
    float row = (float)(line % height);
    char *out = p->out + line * width * p->pixel_bytes;
    for (int64_t i = 0; i < width; i++, out += p->pixel_bytes) {
      float column = (float)i, depth = t[6] * column + t[7] * row + 1;
      float x = fold_inside((t[0] * column + t[1] * row + t[2]) / depth, p->width, p->mode);
      float y = fold_inside((t[3] * column + t[4] * row + t[5]) / depth, p->height, p->mode);
      if (p->blends && depth != 0)
        blend_pixel(p, image, y, x, (float *)out);
      else
        memcpy(out, depth == 0 ? p->fill : pixel_or_fill(p, image, roundf(y), roundf(x)),
               (size_t)p->pixel_bytes);
    }
  }
}

static Status *run_projection(OpContext *ctx) {
  DType own = OUT(0)->dtype;
  bool blends = attr_is(ctx->attrs, "interpolation", "BILINEAR");
  Projection p = {.ctx = ctx,
                  .mode = fill_mode(ctx->attrs),
                  .blends = blends,
                  .dtype = blends ? DT_FLOAT : own,
                  .height = tensor_dim(IN(0), 1),
                  .width = tensor_dim(IN(0), 2),
                  .channels = tensor_dim(IN(0), 3)};
  size_t size = dtype_size(p.dtype);
  int64_t count = tensor_count(OUT(0)), value = 0;
  char *fill = op_scratch(ctx, p.channels, size);
  p.pixel_bytes = p.channels * (int64_t)size;
  p.images = op_converted(ctx, IN(0), p.dtype);
  p.fill = fill;
  p.out = p.dtype == own ? OUT(0)->data : op_scratch(ctx, count, size);
  TRY_ALLOC(fill && p.images && p.out);
  if (ctx->num_inputs > 3) convert_row(own, &value, DT_FLOAT, IN(3)->data, 1);
  for (int64_t c = 0; c < p.channels; c++) convert_row(p.dtype, fill + (size_t)c * size, own, &value, 1);
  parallel_for(ctx->run->threads, shape_product(OUT_SHAPE(0), 0, 2),
               (double)(tensor_dim(OUT(0), 2) * (30 + p.channels)), project_lines, &p);
  if (p.dtype != own) convert_elements(ctx->run->threads, own, OUT(0)->data, p.dtype, p.out, count);
  return OK;
}

OP_FAMILY(projection_ops,  //
          {"ImageProjectiveTransformV2", shape_projection, run_projection},
          {"ImageProjectiveTransformV3", shape_projection, run_projection});
