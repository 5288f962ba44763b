// What a plugin's kernel may ask about its node, its device and its run.
#include "api/plugin/kernel.h"
#include "base/float_mode.h"
#include "graph/function.h"
#include "runtime/runtime.h"

TF_StringView TF_GetOpKernelName(TF_OpKernelContext *ctx) {
  return string_view(str_of(ctx ? ctx->op->kernel->name : ""));
}

TF_StringView TF_GetOpKernelRequestedInput(TF_OpKernelContext *ctx, size_t index) {
  const Attr *names = ctx ? attr_list(ctx->op->attrs, INPUT_NAMES_ATTR, ATTR_STRING) : NULL;
  return string_view(names && index < (size_t)names->count ? names->strings[index] : str_of(""));
}

TF_StringView TF_GetDeviceName(TF_OpKernelContext *ctx) {
  return string_view(str_of(ctx ? ctx->op->kernel->device->name->text : ""));
}
TF_StringView TF_GetResourceMgrDefaultContainerName(TF_OpKernelContext *ctx) {
  return string_view(str_of("localhost"));
}
int TF_GetDeviceId(TF_OpKernelContext *ctx) { return ctx ? ctx->op->kernel->device->name->spec.index : -1; }
int TF_GetGraphDefVersion(TF_OpKernelContext *ctx) { return GRAPH_DEF_VERSION; }
int64_t TF_StepId(TF_OpKernelContext *ctx) { return ctx ? ctx->op->run->step_id : -1; }
int64_t TF_GetStepId(TF_OpKernelContext *ctx) { return TF_StepId(ctx); }
uint64_t TF_GetFrameId(TF_OpKernelContext *ctx) { return 0; }
int64_t TF_GetIterId(TF_OpKernelContext *ctx) { return 0; }

SP_Stream TF_GetStream(TF_OpKernelContext *ctx, TF_Status *status) {
  report(status, fail(FAILED_PRECONDITION, "Accessing device stream is not supported for a CPU device."));
  return NULL;
}

const ArgDef *argument_at(const TF_OpKernelContext *ctx, bool is_input, int index) {
  const ArgDef *arg = is_input ? ctx->instance->def->inputs : ctx->instance->def->outputs;
  for (int64_t left = index; (left -= arg_length(arg, ctx->op->attrs)) >= 0;) arg++;
  return arg;
}

static Status *input_range(const TF_OpKernelContext *ctx, const char *name, TF_InputRange_Args *args) {
  REQUIRE(ctx && name, "An argument is NULL");
  const OpDef *def = ctx->instance->def;
  int start = 0;
  for (const ArgDef *arg = def->inputs; arg < def->inputs + def->num_inputs; arg++) {
    int stop = start + (int)arg_length(arg, ctx->op->attrs);
    if (text_equal(arg->name, name)) return args->start = start, args->stop = stop, OK;
    start = stop;
  }
  return fail(INVALID_ARGUMENT, "Unknown input name: %s", name);
}

void TF_InputRange(TF_OpKernelContext *ctx, const char *name, TF_InputRange_Args *args) {
  if (!args) return;
  args->start = -1;
  args->stop = -1;
  report(args->status, input_range(ctx, name, args));
}

static bool asks_for_host_memory(const TF_OpKernelContext *ctx, const ArgDef *arg, DType dtype) {
  VEC_EACH (name, &ctx->instance->plugin->added.def.host_memory_arg)
    if (str_is(*name, arg->name)) return true;
  return dtype == DT_STRING || dtype == DT_RESOURCE;
}

bool TF_IsHostMemoryInput(TF_OpKernelContext *ctx, int i, TF_Status *status) {
  return report(status, check_input_index(ctx, i)) &&
         asks_for_host_memory(ctx, argument_at(ctx, true, i), ctx->op->inputs[i]->dtype);
}

bool TF_IsHostMemoryOutput(TF_OpKernelContext *ctx, int i, TF_Status *status) {
  return report(status, check_output_index(ctx, i)) &&
         asks_for_host_memory(ctx, argument_at(ctx, false, i), ctx->op->outputs[i].dtype);
}

static Status *export_library(const TF_OpKernelContext *ctx, TF_Buffer *buffer) {
  REQUIRE_GIVEN(ctx);
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(library_encode(ctx->op->run->runtime->library, &bytes));
  return buffer_fill(buffer, &bytes);
}

void TF_GetSerializedFunctionDefLibrary(TF_OpKernelContext *ctx, TF_Buffer *serialized_function_def_library,
                                        TF_Status *status) {
  report(status, export_library(ctx, serialized_function_def_library));
}

static Status *export_config(const TF_OpKernelContext *ctx, TF_Buffer *buffer) {
  REQUIRE_GIVEN(ctx);
  const Runtime *runtime = ctx->op->run->runtime;
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbDeviceCountEntry cpus = {
      .key = str_of("CPU"), .value = MAX(runtime->config.cpu_devices, 1), .has_value = true};
  PbConfigProto proto = {.device_count = {&cpus, 1},
                         .intra_op_parallelism_threads = runtime->config.threads,
                         .allow_soft_placement = runtime->config.soft_placement,
                         .operation_timeout_in_ms = runtime->config.timeout_ms};
  PB_ENCODE(ConfigProto, &proto, &bytes);
  return buffer_fill(buffer, &bytes);
}

void TF_GetSerializedConfigProto(TF_OpKernelContext *ctx, TF_Buffer *serialized_config_proto,
                                 TF_Status *status) {
  report(status, export_config(ctx, serialized_config_proto));
}

static Status *export_resource(const TF_OpKernelContext *ctx, int index, TF_Buffer *buffer) {
  TRY(check_input_index(ctx, index));
  const Resource *resource = tensor_resource(ctx->op->inputs[index]);
  REQUIRE(resource && resource->device, "Input %d is not the handle of a resource", index);
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbResourceHandleProto proto = {.device = str_of(resource->device->text),
                                 .container = str_of(resource->container),
                                 .name = str_of(resource->name),
                                 .maybe_type_name = str_of(resource->object.type->name)};
  PB_ENCODE(ResourceHandleProto, &proto, &bytes);
  return buffer_fill(buffer, &bytes);
}

void TF_GetSerializedResourceHandleProto(TF_OpKernelContext *ctx, int i,
                                         TF_Buffer *serialized_resource_handle_proto, TF_Status *status) {
  report(status, export_resource(ctx, i, serialized_resource_handle_proto));
}

static Mailbox *mailbox_of(const RunState *run) { return &run->runtime->mailbox; }

static MailKey mail_key(const RunState *run, const TF_RendezvousParsedKey *key) {
  if (!key || !key->full_key) return (MailKey){run->step_id};
  // Some plugins count the NUL.
  return (MailKey){run->step_id, {key->full_key, strnlen(key->full_key, key->full_key_size)}};
}

static void send_tensor(void *run, TF_RendezvousSend_Params *params) {
  report(params->status, params->tensor ? mailbox_send(mailbox_of(run), mail_key(run, params->key),
                                                       &params->tensor->tensor, params->is_dead, NULL)
                                        : fail(INVALID_ARGUMENT, "The tensor to send is NULL"));
}

static void call_back(TF_RendezvousDoneCallbackImpl done, const Status *error, const Tensor *value,
                      bool is_dead) {
  TF_Tensor *tensor = NULL;
  SCOPED(status_clear) TF_Status status = {error ? status_copy(error) : tensor_lend(value, &tensor)};
  CLIENT_FLOAT_MODE;
  done.callback(done.context, &(TF_RendezvousDoneCallback_Params){done.context, &status, tensor, is_dead});
  TF_DeleteTensor(tensor);
}

static void deliver(void *context, const Status *error, const Tensor *value, bool is_dead) {
  SCOPED(mem_free_scoped) TF_RendezvousDoneCallbackImpl *done = context;
  call_back(*done, error, value, is_dead);
}

static void receive_tensor(void *run, TF_RendezvousAsyncRecv_Params *params) {
  if (!params->on_done.callback) return;
  void *done = mem_copy(&params->on_done, sizeof params->on_done);
  if (done)
    mailbox_receive_async(mailbox_of(run), mail_key(run, params->key), deliver, done);
  else
    call_back(params->on_done, out_of_memory(), NULL, false);
}

static void start_abort(void *run, const TF_Status *status) {
  int64_t step = ((const RunState *)run)->step_id;
  // Lone eager ops all share step 0, which must stay usable.
  if (status && status->error) mailbox_abort(mailbox_of(run), step, status->error, step != 0);
}

TF_RendezvousThunk TF_GetRendezvous(TF_OpKernelContext *ctx) {
  if (!ctx) return (TF_RendezvousThunk){0};
  return (TF_RendezvousThunk){(void *)ctx->op->run, send_tensor, receive_tensor, start_abort};
}
