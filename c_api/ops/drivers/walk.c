#include "ops/drivers/walk.h"

#include <string.h>

static bool joins_previous(const Walk *walk, int previous, int axis) {
  for (int a = 0; a < walk->arrays; a++)
    if (walk->strides[a][previous] != walk->strides[a][axis] * walk->dims[axis]) return false;
  return true;
}

void walk_simplify(Walk *walk) {
  int rank = 0;
  for (int axis = 0; axis < walk->rank; axis++) {
    if (walk->dims[axis] == 1) continue;
    if (rank && joins_previous(walk, rank - 1, axis))
      walk->dims[rank - 1] *= walk->dims[axis];
    else
      walk->dims[rank++] = walk->dims[axis];
    for (int a = 0; a < walk->arrays; a++) walk->strides[a][rank - 1] = walk->strides[a][axis];
  }
  if (rank < 2) {
    walk->dims[1] = rank ? walk->dims[0] : 1;
    walk->dims[0] = 1;
    for (int a = 0; a < walk->arrays; a++) {
      walk->strides[a][1] = rank ? walk->strides[a][0] : 1;
      walk->strides[a][0] = 0;
    }
  }
  walk->rank = MAX(rank, 2);
}

int64_t walk_count(const Walk *walk, int rank) {
  int64_t count = 1;
  for (int axis = 0; axis < rank; axis++) count *= walk->dims[axis];
  return count;
}

void walk_broadcast(Walk *walk, const Shape *shape, const Shape *const *arrays, int count) {
  walk->rank = shape->rank;
  walk->arrays = count;
  memcpy(walk->dims, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
  for (int a = 0; a < count; a++) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1, own = arrays[a]->rank - 1; axis >= 0; axis--, own--) {
      int64_t dim = own >= 0 ? arrays[a]->dims[own] : 1;
      walk->strides[a][axis] = dim == 1 ? 0 : stride;
      stride *= dim;
    }
  }
  walk_simplify(walk);
}

void cursor_start(Cursor *cursor, const Walk *walk, int rank, int64_t position) {
  cursor->walk = walk;
  cursor->rank = rank;
  memset(cursor->offsets, 0, sizeof cursor->offsets);
  for (int axis = rank - 1; axis >= 0; axis--) {
    cursor->index[axis] = position ? position % walk->dims[axis] : 0;
    if (position) position /= walk->dims[axis];
    for (int a = 0; a < walk->arrays; a++) cursor->offsets[a] += cursor->index[axis] * walk->strides[a][axis];
  }
}
