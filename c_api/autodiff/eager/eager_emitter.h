// Emitting eager ops, which run at once, in the sight of the thread's recorders.
#pragma once

#include "autodiff/eager/entry.h"
#include "autodiff/emitter.h"

typedef struct EagerEmitter {
  Emitter emitter;
  Context *context;
  const DeviceName *device;
  Handles made;  // Released with the emitter.
} EagerEmitter;

EagerEmitter eager_emitter(Context *context, const DeviceName *device);
void eager_emitter_free(EagerEmitter *emitter);
// Borrows the handle. Notes its failure in the emitter.
Sym *handle_sym(EagerEmitter *emitter, Handle *handle);
