// A plugin's kernel, as a row.
#pragma once

#include "api/plugin/registration.h"
#include "core/op/added_kernels.h"

// Once it is registered, it stays to hold the row, whose `data` points back to it.
struct TF_KernelBuilder {
  Registration registration;
  AddedKernel added;
  Arena arena;
  bool lacks_memory;
  void *(*create)(TF_OpKernelConstruction *);
  void (*compute)(void *, TF_OpKernelContext *);
  void (*compute_async)(void *, TF_OpKernelContext *, TF_AsyncOpKernelDoneCallback *);
  void (*destroy)(void *);
};

// The row's state.
typedef struct Instance {
  const TF_KernelBuilder *plugin;  // Once `create` has run.
  const OpDef *def;
  void *data;
} Instance;

Status *create_instance(Kernel *kernel, void *state);
void destroy_instance(void *state);
Status *compute_with_instance(OpContext *ctx);

static inline TF_StringView string_view(Str text) { return (TF_StringView){text.data, text.size}; }

struct TF_OpKernelContext {
  OpContext *op;
  const Instance *instance;
  Mutex mutex;  // Guards what follows.
  Condition changed;
  int unfinished;  // Deferred work, and an asynchronous kernel's `done`.
  Status *error;
};

// Whether the kernel has that input or output.
MUST_USE Status *check_input_index(const TF_OpKernelContext *ctx, int index);
MUST_USE Status *check_output_index(const TF_OpKernelContext *ctx, int index);
// The argument that an input or output, which the kernel has, belongs to.
const ArgDef *argument_at(const TF_OpKernelContext *ctx, bool is_input, int index);
// A tensor for a plugin to read. It shares the memory, unless that is not aligned.
MUST_USE Status *tensor_lend(const Tensor *tensor, TF_Tensor **lent);
