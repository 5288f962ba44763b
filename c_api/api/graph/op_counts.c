// Which ops a run reaches, through function calls too.
#include <stdlib.h>

#include "api/graph/graph.h"
#include "graph/function.h"
#include "ops/registry.h"
#include "stablehlo/stablehlo.h"

struct TFC_OpCounts {
  Arena arena;
  VEC(TFC_OpCount *) items;
};

typedef struct Call {
  Function *function;
  const Attrs *attrs;
} Call;

typedef struct Counter {
  TFC_OpCounts *counts;
  FunctionLibrary *library;
  const Port *feeds;
  int num_feeds;
  Map by_type, called;
  VEC(Call) calls;
} Counter;

static void counter_free(Counter *counter) {
  TFC_DeleteOpCounts(counter->counts);
  map_free(&counter->by_type);
  map_free(&counter->called);
  vec_free(&counter->calls);
}

void TFC_DeleteOpCounts(TFC_OpCounts *counts) {
  if (!counts) return;
  arena_free(&counts->arena);
  vec_free(&counts->items);
  mem_free(counts);
}

const TFC_OpCount *TFC_OpCountsItem(const TFC_OpCounts *counts, int index) {
  return counts && index >= 0 && (size_t)index < counts->items.count ? counts->items.items[index] : NULL;
}

static Status *note_call(Counter *counter, const char *name, const Attrs *attrs) {
  if (!*name || map_get(&counter->called, str_of(name))) return OK;
  Function *function = library_lend(counter->library, str_of(name));
  REQUIRE_OR(NOT_FOUND, function, "Function '%s' is called, but the graph does not define it", name);
  TRY_ALLOC(map_put(&counter->called, str_of(name), function) &&
            VEC_PUSH(&counter->calls, (Call){function, attrs}));
  return OK;
}

// NOT_FOUND if it has no kernel.
static Status *check_node(const Node *node, DeviceSpec *device) {
  REQUIRE(device_spec_parse(str_of(node->device), device), "Its device '%s' is malformed", node->device);
  const OpKernel *op;
  TRY(kernel_choose(node->op, &node->attrs, &op));
  TRY(status_recode(stablehlo_check(node), INVALID_ARGUMENT));
  return kernel_check_module(op, &node->attrs);
}

static bool is_local_cpu(const DeviceSpec *device) {
  bool is_cpu = !device->type.size || str_is(device->type, "CPU");
  bool is_local = !device->job.size || str_is(device->job, "localhost");
  return is_cpu && is_local && device->replica <= 0 && device->task <= 0 && device->index <= 0;
}

static Status *count_node(Counter *counter, const Node *node, const char *function) {
  if (node->function) return note_call(counter, node->op, &node->attrs);
  VEC_EACH (item, &node->attrs) {
    const Attr *attr = *item;
    for (int i = 0; attr->kind == ATTR_FUNC && attr->name[0] != '_' && i < attr->count; i++)
      TRY(note_call(counter, attr->functions[i].name, &attr->functions[i].attrs));
  }
  Arena *arena = &counter->counts->arena;
  TFC_OpCount *item = map_get(&counter->by_type, str_of(node->op));
  if (!item) {
    TRY_ALLOC(item = ARENA_NEW(arena, TFC_OpCount, 1));
    *item = (TFC_OpCount){.type = node->op, .has_kernel = true, .reason = "", .device = ""};
    TRY_ALLOC(map_put(&counter->by_type, str_of(node->op), item) && VEC_PUSH(&counter->counts->items, item));
  }
  DeviceSpec device = {0};
  SCOPED(status_free_scoped) Status *problem = check_node(node, &device);
  bool is_first_problem = item->has_kernel && problem;
  if (!item->count++ || is_first_problem)
    TRY_ALLOC((item->node = arena_strdup(arena, node->name)) &&
              (item->function = arena_strdup(arena, function)));
  if (is_first_problem) {
    item->has_kernel = false;
    TRY_ALLOC(item->reason = arena_strdup(arena, problem->code == NOT_FOUND ? "" : problem->message));
  }
  // In a function, placement is always soft.
  if (!*item->device && !*function && !is_local_cpu(&device))
    TRY_ALLOC(item->device = arena_strdup(arena, node->device));
  return OK;
}

static bool is_not_fed(void *context, const Node *node, Port source) {
  const Counter *counter = context;
  for (const Port *feed = counter->feeds; feed < counter->feeds + counter->num_feeds; feed++)
    if (feed->node == source.node && feed->index == MAX(source.index, 0)) return false;
  return true;
}

static Status *count_from(Counter *counter, Graph *graph, const Nodes *roots, const char *function) {
  SCOPED(vec_free) Nodes order = {0};
  TRY(graph_walk(graph, roots->items, roots->count, counter->num_feeds ? is_not_fed : NULL, counter, &order));
  VEC_EACH (node, &order) {
    if (!node_is(*node, "_Arg")) TRY(count_node(counter, *node, function));
  }
  return OK;
}

static Status *count_call(Counter *counter, Call call) {
  const FunctionBody *body;
  TRY(function_instantiate(call.function, counter->library, call.attrs, &body));
  SCOPED(vec_free) Nodes roots = {0};
  VEC_EACH (result, &body->results) TRY_ALLOC(VEC_PUSH(&roots, result->node));
  VEC_EACH (effect, &body->effects) TRY_ALLOC(VEC_PUSH(&roots, *effect));
  LOCK(&body->graph->mutex);
  return count_from(counter, body->graph, &roots, function_name(call.function));
}

static int compare_types(const void *a, const void *b) {
  return strcmp((*(TFC_OpCount *const *)a)->type, (*(TFC_OpCount *const *)b)->type);
}

static Status *count_ops(TF_Graph *graph, const Port *inputs, int ninputs, const Port *outputs, int noutputs,
                         Node *const *targets, int ntargets, TFC_OpCounts **counts) {
  LOCK_GRAPH(graph);
  REQUIRE_ARRAY(inputs, ninputs);
  REQUIRE_ARRAY(outputs, noutputs);
  REQUIRE_ARRAY(targets, ntargets);
  Graph *own = graph_of(graph);
  SCOPED(counter_free) Counter counter = {NEW(TFC_OpCounts), own->library, inputs, ninputs};
  SCOPED(vec_free) Nodes roots = {0};
  TRY_ALLOC(counter.counts);
  for (int i = 0; i < ninputs; i++) TRY(graph_check_port(own, inputs[i]));
  for (int i = 0; i < noutputs; i++) {
    TRY(graph_check_port(own, outputs[i]));
    if (!ninputs || is_not_fed(&counter, NULL, outputs[i])) TRY_ALLOC(VEC_PUSH(&roots, outputs[i].node));
  }
  for (int i = 0; i < ntargets; i++) {
    TRY(graph_check_node(own, targets[i]));
    TRY_ALLOC(VEC_PUSH(&roots, targets[i]));
  }
  TRY(count_from(&counter, own, noutputs || ntargets ? &roots : &own->nodes, ""));
  for (size_t i = 0; i < counter.calls.count; i++) TRY(count_call(&counter, counter.calls.items[i]));
  if (counter.by_type.count)
    qsort(counter.counts->items.items, counter.by_type.count, sizeof(TFC_OpCount *), compare_types);
  *counts = TAKE(counter.counts);
  return OK;
}

TFC_OpCounts *TFC_GraphCountOps(TF_Graph *graph, const TF_Output *inputs, int ninputs,
                                const TF_Output *outputs, int noutputs, const TF_Operation *const *targets,
                                int ntargets, TF_Status *status) {
  TFC_OpCounts *counts = NULL;
  report(status, count_ops(graph, (const Port *)inputs, ninputs, (const Port *)outputs, noutputs,
                           (Node *const *)targets, ntargets, &counts));
  return counts;
}
