#include "core/op/attr_proto.h"

#include <stdlib.h>

#include "base/memory.h"

static Status *new_shapes(Str name, const PbTensorShapeProto *protos, int64_t count, const Attr **attr) {
  size_t length = count == NOT_A_LIST ? 1 : (size_t)count;
  SCOPED(mem_free_scoped) Shape *shapes = NEW_ARRAY(Shape, length);
  TRY_ALLOC(shapes);
  for (size_t i = 0; i < length; i++) TRY(shape_from_proto(&protos[i], &shapes[i]));
  return attr_new(name, ATTR_SHAPE, shapes, count, attr);
}

static Status *new_tensors(Str name, const PbTensorProto *protos, int64_t count, const Attr **attr) {
  size_t length = count == NOT_A_LIST ? 1 : (size_t)count;
  SCOPED(mem_free_scoped) Tensor *tensors = NEW_ARRAY(Tensor, length);
  TRY_ALLOC(tensors);
  Status *status = OK;
  for (size_t i = 0; !status && i < length; i++) status = tensor_from_proto(&protos[i], &tensors[i]);
  if (!status) status = attr_new(name, ATTR_TENSOR, tensors, count, attr);
  for (size_t i = 0; i < length; i++) tensor_release(&tensors[i]);
  return status;
}

static Status *new_functions(Str name, const PbNameAttrList *protos, int64_t count, const Attr **attr) {
  size_t length = count == NOT_A_LIST ? 1 : (size_t)count;
  SCOPED(arena_free) Arena arena = {0};
  FunctionRef *functions = ARENA_NEW(&arena, FunctionRef, length);
  TRY_ALLOC(functions);
  for (size_t i = 0; i < length; i++)
    TRY_ALLOC(functions[i].name = arena_text(&arena, protos[i].name.data, protos[i].name.size));
  Status *status = OK;
  for (size_t i = 0; !status && i < length; i++)
    status = attrs_from_proto(protos[i].attr.items, protos[i].attr.count, &functions[i].attrs);
  if (!status) status = attr_new(name, ATTR_FUNC, functions, count, attr);
  for (size_t i = 0; i < length; i++) attrs_free(&functions[i].attrs);
  return status;
}

static Status *new_list(Str name, const PbListValue *list, const Attr **attr) {
  int kinds = !!list->s.count + !!list->i.count + !!list->f.count + !!list->b.count + !!list->type.count +
              !!list->shape.count + !!list->tensor.count + !!list->func.count;
  REQUIRE(kinds <= 1, "The list in attr '%.*s' holds values of several types", STR_ARGS(name));
#define VALUES(field) list->field.items, (int64_t)list->field.count, attr
  if (list->s.count) return attr_new(name, ATTR_STRING, VALUES(s));
  if (list->f.count) return attr_new(name, ATTR_FLOAT, VALUES(f));
  if (list->b.count) return attr_new(name, ATTR_BOOL, VALUES(b));
  if (list->type.count) return attr_new(name, ATTR_TYPE, VALUES(type));
  if (list->shape.count) return new_shapes(name, VALUES(shape));
  if (list->tensor.count) return new_tensors(name, VALUES(tensor));
  if (list->func.count) return new_functions(name, VALUES(func));
  return attr_new(name, ATTR_INT, VALUES(i));
#undef VALUES
}

Status *attr_from_proto(Str name, const PbAttrValue *proto, const Attr **attr) {
  if (!proto) return attr_new(name, ATTR_INT, NULL, 0, attr);
  if (proto->has_type) return attr_new(name, ATTR_TYPE, &proto->type, NOT_A_LIST, attr);
  if (proto->has_s) return attr_new(name, ATTR_STRING, &proto->s, NOT_A_LIST, attr);
  if (proto->has_i) return attr_new(name, ATTR_INT, &proto->i, NOT_A_LIST, attr);
  if (proto->has_f) return attr_new(name, ATTR_FLOAT, &proto->f, NOT_A_LIST, attr);
  if (proto->has_b) return attr_new(name, ATTR_BOOL, &proto->b, NOT_A_LIST, attr);
  if (proto->has_placeholder) return attr_new(name, ATTR_PLACEHOLDER, &proto->placeholder, NOT_A_LIST, attr);
  if (proto->shape) return new_shapes(name, proto->shape, NOT_A_LIST, attr);
  if (proto->tensor) return new_tensors(name, proto->tensor, NOT_A_LIST, attr);
  if (proto->func) return new_functions(name, proto->func, NOT_A_LIST, attr);
  return proto->list ? new_list(name, proto->list, attr) : attr_from_proto(name, NULL, attr);
}

Status *attrs_from_proto(const PbAttrEntry *entries, size_t count, Attrs *attrs) {
  REQUIRE(count <= MAX_ATTRS, "More than %d attrs", MAX_ATTRS);
  TRY_ALLOC(VEC_RESERVE(attrs, attrs->count + count));
  for (size_t i = 0; i < count; i++) {
    SCOPED(attr_release_scoped) const Attr *attr = NULL;
    Status *status = attr_from_proto(entries[i].key, entries[i].value, &attr);
    if (status) return status_suffix(status, " (in attr '%.*s')", STR_ARGS(entries[i].key));
    TRY(attrs_put(attrs, attr));
  }
  return OK;
}

static Status *function_ref_to_proto(const FunctionRef *function, Arena *arena, PbNameAttrList *proto) {
  proto->name = str_of(function->name);
  return attrs_to_proto(&function->attrs, arena, &proto->attr);
}

static Status *list_to_proto(const Attr *attr, Arena *arena, PbListValue *list) {
  size_t count = (size_t)attr->count;
#define BORROW(field) \
  list->field = (__typeof__(list->field)) { (void *)attr->values, count, count }
  switch (attr->kind) {
    case ATTR_STRING:
    case ATTR_PLACEHOLDER:
      BORROW(s);
      break;
    case ATTR_INT:
      BORROW(i);
      break;
    case ATTR_FLOAT:
      BORROW(f);
      break;
    case ATTR_BOOL:
      BORROW(b);
      break;
    case ATTR_TYPE:
      BORROW(type);
      break;
    case ATTR_SHAPE:
      TRY_ALLOC(PB_EXTEND(&list->shape, count, arena));
      for (size_t i = 0; i < count; i++) TRY(shape_to_proto(&attr->shapes[i], arena, &list->shape.items[i]));
      break;
    case ATTR_TENSOR:
      TRY_ALLOC(PB_EXTEND(&list->tensor, count, arena));
      for (size_t i = 0; i < count; i++)
        TRY(tensor_to_proto(&attr->tensors[i], arena, &list->tensor.items[i]));
      break;
    case ATTR_FUNC:
      TRY_ALLOC(PB_EXTEND(&list->func, count, arena));
      for (size_t i = 0; i < count; i++)
        TRY(function_ref_to_proto(&attr->functions[i], arena, &list->func.items[i]));
  }
#undef BORROW
  return OK;
}

Status *attr_to_proto(const Attr *attr, Arena *arena, PbAttrValue *proto) {
  if (attr->is_list) {
    TRY_ALLOC(proto->list = ARENA_NEW(arena, PbListValue, 1));
    return list_to_proto(attr, arena, proto->list);
  }
#define SET(field, value) \
  *proto = (PbAttrValue) { .field = (value), .has_##field = true }
  switch (attr->kind) {
    case ATTR_STRING:
      SET(s, attr->strings[0]);
      break;
    case ATTR_PLACEHOLDER:
      SET(placeholder, attr->strings[0]);
      break;
    case ATTR_INT:
      SET(i, attr->ints[0]);
      break;
    case ATTR_FLOAT:
      SET(f, attr->floats[0]);
      break;
    case ATTR_BOOL:
      SET(b, attr->bools[0]);
      break;
    case ATTR_TYPE:
      SET(type, (int32_t)attr->types[0]);
      break;
    case ATTR_SHAPE:
      TRY_ALLOC(proto->shape = shape_to_new_proto(attr->shapes, arena));
      break;
    case ATTR_TENSOR:
      TRY_ALLOC(proto->tensor = ARENA_NEW(arena, PbTensorProto, 1));
      return tensor_to_proto(attr->tensors, arena, proto->tensor);
    case ATTR_FUNC:
      TRY_ALLOC(proto->func = ARENA_NEW(arena, PbNameAttrList, 1));
      return function_ref_to_proto(attr->functions, arena, proto->func);
  }
#undef SET
  return OK;
}

static int compare_keys(const void *a, const void *b) {
  return str_compare(((const PbAttrEntry *)a)->key, ((const PbAttrEntry *)b)->key);
}

Status *attrs_to_proto(const Attrs *attrs, Arena *arena, void *entries) {
  PbAttrEntry *added = pb_list_extend(entries, attrs->count, sizeof *added, arena);
  PbAttrValue *values = ARENA_NEW(arena, PbAttrValue, attrs->count);
  TRY_ALLOC(added && values);
  for (size_t i = 0; i < attrs->count; i++) {
    added[i] = (PbAttrEntry){.key = str_of(attrs->items[i]->name), .value = &values[i]};
    TRY(attr_to_proto(attrs->items[i], arena, &values[i]));
  }
  qsort(added, attrs->count, sizeof *added, compare_keys);
  return OK;
}

Status *attr_decode(Str name, Str bytes, const Attr **attr) {
  SCOPED(arena_free) Arena arena = {0};
  PbAttrValue proto = {0};
  TRY(PB_DECODE(AttrValue, bytes, &arena, &proto));
  return attr_from_proto(name, &proto, attr);
}

Status *attr_encode(const Attr *attr, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  PbAttrValue proto = {0};
  TRY(attr_to_proto(attr, &arena, &proto));
  PB_ENCODE(AttrValue, &proto, out);
  TRY_ALLOC(!out->failed);
  return OK;
}
