// Eager contexts.
#pragma once

#include "runtime/eager/executor.h"
#include "runtime/runtime.h"

// The values are those of TFE_ContextDevicePlacementPolicy.
typedef enum CopyPolicy { COPY_NEVER, COPY_WITH_WARNING, COPY_SILENTLY, COPY_INT32 } CopyPolicy;

// What one thread has chosen for itself.
typedef struct ThreadChoice {
  uint64_t thread;
  Executor *executor;
  CopyPolicy policy;
} ThreadChoice;

struct EagerOp;
struct TFE_Context;
struct Inputs;
struct TFE_TensorHandle;

// Is offered each op first, and sets `is_done` if it has run it on other tasks.
typedef struct RemoteHook {
  Object object;
  Status *(*execute)(struct RemoteHook *hook, const struct EagerOp *op, const struct Inputs *inputs,
                     struct TFE_TensorHandle **results, int *count, bool *is_done);
  void (*forget_function)(struct TFE_Context *context, const char *name);
} RemoteHook;

typedef struct TFE_Context {
  RefCount refs;
  Runtime runtime;
  ThreadChoice defaults;
  struct CustomDevice *_Atomic custom_devices;  // The newest. None is ever taken out.
  RemoteHook *_Atomic remote;                   // Set at most once.
  atomic_bool soft_placement, logs_placement, collects_graphs, has_choices;
  atomic_int step_depth;

  Mutex mutex;  // Guards what follows.
  VEC(ThreadChoice) choices;
  Map prepared;   // Ops that are ready to run, by what was asked (see runtime/eager/prepared.h).
  Map additions;  // How often each function has been added.
  VEC(struct Prepared *) collected;  // The functions that ran while graphs were being collected.
} Context;

MUST_USE Status *context_new(const Config *config, bool is_async, CopyPolicy policy, Context **context);
static inline Context *context_share(Context *context) {
  ref_acquire(&context->refs);
  return context;
}
// A reference keeps the memory alive, and nothing more.
void context_release(Context *context);
DEFINE_SCOPED(Context, context_release)
// Stops what is running, drops all state, and fails every later op.
void context_close(Context *context);
void context_clear_caches(Context *context);
// Steps nest. The end of the outermost one ends the tensor arrays and stacks that were made so far.
void context_start_step(Context *context);
void context_end_step(Context *context);
MUST_USE Status *context_add_cpus(Context *context, const char *task, int count);

// The calling thread's. The executor is borrowed until this thread chooses another.
ThreadChoice context_choice(Context *context);
MUST_USE Status *context_choose(Context *context, Executor *executor, CopyPolicy policy);

// A function that was added several times goes with the last of as many removals.
MUST_USE Status *context_add_function(Context *context, Function *function);
MUST_USE Status *context_remove_function(Context *context, const char *name);
// Drops the cached calls of a function, with their plans.
void context_forget_calls(Context *context, const char *function);
// Ends a hold on a function of the context's library. If the function leaves, so does all state kept for it.
void context_end_hold(Context *context, const Function *function);
