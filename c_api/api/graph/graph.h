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
  Function *first;  // Once it has been replaced: a client may still hold its name.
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

// `num_dims` must be the rank.
MUST_USE Status *shape_export(const Shape *shape, int64_t *dims, int num_dims);

// An op's signature. NOT_FOUND if there is none.
MUST_USE Status *client_op_def(const char *name, const OpDef **def);

// Only an empty run of bytes may be NULL.
static inline MUST_USE Status *client_bytes(const void *data, size_t length, Str *bytes) {
  *bytes = data ? (Str){data, length} : (Str){"", 0};
  REQUIRE(data || !length, "%zu bytes were promised, but the pointer is NULL", length);
  return OK;
}

// Holds the mutex of an operation's graph until the end of the scope.
#define LOCK_OPERATION(oper) \
  REQUIRE_GIVEN(oper);       \
  LOCK(&node_of(oper)->graph->mutex)
