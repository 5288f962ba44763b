// The older form of a session: a Session with a graph of its own, whose tensors go by name.
#include "api/graph/graph.h"
#include "api/graph/session.h"
#include "graph/graph_def.h"

static Status *new_session(const TF_SessionOptions *options, Session **session) {
  SCOPED(graph_release_scoped) Graph *graph = NULL;
  TRY(graph_new(&graph));
  return session_from_options(graph, options, session);
}

TF_DeprecatedSession *TF_NewDeprecatedSession(const TF_SessionOptions *options, TF_Status *status) {
  Session *session = NULL;
  report(status, new_session(options, &session));
  return (TF_DeprecatedSession *)session;
}

void TF_CloseDeprecatedSession(TF_DeprecatedSession *session, TF_Status *status) {
  TF_CloseSession((TF_Session *)session, status);
}

void TF_DeleteDeprecatedSession(TF_DeprecatedSession *session, TF_Status *status) {
  TF_DeleteSession((TF_Session *)session, status);
}

TF_DeviceList *TF_DeprecatedSessionListDevices(TF_DeprecatedSession *session, TF_Status *status) {
  return TF_SessionListDevices((TF_Session *)session, status);
}

static Status *extend(Session *session, const void *proto, size_t length) {
  REQUIRE_GIVEN(session);
  Str graph_def;
  TRY(client_bytes(proto, length, &graph_def));
  Graph *graph = session_graph(session);
  LOCK(&graph->mutex);
  ImportOptions options = {.extends_graph = true, .defers_shapes = true, .any_names = true};
  return graph_import(graph, graph_def, &options, NULL);
}

void TF_ExtendGraph(TF_DeprecatedSession *session, const void *proto, size_t proto_len, TF_Status *status) {
  report(status, extend((Session *)session, proto, proto_len));
}

typedef struct Names {
  const char **names;
  int count;
} Names;

static Status *find_ports(const Graph *graph, Names list, Arena *arena, const Port **ports) {
  REQUIRE_ARRAY(list.names, list.count);
  Port *found = ARENA_NEW(arena, Port, list.count);
  TRY_ALLOC(*ports = found);
  for (int i = 0; i < list.count; i++) {
    REQUIRE_GIVEN(list.names[i]);
    TRY(graph_find_port(graph, str_of(list.names[i]), &found[i]));
  }
  return OK;
}

static Status *resolve(Session *session, Names feeds, Names fetches, Names targets, Arena *arena,
                       Request *request) {
  REQUIRE_GIVEN(session);
  REQUIRE_ARRAY(targets.names, targets.count);
  Graph *graph = session_graph(session);
  LOCK(&graph->mutex);
  REQUIRE_OR(FAILED_PRECONDITION, graph->nodes.count, "The session has no graph: call TF_ExtendGraph first");
  Node **nodes = ARENA_NEW(arena, Node *, targets.count);
  TRY_ALLOC(nodes);
  *request = (Request){
      .targets = nodes, .num_feeds = feeds.count, .num_fetches = fetches.count, .num_targets = targets.count};
  for (int i = 0; i < targets.count; i++) {
    REQUIRE_GIVEN(targets.names[i]);
    nodes[i] = graph_find(graph, tensor_name_split(str_of(targets.names[i]), &(int){0}));
    REQUIRE_OR(NOT_FOUND, nodes[i], "Target node %s is not in the graph", targets.names[i]);
  }
  TRY(find_ports(graph, feeds, arena, &request->feeds));
  return find_ports(graph, fetches, arena, &request->fetches);
}

static Status *run_by_name(TF_DeprecatedSession *session, Names feeds, Names fetches, Names targets,
                           ClientRun run) {
  SCOPED(arena_free) Arena arena = {0};
  clear_outputs(run.output_values, fetches.count);
  TRY(resolve((Session *)session, feeds, fetches, targets, &arena, &run.request));
  return client_run((Session *)session, &run);
}

void TF_Run(TF_DeprecatedSession *session, const TF_Buffer *run_options, const char **input_names,
            TF_Tensor **inputs, int ninputs, const char **output_names, TF_Tensor **outputs, int noutputs,
            const char **target_oper_names, int ntargets, TF_Buffer *run_metadata, TF_Status *status) {
  report(status, run_by_name(session, (Names){input_names, ninputs}, (Names){output_names, noutputs},
                             (Names){target_oper_names, ntargets},
                             (ClientRun){.request = {0},
                                         .input_values = inputs,
                                         .output_values = outputs,
                                         .options = run_options,
                                         .metadata = run_metadata}));
}

void TF_PRunSetup(TF_DeprecatedSession *session, const char **input_names, int ninputs,
                  const char **output_names, int noutputs, const char **target_oper_names, int ntargets,
                  const char **handle, TF_Status *status) {
  SCOPED(arena_free) Arena arena = {0};
  Request request;
  if (handle) *handle = NULL;
  if (report(status,
             resolve((Session *)session, (Names){input_names, ninputs}, (Names){output_names, noutputs},
                     (Names){target_oper_names, ntargets}, &arena, &request)))
    report(status, client_begin_partial((Session *)session, &request, handle));
}

void TF_PRun(TF_DeprecatedSession *session, const char *handle, const char **input_names, TF_Tensor **inputs,
             int ninputs, const char **output_names, TF_Tensor **outputs, int noutputs,
             const char **target_oper_names, int ntargets, TF_Status *status) {
  report(status, run_by_name(session, (Names){input_names, ninputs}, (Names){output_names, noutputs},
                             (Names){target_oper_names, ntargets},
                             (ClientRun){.request = {0},
                                         .input_values = inputs,
                                         .output_values = outputs,
                                         .handle = handle ? handle : ""}));
}
