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

// `precision` is "float32" or "int8". Without this call it is $TFC_PRECISION, or else "float32". In int8,
// graphs and functions round their large constant weights to 8 bits, and training and saving fail with
// TF_FAILED_PRECONDITION. Make these calls after TF_SetConfig too.
TF_CAPI_EXPORT void TFC_SessionOptionsSetPrecision(TF_SessionOptions *options, const char *precision,
                                                   TF_Status *status);
TF_CAPI_EXPORT void TFC_ContextOptionsSetPrecision(TFE_ContextOptions *options, const char *precision,
                                                   TF_Status *status);
TF_CAPI_EXPORT const char *TFC_SessionPrecision(TF_Session *session);

// Loads as TensorFlow's Python does, and as pytfc.load does: a node that is pinned to a GPU or to another job
// runs on the CPU, and a SavedModel without an init op has its tables and local variables initialised.
TF_CAPI_EXPORT void TFC_SessionOptionsSetLenient(TF_SessionOptions *options);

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

// Fills the empty buffer with what such a call of TF_SessionRun is compiled to, and with the patterns that
// nearly applied. The text is for people, and may change. Nothing runs, and only the inputs' shapes count.
TF_CAPI_EXPORT void TFC_SessionListPlan(TF_Session *session, const TF_Output *inputs,
                                        TF_Tensor *const *input_values, int ninputs, const TF_Output *outputs,
                                        int noutputs, TF_Buffer *text, TF_Status *status);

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

// A sparse tensor's parts have the keys KEY.indices, KEY.values and KEY.dense_shape. A ragged one's are
// KEY.values, and then KEY.row_splits_0 and so on, outermost first. Those of any other are KEY.0 and so on.
typedef enum TFC_TensorKind { TFC_DENSE, TFC_SPARSE, TFC_RAGGED, TFC_COMPOSITE } TFC_TensorKind;

typedef struct TFC_TensorInfo {
  const char *key;   // Its name in the signature.
  const char *name;  // Its name in the graph, such as "x:0". Empty if it has parts.
  TF_DataType dtype;
  int num_dims;         // -1 if unknown.
  const int64_t *dims;  // -1 where any size will do.
  TFC_TensorKind kind;
  int num_parts;
  const struct TFC_TensorInfo *const *parts;  // The dense tensors that it is made of.
} TFC_TensorInfo;

// Inputs and outputs are in order of key, except in a trace.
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
  TF_Buffer graph_def;
} TFC_MetaGraph;

// The path of the SavedModel in `folder`: the folder itself, the highest of its numbered versions, or its
// only model. A NUL follows the buffer's data. The caller owns it.
TF_CAPI_EXPORT TF_Buffer *TFC_FindModel(const char *folder, TF_Status *status);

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

// Turns a key of `signature`, or of a part, into a tensor of the model's `graph`. NULL is the only one.
TF_CAPI_EXPORT TF_Output TFC_SignatureInput(const TFC_Signature *signature, TF_Graph *graph, const char *key,
                                            TF_Status *status);
TF_CAPI_EXPORT TF_Output TFC_SignatureOutput(const TFC_Signature *signature, TF_Graph *graph, const char *key,
                                             TF_Status *status);

// Turns "node:1", or "node" for "node:0", into a tensor of `graph`.
TF_CAPI_EXPORT TF_Output TFC_GraphOutputByName(TF_Graph *graph, const char *name, TF_Status *status);

// Imports a meta graph of `info` into `graph` for inspection: nothing is restored or run.
TF_CAPI_EXPORT void TFC_GraphImportMetaGraph(TF_Graph *graph, const TFC_ModelInfo *info,
                                             const TFC_MetaGraph *meta_graph, TF_Status *status);

// The objects that a TensorFlow 2 model was saved with, among them functions that are no signature. It owns
// the two kinds of struct below, which may gain fields at the end. Many threads may use it at once.
typedef struct TFC_SavedObjects TFC_SavedObjects;

// A function as it was traced for one kind of arguments.
typedef struct TFC_Trace {
  // Its key is the function's path, and then ":0", ":1" and so on if there are several traces. Its tensors
  // are in the order of the arguments and results, with keys such as "x", "inputs.ids" and "output_0".
  const TFC_Signature *signature;
  const char *function;   // Its name in the graph's library.
  const char *constants;  // The arguments that are no tensors, such as "training=False".
  const char *done;       // A tensor to fetch in order to run a function that has no results.
  TF_Buffer arguments;    // These two are StructuredValue messages.
  TF_Buffer results;
} TFC_Trace;

typedef enum TFC_SavedObjectKind {
  TFC_SAVED_OTHER,
  TFC_SAVED_FUNCTION,
  TFC_SAVED_VARIABLE,
  TFC_SAVED_CONSTANT,  // Or an asset, whose value is its path.
  TFC_SAVED_LIST,
  TFC_SAVED_DICT,
} TFC_SavedObjectKind;

typedef struct TFC_SavedObject {
  const char *path;  // Such as "tokenizer.tokenize". The root's is empty.
  TFC_SavedObjectKind kind;
  bool is_public;  // False for what TensorFlow and Keras save for their own use, and for private names.
  bool is_trainable;
  int num_children;
  const char *const *child_names;
  const int *children;  // Their indices.
  int num_traces;
  const TFC_Trace *const *traces;
  TF_Buffer function_spec;  // A FunctionSpec message, or empty.
} TFC_SavedObject;

// The caller owns the result, which outlives `info`. A TensorFlow 1 model has no objects.
TF_CAPI_EXPORT TFC_SavedObjects *TFC_NewSavedObjects(const TFC_ModelInfo *info,
                                                     const TFC_MetaGraph *meta_graph, TF_Status *status);
TF_CAPI_EXPORT void TFC_DeleteSavedObjects(TFC_SavedObjects *objects);

// The root is the first. An index past the last gives NULL, and is no error.
TF_CAPI_EXPORT const TFC_SavedObject *TFC_SavedObjectsItem(TFC_SavedObjects *objects, int index,
                                                           TF_Status *status);

// The trace with that key. The path of a function, or of an object that has a "__call__", gives the first of
// its traces whose constants are nearest to their defaults. NULL stands for "__call__".
TF_CAPI_EXPORT const TFC_Trace *TFC_FindTrace(TFC_SavedObjects *objects, const char *key, TF_Status *status);

// Adds a call of the trace to the model's graph, unless it is there. TFC_SignatureInput and
// TFC_SignatureOutput then give its tensors, and the model's session runs it on its own variables and tables.
TF_CAPI_EXPORT void TFC_GraphAddTrace(TF_Graph *graph, TFC_SavedObjects *objects, const TFC_Trace *trace,
                                      TF_Status *status);

// The handle of a variable or a table, or the value of a constant, in the model's graph.
TF_CAPI_EXPORT TF_Output TFC_SavedObjectTensor(TF_Graph *graph, TFC_SavedObjects *objects, int index,
                                               TF_Status *status);

// Converts a GraphDef in text format (a .pbtxt file) to the form that imports take. The caller owns it.
TF_CAPI_EXPORT TF_Buffer *TFC_GraphDefFromText(const char *text, size_t length, TF_Status *status);

// The op types that a run reaches, in order of name. It owns its items, which may gain fields at the end.
typedef struct TFC_OpCounts TFC_OpCounts;

typedef struct TFC_OpCount {
  const char *type;
  int64_t count;         // Nodes of this type. A function's nodes count once, however often it is called.
  const char *node;      // The name of one of them.
  const char *function;  // The function that holds that node, or empty.
  bool has_kernel;       // Whether all of them can run. If not, `node` is one that cannot.
  const char *reason;    // Why not, if there is a kernel: its module is missing, say. Or empty.
  const char *device;    // One that a node is pinned to and that a plain session lacks, or empty.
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
