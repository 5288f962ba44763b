// Reading the attrs of an operation.
#ifndef TF_C_API_GRAPH_ATTRS_H_
#define TF_C_API_GRAPH_ATTRS_H_

#include "tf_c_api/graph.h"

TFC_BEGIN_DECLS

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size;  // -1 if not a list.
  TF_AttrType type;
  int64_t total_size;  // Bytes of all strings, or dimensions of all shapes; otherwise -1.
} TF_AttrMetadata;

// Tells how much room the getters below need. All of them copy into the caller's memory.
TF_CAPI_EXPORT TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation *oper, const char *attr_name,
                                                           TF_Status *status);

// Lists the attrs by index. The name is written without a closing NUL.
TF_CAPI_EXPORT int TF_OperationGetNumAttrs(TF_Operation *oper);
TF_CAPI_EXPORT int TF_OperationGetAttrNameLength(TF_Operation *oper, int i);
TF_CAPI_EXPORT void TF_OperationGetAttrName(TF_Operation *oper, int i, char *output, TF_Status *status);

TF_CAPI_EXPORT void TF_OperationGetAttrString(TF_Operation *oper, const char *attr_name, void *value,
                                              size_t max_length, TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrInt(TF_Operation *oper, const char *attr_name, int64_t *value,
                                           TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrIntList(TF_Operation *oper, const char *attr_name, int64_t *values,
                                               int max_values, TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloat(TF_Operation *oper, const char *attr_name, float *value,
                                             TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloatList(TF_Operation *oper, const char *attr_name, float *values,
                                                 int max_values, TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrBool(TF_Operation *oper, const char *attr_name, unsigned char *value,
                                            TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrBoolList(TF_Operation *oper, const char *attr_name,
                                                unsigned char *values, int max_values, TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrType(TF_Operation *oper, const char *attr_name, TF_DataType *value,
                                            TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrTypeList(TF_Operation *oper, const char *attr_name,
                                                TF_DataType *values, int max_values, TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrShape(TF_Operation *oper, const char *attr_name, int64_t *value,
                                             int num_dims, TF_Status *status);

// The items are written to `storage`, and `values` or `dims` point into it.
TF_CAPI_EXPORT void TF_OperationGetAttrStringList(TF_Operation *oper, const char *attr_name, void **values,
                                                  size_t *lengths, int max_values, void *storage,
                                                  size_t storage_size, TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrShapeList(TF_Operation *oper, const char *attr_name, int64_t **dims,
                                                 int *num_dims, int num_shapes, int64_t *storage,
                                                 int storage_size, TF_Status *status);

// The caller owns the tensors.
TF_CAPI_EXPORT void TF_OperationGetAttrTensor(TF_Operation *oper, const char *attr_name, TF_Tensor **value,
                                              TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorList(TF_Operation *oper, const char *attr_name,
                                                  TF_Tensor **values, int max_values, TF_Status *status);

// Each fills an empty buffer with a serialized message.
TF_CAPI_EXPORT void TF_OperationGetAttrValueProto(TF_Operation *oper, const char *attr_name,
                                                  TF_Buffer *output_attr_value, TF_Status *status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProto(TF_Operation *oper, const char *attr_name,
                                                        TF_Buffer *value, TF_Status *status);

// Stores new buffers, which the caller owns.
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProtoList(TF_Operation *oper, const char *attr_name,
                                                            TF_Buffer **values, int max_values,
                                                            TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_GRAPH_ATTRS_H_
