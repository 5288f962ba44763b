// Writing a graph as a GraphDef.
#include "graph/function.h"
#include "graph/graph_def.h"
#include "graph/node_proto.h"

enum { NODE_FIELD = 1, LIBRARY_FIELD = 2, VERSIONS_FIELD = 4, FIRST_VERSION_WITH_FUNCTIONS = 12 };

Status *graph_encode_versions(Graph *graph, StrBuilder *out) {
  PbVersionDef versions = {.producer = graph->producer};
  if (library_count(graph->library)) versions.min_consumer = FIRST_VERSION_WITH_FUNCTIONS;
  PB_ENCODE(VersionDef, &versions, out);
  TRY_ALLOC(!out->failed);
  return OK;
}

Status *graph_encode(Graph *graph, StrBuilder *out) {
  return graph_encode_part(graph, &graph->nodes, graph->library, out);
}

Status *graph_encode_part(Graph *graph, const Nodes *nodes, FunctionLibrary *library, StrBuilder *out) {
  VEC_EACH (node, nodes) {
    size_t begun = wire_begin(out, NODE_FIELD);
    TRY(node_encode(*node, out));
    wire_end(out, begun);
  }
  size_t begun = wire_begin(out, LIBRARY_FIELD);
  TRY(library_encode(library, out));
  wire_end(out, begun);
  begun = wire_begin(out, VERSIONS_FIELD);
  TRY(graph_encode_versions(graph, out));
  wire_end(out, begun);
  TRY_ALLOC(!out->failed);
  return OK;
}
