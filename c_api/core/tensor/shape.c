#include "core/tensor/shape.h"

#include <stdio.h>

static Status *check_rank(int64_t rank) {
  REQUIRE(rank <= MAX_RANK, "A shape of rank %jd is past the limit of %d dimensions", rank, MAX_RANK);
  return OK;
}

Status *shape_of_rank(Shape *shape, int64_t rank) {
  TRY(check_rank(rank));
  shape->rank = (int)MAX(rank, UNKNOWN);
  for (int i = 0; i < shape->rank; i++) shape->dims[i] = UNKNOWN;
  return OK;
}

Status *shape_make(Shape *shape, const int64_t *dims, int64_t rank) {
  TRY(check_rank(rank));
  shape->rank = (int)MAX(rank, UNKNOWN);
  for (int i = 0; i < shape->rank; i++) shape->dims[i] = MAX(dims[i], UNKNOWN);
  return OK;
}

Status *shape_insert(Shape *shape, int axis, int64_t dim) {
  if (shape->rank == UNKNOWN) return OK;
  TRY(check_rank(shape->rank + 1));
  for (int i = shape->rank++; i > axis; i--) shape->dims[i] = shape->dims[i - 1];
  shape->dims[axis] = dim;
  return OK;
}

Status *shape_append(Shape *shape, int64_t dim) { return shape_insert(shape, shape->rank, dim); }

Status *shape_extend(Shape *shape, const Shape *tail, int begin) {
  if (tail->rank == UNKNOWN) shape->rank = UNKNOWN;
  for (int i = begin, end = tail->rank; i < end; i++) TRY(shape_append(shape, tail->dims[i]));
  return OK;
}

void shape_remove(Shape *shape, int axis) {
  if (shape->rank == UNKNOWN) return;
  shape->rank--;
  for (int i = axis; i < shape->rank; i++) shape->dims[i] = shape->dims[i + 1];
}

Shape shape_slice(const Shape *shape, int begin, int end) {
  Shape slice = {.rank = shape->rank == UNKNOWN ? UNKNOWN : 0};
  for (int i = MAX(begin, 0); i < MIN(end, shape->rank); i++) slice.dims[slice.rank++] = shape->dims[i];
  return slice;
}

int64_t shape_count(const Shape *shape) {
  int64_t count = 1;
  bool empty = false;
  for (int i = 0; i < shape->rank; i++) {
    int64_t dim = shape->dims[i];
    empty |= dim == 0;
    if (dim < 0 || !CHECKED_MUL(count, MAX(dim, 1), &count)) return UNKNOWN;
  }
  return shape->rank < 0 ? UNKNOWN : empty ? 0 : count;
}

bool shapes_compatible(const Shape *a, const Shape *b) {
  if (a->rank == UNKNOWN || b->rank == UNKNOWN) return true;
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (!dims_compatible(a->dims[i], b->dims[i])) return false;
  return true;
}

Status *dim_merge(int64_t *dim, int64_t other) {
  REQUIRE(dims_compatible(*dim, other), "Dimensions must be equal, but are %jd and %jd", *dim, other);
  if (*dim == UNKNOWN) *dim = other;
  return OK;
}

Status *shape_merge(Shape *shape, const Shape *other) {
  if (other->rank == UNKNOWN) return OK;
  if (shape->rank == UNKNOWN) *shape = *other;
  REQUIRE(shape->rank == other->rank, "Shapes must be equal rank, but are %d and %d", shape->rank,
          other->rank);
  for (int i = 0; i < shape->rank; i++)
    REQUIRE(dims_compatible(shape->dims[i], other->dims[i]),
            "Dimension %d in both shapes must be equal, but are %jd and %jd. Shapes are %s and %s.", i,
            shape->dims[i], other->dims[i], SHAPE_TEXT(shape), SHAPE_TEXT(other));
  for (int i = 0; i < shape->rank; i++) shape->dims[i] = MAX(shape->dims[i], other->dims[i]);
  return OK;
}

void shape_relax(Shape *shape, const Shape *other) {
  if (shape->rank != other->rank) shape->rank = UNKNOWN;
  for (int i = 0; i < shape->rank; i++)
    if (shape->dims[i] != other->dims[i]) shape->dims[i] = UNKNOWN;
}

Status *shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
  if (a->rank == UNKNOWN || b->rank == UNKNOWN) {
    result->rank = UNKNOWN;
    return OK;
  }
  int64_t dims[MAX_RANK];
  int rank = MAX(a->rank, b->rank);
  for (int back = 1; back <= rank; back++) {
    int64_t x = back <= a->rank ? a->dims[a->rank - back] : 1,
            y = back <= b->rank ? b->dims[b->rank - back] : 1;
    REQUIRE(x == 1 || y == 1 || dims_compatible(x, y),
            "Incompatible shapes: %s vs. %s. Dimensions must be equal, but are %jd and %jd", SHAPE_TEXT(a),
            SHAPE_TEXT(b), x, y);
    dims[rank - back] = x == 1 ? y : y == 1 ? x : MAX(x, y);
  }
  return shape_make(result, dims, rank);
}

int64_t dim_add(int64_t a, int64_t b) {
  int64_t sum;
  return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : CHECKED_ADD(a, b, &sum) ? sum : INT64_MAX;
}

int64_t dim_multiply(int64_t a, int64_t b) {
  int64_t product;
  return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : CHECKED_MUL(a, b, &product) ? product : INT64_MAX;
}

Status *resolve_axis(int64_t axis, int rank, int *resolved) {
  REQUIRE(axis >= -rank && axis < rank, "Axis %jd is not in the range [%d, %d)", axis, -rank, rank);
  *resolved = (int)(axis < 0 ? axis + rank : axis);
  return OK;
}

ShapeText shape_text(const Shape *shape) {
  if (shape->rank == UNKNOWN) return (ShapeText){"<unknown>"};
  ShapeText result = {"["};
  char *at = result.text + 1, *end = result.text + sizeof result.text;
  for (int i = 0; i < shape->rank; i++) {
    if (i) *at++ = ',';
    if (shape->dims[i] == UNKNOWN)
      *at++ = '?';
    else
      at += snprintf(at, (size_t)(end - at), "%jd", shape->dims[i]);
  }
  *at = ']';
  return result;
}
