#include "runtime/eager/custom_device.h"

#include "base/number.h"
#include "base/stack.h"

// A device that forwards an op to itself would otherwise use up the stack.
enum { MAX_DEVICE_DEPTH = 32 };

static _Thread_local int device_depth;

static CustomDevice *find_by_spec(const Context *context, const DeviceSpec *spec) {
  CustomDevice *found = NULL;
  for (CustomDevice *device = context->custom_devices; device && spec->type.size; device = device->next)
    if (device_spec_matches(spec, &device->name->spec)) found = device;
  // A partial name such as "/device:CPU:0" means a real device if there is one.
  return found && !device_set_find(&context->runtime.devices, spec) ? found : NULL;
}

CustomDevice *custom_device_find(const Context *context, const char *name) {
  DeviceSpec spec;
  return context->custom_devices && device_spec_parse(str_of(name), &spec) ? find_by_spec(context, &spec)
                                                                           : NULL;
}

static Status *add(Context *context, const char *name, CustomDevice *device) {
  DeviceSpec spec;
  REQUIRE(device_spec_parse(str_of(name), &spec) && spec.job.size && spec.type.size && spec.replica >= 0 &&
              spec.task >= 0 && spec.index >= 0,
          "%s could not be parsed as a device name. Use the full "
          "/job:<name>/replica:<replica>/task:<task>/device:<type>:<device_num> format.",
          name);
  TRY(device_name_intern(str_of(name), &device->name));
  device->context = context;
  device->users = 1;
  LOCK(&context->mutex);
  TRY(status_copy(context->runtime.closing.reason));
  REQUIRE_OR(ALREADY_EXISTS, !device_set_find(&context->runtime.devices, &spec),
             "%s already registered as a physical device.", name);
  REQUIRE_OR(ALREADY_EXISTS, !find_by_spec(context, &spec), "%s already registered as a custom device.",
             name);
  device->next = context->custom_devices;
  context->custom_devices = device;
  return OK;
}

Status *custom_device_add(Context *context, const char *name, CustomDevice *device) {
  Status *status = add(context, name, device);
  if (!status) return OK;
  device->type->close(device);
  mem_free(device);
  return status;
}

static void drop_user(CustomDevice *device) {
  if (atomic_fetch_sub(&device->users, 1) == 1) device->type->close(device);
}

void custom_devices_close(Context *context) {
  // Taking the mutex waits for a device that is being added.
  mutex_lock(&context->mutex);
  CustomDevice *newest = context->custom_devices;
  mutex_unlock(&context->mutex);
  for (CustomDevice *device = newest; device; device = device->next) drop_user(device);
}

void custom_devices_free(Context *context) {
  for (CustomDevice *device = context->custom_devices, *next; device; device = next) {
    next = device->next;
    mem_free(device);
  }
}

static Status *enter(CustomDevice *device) {
  TRY(status_copy(device->context->runtime.closing.reason));
  TRY(stack_check());
  REQUIRE_OR(RESOURCE_EXHAUSTED, device_depth < MAX_DEVICE_DEPTH,
             "Custom devices call each other past the limit of %d: does %s forward ops to itself?",
             MAX_DEVICE_DEPTH, device->name->text);
  for (int users = device->users;;) {
    REQUIRE_OR(CANCELLED, users, "The context has been deleted.");
    if (atomic_compare_exchange_weak(&device->users, &users, users + 1)) break;
  }
  device_depth++;
  return OK;
}

static Status *leave(CustomDevice *device, Status *status) {
  device_depth--;
  drop_user(device);
  return status;
}

static Status *copy_out(CustomDevice *device, Handle *handle, const char *target, Handle **copy) {
  TRY(enter(device));
  return leave(device, device->type->copy_out(device, handle, target, copy));
}

static Status *fetch(Elsewhere *elsewhere, Tensor *tensor) {
  CustomTensor *custom = (CustomTensor *)elsewhere;
  CustomDevice *device = custom->device;
  SCOPED(handle_release_scoped) Handle *twin = NULL, *copy = NULL;
  TRY(handle_new_elsewhere(custom->dtype, device->name, elsewhere, &twin));
  TRY(copy_out(device, twin, device->context->runtime.devices.devices[0]->name->text, &copy));
  TRY(enter(device));
  TRY(leave(device, handle_wait(copy)));
  REQUIRE_OR(INTERNAL, copy->tensor.dtype == custom->dtype, "%s copied a %s tensor as %s", device->name->text,
             dtype_name(custom->dtype), dtype_name(copy->tensor.dtype));
  tensor_share(tensor, &copy->tensor);
  return OK;
}

Status *custom_handle_new(CustomDevice *device, DType dtype, CustomTensor *tensor, Handle **handle) {
  tensor->elsewhere.fetch = fetch;
  tensor->device = device;
  tensor->dtype = dtype;
  context_share(device->context);
  return handle_new_elsewhere(dtype, device->name, &tensor->elsewhere, handle);
}

void custom_tensor_destroy(Object *object) {
  const CustomDevice *device = ((CustomTensor *)object)->device;
  if (device) context_release(device->context);
}

CustomTensor *custom_tensor_of(const Handle *handle) {
  return handle->elsewhere && handle->elsewhere->fetch == fetch ? (CustomTensor *)handle->elsewhere : NULL;
}

Status *handle_summarize(Handle *handle, StrBuilder *text) {
  enum { SHOWN = 10 };
  CustomTensor *custom = custom_tensor_of(handle);
  if (custom && custom->summarize) return custom->summarize(custom, text);
  TRY(handle_wait(handle));
  const Tensor *tensor = &handle->tensor;
  bool is_integer = dtype_in(tensor->dtype, SIGNED_TYPES), is_text = tensor->dtype == DT_STRING;
  if (!is_text && !dtype_in(tensor->dtype, REAL_TYPES | QUANTIZED_TYPES | TYPE(BOOL)))
    return builder_format(text, "<%s>", dtype_name(tensor->dtype)), OK;
  builder_add_char(text, '[');
  for (int64_t i = 0; i < MIN(tensor_count(tensor), SHOWN); i++) {
    if (i) builder_add_char(text, ' ');
    if (is_text)
      builder_format(text, "\"%.*s\"", STR_ARGS(tensor_str(tensor, i)));
    else if (is_integer)
      builder_format(text, "%jd", tensor_int(tensor, i));
    else
      builder_format_real(text, "%g", tensor_real(tensor, i));
  }
  builder_add_text(text, tensor_count(tensor) > SHOWN ? " ...]" : "]");
  return OK;
}

// The custom device that some of the op's inputs are on, or NULL.
static Status *device_of_inputs(const EagerOp *op, const Inputs *inputs, CustomDevice **home,
                                bool *has_resource) {
  for (int i = 0; i < inputs->count; i++) {
    const CustomTensor *custom = custom_tensor_of(inputs->handles[i]);
    if (!custom) continue;
    REQUIRE(!*home || *home == custom->device,
            "Operation %s has one input in custom device %s and at least one input in a different custom "
            "device %s",
            op->def->name, (*home)->name->text, custom->device->name->text);
    *home = custom->device;
    *has_resource |= custom->dtype == DT_RESOURCE;
  }
  return OK;
}

static Status *execute_on_copies(const EagerOp *op, const Inputs *inputs, Handle **results, int *count) {
  SCOPED(mem_free_scoped) Handle **copies = NEW_ARRAY(Handle *, inputs->count);
  TRY_ALLOC(copies);
  const DeviceName *target = op->device ? op->device : op->context->runtime.devices.devices[0]->name;
  Device *local = device_set_find(&op->context->runtime.devices, &target->spec);
  Status *status = OK;
  for (int i = 0; !status && i < inputs->count; i++) {
    const CustomTensor *custom = custom_tensor_of(inputs->handles[i]);
    if (custom)
      status = copy_out(custom->device, inputs->handles[i], (local ? local->name : target)->text, &copies[i]);
    else
      copies[i] = handle_share(inputs->handles[i]);
  }
  if (!status)
    status = eager_execute(op, &(Inputs){copies, inputs->groups, inputs->count, inputs->num_groups}, results,
                           count);
  for (int i = 0; i < inputs->count; i++) handle_release(copies[i]);
  return status;
}

Status *custom_execute(const EagerOp *op, const Inputs *inputs, Handle **results, int *count, bool *is_done) {
  CustomDevice *asked = op->device ? find_by_spec(op->context, &op->device->spec) : NULL, *home = NULL;
  bool pins = asked || !op->device;
  TRY(device_of_inputs(op, inputs, &home, &pins));
  CustomDevice *device = asked ? asked : home;
  if (!device) return OK;
  if (!asked && device->type->choose) {
    TRY(enter(device));
    TRY(leave(device, device->type->choose(device, op, inputs, &pins)));
  }
  *is_done = true;
  TRY(enter(device));
  return leave(device, pins ? device->type->execute(device, op, inputs, results, count)
                            : execute_on_copies(op, inputs, results, count));
}

Status *custom_copy(Context *context, Handle *handle, const char *target, Handle **copy) {
  CustomDevice *device = custom_device_find(context, target);
  const CustomTensor *custom = custom_tensor_of(handle);
  if (!device) return custom ? copy_out(custom->device, handle, target, copy) : OK;
  TRY(enter(device));
  return leave(device, device->type->copy_in(device, handle, copy));
}

Status *custom_pack(Handle *const *handles, int count, Handle **packed) {
  for (int i = 0; i < count; i++) {
    const CustomTensor *custom = custom_tensor_of(handles[i]);
    if (!custom) continue;
    CustomDevice *device = custom->device;
    TRY(enter(device));
    return leave(device, device->type->pack(device, handles, count, packed));
  }
  return OK;
}
