// Forward mode for eager ops. One thread at a time may use an accumulator.
#pragma once

#include "autodiff/eager/recorder.h"

typedef struct TFC_Accumulator {
  Recorder recorder;
  Context *context;
  Map tangents;  // By id.
  size_t next_sweep;
} Accumulator;

// NULL without memory.
MUST_USE Accumulator *accumulator_new(Context *context);
// Adds to the tangent that it has already.
MUST_USE Status *accumulator_watch(Accumulator *accumulator, Handle *primal, Handle *tangent);
Handle *accumulator_tangent(const Accumulator *accumulator, Handle *handle);  // Borrowed, or NULL.
