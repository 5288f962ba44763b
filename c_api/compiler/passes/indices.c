// JAX slices by way of indices: a gather for a slice with a stride, and in a scan dynamic slices at the
// counter. Those become views and stacked results, as the lists of TensorFlow's loops do.
#include "compiler/passes/passes.h"
#include "compiler/passes/progression.h"

static void gather_in_place(Module *module, Instr *gather) {
  Value *table = ir_operand(gather, 0), *indices = ir_operand(gather, 1);
  Progression taken;
  if (!dtype_is_plain(table->dtype) || !progression_of_vector(indices, &taken) ||
      (!taken.step && !dim_is(taken.length, 1)) ||
      !progression_stays_between(&taken, DIM(0), dim_minus(ir_dim(table, gather->axis), DIM(1))))
    return;
  Dims shape = *table->shape;
  Dim starts[MAX_RANK] = {0};
  int64_t steps[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++)
    steps[axis] = axis == gather->axis && taken.step ? taken.step : 1;
  starts[gather->axis] = taken.first;
  shape.at[gather->axis] = taken.length;
  Builder b = builder_at(module, gather);
  gather->is_kept = false;
  replace_instr(module, gather, ir_slice(&b, table, starts, steps, &shape));
}

static Dim iteration_of(const Instr *scan) { return ir_dim(scan->regions->arguments[0], 0); }

static bool has_length(const Value *vector, int length) {
  return ir_rank(vector) == 1 && dim_is(ir_dim(vector, 0), length);
}

// The starts of a part of that shape, if none is ever moved to keep it inside the whole.
static bool read_starts(const Instr *scan, const Value *whole, const Value *list, const Dims *part,
                        Progression *starts) {
  if (dims_are_late(whole->shape) || part->rank != ir_rank(whole) || !has_length(list, part->rank))
    return false;
  for (int axis = 0; axis < part->rank; axis++)
    if (!progression_in_scan(scan, list, axis, &starts[axis]) ||
        !progression_stays_between(&starts[axis], DIM(0), dim_minus(ir_dim(whole, axis), part->at[axis])))
      return false;
  return true;
}

static void read_in_place(Module *module, const Instr *scan, Instr *read) {
  Value *whole = ir_operand(read, 0), *sizes = ir_operand(read, 2);
  Dims shape = {ir_rank(whole)};
  if (!sizes->elements || !has_length(sizes, shape.rank)) return;
  for (int axis = 0; axis < shape.rank; axis++) {
    shape.at[axis] = sizes->elements[axis];
    if (!dim_assume_between(shape.at[axis], DIM(0), DIM(INT32_MAX)) ||
        !dim_assume_equal(shape.at[axis], ir_dim(ir_result(read), axis)))
      return;
  }
  Progression indices[MAX_RANK];
  if (!read_starts(scan, whole, ir_operand(read, 1), &shape, indices)) return;
  Dim starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    starts[axis] = dim_plus(indices[axis].first, dim_times(iteration_of(scan), DIM(indices[axis].step)));
    steps[axis] = 1;
  }
  Builder b = builder_at(module, read);
  replace_instr(module, read, ir_slice(&b, whole, starts, steps, &shape));
}

// 1 or -1 if the carried tensor is only filled, a row an iteration, from its first row or from its last. Else
// 0.
static int64_t filling_direction(const Instr *scan, int index) {
  const Value *rows = scan->regions->arguments[1 + index], *yielded = ir_operand(scan->regions->last, index);
  const Instr *write = ir_made_by_op(yielded, "XlaDynamicUpdateSlice");
  if (!write || write->predicate.value || ir_operand(write, 0) != rows || !ir_has_one_use(rows) ||
      !ir_has_one_use(yielded))
    return 0;
  const Dims *row = ir_operand(write, 1)->shape;
  Progression starts[MAX_RANK];
  if (row->rank < 1 || dims_are_late(row) || !read_starts(scan, rows, ir_operand(write, 2), row, starts))
    return 0;
  for (int axis = 1; axis < row->rank; axis++)
    if (!dim_assume_equal(row->at[axis], ir_dim(rows, axis))) return 0;
  bool fills = dim_is(row->at[0], 1) && dim_assume_equal(ir_dim(rows, 0), scan->loop.length);
  return fills && (starts[0].step == 1 || starts[0].step == -1) ? starts[0].step : 0;
}

static void swap_values(Value **values, int a, int b) {
  SWAP(values[a], values[b]);
  SWAP(values[a]->index, values[b]->index);
}

static void swap_operands(Instr *instr, int a, int b) {
  Value *first = ir_operand(instr, a);
  ir_set_use(&instr->operands[a], ir_operand(instr, b));
  ir_set_use(&instr->operands[b], first);
}

static void reverse_rows(Module *module, Instr *scan, Value *rows) {
  Builder after = builder_at(module, scan);
  after.position = scan->next;
  Dim starts[MAX_RANK] = {dim_minus(scan->loop.length, DIM(1))};
  int64_t steps[MAX_RANK];
  for (int axis = 0; axis < MAX_RANK; axis++) steps[axis] = axis ? 1 : -1;
  Value *reversed = ir_slice(&after, rows, starts, steps, rows->shape);
  if (!module_is_sound(module) || reversed == rows) return;
  ir_replace_uses(rows, reversed);
  ir_set_use(&reversed->producer->operands[0], rows);
}

// The last carried value changes places with it, and it becomes the first stacked one.
static void stack_rows(Module *module, Instr *scan, int index, int64_t direction) {
  Region *body = scan->regions;
  Instr *write = ir_operand(body->last, index)->producer;
  Builder b = builder_at(module, write);
  Dims shape = *scan->results[index]->shape;
  dims_remove(&shape, 0);
  Value *row = ir_reshape(&b, ir_operand(write, 1), &shape);
  if (!module_is_sound(module)) return;
  ir_set_use(&body->last->operands[index], row);
  ir_erase(write);
  int last = --scan->loop.num_carried;
  swap_operands(scan, index, last);
  swap_operands(body->last, index, last);
  swap_values(scan->results, index, last);
  swap_values(body->arguments, 1 + index, 1 + last);
  ir_set_use(&scan->operands[last], NULL);
  scan->num_operands--;
  body->num_arguments--;
  if (direction < 0) reverse_rows(module, scan, scan->results[last]);
}

static void resolve_indices_in(Pass *pass, Region *region) {
  EACH_INSTR(instr, region)
  if (instr->opcode == IR_GATHER && module_is_sound(pass->module)) gather_in_place(pass->module, instr);
  Instr *scan = region->owner;
  if (!scan || scan->opcode != IR_SCAN) return;
  EACH_INSTR(instr, region)
  if (instr->num_results && ir_made_by_op(ir_result(instr), "XlaDynamicSlice") &&
      module_is_sound(pass->module))
    read_in_place(pass->module, scan, instr);
  for (int index = scan->loop.num_carried - 1; index >= 0 && module_is_sound(pass->module); index--) {
    int64_t direction = filling_direction(scan, index);
    if (direction) stack_rows(pass->module, scan, index, direction);
  }
}

void resolve_indices(Pass *pass) { visit_regions(pass, resolve_indices_in); }
