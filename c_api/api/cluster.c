// Servers, and a context's part in a cluster.
#include "api/eager/eager.h"
#include "api/graph/graph.h"
#include "autodiff/graph/split.h"
#include "cluster/coordination/coordination.h"
#include "cluster/remote/client.h"
#include "ops/registry.h"

static Tls tls_of(const TFC_Tls *tls) { return (Tls){tls->authority, tls->certificate, tls->private_key}; }

static Status *new_server(const void *proto, size_t length, const Tls *tls, bool is_insecure,
                          Server **server) {
  Str server_def;
  SCOPED(object_release_scoped) Spec *spec = NULL;
  SCOPED(object_release_scoped) Network *network = NULL;
  TRY(client_bytes(proto, length, &server_def));
  TRY(spec_parse(server_def, &spec));
  TRY(install_builtin_kernels());
  bool is_loopback_only = !tls && !is_insecure;
  if (is_loopback_only) TRY(spec_check_plain_text(spec));
  TRY(network_new(tls, &network));
  network->is_loopback_only = is_loopback_only;
  TRY(server_new(spec, network, NULL, server));
  (*server)->host->runtime.write_gradient = symbolic_gradient;
  return OK;
}

TF_Server *TFC_NewServerWithTls(const void *proto, size_t proto_len, const TFC_Tls *tls, TF_Status *status) {
  Server *server = NULL;
  Tls own = tls ? tls_of(tls) : (Tls){0};
  report(status, new_server(proto, proto_len, &own, false, &server));
  return server;
}

TF_Server *TF_NewServer(const void *proto, size_t proto_len, TF_Status *status) {
  Server *server = NULL;
  report(status, new_server(proto, proto_len, NULL, false, &server));
  return server;
}

TF_Server *TFC_NewServerInsecure(const void *proto, size_t proto_len, TF_Status *status) {
  Server *server = NULL;
  report(status, new_server(proto, proto_len, NULL, true, &server));
  return server;
}

static bool is_given(const Server *server, TF_Status *status) {
  return report(status, server ? OK : fail(INVALID_ARGUMENT, "server is NULL"));
}

void TF_ServerStart(TF_Server *server, TF_Status *status) {
  if (is_given(server, status)) report(status, server_start(server));
}

void TF_ServerStop(TF_Server *server, TF_Status *status) {
  if (is_given(server, status)) server_stop(server);
}

void TF_ServerJoin(TF_Server *server, TF_Status *status) {
  SCOPED(object_release_scoped) Server *held = object_share(server);
  if (is_given(held, status)) report(status, server_join(held));
}

const char *TF_ServerTarget(TF_Server *server) { return server ? server->target : NULL; }

void TF_DeleteServer(TF_Server *server) {
  if (server) server_stop(server);
  object_release(server);
}

static Status *server_def_from_text(const char *text, TF_Buffer **buffer) {
  REQUIRE_GIVEN(text);
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(status_prefix(status_recode(pb_from_text(pb_ServerDef(), str_of(text), &bytes), INTERNAL),
                    "Invalid text proto for ServerDef: "));
  return buffer_export(&bytes, buffer);
}

TF_Buffer *TFE_GetServerDef(const char *text_proto, TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, server_def_from_text(text_proto, &buffer));
  return buffer;
}

void TFC_ContextSetTls(TFE_Context *ctx, const TFC_Tls *tls, TF_Status *status) {
  Tls own = tls ? tls_of(tls) : (Tls){0};
  if (context_is_given(ctx, status)) report(status, client_set_tls(ctx, &own));
}

void TFC_ContextAllowInsecure(TFE_Context *ctx, TF_Status *status) {
  if (context_is_given(ctx, status)) report(status, client_allow_insecure(ctx));
}

static void join(Status *(*change)(Context *, const JoinOptions *), Context *ctx, const void *proto,
                 size_t length, JoinOptions joining, TF_Status *status) {
  if (context_is_given(ctx, status) && report(status, client_bytes(proto, length, &joining.server_def)))
    report(status, change(ctx, &joining));
}

void TFE_ContextSetServerDefWithTimeoutAndRetries(TFE_Context *ctx, int keep_alive_secs, const void *proto,
                                                  size_t proto_len, int64_t init_timeout_in_ms, int retries,
                                                  TF_Status *status, bool clear_existing_contexts) {
  join(client_connect, ctx, proto, proto_len,
       (JoinOptions){.server_def = {0},
                     .keep_alive_secs = keep_alive_secs,
                     .timeout_ms = init_timeout_in_ms,
                     .retries = retries,
                     .clears_other_contexts = clear_existing_contexts},
       status);
}

void TFE_ContextSetServerDefWithTimeout(TFE_Context *ctx, int keep_alive_secs, const void *proto,
                                        size_t proto_len, int64_t init_timeout_in_ms, TF_Status *status,
                                        bool clear_existing_contexts) {
  TFE_ContextSetServerDefWithTimeoutAndRetries(ctx, keep_alive_secs, proto, proto_len, init_timeout_in_ms, 0,
                                               status, clear_existing_contexts);
}

void TFE_ContextSetServerDef(TFE_Context *ctx, int keep_alive_secs, const void *proto, size_t proto_len,
                             TF_Status *status) {
  TFE_ContextSetServerDefWithTimeout(ctx, keep_alive_secs, proto, proto_len, 0, status, false);
}

void TFE_InitializeLocalOnlyContext(TFE_Context *ctx, int keep_alive_secs, const void *proto,
                                    size_t proto_len, TF_Status *status) {
  join(client_connect, ctx, proto, proto_len, (JoinOptions){{0}, keep_alive_secs, .is_local_only = true},
       status);
}

void TFE_ContextUpdateServerDefWithTimeout(TFE_Context *ctx, int keep_alive_secs, const void *proto,
                                           size_t proto_len, int64_t init_timeout_in_ms, TF_Status *status) {
  join(client_update, ctx, proto, proto_len, (JoinOptions){{0}, keep_alive_secs, init_timeout_in_ms}, status);
}

void TFE_ContextUpdateServerDef(TFE_Context *ctx, int keep_alive_secs, const void *proto, size_t proto_len,
                                TF_Status *status) {
  TFE_ContextUpdateServerDefWithTimeout(ctx, keep_alive_secs, proto, proto_len, 0, status);
}

bool TFE_ContextCheckAlive(TFE_Context *ctx, const char *worker_name, TF_Status *status) {
  bool is_alive = false;
  if (context_is_given(ctx, status))
    report(status, client_check_alive(ctx, worker_name ? worker_name : "", &is_alive));
  return is_alive;
}

void TFE_EnableCollectiveOps(TFE_Context *ctx, const void *proto, size_t proto_len, TF_Status *status) {
  Str server_def;
  if (context_is_given(ctx, status) && report(status, client_bytes(proto, proto_len, &server_def)))
    report(status, client_enable_collectives(ctx, server_def));
}

void TFE_CollectiveOpsCheckPeerHealth(TFE_Context *ctx, const char *task, int64_t timeout_in_ms,
                                      TF_Status *status) {
  if (context_is_given(ctx, status)) report(status, client_check_peer(ctx, task ? task : "", timeout_in_ms));
}

// A new reference, or NULL after reporting why. `are_given` tells whether the call's other pointers are.
static Agent *open_agent(Context *ctx, bool are_given, TF_Status *status) {
  if (!context_is_given(ctx, status) ||
      !report(status, are_given ? OK : fail(INVALID_ARGUMENT, "An argument is NULL")))
    return NULL;
  SCOPED(object_release_scoped) Server *server = cluster_server(ctx);
  Agent *agent = server ? server_share(server, &server->agent) : NULL;
  if (!agent) report(status, fail(FAILED_PRECONDITION, "Coordination service is not enabled."));
  return agent;
}

void TFE_InsertConfigKeyValue(TFE_Context *ctx, const char *key, const char *value, TF_Status *status) {
  SCOPED(object_release_scoped) Agent *agent = open_agent(ctx, key && value, status);
  if (agent) report(status, agent_insert(agent, key, value));
}

void TFE_GetConfigKeyValue(TFE_Context *ctx, const char *key, int64_t timeout_in_ms, TF_Buffer *value_buf,
                           TF_Status *status) {
  SCOPED(object_release_scoped) Agent *agent = open_agent(ctx, key && value_buf, status);
  SCOPED(builder_free) StrBuilder value = {0};
  if (agent && report(status, agent_get(agent, key, timeout_in_ms, &value)))
    report(status, buffer_fill(value_buf, &value));
}

void TFE_DeleteConfigKeyValue(TFE_Context *ctx, const char *key, TF_Status *status) {
  SCOPED(object_release_scoped) Agent *agent = open_agent(ctx, key, status);
  if (agent) report(status, agent_delete(agent, key));
}

void TFE_WaitAtBarrier(TFE_Context *ctx, const char *barrier_id, int64_t barrier_timeout_in_ms,
                       TF_Status *status) {
  SCOPED(object_release_scoped) Agent *agent = open_agent(ctx, barrier_id, status);
  if (agent) report(status, agent_wait_at_barrier(agent, barrier_id, barrier_timeout_in_ms));
}

void TFE_ReportErrorToCluster(TFE_Context *ctx, int error_code, const char *error_message,
                              TF_Status *status) {
  SCOPED(object_release_scoped) Agent *agent = open_agent(ctx, error_message, status);
  if (agent) report(status, agent_report(agent, (Code)error_code, error_message));
}

static Status *get_task_states(Agent *agent, Str request, TF_Status *const *states) {
  SCOPED(arena_free) Arena arena = {0};
  PbTaskList tasks = {0};
  TRY(PB_DECODE(TaskList, request, &arena, &tasks));
  Status **errors = ARENA_NEW(&arena, Status *, tasks.tasks.count);
  TRY_ALLOC(errors);
  TRY(agent_task_states(agent, &tasks, errors));
  for (size_t i = 0; i < tasks.tasks.count; i++) report(states[i], errors[i]);
  return OK;
}

void TFE_GetTaskStates(TFE_Context *ctx, const TF_Buffer *tasks, void *states, TF_Status *status) {
  SCOPED(object_release_scoped) Agent *agent = open_agent(ctx, tasks && states, status);
  if (agent) report(status, get_task_states(agent, buffer_str(tasks), states));
}
