// What a run of a graph is given, and asked for.
#pragma once

#include "graph/graph.h"

typedef struct Request {
  const Port *feeds, *fetches;
  Node *const *targets;
  int num_feeds, num_fetches, num_targets;
} Request;

// Both want the graph's mutex held. The second adds what only a whole run needs: no tensor is fed twice, and
// something is asked for.
MUST_USE Status *request_check_nodes(Graph *graph, const Request *request);
MUST_USE Status *request_check(Graph *graph, const Request *request);
// There is one value for each feed.
MUST_USE Status *request_check_values(const Request *request, const Tensor *const *values);
// Makes the request point to copies of its arrays.
MUST_USE Status *request_keep(Request *request, Arena *arena);
// Appends bytes that tell it from any other request.
void request_key(const Request *request, StrBuilder *key);
