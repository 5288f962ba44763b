// Products, convolutions and tables whose constant weights are rounded to 8 bits. docs/kernels.md explains.
// Functions that take a Host need one that keeps weights, and return false if memory runs out.
#pragma once

#include "compute/conv/conv.h"

// Whether a layer with so many inputs and outputs for each tap runs faster in int8. The number of rows has no
// say, so that a row's result does not depend on its batch.
bool int8_pays(int64_t taps, int64_t depth, int64_t columns);

typedef struct Int8Weights {
  const char *panels;  // NULL if they must stay float32: they are not finite, or are nearly all zeros.
  int64_t taps, depth, columns;
} Int8Weights;

// Rounds the host's weights, which hold `groups` such sources, each `group_step` elements after the last.
MUST_USE bool int8_round_weights(const Host *host, const WeightsSource *source, int64_t groups,
                                 int64_t group_step, Int8Weights *weights);
// For a host whose elements are int8 already. They are kept exactly.
MUST_USE bool int8_pack_weights(const Host *host, const WeightsSource *source, Int8Weights *weights);

typedef struct FloatRows {
  const float *data;
  int64_t count, step;
  bool are_int8;  // They hold whole numbers from -128 to 127, which are kept exactly.
} FloatRows;

typedef struct Int8Product {
  Int8Weights weights;
  Output output;
} Int8Product;

// Multiplies the same rows by the weights of each product, as one job.
MUST_USE bool int8_multiply(const Host *host, const FloatRows *left, const Int8Product *products, int count);
// The same on the calling thread, with aligned memory of int8_room bytes.
int64_t int8_room(int64_t depth);
void int8_multiply_alone(void *room, const FloatRows *left, const Int8Product *product);

// For a convolution of one group and one tap, which is a product.
MUST_USE bool int8_round_pointwise(const Host *host, const Conv *conv, Int8Weights *weights);
// As conv_forward and conv_backward, which they call if the filter must stay float32.
MUST_USE bool int8_conv_forward(const Host *host, const Conv *conv, const float *input, const Output *output);
MUST_USE bool int8_conv_backward(const Host *host, const Conv *conv, const float *input,
                                 const Output *output);

// The host's weights are a table of `height` rows of `width` floats.
typedef struct Int8Table {
  const char *rows;  // NULL if it must stay float32, since it is not finite.
  int64_t height, width;
} Int8Table;

MUST_USE bool int8_round_table(const Host *host, int64_t height, int64_t width, Int8Table *table);
void int8_gather(const Int8Table *table, const int64_t *indices, int64_t count, float *out);
