// Changing the IR: uses, and the places of instructions.
#include "compiler/ir/ir.h"
#include "compiler/ir/polynomial.h"

enum { DEEPEST_ERASURE = 64 };  // What lies further back is left to the pass that removes dead code.

void ir_set_use(Use *use, Value *value) {
  if (use->value) {
    *use->link = use->next;
    if (use->next) use->next->link = use->link;
  }
  use->value = value;
  if (!value) return;
  use->next = value->uses;
  use->link = &value->uses;
  if (use->next) use->next->link = &use->next;
  value->uses = use;
}

void ir_replace_uses(Value *value, Value *replacement) {
  while (value != replacement && value->uses) ir_set_use(value->uses, replacement);
}

static void unlink_instr(Instr *instr) {
  Region *region = instr->parent;
  if (!region) return;
  *(instr->previous ? &instr->previous->next : &region->first) = instr->next;
  *(instr->next ? &instr->next->previous : &region->last) = instr->previous;
  instr->parent = NULL;
}

void ir_move(Instr *instr, Region *region, Instr *position) {
  if (instr == position) return;
  unlink_instr(instr);
  instr->parent = region;
  instr->next = position;
  instr->previous = position ? position->previous : region->last;
  *(instr->previous ? &instr->previous->next : &region->first) = instr;
  *(position ? &position->previous : &region->last) = instr;
}

void ir_erase(Instr *instr) {
  for (int r = 0; r < instr->num_regions; r++)
    while (instr->regions[r].last) ir_erase(instr->regions[r].last);
  for (int i = 0; i < instr->num_operands; i++) ir_set_use(&instr->operands[i], NULL);
  ir_set_use(&instr->predicate, NULL);
  unlink_instr(instr);
}

static void erase_unused(Instr *instr, int depth) {
  if (!instr || !instr->parent || !ir_is_total(instr) || instr->is_kept || depth == DEEPEST_ERASURE) return;
  for (int i = 0; i < instr->num_results; i++)
    if (instr->results[i]->uses) return;
  for (int i = 0; i < instr->num_operands; i++) {
    Instr *source = ir_operand(instr, i)->producer;
    ir_set_use(&instr->operands[i], NULL);
    erase_unused(source, depth + 1);
  }
  ir_erase(instr);
}

void ir_erase_if_unused(Instr *instr) { erase_unused(instr, 0); }

void ir_keep_operands(Instr *instr, const bool *keeps) {
  int kept = 0;
  for (int i = 0; i < instr->num_operands; i++) {
    Value *value = ir_operand(instr, i);
    ir_set_use(&instr->operands[i], NULL);
    if (keeps[i]) ir_set_use(&instr->operands[kept++], value);
  }
  instr->num_operands = kept;
}

int ir_keep_values(Value **values, int count, const bool *keeps) {
  int kept = 0;
  for (int i = 0; i < count; i++) {
    if (!keeps[i]) continue;
    values[i]->index = kept;
    values[kept++] = values[i];
  }
  return kept;
}

Instr *ir_ancestor_in(const Instr *instr, const Region *region) {
  while (instr && instr->parent != region) instr = instr->parent ? instr->parent->owner : NULL;
  return (Instr *)instr;
}

void ir_renumber(Region *region) {
  int order = 0;
  for (Instr *instr = region->first; instr; instr = instr->next) instr->order = order++;
}

void ir_visit_dims(const Instr *instr, void (*visit)(Dim dim, void *context), void *context) {
  for (int i = 0; i < instr->num_results; i++)
    for (int axis = 0; axis < ir_rank(instr->results[i]); axis++)
      visit(ir_dim(instr->results[i], axis), context);
  const Value *result = instr->num_results ? ir_result(instr) : NULL;
  switch (instr->opcode) {
    case IR_SLICE:
      for (int axis = 0; axis < ir_rank(result); axis++) visit(instr->slice.starts[axis], context);
      break;
    case IR_SIZES:
      for (int i = 0; i < dim_static(dims_count(result->shape)); i++) visit(result->elements[i], context);
      break;
    case IR_CONV:
    case IR_POOL:
      for (int axis = 0; axis < WINDOW_AXES; axis++) visit(instr->window->before[axis], context);
      break;
    case IR_IOTA:
      visit(instr->iota.start, context);
      break;
    case IR_SCAN:
      visit(instr->loop.length, context);
      break;
    default:
      break;
  }
}

bool ir_binds_size(const Value *value, int axis) {
  const Atom *atom = dim_lone_atom(ir_dim(value, axis));
  return atom && atom->is_symbol && atom->symbol.source == value && atom->symbol.axis == axis;
}

bool ir_binds_symbols(const Instr *instr) {
  for (int i = 0; i < instr->num_results; i++)
    for (int axis = 0; axis < ir_rank(instr->results[i]); axis++)
      if (ir_binds_size(instr->results[i], axis)) return true;
  return false;
}

static void note_static(Dim dim, void *is_static) { *(bool *)is_static &= dim_is_static(dim); }

bool ir_is_static(const Instr *instr) {
  bool is_static = true;
  ir_visit_dims(instr, note_static, &is_static);
  return is_static;
}

static Dims without_ones(const Dims *shape) {
  Dims kept = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    if (!dim_is(shape->at[axis], 1)) kept.at[kept.rank++] = shape->at[axis];
  return kept;
}

bool ir_keeps_axes(const Instr *view) {
  if (view->opcode != IR_RESHAPE) return true;
  Dims before = without_ones(ir_operand(view, 0)->shape), after = without_ones(ir_result(view)->shape);
  return dims_same(&before, &after);
}

typedef struct InputVisitor {
  void (*visit)(Value *value, void *context);
  void *context;
} InputVisitor;

static void visit_binder(const Symbol *symbol, void *context) {
  const InputVisitor *visitor = context;
  visitor->visit(symbol->source, visitor->context);
}

static void visit_binders(Dim dim, void *visitor) { dim_visit_late(dim, visit_binder, visitor); }

void ir_visit_inputs(const Instr *instr, void (*visit)(Value *value, void *context), void *context) {
  for (int i = 0; i < instr->num_operands; i++) visit(ir_operand(instr, i), context);
  if (instr->predicate.value) visit(instr->predicate.value, context);
  ir_visit_dims(instr, visit_binders, &(InputVisitor){visit, context});
  for (int r = 0; r < instr->num_regions; r++)
    for (const Instr *inner = instr->regions[r].first; inner; inner = inner->next)
      ir_visit_inputs(inner, visit, context);
}

bool ir_is_inside(const Value *value, const Instr *instr) {
  const Instr *maker = value->producer ? value->producer : value->owner ? value->owner->owner : NULL;
  return maker && ir_ancestor_in(maker, instr->parent) == instr;
}
