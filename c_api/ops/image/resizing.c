#include "ops/image/resizing.h"

#include "core/op/run_time_checks.h"

static Status *check_resize(const OpContext *ctx, const Shape *from, const Shape *to) {
  REQUIRE_AT_RUN_TIME(!attr_bool(ctx->attrs, "align_corners") || !attr_bool(ctx->attrs, "half_pixel_centers"),
                      "If half_pixel_centers is true, align_corners must be false");
  for (int axis = 1; axis <= 2; axis++)
    REQUIRE_AT_RUN_TIME(
        from->dims[axis] && to->dims[axis] && from->dims[axis] < INT32_MAX && to->dims[axis] < INT32_MAX,
        "Heights and widths must be positive and fit 32 bits, to resize %s to %s", SHAPE_TEXT(from),
        SHAPE_TEXT(to));
  return OK;
}

Status *shape_to_size(OpContext *ctx) {
  Shape images, size;
  TRY(shape_with_rank(ctx, 0, 4, &images));
  TRY(shape_from_input(ctx, 1, &size));
  REQUIRE(rank_may_be(&size, 2), "The size must have 2 elements, not %d", size.rank);
  *OUT_SHAPE(0) = SHAPE(images.dims[0], shape_dim(&size, 0), shape_dim(&size, 1), images.dims[3]);
  return check_resize(ctx, &images, OUT_SHAPE(0));
}

Status *shape_resize(OpContext *ctx) {
  REQUIRE_AT_RUN_TIME(tensor_dim(IN(0), 3), "An image must have at least one channel");
  return shape_to_size(ctx);
}

Status *shape_resize_gradient(OpContext *ctx) {
  Shape gradient, *images = OUT_SHAPE(0);
  TRY(shape_with_rank(ctx, 0, 4, &gradient));
  TRY(shape_with_rank(ctx, 1, 4, images));
  images->dims[0] = gradient.dims[0];
  images->dims[3] = gradient.dims[3];
  return check_resize(ctx, images, &gradient);
}

float resize_scale(const Attrs *attrs, int64_t original, int64_t resized) {
  return attr_bool(attrs, "align_corners") && resized > 1 ? (float)(original - 1) / (float)(resized - 1)
                                                          : (float)original / (float)resized;
}
