// Eager contexts, their executors, and cancellation.
#ifndef TF_C_API_EAGER_CONTEXT_H_
#define TF_C_API_EAGER_CONTEXT_H_

#include "tf_c_api/function.h"
#include "tf_c_api/session.h"

TFC_BEGIN_DECLS

typedef struct TFE_ContextOptions TFE_ContextOptions;
// Holds the devices, functions and resources of eager ops. It may be used from many threads.
typedef struct TFE_Context TFE_Context;

// What happens when an input is on another device than its op.
typedef enum TFE_ContextDevicePlacementPolicy {
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,          // An error.
  TFE_DEVICE_PLACEMENT_WARN = 1,              // A copy, with a warning.
  TFE_DEVICE_PLACEMENT_SILENT = 2,            // A copy. The default.
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,  // A copy for int32, else an error.
} TFE_ContextDevicePlacementPolicy;

// The caller owns new options. A context copies what it needs from them.
TF_CAPI_EXPORT TFE_ContextOptions *TFE_NewContextOptions(void);
TF_CAPI_EXPORT void TFE_DeleteContextOptions(TFE_ContextOptions *options);

// Replaces the configuration with a serialized ConfigProto.
TF_CAPI_EXPORT void TFE_ContextOptionsSetConfig(TFE_ContextOptions *options, const void *proto,
                                                size_t proto_len, TF_Status *status);

// Whether the default executor is asynchronous.
TF_CAPI_EXPORT void TFE_ContextOptionsSetAsync(TFE_ContextOptions *options, unsigned char enable);

TF_CAPI_EXPORT void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions *options,
                                                               TFE_ContextDevicePlacementPolicy policy);

// The caller owns a new context. Its ops and handles may be deleted before or after it.
TF_CAPI_EXPORT TFE_Context *TFE_NewContext(const TFE_ContextOptions *opts, TF_Status *status);
TF_CAPI_EXPORT void TFE_DeleteContext(TFE_Context *ctx);

// The caller owns the list.
TF_CAPI_EXPORT TF_DeviceList *TFE_ContextListDevices(TFE_Context *ctx, TF_Status *status);

// Adds CPU devices until there are `num_cpus`, named under `prefix` ("/job:localhost/replica:0/task:0").
TF_CAPI_EXPORT void TFE_SetLogicalCpuDevices(TFE_Context *ctx, int num_cpus, const char *prefix,
                                             TF_Status *status);

// Fills an empty buffer with the job, replica and task of this process's devices.
TF_CAPI_EXPORT void TFE_HostAddressSpace(TFE_Context *ctx, TF_Buffer *buf);

// Identifies the context within its cluster; 0 without one.
TF_CAPI_EXPORT uint64_t TFE_GetContextId(TFE_Context *ctx);

// The policy of the calling thread.
TF_CAPI_EXPORT void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context *ctx,
                                                                   TFE_ContextDevicePlacementPolicy policy);
TF_CAPI_EXPORT TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context *ctx);

// Whether an op placed on an absent device runs on the CPU instead of failing.
TF_CAPI_EXPORT void TFE_ContextSetSoftDevicePlacement(TFE_Context *ctx, unsigned char enable,
                                                      TF_Status *status);

// Whether the device of each op is logged.
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(TFE_Context *ctx, unsigned char enable,
                                                     TF_Status *status);

// Waits for pending ops, then drops cached kernels and plans.
TF_CAPI_EXPORT void TFE_ContextClearCaches(TFE_Context *ctx);

// Mark a step. Steps nest, also between threads. When the outermost one ends, so do the context's tensor
// arrays and stacks: an op on one then gives TF_NOT_FOUND. Their memory is freed with their last handle.
TF_CAPI_EXPORT void TFE_ContextStartStep(TFE_Context *ctx);
TF_CAPI_EXPORT void TFE_ContextEndStep(TFE_Context *ctx);

// Makes a function's name an op of the context, which keeps its own copy.
TF_CAPI_EXPORT void TFE_ContextAddFunction(TFE_Context *ctx, TF_Function *function, TF_Status *status);
TF_CAPI_EXPORT void TFE_ContextAddFunctionDef(TFE_Context *ctx, const char *serialized_function_def,
                                              size_t size, TF_Status *status);
TF_CAPI_EXPORT void TFE_ContextRemoveFunction(TFE_Context *ctx, const char *name, TF_Status *status);
TF_CAPI_EXPORT unsigned char TFE_ContextHasFunction(TFE_Context *ctx, const char *name);

// A copy that the caller owns.
TF_CAPI_EXPORT TF_Function *TFE_ContextGetFunction(TFE_Context *ctx, const char *name, TF_Status *status);

// Each fills an empty buffer with a serialized message: FunctionDef and GraphDebugInfo.
TF_CAPI_EXPORT void TFE_ContextGetFunctionDef(TFE_Context *ctx, const char *function_name, TF_Buffer *buf,
                                              TF_Status *status);
TF_CAPI_EXPORT void TFE_ContextGetGraphDebugInfo(TFE_Context *ctx, const char *function_name, TF_Buffer *buf,
                                                 TF_Status *status);

// While either is enabled, the graphs of the functions that run are collected.
TF_CAPI_EXPORT void TFE_ContextEnableRunMetadata(TFE_Context *ctx);
TF_CAPI_EXPORT void TFE_ContextDisableRunMetadata(TFE_Context *ctx);
TF_CAPI_EXPORT void TFE_ContextEnableGraphCollection(TFE_Context *ctx);
TF_CAPI_EXPORT void TFE_ContextDisableGraphCollection(TFE_Context *ctx);

// Waits for pending ops, and moves what was collected into an empty buffer as a RunMetadata.
TF_CAPI_EXPORT void TFE_ContextExportRunMetadata(TFE_Context *ctx, TF_Buffer *buf, TF_Status *status);

// Fills an empty buffer with the names of the ops that a TFRT context ran: here, none.
TF_CAPI_EXPORT void TFE_GetExecutedOpNames(TFE_Context *ctx, TF_Buffer *buf, TF_Status *status);

// Fails every pending and later collective op with the error in `status`, which is read and not written.
TF_CAPI_EXPORT void TFE_AbortCollectiveOps(TFE_Context *ctx, TF_Status *status);

// Runs the ops of a thread in order. An asynchronous executor returns pending handles at once and works on a
// thread of its own. After an error it fails every op and wait, until the error is cleared.
typedef struct TFE_Executor TFE_Executor;

// The caller owns a new executor. With `in_flight_nodes_limit` ops pending (0: no limit), the next one waits.
// `enable_streaming_enqueue` has no effect.
TF_CAPI_EXPORT TFE_Executor *TFE_NewExecutor(bool is_async, bool enable_streaming_enqueue,
                                             int in_flight_nodes_limit);
TF_CAPI_EXPORT void TFE_DeleteExecutor(TFE_Executor *executor);
TF_CAPI_EXPORT bool TFE_ExecutorIsAsync(TFE_Executor *executor);
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor *executor, TF_Status *status);
TF_CAPI_EXPORT void TFE_ExecutorClearError(TFE_Executor *executor);

// Chooses the executor of the calling thread. The caller keeps its own reference.
TF_CAPI_EXPORT void TFE_ContextSetExecutorForThread(TFE_Context *ctx, TFE_Executor *executor);

// A new reference, which the caller deletes.
TF_CAPI_EXPORT TFE_Executor *TFE_ContextGetExecutorForThread(TFE_Context *ctx);

// Waits for the calling thread's executor, then reports its error and clears it.
TF_CAPI_EXPORT void TFE_ContextAsyncWait(TFE_Context *ctx, TF_Status *status);

// Stops the function calls and blocking ops that it was given to. It may be used from any thread.
typedef struct TFE_CancellationManager TFE_CancellationManager;
typedef int64_t TFE_CancellationToken;
typedef struct TFE_CancelCallback {
  void (*callback)(void *context);
  void *context;
} TFE_CancelCallback;

// The caller owns a new manager. Deleting it runs the callbacks that are still registered.
TF_CAPI_EXPORT TFE_CancellationManager *TFE_NewCancellationManager(void);
TF_CAPI_EXPORT void TFE_DeleteCancellationManager(TFE_CancellationManager *manager);

// Runs each callback once, on this thread. Meanwhile the manager is cancelling; afterwards, cancelled.
TF_CAPI_EXPORT void TFE_CancellationManagerStartCancel(TFE_CancellationManager *manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelling(TFE_CancellationManager *manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelled(TFE_CancellationManager *manager);

// A token names one callback. Registering copies the struct, and gives false once cancellation has begun.
TF_CAPI_EXPORT TFE_CancellationToken TFE_CancellationManagerGetToken(TFE_CancellationManager *manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerRegisterCallback(TFE_CancellationManager *manager,
                                                            TFE_CancellationToken token,
                                                            const TFE_CancelCallback *c_callback,
                                                            const char *callback_name);

// Both give false once cancellation has begun. The first then waits for the callbacks to finish.
TF_CAPI_EXPORT bool TFE_CancellationManagerDeregisterCallback(TFE_CancellationManager *manager,
                                                              TFE_CancellationToken token);
TF_CAPI_EXPORT bool TFE_CancellationManagerTryDeregisterCallback(TFE_CancellationManager *manager,
                                                                 TFE_CancellationToken token);

TFC_END_DECLS

#endif  // TF_C_API_EAGER_CONTEXT_H_
