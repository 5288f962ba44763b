// Instructions that wrap a kernel of the op tables: what its shape rule can tell of them, and the ops that
// stand for the IR's own instructions.
#include "compiler/ir/build.h"

static const Attrs no_attrs;

// The operands as a shape rule sees them: what is static or, `at_sample`, as in the request at hand.
static Status *describe_operand(const Value *value, bool at_sample, Arena *arena, const Tensor **described,
                                const Hints **hints) {
  Tensor *tensor = ARENA_NEW(arena, Tensor, 1);
  TRY_ALLOC(tensor);
  *tensor = value->constant ? *value->constant : (Tensor){value->dtype, .shape = dims_static(value->shape)};
  *described = tensor;
  *hints = at_sample ? NULL : value->hints;
  for (int axis = 0; at_sample && axis < ir_rank(value); axis++)
    tensor->shape.dims[axis] = dim_sample(ir_dim(value, axis));
  int64_t count = value->elements && !value->constant ? tensor_count(tensor) : 0;
  if (count && at_sample) {
    TRY_ALLOC(tensor->data = ARENA_NEW(arena, int64_t, count));
    for (int64_t i = 0; i < count; i++) tensor_set_int(tensor, i, dim_sample(value->elements[i]));
  } else if (count && count <= MAX_RANK && ir_rank(value) <= 1) {
    Hints *known = ARENA_NEW(arena, Hints, 1);
    TRY_ALLOC(known);
    *known = (Hints){.has_elements = true, .elements = {(int)count}};
    for (int64_t i = 0; i < count; i++)
      known->elements.dims[i] = MAX(UNKNOWN, dim_static(value->elements[i]));
    *hints = known;
  }
  return OK;
}

static Status *infer(const Instr *instr, bool at_sample, Arena *arena, OpContext *ctx) {
  const Tensor **inputs = ARENA_NEW(arena, const Tensor *, instr->num_operands);
  const Hints **hints = ARENA_NEW(arena, const Hints *, instr->num_operands);
  *ctx = (OpContext){.op = instr->opaque.op,
                     .attrs = instr->opaque.attrs,
                     .num_inputs = instr->num_operands,
                     .num_outputs = instr->num_results,
                     .inputs = inputs,
                     .outputs = ARENA_NEW(arena, Tensor, instr->num_results),
                     .input_hints = hints,
                     .output_hints = ARENA_NEW(arena, Hints, instr->num_results)};
  TRY_ALLOC(inputs && hints && ctx->outputs && ctx->output_hints);
  for (int i = 0; i < instr->num_results; i++) OUT(i)->dtype = instr->results[i]->dtype;
  for (int i = 0; i < instr->num_operands; i++)
    TRY(describe_operand(ir_operand(instr, i), at_sample, arena, &inputs[i], &hints[i]));
  return op_infer(ctx);
}

static Status *infer_static(Module *module, Instr *instr) {
  SCOPED(arena_free) Arena arena = {0};
  OpContext context, *ctx = &context;
  TRY(infer(instr, false, &arena, ctx));
  bool is_static = !ctx->missed_a_value;
  for (int i = 0; i < instr->num_operands; i++)
    is_static &= shape_is_known(IN_SHAPE(i)) && !dtype_in(IN(i)->dtype, TYPE(RESOURCE) | TYPE(VARIANT));
  for (int i = 0; i < instr->num_results; i++) {
    Value *result = instr->results[i];
    const Hints *hints = &ctx->output_hints[i];
    Dims dims = dims_of_shape(OUT_SHAPE(i));
    TRY_ALLOC(result->shape = module_copy(module, &dims, sizeof dims));
    is_static &= shape_count(OUT_SHAPE(i)) != UNKNOWN;
    // What a handle op declares of its variable is no promise.
    if (hints->held_dtype && result->dtype == DT_VARIANT)
      result->hints = module_copy(module, hints, sizeof *hints);
  }
  instr->opaque.is_static = is_static;
  return module_status(module);
}

Status *ir_begin_opaque(Builder *b, const OpCall *call, Instr **made) {
  *made = NULL;
  Instr *instr = ir_add(b, IR_OPAQUE, call->operands, call->num_operands, call->num_results);
  TRY_ALLOC(instr);
  instr->opaque.op = call->op;
  instr->opaque.attrs = call->attrs ? call->attrs : &no_attrs;
  for (int i = 0; i < call->num_operands; i++) instr->opaque.has_no_rule |= call->operands[i]->is_ref;
  for (int i = 0; i < call->num_results; i++) {
    bool is_ref = dtype_is_ref(call->types[i]);
    ir_add_result(b->module, instr, is_ref ? DT_RESOURCE : call->types[i], &(Dims){UNKNOWN})->is_ref = is_ref;
    instr->opaque.has_no_rule |= is_ref;
  }
  instr->opaque.is_pure = call->is_pure && !instr->opaque.has_no_rule;
  Status *status = module_status(b->module);
  if (!status && !instr->opaque.has_no_rule) status = infer_static(b->module, instr);
  if (status)
    ir_erase(instr);
  else
    *made = instr;
  return status;
}

// Whether the operands' sizes are all early, and some of them symbolic.
static bool is_worth_asking(const Instr *instr) {
  bool is_symbolic = false;
  for (int i = 0; i < instr->num_operands; i++) {
    const Value *operand = ir_operand(instr, i);
    if (dims_are_late(operand->shape)) return false;
    int64_t count = dim_static(dims_count(operand->shape));
    for (int64_t e = 0; operand->elements && e < count; e++)
      if (dim_is_late(operand->elements[e])) return false;
    is_symbolic |= count == UNKNOWN || (operand->elements && !operand->constant);
  }
  return is_symbolic && !instr->opaque.has_no_rule && !instr->opaque.is_static;
}

static ShapeQuery *ask_shape_rule(Module *module, const Instr *instr) {
  SCOPED(arena_free) Arena arena = {0};
  OpContext context, *ctx = &context;
  if (!succeeded(infer(instr, true, &arena, ctx))) {
    module->has_bad_sample = true;
    return NULL;
  }
  ShapeQuery *query = MODULE_NEW(module, ShapeQuery, 1);
  Value **operands = MODULE_NEW(module, Value *, instr->num_operands);
  Shape *samples = MODULE_NEW(module, Shape, instr->num_results);
  if (!samples) return NULL;
  for (int i = 0; i < instr->num_operands; i++) operands[i] = ir_operand(instr, i);
  for (int i = 0; i < instr->num_results; i++) samples[i] = *OUT_SHAPE(i);
  *query = (ShapeQuery){
      .instr = instr, .operands = operands, .num_operands = instr->num_operands, .samples = samples};
  return query;
}

static void give_symbols(Module *module, Value *result, ShapeQuery *query) {
  Dims dims = *result->shape;
  const Shape *sample = query ? &query->samples[result->index] : &UNKNOWN_SHAPE;
  // A rank that only the sample tells holds as long as the query has an answer, which takes one symbol.
  if (dims.rank == UNKNOWN && sample->rank > 0 && shape_count(sample) != UNKNOWN &&
      shape_count(sample) <= INT32_MAX)
    for (dims.rank = 0; dims.rank < sample->rank; dims.rank++) dims.at[dims.rank] = DIM(UNKNOWN);
  for (int axis = 0; axis < dims.rank; axis++) {
    int64_t size = shape_dim(sample, axis);
    if (!dim_is(dims.at[axis], UNKNOWN)) continue;
    Symbol symbol = {.kind = SYMBOL_QUERY, .source = query, .index = result->index, .axis = axis};
    dims.at[axis] = size != UNKNOWN && size <= INT32_MAX ? dim_symbol(&module->dims, symbol, size)
                                                         : ir_late_size(module, result, axis);
  }
  const Dims *kept = module_copy(module, &dims, sizeof dims);
  if (kept) result->shape = kept;
}

void ir_finish_opaque(Builder *b, Instr *instr, bool folds, Value **results) {
  if (folds && ir_evaluate(b->module, instr, results)) {
    ir_erase(instr);
    return;
  }
  bool keeps_shape = instr->opaque.op->shape == shape_unchanged && !instr->opaque.has_no_rule;
  bool is_invariant = folds && instr->opaque.is_pure && instr->opaque.is_static && instr->num_operands;
  for (int i = 0; i < instr->num_operands; i++) is_invariant &= ir_operand(instr, i)->is_invariant;
  ShapeQuery *query = !keeps_shape && is_worth_asking(instr) ? ask_shape_rule(b->module, instr) : NULL;
  for (int i = 0; i < instr->num_results; i++) {
    results[i] = instr->results[i];
    results[i]->is_invariant = is_invariant && dtype_is_plain(results[i]->dtype);
    if (keeps_shape && !i)
      results[i]->shape = ir_operand(instr, 0)->shape;
    else
      give_symbols(b->module, results[i], query);
  }
}

Value *ir_apply(Builder *b, const char *op, const Attrs *attrs, Value *const *operands, int count,
                DType dtype) {
  OpCall call = {.op = kernel_find(str_of(op)),
                 .attrs = attrs,
                 .operands = operands,
                 .num_operands = count,
                 .types = &dtype,
                 .num_results = 1,
                 .is_pure = true};
  Instr *instr;
  Value *result = &b->module->poison;
  if (module_note(b->module, ir_begin_opaque(b, &call, &instr))) ir_finish_opaque(b, instr, true, &result);
  return result;
}

// --- The IR's own instructions as ops ---

// An op on the instruction's operands, and then on a few more.
typedef struct Standin {
  const char *op;
  Value *extra[3];
} Standin;

static Value *int_list(Builder *b, const int64_t *values, int count) {
  Dim dims[MAX_ELEMENTS];
  for (int i = 0; i < count; i++) dims[i] = DIM(values[i]);
  return ir_size_list(b, dims, count);
}

static Standin slice_standin(Builder *b, const Instr *instr, Attrs *attrs) {
  const Dims *shape = ir_result(instr)->shape;
  Dim ends[MAX_RANK];
  int64_t open_ends = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    ends[axis] =
        dim_plus(instr->slice.starts[axis], dim_times(shape->at[axis], DIM(instr->slice.steps[axis])));
    open_ends |= (int64_t)(dim_sample(ends[axis]) < 0) << axis;
  }
  module_note(b->module, attrs_set_int(attrs, "end_mask", open_ends));
  return (Standin){"StridedSlice",
                   {ir_size_list(b, instr->slice.starts, shape->rank), ir_size_list(b, ends, shape->rank),
                    int_list(b, instr->slice.steps, shape->rank)}};
}

static Standin iota_standin(Builder *b, const Instr *instr) {
  const Value *result = ir_result(instr);
  Dim step = DIM(instr->iota.step), end = dim_plus(instr->iota.start, dim_times(ir_dim(result, 0), step));
  const Dims *scalar = &(Dims){0};
  return (Standin){"Range",
                   {ir_sizes(b, result->dtype, scalar, &instr->iota.start),
                    ir_sizes(b, result->dtype, scalar, &end), ir_sizes(b, result->dtype, scalar, &step)}};
}

static Standin reduce_standin(Builder *b, const Instr *instr, Attrs *attrs) {
  static const char *const ops[] = {"Sum", "Mean", "Prod", "Max", "Min"};
  int64_t axes[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (instr->reduce.axes >> axis & 1) axes[count++] = axis;
  module_note(b->module, attrs_set_bool(attrs, "keep_dims", true));
  const char *logical = instr->reduce.op == REDUCE_MAX ? "Any" : "All";
  return (Standin){ir_result(instr)->dtype == DT_BOOL ? logical : ops[instr->reduce.op],
                   {int_list(b, axes, count)}};
}

// Slices come here only to be folded, so they are static.
static Standin standin_for(Builder *b, const Instr *instr, Attrs *attrs) {
  const Dims *shape = ir_result(instr)->shape;
  int64_t order[MAX_RANK];
  switch (instr->opcode) {
    case IR_RESHAPE:
    case IR_BROADCAST:
      return (Standin){instr->opcode == IR_RESHAPE ? "Reshape" : "BroadcastTo",
                       {ir_size_list(b, shape->at, shape->rank)}};
    case IR_PERMUTE:
      for (int axis = 0; axis < shape->rank; axis++) order[axis] = instr->order_of_axes[axis];
      return (Standin){"Transpose", {int_list(b, order, shape->rank)}};
    case IR_SLICE:
      return slice_standin(b, instr, attrs);
    case IR_CONCAT:
    case IR_GATHER:
      return (Standin){instr->opcode == IR_CONCAT ? "ConcatV2" : "GatherV2",
                       {ir_scalar(b, DT_INT32, instr->axis, 0)}};
    case IR_PAD:
      return (Standin){
          "Pad",
          {ir_reshape(b, int_list(b, instr->padding, 2 * shape->rank), &DIMS(DIM(shape->rank), DIM(2)))}};
    case IR_IOTA:
      return iota_standin(b, instr);
    case IR_MAP:
      if (map_op_compares(instr->map))
        module_note(b->module, attrs_set_bool(attrs, "incompatible_shape_error", true));
      return (Standin){map_op_table[instr->map].kernel};
    case IR_REDUCE:
      return reduce_standin(b, instr, attrs);
    case IR_SOFTMAX:
      return (Standin){"Softmax"};
    case IR_CONTRACT:
      return (Standin){ir_rank(ir_result(instr)) >= 2 ? "BatchMatMulV2" : NULL};
    default:
      return (Standin){0};
  }
}

Instr *ir_as_opaque(Module *module, Instr *instr) {
  Builder b = builder_at(module, instr);
  const Value *result = ir_result(instr);
  Attrs *attrs = module_new_attrs(module);
  Value **operands = MODULE_NEW(module, Value *, instr->num_operands + 3);
  if (!operands) return NULL;
  Standin standin = standin_for(&b, instr, attrs);
  if (!standin.op) return NULL;
  int count = 0;
  for (; count < instr->num_operands; count++) operands[count] = ir_operand(instr, count);
  for (size_t i = 0; i < COUNT_OF(standin.extra) && standin.extra[i]; i++)
    operands[count++] = standin.extra[i];
  Instr *opaque = ir_add(&b, IR_OPAQUE, operands, count, 1);
  if (!opaque) return NULL;
  ir_add_result(module, opaque, result->dtype, result->shape);
  opaque->opaque.op = kernel_find(str_of(standin.op));
  opaque->opaque.attrs = attrs;
  opaque->opaque.is_pure = true;
  opaque->opaque.is_static = true;
  return module_is_sound(module) ? opaque : NULL;
}
