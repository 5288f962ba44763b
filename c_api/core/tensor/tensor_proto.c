#include "core/tensor/tensor_proto.h"

#include "base/memory.h"
#include "core/tensor/variant_codec.h"

Status *shape_from_proto(const PbTensorShapeProto *proto, Shape *shape) {
  *shape = proto && proto->unknown_rank ? UNKNOWN_SHAPE : SCALAR_SHAPE;
  if (!proto) return OK;
  REQUIRE(!proto->unknown_rank || !proto->dim.count, "An unknown shape must not have any dimensions set.");
  VEC_EACH (dim, &proto->dim) {
    REQUIRE(dim->size >= UNKNOWN, "Shape has a dimension of %jd, below -1 (which means unknown)", dim->size);
    TRY(shape_append(shape, dim->size));
  }
  return OK;
}

Status *shape_to_proto(const Shape *shape, Arena *arena, PbTensorShapeProto *proto) {
  proto->unknown_rank = shape->rank == UNKNOWN;
  if (shape->rank <= 0) return OK;
  PbDim *dims = PB_EXTEND(&proto->dim, shape->rank, arena);
  TRY_ALLOC(dims);
  for (int i = 0; i < shape->rank; i++) dims[i].size = shape->dims[i];
  return OK;
}

PbTensorShapeProto *shape_to_new_proto(const Shape *shape, Arena *arena) {
  PbTensorShapeProto *proto = ARENA_NEW(arena, PbTensorShapeProto, 1);
  return proto && succeeded(shape_to_proto(shape, arena, proto)) ? proto : NULL;
}

// The repeated field that lists the elements of one type. A complex element takes two items.
typedef struct ValueList {
  VEC(char) *list;
  size_t item_size, per_element;
  const PbType *message;
} ValueList;

static ValueList value_list(const PbTensorProto *proto, DType dtype) {
#define LIST(field, ...) ((ValueList){(void *)&proto->field, sizeof *proto->field.items, __VA_ARGS__})
  switch (dtype) {
    case DT_FLOAT:
      return LIST(float_val, 1);
    case DT_DOUBLE:
      return LIST(double_val, 1);
    case DT_COMPLEX64:
      return LIST(scomplex_val, 2);
    case DT_COMPLEX128:
      return LIST(dcomplex_val, 2);
    case DT_INT64:
      return LIST(int64_val, 1);
    case DT_UINT32:
      return LIST(uint32_val, 1);
    case DT_UINT64:
      return LIST(uint64_val, 1);
    case DT_BOOL:
      return LIST(bool_val, 1);
    case DT_HALF:
    case DT_BFLOAT16:
      return LIST(half_val, 1);
    case DT_STRING:
      return LIST(string_val, 1);
    case DT_RESOURCE:
      return LIST(resource_handle_val, 1, pb_ResourceHandleProto());
    case DT_VARIANT:
      return LIST(variant_val, 1, pb_VariantTensorDataProto());
    default:
      return LIST(int_val, 1);
  }
#undef LIST
}

static bool is_small_float(DType dtype) {
  return (dtype >= DT_FLOAT8_E5M2 && dtype <= DT_FLOAT8_E5M2FNUZ) || dtype == DT_FLOAT4_E2M1FN;
}

// Every length as a varint, and then every string or variant.
static Status *read_packed(Str content, Tensor *tensor) {
  int64_t count = tensor_count(tensor);
  Str rest = content;
  uint64_t size;
  for (int64_t i = 0; i < count; i++)
    REQUIRE(wire_read_varint(&rest, &size), "A %s tensor is cut short", dtype_name(tensor->dtype));
  for (int64_t i = 0; i < count; i++) {
    REQUIRE(wire_read_varint(&content, &size) && size <= rest.size, "A %s tensor is cut short",
            dtype_name(tensor->dtype));
    Str element = str_slice(rest, 0, size);
    TRY(tensor->dtype == DT_STRING ? tstring_set(tensor_at(tensor, i), element)
                                   : variant_decode(element, tensor_at(tensor, i)));
    rest = str_slice(rest, size, rest.size);
  }
  return OK;
}

static Status *read_content(Str content, Tensor *tensor) {
  if (tensor->dtype == DT_STRING || tensor->dtype == DT_VARIANT) return read_packed(content, tensor);
  REQUIRE(dtype_is_plain(tensor->dtype) && content.size == tensor_bytes(tensor),
          "A %s tensor of shape %s cannot have %zu bytes", dtype_name(tensor->dtype),
          SHAPE_TEXT(&tensor->shape), content.size);
  memcpy(tensor->data, content.data, content.size);
  if (tensor->dtype == DT_BOOL)
    for (size_t i = 0; i < content.size; i++) ((bool *)tensor->data)[i] = content.data[i] != 0;
  return OK;
}

static Status *read_element(const ValueList *values, int64_t index, Tensor *tensor) {
  const char *item = values->list->items + (size_t)index * values->item_size * values->per_element;
  void *element = tensor_at(tensor, index);
  if (tensor->dtype == DT_STRING) return tstring_set(element, *(const Str *)item);
  if (tensor->dtype == DT_VARIANT) return variant_from_proto((const PbVariantTensorDataProto *)item, element);
  if (values->message) return encoded_object_new(values->message, item, element);
  memcpy(element, item, dtype_size(tensor->dtype));  // Narrow types are the low bytes of an int32.
  return OK;
}

int64_t tensor_proto_count(const PbTensorProto *proto) {
  if (is_small_float((DType)proto->dtype)) return (int64_t)proto->float8_val.size;
  ValueList values = value_list(proto, (DType)proto->dtype);
  return (int64_t)(values.list->count / values.per_element);
}

// A list that is too short goes on with its last value, or with zeros.
static Status *read_values(const PbTensorProto *proto, Tensor *tensor) {
  ValueList values = value_list(proto, tensor->dtype);
  int64_t count = tensor_count(tensor);
  int64_t given = MIN(tensor_proto_count(proto), count);
  if (is_small_float(tensor->dtype)) {
    if (given) memcpy(tensor->data, proto->float8_val.data, (size_t)given);
  } else {
    for (int64_t i = 0; i < given; i++) TRY(read_element(&values, i, tensor));
  }
  if (!given) memset(tensor->data, 0, tensor_bytes(tensor));
  for (int64_t filled = given; given && filled < count;) {
    int64_t more = MIN(filled - given + 1, count - filled);
    TRY(copy_elements(tensor->dtype, tensor_at(tensor, filled), tensor_at(tensor, given - 1), more));
    filled += more;
  }
  return OK;
}

Status *tensor_from_proto(const PbTensorProto *proto, Tensor *tensor) {
  Shape shape;
  TRY(shape_from_proto(proto->tensor_shape, &shape));
  REQUIRE(dtype_is_valid((DType)proto->dtype), "A tensor cannot have the type %d", proto->dtype);
  SCOPED(tensor_release) Tensor made = {0};
  TRY(tensor_alloc(&made, (DType)proto->dtype, &shape));
  if (tensor_count(&made))
    TRY(proto->tensor_content.size ? read_content(proto->tensor_content, &made) : read_values(proto, &made));
  tensor_move(tensor, &made);
  return OK;
}

static Status *write_element(const Tensor *tensor, int64_t index, const ValueList *values, Arena *arena) {
  char *item = pb_list_extend(values->list, values->per_element, values->item_size, arena);
  TRY_ALLOC(item);
  const void *element = tensor_at(tensor, index);
  if (tensor->dtype == DT_STRING) {
    *(Str *)item = tensor_str(tensor, index);
  } else if (values->message) {
    SCOPED(builder_free) StrBuilder encoded = {0};
    TRY((tensor->dtype == DT_VARIANT ? variant_encode : encoded_object_write)(*(Object *const *)element,
                                                                              &encoded));
    Str kept = {arena_copy(arena, builder_text(&encoded), encoded.size), encoded.size};
    TRY_ALLOC(kept.data);
    return pb_decode(values->message, kept, arena, item);
  } else if (dtype_in(tensor->dtype, TYPE(INT8) | TYPE(INT16) | TYPE(QINT8) | TYPE(QINT16))) {
    *(int32_t *)item = (int32_t)tensor_int(tensor, index);
  } else {
    memcpy(item, element, dtype_size(tensor->dtype));
  }
  return OK;
}

Status *tensor_to_proto(const Tensor *tensor, Arena *arena, PbTensorProto *proto) {
  enum { WORTH_SHORTENING = 1024 };
  proto->dtype = (int32_t)tensor->dtype;
  TRY_ALLOC(proto->tensor_shape = shape_to_new_proto(&tensor->shape, arena));
  int64_t count = tensor_count(tensor);
  if (dtype_is_plain(tensor->dtype)) {
    size_t bytes = tensor_bytes(tensor), width = dtype_size(tensor->dtype);
    if (bytes > WORTH_SHORTENING && memcmp(tensor->data, tensor_at(tensor, 1), bytes - width) == 0) count = 1;
    if (count > 1 || tensor->dtype >= DT_FLOAT8_E5M2) {
      proto->tensor_content = (Str){tensor->data, bytes};
      return OK;
    }
  }
  ValueList values = value_list(proto, tensor->dtype);
  for (int64_t i = 0; i < count; i++) TRY(write_element(tensor, i, &values, arena));
  return OK;
}

Status *tensor_decode(Str bytes, Tensor *tensor) {
  SCOPED(arena_free) Arena arena = {0};
  PbTensorProto proto = {0};
  TRY(PB_DECODE(TensorProto, bytes, &arena, &proto));
  return tensor_from_proto(&proto, tensor);
}

Status *tensor_encode(const Tensor *tensor, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  PbTensorProto proto = {0};
  TRY(tensor_to_proto(tensor, &arena, &proto));
  PB_ENCODE(TensorProto, &proto, out);
  TRY_ALLOC(!out->failed);
  return OK;
}

static Status *write_packed(const Tensor *tensor, Arena *arena, Str *content) {
  SCOPED(builder_free) StrBuilder lengths = {0};
  SCOPED(builder_free) StrBuilder elements = {0};
  for (int64_t i = 0; i < tensor_count(tensor); i++) {
    size_t start = elements.size;
    if (tensor->dtype == DT_STRING)
      builder_add(&elements, tensor_str(tensor, i));
    else
      TRY(variant_encode(*(Object **)tensor_at(tensor, i), &elements));
    wire_add_varint(&lengths, elements.size - start);
  }
  char *packed = arena_alloc(arena, lengths.size + elements.size, 1);
  TRY_ALLOC(packed && !lengths.failed && !elements.failed);
  memcpy(packed, builder_text(&lengths), lengths.size);
  memcpy(packed + lengths.size, builder_text(&elements), elements.size);
  *content = (Str){packed, lengths.size + elements.size};
  return OK;
}

Status *tensor_to_packed_proto(const Tensor *tensor, Arena *arena, PbTensorProto *proto) {
  REQUIRE_OR(UNIMPLEMENTED, tensor->dtype != DT_RESOURCE, "A resource tensor cannot be serialized");
  *proto = (PbTensorProto){.dtype = (int32_t)tensor->dtype,
                           .tensor_content = {tensor->data, tensor_bytes(tensor)}};
  TRY_ALLOC(proto->tensor_shape = shape_to_new_proto(&tensor->shape, arena));
  return dtype_is_plain(tensor->dtype) ? OK : write_packed(tensor, arena, &proto->tensor_content);
}
