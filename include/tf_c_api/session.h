// Sessions, which run graphs, and loading a SavedModel.
#ifndef TF_C_API_SESSION_H_
#define TF_C_API_SESSION_H_

#include "tf_c_api/graph.h"

TFC_BEGIN_DECLS

typedef struct TF_SessionOptions TF_SessionOptions;
// Holds a graph's state, such as its variables. Many threads may run one session at once.
typedef struct TF_Session TF_Session;
typedef struct TF_DeviceList TF_DeviceList;

// The caller owns new options. A session copies what it needs from them.
TF_CAPI_EXPORT TF_SessionOptions *TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions *options);

// Where the session runs. Empty means this process.
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions *options, const char *target);

// Replaces the configuration with a serialized ConfigProto.
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions *options, const void *proto, size_t proto_len,
                                 TF_Status *status);

// A serialized ConfigProto or RunOptions, which the caller owns.
TF_CAPI_EXPORT TF_Buffer *TF_CreateConfig(unsigned char enable_xla_compilation,
                                          unsigned char gpu_memory_allow_growth,
                                          unsigned int num_cpu_devices);
TF_CAPI_EXPORT TF_Buffer *TF_CreateRunOptions(unsigned char enable_full_trace);

// The caller owns a new session. It keeps `graph` alive, and sees operations that are added later.
TF_CAPI_EXPORT TF_Session *TF_NewSession(TF_Graph *graph, const TF_SessionOptions *opts, TF_Status *status);

// Imports the meta graph with exactly these tags into the empty `graph`, restores its variables and runs its
// initializers. `run_options` may be NULL; so may `meta_graph_def`, an empty buffer to fill.
TF_CAPI_EXPORT TF_Session *TF_LoadSessionFromSavedModel(const TF_SessionOptions *session_options,
                                                        const TF_Buffer *run_options, const char *export_dir,
                                                        const char *const *tags, int tags_len,
                                                        TF_Graph *graph, TF_Buffer *meta_graph_def,
                                                        TF_Status *status);

// Cancels the runs in progress and refuses new ones. Optional before deletion.
TF_CAPI_EXPORT void TF_CloseSession(TF_Session *session, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session *session, TF_Status *status);

// Computes `outputs` and runs `target_opers`, with `input_values` in place of `inputs`. The caller keeps the
// inputs and owns each of `output_values`, which outlive the session and are all NULL on failure.
// `run_options` (a RunOptions) and `run_metadata` (an empty buffer for a RunMetadata) may be NULL.
TF_CAPI_EXPORT void TF_SessionRun(TF_Session *session, const TF_Buffer *run_options, const TF_Output *inputs,
                                  TF_Tensor *const *input_values, int ninputs, const TF_Output *outputs,
                                  TF_Tensor **output_values, int noutputs,
                                  const TF_Operation *const *target_opers, int ntargets,
                                  TF_Buffer *run_metadata, TF_Status *status);

// Takes in the operations added since the last run. Every run does this itself.
TF_CAPI_EXPORT void TF_ExtendSession(TF_Session *session, TF_Status *status);

// Starts a run whose feeds and fetches are spread over several calls. The caller owns `*handle`.
TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session *session, const TF_Output *inputs, int ninputs,
                                        const TF_Output *outputs, int noutputs,
                                        const TF_Operation *const *target_opers, int ntargets,
                                        const char **handle, TF_Status *status);

// Gives some of the feeds and takes some of the fetches, each at most once. Ownership is as in TF_SessionRun.
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session *session, const char *handle, const TF_Output *inputs,
                                   TF_Tensor *const *input_values, int ninputs, const TF_Output *outputs,
                                   TF_Tensor **output_values, int noutputs,
                                   const TF_Operation *const *target_opers, int ntargets, TF_Status *status);
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char *handle);

// Run the graph's operations "fifo_queue_enqueue_ID", fed through "arg_tensor_enqueue_ID", and
// "fifo_queue_dequeue_ID". The caller keeps `tensor` and owns the result.
TF_CAPI_EXPORT void TF_EnqueueNamedTensor(TF_Session *session, int tensor_id, TF_Tensor *tensor,
                                          TF_Status *status);
TF_CAPI_EXPORT TF_Tensor *TF_DequeueNamedTensor(TF_Session *session, int tensor_id, TF_Status *status);

// Clears the named resource containers (the default one if there are none) and closes the target's sessions.
TF_CAPI_EXPORT void TF_Reset(const TF_SessionOptions *opt, const char **containers, int ncontainers,
                             TF_Status *status);

// The caller owns a device list, and borrows its strings.
TF_CAPI_EXPORT TF_DeviceList *TF_SessionListDevices(TF_Session *session, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteDeviceList(TF_DeviceList *list);
TF_CAPI_EXPORT int TF_DeviceListCount(const TF_DeviceList *list);
TF_CAPI_EXPORT const char *TF_DeviceListName(const TF_DeviceList *list, int index, TF_Status *status);
TF_CAPI_EXPORT const char *TF_DeviceListType(const TF_DeviceList *list, int index, TF_Status *status);
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const TF_DeviceList *list, int index, TF_Status *status);
TF_CAPI_EXPORT uint64_t TF_DeviceListIncarnation(const TF_DeviceList *list, int index, TF_Status *status);

// The older form of a session: it holds its own graph, and tensors go by name. Ownership is as above.
typedef struct TF_DeprecatedSession TF_DeprecatedSession;

TF_CAPI_EXPORT TF_DeprecatedSession *TF_NewDeprecatedSession(const TF_SessionOptions *options,
                                                             TF_Status *status);
TF_CAPI_EXPORT void TF_CloseDeprecatedSession(TF_DeprecatedSession *session, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteDeprecatedSession(TF_DeprecatedSession *session, TF_Status *status);
TF_CAPI_EXPORT TF_DeviceList *TF_DeprecatedSessionListDevices(TF_DeprecatedSession *session,
                                                              TF_Status *status);

// Adds the nodes of a serialized GraphDef.
TF_CAPI_EXPORT void TF_ExtendGraph(TF_DeprecatedSession *session, const void *proto, size_t proto_len,
                                   TF_Status *status);

TF_CAPI_EXPORT void TF_Run(TF_DeprecatedSession *session, const TF_Buffer *run_options,
                           const char **input_names, TF_Tensor **inputs, int ninputs,
                           const char **output_names, TF_Tensor **outputs, int noutputs,
                           const char **target_oper_names, int ntargets, TF_Buffer *run_metadata,
                           TF_Status *status);
TF_CAPI_EXPORT void TF_PRunSetup(TF_DeprecatedSession *session, const char **input_names, int ninputs,
                                 const char **output_names, int noutputs, const char **target_oper_names,
                                 int ntargets, const char **handle, TF_Status *status);
TF_CAPI_EXPORT void TF_PRun(TF_DeprecatedSession *session, const char *handle, const char **input_names,
                            TF_Tensor **inputs, int ninputs, const char **output_names, TF_Tensor **outputs,
                            int noutputs, const char **target_oper_names, int ntargets, TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_SESSION_H_
