// map(view(x)) becomes view(map(x)), so that the map can be fused with what makes x, and the views meet and
// cancel.
#include "compiler/passes/passes.h"

enum { MOST_USES = 8 };

static bool is_fusable(const Instr *instr) {
  return instr && (instr->opcode == IR_MAP || instr->opcode == IR_REDUCE || instr->opcode == IR_NORM ||
                   instr->opcode == IR_CONTRACT || instr->opcode == IR_CONV || instr->opcode == IR_POOL);
}

static bool feeds_only_maps(const Value *value) {
  int count = 0;
  EACH_USE(use, value)
  if (use->user->opcode != IR_MAP || ++count > MOST_USES) return false;
  return true;
}

static const Instr *view_of(const Value *value) {
  const Instr *view = value->producer;
  return view && (view->opcode == IR_RESHAPE || view->opcode == IR_PERMUTE) ? view : NULL;
}

// What makes the value, or what it is a view of.
static const Instr *source_of(Value *value) {
  while (view_of(value)) value = ir_operand(value->producer, 0);
  return value->producer;
}

// The view among the whole operands whose source comes last, unless an operand that is no view comes later
// still.
static const Instr *choose_view(const Instr *map) {
  const Instr *latest = NULL;
  Value *chosen = NULL;
  for (int i = 0; i < map->num_operands; i++) {
    Value *operand = ir_operand(map, i);
    const Instr *source = source_of(operand);
    if (operand->is_invariant || !dims_same(operand->shape, ir_result(map)->shape) || !is_fusable(source) ||
        source->parent != map->parent || (latest && latest->order >= source->order))
      continue;
    latest = source;
    chosen = operand;
  }
  return chosen && feeds_only_maps(chosen) ? view_of(chosen) : NULL;
}

static Value *undo_view(Builder *b, const Instr *view, Value *operand) {
  const Dims *shape = ir_result(view)->shape;
  if (view->opcode == IR_RESHAPE) return ir_reshape_operand(b, operand, shape, ir_operand(view, 0)->shape);
  // Undoing it for a whole operand that is in order would add a transposition.
  if (dims_same(operand->shape, shape) && !operand->is_invariant && !ir_made_by(operand, IR_PERMUTE))
    return NULL;
  int inverse[MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) inverse[view->order_of_axes[axis]] = axis;
  return ir_permute(b, operand, inverse);
}

// Gives the map that now comes before the view, or NULL.
static Instr *sink_below(Module *module, Instr *map) {
  const Instr *view = map && map->opcode == IR_MAP ? choose_view(map) : NULL;
  if (!view) return NULL;
  Builder b = builder_at(module, map);
  Value *operands[3];
  for (int i = 0; i < map->num_operands; i++) {
    operands[i] = undo_view(&b, view, ir_operand(map, i));
    if (!operands[i] || !module_is_sound(module)) return NULL;
  }
  Value *mapped = ir_map_like(&b, map, operands);
  Instr *moved = ir_made_by(mapped, IR_MAP);
  if (moved) moved->order = map->order;
  replace_instr(module, map,
                view->opcode == IR_PERMUTE ? ir_permute(&b, mapped, view->order_of_axes) : mapped);
  return moved;
}

static void sink_in(Pass *pass, Region *region) {
  enum { MOST_VIEWS = 3 };
  ir_renumber(region);
  EACH_INSTR(instr, region) {
    Instr *map = instr;
    for (int i = 0; i < MOST_VIEWS; i++) map = sink_below(pass->module, map);
  }
}

void sink_views(Pass *pass) { visit_regions(pass, sink_in); }
