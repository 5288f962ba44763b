// The internal ops that the planner fuses standard ones into. They have kernels but no signatures, so no
// graph can name them. All are float32 and NHWC.
//
//   _TFCConv2D, _TFCDepthwiseConv2dNative    (input, filter, TAIL...)
//   _TFCConv2DBackpropInput                  (input_sizes, filter, out_backprop, TAIL...)
//   _TFCMatMul                               (a [..., k], b [k, n] or transposed, TAIL...) -> [..., n]
//   _TFCTail                                 (x, TAIL...)
//
// Each has the attrs of the op that it is named after (_TFCMatMul only transpose_b), and applies a tail to
// its result before that leaves the cache: activation(result * scale + bias + residual). The tail is always
// TAIL_INPUTS inputs, of which an unused one is a vector of length zero, and the attrs "activation" and
// "alpha".
//
//   _TFCLayerNorm (x, scale, offset), attr "epsilon": over the last axis, whose length the two vectors have.
//
//   _TFCChain (input, then a filter and TAIL... for each link): a _TFCDepthwiseConv2dNative with a _TFCConv2D
//   before it, a pointwise one after it, or both, within the limits of compute/conv/chain.h. Attr "links" is
//   a list of functions, each with the name and the attrs of its op.
//
//   _TFCAttention (queries, keys, values, mask or a vector of length zero): see
//   compute/attention/attention.h. Its attrs are "scale"; "dims", the result's; "sizes", the rows, depth,
//   positions and width and then the stack's dimensions; and "steps", for each input and the result those of
//   a row, a column and the stack's axes.
#pragma once

enum TailInput {
  TAIL_SCALE,     // [channels]
  TAIL_BIAS,      // [channels]
  TAIL_RESIDUAL,  // As many elements as the result.
  TAIL_SLOPES,    // [channels], for FUSED_PRELU.
  TAIL_INPUTS,
};

enum { ATTENTION_SIZES = 4 };
enum { MAX_LINKS = 3, LINK_INPUTS = 1 + TAIL_INPUTS };

typedef enum FusedActivation {
  FUSED_NONE,
  FUSED_RELU,
  FUSED_RELU6,
  FUSED_LEAKY_RELU,  // The slope is attr "alpha".
  FUSED_PRELU,
  FUSED_SIGMOID,
  FUSED_TANH,
  FUSED_SWISH,       // x * sigmoid(x)
  FUSED_HARD_SWISH,  // x * relu6(x + 3) / 6
  FUSED_GELU,        // With erf.
  FUSED_GELU_TANH,
} FusedActivation;
