// The Box-Muller transform, from two words or four to a pair of normal numbers.
#pragma once

#include <math.h>

#include "ops/random/philox.h"

static inline void normal_floats(const uint32_t *words, float *pair) {
  float radius = sqrtf(-2 * logf(MAX(unit_float(words[0]), 1e-7F))), sine, cosine;
  sincosf((float)(2 * M_PI * unit_float(words[1])), &sine, &cosine);
  pair[0] = sine * radius;
  pair[1] = cosine * radius;
}

static inline void normal_doubles(const uint32_t *words, double *pair) {
  double radius = sqrt(-2 * log(MAX(unit_double(words[0], words[1]), 1e-7))), sine, cosine;
  sincos(2 * M_PI * unit_double(words[2], words[3]), &sine, &cosine);
  pair[0] = sine * radius;
  pair[1] = cosine * radius;
}
