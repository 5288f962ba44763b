// A window that slides over channels-last images: the geometry of convolution and pooling.
#pragma once

#include "base/macros.h"

// Output position o reads input positions o * stride - padding + tap * dilation, for tap in [0, taps).
typedef struct WindowAxis {
  int64_t input, output, taps, stride, dilation, padding;
} WindowAxis;

enum { DEPTH_AXIS, HEIGHT_AXIS, WIDTH_AXIS, WINDOW_AXES };
#define UNIT_AXIS ((WindowAxis){1, 1, 1, 1, 1, 0})  // Stands for an axis that the images lack.

typedef struct Window {
  int64_t batch;
  WindowAxis axes[WINDOW_AXES];
} Window;

// Of one image.
static inline int64_t window_inputs(const Window *w) {
  return w->axes[0].input * w->axes[1].input * w->axes[2].input;
}
static inline int64_t window_outputs(const Window *w) {
  return w->axes[0].output * w->axes[1].output * w->axes[2].output;
}
static inline int64_t window_taps(const Window *w) {
  return w->axes[0].taps * w->axes[1].taps * w->axes[2].taps;
}

typedef struct Interval {
  int64_t begin, end;
} Interval;

// The i in [0, count) for which start + i * step is in [0, limit).
static inline Interval interval_inside(int64_t start, int64_t step, int64_t count, int64_t limit) {
  int64_t begin = start >= 0 ? 0 : MIN(count, ceil_div(-start, step));
  int64_t end = start + (count - 1) * step < limit ? count
                : start >= limit                   ? 0
                                                   : ceil_div(limit - start, step);
  return (Interval){begin, MAX(begin, end)};
}

static inline int64_t axis_input_at(const WindowAxis *axis, int64_t output, int64_t tap) {
  return output * axis->stride - axis->padding + tap * axis->dilation;
}
// The taps of this output that fall on the input, and the outputs for which this tap does.
static inline Interval axis_taps_inside(const WindowAxis *axis, int64_t output) {
  return interval_inside(axis_input_at(axis, output, 0), axis->dilation, axis->taps, axis->input);
}
static inline Interval axis_outputs_inside(const WindowAxis *axis, int64_t tap) {
  return interval_inside(axis_input_at(axis, 0, tap), axis->stride, axis->output, axis->input);
}

// The pairs of an output and a tap that read one input position: the first, and the steps to the next.
typedef struct Readers {
  int64_t count, output, output_step, tap, tap_step;
} Readers;

static inline Readers axis_readers(const WindowAxis *axis, int64_t input) {
  Readers readers = {0};
  int64_t reach = input + axis->padding;
  for (int64_t output = MIN(axis->output - 1, reach / axis->stride); output >= 0; output--) {
    int64_t distance = reach - output * axis->stride;
    if (distance > (axis->taps - 1) * axis->dilation) break;
    if (axis->dilation > 1 && distance % axis->dilation) continue;
    int64_t tap = axis->dilation > 1 ? distance / axis->dilation : distance;
    if (readers.count == 0) readers = (Readers){0, output, 0, tap, 0};
    if (readers.count == 1)
      readers = (Readers){1, readers.output, output - readers.output, readers.tap, tap - readers.tap};
    readers.count++;
  }
  return readers;
}

// One line of outputs along the width.
typedef struct Line {
  int64_t image, z, y;
} Line;

static inline int64_t window_lines(const Window *w) {
  return w->batch * w->axes[0].output * w->axes[1].output;
}
static inline Line window_line(const Window *w, int64_t index) {
  int64_t plane = index / w->axes[HEIGHT_AXIS].output;
  return (Line){plane / w->axes[DEPTH_AXIS].output, plane % w->axes[DEPTH_AXIS].output,
                index % w->axes[HEIGHT_AXIS].output};
}
// The first pixel of the input line that a line of outputs meets at these taps.
static inline int64_t window_input_line(const Window *w, Line line, int64_t tap_z, int64_t tap_y) {
  const WindowAxis *d = &w->axes[DEPTH_AXIS], *h = &w->axes[HEIGHT_AXIS];
  int64_t plane = line.image * d->input + axis_input_at(d, line.z, tap_z);
  return (plane * h->input + axis_input_at(h, line.y, tap_y)) * w->axes[WIDTH_AXIS].input;
}
