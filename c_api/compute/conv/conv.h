// Convolution in up to three dimensions, channels last, and its two gradients. No tensor may be empty.
#pragma once

#include "compute/conv/window.h"
#include "compute/gemm/matmul.h"

// The filter is [taps...][group_inputs][groups * group_outputs]. With one input a group, it is depthwise.
typedef struct Conv {
  Window window;
  int64_t groups, group_inputs, group_outputs;  // Channels.
} Conv;

static inline int64_t conv_inputs(const Conv *conv) { return conv->groups * conv->group_inputs; }
static inline int64_t conv_outputs(const Conv *conv) { return conv->groups * conv->group_outputs; }

// For both, the host's weights are the filter.
MUST_USE bool conv_forward(const Host *host, const Conv *conv, const float *input, const Output *output);
// The gradient for the input, which is also the transposed convolution.
MUST_USE bool conv_backward(const Host *host, const Conv *conv, const float *gradient, const Output *output);
MUST_USE bool conv_filter_gradient(const Host *host, const Conv *conv, const float *input,
                                   const float *gradient, float *filter_gradient);

typedef enum ConvPart { CONV_INPUT, CONV_FILTER, CONV_OUTPUT, CONV_PARTS } ConvPart;

// Any of the three, for any scalar and with no working memory: fills the wanted part from the other two.
void conv_plain(Scalar scalar, const Conv *conv, void *const parts[CONV_PARTS], ConvPart wanted, int threads);
