// Carrying tensors that may be dead from the forward half of a function to its backward half.
#include "autodiff/graph/gates.h"

#include "autodiff/graph/frames.h"

// A flag is a boolean that is always alive, and tells whether something else is. NULL stands for true.
typedef struct Liveness {
  Sym *node, *sides[2];  // Only a Switch has sides.
  int loop_depth;        // Branches inside a loop end there, so they are of no concern.
} Liveness;

static Sym *flag_of(const Gates *gates, Port port) {
  const Liveness *own = &gates->nodes[port.node->id];
  return own->sides[0] && port.index != CONTROL_EDGE ? own->sides[port.index] : own->node;
}

static Sym *flag_and(Grad *g, Sym *a, Sym *b) { return !a || a == b ? b : !b ? a : OP("LogicalAnd", a, b); }
static Sym *flag_or(Grad *g, Sym *a, Sym *b) { return !a || !b ? NULL : OP("LogicalOr", a, b); }

static Sym *stand_in(const Gates *gates, Port port) {
  Grad *g = &(Grad){&gates->emitter->emitter};
  Sym *real = port_sym(gates->emitter, port), *flag = flag_of(gates, port);
  if (!flag) return real;
  Sym *fake =
      emit(g, "FakeParam",
           WITH(TYPE_ATTR("dtype", real->dtype), {"shape", ATTR_SHAPE, NOT_A_LIST, &SCALAR_SHAPE}), NULL, 0);
  return OP("Merge", real, OP("Switch", fake, flag));
}

static Port source_of(const Node *node, int edge) {
  return edge < node->num_inputs ? node->inputs[edge]
                                 : (Port){node->control_inputs.items[edge - node->num_inputs], CONTROL_EDGE};
}

static void add_flags(const Gates *gates, const Node *node) {
  Grad *g = &(Grad){&gates->emitter->emitter};
  Liveness *own = &gates->nodes[node->id];
  int edges = node->num_inputs + (int)node->control_inputs.count;
  for (int i = 0; i < edges; i++)
    own->loop_depth = MAX(own->loop_depth, gates->nodes[source_of(node, i).node->id].loop_depth);
  bool merges = !own->loop_depth && node_is(node, "Merge");
  for (int i = 0; i < (merges ? node->num_inputs : edges); i++)
    own->node = (merges && i ? flag_or : flag_and)(g, own->node, flag_of(gates, source_of(node, i)));
  if (!own->loop_depth && node_is(node, "Switch")) {
    Sym *predicate = stand_in(gates, node->inputs[1]);
    own->sides[0] = flag_and(g, own->node, OP("LogicalNot", predicate));
    own->sides[1] = flag_and(g, own->node, predicate);
  }
  own->loop_depth += is_loop_entry(node) - is_loop_exit(node);
}

Status *gates_find(GraphEmitter *emitter, const Nodes *order, Gates *gates) {
  *gates = (Gates){emitter, ARENA_NEW(&emitter->emitter.arena, Liveness, emitter->graph->nodes.count)};
  TRY_ALLOC(gates->nodes);
  VEC_EACH (node, order) add_flags(gates, *node);
  return TAKE(emitter->emitter.error);
}

Status *gates_bridge(const Gates *gates, Port port, Node **bridge) {
  Grad *g = &(Grad){&gates->emitter->emitter};
  Sym *flag = flag_of(gates, port);
  *bridge = flag ? OP("Switch", stand_in(gates, port), flag)->port.node : NULL;
  return TAKE(g->emitter->error);
}
