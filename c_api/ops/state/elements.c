#include "ops/state/elements.h"

#include "ops/drivers/strided.h"

enum { MAX_ELEMENTS = 1 << 26 };

void elements_free(Elements *elements) {
  VEC_EACH (element, elements) tensor_release(element);
  vec_free(elements);
}

Status *elements_resize(Elements *elements, int64_t count) {
  REQUIRE(count >= 0, "The number of elements must not be negative, but is %jd", count);
  REQUIRE_OR(RESOURCE_EXHAUSTED, count <= MAX_ELEMENTS, "%jd elements are past the limit of %d", count,
             MAX_ELEMENTS);
  TRY_ALLOC(VEC_RESERVE(elements, (size_t)count));
  while (elements->count > (size_t)count) tensor_release(&VEC_POP(elements));
  while (elements->count < (size_t)count) elements->items[elements->count++] = (Tensor){0};
  return OK;
}

Status *elements_push(Elements *elements, const Tensor *tensor) {
  TRY(elements_resize(elements, (int64_t)elements->count + 1));
  tensor_share(&VEC_LAST(elements), tensor);
  return OK;
}

Status *elements_push_all(Elements *elements, const Elements *others) {
  VEC_EACH (element, others) TRY(elements_push(elements, element));
  return OK;
}

Status *elements_push_row(Elements *elements, const Tensor *tensor, int64_t row) {
  Shape shape = shape_slice(&tensor->shape, 1, tensor_rank(tensor));
  TRY(elements_push(elements, &(Tensor){0}));
  tensor_view(&VEC_LAST(elements), tensor, row * shape_count(&shape), &shape);
  return OK;
}

Status *elements_unstack(Elements *elements, const Tensor *tensor) {
  REQUIRE(tensor_rank(tensor) > 0, "Tensor must be at least a vector, but saw shape: []");
  Shape shape = shape_slice(&tensor->shape, 1, tensor_rank(tensor));
  int64_t first = (int64_t)elements->count, count = tensor_dim(tensor, 0), size = shape_count(&shape);
  TRY(elements_resize(elements, dim_add(first, count)));
  for (int64_t i = 0; i < count; i++) tensor_view(&elements->items[first + i], tensor, i * size, &shape);
  return OK;
}

Status *elements_split(Elements *elements, const Tensor *tensor, const Tensor *lengths) {
  REQUIRE(tensor_rank(tensor) > 0, "Tensor must be at least a vector, but saw shape: []");
  REQUIRE(tensor_rank(lengths) == 1, "Expected lengths to be a vector, received shape: %s",
          SHAPE_TEXT(&lengths->shape));
  Shape shape = tensor->shape;
  int64_t start = 0, total = shape.dims[0], row = shape_product(&shape, 1, shape.rank);
  for (int64_t i = 0; i < tensor_count(lengths); i++) {
    shape.dims[0] = tensor_int(lengths, i);
    REQUIRE(shape.dims[0] >= 0 && shape.dims[0] <= total - start,
            "Invalid value in lengths: %jd, with %jd of the tensor's %jd rows left", shape.dims[0],
            total - start, total);
    TRY(elements_push(elements, &(Tensor){0}));
    tensor_view(&VEC_LAST(elements), tensor, start * row, &shape);
    start += shape.dims[0];
  }
  REQUIRE(start == total, "The lengths add up to %jd, but the tensor has %jd rows", start, total);
  return OK;
}

Status *elements_common_shape(const Tensor *elements, size_t count, Shape *shape) {
  for (size_t i = 0; i < count; i++)
    if (elements[i].data && !shape_equal(shape, &elements[i].shape))
      TRY(shape_merge(shape, &elements[i].shape));
  REQUIRE(shape_is_known(shape), "No element is set, and the element shape %s is not fully defined",
          SHAPE_TEXT(shape));
  return OK;
}

Status *copy_into_row(Tensor *batch, int64_t row, const Tensor *element) {
  int rank = tensor_rank(batch);
  int64_t strides[MAX_RANK] = {0};
  for (int axis = 0; axis < rank; axis++) strides[axis] = shape_product(&batch->shape, axis + 1, rank);
  return copy_strided(1, batch->dtype, element->shape.dims, rank - 1, tensor_at(batch, row * strides[0]),
                      strides + 1, element->data, NULL);
}

Status *stacked_shape(int64_t count, const Shape *element, Shape *shape) {
  *shape = *element;
  return shape_insert(shape, 0, count);
}

// Owning cells start as zeros.
static Status *write_element(const Tensor *element, Tensor *into, int64_t first, int64_t count) {
  if (element->data) return copy_elements(into->dtype, tensor_at(into, first), element->data, count);
  if (dtype_is_plain(into->dtype)) memset(tensor_at(into, first), 0, (size_t)count * dtype_size(into->dtype));
  return OK;
}

Status *elements_stack(OpContext *ctx, int output, const Tensor *elements, size_t count, Shape shape) {
  Shape whole;
  TRY(elements_common_shape(elements, count, &shape));
  TRY(stacked_shape((int64_t)count, &shape, &whole));
  TRY(op_alloc(ctx, output, &whole));
  int64_t size = shape_count(&shape);
  for (size_t i = 0; i < count; i++) TRY(write_element(&elements[i], OUT(output), (int64_t)i * size, size));
  return OK;
}

Status *elements_concat(OpContext *ctx, const Elements *elements, Shape shape, int64_t fixed_length,
                        const Tensor *leading) {
  TRY(op_alloc(ctx, 1, &SHAPE((int64_t)elements->count)));
  int64_t *lengths = OUT(1)->data, total = 0;
  for (size_t i = 0; i < elements->count; i++) {
    const Tensor *element = &elements->items[i];
    bool is_listed = leading && (int64_t)i < tensor_count(leading);
    lengths[i] = is_listed ? tensor_int(leading, (int64_t)i) : fixed_length;
    if (element->data) {
      REQUIRE(tensor_rank(element) > 0,
              "Concat saw a scalar shape at index %zu but requires at least vectors", i);
      Shape rest = shape_slice(&element->shape, 1, tensor_rank(element));
      TRY(shape_merge(&shape, &rest));
      lengths[i] = tensor_dim(element, 0);
    }
    REQUIRE(lengths[i] >= 0, "Element %zu is not set, and nothing gives its leading dimension", i);
    total = dim_add(total, lengths[i]);
  }
  Shape whole;
  TRY(elements_common_shape(NULL, 0, &shape));
  TRY(stacked_shape(total, &shape, &whole));
  TRY(op_alloc(ctx, 0, &whole));
  int64_t row = shape_count(&shape), start = 0;
  for (size_t i = 0; i < elements->count; i++) {
    TRY(write_element(&elements->items[i], OUT(0), start * row, lengths[i] * row));
    start += lengths[i];
  }
  return OK;
}

static Status *apply(const char *op, const Tensor *const *inputs, int count, Tensor *result) {
  const OpKernel *row = kernel_find(str_of(op));
  REQUIRE(!row->types || dtype_in(inputs[0]->dtype, row->types), "%s cannot take elements of type %s", op,
          dtype_name(inputs[0]->dtype));
  *result = (Tensor){inputs[0]->dtype};
  return op_evaluate(row, &(Attrs){0}, inputs, count, result, 1, NULL);
}

Status *element_add(const Tensor *a, const Tensor *b, Tensor *sum) {
  if (!a->data || !b->data) return tensor_share(sum, a->data ? a : b), OK;
  REQUIRE(a->dtype == b->dtype, "Cannot add a %s element to a %s one", dtype_name(a->dtype),
          dtype_name(b->dtype));
  return apply("AddN", (const Tensor *[]){a, b}, 2, sum);
}

Status *element_zeros_like(const Tensor *element, Tensor *zeros) {
  return element->data ? apply("ZerosLike", &element, 1, zeros) : OK;
}

Status *elements_add(const Elements *a, const Elements *b, Elements *sums) {
  REQUIRE(a->count == b->count,
          "Trying to add two lists of tensors with different lengths. One is %zu and the other is %zu",
          a->count, b->count);
  TRY(elements_resize(sums, (int64_t)a->count));
  for (size_t i = 0; i < a->count; i++) TRY(element_add(&a->items[i], &b->items[i], &sums->items[i]));
  return OK;
}

Status *elements_zeros_like(const Elements *elements, Elements *zeros) {
  TRY(elements_resize(zeros, (int64_t)elements->count));
  for (size_t i = 0; i < elements->count; i++) TRY(element_zeros_like(&elements->items[i], &zeros->items[i]));
  return OK;
}
