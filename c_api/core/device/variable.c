#include "core/device/variable.h"

static void destroy_variable(Object *object) {
  tensor_release(&((Variable *)object)->value);
  object_release(((Variable *)object)->frozen);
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

static bool has_value(const Variable *variable) { return variable->value.buffer || variable->frozen; }

static Status *check_value(const Variable *variable, DType dtype) {
  REQUIRE_OR(FAILED_PRECONDITION, has_value(variable),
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
  if (variable->frozen) return weight_read(variable->frozen, 1, value);
  tensor_share(value, &variable->value);
  return OK;
}

Status *variable_freeze(Variable *variable, int64_t most_small, Tensor *small, Weight **weight,
                        uint64_t *version) {
  LOCK(&variable->mutex);
  Tensor *value = &variable->value;
  if (value->buffer && dtype_is_plain(value->dtype) && tensor_count(value) > most_small) {
    TRY(weight_new(value, &variable->frozen));
    tensor_release(value);
  }
  *version = variable->version;
  *weight = object_share(variable->frozen);
  tensor_share(small, value);
  return OK;
}

bool variable_describe(Variable *variable, DType *dtype, Shape *shape) {
  LOCK(&variable->mutex);
  *dtype = variable->value.dtype;
  *shape = variable->value.shape;
  return has_value(variable);
}

Status *variable_assign(Variable *variable, const Tensor *value, bool same_shape) {
  SCOPED(tensor_release) Tensor kept = {0};
  TRY(tensor_keep(&kept, value));
  LOCK(&variable->mutex);
  if (has_value(variable)) {
    TRY(check_value(variable, value->dtype));
    REQUIRE(!same_shape || shape_equal(&variable->value.shape, &value->shape),
            "Trying to assign to variable %s with tensor with wrong shape. Expected %s got %s",
            variable->resource.name, SHAPE_TEXT(&variable->value.shape), SHAPE_TEXT(&value->shape));
  }
  variable->version++;
  SWAP(variable->value, kept);
  object_release(TAKE(variable->frozen));
  return OK;
}

bool variable_adopt(Variable *variable, Weight *weight) {
  LOCK(&variable->mutex);
  if (has_value(variable) || !shape_equal(&variable->declared_shape, &weight->shape)) return false;
  variable->version++;
  variable->value = (Tensor){weight->dtype, .shape = weight->shape};
  variable->frozen = object_share(weight);
  return true;
}

bool variable_is_initialized(Variable *variable) {
  LOCK(&variable->mutex);
  return has_value(variable);
}

bool variable_clear(Variable *variable) {
  LOCK(&variable->mutex);
  bool had_value = has_value(variable);
  variable->version++;
  tensor_release(&variable->value);
  object_release(TAKE(variable->frozen));
  return had_value;
}

static Status *thaw(Variable *variable) {
  if (LIKELY(!variable->frozen)) return OK;
  TRY(weight_read(variable->frozen, 1, &variable->value));
  object_release(TAKE(variable->frozen));
  return OK;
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
    TRY(thaw(next));
    TRY(tensor_make_writable(&next->value));
    buffer_mark(next->value.buffer, BUFFER_KEPT);
  }
  for (int i = 0; i < count; i++) update->values[i] = &variables[i]->value;
  return OK;
}

void update_end(Update *update) {
  while (update->num_locked) mutex_unlock(&update->locked[--update->num_locked]->mutex);
}
