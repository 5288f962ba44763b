// The small steps that lowerings are made of. Sizes are int64, and each is a constant where it can be.
#pragma once

#include "stablehlo/building/emitter.h"

typedef struct Ints {
  int count;
  int64_t at[2 * MAX_RANK + 2];
} Ints;
#define INTS(...) ((Ints){(int)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

// What does not fit is dropped. A list that full is too long for any op.
static inline void ints_add(Ints *ints, int64_t value) {
  if (ints->count < (int)COUNT_OF(ints->at)) ints->at[ints->count++] = value;
}
Ints ints_filled(int count, int64_t value);
Ints ints_joined(const Ints *a, const Ints *b);
Ints ints_range(int begin, int end);
int ints_find(const Ints *ints, int64_t value);  // Or UNKNOWN.
bool ints_are_all(const Ints *ints, int64_t value);
// Whether they are different axes of a tensor of that rank.
bool are_axes(const Ints *axes, int rank);
// The axes that are not among these, in order.
Ints other_axes(const Ints *axes, int rank);
Ints inverse_order(const Ints *order);

static inline int rank_of(Port x) { return known_shape(x)->rank; }
// The elements of a short integer constant.
bool constant_ints(Port x, Ints *ints);
// Whether it is a real constant of one element.
bool constant_number(Port x, double *number);

Port number_of(Emitter *e, DType dtype, double number);
static inline Port number_like(Emitter *e, Port x, double number) {
  return number_of(e, dtype_of(x), number);
}
Port size_constant(Emitter *e, int64_t size);
Port ints_constant(Emitter *e, const Ints *ints);
Port pairs_constant(Emitter *e, const Ints *ints);  // A matrix of two columns.
Port cast_to(Emitter *e, Port x, DType dtype);
// Integers of any type, as int32 or int64. Huge unsigned ones stay huge.
Port as_indices(Emitter *e, Port x);
static inline Port as_sizes(Emitter *e, Port x) { return cast_to(e, as_indices(e, x), DT_INT64); }

Port sizes_of(Emitter *e, Port x);
Port axis_size(Emitter *e, Port x, int axis);
Port element_of(Emitter *e, Port vector, int index);
Port vector_of(Emitter *e, const Port *scalars, int count);
Port concatenate(Emitter *e, const Port *parts, int count, int axis);

Port reshape_to(Emitter *e, Port x, Port sizes);
Port transpose(Emitter *e, Port x, const Ints *order);
Port move_axis(Emitter *e, Port x, int from, int to);
// The result has that rank, with x's axes at these rising places, and size 1 elsewhere.
Port place_axes(Emitter *e, Port x, const Ints *places, int rank);
static inline Port along_axis(Emitter *e, Port vector, int axis, int rank) {
  return place_axes(e, vector, &INTS(axis), rank);
}
Port insert_axis(Emitter *e, Port x, int axis);
Port remove_axis(Emitter *e, Port x, int axis);
// Makes two axes of one. The first has size `outer`.
Port split_axis(Emitter *e, Port x, int axis, Port outer);
Port merge_axes(Emitter *e, Port x, int begin, int end);
// The first `count` elements along an axis. Both are integer scalars.
Port keep_first(Emitter *e, Port x, Port axis, Port count);
Port conjugated(Emitter *e, Port x);
Port adjoint(Emitter *e, Port x);  // Of each matrix.
// 0, 1, 2... along one axis of a tensor whose other sizes are 1.
Port count_along(Emitter *e, DType dtype, Port length, int axis, int rank);
