// What a session and an eager context have in common: devices, functions, and what their runs share.
#pragma once

#include "compiler/ir/weight_store.h"
#include "core/device/mailbox.h"
#include "core/op/kernel.h"
#include "graph/graph.h"
#include "runtime/config.h"

typedef struct Runtime {
  Config config;            // Its thread count and its precision are never 0.
  Confinement confinement;  // Set by api/, before any run.
  Object *model_source;     // For a session that was loaded from a SavedModel. Set before any run.
  DeviceSet devices;
  FunctionLibrary *library;  // Borrowed.
  struct Collectives *collectives;
  Cancellation closing;  // Fires when the owner closes, and stops every run.
  atomic_llong steps;
  Mailbox mailbox;  // Where the kernels of plugins pass tensors to each other.
  // Adds the function that a SymbolicGradient node stands for. Set by api/.
  Status *(*write_gradient)(FunctionLibrary *library, const Node *node, const char **name);

  WeightStore weights;

  Mutex mutex;  // Guards what follows.
  Map kernels;  // Those with state, by the path of their node, so that all plans share them.
  VEC(Workspace *) idle_workspaces;
} Runtime;

// For a RunState.
static inline const Confinement *runtime_confinement(const Runtime *runtime) {
  return runtime->confinement.is_on ? &runtime->confinement : NULL;
}

// Call runtime_free even after a failure.
MUST_USE Status *runtime_init(Runtime *runtime, const Config *config, FunctionLibrary *library);
void runtime_free(Runtime *runtime);
// Drops the kernels and the memory that are kept between runs.
void runtime_clear_caches(Runtime *runtime);

// Drops the kernels of the nodes in an eager call of this function.
void runtime_forget_function(Runtime *runtime, const char *name);

// The device that a full or partial name asks for. With `soft`, an absent one stands for the first.
MUST_USE Status *runtime_device(const Runtime *runtime, const char *name, bool soft, Device **device);

// In int8 the first fails, and so does the second for an op that trains or saves.
MUST_USE Status *runtime_refuse_if_int8(const Runtime *runtime, const char *action);
MUST_USE Status *runtime_check_op(const Runtime *runtime, const OpKernel *op);

// A new reference to the kernel of the node at `path`.
MUST_USE Status *runtime_kernel(Runtime *runtime, const char *path, const OpKernel *op, const char *name,
                                const Attrs *attrs, Device *device, Kernel **kernel);

extern const struct FunctionCaller function_caller;

// One run of a graph or a function.
typedef struct Run {
  RunState state;
  Runtime *runtime;
  Stop stop;
  struct Trace *trace;  // Or NULL.
  int call_depth;
} Run;

// The run lasts `timeout_ms` at most (0: as configured), and ends early if `outer`, which may be NULL, says
// so.
MUST_USE Status *run_begin(Run *run, Runtime *runtime, int64_t timeout_ms, const Stop *outer);
// One of several parts of a run, each on a thread of its own.
MUST_USE Status *run_branch_off(Run *run, const Run *whole, Cancellation *failure, int parts);
void run_end(Run *run);  // Accepts all zeros.
