// Recording one eager op, and computing the gradients of its inputs.
#include "autodiff/eager/entry.h"

#include "autodiff/eager/derivative.h"
#include "autodiff/eager/eager_emitter.h"
#include "core/device/variable.h"
#include "runtime/eager/custom_device.h"

// A variable's id is its address, which is even, and other ids are odd. The address cannot be reused while a
// recorder needs it, since the recorder holds a handle of the variable.
uint64_t handle_id(Handle *handle) {
  static _Atomic uint64_t next_id = 1;
  if (handle->tensor.dtype == DT_RESOURCE && !custom_tensor_of(handle) && succeeded(handle_wait(handle)) &&
      tensor_resource(&handle->tensor))
    return (uintptr_t)tensor_resource(&handle->tensor);
  uint64_t id = handle->id;
  if (id) return id;
  uint64_t fresh = atomic_fetch_add(&next_id, 2);
  return atomic_compare_exchange_strong(&handle->id, &id, fresh) ? fresh : id;
}

Status *handle_facts(Handle *handle, DType *dtype, Shape *shape) {
  const CustomTensor *custom = custom_tensor_of(handle);
  if (custom && custom->likeness) return handle_facts(custom->likeness, dtype, shape);
  if (custom && custom->dtype != DT_RESOURCE) {
    *dtype = custom->dtype;
    return handle_shape(handle, shape);
  }
  TRY(handle_wait(handle));
  const Tensor *tensor = &handle->tensor;
  SCOPED(tensor_release) Tensor value = {0};
  if (tensor->dtype == DT_RESOURCE && tensor->data) {
    Variable *variable;
    TRY(tensor_variable(tensor, &variable));
    TRY(variable_read(variable, DT_INVALID, &value));
    tensor = &value;
  }
  *dtype = tensor->dtype;
  *shape = tensor->shape;
  return OK;
}

Status *check_goes_with(Handle *given, Handle *tensor, const char *what) {
  DType dtype;
  Shape shape;
  TRY(handle_facts(tensor, &dtype, &shape));
  Shape given_shape;
  TRY(handle_shape(given, &given_shape));
  REQUIRE(given->tensor.dtype == dtype && shape_equal(&given_shape, &shape),
          "The %s is %s %s, but its tensor is %s %s", what, dtype_name(given->tensor.dtype),
          SHAPE_TEXT(&given_shape), dtype_name(dtype), SHAPE_TEXT(&shape));
  return OK;
}

static void destroy_entry(Object *object) {
  Entry *entry = (Entry *)object;
  for (int i = 0; i < entry->num_inputs + entry->num_outputs; i++) handle_release(entry->inputs[i].handle);
  mem_free(entry->inputs);
  object_release(entry->derivative);
  object_release(entry->outermost);
  object_release(entry->backward);
  prepared_release_scoped(&entry->prepared);
  context_release(entry->context);
}

static const ObjectType entry_type = {"tape entry", sizeof(Entry), destroy_entry};

Entry *entry_new(Context *context) {
  Entry *entry = object_new(&entry_type);
  if (entry) entry->context = context_share(context);
  return entry;
}

static bool is_stateless(const Entry *entry) { return !entry->prepared->node.def->is_stateful; }

static bool is_needed(const Entry *entry, bool is_input, int index, DType dtype) {
  enum { LAST_INPUT_BIT = 15, LAST_OUTPUT_BIT = 14 };
  if (entry->rule && !dtype_in(dtype, FLOAT_TYPES | COMPLEX_TYPES)) return true;
  if (entry->rule)
    return entry->rule->keeps &
           (is_input ? KEEPS_X(MIN(index, LAST_INPUT_BIT)) : KEEPS_Y(MIN(index, LAST_OUTPUT_BIT)));
  if (!dtype_is_plain(dtype)) return true;
  const Split *split = entry->derivative && !entry->derivative->error ? &entry->derivative->split : NULL;
  for (int i = 0; split && i < split->num_saved; i++)
    if (split->saved[i].is_argument == is_input && split->saved[i].index == index) return true;
  return split && is_input && is_stateless(entry);
}

Status *entry_describe(Entry *entry, Handle *const *inputs, int num_inputs, Handle *const *outputs,
                       int num_outputs) {
  TRY_ALLOC(entry->inputs = NEW_ARRAY(Operand, num_inputs + num_outputs));
  entry->outputs = entry->inputs + num_inputs;
  entry->num_inputs = num_inputs;
  entry->num_outputs = num_outputs;
  for (int i = 0; i < num_inputs + num_outputs; i++) {
    bool is_input = i < num_inputs;
    int index = is_input ? i : i - num_inputs;
    Handle *handle = (is_input ? inputs : outputs)[index];
    Shape shape;
    TRY(handle_shape(handle, &shape));
    entry->inputs[i] = (Operand){handle_id(handle), handle->tensor.dtype, shape};
    if (is_needed(entry, is_input, index, handle->tensor.dtype))
      entry->inputs[i].handle = handle_share(handle);
  }
  return OK;
}

int entry_num_results(const Entry *entry) {
  return entry->derivative && !entry->derivative->error ? entry->derivative->split.num_results
                                                        : entry->num_outputs;
}

static void call_client(Grad *g, const Entry *entry) {
  EagerEmitter *emitter = (EagerEmitter *)g->emitter;
  Handle **dys = rule_memory(g, g->num_outputs, sizeof(Handle *));
  for (int i = 0; dys && i < g->num_outputs; i++)
    if (is_differentiable(Y(i)->dtype)) dys[i] = DY(i)->handle;
  size_t first = emitter->made.count;
  if (!emitter_note(g->emitter, handles_of_nulls(&emitter->made, g->num_inputs))) return;
  Handle **dxs = emitter->made.items + first;
  emitter_note(g->emitter, entry->backward->call(entry->backward, dys, g->num_outputs, dxs, g->num_inputs));
  for (int i = 0; i < g->num_inputs; i++) {
    if (!dxs[i] || !WANTS(i)) continue;
    DX(i) = handle_sym(emitter, dxs[i]);
    if (X(i)->dtype != DT_RESOURCE &&
        (DX(i)->dtype != X(i)->dtype || !shape_equal(&DX(i)->shape, &X(i)->shape)))
      rule_fail(g, INVALID_ARGUMENT, "A custom gradient gave %s %s for input %d, which is %s %s",
                dtype_name(DX(i)->dtype), SHAPE_TEXT(&DX(i)->shape), i, dtype_name(X(i)->dtype),
                SHAPE_TEXT(&X(i)->shape));
  }
}

// A tape that differentiates its own backward pass needs the gradients of the saved tensors too, which the
// first split does not give. So the forward half is split in its turn, and run again.
static Status *differentiate_again(Grad *g, const Entry *entry) {
  REQUIRE_OR(
      UNIMPLEMENTED, is_stateless(entry),
      "A tape cannot differentiate its own gradient of a function that has state: nest it in another tape");
  Derivative *derivative;
  Sym **inputs = SYMS(g->num_inputs);
  TRY(TAKE(g->emitter->error));
  TRY(derivative_find(entry->context, entry->prepared, g->wants, &derivative));
  TRY(status_copy(derivative->error));
  if (!derivative->split.forward) return OK;
  for (int i = 0; i < g->num_inputs; i++) inputs[i] = X(i);
  Sym *outputs = emit_with(g->emitter, derivative->split.forward, NULL, inputs, g->num_inputs);
  if (!g->emitter->error) emit_backward_of(g, &derivative->split, outputs);
  return TAKE(g->emitter->error);
}

static Status *derive(Grad *g, const Entry *entry) {
  if (entry->rule) return rule_apply(entry->rule, g);
  if (entry->backward) {
    call_client(g, entry);
    return TAKE(g->emitter->error);
  }
  if (!entry->derivative) return no_rule(g->op);
  TRY(status_copy(entry->derivative->error));
  const Split *split = &entry->derivative->split;
  for (int i = split->num_results; i < g->num_outputs; i++)
    if (HAS_DY(i)) return differentiate_again(g, entry);
  emit_backward_of(g, split, g->outputs);
  return TAKE(g->emitter->error);
}

Status *entry_backward(Entry *entry, Handle *const *dys, const bool *wants, Handle **dxs) {
  const Node *node = entry->prepared ? &entry->prepared->node : &(Node){.op = "Identity"};
  SCOPED(eager_emitter_free) EagerEmitter emitter = eager_emitter(entry->context, NULL);
  Grad *g = &(Grad){.emitter = &emitter.emitter,
                    .op = node->op,
                    .attrs = &node->attrs,
                    .num_inputs = entry->num_inputs,
                    .num_outputs = entry->num_outputs,
                    .wants = wants};
  int total = g->num_inputs + g->num_outputs;
  g->dys = SYMS(total);
  g->inputs = rule_memory(g, total, sizeof(Sym));
  TRY(TAKE(emitter.emitter.error));
  g->dxs = g->dys + g->num_outputs;
  g->outputs = g->inputs + g->num_inputs;
  for (int i = 0; i < total; i++) {
    const Operand *operand = &entry->inputs[i];
    g->inputs[i] =
        operand->handle ? *handle_sym(&emitter, operand->handle) : (Sym){operand->dtype, operand->shape};
  }
  for (int i = 0; i < g->num_outputs; i++)
    if (dys[i]) g->dys[i] = handle_sym(&emitter, dys[i]);
  TRY(derive(g, entry));
  for (int i = 0; i < g->num_inputs; i++)
    REQUIRE_OR(INTERNAL, !DX(i) || DX(i)->handle, "The rule of %s gave a tensor that it did not keep", g->op);
  for (int i = 0; i < g->num_inputs; i++)
    if (wants[i] && DX(i)) dxs[i] = handle_share(DX(i)->handle);
  return OK;
}

void handles_free(Handles *handles) {
  VEC_EACH (handle, handles) handle_release(*handle);
  vec_free(handles);
}

Status *handles_of_nulls(Handles *handles, int count) {
  TRY_ALLOC(VEC_RESERVE(handles, handles->count + (size_t)count + 1));
  for (int i = 0; i < count; i++) handles->items[handles->count++] = NULL;
  return OK;
}

static Status *take_result(EagerEmitter *emitter, const Sym *sym, Handle **result) {
  TRY(TAKE(emitter->emitter.error));
  *result = handle_share(sym->handle);
  return OK;
}

Status *handle_sum(Context *context, Handle *a, Handle *b, Handle **sum) {
  SCOPED(eager_emitter_free) EagerEmitter emitter = eager_emitter(context, NULL);
  Sym *terms[] = {handle_sym(&emitter, a), handle_sym(&emitter, b)};
  return take_result(&emitter, sum_of(&(Grad){&emitter.emitter}, terms, 2), sum);
}

Status *handle_filled_like(Context *context, Handle *like, double value, Handle **filled) {
  SCOPED(eager_emitter_free) EagerEmitter emitter = eager_emitter(context, NULL);
  Sym model = {.handle = like};
  TRY(handle_facts(like, &model.dtype, &model.shape));
  return take_result(&emitter, filled_like(&(Grad){&emitter.emitter}, &model, model.dtype, value), filled);
}
