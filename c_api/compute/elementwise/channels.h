// Maps and sums over rows of floats with a parameter for each channel: the arithmetic of batch normalisation.
#pragma once

#include "compute/host.h"
#include "compute/simd/isa.h"

// (values[row][channel] - center[channel]) * scale[channel]. The last two may be NULL.
typedef struct ChannelTerm {
  const float *values, *center, *scale;
} ChannelTerm;

// The second term's values may be NULL, and it is then left out.
typedef struct ChannelTerms {
  int64_t rows, channels;
  ChannelTerm first, second;
} ChannelTerms;

// out = first + second + shift[channel]. It may be either term's values.
void channels_add(const ChannelTerms *terms, const float *shift, float *out, int threads);
// sums[channel] = the sum over all rows of first * second, whatever the number of threads.
MUST_USE bool channels_sum(const Host *host, const ChannelTerms *terms, float *sums);

// Both take rows [begin, end).
typedef struct ChannelLoops {
  void (*add)(const ChannelTerms *terms, int64_t begin, int64_t end, const float *shift, float *out);
  void (*sum)(const ChannelTerms *terms, int64_t begin, int64_t end, float *sums);
} ChannelLoops;
ISA_DECLARE(ChannelLoops, channel_loops);
