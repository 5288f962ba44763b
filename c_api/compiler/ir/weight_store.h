// The weights of one session or context that are not a variable's own: large constants, and what is computed
// from weights. Each is made once, however many plans use it. All zeros is an empty store.
#pragma once

#include "base/map.h"
#include "core/op/kernel.h"
#include "core/tensor/weight.h"

typedef struct WeightStore {
  Mutex mutex;
  Map weights;  // By their source, and by what was done to it.
} WeightStore;

// An operand of a computed weight is either of these.
typedef struct Ingredient {
  const Tensor *tensor;
  Weight *weight;
} Ingredient;

// Each gives a new reference.
MUST_USE Status *weight_store_wrap(WeightStore *store, const Tensor *tensor, Weight **weight);
// The one output of a pure op, which is computed whenever it is read, and so need never be held beside its
// packed form. `*weight` is NULL if that would take too many ops.
MUST_USE Status *weight_store_derive(WeightStore *store, const OpKernel *op, const Attrs *attrs,
                                     const Ingredient *ingredients, int count, const Tensor *like,
                                     Weight **weight);
// Drops the weights that nothing else holds.
void weight_store_sweep(WeightStore *store);
void weight_store_free(WeightStore *store);
