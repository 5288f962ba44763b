// The special algorithms that conv.c chooses among.
#pragma once

#include "compute/conv/conv.h"
#include "compute/gemm/product.h"
#include "compute/simd/isa.h"

// At stride one, the gradient is a convolution with the reversed filter.
static inline Conv reversed_conv(const Conv *conv) {
  Conv reversed = {conv->window, conv->groups, conv->group_outputs, conv->group_inputs};
  for (WindowAxis *axis = reversed.window.axes; axis < reversed.window.axes + WINDOW_AXES; axis++) {
    SWAP(axis->input, axis->output);
    axis->padding = (axis->taps - 1) * axis->dilation - axis->padding;
  }
  return reversed;
}

// The filter of the first group, without its data.
static inline WeightsSource forward_source(const Conv *conv) {
  return (WeightsSource){.count = window_taps(&conv->window),
                         .depth = conv->group_inputs,
                         .columns = conv->group_outputs,
                         .matrix_step = conv->group_inputs * conv_outputs(conv),
                         .row_step = conv_outputs(conv),
                         .column_step = 1};
}

// A convolution of one group as a product that lacks only its output. Its rows are images, planes, lines and
// pixels.
MUST_USE bool conv_as_product(const Host *host, const Conv *conv, const float *input, Product *product);

// For the methods that skip padding. The first tells whether the second is needed, which sets to NaN the
// outputs in which padding meets a weight that is not finite. The third does the same for the filter's
// gradient.
bool padding_may_give_nan(Scalar scalar, const Conv *conv, const void *filter);
void multiply_padding_by_filter(Scalar scalar, const Conv *conv, const void *filter, void *out,
                                int64_t stride);
void multiply_padding_by_gradient(Scalar scalar, const Conv *conv, const void *gradient,
                                  void *filter_gradient);

// For one input a group, and no depth axis.
MUST_USE bool depthwise_forward(const Host *host, const Conv *conv, const float *input, const float *filter,
                                const Output *output);
// These three also need one output a group. The first stays on the calling thread.
void depthwise_lines(const Window *window, int64_t channels, const float *input, const float *filter,
                     const Output *output, bool fetches_ahead);
MUST_USE bool depthwise_backward(const Host *host, const Conv *conv, const float *gradient,
                                 const float *filter, const Output *output);
MUST_USE bool depthwise_filter_gradient(const Host *host, const Conv *conv, const float *input,
                                        const float *gradient, float *filter_gradient);

// One line of a depthwise convolution's output.
typedef struct DepthwiseLine {
  const float *input, *filter;                 // At the first line of taps that falls on the input.
  int64_t tap_lines, input_step, filter_step;  // How many do, and the floats from one to the next.
  int64_t channels;
  WindowAxis axis;
  const Output *output;
  int64_t first_pixel;
  bool fetches_ahead;
} DepthwiseLine;

typedef struct DepthwiseLoops {
  void (*forward)(const DepthwiseLine *lines, int count);  // Successive ones.
  void (*backward)(const DepthwiseLine *line);  // From a line of the axis's outputs to one of its inputs.
  // total[c] += a[i * a_step + c] * b[i * channels + c], for i in [0, count).
  void (*add_products)(float *total, const float *a, int64_t a_step, const float *b, int64_t count,
                       int64_t channels);
} DepthwiseLoops;
ISA_DECLARE(DepthwiseLoops, depthwise_loops);
