// TF_NewWhile and its two ends.
#include "graph/loop.h"
#include "api/graph/graph.h"
#include "graph/build.h"

// What the fields of a TF_WhileParams point into.
typedef struct PendingLoop {
  Graph *outer, *condition, *body;
  Port ports[];  // `ninputs` each of the condition's inputs, the body's inputs and outputs, and the first
                 // values.
} PendingLoop;

static void pending_loop_free(PendingLoop *loop) {
  graph_release(loop->outer);
  graph_release(loop->condition);
  graph_release(loop->body);
  mem_free(loop);
}
DEFINE_SCOPED(PendingLoop, pending_loop_free)

static PendingLoop *loop_of(const TF_WhileParams *params) {
  if (!params || !params->cond_inputs) return NULL;
  return (PendingLoop *)((char *)params->cond_inputs - offsetof(PendingLoop, ports));
}

static Status *add_placeholder(Graph *graph, const char *base, int index, Port like, Port *port) {
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_set_type(&attrs, "dtype", dtype_base(port_type(like))));
  const char *name = arena_format(&graph->arena, "%s%d", base, index);
  TRY_ALLOC(name);
  return graph_add_node(graph, &(NodeSpec){name, "Placeholder", NULL, &attrs}, &port->node);
}

static Status *begin(TF_Graph *graph, const TF_Output *inputs, int count, PendingLoop **result) {
  LOCK_GRAPH(graph);
  REQUIRE(inputs && count > 0, "TF_NewWhile() must be passed at least one input");
  for (int i = 0; i < count; i++) TRY(graph_check_port(graph_of(graph), port_of(inputs[i])));
  SCOPED(pending_loop_free_scoped)
  PendingLoop *loop = mem_zeroed(1, sizeof *loop + 4 * (size_t)count * sizeof(Port));
  TRY_ALLOC(loop);
  TRY(graph_new(&loop->condition));
  TRY(graph_new(&loop->body));
  for (int i = 0; i < count; i++) {
    Port first = loop->ports[3 * (size_t)count + i] = port_of(inputs[i]);
    TRY(add_placeholder(loop->condition, "cond_input", i, first, &loop->ports[i]));
    TRY(add_placeholder(loop->body, "body_input", i, first, &loop->ports[count + i]));
    loop->ports[2 * count + i].index = -1;
  }
  loop->outer = graph_share(graph_of(graph));
  *result = TAKE(loop);
  return OK;
}

TF_WhileParams TF_NewWhile(TF_Graph *g, TF_Output *inputs, int ninputs, TF_Status *status) {
  PendingLoop *loop = NULL;
  report(status, begin(g, inputs, ninputs, &loop));
  if (!loop) return (TF_WhileParams){0};
  TF_Output *ports = (TF_Output *)loop->ports;
  return (TF_WhileParams){.ninputs = ninputs,
                          .cond_graph = (TF_Graph *)loop->condition,
                          .cond_inputs = ports,
                          .cond_output = {NULL, -1},
                          .body_graph = (TF_Graph *)loop->body,
                          .body_inputs = ports + ninputs,
                          .body_outputs = ports + 2 * (size_t)ninputs};
}

static Status *finish(PendingLoop *loop, const TF_WhileParams *params, TF_Output *outputs) {
  REQUIRE(loop, "TF_WhileParams must be created by successful TF_NewWhile() call");
  REQUIRE_GIVEN(outputs);
  size_t count = (size_t)params->ninputs;
  REQUIRE(params->cond_output.oper, "TF_WhileParams `cond_output` field isn't set");
  for (size_t i = 0; i < count; i++)
    REQUIRE(params->body_outputs[i].oper, "TF_WhileParams `body_outputs[%zu]` field isn't set", i);
  REQUIRE(params->name, "TF_WhileParams `name` field is null");
  Port test = port_of(params->cond_output);
  LOCK(&loop->outer->mutex);
  LOCK(&loop->condition->mutex);
  LOCK(&loop->body->mutex);
  return graph_add_loop(loop->outer, params->name, loop->ports + 3 * count, params->ninputs,
                        &(LoopPart){loop->condition, loop->ports, &test},
                        &(LoopPart){loop->body, loop->ports + count, loop->ports + 2 * count},
                        (Port *)outputs);
}

void TF_FinishWhile(const TF_WhileParams *params, TF_Status *status, TF_Output *outputs) {
  report(status, finish(loop_of(params), params, outputs));
  TF_AbortWhile(params);
}

void TF_AbortWhile(const TF_WhileParams *params) {
  PendingLoop *loop = loop_of(params);
  if (loop) pending_loop_free(loop);
}
