// Eager ops. Every one goes through eager_execute: place, prepare, run.
#pragma once

#include "runtime/eager/cancellation_manager.h"
#include "runtime/eager/context.h"
#include "runtime/eager/handle.h"

// What to run, apart from its inputs. Set it up with eager_op_init; all zeros can be freed.
typedef struct EagerOp {
  Context *context;
  const OpDef *def;
  Function *function;  // If the name is a function's.
  Attrs attrs;
  const DeviceName *device;  // As asked for, so perhaps partial; or NULL.
  CancellationManager *cancellation;
} EagerOp;

enum { SINGLE_INPUT = -1 };

// Borrowed inputs. Each group stands for one argument: it is a list's length, or SINGLE_INPUT. Type and
// length attrs follow from the groups, as far as those fit the signature.
typedef struct Inputs {
  Handle *const *handles;
  const int *groups;
  int count, num_groups;
} Inputs;

MUST_USE Status *eager_op_init(EagerOp *op, Context *context, const char *name);
void eager_op_free(EagerOp *op);  // Leaves all zeros.
MUST_USE Status *eager_op_set_device(EagerOp *op, const char *name);

// Adds to `attrs` those that were set, and those that follow from the inputs.
MUST_USE Status *eager_op_all_attrs(const EagerOp *op, const Inputs *inputs, Attrs *attrs);
// Whether the attr follows from the inputs.
bool eager_op_infers(const EagerOp *op, const Inputs *inputs, const char *name);

// `*count` gives the room in `results`, and becomes their number. The op is only read.
MUST_USE Status *eager_execute(const EagerOp *op, const Inputs *inputs, Handle **results, int *count);
// Runs the op here and now, as this task's part of a step whose _Send and _Recv nodes meet at `rendezvous`.
// `results` holds a NULL for each output.
MUST_USE Status *eager_execute_in_step(const EagerOp *op, const Inputs *inputs,
                                       const struct Rendezvous *rendezvous, const Stop *stop,
                                       Handle **results);
// Runs an Identity op on that device, which may be a remote or a custom one.
MUST_USE Status *eager_identity(Context *context, Handle *handle, const DeviceName *device, Handle **copy);
// A new handle on that device, with the same memory.
MUST_USE Status *eager_copy(Context *context, Handle *handle, const Device *device, Handle **copy);
