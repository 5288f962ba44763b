// A tensor between a Switch and its Merge may be dead, and then no function can return it. Such a tensor
// leaves a forward half as a stand-in that is always alive, with a flag that tells whether it is real.
#pragma once

#include "autodiff/graph/graph_emitter.h"

typedef struct Gates {
  GraphEmitter *emitter;
  struct Liveness *nodes;  // By id.
} Gates;

// Adds the nodes that compute the flags of these, which are in order.
MUST_USE Status *gates_find(GraphEmitter *emitter, const Nodes *order, Gates *gates);
// For a tensor that may be dead, adds a Switch of its stand-in and its flag, whose output 1 is like the
// tensor again. Gives that Switch, or NULL for a tensor that is always alive.
MUST_USE Status *gates_bridge(const Gates *gates, Port port, Node **bridge);
