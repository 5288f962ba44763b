// Building a loop out of Enter, Merge, Switch, NextIteration and Exit.
#pragma once

#include "graph/graph.h"

// The condition or the body: a graph of its own, in which `inputs` stand for the loop's variables.
typedef struct LoopPart {
  Graph *graph;
  const Port *inputs, *outputs;
} LoopPart;

// Copies both parts into `graph`, under "name/". The condition has one output, and all else has `count`. The
// mutexes of all three graphs are held. A failure leaves no node behind.
MUST_USE Status *graph_add_loop(Graph *graph, const char *name, const Port *initial, int count,
                                const LoopPart *condition, const LoopPart *body, Port *results);
