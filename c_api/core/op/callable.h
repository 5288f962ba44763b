// How a kernel calls a function of its graph or context. The runtime provides this table.
#pragma once

#include "core/op/kernel.h"

typedef struct FunctionCaller {
  // Gives an object that keeps the function, even if it is removed from its library.
  Status *(*find)(const RunState *run, const FunctionRef *ref, Object **callable);
  int (*num_results)(const Object *callable);
  // Checks the arguments against the signature. On failure `results` holds nothing.
  Status *(*call)(const RunState *run, Device *device, const Object *callable, const Tensor *const *arguments,
                  int count, Tensor *results);
} FunctionCaller;
