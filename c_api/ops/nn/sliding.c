#include "ops/nn/sliding.h"

#include "compute/elementwise/vector_math.h"
#include "core/op/run_time_checks.h"

ImageFormat image_format(const Attrs *attrs, int spatial) {
  Str name = attr_str(attrs, "data_format");
  return (ImageFormat){spatial, (name.size > 1 && name.data[1] == 'C') || str_is(name, "CHANNELS_FIRST")};
}

Status *check_window_list(const char *name, const int64_t *values, int64_t count, ImageFormat format) {
  REQUIRE(count == format_rank(format), "The window's %s must have %d entries, not %jd", name,
          format_rank(format), count);
  for (int i = 0; text_equal(name, "strides") && i < format.spatial; i++)
    REQUIRE(values[spatial_axis(format, i)] > 0, "The window's strides must be positive, but one is %jd",
            values[spatial_axis(format, i)]);
  for (int i = 0; i < count; i++)
    REQUIRE_AT_RUN_TIME(values[i] > 0 && values[i] <= INT32_MAX,
                        "The window's %s must be positive and fit 32 bits, but one is %jd", name, values[i]);
  return OK;
}

Status *window_list(const Attrs *attrs, const char *name, ImageFormat format, const int64_t **values) {
  const Attr *list = attr_list(attrs, name, ATTR_INT);
  *values = list->ints;
  return check_window_list(name, list->ints, list->count, format);
}

static Status *check_paddings(const Attr *paddings, ImageFormat format, bool is_explicit) {
  int wanted = is_explicit ? 2 * format_rank(format) : 0;
  REQUIRE(paddings->count == wanted, "explicit_paddings must have %d values under this padding, not %d",
          wanted, paddings->count);
  for (int i = 0; i < wanted; i++) {
    int64_t padding = paddings->ints[i];
    REQUIRE(padding >= 0 && padding <= INT32_MAX,
            "explicit_paddings must not be negative and must fit 32 bits, but one is %jd", padding);
    REQUIRE(!padding || (i / 2 != 0 && i / 2 != channel_axis(format)),
            "The batch and the channels cannot be padded");
  }
  return OK;
}

static Status *place_axis(WindowAxis *axis, bool same, int64_t padding_after) {
  const int64_t largest = (int64_t)1 << 60;  // Only an empty tensor can be as long, and sums then fit.
  int64_t reach = 0;
  REQUIRE(axis->input < largest && CHECKED_MUL(axis->taps - 1, axis->dilation, &reach) && reach < largest,
          "The window or the image is too large");
  axis->output = UNKNOWN;
  if (axis->input == UNKNOWN) return OK;
  if (same) {
    axis->output = axis->stride == 1 ? axis->input : ceil_div(axis->input, axis->stride);
    axis->padding = MAX(0, (axis->output - 1) * axis->stride + reach + 1 - axis->input) / 2;
  } else if (axis->taps != UNKNOWN) {
    axis->output = (axis->padding + axis->input + padding_after - reach - 1 + axis->stride) / axis->stride;
    REQUIRE(axis->output >= 0,
            "The output size would be negative: a window of %jd does not fit an input of %jd", reach + 1,
            axis->input);
  }
  return OK;
}

Status *place_window(const Attrs *attrs, ImageFormat format, const Shape *images, const WindowLists *lists,
                     Window *window) {
  Str kind = attr_str(attrs, "padding");
  const Attr *paddings = attr_list(attrs, "explicit_paddings", ATTR_INT);
  TRY(check_paddings(paddings, format, str_is(kind, "EXPLICIT")));
  *window = (Window){shape_dim(images, 0), {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS}};
  for (int i = 0; i < format.spatial; i++) {
    int at = spatial_axis(format, i);
    const int64_t *padding = paddings->count ? paddings->ints + 2 * (int64_t)at : (const int64_t[]){0, 0};
    WindowAxis *axis = &window->axes[WINDOW_AXES - format.spatial + i];
    *axis = (WindowAxis){.input = shape_dim(images, at),
                         .output = 0,
                         .taps = lists->taps[at],
                         .stride = lists->strides[at],
                         .dilation = lists->dilations ? lists->dilations[at] : 1,
                         .padding = padding[0]};
    TRY(place_axis(axis, str_is(kind, "SAME"), padding[1]));
  }
  return OK;
}

Shape window_output_shape(const Window *window, ImageFormat format, int64_t channels) {
  Shape shape = {format_rank(format), {window->batch}};
  for (int i = 0; i < format.spatial; i++)
    shape.dims[spatial_axis(format, i)] = window->axes[WINDOW_AXES - format.spatial + i].output;
  shape.dims[channel_axis(format)] = channels;
  return shape;
}

typedef struct Transposition {
  char *to;
  const char *from;
  int64_t rows, columns;
  size_t size;
} Transposition;

static void transpose_images(void *context, int64_t begin, int64_t end, int worker) {
  const Transposition *t = context;
  int64_t bytes = t->rows * t->columns * (int64_t)t->size;
  for (int64_t i = begin; i < end; i++)
    transpose_2d(t->to + i * bytes, t->rows, t->from + i * bytes, t->columns, t->rows, t->columns, t->size);
}

static void reorder(const OpContext *ctx, const Pixels *pixels, bool from_tensor) {
  const Tensor *tensor = pixels->tensor;
  if (pixels->data == tensor->data) return;
  int64_t size = tensor_count(tensor) / pixels->batch;
  Transposition t = {.to = pixels->data,
                     .from = tensor->data,
                     .rows = pixels->channels,
                     .columns = size / pixels->channels,
                     .size = dtype_size(tensor->dtype)};
  if (!from_tensor)
    t = (Transposition){
        .to = tensor->data, .from = pixels->data, .rows = t.columns, .columns = t.rows, .size = t.size};
  parallel_for(ctx->run->threads, pixels->batch, (double)size, transpose_images, &t);
}

Status *pixels_to_write(OpContext *ctx, const Tensor *tensor, int channel_axis, Pixels *pixels) {
  *pixels = (Pixels){tensor->data, tensor, shape_product(&tensor->shape, 0, channel_axis),
                     tensor->shape.dims[channel_axis]};
  if (channel_axis == tensor_rank(tensor) - 1 || pixels->channels == 1 || !tensor_count(tensor)) return OK;
  pixels->data = op_scratch(ctx, tensor_count(tensor), dtype_size(tensor->dtype));
  TRY_ALLOC(pixels->data);
  return OK;
}

Status *pixels_to_read(OpContext *ctx, const Tensor *tensor, int channel_axis, Pixels *pixels) {
  TRY(pixels_to_write(ctx, tensor, channel_axis, pixels));
  reorder(ctx, pixels, true);
  return OK;
}

void pixels_finish(const OpContext *ctx, const Pixels *pixels) { reorder(ctx, pixels, false); }
