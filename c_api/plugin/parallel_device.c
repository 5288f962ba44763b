// A custom device that runs each op on several devices at once.
#include "plugin/parallel_device.h"

enum { MAX_COMPONENTS = 256 };

typedef struct Component {
  const DeviceName *name;
  Executor *executor;  // For its thread.
} Component;

typedef struct ParallelDevice {
  CustomDevice device;
  Executor *synchronous;  // What those threads run their ops with.
  Mutex ordering;  // All components must get the ops of several callers in one order, or collectives hang.
  int count;
  Component components[];
} ParallelDevice;

typedef struct ParallelTensor {
  CustomTensor custom;
  VEC(Handle *) parts;
} ParallelTensor;

static void destroy_tensor(Object *object) {
  ParallelTensor *tensor = (ParallelTensor *)object;
  VEC_EACH (part, &tensor->parts) handle_release(*part);
  vec_free(&tensor->parts);
  custom_tensor_destroy(object);
}

static const ObjectType tensor_type = {"parallel tensor", sizeof(ParallelTensor), destroy_tensor};

static ParallelTensor *parallel_tensor_of(const Handle *handle) {
  return handle->elsewhere && handle->elsewhere->object.type == &tensor_type
             ? (ParallelTensor *)handle->elsewhere
             : NULL;
}

static Status *await_shape(Elsewhere *elsewhere, Shape *shape) {
  const ParallelTensor *tensor = (ParallelTensor *)elsewhere;
  TRY(handle_shape(tensor->parts.items[0], shape));
  VEC_EACH (part, &tensor->parts) {
    Shape other;
    TRY(handle_shape(*part, &other));
    REQUIRE_OR(UNIMPLEMENTED, shape_equal(shape, &other),
               "The components of a parallel tensor have different shapes, %s and %s", SHAPE_TEXT(shape),
               SHAPE_TEXT(&other));
  }
  return OK;
}

static Status *summarize(CustomTensor *custom, StrBuilder *text) {
  const ParallelDevice *device = (ParallelDevice *)custom->device;
  for (int i = 0; i < device->count; i++) {
    const DeviceName *name = device->components[i].name;
    builder_format(text, "%s\"%s:%d\": ", i ? ", " : "{", name->type, name->spec.index);
    TRY(handle_summarize(((ParallelTensor *)custom)->parts.items[i], text));
  }
  builder_add_char(text, '}');
  return OK;
}

// Shares every `stride`th handle.
static Status *join(ParallelDevice *device, Handle *const *parts, int stride, Handle **joined) {
  SCOPED(object_release_scoped) ParallelTensor *tensor = object_new(&tensor_type);
  TRY_ALLOC(tensor && VEC_RESERVE(&tensor->parts, (size_t)device->count));
  DType dtype = parts[0]->tensor.dtype;
  for (int64_t i = 0; i < device->count; i++) {
    Handle *part = parts[i * stride];
    REQUIRE(part->tensor.dtype == dtype,
            "The components of a parallel tensor must have one type, but are %s and %s", dtype_name(dtype),
            dtype_name(part->tensor.dtype));
    tensor->parts.items[tensor->parts.count++] = handle_share(part);
  }
  tensor->custom.elsewhere.await_shape = await_shape;
  tensor->custom.summarize = summarize;
  tensor->custom.likeness = parts[0];
  return custom_handle_new(&device->device, dtype, &tensor->custom, joined);
}

// One op, on all components.
typedef struct ParallelCall {
  ParallelDevice *device;
  const EagerOp *op;
  const Inputs *inputs;
  CancellationManager *cancellation;
  int max_results;
  Handle **results;                  // `max_results` for each component.
  const struct ParallelCall *outer;  // The one whose component asked for this op, if any.

  Mutex mutex;  // Guards what follows.
  Condition changed;
  int unfinished, num_results;
  Status *error;
} ParallelCall;

typedef struct ComponentTask {
  Task task;
  ParallelCall *call;
  int index;
} ComponentTask;

static _Thread_local const ParallelCall *current_call;

static Status *run_component(const ParallelCall *call, int index, int *num_results) {
  const Inputs *given = call->inputs;
  SCOPED(mem_free_scoped) Handle **handles = NEW_ARRAY(Handle *, given->count);
  TRY_ALLOC(handles);
  for (int i = 0; i < given->count; i++) {
    const ParallelTensor *tensor = parallel_tensor_of(given->handles[i]);
    handles[i] = tensor && tensor->custom.device == &call->device->device ? tensor->parts.items[index]
                                                                          : given->handles[i];
  }
  EagerOp op = *call->op;
  op.device = call->device->components[index].name;
  op.cancellation = call->cancellation;
  Context *context = op.context;
  TRY(context_choose(context, call->device->synchronous, COPY_SILENTLY));
  Status *status = eager_execute(&op, &(Inputs){handles, given->groups, given->count, given->num_groups},
                                 call->results + (int64_t)index * call->max_results, num_results);
  status_free(context_choose(context, context->defaults.executor, context->defaults.policy));
  return status;
}

// Keeps the first error, unless that only reports the cancellation which a later one has caused.
static void note_error(ParallelCall *call, Status *error) {
  mutex_lock(&call->mutex);
  if (!call->error || (call->error->code == CANCELLED && error->code != CANCELLED)) SWAP(call->error, error);
  mutex_unlock(&call->mutex);
  status_free(error);
  manager_cancel(call->cancellation);
}

static Status *finish_component(Task *base, const Status *earlier) {
  const ComponentTask *task = (ComponentTask *)base;
  ParallelCall *call = task->call;
  int count = call->max_results;
  current_call = call;
  Status *status = run_component(call, task->index, &count);
  current_call = NULL;
  if (status) {
    memset(call->results + (int64_t)task->index * call->max_results, 0,
           (size_t)call->max_results * sizeof(Handle *));
    note_error(call, status);
  }
  LOCK(&call->mutex);
  if (!status) call->num_results = MIN(call->num_results, count);
  call->unfinished--;
  condition_broadcast(&call->changed);
  return OK;
}

static void start_components(ParallelCall *call, ComponentTask *tasks) {
  ParallelDevice *device = call->device;
  LOCK(&device->ordering);
  for (int i = 0; i < device->count; i++) {
    tasks[i] = (ComponentTask){{.finish = finish_component}, call, i};
    Status *status = executor_add(device->components[i].executor, &tasks[i].task);
    if (!status) continue;
    note_error(call, status);
    LOCK(&call->mutex);
    call->unfinished--;
  }
}

static bool has_ended(void *call) { return !((ParallelCall *)call)->unfinished; }

static void await_components(ParallelCall *call) {
  CancellationManager *callers = call->op->cancellation;
  Stop stop = {callers ? &callers->cancellation : NULL, NO_DEADLINE};
  mutex_lock(&call->mutex);
  Status *stopped = stop_wait(&stop, &call->mutex, &call->changed, has_ended, call);
  mutex_unlock(&call->mutex);
  if (stopped) note_error(call, stopped);
  LOCK(&call->mutex);
  while (!has_ended(call)) condition_wait(&call->changed, &call->mutex, NO_DEADLINE);
}

static void parallel_call_free(ParallelCall *call) {
  for (int64_t i = 0; call->results && i < (int64_t)call->max_results * call->device->count; i++)
    handle_release(call->results[i]);
  mem_free(call->results);
  if (call->cancellation) manager_release(call->cancellation);
}

static Status *execute(CustomDevice *base, const EagerOp *op, const Inputs *inputs, Handle **results,
                       int *count) {
  ParallelDevice *device = (ParallelDevice *)base;
  for (const ParallelCall *outer = current_call; outer; outer = outer->outer)
    REQUIRE_OR(FAILED_PRECONDITION, outer->device != device,
               "A component of %s runs %s on that device again, and would wait for itself", base->name->text,
               op->def->name);
  int max_results = MAX(*count, 0);
  SCOPED(parallel_call_free)
  ParallelCall call = {.device = device,
                       .op = op,
                       .inputs = inputs,
                       .cancellation = manager_new(),
                       .max_results = max_results,
                       .results = NEW_ARRAY(Handle *, (int64_t)max_results * device->count),
                       .outer = current_call,
                       .unfinished = device->count,
                       .num_results = max_results};
  SCOPED(mem_free_scoped) ComponentTask *tasks = NEW_ARRAY(ComponentTask, device->count);
  TRY_ALLOC(call.cancellation && call.results && tasks);
  start_components(&call, tasks);
  await_components(&call);
  TRY(call.error);
  for (int i = 0; i < call.num_results; i++) {
    Status *status = join(device, call.results + i, max_results, &results[i]);
    for (int made = 0; status && made < i; made++) handle_release(TAKE(results[made]));
    TRY(status);
  }
  *count = call.num_results;
  return OK;
}

static Status *copy_in(CustomDevice *device, Handle *handle, Handle **copy) {
  return eager_identity(device->context, handle, device->name, copy);
}

static Status *copy_out(CustomDevice *device, Handle *handle, const char *target, Handle **copy) {
  return fail(UNIMPLEMENTED,
              "A tensor on the parallel device %s has a value for each component. Unpack it first",
              device->name->text);
}

static Status *refuse_packing(CustomDevice *device, Handle *const *handles, int count, Handle **packed) {
  return fail(UNIMPLEMENTED, "Tensors on the parallel device %s cannot be packed again", device->name->text);
}

static void close_device(CustomDevice *base) {
  ParallelDevice *device = (ParallelDevice *)base;
  for (int i = 0; i < device->count; i++) executor_release(TAKE(device->components[i].executor));
  executor_release(TAKE(device->synchronous));
}

static const CustomDeviceType parallel_type = {.execute = execute,
                                               .copy_in = copy_in,
                                               .copy_out = copy_out,
                                               .pack = refuse_packing,
                                               .close = close_device};

static Status *find_component(Context *context, const char *name, const DeviceName **found) {
  DeviceSpec spec;
  REQUIRE(name && *name && device_spec_parse(str_of(name), &spec), "Malformed device specification '%s'",
          name ? name : "");
  const CustomDevice *custom = custom_device_find(context, name);
  const Device *local = device_set_find(&context->runtime.devices, &spec);
  if (custom || local) return *found = custom ? custom->name : local->name, OK;
  // Another task's device shows at the first op whether it exists.
  REQUIRE(context->remote && spec.job.size, "%s unknown device.", name);
  return device_name_intern(str_of(name), found);
}

static Status *add_components(Context *context, ParallelDevice *device, const char *const *names) {
  TRY_ALLOC(device->synchronous = executor_new(false, 0));
  for (int i = 0; i < device->count; i++) {
    TRY(find_component(context, names[i], &device->components[i].name));
    TRY_ALLOC(device->components[i].executor = executor_new(true, 0));
    for (int other = 0; other < i; other++)
      REQUIRE(device->components[other].name != device->components[i].name, "The component %s is given twice",
              names[i]);
  }
  return OK;
}

Status *parallel_device_add(Context *context, const char *name, const char *const *components, int count) {
  REQUIRE(components && count > 0 && count <= MAX_COMPONENTS, "A parallel device has from 1 to %d components",
          MAX_COMPONENTS);
  SCOPED(mem_free_scoped)
  ParallelDevice *device = mem_zeroed(1, sizeof *device + (size_t)count * sizeof(Component));
  TRY_ALLOC(device);
  device->device.type = &parallel_type;
  device->count = count;
  Status *status = add_components(context, device, components);
  if (status) {
    close_device(&device->device);
    return status;
  }
  return custom_device_add(context, name, &TAKE(device)->device);
}

Status *parallel_pack(Context *context, const char *name, Handle *const *handles, int count,
                      Handle **packed) {
  ParallelDevice *device = (ParallelDevice *)custom_device_find(context, name);
  REQUIRE(device && device->device.type == &parallel_type, "%s is not a parallel device", name);
  REQUIRE(count == device->count, "%s has %d components, but is given %d tensors", name, device->count,
          count);
  Handle *parts[MAX_COMPONENTS] = {0};
  Status *status = OK;
  for (int i = 0; !status && i < count; i++)
    status = eager_identity(context, handles[i], device->components[i].name, &parts[i]);
  if (!status) status = join(device, parts, 1, packed);
  for (int i = 0; i < count; i++) handle_release(parts[i]);
  return status;
}

Status *parallel_unpack(Handle *handle, Handle **handles, int count) {
  const ParallelTensor *tensor = parallel_tensor_of(handle);
  REQUIRE(tensor, "The tensor is not on a parallel device");
  REQUIRE((size_t)count == tensor->parts.count, "The tensor has %zu components, but there is room for %d",
          tensor->parts.count, count);
  for (int i = 0; i < count; i++) handles[i] = handle_share(tensor->parts.items[i]);
  return OK;
}
