// What the ops of connectionist temporal classification share. Their input 0 holds the logits, of shape
// [time, batch, class], and their last input each sequence's length.
#pragma once

#include <math.h>

#include "core/op/kernel.h"

typedef struct Logits {
  const Tensor *tensor;
  const int32_t *lengths;
  int64_t times, batch, classes;
} Logits;

// Gives the logits' shape, as far as it is known.
MUST_USE Status *logits_shape(const OpContext *ctx, Shape *shape);
MUST_USE Status *read_logits(const OpContext *ctx, Logits *logits);
// The log-probability of each class, at one time of one sequence.
void log_probabilities(const Logits *logits, int64_t time, int64_t sequence, double *into);

// The sum of two probabilities, all as logarithms.
static inline double log_add(double a, double b) {
  double larger = MAX(a, b), smaller = MIN(a, b);
  return smaller == -INFINITY ? larger : larger + log1p(exp(smaller - larger));
}
