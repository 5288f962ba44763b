// Functions: named graphs that are called like ops.
#ifndef TF_C_API_FUNCTION_H_
#define TF_C_API_FUNCTION_H_

#include "tf_c_api/graph.h"

TFC_BEGIN_DECLS

typedef struct TF_Function TF_Function;
// Reserved: pass NULL.
typedef struct TF_FunctionOptions TF_FunctionOptions;

// Copies part of a graph into a function, which the caller owns. The body is `opers`, or, if `num_opers` is
// -1, every operation but those of `inputs`. `output_names` and `description` may be NULL.
TF_CAPI_EXPORT TF_Function *TF_GraphToFunction(const TF_Graph *fn_body, const char *fn_name,
                                               unsigned char append_hash_to_fn_name, int num_opers,
                                               const TF_Operation *const *opers, int ninputs,
                                               const TF_Output *inputs, int noutputs,
                                               const TF_Output *outputs, const char *const *output_names,
                                               const TF_FunctionOptions *opts, const char *description,
                                               TF_Status *status);

// As above. Each call of the function also runs `control_outputs`.
TF_CAPI_EXPORT TF_Function *TF_GraphToFunctionWithControlOutputs(
    const TF_Graph *fn_body, const char *fn_name, unsigned char append_hash_to_fn_name, int num_opers,
    const TF_Operation *const *opers, int ninputs, const TF_Output *inputs, int noutputs,
    const TF_Output *outputs, const char *const *output_names, int ncontrol_outputs,
    const TF_Operation *const *control_outputs, const char *const *control_output_names,
    const TF_FunctionOptions *opts, const char *description, TF_Status *status);

// Parses a serialized FunctionDef. The caller owns the result.
TF_CAPI_EXPORT TF_Function *TF_FunctionImportFunctionDef(const void *proto, size_t proto_len,
                                                         TF_Status *status);

// Graphs and contexts keep their copies.
TF_CAPI_EXPORT void TF_DeleteFunction(TF_Function *func);

// Borrowed from the function.
TF_CAPI_EXPORT const char *TF_FunctionName(TF_Function *func);

// Each fills an empty buffer with a serialized message: FunctionDef and AttrValue.
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(TF_Function *func, TF_Buffer *output_func_def,
                                             TF_Status *status);
TF_CAPI_EXPORT void TF_FunctionGetAttrValueProto(TF_Function *func, const char *attr_name,
                                                 TF_Buffer *output_attr_value, TF_Status *status);

TF_CAPI_EXPORT void TF_FunctionSetAttrValueProto(TF_Function *func, const char *attr_name, const void *proto,
                                                 size_t proto_len, TF_Status *status);

// The function as text for people. The caller frees it with free().
TF_CAPI_EXPORT char *TF_FunctionDebugString(TF_Function *func, size_t *len);

// Makes the name of `func` an op type in `g`, with `grad` (or NULL) as its gradient. Adding the same
// definition again is harmless; another body under that name is an error.
TF_CAPI_EXPORT void TF_GraphCopyFunction(TF_Graph *g, const TF_Function *func, const TF_Function *grad,
                                         TF_Status *status);
TF_CAPI_EXPORT void TF_GraphRemoveFunction(TF_Graph *g, const char *func_name, TF_Status *status);

TF_CAPI_EXPORT int TF_GraphNumFunctions(TF_Graph *g);

// Stores up to `max_func` copies, which the caller owns, and gives their number.
TF_CAPI_EXPORT int TF_GraphGetFunctions(TF_Graph *g, TF_Function **funcs, int max_func, TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_FUNCTION_H_
