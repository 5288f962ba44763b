// What the ops that slide a window over images share: data formats, strides and padding.
#pragma once

#include "compute/conv/window.h"
#include "core/op/kernel.h"

// The order of the axes of a batch of images.
typedef struct ImageFormat {
  int spatial;  // How many axes the window moves along.
  bool channels_first;
} ImageFormat;

ImageFormat image_format(const Attrs *attrs, int spatial);  // From attr "data_format", if there is one.
static inline int format_rank(ImageFormat format) { return format.spatial + 2; }
static inline int channel_axis(ImageFormat format) { return format.channels_first ? 1 : format.spatial + 1; }
static inline int spatial_axis(ImageFormat format, int index) { return index + 1 + format.channels_first; }

// Lists with an entry for each axis of the images.
typedef struct WindowLists {
  const int64_t *taps, *strides, *dilations;  // Without dilations, they are 1.
} WindowLists;

// Checks that a list has an entry for each axis, and that each is positive and fits 32 bits.
MUST_USE Status *check_window_list(const char *name, const int64_t *values, int64_t count,
                                   ImageFormat format);
MUST_USE Status *window_list(const Attrs *attrs, const char *name, ImageFormat format,
                             const int64_t **values);
static inline bool is_spatial_only(const int64_t *list, ImageFormat format) {
  return list[0] == 1 && list[channel_axis(format)] == 1;
}

// Lays the window over images of this shape, by attrs "padding" and "explicit_paddings". Sizes and taps may
// be UNKNOWN, and outputs then are.
MUST_USE Status *place_window(const Attrs *attrs, ImageFormat format, const Shape *images,
                              const WindowLists *lists, Window *window);
Shape window_output_shape(const Window *window, ImageFormat format, int64_t channels);

// A batch of images as compute/ takes them: `data` has its channels last.
typedef struct Pixels {
  void *data;
  const Tensor *tensor;
  int64_t batch, channels;
} Pixels;

// `channel_axis` is the tensor's; all axes before it count as the batch, unless it is the last. Both give the
// tensor's own memory if that is in order already. After writing, call pixels_finish.
MUST_USE Status *pixels_to_read(OpContext *ctx, const Tensor *tensor, int channel_axis, Pixels *pixels);
MUST_USE Status *pixels_to_write(OpContext *ctx, const Tensor *tensor, int channel_axis, Pixels *pixels);
void pixels_finish(const OpContext *ctx, const Pixels *pixels);
