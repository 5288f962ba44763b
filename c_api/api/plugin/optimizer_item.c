// What a graph optimizer may ask about its graph.
#include <stdlib.h>

#include "api/graph/graph.h"
#include "core/op/op_registry.h"
#include "core/tensor/tensor_proto.h"
#include "graph/function.h"
#include "graph/infer.h"
#include "runtime/plugin_passes/graph_optimizers.h"
#include "runtime/plugin_passes/registry.h"

enum { SIGNATURE_FIELD = 1 };

typedef VEC(Str) Strs;

static Status *list_fetches(const GraphItem *item, Strs *names) {
  REQUIRE_GIVEN(item);
  VEC_EACH (name, &item->fetches) TRY_ALLOC(VEC_PUSH(names, str_of(*name)));
  VEC_EACH (name, &item->targets) TRY_ALLOC(VEC_PUSH(names, str_of(*name)));
  return OK;
}

static Status *list_preserved(const GraphItem *item, Strs *names) {
  TRY(list_fetches(item, names));
  VEC_EACH (name, &item->feeds) TRY_ALLOC(VEC_PUSH(names, str_of(*name)));
  VEC_EACH (name, names) *name = tensor_name_split(*name, &(int){0});
  if (names->count) qsort(names->items, names->count, sizeof(Str), str_order);
  size_t kept = 0;
  VEC_EACH (name, names)
    if (!kept || !str_equal(*name, names->items[kept - 1])) names->items[kept++] = *name;
  names->count = kept;
  return OK;
}

typedef Status *(*Lister)(const GraphItem *item, Strs *names);

static Status *measure(Lister list, const GraphItem *item, int *num_values, size_t *storage_size) {
  REQUIRE(num_values && storage_size, "A pointer for a size is NULL");
  SCOPED(vec_free) Strs names = {0};
  TRY(list(item, &names));
  *num_values = (int)names.count;
  *storage_size = 0;
  VEC_EACH (name, &names) *storage_size += name->size;
  return OK;
}

static Status *copy_out(Lister list, const GraphItem *item, char **values, size_t *lengths, int num_values,
                        char *storage, size_t room) {
  REQUIRE_ARRAY(values, num_values);
  REQUIRE_ARRAY(lengths, num_values);
  SCOPED(vec_free) Strs names = {0};
  TRY(list(item, &names));
  for (size_t i = 0; i < MIN(names.count, (size_t)num_values); i++) {
    Str name = names.items[i];
    REQUIRE(storage && name.size <= room, "Not enough storage to hold the requested list of nodes");
    values[i] = storage;
    lengths[i] = name.size;
    storage = mempcpy(storage, name.data, name.size);
    room -= name.size;
  }
  return OK;
}

void TF_GetNodesToPreserveListSize(const TF_GrapplerItem *item, int *num_values, size_t *storage_size,
                                   TF_Status *status) {
  report(status, measure(list_preserved, item, num_values, storage_size));
}

void TF_GetNodesToPreserveList(const TF_GrapplerItem *item, char **values, size_t *lengths, int num_values,
                               void *storage, size_t storage_size, TF_Status *status) {
  report(status, copy_out(list_preserved, item, values, lengths, num_values, storage, storage_size));
}

void TF_GetFetchNodesListSize(const TF_GrapplerItem *item, int *num_values, size_t *storage_size,
                              TF_Status *status) {
  report(status, measure(list_fetches, item, num_values, storage_size));
}

void TF_GetFetchNodesList(const TF_GrapplerItem *item, char **values, size_t *lengths, int num_values,
                          void *storage, size_t storage_size, TF_Status *status) {
  report(status, copy_out(list_fetches, item, values, lengths, num_values, storage, storage_size));
}

struct TF_GraphProperties {
  const GraphItem *item;
  Graph *graph;  // Its own copy, once it has been inferred.
  bool has_input_values, has_output_values;
};

TF_GraphProperties *TF_NewGraphProperties(const TF_GrapplerItem *item) {
  return item ? mem_copy(&(TF_GraphProperties){item}, sizeof(TF_GraphProperties)) : NULL;
}

void TF_DeleteGraphProperties(TF_GraphProperties *graph_properties) {
  if (graph_properties) graph_release_scoped(&graph_properties->graph);
  mem_free(graph_properties);
}

static int compare_ports(const void *a, const void *b) {
  return ((const Port *)a)->node->id - ((const Port *)b)->node->id;
}

static Status *infer(TF_GraphProperties *graph_properties, bool trusts_feeds) {
  REQUIRE_GIVEN(graph_properties);
  SCOPED(graph_release_scoped) Graph *graph = NULL;
  TRY(import_for_optimizer(graph_properties->item->graph_def, &graph));
  SCOPED(vec_free) Ports feeds = {0};
  VEC_EACH (name, &graph_properties->item->feeds) {
    TRY_ALLOC(VEC_PUSH(&feeds, (Port){0}));
    TRY(graph_find_port(graph, str_of(*name), &VEC_LAST(&feeds)));
  }
  if (feeds.count) qsort(feeds.items, feeds.count, sizeof(Port), compare_ports);
  VEC_EACH (feed, &feeds) TRY(port_forget_value(*feed, trusts_feeds));
  SWAP(graph_properties->graph, graph);
  return OK;
}

void TF_InferStatically(TF_GraphProperties *graph_properties, TF_Bool assume_valid_feeds,
                        TF_Bool aggressive_shape_inference, TF_Bool include_input_tensor_values,
                        TF_Bool include_output_tensor_values, TF_Status *s) {
  if (!report(s, infer(graph_properties, assume_valid_feeds))) return;
  graph_properties->has_input_values = include_input_tensor_values;
  graph_properties->has_output_values = include_output_tensor_values;
}

// An unknown node has no tensors.
static Status *count_tensors(const TF_GraphProperties *properties, const char *name, bool of_inputs,
                             Node **node, int *count) {
  REQUIRE(properties && name && count, "An argument is NULL");
  *node = properties->graph ? graph_find(properties->graph, str_of(name)) : NULL;
  *count = !*node ? 0 : of_inputs ? (*node)->num_inputs : (*node)->num_outputs;
  return OK;
}

static Status *export_properties(Port port, bool with_value, TF_Buffer *buffer) {
  const Facts *facts;
  TRY(port_facts(port, &facts));
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbTensorProto value = {0};
  PbTensorProperties proto = {.dtype = (int32_t)port_type(port),
                              .value = with_value && facts->tensor.data ? &value : NULL};
  TRY_ALLOC(proto.shape = shape_to_new_proto(&facts->tensor.shape, &arena));
  if (proto.value) TRY(tensor_to_proto(&facts->tensor, &arena, &value));
  PB_ENCODE(TensorProperties, &proto, &bytes);
  return buffer_fill(buffer, &bytes);
}

static Status *export_list(const TF_GraphProperties *properties, const char *name, bool of_inputs,
                           TF_Buffer **buffers, int num_values) {
  Node *node = NULL;
  int count = 0;
  REQUIRE_ARRAY(buffers, num_values);
  TRY(count_tensors(properties, name, of_inputs, &node, &count));
  bool with_values = of_inputs ? properties->has_input_values : properties->has_output_values;
  for (int i = 0; i < MIN(count, num_values); i++)
    TRY(export_properties(of_inputs ? node->inputs[i] : (Port){node, i}, with_values, buffers[i]));
  return OK;
}

void TF_GetInputPropertiesListSize(TF_GraphProperties *graph_properties, const char *name, int *num_values,
                                   TF_Status *status) {
  report(status, count_tensors(graph_properties, name, true, &(Node *){0}, num_values));
}

void TF_GetOutputPropertiesListSize(TF_GraphProperties *graph_properties, const char *name, int *num_values,
                                    TF_Status *status) {
  report(status, count_tensors(graph_properties, name, false, &(Node *){0}, num_values));
}

void TF_GetInputPropertiesList(TF_GraphProperties *graph_properties, const char *name, TF_Buffer **properties,
                               int num_values, TF_Status *status) {
  report(status, export_list(graph_properties, name, true, properties, num_values));
}

void TF_GetOutputPropertiesList(TF_GraphProperties *graph_properties, const char *name,
                                TF_Buffer **properties, int num_values, TF_Status *status) {
  report(status, export_list(graph_properties, name, false, properties, num_values));
}

static Status *read_library(const TF_Buffer *graph_buf, FunctionLibrary **library) {
  REQUIRE_GIVEN(graph_buf);
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(functions_free) Functions added = {0};
  PbGraphDef proto = {0};
  TRY(status_prefix(PB_DECODE(GraphDef, buffer_str(graph_buf), &arena, &proto), "Unparseable GraphDef: "));
  TRY(library_new(library));
  return proto.library ? library_add_functions(*library, proto.library, NULL, &added) : OK;
}

TF_FunctionLibraryDefinition *TF_NewFunctionLibraryDefinition(const TF_Buffer *graph_buf, TF_Status *status) {
  FunctionLibrary *library = NULL;
  if (!report(status, read_library(graph_buf, &library)) && library) library_free(TAKE(library));
  return (TF_FunctionLibraryDefinition *)library;
}

void TF_DeleteFunctionLibraryDefinition(TF_FunctionLibraryDefinition *fn_lib) {
  if (fn_lib) library_free((FunctionLibrary *)fn_lib);
}

static Status *export_op_def(FunctionLibrary *library, const char *name, TF_Buffer *buffer) {
  REQUIRE(library && name, "An argument is NULL");
  SCOPED(builder_free) StrBuilder bytes = {0};
  SCOPED(function_release_scoped) Function *function = library_find(library, str_of(name));
  if (function) {
    builder_add(&bytes, wire_find_bytes(function_encoded(function), SIGNATURE_FIELD));
  } else {
    const OpDef *def = NULL;
    TRY(client_op_def(name, &def));
    TRY(op_def_encode(def, &bytes));
  }
  return buffer_fill(buffer, &bytes);
}

void TF_LookUpOpDef(TF_FunctionLibraryDefinition *fn_lib, const char *name, TF_Buffer *buf, TF_Status *s) {
  report(s, export_op_def((FunctionLibrary *)fn_lib, name, buf));
}
