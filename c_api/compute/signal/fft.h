// Discrete Fourier transforms of any length, computed in double precision.
#pragma once

#include "compute/host.h"
#include "compute/simd/isa.h"

// An array [outer][length][inner] of numbers. Only the first `length` positions of its middle axis are used,
// out of `stored`.
typedef struct FftArray {
  void *data;
  bool is_double, is_real;
  int64_t length, stored;
} FftArray;

// Transforms the middle axis, at `length` points. A shorter input is continued with zeros, or, if the output
// is real, by its conjugate symmetry. The inverse divides by `length`. The two arrays may be one.
typedef struct Fft {
  int64_t outer, length, inner;
  bool inverse;
  FftArray input, output;
} Fft;

MUST_USE bool fft_run(const Host *host, const Fft *fft);

// --- Below the driver ---

enum { LARGEST_RADIX = 61 };

typedef struct Split {
  double *real, *imaginary;
} Split;

// One pass of Stockham's algorithm turns `run` interleaved sequences of `radix * count` points into
// `radix * run` interleaved sequences of `count` points.
typedef struct FftPass {
  int64_t radix, count, run;
  Split roots;        // Of unity, clockwise.
  int64_t root_step;  // To the next (radix * count)-th root.
} FftPass;

typedef struct FftLoops {
  void (*pass)(const FftPass *pass, Split from, Split to);
  // The even and the odd points of real lines were transformed together, as real and imaginary parts. This
  // parts them, and makes the last pass.
  void (*unfold)(Split turns, int64_t half, int64_t lines, Split from, Split to);
} FftLoops;
ISA_DECLARE(FftLoops, fft_loops);
