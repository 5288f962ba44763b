// Calls that TensorFlow's C API lacks. A program that uses one runs on pytfc alone.
#ifndef TF_C_API_EXTENSIONS_H_
#define TF_C_API_EXTENSIONS_H_

#include "tf_c_api/eager_op.h"

TFC_BEGIN_DECLS

// This library's own version, "X.Y.Z". A static string.
TF_CAPI_EXPORT const char *TFC_Version(void);

// Options without protobuf. Each changes one field of the configuration, so make these calls after
// TF_SetConfig or TFE_ContextOptionsSetConfig. `threads` is all that one run may use, the caller's included;
// 0 means one for each core. A run that takes more than `milliseconds` (0: no limit) fails with
// TF_DEADLINE_EXCEEDED.
TF_CAPI_EXPORT void TFC_SessionOptionsSetThreads(TF_SessionOptions *options, int threads);
TF_CAPI_EXPORT void TFC_SessionOptionsSetTimeout(TF_SessionOptions *options, int64_t milliseconds);
TF_CAPI_EXPORT void TFC_SessionOptionsSetCpuDevices(TF_SessionOptions *options, int count);
TF_CAPI_EXPORT void TFC_ContextOptionsSetThreads(TFE_ContextOptions *options, int threads);
TF_CAPI_EXPORT void TFC_ContextOptionsSetTimeout(TFE_ContextOptions *options, int64_t milliseconds);
TF_CAPI_EXPORT void TFC_ContextOptionsSetCpuDevices(TFE_ContextOptions *options, int count);

// Confined mode, for a model that is not trusted. Ops then read only files within `folder`, and write none:
// anything else fails with TF_PERMISSION_DENIED. They print nothing, and no connection is opened. With a NULL
// folder they read nothing, except that TF_LoadSessionFromSavedModel takes the model's own. Neither a later
// TF_SetConfig nor a failure of this call leaves the options unconfined.
TF_CAPI_EXPORT void TFC_SessionOptionsConfine(TF_SessionOptions *options, const char *folder,
                                              TF_Status *status);
TF_CAPI_EXPORT void TFC_ContextOptionsConfine(TFE_ContextOptions *options, const char *folder,
                                              TF_Status *status);

// A milder limit, which is the default of pytfc.load. Ops may read and write within `folders`, and read the
// files of the SavedModel that TF_LoadSessionFromSavedModel loads, also through links. Anything else fails
// with TF_PERMISSION_DENIED. The folders must exist, and "/" grants everything. A second call adds to the
// first.
TF_CAPI_EXPORT void TFC_SessionOptionsLimitFiles(TF_SessionOptions *options, const char *const *folders,
                                                 int count, TF_Status *status);

// Saves the SavedModel that `session` was loaded from, with the present values of its variables. `export_dir`
// is absent, empty or a SavedModel, of which only the model's own files are replaced. After a crash, the old
// or the new model loads. Fails with TF_FAILED_PRECONDITION if the source's graph or an asset has gone or
// changed.
TF_CAPI_EXPORT void TFC_SaveModel(TF_Session *session, const char *export_dir, TF_Status *status);

// That model's saved_model.pb or saved_model.pbtxt, which the session owns. The first call, or the first
// save, reads the file again. From then on, saving does not need it.
TF_CAPI_EXPORT TF_Buffer TFC_SessionModelFile(TF_Session *session, TF_Status *status);

// From now on, whatever would take the resident memory of the whole process past `bytes` fails with
// TF_RESOURCE_EXHAUSTED. 0, the default, is no limit.
TF_CAPI_EXPORT void TFC_SetMemoryLimit(size_t bytes);

// While the calling thread runs or waits for a graph or function, it calls `check` every few hundredths of a
// second, holding no lock. If that gives true, the call fails with TF_CANCELLED, and its session or context
// stays usable. This is how Ctrl-C is served. NULL removes the check.
TF_CAPI_EXPORT void TFC_SetInterruptCheck(bool (*check)(void *arg), void *arg);

// What a SavedModel says of itself. It owns the three kinds of struct below, and their strings and arrays.
// Later releases may add fields at the end of those structs.
typedef struct TFC_ModelInfo TFC_ModelInfo;

typedef struct TFC_TensorInfo {
  const char *key;   // Its name in the signature.
  const char *name;  // Its name in the graph, such as "x:0". Empty for a sparse or composite tensor.
  TF_DataType dtype;
  int num_dims;         // -1 if unknown.
  const int64_t *dims;  // -1 where any size will do.
} TFC_TensorInfo;

// Inputs and outputs are in order of key.
typedef struct TFC_Signature {
  const char *key;
  const char *method_name;
  int num_inputs;
  const TFC_TensorInfo *const *inputs;
  int num_outputs;
  const TFC_TensorInfo *const *outputs;
} TFC_Signature;

typedef struct TFC_MetaGraph {
  int num_tags;
  const char *const *tags;
  const char *tensorflow_version;  // The release that wrote it, or empty.
  int num_signatures;
  const TFC_Signature *const *signatures;  // In order of key.
  const char *restore_op;                  // The operations that loading runs, or empty.
  const char *init_op;
} TFC_MetaGraph;

// Reads saved_model.pb or saved_model.pbtxt, and no variables. The caller owns the result.
TF_CAPI_EXPORT TFC_ModelInfo *TFC_ReadModelInfo(const char *export_dir, TF_Status *status);
TF_CAPI_EXPORT void TFC_DeleteModelInfo(TFC_ModelInfo *info);

// Lists the meta graphs. An index past the last gives NULL.
TF_CAPI_EXPORT const TFC_MetaGraph *TFC_ModelInfoMetaGraph(const TFC_ModelInfo *info, int index);

// The meta graph with exactly these tags. With none given: the only one, or else the one tagged "serve".
TF_CAPI_EXPORT const TFC_MetaGraph *TFC_FindMetaGraph(const TFC_ModelInfo *info, const char *const *tags,
                                                      int num_tags, TF_Status *status);

// The signature named `key`. With NULL: "serving_default", or else the only one.
TF_CAPI_EXPORT const TFC_Signature *TFC_FindSignature(const TFC_MetaGraph *meta_graph, const char *key,
                                                      TF_Status *status);

// Turns a key of `signature` into a tensor of the model's `graph`. A NULL key stands for the only one.
TF_CAPI_EXPORT TF_Output TFC_SignatureInput(const TFC_Signature *signature, TF_Graph *graph, const char *key,
                                            TF_Status *status);
TF_CAPI_EXPORT TF_Output TFC_SignatureOutput(const TFC_Signature *signature, TF_Graph *graph, const char *key,
                                             TF_Status *status);

// Turns "node:1", or "node" for "node:0", into a tensor of `graph`.
TF_CAPI_EXPORT TF_Output TFC_GraphOutputByName(TF_Graph *graph, const char *name, TF_Status *status);

// Imports a meta graph of `info` into `graph` for inspection: nothing is restored or run.
TF_CAPI_EXPORT void TFC_GraphImportMetaGraph(TF_Graph *graph, const TFC_ModelInfo *info,
                                             const TFC_MetaGraph *meta_graph, TF_Status *status);

// Converts a GraphDef in text format (a .pbtxt file) to the form that imports take. The caller owns it.
TF_CAPI_EXPORT TF_Buffer *TFC_GraphDefFromText(const char *text, size_t length, TF_Status *status);

// The op types that a run reaches, in order of name. It owns its items, which may gain fields at the end.
typedef struct TFC_OpCounts TFC_OpCounts;

typedef struct TFC_OpCount {
  const char *type;
  int64_t count;         // Nodes of this type. A function's nodes count once, however often it is called.
  const char *node;      // The name of one of them.
  const char *function;  // The function that holds that node, or empty.
  bool has_kernel;
} TFC_OpCount;

// Counts what a run with these feeds, fetches and targets would reach, through function calls too. With no
// fetch and no target, it starts from every operation. The caller owns the result.
TF_CAPI_EXPORT TFC_OpCounts *TFC_GraphCountOps(TF_Graph *graph, const TF_Output *inputs, int ninputs,
                                               const TF_Output *outputs, int noutputs,
                                               const TF_Operation *const *targets, int ntargets,
                                               TF_Status *status);
TF_CAPI_EXPORT void TFC_DeleteOpCounts(TFC_OpCounts *counts);

// An index past the last gives NULL.
TF_CAPI_EXPORT const TFC_OpCount *TFC_OpCountsItem(const TFC_OpCounts *counts, int index);

// A handle that holds a copy of `data`, for any type but strings. The caller owns it.
TF_CAPI_EXPORT TFE_TensorHandle *TFC_NewTensorHandleFromData(TF_DataType dtype, const int64_t *dims,
                                                             int num_dims, const void *data, size_t len,
                                                             TF_Status *status);

// Writes up to `max_dims` dimensions and gives the rank, or -1 on failure.
TF_CAPI_EXPORT int TFC_TensorHandleShape(TFE_TensorHandle *h, int64_t *dims, int max_dims, TF_Status *status);

// Runs an op in one call, for languages whose calls into C are costly. `op` gives the name, device and attrs;
// it holds no inputs and is not changed, so threads may share it. `inputs` has the lists laid flat, and
// `list_lengths` has one entry for each list argument (NULL if there is none, or for a function). Gives the
// number of results, which the caller owns, or -1 on failure.
TF_CAPI_EXPORT int TFC_OpRun(const TFE_Op *op, TFE_TensorHandle *const *inputs, int num_inputs,
                             const int *list_lengths, TFE_TensorHandle **outputs, int max_outputs,
                             TF_Status *status);

// The same for an op with one result and two inputs, or one if `y` is NULL. Gives NULL on failure.
TF_CAPI_EXPORT TFE_TensorHandle *TFC_OpRunSimple(const TFE_Op *op, TFE_TensorHandle *x, TFE_TensorHandle *y,
                                                 TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_EXTENSIONS_H_
