// Padding is zeros, and zero times infinity is NaN. The methods that skip the padding put those NaNs in
// afterwards, so that the answer does not depend on the method.
#include <math.h>

#include "compute/conv/conv_methods.h"

// It may also give true for large finite numbers.
static bool may_hold_non_finite(Scalar scalar, const void *data, int64_t count) {
  if (scalar == SCALAR_FLOAT) return !isfinite(floats_sum(data, count));
  for (int64_t i = 0; scalar == SCALAR_DOUBLE && i < count; i++)
    if (!isfinite(((const double *)data)[i])) return true;
  return false;
}

static bool is_finite_at(Scalar scalar, const void *data, int64_t index) {
  return scalar == SCALAR_FLOAT ? isfinite(((const float *)data)[index])
                                : isfinite(((const double *)data)[index]);
}

static void set_nan(Scalar scalar, void *data, int64_t index) {
  if (scalar == SCALAR_FLOAT)
    ((float *)data)[index] = NAN;
  else
    ((double *)data)[index] = NAN;
}

static bool axis_meets_padding(const WindowAxis *axis, int64_t output, int64_t tap) {
  int64_t input = axis_input_at(axis, output, tap);
  return input < 0 || input >= axis->input;
}

// For an output pixel of the batch, and a tap of the window.
static bool meets_padding(const Window *window, int64_t pixel, int64_t tap) {
  for (int i = WINDOW_AXES - 1; i >= 0; i--) {
    const WindowAxis *axis = &window->axes[i];
    if (axis_meets_padding(axis, pixel % axis->output, tap % axis->taps)) return true;
    pixel /= axis->output;
    tap /= axis->taps;
  }
  return false;
}

static bool is_padded(const Window *window) {
  return meets_padding(window, 0, 0) ||
         meets_padding(window, window_outputs(window) - 1, window_taps(window) - 1);
}

// Whether some window may be nothing but padding.
static bool may_miss_input(const Window *window) {
  for (const WindowAxis *axis = window->axes; axis < window->axes + WINDOW_AXES; axis++)
    if (axis_input_at(axis, 0, axis->taps - 1) < 0 ||
        axis_input_at(axis, axis->output - 1, 0) >= axis->input || axis->dilation > axis->input)
      return true;
  return false;
}

bool padding_may_give_nan(Scalar scalar, const Conv *conv, const void *filter) {
  int64_t count = window_taps(&conv->window) * conv->group_inputs * conv_outputs(conv);
  return is_padded(&conv->window) && may_hold_non_finite(scalar, filter, count);
}

void multiply_padding_by_filter(Scalar scalar, const Conv *conv, const void *filter, void *out,
                                int64_t stride) {
  const Window *window = &conv->window;
  int64_t outputs = conv_outputs(conv), inputs = conv->group_inputs;
  for (int64_t tap = 0; tap < window_taps(window); tap++)
    for (int64_t channel = 0; channel < outputs; channel++) {
      bool is_finite = true;
      for (int64_t i = 0; i < inputs; i++)
        is_finite &= is_finite_at(scalar, filter, (tap * inputs + i) * outputs + channel);
      for (int64_t pixel = 0; !is_finite && pixel < window->batch * window_outputs(window); pixel++)
        if (meets_padding(window, pixel, tap)) set_nan(scalar, out, pixel * stride + channel);
    }
}

void multiply_padding_by_gradient(Scalar scalar, const Conv *conv, const void *gradient,
                                  void *filter_gradient) {
  const Window *window = &conv->window;
  int64_t outputs = conv_outputs(conv), inputs = conv->group_inputs,
          pixels = window->batch * window_outputs(window);
  // Such a gradient shows in the far smaller result, unless its whole window is padding.
  bool may_be_hidden = may_miss_input(window);
  if (!is_padded(window) || scalar >= SCALAR_INT8) return;
  if (!may_be_hidden && !may_hold_non_finite(scalar, filter_gradient, window_taps(window) * inputs * outputs))
    return;
  for (int64_t at = 0; at < pixels * outputs; at++) {
    if (is_finite_at(scalar, gradient, at)) continue;
    for (int64_t tap = 0; tap < window_taps(window); tap++) {
      if (!meets_padding(window, at / outputs, tap)) continue;
      for (int64_t i = 0; i < inputs; i++)
        set_nan(scalar, filter_gradient, (tap * inputs + i) * outputs + at % outputs);
    }
  }
}
