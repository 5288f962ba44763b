// The range of a FakeQuant op, moved a little so that zero is one of its steps.
#pragma once

#include <math.h>

#include "core/op/kernel.h"

typedef struct Nudged {
  bool is_empty;  // Both ends are zero, and the rest is unset.
  float low, high, step, scale;
  float low_in_steps;
} Nudged;

static inline MUST_USE Status *nudge_range(const OpContext *ctx, float low, float high, Nudged *nudged) {
  int64_t bits = attr_int(ctx->attrs, "num_bits");
  REQUIRE(bits >= 2 && bits <= 16, "num_bits must be between 2 and 16, inclusive");
  REQUIRE(!attrs_find(ctx->attrs, "min") || low < high, "min has to be smaller than max, was: %g >= %g", low,
          high);
  float least = attr_bool(ctx->attrs, "narrow_range");
  float most = (float)((1 << bits) - 1);
  float step = (high - low) / (most - least);
  float zero = least - low / step;
  zero = zero < least ? least : zero > most ? most : roundf(zero);
  *nudged = (Nudged){.is_empty = low == 0 && high == 0,
                     .low = (least - zero) * step,
                     .high = (most - zero) * step,
                     .step = step,
                     .scale = (most - least) / (high - low),
                     .low_in_steps = least - zero};
  return OK;
}
