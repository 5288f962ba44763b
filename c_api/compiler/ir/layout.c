// Composing views, with symbolic sizes.
#include "compiler/ir/layout.h"

enum { DEEPEST_VIEW = 16 };

// A layout whose factors are cut at the axes of a shape. Those of axis i are [first[i], first[i + 1]).
typedef struct Axes {
  Dim sizes[MAX_RANK], strides[MAX_RANK];
  int first[MAX_RANK + 1];
} Axes;

static bool append(Layout *layout, Dim size, Dim stride) {
  int last = layout->count - 1;
  if (dim_is(size, 1)) return true;
  if (last >= 0 && dim_same(layout->strides[last], dim_times(size, stride))) {
    layout->sizes[last] = dim_times(layout->sizes[last], size);
    layout->strides[last] = stride;
    return true;
  }
  if (layout->count == MAX_RANK) return false;
  layout->sizes[layout->count] = size;
  layout->strides[layout->count++] = stride;
  return true;
}

static bool append_axis(Layout *layout, const Axes *axes, int axis) {
  for (int i = axes->first[axis]; i < axes->first[axis + 1]; i++)
    if (!append(layout, axes->sizes[i], axes->strides[i])) return false;
  return true;
}

// Works from the innermost factor outwards. The outermost is as long as the shape needs, since the two are
// known to have as many elements even where that cannot be read from their sizes.
static bool cut(const Layout *layout, const Dims *shape, Axes *axes) {
  int factor = layout->count - 1, at = MAX_RANK;
  Dim size = factor >= 0 ? layout->sizes[factor] : DIM(1),
      stride = factor >= 0 ? layout->strides[factor] : DIM(0);
  axes->first[shape->rank] = at;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    for (Dim needed = shape->at[axis]; !dim_is(needed, 1);) {
      if (--at < 0) return false;
      axes->strides[at] = stride;
      Dim rest = DIM(0);
      if (factor <= 0 || dim_divide_exactly(size, needed, &rest)) {
        axes->sizes[at] = needed;
        stride = dim_times(stride, needed);
        size = rest;
        needed = DIM(1);
      } else if (dim_divide_exactly(needed, size, &needed)) {
        axes->sizes[at] = size;
        size = DIM(1);
      } else {
        return false;
      }
      if (factor > 0 && dim_is(size, 1)) {
        factor--;
        size = layout->sizes[factor];
        stride = layout->strides[factor];
      }
    }
    axes->first[axis] = at;
  }
  return true;
}

Layout layout_dense(Value *base) {
  Layout layout = {base};
  append(&layout, dims_count(base->shape), DIM(1));
  return layout;
}

static Layout layout_within(Value *value, int depth) {
  const Instr *view = value->producer;
  if (!view || !ir_is_view(view) || depth == DEEPEST_VIEW) return layout_dense(value);
  Layout layout = layout_within(ir_operand(view, 0), depth + 1);
  if (layout_apply(&layout, view)) return layout;
  layout = layout_dense(ir_operand(view, 0));
  return layout_apply(&layout, view) ? layout : layout_dense(value);
}

Layout layout_of(Value *value) { return layout_within(value, 0); }

bool layout_is_contiguous(const Layout *layout) {
  return !layout->count || (layout->count == 1 && dim_is(layout->strides[0], 1));
}

bool layout_permute(Layout *layout, const Dims *shape, const int *order) {
  Axes axes;
  if (!cut(layout, shape, &axes)) return false;
  layout->count = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    if (!append_axis(layout, &axes, order[axis])) return false;
  return true;
}

bool layout_broadcast(Layout *layout, const Dims *from, const Dims *to) {
  Axes axes;
  if (dims_same(from, to)) return true;
  if (!cut(layout, from, &axes)) return false;
  layout->count = 0;
  for (int axis = 0; axis < from->rank; axis++)
    if (!(dim_is(from->at[axis], 1) ? append(layout, to->at[axis], DIM(0))
                                    : append_axis(layout, &axes, axis)))
      return false;
  return true;
}

bool layout_narrow(Layout *layout, const Dims *shape, int narrowed, Dim start, Dim length, int64_t step) {
  Axes axes;
  if (step == 1 && dim_is(start, 0) && dim_same(length, shape->at[narrowed])) return true;
  if (!cut(layout, shape, &axes)) return false;
  int first = axes.first[narrowed], factors = axes.first[narrowed + 1] - first;
  if (factors > 1) return false;
  Dim stride = factors ? axes.strides[first] : DIM(0);
  layout->offset = dim_plus(layout->offset, dim_times(start, stride));
  layout->count = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    if (!(axis == narrowed ? append(layout, length, dim_times(stride, DIM(step)))
                           : append_axis(layout, &axes, axis)))
      return false;
  return true;
}

bool layout_apply(Layout *layout, const Instr *view) {
  const Dims *to = ir_result(view)->shape;
  Dims from = *ir_operand(view, 0)->shape;
  if (view->opcode == IR_PERMUTE) return layout_permute(layout, &from, view->order_of_axes);
  if (view->opcode == IR_BROADCAST) return layout_broadcast(layout, &from, to);
  for (int axis = 0; view->opcode == IR_SLICE && axis < from.rank; axis++) {
    if (!layout_narrow(layout, &from, axis, view->slice.starts[axis], to->at[axis], view->slice.steps[axis]))
      return false;
    from.at[axis] = to->at[axis];
  }
  return true;
}

bool layout_refine(const Layout *layout, Dims *shape) {
  Axes axes;
  if (!cut(layout, shape, &axes)) return false;
  shape->rank = MAX_RANK - axes.first[0];
  memcpy(shape->at, axes.sizes + axes.first[0], (size_t)shape->rank * sizeof(Dim));
  return true;
}

bool layout_strides(const Layout *layout, const Dims *shape, Dim *strides) {
  Axes axes;
  if (!cut(layout, shape, &axes)) return false;
  for (int axis = 0; axis < shape->rank; axis++) {
    int factors = axes.first[axis + 1] - axes.first[axis];
    if (factors > 1) return false;
    strides[axis] = factors ? axes.strides[axes.first[axis]] : DIM(0);
  }
  return true;
}

bool layout_row_stride(const Layout *layout, const Dims *shape, Dim *stride) {
  Dim rows = dims_product(shape, 0, shape->rank - 1), width = shape->at[shape->rank - 1], strides[2];
  if (!layout_strides(layout, &DIMS(rows, width), strides)) return false;
  *stride = dim_is(rows, 1) ? width : strides[0];
  return dim_is(width, 1) || dim_is(strides[1], 1);
}
