// Running the blocks of a plan.
#pragma once

#include "runtime/execution/plan.h"

// The tensors of one run of a block. Its arguments are the first slots.
typedef struct Activation {
  Block *block;
  const Tensor **inputs;  // Of every step in turn.
  Tensor slots[];
} Activation;

// Gives one whose slots are all empty.
MUST_USE Status *activation_take(Block *block, Activation **activation);
// For one that a run has left empty again.
void activation_return(Activation *activation);
// For any other. Accepts NULL.
void activation_free(Activation *activation);
DEFINE_SCOPED(Activation, activation_free)

static inline const Tensor *activation_tensor(const Activation *activation, const Value *value) {
  return value->slot == NO_SLOT ? &value->tensor : &activation->slots[value->slot];
}

// On failure `results` holds nothing.
MUST_USE Status *plan_run(Plan *plan, Run *run, const Tensor *const *arguments, Tensor *results);
// Reads the step's inputs from the activation and leaves its outputs there. Releases nothing.
MUST_USE Status *step_run(const Step *step, Activation *activation, Run *run);
MUST_USE Status *result_check(int index, const Tensor *tensor);  // Fails if it is dead.

MUST_USE Status *switch_side(const Tensor *predicate, bool *side);
MUST_USE Status *choose_branch(const Tensor *index, int count, int *chosen);
