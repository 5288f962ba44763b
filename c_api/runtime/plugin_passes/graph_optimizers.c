#include "runtime/plugin_passes/graph_optimizers.h"

#include "graph/graph_def.h"
#include "runtime/plugin_passes/registry.h"

enum { DEFAULT_MIN_NODES = 4, NODE_FIELD = 1 };

typedef struct Job {
  const Request *request;
  bool is_body;
  Arena arena;
  StrBuilder graph_def;
  size_t num_nodes;
  GraphItem item;
} Job;

static void job_free(Job *job) {
  arena_free(&job->arena);
  builder_free(&job->graph_def);
  vec_free(&job->item.feeds);
  vec_free(&job->item.fetches);
  vec_free(&job->item.targets);
}

void optimized_free(Optimized *optimized) {
  graph_release_scoped(&optimized->graph);
  optimized->graph = NULL;
  vec_free(&optimized->feeds);
  vec_free(&optimized->fetches);
  vec_free(&optimized->targets);
}

static const char *port_name(Job *job, Port port) {
  return arena_format(&job->arena, "%s:%d", port.node->name, port.index);
}

// A body's results are "_Retval" nodes, so that an optimizer may replace what computes them.
static Status *add_result_node(Job *job, Graph *graph, int index, const char **name) {
  Port result = job->request->fetches[index];
  TRY_ALLOC(*name = arena_format(&job->arena, "output_%d_RetVal", index));
  while (graph_find(graph, str_of(*name))) TRY_ALLOC(*name = arena_format(&job->arena, "%s_", *name));
  const char *source = result.index ? port_name(job, result) : result.node->name;
  TRY_ALLOC(source);
  PbAttrEntry attrs[] = {
      {.key = str_of("T"),
       .value = &(PbAttrValue){.type = (int32_t)dtype_base(port_type(result)), .has_type = true}},
      {.key = str_of("index"), .value = &(PbAttrValue){.i = index, .has_i = true}}};
  Str input = str_of(source), encoded[COUNT_OF(attrs)];
  for (size_t i = 0; i < COUNT_OF(attrs); i++)
    TRY(PB_ENCODE_IN(AttrEntry, &attrs[i], &job->arena, &encoded[i]));
  PbNodeDef node = {.name = str_of(*name),
                    .op = str_of("_Retval"),
                    .input = {&input, 1},
                    .attr = {encoded, COUNT_OF(attrs)}};
  size_t begun = wire_begin(&job->graph_def, NODE_FIELD);
  PB_ENCODE(NodeDef, &node, &job->graph_def);
  wire_end(&job->graph_def, begun);
  job->num_nodes++;
  return OK;
}

// Encodes the nodes that the request reaches.
static Status *describe(Job *job, Graph *graph, FunctionLibrary *library) {
  const Request *request = job->request;
  GraphItem *item = &job->item;
  SCOPED(vec_free) Nodes roots = {0}, order = {0};
  LOCK(&graph->mutex);
  for (int i = 0; i < request->num_feeds; i++) {
    const char *name = port_name(job, request->feeds[i]);
    TRY_ALLOC(name && VEC_PUSH(&item->feeds, name) && VEC_PUSH(&roots, request->feeds[i].node));
  }
  for (int i = 0; i < request->num_fetches; i++) TRY_ALLOC(VEC_PUSH(&roots, request->fetches[i].node));
  for (int i = 0; i < request->num_targets; i++)
    TRY_ALLOC(VEC_PUSH(&item->targets, request->targets[i]->name) && VEC_PUSH(&roots, request->targets[i]));
  TRY(graph_walk(graph, roots.items, roots.count, NULL, NULL, &order));
  job->num_nodes = job->is_body ? order.count : graph->nodes.count;
  TRY(graph_encode_part(graph, &order, library, &job->graph_def));
  for (int i = 0; i < request->num_fetches; i++) {
    const char *name = job->is_body ? NULL : port_name(job, request->fetches[i]);
    if (job->is_body) TRY(add_result_node(job, graph, i, &name));
    TRY_ALLOC(name && VEC_PUSH(&item->fetches, name));
  }
  TRY_ALLOC(!job->graph_def.failed);
  return OK;
}

Status *import_for_optimizer(Str graph_def, Graph **graph) {
  SCOPED(graph_release_scoped) Graph *made = NULL;
  TRY(graph_new(&made));
  ImportOptions options = {.allow_absent_colocation = true, .defers_shapes = true, .any_names = true};
  TRY(graph_import(made, graph_def, &options, NULL));
  *graph = TAKE(made);
  return OK;
}

static Status *find_counterpart(const Graph *graph, const char *name, bool is_result_node, Port old,
                                Ports *found) {
  Port port;
  if (is_result_node) {
    const Node *node = graph_find(graph, str_of(name));
    REQUIRE(node && node_is(node, "_Retval"), "The result '%s' is gone", name);
    port = node->inputs[0];
  } else {
    TRY(graph_find_port(graph, str_of(name), &port));
  }
  REQUIRE(dtype_base(port_type(port)) == dtype_base(port_type(old)), "'%s' has become %s, but was %s", name,
          dtype_name(port_type(port)), dtype_name(port_type(old)));
  TRY_ALLOC(VEC_PUSH(found, port));
  return OK;
}

static Status *read_back(const Job *job, Str graph_def, Optimized *result) {
  const GraphItem *item = &job->item;
  TRY(import_for_optimizer(graph_def, &result->graph));
  for (size_t i = 0; i < item->feeds.count; i++) {
    TRY(find_counterpart(result->graph, item->feeds.items[i], false, job->request->feeds[i], &result->feeds));
    REQUIRE(!job->is_body || node_is(VEC_LAST(&result->feeds).node, "_Arg"), "The argument '%s' is gone",
            item->feeds.items[i]);
  }
  for (size_t i = 0; i < item->fetches.count; i++)
    TRY(find_counterpart(result->graph, item->fetches.items[i], job->is_body, job->request->fetches[i],
                         &result->fetches));
  VEC_EACH (name, &item->targets) {
    Node *target = graph_find(result->graph, str_of(*name));
    REQUIRE(target, "The node '%s' is gone", *name);
    TRY_ALLOC(VEC_PUSH(&result->targets, target));
  }
  return OK;
}

// A failure changes nothing.
static Status *run_optimizer(Job *job, const Pass *pass, Optimized *optimized) {
  SCOPED(builder_free) StrBuilder graph_def = {0};
  SCOPED(optimized_free) Optimized result = {0};
  job->item.graph_def = builder_str(&job->graph_def);
  TRY(pass->optimize(pass, &job->item, &graph_def));
  if (str_equal(builder_str(&graph_def), job->item.graph_def)) return OK;
  TRY(status_prefix(read_back(job, builder_str(&graph_def), &result),
                    "A graph optimizer gave an invalid graph: "));
  SWAP(job->graph_def, graph_def);
  SWAP(*optimized, result);
  return OK;
}

Status *optimize_graph(Graph *graph, const Request *request, bool is_body, FunctionLibrary *library,
                       const Rewrites *settings, Optimized *optimized) {
  SCOPED(passes_free) Passes passes = {0};
  SCOPED(job_free) Job job = {request, is_body};
  if (!settings->no_optimizers) TRY(passes_list(&passes));
  int64_t min_nodes = settings->min_graph_nodes ? settings->min_graph_nodes : DEFAULT_MIN_NODES;
  VEC_EACH (pass, &passes) {
    if (!(*pass)->optimize) continue;
    if (!job.graph_def.size) TRY(describe(&job, graph, library));
    if ((int64_t)job.num_nodes < min_nodes) return OK;
    Status *status = run_optimizer(&job, *pass, optimized);
    // Cancellation is the caller's wish, and no fault of the optimizer.
    if (status && (settings->optimizers_must_succeed || status->code == CANCELLED))
      return optimized_free(optimized), status;
    status_free(status);
  }
  return OK;
}
