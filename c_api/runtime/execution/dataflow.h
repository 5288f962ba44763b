// Running a block whose steps may wait: each starts once its inputs are there, and one that may block gets a
// thread of its own if anything else could run meanwhile.
#pragma once

#include "runtime/execution/interpreter.h"

typedef struct Flow Flow;

// Runs every step, given all the arguments.
MUST_USE Status *flow_run(const Block *block, Activation *activation, Run *run);

// For a run that is given its arguments one by one. The activation and the run outlive the flow.
MUST_USE Status *flow_new(const Block *block, Activation *activation, const Run *run, Flow **flow);
// Stops the steps that are still waiting. Accepts NULL.
void flow_free(Flow *flow);
void flow_give(Flow *flow, int argument, const Tensor *tensor);
// Whether the slot needs no more than the arguments so far and those marked in `coming`.
MUST_USE Status *flow_can_reach(Flow *flow, const bool *coming, Slot slot, bool *can);
// Runs what it can until these slots are filled. With NULL, until nothing more can run.
MUST_USE Status *flow_advance(Flow *flow, const Slot *wanted, int count);
