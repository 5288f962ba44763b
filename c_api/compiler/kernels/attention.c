// Attention, with its masks as mappings.
#include "compute/attention/attention.h"

#include <math.h>

#include "compiler/kernels/kernels.h"

typedef struct AttentionSpec {
  Attention constant;
  Size rows, depth, positions, width, stack[MAPPING_AXES];
  Access parts[ATTENTION_PARTS];  // The result has only its strides.
  const MapSpec *maps[ATTENTION_REGIONS];
} AttentionSpec;

static Status *run_attention(OpContext *ctx) {
  const Launch *launch = launch_of(ctx);
  const AttentionSpec *spec = launch->parameters;
  Attention attention = spec->constant;
  attention.rows = SIZE_OF(spec->rows);
  attention.depth = SIZE_OF(spec->depth);
  attention.positions = SIZE_OF(spec->positions);
  attention.width = SIZE_OF(spec->width);
  if (!attention.positions) {
    memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
    return OK;
  }
  int rank = attention.stack_rank;
  sizes_read(launch->sizes, spec->stack, rank, attention.stack_dims);
  for (int i = 0; i < ATTENTION_PARTS; i++) {
    const Access *access = &spec->parts[i];
    AttentionPart *part = &attention.parts[i];
    part->data = i == PART_RESULT ? OUT(0)->data : access_data(launch, access);
    sizes_read(launch->sizes, access->strides, rank, part->stack_steps);
    part->row_step = SIZE_OF(access->strides[rank]);
    part->column_step = SIZE_OF(access->strides[rank + 1]);
  }
  Mapping scoring, weighting;
  attention.scoring = bind_maps(ctx, spec->maps[ATTENTION_SCORING], &scoring);
  attention.weighting = bind_maps(ctx, spec->maps[ATTENTION_WEIGHTING], &weighting);
  OpHost host = op_host(ctx, NULL);
  TRY_ALLOC(attention_floats(&host.host, &attention));
  return OK;
}

// The map that alone uses the value, and its other operand.
static const Instr *next_map(const Value *value, const Value **other) {
  const Instr *map = ir_has_one_use(value) ? value->uses->user : NULL;
  if (!map || map->opcode != IR_MAP || map->num_operands < 2) return NULL;
  *other = ir_operand(map, ir_operand(map, 0) == value);
  return map;
}

// Gives the scores once they are scaled.
static Value *take_scale(Value *scores, float *scale) {
  const Value *other;
  const Instr *map = next_map(scores, &other);
  double number;
  *scale = 1;
  if (!map || !ir_is_number(other, &number) || !isnormal(1 / (float)number)) return scores;
  if (map->map != MAP_MUL && (map->map != MAP_DIV || other != ir_operand(map, 1))) return scores;
  *scale = (float)(map->map == MAP_MUL ? number : 1 / number);
  return ir_result(map);
}

// The same for a number that is then added.
static Value *take_shift(Value *scores, float *shift) {
  const Value *other;
  const Instr *map = next_map(scores, &other);
  double number;
  if (!map || map->map != MAP_ADD || !ir_is_number(other, &number)) return scores;
  *shift = (float)number;
  return ir_result(map);
}

static bool is_truth(const Value *value) {
  while (value->producer && ir_is_view(value->producer)) value = ir_operand(value->producer, 0);
  return ir_made_by_map(value, MAP_CONVERT) && ir_operand(value->producer, 0)->dtype == DT_BOOL;
}

// Whether the value reaches the region's end only by being added to, selected, or multiplied by 0 or 1.
static bool passes_through(const Value *value, const Region *region, bool keeps_zero) {
  for (const Value *other; value != ir_operand(region->last, 0);) {
    const Instr *map = next_map(value, &other);
    if (!map) return false;
    double number;
    if (map->map == MAP_SELECT) other = ir_operand(map, ir_operand(map, 1) == value ? 2 : 1);
    bool selects = map->map == MAP_SELECT && (!keeps_zero || (ir_is_number(other, &number) && number == 0));
    bool adds = (map->map == MAP_ADD || map->map == MAP_SUB) && !keeps_zero;
    if (!selects && !adds && !(map->map == MAP_MUL && is_truth(other))) return false;
    value = ir_result(map);
  }
  return true;
}

bool lower_attention(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"attention", .run = run_attention};
  AttentionSpec *spec = use_kernel(lowering, &kernel, sizeof *spec);
  if (!spec) return true;
  const Region *scoring = &last->regions[ATTENTION_SCORING], *weighting = &last->regions[ATTENTION_WEIGHTING];
  Value *scaled = take_scale(scoring->arguments[0], &spec->constant.scale);
  Value *scores = take_shift(scaled, &spec->constant.shift);
  Value *weights = weighting->arguments[0];
  MapDraft maps[] = {draft_maps(scoring, scores, ir_operand(scoring->last, 0)),
                     draft_maps(weighting, weights, ir_operand(weighting->last, 0))};
  spec->constant.may_skip = maps[ATTENTION_SCORING].program.num_steps &&
                            passes_through(scores, scoring, false) &&
                            passes_through(weights, weighting, true);

  Viewed operands[ATTENTION_PARTS + ATTENTION_REGIONS * MAPPING_INPUTS];
  for (int i = 0; i < PART_RESULT; i++) {
    Value *part = ir_operand(last, i);
    operands[i] = (Viewed){.value = part,
                           .trailing = DIMS(ir_dim(part, -2), ir_dim(part, -1)),
                           .fit = i == PART_QUERIES ? FIT_ROWS : FIT_MATRIX};
  }
  operands[PART_RESULT] =
      (Viewed){.value = ir_result(last),
               .order = last->order_of_axes,
               .trailing = DIMS(ir_dim(scores, -2), ir_dim(ir_operand(last, PART_VALUES), -1)),
               .fit = FIT_ROWS};
  Dims stack = *scores->shape, matrix = DIMS(ir_dim(scores, -2), ir_dim(scores, -1));
  stack.rank -= 2;
  Viewed *scoring_inputs = operands + ATTENTION_PARTS;
  Viewed *weighting_inputs = scoring_inputs + view_inputs(&maps[ATTENTION_SCORING], &matrix, scoring_inputs);
  int count =
      (int)(weighting_inputs - operands) + view_inputs(&maps[ATTENTION_WEIGHTING], &matrix, weighting_inputs);
  Dims grid = find_grid(&stack, operands, count);

  spec->constant.stack_rank = grid.rank;
  add_sizes(lowering, grid.at, grid.rank, spec->stack);
  spec->rows = add_size(lowering, matrix.at[0]);
  spec->positions = add_size(lowering, matrix.at[1]);
  spec->depth = add_size(lowering, ir_dim(ir_operand(last, PART_QUERIES), -1));
  spec->width = add_size(lowering, ir_dim(ir_operand(last, PART_VALUES), -1));
  for (int i = 0; i < PART_RESULT; i++) spec->parts[i] = add_access(lowering, &operands[i], &grid);
  add_sizes(lowering, operands[PART_RESULT].strides, grid.rank + 2, spec->parts[PART_RESULT].strides);
  spec->maps[ATTENTION_SCORING] =
      add_maps(lowering, &maps[ATTENTION_SCORING], scoring_inputs, &grid, &matrix);
  spec->maps[ATTENTION_WEIGHTING] =
      add_maps(lowering, &maps[ATTENTION_WEIGHTING], weighting_inputs, &grid, &matrix);
  return true;
}
