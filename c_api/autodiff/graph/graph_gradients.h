// Reverse mode over a graph.
#pragma once

#include "autodiff/graph/graph_emitter.h"

// Which tensors of a graph depend on some others in a way that has a gradient.
typedef struct Dependence {
  size_t *first_port;  // By node id.
  size_t num_nodes, num_ports;
  bool *depends;  // By port.
} Dependence;

// It covers the nodes that the graph has now. Mark some ports, and then spread through nodes in order.
MUST_USE Status *dependence_new(const Graph *graph, Arena *arena, Dependence *dependence);
static inline size_t port_number(const Dependence *dependence, Port port) {
  return dependence->first_port[port.node->id] + (size_t)port.index;
}
void dependence_spread(const Dependence *dependence, const Derivation *derivation, const Nodes *order);
bool carries_gradients(const Derivation *derivation, DType dtype);

// Adds nodes for the gradient of the sum of the `ys` for each of the `xs`. A seed stands for the gradient of
// its y, and NULL for ones. The gradient of an x that no y depends on is NULL.
MUST_USE Status *graph_gradients(GraphEmitter *emitter, const Port *ys, Sym *const *seeds, int num_ys,
                                 const Port *xs, int num_xs, Sym **gradients);
// The same in forward mode: the tangent of each y, given those of the xs.
MUST_USE Status *graph_tangents(GraphEmitter *emitter, const Port *xs, Sym *const *tangents, int num_xs,
                                const Port *ys, int num_ys, Sym **results);
