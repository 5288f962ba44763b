// For a check in a shape rule that TensorFlow makes only when the op runs: see graph/build_checks.h.
#pragma once

#include "base/status.h"

// Set while a rule is called for a node that is being added to a graph.
extern _Thread_local bool is_building_graph;

// Passes the status on, but so that a failure does not stop a graph from being built.
MUST_USE Status *at_run_time(Status *status);

#define REQUIRE_AT_RUN_TIME(condition, ...)                                              \
  do {                                                                                   \
    if (UNLIKELY(!(condition))) return at_run_time(fail(INVALID_ARGUMENT, __VA_ARGS__)); \
  } while (0)
