#include "plugin/parallel_device.h"

enum { MAX_COMPONENTS = 256 };

typedef struct Component {
  const DeviceName *name;
  Executor *executor;  // For its thread.
} Component;

typedef struct ParallelDevice {
  CustomDevice device;
  Executor *at_once;  // What those threads run their ops with.
  Mutex ordering;     // All components must get the ops of several callers in one order, or collectives hang.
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
typedef struct Round {
  ParallelDevice *device;
  const EagerOp *op;
  const Inputs *inputs;
  CancellationManager *cancellation;
  int room;
  Handle **results;           // `room` for each component.
  const struct Round *outer;  // The one whose component asked for this op, if any.

  Mutex mutex;  // Guards what follows.
  Condition changed;
  int unfinished, num_results;
  Status *error;
} Round;

typedef struct Share {
  Task task;
  Round *round;
  int index;
} Share;

static _Thread_local const Round *served_round;

static Status *run_share(const Round *round, int index, int *num_results) {
  const Inputs *given = round->inputs;
  SCOPED(mem_free_scoped) Handle **handles = NEW_ARRAY(Handle *, given->count);
  TRY_ALLOC(handles);
  for (int i = 0; i < given->count; i++) {
    const ParallelTensor *tensor = parallel_tensor_of(given->handles[i]);
    handles[i] = tensor && tensor->custom.device == &round->device->device ? tensor->parts.items[index]
                                                                           : given->handles[i];
  }
  EagerOp op = *round->op;
  op.device = round->device->components[index].name;
  op.cancellation = round->cancellation;
  Context *context = op.context;
  TRY(context_choose(context, round->device->at_once, COPY_SILENTLY));
  Status *status = eager_execute(&op, &(Inputs){handles, given->groups, given->count, given->num_groups},
                                 round->results + (int64_t)index * round->room, num_results);
  status_free(context_choose(context, context->defaults.executor, context->defaults.policy));
  return status;
}

// Keeps the first error, unless that only reports the cancellation which a later one has caused.
static void note_error(Round *round, Status *error) {
  mutex_lock(&round->mutex);
  if (!round->error || (round->error->code == CANCELLED && error->code != CANCELLED))
    SWAP(round->error, error);
  mutex_unlock(&round->mutex);
  status_free(error);
  manager_cancel(round->cancellation);
}

static Status *finish_share(Task *task, const Status *earlier) {
  const Share *share = (Share *)task;
  Round *round = share->round;
  int count = round->room;
  served_round = round;
  Status *status = run_share(round, share->index, &count);
  served_round = NULL;
  if (status) {
    memset(round->results + (int64_t)share->index * round->room, 0, (size_t)round->room * sizeof(Handle *));
    note_error(round, status);
  }
  LOCK(&round->mutex);
  if (!status) round->num_results = MIN(round->num_results, count);
  round->unfinished--;
  condition_broadcast(&round->changed);
  return OK;
}

static void start_shares(Round *round, Share *shares) {
  ParallelDevice *device = round->device;
  LOCK(&device->ordering);
  for (int i = 0; i < device->count; i++) {
    shares[i] = (Share){{.finish = finish_share}, round, i};
    Status *status = executor_add(device->components[i].executor, &shares[i].task);
    if (!status) continue;
    note_error(round, status);
    LOCK(&round->mutex);
    round->unfinished--;
  }
}

static bool has_ended(void *round) { return !((Round *)round)->unfinished; }

static void await_shares(Round *round) {
  CancellationManager *callers = round->op->cancellation;
  Stop stop = {callers ? &callers->cancellation : NULL, NO_DEADLINE};
  mutex_lock(&round->mutex);
  Status *stopped = stop_wait(&stop, &round->mutex, &round->changed, has_ended, round);
  mutex_unlock(&round->mutex);
  if (stopped) note_error(round, stopped);
  LOCK(&round->mutex);
  while (!has_ended(round)) condition_wait(&round->changed, &round->mutex, NO_DEADLINE);
}

static void round_free(Round *round) {
  for (int64_t i = 0; round->results && i < (int64_t)round->room * round->device->count; i++)
    handle_release(round->results[i]);
  mem_free(round->results);
  if (round->cancellation) manager_release(round->cancellation);
}

static Status *execute(CustomDevice *base, const EagerOp *op, const Inputs *inputs, Handle **results,
                       int *count) {
  ParallelDevice *device = (ParallelDevice *)base;
  for (const Round *outer = served_round; outer; outer = outer->outer)
    REQUIRE_OR(FAILED_PRECONDITION, outer->device != device,
               "A component of %s runs %s on that device again, and would wait for itself", base->name->text,
               op->def->name);
  int room = MAX(*count, 0);
  SCOPED(round_free)
  Round round = {device,
                 op,
                 inputs,
                 manager_new(),
                 room,
                 NEW_ARRAY(Handle *, (int64_t)room * device->count),
                 .outer = served_round,
                 .unfinished = device->count,
                 .num_results = room};
  SCOPED(mem_free_scoped) Share *shares = NEW_ARRAY(Share, device->count);
  TRY_ALLOC(round.cancellation && round.results && shares);
  start_shares(&round, shares);
  await_shares(&round);
  TRY(round.error);
  for (int i = 0; i < round.num_results; i++) {
    Status *status = join(device, round.results + i, room, &results[i]);
    while (status && i--) handle_release(TAKE(results[i]));
    TRY(status);
  }
  *count = round.num_results;
  return OK;
}

static Status *identity_on(Context *context, const DeviceName *device, Handle *handle, Handle **copy) {
  SCOPED(eager_op_free) EagerOp identity = {0};
  TRY(eager_op_init(&identity, context, "Identity"));
  identity.device = device;
  return eager_execute(&identity, &(Inputs){&handle, &(int){SINGLE_INPUT}, 1, 1}, copy, &(int){1});
}

static Status *copy_in(CustomDevice *device, Handle *handle, Handle **copy) {
  return identity_on(device->context, device->name, handle, copy);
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
  executor_release(TAKE(device->at_once));
}

static const CustomDeviceType parallel_type = {execute, copy_in, copy_out, refuse_packing,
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
  TRY_ALLOC(device->at_once = executor_new(false, 0));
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
  if (status) return close_device(&device->device), status;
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
    status = identity_on(context, device->components[i].name, handles[i], &parts[i]);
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
