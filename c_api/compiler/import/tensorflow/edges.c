// Predicates, which carry deadness and order from node to node, and the outputs of a node.
#include "compiler/import/tensorflow/importer.h"

// Whether `covering` was joined from `covered`, as far as a short look shows.
static bool covers(const Value *covering, const Value *covered) {
  enum { FARTHEST = 4 };
  for (int i = 0; covering && i < FARTHEST; i++) {
    const Instr *join = ir_made_by(covering, IR_JOIN);
    if (covering == covered || (join && ir_operand(join, 0) == covered)) return true;
    covering = join ? join->predicate.value : NULL;
  }
  return false;
}

Value *join_predicates(Site *site, Value *first, Value *second) {
  Importer *importer = site->importer;
  if (!second || first == importer->dead || covers(first, second)) return first;
  if (!first || second == importer->dead || covers(second, first)) return second;
  const void *key[] = {first, second, importer->region};
  Value *joined = map_get(&importer->joins, (Str){(const char *)key, sizeof key});
  if (joined) return joined;
  Builder b = {
      .module = importer->module, .region = importer->region, .origin = site->b.origin, .predicate = first};
  Instr *join = ir_add(&b, IR_JOIN, &second, 1, 0);
  const char *kept = module_copy(importer->module, key, sizeof key);
  if (!kept) return first;
  joined = ir_done(importer->module, join);
  if (!map_put(&importer->joins, (Str){kept, sizeof key}, joined))
    module_note(importer->module, out_of_memory());
  return joined;
}

void give_output(Site *site, int index, Value *value) {
  site->outputs[index] =
      (Edge){.value = value, .predicate = site->b.predicate, .device = site_device(site)->name};
}

Instr *add_node_instr(Site *site, Opcode opcode, Value *const *operands, int count) {
  const Node *node = site->node;
  Instr *instr = ir_add(&site->b, opcode, operands, count, node->num_outputs);
  for (int i = 0; instr && i < node->num_outputs; i++) {
    bool is_ref = dtype_is_ref(node->output_types[i]);
    Value *result =
        ir_add_result(site->b.module, instr, is_ref ? DT_RESOURCE : node->output_types[i], &(Dims){UNKNOWN});
    result->is_ref = is_ref;
    give_output(site, i, result);
  }
  return module_is_sound(site->b.module) ? instr : NULL;
}

void finish_node_instr(Site *site, Instr *instr) {
  instr->is_kept |= site->is_required;
  site->done = site->importer->findings->is_ordered ? ir_done(site->b.module, instr) : site->b.predicate;
}

Value *arrival(Site *site, const Edge *edge) {
  bool takes_time = site->importer->findings->is_ordered && !ir_is_constant(edge->value);
  return takes_time ? join_predicates(site, edge->predicate, edge->value) : edge->predicate;
}

void pass_input(Site *site, int input, int output) {
  give_output(site, output, site->inputs[input]);
  site->outputs[output].alias = site->edges[input].alias;
  site->done = join_predicates(site, site->done, arrival(site, &site->outputs[output]));
}

Value *gate(Site *site, const Edge *edge) {
  Value *value = edge->value;
  if (edge->predicate == site->importer->dead) return site->importer->dead;
  if (!edge->predicate || edge->predicate == value) return value;
  Builder b = {.module = site->b.module,
               .region = site->importer->region,
               .origin = site->b.origin,
               .predicate = edge->predicate};
  Instr *identity = ir_add(&b, IR_GATE, &value, 1, 1);
  if (!identity) return value;
  Value *gated = ir_add_result(site->b.module, identity, value->dtype, value->shape);
  gated->hints = value->hints;
  gated->is_ref = value->is_ref;
  return gated;
}

static bool same_hints(const Hints *a, const Hints *b) {
  return a && b && a->held_dtype == b->held_dtype && shape_equal(&a->held_shape, &b->held_shape);
}

void merge_shapes(Module *module, Value *value, Value *const *others, int count, bool keeps_late) {
  Dims dims = *others[0]->shape;
  value->hints = others[0]->hints;
  for (int i = 1; i < count; i++) {
    if (ir_rank(others[i]) != dims.rank) dims.rank = UNKNOWN;
    if (!same_hints(value->hints, others[i]->hints)) value->hints = NULL;
  }
  for (int axis = 0; axis < dims.rank; axis++) {
    bool is_common = keeps_late || !dim_is_late(dims.at[axis]);
    for (int i = 1; i < count; i++)
      is_common = is_common && dim_assume_equal(dims.at[axis], ir_dim(others[i], axis));
    if (!is_common) dims.at[axis] = ir_late_size(module, value, axis);
  }
  const Dims *kept = module_copy(module, &dims, sizeof dims);
  if (kept) value->shape = kept;
}
