// Translating the ops that tell a shape, or only move elements.
#include "compiler/import/tensorflow/translate.h"

int constant_axis(const Value *value, int rank) {
  if (!value->constant || count_elements(value) != 1) return UNKNOWN;
  int64_t axis = value->elements[0].constant;
  return axis >= -rank && axis < rank ? (int)(axis < 0 ? axis + rank : axis) : UNKNOWN;
}

bool constant_axes(const Value *value, int rank, uint32_t *axes) {
  *axes = 0;
  for (int i = 0; value->constant && i < count_elements(value); i++) {
    int64_t axis = value->elements[i].constant;
    if (axis < 0) axis += rank;
    if (axis < 0 || axis >= rank || (*axes >> axis & 1)) return false;
    *axes |= 1U << axis;
  }
  return value->constant && value->elements;
}

// An element of an int32 tensor is the size that it stands for only if that fits.
static bool is_size(Dim dim) {
  return dim_assume_at_least(dim, DIM(0)) && (dim_is_late(dim) || dim_assume_at_least(DIM(INT32_MAX), dim));
}

static bool is_modest(const Dims *shape) {
  Dim count = dims_count(shape);
  return dim_is_late(count) || dim_assume_at_least(DIM((int64_t)1 << 36), count);
}

bool shape_of_elements(const Value *value, Dims *shape) {
  shape->rank = count_elements(value);
  if (shape->rank == UNKNOWN || shape->rank > MAX_RANK) return false;
  for (int axis = 0; axis < shape->rank; axis++) {
    shape->at[axis] = value->elements[axis];
    if (!is_size(shape->at[axis])) return false;
  }
  return is_modest(shape);
}

// --- Shapes as values ---

static Value *list_of(Site *site, const Dims *dims) {
  return ir_sizes(&site->b, site->node->output_types[0], &DIMS(DIM(dims->rank)), dims->at);
}

static Value *translate_shape(Site *site, int variant) {
  for (int i = 1; i < site->node->num_outputs; i++) give_output(site, i, list_of(site, INPUT(i)->shape));
  return list_of(site, INPUT(0)->shape);
}

static Value *translate_measure(Site *site, int is_rank) {
  Dim measure = is_rank ? DIM(ir_rank(INPUT(0))) : dims_count(INPUT(0)->shape);
  return is_size(measure) ? ir_sizes(&site->b, site->node->output_types[0], &(Dims){0}, &measure) : NULL;
}

// The result of aligning two tensors of these shapes, with leading axes added to both.
static bool align_shapes(Site *site, Dims shapes[2], Dims *common) {
  Value *operands[2];
  for (int i = 0; i < 2; i++) {
    if (!shape_of_elements(INPUT(i), &shapes[i])) return false;
    operands[i] = ir_broadcast(&site->b, ir_scalar(&site->b, DT_BOOL, 0, 0), &shapes[i]);
  }
  if (!ir_align(&site->b, operands, 2)) return false;
  for (int i = 0; i < 2; i++) shapes[i] = *operands[i]->shape;
  *common = *IR_MAP_OF(&site->b, OR, operands[0], operands[1])->shape;
  return true;
}

static Value *translate_broadcast_shapes(Site *site, int variant) {
  Dims shapes[2], common;
  return align_shapes(site, shapes, &common) ? list_of(site, &common) : NULL;
}

// The axes that each operand's gradient is summed over: those where it has size 1, unless the two are alike.
static Value *translate_summed_axes(Site *site, int variant) {
  Dims shapes[2], common, axes[2] = {0};
  if (!align_shapes(site, shapes, &common)) return NULL;
  bool are_alike = count_elements(INPUT(0)) == count_elements(INPUT(1)) && dims_same(&shapes[0], &shapes[1]);
  for (int axis = 0; !are_alike && axis < common.rank; axis++) {
    if (!dim_assume_at_least(common.at[axis], DIM(2)) && !dim_assume_equal(common.at[axis], DIM(1)))
      return NULL;
    for (int i = 0; i < 2; i++)
      if (dim_is(shapes[i].at[axis], 1) || dim_sample(shapes[i].at[axis]) == 1)
        axes[i].at[axes[i].rank++] = DIM(axis);
  }
  give_output(site, 1, list_of(site, &axes[1]));
  return list_of(site, &axes[0]);
}

// --- Views ---

static Value *translate_reshape(Site *site, int variant) {
  Dims shape = {count_elements(INPUT(1))};
  if (shape.rank == UNKNOWN || shape.rank > MAX_RANK) return NULL;
  int open = UNKNOWN;
  for (int axis = 0; axis < shape.rank; axis++) {
    bool is_open = open == UNKNOWN && dim_is(INPUT(1)->elements[axis], -1);
    shape.at[axis] = is_open ? DIM(1) : INPUT(1)->elements[axis];
    if (is_open) open = axis;
    if (!is_size(shape.at[axis])) return NULL;
  }
  Dim count = dims_count(INPUT(0)->shape), given = dims_count(&shape);
  if (open != UNKNOWN && !dim_assume_at_least(given, DIM(1))) return NULL;
  if (open != UNKNOWN) shape.at[open] = dim_floor_divide(count, given);
  return dim_assume_equal(dims_count(&shape), count) ? ir_reshape(&site->b, INPUT(0), &shape) : NULL;
}

static Value *with_unit_axis(Site *site, Value *x, int axis) {
  Dims shape = *x->shape;
  dims_insert(&shape, axis, DIM(1));
  return ir_reshape(&site->b, x, &shape);
}

static Value *translate_expand(Site *site, int variant) {
  int axis = constant_axis(INPUT(1), ir_rank(INPUT(0)) + 1);
  return axis == UNKNOWN ? NULL : with_unit_axis(site, INPUT(0), axis);
}

static Value *translate_squeeze(Site *site, int variant) {
  const Attr *listed = attr_list(site->attrs, "squeeze_dims", ATTR_INT);
  Dims shape = *INPUT(0)->shape;
  uint32_t named = 0;
  for (int i = 0; i < listed->count; i++) named |= 1U << (listed->ints[i] + shape.rank) % shape.rank;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    if (listed->count && !(named >> axis & 1)) continue;
    if (dim_assume_equal(shape.at[axis], DIM(1)))
      dims_remove(&shape, axis);
    else if (listed->count || !(dim_is_static(shape.at[axis]) || dim_assume_at_least(shape.at[axis], DIM(2))))
      return NULL;
  }
  return ir_reshape(&site->b, INPUT(0), &shape);
}

static Value *translate_ensure_shape(Site *site, int variant) {
  const Shape *wanted = attr_shape(site->attrs, "shape");
  for (int axis = 0; axis < MIN(wanted->rank, ir_rank(INPUT(0))); axis++)
    if (wanted->dims[axis] != UNKNOWN && !dim_assume_equal(ir_dim(INPUT(0), axis), DIM(wanted->dims[axis])))
      return NULL;
  return rank_may_be(wanted, ir_rank(INPUT(0))) ? INPUT(0) : NULL;
}

static Value *translate_transpose(Site *site, int variant) {
  int rank = ir_rank(INPUT(0)), order[MAX_RANK];
  uint32_t axes;
  if (!constant_axes(INPUT(1), rank, &axes) || count_elements(INPUT(1)) != rank) return NULL;
  for (int axis = 0; axis < rank; axis++)
    order[axis] = (int)(INPUT(1)->elements[axis].constant + rank) % rank;
  return ir_permute(&site->b, INPUT(0), order);
}

static Value *translate_broadcast(Site *site, int variant) {
  Dims shape;
  if (!shape_of_elements(INPUT(1), &shape) || ir_rank(INPUT(0)) > shape.rank) return NULL;
  Value *x = ir_with_rank(&site->b, INPUT(0), shape.rank);
  Dims own = *x->shape;
  for (int axis = 0; axis < own.rank; axis++) {
    if (!dim_is(own.at[axis], 1) && dim_assume_equal(own.at[axis], shape.at[axis]))
      own.at[axis] = shape.at[axis];
    else if (dim_assume_equal(own.at[axis], DIM(1)))
      own.at[axis] = DIM(1);
    else
      return NULL;
  }
  return ir_broadcast(&site->b, ir_reshape(&site->b, x, &own), &shape);
}

static Value *translate_fill(Site *site, int variant) {
  Dims shape;
  if (!shape_of_elements(INPUT(0), &shape) || ir_rank(INPUT(1))) return NULL;
  return ir_broadcast(&site->b, INPUT(1), &shape);
}

static Value *translate_tile(Site *site, int variant) {
  Dims copies, apart = {0}, repeated = {0}, shape = *INPUT(0)->shape;
  if (!shape_of_elements(INPUT(1), &copies) || copies.rank != shape.rank || 2 * shape.rank > MAX_RANK)
    return NULL;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (!dim_is(copies.at[axis], 1) && !dim_is(shape.at[axis], 1)) {
      apart.at[apart.rank++] = DIM(1);
      repeated.at[repeated.rank++] = copies.at[axis];
    }
    apart.at[apart.rank++] = shape.at[axis];
    repeated.at[repeated.rank++] = dim_is(shape.at[axis], 1) ? copies.at[axis] : shape.at[axis];
    shape.at[axis] = dim_times(shape.at[axis], copies.at[axis]);
  }
  if (!is_modest(&shape)) return NULL;
  return ir_reshape(&site->b, ir_broadcast(&site->b, ir_reshape(&site->b, INPUT(0), &apart), &repeated),
                    &shape);
}

// --- Joining, padding and gathering ---

static Value *join(Site *site, Value *const *parts, int count, int axis) {
  Value **joined = MODULE_NEW(site->b.module, Value *, count);
  int num_joined = 0;
  for (int i = 0; joined && i < count; i++) {
    if (ir_rank(parts[i]) != ir_rank(parts[0])) return NULL;
    for (int other = 0; other < ir_rank(parts[0]); other++)
      if (other != axis && !dim_assume_equal(ir_dim(parts[i], other), ir_dim(parts[0], other))) return NULL;
    if (!dim_is(ir_dim(parts[i], axis), 0)) joined[num_joined++] = parts[i];
  }
  return num_joined ? ir_concat(&site->b, joined, num_joined, axis) : parts[0];
}

static Value *translate_concat(Site *site, int axis_comes_first) {
  int count = site->node->num_inputs - 1;
  Value **parts = site->inputs + axis_comes_first;
  int axis = constant_axis(INPUT(axis_comes_first ? 0 : count), ir_rank(parts[0]));
  return axis == UNKNOWN ? NULL : join(site, parts, count, axis);
}

static Value *translate_pack(Site *site, int variant) {
  int count = site->node->num_inputs, rank = ir_rank(INPUT(0)) + 1;
  int axis = (int)(attr_int(site->attrs, "axis") + rank) % rank;
  Value **parts = MODULE_NEW(site->b.module, Value *, count);
  for (int i = 0; parts && i < count; i++) parts[i] = with_unit_axis(site, INPUT(i), axis);
  return module_is_sound(site->b.module) ? join(site, parts, count, axis) : NULL;
}

static Value *translate_pad(Site *site, int variant) {
  enum { LARGEST_PADDING = 1 << 20 };
  int64_t padding[2 * MAX_RANK];
  if (!INPUT(1)->constant || count_elements(INPUT(1)) != 2 * ir_rank(INPUT(0))) return NULL;
  const Tensor *filler = site->node->num_inputs > 2 ? INPUT(2)->constant : NULL;
  if (site->node->num_inputs > 2 &&
      (!filler || memcmp(filler->data, &(Complex128){0}, tensor_bytes(filler)) != 0))
    return NULL;
  for (int i = 0; i < count_elements(INPUT(1)); i++) {
    padding[i] = INPUT(1)->elements[i].constant;
    if (padding[i] < 0 || padding[i] > LARGEST_PADDING) return NULL;
  }
  return ir_pad(&site->b, INPUT(0), padding);
}

Value *gather_along(Site *site, Value *table, Value *indices, int axis) {
  if (axis == UNKNOWN || attr_int(site->attrs, "batch_dims") || ir_rank(table) + ir_rank(indices) > MAX_RANK)
    return NULL;
  Value *gathered = ir_gather(&site->b, table, indices, axis);
  if (ir_made_by(gathered, IR_GATHER)) gathered->producer->is_kept |= site->is_required;
  return gathered;
}

static Value *translate_gather(Site *site, int variant) {
  return gather_along(site, INPUT(0), INPUT(1),
                      site->node->num_inputs > 2 ? constant_axis(INPUT(2), ir_rank(INPUT(0))) : 0);
}

const Translation shape_translations[] = {
    {"Shape", translate_shape, ANY_TYPES},
    {"ShapeN", translate_shape, ANY_TYPES},
    {"Size", translate_measure, ANY_TYPES, false},
    {"Rank", translate_measure, ANY_TYPES, true},
    {"BroadcastArgs", translate_broadcast_shapes, INDEX_TYPES},
    {"BroadcastGradientArgs", translate_summed_axes, INDEX_TYPES},
    {"Reshape", translate_reshape, PLAIN_TYPES},
    {"ExpandDims", translate_expand, PLAIN_TYPES},
    {"Squeeze", translate_squeeze, PLAIN_TYPES},
    {"EnsureShape", translate_ensure_shape, PLAIN_TYPES},
    {"Transpose", translate_transpose, PLAIN_TYPES},
    {"BroadcastTo", translate_broadcast, PLAIN_TYPES},
    {"Fill", translate_fill, INDEX_TYPES},
    {"Tile", translate_tile, PLAIN_TYPES},
    {"Concat", translate_concat, TYPE(INT32), true},
    {"ConcatV2", translate_concat, PLAIN_TYPES, false},
    {"Pack", translate_pack, PLAIN_TYPES},
    {"Pad", translate_pad, MAPPED_TYPES},
    {"PadV2", translate_pad, MAPPED_TYPES},
    {"Gather", translate_gather, PLAIN_TYPES},
    {"GatherV2", translate_gather, PLAIN_TYPES},
    {0},
};
