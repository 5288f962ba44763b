// Writing a graph optimizer or a function pass. See docs/plugins.md.
#ifndef TF_C_API_PLUGIN_PASSES_H_
#define TF_C_API_PLUGIN_PASSES_H_

#include "tf_c_api/buffer.h"
#include "tf_c_api/status.h"

#define GO_MAJOR 0
#define GO_MINOR 0
#define GO_PATCH 1

TFC_BEGIN_DECLS

typedef enum TF_TriState { TF_TriState_Default = 0, TF_TriState_Off, TF_TriState_On } TF_TriState;

// A graph that is being optimized, with its feeds and fetches.
typedef struct TF_GrapplerItem TF_GrapplerItem;

// Switching `constant_folding` off stops this library's folding, and `remapping` its fusion. It has no
// counterpart to the others.
typedef struct TP_OptimizerConfigs {
  size_t struct_size;
  void *ext;
  TF_TriState disable_model_pruning;
  TF_TriState implementation_selector;
  TF_TriState function_optimization;
  TF_TriState common_subgraph_elimination;
  TF_TriState arithmetic_optimization;
  TF_TriState debug_stripper;
  TF_TriState constant_folding;
  TF_TriState shape_optimization;
  TF_TriState auto_mixed_precision;
  TF_TriState auto_mixed_precision_onednn_bfloat16;
  TF_TriState auto_mixed_precision_mkl;
  TF_TriState pin_to_host_optimization;
  TF_TriState layout_optimizer;
  TF_TriState remapping;
  TF_TriState loop_optimization;
  TF_TriState dependency_optimization;
  TF_TriState auto_parallel;
  TF_TriState memory_optimization;
  TF_TriState scoped_allocator_optimization;
} TP_OptimizerConfigs;
#define TP_OPTIMIZER_CONFIGS_STRUCT_SIZE TF_OFFSET_OF_END(TP_OptimizerConfigs, scoped_allocator_optimization)

typedef struct TP_Optimizer {
  size_t struct_size;
  void *ext;
  // These two are optional, and run before and after each graph.
  void *(*create_func)(void);
  // Gets what `create_func` made and a serialized GraphDef, and fills the second buffer with another.
  void (*optimize_func)(void *, const TF_Buffer *, const TF_GrapplerItem *, TF_Buffer *, TF_Status *);
  void (*destroy_func)(void *);
} TP_Optimizer;
#define TP_OPTIMIZER_STRUCT_SIZE TF_OFFSET_OF_END(TP_Optimizer, destroy_func)

// TF_InitGraph sets the device type, and fills the two structs, which the library owns.
typedef struct TP_OptimizerRegistrationParams {
  size_t struct_size;
  void *ext;
  int32_t major_version;
  int32_t minor_version;
  int32_t patch_version;
  const char *device_type;
  TP_OptimizerConfigs *optimizer_configs;
  TP_Optimizer *optimizer;
} TP_OptimizerRegistrationParams;
#define TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE \
  TF_OFFSET_OF_END(TP_OptimizerRegistrationParams, optimizer)

// The nodes whose names must stay: those that are fed, fetched or run as targets. Ask for the sizes first.
// `values` then points into `storage`, with no NULs.
TF_CAPI_EXPORT void TF_GetNodesToPreserveListSize(const TF_GrapplerItem *item, int *num_values,
                                                  size_t *storage_size, TF_Status *status);
TF_CAPI_EXPORT void TF_GetNodesToPreserveList(const TF_GrapplerItem *item, char **values, size_t *lengths,
                                              int num_values, void *storage, size_t storage_size,
                                              TF_Status *status);

// The fetches, as "y:0", and then the targets.
TF_CAPI_EXPORT void TF_GetFetchNodesListSize(const TF_GrapplerItem *item, int *num_values,
                                             size_t *storage_size, TF_Status *status);
TF_CAPI_EXPORT void TF_GetFetchNodesList(const TF_GrapplerItem *item, char **values, size_t *lengths,
                                         int num_values, void *storage, size_t storage_size,
                                         TF_Status *status);

// The types, shapes and constant values of an item's tensors. The caller owns it, and the item outlives it.
typedef struct TF_GraphProperties TF_GraphProperties;
TF_CAPI_EXPORT TF_GraphProperties *TF_NewGraphProperties(const TF_GrapplerItem *item);
TF_CAPI_EXPORT void TF_DeleteGraphProperties(TF_GraphProperties *graph_properties);

// Without `assume_valid_feeds`, a fed tensor may have any shape. Until this call, every list is empty.
TF_CAPI_EXPORT void TF_InferStatically(TF_GraphProperties *graph_properties, TF_Bool assume_valid_feeds,
                                       TF_Bool aggressive_shape_inference,
                                       TF_Bool include_input_tensor_values,
                                       TF_Bool include_output_tensor_values, TF_Status *s);
TF_CAPI_EXPORT void TF_GetInputPropertiesListSize(TF_GraphProperties *graph_properties, const char *name,
                                                  int *num_values, TF_Status *status);
TF_CAPI_EXPORT void TF_GetOutputPropertiesListSize(TF_GraphProperties *graph_properties, const char *name,
                                                   int *num_values, TF_Status *status);

// Each fills the caller's empty buffers with serialized OpInfo.TensorProperties.
TF_CAPI_EXPORT void TF_GetInputPropertiesList(TF_GraphProperties *graph_properties, const char *name,
                                              TF_Buffer **properties, int num_values, TF_Status *status);
TF_CAPI_EXPORT void TF_GetOutputPropertiesList(TF_GraphProperties *graph_properties, const char *name,
                                               TF_Buffer **properties, int num_values, TF_Status *status);

// The functions of a serialized GraphDef. The caller owns it.
typedef struct TF_FunctionLibraryDefinition TF_FunctionLibraryDefinition;
TF_CAPI_EXPORT TF_FunctionLibraryDefinition *TF_NewFunctionLibraryDefinition(const TF_Buffer *graph_buf,
                                                                             TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteFunctionLibraryDefinition(TF_FunctionLibraryDefinition *fn_lib);

// Fills an empty buffer with the OpDef of a function or an op.
TF_CAPI_EXPORT void TF_LookUpOpDef(TF_FunctionLibraryDefinition *fn_lib, const char *name, TF_Buffer *buf,
                                   TF_Status *s);

// --- pytfc's extensions ---

// A pass runs on what is planned while it is registered, in any session or context, after the passes that
// came before it. The caller owns it. `release`, which may be NULL, gets `arg` once: on failure, or else when
// the pass has been deleted and no call of it is running.
typedef struct TFC_Pass TFC_Pass;
TF_CAPI_EXPORT void TFC_DeletePass(TFC_Pass *pass);

// A graph optimizer for the CPU, without a shared library. `configs` may be NULL.
TF_CAPI_EXPORT TFC_Pass *TFC_AddGraphOptimizer(void (*optimize_func)(void *arg, const TF_Buffer *graph_def,
                                                                     const TF_GrapplerItem *item,
                                                                     TF_Buffer *optimized, TF_Status *status),
                                               const TP_OptimizerConfigs *configs, void *arg,
                                               void (*release)(void *arg), TF_Status *status);

// `run` gets a serialized FunctionDef when the function is instantiated for a call. It may fill `rewritten`
// with another of the same name and types. Its error fails that call alone, and the next call tries again.
TF_CAPI_EXPORT TFC_Pass *TFC_AddFunctionPass(void (*run)(void *arg, const char *name,
                                                         const TF_Buffer *function_def, TF_Buffer *rewritten,
                                                         TF_Status *status),
                                             void *arg, void (*release)(void *arg), TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_PLUGIN_PASSES_H_
