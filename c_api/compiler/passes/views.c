// map(view(x)) becomes view(map(x)), so that the map can be fused with what makes x, and the views meet and
// cancel.
#include "compiler/passes/passes.h"

enum { MOST_USES = 8 };

static bool is_fusable(const Instr *instr) {
  return instr && (instr->opcode == IR_MAP || instr->opcode == IR_REDUCE || instr->opcode == IR_NORM ||
                   instr->opcode == IR_CONTRACT || instr->opcode == IR_CONV || instr->opcode == IR_POOL);
}

// A reshape of a reshape does not count, since it will soon take the other's operand.
static bool feeds_only_maps(const Value *value) {
  int count = 0;
  EACH_USE(use, value) {
    bool merges = use->user->opcode == IR_RESHAPE && ir_made_by(value, IR_RESHAPE);
    if ((use->user->opcode != IR_MAP && !merges) || ++count > MOST_USES) return false;
  }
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
  const Instr *view = choose_view(map);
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

// The operand's axes that those of the view's result are. False if the view moves or makes one of them.
static bool axes_before(const Instr *view, uint32_t axes, uint32_t *before) {
  const Value *from = ir_operand(view, 0), *to = ir_result(view);
  *before = 0;
  for (int axis = 0, source = 0; axis < ir_rank(to); axis++) {
    bool is_asked = axes >> axis & 1;
    if (view->opcode == IR_PERMUTE) {
      if (is_asked && view->order_of_axes[axis] != axis) return false;
      *before = axes;
    } else if (!dim_is(ir_dim(to, axis), 1)) {
      while (dim_is(ir_dim(from, source), 1)) source++;
      *before |= (uint32_t)is_asked << source;
      source++;
    } else if (is_asked) {
      return false;
    }
  }
  return true;
}

// JAX's vmap moves an axis about between the steps of a softmax or a norm. They meet again once the
// reductions come before the views too. Gives the reduction that does, or NULL.
static Instr *reduce_first(Module *module, Instr *reduce) {
  const Instr *view = view_of(ir_operand(reduce, 0));
  uint32_t axes;
  if (!view || !ir_keeps_axes(view) || !axes_before(view, reduce->reduce.axes, &axes)) return NULL;
  Builder b = builder_at(module, reduce);
  Value *reduced = ir_reduce(&b, reduce->reduce.op, ir_operand(view, 0), axes);
  Instr *moved = ir_made_by(reduced, IR_REDUCE);
  if (moved) moved->order = reduce->order;
  replace_instr(module, reduce,
                view->opcode == IR_PERMUTE ? ir_permute(&b, reduced, view->order_of_axes) : reduced);
  return moved;
}

static void sink_in(Pass *pass, Region *region) {
  enum { MOST_VIEWS = 3 };
  ir_renumber(region);
  EACH_INSTR(instr, region) {
    Instr *moved = instr->opcode == IR_MAP || instr->opcode == IR_REDUCE ? instr : NULL;
    for (int i = 0; moved && i < MOST_VIEWS; i++)
      moved = (moved->opcode == IR_MAP ? sink_below : reduce_first)(pass->module, moved);
  }
}

void sink_views(Pass *pass) { visit_regions(pass, sink_in); }
