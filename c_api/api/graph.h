// Between the public graph types and those of graph/. A TF_Graph is a Graph, a TF_Operation a Node, and a
// TF_Output a Port.
#pragma once

#include "api/objects.h"
#include "graph/graph.h"

static inline Graph *graph_of(const TF_Graph *graph) { return (Graph *)graph; }
static inline Node *node_of(const TF_Operation *operation) { return (Node *)operation; }
static inline Port port_of(TF_Output output) { return (Port){node_of(output.oper), output.index}; }
static inline TF_Output output_of(Port port) { return (TF_Output){(TF_Operation *)port.node, port.index}; }

// Functions are immutable, so setting an attr replaces the one here.
struct TF_Function {
  Function *function;
};
static inline Function *function_of(const TF_Function *func) { return func ? func->function : NULL; }

// Holds a graph's mutex until the end of the scope, after checking that there is a graph.
#define LOCK_GRAPH(graph) \
  REQUIRE_GIVEN(graph);   \
  LOCK(&graph_of(graph)->mutex)

// For an array argument and its length.
#define REQUIRE_ARRAY(array, length) \
  REQUIRE((length) >= 0 && ((array) || (length) == 0), "%s is NULL, or its length is negative", #array)

// Moves text to a client, who frees it with free(). NULL if making it failed.
char *text_export(Status *status, StrBuilder *text, size_t *length);
