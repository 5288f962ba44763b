// Adding operations, loops and gradients to a graph.
#ifndef TF_C_API_GRAPH_BUILDER_H_
#define TF_C_API_GRAPH_BUILDER_H_

#include "tf_c_api/graph.h"

TFC_BEGIN_DECLS

// An operation being built. Every setter copies its arguments; a mistake is reported at the finish.
typedef struct TF_OperationDescription TF_OperationDescription;

TF_CAPI_EXPORT TF_OperationDescription *TF_NewOperation(TF_Graph *graph, const char *op_type,
                                                        const char *oper_name);

// Frees `desc`, whatever the outcome. The graph owns the result. Failure gives NULL and changes nothing.
TF_CAPI_EXPORT TF_Operation *TF_FinishOperation(TF_OperationDescription *desc, TF_Status *status);

// The same two calls, under the names that TensorFlow gives them for use inside its own lock.
TF_CAPI_EXPORT TF_OperationDescription *TF_NewOperationLocked(TF_Graph *graph, const char *op_type,
                                                              const char *oper_name);
TF_CAPI_EXPORT TF_Operation *TF_FinishOperationLocked(TF_OperationDescription *desc, TF_Status *status);

// Make one call for each argument of the op, in order. Type and length attrs follow from the inputs.
TF_CAPI_EXPORT void TF_AddInput(TF_OperationDescription *desc, TF_Output input);
TF_CAPI_EXPORT void TF_AddInputList(TF_OperationDescription *desc, const TF_Output *inputs, int num_inputs);

TF_CAPI_EXPORT void TF_AddControlInput(TF_OperationDescription *desc, TF_Operation *input);
TF_CAPI_EXPORT void TF_SetDevice(TF_OperationDescription *desc, const char *device);
TF_CAPI_EXPORT void TF_ColocateWith(TF_OperationDescription *desc, TF_Operation *op);

TF_CAPI_EXPORT void TF_SetAttrString(TF_OperationDescription *desc, const char *attr_name, const void *value,
                                     size_t length);
TF_CAPI_EXPORT void TF_SetAttrStringList(TF_OperationDescription *desc, const char *attr_name,
                                         const void *const *values, const size_t *lengths, int num_values);
TF_CAPI_EXPORT void TF_SetAttrInt(TF_OperationDescription *desc, const char *attr_name, int64_t value);
TF_CAPI_EXPORT void TF_SetAttrIntList(TF_OperationDescription *desc, const char *attr_name,
                                      const int64_t *values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrFloat(TF_OperationDescription *desc, const char *attr_name, float value);
TF_CAPI_EXPORT void TF_SetAttrFloatList(TF_OperationDescription *desc, const char *attr_name,
                                        const float *values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrBool(TF_OperationDescription *desc, const char *attr_name, unsigned char value);
TF_CAPI_EXPORT void TF_SetAttrBoolList(TF_OperationDescription *desc, const char *attr_name,
                                       const unsigned char *values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrType(TF_OperationDescription *desc, const char *attr_name, TF_DataType value);
TF_CAPI_EXPORT void TF_SetAttrTypeList(TF_OperationDescription *desc, const char *attr_name,
                                       const TF_DataType *values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrTensor(TF_OperationDescription *desc, const char *attr_name, TF_Tensor *value,
                                     TF_Status *status);
TF_CAPI_EXPORT void TF_SetAttrTensorList(TF_OperationDescription *desc, const char *attr_name,
                                         TF_Tensor *const *values, int num_values, TF_Status *status);
TF_CAPI_EXPORT void TF_SetAttrFuncName(TF_OperationDescription *desc, const char *attr_name,
                                       const char *value, size_t length);

// -1 stands for an unknown rank or dimension.
TF_CAPI_EXPORT void TF_SetAttrShape(TF_OperationDescription *desc, const char *attr_name, const int64_t *dims,
                                    int num_dims);
TF_CAPI_EXPORT void TF_SetAttrShapeList(TF_OperationDescription *desc, const char *attr_name,
                                        const int64_t *const *dims, const int *num_dims, int num_shapes);

// In a function's body: the attr takes the value of the function's attr `placeholder`.
TF_CAPI_EXPORT void TF_SetAttrPlaceholder(TF_OperationDescription *desc, const char *attr_name,
                                          const char *placeholder);

// These take serialized TensorShapeProto and AttrValue messages.
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProto(TF_OperationDescription *desc, const char *attr_name,
                                               const void *proto, size_t proto_len, TF_Status *status);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProtoList(TF_OperationDescription *desc, const char *attr_name,
                                                   const void *const *protos, const size_t *proto_lens,
                                                   int num_shapes, TF_Status *status);
TF_CAPI_EXPORT void TF_SetAttrValueProto(TF_OperationDescription *desc, const char *attr_name,
                                         const void *proto, size_t proto_len, TF_Status *status);

// A loop being built. The caller adds operations to the two graphs, and sets `cond_output` (a scalar bool),
// each of `body_outputs`, and `name` (unique in the outer graph, and alive until the finish).
typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph *const cond_graph;
  const TF_Output *const cond_inputs;
  TF_Output cond_output;
  TF_Graph *const body_graph;
  const TF_Output *const body_inputs;
  TF_Output *const body_outputs;
  const char *name;
} TF_WhileParams;

// Starts a loop over `inputs`. After success, exactly one of the next two calls frees its graphs and arrays.
TF_CAPI_EXPORT TF_WhileParams TF_NewWhile(TF_Graph *g, TF_Output *inputs, int ninputs, TF_Status *status);

// Adds the loop to the outer graph, and writes its `ninputs` results to `outputs`.
TF_CAPI_EXPORT void TF_FinishWhile(const TF_WhileParams *params, TF_Status *status, TF_Output *outputs);
TF_CAPI_EXPORT void TF_AbortWhile(const TF_WhileParams *params);

// Adds operations that compute the gradient of the sum of `y` for each `x`, and writes their `nx` outputs to
// `dy`. `dx` holds `ny` starting gradients, or is NULL for ones. New names begin with `prefix`, which must be
// unused; NULL picks one.
TF_CAPI_EXPORT void TF_AddGradients(TF_Graph *g, TF_Output *y, int ny, TF_Output *x, int nx, TF_Output *dx,
                                    TF_Status *status, TF_Output *dy);
TF_CAPI_EXPORT void TF_AddGradientsWithPrefix(TF_Graph *g, const char *prefix, TF_Output *y, int ny,
                                              TF_Output *x, int nx, TF_Output *dx, TF_Status *status,
                                              TF_Output *dy);

TFC_END_DECLS

#endif  // TF_C_API_GRAPH_BUILDER_H_
