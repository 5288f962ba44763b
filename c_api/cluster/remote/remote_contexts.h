// The contexts that a worker keeps for its clients.
#pragma once

#include "cluster/cluster.h"

typedef struct Guest {
  Object object;
  uint64_t id;
  Context *context;
  int64_t keep_alive_ms;  // 0 for ever.
  _Atomic int64_t last_use_ns;
  Mutex mutex;
  Map handles;  // By op and output.
} Guest;

typedef struct Guests Guests;

MUST_USE Guests *guests_new(void);
void guests_close(Guests *guests);  // Ends them all, and refuses more.
void guests_free(Guests *guests);   // Accepts NULL.
// A new reference, which keeps it from expiring. ABORTED if there is no such context.
MUST_USE Status *guests_find(Guests *guests, uint64_t id, Guest **guest);
void guest_done(Guest *guest);
DEFINE_SCOPED(Guest, guest_done)

// The first shares the handle, and the second gives a new reference.
MUST_USE Status *guest_keep(Guest *guest, int64_t op_id, int index, Handle *handle);
MUST_USE Status *guest_handle(Guest *guest, const PbRemoteHandle *name, Handle **handle);
MUST_USE Status *guest_drop(Guest *guest, const PbRemoteHandle *name);

Status *handle_create_context(Exchange *exchange);
Status *handle_update_context(Exchange *exchange);
Status *handle_keep_alive(Exchange *exchange);
Status *handle_close_context(Exchange *exchange);
