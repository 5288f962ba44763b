// Operands that kernels keep in forms of their own, and the kernels that read variables and rows of weights.
#include "compiler/kernels/kernels.h"
#include "ops/drivers/arguments.h"

bool is_weight(const Value *value) {
  return value->weight ||
         (ir_made_by(value, IR_READ) && dim_static(dims_count(value->shape)) > SMALL_CONSTANT);
}

WeightsSpec add_weights(Lowering *lowering, Value *base, Dim offset, bool is_static) {
  Value *folded = ir_fold_weight(lowering->module, base);
  if (folded) base = folded;
  WeightsSpec spec = {.shape = dims_static(base->shape),
                      .offset = add_size(lowering, offset),
                      .is_static = is_static && dim_is_static(offset)};
  if (!spec.is_static || !is_weight(base)) {
    spec.input = add_input(lowering, base);
    return spec;
  }
  spec.weight = base->weight;
  spec.variable = base->weight ? NULL : base->producer->variable;
  keep_object(lowering, base->weight ? (void *)spec.weight : spec.variable);
  return spec;
}

static Value *converted_from(const Value *value) {
  return ir_made_by_map(value, MAP_CONVERT) ? ir_operand(value->producer, 0) : NULL;
}

static NarrowFormat stored_format(const Instr *instr, const Value *stored) {
  if (stored->dtype == DT_INT8 && instr->opcode == IR_CONTRACT) {
    const Value *rows = converted_from(layout_of(ir_operand(instr, 0)).base);
    return rows && rows->dtype == DT_INT8 ? NARROW_INT8 : NOT_NARROW;
  }
  if (instr->is_int8 || !dtype_in(stored->dtype, HALF_TYPES)) return NOT_NARROW;
  return stored->dtype == DT_HALF ? NARROW_FLOAT16 : NARROW_BFLOAT16;
}

NarrowFormat choose_format(Lowering *lowering, const Instr *instr, Value **base, const Shape *matrices) {
  const NarrowFormat otherwise = instr->is_int8 ? NARROW_ROUNDED : NOT_NARROW;
  Value *stored = (*base)->is_invariant ? converted_from(*base) : NULL;
  NarrowFormat format = stored ? stored_format(instr, stored) : NOT_NARROW;
  if (!format || !narrow_pays(format, matrices->dims[0], matrices->dims[1], matrices->dims[2]))
    return otherwise;
  while (ir_made_by(stored, IR_RESHAPE)) stored = ir_operand(stored->producer, 0);
  stored = ir_fold_weight(lowering->module, stored);
  if (!stored || !stored->weight) return otherwise;
  *base = stored;
  return format;
}

static Status *check_unchanged(const Variable *variable, DType dtype, const Shape *shape,
                               const Tensor *expected) {
  REQUIRE_OR(ABORTED, dtype == expected->dtype && shape_equal(shape, &expected->shape),
             "Variable %s has lost its shape %s during the run", variable->resource.name,
             SHAPE_TEXT(&expected->shape));
  return OK;
}

static Status *open_variable(const WeightsSpec *spec, DType dtype, OpenWeights *weights) {
  SCOPED(tensor_release) Tensor small = {0};
  uint64_t version;
  TRY(variable_freeze(spec->variable, SMALL_CONSTANT, &small, &weights->of_variable, &version));
  const Weight *weight = weights->of_variable;
  return check_unchanged(spec->variable, weight ? weight->dtype : DT_INVALID,
                         weight ? &weight->shape : &SCALAR_SHAPE, &(Tensor){dtype, .shape = spec->shape});
}

Status *weights_open(OpContext *ctx, const WeightsSpec *spec, OpenWeights *weights) {
  if (spec->variable) TRY(open_variable(spec, OUT(0)->dtype, weights));
  if (spec->weight || spec->variable) {
    weights->host =
        weight_host(ctx, spec->weight ? spec->weight : weights->of_variable, SIZE_OF(spec->offset));
    return OK;
  }
  const Tensor *input = IN(spec->input);
  weights->part.buffer = input->buffer;
  weights->part.data = tensor_at(input, SIZE_OF(spec->offset));
  weights->host.op = op_host(ctx, &weights->part);
  if (!spec->is_static) weights->host.op.host.keep = NULL;
  return OK;
}

void weights_close(OpenWeights *weights) {
  weight_host_end(&weights->host);
  object_release(weights->of_variable);
}

Status *weights_failure(OpenWeights *weights, int count) {
  for (int i = 0; i < count; i++) TRY(TAKE(weights[i].host.failure));
  return out_of_memory();
}

static Status *run_gather(OpContext *ctx) {
  const WeightsSpec *spec = launch_of(ctx)->parameters;
  const int64_t *rows = op_indices(ctx, IN(0));
  int64_t count = tensor_count(IN(0));
  TRY_ALLOC(rows);
  TRY(require_in_range(rows, count, spec->shape.dims[0], "indices"));
  SCOPED(weights_close) OpenWeights table = {0};
  TRY(weights_open(ctx, spec, &table));
  int64_t width = shape_product(&spec->shape, 1, spec->shape.rank);
  Int8Table rounded = {0};
  if (ctx->op->variant && !int8_round_table(weights_host(&table), spec->shape.dims[0], width, &rounded))
    return weights_failure(&table, 1);
  if (!rounded.rows) return weight_read_rows(table.host.weight, width, rows, count, OUT(0)->data);
  int8_gather(&rounded, rows, count, OUT(0)->data);
  return OK;
}

// A table that is also multiplied by is then held only in its packed form.
bool lower_gather(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"gather", .run = run_gather},
                        int8_kernel = {"gather", .run = run_gather, .variant = true};
  if (last->axis || !is_weight(ir_operand(last, 0))) return false;
  WeightsSpec *spec = use_kernel(lowering, last->is_int8 ? &int8_kernel : &kernel, sizeof *spec);
  add_input(lowering, ir_operand(last, 1));
  if (spec) *spec = add_weights(lowering, ir_operand(last, 0), DIM(0), true);
  return true;
}

static Status *run_read(OpContext *ctx) {
  Variable *variable = *(Variable *const *)launch_of(ctx)->parameters;
  SCOPED(tensor_release) Tensor value = {0};
  TRY(variable_read(variable, OUT(0)->dtype, &value));
  TRY(check_unchanged(variable, value.dtype, &value.shape, OUT(0)));
  tensor_move(OUT(0), &value);
  return OK;
}

bool lower_read(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"ReadVariableOp", .run = run_read, .flags = OP_OWN_OUTPUTS};
  Variable **variable = use_kernel(lowering, &kernel, sizeof(Variable *));
  if (variable) *variable = last->variable;
  keep_object(lowering, last->variable);
  return true;
}
