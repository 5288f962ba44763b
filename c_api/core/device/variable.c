#include "core/device/variable.h"

static void destroy_variable(Object *object) {
  tensor_release(&((Variable *)object)->value);
  resource_destroy(object);
}

const ObjectType variable_type = {"variable", sizeof(Variable), destroy_variable};

static Status *declare(void *variable, void *attrs) {
  ((Variable *)variable)->declared_shape = *attr_shape(attrs, "shape");
  return OK;
}

Status *variable_find(Device *device, const Attrs *attrs, const char *node_name, Variable **variable) {
  Str name = attr_str(attrs, "shared_name");
  return device_resource(device, attr_str(attrs, "container"), name.size ? name : str_of(node_name),
                         &variable_type, declare, (void *)attrs, variable);
}

static Status *check_value(const Variable *variable, DType dtype) {
  REQUIRE_OR(FAILED_PRECONDITION, variable->value.buffer,
             "Could not find variable %s. It was never initialized, or has been deleted. Attempting to use "
             "uninitialized value %s",
             variable->resource.name, variable->resource.name);
  REQUIRE(!dtype || dtype == variable->value.dtype,
          "Trying to use variable %s with wrong dtype. Expected %s got %s", variable->resource.name,
          dtype_name(dtype), dtype_name(variable->value.dtype));
  return OK;
}

Status *variable_read(Variable *variable, DType dtype, Tensor *value) {
  LOCK(&variable->mutex);
  TRY(check_value(variable, dtype));
  buffer_refill(variable->value.buffer);
  tensor_share(value, &variable->value);
  return OK;
}

uint64_t variable_snapshot(Variable *variable, Tensor *value) {
  LOCK(&variable->mutex);
  buffer_refill(variable->value.buffer);
  tensor_share(value, &variable->value);
  return variable->version;
}

Status *variable_assign(Variable *variable, const Tensor *value, bool same_shape) {
  SCOPED(tensor_release) Tensor kept = {0};
  TRY(tensor_keep(&kept, value));
  LOCK(&variable->mutex);
  if (variable->value.buffer) {
    TRY(check_value(variable, value->dtype));
    REQUIRE(!same_shape || shape_equal(&variable->value.shape, &value->shape),
            "Trying to assign to variable %s with tensor with wrong shape. Expected %s got %s",
            variable->resource.name, SHAPE_TEXT(&variable->value.shape), SHAPE_TEXT(&value->shape));
  }
  variable->version++;
  SWAP(variable->value, kept);
  return OK;
}

bool variable_is_initialized(Variable *variable) {
  LOCK(&variable->mutex);
  return variable->value.buffer;
}

bool variable_clear(Variable *variable) {
  LOCK(&variable->mutex);
  bool had_value = variable->value.buffer;
  variable->version++;
  tensor_release(&variable->value);
  return had_value;
}

void variable_hollow(Variable *variable, Buffer *value) {
  enum { VARIABLE_AND_PLAN = 2 };
  LOCK(&variable->mutex);
  if (buffer_has(value, BUFFER_WEIGHED)) return;
  buffer_mark(value, BUFFER_WEIGHED);
  if (variable->value.buffer == value && value->refs == VARIABLE_AND_PLAN) buffer_hollow(value);
}

Status *update_begin(Update *update, const Tensor *const *handles, int count, DType dtype) {
  Variable *variables[MAX_UPDATED_VARIABLES];
  for (int i = 0; i < count; i++) TRY(tensor_variable(handles[i], &variables[i]));
  // Each is locked once, in order of address, so that two updates cannot deadlock.
  for (Variable *last = NULL, *next = NULL;; last = TAKE(next)) {
    for (int i = 0; i < count; i++)
      if ((uintptr_t)variables[i] > (uintptr_t)last && (!next || (uintptr_t)variables[i] < (uintptr_t)next))
        next = variables[i];
    if (!next) break;
    mutex_lock(&next->mutex);
    update->locked[update->num_locked++] = next;
    TRY(check_value(next, dtype));
    next->version++;
    buffer_refill(next->value.buffer);
    TRY(tensor_make_writable(&next->value));
    buffer_mark(next->value.buffer, BUFFER_KEPT);
  }
  for (int i = 0; i < count; i++) update->values[i] = &variables[i]->value;
  return OK;
}

void update_end(Update *update) {
  while (update->num_locked) mutex_unlock(&update->locked[--update->num_locked]->mutex);
}
