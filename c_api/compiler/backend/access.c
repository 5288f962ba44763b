// Finding the strides at which a kernel can read its operands where they lie.
#include "compiler/backend/lowering.h"

static Dims followed_by(const Dims *leading, const Dims *trailing) {
  Dims shape = *leading;
  for (int axis = 0; axis < trailing->rank; axis++) shape.at[shape.rank++] = trailing->at[axis];
  return shape;
}

// Splits the grid's axes until the operand has one stride for each.
static bool refine(const Viewed *operand, Dims *grid, int room) {
  Dims shape = followed_by(grid, &operand->trailing);
  if (!layout_refine(&operand->layout, &shape)) return false;
  for (int axis = operand->trailing.rank - 1; axis >= 0; axis--) {
    if (dim_is(operand->trailing.at[axis], 1)) continue;
    if (!shape.rank || !dim_same(shape.at[shape.rank - 1], operand->trailing.at[axis])) return false;
    shape.rank--;
  }
  *grid = shape;
  return shape.rank <= room;
}

static bool goes_forwards(Dim stride) { return !dim_is(stride, 0) && dim_bounds(stride).low >= 0; }

// An axis of size 1 may have any stride.
static bool fits(Viewed *operand, const Dims *shape) {
  if (!shape->rank) return true;
  Dim *last = operand->strides + shape->rank - 1;
  if (operand->fit == FIT_MAP) return dim_is(*last, 0) || dim_is(*last, 1);
  if (dim_is(shape->at[shape->rank - 1], 1)) *last = DIM(1);
  if (operand->fit == FIT_ROWS) return dim_is(*last, 1);
  if (dim_is(shape->at[shape->rank - 2], 1))
    last[-1] = dim_is(*last, 1) ? shape->at[shape->rank - 1] : DIM(1);
  return (dim_is(*last, 1) && goes_forwards(last[-1])) || (dim_is(last[-1], 1) && goes_forwards(*last));
}

static bool find_strides(Viewed *operand, const Dims *grid) {
  Dims shape = followed_by(grid, &operand->trailing);
  return layout_strides(&operand->layout, &shape, operand->strides) && fits(operand, &shape);
}

static bool spread_over(Viewed *operand, const Dims *whole) {
  if (!operand->order) return layout_broadcast(&operand->layout, operand->value->shape, whole);
  int inverse[MAX_RANK];
  for (int axis = 0; axis < whole->rank; axis++) inverse[operand->order[axis]] = axis;
  return layout_permute(&operand->layout, operand->value->shape, inverse);
}

static bool try_layout(Viewed *operand, Layout layout, const Dims *leading, Dims *grid, int room) {
  Dims whole = followed_by(leading, &operand->trailing), refined = *grid;
  operand->layout = layout;
  if (!spread_over(operand, &whole) || !refine(operand, &refined, room) || !find_strides(operand, &refined))
    return false;
  *grid = refined;
  return true;
}

static bool find_least_grid(const Dims *leading, Viewed *operands, int count, Dims *grid) {
  int room = MAPPING_AXES;
  for (int i = 0; i < count; i++) room = MIN(room, MAPPING_AXES - operands[i].trailing.rank);
  *grid = dim_is(dims_count(leading), 1) ? (Dims){0} : DIMS(dims_count(leading));
  for (Viewed *operand = operands; operand < operands + count; operand++)
    if (!try_layout(operand, layout_of(operand->value), leading, grid, room) &&
        !try_layout(operand, layout_dense(operand->value), leading, grid, room))
      return false;
  for (int i = 0; i < count; i++)
    if (!find_strides(&operands[i], grid)) return false;
  return true;
}

static void read_densely(Viewed *operand, const Dims *whole) {
  const Dims *shape = operand->value->shape;
  Dim stride = DIM(1);
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    operand->strides[operand->order ? operand->order[axis] : axis] =
        dim_is(shape->at[axis], 1) ? DIM(0) : stride;
    stride = dim_times(stride, shape->at[axis]);
  }
  operand->layout = (Layout){.base = operand->value, .count = MAX_RANK};
  fits(operand, whole);
}

Dims find_grid(const Dims *leading, Viewed *operands, int count) {
  Dims grid;
  if (find_least_grid(leading, operands, count, &grid)) return grid;
  for (int i = 0; i < count; i++) {
    Dims whole = followed_by(leading, &operands[i].trailing);
    read_densely(&operands[i], &whole);
  }
  return *leading;
}

Access add_access(Lowering *lowering, const Viewed *viewed, const Dims *grid) {
  Access access = {.input = add_input(lowering, viewed->layout.base),
                   .offset = add_size(lowering, viewed->layout.offset)};
  add_sizes(lowering, viewed->strides, grid->rank + viewed->trailing.rank, access.strides);
  return access;
}
