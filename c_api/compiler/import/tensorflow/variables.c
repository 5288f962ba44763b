// A variable that a program only reads counts as a constant, and one that keeps its shape has a known shape.
// The importer assumes both until it meets an instruction that says otherwise.
#include "compiler/import/tensorflow/importer.h"

typedef struct VariableNote {
  Variable *variable;
  bool is_written, is_reshaped;
  // What the current attempt has assumed.
  bool is_taken_as_stable, has_version;
  Value *constant;
  const Hints *hints;
} VariableNote;

// NULL, and OK, unless the value is a constant handle of a variable.
static Status *note_for(Importer *importer, const Value *handle, VariableNote **note) {
  Resource *resource = handle->constant ? tensor_resource(handle->constant) : NULL;
  *note = NULL;
  if (!resource || resource->object.type != &variable_type) return OK;
  Findings *findings = importer->findings;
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
  findings->must_retry = false;
  findings->attempts++;
  MAP_EACH (entry, &findings->variables) {
    VariableNote *note = entry->value;
    *note = (VariableNote){note->variable, note->is_written, note->is_reshaped};
  }
}

void findings_free(Findings *findings) {
  MAP_EACH (entry, &findings->variables) object_release(((VariableNote *)entry->value)->variable);
  map_free(&findings->variables);
  map_free(&findings->loops);
  arena_free(&findings->arena);
}

Status *describe_handle(Importer *importer, Value *handle) {
  VariableNote *note;
  TRY(note_for(importer, handle, &note));
  if (!note || note->is_reshaped || importer->findings->writes_unknown) return OK;
  Hints held = {0};
  if (!note->hints && variable_describe(note->variable, &held.held_dtype, &held.held_shape) &&
      shape_equal(&held.held_shape, &note->variable->declared_shape)) {
    TRY_ALLOC(
        VEC_PUSH(&importer->module->assumptions, (Assumption){note->variable, .shape = held.held_shape}));
    object_share(note->variable);
    TRY_ALLOC(note->hints = module_copy(importer->module, &held, sizeof held));
  }
  handle->hints = note->hints;
  return OK;
}

static bool is_stable(const Importer *importer, const VariableNote *note, DType dtype) {
  const Findings *findings = importer->findings;
  const Environment *environment = importer->environment;
  return importer->folds && !note->is_written && !findings->writes_unknown && !findings->is_ordered &&
         dtype != DT_VARIANT && !environment->is_changing(environment, note->variable);
}

// One that has no value yet is left to the run, and the plan is made again once it has.
static Value *as_constant(Importer *importer, VariableNote *note, DType dtype) {
  if (!note->has_version) note->constant = ir_variable_value(importer->module, note->variable);
  note->has_version = true;
  return note->constant && note->constant->dtype == dtype ? note->constant : NULL;
}

Status *read_variable(Site *site, Value *handle, DType dtype, Value **value, Instr **reader) {
  static const Attrs no_attrs;
  Importer *importer = site->importer;
  VariableNote *note;
  TRY(note_for(importer, handle, &note));
  bool stays = note && is_stable(importer, note, dtype);
  if (stays) note->is_taken_as_stable = true;
  *reader = NULL;
  // A loop may be waiting for another thread to write, so in it and after it even a stable variable is read.
  // A pass turns the reads back into constants where that cannot be so.
  importer->may_poll |= importer->loop_depth > 0;
  *value = stays && !importer->may_poll ? as_constant(importer, note, dtype) : NULL;
  if (*value) return OK;
  TRY(describe_handle(importer, handle));
  const Hints *held = handle->hints && handle->hints->held_dtype == dtype ? handle->hints : NULL;
  bool is_own_read = stays && held && dtype_is_plain(dtype) && !importer->is_plain;
  Instr *instr = ir_add(&site->b, is_own_read ? IR_READ : IR_OPAQUE, &handle, !is_own_read, 1);
  TRY_ALLOC(instr);
  if (is_own_read) {
    instr->variable = note->variable;
  } else {
    instr->opaque.op = kernel_find(str_of("ReadVariableOp"));
    instr->opaque.attrs = &no_attrs;
    instr->opaque.has_no_rule = true;
  }
  Dims shape = dims_of_shape(held ? &held->held_shape : &UNKNOWN_SHAPE);
  *value = ir_add_result(importer->module, instr, dtype, &shape);
  *reader = instr;
  return OK;
}

// Should anything else write to the variable, the attempt is made again, and then it has no constant.
bool is_known_to_hold(Importer *importer, const Value *handle, const Value *value) {
  VariableNote *note;
  if (!module_note(importer->module, note_for(importer, handle, &note)) || !note) return false;
  return note->constant == value && !importer->may_poll && !importer->loop_depth &&
         is_stable(importer, note, value->dtype);
}

void note_unknown_writes(Importer *importer) {
  Findings *findings = importer->findings;
  findings->must_retry |= !findings->writes_unknown && importer->module->assumptions.count;
  findings->writes_unknown = true;
}

static bool may_reshape(const Instr *instr, const Variable *variable) {
  const char *op = instr->opaque.op->name;
  if (text_equal(op, "DestroyResourceOp")) return true;
  if (!text_equal(op, "AssignVariableOp") && !text_equal(op, "Assign")) return false;
  Shape assigned = dims_static(ir_operand(instr, 1)->shape);
  return !attr_bool(instr->opaque.attrs, "validate_shape") &&
         !shape_equal(&assigned, &variable->declared_shape);
}

Status *note_writes(Importer *importer, const Instr *instr) {
  if (instr->opaque.op->flags & OP_CALLS_FUNCTIONS) note_unknown_writes(importer);
  for (int i = 0; !(instr->opaque.op->flags & OP_READS_RESOURCES) && i < instr->num_operands; i++) {
    const Value *handle = ir_operand(instr, i);
    if (handle->dtype != DT_RESOURCE) continue;
    if (!handle->constant) note_unknown_writes(importer);
    VariableNote *note;
    TRY(note_for(importer, handle, &note));
    if (!note) continue;
    bool reshapes = may_reshape(instr, note->variable);
    importer->findings->must_retry |= note->is_taken_as_stable || (reshapes && note->hints);
    note->is_written = true;
    note->is_reshaped |= reshapes;
  }
  return OK;
}

Status *import_variable(Site *site) {
  const Node *node = site->node;
  if (attr_is(site->attrs, "shared_name", ANONYMOUS_RESOURCE)) return import_kernel(site);
  SCOPED(object_release_scoped) Variable *variable = NULL;
  SCOPED(tensor_release) Tensor handle = {0};
  TRY(variable_find(site_device(site), site->attrs, node->name, &variable));
  TRY(tensor_from_object(&handle, DT_RESOURCE, variable));
  give_output(site, 0, ir_constant(site->b.module, &handle));
  site->outputs[0].value->is_ref = dtype_is_ref(node->output_types[0]);
  return OK;
}
