// Computing values while compiling: lists of sizes symbolically, small constants at once, and weights by a
// recipe that is followed when they are packed.
#include "compiler/ir/build.h"
#include "compiler/ir/layout.h"
#include "compiler/ir/weight_store.h"

enum { LARGEST_GROWN_CONSTANT = 1 << 16, DEEPEST_FOLD = 16 };

// --- Lists of sizes ---

static int64_t static_count(const Value *value) {
  return ir_rank(value) == UNKNOWN ? UNKNOWN : dim_static(dims_count(value->shape));
}

static bool read_layout(const Layout *layout, int64_t count, Dim *elements) {
  for (int64_t i = 0; i < count; i++) {
    Dim at = layout->offset;
    for (int64_t factor = layout->count - 1, rest = i; factor >= 0; factor--) {
      int64_t size = MAX(1, dim_static(layout->sizes[factor]));
      at = dim_plus(at, dim_times(DIM(rest % size), layout->strides[factor]));
      rest /= size;
    }
    if (dim_static(at) < 0 || dim_static(at) >= static_count(layout->base)) return false;
    elements[i] = layout->base->elements[dim_static(at)];
  }
  return true;
}

// Sums and products may wrap as they like, since the low bits come out right. Any other op needs the number
// that the tensor would really hold. A lone late size is taken to fit.
static bool fits(Dim dim, DType dtype) {
  int64_t limit = dtype == DT_INT32 ? INT32_MAX : (int64_t)1 << 62;
  if (dim_is_late(dim))
    return dim_cost(dim) == 1 && dim_sample(dim) < 1 << 16 && dim_sample(dim) > -(1 << 16);
  return dim_assume_between(dim, DIM(-limit), DIM(limit));
}

static bool decide_at_least(Dim a, Dim b, Dim *truth) {
  *truth = DIM(dim_assume_at_least(a, b));
  return truth->constant || dim_assume_at_least(b, dim_plus(a, DIM(1)));
}

static bool decide_equal(Dim a, Dim b, bool wanted, Dim *truth) {
  bool is_equal = dim_assume_equal(a, b);
  *truth = DIM(is_equal == wanted);
  return is_equal || dim_assume_at_least(a, dim_plus(b, DIM(1))) ||
         dim_assume_at_least(b, dim_plus(a, DIM(1)));
}

static bool is_modest(Dim dim) { return dim.constant <= INT32_MAX && dim.constant >= INT32_MIN; }

static bool map_element(MapOp op, DType dtype, Dim a, Dim b, Dim *result) {
  bool wraps = op == MAP_NEG || op == MAP_ADD || op == MAP_SUB || op == MAP_MUL;
  if (!is_modest(a) || !is_modest(b) || (!wraps && !(fits(a, dtype) && fits(b, dtype)))) return false;
  switch (op) {
    case MAP_CONVERT:
      *result = a;
      return true;
    case MAP_NEG:
      *result = dim_minus(DIM(0), a);
      break;
    case MAP_ADD:
      *result = dim_plus(a, b);
      break;
    case MAP_SUB:
      *result = dim_minus(a, b);
      break;
    case MAP_MUL:
      *result = dim_times(a, b);
      break;
    case MAP_FLOOR_DIV:
    case MAP_FLOOR_MOD:
      if (!dim_assume_at_least(b, DIM(1))) return false;
      *result = dim_floor_divide(a, b);
      if (op == MAP_FLOOR_MOD) *result = dim_minus(a, dim_times(*result, b));
      return true;
    case MAP_MIN:
    case MAP_MAX:
      if (decide_at_least(a, b, result))
        *result = result->constant == (op == MAP_MAX) ? a : b;
      else
        *result = (op == MAP_MAX ? dim_max : dim_min)(a, b);
      return true;
    case MAP_EQUAL:
    case MAP_NOT_EQUAL:
      return decide_equal(a, b, op == MAP_EQUAL, result);
    case MAP_LESS:
    case MAP_LESS_EQUAL:
      return decide_at_least(b, dim_plus(a, DIM(op == MAP_LESS)), result);
    default:
      return false;
  }
  // The arithmetic of sizes saturates where that of tensors wraps.
  enum { COSTLIEST = 64 };
  int64_t limit = (int64_t)1 << 62;
  if (dim_cost(*result) > COSTLIEST) return false;
  return dim_is_late(*result) ? dim_sample(*result) <= INT32_MAX && dim_sample(*result) >= INT32_MIN
                              : dim_assume_between(*result, DIM(-limit), DIM(limit));
}

static bool map_elements(const Instr *instr, int64_t count, Dim *elements) {
  const Value *result = ir_result(instr);
  Dim operands[2][MAX_ELEMENTS] = {0};
  if (instr->num_operands > 2 || (instr->map == MAP_CONVERT && result->dtype == DT_BOOL)) return false;
  for (int i = 0; i < instr->num_operands; i++) {
    Layout layout = layout_dense(ir_operand(instr, i));
    if (!layout_broadcast(&layout, layout.base->shape, result->shape) ||
        !read_layout(&layout, count, operands[i]))
      return false;
  }
  for (int64_t i = 0; i < count; i++)
    if (!map_element(instr->map, ir_operand(instr, 0)->dtype, operands[0][i], operands[1][i], &elements[i]))
      return false;
  return true;
}

static bool reduce_elements(const Instr *instr, Dim *total) {
  static const MapOp ops[] = {[REDUCE_SUM] = MAP_ADD,
                              [REDUCE_MEAN] = MAP_DIV,
                              [REDUCE_PRODUCT] = MAP_MUL,
                              [REDUCE_MAX] = MAP_MAX,
                              [REDUCE_MIN] = MAP_MIN};
  const Value *x = ir_operand(instr, 0);
  if (static_count(x) < 1) return false;
  *total = x->elements[0];
  for (int64_t i = 1; i < static_count(x); i++)
    if (!map_element(ops[instr->reduce.op], x->dtype, *total, x->elements[i], total)) return false;
  return true;
}

static void concat_elements(const Instr *instr, Dim *elements) {
  int64_t rows = dim_static(dims_product(ir_result(instr)->shape, 0, instr->axis));
  for (int64_t row = 0; row < rows; row++)
    for (int i = 0; i < instr->num_operands; i++) {
      int64_t width = static_count(ir_operand(instr, i)) / rows;
      memcpy(elements, ir_operand(instr, i)->elements + row * width, (size_t)width * sizeof *elements);
      elements += width;
    }
}

static bool gather_elements(const Value *table, const Value *indices, Dim *elements) {
  for (int64_t i = 0; ir_rank(table) == 1 && i < static_count(indices); i++) {
    int64_t index = dim_static(indices->elements[i]);
    if (index < 0 || index >= static_count(table)) return false;
    elements[i] = table->elements[index];
  }
  return ir_rank(table) == 1;
}

static bool compute_elements(const Instr *instr, int64_t count, Dim *elements) {
  if (ir_is_view(instr)) {
    Layout layout = layout_dense(ir_operand(instr, 0));
    return layout_apply(&layout, instr) && read_layout(&layout, count, elements);
  }
  switch (instr->opcode) {
    case IR_IOTA:
      for (int64_t i = 0; i < count; i++)
        elements[i] = dim_plus(instr->iota.start, DIM(i * instr->iota.step));
      return true;
    case IR_CONCAT:
      concat_elements(instr, elements);
      return true;
    case IR_GATHER:
      return gather_elements(ir_operand(instr, 0), ir_operand(instr, 1), elements);
    case IR_MAP:
      return map_elements(instr, count, elements);
    case IR_REDUCE:
      return count == 1 && reduce_elements(instr, elements);
    default:
      return false;
  }
}

static Value *fold_sizes(Module *module, Instr *instr) {
  const Value *result = ir_result(instr);
  int64_t count = static_count(result);
  Builder b = builder_at(module, instr);
  if (instr->opcode == IR_SIZES)
    return ir_is_static(instr) ? ir_sizes(&b, result->dtype, result->shape, result->elements) : NULL;
  if (!dtype_in(result->dtype, INDEX_TYPES | TYPE(BOOL)) || count < 0 || count > MAX_ELEMENTS) return NULL;
  for (int i = 0; i < instr->num_operands; i++)
    if (!ir_operand(instr, i)->elements) return NULL;
  Dim elements[MAX_ELEMENTS];
  return compute_elements(instr, count, elements) ? ir_sizes(&b, result->dtype, result->shape, elements)
                                                  : NULL;
}

// --- Small constants ---

static bool has_small_constants(const Instr *instr) {
  for (int i = 0; i < instr->num_operands; i++)
    if (!ir_operand(instr, i)->constant ||
        dtype_in(ir_operand(instr, i)->dtype, TYPE(RESOURCE) | TYPE(VARIANT)))
      return false;
  return true;
}

static bool has_small_results(const Instr *instr) {
  for (int i = 0; i < instr->num_results; i++) {
    const Value *result = instr->results[i];
    Shape shape = dims_static(result->shape);
    if (dtype_in(result->dtype, TYPE(RESOURCE) | TYPE(VARIANT))) return false;
    if (shape_is_known(&shape) ? shape_count(&shape) > SMALL_CONSTANT || shape_count(&shape) == UNKNOWN
                               : !instr->opaque.op->shape)
      return false;
  }
  return true;
}

// A failure is left for the run to report.
bool ir_evaluate(Module *module, const Instr *instr, Value **results) {
  if (!instr->opaque.is_pure || !has_small_constants(instr) || !has_small_results(instr)) return false;
  SCOPED(arena_free) Arena arena = {0};
  const Tensor **inputs = ARENA_NEW(&arena, const Tensor *, instr->num_operands);
  Tensor *outputs = ARENA_NEW(&arena, Tensor, instr->num_results);
  if (!inputs || !outputs) return module_note(module, out_of_memory());
  for (int i = 0; i < instr->num_operands; i++) inputs[i] = ir_operand(instr, i)->constant;
  for (int i = 0; i < instr->num_results; i++) outputs[i].dtype = instr->results[i]->dtype;
  RunState run = {.threads = module->threads};
  if (!succeeded(op_evaluate(instr->opaque.op, instr->opaque.attrs, inputs, instr->num_operands, outputs,
                             instr->num_results, &run)))
    return false;
  for (int i = 0; i < instr->num_results; i++) {
    results[i] = ir_constant(module, &outputs[i]);
    tensor_release(&outputs[i]);
  }
  return true;
}

Value *ir_fold(Module *module, Instr *instr) {
  Value *folded = fold_sizes(module, instr);
  const Value *result = ir_result(instr);
  if (folded || !result->is_invariant || !has_small_constants(instr)) return folded;
  if (instr->opcode == IR_RESHAPE) {
    Tensor view = *ir_operand(instr, 0)->constant;
    view.shape = dims_static(result->shape);
    return ir_constant(module, &view);
  }
  // A broadcast is better left for its users to see through.
  if (static_count(result) > (instr->opcode == IR_BROADCAST ? MAX_ELEMENTS : SMALL_CONSTANT)) return NULL;
  Instr *opaque = ir_as_opaque(module, instr);
  if (!opaque) return NULL;
  ir_evaluate(module, opaque, &folded);
  ir_erase(opaque);
  return folded;
}

// --- Weights ---

static Value *fold_weight(Module *module, Value *value, int depth);

static Value *derive(Module *module, Instr *instr, int depth) {
  Ingredient *ingredients = MODULE_NEW(module, Ingredient, instr->num_operands);
  int64_t given = 0;
  for (int i = 0; ingredients && i < instr->num_operands; i++) {
    Value *operand = fold_weight(module, ir_operand(instr, i), depth + 1);
    if (!operand || !module_is_sound(module)) return NULL;
    ir_replace_uses(ir_operand(instr, i), operand);
    ingredients[i] = (Ingredient){operand->constant, operand->weight};
    given = size_add(given, static_count(operand));
  }
  Value *result = ir_result(instr);
  if (!ingredients || static_count(result) > MAX(given, LARGEST_GROWN_CONSTANT)) return NULL;
  Tensor like = {result->dtype, .shape = dims_static(result->shape)};
  SCOPED(object_release_scoped) Weight *weight = NULL;
  if (ir_evaluate(module, instr, &result)) return result;
  Status *status = weight_store_derive(module->store, instr->opaque.op, instr->opaque.attrs, ingredients,
                                       instr->num_operands, &like, &weight);
  if (!module_note(module, status) || !weight) return NULL;
  if (static_count(result) > SMALL_CONSTANT) return ir_weight(module, weight);
  SCOPED(tensor_release) Tensor small = {0};
  return succeeded(weight_read(weight, module->threads, &small)) ? ir_constant(module, &small) : NULL;
}

static Value *fold_weight(Module *module, Value *value, int depth) {
  if (!value->is_invariant || ir_is_constant(value)) return value->is_invariant ? value : NULL;
  if (depth == DEEPEST_FOLD || value->producer->num_results > 1) return NULL;
  Instr *instr = value->producer, *opaque = instr->opcode == IR_OPAQUE ? instr : ir_as_opaque(module, instr);
  Value *folded = opaque ? derive(module, opaque, depth) : NULL;
  if (opaque && opaque != instr) ir_erase(opaque);
  // A failure is left for the run to report.
  SCOPED(tensor_release) Tensor trial = {0};
  bool may_fail = folded && folded->weight && !ir_is_total(instr) && !folded->weight->forms;
  return may_fail && !succeeded(weight_read(folded->weight, module->threads, &trial)) ? NULL : folded;
}

Value *ir_fold_weight(Module *module, Value *value) { return fold_weight(module, value, 0); }
