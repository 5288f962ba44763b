// Pooling of float images, channels last. Every window holds at least one input, and none is dilated.
#pragma once

#include "compute/conv/window.h"
#include "compute/simd/isa.h"

// Each passes over the padding. The last two are XLA's, and have no gradient here.
typedef enum PoolKind {
  POOL_MAX,  // It passes over NaN, and is at least -FLT_MAX.
  POOL_AVERAGE,
  POOL_IEEE_MAX,
  POOL_SUM,
} PoolKind;

typedef struct Pooling {
  PoolKind kind;
  Window window;
  int64_t channels;
  bool counts_padding;  // As zeros, for a maximum.
} Pooling;

void pool_forward(const Pooling *pooling, const float *input, float *output, int threads);
// A maximum's gradient goes to the first of its largest inputs. An average needs no `input`.
void pool_backward(const Pooling *pooling, const float *input, const float *gradient, float *input_gradient,
                   int threads);

// Each takes one line of outputs. `backward` adds to the input's gradient.
typedef struct PoolingLoops {
  void (*forward)(const Pooling *pooling, int64_t line, const float *input, float *output);
  void (*backward)(const Pooling *pooling, int64_t line, const float *input, const float *gradient,
                   float *input_gradient);
} PoolingLoops;
ISA_DECLARE(PoolingLoops, pooling_loops);
