#include "compiler/passes/progression.h"

enum { MOST_VALUES = 128, LARGEST_STEP = INT16_MAX, EACH_ELEMENT = -1 };

typedef struct Reader {
  Dim length;
  Dim iteration;  // 0 outside a scan.
  int element;    // Or EACH_ELEMENT.
  int *budget;    // Of values to look at.
} Reader;

static Progression minus(Progression a, Progression b) {
  return (Progression){dim_minus(a.first, b.first), a.length, a.step - b.step};
}

static Progression times(Progression a, int64_t factor) {
  return (Progression){dim_times(a.first, DIM(factor)), a.length, size_multiply(a.step, factor)};
}

static bool stays_at_least(Progression a, Dim low) {
  Dim last = dim_plus(a.first, dim_times(dim_minus(a.length, DIM(1)), DIM(a.step)));
  return dim_assume_at_least(a.step < 0 ? last : a.first, low);
}

bool progression_stays_between(const Progression *progression, Dim low, Dim high) {
  return stays_at_least(*progression, low) &&
         stays_at_least(times(*progression, -1), dim_minus(DIM(0), high));
}

static bool read_value(Reader reader, const Value *value, Progression *result);

static bool read_pair(Reader reader, const Instr *map, int first, Progression pair[2]) {
  return read_value(reader, ir_operand(map, first), &pair[0]) &&
         read_value(reader, ir_operand(map, first + 1), &pair[1]);
}

// Negative indices are wrapped by a choice that comes out the same throughout.
static bool read_choice(Reader reader, const Instr *select, Progression *result) {
  const Instr *less = ir_made_by_map(ir_operand(select, 0), MAP_LESS);
  Progression pair[2];
  if (!less || !read_pair(reader, less, 0, pair)) return false;
  bool is_less = !stays_at_least(minus(pair[0], pair[1]), DIM(0));
  if (is_less && !stays_at_least(minus(pair[1], pair[0]), DIM(1))) return false;
  return read_value(reader, ir_operand(select, is_less ? 1 : 2), result);
}

// Where the two meet in the request at hand, the one that moves is the likelier to be chosen in others.
static bool choose_extreme(const Progression pair[2], bool is_minimum, Progression *result) {
  for (int i = 0; i < 2; i++) {
    int chosen = i ^ (pair[1].step != 0), larger = chosen ^ is_minimum;
    *result = pair[chosen];
    if (stays_at_least(minus(pair[larger], pair[!larger]), DIM(0))) return true;
  }
  return false;
}

static bool read_map(Reader reader, const Instr *map, Progression *result) {
  if (map->map == MAP_CONVERT) return read_value(reader, ir_operand(map, 0), result);
  if (map->map == MAP_SELECT) return read_choice(reader, map, result);
  Progression pair[2];
  if (map->num_operands != 2 || !read_pair(reader, map, 0, pair)) return false;
  if (map->map == MAP_MIN || map->map == MAP_MAX) return choose_extreme(pair, map->map == MAP_MIN, result);
  if (map->map == MAP_ADD || map->map == MAP_SUB) {
    *result = minus(pair[0], times(pair[1], map->map == MAP_SUB ? 1 : -1));
    return true;
  }
  for (int i = 0; map->map == MAP_MUL && i < 2; i++) {
    if (pair[i].step || !dim_is_static(pair[i].first)) continue;
    *result = times(pair[!i], dim_resolve(pair[i].first).constant);
    return true;
  }
  return false;
}

static bool read_part(Reader reader, const Instr *concat, Progression *result) {
  for (int i = 0; i < concat->num_operands; i++) {
    int64_t length = dim_static(dims_count(ir_operand(concat, i)->shape));
    if (length == UNKNOWN) return false;
    if (reader.element < length) return read_value(reader, ir_operand(concat, i), result);
    reader.element -= (int)length;
  }
  return false;
}

static bool read_slice(Reader reader, const Instr *slice, Progression *result) {
  const Value *vector = ir_operand(slice, 0);
  Reader all = reader;
  Progression whole;
  all.length = dims_count(vector->shape);
  if (ir_rank(vector) != 1 || !read_value(all, vector, &whole)) return false;
  *result = (Progression){dim_plus(whole.first, dim_times(slice->slice.starts[0], DIM(whole.step))),
                          reader.length, size_multiply(whole.step, slice->slice.steps[0])};
  return true;
}

static bool read_made(Reader reader, const Instr *instr, Progression *result) {
  if (instr->opcode == IR_MAP) return read_map(reader, instr, result);
  if (instr->opcode == IR_RESHAPE) return read_value(reader, ir_operand(instr, 0), result);
  if (reader.element != EACH_ELEMENT) return instr->opcode == IR_CONCAT && read_part(reader, instr, result);
  if (instr->opcode == IR_SLICE) return read_slice(reader, instr, result);
  if (instr->opcode != IR_IOTA) return false;
  *result = (Progression){instr->iota.start, reader.length, instr->iota.step};
  return true;
}

static bool read_constant(const Tensor *vector, Progression *result) {
  int64_t count = tensor_count(vector), first = count ? tensor_int(vector, 0) : 0;
  int64_t step = count > 1 ? size_add(tensor_int(vector, 1), size_multiply(first, -1)) : 0;
  for (int64_t i = 0; i < count; i++)
    if (tensor_int(vector, i) != size_add(first, size_multiply(step, i))) return false;
  *result = (Progression){DIM(first), DIM(count), step};
  return true;
}

static bool read_size(Reader reader, Dim size, Progression *result) {
  static const int64_t steps[] = {0, 1, -1};
  for (size_t i = 0; i < COUNT_OF(steps); i++) {
    *result =
        (Progression){dim_minus(size, dim_times(reader.iteration, DIM(steps[i]))), reader.length, steps[i]};
    if (!dim_is_late(result->first)) return true;
  }
  return false;
}

static bool is_vector(const Value *value) {
  int long_axes = 0;
  for (int axis = 0; axis < ir_rank(value); axis++) long_axes += !dim_is(ir_dim(value, axis), 1);
  return long_axes <= 1 && !dims_are_late(value->shape);
}

static bool read_value(Reader reader, const Value *value, Progression *result) {
  if (!dtype_in(value->dtype, INDEX_TYPES) || !is_vector(value) || --*reader.budget < 0) return false;
  if (dim_is(dims_count(value->shape), 1)) reader.element = 0;
  bool is_read;
  if (value->elements && reader.element != EACH_ELEMENT)
    is_read = read_size(reader, value->elements[reader.element], result);
  else if (value->constant && reader.element == EACH_ELEMENT)
    is_read = read_constant(value->constant, result);
  else
    is_read = value->producer && read_made(reader, value->producer, result);
  return is_read && MAX(result->step, -result->step) <= LARGEST_STEP &&
         progression_stays_between(result, DIM(-INT32_MAX), DIM(INT32_MAX));
}

bool progression_in_scan(const Instr *scan, const Value *list, int element, Progression *progression) {
  Reader reader = {.length = scan->loop.length,
                   .iteration = ir_dim(scan->regions->arguments[0], 0),
                   .element = element,
                   .budget = &(int){MOST_VALUES}};
  return read_value(reader, list, progression);
}

bool progression_of_vector(const Value *vector, Progression *progression) {
  Reader reader = {
      .length = dims_count(vector->shape), .element = EACH_ELEMENT, .budget = &(int){MOST_VALUES}};
  return read_value(reader, vector, progression) && dim_assume_at_least(reader.length, DIM(1));
}
