// Creating an instance of a plugin's kernel, and what it may ask meanwhile.
#include "api/graph/graph.h"
#include "api/plugin/kernel.h"
#include "base/float_mode.h"
#include "graph/node_proto.h"

// The node stands alone in its graph, so that the getters of an operation's attrs serve here too.
struct TF_OpKernelConstruction {
  const Kernel *kernel;
  Graph graph;
  Node node;
  Status *error;
};

Status *create_instance(Kernel *kernel, void *state) {
  Instance *instance = state;
  const TF_KernelBuilder *plugin = kernel->op->data;
  TRY(client_op_def(kernel->op->name, &instance->def));
  const OpDef *def = instance->def;
  for (int i = 0; i < def->num_outputs; i++)
    REQUIRE_OR(UNIMPLEMENTED, !def->outputs[i].is_ref,
               "A plugin's kernel cannot give a reference, as '%s' does", def->name);
  TF_OpKernelConstruction ctx = {kernel};
  ctx.node = (Node){&ctx.graph, .name = kernel->name, .op = def->name, .device = kernel->device->name->text,
                    .def = def};
  Status *status = attrs_put_all(&ctx.node.attrs, &kernel->attrs);
  attrs_remove(&ctx.node.attrs, INPUT_NAMES_ATTR);
  if (!status) instance->plugin = plugin;
  CLIENT_FLOAT_MODE;
  if (!status && plugin->create) instance->data = plugin->create(&ctx);
  attrs_free(&ctx.node.attrs);
  return status ? status : ctx.error;
}

void destroy_instance(void *state) {
  const Instance *instance = state;
  CLIENT_FLOAT_MODE;
  if (instance->plugin && instance->plugin->destroy) instance->plugin->destroy(instance->data);
}

void TF_OpKernelConstruction_Failure(TF_OpKernelConstruction *ctx, TF_Status *status) {
  if (ctx && status && !ctx->error) ctx->error = status_copy(status->error);
}

TF_StringView TF_OpKernelConstruction_GetName(TF_OpKernelConstruction *ctx) {
  return string_view(str_of(ctx ? ctx->kernel->name : ""));
}

static Status *encode_node(const TF_OpKernelConstruction *ctx, TF_Buffer **buffer) {
  REQUIRE_GIVEN(ctx);
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbNodeDef proto;
  TRY(node_to_proto(&ctx->node, false, &arena, &proto));
  const Attr *inputs = attr_list(&ctx->kernel->attrs, INPUT_NAMES_ATTR, ATTR_STRING);
  proto.input.items = (Str *)inputs->strings;
  proto.input.count = (size_t)inputs->count;
  PB_ENCODE(NodeDef, &proto, &bytes);
  return buffer_export(&bytes, buffer);
}

TF_Buffer *TF_OpKernelConstruction_GetNodeDef(TF_OpKernelConstruction *ctx, TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, encode_node(ctx, &buffer));
  return buffer;
}

static TF_Operation *operation(TF_OpKernelConstruction *ctx) {
  return ctx ? (TF_Operation *)&ctx->node : NULL;
}

bool TF_OpKernelConstruction_HasAttr(TF_OpKernelConstruction *ctx, const char *attr_name, TF_Status *status) {
  report(status, OK);
  return ctx && attr_name && attrs_find(&ctx->node.attrs, attr_name);
}

static Status *require_attr(TF_OpKernelConstruction *ctx, const char *attr_name) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_GIVEN(attr_name);
  REQUIRE_OR(NOT_FOUND, attrs_find(&ctx->node.attrs, attr_name), "No attr named '%s' in NodeDef", attr_name);
  return OK;
}

void TF_OpKernelConstruction_GetAttrSize(TF_OpKernelConstruction *ctx, const char *attr_name,
                                         int32_t *list_size, int32_t *total_size, TF_Status *status) {
  TF_AttrMetadata metadata = TF_OperationGetAttrMetadata(operation(ctx), attr_name, status);
  bool is_there = TF_OpKernelConstruction_HasAttr(ctx, attr_name, NULL);
  if (list_size) *list_size = is_there ? (int32_t)metadata.list_size : -1;
  if (total_size) *total_size = is_there ? (int32_t)metadata.total_size : -1;
}

#define FORWARD(Name, ...)                          \
  if (report(status, require_attr(ctx, attr_name))) \
  TF_OperationGetAttr##Name(operation(ctx), attr_name, __VA_ARGS__, status)

#define GETTERS(Name, Type, Theirs)                                                                     \
  void TF_OpKernelConstruction_GetAttr##Name(TF_OpKernelConstruction *ctx, const char *attr_name,       \
                                             __typeof__(Type) *val, TF_Status *status) {                \
    FORWARD(Theirs, val);                                                                               \
  }                                                                                                     \
  void TF_OpKernelConstruction_GetAttr##Name##List(TF_OpKernelConstruction *ctx, const char *attr_name, \
                                                   __typeof__(Type) *vals, int max_vals,                \
                                                   TF_Status *status) {                                 \
    FORWARD(Theirs##List, vals, max_vals);                                                              \
  }
GETTERS(Type, TF_DataType, Type)
GETTERS(Int64, int64_t, Int)
GETTERS(Float, float, Float)
GETTERS(Bool, TF_Bool, Bool)
GETTERS(Tensor, TF_Tensor *, Tensor)

void TF_OpKernelConstruction_GetAttrString(TF_OpKernelConstruction *ctx, const char *attr_name, char *val,
                                           size_t max_length, TF_Status *status) {
  FORWARD(String, val, max_length);
}

void TF_OpKernelConstruction_GetAttrStringList(TF_OpKernelConstruction *ctx, const char *attr_name,
                                               char **values, size_t *lengths, int max_values, void *storage,
                                               size_t storage_size, TF_Status *status) {
  FORWARD(StringList, (void **)values, lengths, max_values, storage, storage_size);
}

static Status *narrow_ints(TF_OpKernelConstruction *ctx, const char *name, bool is_list, int32_t *values,
                           int room) {
  TRY(require_attr(ctx, name));
  const Attr *attr = attrs_find(&ctx->node.attrs, name);
  REQUIRE(attr->is_list == is_list && (attr->kind == ATTR_INT || !attr->count),
          "Attribute '%s' is not %s int", name, is_list ? "a list of" : "a single");
  for (int i = 0; i < MIN(attr->count, room); i++) {
    REQUIRE(values, "The array for attribute '%s' is NULL", name);
    REQUIRE(attr->ints[i] == (int32_t)attr->ints[i], "Attr %s has value %jd out of range for an int32", name,
            attr->ints[i]);
    values[i] = (int32_t)attr->ints[i];
  }
  return OK;
}

void TF_OpKernelConstruction_GetAttrInt32(TF_OpKernelConstruction *ctx, const char *attr_name, int32_t *val,
                                          TF_Status *status) {
  report(status, narrow_ints(ctx, attr_name, false, val, 1));
}

void TF_OpKernelConstruction_GetAttrInt32List(TF_OpKernelConstruction *ctx, const char *attr_name,
                                              int32_t *vals, int max_vals, TF_Status *status) {
  report(status, narrow_ints(ctx, attr_name, true, vals, max_vals));
}

static Status *encode_function(TF_OpKernelConstruction *ctx, const char *name, TF_Buffer **buffer) {
  TRY(require_attr(ctx, name));
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbAttrValue proto = {0};
  TRY(attr_to_proto(attrs_find(&ctx->node.attrs, name), &arena, &proto));
  REQUIRE(proto.func, "Attribute '%s' is not a single func", name);
  PB_ENCODE(NameAttrList, proto.func, &bytes);
  return buffer_export(&bytes, buffer);
}

TF_Buffer *TF_OpKernelConstruction_GetAttrFunction(TF_OpKernelConstruction *ctx, const char *attr_name,
                                                   TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, encode_function(ctx, attr_name, &buffer));
  return buffer;
}
