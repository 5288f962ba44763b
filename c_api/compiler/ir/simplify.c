// The algebra of views, and other simplifications that always pay, whoever else uses the operands.
#include "compiler/ir/build.h"
#include "compiler/ir/layout.h"

static Value *simplify_reshape(Builder *b, const Instr *instr, Value *x, const Dims *shape) {
  if (dims_same(x->shape, shape)) return x;
  if (ir_made_by(x, IR_RESHAPE)) return ir_reshape(b, ir_operand(x->producer, 0), shape);
  // Keeping a broadcast outermost lets maps do without it.
  const Instr *broadcast = ir_made_by(x, IR_BROADCAST);
  if (!broadcast) return NULL;
  Value *source = ir_operand(broadcast, 0);
  if (dim_is(dims_count(source->shape), 1)) return ir_broadcast(b, ir_reshape(b, source, &(Dims){0}), shape);
  return ir_keeps_axes(instr) ? ir_broadcast(b, ir_view_like(b, instr, source), shape) : NULL;
}

// Two permutes are one even if axes of size 1 come or go between them.
static Value *permute_across(Builder *b, const Instr *outer, const Instr *reshape, const Instr *inner) {
  const Value *middle = ir_result(reshape);
  int sources[MAX_RANK], order[MAX_RANK], count = 0;
  for (int axis = 0, next = 0; axis < ir_rank(ir_result(inner)); axis++) {
    if (dim_is(ir_dim(ir_result(inner), axis), 1)) {
      order[count++] = inner->order_of_axes[axis];
      continue;
    }
    while (dim_is(ir_dim(middle, next), 1)) next++;
    sources[next++] = inner->order_of_axes[axis];
  }
  for (int axis = 0; axis < ir_rank(middle); axis++)
    if (!dim_is(ir_dim(middle, outer->order_of_axes[axis]), 1))
      order[count++] = sources[outer->order_of_axes[axis]];
  return ir_permute(b, ir_operand(inner, 0), order);
}

static Value *simplify_permute(Builder *b, const Instr *instr, Value *x, const Dims *shape) {
  const int *order = instr->order_of_axes;
  bool moves = false;
  for (int axis = 0, last = -1; axis < shape->rank; axis++) {
    if (dim_is(shape->at[axis], 1)) continue;
    moves |= order[axis] < last;
    last = order[axis];
  }
  if (ir_made_by(x, IR_BROADCAST))
    return ir_broadcast(b, ir_permute(b, ir_operand(x->producer, 0), order), shape);
  const Instr *reshape = ir_made_by(x, IR_RESHAPE);
  const Instr *inner = reshape ? ir_made_by(ir_operand(reshape, 0), IR_PERMUTE) : NULL;
  if (moves && inner && ir_keeps_axes(reshape)) return permute_across(b, instr, reshape, inner);
  if (!ir_made_by(x, IR_PERMUTE)) return moves ? NULL : ir_reshape(b, x, shape);
  int combined[MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) combined[axis] = x->producer->order_of_axes[order[axis]];
  return ir_permute(b, ir_operand(x->producer, 0), combined);
}

static Value *simplify_broadcast(Builder *b, const Instr *instr, Value *x, const Dims *shape) {
  if (dims_same(x->shape, shape)) return x;
  return ir_made_by(x, IR_BROADCAST) ? ir_broadcast(b, ir_operand(x->producer, 0), shape) : NULL;
}

// A slice that lies within one part of a concatenation is a slice of that part.
static Value *slice_of_part(Builder *b, const Instr *slice, const Instr *concat, const Dims *shape) {
  enum { MOST_PARTS = 64 };
  int axis = concat->axis;
  Dim starts[MAX_RANK];
  memcpy(starts, slice->slice.starts, (size_t)shape->rank * sizeof *starts);
  for (int i = 0; slice->slice.steps[axis] == 1 && i < MIN(concat->num_operands, MOST_PARTS); i++) {
    Value *part = ir_operand(concat, i);
    Dim spare = dim_minus(ir_dim(part, axis), dim_plus(starts[axis], shape->at[axis]));
    if (dim_bounds(starts[axis]).low >= 0 && dim_bounds(spare).low >= 0)
      return ir_slice(b, part, starts, slice->slice.steps, shape);
    starts[axis] = dim_minus(starts[axis], ir_dim(part, axis));
  }
  return NULL;
}

static Value *simplify_slice(Builder *b, const Instr *instr, Value *x, const Dims *shape) {
  bool is_whole = dims_same(x->shape, shape);
  for (int axis = 0; axis < shape->rank; axis++)
    is_whole &=
        dim_is(shape->at[axis], 1) || (instr->slice.steps[axis] == 1 && dim_is(instr->slice.starts[axis], 0));
  if (is_whole) return x;
  const Instr *source = x->producer;
  if (ir_made_by(x, IR_BROADCAST))
    return ir_broadcast(b, ir_view_like(b, instr, ir_operand(source, 0)), shape);
  if (ir_made_by(x, IR_CONCAT)) return slice_of_part(b, instr, source, shape);
  if (!ir_made_by(x, IR_SLICE)) return NULL;
  Dim starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t step = source->slice.steps[axis];
    starts[axis] = dim_plus(source->slice.starts[axis], dim_times(instr->slice.starts[axis], DIM(step)));
    steps[axis] = size_multiply(step, instr->slice.steps[axis]);
  }
  return ir_slice(b, ir_operand(source, 0), starts, steps, shape);
}

static Value *simplify_concat(Builder *b, const Instr *instr, Value *x, const Dims *shape) {
  return instr->num_operands == 1 ? x : NULL;
}

static Value *simplify_unless_resized(Builder *b, const Instr *instr, Value *x, const Dims *shape) {
  return dims_same(x->shape, shape) ? x : NULL;
}

// The operand that the map gives unchanged, or NULL. Adding a float zero is no such case, for -0.
static Value *unchanged_operand(const Instr *instr) {
  double number;
  bool is_float = dtype_in(ir_result(instr)->dtype, FLOAT_TYPES);
  if (instr->map == MAP_SELECT && ir_is_number(ir_operand(instr, 0), &number))
    return ir_operand(instr, number != 0 ? 1 : 2);
  for (int i = 1; map_op_table[instr->map].arity == 2 && i >= !map_op_commutes(instr->map); i--) {
    if (!ir_is_number(ir_operand(instr, i), &number)) continue;
    bool keeps_one = instr->map == MAP_MUL || instr->map == MAP_DIV || instr->map == MAP_AND;
    bool keeps_zero = !is_float && (instr->map == MAP_ADD || instr->map == MAP_SUB || instr->map == MAP_OR);
    if ((number == 1 && keeps_one) || (number == 0 && keeps_zero)) return ir_operand(instr, !i);
  }
  const Instr *earlier = instr->map == MAP_CONVERT ? ir_made_by_map(ir_operand(instr, 0), MAP_CONVERT) : NULL;
  Value *first = earlier ? ir_operand(earlier, 0) : NULL;
  return first && first->dtype == DT_BOOL && ir_result(instr)->dtype == DT_BOOL ? first : NULL;
}

static Value *simplify_map(Builder *b, const Instr *instr, Value *x, const Dims *shape) {
  Value *same = unchanged_operand(instr), *operands[3];
  if (!same && instr->map == MAP_CONVERT && ir_result(instr)->dtype == DT_FLOAT) same = ir_wide_form(b, x);
  if (same) return ir_broadcast(b, same, shape);
  bool repeats = false;
  for (int i = 0; i < instr->num_operands; i++) {
    const Instr *broadcast = ir_made_by(ir_operand(instr, i), IR_BROADCAST);
    operands[i] = ir_operand(broadcast ? broadcast : instr, broadcast ? 0 : i);
    repeats |= broadcast != NULL;
  }
  return repeats ? ir_broadcast(b, ir_map_like(b, instr, operands), shape) : NULL;
}

// One right operand for the whole batch makes it a single product.
static Value *simplify_contract(Builder *b, const Instr *instr, Value *left, const Dims *shape) {
  Value *right = ir_operand(instr, 1);
  if (ir_rank(right) == 2) return NULL;
  Dims matrix = DIMS(ir_dim(right, -2), ir_dim(right, -1));
  if (ir_made_by(right, IR_BROADCAST)) right = ir_operand(right->producer, 0);
  if (!dim_is(dims_product(right->shape, 0, ir_rank(right) - 2), 1)) return NULL;
  right = ir_reshape(b, right, &DIMS(ir_dim(right, -2), ir_dim(right, -1)));
  return ir_contract(b, left, ir_broadcast(b, right, &matrix));
}

Value *ir_simplify(Module *module, Instr *instr) {
  static Value *(*const rules[IR_YIELD + 1])(Builder *, const Instr *, Value *, const Dims *) = {
      [IR_RESHAPE] = simplify_reshape,
      [IR_PERMUTE] = simplify_permute,
      [IR_BROADCAST] = simplify_broadcast,
      [IR_SLICE] = simplify_slice,
      [IR_CONCAT] = simplify_concat,
      [IR_PAD] = simplify_unless_resized,
      [IR_MAP] = simplify_map,
      [IR_REDUCE] = simplify_unless_resized,
      [IR_CONTRACT] = simplify_contract};
  if (instr->opcode > IR_CONTRACT || instr->num_regions) return NULL;
  Value *result = ir_result(instr);
  result->is_invariant = instr->opcode != IR_NORM;
  for (int i = 0; i < instr->num_operands; i++) result->is_invariant &= ir_operand(instr, i)->is_invariant;
  if (result->is_invariant) result->is_invariant = ir_is_static(instr);
  Builder b = builder_at(module, instr);
  Value *simpler =
      rules[instr->opcode] ? rules[instr->opcode](&b, instr, ir_operand(instr, 0), result->shape) : NULL;
  if (!simpler) simpler = ir_fold(module, instr);
  // Sizes that a guard holds equal may look different.
  return simpler ? ir_reshape(&b, simpler, result->shape) : NULL;
}
