// The shape rules of the IR's own instructions.
#include "compiler/ir/build.h"

#include "compiler/ir/layout.h"

Instr *ir_add(Builder *b, Opcode opcode, Value *const *operands, int num_operands, int room) {
  size_t size = sizeof(Instr) + (size_t)num_operands * sizeof(Use) + (size_t)room * sizeof(Value *);
  Instr *instr = module_alloc(b->module, 1, size);
  if (!instr) return NULL;
  instr->opcode = opcode;
  instr->origin = b->origin;
  instr->operands = (Use *)(instr + 1);
  instr->num_operands = num_operands;
  instr->results = (Value **)(instr->operands + num_operands);
  for (int i = 0; i < num_operands; i++) {
    instr->operands[i].user = instr;
    ir_set_use(&instr->operands[i], operands[i]);
  }
  instr->predicate.user = instr;
  ir_set_use(&instr->predicate, b->predicate);
  ir_move(instr, b->region, b->position);
  return instr;
}

static Value *new_result(Module *module, Instr *instr, DType dtype, const Dims *shape, int index) {
  Value *value = ir_new_value(module, dtype, shape);
  if (!module_is_sound(module)) return &module->poison;
  value->producer = instr;
  value->index = index;
  return value;
}

Value *ir_add_result(Module *module, Instr *instr, DType dtype, const Dims *shape) {
  Value *result = new_result(module, instr, dtype, shape, instr->num_results);
  instr->results[instr->num_results++] = result;
  return result;
}

Value *ir_done(Module *module, Instr *instr) {
  if (!instr->done) instr->done = new_result(module, instr, DT_INVALID, &(Dims){0}, -1);
  return instr->done;
}

bool ir_add_regions(Module *module, Instr *instr, int count) {
  Region *regions = MODULE_NEW(module, Region, count);
  if (!regions) return false;
  for (int i = 0; i < count; i++) regions[i].owner = instr;
  instr->regions = regions;
  instr->num_regions = count;
  return true;
}

bool ir_add_arguments(Module *module, Region *region, Value *const *like, int count) {
  region->arguments = MODULE_NEW(module, Value *, count);
  for (int i = 0; region->arguments && i < count; i++) {
    Value *argument = ir_new_value(module, like ? like[i]->dtype : DT_INVALID, &(Dims){0});
    if (!module_is_sound(module)) break;
    if (like) {
      argument->shape = like[i]->shape;
      argument->hints = like[i]->hints;
      argument->is_ref = like[i]->is_ref;
    }
    argument->owner = region;
    argument->index = i;
    region->arguments[region->num_arguments++] = argument;
  }
  return module_is_sound(module);
}

bool ir_add_yield(Builder *b, Region *region, Value *const *values, int count) {
  Builder at_end = {.module = b->module, .region = region, .origin = b->origin};
  return ir_add(&at_end, IR_YIELD, values, count, 0);
}

void ir_mark_effect(Instr *instr) {
  for (; instr && !(instr->has_effect && instr->is_kept); instr = instr->parent->owner) {
    instr->has_effect = true;
    instr->is_kept = true;
  }
}

void ir_mark_blocking(Instr *instr) {
  for (; instr; instr = instr->parent->owner) {
    instr->may_block = true;
    instr->parent->may_block = true;
  }
}

// An instruction of one result, for the caller to give its parameters and `finish`.
static Instr *begin(Builder *b, Opcode opcode, Value *const *operands, int count, DType dtype,
                    const Dims *shape) {
  Instr *instr = ir_add(b, opcode, operands, count, 1);
  if (instr) ir_add_result(b->module, instr, dtype, shape);
  return module_is_sound(b->module) ? instr : NULL;
}

static Value *finish(Builder *b, Instr *instr) {
  Value *simpler = instr && module_is_sound(b->module) ? ir_simplify(b->module, instr) : NULL;
  if (simpler) ir_erase(instr);
  if (!instr || !module_is_sound(b->module)) return &b->module->poison;
  return simpler ? simpler : ir_result(instr);
}

// --- Constants and sizes ---

Value *ir_scalar(Builder *b, DType dtype, double number, int rank) {
  SCOPED(tensor_release) Tensor tensor = {0};
  Shape shape = {rank};
  for (int axis = 0; axis < rank; axis++) shape.dims[axis] = 1;
  if (!module_note(b->module, tensor_alloc(&tensor, dtype, &shape))) return &b->module->poison;
  if (dtype == DT_FLOAT)
    *(float *)tensor.data = (float)number;
  else if (dtype == DT_DOUBLE)
    *(double *)tensor.data = number;
  else
    tensor_set_int(&tensor, 0, (int64_t)number);
  return ir_constant(b->module, &tensor);
}

Value *ir_sizes(Builder *b, DType dtype, const Dims *shape, const Dim *elements) {
  Shape known = dims_static(shape);
  int64_t count = shape_count(&known), numbers[MAX_ELEMENTS];
  bool is_static = true;
  for (int i = 0; i < count; i++) {
    is_static &= dim_is_static(elements[i]);
    numbers[i] = dim_resolve(elements[i]).constant;
  }
  if (is_static) {
    SCOPED(tensor_release) Tensor tensor = {0};
    if (!module_note(b->module, tensor_from_ints(&tensor, dtype, &known, numbers))) return &b->module->poison;
    return ir_constant(b->module, &tensor);
  }
  const Dim *kept = module_copy(b->module, elements, (size_t)count * sizeof *elements);
  Instr *instr = begin(b, IR_SIZES, NULL, 0, dtype, shape);
  if (!instr) return &b->module->poison;
  ir_result(instr)->elements = kept;
  return ir_result(instr);
}

Value *ir_size_list(Builder *b, const Dim *elements, int count) {
  return ir_sizes(b, DT_INT64, &DIMS(DIM(count)), elements);
}

Value *ir_iota(Builder *b, DType dtype, Dim length, Dim start, int64_t step) {
  Instr *instr = begin(b, IR_IOTA, NULL, 0, dtype, &DIMS(length));
  if (instr) {
    instr->iota.start = start;
    instr->iota.step = step;
  }
  return finish(b, instr);
}

// --- Moving elements ---

Value *ir_reshape(Builder *b, Value *x, const Dims *shape) {
  return dims_same(x->shape, shape) ? x : finish(b, begin(b, IR_RESHAPE, &x, 1, x->dtype, shape));
}

Value *ir_with_rank(Builder *b, Value *x, int rank) {
  Dims shape = *x->shape;
  while (shape.rank < rank) dims_insert(&shape, 0, DIM(1));
  return ir_reshape(b, x, &shape);
}

Value *ir_permute(Builder *b, Value *x, const int *order) {
  Dims shape = {ir_rank(x)};
  for (int axis = 0; axis < shape.rank; axis++) shape.at[axis] = ir_dim(x, order[axis]);
  Instr *instr = begin(b, IR_PERMUTE, &x, 1, x->dtype, &shape);
  if (instr) memcpy(instr->order_of_axes, order, (size_t)shape.rank * sizeof *order);
  return finish(b, instr);
}

Value *ir_move_axis(Builder *b, Value *x, int from, int to) {
  int order[MAX_RANK];
  for (int axis = 0, next = 0; axis < ir_rank(x); axis++) {
    next += next == from;
    order[axis] = axis == to ? from : next++;
  }
  return from == to ? x : ir_permute(b, x, order);
}

Value *ir_broadcast(Builder *b, Value *x, const Dims *shape) {
  x = ir_with_rank(b, x, shape->rank);
  return dims_same(x->shape, shape) ? x : finish(b, begin(b, IR_BROADCAST, &x, 1, x->dtype, shape));
}

Value *ir_slice(Builder *b, Value *x, const Dim *starts, const int64_t *steps, const Dims *shape) {
  Instr *instr = begin(b, IR_SLICE, &x, 1, x->dtype, shape);
  if (instr) {
    instr->slice.starts = module_copy(b->module, starts, (size_t)shape->rank * sizeof *starts);
    instr->slice.steps = module_copy(b->module, steps, (size_t)shape->rank * sizeof *steps);
  }
  return finish(b, instr);
}

Value *ir_slice_axis(Builder *b, Value *x, int axis, Dim start, Dim length) {
  Dim starts[MAX_RANK] = {0};
  int64_t steps[MAX_RANK];
  for (int i = 0; i < MAX_RANK; i++) steps[i] = 1;
  Dims shape = *x->shape;
  starts[axis] = start;
  shape.at[axis] = length;
  return ir_slice(b, x, starts, steps, &shape);
}

Value *ir_concat(Builder *b, Value *const *parts, int count, int axis) {
  Dims shape = *parts[0]->shape;
  for (int i = 1; i < count; i++) shape.at[axis] = dim_plus(shape.at[axis], ir_dim(parts[i], axis));
  Instr *instr = begin(b, IR_CONCAT, parts, count, parts[0]->dtype, &shape);
  if (instr) instr->axis = axis;
  return finish(b, instr);
}

Value *ir_pad(Builder *b, Value *x, const int64_t *padding) {
  Dims shape = *x->shape;
  for (int64_t axis = 0; axis < shape.rank; axis++)
    shape.at[axis] = dim_plus(shape.at[axis], DIM(padding[2 * axis] + padding[2 * axis + 1]));
  Instr *instr = begin(b, IR_PAD, &x, 1, x->dtype, &shape);
  if (instr) instr->padding = module_copy(b->module, padding, 2 * (size_t)shape.rank * sizeof *padding);
  return finish(b, instr);
}

Value *ir_gather(Builder *b, Value *table, Value *indices, int axis) {
  if (!module_is_sound(b->module)) return &b->module->poison;
  Dims shape = *table->shape;
  dims_remove(&shape, axis);
  for (int i = 0; i < ir_rank(indices); i++) dims_insert(&shape, axis + i, ir_dim(indices, i));
  Instr *instr = begin(b, IR_GATHER, (Value *[]){table, indices}, 2, table->dtype, &shape);
  if (instr) instr->axis = axis;
  return finish(b, instr);
}

// A reshape must only add or drop axes of size 1.
Value *ir_view_like(Builder *b, const Instr *view, Value *x) {
  const Value *from = ir_operand(view, 0);
  Dims shape = *ir_result(view)->shape;
  if (view->opcode == IR_PERMUTE) return ir_permute(b, x, view->order_of_axes);
  if (view->opcode == IR_BROADCAST) return x;
  if (view->opcode == IR_RESHAPE) {
    for (int axis = 0, source = 0; axis < shape.rank; axis++) {
      if (dim_is(shape.at[axis], 1)) continue;
      while (source < ir_rank(from) - 1 && dim_is(ir_dim(from, source), 1)) source++;
      shape.at[axis] = ir_dim(x, source++);
    }
    return ir_reshape(b, x, &shape);
  }
  Dim starts[MAX_RANK] = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    if (dim_same(ir_dim(x, axis), ir_dim(from, axis)))
      starts[axis] = view->slice.starts[axis];
    else
      shape.at[axis] = DIM(1);
  }
  return ir_slice(b, x, starts, view->slice.steps, &shape);
}

Value *ir_reshape_operand(Builder *b, Value *x, const Dims *from, const Dims *to) {
  if (dims_same(x->shape, from)) return ir_reshape(b, x, to);
  Layout layout = layout_dense(x);
  Dim strides[MAX_RANK];
  if (!layout_broadcast(&layout, x->shape, from) || !layout_strides(&layout, to, strides)) return NULL;
  Dims shape = *to;
  for (int axis = 0; axis < shape.rank; axis++)
    if (dim_is(strides[axis], 0)) shape.at[axis] = DIM(1);
  return dim_same(dims_count(&shape), dims_count(x->shape)) ? ir_reshape(b, x, &shape) : NULL;
}

// --- Arithmetic ---

// Equal sizes are assumed to stay equal, even if they are both 1.
static bool merge_size(Dim *common, Dim size) {
  if (dim_is(size, 1)) return true;
  if (dim_is(*common, 1)) *common = size;
  if (dim_assume_equal(*common, size) || dim_assume_equal(size, DIM(1))) return true;
  if (!dim_assume_equal(*common, DIM(1))) return false;
  *common = size;
  return true;
}

bool ir_align(Builder *b, Value **operands, int count) {
  Dims common = {0};
  for (int i = 0; i < count; i++) {
    while (common.rank < ir_rank(operands[i])) dims_insert(&common, 0, DIM(1));
    for (int back = 1; back <= ir_rank(operands[i]); back++)
      if (!merge_size(&common.at[common.rank - back], ir_dim(operands[i], -back))) return false;
  }
  // A guard may hold two sizes equal and still leave them looking different.
  for (int i = 0; i < count; i++) {
    Dims shape = common;
    for (int back = 1; back <= common.rank; back++) {
      Dim own = back <= ir_rank(operands[i]) ? ir_dim(operands[i], -back) : DIM(1);
      if (dim_is(own, 1) || dim_sample(own) != dim_sample(common.at[common.rank - back]))
        shape.at[common.rank - back] = DIM(1);
    }
    operands[i] = ir_reshape(b, operands[i], &shape);
  }
  return true;
}

static Value *add_map(Builder *b, MapOp op, Value *const *operands, DType dtype) {
  Dims shape = *operands[0]->shape;
  for (int i = 1; i < map_op_table[op].arity; i++)
    for (int axis = 0; axis < shape.rank; axis++)
      if (dim_is(shape.at[axis], 1)) shape.at[axis] = ir_dim(operands[i], axis);
  Instr *instr = begin(b, IR_MAP, operands, map_op_table[op].arity, dtype, &shape);
  if (instr) instr->map = op;
  return finish(b, instr);
}

Value *ir_map(Builder *b, MapOp op, Value *const *operands) {
  return add_map(b, op, operands, map_op_compares(op) ? DT_BOOL : operands[op == MAP_SELECT]->dtype);
}

Value *ir_convert(Builder *b, Value *x, DType dtype) {
  return x->dtype == dtype ? x : add_map(b, MAP_CONVERT, &x, dtype);
}

Value *ir_map_like(Builder *b, const Instr *map, Value *const *operands) {
  return add_map(b, map->map, operands, ir_result(map)->dtype);
}

Value *ir_reduce(Builder *b, Reduction op, Value *x, uint32_t axes) {
  Dims shape = *x->shape;
  for (int axis = 0; axis < shape.rank; axis++)
    if (axes >> axis & 1) shape.at[axis] = DIM(1);
  Instr *instr = begin(b, IR_REDUCE, &x, 1, x->dtype, &shape);
  if (instr) {
    instr->reduce.op = op;
    instr->reduce.axes = axes;
  }
  return finish(b, instr);
}

Value *ir_softmax(Builder *b, Value *x) { return finish(b, begin(b, IR_SOFTMAX, &x, 1, DT_FLOAT, x->shape)); }

bool ir_can_norm(int rank, uint32_t axes) {
  int runs = __builtin_popcount(axes & ~(axes << 1));
  return runs == 1 || (runs == 2 && (axes >> (rank - 1) & 1));
}

Value *ir_norm(Builder *b, Value *x, uint32_t axes, bool is_centred, float epsilon) {
  // With its channels on one axis, a group norm takes an epilogue as a convolution does.
  Dims shape = *x->shape;
  int last = shape.rank - 1;
  bool has_groups = last >= 2 && axes >> (last - 2) == 0x5 && dim_static(shape.at[last - 1]) > 1;
  int64_t groups = has_groups ? dim_static(shape.at[last - 1]) : 1;
  if (has_groups) {
    shape.at[last - 1] = dims_product(&shape, last - 1, shape.rank);
    shape.rank--;
    axes ^= 0x3U << (last - 1);
  }
  Value *input = ir_reshape(b, x, &shape);
  Instr *instr = begin(b, IR_NORM, &input, 1, DT_FLOAT, &shape);
  if (instr) {
    instr->norm.axes = axes;
    instr->norm.is_centred = is_centred;
    instr->norm.epsilon = epsilon;
    instr->norm.groups = groups;
  }
  const Dims *given = x->shape;
  return ir_reshape(b, finish(b, instr), given);
}

Value *ir_contract(Builder *b, Value *left, Value *right) {
  Dims shape = *left->shape;
  shape.at[MAX(0, shape.rank - 1)] = ir_dim(right, -1);
  return finish(b, begin(b, IR_CONTRACT, (Value *[]){left, right}, 2, DT_FLOAT, &shape));
}

static Value *add_window(Builder *b, Opcode opcode, Value *const *operands, int count,
                         const Windowing *window, const Dims *shape) {
  Instr *instr = begin(b, opcode, operands, count, DT_FLOAT, shape);
  if (instr) instr->window = module_copy(b->module, window, sizeof *window);
  return finish(b, instr);
}

Value *ir_conv(Builder *b, Value *x, Value *filter, const Windowing *window, const Dims *shape) {
  return add_window(b, IR_CONV, (Value *[]){x, filter}, 2, window, shape);
}

Value *ir_pool(Builder *b, Value *x, const Windowing *window, const Dims *shape) {
  return add_window(b, IR_POOL, &x, 1, window, shape);
}
