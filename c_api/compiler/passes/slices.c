// A slice moves up through the instructions that treat each position along its axis by itself.
#include "compiler/passes/passes.h"

typedef struct Cut {
  int axis;
  Dim start, length;
} Cut;

// False unless it is a run along one axis. An axis of size 1 could not be told from one that is broadcast.
static bool read_cut(const Instr *slice, Cut *cut) {
  const Value *whole = ir_operand(slice, 0), *part = ir_result(slice);
  cut->axis = UNKNOWN;
  for (int axis = 0; axis < ir_rank(part); axis++) {
    Dim start = slice->slice.starts[axis];
    if (slice->slice.steps[axis] != 1 && !dim_is(ir_dim(part, axis), 1)) return false;
    if (dim_same(ir_dim(part, axis), ir_dim(whole, axis))) continue;
    if (cut->axis != UNKNOWN || dim_is_late(start) || dim_is_late(ir_dim(part, axis))) return false;
    *cut = (Cut){axis, start, ir_dim(part, axis)};
  }
  return cut->axis != UNKNOWN && !dim_is(ir_dim(whole, cut->axis), 1);
}

// The cut that every use of the result makes.
static bool find_common_cut(const Instr *instr, Cut *cut) {
  const Use *first = ir_result(instr)->uses;
  EACH_USE(use, ir_result(instr)) {
    Cut own;
    if (use->user->opcode != IR_SLICE || use == &use->user->predicate || !read_cut(use->user, &own))
      return false;
    if (use == first) *cut = own;
    if (own.axis != cut->axis || !dim_same(own.start, cut->start) || !dim_same(own.length, cut->length))
      return false;
  }
  return first;
}

static Value *cut_along(Builder *b, Value *x, int axis, const Cut *cut) {
  return ir_slice_axis(b, x, axis, cut->start, cut->length);
}

// An operand that is broadcast along the axis stays as it is.
static Value *cut_unless_broadcast(Builder *b, Value *x, const Cut *cut) {
  return dim_is(ir_dim(x, cut->axis), 1) ? x : cut_along(b, x, cut->axis, cut);
}

// The operand's axis that a reshape leaves as that of its result, or UNKNOWN.
static int axis_before_reshape(const Instr *reshape, int axis) {
  const Dims *from = ir_operand(reshape, 0)->shape, *to = ir_result(reshape)->shape;
  for (int source = 0; source < from->rank; source++)
    if (dim_same(from->at[source], to->at[axis]) &&
        dim_same(dims_product(from, 0, source), dims_product(to, 0, axis)) &&
        dim_same(dims_product(from, source + 1, from->rank), dims_product(to, axis + 1, to->rank)))
      return source;
  return UNKNOWN;
}

// Gives the instruction on sliced operands, or NULL.
static Value *compute_part(Builder *b, const Instr *instr, const Cut *cut) {
  Value *x = instr->num_operands ? ir_operand(instr, 0) : NULL, *operands[3];
  Dims shape = *ir_result(instr)->shape;
  int axis = cut->axis, last = shape.rank - 1;
  shape.at[axis] = cut->length;
  switch (instr->opcode) {
    case IR_RESHAPE:
      axis = axis_before_reshape(instr, axis);
      return axis == UNKNOWN ? NULL : ir_reshape(b, cut_along(b, x, axis, cut), &shape);
    case IR_PERMUTE:
      return ir_permute(b, cut_along(b, x, instr->order_of_axes[axis], cut), instr->order_of_axes);
    case IR_MAP:
      for (int i = 0; i < instr->num_operands; i++)
        operands[i] = cut_unless_broadcast(b, ir_operand(instr, i), cut);
      return ir_map_like(b, instr, operands);
    case IR_REDUCE:
      return instr->reduce.axes >> axis & 1
                 ? NULL
                 : ir_reduce(b, instr->reduce.op, cut_along(b, x, axis, cut), instr->reduce.axes);
    case IR_SOFTMAX:
      return axis == last ? NULL : ir_softmax(b, cut_along(b, x, axis, cut));
    case IR_NORM:
      if (instr->norm.axes >> axis & 1 || instr->norm.groups > 1) return NULL;
      return ir_norm(b, cut_along(b, x, axis, cut), instr->norm.axes, instr->norm.is_centred,
                     instr->norm.epsilon);
    case IR_CONTRACT:
      if (axis == last) return NULL;
      operands[1] = ir_operand(instr, 1);
      if (ir_rank(operands[1]) > 2 && axis < last - 1)
        operands[1] = cut_unless_broadcast(b, operands[1], cut);
      return ir_contract(b, cut_along(b, x, axis, cut), operands[1]);
    default:
      return NULL;
  }
}

static void raise_in(Pass *pass, Region *region) {
  for (Instr *instr = region->last, *previous; instr; instr = previous) {
    previous = instr->previous;
    Cut cut = {0};
    if (!ir_is_total(instr) || instr->num_regions || ir_result(instr)->is_invariant ||
        !find_common_cut(instr, &cut))
      continue;
    Builder b = builder_at(pass->module, instr);
    Value *whole = ir_result(instr), *part = compute_part(&b, instr, &cut);
    if (!part || !module_is_sound(pass->module)) continue;
    while (whole->uses) {
      Instr *slice = whole->uses->user;
      ir_replace_uses(ir_result(slice), ir_reshape(&b, part, ir_result(slice)->shape));
      ir_erase(slice);
    }
    ir_erase(instr);
  }
}

void raise_slices(Pass *pass) { visit_regions(pass, raise_in); }
