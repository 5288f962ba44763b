// Graphs as a whole, and the static shapes of their tensors.
#include "api/graph/graph.h"

#include "core/op/op_registry.h"
#include "graph/build.h"
#include "graph/function.h"
#include "graph/graph_def.h"
#include "graph/infer.h"
#include "ops/registry.h"

enum { SIGNATURE_FIELD = 1 };

char *text_export(Status *status, StrBuilder *text, size_t *length) {
  char *copy = succeeded(status) && !text->failed ? mem_text(builder_text(text), text->size) : NULL;
  if (length) *length = copy ? text->size : 0;
  return copy;
}

TF_Graph *TF_NewGraph(void) {
  Graph *graph = NULL;
  if (succeeded(install_builtin_kernels())) status_free(graph_new(&graph));
  if (graph) graph->requires_shape_functions = true;
  return (TF_Graph *)graph;
}

void TF_DeleteGraph(TF_Graph *graph) { graph_release(graph_of(graph)); }

void TF_SetRequireShapeInferenceFns(TF_Graph *graph, bool require) {
  if (!graph) return;
  LOCK(&graph_of(graph)->mutex);
  graph_of(graph)->requires_shape_functions = require;
}

TF_Operation *TF_GraphOperationByName(TF_Graph *graph, const char *oper_name) {
  if (!graph || !oper_name) return NULL;
  LOCK(&graph_of(graph)->mutex);
  return (TF_Operation *)graph_find(graph_of(graph), str_of(oper_name));
}

TF_Operation *TF_GraphNextOperation(TF_Graph *graph, size_t *pos) {
  if (!graph || !pos) return NULL;
  LOCK(&graph_of(graph)->mutex);
  const Nodes *nodes = &graph_of(graph)->nodes;
  return *pos < nodes->count ? (TF_Operation *)nodes->items[(*pos)++] : NULL;
}

static Status *find_output(TF_Graph *graph, const char *name, Port *port) {
  LOCK_GRAPH(graph);
  REQUIRE_GIVEN(name);
  return graph_find_port(graph_of(graph), str_of(name), port);
}

TF_Output TFC_GraphOutputByName(TF_Graph *graph, const char *name, TF_Status *status) {
  Port port = {0};
  report(status, find_output(graph, name, &port));
  return output_of(port);
}

static Status *export_with(Status *(*encode)(Graph *, StrBuilder *), TF_Graph *graph, TF_Buffer *buffer) {
  LOCK_GRAPH(graph);
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(encode(graph_of(graph), &bytes));
  return buffer_fill(buffer, &bytes);
}

void TF_GraphToGraphDef(TF_Graph *graph, TF_Buffer *output_graph_def, TF_Status *status) {
  report(status, export_with(graph_encode, graph, output_graph_def));
}

void TF_GraphVersions(TF_Graph *graph, TF_Buffer *output_version_def, TF_Status *status) {
  report(status, export_with(graph_encode_versions, graph, output_version_def));
}

static Status *export_op_def(TF_Graph *graph, const char *op_name, TF_Buffer *buffer) {
  LOCK_GRAPH(graph);
  REQUIRE_GIVEN(op_name);
  Callee callee;
  TRY(callee_find(graph_of(graph), str_of(op_name), &callee));
  SCOPED(builder_free) StrBuilder bytes = {0};
  if (callee.function)
    builder_add(&bytes, wire_find_bytes(function_encoded(callee.function), SIGNATURE_FIELD));
  else
    TRY(op_def_encode(callee.def, &bytes));
  return buffer_fill(buffer, &bytes);
}

void TF_GraphGetOpDef(TF_Graph *graph, const char *op_name, TF_Buffer *output_op_def, TF_Status *status) {
  report(status, export_op_def(graph, op_name, output_op_def));
}

static Status *describe(TF_Graph *graph, StrBuilder *text) {
  LOCK_GRAPH(graph);
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(graph_encode(graph_of(graph), &bytes));
  return pb_to_text(pb_GraphDef(), builder_str(&bytes), false, text);
}

const char *TF_GraphDebugString(TF_Graph *graph, size_t *len) {
  SCOPED(builder_free) StrBuilder text = {0};
  return text_export(describe(graph, &text), &text, len);
}

#define LOCK_PORT(graph, output) \
  LOCK_GRAPH(graph);             \
  TRY(graph_check_port(graph_of(graph), port_of(output)))

static Status *static_shape(TF_Graph *graph, TF_Output output, Shape *shape) {
  LOCK_PORT(graph, output);
  const Facts *facts;
  TRY(port_facts(port_of(output), &facts));
  *shape = facts->tensor.shape;
  return OK;
}

int TF_GraphGetTensorNumDims(TF_Graph *graph, TF_Output output, TF_Status *status) {
  Shape shape = UNKNOWN_SHAPE;
  report(status, static_shape(graph, output, &shape));
  return shape.rank;
}

Status *shape_export(const Shape *shape, int64_t *dims, int num_dims) {
  REQUIRE(num_dims == shape->rank, "Expected rank is %d but actual rank is %d", num_dims, shape->rank);
  if (num_dims > 0) REQUIRE_GIVEN(dims);
  for (int i = 0; i < num_dims; i++) dims[i] = shape->dims[i];
  return OK;
}

static Status *copy_shape(TF_Graph *graph, TF_Output output, int64_t *dims, int num_dims) {
  Shape shape = UNKNOWN_SHAPE;
  TRY(static_shape(graph, output, &shape));
  return shape_export(&shape, dims, num_dims);
}

void TF_GraphGetTensorShape(TF_Graph *graph, TF_Output output, int64_t *dims, int num_dims,
                            TF_Status *status) {
  report(status, copy_shape(graph, output, dims, num_dims));
}

static Status *merge_shape(TF_Graph *graph, TF_Output output, const int64_t *dims, int num_dims) {
  LOCK_PORT(graph, output);
  if (num_dims > 0) REQUIRE_GIVEN(dims);
  Shape shape;
  TRY(shape_make(&shape, dims, num_dims));
  return port_merge_shape(port_of(output), &shape);
}

void TF_GraphSetTensorShape(TF_Graph *graph, TF_Output output, const int64_t *dims, int num_dims,
                            TF_Status *status) {
  report(status, merge_shape(graph, output, dims, num_dims));
}

static Status *evaluate(TF_Graph *graph, TF_Output output, TF_Tensor **result) {
  REQUIRE_GIVEN(result);
  *result = NULL;
  LOCK_PORT(graph, output);
  SCOPED(tensor_release) Tensor value = {0};
  SCOPED(tensor_release) Tensor copy = {0};
  TRY(port_evaluate(port_of(output), &value));
  if (!value.buffer) return OK;
  TRY(tensor_copy(&copy, &value));
  return tensor_export(&copy, result);
}

unsigned char TF_TryEvaluateConstant(TF_Graph *graph, TF_Output output, TF_Tensor **result,
                                     TF_Status *status) {
  return report(status, evaluate(graph, output, result)) && *result;
}

static Status *export_handle_data(TF_Graph *graph, TF_Output output, TF_Buffer **buffer) {
  LOCK_PORT(graph, output);
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(port_handle_data(port_of(output), &bytes));
  return bytes.size ? buffer_export(&bytes, buffer) : OK;
}

TF_Buffer *TF_GetHandleShapeAndType(TF_Graph *graph, TF_Output output) {
  TF_Buffer *buffer = NULL;
  status_free(export_handle_data(graph, output, &buffer));
  return buffer;
}

static Status *set_handle_data(TF_Graph *graph, TF_Output output, const void *proto, size_t proto_len) {
  LOCK_PORT(graph, output);
  Str bytes;
  TRY(client_bytes(proto, proto_len, &bytes));
  return port_set_handle_data(port_of(output), bytes);
}

void TF_SetHandleShapeAndType(TF_Graph *graph, TF_Output output, const void *proto, size_t proto_len,
                              TF_Status *status) {
  report(status, set_handle_data(graph, output, proto, proto_len));
}
