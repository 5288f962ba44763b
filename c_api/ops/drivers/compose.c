// Calling one op's shape rule or kernel from another's.
#include "ops/drivers/compose.h"

#include "ops/drivers/convert.h"

static Status *complete_attrs(const SubOp *sub, Attrs *attrs) {
  const OpDef *def = NULL;
  TRY(op_def_find(str_of(sub->name), &def));
  if (sub->attrs) TRY(attrs_put_all(attrs, sub->attrs));
  TRY(attrs_set_type(attrs, "T", sub->inputs[0]->dtype));
  return op_def_add_defaults(def, attrs);
}

Status *sub_op_infer(OpContext *ctx, const SubOp *sub, Tensor *result) {
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(complete_attrs(sub, &attrs));
  Tensor output = {.dtype = sub->inputs[0]->dtype};
  OpContext inner = {.op = kernel_find(str_of(sub->name)),
                     .attrs = &attrs,
                     .num_inputs = sub->num_inputs,
                     .num_outputs = 1,
                     .inputs = sub->inputs,
                     .outputs = &output};
  TRY(op_infer(&inner));
  ctx->missed_a_value |= inner.missed_a_value;
  *result = output;
  return OK;
}

Status *sub_op_run(const OpContext *ctx, const SubOp *sub, Tensor *result) {
  SCOPED(attrs_free) Attrs attrs = {0};
  SCOPED(tensor_release) Tensor output = {.dtype = sub->inputs[0]->dtype};
  TRY(complete_attrs(sub, &attrs));
  TRY(op_evaluate(kernel_find(str_of(sub->name)), &attrs, sub->inputs, sub->num_inputs, &output, 1,
                  ctx->run));
  SWAP(*result, output);
  return OK;
}

Status *tensor_converted(const OpContext *ctx, const Tensor *tensor, DType dtype, Tensor *result) {
  TRY(tensor_alloc(result, dtype, &tensor->shape));
  convert_elements(ctx->run->threads, dtype, result->data, tensor->dtype, tensor->data, tensor_count(tensor));
  return OK;
}
