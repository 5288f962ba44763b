// What the library knows: its version, ops and kernels.
#ifndef TF_C_API_REGISTRY_H_
#define TF_C_API_REGISTRY_H_

#include "tf_c_api/buffer.h"
#include "tf_c_api/datatype.h"
#include "tf_c_api/status.h"

TFC_BEGIN_DECLS

// "2.21.0+pytfc.X.Y.Z": the TensorFlow release that is implemented, then this library's. A static string.
TF_CAPI_EXPORT const char *TF_Version(void);

// A serialized OpList of every op, with or without a kernel. The caller owns it.
TF_CAPI_EXPORT TF_Buffer *TF_GetAllOpList(void);

// A serialized KernelList. The caller owns it.
TF_CAPI_EXPORT TF_Buffer *TF_GetAllRegisteredKernels(TF_Status *status);
TF_CAPI_EXPORT TF_Buffer *TF_GetRegisteredKernelsForOp(const char *name, TF_Status *status);

TF_CAPI_EXPORT int TF_OpIsStateful(const char *op_type, TF_Status *status);

// The attr that gives the length of a list argument, or NULL if it has none. A static string.
TF_CAPI_EXPORT const char *TF_GetNumberAttrForOpListInput(const char *op_name, int input_index,
                                                          TF_Status *status);

// How generators of bindings should name and document each op.
typedef struct TF_ApiDefMap TF_ApiDefMap;

// Starts from a serialized OpList. The caller owns the map.
TF_CAPI_EXPORT TF_ApiDefMap *TF_NewApiDefMap(TF_Buffer *op_list_buffer, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteApiDefMap(TF_ApiDefMap *apimap);

// Merges in an ApiDefs message in text format. Not allowed after the first TF_ApiDefMapGet.
TF_CAPI_EXPORT void TF_ApiDefMapPut(TF_ApiDefMap *api_def_map, const char *text, size_t text_len,
                                    TF_Status *status);

// A serialized ApiDef, which the caller owns, or NULL for an unknown op.
TF_CAPI_EXPORT TF_Buffer *TF_ApiDefMapGet(TF_ApiDefMap *api_def_map, const char *name, size_t name_len,
                                          TF_Status *status);

// An op's name and type attrs, for asking whether a kernel serves them.
typedef struct TF_AttrBuilder TF_AttrBuilder;

// The caller owns a new builder.
TF_CAPI_EXPORT TF_AttrBuilder *TF_NewAttrBuilder(const char *op_name);
TF_CAPI_EXPORT void TF_DeleteAttrBuilder(TF_AttrBuilder *builder);
TF_CAPI_EXPORT void TF_AttrBuilderSetType(TF_AttrBuilder *builder, const char *attr_name, TF_DataType value);
TF_CAPI_EXPORT void TF_AttrBuilderSetTypeList(TF_AttrBuilder *builder, const char *attr_name,
                                              const TF_DataType *values, int num_values);
TF_CAPI_EXPORT void TF_AttrBuilderCheckCanRunOnDevice(TF_AttrBuilder *builder, const char *device_type,
                                                      TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_REGISTRY_H_
