// Resizing of float images, channels last.
#pragma once

#include "compute/simd/isa.h"

// An output position lies between two input positions, `weight` of the way from one to the other.
typedef struct Blend {
  int64_t low, high;
  float weight;
} Blend;

// Blends lines of an image. It keeps the last two that it blended across, since the next line often needs
// them.
typedef struct Blender {
  const Blend *columns;
  int64_t width, channels, line_floats;  // The last is of an input line.
  float *blended[2];                     // Each with room for an output line.
  const float *sources[2];               // NULL at first.
} Blender;
void blend_line(Blender *blender, float *out, const float *top, const float *bottom, float weight);

typedef struct Term {
  int64_t index;
  float weight;
} Term;

typedef struct ResizeLoops {
  // One line of `width` output pixels, from an input line of `line_floats` floats.
  void (*blend_across)(float *out, const float *line, int64_t line_floats, const Blend *columns,
                       int64_t width, int64_t channels);
  // `out` may be either of the lines.
  void (*blend_down)(float *out, const float *top, const float *bottom, float weight, int64_t count);
  // Output pixel x is the sum of terms [starts[x], starts[x + 1]), each a weighted pixel of the line.
  void (*sum_terms)(float *out, const float *line, const Term *terms, const int64_t *starts, int64_t width,
                    int64_t channels);
} ResizeLoops;
ISA_DECLARE(ResizeLoops, resize_loops);
