// A node outside any graph, for an op or a function that is run by itself.
#pragma once

#include "graph/graph.h"

// Once it has its signature and attrs: adds the defaults, checks them, and lists its inputs and outputs.
MUST_USE Status *lone_node_finish(Node *node);
void lone_node_free(Node *node);
