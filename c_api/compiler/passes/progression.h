// Integers that are first + step * i, where i is a scan's iteration or the position in a vector.
#pragma once

#include "compiler/ir/ir.h"

// Its ends bound it, and it fits an int32 throughout.
typedef struct Progression {
  Dim first, length;
  int64_t step;
} Progression;

// These may add guards, even if they fail.

// How one element of a short list changes with the scan's iteration.
bool progression_in_scan(const Instr *scan, const Value *list, int element, Progression *progression);
// The elements of a tensor that has at most one axis longer than 1.
bool progression_of_vector(const Value *vector, Progression *progression);
bool progression_stays_between(const Progression *progression, Dim low, Dim high);
