// Translating reads of variables and lists, and assertions.
#include "compiler/import/tensorflow/translate.h"

static const Shape *held_shape(const Site *site) {
  return INPUT(0)->hints ? &INPUT(0)->hints->held_shape : NULL;
}

static Value *translate_variable_gather(Site *site, int variant) {
  DType dtype = site->node->output_types[0];
  if (!held_shape(site) || !held_shape(site)->rank || INPUT(0)->hints->held_dtype != dtype ||
      !dtype_is_plain(dtype))
    return NULL;
  Value *table;
  Instr *reader;
  if (!module_note(site->b.module, read_variable(site, INPUT(0), dtype, &table, &reader))) return NULL;
  return gather_along(site, table, INPUT(1), 0);
}

static Value *translate_variable_shape(Site *site, int variant) {
  if (!held_shape(site)) return NULL;
  Dims dims = dims_of_shape(held_shape(site));
  return ir_sizes(&site->b, site->node->output_types[0], &DIMS(DIM(dims.rank)), dims.at);
}

// Keras on JAX writes all of a model's state back after each call, even what has not changed.
static Value *translate_assignment(Site *site, int variant) {
  return is_known_to_hold(site->importer, INPUT(0), INPUT(1)) ? INPUT(1) : NULL;
}

// The tensor whose rows the list holds, if it was made so and its shape is known. Or NULL.
static Value *rows_of(const Value *list) {
  const Instr *source = ir_made_by_op(list, "TensorListFromTensor");
  Value *rows = source ? ir_operand(source, 0) : NULL;
  return rows && ir_rank(rows) > 0 && dtype_is_plain(rows->dtype) ? rows : NULL;
}

// Whether rows of that tensor have the shape that a list of sizes spells, with -1 for any.
static bool has_rows_like(const Value *rows, const Value *sizes) {
  if (sizes->elements && !ir_rank(sizes)) return dim_is(sizes->elements[0], -1);
  for (int i = 0; count_elements(sizes) == ir_rank(rows) - 1 && i < count_elements(sizes); i++)
    if (!dim_is(sizes->elements[i], -1) && !dim_assume_equal(sizes->elements[i], ir_dim(rows, i + 1)))
      return false;
  return count_elements(sizes) == ir_rank(rows) - 1;
}

static Value *checked_rows(const Site *site) {
  Value *rows = rows_of(INPUT(0));
  bool is_sound = rows && rows->dtype == site->node->output_types[0] &&
                  has_rows_like(rows, ir_operand(INPUT(0)->producer, 1));
  return is_sound ? rows : NULL;
}

static Value *translate_stack(Site *site, int variant) {
  Value *rows = checked_rows(site);
  int64_t expected = attr_int(site->attrs, "num_elements");
  if (!rows || !has_rows_like(rows, INPUT(1))) return NULL;
  return expected == -1 || dim_assume_equal(ir_dim(rows, 0), DIM(expected)) ? rows : NULL;
}

void refine_list_item(Site *site, Instr *instr) {
  Value *rows = node_is(site->node, "TensorListGetItem") ? checked_rows(site) : NULL;
  if (!rows || !has_rows_like(rows, INPUT(2))) return;
  Dims shape = *rows->shape;
  dims_remove(&shape, 0);
  const Dims *kept = module_copy(site->b.module, &shape, sizeof shape);
  if (kept) ir_result(instr)->shape = kept;
  instr->opaque.reads_a_row = true;
}

static Value *translate_assertion(Site *site, int variant) {
  double truth;
  return !ir_rank(INPUT(0)) && ir_is_number(INPUT(0), &truth) && truth != 0 ? INPUT(0) : NULL;
}

const Translation state_translations[] = {
    {"ResourceGather", translate_variable_gather, TYPE(RESOURCE)},
    {"AssignVariableOp", translate_assignment, TYPE(RESOURCE)},
    {"VariableShape", translate_variable_shape, TYPE(RESOURCE)},
    {"TensorListStack", translate_stack, TYPE(VARIANT)},
    {"Assert", translate_assertion, ANY_TYPES},
    {"_HloAssert", translate_assertion, ANY_TYPES},
    {0},
};
