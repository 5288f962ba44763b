// A tensor is a value: a type, a shape, and one reference to the buffer that holds its elements, densely and
// in row-major order. All zeros is "no tensor". A function that fills a `Tensor *` expects it to hold none.
//
//   SCOPED(tensor_release) Tensor sums = {0};
//   TRY(tensor_alloc(&sums, DT_FLOAT, &SHAPE(rows, 2)));
#pragma once

#include "core/tensor/buffer.h"
#include "core/tensor/object.h"
#include "core/tensor/shape.h"
#include "core/tensor/tstring.h"

typedef struct Tensor {
  DType dtype;
  Buffer *buffer;
  void *data;  // Within the buffer, but not always at its start. Never NULL, even with no elements.
  Shape shape;
} Tensor;

static inline int tensor_rank(const Tensor *tensor) { return tensor->shape.rank; }
static inline int64_t tensor_dim(const Tensor *tensor, int axis) { return shape_dim(&tensor->shape, axis); }
static inline int64_t tensor_count(const Tensor *tensor) {
  return shape_product(&tensor->shape, 0, tensor->shape.rank);
}
static inline size_t tensor_bytes(const Tensor *tensor) {
  return (size_t)tensor_count(tensor) * dtype_size(tensor->dtype);
}
static inline void *tensor_at(const Tensor *tensor, int64_t index) {
  return (char *)tensor->data + index * (int64_t)dtype_size(tensor->dtype);
}
static inline Str tensor_str(const Tensor *tensor, int64_t index) {
  return tstring_str((TString *)tensor->data + index);
}

// The size of such a tensor. Fails on a shape that is not whole, and on overflow.
MUST_USE Status *tensor_size_for(DType dtype, const Shape *shape, size_t *bytes);
// Plain elements are not initialised; strings start empty and objects NULL.
MUST_USE Status *tensor_alloc(Tensor *tensor, DType dtype, const Shape *shape);
MUST_USE Status *tensor_alloc_weights(Tensor *tensor, DType dtype, const Shape *shape);  // See buffer.h.
MUST_USE Status *tensor_zeros(Tensor *tensor, DType dtype, const Shape *shape);
MUST_USE Status *tensor_from(Tensor *tensor, DType dtype, const Shape *shape, const void *elements);
// A resource or variant scalar with a new reference to the object.
MUST_USE Status *tensor_from_object(Tensor *tensor, DType dtype, void *object);
// An integer tensor of the given type.
MUST_USE Status *tensor_from_ints(Tensor *tensor, DType dtype, const Shape *shape, const int64_t *values);

static inline void tensor_share(Tensor *tensor, const Tensor *source) {
  *tensor = *source;
  if (source->buffer) ref_acquire(&source->buffer->refs);
}
static inline void tensor_move(Tensor *tensor, Tensor *source) {
  *tensor = *source;
  source->buffer = NULL;
  source->data = NULL;
}
static inline void tensor_release(Tensor *tensor) {
  buffer_release(tensor->buffer);
  tensor->buffer = NULL;
  tensor->data = NULL;
}
// Shares the elements from `first` on, which the caller has checked to be enough, under another shape.
void tensor_view(Tensor *tensor, const Tensor *source, int64_t first, const Shape *shape);
MUST_USE Status *tensor_copy(Tensor *tensor, const Tensor *source);
// For holding a value beyond the run: shares it, unless a client could still write to it or it would pin a
// much larger buffer.
MUST_USE Status *tensor_keep(Tensor *tensor, const Tensor *source);
// Replaces the tensor by a copy unless nothing else can see it.
MUST_USE Status *tensor_make_writable(Tensor *tensor);
bool tensor_equal(const Tensor *a, const Tensor *b);  // Type, shape and bytes.

// Copies elements of any type over initialised ones. The ranges must not overlap.
MUST_USE Status *copy_elements(DType dtype, void *into, const void *from, int64_t count);

// One element of an integer, quantized or bool tensor.
int64_t tensor_int(const Tensor *tensor, int64_t index);
void tensor_set_int(Tensor *tensor, int64_t index, int64_t value);
// One element of any real, quantized or bool tensor; the real part of a complex one.
double tensor_real(const Tensor *tensor, int64_t index);
// The truth of a condition: a scalar is true unless zero or empty text, anything else unless it is empty.
MUST_USE Status *tensor_truth(const Tensor *tensor, bool *truth);
// Which output of a Switch a condition picks, and which of a Case's branches an index does.
MUST_USE Status *switch_side(const Tensor *condition, bool *side);
MUST_USE Status *choose_branch(const Tensor *index, int count, int *chosen);
// The first element of a resource or variant tensor, borrowed, after checking that it is of that type.
MUST_USE Status *tensor_object(const Tensor *tensor, const ObjectType *type, void *object_pointer);
