// An eager op that has been checked and made ready, for given attrs, input types and device. A context keeps
// them, so that running the same op again costs one look-up.
#pragma once

#include "runtime/eager/op.h"

typedef struct Prepared {
  RefCount refs;
  Node node;  // In no graph, and with no edges. Its attrs are whole.
  Device *device;
  Kernel *kernel;                 // For a plain op.
  struct Program *program;        // For a function or control flow.
  Object *_Atomic derivatives;    // What autodiff/ keeps with a function.
  Object *_Atomic cluster_facts;  // And what cluster/ does.
  Attrs given;                    // The attrs as the caller set them.
  Str key;
} Prepared;

// Gives a new reference. With no device it is only checked, and has neither a kernel nor a program.
MUST_USE Status *prepared_find(const EagerOp *op, const Inputs *inputs, Device *device, Prepared **prepared);
void prepared_release(Prepared *prepared);
DEFINE_SCOPED(Prepared, prepared_release)

// Drops from a context's cache whatever may have used the function.
void prepared_forget_function(Map *cache, const char *name);
