// Arithmetic progressions. The bounds and steps point to single elements of the type.
#pragma once

#include "base/status.h"
#include "core/tensor/dtype.h"

// How many steps from `start` stay short of `limit`. If they lead away from it: none, or else an error.
MUST_USE Status *range_length(DType dtype, const void *start, const void *limit, const void *delta,
                              bool may_lead_away, int64_t *length);
// For a type that range_length takes, other than a half.
void fill_range(DType dtype, void *out, const void *start, const void *delta, int64_t length);
