// A while loop that only counts becomes a scan. Lists that it reads or fills one item an iteration become
// tensors.
#include "compiler/passes/passes.h"

typedef enum Role { ROLE_CARRIED, ROLE_COUNTER, ROLE_ALL_ITEMS, ROLE_LAST_ITEM } Role;

typedef struct Loop {
  Builder b;
  Instr *instr;
  Region *body;
  Role *roles;
  Dim length, iteration;
} Loop;

static Value *initial(const Loop *loop, int index) { return ir_operand(loop->instr, index); }
static Value *yielded(const Loop *loop, int index) { return ir_operand(loop->body->last, index); }

static bool is_early_number(const Value *value) {
  return value->elements && !ir_rank(value) && !dim_is_late(value->elements[0]);
}

static bool is_counter(const Loop *loop, int index) {
  const Instr *sum = ir_made_by_map(yielded(loop, index), MAP_ADD);
  double step;
  return sum && !sum->predicate.value && is_early_number(initial(loop, index)) &&
         initial(loop, index)->dtype != DT_BOOL && ir_operand(sum, 0) == loop->body->arguments[index] &&
         ir_is_number(ir_operand(sum, 1), &step) && step == 1 && !ir_rank(ir_result(sum));
}

// Whether the value is a counter as that region sees it, and what it starts from.
static bool counts_from(const Loop *loop, const Value *value, const Region *region, Dim *start) {
  if (value->owner != region || loop->roles[value->index] != ROLE_COUNTER) return false;
  *start = initial(loop, value->index)->elements[0];
  return true;
}

static bool find_length(const Loop *loop, const Value *condition, int depth, Dim *length) {
  enum { DEEPEST = 4 };
  const Instr *both = ir_made_by_map(condition, MAP_AND), *less = ir_made_by_map(condition, MAP_LESS);
  Dim other;
  if (both && depth < DEEPEST && find_length(loop, ir_operand(both, 0), depth + 1, length) &&
      find_length(loop, ir_operand(both, 1), depth + 1, &other)) {
    *length = dim_min(*length, other);
    return true;
  }
  if (!less || less->predicate.value || !is_early_number(ir_operand(less, 1)) ||
      !counts_from(loop, ir_operand(less, 0), &loop->instr->regions[WHILE_CONDITION], &other))
    return false;
  *length = dim_minus(ir_operand(less, 1)->elements[0], other);
  return dim_assume_at_least(DIM(INT32_MAX), ir_operand(less, 1)->elements[0]);
}

static Role role_of_list(const Loop *loop, int index) {
  const Instr *reserve = ir_made_by_op(initial(loop, index), "TensorListReserve");
  const Instr *set = ir_made_by_op(yielded(loop, index), "TensorListSetItem");
  const Value *list = loop->body->arguments[index];
  if (!reserve || !set || ir_operand(set, 0) != list || !ir_has_one_use(list) ||
      !ir_has_one_use(ir_result(set)) || loop->instr->regions[WHILE_CONDITION].arguments[index]->uses ||
      !is_early_number(ir_operand(reserve, 1)))
    return ROLE_CARRIED;
  const Value *position = ir_operand(set, 1), *item = ir_operand(set, 2);
  if (!dtype_is_plain(item->dtype) || item->dtype != attr_type(reserve->opaque.attrs, "element_dtype") ||
      dims_are_late(item->shape) || ir_rank(item) == MAX_RANK || set->predicate.value)
    return ROLE_CARRIED;
  Dim room = ir_operand(reserve, 1)->elements[0], start;
  if (counts_from(loop, position, loop->body, &start))
    return dim_is(start, 0) && dim_assume_equal(room, loop->length) ? ROLE_ALL_ITEMS : ROLE_CARRIED;
  bool overwrites = is_early_number(position) && dim_is(position->elements[0], 0) && dim_is(room, 1);
  return overwrites && dtype_in(item->dtype, FLOAT_TYPES | INDEX_TYPES) ? ROLE_LAST_ITEM : ROLE_CARRIED;
}

static bool find_roles(Loop *loop) {
  Instr *instr = loop->instr;
  const Region *condition = &instr->regions[WHILE_CONDITION];
  EACH_INSTR(inner, condition)
  if (!ir_is_total(inner) && inner->opcode != IR_YIELD) return false;
  for (int i = 0; i < instr->num_operands; i++)
    loop->roles[i] = is_counter(loop, i) ? ROLE_COUNTER : ROLE_CARRIED;
  if (ir_binds_symbols(instr) || !find_length(loop, ir_operand(condition->last, 0), 0, &loop->length) ||
      !dim_assume_at_least(loop->length, DIM(1)))
    return false;
  for (int i = 0; i < instr->num_operands; i++)
    if (initial(loop, i)->dtype == DT_VARIANT) loop->roles[i] = role_of_list(loop, i);
  return true;
}

static void read_rows_in_place(const Loop *loop) {
  EACH_INSTR(instr, loop->body) {
    Dim start;
    if (instr->opcode != IR_OPAQUE || !instr->opaque.reads_a_row ||
        !counts_from(loop, ir_operand(instr, 1), loop->body, &start))
      continue;
    Value *rows = ir_operand(ir_operand(instr, 0)->producer, 0);
    if (!dim_assume_between(start, DIM(0), dim_minus(ir_dim(rows, 0), loop->length))) continue;
    Builder b = builder_at(loop->b.module, instr);
    instr->is_kept = false;
    replace_instr(b.module, instr, ir_slice_axis(&b, rows, 0, dim_plus(start, loop->iteration), DIM(1)));
  }
}

static Value *item_of(const Loop *loop, int index) { return ir_operand(yielded(loop, index)->producer, 2); }

static Value *as_list(Loop *loop, int index, Value *rows) {
  const Instr *reserve = initial(loop, index)->producer;
  Value *operands[] = {rows, ir_operand(reserve, 0)};
  return ir_apply(&loop->b, "TensorListFromTensor", reserve->opaque.attrs, operands, COUNT_OF(operands),
                  DT_VARIANT);
}

// The scan's results are those of the indices in `order`.
static int order_results(const Loop *loop, int *order, int *num_carried) {
  int count = 0;
  for (int i = 0; i < loop->instr->num_operands; i++)
    if (loop->roles[i] == ROLE_CARRIED || loop->roles[i] == ROLE_LAST_ITEM) order[count++] = i;
  *num_carried = count;
  for (int i = 0; i < loop->instr->num_operands; i++)
    if (loop->roles[i] == ROLE_ALL_ITEMS) order[count++] = i;
  return count;
}

static Instr *add_scan(Loop *loop, const int *order, int count, int num_carried) {
  Module *module = loop->b.module;
  Value **like = MODULE_NEW(module, Value *, 1 + num_carried);
  if (!like) return NULL;
  like[0] = ir_new_value(module, DT_INVALID, &(Dims){0});
  for (int i = 0; i < num_carried; i++) {
    const Value *item = loop->roles[order[i]] == ROLE_LAST_ITEM ? item_of(loop, order[i]) : NULL;
    like[1 + i] = item ? ir_broadcast(&loop->b, ir_scalar(&loop->b, item->dtype, 0, 0), item->shape)
                       : initial(loop, order[i]);
  }
  Instr *scan = ir_add(&loop->b, IR_SCAN, like + 1, num_carried, count);
  if (!scan || !ir_add_regions(module, scan, 1)) return NULL;
  scan->loop.length = loop->length;
  scan->loop.num_carried = num_carried;
  scan->has_effect = loop->instr->has_effect;
  scan->is_kept = loop->instr->is_kept;
  for (int i = 0; i < count; i++) {
    const Value *old =
        loop->roles[order[i]] == ROLE_CARRIED ? loop->instr->results[order[i]] : item_of(loop, order[i]);
    Dims shape = *old->shape;
    if (i >= num_carried) dims_insert(&shape, 0, loop->length);
    Value *result = ir_add_result(module, scan, old->dtype, &shape);
    result->hints = old->hints;
    result->is_ref = old->is_ref;
    if (i < num_carried) like[1 + i] = result;
  }
  if (!ir_add_arguments(module, scan->regions, like, 1 + num_carried)) return NULL;
  ir_set_shape(module, scan->regions->arguments[0], &SHAPE(UNKNOWN));
  loop->iteration = ir_dim(scan->regions->arguments[0], 0);
  return module_is_sound(module) ? scan : NULL;
}

static void move_body(Loop *loop, Instr *scan, const int *order) {
  Region *body = scan->regions;
  Builder inside = {.module = loop->b.module, .region = body, .origin = loop->b.origin};
  Value **yields = MODULE_NEW(inside.module, Value *, scan->num_results);
  if (!yields) return;
  read_rows_in_place(loop);
  for (int i = 0; i < loop->instr->num_operands; i++) {
    if (loop->roles[i] != ROLE_COUNTER) continue;
    Dim count = dim_plus(initial(loop, i)->elements[0], loop->iteration);
    ir_replace_uses(loop->body->arguments[i], ir_sizes(&inside, initial(loop, i)->dtype, &(Dims){0}, &count));
  }
  for (int i = 0; i < scan->num_operands; i++)
    if (loop->roles[order[i]] == ROLE_CARRIED)
      ir_replace_uses(loop->body->arguments[order[i]], body->arguments[1 + i]);
  int stays = ir_new_mark(inside.module);
  for (int i = 0; i < scan->num_results; i++) {
    bool is_list = loop->roles[order[i]] != ROLE_CARRIED;
    yields[i] = is_list ? item_of(loop, order[i]) : yielded(loop, order[i]);
    if (is_list) yielded(loop, order[i])->producer->mark = stays;
  }
  EACH_INSTR(instr, loop->body)
  if (instr->mark != stays && instr->opcode != IR_YIELD) ir_move(instr, body, NULL);
  ir_add_yield(&inside, body, yields, scan->num_results);
}

void raise_scan(Module *module, Instr *instr, Value **results) {
  Loop loop = {.b = builder_at(module, instr),
               .instr = instr,
               .body = &instr->regions[WHILE_BODY],
               .roles = MODULE_NEW(module, Role, instr->num_operands)};
  int *order = MODULE_NEW(module, int, instr->num_operands), num_carried;
  if (!order || !find_roles(&loop)) return;
  int count = order_results(&loop, order, &num_carried);
  Instr *scan = add_scan(&loop, order, count, num_carried);
  if (!scan) return;
  move_body(&loop, scan, order);
  for (int i = 0; i < count; i++) {
    Value *result = scan->results[i];
    if (loop.roles[order[i]] == ROLE_LAST_ITEM) result = ir_with_rank(&loop.b, result, ir_rank(result) + 1);
    results[order[i]] = loop.roles[order[i]] == ROLE_CARRIED ? result : as_list(&loop, order[i], result);
  }
  for (int i = 0; i < instr->num_operands; i++) {
    if (loop.roles[i] != ROLE_COUNTER) continue;
    Dim end = dim_plus(initial(&loop, i)->elements[0], loop.length);
    results[i] = ir_sizes(&loop.b, initial(&loop, i)->dtype, &(Dims){0}, &end);
  }
  ir_erase(instr);
}
