// What a plan assumes of a variable: its version, or else only its shape.
#pragma once

#include "core/device/variable.h"

typedef struct Assumption {
  Variable *variable;  // It holds a reference.
  bool is_of_version;
  uint64_t version;
  Shape shape;
} Assumption;
typedef VEC(Assumption) Assumptions;

static inline bool assumption_holds(const Assumption *assumption) {
  if (assumption->is_of_version) return assumption->variable->version == assumption->version;
  DType dtype;
  Shape shape;
  return variable_describe(assumption->variable, &dtype, &shape) && shape_equal(&shape, &assumption->shape);
}

static inline void assumptions_free(Assumptions *assumptions) {
  VEC_EACH (assumption, assumptions) object_release(assumption->variable);
  vec_free(assumptions);
}
