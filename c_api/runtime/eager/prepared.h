// An eager op that has been checked and made ready, for given attrs, input types and device. A context keeps
// them, so that running the same op again costs one look-up.
#pragma once

#include "graph/function.h"
#include "runtime/eager/op.h"

// The start of what autodiff/ keeps with a call. Releasing it may take the context's mutex.
typedef struct Attachment {
  Object object;
  struct Attachment *next;  // Of the same call.
  Functions held;  // In the context's library. The call leaves the cache when any of them is removed.
} Attachment;

typedef struct Prepared {
  RefCount refs;
  Node node;  // In no graph, and with no edges. Its attrs are whole.
  Device *device;
  Kernel *kernel;           // For a plain op.
  struct Program *program;  // For a function or control flow.
  Attachment *_Atomic derivatives;
  Object *_Atomic cluster_info;  // What cluster/ keeps with a call.
  Attrs given;                   // The attrs as the caller set them.
  Str key;
  struct Prepared *next_evicted;
} Prepared;

// Gives a new reference. With no device it is only checked, and has neither a kernel nor a program.
MUST_USE Status *prepared_find(const EagerOp *op, const Inputs *inputs, Device *device, Prepared **prepared);
void prepared_release(Prepared *prepared);  // For a call, without the context's mutex.
DEFINE_SCOPED(Prepared, prepared_release)

// What has been taken out of a context's cache, and is to be released once its mutex is free again.
typedef struct Evicted {
  Prepared *first;
} Evicted;
void evicted_release(Evicted *evicted);

// These need the context's mutex. They evict whatever may use the function, or only the calls of it by name.
void prepared_evict_users(Map *cache, const char *function, Evicted *evicted);
void prepared_evict_calls(Map *cache, const char *function, Evicted *evicted);
