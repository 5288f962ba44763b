// Defining an op: its signature, and the function that infers its shapes. See docs/plugins.md.
#ifndef TF_C_API_PLUGIN_OPS_H_
#define TF_C_API_PLUGIN_OPS_H_

#include "tf_c_api/datatype.h"
#include "tf_c_api/status.h"

TFC_BEGIN_DECLS

typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_DimensionHandle TF_DimensionHandle;

// The caller owns a builder until registering it, which frees it whatever the outcome. An op lasts as long as
// the process, and contexts that exist already can run it.
TF_CAPI_EXPORT TF_OpDefinitionBuilder *TF_NewOpDefinitionBuilder(const char *op_name);
TF_CAPI_EXPORT void TF_RegisterOpDefinition(TF_OpDefinitionBuilder *builder, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteOpDefinitionBuilder(TF_OpDefinitionBuilder *builder);

// Such as "scale: float = 2.0", "T: {float, double}", "N: int >= 2" or "mode: {'a', 'b'}". Specs are checked
// by TF_RegisterOpDefinition.
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddAttr(TF_OpDefinitionBuilder *builder, const char *attr_spec);

// Such as "x: float", "x: T" or "parts: N * T".
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddInput(TF_OpDefinitionBuilder *builder, const char *input_spec);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddOutput(TF_OpDefinitionBuilder *builder, const char *output_spec);

TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsCommutative(TF_OpDefinitionBuilder *builder,
                                                           bool is_commutative);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsAggregate(TF_OpDefinitionBuilder *builder, bool is_aggregate);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsStateful(TF_OpDefinitionBuilder *builder, bool is_stateful);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetAllowsUninitializedInput(TF_OpDefinitionBuilder *builder,
                                                                      bool allows_uninitialized_input);
TF_CAPI_EXPORT void TF_OpDefinitionBuilderDeprecated(TF_OpDefinitionBuilder *builder, int version,
                                                     const char *explanation);

// The function runs when a node is added to a graph, and its error refuses the node. Without one, the
// outputs' shapes are unknown.
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetShapeInferenceFunction(
    TF_OpDefinitionBuilder *builder,
    void (*shape_inference_func)(TF_ShapeInferenceContext *ctx, TF_Status *status));

// The caller owns each handle that these four give. The first two start unknown.
TF_CAPI_EXPORT TF_ShapeHandle *TF_NewShapeHandle(void);
TF_CAPI_EXPORT TF_DimensionHandle *TF_NewDimensionHandle(void);
TF_CAPI_EXPORT TF_ShapeHandle *TF_ShapeInferenceContextScalar(TF_ShapeInferenceContext *ctx);
TF_CAPI_EXPORT TF_ShapeHandle *TF_ShapeInferenceContextVectorFromSize(TF_ShapeInferenceContext *ctx,
                                                                      size_t size);
TF_CAPI_EXPORT void TF_DeleteShapeHandle(TF_ShapeHandle *handle);
TF_CAPI_EXPORT void TF_DeleteDimensionHandle(TF_DimensionHandle *handle);

TF_CAPI_EXPORT int64_t TF_ShapeInferenceContextNumInputs(TF_ShapeInferenceContext *ctx);
TF_CAPI_EXPORT void TF_ShapeInferenceContextGetInput(TF_ShapeInferenceContext *ctx, int i,
                                                     TF_ShapeHandle *handle, TF_Status *status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextSetOutput(TF_ShapeInferenceContext *ctx, int i,
                                                      TF_ShapeHandle *handle, TF_Status *status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextSetUnknownShape(TF_ShapeInferenceContext *ctx, TF_Status *status);
TF_CAPI_EXPORT void TF_ShapeInferenceContext_GetAttrType(TF_ShapeInferenceContext *ctx, const char *attr_name,
                                                         TF_DataType *val, TF_Status *status);

// An unknown rank or dimension is -1. A negative `i` counts from the end.
TF_CAPI_EXPORT int64_t TF_ShapeInferenceContextRank(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle);
TF_CAPI_EXPORT int TF_ShapeInferenceContextRankKnown(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle);
TF_CAPI_EXPORT void TF_ShapeInferenceContextDim(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *shape_handle,
                                                int64_t i, TF_DimensionHandle *result);
TF_CAPI_EXPORT int TF_DimensionHandleValueKnown(TF_DimensionHandle *dim_handle);
TF_CAPI_EXPORT int64_t TF_DimensionHandleValue(TF_DimensionHandle *dim_handle);

// Each checks the rank, and passes if it is unknown. `result` may be `handle`.
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRank(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle,
                                                     int64_t rank, TF_ShapeHandle *result, TF_Status *status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRankAtLeast(TF_ShapeInferenceContext *ctx,
                                                            TF_ShapeHandle *handle, int64_t rank,
                                                            TF_ShapeHandle *result, TF_Status *status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextWithRankAtMost(TF_ShapeInferenceContext *ctx,
                                                           TF_ShapeHandle *handle, int64_t rank,
                                                           TF_ShapeHandle *result, TF_Status *status);

// Dimensions [start, end). A negative bound counts from the end, and one past the rank stands for the rank.
TF_CAPI_EXPORT void TF_ShapeInferenceContextSubshape(TF_ShapeInferenceContext *ctx,
                                                     TF_ShapeHandle *shape_handle, int64_t start, int64_t end,
                                                     TF_ShapeHandle *result, TF_Status *status);
TF_CAPI_EXPORT void TF_ShapeInferenceContextConcatenateShapes(TF_ShapeInferenceContext *ctx,
                                                              TF_ShapeHandle *first, TF_ShapeHandle *second,
                                                              TF_ShapeHandle *result, TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_PLUGIN_OPS_H_
