// Sorting and comparing numbers of any real type, by way of unsigned keys in the same order.
#pragma once

#include "core/tensor/dtype.h"

// Both zeros have one key, and NaN has the largest. The type is real or bool.
void order_keys(DType dtype, uint64_t *keys, const void *elements, int64_t count);

typedef struct Keyed {
  uint64_t key;
  int64_t index;
} Keyed;

// Sorts by ascending key, and keeps equal ones in order. `spare` has room for as many items.
void sort_keyed(Keyed *items, Keyed *spare, int64_t count);
