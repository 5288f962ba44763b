// Shapes, whole or partly known. A tensor's shape is always whole, and its element count fits int64_t even
// with its zero dimensions left out, so the product of any of its dimensions is safe.
#pragma once

#include "base/status.h"

enum { MAX_RANK = 16, UNKNOWN = -1 };

typedef struct Shape {
  int rank;                // Or UNKNOWN.
  int64_t dims[MAX_RANK];  // Each may be UNKNOWN.
} Shape;

#define SCALAR_SHAPE ((Shape){0})
#define UNKNOWN_SHAPE ((Shape){.rank = UNKNOWN})
#define SHAPE(...) ((Shape){(int)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

// Any negative rank or dimension becomes UNKNOWN. Fails above MAX_RANK.
MUST_USE Status *shape_make(Shape *shape, const int64_t *dims, int64_t rank);
MUST_USE Status *shape_of_rank(Shape *shape, int64_t rank);  // Every dimension UNKNOWN.
// These leave an unknown rank as it is, and fail above MAX_RANK. `axis` is in [0, rank].
MUST_USE Status *shape_insert(Shape *shape, int axis, int64_t dim);
MUST_USE Status *shape_append(Shape *shape, int64_t dim);
// Appends tail's dimensions from `begin` on (none, if it has fewer). An unknown tail makes the rank unknown.
MUST_USE Status *shape_extend(Shape *shape, const Shape *tail, int begin);
void shape_remove(Shape *shape, int axis);
Shape shape_slice(const Shape *shape, int begin, int end);

static inline bool shape_is_known(const Shape *shape) {
  for (int i = 0; i < shape->rank; i++)
    if (shape->dims[i] < 0) return false;
  return shape->rank >= 0;
}

// A negative axis counts from the end. UNKNOWN if the rank is, or there is no such axis.
static inline int64_t shape_dim(const Shape *shape, int axis) {
  if (axis < 0) axis += shape->rank;
  return axis >= 0 && axis < shape->rank ? shape->dims[axis] : UNKNOWN;
}

// The product of dims[begin, end) of a tensor's shape.
static inline int64_t shape_product(const Shape *shape, int begin, int end) {
  int64_t product = 1;
  for (int i = begin; i < end; i++) product *= shape->dims[i];
  return product;
}

// The element count of any shape: UNKNOWN if a part is unknown or the count overflows.
int64_t shape_count(const Shape *shape);

static inline bool shape_equal(const Shape *a, const Shape *b) {
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (a->dims[i] != b->dims[i]) return false;
  return true;
}

static inline bool rank_may_be(const Shape *shape, int rank) {
  return shape->rank == UNKNOWN || shape->rank == rank;
}
static inline bool dims_compatible(int64_t a, int64_t b) { return a == b || a == UNKNOWN || b == UNKNOWN; }
bool shapes_compatible(const Shape *a, const Shape *b);

// Each adds what `other` knows to the first argument, and fails if they conflict.
MUST_USE Status *dim_merge(int64_t *dim, int64_t other);
MUST_USE Status *shape_merge(Shape *shape, const Shape *other);
// Keeps only what both say.
void shape_relax(Shape *shape, const Shape *other);
// NumPy's rule. `result` may be one of the operands.
MUST_USE Status *shape_broadcast(const Shape *a, const Shape *b, Shape *result);

// UNKNOWN if either is. Overflow gives INT64_MAX, which no tensor can be allocated with.
int64_t dim_add(int64_t a, int64_t b);
int64_t dim_multiply(int64_t a, int64_t b);

// Turns an axis in [-rank, rank) into one in [0, rank).
MUST_USE Status *resolve_axis(int64_t axis, int rank, int *resolved);

typedef struct ShapeText {
  char text[MAX_RANK * 21 + 3];
} ShapeText;
ShapeText shape_text(const Shape *shape);
// "[2,?,3]" or "<unknown>", valid until the end of the statement.
#define SHAPE_TEXT(shape) (shape_text(shape).text)
