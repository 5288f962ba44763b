// One set of calls that either runs ops eagerly or traces them into a function.
#ifndef TF_C_API_UNIFIED_H_
#define TF_C_API_UNIFIED_H_

#include "tf_c_api/eager_op.h"

TFC_BEGIN_DECLS

// The caller owns, and deletes, each of these that a call returns or leaves in an output list.
typedef struct TF_ExecutionContext TF_ExecutionContext;
typedef struct TF_AbstractTensor TF_AbstractTensor;
typedef struct TF_AbstractOp TF_AbstractOp;
typedef struct TF_AbstractFunction TF_AbstractFunction;
// A list borrows its tensors.
typedef struct TF_OutputList TF_OutputList;

// -1 stands for an unknown rank or dimension.
typedef struct TF_Shape {
  int num_dims;
  int64_t *dim_sizes;
} TF_Shape;

// Chooses how functions are traced. "graphdef" is the only way.
TF_CAPI_EXPORT void TF_SetTracingImplementation(const char *name, TF_Status *status);

// A context that runs ops, and one that traces them.
TF_CAPI_EXPORT TF_ExecutionContext *TF_NewEagerExecutionContext(TFE_ContextOptions *options,
                                                                TF_Status *status);
TF_CAPI_EXPORT TF_ExecutionContext *TF_CreateFunction(const char *fn_name, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteExecutionContext(TF_ExecutionContext *ctx);

// Borrowed from an eager context.
TF_CAPI_EXPORT TFE_Context *TF_ExecutionContextGetTFEContext(TF_ExecutionContext *ctx, TF_Status *status);

TF_CAPI_EXPORT TF_AbstractTensor *TF_AddFunctionParameter(TF_ExecutionContext *func, TF_DataType dtype,
                                                          TF_Shape shape, TF_Status *status);

// Ends a trace with the listed tensors as results. Deletes `ctx`, whatever the outcome.
TF_CAPI_EXPORT TF_AbstractFunction *TF_FinalizeFunction(TF_ExecutionContext *ctx, TF_OutputList *outputs,
                                                        TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteAbstractFunction(TF_AbstractFunction *function);

// Makes the function's name an op of an eager context, which keeps its own copy.
TF_CAPI_EXPORT void TF_ExecutionContextRegisterFunction(TF_ExecutionContext *ctx,
                                                        TF_AbstractFunction *function, TF_Status *status);

// Takes over the caller's reference to `t`.
TF_CAPI_EXPORT TF_AbstractTensor *TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle *t,
                                                                         TF_Status *status);

// Borrowed from `at`.
TF_CAPI_EXPORT TFE_TensorHandle *TF_AbstractTensorGetEagerTensor(TF_AbstractTensor *at, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteAbstractTensor(TF_AbstractTensor *tensor);

// Set the type first. An op that is traced also needs a name.
TF_CAPI_EXPORT TF_AbstractOp *TF_NewAbstractOp(TF_ExecutionContext *ctx);
TF_CAPI_EXPORT void TF_DeleteAbstractOp(TF_AbstractOp *op);
TF_CAPI_EXPORT void TF_AbstractOpSetOpType(TF_AbstractOp *op, const char *op_type, TF_Status *status);
TF_CAPI_EXPORT void TF_AbstractOpSetOpName(TF_AbstractOp *op, const char *op_name, TF_Status *status);
TF_CAPI_EXPORT void TF_AbstractOpSetAttrType(TF_AbstractOp *op, const char *attr_name, TF_DataType value,
                                             TF_Status *status);

// Runs or traces the op, and replaces the contents of `o` with its results.
TF_CAPI_EXPORT void TF_ExecuteOperation(TF_AbstractOp *op, int num_inputs, TF_AbstractTensor *const *inputs,
                                        TF_OutputList *o, TF_Status *status);

TF_CAPI_EXPORT TF_OutputList *TF_NewOutputList(void);
TF_CAPI_EXPORT void TF_DeleteOutputList(TF_OutputList *o);
TF_CAPI_EXPORT int TF_OutputListNumOutputs(TF_OutputList *o);
TF_CAPI_EXPORT TF_AbstractTensor *TF_OutputListGet(TF_OutputList *o, int i);
TF_CAPI_EXPORT void TF_OutputListPushBack(TF_OutputList *o, TF_AbstractTensor *tensor, TF_Status *status);

// Makes room for the results of an eager op.
TF_CAPI_EXPORT void TF_OutputListSetNumOutputs(TF_OutputList *o, int num_outputs, TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_UNIFIED_H_
