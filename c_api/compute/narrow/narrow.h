// Products, convolutions and tables whose constant weights take 8 or 16 bits. docs/kernels.md explains.
// Functions that take a Host return false if it fails.
#pragma once

#include "compute/conv/conv.h"

typedef enum NarrowFormat {
  NOT_NARROW,
  NARROW_ROUNDED,  // From float32 to int8. Rows are quantized too.
  // For the others, the host's elements have that type already, and are kept exactly.
  NARROW_INT8,  // Rows must hold whole numbers from -128 to 127.
  NARROW_FLOAT16,
  NARROW_BFLOAT16,
} NarrowFormat;

static inline bool is_half_format(NarrowFormat format) { return format >= NARROW_FLOAT16; }

// Whether a layer with so many inputs and outputs for each tap gains from the format. The number of rows has
// no say, so that a row's result does not depend on its batch.
bool narrow_pays(NarrowFormat format, int64_t taps, int64_t depth, int64_t columns);

typedef struct NarrowWeights {
  // NULL if they stay float32. So do weights to be rounded that are not constant, not finite or nearly all
  // zeros.
  const char *panels;
  NarrowFormat format;
  int64_t taps, depth, columns;
} NarrowWeights;

// The host's weights are `groups` such sources, each `group_step` elements after the last.
MUST_USE bool narrow_weights(const Host *host, NarrowFormat format, const WeightsSource *source,
                             int64_t groups, int64_t group_step, NarrowWeights *weights);
MUST_USE bool narrow_filter(const Host *host, NarrowFormat format, const Conv *conv, NarrowWeights *weights);

typedef struct FloatRows {
  const float *data;
  int64_t count, step;
} FloatRows;

typedef struct NarrowProduct {
  NarrowWeights weights;
  Output output;
} NarrowProduct;

// Multiplies the same rows by the weights of each product. Neighbours of one format are one job.
MUST_USE bool narrow_multiply(const Host *host, const FloatRows *left, const NarrowProduct *products,
                              int count);
// The same on the calling thread, with aligned memory of narrow_room bytes.
int64_t narrow_room(const NarrowWeights *weights);
void narrow_multiply_alone(void *room, const FloatRows *left, const NarrowProduct *product);

// As conv_forward or conv_backward, which it calls if the filter stays float32.
MUST_USE bool narrow_conv(const Host *host, NarrowFormat format, const Conv *conv, bool is_backward,
                          const float *input, const Output *output);

// The host's weights are a table of `height` rows of `width` floats.
typedef struct Int8Table {
  const char *rows;  // NULL if it stays float32, since it is not finite.
  int64_t height, width;
} Int8Table;

MUST_USE bool int8_round_table(const Host *host, int64_t height, int64_t width, Int8Table *table);
void int8_gather(const Int8Table *table, const int64_t *indices, int64_t count, float *out);
