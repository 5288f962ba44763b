// Rectangular parts of tensors, in which partitioned variables are saved.
#pragma once

#include "core/tensor/tensor_proto.h"

typedef struct Slice {
  Shape whole, part;
  int64_t start[MAX_RANK];
  bool is_open[MAX_RANK];  // Written as "all of this axis", which is stored under another key than its
                           // numbers.
} Slice;

Slice slice_of_all(const Shape *whole);
// Reads the whole's dimensions and then the extents, as in "4 5 0,2:-".
MUST_USE Status *slice_parse(Str text, Slice *slice);
MUST_USE Status *slice_from_proto(const PbTensorSliceProto *proto, const Shape *whole, Slice *slice);
MUST_USE Status *slice_to_proto(const Slice *slice, Arena *arena, PbTensorSliceProto *proto);
// Appends the key under which this part of the tensor is stored. It starts with a NUL.
void slice_key(const Slice *slice, Str name, StrBuilder *key);

// What two slices of one whole have in common. False if that is nothing.
bool slice_intersect(const Slice *a, const Slice *b, Slice *common);
// Copies the elements of `common` between tensors that hold the other two slices.
MUST_USE Status *slice_copy(const Slice *common, const Slice *from_slice, const Tensor *from,
                            const Slice *into_slice, Tensor *into);
