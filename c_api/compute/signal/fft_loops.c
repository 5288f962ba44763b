// The butterflies of the Fourier transform, vectorised across the interleaved sequences.
#include "compute/signal/fft.h"
#include "compute/simd/vector.h"

typedef struct Number {
  double real, imaginary;
} Number;

SIMD_INLINE Number load(Split split, int64_t at) { return (Number){split.real[at], split.imaginary[at]}; }
SIMD_INLINE void store(Split split, int64_t at, Number x) {
  split.real[at] = x.real;
  split.imaginary[at] = x.imaginary;
}
SIMD_INLINE Number plus(Number a, Number b) { return (Number){a.real + b.real, a.imaginary + b.imaginary}; }
SIMD_INLINE Number minus(Number a, Number b) { return (Number){a.real - b.real, a.imaginary - b.imaginary}; }
SIMD_INLINE Number times(Number a, Number b) {
  return (Number){a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}
SIMD_INLINE Number scaled(Number a, double factor) { return (Number){a.real * factor, a.imaginary * factor}; }
SIMD_INLINE Number turned(Number a) { return (Number){a.imaginary, -a.real}; }  // Times -i.

// Reads points `spacing` apart and writes them `run` apart, the k-th times twiddles[k].
typedef struct Butterfly {
  Split from, to;
  int64_t spacing, run;
  Number twiddles[5];
} Butterfly;

SIMD_INLINE void butterfly(int radix, Butterfly b, int64_t i) {
  Number x0 = load(b.from, i), x1 = load(b.from, i + b.spacing);
  if (radix == 2) {
    store(b.to, i, plus(x0, x1));
    store(b.to, i + b.run, times(minus(x0, x1), b.twiddles[1]));
    return;
  }
  Number x2 = load(b.from, i + 2 * b.spacing);
  if (radix == 3) {
    Number sum = plus(x1, x2), even = plus(x0, scaled(sum, -0.5)),
           odd = turned(scaled(minus(x1, x2), 0.8660254037844386));
    store(b.to, i, plus(x0, sum));
    store(b.to, i + b.run, times(plus(even, odd), b.twiddles[1]));
    store(b.to, i + 2 * b.run, times(minus(even, odd), b.twiddles[2]));
    return;
  }
  Number x3 = load(b.from, i + 3 * b.spacing);
  if (radix == 4) {
    Number even_sum = plus(x0, x2), even = minus(x0, x2), odd_sum = plus(x1, x3), odd = turned(minus(x1, x3));
    store(b.to, i, plus(even_sum, odd_sum));
    store(b.to, i + b.run, times(plus(even, odd), b.twiddles[1]));
    store(b.to, i + 2 * b.run, times(minus(even_sum, odd_sum), b.twiddles[2]));
    store(b.to, i + 3 * b.run, times(minus(even, odd), b.twiddles[3]));
    return;
  }
  const double cos1 = 0.30901699437494745, cos2 = -0.8090169943749475, sin1 = 0.9510565162951535,
               sin2 = 0.5877852522924731;
  Number x4 = load(b.from, i + 4 * b.spacing);
  Number sum1 = plus(x1, x4), sum2 = plus(x2, x3), gap1 = turned(minus(x1, x4)), gap2 = turned(minus(x2, x3));
  Number even1 = plus(x0, plus(scaled(sum1, cos1), scaled(sum2, cos2))),
         odd1 = plus(scaled(gap1, sin1), scaled(gap2, sin2));
  Number even2 = plus(x0, plus(scaled(sum1, cos2), scaled(sum2, cos1))),
         odd2 = minus(scaled(gap1, sin2), scaled(gap2, sin1));
  store(b.to, i, plus(x0, plus(sum1, sum2)));
  store(b.to, i + b.run, times(plus(even1, odd1), b.twiddles[1]));
  store(b.to, i + 2 * b.run, times(plus(even2, odd2), b.twiddles[2]));
  store(b.to, i + 3 * b.run, times(minus(even2, odd2), b.twiddles[3]));
  store(b.to, i + 4 * b.run, times(minus(even1, odd1), b.twiddles[4]));
}

SIMD_INLINE Split split_at(Split split, int64_t at) { return (Split){split.real + at, split.imaginary + at}; }

SIMD_INLINE void small_pass(int radix, const FftPass *pass, Split from, Split to) {
  const int64_t run = pass->run;
  for (int64_t p = 0; p < pass->count; p++) {
    Butterfly b = {split_at(from, p * run), split_at(to, p * radix * run), pass->count * run, run};
    UNROLL for (int k = 1; k < radix; k++) b.twiddles[k] = load(pass->roots, p * k * pass->root_step);
#pragma omp simd
    for (int64_t i = 0; i < run; i++) butterfly(radix, b, i);
  }
}

SIMD_INLINE void add_product(Split total, Split x, Number factor, int64_t i) {
  store(total, i, plus(load(total, i), times(load(x, i), factor)));
}

// The definition of the transform, for a larger prime.
static void prime_pass(const FftPass *pass, Split from, Split to) {
  const int64_t run = pass->run, radix = pass->radix, count = pass->count;
  for (int64_t p = 0; p < count; p++)
    for (int64_t k = 0; k < radix; k++) {
      Split total = split_at(to, (p * radix + k) * run);
      memset(total.real, 0, (size_t)run * sizeof(double));
      memset(total.imaginary, 0, (size_t)run * sizeof(double));
      for (int64_t j = 0, turn = p * k; j < radix; j++, turn += k * count) {
        if (turn >= radix * count) turn -= radix * count;
        Number factor = load(pass->roots, turn * pass->root_step);
        Split x = split_at(from, (p + j * count) * run);
#pragma omp simd
        for (int64_t i = 0; i < run; i++) add_product(total, x, factor, i);
      }
    }
}

static void run_pass(const FftPass *pass, Split from, Split to) {
  switch (pass->radix) {
    case 2:
      small_pass(2, pass, from, to);
      break;
    case 3:
      small_pass(3, pass, from, to);
      break;
    case 4:
      small_pass(4, pass, from, to);
      break;
    case 5:
      small_pass(5, pass, from, to);
      break;
    default:
      prime_pass(pass, from, to);
  }
}

static void unfold(Split turns, int64_t half, int64_t lines, Split from, Split to) {
  for (int64_t point = 0; point <= half; point++) {
    int64_t own = (point < half ? point : 0) * lines, mirrored = (point ? half - point : 0) * lines;
    double cosine = turns.real[point], sine = turns.imaginary[point];
#pragma omp simd
    for (int64_t i = 0; i < lines; i++) {
      double a = from.real[own + i], b = from.imaginary[own + i], c = from.real[mirrored + i],
             d = from.imaginary[mirrored + i];
      to.real[point * lines + i] = 0.5 * (a + c + cosine * (b + d) + sine * (a - c));
      to.imaginary[point * lines + i] = 0.5 * (b - d + sine * (b + d) - cosine * (a - c));
    }
  }
}

const FftLoops SIMD_TABLE(fft_loops) = {run_pass, unfold};
