// Making sessions, and running them.
#include "api/graph/session.h"

#include <stdio.h>

#include "api/graph/graph.h"
#include "autodiff/graph/split.h"
#include "ops/registry.h"

static Status *check_target(const TF_SessionOptions *options) {
  const char *target = options ? options->target : NULL;
  REQUIRE_OR(
      UNIMPLEMENTED, !target || !str_starts_with(str_of(target), "grpc://"),
      "A TF_Session cannot use the remote target '%s': use the eager API, with TFE_ContextSetServerDef",
      target);
  REQUIRE_OR(NOT_FOUND, !target, "No session factory registered for the target '%s'", target);
  return OK;
}

Status *session_from_options(Graph *graph, const TF_SessionOptions *options, Session **session) {
  REQUIRE_GIVEN(graph);
  TRY(check_target(options));
  TRY(install_builtin_kernels());
  SCOPED(session_free_scoped) Session *made = NULL;
  TRY(session_new(graph, options ? &options->config : &(Config){0}, &made));
  session_runtime(made)->write_gradient = symbolic_gradient;
  if (options) TRY(confinement_copy(&session_runtime(made)->confinement, &options->confinement));
  *session = TAKE(made);
  return OK;
}

TF_Session *TF_NewSession(TF_Graph *graph, const TF_SessionOptions *opts, TF_Status *status) {
  Session *session = NULL;
  report(status, session_from_options(graph_of(graph), opts, &session));
  return (TF_Session *)session;
}

static bool is_given(const TF_Session *session, TF_Status *status) {
  return report(status, session ? OK : fail(INVALID_ARGUMENT, "session is NULL"));
}

void TF_CloseSession(TF_Session *session, TF_Status *status) {
  if (is_given(session, status)) session_close((Session *)session);
}

void TF_DeleteSession(TF_Session *session, TF_Status *status) {
  session_free((Session *)session);
  report(status, OK);
}

void TF_ExtendSession(TF_Session *session, TF_Status *status) { is_given(session, status); }

TF_DeviceList *TF_SessionListDevices(TF_Session *session, TF_Status *status) {
  TF_DeviceList *list = NULL;
  if (is_given(session, status))
    report(status, device_list_export(&session_runtime((Session *)session)->devices, &list));
  return list;
}

static Status *reset(const TF_SessionOptions *options, const char **containers, int count) {
  TRY(check_target(options));
  REQUIRE_ARRAY(containers, count);
  for (int i = 0; i < count; i++) REQUIRE_GIVEN(containers[i]);
  sessions_reset(containers, count);
  return OK;
}

void TF_Reset(const TF_SessionOptions *opt, const char **containers, int ncontainers, TF_Status *status) {
  report(status, reset(opt, containers, ncontainers));
}

static Status *check_arrays(const Session *session, const Request *request) {
  REQUIRE_GIVEN(session);
  const void *inputs = request->feeds, *outputs = request->fetches, *targets = request->targets;
  REQUIRE_ARRAY(inputs, request->num_feeds);
  REQUIRE_ARRAY(outputs, request->num_fetches);
  REQUIRE_ARRAY(targets, request->num_targets);
  return OK;
}

static Status *export_results(Tensor *results, int count, TF_Tensor **exported) {
  Status *status = OK;
  for (int i = 0; i < count; i++) {
    if (!status) status = tensor_export(&results[i], &exported[i]);
    tensor_release(&results[i]);
  }
  return status;
}

static Status *unwrap_values(TF_Tensor *const *given, int count, const Tensor **values) {
  for (int i = 0; i < count; i++) {
    REQUIRE(given[i], "Input value %d is NULL", i);
    values[i] = &given[i]->tensor;
  }
  return OK;
}

static Status *run_and_export(Session *session, const ClientRun *run) {
  const Request *request = &run->request;
  TRY(check_arrays(session, request));
  REQUIRE_ARRAY(run->input_values, request->num_feeds);
  REQUIRE_ARRAY(run->output_values, request->num_fetches);
  REQUIRE(!run->metadata || !run->metadata->data, "Passing non-empty run_metadata is invalid.");
  RunOptions options = {0};
  if (run->options) TRY(run_options_parse(buffer_str(run->options), &options));

  size_t results_size = (size_t)request->num_fetches * sizeof(Tensor);
  SCOPED(mem_free_scoped)
  Tensor *results = mem_alloc(results_size + (size_t)request->num_feeds * sizeof(Tensor *));
  TRY_ALLOC(results);
  const Tensor **values = (const Tensor **)(results + request->num_fetches);
  TRY(unwrap_values(run->input_values, request->num_feeds, values));
  SCOPED(builder_free) StrBuilder metadata = {0};
  TRY(run->handle
          ? session_run_partial(session, run->handle, request, values, results)
          : session_run(session, request, values, &options, results, run->metadata ? &metadata : NULL));
  TRY(export_results(results, request->num_fetches, run->output_values));
  return run->metadata ? buffer_fill(run->metadata, &metadata) : OK;
}

void clear_outputs(TF_Tensor **outputs, int count) {
  for (int i = 0; outputs && i < count; i++) outputs[i] = NULL;
}

Status *client_run(Session *session, const ClientRun *run) {
  int count = run->request.num_fetches;
  clear_outputs(run->output_values, count);
  Status *status = run_and_export(session, run);
  for (int i = 0; status && run->output_values && i < count; i++)
    TF_DeleteTensor(TAKE(run->output_values[i]));
  return status;
}

Status *client_begin_partial(Session *session, const Request *request, const char **handle) {
  REQUIRE_GIVEN(handle);
  *handle = NULL;
  TRY(check_arrays(session, request));
  return session_begin_partial(session, request, (char **)handle);
}

static Request request_of(const TF_Output *inputs, int ninputs, const TF_Output *outputs, int noutputs,
                          const TF_Operation *const *targets, int ntargets) {
  return (Request){.feeds = (const Port *)inputs,
                   .fetches = (const Port *)outputs,
                   .targets = (Node *const *)targets,
                   .num_feeds = ninputs,
                   .num_fetches = noutputs,
                   .num_targets = ntargets};
}

void TF_SessionRun(TF_Session *session, const TF_Buffer *run_options, const TF_Output *inputs,
                   TF_Tensor *const *input_values, int ninputs, const TF_Output *outputs,
                   TF_Tensor **output_values, int noutputs, const TF_Operation *const *target_opers,
                   int ntargets, TF_Buffer *run_metadata, TF_Status *status) {
  ClientRun run = {.request = request_of(inputs, ninputs, outputs, noutputs, target_opers, ntargets),
                   .input_values = input_values,
                   .output_values = output_values,
                   .options = run_options,
                   .metadata = run_metadata};
  report(status, client_run((Session *)session, &run));
}

static Status *list_plan(Session *session, const Request *request, TF_Tensor *const *input_values,
                         TF_Buffer *text) {
  TRY(check_arrays(session, request));
  REQUIRE_ARRAY(input_values, request->num_feeds);
  REQUIRE_GIVEN(text);
  SCOPED(mem_free_scoped) const Tensor **values = NEW_ARRAY(const Tensor *, request->num_feeds);
  TRY_ALLOC(values);
  TRY(unwrap_values(input_values, request->num_feeds, values));
  SCOPED(builder_free) StrBuilder listing = {0};
  TRY(session_list(session, request, values, &listing));
  return buffer_fill(text, &listing);
}

void TFC_SessionListPlan(TF_Session *session, const TF_Output *inputs, TF_Tensor *const *input_values,
                         int ninputs, const TF_Output *outputs, int noutputs, TF_Buffer *text,
                         TF_Status *status) {
  Request request = request_of(inputs, ninputs, outputs, noutputs, NULL, 0);
  report(status, list_plan((Session *)session, &request, input_values, text));
}

void TF_SessionPRunSetup(TF_Session *session, const TF_Output *inputs, int ninputs, const TF_Output *outputs,
                         int noutputs, const TF_Operation *const *target_opers, int ntargets,
                         const char **handle, TF_Status *status) {
  Request request = request_of(inputs, ninputs, outputs, noutputs, target_opers, ntargets);
  report(status, client_begin_partial((Session *)session, &request, handle));
}

void TF_SessionPRun(TF_Session *session, const char *handle, const TF_Output *inputs,
                    TF_Tensor *const *input_values, int ninputs, const TF_Output *outputs,
                    TF_Tensor **output_values, int noutputs, const TF_Operation *const *target_opers,
                    int ntargets, TF_Status *status) {
  ClientRun run = {.request = request_of(inputs, ninputs, outputs, noutputs, target_opers, ntargets),
                   .input_values = input_values,
                   .output_values = output_values,
                   .handle = handle ? handle : ""};
  report(status, client_run((Session *)session, &run));
}

void TF_DeletePRunHandle(const char *handle) { mem_free((char *)handle); }

static Status *find_numbered(TF_Session *session, const char *prefix, int id, Node **node) {
  REQUIRE_GIVEN(session);
  char name[64];
  (void)snprintf(name, sizeof name, "%s%d", prefix, id);
  Graph *graph = session_graph((Session *)session);
  LOCK(&graph->mutex);
  *node = graph_find(graph, str_of(name));
  REQUIRE_OR(INTERNAL, *node, "The graph has no node named '%s'", name);
  return OK;
}

void TF_EnqueueNamedTensor(TF_Session *session, int tensor_id, TF_Tensor *tensor, TF_Status *status) {
  Node *enqueue = NULL;
  Port feed = {0};
  if (report(status, find_numbered(session, "fifo_queue_enqueue_", tensor_id, &enqueue)) &&
      report(status, find_numbered(session, "arg_tensor_enqueue_", tensor_id, &feed.node)))
    report(status, client_run((Session *)session, &(ClientRun){{&feed, NULL, &enqueue, 1, 0, 1}, &tensor}));
}

TF_Tensor *TF_DequeueNamedTensor(TF_Session *session, int tensor_id, TF_Status *status) {
  Port fetch = {0};
  TF_Tensor *result = NULL;
  if (report(status, find_numbered(session, "fifo_queue_dequeue_", tensor_id, &fetch.node)))
    report(status, client_run((Session *)session,
                              &(ClientRun){{.fetches = &fetch, .num_fetches = 1}, NULL, &result}));
  return result;
}
