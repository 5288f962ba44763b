// Eager contexts and their options.
#include "api/eager/eager.h"
#include "api/graph/session.h"
#include "autodiff/graph/split.h"
#include "cluster/remote/client.h"
#include "core/device/collectives.h"
#include "ops/registry.h"

static const TFE_ContextOptions default_options = {.policy = COPY_SILENTLY};

TFE_ContextOptions *TFE_NewContextOptions(void) { return mem_copy(&default_options, sizeof default_options); }
void TFE_DeleteContextOptions(TFE_ContextOptions *options) {
  if (options) confinement_free(&options->confinement);
  mem_free(options);
}

void TFE_ContextOptionsSetConfig(TFE_ContextOptions *options, const void *proto, size_t proto_len,
                                 TF_Status *status) {
  report(status, config_from_client(options ? &options->config : NULL, proto, proto_len));
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions *options, unsigned char enable) {
  if (options) options->is_async = enable;
}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions *options,
                                                TFE_ContextDevicePlacementPolicy policy) {
  if (options) options->policy = (CopyPolicy)policy;
}

void TFC_ContextOptionsSetThreads(TFE_ContextOptions *options, int threads) {
  if (options) options->config.threads = threads;
}

void TFC_ContextOptionsSetTimeout(TFE_ContextOptions *options, int64_t milliseconds) {
  if (options) options->config.timeout_ms = milliseconds;
}

void TFC_ContextOptionsSetCpuDevices(TFE_ContextOptions *options, int count) {
  if (options) options->config.cpu_devices = count;
}

void TFC_ContextOptionsSetPrecision(TFE_ContextOptions *options, const char *precision, TF_Status *status) {
  report(status, precision_from_client(options ? &options->config : NULL, precision));
}

void TFC_ContextOptionsConfine(TFE_ContextOptions *options, const char *folder, TF_Status *status) {
  report(status, options ? confinement_set(&options->confinement, folder)
                         : fail(INVALID_ARGUMENT, "options is NULL"));
}

static Status *context_from_options(const TFE_ContextOptions *options, Context **context) {
  TRY(install_builtin_kernels());
  SCOPED(context_release_scoped) Context *made = NULL;
  TRY(context_new(&options->config, options->is_async, options->policy, &made));
  made->runtime.write_gradient = symbolic_gradient;
  TRY(confinement_copy(&made->runtime.confinement, &options->confinement));
  *context = TAKE(made);
  return OK;
}

TFE_Context *TFE_NewContext(const TFE_ContextOptions *opts, TF_Status *status) {
  Context *context = NULL;
  report(status, context_from_options(opts ? opts : &default_options, &context));
  return context;
}

void TFE_DeleteContext(TFE_Context *ctx) {
  if (!ctx) return;
  context_close(ctx);
  client_close(ctx);
  context_release(ctx);
}

bool context_is_given(const TFE_Context *ctx, TF_Status *status) {
  return report(status, ctx ? OK : fail(INVALID_ARGUMENT, "ctx is NULL"));
}

static Status *list_all_devices(Context *ctx, TF_DeviceList **list) {
  SCOPED(object_release_scoped) View *view = cluster_view(ctx);
  SCOPED(vec_free) VEC(Device *) all = {0};
  for (size_t task = 0; task <= (view ? view->links.count : 0); task++) {
    const DeviceSet *devices = task ? &view->links.items[task - 1]->devices : &ctx->runtime.devices;
    for (int i = 0; i < devices->count; i++) TRY_ALLOC(VEC_PUSH(&all, devices->devices[i]));
  }
  return device_list_export(&(DeviceSet){all.items, (int)all.count}, list);
}

TF_DeviceList *TFE_ContextListDevices(TFE_Context *ctx, TF_Status *status) {
  TF_DeviceList *list = NULL;
  if (context_is_given(ctx, status)) report(status, list_all_devices(ctx, &list));
  return list;
}

void TFE_SetLogicalCpuDevices(TFE_Context *ctx, int num_cpus, const char *prefix, TF_Status *status) {
  if (context_is_given(ctx, status))
    report(status, context_add_cpus(ctx, prefix && *prefix ? prefix : LOCAL_TASK, num_cpus));
}

void TFE_HostAddressSpace(TFE_Context *ctx, TF_Buffer *buf) {
  if (!ctx) return;
  SCOPED(builder_free) StrBuilder text = {0};
  DeviceSpec task = ctx->runtime.devices.devices[0]->name->spec;
  task.type.size = 0;
  device_spec_format(&task, &text);
  status_free(buffer_fill(buf, &text));
}

uint64_t TFE_GetContextId(TFE_Context *ctx) {
  SCOPED(object_release_scoped) View *view = ctx ? cluster_view(ctx) : NULL;
  return view ? view->context_id : 0;
}

void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context *ctx,
                                                    TFE_ContextDevicePlacementPolicy policy) {
  if (ctx) status_free(context_choose(ctx, context_choice(ctx).executor, (CopyPolicy)policy));
}

TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context *ctx) {
  return (TFE_ContextDevicePlacementPolicy)(ctx ? context_choice(ctx).policy : default_options.policy);
}

void TFE_ContextSetSoftDevicePlacement(TFE_Context *ctx, unsigned char enable, TF_Status *status) {
  if (context_is_given(ctx, status)) ctx->soft_placement = enable;
}

void TFE_ContextSetLogDevicePlacement(TFE_Context *ctx, unsigned char enable, TF_Status *status) {
  if (context_is_given(ctx, status)) ctx->logs_placement = enable;
}

void TFE_ContextClearCaches(TFE_Context *ctx) {
  if (!ctx) return;
  status_free(executor_wait(context_choice(ctx).executor));
  context_clear_caches(ctx);
}

void TFE_ContextStartStep(TFE_Context *ctx) {
  if (ctx) context_start_step(ctx);
}

void TFE_ContextEndStep(TFE_Context *ctx) {
  if (ctx) context_end_step(ctx);
}

void TFE_GetExecutedOpNames(TFE_Context *ctx, TF_Buffer *buf, TF_Status *status) {
  SCOPED(builder_free) StrBuilder none = {0};
  if (context_is_given(ctx, status)) report(status, buffer_fill(buf, &none));
}

void TFE_AbortCollectiveOps(TFE_Context *ctx, TF_Status *status) {
  if (ctx && status && status->error) collectives_abort(ctx->runtime.collectives, status_copy(status->error));
}

void TFC_SetMemoryLimit(size_t bytes) { mem_set_limit(bytes); }
void TFC_SetInterruptCheck(bool (*check)(void *arg), void *arg) { stop_on_interrupt(check, arg); }
