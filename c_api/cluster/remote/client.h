// Connecting a context to a cluster, and changing that cluster.
#pragma once

#include "cluster/cluster.h"

typedef struct JoinOptions {
  Str server_def;
  int keep_alive_secs;
  int64_t timeout_ms;  // For each attempt. 0 waits for ever for the workers to start.
  int retries;
  bool clears_other_contexts, is_local_only;
} JoinOptions;

// Must come before the context has a server.
MUST_USE Status *client_set_tls(Context *context, const Tls *tls);
// Lets it join a cluster in plain text off loopback.
MUST_USE Status *client_allow_insecure(Context *context);
// Each leaves the context with the workers that it had, if it fails.
MUST_USE Status *client_connect(Context *context, const JoinOptions *joining);
MUST_USE Status *client_update(Context *context, const JoinOptions *joining);
MUST_USE Status *client_enable_collectives(Context *context, Str server_def);
MUST_USE Status *client_check_alive(Context *context, const char *task_name, bool *is_alive);
MUST_USE Status *client_check_peer(Context *context, const char *task_name, int64_t timeout_ms);
// Closes its contexts on the workers, and stops its server.
void client_close(Context *context);
