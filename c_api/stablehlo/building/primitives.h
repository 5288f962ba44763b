// XLA's general operations, as ordinary ops where those say the same and otherwise as the kernels of
// ops/stablehlo. They serve StableHLO and the Xla* ops alike. Operands have known ranks; all else is checked.
#pragma once

#include "stablehlo/building/arrays.h"

// A function of scalars, in the form that ops/stablehlo/steps.h describes.
typedef struct Computation {
  const Attr *steps;
  const char *combiner;  // The op, if it only applies one that commutes to its two arguments. Or NULL.
  bool may_loop;
  DTypes arguments, results;
  Captures captures;  // The kernel takes them after its other inputs.
} Computation;

// The body's last arguments are the captures that the computation already has.
void computation_read(Emitter *e, const FunctionBody *body, Computation *computation);
void computation_free(Computation *computation);
// Checks that it folds pairs of `count` values, and converts each of the groups of that many to its types.
bool computation_folds(Emitter *e, const Computation *computation, Port *operands, int count, int groups);
// Checks that it tells a truth of two values of each operand's type.
bool computation_compares(Emitter *e, const Computation *computation, const Port *operands, int count);
// Adds a kernel that takes the computation as its attr "_body".
Port emit_computing(Emitter *e, const char *op, const Computation *computation, const Setting *settings,
                    const Port *inputs, int count, const DType *types, int num_outputs);

// `low`, `high` and `interior` are vectors. The first two may be negative.
Port build_pad(Emitter *e, Port x, Port filler, Port low, Port high, Port interior);

typedef struct DotAxes {
  Ints batch[2], contracted[2];
} DotAxes;
Port build_dot(Emitter *e, Port left, Port right, const DotAxes *axes, DType dtype);
// The same, but fastest if one operand is a matrix that is mostly zeros.
Port build_sparse_dot(Emitter *e, Port left, Port right, const DotAxes *axes, DType dtype);
Port build_einsum(Emitter *e, const Port *operands, int count, Str equation, DType dtype);

// Integer vectors, but for the padding, which has a row of two for each axis.
typedef struct Sliding {
  Port sizes;  // Not for a convolution.
  Port strides, base_dilations, window_dilations, padding;
} Sliding;

typedef struct Convolution {
  Ints input_order, output_order;  // The batch, the spatial axes and the features.
  Ints filter_order;               // The spatial axes, the input features and the output features.
  Sliding sliding;
  Ints reversed;  // Spatial axes of the filter, counted from 0.
  int64_t batch_groups;
} Convolution;
Port build_convolution(Emitter *e, Port x, Port filter, const Convolution *convolution, DType dtype);

typedef struct Indexing {
  Ints window_axes;                             // Of the gathered tensor or the updates.
  Ints dropped_axes, indexed_axes, batch_axes;  // Of the operand.
  Ints index_batch_axes;
  int64_t index_vector_axis;
} Indexing;
Port build_gather(Emitter *e, Port x, Port indices, Port sizes, const Indexing *indexing);

// These take `count` operands and then as many updates or first values, which they may change. The results
// are the outputs of the node that they give.
Port build_scatter(Emitter *e, Port *operands, int count, Port indices, const Indexing *indexing,
                   const Computation *update);
Port build_reduce(Emitter *e, Port *operands, int count, const Ints *axes, const Computation *body);
Port build_reduce_window(Emitter *e, Port *operands, int count, const Sliding *sliding,
                         const Computation *body);

Port build_select_and_scatter(Emitter *e, Port x, Port source, Port first, const Sliding *sliding,
                              const Computation *select, const Computation *scatter);
// It is always stable. Without a comparator, the first operand rises.
Port build_sort(Emitter *e, const Port *operands, int count, Port axis, const Computation *comparator);
// Integers that are ordered as IEEE 754's total order has the floats. Other types stay as they are.
Port build_order_keys(Emitter *e, Port x);
Port build_reduce_precision(Emitter *e, Port x, int64_t exponent_bits, int64_t mantissa_bits);
// Gives the new state and the bits. The algorithm is 1 for ThreeFry, and otherwise Philox.
Port build_random_bits(Emitter *e, Port algorithm, Port state, Port sizes, DType dtype);
