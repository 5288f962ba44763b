// Resizing of float images, channels last.
#pragma once

#include "compute/isa.h"

// An output position lies between two input positions, `weight` of the way from one to the other.
typedef struct Blend {
  int64_t low, high;
  float weight;
} Blend;

typedef struct Term {
  int64_t index;
  float weight;
} Term;

typedef struct ResizeLoops {
  // One line of `width` output pixels, from the two input lines that it lies between.
  void (*blend_line)(float *out, const float *top, const float *bottom, float weight, const Blend *columns,
                     int64_t width, int64_t channels);
  // Output pixel x is the sum of terms [starts[x], starts[x + 1]), each a weighted pixel of the line.
  void (*sum_terms)(float *out, const float *line, const Term *terms, const int64_t *starts, int64_t width,
                    int64_t channels);
} ResizeLoops;
ISA_DECLARE(ResizeLoops, resize_loops);
