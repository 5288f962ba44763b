// The coordination service. Its leader keeps a key-value store, barriers and the state of each task, and
// every task has an agent that talks to it.
#pragma once

#include "cluster/transport/server.h"

typedef struct Coordinator Coordinator;
typedef struct Agent Agent;

enum { DEFAULT_HEARTBEAT_TIMEOUT_MS = 10000, DEFAULT_REGISTER_TIMEOUT_MS = 3600000 };

// If the ServerDef asks for the service: joins it, and waits until all tasks have.
MUST_USE Status *coordination_start(Server *server, Spec *spec, const Stop *stop);
void coordination_stop(Server *server);

MUST_USE Status *coordinator_new(Spec *spec, Network *network, Coordinator **coordinator);
void coordinator_stop(Coordinator *coordinator);

// An agent's calls. A timeout of 0 waits for ever.
MUST_USE Status *agent_insert(Agent *agent, const char *key, const char *value);
MUST_USE Status *agent_get(Agent *agent, const char *key, int64_t timeout_ms, StrBuilder *value);
MUST_USE Status *agent_delete(Agent *agent, const char *key);
MUST_USE Status *agent_wait_at_barrier(Agent *agent, const char *id, int64_t timeout_ms);
MUST_USE Status *agent_report(Agent *agent, Code code, const char *message);
// Gives the error of each task, or OK.
MUST_USE Status *agent_task_states(Agent *agent, const PbTaskList *tasks, Status **errors);

// The leader's key-value store. All zeros is empty.
typedef struct Store {
  Mutex mutex;
  Condition changed;
  Map items;
} Store;

void store_free(Store *store);
MUST_USE Status *store_serve(Store *store, const char *verb, Exchange *exchange);

// Any code that is no error becomes UNKNOWN.
static inline STATUS_MAKER Status *error_from_wire(int32_t code, Str message) {
  return fail(code > CODE_OK && code <= UNAUTHENTICATED ? (Code)code : UNKNOWN_ERROR, "%.*s",
              STR_ARGS(message));
}
