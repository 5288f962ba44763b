// Where the elements of a view lie in the value that it is a view of.
//
// A layout lists *factors*, each with a size and a stride, in the order in which the view's elements run. It
// does not say how they make up axes, so a reshape leaves it as it is.
#pragma once

#include "compiler/ir/ir.h"

typedef struct Layout {
  Value *base;  // Its elements are dense.
  Dim offset;
  int count;
  Dim sizes[MAX_RANK], strides[MAX_RANK];  // No size is 1, and neighbours that could be one factor are.
} Layout;

Layout layout_dense(Value *base);
// Looks through as many views as it can.
Layout layout_of(Value *value);
// Whether the elements follow one another, from the offset on.
bool layout_is_contiguous(const Layout *layout);

// These fail, and leave their results unspecified, if an axis would begin in the middle of a factor.

// From the layout of a view's operand to that of its result.
bool layout_apply(Layout *layout, const Instr *view);
bool layout_permute(Layout *layout, const Dims *shape, const int *order);
bool layout_broadcast(Layout *layout, const Dims *from, const Dims *to);
bool layout_narrow(Layout *layout, const Dims *shape, int axis, Dim start, Dim length, int64_t step);
// Splits axes of the shape, which has as many elements, until each has one stride.
bool layout_refine(const Layout *layout, Dims *shape);
// Fails unless each has one already. An axis of size 1 has stride 0.
bool layout_strides(const Layout *layout, const Dims *shape, Dim *strides);
// Fails unless the last axis is dense, and the rows of all the others are evenly spaced.
bool layout_row_stride(const Layout *layout, const Dims *shape, Dim *stride);
