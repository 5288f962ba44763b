// Translating the ops that only lowered StableHLO has much use for.
#include <math.h>

#include "compiler/import/tensorflow/translate.h"
#include "compiler/passes/progression.h"

// --- Slices and pads ---

// A start is moved so that the slice lies inside.
static Value *translate_dynamic_slice(Site *site, int variant) {
  Value *x = INPUT(0);
  Dims shape;
  Dim starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  if (count_elements(INPUT(1)) != ir_rank(x) || !shape_of_elements(INPUT(2), &shape) ||
      shape.rank != ir_rank(x))
    return NULL;
  for (int axis = 0; axis < shape.rank; axis++) {
    Dim last = dim_minus(ir_dim(x, axis), shape.at[axis]), start = INPUT(1)->elements[axis];
    // The bounds also show that an int32 holds the start unwrapped.
    if (!dim_assume_at_least(last, DIM(0)) || !dim_assume_between(start, DIM(-INT32_MAX), DIM(INT32_MAX)))
      return NULL;
    starts[axis] = dim_assume_between(start, DIM(0), last) ? start : dim_max(DIM(0), dim_min(start, last));
    steps[axis] = 1;
  }
  return ir_slice(&site->b, x, starts, steps, &shape);
}

// Whether the indices in that column of a grid change along the axis of the same number alone, and evenly.
static bool read_column(const Instr *grid, int column, Progression *taken) {
  const Value *indices = ir_operand(grid, column);
  Dim length = ir_dim(indices, column);
  if (ir_made_by(indices, IR_BROADCAST)) indices = ir_operand(indices->producer, 0);
  return dim_same(ir_dim(indices, column), length) && progression_of_vector(indices, taken) &&
         dim_same(taken->length, length) && taken->step;
}

// With open sizes, JAX takes strides along several axes by gathering at a grid of indices.
static Value *translate_grid_gather(Site *site, int variant) {
  Value *x = INPUT(0);
  const Attr *indexed = attr_list(site->attrs, "indexed", ATTR_INT),
             *dropped = attr_list(site->attrs, "dropped", ATTR_INT);
  const Instr *grid = ir_made_by(INPUT(1), IR_CONCAT);
  int count = (int)indexed->count, rank = ir_rank(x), others = count;
  if (!grid || grid->axis != count || grid->num_operands != count || ir_rank(INPUT(1)) != count + 1 ||
      dropped->count != count || memcmp(indexed->ints, dropped->ints, (size_t)count * sizeof(int64_t)) != 0 ||
      count_elements(INPUT(2)) != rank)
    return NULL;
  Dims shape = *x->shape;
  Dim starts[MAX_RANK] = {0};
  int64_t steps[MAX_RANK] = {0};
  int order[MAX_RANK];
  for (int column = 0; column < count; column++) {
    int axis = (int)indexed->ints[column];
    Progression taken;
    if (!dim_is(INPUT(2)->elements[axis], 1) || !read_column(grid, column, &taken) ||
        !progression_stays_between(&taken, DIM(0), dim_minus(ir_dim(x, axis), DIM(1))))
      return NULL;
    starts[axis] = taken.first;
    steps[axis] = taken.step;
    shape.at[axis] = taken.length;
    order[column] = axis;
  }
  for (int axis = 0; axis < rank; axis++) {
    if (steps[axis]) continue;
    if (!dim_assume_equal(INPUT(2)->elements[axis], ir_dim(x, axis))) return NULL;
    steps[axis] = 1;
    order[others++] = axis;
  }
  return ir_permute(&site->b, ir_slice(&site->b, x, starts, steps, &shape), order);
}

enum { FILLER = 1, LOW, HIGH, INTERIOR };

static Value *crop_and_pad(Site *site, Value *x) {
  enum { LARGEST_PADDING = 1 << 20 };
  const Tensor *filler = INPUT(FILLER)->constant;
  if (!filler || memcmp(filler->data, &(Complex128){0}, tensor_bytes(filler)) != 0) return NULL;
  if (!INPUT(LOW)->constant || !INPUT(HIGH)->constant) return NULL;
  int64_t padding[2 * MAX_RANK];
  for (int axis = 0; axis < ir_rank(x); axis++) {
    int64_t low = INPUT(LOW)->elements[axis].constant, high = INPUT(HIGH)->elements[axis].constant;
    Dim length = dim_plus(ir_dim(x, axis), DIM(MIN(low, 0) + MIN(high, 0)));
    if (MAX(low, high) > LARGEST_PADDING || !dim_assume_at_least(length, DIM(0))) return NULL;
    x = ir_slice_axis(&site->b, x, axis, DIM(-MIN(low, 0)), length);
    padding[2 * (size_t)axis] = MAX(low, 0);
    padding[2 * axis + 1] = MAX(high, 0);
  }
  return ir_pad(&site->b, x, padding);
}

// One that the IR's own pad cannot say stays opaque, but gets its exact shape.
static Value *translate_general_pad(Site *site, int variant) {
  Value *x = INPUT(0);
  Dims shape = *x->shape;
  for (int i = LOW; i <= INTERIOR; i++)
    if (count_elements(INPUT(i)) != shape.rank) return NULL;
  for (int axis = 0; axis < shape.rank; axis++) {
    for (int side = LOW; side <= HIGH; side++) {
      if (!dim_assume_between(INPUT(side)->elements[axis], DIM(-INT32_MAX), DIM(INT32_MAX))) return NULL;
      shape.at[axis] = dim_plus(shape.at[axis], INPUT(side)->elements[axis]);
    }
    if (!dim_is(INPUT(INTERIOR)->elements[axis], 0) ||
        !dim_assume_between(shape.at[axis], DIM(0), DIM(INT32_MAX)))
      return NULL;
  }
  Value *padded = crop_and_pad(site, x);
  if (padded) return padded;
  padded = ir_apply(&site->b, "_HloPad", site->attrs, site->inputs, site->node->num_inputs, x->dtype);
  const Dims *kept =
      ir_made_by_op(padded, "_HloPad") ? module_copy(site->b.module, &shape, sizeof shape) : NULL;
  if (kept) padded->shape = kept;
  return padded;
}

// --- Windows ---

enum { FIRST_VALUE = 1, TAPS, STRIDES, BASE_DILATIONS, DILATIONS, PADDING };

static bool read_pool_kind(const Site *site, PoolKind *kind) {
  double first;
  if (!attrs_find(site->attrs, "reduction") || !ir_is_number(INPUT(FIRST_VALUE), &first)) return false;
  *kind = attr_is(site->attrs, "reduction", "Sum") ? POOL_SUM : POOL_IEEE_MAX;
  return *kind == POOL_SUM ? first == 0 : attr_is(site->attrs, "reduction", "Max") && first == -INFINITY;
}

typedef struct Slide {
  int64_t taps, stride;
  Dim before, output;
} Slide;

// False unless every window holds an input, and there is a window.
static bool read_slide(const Site *site, int axis, Slide *slide) {
  const Dim *padding = INPUT(PADDING)->elements + 2 * (size_t)axis;
  int64_t taps = dim_static(INPUT(TAPS)->elements[axis]), stride = dim_static(INPUT(STRIDES)->elements[axis]);
  if (MIN(taps, stride) < 1 || MAX(taps, stride) > INT16_MAX ||
      !dim_is(INPUT(BASE_DILATIONS)->elements[axis], 1) || !dim_is(INPUT(DILATIONS)->elements[axis], 1))
    return false;
  Dim size = ir_dim(INPUT(0), axis),
      room = dim_plus(dim_plus(size, padding[0]), dim_minus(padding[1], DIM(taps)));
  // The op's own kernel takes running sums and their kin in linear time.
  if (taps > 1 && dim_is(size, taps) && stride == 1 && dim_is(room, taps - 1) &&
      (dim_is(padding[0], 0) || dim_is(padding[1], 0)))
    return false;
  *slide = (Slide){.taps = taps,
                   .stride = stride,
                   .before = padding[0],
                   .output = dim_plus(dim_floor_divide(room, DIM(stride)), DIM(1))};
  return dim_assume_between(padding[0], DIM(0), DIM(taps - 1)) &&
         dim_assume_between(padding[1], DIM(0), DIM(taps - 1)) && dim_assume_at_least(size, DIM(1)) &&
         dim_assume_at_least(room, DIM(0));
}

static bool slides(const Slide *slide) { return slide->taps > 1 || slide->stride > 1; }

// A window over images, whose channels are the last axis or the second.
static Value *translate_window(Site *site, int variant) {
  int rank = ir_rank(INPUT(0)), last = rank - 1;
  Windowing window = {0};
  Slide along[MAX_RANK];
  if (rank < 3 || rank > WINDOW_AXES + 2 || !read_pool_kind(site, &window.pooling)) return NULL;
  for (int i = TAPS; i <= PADDING; i++)
    if (count_elements(INPUT(i)) != (i == PADDING ? 2 * rank : rank)) return NULL;
  for (int axis = 0; axis < rank; axis++)
    if (!read_slide(site, axis, &along[axis])) return NULL;
  int channels = slides(&along[last]) ? 1 : last;
  if (slides(&along[0]) || slides(&along[channels])) return NULL;
  Value *x = ir_move_axis(&site->b, INPUT(0), channels, last);
  Dims shape = *x->shape;
  for (int i = 0; i < rank - 2; i++) {
    const Slide *slide = &along[i + (channels == last ? 1 : 2)];
    window.taps[i] = slide->taps;
    window.strides[i] = slide->stride;
    window.dilations[i] = 1;
    window.before[i] = slide->before;
    shape.at[1 + i] = slide->output;
  }
  return ir_move_axis(&site->b, ir_pool(&site->b, x, &window, &shape), last, channels);
}

const Translation xla_translations[] = {
    {"XlaDynamicSlice", translate_dynamic_slice, PLAIN_TYPES},
    {"_HloGather", translate_grid_gather, PLAIN_TYPES},
    {"_HloPad", translate_general_pad, MAPPED_TYPES},
    {"_HloReduceWindow", translate_window, TYPE(FLOAT)},
    {0},
};
