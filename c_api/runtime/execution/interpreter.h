// Running the blocks of a plan.
#pragma once

#include "runtime/execution/activation.h"
#include "runtime/runtime.h"

// The activation has its early sizes. On success it is empty again, and on failure `results` holds nothing.
MUST_USE Status *plan_run(Activation *activation, Run *run, const Tensor *const *arguments, Tensor *results);
// Reads the step's inputs from the activation and leaves its outputs there. Releases nothing.
MUST_USE Status *step_run(const Step *step, Activation *activation, Run *run);
MUST_USE Status *result_check(int index, const Tensor *tensor);  // Fails if it is dead.
