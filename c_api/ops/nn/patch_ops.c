// Greyscale dilation and the extraction of patches.
#include "ops/nn/plain.h"
#include "ops/nn/sliding.h"

static const ImageFormat FORMAT = {2}, VOLUMES = {3};

enum { DILATION, FOR_INPUT, FOR_FILTER, OF_VOLUMES };

static Status *plan_window(OpContext *ctx, const int64_t *taps, Window *window) {
  WindowLists lists = {taps};
  Shape images;
  TRY(shape_with_rank(ctx, 0, 4, &images));
  TRY(window_list(ctx->attrs, "strides", FORMAT, &lists.strides));
  TRY(window_list(ctx->attrs, "rates", FORMAT, &lists.dilations));
  REQUIRE_OR(UNIMPLEMENTED,
             is_spatial_only(taps, FORMAT) && is_spatial_only(lists.strides, FORMAT) &&
                 is_spatial_only(lists.dilations, FORMAT),
             "The window of %s can only span and move along rows and columns", ctx->op->name);
  return place_window(ctx->attrs, FORMAT, &images, &lists, window);
}

static Status *plan_dilation(OpContext *ctx, Window *window) {
  TRY(require_rank(ctx, 1, 3));
  return plan_window(ctx, (int64_t[]){1, tensor_dim(IN(1), 0), tensor_dim(IN(1), 1), 1}, window);
}

static Status *shape_dilation(OpContext *ctx) {
  Window window;
  TRY(plan_dilation(ctx, &window));
  int64_t channels = tensor_dim(IN(0), 3);
  TRY(dim_merge(&channels, tensor_dim(IN(1), 2)));
  *OUT_SHAPE(0) = window_output_shape(&window, FORMAT, channels);
  if (ctx->op->variant == DILATION) return OK;
  TRY(require_shape(ctx, 2, OUT_SHAPE(0)));
  *OUT_SHAPE(0) = *IN_SHAPE(ctx->op->variant == FOR_FILTER);
  return OK;
}

static Status *run_dilation(OpContext *ctx) {
  Window window;
  TRY(plan_dilation(ctx, &window));
  Search search = {.dtype = IN(0)->dtype,
                   .channels = tensor_dim(IN(0), 3),
                   .input = IN(0)->data,
                   .filter = IN(1)->data,
                   .reports_taps = ctx->op->variant == FOR_FILTER,
                   .largest = ctx->op->variant == DILATION ? OUT(0)->data : NULL};
  TRY(find_largest(ctx, &window, &search));
  if (ctx->op->variant != DILATION)
    add_at(search.dtype, memset(OUT(0)->data, 0, tensor_bytes(OUT(0))), search.positions, IN(2)->data,
           tensor_count(IN(2)));
  return OK;
}

static Status *plan_volume_patches(OpContext *ctx, Window *window) {
  WindowLists lists = {0};
  Shape volumes;
  TRY(shape_with_rank(ctx, 0, 5, &volumes));
  TRY(window_list(ctx->attrs, "ksizes", VOLUMES, &lists.taps));
  TRY(window_list(ctx->attrs, "strides", VOLUMES, &lists.strides));
  REQUIRE_OR(UNIMPLEMENTED, is_spatial_only(lists.taps, VOLUMES) && is_spatial_only(lists.strides, VOLUMES),
             "The window of %s can only span and move along planes, rows and columns", ctx->op->name);
  return place_window(ctx->attrs, VOLUMES, &volumes, &lists, window);
}

static Status *plan_patches(OpContext *ctx, Window *window) {
  const int64_t *taps = NULL;
  if (ctx->op->variant == OF_VOLUMES) return plan_volume_patches(ctx, window);
  TRY(window_list(ctx->attrs, "ksizes", FORMAT, &taps));
  return plan_window(ctx, taps, window);
}

static Status *shape_patches(OpContext *ctx) {
  Window window;
  TRY(plan_patches(ctx, &window));
  *OUT_SHAPE(0) = window_output_shape(&window, ctx->op->variant == OF_VOLUMES ? VOLUMES : FORMAT,
                                      dim_multiply(window_taps(&window), tensor_dim(IN(0), -1)));
  return OK;
}

typedef struct Patches {
  const char *images;
  char *patches;
  int64_t taps, pixel_bytes;
} Patches;

static void copy_pixel(void *context, const Meeting *meeting) {
  const Patches *p = context;
  memcpy(p->patches + (meeting->output * p->taps + meeting->tap) * p->pixel_bytes,
         p->images + meeting->input * p->pixel_bytes, (size_t)p->pixel_bytes);
}

static Status *run_patches(OpContext *ctx) {
  Window window;
  TRY(plan_patches(ctx, &window));
  int64_t channels = tensor_dim(IN(0), -1);
  if (attr_is(ctx->attrs, "padding", "SAME")) memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  Patches patches = {IN(0)->data, OUT(0)->data, window_taps(&window),
                     channels * (int64_t)dtype_size(IN(0)->dtype)};
  visit_meetings(ctx, &window, channels / 4, WRITES_OUTPUTS, copy_pixel, &patches);
  return OK;
}

OP_FAMILY(patch_ops,  //
          {"Dilation2D", shape_dilation, run_dilation, REAL_TYPES, OP_WIDEN_HALVES, DILATION},
          {"Dilation2DBackpropInput", shape_dilation, run_dilation, REAL_TYPES, OP_WIDEN_HALVES, FOR_INPUT},
          {"Dilation2DBackpropFilter", shape_dilation, run_dilation, REAL_TYPES, OP_WIDEN_HALVES, FOR_FILTER},
          {"ExtractImagePatches", shape_patches, run_patches, NUMBER_TYPES | TYPE(BOOL)},
          {"ExtractVolumePatches", shape_patches, run_patches, REAL_TYPES, .variant = OF_VOLUMES});
