// Shapes and tensors, to and from their messages. A message that is made here is in the arena, and may point
// into the value that it was made from.
#pragma once

#include "core/tensor/tensor.h"
#include "proto/schema.h"

MUST_USE Status *shape_from_proto(const PbTensorShapeProto *proto, Shape *shape);  // NULL is a scalar.
MUST_USE Status *shape_to_proto(const Shape *shape, Arena *arena, PbTensorShapeProto *proto);
MUST_USE PbTensorShapeProto *shape_to_new_proto(const Shape *shape, Arena *arena);  // NULL without memory.

// How many elements the list for its type holds, apart from any `tensor_content`.
int64_t tensor_proto_count(const PbTensorProto *proto);
// The elements are copied. Resources, and variants without a codec, stay encoded.
MUST_USE Status *tensor_from_proto(const PbTensorProto *proto, Tensor *tensor);
MUST_USE Status *tensor_to_proto(const Tensor *tensor, Arena *arena, PbTensorProto *proto);
// As tensor_to_proto, but with all elements in `tensor_content`, as TensorFlow's ops write them.
MUST_USE Status *tensor_to_packed_proto(const Tensor *tensor, Arena *arena, PbTensorProto *proto);
// The same for an encoded TensorProto.
MUST_USE Status *tensor_decode(Str bytes, Tensor *tensor);
MUST_USE Status *tensor_encode(const Tensor *tensor, StrBuilder *out);
