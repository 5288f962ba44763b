// The structs behind the eager calls. Contexts, handles, executors and cancellation managers are the
// runtime's.
#pragma once

#include "api/objects.h"
#include "runtime/eager/op.h"

struct TFE_ContextOptions {
  Config config;
  bool is_async;
  CopyPolicy policy;
  Confinement confinement;
};

enum { FEW_INPUTS = 4 };

// A TFE_OpAttrs is its TFE_Op.
struct TFE_Op {
  EagerOp op;
  Status *error;  // From a setter that had no way to report it.
  Handle **handles;
  int *groups;
  int count, num_groups, capacity;
  Handle *few_handles[FEW_INPUTS];
  int few_groups[FEW_INPUTS];
};

static inline Inputs op_inputs(const TFE_Op *op) {
  return (Inputs){op->handles, op->groups, op->count, op->num_groups};
}

// Adds to `attrs` those that were set, and those that follow from the inputs so far.
static inline MUST_USE Status *op_attrs(const TFE_Op *op, Attrs *attrs) {
  Inputs inputs = op_inputs(op);
  return eager_op_all_attrs(&op->op, &inputs, attrs);
}

// Reports either way.
bool context_is_given(const TFE_Context *ctx, TF_Status *status);
