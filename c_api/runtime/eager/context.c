#include "runtime/eager/context.h"

#include "core/device/step.h"

#include "runtime/eager/custom_device.h"
#include "runtime/eager/prepared.h"

typedef struct Addition {
  int64_t count;
  char name[];
} Addition;

Status *context_new(const Config *config, bool is_async, CopyPolicy policy, Context **context) {
  SCOPED(context_release_scoped) Context *made = NEW(Context);
  TRY_ALLOC(made);
  made->refs = 1;
  made->soft_placement = config->soft_placement;
  made->defaults.policy = policy;
  TRY_ALLOC(made->defaults.executor = executor_new(is_async, 0));
  TRY(library_new(&made->runtime.library));
  TRY(runtime_init(&made->runtime, config, made->runtime.library));
  *context = TAKE(made);
  return OK;
}

void context_clear_caches(Context *context) {
  mutex_lock(&context->mutex);
  Map prepared = context->prepared;
  context->prepared = (Map){0};
  mutex_unlock(&context->mutex);
  MAP_EACH (entry, &prepared) prepared_release(entry->value);
  map_free(&prepared);
  runtime_clear_caches(&context->runtime);
}

void context_release(Context *context) {
  if (!ref_release(&context->refs)) return;
  context_clear_caches(context);
  VEC_EACH (prepared, &context->collected) prepared_release(*prepared);
  vec_free(&context->collected);
  VEC_EACH (choice, &context->choices) executor_release(choice->executor);
  vec_free(&context->choices);
  executor_release(context->defaults.executor);
  object_release(context->remote);
  custom_devices_free(context);
  MAP_EACH (entry, &context->additions) mem_free(entry->value);
  map_free(&context->additions);
  runtime_free(&context->runtime);
  if (context->runtime.library) library_free(context->runtime.library);
  mem_free(context);
}

void context_close(Context *context) {
  cancellation_fire(&context->runtime.closing, fail(CANCELLED, "The context has been deleted."));
  status_free(executor_wait(context->defaults.executor));
  custom_devices_close(context);
  context_clear_caches(context);
  for (int i = 0; i < context->runtime.devices.count; i++)
    device_drop_resources(context->runtime.devices.devices[i], NULL);
}

void context_start_step(Context *context) { context->step_depth++; }

static void end_device_step(Context *context, Device *device) {
  SCOPED(object_release_scoped) DeviceStep *step = NULL;
  if (!succeeded(device_step(device, &step))) return;
  device_forget(device, &step->resource);
  // Ops of this step that are still pending may need its tensor arrays.
  if (!ref_is_unique(&step->resource.object.refs))
    status_free(executor_wait(context_choice(context).executor));
  step->has_ended = true;
}

void context_end_step(Context *context) {
  if (atomic_fetch_sub(&context->step_depth, 1) != 1) return;
  const DeviceSet *devices = &context->runtime.devices;
  for (int i = 0; i < devices->count; i++) end_device_step(context, devices->devices[i]);
}

Status *context_add_cpus(Context *context, const char *task, int count) {
  LOCK(&context->mutex);
  return device_set_grow(&context->runtime.devices, task, count);
}

// Unlike a thread's id, this is never used again.
static uint64_t thread_serial(void) {
  static atomic_ullong threads;
  static _Thread_local uint64_t serial;
  if (!serial) serial = ++threads;
  return serial;
}

static ThreadChoice *find_choice(const Context *context) {
  VEC_EACH (choice, &context->choices)
    if (choice->thread == thread_serial()) return choice;
  return NULL;
}

ThreadChoice context_choice(Context *context) {
  if (LIKELY(!context->has_choices)) return context->defaults;
  LOCK(&context->mutex);
  const ThreadChoice *choice = find_choice(context);
  return choice ? *choice : context->defaults;
}

Status *context_choose(Context *context, Executor *executor, CopyPolicy policy) {
  SCOPED(executor_release_scoped) Executor *other = executor_share(executor);
  LOCK(&context->mutex);
  ThreadChoice *choice = find_choice(context);
  if (!choice) {
    TRY_ALLOC(VEC_PUSH(&context->choices, (ThreadChoice){thread_serial()}));
    choice = &VEC_LAST(&context->choices);
  }
  SWAP(choice->executor, other);
  choice->policy = policy;
  if (executor == context->defaults.executor && policy == context->defaults.policy) {
    executor_release(choice->executor);
    *choice = VEC_POP(&context->choices);
  }
  context->has_choices = context->choices.count > 0;
  return OK;
}

Status *context_add_function(Context *context, Function *function) {
  Str name = str_of(function_name(function));
  SCOPED(mem_free_scoped) Addition *made = mem_zeroed(1, sizeof *made + name.size);
  LOCK(&context->mutex);
  TRY_ALLOC(made && map_reserve(&context->additions, context->additions.count + 1));
  TRY(library_add(context->runtime.library, function));
  Addition *addition = map_get(&context->additions, name);
  if (!addition) {
    addition = TAKE(made);
    TRY_ALLOC(map_put(&context->additions, (Str){memcpy(addition->name, name.data, name.size), name.size},
                      addition));
  }
  addition->count++;
  return OK;
}

static Status *remove_function(Context *context, const char *name) {
  SCOPED(evicted_release) Evicted evicted = {0};
  LOCK(&context->mutex);
  Addition *addition = map_get(&context->additions, str_of(name));
  REQUIRE(addition, "Tried to remove non-existent function '%s'.", name);
  if (--addition->count) return OK;
  mem_free(map_remove(&context->additions, str_of(name)));
  prepared_evict_users(&context->prepared, name, &evicted);
  runtime_forget_function(&context->runtime, name);
  return library_remove(context->runtime.library, str_of(name));
}

Status *context_remove_function(Context *context, const char *name) {
  // Calls that are still pending need the function.
  status_free(executor_wait(context_choice(context).executor));
  return remove_function(context, name);
}

void context_forget_calls(Context *context, const char *function) {
  SCOPED(evicted_release) Evicted evicted = {0};
  LOCK(&context->mutex);
  prepared_evict_calls(&context->prepared, function, &evicted);
}

void context_end_hold(Context *context, const Function *function) {
  if (!library_end_hold(context->runtime.library, function)) return;
  runtime_forget_function(&context->runtime, function_name(function));
  const RemoteHook *remote = context->remote;
  if (remote && !context->runtime.closing.reason) remote->forget_function(context, function_name(function));
}
