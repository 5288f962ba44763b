// A variable that a plan only reads counts as a constant, and one that keeps its shape has a known shape. The
// planner assumes both until it meets a step that says otherwise.
#include "runtime/planner/builder.h"

enum { MAX_SPOILT_PLANS = 2, LARGE_VARIABLE_BYTES = 64 << 10 };

typedef struct VariableNote {
  Variable *variable;
  bool is_written, is_reshaped;
  // What the current attempt has assumed.
  bool has_version;
  const Value *constant;
  const Hints *hints;
} VariableNote;

// NULL, and OK, unless the value is a constant handle of a variable.
static Status *note_for(Builder *builder, const Value *handle, VariableNote **note) {
  Resource *resource = tensor_resource(&handle->tensor);
  *note = NULL;
  if (!resource || resource->object.type != &variable_type) return OK;
  Findings *findings = builder->findings;
  *note = map_get(&findings->variables, (Str){(const char *)&resource, sizeof(void *)});
  if (*note) return OK;
  VariableNote *made = ARENA_NEW(&findings->arena, VariableNote, 1);
  TRY_ALLOC(made);
  made->variable = (Variable *)resource;
  TRY_ALLOC(map_put(&findings->variables, (Str){(const char *)&made->variable, sizeof(void *)}, made));
  object_share(resource);
  *note = made;
  return OK;
}

void findings_restart(Findings *findings) {
  findings->undo_the_plan = false;
  MAP_EACH (entry, &findings->variables) {
    VariableNote *note = entry->value;
    *note = (VariableNote){note->variable, note->is_written, note->is_reshaped};
  }
}

void findings_free(Findings *findings) {
  MAP_EACH (entry, &findings->variables) object_release(((VariableNote *)entry->value)->variable);
  map_free(&findings->variables);
  arena_free(&findings->arena);
}

static Status *assume(Builder *builder, const Assumption *assumption) {
  TRY_ALLOC(VEC_PUSH(&builder->plan->assumptions, *assumption));
  object_share(assumption->variable);
  return OK;
}

Status *variable_hints(Builder *builder, const Value *handle, const Hints **hints) {
  VariableNote *note;
  TRY(note_for(builder, handle, &note));
  *hints = note ? note->hints : NULL;
  if (!note || note->hints || note->is_reshaped || builder->findings->writes_unknown) return OK;
  Variable *variable = note->variable;
  LOCK(&variable->mutex);
  if (!variable->value.buffer || !shape_equal(&variable->value.shape, &variable->declared_shape)) return OK;
  Hints held = {.held_dtype = variable->value.dtype, .held_shape = variable->value.shape};
  TRY(assume(builder, &(Assumption){variable, .shape = held.held_shape}));
  TRY_ALLOC(*hints = note->hints = arena_copy(&builder->scratch, &held, sizeof held));
  return OK;
}

static bool may_fold(const Builder *builder, const VariableNote *note, DType dtype) {
  const Findings *findings = builder->findings;
  return !note->is_written && !findings->writes_unknown && !findings->is_ordered && dtype != DT_VARIANT &&
         !builder->rewrites->no_folding && note->variable->spoilt_plans < MAX_SPOILT_PLANS;
}

// One that has no value yet is left to the run, and the plan is made again once it has.
static Status *take_as_constant(Builder *builder, VariableNote *note) {
  SCOPED(tensor_release) Tensor value = {0};
  Assumption assumption = {note->variable, true, variable_snapshot(note->variable, &value)};
  assumption.value = value.buffer;
  TRY(assume(builder, &assumption));
  note->has_version = true;
  if (value.data) TRY_ALLOC(note->constant = plan_new_constant(builder->plan, &value));
  return OK;
}

Status *find_origins(Plan *plan) {
  SCOPED(map_free) Map by_value = {0};
  VEC_EACH (assumption, &plan->assumptions)
    if (assumption->value)
      TRY_ALLOC(
          map_put(&by_value, (Str){(const char *)&assumption->value, sizeof(void *)}, assumption->variable));
  for (Value *value = plan->values; value; value = value->next)
    if (is_constant(value) && value->uses == 1 && tensor_bytes(&value->tensor) >= LARGE_VARIABLE_BYTES)
      value->origin = map_get(&by_value, (Str){(const char *)&value->tensor.buffer, sizeof(void *)});
  return OK;
}

Status *read_variable(Builder *builder, const Site *site, Value *handle, DType dtype, Value **value) {
  VariableNote *note;
  TRY(note_for(builder, handle, &note));
  if (note && may_fold(builder, note, dtype)) {
    if (!note->has_version) TRY(take_as_constant(builder, note));
    if (note->constant && note->constant->tensor.dtype == dtype) {
      Value *gate;
      TRY(join_guards(builder, site, &handle, 1, &gate));
      return gated_constant(builder, site, note->constant, gate, value);
    }
  }
  Step *step;
  const Hints *hints;
  TRY(add_helper_step(builder, site, "ReadVariableOp", &handle, 1, dtype, &step));
  TRY(variable_hints(builder, handle, &hints));
  *value = step->outputs[0];
  step->rule = RULE_SKIPPED;
  step->checks_shapes = hints;
  if (hints) (*value)->tensor.shape = hints->held_shape;
  return OK;
}

void note_unknown_writes(Builder *builder) {
  Findings *findings = builder->findings;
  findings->undo_the_plan |= !findings->writes_unknown && builder->plan->assumptions.count;
  findings->writes_unknown = true;
}

static bool may_reshape(const Step *step, const Variable *variable) {
  if (text_equal(step->op->name, "DestroyResourceOp")) return true;
  bool assigns = text_equal(step->op->name, "AssignVariableOp") || text_equal(step->op->name, "Assign");
  return assigns && !attr_bool(step->attrs, "validate_shape") &&
         !shape_equal(&step->inputs[1]->tensor.shape, &variable->declared_shape);
}

Status *note_writes(Builder *builder, const Step *step) {
  if (step->op->flags & OP_CALLS_FUNCTIONS) note_unknown_writes(builder);
  for (int i = 0; !(step->op->flags & OP_READS_RESOURCES) && i < step->num_inputs; i++) {
    if (step->inputs[i]->tensor.dtype != DT_RESOURCE) continue;
    if (!is_constant(step->inputs[i])) note_unknown_writes(builder);
    VariableNote *note;
    TRY(note_for(builder, step->inputs[i], &note));
    if (!note) continue;
    bool reshapes = may_reshape(step, note->variable);
    builder->findings->undo_the_plan |= note->has_version || (reshapes && note->hints);
    note->is_written = true;
    note->is_reshaped |= reshapes;
  }
  return OK;
}

Status *lower_variable(Builder *builder, Site *site) {
  const Node *node = site->node;
  Str name = attr_str(&node->attrs, "shared_name");
  if (str_is(name, ANONYMOUS_RESOURCE)) return lower_kernel(builder, site);
  SCOPED(object_release_scoped) Variable *variable = NULL;
  SCOPED(tensor_release) Tensor handle = {0};
  TRY(variable_find(site->device, &node->attrs, node->name, &variable));
  TRY(tensor_from_object(&handle, DT_RESOURCE, variable));
  TRY(join_guards(builder, site, NULL, 0, &site->done));
  Value constant = {handle, .is_ref = dtype_is_ref(node->output_types[0])};
  return gated_constant(builder, site, &constant, site->done, &site->outputs[0]);
}
