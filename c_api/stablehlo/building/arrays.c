#include "stablehlo/building/arrays.h"

// --- Lists of integers ---

Ints ints_filled(int count, int64_t value) {
  Ints ints = {0};
  for (int i = 0; i < count; i++) ints_add(&ints, value);
  return ints;
}

Ints ints_joined(const Ints *a, const Ints *b) {
  Ints ints = *a;
  for (int i = 0; i < b->count; i++) ints_add(&ints, b->at[i]);
  return ints;
}

Ints ints_range(int begin, int end) {
  Ints ints = {0};
  for (int i = begin; i < end; i++) ints_add(&ints, i);
  return ints;
}

int ints_find(const Ints *ints, int64_t value) {
  for (int i = 0; i < ints->count; i++)
    if (ints->at[i] == value) return i;
  return UNKNOWN;
}

bool ints_are_all(const Ints *ints, int64_t value) {
  for (int i = 0; i < ints->count; i++)
    if (ints->at[i] != value) return false;
  return true;
}

bool are_axes(const Ints *axes, int rank) {
  for (int i = 0; i < axes->count; i++)
    if (axes->at[i] < 0 || axes->at[i] >= rank || ints_find(axes, axes->at[i]) != i) return false;
  return true;
}

Ints other_axes(const Ints *axes, int rank) {
  Ints others = {0};
  for (int axis = 0; axis < rank; axis++)
    if (ints_find(axes, axis) == UNKNOWN) ints_add(&others, axis);
  return others;
}

Ints inverse_order(const Ints *order) {
  Ints inverse = {0};
  for (int axis = 0; axis < order->count; axis++) ints_add(&inverse, ints_find(order, axis));
  return inverse;
}

// --- Constants ---

bool constant_ints(Port x, Ints *ints) {
  const Tensor *value = value_of(x);
  *ints = (Ints){0};
  if (!value || !dtype_in(value->dtype, INTEGER_TYPES | TYPE(BOOL))) return false;
  if (tensor_count(value) > 2 * (int64_t)MAX_RANK) return false;
  for (int64_t i = 0; i < tensor_count(value); i++) ints_add(ints, tensor_int(value, i));
  return true;
}

bool constant_number(Port x, double *number) {
  const Tensor *value = value_of(x);
  if (!value || tensor_count(value) != 1 || !dtype_in(value->dtype, REAL_TYPES | TYPE(BOOL))) return false;
  *number = tensor_real(value, 0);
  return true;
}

static Port constant_from(Emitter *e, DType dtype, const Shape *shape, const void *elements) {
  SCOPED(tensor_release) Tensor tensor = {0};
  return emitter_try(e, tensor_from(&tensor, dtype, shape, elements)) ? emit_constant(e, &tensor) : NO_PORT;
}

Port number_of(Emitter *e, DType dtype, double number) {
  return cast_to(e, constant_from(e, DT_DOUBLE, &SCALAR_SHAPE, &number), dtype);
}

Port size_constant(Emitter *e, int64_t size) { return constant_from(e, DT_INT64, &SCALAR_SHAPE, &size); }

Port ints_constant(Emitter *e, const Ints *ints) {
  return constant_from(e, DT_INT64, &SHAPE(ints->count), ints->at);
}

Port pairs_constant(Emitter *e, const Ints *ints) {
  return constant_from(e, DT_INT64, &SHAPE(ints->count / 2, 2), ints->at);
}

Port cast_to(Emitter *e, Port x, DType dtype) {
  return dtype_of(x) == dtype ? x : EMIT_WITH(e, "Cast", SETTINGS(SET_TYPE("DstT", dtype)), x);
}

Port as_indices(Emitter *e, Port x) {
  EXPECT(e, dtype_in(dtype_of(x), INTEGER_TYPES), "Sizes and indices must be integers, not %s",
         dtype_name(dtype_of(x)));
  if (dtype_of(x) == DT_UINT64) x = EMIT(e, "Minimum", x, cast_to(e, size_constant(e, INT64_MAX), DT_UINT64));
  return dtype_of(x) == DT_INT32 ? x : cast_to(e, x, DT_INT64);
}

// --- Sizes ---

static Ints dims_of(const Shape *shape) {
  Ints dims = {0};
  for (int axis = 0; axis < shape->rank; axis++) ints_add(&dims, shape->dims[axis]);
  return dims;
}

Port sizes_of(Emitter *e, Port x) {
  Ints dims = dims_of(known_shape(x));
  if (shape_is_known(known_shape(x))) return ints_constant(e, &dims);
  return EMIT_WITH(e, "Shape", SETTINGS(SET_TYPE("out_type", DT_INT64)), x);
}

Port axis_size(Emitter *e, Port x, int axis) {
  int64_t size = shape_dim(known_shape(x), axis);
  return size == UNKNOWN ? element_of(e, sizes_of(e, x), axis) : size_constant(e, size);
}

Port element_of(Emitter *e, Port vector, int index) {
  return EMIT_WITH(e, "StridedSlice", SETTINGS(SET_INT("shrink_axis_mask", 1)), vector,
                   ints_constant(e, &INTS(index)), ints_constant(e, &INTS(index + 1)),
                   ints_constant(e, &INTS(1)));
}

Port vector_of(Emitter *e, const Port *scalars, int count) {
  return count ? emit_op(e, "Pack", NULL, scalars, count) : ints_constant(e, &(Ints){0});
}

Port concatenate(Emitter *e, const Port *parts, int count, int axis) {
  if (count == 1) return parts[0];
  Port *inputs = EMITTER_NEW(e, Port, count + 1);
  if (!inputs) return NO_PORT;
  memcpy(inputs, parts, (size_t)count * sizeof *parts);
  inputs[count] = number_of(e, DT_INT32, axis);
  return emit_op(e, "ConcatV2", NULL, inputs, count + 1);
}

// --- Views ---

Port reshape_to(Emitter *e, Port x, Port sizes) {
  return value_of(sizes) && shape_is_known(known_shape(x)) && ports_equal(sizes, sizes_of(e, x))
             ? x
             : EMIT(e, "Reshape", x, sizes);
}

Port transpose(Emitter *e, Port x, const Ints *order) {
  EXPECT(e, order->count == rank_of(x) && are_axes(order, order->count),
         "The axes do not fit a tensor of shape %s", SHAPE_TEXT(known_shape(x)));
  for (int axis = 0; axis < order->count; axis++)
    if (order->at[axis] != axis) return EMIT(e, "Transpose", x, ints_constant(e, order));
  return x;
}

Port move_axis(Emitter *e, Port x, int from, int to) {
  Ints others = other_axes(&INTS(from), rank_of(x)), order = {0};
  for (int axis = 0; axis < rank_of(x); axis++)
    ints_add(&order, axis == to ? from : others.at[axis - (axis > to)]);
  return transpose(e, x, &order);
}

Port place_axes(Emitter *e, Port x, const Ints *places, int rank) {
  EXPECT(e, places->count == rank_of(x) && rank <= MAX_RANK && are_axes(places, rank),
         "The axes do not fit a tensor of shape %s", SHAPE_TEXT(known_shape(x)));
  if (shape_is_known(known_shape(x))) {
    Ints sizes = ints_filled(rank, 1);
    for (int i = 0; i < places->count; i++) sizes.at[places->at[i]] = known_shape(x)->dims[i];
    return reshape_to(e, x, ints_constant(e, &sizes));
  }
  for (int axis = 0; axis < rank; axis++)
    if (ints_find(places, axis) == UNKNOWN) x = insert_axis(e, x, axis);
  return x;
}

Port insert_axis(Emitter *e, Port x, int axis) { return EMIT(e, "ExpandDims", x, size_constant(e, axis)); }

Port remove_axis(Emitter *e, Port x, int axis) {
  return EMIT_WITH(e, "Squeeze", SETTINGS(SET_INTS("squeeze_dims", &INTS(axis))), x);
}

// Replaces the axes [begin, end) by ones of these sizes.
static Port replace_axes(Emitter *e, Port x, int begin, int end, const Port *middle, int count) {
  Port sizes[MAX_RANK + 2];
  int rank = 0;
  EXPECT(e, begin >= 0 && begin <= end && end <= rank_of(x), "A tensor of shape %s has too few axes",
         SHAPE_TEXT(known_shape(x)));
  for (int axis = 0; axis < begin; axis++) sizes[rank++] = axis_size(e, x, axis);
  for (int i = 0; i < count; i++) sizes[rank++] = middle[i];
  for (int axis = end; axis < rank_of(x); axis++) sizes[rank++] = axis_size(e, x, axis);
  return reshape_to(e, x, vector_of(e, sizes, rank));
}

Port split_axis(Emitter *e, Port x, int axis, Port outer) {
  return replace_axes(e, x, axis, axis + 1, PORTS(outer, EMIT(e, "FloorDiv", axis_size(e, x, axis), outer)));
}

Port merge_axes(Emitter *e, Port x, int begin, int end) {
  Port product = size_constant(e, 1);
  for (int axis = begin; axis < end; axis++) product = EMIT(e, "Mul", product, axis_size(e, x, axis));
  return replace_axes(e, x, begin, end, &product, 1);
}

Port keep_first(Emitter *e, Port x, Port axis, Port count) {
  Ints axes = ints_range(0, rank_of(x)), zeros = ints_filled(rank_of(x), 0);
  Port is_cut = EMIT(e, "Equal", ints_constant(e, &axes), as_sizes(e, axis));
  return EMIT(e, "Slice", x, ints_constant(e, &zeros),
              EMIT(e, "SelectV2", is_cut, as_sizes(e, count), sizes_of(e, x)));
}

Port conjugated(Emitter *e, Port x) { return dtype_in(dtype_of(x), COMPLEX_TYPES) ? EMIT(e, "Conj", x) : x; }

Port adjoint(Emitter *e, Port x) {
  EXPECT(e, rank_of(x) >= 2, "A tensor of shape %s holds no matrices", SHAPE_TEXT(known_shape(x)));
  return conjugated(e, move_axis(e, x, rank_of(x) - 1, rank_of(x) - 2));
}

Port count_along(Emitter *e, DType dtype, Port length, int axis, int rank) {
  DType counted = dtype_size(dtype) > sizeof(int32_t) ? DT_INT64 : DT_INT32;
  Port counts =
      EMIT(e, "Range", number_of(e, counted, 0), cast_to(e, length, counted), number_of(e, counted, 1));
  return along_axis(e, cast_to(e, counts, dtype), axis, rank);
}
