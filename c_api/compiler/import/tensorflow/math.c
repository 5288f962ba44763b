// Translating elementwise ops, reductions and ranges.
#include "compiler/import/tensorflow/translate.h"
#include "compiler/ir/layout.h"

int map_op_of_kernel(const char *op) {
  for (int i = 0; i < MAP_OP_COUNT; i++)
    if (i != MAP_CONVERT && map_op_table[i].kernel && text_equal(map_op_table[i].kernel, op)) return i;
  return UNKNOWN;
}

static Value *map_aligned(Site *site, MapOp op, Value *const *given) {
  Value *operands[3];
  memcpy(operands, given, (size_t)map_op_table[op].arity * sizeof(Value *));
  return ir_align(&site->b, operands, map_op_table[op].arity) ? ir_map(&site->b, op, operands) : NULL;
}

// A division of integers can fail, and a map may not.
static bool divides_by_positive_sizes(const Site *site) {
  for (int i = 0; i < count_elements(INPUT(1)); i++)
    if (!dim_assume_at_least(INPUT(1)->elements[i], DIM(1))) return false;
  return INPUT(1)->elements;
}

Value *translate_map(Site *site, int op) {
  if ((op == MAP_FLOOR_DIV || op == MAP_FLOOR_MOD) && !divides_by_positive_sizes(site)) return NULL;
  if (op == MAP_SELECT && !dtype_in(INPUT(1)->dtype, MAPPED_TYPES)) return NULL;
  return map_aligned(site, (MapOp)op, site->inputs);
}

static Value *translate_mirrored(Site *site, int op) {
  return map_aligned(site, (MapOp)op, (Value *[]){INPUT(1), INPUT(0)});
}

static bool assume_same_shape(const Value *a, const Value *b) {
  for (int axis = 0; axis < MIN(ir_rank(a), ir_rank(b)); axis++)
    if (!dim_assume_equal(ir_dim(a, axis), ir_dim(b, axis))) return false;
  return ir_rank(a) == ir_rank(b);
}

static Value *translate_sum_of_all(Site *site, int variant) {
  for (int i = 1; i < site->node->num_inputs; i++)
    if (!assume_same_shape(INPUT(0), INPUT(i))) return NULL;
  Value *sum = INPUT(0);
  for (int i = 1; i < site->node->num_inputs; i++)
    sum = IR_MAP_OF(&site->b, ADD, sum, ir_reshape(&site->b, INPUT(i), sum->shape));
  return sum;
}

Value *along_axis(Site *site, Value *vector, const Value *x, int axis) {
  if (!dim_assume_equal(ir_dim(vector, 0), ir_dim(x, axis))) return NULL;
  Dims shape = {ir_rank(x)};
  for (int i = 0; i < shape.rank; i++) shape.at[i] = i == axis ? ir_dim(x, axis) : DIM(1);
  return ir_reshape(&site->b, vector, &shape);
}

static Value *translate_bias(Site *site, int variant) {
  int axis = attr_is(site->attrs, "data_format", "NCHW") ? 1 : ir_rank(INPUT(0)) - 1;
  Value *bias = along_axis(site, INPUT(1), INPUT(0), axis);
  return bias ? IR_MAP_OF(&site->b, ADD, INPUT(0), bias) : NULL;
}

// The first version's condition is a scalar, a vector along the first axis, or whole.
static Value *translate_old_select(Site *site, int variant) {
  Value *condition = INPUT(0), *yes = INPUT(1);
  if (!dtype_in(yes->dtype, MAPPED_TYPES) || !assume_same_shape(yes, INPUT(2))) return NULL;
  if (ir_rank(condition) == 1 && ir_rank(yes) > 1)
    condition = along_axis(site, condition, yes, 0);
  else if (ir_rank(condition) && !assume_same_shape(condition, yes))
    return NULL;
  return condition ? map_aligned(site, MAP_SELECT, (Value *[]){condition, yes, INPUT(2)}) : NULL;
}

static Value *translate_square(Site *site, int is_of_difference) {
  Value *x = is_of_difference ? map_aligned(site, MAP_SUB, site->inputs) : INPUT(0);
  return x ? IR_MAP_OF(&site->b, MUL, x, x) : NULL;
}

static Value *translate_power(Site *site, int variant) {
  double exponent;
  if (!ir_is_number(INPUT(1), &exponent) || (exponent != 2 && exponent != 3)) return NULL;
  Value *x = ir_with_rank(&site->b, INPUT(0), ir_rank(INPUT(1))), *square = IR_MAP_OF(&site->b, MUL, x, x);
  return exponent == 2 ? square : IR_MAP_OF(&site->b, MUL, square, x);
}

static Value *translate_leaky_relu(Site *site, int variant) {
  Value *slope = ir_scalar(&site->b, DT_FLOAT, attr_float(site->attrs, "alpha"), ir_rank(INPUT(0)));
  return INPUT(0)->is_invariant ? NULL : IR_MAP_OF(&site->b, PRELU, INPUT(0), slope);
}

static Value *translate_cast(Site *site, int variant) {
  DType wanted = site->node->output_types[0];
  // A cast to a half type and straight back is there to round, so its own kernel does it.
  if (site->b.module->widens_halves && wanted == DT_FLOAT && ir_narrowed_from(INPUT(0)) &&
      text_equal(INPUT(0)->producer->origin->op, "Cast"))
    return NULL;
  bool is_plain = dtype_in(wanted, REAL_TYPES | TYPE(BOOL)) && !attr_bool(site->attrs, "Truncate");
  return is_plain || wanted == INPUT(0)->dtype ? ir_convert(&site->b, INPUT(0), wanted) : NULL;
}

static Value *translate_filled_like(Site *site, int number) {
  return ir_broadcast(&site->b, ir_scalar(&site->b, INPUT(0)->dtype, number, 0), INPUT(0)->shape);
}

static Value *translate_reduction(Site *site, int op) {
  uint32_t axes;
  if (!constant_axes(INPUT(1), ir_rank(INPUT(0)), &axes)) return NULL;
  Value *reduced = ir_reduce(&site->b, (Reduction)op, INPUT(0), axes);
  Dims shape = *reduced->shape;
  for (int axis = shape.rank - 1; axis >= 0 && !attr_bool(site->attrs, "keep_dims"); axis--)
    if (axes >> axis & 1) dims_remove(&shape, axis);
  return ir_reshape(&site->b, reduced, &shape);
}

static Value *translate_softmax(Site *site, int variant) { return ir_softmax(&site->b, INPUT(0)); }

static bool fits_int32(Dim dim) {
  return dim_is_late(dim) ? dim_cost(dim) == 1 : dim_assume_between(dim, DIM(-INT32_MAX), DIM(INT32_MAX));
}

static Value *translate_range(Site *site, int variant) {
  if (!INPUT(0)->elements || !INPUT(1)->elements || !INPUT(2)->constant || !INPUT(2)->elements) return NULL;
  Dim start = INPUT(0)->elements[0], limit = INPUT(1)->elements[0];
  int64_t step = INPUT(2)->elements[0].constant;
  Dim span = step > 0 ? dim_minus(limit, start) : dim_minus(start, limit);
  if (!step || step > INT16_MAX || step < INT16_MIN || !fits_int32(start) || !fits_int32(limit) ||
      !dim_assume_at_least(span, DIM(0)))
    return NULL;
  return ir_iota(&site->b, INPUT(0)->dtype, dim_ceil_divide(span, step > 0 ? step : -step), start, step);
}

static Value *count_along(Site *site, const Value *x, int axis, int64_t start) {
  return along_axis(site, ir_iota(&site->b, DT_INT32, ir_dim(x, axis), DIM(start), 1), x, axis);
}

// Causal masks are often made by summing ones, which need then never be a whole matrix.
static Value *translate_cumulative_sum(Site *site, int variant) {
  Value *x = INPUT(0);
  double number;
  int axis = constant_axis(INPUT(1), ir_rank(x));
  if (axis == UNKNOWN || !ir_is_number(layout_of(x).base, &number) || number != 1 ||
      attr_bool(site->attrs, "reverse"))
    return NULL;
  Value *counts = count_along(site, x, axis, !attr_bool(site->attrs, "exclusive"));
  return counts ? ir_broadcast(&site->b, counts, x->shape) : NULL;
}

// Only triangles, for the same reason.
static Value *translate_band(Site *site, int variant) {
  Value *x = INPUT(0);
  double lower, upper;
  if (!ir_is_number(INPUT(1), &lower) || !ir_is_number(INPUT(2), &upper) || MAX(lower, upper) != 0 ||
      lower == upper)
    return NULL;
  Value *row = count_along(site, x, ir_rank(x) - 2, 0), *column = count_along(site, x, ir_rank(x) - 1, 0);
  if (!row || !column) return NULL;
  Value *is_kept =
      lower < 0 ? IR_MAP_OF(&site->b, LESS_EQUAL, column, row) : IR_MAP_OF(&site->b, LESS_EQUAL, row, column);
  return IR_MAP_OF(&site->b, SELECT, is_kept, x, ir_scalar(&site->b, x->dtype, 0, ir_rank(x)));
}

#define WIDE_FLOATS (TYPE(FLOAT) | TYPE(DOUBLE))

const Translation math_translations[] = {
    {"Add", translate_map, MAPPED_TYPES, MAP_ADD},
    {"Div", translate_map, WIDE_FLOATS, MAP_DIV},
    {"Inv", translate_map, WIDE_FLOATS, MAP_RECIPROCAL},
    {"Rint", translate_map, WIDE_FLOATS, MAP_ROUND},
    {"Greater", translate_mirrored, MAPPED_TYPES, MAP_LESS},
    {"GreaterEqual", translate_mirrored, MAPPED_TYPES, MAP_LESS_EQUAL},
    {"AddN", translate_sum_of_all, TYPE(FLOAT)},
    {"BiasAdd", translate_bias, MAPPED_TYPES},
    {"BiasAddV1", translate_bias, MAPPED_TYPES},
    {"Select", translate_old_select, TYPE(BOOL)},
    {"Square", translate_square, MAPPED_TYPES, false},
    {"SquaredDifference", translate_square, MAPPED_TYPES, true},
    {"Pow", translate_power, WIDE_FLOATS},
    {"LeakyRelu", translate_leaky_relu, TYPE(FLOAT)},
    {"Cast", translate_cast, REAL_TYPES | TYPE(BOOL)},
    {"ZerosLike", translate_filled_like, MAPPED_TYPES, 0},
    {"OnesLike", translate_filled_like, MAPPED_TYPES, 1},
    {"Sum", translate_reduction, MAPPED_TYPES, REDUCE_SUM},
    {"Mean", translate_reduction, MAPPED_TYPES, REDUCE_MEAN},
    {"Prod", translate_reduction, MAPPED_TYPES, REDUCE_PRODUCT},
    {"Max", translate_reduction, MAPPED_TYPES, REDUCE_MAX},
    {"Min", translate_reduction, MAPPED_TYPES, REDUCE_MIN},
    {"Any", translate_reduction, TYPE(BOOL), REDUCE_MAX},
    {"All", translate_reduction, TYPE(BOOL), REDUCE_MIN},
    {"Softmax", translate_softmax, TYPE(FLOAT)},
    {"Range", translate_range, INDEX_TYPES},
    {"Cumsum", translate_cumulative_sum, TYPE(INT32)},
    {"MatrixBandPart", translate_band, MAPPED_TYPES},
    {0},
};
