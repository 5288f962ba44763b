// The contexts that a worker keeps for its clients.
#pragma once

#include "cluster/cluster.h"

typedef struct RemoteContext {
  Object object;
  uint64_t id;
  Context *context;
  int64_t keep_alive_ms;  // 0 for ever.
  _Atomic int64_t last_use_ns;
  Mutex mutex;
  Map handles;  // By op and output.
} RemoteContext;

typedef struct RemoteContexts RemoteContexts;

MUST_USE RemoteContexts *remote_contexts_new(void);
void remote_contexts_close(RemoteContexts *contexts);  // Ends them all, and refuses more.
void remote_contexts_free(RemoteContexts *contexts);   // Accepts NULL.
// A new reference, which keeps it from expiring. ABORTED if there is no such context.
MUST_USE Status *remote_contexts_find(RemoteContexts *contexts, uint64_t id, RemoteContext **remote);
void remote_context_done(RemoteContext *remote);
DEFINE_SCOPED(RemoteContext, remote_context_done)

// The first shares the handle, and the second gives a new reference.
MUST_USE Status *remote_context_keep(RemoteContext *remote, int64_t op_id, int index, Handle *handle);
MUST_USE Status *remote_context_handle(RemoteContext *remote, const PbRemoteHandle *name, Handle **handle);
MUST_USE Status *remote_context_drop(RemoteContext *remote, const PbRemoteHandle *name);

Status *handle_create_context(Exchange *exchange);
Status *handle_update_context(Exchange *exchange);
Status *handle_keep_alive(Exchange *exchange);
Status *handle_close_context(Exchange *exchange);
