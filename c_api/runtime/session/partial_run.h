// A run in several calls, each of which gives some of the feeds and takes some of the fetches.
#pragma once

#include "runtime/execution/program.h"

typedef struct PartialRun PartialRun;

// The request has been checked, and is copied.
MUST_USE Status *partial_run_new(Runtime *runtime, Graph *graph, const Request *request,
                                 PartialRun **partial);
PartialRun *partial_run_share(PartialRun *partial);
void partial_run_release(PartialRun *partial);
DEFINE_SCOPED(PartialRun, partial_run_release)
const char *partial_run_handle(const PartialRun *partial);  // No other has had the same.

// A mistake in the request changes nothing. `is_over` tells when all is fed and fetched, or a step has
// failed.
MUST_USE Status *partial_run_step(PartialRun *partial, const Request *request, const Tensor *const *values,
                                  Tensor *results, bool *is_over);
