// Which maps can be computed in float32.
#include "compiler/ir/ir.h"
#include "compute/elementwise/mapping.h"

#define MAP_OP_ROW(name, ...) {__VA_ARGS__},
const MapOpInfo map_op_table[] = {EACH_MAP_OP(MAP_OP_ROW)};

// Few enough terms of this size still add up to a number that a float holds exactly.
enum { LARGEST_TERM = 1 << 20, DEEPEST_SUM = 3 };

static bool is_small(Dim dim) { return dim_assume_between(dim, DIM(-LARGEST_TERM), DIM(LARGEST_TERM)); }

// Such as the positions that a causal mask compares.
static bool holds_small_integers(const Value *value, int depth) {
  while (value->producer && ir_is_view(value->producer)) value = ir_operand(value->producer, 0);
  const Instr *source = value->producer;
  if (value->constant || value->elements) {
    for (int64_t i = 0; i < dim_static(dims_count(value->shape)); i++)
      if (!is_small(value->elements ? value->elements[i] : DIM(tensor_int(value->constant, i)))) return false;
    return true;
  }
  if (ir_made_by(value, IR_IOTA))
    return is_small(source->iota.start) &&
           is_small(dim_plus(source->iota.start, dim_times(ir_dim(value, 0), DIM(source->iota.step))));
  return depth < DEEPEST_SUM && (ir_made_by_map(value, MAP_ADD) || ir_made_by_map(value, MAP_SUB)) &&
         holds_small_integers(ir_operand(source, 0), depth + 1) &&
         holds_small_integers(ir_operand(source, 1), depth + 1);
}

bool ir_is_float_map(const Instr *instr) {
  const DTypeSet computed = TYPE(FLOAT) | TYPE(BOOL);
  if (instr->opcode != IR_MAP || map_op_table[instr->map].loop == NO_LOOP) return false;
  if (!dtype_in(ir_result(instr)->dtype, computed) || ir_rank(ir_result(instr)) > MAPPING_AXES) return false;
  for (int i = 0; i < instr->num_operands; i++) {
    const Value *operand = ir_operand(instr, i);
    if (dtype_in(operand->dtype, computed)) continue;
    bool is_loaded = instr->map == MAP_CONVERT && dtype_in(operand->dtype, INDEX_TYPES | TYPE(UINT8));
    if (!is_loaded && !(dtype_in(operand->dtype, INDEX_TYPES) && holds_small_integers(operand, 0)))
      return false;
  }
  return true;
}
