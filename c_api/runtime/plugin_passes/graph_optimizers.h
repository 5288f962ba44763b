// Running plugins' optimizers on a graph or a function's body, by way of a GraphDef.
#pragma once

#include "graph/request.h"
#include "runtime/config.h"

// A new graph, with the ports and nodes that stand for the old ones. All zeros: no optimizer gave one.
typedef struct Optimized {
  Graph *graph;
  Ports feeds, fetches;
  Nodes targets;
} Optimized;
void optimized_free(Optimized *optimized);

// Takes the graph's mutex, but not while an optimizer runs. Optimizers also get the functions of `library`.
// For a function's body, the feeds are its arguments and the fetches its results.
MUST_USE Status *optimize_graph(Graph *graph, const Request *request, bool is_body, FunctionLibrary *library,
                                const Rewrites *settings, Optimized *optimized);

// Imports a GraphDef as it comes from or goes to an optimizer.
MUST_USE Status *import_for_optimizer(Str graph_def, Graph **graph);
