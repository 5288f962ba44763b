// The attrs of eager ops.
#include "api/eager/eager.h"
#include "core/op/attr_proto.h"

// As in stock, an attr keeps its first value, also one that followed from an input.
static Status *put(TFE_Op *op, const Attr *attr) {
  Inputs inputs = op_inputs(op);
  if (attrs_find(&op->op.attrs, attr->name) || eager_op_infers(&op->op, &inputs, attr->name)) return OK;
  return attrs_put(&op->op.attrs, attr);
}

static Status *check_list(const void *values, int count) {
  REQUIRE(count >= 0 && (values || !count), "An attr's list is NULL, or its length is negative");
  return OK;
}

static Status *set(TFE_Op *op, const char *name, AttrKind kind, const void *values, int count) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(name);
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  TRY(attr_new(str_of(name), kind, values, count, &attr));
  return put(op, attr);
}

static Status *set_list(TFE_Op *op, const char *name, AttrKind kind, const void *values, int count) {
  TRY(check_list(values, count));
  return set(op, name, kind, values, count);
}

// For the setters without a status: the first error waits for TFE_Execute.
static void defer(TFE_Op *op, Status *error) {
  if (op && !op->error)
    op->error = error;
  else
    status_free(error);
}

static Status *set_strings(TFE_Op *op, const char *name, const void *const *values, const size_t *lengths,
                           int count, bool is_list) {
  TRY(check_list(lengths ? values : NULL, count));
  SCOPED(mem_free_scoped) Str *strings = NEW_ARRAY(Str, count);
  TRY_ALLOC(strings);
  for (int i = 0; i < count; i++) {
    REQUIRE(values[i] || !lengths[i], "An attr's string is NULL");
    strings[i] = (Str){values[i], lengths[i]};
  }
  return set(op, name, ATTR_STRING, strings, is_list ? count : NOT_A_LIST);
}

void TFE_OpSetAttrString(TFE_Op *op, const char *attr_name, const void *value, size_t length) {
  defer(op, set_strings(op, attr_name, &value, &length, 1, false));
}

void TFE_OpSetAttrStringList(TFE_Op *op, const char *attr_name, const void *const *values,
                             const size_t *lengths, int num_values) {
  defer(op, set_strings(op, attr_name, values, lengths, num_values, true));
}

void TFE_OpSetAttrInt(TFE_Op *op, const char *attr_name, int64_t value) {
  defer(op, set(op, attr_name, ATTR_INT, &value, NOT_A_LIST));
}

void TFE_OpSetAttrIntList(TFE_Op *op, const char *attr_name, const int64_t *values, int num_values) {
  defer(op, set_list(op, attr_name, ATTR_INT, values, num_values));
}

void TFE_OpSetAttrFloat(TFE_Op *op, const char *attr_name, float value) {
  defer(op, set(op, attr_name, ATTR_FLOAT, &value, NOT_A_LIST));
}

void TFE_OpSetAttrFloatList(TFE_Op *op, const char *attr_name, const float *values, int num_values) {
  defer(op, set_list(op, attr_name, ATTR_FLOAT, values, num_values));
}

void TFE_OpSetAttrBool(TFE_Op *op, const char *attr_name, unsigned char value) {
  defer(op, set(op, attr_name, ATTR_BOOL, &(bool){value}, NOT_A_LIST));
}

static Status *set_bools(TFE_Op *op, const char *name, const unsigned char *values, int count) {
  TRY(check_list(values, count));
  SCOPED(mem_free_scoped) bool *bools = NEW_ARRAY(bool, count);
  TRY_ALLOC(bools);
  for (int i = 0; i < count; i++) bools[i] = values[i];
  return set(op, name, ATTR_BOOL, bools, count);
}

void TFE_OpSetAttrBoolList(TFE_Op *op, const char *attr_name, const unsigned char *values, int num_values) {
  defer(op, set_bools(op, attr_name, values, num_values));
}

void TFE_OpSetAttrType(TFE_Op *op, const char *attr_name, TF_DataType value) {
  defer(op, set(op, attr_name, ATTR_TYPE, &value, NOT_A_LIST));
}

void TFE_OpSetAttrTypeList(TFE_Op *op, const char *attr_name, const TF_DataType *values, int num_values) {
  defer(op, set_list(op, attr_name, ATTR_TYPE, values, num_values));
}

void TFE_OpSetAttrTensor(TFE_Op *op, const char *attr_name, TF_Tensor *tensor, TF_Status *status) {
  report(status, tensor ? set(op, attr_name, ATTR_TENSOR, &tensor->tensor, NOT_A_LIST)
                        : fail(INVALID_ARGUMENT, "The tensor is NULL"));
}

static Status *set_shapes(TFE_Op *op, const char *name, const int64_t *const *dims, const int *ranks,
                          int count, bool is_list) {
  TRY(check_list(ranks ? dims : NULL, count));
  SCOPED(mem_free_scoped) Shape *shapes = NEW_ARRAY(Shape, count);
  TRY_ALLOC(shapes);
  for (int i = 0; i < count; i++) {
    TRY(check_list(dims[i], MAX(ranks[i], 0)));
    TRY(shape_make(&shapes[i], dims[i], ranks[i]));
  }
  return set(op, name, ATTR_SHAPE, shapes, is_list ? count : NOT_A_LIST);
}

void TFE_OpSetAttrShape(TFE_Op *op, const char *attr_name, const int64_t *dims, int num_dims,
                        TF_Status *status) {
  report(status, set_shapes(op, attr_name, &dims, &num_dims, 1, false));
}

void TFE_OpSetAttrShapeList(TFE_Op *op, const char *attr_name, const int64_t **dims, const int *num_dims,
                            int num_values, TF_Status *status) {
  report(status, set_shapes(op, attr_name, dims, num_dims, num_values, true));
}

static Status *set_function_name(TFE_Op *op, const char *name, const char *data, size_t length) {
  REQUIRE_GIVEN(data);
  SCOPED(mem_free_scoped) char *text = mem_text(data, length);
  TRY_ALLOC(text);
  return set(op, name, ATTR_FUNC, &(FunctionRef){text}, NOT_A_LIST);
}

void TFE_OpSetAttrFunctionName(TFE_Op *op, const char *attr_name, const char *data, size_t length) {
  defer(op, set_function_name(op, attr_name, data, length));
}

static Status *refer_to(const TFE_Op *callee, FunctionRef *reference) {
  REQUIRE_GIVEN(callee);
  reference->name = callee->op.def->name;
  return op_attrs(callee, &reference->attrs);
}

static Status *set_functions(TFE_Op *op, const char *name, const TFE_Op *const *callees, int count,
                             bool is_list) {
  TRY(check_list(callees, count));
  SCOPED(mem_free_scoped) FunctionRef *references = NEW_ARRAY(FunctionRef, count);
  TRY_ALLOC(references);
  Status *status = OK;
  for (int i = 0; !status && i < count; i++) status = refer_to(callees[i], &references[i]);
  if (!status) status = set(op, name, ATTR_FUNC, references, is_list ? count : NOT_A_LIST);
  for (int i = 0; i < count; i++) attrs_free(&references[i].attrs);
  return status;
}

void TFE_OpSetAttrFunction(TFE_Op *op, const char *attr_name, const TFE_Op *value) {
  defer(op, set_functions(op, attr_name, &value, 1, false));
}

void TFE_OpSetAttrFunctionList(TFE_Op *op, const char *attr_name, const TFE_Op **value, int num_values) {
  defer(op, set_functions(op, attr_name, value, num_values, true));
}

static Status *set_encoded(TFE_Op *op, const char *name, const void *proto, size_t length) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(name);
  REQUIRE(proto || !length, "proto is NULL");
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  TRY(attr_decode(str_of(name), (Str){proto ? proto : "", length}, &attr));
  return put(op, attr);
}

void TFE_OpSetAttrValueProto(const TFE_Op *op, const char *attr_name, const void *proto, size_t proto_len,
                             TF_Status *status) {
  report(status, set_encoded((TFE_Op *)op, attr_name, proto, proto_len));
}

static Status *attr_kind(const TFE_Op *op, const char *name, unsigned char *is_list, TF_AttrType *kind) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(name);
  const AttrDef *def = op_def_attr(op->op.def, name);
  REQUIRE(def, "Attribute '%s' does not exist for this operation", name);
  if (is_list) *is_list = def->is_list;
  *kind = (TF_AttrType)def->kind;
  return OK;
}

TF_AttrType TFE_OpGetAttrType(TFE_Op *op, const char *attr_name, unsigned char *is_list, TF_Status *status) {
  TF_AttrType kind = TF_ATTR_INT;
  report(status, attr_kind(op, attr_name, is_list, &kind));
  return kind;
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context *ctx, const char *op_or_function_name, const char *attr_name,
                                  unsigned char *is_list, TF_Status *status) {
  TFE_Op *op = TFE_NewOp(ctx, op_or_function_name, status);
  TF_AttrType kind = op ? TFE_OpGetAttrType(op, attr_name, is_list, status) : TF_ATTR_INT;
  TFE_DeleteOp(op);
  return kind;
}

const TFE_OpAttrs *TFE_OpGetAttrs(const TFE_Op *op) { return (const TFE_OpAttrs *)op; }

static Status *add_attrs(TFE_Op *op, const TFE_Op *source) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(source);
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(op_attrs(source, &attrs));
  VEC_EACH (attr, &attrs) TRY(put(op, *attr));
  return OK;
}

void TFE_OpAddAttrs(TFE_Op *op, const TFE_OpAttrs *attrs) { defer(op, add_attrs(op, (const TFE_Op *)attrs)); }

static Status *serialize(const TFE_Op *op, TF_Buffer *buffer) {
  REQUIRE(op, "attrs is NULL");
  SCOPED(attrs_free) Attrs attrs = {0};
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbNameAttrList list = {.name = str_of(op->op.def->name)};
  TRY(op_attrs(op, &attrs));
  TRY(attrs_to_proto(&attrs, &arena, &list.attr));
  PB_ENCODE(NameAttrList, &list, &bytes);
  return buffer_fill(buffer, &bytes);
}

void TFE_OpAttrsSerialize(const TFE_OpAttrs *attrs, TF_Buffer *buf, TF_Status *status) {
  report(status, serialize((const TFE_Op *)attrs, buf));
}
