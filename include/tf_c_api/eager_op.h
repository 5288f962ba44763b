// Building and executing eager ops.
#ifndef TF_C_API_EAGER_OP_H_
#define TF_C_API_EAGER_OP_H_

#include "tf_c_api/eager_handle.h"

TFC_BEGIN_DECLS

// One op or function call, for one thread at a time. The setters copy their arguments.
typedef struct TFE_Op TFE_Op;
typedef struct TFE_OpAttrs TFE_OpAttrs;

// The caller owns a new op.
TF_CAPI_EXPORT TFE_Op *TFE_NewOp(TFE_Context *ctx, const char *op_or_function_name, TF_Status *status);
TF_CAPI_EXPORT void TFE_DeleteOp(TFE_Op *op);

// Makes the op as new under another name. `raw_device_name` may be NULL or empty.
TF_CAPI_EXPORT void TFE_OpReset(TFE_Op *op_to_reset, const char *op_or_function_name,
                                const char *raw_device_name, TF_Status *status);

// Runs the op, drops its inputs and keeps its attrs. `*num_retvals` gives the room in `retvals`, and becomes
// the number of results, which the caller owns.
TF_CAPI_EXPORT void TFE_Execute(TFE_Op *op, TFE_TensorHandle **retvals, int *num_retvals, TF_Status *status);

// The results are borrowed from the op.
TF_CAPI_EXPORT const char *TFE_OpGetName(const TFE_Op *op, TF_Status *status);
TF_CAPI_EXPORT TFE_Context *TFE_OpGetContext(const TFE_Op *op, TF_Status *status);
TF_CAPI_EXPORT const char *TFE_OpGetDevice(const TFE_Op *op, TF_Status *status);

// Takes a full or partial name, such as "/device:CPU:1".
TF_CAPI_EXPORT void TFE_OpSetDevice(TFE_Op *op, const char *device_name, TF_Status *status);

// The caller keeps the manager.
TF_CAPI_EXPORT void TFE_OpSetCancellationManager(TFE_Op *op, TFE_CancellationManager *cancellation_manager,
                                                 TF_Status *status);

// Make one call for each argument, in order. The op takes its own references. Type and length attrs follow
// from the inputs.
TF_CAPI_EXPORT void TFE_OpAddInput(TFE_Op *op, TFE_TensorHandle *input, TF_Status *status);
TF_CAPI_EXPORT void TFE_OpAddInputList(TFE_Op *op, TFE_TensorHandle **inputs, int num_inputs,
                                       TF_Status *status);

// The inputs, with lists laid flat. The handle is borrowed from the op.
TF_CAPI_EXPORT int TFE_OpGetFlatInputCount(const TFE_Op *op, TF_Status *status);
TF_CAPI_EXPORT TFE_TensorHandle *TFE_OpGetFlatInput(const TFE_Op *op, int index, TF_Status *status);

// How many tensors the named argument stands for, given the attrs so far.
TF_CAPI_EXPORT int TFE_OpGetInputLength(TFE_Op *op, const char *input_name, TF_Status *status);
TF_CAPI_EXPORT int TFE_OpGetOutputLength(TFE_Op *op, const char *output_name, TF_Status *status);

TF_CAPI_EXPORT TF_AttrType TFE_OpGetAttrType(TFE_Op *op, const char *attr_name, unsigned char *is_list,
                                             TF_Status *status);
TF_CAPI_EXPORT TF_AttrType TFE_OpNameGetAttrType(TFE_Context *ctx, const char *op_or_function_name,
                                                 const char *attr_name, unsigned char *is_list,
                                                 TF_Status *status);

TF_CAPI_EXPORT void TFE_OpSetAttrString(TFE_Op *op, const char *attr_name, const void *value, size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrStringList(TFE_Op *op, const char *attr_name, const void *const *values,
                                            const size_t *lengths, int num_values);
TF_CAPI_EXPORT void TFE_OpSetAttrInt(TFE_Op *op, const char *attr_name, int64_t value);
TF_CAPI_EXPORT void TFE_OpSetAttrIntList(TFE_Op *op, const char *attr_name, const int64_t *values,
                                         int num_values);
TF_CAPI_EXPORT void TFE_OpSetAttrFloat(TFE_Op *op, const char *attr_name, float value);
TF_CAPI_EXPORT void TFE_OpSetAttrFloatList(TFE_Op *op, const char *attr_name, const float *values,
                                           int num_values);
TF_CAPI_EXPORT void TFE_OpSetAttrBool(TFE_Op *op, const char *attr_name, unsigned char value);
TF_CAPI_EXPORT void TFE_OpSetAttrBoolList(TFE_Op *op, const char *attr_name, const unsigned char *values,
                                          int num_values);
TF_CAPI_EXPORT void TFE_OpSetAttrType(TFE_Op *op, const char *attr_name, TF_DataType value);
TF_CAPI_EXPORT void TFE_OpSetAttrTypeList(TFE_Op *op, const char *attr_name, const TF_DataType *values,
                                          int num_values);
TF_CAPI_EXPORT void TFE_OpSetAttrTensor(TFE_Op *op, const char *attr_name, TF_Tensor *tensor,
                                        TF_Status *status);

// -1 stands for an unknown rank or dimension.
TF_CAPI_EXPORT void TFE_OpSetAttrShape(TFE_Op *op, const char *attr_name, const int64_t *dims, int num_dims,
                                       TF_Status *status);
TF_CAPI_EXPORT void TFE_OpSetAttrShapeList(TFE_Op *op, const char *attr_name, const int64_t **dims,
                                           const int *num_dims, int num_values, TF_Status *status);

// A function is given by name, or as an op whose name and attrs are taken.
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionName(TFE_Op *op, const char *attr_name, const char *data,
                                              size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrFunction(TFE_Op *op, const char *attr_name, const TFE_Op *value);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionList(TFE_Op *op, const char *attr_name, const TFE_Op **value,
                                              int num_values);

// Takes a serialized AttrValue.
TF_CAPI_EXPORT void TFE_OpSetAttrValueProto(const TFE_Op *op, const char *attr_name, const void *proto,
                                            size_t proto_len, TF_Status *status);

// Borrowed from the op.
TF_CAPI_EXPORT const TFE_OpAttrs *TFE_OpGetAttrs(const TFE_Op *op);

// Copies those of `attrs` that `op` has not set.
TF_CAPI_EXPORT void TFE_OpAddAttrs(TFE_Op *op, const TFE_OpAttrs *attrs);

// Fills an empty buffer with a serialized NameAttrList.
TF_CAPI_EXPORT void TFE_OpAttrsSerialize(const TFE_OpAttrs *attrs, TF_Buffer *buf, TF_Status *status);

// A static shape, where -1 stands for an unknown rank or dimension. The list owns `dims`.
typedef struct TF_ShapeAndType {
  int num_dims;
  int64_t *dims;
  TF_DataType dtype;
} TF_ShapeAndType;

typedef struct TF_ShapeAndTypeList {
  int num_items;
  TF_ShapeAndType *items;
} TF_ShapeAndTypeList;

// The caller owns a new list. The array form deletes an array that the library made, and its lists.
TF_CAPI_EXPORT TF_ShapeAndTypeList *TF_NewShapeAndTypeList(int num_shapes);
TF_CAPI_EXPORT void TF_DeleteShapeAndTypeList(TF_ShapeAndTypeList *shape_list);
TF_CAPI_EXPORT void TF_DeleteShapeAndTypeListArray(TF_ShapeAndTypeList **shape_list_array, int num_items);
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetShape(TF_ShapeAndTypeList *shape_list, int index,
                                                const int64_t *dims, int num_dims);
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetUnknownShape(TF_ShapeAndTypeList *shape_list, int index);
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetDtype(TF_ShapeAndTypeList *shape_list, int index,
                                                TF_DataType dtype);

// Works out the shapes of the results without running `op`. `input_tensors` holds the values that are known,
// with NULL for the others. It and the two arguments after it may be NULL, and so may
// `output_resource_shapes_and_types`. The caller owns the results.
TF_CAPI_EXPORT void TFE_InferShapes(TFE_Op *op, TF_ShapeAndTypeList *input_shapes, TF_Tensor **input_tensors,
                                    TF_ShapeAndTypeList *input_tensor_as_shapes,
                                    TF_ShapeAndTypeList **input_resource_shapes_and_types,
                                    TF_ShapeAndTypeList **output_shapes,
                                    TF_ShapeAndTypeList ***output_resource_shapes_and_types,
                                    TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_EAGER_OP_H_
