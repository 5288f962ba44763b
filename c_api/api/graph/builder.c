// Describing an operation, and adding it to its graph.
#include <stdlib.h>

#include "api/graph/graph.h"
#include "core/op/attr_proto.h"
#include "graph/build.h"

struct TF_OperationDescription {
  Graph *graph;
  Status *error;  // The first mistake, which waits for the finish.
  Arena arena;
  const char *name, *op, *device;
  Attrs attrs;
  Ports inputs;
  VEC(int) arg_lengths;
  Nodes control_inputs;
  VEC(Str) colocation;
};

static void description_free(TF_OperationDescription *desc) {
  graph_release(desc->graph);
  status_free(desc->error);
  arena_free(&desc->arena);
  attrs_free(&desc->attrs);
  vec_free(&desc->inputs);
  vec_free(&desc->arg_lengths);
  vec_free(&desc->control_inputs);
  vec_free(&desc->colocation);
  mem_free(desc);
}
DEFINE_SCOPED(TF_OperationDescription, description_free)

// Runs a step unless there is no description or it has failed already.
#define RECORD(step) \
  if (desc && !desc->error) desc->error = (step)
// For the setters that have a status of their own.
#define REPORT(step) report(status, desc ? (step) : fail(INVALID_ARGUMENT, "desc is NULL"))

static Status *keep_text(TF_OperationDescription *desc, const char *text, const char **kept) {
  TRY_ALLOC(*kept = arena_strdup(&desc->arena, text ? text : ""));
  return OK;
}

TF_OperationDescription *TF_NewOperation(TF_Graph *graph, const char *op_type, const char *oper_name) {
  TF_OperationDescription *desc = graph ? NEW(TF_OperationDescription) : NULL;
  if (desc) desc->graph = graph_share(graph_of(graph));
  RECORD(keep_text(desc, op_type, &desc->op));
  RECORD(keep_text(desc, oper_name, &desc->name));
  return desc;
}

TF_OperationDescription *TF_NewOperationLocked(TF_Graph *graph, const char *op_type, const char *oper_name) {
  return TF_NewOperation(graph, op_type, oper_name);
}

void TF_SetDevice(TF_OperationDescription *desc, const char *device) {
  RECORD(keep_text(desc, device, &desc->device));
}

static Status *add_argument(TF_OperationDescription *desc, const TF_Output *inputs, int count, bool is_list) {
  REQUIRE_ARRAY(inputs, count);
  for (int i = 0; i < count; i++) TRY_ALLOC(VEC_PUSH(&desc->inputs, port_of(inputs[i])));
  TRY_ALLOC(VEC_PUSH(&desc->arg_lengths, is_list ? count : NOT_A_LIST));
  return OK;
}

void TF_AddInput(TF_OperationDescription *desc, TF_Output input) {
  RECORD(add_argument(desc, &input, 1, false));
}

void TF_AddInputList(TF_OperationDescription *desc, const TF_Output *inputs, int num_inputs) {
  RECORD(add_argument(desc, inputs, num_inputs, true));
}

void TF_AddControlInput(TF_OperationDescription *desc, TF_Operation *input) {
  RECORD(VEC_PUSH(&desc->control_inputs, node_of(input)) ? OK : out_of_memory());
}

// --- Attrs ---

static Status *colocate(TF_OperationDescription *desc, const char *prefix, const char *name) {
  const char *group = arena_format(&desc->arena, "%s%s", prefix, name);
  TRY_ALLOC(group && VEC_PUSH(&desc->colocation, str_of(group)));
  return OK;
}

void TF_ColocateWith(TF_OperationDescription *desc, TF_Operation *op) {
  RECORD(graph_check_node(desc->graph, node_of(op)));
  RECORD(colocate(desc, "loc:@", node_of(op)->name));
}

static Status *put_attr(TF_OperationDescription *desc, const Attr *attr) {
  if (text_equal(attr->name, "_class")) {
    REQUIRE(attr->is_list && (attr->kind == ATTR_STRING || !attr->count),
            "Attr '_class' must be a list of strings");
    desc->colocation.count = 0;
    for (int i = 0; i < attr->count; i++) TRY(colocate(desc, "", attr->strings[i].data));
    return OK;
  }
  const Attr *earlier = attrs_find(&desc->attrs, attr->name);
  REQUIRE(!earlier || attr_equal(earlier, attr), "Inconsistent values for attr '%s'", attr->name);
  return attrs_put(&desc->attrs, attr);
}

static Status *set_one_or_many(TF_OperationDescription *desc, const char *attr_name, AttrKind kind,
                               const void *values, int count) {
  REQUIRE_GIVEN(attr_name);
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  TRY(attr_new(str_of(attr_name), kind, values, count, &attr));
  return put_attr(desc, attr);
}

static Status *set_list(TF_OperationDescription *desc, const char *attr_name, AttrKind kind,
                        const void *values, int num_values) {
  REQUIRE_ARRAY(values, num_values);
  return set_one_or_many(desc, attr_name, kind, values, num_values);
}

#define SET_ONE(kind, value) set_one_or_many(desc, attr_name, kind, value, NOT_A_LIST)

// Declares room for a list that must be converted before it is set.
#define CONVERTED(Type, name, values, count)                               \
  REQUIRE_ARRAY(values, count);                                            \
  SCOPED(mem_free_scoped) __typeof__(Type) *name = NEW_ARRAY(Type, count); \
  TRY_ALLOC(name)

#define PLAIN_SETTERS(Name, Type, kind)                                                                 \
  void TF_SetAttr##Name(TF_OperationDescription *desc, const char *attr_name, Type value) {             \
    RECORD(SET_ONE(kind, &value));                                                                      \
  }                                                                                                     \
  void TF_SetAttr##Name##List(TF_OperationDescription *desc, const char *attr_name, const Type *values, \
                              int num_values) {                                                         \
    RECORD(set_list(desc, attr_name, kind, values, num_values));                                        \
  }
PLAIN_SETTERS(Int, int64_t, ATTR_INT)
PLAIN_SETTERS(Float, float, ATTR_FLOAT)
PLAIN_SETTERS(Type, TF_DataType, ATTR_TYPE)

void TF_SetAttrBool(TF_OperationDescription *desc, const char *attr_name, unsigned char value) {
  RECORD(SET_ONE(ATTR_BOOL, &(bool){value}));
}

static Status *set_bools(TF_OperationDescription *desc, const char *attr_name, const unsigned char *values,
                         int num_values) {
  CONVERTED(bool, bools, values, num_values);
  for (int i = 0; i < num_values; i++) bools[i] = values[i];
  return set_list(desc, attr_name, ATTR_BOOL, bools, num_values);
}

void TF_SetAttrBoolList(TF_OperationDescription *desc, const char *attr_name, const unsigned char *values,
                        int num_values) {
  RECORD(set_bools(desc, attr_name, values, num_values));
}

void TF_SetAttrString(TF_OperationDescription *desc, const char *attr_name, const void *value,
                      size_t length) {
  Str text = {0};
  RECORD(client_bytes(value, length, &text));
  RECORD(SET_ONE(ATTR_STRING, &text));
}

static Status *set_strings(TF_OperationDescription *desc, const char *attr_name, const void *const *values,
                           const size_t *lengths, int num_values) {
  REQUIRE_ARRAY(lengths, num_values);
  CONVERTED(Str, texts, values, num_values);
  for (int i = 0; i < num_values; i++) TRY(client_bytes(values[i], lengths[i], &texts[i]));
  return set_list(desc, attr_name, ATTR_STRING, texts, num_values);
}

void TF_SetAttrStringList(TF_OperationDescription *desc, const char *attr_name, const void *const *values,
                          const size_t *lengths, int num_values) {
  RECORD(set_strings(desc, attr_name, values, lengths, num_values));
}

void TF_SetAttrPlaceholder(TF_OperationDescription *desc, const char *attr_name, const char *placeholder) {
  Str name = str_of(placeholder ? placeholder : "");
  RECORD(SET_ONE(ATTR_PLACEHOLDER, &name));
}

static Status *set_function(TF_OperationDescription *desc, const char *attr_name, const char *value,
                            size_t length) {
  Str name;
  TRY(client_bytes(value, length, &name));
  FunctionRef function = {arena_text(&desc->arena, name.data, name.size)};
  TRY_ALLOC(function.name);
  return SET_ONE(ATTR_FUNC, &function);
}

void TF_SetAttrFuncName(TF_OperationDescription *desc, const char *attr_name, const char *value,
                        size_t length) {
  RECORD(set_function(desc, attr_name, value, length));
}

static Status *set_shapes(TF_OperationDescription *desc, const char *attr_name, const int64_t *const *dims,
                          const int *num_dims, int count, bool is_list) {
  REQUIRE_ARRAY(dims, count);
  CONVERTED(Shape, shapes, num_dims, count);
  for (int i = 0; i < count; i++) {
    REQUIRE(dims[i] || num_dims[i] <= 0, "dims is NULL");
    TRY(shape_make(&shapes[i], dims[i], num_dims[i]));
  }
  return set_one_or_many(desc, attr_name, ATTR_SHAPE, shapes, is_list ? count : NOT_A_LIST);
}

void TF_SetAttrShape(TF_OperationDescription *desc, const char *attr_name, const int64_t *dims,
                     int num_dims) {
  RECORD(set_shapes(desc, attr_name, &dims, &num_dims, 1, false));
}

void TF_SetAttrShapeList(TF_OperationDescription *desc, const char *attr_name, const int64_t *const *dims,
                         const int *num_dims, int num_shapes) {
  RECORD(set_shapes(desc, attr_name, dims, num_dims, num_shapes, true));
}

static Status *set_shape_protos(TF_OperationDescription *desc, const char *attr_name,
                                const void *const *protos, const size_t *proto_lens, int count,
                                bool is_list) {
  REQUIRE_ARRAY(proto_lens, count);
  CONVERTED(Shape, shapes, protos, count);
  for (int i = 0; i < count; i++) {
    Str bytes;
    PbTensorShapeProto proto = {0};
    TRY(client_bytes(protos[i], proto_lens[i], &bytes));
    TRY(status_prefix(PB_DECODE(TensorShapeProto, bytes, &desc->arena, &proto),
                      "Unparseable TensorShapeProto: "));
    TRY(shape_from_proto(&proto, &shapes[i]));
  }
  return set_one_or_many(desc, attr_name, ATTR_SHAPE, shapes, is_list ? count : NOT_A_LIST);
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription *desc, const char *attr_name, const void *proto,
                                size_t proto_len, TF_Status *status) {
  REPORT(set_shape_protos(desc, attr_name, &proto, &proto_len, 1, false));
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription *desc, const char *attr_name,
                                    const void *const *protos, const size_t *proto_lens, int num_shapes,
                                    TF_Status *status) {
  REPORT(set_shape_protos(desc, attr_name, protos, proto_lens, num_shapes, true));
}

static Status *set_tensors(TF_OperationDescription *desc, const char *attr_name, TF_Tensor *const *values,
                           int count, bool is_list) {
  CONVERTED(Tensor, borrowed, values, count);
  for (int i = 0; i < count; i++) {
    REQUIRE(values[i], "A tensor is NULL");
    borrowed[i] = values[i]->tensor;
  }
  return set_one_or_many(desc, attr_name, ATTR_TENSOR, borrowed, is_list ? count : NOT_A_LIST);
}

void TF_SetAttrTensor(TF_OperationDescription *desc, const char *attr_name, TF_Tensor *value,
                      TF_Status *status) {
  REPORT(set_tensors(desc, attr_name, &value, 1, false));
}

void TF_SetAttrTensorList(TF_OperationDescription *desc, const char *attr_name, TF_Tensor *const *values,
                          int num_values, TF_Status *status) {
  REPORT(set_tensors(desc, attr_name, values, num_values, true));
}

static Status *set_encoded(TF_OperationDescription *desc, const char *attr_name, const void *proto,
                           size_t proto_len) {
  REQUIRE_GIVEN(attr_name);
  Str bytes;
  TRY(client_bytes(proto, proto_len, &bytes));
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  TRY(status_prefix(attr_decode(str_of(attr_name), bytes, &attr), "Unparseable AttrValue proto: "));
  return put_attr(desc, attr);
}

void TF_SetAttrValueProto(TF_OperationDescription *desc, const char *attr_name, const void *proto,
                          size_t proto_len, TF_Status *status) {
  REPORT(set_encoded(desc, attr_name, proto, proto_len));
}

// --- The finish ---

static Status *set_colocation(TF_OperationDescription *desc) {
  Str *groups = desc->colocation.items;
  if (!desc->colocation.count) return OK;
  qsort(groups, desc->colocation.count, sizeof *groups, str_order);
  int64_t count = 1;
  for (size_t i = 1; i < desc->colocation.count; i++)
    if (!str_equal(groups[i], groups[count - 1])) groups[count++] = groups[i];
  return attrs_set(&desc->attrs, "_class", ATTR_STRING, groups, count);
}

static Status *finish(TF_OperationDescription *desc, Node **node) {
  REQUIRE_GIVEN(desc);
  if (desc->error)
    return status_suffix(TAKE(desc->error), " while building node '%s'", desc->name ? desc->name : "");
  TRY(set_colocation(desc));
  NodeSpec spec = {.name = desc->name,
                   .op = desc->op,
                   .device = desc->device,
                   .attrs = &desc->attrs,
                   .inputs = desc->inputs.items,
                   .num_inputs = (int)desc->inputs.count,
                   .arg_lengths = desc->arg_lengths.count ? desc->arg_lengths.items : &(int){0},
                   .num_args = (int)desc->arg_lengths.count,
                   .control_inputs = desc->control_inputs.items,
                   .num_control_inputs = (int)desc->control_inputs.count};
  LOCK(&desc->graph->mutex);
  return graph_add_node(desc->graph, &spec, node);
}

TF_Operation *TF_FinishOperation(TF_OperationDescription *desc, TF_Status *status) {
  SCOPED(description_free_scoped) TF_OperationDescription *finished = desc;
  Node *node = NULL;
  report(status, finish(finished, &node));
  return (TF_Operation *)node;
}

TF_Operation *TF_FinishOperationLocked(TF_OperationDescription *desc, TF_Status *status) {
  return TF_FinishOperation(desc, status);
}
