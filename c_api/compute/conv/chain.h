// A depthwise convolution with the convolutions on either side of it, a band of lines at a time, so that what
// passes between them never leaves the cache.
#pragma once

#include "compute/narrow/narrow.h"

typedef struct ChainLink {
  const Host *host;     // Its weights are the filter. NULL for a link that is absent.
  Conv conv;            // Of two dimensions.
  Epilogue epilogue;    // Only the last may have a residual, or a mapping that reads more than one row.
  NarrowFormat format;  // Only for one tap and no stride.
} ChainLink;

// The first has one group, the second one output a group, and the third one group, one tap and no stride.
enum { LINK_BEFORE, LINK_DEPTHWISE, LINK_AFTER, CHAIN_LINKS };

MUST_USE bool conv_chain(const ChainLink links[CHAIN_LINKS], const float *input, float *out, int64_t stride);
