// Walking several arrays at once, each with its own strides, over one box of indices.
#pragma once

#include "core/tensor/shape.h"

// Tiling and space-to-depth split each dimension in two.
enum { MAX_WALK_RANK = 2 * MAX_RANK + 2, MAX_WALKED = 9 };

// Strides count elements, and may be zero or negative.
typedef struct Walk {
  int rank, arrays;
  int64_t dims[MAX_WALK_RANK];
  int64_t strides[MAX_WALKED][MAX_WALK_RANK];
} Walk;

// Drops dimensions of length one and joins neighbours that every array crosses evenly. At least two are left:
// the last is a row, and the one before counts rows.
void walk_simplify(Walk *walk);
// The number of positions in the first `rank` dimensions.
int64_t walk_count(const Walk *walk, int rank);
// The walk over `shape` of arrays that broadcast to it, simplified.
void walk_broadcast(Walk *walk, const Shape *shape, const Shape *const *arrays, int count);

// A position in the first `rank` dimensions of a walk.
typedef struct Cursor {
  const Walk *walk;
  int rank;
  int64_t index[MAX_WALK_RANK], offsets[MAX_WALKED];
} Cursor;

void cursor_start(Cursor *cursor, const Walk *walk, int rank, int64_t position);

// `steps` must not pass the end of the cursor's last dimension.
static inline void cursor_advance(Cursor *cursor, int64_t steps) {
  const Walk *walk = cursor->walk;
  for (int axis = cursor->rank - 1; axis >= 0; axis--, steps = 1) {
    bool wraps = cursor->index[axis] + steps == walk->dims[axis];
    if (wraps) steps -= walk->dims[axis];
    cursor->index[axis] += steps;
    for (int a = 0; a < walk->arrays; a++) cursor->offsets[a] += steps * walk->strides[a][axis];
    if (!wraps) return;
  }
}

// The strides of a dense array.
static inline void dense_strides(const int64_t *dims, int rank, int64_t *strides) {
  for (int64_t stride = 1; rank--; stride *= dims[rank]) strides[rank] = stride;
}
