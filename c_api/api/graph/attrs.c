// Reading the attrs of an operation.
#include "api/graph/graph.h"
#include "core/op/attr_proto.h"

// A new reference. Some of TensorFlow's getters report an absent attr as INVALID_ARGUMENT, others as
// NOT_FOUND.
static Status *find_attr(TF_Operation *oper, const char *attr_name, Code if_absent, const Attr **attr) {
  LOCK_OPERATION(oper);
  REQUIRE_GIVEN(attr_name);
  const Attr *found = attrs_find(&node_of(oper)->attrs, attr_name);
  REQUIRE_OR(if_absent, found, "Operation '%s' has no attr named '%s'.", node_of(oper)->name, attr_name);
  *attr = attr_share(found);
  return OK;
}

// What a getter is asked for, and where it writes.
typedef struct Query {
  AttrKind kind;
  bool is_list;
  Code if_absent;
  void *values;
  int64_t room;  // In values; for one string in bytes, and for one shape in dimensions.
  void *sizes, *storage;
  int64_t storage_size;
} Query;

typedef Status *(*Writer)(const Attr *attr, int count, const Query *query);

static Status *answer(TF_Operation *oper, const char *name, Writer write, const Query *query) {
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  TRY(find_attr(oper, name, query->if_absent ? query->if_absent : INVALID_ARGUMENT, &attr));
  REQUIRE(attr->is_list == query->is_list && (attr->kind == query->kind || !attr->count),
          "Attribute '%s' is not %s %s", name, query->is_list ? "a list of" : "a single",
          attr_kind_name(query->kind));
  if (query->room <= 0 || !attr->count) return OK;
  REQUIRE(query->values, "The array for attribute '%s' is NULL", name);
  return write(attr, (int)MIN(attr->count, query->room), query);
}

#define ANSWER(writer, ...) report(status, answer(oper, attr_name, writer, &(Query){__VA_ARGS__}))

static Status *write_plain(const Attr *attr, int count, const Query *query) {
  static const size_t sizes[] = {[ATTR_INT] = sizeof(int64_t),
                                 [ATTR_FLOAT] = sizeof(float),
                                 [ATTR_BOOL] = sizeof(bool),
                                 [ATTR_TYPE] = sizeof(DType)};
  memcpy(query->values, attr->values, (size_t)count * sizes[attr->kind]);
  return OK;
}

#define PLAIN_GETTERS(Name, Type, kind)                                                                     \
  void TF_OperationGetAttr##Name(TF_Operation *oper, const char *attr_name, __typeof__(Type) *value,        \
                                 TF_Status *status) {                                                       \
    ANSWER(write_plain, kind, false, NOT_FOUND, value, 1);                                                  \
  }                                                                                                         \
  void TF_OperationGetAttr##Name##List(TF_Operation *oper, const char *attr_name, __typeof__(Type) *values, \
                                       int max_values, TF_Status *status) {                                 \
    ANSWER(write_plain, kind, true, .values = values, max_values);                                          \
  }
PLAIN_GETTERS(Int, int64_t, ATTR_INT)
PLAIN_GETTERS(Float, float, ATTR_FLOAT)
PLAIN_GETTERS(Bool, unsigned char, ATTR_BOOL)
PLAIN_GETTERS(Type, TF_DataType, ATTR_TYPE)

static Status *write_string(const Attr *attr, int count, const Query *query) {
  memcpy(query->values, attr->strings[0].data, MIN(attr->strings[0].size, (size_t)query->room));
  return OK;
}

void TF_OperationGetAttrString(TF_Operation *oper, const char *attr_name, void *value, size_t max_length,
                               TF_Status *status) {
  ANSWER(write_string, ATTR_STRING, .values = value, (int64_t)MIN(max_length, INT64_MAX));
}

static Status *write_strings(const Attr *attr, int count, const Query *query) {
  REQUIRE(query->sizes, "lengths is NULL");
  char *next = query->storage;
  size_t left = next ? (size_t)query->storage_size : 0;
  for (int i = 0; i < count; i++) {
    Str text = attr->strings[i];
    REQUIRE(text.size <= left, "Not enough storage to hold the requested list of strings");
    ((void **)query->values)[i] = next;
    ((size_t *)query->sizes)[i] = text.size;
    if (!text.size) continue;
    next = mempcpy(next, text.data, text.size);
    left -= text.size;
  }
  return OK;
}

void TF_OperationGetAttrStringList(TF_Operation *oper, const char *attr_name, void **values, size_t *lengths,
                                   int max_values, void *storage, size_t storage_size, TF_Status *status) {
  ANSWER(write_strings, ATTR_STRING, true, .values = values, max_values, lengths, storage,
         (int64_t)storage_size);
}

static Status *write_shape(const Attr *attr, int count, const Query *query) {
  for (int i = 0; i < MIN(attr->shapes->rank, query->room); i++)
    ((int64_t *)query->values)[i] = attr->shapes->dims[i];
  return OK;
}

void TF_OperationGetAttrShape(TF_Operation *oper, const char *attr_name, int64_t *value, int num_dims,
                              TF_Status *status) {
  ANSWER(write_shape, ATTR_SHAPE, false, NOT_FOUND, value, num_dims);
}

static Status *write_shapes(const Attr *attr, int count, const Query *query) {
  REQUIRE(query->sizes, "num_dims is NULL");
  int64_t *next = query->storage, left = next ? query->storage_size : 0;
  for (int i = 0; i < count; i++) {
    const Shape *shape = &attr->shapes[i];
    ((int64_t **)query->values)[i] = next;
    ((int *)query->sizes)[i] = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
      REQUIRE(left-- > 0, "Not enough storage to hold the requested list of shapes");
      *next++ = shape->dims[axis];
    }
  }
  return OK;
}

void TF_OperationGetAttrShapeList(TF_Operation *oper, const char *attr_name, int64_t **dims, int *num_dims,
                                  int num_shapes, int64_t *storage, int storage_size, TF_Status *status) {
  ANSWER(write_shapes, ATTR_SHAPE, true, NOT_FOUND, dims, num_shapes, num_dims, storage, storage_size);
}

static Status *write_tensors(const Attr *attr, int count, const Query *query) {
  TF_Tensor **tensors = query->values;
  for (int i = 0; i < count; i++) {
    Status *status = tensor_export(&attr->tensors[i], &tensors[i]);
    while (status && i--) TF_DeleteTensor(TAKE(tensors[i]));
    TRY(status);
  }
  return OK;
}

void TF_OperationGetAttrTensor(TF_Operation *oper, const char *attr_name, TF_Tensor **value,
                               TF_Status *status) {
  if (value) *value = NULL;
  ANSWER(write_tensors, ATTR_TENSOR, false, NOT_FOUND, value, 1);
}

void TF_OperationGetAttrTensorList(TF_Operation *oper, const char *attr_name, TF_Tensor **values,
                                   int max_values, TF_Status *status) {
  ANSWER(write_tensors, ATTR_TENSOR, true, NOT_FOUND, values, max_values);
}

// Fills `buffer`, or else makes a new one.
static Status *export_shape(const Shape *shape, TF_Buffer *buffer, TF_Buffer **made) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbTensorShapeProto *proto = shape_to_new_proto(shape, &arena);
  TRY_ALLOC(proto);
  PB_ENCODE(TensorShapeProto, proto, &bytes);
  return buffer ? buffer_fill(buffer, &bytes) : buffer_export(&bytes, made);
}

static Status *write_shape_protos(const Attr *attr, int count, const Query *query) {
  if (!query->is_list) return export_shape(attr->shapes, query->values, NULL);
  TF_Buffer **buffers = query->values;
  for (int i = 0; i < count; i++) {
    Status *status = export_shape(&attr->shapes[i], NULL, &buffers[i]);
    while (status && i--) TF_DeleteBuffer(TAKE(buffers[i]));
    TRY(status);
  }
  return OK;
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation *oper, const char *attr_name, TF_Buffer *value,
                                         TF_Status *status) {
  ANSWER(write_shape_protos, ATTR_SHAPE, .values = value, 1);
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation *oper, const char *attr_name, TF_Buffer **values,
                                             int max_values, TF_Status *status) {
  ANSWER(write_shape_protos, ATTR_SHAPE, true, .values = values, max_values);
}

static Status *export_value(TF_Operation *oper, const char *attr_name, TF_Buffer *buffer) {
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(find_attr(oper, attr_name, INVALID_ARGUMENT, &attr));
  TRY(attr_encode(attr, &bytes));
  return buffer_fill(buffer, &bytes);
}

void TF_OperationGetAttrValueProto(TF_Operation *oper, const char *attr_name, TF_Buffer *output_attr_value,
                                   TF_Status *status) {
  report(status, export_value(oper, attr_name, output_attr_value));
}

static int64_t total_size(const Attr *attr, AttrKind kind) {
  if (kind != ATTR_STRING && kind != ATTR_SHAPE) return -1;
  if (kind == ATTR_SHAPE && !attr->is_list) return attr->shapes->rank;
  int64_t total = 0;
  for (int i = 0; i < attr->count; i++)
    total += kind == ATTR_STRING ? (int64_t)attr->strings[i].size : MAX(attr->shapes[i].rank, 0);
  return total;
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation *oper, const char *attr_name, TF_Status *status) {
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  report(status, find_attr(oper, attr_name, INVALID_ARGUMENT, &attr));
  if (!attr) return (TF_AttrMetadata){0};
  const AttrDef *def = op_def_attr(node_of(oper)->def, attr_name);
  AttrKind kind = !attr->count && def ? def->kind : attr->kind;
  return (TF_AttrMetadata){attr->is_list, attr->is_list ? attr->count : -1, (TF_AttrType)kind,
                           total_size(attr, kind)};
}

int TF_OperationGetNumAttrs(TF_Operation *oper) {
  if (!oper) return 0;
  LOCK(&node_of(oper)->graph->mutex);
  return (int)node_of(oper)->attrs.count;
}

static Status *read_name(TF_Operation *oper, int index, char *output, int *length) {
  LOCK_OPERATION(oper);
  const Attrs *attrs = &node_of(oper)->attrs;
  REQUIRE_OR(OUT_OF_RANGE, index >= 0 && (size_t)index < attrs->count,
             "Operation only has %zu attributes, can't get the %dth", attrs->count, index);
  Str name = str_of(attrs->items[index]->name);
  *length = (int)name.size;
  if (output) memcpy(output, name.data, name.size);
  return OK;
}

int TF_OperationGetAttrNameLength(TF_Operation *oper, int i) {
  int length = -1;
  status_free(read_name(oper, i, NULL, &length));
  return length;
}

void TF_OperationGetAttrName(TF_Operation *oper, int i, char *output, TF_Status *status) {
  report(status, output ? read_name(oper, i, output, &(int){0}) : fail(INVALID_ARGUMENT, "output is NULL"));
}
