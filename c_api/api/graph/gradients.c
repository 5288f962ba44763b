// Adding gradients and tangents to a graph.
#include "autodiff/graph/graph_gradients.h"

#include "api/graph/graph.h"

typedef struct GradientRequest {
  const char *prefix;  // Or NULL.
  const TF_Output *ys, *xs, *given;
  int num_ys, num_xs;
  bool is_forward;   // The xs are given tangents. Otherwise the ys may be given gradients.
  bool allows_none;  // Among what is given, and what is found.
  const TF_Operation *const *stops;
  int num_stops;
} GradientRequest;

static bool is_taken(const Graph *graph, const char *prefix) {
  VEC_EACH (node, &graph->nodes) {
    Str rest = str_of((*node)->name);
    if (str_consume(&rest, prefix) && (!rest.size || rest.data[0] == '/')) return true;
  }
  return false;
}

static Status *choose_prefix(const Graph *graph, const char *wanted, Arena *arena, const char **prefix) {
  *prefix = wanted ? wanted : "gradients";
  REQUIRE(!wanted || !is_taken(graph, wanted),
          "prefix [%s] conflicts with existing node in the graph: choose one that no node's name begins with",
          wanted);
  for (int suffix = 1; !wanted && is_taken(graph, *prefix); suffix++)
    TRY_ALLOC(*prefix = arena_format(arena, "gradients_%d", suffix));
  return OK;
}

static Status *check_ports(const Graph *graph, const TF_Output *ports, int count, bool allows_none) {
  REQUIRE_ARRAY(ports, count);
  for (int i = 0; i < count; i++)
    if (ports[i].oper || !allows_none) TRY(graph_check_port(graph, port_of(ports[i])));
  return OK;
}

static Status *emit_request(GraphEmitter *emitter, const GradientRequest *request, TF_Output *results) {
  Grad *g = &(Grad){&emitter->emitter};
  int num_given = request->is_forward ? request->num_xs : request->num_ys,
      num_found = request->num_xs + request->num_ys - num_given;
  REQUIRE_ARRAY(results, num_found);
  if (request->given || request->is_forward)
    TRY(check_ports(emitter->graph, request->given, num_given, request->allows_none && !request->is_forward));
  Sym **given = SYMS(num_given), **found = SYMS(num_found);
  for (int i = 0; found && request->given && i < num_given; i++)
    if (request->given[i].oper) given[i] = port_sym(emitter, port_of(request->given[i]));
  TRY(TAKE(g->emitter->error));
  const Port *xs = (const Port *)request->xs, *ys = (const Port *)request->ys;
  TRY(request->is_forward ? graph_tangents(emitter, xs, given, request->num_xs, ys, request->num_ys, found)
                          : graph_gradients(emitter, ys, given, request->num_ys, xs, request->num_xs, found));
  for (int i = 0; !request->allows_none && i < num_found; i++)
    REQUIRE(
        found[i],
        "Cannot compute the partial derivative for node '%s' as it's unreachable from the output node(s).",
        xs[i].node->name);
  for (int i = 0; i < num_found; i++) results[i] = found[i] ? output_of(found[i]->port) : (TF_Output){0};
  graph_emitter_keep(emitter);
  return OK;
}

static Status *add(TF_Graph *graph, const GradientRequest *request, TF_Output *results) {
  LOCK_GRAPH(graph);
  Graph *own = graph_of(graph);
  TRY(check_ports(own, request->ys, request->num_ys, false));
  TRY(check_ports(own, request->xs, request->num_xs, false));
  REQUIRE_ARRAY(request->stops, request->num_stops);
  for (int i = 0; i < request->num_stops; i++) TRY(graph_check_node(own, node_of(request->stops[i])));
  Derivation derivation = {own->library};
  for (int i = 0; !request->allows_none && i < request->num_xs; i++)
    derivation.takes_integers |= dtype_in(dtype_base(port_type(port_of(request->xs[i]))), INTEGER_TYPES);
  GraphEmitter emitter;
  graph_emitter_init(&emitter, &derivation, own, NULL);
  emitter.stops = (Node *const *)request->stops;
  emitter.num_stops = request->num_stops;
  Status *status = choose_prefix(own, request->prefix, &emitter.emitter.arena, &emitter.prefix);
  if (!status) status = emit_request(&emitter, request, results);
  graph_emitter_free(&emitter);
  derivation_end(&derivation, !status);
  return status;
}

void TF_AddGradients(TF_Graph *g, TF_Output *y, int ny, TF_Output *x, int nx, TF_Output *dx,
                     TF_Status *status, TF_Output *dy) {
  TF_AddGradientsWithPrefix(g, NULL, y, ny, x, nx, dx, status, dy);
}

void TF_AddGradientsWithPrefix(TF_Graph *g, const char *prefix, TF_Output *y, int ny, TF_Output *x, int nx,
                               TF_Output *dx, TF_Status *status, TF_Output *dy) {
  GradientRequest request = {.prefix = prefix, .ys = y, .xs = x, .given = dx, .num_ys = ny, .num_xs = nx};
  report(status, add(g, &request, dy));
}

void TFC_AddGradients(TF_Graph *graph, const TF_Output *y, int ny, const TF_Output *x, int nx,
                      const TF_Output *dx, TF_Output *dy, TF_Status *status) {
  GradientRequest request = {.ys = y, .xs = x, .given = dx, .num_ys = ny, .num_xs = nx, .allows_none = true};
  report(status, add(graph, &request, dy));
}

void TFC_AddTangents(TF_Graph *graph, const TF_Output *y, int ny, const TF_Output *x, int nx,
                     const TF_Output *x_tangents, TF_Output *y_tangents, TF_Status *status) {
  GradientRequest request = {.ys = y,
                             .xs = x,
                             .given = x_tangents,
                             .num_ys = ny,
                             .num_xs = nx,
                             .is_forward = true,
                             .allows_none = true};
  report(status, add(graph, &request, y_tangents));
}

void TFC_AddGradientsWithStops(TF_Graph *graph, const TF_Operation *const *stops, int nstops,
                               const TF_Output *y, int ny, const TF_Output *x, int nx, const TF_Output *dx,
                               TF_Output *dy, TF_Status *status) {
  GradientRequest request = {.ys = y,
                             .xs = x,
                             .given = dx,
                             .num_ys = ny,
                             .num_xs = nx,
                             .allows_none = true,
                             .stops = stops,
                             .num_stops = nstops};
  report(status, add(graph, &request, dy));
}

void TFC_AddTangentsWithStops(TF_Graph *graph, const TF_Operation *const *stops, int nstops,
                              const TF_Output *y, int ny, const TF_Output *x, int nx,
                              const TF_Output *x_tangents, TF_Output *y_tangents, TF_Status *status) {
  GradientRequest request = {.ys = y,
                             .xs = x,
                             .given = x_tangents,
                             .num_ys = ny,
                             .num_xs = nx,
                             .is_forward = true,
                             .allows_none = true,
                             .stops = stops,
                             .num_stops = nstops};
  report(status, add(graph, &request, y_tangents));
}
