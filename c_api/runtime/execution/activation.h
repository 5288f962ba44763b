// The tensors and the sizes of one run of a plan.
#pragma once

#include "compiler/backend/plan.h"

typedef struct Activation {
  Plan *plan;
  int64_t *sizes;
  const Tensor **reads;  // The inputs and the predicate of every step in turn.
  Tensor slots[];
} Activation;

// Gives one whose slots are all empty. The plan outlives it.
MUST_USE Status *activation_take(Plan *plan, Activation **activation);
// For one that a run has left empty again.
void activation_return(Activation *activation);
// For any other. Accepts NULL.
void activation_free(Activation *activation);
DEFINE_SCOPED(Activation, activation_free)

// Empties the slots of a block, and of those within it.
void activation_clear(Activation *activation, const Block *block);

// Sets the slot's `given` sizes.
MUST_USE Status *activation_give_sizes(Activation *activation, Slot slot);
// Compares its `checked` sizes, and reads its `bound` ones, unless it is dead.
MUST_USE Status *activation_take_sizes(Activation *activation, Slot slot);

static inline const Tensor *activation_slot(const Activation *activation, Slot slot) {
  return slot_is_constant(slot) ? &activation->plan->constants.items[~slot] : &activation->slots[slot];
}

static inline const Tensor *const *step_inputs(const Activation *activation, const Step *step) {
  return activation->reads + step->first_read;
}
