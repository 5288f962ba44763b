// Moving work out of loops.
#include "compiler/passes/passes.h"

enum { DEEPEST_INPUT = 8 };

typedef struct Dependence {
  const Instr *instr, *loop;
  bool varies;
} Dependence;

static void note_input(Value *value, void *context) {
  Dependence *dependence = context;
  dependence->varies |= ir_is_inside(value, dependence->loop) && !ir_is_inside(value, dependence->instr);
}

// A scan runs at least once, so an op that may fail would do so there too.
static bool is_loop_invariant(const Instr *instr, const Instr *loop) {
  bool is_pure = instr->opcode == IR_GATHER || (instr->opcode == IR_OPAQUE && instr->opaque.is_pure);
  bool may_move =
      (ir_is_total(instr) && !instr->is_kept) || (is_pure && loop->opcode == IR_SCAN && !loop->has_effect);
  if (!may_move || instr->predicate.value) return false;
  Dependence dependence = {instr, loop};
  ir_visit_inputs(instr, note_input, &dependence);
  return !dependence.varies;
}

static Dims with_iterations(const Instr *scan, const Dims *shape) {
  Dims all = *shape;
  dims_insert(&all, 0, scan->loop.length);
  return all;
}

static Dim iteration_of(const Instr *scan) { return ir_dim(scan->regions->arguments[0], 0); }

static Value *all_slices(Builder *b, const Instr *scan, const Instr *slice) {
  Dims shape = *ir_result(slice)->shape;
  Dim starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  int moving = UNKNOWN;
  for (int axis = 0; axis < shape.rank; axis++) {
    starts[axis] = slice->slice.starts[axis];
    steps[axis] = slice->slice.steps[axis];
    if (!dim_is_late(starts[axis])) continue;
    steps[axis] = dim_is_late(dim_minus(starts[axis], iteration_of(scan))) ? -1 : 1;
    starts[axis] = dim_minus(starts[axis], dim_times(iteration_of(scan), DIM(steps[axis])));
    if (moving != UNKNOWN || dim_is_late(starts[axis]) || !dim_is(shape.at[axis], 1)) return NULL;
    moving = axis;
    shape.at[axis] = scan->loop.length;
  }
  if (moving == UNKNOWN || ir_is_inside(ir_operand(slice, 0), scan)) return NULL;
  return ir_move_axis(b, ir_slice(b, ir_operand(slice, 0), starts, steps, &shape), moving, 0);
}

// What the value is in every iteration, along a new first axis, or NULL. If it does not vary, that has
// size 1.
static Value *for_all_iterations(Builder *b, const Instr *scan, Value *value, int depth) {
  if (dims_are_late(value->shape) || ir_rank(value) == MAX_RANK) return NULL;
  if (!ir_is_inside(value, scan)) return ir_with_rank(b, value, ir_rank(value) + 1);
  const Instr *instr = value->producer;
  if (!instr || instr->predicate.value || depth == DEEPEST_INPUT) return NULL;
  bool is_product = instr->opcode == IR_CONTRACT && ir_rank(ir_operand(instr, 1)) == 2 &&
                    !ir_is_inside(ir_operand(instr, 1), scan);
  Value *operands[3], *all = NULL;
  if (instr->opcode == IR_SLICE) {
    all = all_slices(b, scan, instr);
  } else if (instr->opcode == IR_RESHAPE || instr->opcode == IR_MAP || is_product) {
    for (int i = 0; i < instr->num_operands - is_product; i++) {
      operands[i] = for_all_iterations(b, scan, ir_operand(instr, i), depth + 1);
      if (!operands[i]) return NULL;
    }
    all = is_product                ? ir_contract(b, operands[0], ir_operand(instr, 1))
          : instr->opcode == IR_MAP ? ir_map_like(b, instr, operands)
                                    : operands[0];
  }
  Dims shape = with_iterations(scan, value->shape);
  return all && dim_same(ir_dim(all, 0), scan->loop.length) ? ir_reshape(b, all, &shape) : NULL;
}

// One product of many rows is faster than many of few. A map of its result alone, such as a bias, goes with
// it.
static void hoist_products(Module *module, Instr *scan) {
  int hoisted = ir_new_mark(module);
  EACH_INSTR(instr, scan->regions) {
    bool follows = false;
    for (int i = 0; (instr->opcode == IR_MAP || instr->opcode == IR_RESHAPE) && i < instr->num_operands; i++)
      follows |= ir_operand(instr, i)->mark == hoisted && ir_has_one_use(ir_operand(instr, i));
    if (instr->opcode != IR_CONTRACT && !follows) continue;
    Builder outside = builder_at(module, scan), inside = builder_at(module, instr);
    outside.origin = instr->origin;
    Value *all = for_all_iterations(&outside, scan, ir_result(instr), 0);
    if (!all || !module_is_sound(module)) continue;
    Value *item = ir_reshape(&inside, ir_slice_axis(&inside, all, 0, iteration_of(scan), DIM(1)),
                             ir_result(instr)->shape);
    item->mark = hoisted;
    replace_instr(module, instr, item);
  }
}

static void hoist_from(Pass *pass, Region *region) {
  Instr *loop = region->owner;
  if (!loop || !ir_is_loop(loop)) return;
  EACH_INSTR(instr, region) {
    if (!is_loop_invariant(instr, loop)) continue;
    ir_move(instr, loop->parent, loop);
    ir_set_use(&instr->predicate, loop->predicate.value);
  }
  if (loop->opcode == IR_SCAN) hoist_products(pass->module, loop);
}

void hoist(Pass *pass) { visit_regions(pass, hoist_from); }
