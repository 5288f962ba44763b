// Servers, remote execution, collectives between tasks, and the coordination service. All need the grpc
// module. A "server def" is a serialized ServerDef: the cluster's tasks, and which of them this process is.
#ifndef TF_C_API_CLUSTER_H_
#define TF_C_API_CLUSTER_H_

#include "tf_c_api/eager_context.h"

TFC_BEGIN_DECLS

// A worker. Whoever can reach it can run any op on it, file ops included, and a context that joins a cluster
// is a worker too. So without TLS, a server def with a task off loopback gives TF_FAILED_PRECONDITION. To
// allow one, set TFC_INSECURE=1 in the environment, or use the two calls at the end of this file.
typedef struct TF_Server TF_Server;

// The caller owns a new server. It binds its own task's address, and no other interface.
TF_CAPI_EXPORT TF_Server *TF_NewServer(const void *proto, size_t proto_len, TF_Status *status);
TF_CAPI_EXPORT void TF_ServerStart(TF_Server *server, TF_Status *status);
// Ends the calls in progress and frees the port. Deleting a server does so too.
TF_CAPI_EXPORT void TF_ServerStop(TF_Server *server, TF_Status *status);
// Waits until another thread stops it.
TF_CAPI_EXPORT void TF_ServerJoin(TF_Server *server, TF_Status *status);
// "grpc://host:port", which the server owns.
TF_CAPI_EXPORT const char *TF_ServerTarget(TF_Server *server);
TF_CAPI_EXPORT void TF_DeleteServer(TF_Server *server);

// A server def from its text form. The caller owns it.
TF_CAPI_EXPORT TF_Buffer *TFE_GetServerDef(const char *text_proto, TF_Status *status);

// Each makes the context a task of the cluster, and the other tasks' devices its own to use. It waits for
// them to start, for at most `init_timeout_in_ms` (0: no limit) each try. Handles from an earlier cluster
// give errors. A worker drops a context of which it has heard nothing for `keep_alive_secs`.
TF_CAPI_EXPORT void TFE_ContextSetServerDef(TFE_Context *ctx, int keep_alive_secs, const void *proto,
                                            size_t proto_len, TF_Status *status);
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeout(TFE_Context *ctx, int keep_alive_secs,
                                                       const void *proto, size_t proto_len,
                                                       int64_t init_timeout_in_ms, TF_Status *status,
                                                       bool clear_existing_contexts);
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeoutAndRetries(TFE_Context *ctx, int keep_alive_secs,
                                                                 const void *proto, size_t proto_len,
                                                                 int64_t init_timeout_in_ms, int retries,
                                                                 TF_Status *status,
                                                                 bool clear_existing_contexts);
// The same, but it calls no other task.
TF_CAPI_EXPORT void TFE_InitializeLocalOnlyContext(TFE_Context *ctx, int keep_alive_secs, const void *proto,
                                                   size_t proto_len, TF_Status *status);

// Each adds, removes and replaces workers. Handles on those that stay remain valid.
TF_CAPI_EXPORT void TFE_ContextUpdateServerDef(TFE_Context *ctx, int keep_alive_secs, const void *proto,
                                               size_t proto_len, TF_Status *status);
TF_CAPI_EXPORT void TFE_ContextUpdateServerDefWithTimeout(TFE_Context *ctx, int keep_alive_secs,
                                                          const void *proto, size_t proto_len,
                                                          int64_t init_timeout_in_ms, TF_Status *status);

// Whether a task such as "/job:worker/replica:0/task:1" answers.
TF_CAPI_EXPORT bool TFE_ContextCheckAlive(TFE_Context *ctx, const char *worker_name, TF_Status *status);

// Makes the context a task that takes part in collectives. The server def's config names the group leader,
// and may ask for the coordination service; this call then waits until all tasks have joined that.
TF_CAPI_EXPORT void TFE_EnableCollectiveOps(TFE_Context *ctx, const void *proto, size_t proto_len,
                                            TF_Status *status);
// Fails if the task is down, does not answer in time, or has restarted since it joined a group.
TF_CAPI_EXPORT void TFE_CollectiveOpsCheckPeerHealth(TFE_Context *ctx, const char *task,
                                                     int64_t timeout_in_ms, TF_Status *status);

// The coordination service's store. Getting waits for the key (with 0, for ever), and fills an empty buffer.
// Deleting a key deletes those below it too.
TF_CAPI_EXPORT void TFE_InsertConfigKeyValue(TFE_Context *ctx, const char *key, const char *value,
                                             TF_Status *status);
TF_CAPI_EXPORT void TFE_GetConfigKeyValue(TFE_Context *ctx, const char *key, int64_t timeout_in_ms,
                                          TF_Buffer *value_buf, TF_Status *status);
TF_CAPI_EXPORT void TFE_DeleteConfigKeyValue(TFE_Context *ctx, const char *key, TF_Status *status);
// Waits until every task has come to the barrier.
TF_CAPI_EXPORT void TFE_WaitAtBarrier(TFE_Context *ctx, const char *barrier_id, int64_t barrier_timeout_in_ms,
                                      TF_Status *status);
// Puts this task in error, which aborts the collectives of all.
TF_CAPI_EXPORT void TFE_ReportErrorToCluster(TFE_Context *ctx, int error_code, const char *error_message,
                                             TF_Status *status);

// `tasks` holds a serialized GetTaskStateRequest. `states` is an array with one of the caller's `TF_Status *`
// for each, which is set to that task's error or to TF_OK. TensorFlow's own takes arrays of its C++ objects
// for both.
#ifdef __cplusplus
TF_CAPI_EXPORT void TFE_GetTaskStates(TFE_Context *ctx, const TF_Buffer &tasks, void *states,
                                      TF_Status *status);
#else
TF_CAPI_EXPORT void TFE_GetTaskStates(TFE_Context *ctx, const TF_Buffer *tasks, void *states,
                                      TF_Status *status);
#endif

// Mutual TLS, which TensorFlow's C API lacks. All three are PEM texts, and are copied. A peer must show a
// certificate that the authority has signed, and a server's must name its host.
typedef struct TFC_Tls {
  const char *authority;
  const char *certificate;
  const char *private_key;
} TFC_Tls;

TF_CAPI_EXPORT TF_Server *TFC_NewServerWithTls(const void *proto, size_t proto_len, const TFC_Tls *tls,
                                               TF_Status *status);
// Call it before the context joins a cluster.
TF_CAPI_EXPORT void TFC_ContextSetTls(TFE_Context *ctx, const TFC_Tls *tls, TF_Status *status);

// Plain text on any address, as in TensorFlow, for a network that is trusted.
TF_CAPI_EXPORT TF_Server *TFC_NewServerInsecure(const void *proto, size_t proto_len, TF_Status *status);
TF_CAPI_EXPORT void TFC_ContextAllowInsecure(TFE_Context *ctx, TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_CLUSTER_H_
