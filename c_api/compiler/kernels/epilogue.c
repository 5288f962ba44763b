// An instruction's epilogue: the first maps as stages that work on registers, and the rest as a mapping.
#include <math.h>

#include "compiler/kernels/kernels.h"

typedef struct Peeler {
  Lowering *lowering;
  const Region *region;
  Value *result;  // Of the stages so far.
  Stage next;     // The earliest that is still free.
  Value *vectors[STAGE_SLOPES + 1];
  EpilogueSpec spec;
} Peeler;

static Dims leading_axes(const Value *value) {
  Dims leading = *value->shape;
  leading.rank--;
  return leading;
}

// The operand as one number for each channel, or NULL.
static Value *as_vector(Peeler *peeler, Value *operand) {
  Dims leading = leading_axes(operand), shape = *operand->shape;
  Dim channels = ir_dim(peeler->result, -1);
  if (!dim_is(dims_count(&leading), 1)) return NULL;
  if (dim_same(ir_dim(operand, -1), channels)) return operand;
  shape.at[shape.rank - 1] = channels;
  return operand->constant && dim_is_static(channels) ? ir_broadcast(&peeler->lowering->b, operand, &shape)
                                                      : NULL;
}

static bool take_stage(Peeler *peeler, Stage stage, Value *vector) {
  if (peeler->next > stage || !vector) return false;
  peeler->vectors[stage] = vector;
  peeler->next = stage + 1;
  return true;
}

// (x + a) + b can be x + (a + b) if the rounding of that sum is no worse than one of the written order's.
static bool merge_shifts(Peeler *peeler, Value *scale) {
  enum { TOLERATED_GROWTH = 4 };
  Module *module = peeler->lowering->module;
  Value *parts[] = {peeler->vectors[STAGE_SHIFT], peeler->vectors[STAGE_BIAS], scale};
  const float *numbers[COUNT_OF(parts)];
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    parts[i] = parts[i] ? ir_fold_weight(module, parts[i]) : NULL;
    if (!parts[i] || !parts[i]->constant) return false;
    numbers[i] = parts[i]->constant->data;
  }
  for (int64_t c = 0; c < tensor_count(parts[0]->constant); c++) {
    float first = fabsf(numbers[0][c]), second = fabsf(numbers[1][c]);
    if (!(first <= TOLERATED_GROWTH * second || first * fabsf(numbers[2][c]) <= TOLERATED_GROWTH))
      return false;
  }
  peeler->vectors[STAGE_SHIFT] = IR_MAP_OF(&peeler->lowering->b, ADD, parts[0], parts[1]);
  peeler->vectors[STAGE_BIAS] = NULL;
  peeler->next = STAGE_SCALE;
  return true;
}

static bool take_scale(Peeler *peeler, Value *scale) {
  if (scale && peeler->next == STAGE_BIAS + 1 && !peeler->vectors[STAGE_SCALE]) merge_shifts(peeler, scale);
  return take_stage(peeler, STAGE_SCALE, scale);
}

static bool take_residual(Peeler *peeler, Value *operand) {
  Dims leading = leading_axes(peeler->result);
  Viewed viewed = {.value = operand, .trailing = DIMS(ir_dim(peeler->result, -1)), .fit = FIT_ROWS};
  if (peeler->next > STAGE_RESIDUAL || !dim_same(ir_dim(operand, -1), viewed.trailing.at[0])) return false;
  Dims grid = find_grid(&leading, &viewed, 1);
  if (grid.rank > 1) return false;
  peeler->spec.residual = add_access(peeler->lowering, &viewed, &grid);
  peeler->spec.residual_stride = add_size(peeler->lowering, grid.rank ? viewed.strides[0] : DIM(0));
  peeler->spec.stages |= 1U << STAGE_RESIDUAL;
  peeler->next = STAGE_RESIDUAL + 1;
  return true;
}

static bool take_sum(Peeler *peeler, Value *operand) {
  Value *vector = as_vector(peeler, operand);
  return take_stage(peeler, STAGE_SHIFT, vector) || take_stage(peeler, STAGE_BIAS, vector) ||
         take_residual(peeler, operand);
}

static bool take_clamp(Peeler *peeler, double low, double high) {
  Epilogue *constant = &peeler->spec.constant;
  if (peeler->next > STAGE_CLAMP || !(low <= high)) return false;
  if (constant->clamps && (low > constant->high || high < constant->low)) return false;
  constant->low = constant->clamps ? fmaxf(constant->low, (float)low) : (float)low;
  constant->high = constant->clamps ? fminf(constant->high, (float)high) : (float)high;
  constant->clamps = true;
  peeler->next = STAGE_CLAMP;
  return true;
}

static bool take_unary(Peeler *peeler, MapOp op) {
  if ((op == MAP_RELU || op == MAP_RELU6) && take_clamp(peeler, 0, op == MAP_RELU ? INFINITY : 6))
    return true;
  if (peeler->next > STAGE_ACTIVATION) return false;
  peeler->spec.constant.activation = (UnaryOp)map_op_table[op].loop;
  peeler->next = STAGE_ACTIVATION + 1;
  return true;
}

static bool take_map(Peeler *peeler, const Instr *map) {
  if (map->opcode != IR_MAP || ir_result(map)->dtype != DT_FLOAT) return false;
  if (map->num_operands == 1) return take_unary(peeler, map->map);
  bool is_first = ir_operand(map, 0) == peeler->result;
  Value *other = ir_operand(map, is_first);
  double number;
  if (ir_home(other) == peeler->region || !(is_first || map_op_commutes(map->map))) return false;
  switch (map->map) {
    case MAP_ADD:
      return take_sum(peeler, other);
    case MAP_SUB:
      return other->constant && take_sum(peeler, IR_MAP_OF(&peeler->lowering->b, NEG, other));
    case MAP_MUL:
      return take_scale(peeler, as_vector(peeler, other));
    case MAP_MAX:
      return ir_is_number(other, &number) && take_clamp(peeler, number, INFINITY);
    case MAP_MIN:
      return ir_is_number(other, &number) && take_clamp(peeler, -INFINITY, number);
    case MAP_PRELU:
      return take_stage(peeler, STAGE_SLOPES, as_vector(peeler, other));
    default:
      return false;
  }
}

EpilogueSpec add_epilogue(Lowering *lowering, const Instr *instr) {
  const Region *region = instr->regions;
  if (!region) return (EpilogueSpec){0};
  Peeler peeler = {.lowering = lowering, .region = region, .result = region->arguments[0]};
  while (ir_has_one_use(peeler.result) && take_map(&peeler, peeler.result->uses->user))
    peeler.result = ir_result(peeler.result->uses->user);
  if (!peeler.vectors[STAGE_SCALE] && !peeler.vectors[STAGE_BIAS])
    peeler.vectors[STAGE_BIAS] = TAKE(peeler.vectors[STAGE_SHIFT]);
  for (Stage stage = 0; stage <= STAGE_SLOPES; stage++) {
    if (!peeler.vectors[stage]) continue;
    peeler.spec.vectors[stage] = add_input(lowering, peeler.vectors[stage]);
    peeler.spec.stages |= 1U << stage;
  }
  MapDraft rest = draft_maps(region, peeler.result, ir_operand(region->last, 0));
  Dims leading = leading_axes(peeler.result), channels = DIMS(ir_dim(peeler.result, -1));
  Viewed operands[MAPPING_INPUTS];
  Dims grid = find_grid(&leading, operands, view_inputs(&rest, &channels, operands));
  peeler.spec.rest = add_maps(lowering, &rest, operands, &grid, &channels);
  return peeler.spec;
}

static const float *bind_vector(const OpContext *ctx, const EpilogueSpec *spec, Stage stage) {
  return spec->stages >> stage & 1 ? IN(spec->vectors[stage])->data : NULL;
}

Epilogue bind_epilogue(const OpContext *ctx, const EpilogueSpec *spec, Mapping *mapping) {
  Epilogue epilogue = spec->constant;
  epilogue.shift = bind_vector(ctx, spec, STAGE_SHIFT);
  epilogue.scale = bind_vector(ctx, spec, STAGE_SCALE);
  epilogue.bias = bind_vector(ctx, spec, STAGE_BIAS);
  epilogue.slopes = bind_vector(ctx, spec, STAGE_SLOPES);
  epilogue.mapping = bind_maps(ctx, spec->rest, mapping);
  if (spec->stages >> STAGE_RESIDUAL & 1) {
    epilogue.residual = access_data(launch_of(ctx), &spec->residual);
    epilogue.residual_stride = SIZE_OF(spec->residual_stride);
  }
  return epilogue;
}

Output bind_output(const OpContext *ctx, int index, const EpilogueSpec *spec, Mapping *mapping) {
  return (Output){OUT(index)->data, output_stride(ctx, index), bind_epilogue(ctx, spec, mapping)};
}
