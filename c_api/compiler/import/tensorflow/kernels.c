// Nodes that a kernel serves: as the IR's own instructions where they can be, and otherwise opaque.
#include "compiler/import/tensorflow/translate.h"
#include "core/op/added_kernels.h"

static Status *find_kernel(const Node *node, const OpKernel **op) {
  VEC_EACH (attr, &node->attrs)
    REQUIRE((*attr)->kind != ATTR_PLACEHOLDER, "Attr '%s' of node '%s' has no value", (*attr)->name,
            node->name);
  Status *status = kernel_choose(node->op, &node->attrs, op);
  if (!status && ((*op)->flags & OP_BY_RUNTIME))
    status = fail(NOT_FOUND, "No OpKernel was registered to support Op '%s'", node->op);
  if (!status || status->code == RESOURCE_EXHAUSTED) return status;
  return status_recode(status_suffix(status, " used by node '%s'", node->name), INVALID_ARGUMENT);
}

static Status *add_input_names(Site *site, const Attrs **named) {
  const Node *node = site->node;
  Arena *scratch = &site->importer->scratch;
  Attrs *attrs = module_new_attrs(site->b.module);
  Str *names = ARENA_NEW(scratch, Str, node->num_inputs);
  TRY_ALLOC(attrs && names);
  for (int i = 0; i < node->num_inputs; i++) {
    Port source = node->inputs[i];
    const char *name = source.node->name;
    if (source.index) TRY_ALLOC(name = arena_format(scratch, "%s:%d", name, source.index));
    names[i] = str_of(name);
  }
  *named = attrs;
  TRY(attrs_put_all(attrs, site->attrs));
  return attrs_set(attrs, INPUT_NAMES_ATTR, ATTR_STRING, names, node->num_inputs);
}

// A size that has grown costly to reason about gets a new symbol, by way of an opaque instruction.
static bool has_usable_shape(const Value *value) {
  enum { COSTLIEST_SIZE = 256 };
  for (int axis = 0; axis < ir_rank(value); axis++)
    if (dim_cost(ir_dim(value, axis)) > COSTLIEST_SIZE || dim_static(ir_dim(value, axis)) > INT32_MAX)
      return false;
  return ir_rank(value) != UNKNOWN && !value->is_ref;
}

static const Translation *find_translation(const char *op) {
  static const Translation *const tables[] = {math_translations,  shape_translations, slice_translations,
                                              layer_translations, state_translations, xla_translations};
  for (size_t t = 0; t < COUNT_OF(tables); t++)
    for (const Translation *row = tables[t]; row->op; row++)
      if (text_equal(row->op, op)) return row;
  return NULL;
}

static bool translate(Site *site, Instr *checked) {
  const Node *node = site->node;
  if (site->importer->is_plain || (checked->opaque.op->flags & OP_ADDED)) return false;
  Translation map = {node->op, translate_map, MAPPED_TYPES, map_op_of_kernel(node->op)};
  const Translation *row = map.variant != UNKNOWN ? &map : find_translation(node->op);
  if (!row) return false;
  for (int i = 0; i < node->num_inputs; i++)
    if (!has_usable_shape(site->inputs[i]) ||
        (i && !dtype_in(site->inputs[i]->dtype, row->types | PLAIN_TYPES)))
      return false;
  if (translate_widened(site, row)) return true;
  if (node->num_inputs && !dtype_in(site->inputs[0]->dtype, row->types)) return false;
  Value *result = row->translate(site, row->variant);
  if (result && node->num_outputs) give_output(site, 0, result);
  return result;
}

static Status *let_dead_values_through(Site *site, Instr *instr) {
  REQUIRE_OR(UNIMPLEMENTED, !site->importer->loop_depth,
             "%s is inside a loop, and a loop's body cannot be cut between tasks so", site->node->op);
  instr->runs_if_dead = instr->num_operands > 0;
  for (int i = 0; i < instr->num_results; i++) site->outputs[i].predicate = instr->results[i];
  return OK;
}

static Status *note_state(Site *site, Instr *instr) {
  Importer *importer = site->importer;
  const OpKernel *op = instr->opaque.op;
  ir_mark_effect(instr);
  if (op->flags & OP_BLOCKS) {
    ir_mark_blocking(instr);
    importer->findings->must_retry |= !importer->findings->is_ordered;
    importer->findings->is_ordered = true;
  }
  if (op->flags & OP_DEAD_VALUES) TRY(let_dead_values_through(site, instr));
  bool takes_reference = instr->num_operands && site->inputs[0]->is_ref;
  if (takes_reference && !(op->flags & OP_READS_RESOURCES)) importer->num_reference_writes++;
  // An op that gives a reference gives the one that it took.
  if (takes_reference && instr->num_results && ir_result(instr)->is_ref && site->inputs[0]->constant) {
    site->outputs[0].value = site->inputs[0];
    site->outputs[0].predicate = site->done;
  }
  return note_writes(importer, instr);
}

Status *import_kernel(Site *site) {
  const Node *node = site->node;
  OpCall call = {.attrs = site->attrs,
                 .operands = site->inputs,
                 .num_operands = node->num_inputs,
                 .types = node->output_types,
                 .num_results = node->num_outputs};
  TRY(find_kernel(node, &call.op));
  call.is_pure = !node->def->is_stateful && !(call.op->flags & (OP_IMPURE | OP_BLOCKS));
  if ((call.op->flags & OP_ADDED) && node->graph) TRY(add_input_names(site, &call.attrs));
  for (int i = 0; i < node->num_inputs; i++) {
    if (call.op->flags & OP_DEAD_VALUES)
      site->inputs[i] = gate(site, &(Edge){site->inputs[i], site->b.predicate});
    if (site->inputs[i]->dtype == DT_RESOURCE) TRY(describe_handle(site->importer, site->inputs[i]));
  }
  Instr *instr;
  TRY(ir_begin_opaque(&site->b, &call, &instr));
  if (translate(site, instr)) {
    ir_erase(instr);
    return OK;
  }
  Value **results = ARENA_NEW(&site->importer->scratch, Value *, node->num_outputs);
  TRY_ALLOC(results);
  if (!site->importer->is_plain) refine_list_item(site, instr);
  ir_finish_opaque(&site->b, instr, site->importer->folds, results);
  for (int i = 0; i < node->num_outputs; i++) give_output(site, i, results[i]);
  if (!instr->parent) return OK;
  finish_node_instr(site, instr);
  return instr->opaque.is_pure ? OK : note_state(site, instr);
}
