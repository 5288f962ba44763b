// A module's memory, and its values.
#include "compiler/ir/ir.h"
#include "compiler/ir/weight_store.h"

static const Dims scalar;

Status *module_new(WeightStore *store, int threads, Module **module) {
  Module *made = NEW(Module);
  TRY_ALLOC(made);
  made->store = store;
  made->threads = threads;
  made->poison = (Value){.dtype = DT_FLOAT, .shape = &scalar};
  *module = made;
  return OK;
}

void module_free(Module *module) {
  VEC_EACH (tensor, &module->tensors) tensor_release(*tensor);
  VEC_EACH (object, &module->objects) object_release(*object);
  VEC_EACH (attrs, &module->attrs) attrs_free(*attrs);
  VEC_EACH (status, &module->statuses) status_free(*status);
  vec_free(&module->tensors);
  vec_free(&module->objects);
  vec_free(&module->attrs);
  vec_free(&module->statuses);
  assumptions_free(&module->assumptions);
  map_free(&module->constants);
  dim_table_free(&module->dims);
  arena_free(&module->arena);
  status_free(module->error);
  mem_free(module);
}

bool module_note(Module *module, Status *status) {
  if (module->error)
    status_free(status);
  else
    module->error = status;
  return !module->error;
}

static bool note_allocation(Module *module, bool succeeded) {
  return module_note(module, succeeded ? OK : out_of_memory());
}

bool module_is_sound(Module *module) { return note_allocation(module, !module->dims.failed); }
Status *module_status(Module *module) { return module_is_sound(module) ? OK : status_copy(module->error); }

void *module_alloc(Module *module, size_t count, size_t size) {
  void *memory = arena_alloc(&module->arena, count, size);
  return note_allocation(module, memory) ? memory : NULL;
}

void *module_copy(Module *module, const void *data, size_t size) {
  void *memory = module_alloc(module, 1, size);
  return memory && size ? memcpy(memory, data, size) : memory;
}

Attrs *module_new_attrs(Module *module) {
  Attrs *attrs = MODULE_NEW(module, Attrs, 1);
  return attrs && note_allocation(module, VEC_PUSH(&module->attrs, attrs)) ? attrs : NULL;
}

Value *ir_new_value(Module *module, DType dtype, const Dims *shape) {
  Value *value = MODULE_NEW(module, Value, 1);
  const Dims *kept = shape->rank ? module_copy(module, shape, sizeof *shape) : &scalar;
  if (!value || !kept) return &module->poison;
  *value = (Value){.dtype = dtype, .shape = kept, .id = module->num_values++};
  return value;
}

Dim ir_late_size(Module *module, Value *value, int axis) {
  return dim_symbol(&module->dims, (Symbol){.kind = SYMBOL_LATE, .source = value, .axis = axis}, 0);
}

void ir_set_shape(Module *module, Value *value, const Shape *shape) {
  Dims dims = dims_of_shape(shape);
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] == UNKNOWN) dims.at[axis] = ir_late_size(module, value, axis);
  const Dims *kept = module_copy(module, &dims, sizeof dims);
  if (kept) value->shape = kept;
}

static Value *new_constant(Module *module, DType dtype, const Shape *shape, Str key) {
  Dims dims = dims_of_shape(shape);
  Value *value = ir_new_value(module, dtype, &dims);
  key.data = module_copy(module, key.data, key.size);
  if (!key.data || !note_allocation(module, map_put(&module->constants, key, value))) return &module->poison;
  value->is_invariant = dtype_is_plain(dtype);
  return value;
}

Value *ir_weight(Module *module, Weight *weight) {
  Str key = {(const char *)&weight, sizeof(void *)};
  Value *value = map_get(&module->constants, key);
  if (value) return value;
  value = new_constant(module, weight->dtype, &weight->shape, key);
  if (!note_allocation(module, VEC_PUSH(&module->objects, &weight->object))) return &module->poison;
  object_share(weight);
  if (module_is_sound(module)) value->weight = weight;
  return value;
}

static const Dim *elements_of(Module *module, const Tensor *tensor) {
  int64_t count = tensor_count(tensor);
  if (!dtype_in(tensor->dtype, INDEX_TYPES) || count > MAX_ELEMENTS) return NULL;
  Dim elements[MAX_ELEMENTS];
  for (int i = 0; i < count; i++) {
    elements[i] = DIM(tensor_int(tensor, i));
    if (elements[i].constant == INT64_MIN) return NULL;
  }
  return module_copy(module, elements, (size_t)count * sizeof(Dim));
}

// A short plain constant goes by its contents, and any other by its address.
static Str constant_key(const Tensor *tensor, int64_t *words, size_t room) {
  size_t size = 0, bytes = tensor_bytes(tensor);
  bool is_short = dtype_is_plain(tensor->dtype) && bytes <= (room - 2 - MAX_RANK) * sizeof *words;
  words[size++] = tensor->dtype;
  words[size++] = tensor_rank(tensor);
  for (int axis = 0; axis < tensor_rank(tensor); axis++) words[size++] = tensor->shape.dims[axis];
  if (!is_short) bytes = sizeof tensor->data;
  memcpy(words + size, is_short ? tensor->data : (const void *)&tensor->data, bytes);
  return (Str){(const char *)words, size * sizeof *words + bytes};
}

Value *ir_constant(Module *module, const Tensor *tensor) {
  if (dtype_is_plain(tensor->dtype) && tensor_count(tensor) > SMALL_CONSTANT) {
    SCOPED(object_release_scoped) Weight *weight = NULL;
    if (!module_note(module, weight_store_wrap(module->store, tensor, &weight))) return &module->poison;
    return ir_weight(module, weight);
  }
  int64_t words[2 + MAX_RANK + MAX_ELEMENTS];
  Str key = constant_key(tensor, words, COUNT_OF(words));
  Value *value = map_get(&module->constants, key);
  if (value) return value;
  value = new_constant(module, tensor->dtype, &tensor->shape, key);
  const Dim *elements = elements_of(module, tensor);
  Tensor *kept = MODULE_NEW(module, Tensor, 1);
  if (!kept || !note_allocation(module, VEC_PUSH(&module->tensors, kept))) return &module->poison;
  tensor_share(kept, tensor);
  value->constant = kept;
  value->elements = elements;
  return value;
}

Value *ir_variable_value(Module *module, Variable *variable) {
  SCOPED(tensor_release) Tensor small = {0};
  SCOPED(object_release_scoped) Weight *weight = NULL;
  Assumption assumption = {variable, .is_of_version = true};
  if (!module_note(module, variable_freeze(variable, SMALL_CONSTANT, &small, &weight, &assumption.version)) ||
      !note_allocation(module, VEC_PUSH(&module->assumptions, assumption)))
    return &module->poison;
  object_share(variable);
  if (weight) return ir_weight(module, weight);
  return small.data ? ir_constant(module, &small) : NULL;
}

bool ir_is_number(const Value *value, double *number) {
  const Tensor *constant = value->constant;
  if (!constant || !dtype_in(value->dtype, REAL_TYPES | TYPE(BOOL)) || tensor_count(constant) != 1)
    return false;
  *number = tensor_real(constant, 0);
  return true;
}

Instr *ir_made_by_op(const Value *value, const char *op) {
  Instr *instr = ir_made_by(value, IR_OPAQUE);
  return instr && text_equal(instr->opaque.op->name, op) ? instr : NULL;
}
