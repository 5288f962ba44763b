// A small function that a kernel carries in an attr, and runs op by op.
//
// The attr lists steps, as functions whose names are ops. Beside its op's attrs, a step has the numbers of
// its
// "_inputs" and the "_types" of its outputs, which take the next numbers. The first step gives the arguments
// and the last takes the results. Only c_api/stablehlo writes these, and it has checked the types.
#pragma once

#include "core/op/kernel.h"

typedef struct Steps {
  const RunState *run;
  struct StepCall *calls;
  Tensor *values;  // The arguments come first.
  int num_calls, num_values;
  const Attr *argument_types, *results;  // The second has the numbers of the values.
} Steps;

// They last until the kernel returns.
MUST_USE Status *steps_open(OpContext *ctx, const Attr *listed, Steps *steps);
// The caller has set the arguments. It clears the values afterwards, even after a failure.
MUST_USE Status *steps_run(const Steps *steps);
void steps_clear(const Steps *steps);
