// Running a plugin's kernel: its inputs, its outputs and its end.
#include "api/graph/graph.h"
#include "api/plugin/kernel.h"
#include "base/float_mode.h"
#include "core/device/variable.h"
#include "runtime/runtime.h"

static bool has_finished(void *context) { return ((TF_OpKernelContext *)context)->unfinished <= 0; }

Status *compute_with_instance(OpContext *ctx) {
  const Instance *instance = ctx->kernel->state;
  const TF_KernelBuilder *plugin = instance->plugin;
  TF_OpKernelContext call = {ctx, instance, .unfinished = !plugin->compute};
  CLIENT_FLOAT_MODE;
  if (plugin->compute)
    plugin->compute(instance->data, &call);
  else
    plugin->compute_async(instance->data, &call, (TF_AsyncOpKernelDoneCallback *)&call);
  LOCK(&call.mutex);
  Status *stopped = stop_wait(ctx->run->stop, &call.mutex, &call.changed, has_finished, &call);
  if (!stopped) return call.error;
  // The plugin still holds the context, so all that can be done is to end what it may be waiting for.
  mutex_unlock(&call.mutex);
  mailbox_abort(&ctx->run->runtime->mailbox, ctx->run->step_id, stopped, ctx->run->step_id != 0);
  mutex_lock(&call.mutex);
  while (!has_finished(&call)) condition_wait(&call.changed, &call.mutex, NO_DEADLINE);
  status_free(call.error);
  return stopped;
}

static void add_unfinished(TF_OpKernelContext *ctx, int change) {
  if (!ctx) return;
  LOCK(&ctx->mutex);
  ctx->unfinished += change;
  condition_broadcast(&ctx->changed);
}

void TF_IncNumDeferredOps(TF_OpKernelContext *context) { add_unfinished(context, 1); }
void TF_DecNumDeferredOps(TF_OpKernelContext *context) { add_unfinished(context, -1); }
void TF_RunAsyncOpKernelDoneCallback(TF_AsyncOpKernelDoneCallback *done) {
  add_unfinished((TF_OpKernelContext *)done, -1);
}

void TF_OpKernelContext_Failure(TF_OpKernelContext *ctx, TF_Status *status) {
  if (!ctx || !status) return;
  LOCK(&ctx->mutex);
  if (!ctx->error) ctx->error = status_copy(status->error);
}

int TF_NumInputs(TF_OpKernelContext *ctx) { return ctx ? ctx->op->num_inputs : 0; }
int TF_NumOutputs(TF_OpKernelContext *ctx) { return ctx ? ctx->op->num_outputs : 0; }

Status *check_input_index(const TF_OpKernelContext *ctx, int index) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_OR(OUT_OF_RANGE, index >= 0 && index < ctx->op->num_inputs, "input index out of range");
  return OK;
}

Status *check_output_index(const TF_OpKernelContext *ctx, int index) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_OR(OUT_OF_RANGE, index >= 0 && index < ctx->op->num_outputs, "output index out of range");
  return OK;
}

TF_DataType TF_ExpectedOutputDataType(TF_OpKernelContext *ctx, int i) {
  return succeeded(check_output_index(ctx, i)) ? (TF_DataType)ctx->op->outputs[i].dtype : 0;
}

// An input that the signature calls a reference reads as its variable's value.
static Status *read_input(const TF_OpKernelContext *ctx, int index, Tensor *value) {
  TRY(check_input_index(ctx, index));
  const ArgDef *arg = argument_at(ctx, true, index);
  if (!arg->is_ref) return tensor_share(value, ctx->op->inputs[index]), OK;
  Variable *variable = NULL;
  TRY(tensor_variable(ctx->op->inputs[index], &variable));
  return variable_read(variable, DT_INVALID, value);
}

TF_DataType TF_InputDatatype(TF_OpKernelContext *ctx, int index) {
  SCOPED(tensor_release) Tensor value = {0};
  return succeeded(read_input(ctx, index, &value)) ? (TF_DataType)value.dtype : 0;
}

Status *tensor_lend(const Tensor *tensor, TF_Tensor **lent) {
  SCOPED(mem_free_scoped) TF_Tensor *made = NEW(TF_Tensor);
  TRY_ALLOC(made);
  if ((uintptr_t)tensor->data % ALIGNMENT)
    TRY(tensor_copy(&made->tensor, tensor));
  else
    tensor_share(&made->tensor, tensor);
  made->byte_size = tensor_bytes(tensor);
  *lent = TAKE(made);
  return OK;
}

static Status *get_input(const TF_OpKernelContext *ctx, int index, TF_Tensor **tensor) {
  REQUIRE_GIVEN(tensor);
  SCOPED(tensor_release) Tensor value = {0};
  TRY(read_input(ctx, index, &value));
  return tensor_lend(&value, tensor);
}

void TF_GetInput(TF_OpKernelContext *ctx, int i, TF_Tensor **tensor, TF_Status *status) {
  report(status, get_input(ctx, i, tensor));
}

static Status *set_output(const TF_OpKernelContext *ctx, int index, const TF_Tensor *tensor) {
  TRY(check_output_index(ctx, index));
  REQUIRE_GIVEN(tensor);
  Tensor *output = &ctx->op->outputs[index];
  REQUIRE(tensor->tensor.dtype == output->dtype, "Output %d of %s must be %s, but is given %s", index,
          ctx->op->op->name, dtype_name(output->dtype), dtype_name(tensor->tensor.dtype));
  tensor_release(output);
  tensor_share(output, &tensor->tensor);
  return OK;
}

void TF_SetOutput(TF_OpKernelContext *ctx, int i, const TF_Tensor *tensor, TF_Status *status) {
  report(status, set_output(ctx, i, tensor));
}

static Status *lend_output(const TF_OpKernelContext *ctx, int index, TF_Tensor **tensor) {
  TRY(check_output_index(ctx, index));
  Tensor *output = &ctx->op->outputs[index];
  REQUIRE_OR(FAILED_PRECONDITION, output->buffer, "Output %d has not been given yet", index);
  // The plugin will write to it, so it must not be a constant's or a variable's memory.
  if (buffer_has(output->buffer, BUFFER_KEPT) || (uintptr_t)output->data % ALIGNMENT) {
    SCOPED(tensor_release) Tensor copy = {0};
    TRY(tensor_copy(&copy, output));
    SWAP(copy, *output);
  }
  return tensor_lend(output, tensor);
}

TF_Tensor *TF_GetMutableOutput(TF_OpKernelContext *ctx, int i, TF_Status *status) {
  TF_Tensor *tensor = NULL;
  report(status, lend_output(ctx, i, &tensor));
  return tensor;
}

static bool can_forward(const TF_OpKernelContext *ctx, int input, DType dtype, const Shape *shape) {
  if (input < 0 || input >= ctx->op->num_inputs) return false;
  const Tensor *tensor = ctx->op->inputs[input];
  return tensor->dtype == dtype && dtype_is_plain(dtype) && tensor_count(tensor) == shape_count(shape) &&
         (uintptr_t)tensor->data % ALIGNMENT == 0 && op_owns_input(ctx->op, input);
}

static Status *give_output(const TF_OpKernelContext *ctx, int index, const int64_t *dims, int num_dims,
                           const int *candidates, int num_candidates, int *forwarded) {
  TRY(check_output_index(ctx, index));
  REQUIRE_ARRAY(candidates, num_candidates);
  Shape shape;
  TRY(client_shape(dims, num_dims, &shape));
  Tensor *output = &ctx->op->outputs[index];
  tensor_release(output);
  for (int i = 0; i < num_candidates; i++) {
    if (!can_forward(ctx, candidates[i], output->dtype, &shape)) continue;
    tensor_view(output, ctx->op->inputs[candidates[i]], 0, &shape);
    *forwarded = candidates[i];
    return OK;
  }
  // Not from the run's workspace, which belongs to one thread.
  return tensor_alloc(output, output->dtype, &shape);
}

TF_Tensor *TF_ForwardInputOrAllocateOutput(TF_OpKernelContext *context, const int *candidate_input_indices,
                                           int num_candidate_input_indices, int output_index,
                                           const int64_t *output_dims, int output_num_dims,
                                           int *forwarded_input, TF_Status *status) {
  int forwarded = -1;
  Status *error = give_output(context, output_index, output_dims, output_num_dims, candidate_input_indices,
                              num_candidate_input_indices, &forwarded);
  if (forwarded_input) *forwarded_input = forwarded;
  return report(status, error) ? TF_GetMutableOutput(context, output_index, status) : NULL;
}

TF_Tensor *TF_AllocateOutput(TF_OpKernelContext *context, int index, TF_DataType dtype, const int64_t *dims,
                             int num_dims, size_t len, TF_Status *status) {
  return TF_ForwardInputOrAllocateOutput(context, NULL, 0, index, dims, num_dims, NULL, status);
}

static Status *allocate_temp(DType dtype, const int64_t *dims, int num_dims,
                             const TF_AllocatorAttributes *attributes, TF_Tensor **tensor) {
  REQUIRE(!attributes || attributes->struct_size,
          "TF_AllocatorAttributes struct size must be set to TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE");
  SCOPED(tensor_release) Tensor made = {0};
  Shape shape;
  TRY(client_shape(dims, num_dims, &shape));
  TRY(tensor_alloc(&made, dtype, &shape));
  return tensor_export(&made, tensor);
}

TF_Tensor *TF_AllocateTemp(TF_OpKernelContext *context, TF_DataType dtype, const int64_t *dims, int num_dims,
                           TF_AllocatorAttributes *alloc_attrs, TF_Status *status) {
  TF_Tensor *tensor = NULL;
  report(status, allocate_temp((DType)dtype, dims, num_dims, alloc_attrs, &tensor));
  return tensor;
}
