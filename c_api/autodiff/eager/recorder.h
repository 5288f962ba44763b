// What watches a thread's eager ops: tapes, and accumulators for forward mode. Each thread has a stack of
// them. What one recorder computes is seen by those that began before it, which is how they nest.
#pragma once

#include "autodiff/eager/entry.h"

typedef struct Recorder Recorder;

typedef struct RecorderType {
  ObjectType object;
  bool (*tracks)(Recorder *recorder, Handle *handle);
  // Is given an op of which it tracks an input. The op's inputs and outputs are alive during the call.
  Status *(*record)(Recorder *recorder, Entry *entry, Handle *const *inputs, Handle *const *outputs);
} RecorderType;

struct Recorder {
  Object object;
  Recorder *outer;
  atomic_bool is_active;
  atomic_bool is_closed;  // It records no more. Its thread drops it from the stack when it next looks.
};

MUST_USE Status *recorder_begin(Recorder *recorder);
MUST_USE Status *recorder_end(Recorder *recorder);
// Ends it from any thread, and lets go of the caller's reference. Accepts NULL.
void recorder_close(Recorder *recorder);
// These nest.
void recording_pause(void);
void recording_resume(void);

extern atomic_int active_recorders;  // Of all threads.
static inline bool may_be_recording(void) {
  return atomic_load_explicit(&active_recorders, memory_order_relaxed);
}

// Like eager_execute, in the sight of this thread's recorders.
MUST_USE Status *recorded_execute(const EagerOp *op, const Inputs *inputs, Handle **results, int *count);
// Tells them of a computation that was made out of their sight.
MUST_USE Status *record_custom(Context *context, Backward *backward, Handle *const *inputs, int num_inputs,
                               Handle *const *outputs, int num_outputs);
MUST_USE Status *record_copy(Context *context, Handle *original, Handle *copy);
// Whether any of them tracks the handle.
bool is_recorded(Handle *handle);
