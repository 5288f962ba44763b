// Conversions to float32 of values that need never have had their narrower type.
#include "compiler/ir/build.h"

enum { MOST_VIEWS = 8 };

static Value *behind_views(Value *value) {
  for (int i = 0; i < MOST_VIEWS && value->producer && ir_is_view(value->producer); i++)
    value = ir_operand(value->producer, 0);
  return value;
}

Value *ir_narrowed_from(Value *value) {
  const Instr *convert =
      dtype_in(value->dtype, HALF_TYPES) ? ir_made_by_map(behind_views(value), MAP_CONVERT) : NULL;
  return convert && ir_operand(convert, 0)->dtype == DT_FLOAT ? ir_operand(convert, 0) : NULL;
}

// As Keras writes a layer that it has quantized. Sums beyond 2^24 are then rounded more than once.
static Value *int8_product_in_floats(Builder *b, const Value *sums) {
  const Instr *product = ir_made_by_op(sums, "BatchMatMulV3");
  if (!product || sums->dtype != DT_INT32 || attr_bool(product->opaque.attrs, "adj_x") ||
      attr_bool(product->opaque.attrs, "adj_y"))
    return NULL;
  Value *left = ir_operand(product, 0), *right = ir_operand(product, 1);
  if (left->dtype != DT_INT8 || right->dtype != DT_INT8 || !right->is_invariant || ir_rank(right) != 2 ||
      ir_rank(left) < 2 || ir_rank(sums) != ir_rank(left) || dims_are_late(sums->shape) ||
      !dim_assume_equal(ir_dim(left, -1), ir_dim(right, 0)))
    return NULL;
  for (int axis = 0; axis < ir_rank(left) - 1; axis++)
    if (!dim_assume_equal(ir_dim(left, axis), ir_dim(sums, axis))) return NULL;
  return ir_reshape(b, ir_contract(b, ir_convert(b, left, DT_FLOAT), ir_convert(b, right, DT_FLOAT)),
                    sums->shape);
}

static Value *with_views(Builder *b, const Value *value, const Value *base, Value *wide) {
  if (value == base) return wide;
  const Instr *view = value->producer;
  Value *x = with_views(b, ir_operand(view, 0), base, wide);
  if (view->opcode == IR_PERMUTE) return ir_permute(b, x, view->order_of_axes);
  if (view->opcode == IR_SLICE) return ir_slice(b, x, view->slice.starts, view->slice.steps, value->shape);
  return (view->opcode == IR_RESHAPE ? ir_reshape : ir_broadcast)(b, x, value->shape);
}

Value *ir_wide_form(Builder *b, Value *value) {
  Value *base = behind_views(value), *wide = b->module->widens_halves ? ir_narrowed_from(value) : NULL;
  if (!wide) wide = int8_product_in_floats(b, base);
  return wide ? with_views(b, value, base, wide) : NULL;
}
