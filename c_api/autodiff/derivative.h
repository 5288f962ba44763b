// An eager call, split in two. Each is made once, and kept with the call.
#pragma once

#include "autodiff/split.h"
#include "runtime/eager/prepared.h"

typedef struct Derivative {
  Object object;
  struct Derivative *next;  // Of the same call.
  Arena arena;
  bool *wants;
  Split split;
  Status *error;  // Why there is no gradient, which matters only if one is asked for.
} Derivative;

// Gives a borrowed one, for the gradients of all the call's results.
MUST_USE Status *derivative_find(Context *context, Prepared *call, const bool *wants,
                                 Derivative **derivative);
