// An op with its kernel: ScaleBy(x, factor) gives x * factor. Load it with TF_LoadPluggableDeviceLibrary.
#include <stdlib.h>

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

enum { MAX_DIMS = 16 };

static void infer_shape(TF_ShapeInferenceContext *ctx, TF_Status *status) {
  TF_ShapeHandle *shape = TF_NewShapeHandle();
  TF_ShapeInferenceContextGetInput(ctx, 0, shape, status);
  if (TF_GetCode(status) == TF_OK)
    TF_ShapeInferenceContextWithRankAtMost(ctx, shape, MAX_DIMS, shape, status);
  if (TF_GetCode(status) == TF_OK) TF_ShapeInferenceContextSetOutput(ctx, 0, shape, status);
  TF_DeleteShapeHandle(shape);
}

static void *create(TF_OpKernelConstruction *ctx) {
  TF_Status *status = TF_NewStatus();
  float *factor = (float *)malloc(sizeof *factor);
  if (factor)
    TF_OpKernelConstruction_GetAttrFloat(ctx, "factor", factor, status);
  else
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "Out of memory");
  if (TF_GetCode(status) != TF_OK) TF_OpKernelConstruction_Failure(ctx, status);
  TF_DeleteStatus(status);
  return factor;
}

static void scale(TF_OpKernelContext *ctx, const TF_Tensor *x, float factor, TF_Status *status) {
  int64_t dims[MAX_DIMS];
  int rank = TF_NumDims(x);
  if (rank > MAX_DIMS) {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, "x has too many dimensions");
    return;
  }
  for (int i = 0; i < rank; i++) dims[i] = TF_Dim(x, i);
  TF_Tensor *y = TF_AllocateOutput(ctx, 0, TF_FLOAT, dims, rank, TF_TensorByteSize(x), status);
  if (!y) return;
  const float *from = (const float *)TF_TensorData(x);
  float *into = (float *)TF_TensorData(y);
  for (int64_t i = 0, count = TF_TensorElementCount(x); i < count; i++) into[i] = from[i] * factor;
  TF_DeleteTensor(y);
}

static void compute(void *factor, TF_OpKernelContext *ctx) {
  TF_Status *status = TF_NewStatus();
  TF_Tensor *x = NULL;
  TF_GetInput(ctx, 0, &x, status);
  if (x) scale(ctx, x, *(float *)factor, status);
  if (TF_GetCode(status) != TF_OK) TF_OpKernelContext_Failure(ctx, status);
  TF_DeleteTensor(x);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  TF_Status *status = TF_NewStatus();
  TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder("ScaleBy");
  TF_OpDefinitionBuilderAddInput(op, "x: float");
  TF_OpDefinitionBuilderAddOutput(op, "y: float");
  TF_OpDefinitionBuilderAddAttr(op, "factor: float = 2.0");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, infer_shape);
  TF_RegisterOpDefinition(op, status);
  TF_RegisterKernelBuilder("ScaleBy", TF_NewKernelBuilder("ScaleBy", "CPU", create, compute, free), status);
  TF_DeleteStatus(status);
}
