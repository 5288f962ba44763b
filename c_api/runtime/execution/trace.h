// Recording when each step of a run took place. All zeros is an empty trace.
#pragma once

#include "compiler/backend/plan.h"
#include "proto/schema.h"

typedef struct Trace {
  Mutex mutex;
  Arena arena;
  PbStepStats stats;
  size_t count;
} Trace;

// Called as the step ends.
MUST_USE Status *trace_step(Trace *trace, const Plan *plan, const Step *step, const Tensor *outputs,
                            int64_t start_ns);
void trace_free(Trace *trace);
