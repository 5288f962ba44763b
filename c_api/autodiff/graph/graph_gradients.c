// Backpropagation through a graph, and forward mode in terms of it.
#include "autodiff/graph/graph_gradients.h"

#include "autodiff/graph/custom_gradient.h"
#include "autodiff/graph/frames.h"

Status *dependence_new(const Graph *graph, Arena *arena, Dependence *dependence) {
  *dependence = (Dependence){ARENA_NEW(arena, size_t, graph->nodes.count + 1), graph->nodes.count};
  TRY_ALLOC(dependence->first_port);
  VEC_EACH (node, &graph->nodes) {
    dependence->first_port[(*node)->id] = dependence->num_ports;
    dependence->num_ports += (size_t)(*node)->num_outputs;
  }
  dependence->first_port[graph->nodes.count] = dependence->num_ports;
  TRY_ALLOC(dependence->depends = ARENA_NEW(arena, bool, dependence->num_ports));
  return OK;
}

bool carries_gradients(const Derivation *derivation, DType dtype) {
  return is_differentiable(dtype) ||
         (derivation->takes_integers && dtype_in(dtype_base(dtype), INTEGER_TYPES));
}

// A function that is named as an op shares the rule of the calls.
static const GradientRule *rule_of(const Node *node) {
  const GradientRule *custom = custom_rule_of(node);
  return custom ? custom : rule_find(node->function ? "PartitionedCall" : node->op);
}

static bool has_dependent_input(const Dependence *dependence, const Node *node) {
  for (int i = 0; i < node->num_inputs; i++)
    if (dependence->depends[port_number(dependence, node->inputs[i])]) return true;
  return false;
}

void dependence_spread(const Dependence *dependence, const Derivation *derivation, const Nodes *order) {
  // Only a loop's back edge calls for another pass.
  for (bool again = true; again;) {
    again = false;
    VEC_EACH (item, order) {
      Node *node = *item;
      const GradientRule *rule = rule_of(node);
      if ((rule && !rule->derive) || !has_dependent_input(dependence, node)) continue;
      for (int i = 0; i < node->num_outputs; i++) {
        bool *depends = &dependence->depends[port_number(dependence, (Port){node, i})];
        if (*depends || !carries_gradients(derivation, node->output_types[i])) continue;
        *depends = true;
        again |= node_is(node, "NextIteration");
      }
    }
  }
}

typedef struct Contribution {
  Sym *sym;
  struct Contribution *next;
} Contribution;

typedef struct Backprop {
  GraphEmitter *emitter;
  Dependence dependence;
  Contribution **terms;  // By port.
} Backprop;

static Status *add_term(Backprop *backprop, Port port, Sym *sym) {
  Contribution **terms = &backprop->terms[port_number(&backprop->dependence, port)];
  TRY_ALLOC(*terms = arena_copy(&backprop->emitter->emitter.arena, &(Contribution){sym, *terms},
                                sizeof(Contribution)));
  return OK;
}

// NULL if it has none.
static Sym *gradient_of(Backprop *backprop, Port port) {
  Grad *g = &(Grad){&backprop->emitter->emitter};
  Contribution *first = backprop->terms[port_number(&backprop->dependence, port)];
  int count = 0;
  for (const Contribution *term = first; term; term = term->next) count++;
  Sym **syms = count > 1 ? SYMS(count) : NULL;
  if (!syms) return first ? first->sym : NULL;
  int place = count;
  for (const Contribution *term = first; term; term = term->next) syms[--place] = term->sym;
  *first = (Contribution){sum_of(g, syms, count)};
  return first->sym;
}

static Status *derive_node(Backprop *backprop, Node *node) {
  GraphEmitter *emitter = backprop->emitter;
  Arena *arena = &emitter->emitter.arena;
  const Dependence *dependence = &backprop->dependence;
  const GradientRule *rule = rule_of(node);
  if ((rule && !rule->derive) || !has_dependent_input(dependence, node)) return OK;
  Grad *g = &(Grad){.emitter = &emitter->emitter,
                    .op = node->op,
                    .attrs = &node->attrs,
                    .num_inputs = node->num_inputs,
                    .num_outputs = node->num_outputs,
                    .node = node};
  TRY_ALLOC(g->dys = ARENA_NEW(arena, Sym *, g->num_outputs + g->num_inputs));
  emitter->device = node->device;
  bool has_gradient = false;
  for (int i = 0; i < g->num_outputs; i++) {
    g->dys[i] = gradient_of(backprop, (Port){node, i});
    has_gradient |= HAS_DY(i);
  }
  if (!has_gradient) return OK;
  if (!rule) return no_rule(node->op);

  bool *wants = ARENA_NEW(arena, bool, g->num_inputs);
  g->inputs = ARENA_NEW(arena, Sym, g->num_inputs + g->num_outputs);
  TRY_ALLOC(wants && g->inputs);
  g->wants = wants;
  g->outputs = g->inputs + g->num_inputs;
  g->dxs = g->dys + g->num_outputs;
  for (int i = 0; i < g->num_inputs; i++) {
    wants[i] = dependence->depends[port_number(dependence, node->inputs[i])];
    *X(i) = *port_sym(emitter, node->inputs[i]);
  }
  for (int i = 0; i < g->num_outputs; i++) *Y(i) = *port_sym(emitter, (Port){node, i});
  TRY(rule_apply(rule, g));
  for (int i = 0; i < g->num_inputs; i++)
    if (wants[i] && DX(i)) TRY(add_term(backprop, node->inputs[i], DX(i)));
  return OK;
}

static Status *check_like(const Sym *given, const Sym *value, const char *what, int index) {
  if (value->dtype == DT_RESOURCE) return OK;
  REQUIRE(given->dtype == value->dtype && shapes_compatible(&given->shape, &value->shape),
          "%s %d is %s %s, but must be %s %s, like %s:%d", what, index, dtype_name(given->dtype),
          SHAPE_TEXT(&given->shape), dtype_name(value->dtype), SHAPE_TEXT(&value->shape),
          value->port.node->name, value->port.index);
  return OK;
}

static bool is_data_edge(void *context, const Node *node, Port source) {
  return source.index != CONTROL_EDGE;
}

static Status *add_seeds(Backprop *backprop, const Port *ys, Sym *const *seeds, int count) {
  Emitter *emitter = &backprop->emitter->emitter;
  for (int i = 0; i < count; i++) {
    Sym *y = port_sym(backprop->emitter, ys[i]), *seed = seeds ? seeds[i] : NULL;
    TRY(TAKE(emitter->error));
    if (seed) TRY(check_like(seed, y, "Starting gradient", i));
    if (!backprop->dependence.depends[port_number(&backprop->dependence, ys[i])]) continue;
    REQUIRE(seed || dtype_is_plain(y->dtype), "%s:%d is a %s, and needs a starting gradient",
            ys[i].node->name, ys[i].index, dtype_name(y->dtype));
    TRY(add_term(backprop, ys[i], seed ? seed : filled_like(&(Grad){emitter}, y, y->dtype, 1)));
  }
  return OK;
}

static void drop_stops(const GraphEmitter *emitter, Nodes *order) {
  uint64_t stop = graph_new_mark(emitter->graph);
  for (int i = 0; i < emitter->num_stops; i++) emitter->stops[i]->mark = stop;
  size_t kept = 0;
  VEC_EACH (node, order)
    if ((*node)->mark != stop) order->items[kept++] = *node;
  order->count = kept;
}

// Orders the nodes that lead to the roots, and finds those that depend on the xs.
static Status *find_dependents(Backprop *backprop, const Nodes *roots, const Port *xs, int num_xs,
                               Nodes *order) {
  GraphEmitter *emitter = backprop->emitter;
  order->count = 0;
  TRY(graph_walk(emitter->graph, roots->items, roots->count, is_data_edge, NULL, order));
  drop_stops(emitter, order);
  TRY(dependence_new(emitter->graph, &emitter->emitter.arena, &backprop->dependence));
  for (int i = 0; i < num_xs; i++)
    backprop->dependence.depends[port_number(&backprop->dependence, xs[i])] = true;
  dependence_spread(&backprop->dependence, emitter->derivation, order);
  return OK;
}

static bool stays_outside_loops(void *context, const Node *node, Port source) {
  return source.index != CONTROL_EDGE && !is_loop_exit(node);
}

// Rewrites the last loops on the way from the xs to the roots, and tells whether there were any.
static Status *rewrite_last_loops(const Backprop *backprop, const Nodes *roots, bool *found) {
  SCOPED(vec_free) Nodes order = {0};
  TRY(graph_walk(backprop->emitter->graph, roots->items, roots->count, stays_outside_loops, NULL, &order));
  *found = false;
  VEC_EACH (node, &order) {
    if (!is_loop_exit(*node) || !has_dependent_input(&backprop->dependence, *node)) continue;
    TRY(rewrite_as_while(backprop->emitter, *node));
    *found = true;
  }
  return OK;
}

Status *graph_gradients(GraphEmitter *emitter, const Port *ys, Sym *const *seeds, int num_ys, const Port *xs,
                        int num_xs, Sym **gradients) {
  Backprop backprop = {emitter};
  SCOPED(vec_free) Nodes order = {0};
  SCOPED(vec_free) Nodes roots = {0};
  for (int i = 0; i < num_ys; i++) TRY_ALLOC(VEC_PUSH(&roots, ys[i].node));
  for (bool has_changed = true; has_changed;) {
    TRY(find_dependents(&backprop, &roots, xs, num_xs, &order));
    TRY(rewrite_last_loops(&backprop, &roots, &has_changed));
  }
  TRY_ALLOC(backprop.terms =
                ARENA_NEW(&emitter->emitter.arena, Contribution *, backprop.dependence.num_ports));
  TRY(add_seeds(&backprop, ys, seeds, num_ys));
  while (order.count) TRY(derive_node(&backprop, VEC_POP(&order)));
  emitter->device = NULL;
  for (int i = 0; i < num_xs; i++) gradients[i] = gradient_of(&backprop, xs[i]);
  return TAKE(emitter->emitter.error);
}

// A gradient is linear in its seed, so its own gradient for that seed is the tangent, whatever the seed's
// value.
Status *graph_tangents(GraphEmitter *emitter, const Port *xs, Sym *const *tangents, int num_xs,
                       const Port *ys, int num_ys, Sym **results) {
  Grad *g = &(Grad){&emitter->emitter};
  Sym **seeds = SYMS(num_ys), **gradients = SYMS(num_xs), **given = SYMS(num_xs);
  Port *seed_ports = rule_memory(g, num_ys, sizeof(Port)),
       *gradient_ports = rule_memory(g, num_xs, sizeof(Port));
  for (int i = 0; !g->emitter->error && i < num_xs; i++)
    emitter_note(g->emitter, check_like(tangents[i], port_sym(emitter, xs[i]), "Tangent", i));
  for (int i = 0; !g->emitter->error && i < num_ys; i++) {
    seeds[i] = zeros_like(g, port_sym(emitter, ys[i]));
    seed_ports[i] = seeds[i]->port;
  }
  TRY(TAKE(g->emitter->error));
  TRY(graph_gradients(emitter, ys, seeds, num_ys, xs, num_xs, gradients));
  int count = 0;
  for (int i = 0; i < num_xs; i++) {
    if (!gradients[i]) continue;
    gradient_ports[count] = gradients[i]->port;
    given[count++] = tangents[i];
  }
  return graph_gradients(emitter, gradient_ports, given, count, seed_ports, num_ys, results);
}
