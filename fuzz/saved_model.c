// The target that reads a SavedModel's signatures and objects, and adds its saved functions to its graph.
#include "api/graph/tensor_info.h"
#include "fuzz.h"

// The schema leaves the object graph opaque, but the mutator is to change it field by field.
static const PbType *meta_graph_with_objects(void) {
  static const PbField fields[] = {
      {.name = "graph_def", .type = pb_GraphDef, .number = 2, .kind = PB_LAZY},
      {.name = "signature_def",
       .type = pb_SignatureEntry,
       .number = 5,
       .kind = PB_LAZY,
       .label = PB_REPEATED},
      {.name = "object_graph_def", .type = pb_SavedObjectGraph, .number = 7, .kind = PB_LAZY}};
  static const PbType type = {.name = "MetaGraphDef", .count = COUNT_OF(fields), .fields = fields};
  return &type;
}

const PbType *saved_model_with_objects(void) {
  static const PbField field = {.name = "meta_graphs",
                                .type = meta_graph_with_objects,
                                .number = 2,
                                .kind = PB_LAZY,
                                .label = PB_REPEATED};
  static const PbType type = {.name = "SavedModel", .count = 1, .fields = &field};
  return &type;
}

static void use_objects(TF_Graph *graph, TFC_SavedObjects *objects) {
  const TFC_SavedObject *item;
  for (int index = 0; (item = TFC_SavedObjectsItem(objects, index, NULL)); index++) {
    TFC_SavedObjectTensor(graph, objects, index, NULL);
    TFC_FindTrace(objects, item->path, NULL);
    for (int i = 0; i < item->num_traces; i++) {
      TFC_GraphAddTrace(graph, objects, item->traces[i], NULL);
      TFC_SignatureInput(item->traces[i]->signature, graph, NULL, NULL);
      TFC_SignatureOutput(item->traces[i]->signature, graph, "output_0.values", NULL);
    }
  }
}

void fuzz_saved_model(Str input) {
  write_whole(GRAPH_FILE, input);
  TFC_ModelInfo *info = TFC_ReadModelInfo(".", NULL);
  const TFC_MetaGraph *meta_graph = TFC_ModelInfoMetaGraph(info, 0);
  TF_Graph *graph = TF_NewGraph();
  const PbMetaGraphDef *proto;
  if (graph && meta_graph && succeeded(meta_graph_proto(info, meta_graph, &proto))) {
    TFC_GraphImportMetaGraph(graph, info, meta_graph, NULL);
    status_free(join_twin_variables(proto, graph_of(graph)));
    TFC_SavedObjects *objects = TFC_NewSavedObjects(info, meta_graph, NULL);
    use_objects(graph, objects);
    TFC_DeleteSavedObjects(objects);
  }
  TF_DeleteGraph(graph);
  TFC_DeleteModelInfo(info);
}
