// Translating the ops that take slices.
#include "compiler/import/tensorflow/translate.h"

// A slice so far, and the shape that the op gives it.
typedef struct Slicing {
  Dim starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  Dims lengths, shape;
} Slicing;

static void take(Slicing *slicing, Dim start, int64_t step, Dim length, bool keeps_axis) {
  int axis = slicing->lengths.rank++;
  slicing->starts[axis] = start;
  slicing->steps[axis] = step;
  slicing->lengths.at[axis] = length;
  if (keeps_axis) slicing->shape.at[slicing->shape.rank++] = length;
}

static Value *finish(Site *site, const Slicing *slicing) {
  Value *sliced = ir_slice(&site->b, INPUT(0), slicing->starts, slicing->steps, &slicing->lengths);
  return ir_reshape(&site->b, sliced, &slicing->shape);
}

static Value *translate_slice(Site *site, int variant) {
  Slicing slicing = {0};
  if (!INPUT(1)->elements || !INPUT(2)->elements) return NULL;
  for (int axis = 0; axis < ir_rank(INPUT(0)); axis++) {
    Dim size = ir_dim(INPUT(0), axis), start = INPUT(1)->elements[axis], length = INPUT(2)->elements[axis];
    if (dim_is(length, -1)) length = dim_minus(size, start);
    if (!dim_assume_between(start, DIM(0), size) ||
        !dim_assume_between(length, DIM(0), dim_minus(size, start)))
      return NULL;
    take(&slicing, start, 1, length, true);
  }
  return finish(site, &slicing);
}

// A negative index counts from the end.
static bool from_start(Dim *index, Dim size) {
  if (dim_sample(*index) > INT32_MAX || dim_sample(*index) < -INT32_MAX) {
    if (!dim_is_static(*index) || dim_is_late(size)) return false;
    *index = DIM(dim_sample(*index) > 0 ? INT32_MAX : -2 * (int64_t)INT32_MAX);
    if (!dim_assume_at_least(DIM(INT32_MAX), size)) return false;
  }
  if (dim_assume_at_least(*index, DIM(0))) return true;
  if (!dim_assume_at_least(DIM(-1), *index)) return false;
  *index = dim_plus(*index, size);
  return true;
}

// An early size is assumed to stay on the side that it is on, which keeps the result simple.
static Dim at_least(Dim dim, Dim low) {
  if (dim_assume_at_least(dim, low)) return dim;
  return dim_assume_at_least(low, dim) ? low : dim_max(dim, low);
}

static Dim at_most(Dim dim, Dim high) {
  if (dim_assume_at_least(high, dim)) return dim;
  return dim_assume_at_least(dim, high) ? high : dim_min(dim, high);
}

static bool take_range(Slicing *slicing, Dim size, const Dim *begin, const Dim *end, int64_t step) {
  Dim low = DIM(step > 0 ? 0 : -1), high = dim_plus(size, low);
  Dim bounds[] = {step > 0 ? low : high, step > 0 ? high : low};
  const Dim *given[] = {begin, end};
  for (int i = 0; i < 2; i++) {
    if (!given[i]) continue;
    bounds[i] = *given[i];
    if (!from_start(&bounds[i], size)) return false;
    bounds[i] = at_most(at_least(bounds[i], low), high);
  }
  Dim span = at_least(dim_minus(bounds[step > 0], bounds[step < 0]), DIM(0));
  take(slicing, bounds[0], step, dim_ceil_divide(span, step > 0 ? step : -step), true);
  return true;
}

static bool take_index(Slicing *slicing, Dim size, Dim index) {
  if (!from_start(&index, size) || !dim_assume_between(index, DIM(0), dim_minus(size, DIM(1)))) return false;
  take(slicing, index, 1, DIM(1), false);
  return true;
}

static void take_whole(Slicing *slicing, const Value *x, int end) {
  while (slicing->lengths.rank < end) take(slicing, DIM(0), 1, ir_dim(x, slicing->lengths.rank), true);
}

static Value *translate_strided_slice(Site *site, int variant) {
  const Value *x = INPUT(0);
  int count = count_elements(INPUT(3));
  if (!INPUT(1)->elements || !INPUT(2)->elements || !INPUT(3)->constant || count == UNKNOWN) return NULL;
  uint64_t ellipsis = (uint64_t)attr_int(site->attrs, "ellipsis_mask");
  uint64_t new_axes = (uint64_t)attr_int(site->attrs, "new_axis_mask") & ~ellipsis;
  int64_t shrunk = attr_int(site->attrs, "shrink_axis_mask"),
          open_begins = attr_int(site->attrs, "begin_mask"), open_ends = attr_int(site->attrs, "end_mask");
  int unread = count - __builtin_popcountll((ellipsis | new_axes) & ((1ULL << count) - 1));
  Slicing slicing = {0};
  for (int entry = 0; entry < count; entry++) {
    if (ellipsis >> entry & 1) {
      take_whole(&slicing, x, ir_rank(x) - unread);
    } else if (new_axes >> entry & 1) {
      slicing.shape.at[slicing.shape.rank++] = DIM(1);
    } else {
      Dim size = ir_dim(x, slicing.lengths.rank);
      const Dim *begin = &INPUT(1)->elements[entry], *end = &INPUT(2)->elements[entry];
      int64_t step = INPUT(3)->elements[entry].constant;
      if (step > INT16_MAX || step < INT16_MIN) return NULL;
      if (shrunk >> entry & 1 ? !take_index(&slicing, size, *begin)
                              : !take_range(&slicing, size, open_begins >> entry & 1 ? NULL : begin,
                                            open_ends >> entry & 1 ? NULL : end, step))
        return NULL;
      unread--;
    }
  }
  take_whole(&slicing, x, ir_rank(x));
  return finish(site, &slicing);
}

static Value *translate_reverse(Site *site, int variant) {
  Slicing slicing = {0};
  uint32_t axes;
  if (!constant_axes(INPUT(1), ir_rank(INPUT(0)), &axes)) return NULL;
  for (int axis = 0; axis < ir_rank(INPUT(0)); axis++)
    take_range(&slicing, ir_dim(INPUT(0), axis), NULL, NULL, axes >> axis & 1 ? -1 : 1);
  return finish(site, &slicing);
}

// The outputs are equally long, unless `lengths` says how long each is.
static Value *split(Site *site, Value *x, int axis, const Dim *lengths, bool drops_axis) {
  int count = site->node->num_outputs;
  if (axis == UNKNOWN || !count) return NULL;
  Dim size = ir_dim(x, axis), each = dim_floor_divide(size, DIM(count)), total = DIM(0), start = DIM(0);
  int open = UNKNOWN;
  for (int i = 0; i < count; i++) {
    Dim length = lengths ? lengths[i] : each;
    if (open == UNKNOWN && dim_is(length, -1))
      open = i;
    else if (dim_assume_at_least(length, DIM(0)))
      total = dim_plus(total, length);
    else
      return NULL;
  }
  if (!(open == UNKNOWN ? dim_assume_equal(total, size) : dim_assume_at_least(size, total))) return NULL;
  for (int i = 0; i < count; i++) {
    Dim length = i == open ? dim_minus(size, total) : lengths ? lengths[i] : each;
    Value *part = ir_slice_axis(&site->b, x, axis, start, length);
    Dims shape = *part->shape;
    if (drops_axis) dims_remove(&shape, axis);
    give_output(site, i, ir_reshape(&site->b, part, &shape));
    start = dim_plus(start, length);
  }
  return site->outputs[0].value;
}

static Value *translate_split(Site *site, int variant) {
  return split(site, INPUT(1), constant_axis(INPUT(0), ir_rank(INPUT(1))), NULL, false);
}

static Value *translate_uneven_split(Site *site, int variant) {
  if (count_elements(INPUT(1)) != site->node->num_outputs) return NULL;
  return split(site, INPUT(0), constant_axis(INPUT(2), ir_rank(INPUT(0))), INPUT(1)->elements, false);
}

static Value *translate_unpack(Site *site, int variant) {
  int rank = ir_rank(INPUT(0)), axis = (int)(attr_int(site->attrs, "axis") + rank) % rank;
  if (!dim_assume_equal(ir_dim(INPUT(0), axis), DIM(site->node->num_outputs))) return NULL;
  return split(site, INPUT(0), axis, NULL, true);
}

const Translation slice_translations[] = {
    {"Slice", translate_slice, PLAIN_TYPES},
    {"StridedSlice", translate_strided_slice, PLAIN_TYPES},
    {"ReverseV2", translate_reverse, PLAIN_TYPES},
    {"Split", translate_split, TYPE(INT32)},
    {"SplitV", translate_uneven_split, PLAIN_TYPES},
    {"Unpack", translate_unpack, PLAIN_TYPES},
    {0},
};
