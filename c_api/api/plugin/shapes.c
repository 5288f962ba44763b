#include "api/plugin/shapes.h"

#include "base/float_mode.h"

struct TF_ShapeInferenceContext {
  OpContext *op;
};

struct TF_ShapeHandle {
  Shape shape;
};

struct TF_DimensionHandle {
  int64_t size;
};

Status *call_shape_function(OpContext *ctx) {
  CLIENT_FLOAT_MODE;
  TF_Status status = {0};
  ((ShapeFunction)ctx->op->data)(&(TF_ShapeInferenceContext){ctx}, &status);
  return status_take(&status);
}

static TF_ShapeHandle *new_handle(const Shape *shape) { return mem_copy(shape, sizeof *shape); }

TF_ShapeHandle *TF_NewShapeHandle(void) { return new_handle(&UNKNOWN_SHAPE); }
TF_ShapeHandle *TF_ShapeInferenceContextScalar(TF_ShapeInferenceContext *ctx) {
  return new_handle(&SCALAR_SHAPE);
}

TF_ShapeHandle *TF_ShapeInferenceContextVectorFromSize(TF_ShapeInferenceContext *ctx, size_t size) {
  return new_handle(&SHAPE(MAX((int64_t)size, UNKNOWN)));
}

TF_DimensionHandle *TF_NewDimensionHandle(void) {
  return mem_copy(&(TF_DimensionHandle){UNKNOWN}, sizeof(TF_DimensionHandle));
}
void TF_DeleteShapeHandle(TF_ShapeHandle *handle) { mem_free(handle); }
void TF_DeleteDimensionHandle(TF_DimensionHandle *handle) { mem_free(handle); }
int64_t TF_DimensionHandleValue(TF_DimensionHandle *dim_handle) {
  return dim_handle ? dim_handle->size : UNKNOWN;
}
int TF_DimensionHandleValueKnown(TF_DimensionHandle *dim_handle) {
  return TF_DimensionHandleValue(dim_handle) != UNKNOWN;
}
int64_t TF_ShapeInferenceContextNumInputs(TF_ShapeInferenceContext *ctx) {
  return ctx ? ctx->op->num_inputs : 0;
}

int64_t TF_ShapeInferenceContextRank(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle) {
  return handle ? handle->shape.rank : UNKNOWN;
}

int TF_ShapeInferenceContextRankKnown(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle) {
  return TF_ShapeInferenceContextRank(ctx, handle) != UNKNOWN;
}

void TF_ShapeInferenceContextDim(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *shape_handle, int64_t i,
                                 TF_DimensionHandle *result) {
  if (result) result->size = shape_handle && i == (int)i ? shape_dim(&shape_handle->shape, (int)i) : UNKNOWN;
}

static Status *get_input(TF_ShapeInferenceContext *ctx, int i, TF_ShapeHandle *handle) {
  REQUIRE_GIVEN(handle);
  REQUIRE(ctx && i >= 0 && i < ctx->op->num_inputs, "input index out of range");
  handle->shape = ctx->op->inputs[i]->shape;
  return OK;
}

void TF_ShapeInferenceContextGetInput(TF_ShapeInferenceContext *ctx, int i, TF_ShapeHandle *handle,
                                      TF_Status *status) {
  report(status, get_input(ctx, i, handle));
}

static Status *set_output(TF_ShapeInferenceContext *ctx, int i, const TF_ShapeHandle *handle) {
  REQUIRE_GIVEN(handle);
  REQUIRE(ctx && i >= 0 && i < ctx->op->num_outputs, "output index out of range");
  ctx->op->outputs[i].shape = handle->shape;
  return OK;
}

void TF_ShapeInferenceContextSetOutput(TF_ShapeInferenceContext *ctx, int i, TF_ShapeHandle *handle,
                                       TF_Status *status) {
  report(status, set_output(ctx, i, handle));
}

void TF_ShapeInferenceContextSetUnknownShape(TF_ShapeInferenceContext *ctx, TF_Status *status) {
  for (int i = 0; ctx && i < ctx->op->num_outputs; i++) ctx->op->outputs[i].shape = UNKNOWN_SHAPE;
  report(status, OK);
}

static Status *get_type(TF_ShapeInferenceContext *ctx, const char *attr_name, TF_DataType *val) {
  REQUIRE(ctx && attr_name && val, "An argument is NULL");
  REQUIRE_OR(NOT_FOUND, attrs_find(ctx->op->attrs, attr_name), "No attr named '%s' in NodeDef", attr_name);
  DType dtype = attr_type(ctx->op->attrs, attr_name);
  REQUIRE(dtype, "Attribute '%s' is not a single type", attr_name);
  *val = (TF_DataType)dtype;
  return OK;
}

void TF_ShapeInferenceContext_GetAttrType(TF_ShapeInferenceContext *ctx, const char *attr_name,
                                          TF_DataType *val, TF_Status *status) {
  report(status, get_type(ctx, attr_name, val));
}

static Status *with_rank(const TF_ShapeHandle *handle, int64_t lowest, int64_t highest,
                         TF_ShapeHandle *result) {
  REQUIRE(handle && result, "A shape handle is NULL");
  int rank = handle->shape.rank;
  if (rank == UNKNOWN && lowest == highest) return shape_of_rank(&result->shape, lowest);
  REQUIRE(rank == UNKNOWN || (rank >= lowest && rank <= highest), "Shape must be %srank %jd but is rank %d",
          lowest == highest ? ""
          : rank < lowest   ? "at least "
                            : "at most ",
          rank < lowest ? lowest : highest, rank);
  result->shape = handle->shape;
  return OK;
}

void TF_ShapeInferenceContextWithRank(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle, int64_t rank,
                                      TF_ShapeHandle *result, TF_Status *status) {
  report(status, with_rank(handle, rank, rank, result));
}

void TF_ShapeInferenceContextWithRankAtLeast(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle,
                                             int64_t rank, TF_ShapeHandle *result, TF_Status *status) {
  report(status, with_rank(handle, rank, INT64_MAX, result));
}

void TF_ShapeInferenceContextWithRankAtMost(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *handle,
                                            int64_t rank, TF_ShapeHandle *result, TF_Status *status) {
  report(status, with_rank(handle, INT64_MIN, rank, result));
}

static Status *subshape(const TF_ShapeHandle *handle, int64_t start, int64_t end, TF_ShapeHandle *result) {
  REQUIRE(handle && result, "A shape handle is NULL");
  int rank = handle->shape.rank;
  int64_t first = start < 0 ? start + rank : MIN(start, rank), last = end < 0 ? end + rank : MIN(end, rank);
  REQUIRE(rank == UNKNOWN || (first >= 0 && first <= last),
          "Subshape [%jd, %jd) is out of bounds for a shape with rank %d", start, end, rank);
  result->shape = rank == UNKNOWN ? UNKNOWN_SHAPE : shape_slice(&handle->shape, (int)first, (int)last);
  return OK;
}

void TF_ShapeInferenceContextSubshape(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *shape_handle,
                                      int64_t start, int64_t end, TF_ShapeHandle *result, TF_Status *status) {
  report(status, subshape(shape_handle, start, end, result));
}

static Status *concatenate(const TF_ShapeHandle *first, const TF_ShapeHandle *second,
                           TF_ShapeHandle *result) {
  REQUIRE(first && second && result, "A shape handle is NULL");
  Shape joined = first->shape;
  TRY(shape_extend(&joined, &second->shape, 0));
  result->shape = joined;
  return OK;
}

void TF_ShapeInferenceContextConcatenateShapes(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *first,
                                               TF_ShapeHandle *second, TF_ShapeHandle *result,
                                               TF_Status *status) {
  report(status, concatenate(first, second, result));
}
