// Graphs, to and from GraphDef messages. The graph's mutex is held throughout.
#pragma once

#include "graph/function.h"

// A tensor of a GraphDef, or with CONTROL_EDGE for its index, a node.
typedef struct TensorName {
  const char *node;
  int index;
} TensorName;

typedef struct InputMapping {
  TensorName from;
  Port to;
} InputMapping;

// It borrows its strings. All zeros is the default.
typedef struct ImportOptions {
  const char *prefix, *default_device;
  bool uniquify_names, uniquify_prefix, allow_absent_colocation;
  bool extends_graph;  // An input may name a node that the graph has already.
  bool defers_shapes;  // Shapes are inferred when they are asked for, and never make the import fail.
  bool any_names;      // Names need not be ones that TensorFlow's import accepts.
  Buffer *owner;       // If set, it holds the GraphDef and never changes, so functions may share it.
  VEC(InputMapping) mappings;
  Nodes control_dependencies;
  VEC(TensorName) return_outputs, return_nodes;
} ImportOptions;
void import_options_free(ImportOptions *options);

typedef struct ImportResults {
  Ports outputs;
  Nodes nodes;
  VEC(TensorName) missing_mappings;  // Those that were not used, and whose source the GraphDef lacks.

  size_t nodes_before;  // These three are for graph_undo_import.
  int producer_before;
  Functions added_functions;
} ImportResults;
void import_results_free(ImportResults *results);

// A failure leaves the graph as it was. Without an owner, the graph keeps no pointer into `graph_def`.
// `results` may be NULL.
MUST_USE Status *graph_import(Graph *graph, Str graph_def, const ImportOptions *options,
                              ImportResults *results);

// Takes out what the import added, and all later nodes.
void graph_undo_import(Graph *graph, const ImportResults *results);

// Append a GraphDef and a VersionDef.
MUST_USE Status *graph_encode(Graph *graph, StrBuilder *out);
// The same with just these of its nodes, and these functions.
MUST_USE Status *graph_encode_part(Graph *graph, const Nodes *nodes, FunctionLibrary *library,
                                   StrBuilder *out);
MUST_USE Status *graph_encode_versions(Graph *graph, StrBuilder *out);
