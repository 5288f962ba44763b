// Reverse mode for eager ops. One thread at a time may use a tape.
#pragma once

#include "autodiff/eager/recorder.h"

typedef struct TFC_Tape {
  Recorder recorder;
  Context *context;
  bool is_persistent, watches_variables, is_spent;
  Map tracked;  // The ids of what is watched, and of all that has come from it.
  Arena arena;
  VEC(Entry *) entries;
  Handles variables;  // Those that are watched.
} Tape;

// NULL without memory.
MUST_USE Tape *tape_new(Context *context, bool is_persistent, bool watches_variables);
MUST_USE Status *tape_watch(Tape *tape, Handle *handle);
// `seeds`, or any of them, may be NULL for ones. Fills `gradients` with new references, or NULL for a source
// that no target depends on.
MUST_USE Status *tape_gradient(Tape *tape, Handle *const *targets, Handle *const *seeds, int num_targets,
                               Handle *const *sources, int num_sources, Handle **gradients);
