#include "core/tensor/tensor.h"

#include "core/tensor/workspace.h"

Status *tensor_size_for(DType dtype, const Shape *shape, size_t *bytes) {
  REQUIRE(dtype_is_valid(dtype), "%d is not a data type that a tensor can have", dtype);
  int64_t count = shape_count(shape);
  REQUIRE(count >= 0 || shape_is_known(shape), "Shape %s is not fully defined", SHAPE_TEXT(shape));
  REQUIRE(count >= 0 && CHECKED_MUL(count, (int64_t)dtype_size(dtype), &count),
          "Encountered overflow in the size of a tensor of shape %s", SHAPE_TEXT(shape));
  *bytes = (size_t)count;
  return OK;
}

static inline Status *allocate(Tensor *tensor, DType dtype, const Shape *shape,
                               __typeof__(buffer_new) *make) {
  size_t bytes = 0;
  TRY(tensor_size_for(dtype, shape, &bytes));
  Buffer *buffer = make(bytes, dtype);
  REQUIRE_OR(RESOURCE_EXHAUSTED, buffer, "Out of memory for a %s tensor of shape %s", dtype_name(dtype),
             SHAPE_TEXT(shape));
  tensor->dtype = dtype;
  tensor->buffer = buffer;
  tensor->data = buffer->data;
  if (shape != &tensor->shape) tensor->shape = *shape;
  return OK;
}

Status *tensor_alloc(Tensor *tensor, DType dtype, const Shape *shape) {
  return allocate(tensor, dtype, shape, buffer_new);
}

Status *tensor_alloc_weights(Tensor *tensor, DType dtype, const Shape *shape) {
  return allocate(tensor, dtype, shape, buffer_new_weights);
}

Status *tensor_zeros(Tensor *tensor, DType dtype, const Shape *shape) {
  TRY(tensor_alloc(tensor, dtype, shape));
  memset(tensor->data, 0, tensor->buffer->size);
  return OK;
}

Status *tensor_from(Tensor *tensor, DType dtype, const Shape *shape, const void *elements) {
  TRY(tensor_alloc(tensor, dtype, shape));
  Status *status = copy_elements(dtype, tensor->data, elements, tensor_count(tensor));
  if (status) tensor_release(tensor);
  return status;
}

Status *tensor_from_object(Tensor *tensor, DType dtype, void *object) {
  return tensor_from(tensor, dtype, &SCALAR_SHAPE, &object);
}

Status *tensor_from_ints(Tensor *tensor, DType dtype, const Shape *shape, const int64_t *values) {
  TRY(tensor_alloc(tensor, dtype, shape));
  for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) tensor_set_int(tensor, i, values[i]);
  return OK;
}

void tensor_view(Tensor *tensor, const Tensor *source, int64_t first, const Shape *shape) {
  ref_acquire(&source->buffer->refs);
  *tensor = (Tensor){source->dtype, source->buffer, tensor_at(source, first), *shape};
}

Status *tensor_copy(Tensor *tensor, const Tensor *source) {
  return tensor_from(tensor, source->dtype, &source->shape, source->data);
}

Status *tensor_keep(Tensor *tensor, const Tensor *source) {
  size_t bytes = tensor_bytes(source);
  bool pins_too_much = source->buffer->size > bytes + bytes / 2 + WORKSPACE_SMALL_SIZE;
  if (pins_too_much || buffer_has(source->buffer, BUFFER_EXPOSED))
    TRY(tensor_copy(tensor, source));
  else
    tensor_share(tensor, source);
  buffer_mark(tensor->buffer, BUFFER_KEPT);
  return OK;
}

Status *tensor_make_writable(Tensor *tensor) {
  if (buffer_claim(tensor->buffer)) return OK;
  Tensor copy;
  TRY(tensor_copy(&copy, tensor));
  tensor_release(tensor);
  *tensor = copy;
  return OK;
}

bool tensor_equal(const Tensor *a, const Tensor *b) {
  if (a->dtype != b->dtype || !shape_equal(&a->shape, &b->shape)) return false;
  if (a->data == b->data) return true;
  if (a->dtype != DT_STRING) return memcmp(a->data, b->data, tensor_bytes(a)) == 0;
  for (int64_t i = 0, count = tensor_count(a); i < count; i++)
    if (!str_equal(tensor_str(a, i), tensor_str(b, i))) return false;
  return true;
}

Status *copy_elements(DType dtype, void *into, const void *from, int64_t count) {
  if (dtype_is_plain(dtype)) {
    if (count) memcpy(into, from, (size_t)count * dtype_size(dtype));
  } else if (dtype == DT_STRING) {
    for (int64_t i = 0; i < count; i++)
      TRY(tstring_set((TString *)into + i, tstring_str((const TString *)from + i)));
  } else {
    Object **cells = into;
    for (int64_t i = 0; i < count; i++) {
      Object *before = cells[i];
      cells[i] = object_share(((Object *const *)from)[i]);
      object_release(before);
    }
  }
  return OK;
}

int64_t tensor_int(const Tensor *tensor, int64_t index) {
  const void *data = tensor->data;
  if (LIKELY(tensor->dtype == DT_INT32)) return ((const int32_t *)data)[index];
  bool is_signed = dtype_in(tensor->dtype, SIGNED_TYPES | TYPE(QINT8) | TYPE(QINT16) | TYPE(QINT32));
  switch (dtype_size(tensor->dtype)) {
    case 1:
      return is_signed ? (int64_t)((const int8_t *)data)[index] : ((const uint8_t *)data)[index];
    case 2:
      return is_signed ? (int64_t)((const int16_t *)data)[index] : ((const uint16_t *)data)[index];
    case 4:
      return is_signed ? (int64_t)((const int32_t *)data)[index] : ((const uint32_t *)data)[index];
    default:
      return ((const int64_t *)data)[index];
  }
}

void tensor_set_int(Tensor *tensor, int64_t index, int64_t value) {
  switch (dtype_size(tensor->dtype)) {
    case 1:
      ((uint8_t *)tensor->data)[index] = (uint8_t)value;
      break;
    case 2:
      ((uint16_t *)tensor->data)[index] = (uint16_t)value;
      break;
    case 4:
      ((uint32_t *)tensor->data)[index] = (uint32_t)value;
      break;
    default:
      ((int64_t *)tensor->data)[index] = value;
  }
}

double tensor_real(const Tensor *tensor, int64_t index) {
  const void *element = tensor_at(tensor, index);
  switch (tensor->dtype) {
    case DT_FLOAT:
    case DT_COMPLEX64:
      return *(const float *)element;
    case DT_DOUBLE:
    case DT_COMPLEX128:
      return *(const double *)element;
    case DT_HALF:
      return half_to_float(*(const uint16_t *)element);
    case DT_BFLOAT16:
      return bfloat16_to_float(*(const uint16_t *)element);
    case DT_UINT64:
      return (double)*(const uint64_t *)element;
    default:
      return (double)tensor_int(tensor, index);
  }
}

Status *tensor_truth(const Tensor *tensor, bool *truth) {
  if (tensor_rank(tensor) > 0) {
    *truth = tensor_count(tensor) > 0;
  } else if (tensor->dtype == DT_STRING) {
    *truth = tensor_str(tensor, 0).size > 0;
  } else {
    REQUIRE(dtype_in(tensor->dtype, REAL_TYPES | TYPE(BOOL)), "%s cannot be converted to a boolean",
            dtype_name(tensor->dtype));
    *truth = tensor_real(tensor, 0) != 0;
  }
  return OK;
}

Status *tensor_object(const Tensor *tensor, const ObjectType *type, void *object_pointer) {
  REQUIRE(dtype_in(tensor->dtype, TYPE(RESOURCE) | TYPE(VARIANT)) && tensor_count(tensor) > 0,
          "Expected a %s, but got a %s tensor of shape %s", type->name, dtype_name(tensor->dtype),
          SHAPE_TEXT(&tensor->shape));
  Object *object = *(Object **)tensor->data;
  REQUIRE(object && object->type == type, "Expected a %s, but the %s holds %s", type->name,
          dtype_name(tensor->dtype), object ? object->type->name : "nothing");
  *(Object **)object_pointer = object;
  return OK;
}

Status *switch_side(const Tensor *condition, bool *side) {
  REQUIRE(tensor_rank(condition) == 0, "The second input must be a scalar, but it has shape %s",
          SHAPE_TEXT(&condition->shape));
  *side = *(const uint8_t *)condition->data;
  return OK;
}

Status *choose_branch(const Tensor *index, int count, int *chosen) {
  REQUIRE(tensor_rank(index) == 0, "branch_index must be scalar, but has shape %s",
          SHAPE_TEXT(&index->shape));
  int64_t wanted = tensor_int(index, 0);
  *chosen = wanted >= 0 && wanted < count ? (int)wanted : count - 1;
  return OK;
}
