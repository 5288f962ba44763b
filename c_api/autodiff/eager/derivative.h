// An eager call, split into a forward and a backward half. Each split is made once, and kept with the call.
// It holds every function that either half needs, so a tape outlives the removal of those functions.
#pragma once

#include "autodiff/graph/split.h"
#include "runtime/eager/prepared.h"

typedef struct Derivative {
  Attachment attachment;
  Context *context;  // Borrowed: whoever has a reference to this has one to the context, or is its cache.
  Arena arena;
  bool *wants;
  Split split;
  Status *error;  // Why there is no gradient, which matters only if one is asked for.
} Derivative;

// Gives a borrowed one, for the gradients of all the call's results.
MUST_USE Status *derivative_find(Context *context, Prepared *call, const bool *wants,
                                 Derivative **derivative);
