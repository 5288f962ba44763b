#include "runtime/runtime.h"

#include <stdlib.h>

#include "base/cpus.h"
#include "base/number.h"
#include "core/device/collectives.h"

typedef struct KeptKernel {
  Kernel *kernel;
  char path[];
} KeptKernel;

// As in stock, a value in the environment that is no positive number is ignored.
static int64_t default_threads(void) {
  const char *text = getenv("TF_NUM_INTRAOP_THREADS");
  int64_t threads = 0;
  return text && parse_int64(str_of(text), &threads) && threads > 0 ? threads : usable_cpu_count();
}

static Status *default_precision(Precision *precision) {
  const char *name = getenv("TFC_PRECISION");
  return status_prefix(precision_parse(name && *name ? name : "float32", precision), "TFC_PRECISION: ");
}

Status *runtime_init(Runtime *runtime, const Config *config, FunctionLibrary *library) {
  runtime->config = *config;
  int64_t threads = config->threads > 0 ? config->threads : default_threads();
  runtime->config.threads = (int)MIN(threads, MAX_THREADS);
  runtime->library = library;
  if (!config->precision) TRY(default_precision(&runtime->config.precision));
  TRY_ALLOC(runtime->collectives = collectives_new());
  return device_set_grow(&runtime->devices, LOCAL_TASK, MAX(config->cpu_devices, 1));
}

static void free_kept(KeptKernel *kept) {
  if (kept) kernel_release(kept->kernel);
  mem_free(kept);
}
DEFINE_SCOPED(KeptKernel, free_kept)

void runtime_clear_caches(Runtime *runtime) {
  LOCK(&runtime->mutex);
  MAP_EACH (entry, &runtime->kernels) free_kept(entry->value);
  map_free(&runtime->kernels);
  VEC_EACH (workspace, &runtime->idle_workspaces) workspace_free(*workspace);
  vec_free(&runtime->idle_workspaces);
}

void runtime_free(Runtime *runtime) {
  runtime_clear_caches(runtime);
  mailbox_free(&runtime->mailbox);
  object_release(TAKE(runtime->model_source));
  weight_store_free(&runtime->weights);
  device_set_free(&runtime->devices);
  collectives_free(TAKE(runtime->collectives));
  cancellation_reset(&runtime->closing);
  confinement_free(&runtime->confinement);
}

static bool free_if_under(void *value, const void *name) {
  Str path = str_of(((KeptKernel *)value)->path);
  bool is_under = str_consume(&path, name) && str_starts_with(path, "/");
  if (is_under) free_kept(value);
  return is_under;
}

void runtime_forget_function(Runtime *runtime, const char *name) {
  LOCK(&runtime->mutex);
  map_remove_if(&runtime->kernels, free_if_under, name);
}

Status *runtime_device(const Runtime *runtime, const char *name, bool soft, Device **device) {
  *device = runtime->devices.devices[0];
  if (!name || !*name) return OK;
  DeviceSpec spec;
  REQUIRE(device_spec_parse(str_of(name), &spec), "Malformed device specification '%s'", name);
  Device *found = device_set_find(&runtime->devices, &spec);
  REQUIRE(found || soft,
          "Could not satisfy device specification '%s': there are %d CPU devices, and soft placement is off",
          name, runtime->devices.count);
  if (found) *device = found;
  return OK;
}

Status *runtime_refuse_if_int8(const Runtime *runtime, const char *action) {
  REQUIRE_OR(FAILED_PRECONDITION, runtime->config.precision != PRECISION_INT8,
             "%s needs precision float32, since int8 is for inference alone", action);
  return OK;
}

Status *runtime_check_op(const Runtime *runtime, const OpKernel *op) {
  if (runtime->config.precision != PRECISION_INT8 || op->flags & OP_ADDED) return OK;
  Str name = str_of(op->name);
  str_consume(&name, "Resource");
  str_consume(&name, "Sparse");
  bool is_refused = str_starts_with(name, "Apply") || str_is(name, "SaveV2");
  return is_refused ? runtime_refuse_if_int8(runtime, op->name) : OK;
}

Status *runtime_kernel(Runtime *runtime, const char *path, const OpKernel *op, const char *name,
                       const Attrs *attrs, Device *device, Kernel **kernel) {
  TRY(runtime_check_op(runtime, op));
  if (!op->state_size) return kernel_new(op, name, attrs, device, kernel);
  LOCK(&runtime->mutex);
  KeptKernel *kept = map_get(&runtime->kernels, str_of(path));
  if (!kept || kept->kernel->op != op || kept->kernel->device != device ||
      !attrs_equal(&kept->kernel->attrs, attrs)) {
    size_t size = strlen(path) + 1;
    SCOPED(free_kept_scoped) KeptKernel *made = mem_zeroed(1, sizeof *made + size);
    TRY_ALLOC(made);
    memcpy(made->path, path, size);
    TRY(kernel_new(op, name, attrs, device, &made->kernel));
    TRY_ALLOC(map_put(&runtime->kernels, str_of(made->path), made));
    SWAP(kept, made);
  }
  ref_acquire(&kept->kernel->refs);
  *kernel = kept->kernel;
  return OK;
}

static Workspace *idle_workspace(Runtime *runtime) {
  LOCK(&runtime->mutex);
  return runtime->idle_workspaces.count ? VEC_POP(&runtime->idle_workspaces) : workspace_new();
}

static Status *take_workspace(Run *run) {
  run->state.workspace = idle_workspace(run->runtime);
  TRY_ALLOC(run->state.workspace);
  workspace_begin(run->state.workspace);
  return OK;
}

Status *run_begin(Run *run, Runtime *runtime, int64_t timeout_ms, const Stop *outer) {
  *run =
      (Run){{runtime->config.threads, &run->stop, NULL, ++runtime->steps, runtime->collectives,
             .runtime = runtime, .functions = &function_caller, .confinement = runtime_confinement(runtime),
             .forbids_spinning = runtime->config.forbids_spinning},
            runtime,
            {&runtime->closing, deadline_after_ms(timeout_ms > 0 ? timeout_ms : runtime->config.timeout_ms),
             outer}};
  TRY(stop_check(&run->stop));
  return take_workspace(run);
}

Status *run_branch_off(Run *run, const Run *whole, Cancellation *failure, int parts) {
  *run = *whole;
  run->stop = (Stop){failure, NO_DEADLINE, &whole->stop};
  run->state.stop = &run->stop;
  run->state.threads = MAX(1, whole->state.threads / parts);
  return take_workspace(run);
}

void run_end(Run *run) {
  Workspace *workspace = TAKE(run->state.workspace);
  if (!workspace) return;
  workspace_end(workspace);
  LOCK(&run->runtime->mutex);
  if (!VEC_PUSH(&run->runtime->idle_workspaces, workspace)) workspace_free(workspace);
}
