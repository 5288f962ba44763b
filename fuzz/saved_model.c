// The target that reads a SavedModel's signatures and objects, and adds its saved functions to its graph.
#include "api/graph/tensor_info.h"
#include "fuzz.h"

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
