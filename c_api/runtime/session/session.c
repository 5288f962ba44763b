#include "runtime/session/session.h"

#include "base/float_mode.h"
#include "graph/graph_def.h"
#include "runtime/execution/trace.h"
#include "runtime/session/partial_run.h"

enum { MAX_PROGRAMS = 512 };

typedef struct KeptProgram {
  Program *program;
  DType feed_types[];  // The key follows them.
} KeptProgram;

struct Session {
  Graph *graph;
  Runtime runtime;
  Session *next, **link;  // Among all sessions.

  Mutex mutex;  // Guards what follows. It may be taken while the graph's is held.
  Condition went_idle;
  int num_calls;
  Map programs;    // By request.
  uint64_t edits;  // The graph's, when those were made.
  Map partial_runs;
};

static Mutex sessions_mutex;
static Session *sessions;

Status *run_options_parse(Str bytes, RunOptions *options) {
  SCOPED(arena_free) Arena arena = {0};
  PbRunOptions proto = {0};
  TRY(status_prefix(PB_DECODE(RunOptions, bytes, &arena, &proto), "Unparseable RunOptions proto: "));
  *options = (RunOptions){proto.timeout_in_ms, proto.trace_level > 0, proto.output_partition_graphs};
  return OK;
}

Status *session_new(Graph *graph, const Config *config, Session **session) {
  SCOPED(session_free_scoped) Session *made = NEW(Session);
  TRY_ALLOC(made);
  made->graph = graph_share(graph);
  TRY(runtime_init(&made->runtime, config, graph->library));
  LOCK(&sessions_mutex);
  made->link = &sessions;
  made->next = sessions;
  if (sessions) sessions->link = &made->next;
  sessions = TAKE(made);
  *session = sessions;
  return OK;
}

void session_close(Session *session) {
  cancellation_fire(&session->runtime.closing, fail(CANCELLED, "Session has been closed."));
}

static void drop_programs(Session *session) {
  MAP_EACH (entry, &session->programs) {
    program_release(((KeptProgram *)entry->value)->program);
    mem_free(entry->value);
  }
  map_free(&session->programs);
}

static void unlist(Session *session) {
  LOCK(&sessions_mutex);
  if (!session->link) return;
  *session->link = session->next;
  if (session->next) session->next->link = session->link;
}

void session_free(Session *session) {
  if (!session) return;
  unlist(session);
  session_close(session);
  mutex_lock(&session->mutex);
  while (session->num_calls) condition_wait(&session->went_idle, &session->mutex, NO_DEADLINE);
  mutex_unlock(&session->mutex);
  MAP_EACH (entry, &session->partial_runs) partial_run_release(entry->value);
  map_free(&session->partial_runs);
  drop_programs(session);
  runtime_free(&session->runtime);
  graph_release(session->graph);
  mem_free(session);
}

void sessions_reset(const char *const *containers, int count) {
  LOCK(&sessions_mutex);
  for (Session *session = sessions; session; session = session->next) {
    const DeviceSet *devices = &session->runtime.devices;
    for (int d = 0; d < devices->count; d++)
      for (int i = 0; i < MAX(count, 1); i++)
        device_drop_resources(devices->devices[d], count ? containers[i] : "localhost");
    session_close(session);
  }
}

Graph *session_graph(const Session *session) { return session->graph; }
Runtime *session_runtime(Session *session) { return &session->runtime; }

static Session *enter(Session *session) {
  LOCK(&session->mutex);
  session->num_calls++;
  return session;
}

static void leave(Session *session) {
  LOCK(&session->mutex);
  if (!--session->num_calls) condition_broadcast(&session->went_idle);
}
DEFINE_SCOPED(Session, leave)

// Keeps the session from being freed until the end of the scope.
#define ENTER(session)                                                            \
  SCOPED(leave_scoped) __attribute__((unused)) Session *entered = enter(session); \
  TRY(status_copy((session)->runtime.closing.reason))

static Status *add_program(Session *session, const Request *request, Str key, Program **program) {
  TRY(request_check(session->graph, request));
  if (session->programs.count == MAX_PROGRAMS) drop_programs(session);
  SCOPED(mem_free_scoped)
  KeptProgram *kept = mem_alloc(sizeof *kept + (size_t)request->num_feeds * sizeof(DType) + key.size);
  TRY_ALLOC(kept && map_reserve(&session->programs, session->programs.count + 1));
  for (int i = 0; i < request->num_feeds; i++) kept->feed_types[i] = dtype_base(port_type(request->feeds[i]));
  key.data = memcpy(kept->feed_types + request->num_feeds, key.data, key.size);
  Subject subject = {session->graph, *request, .device = session->runtime.devices.devices[0]};
  TRY(program_new(&session->runtime, &subject, &kept->program));
  TRY_ALLOC(map_put(&session->programs, key, kept));
  *program = program_share(TAKE(kept)->program);
  return OK;
}

// Does without the graph's mutex, which another request may hold for as long as it takes to import.
static Program *share_ready_program(Session *session, Str key, const Tensor *const *values, int count) {
  LOCK(&session->mutex);
  const KeptProgram *kept = map_get(&session->programs, key);
  if (!kept || session->edits != session->graph->edits) return NULL;
  for (int i = 0; i < count; i++)
    if (values[i]->dtype != kept->feed_types[i]) return NULL;
  return program_share(kept->program);
}

static Status *find_program(Session *session, const Request *request, const Tensor *const *values,
                            Program **program) {
  SCOPED(builder_free) StrBuilder key = {0};
  request_key(request, &key);
  TRY_ALLOC(!key.failed);
  *program = share_ready_program(session, builder_str(&key), values, request->num_feeds);
  if (LIKELY(*program)) return OK;
  LOCK(&session->graph->mutex);
  LOCK(&session->mutex);
  if (session->edits != session->graph->edits) drop_programs(session);
  session->edits = session->graph->edits;
  const KeptProgram *kept = map_get(&session->programs, builder_str(&key));
  if (kept)
    *program = program_share(kept->program);
  else
    TRY(add_program(session, request, builder_str(&key), program));
  return request_check_values(request, values);
}

static Status *write_metadata(Session *session, const RunOptions *options, Trace *trace, StrBuilder *out) {
  SCOPED(builder_free) StrBuilder graph_def = {0};
  if (options->reports_graphs) {
    LOCK(&session->graph->mutex);
    TRY(graph_encode(session->graph, &graph_def));
  }
  Str graph = builder_str(&graph_def);
  PbRunMetadata metadata = {.step_stats = options->traces ? &trace->stats : NULL,
                            .partition_graphs = {&graph, options->reports_graphs}};
  PB_ENCODE(RunMetadata, &metadata, out);
  TRY_ALLOC(!out->failed);
  return OK;
}

Status *session_run(Session *session, const Request *request, const Tensor *const *values,
                    const RunOptions *options, Tensor *results, StrBuilder *metadata) {
  ENTER(session);
  SCOPED(program_release_scoped) Program *program = NULL;
  TRY(find_program(session, request, values, &program));
  SCOPED(trace_free) Trace trace = {0};
  SCOPED(run_end) Run run = {0};
  TRY(run_begin(&run, &session->runtime, options ? options->timeout_ms : 0, NULL));
  if (options && options->confinement) run.state.confinement = options->confinement;
  if (options && options->traces && metadata) run.trace = &trace;
  KERNEL_FLOAT_MODE;
  TRY(program_run(program, &run, values, results, NULL));
  Status *status = options && metadata ? write_metadata(session, options, &trace, metadata) : OK;
  for (int i = 0; status && i < request->num_fetches; i++) tensor_release(&results[i]);
  return status;
}

Status *session_list(Session *session, const Request *request, const Tensor *const *values,
                     StrBuilder *listing) {
  ENTER(session);
  SCOPED(program_release_scoped) Program *program = NULL;
  TRY(find_program(session, request, values, &program));
  return program_list(program, values, listing);
}

static Status *check_request(Graph *graph, const Request *request, const Tensor *const *values,
                             bool is_whole) {
  LOCK(&graph->mutex);
  if (is_whole) return request_check(graph, request);
  TRY(request_check_nodes(graph, request));
  return request_check_values(request, values);
}

Status *session_begin_partial(Session *session, const Request *request, char **handle) {
  ENTER(session);
  TRY(check_request(session->graph, request, NULL, true));
  SCOPED(partial_run_release_scoped) PartialRun *partial = NULL;
  TRY(partial_run_new(&session->runtime, session->graph, request, &partial));
  SCOPED(mem_free_scoped) char *copy = mem_strdup(partial_run_handle(partial));
  LOCK(&session->mutex);
  TRY_ALLOC(copy && map_put(&session->partial_runs, str_of(partial_run_handle(partial)), partial));
  partial_run_share(partial);
  *handle = TAKE(copy);
  return OK;
}

static PartialRun *share_partial(Session *session, const char *handle) {
  LOCK(&session->mutex);
  PartialRun *partial = map_get(&session->partial_runs, str_of(handle));
  return partial ? partial_run_share(partial) : NULL;
}

Status *session_run_partial(Session *session, const char *handle, const Request *request,
                            const Tensor *const *values, Tensor *results) {
  ENTER(session);
  SCOPED(partial_run_release_scoped) PartialRun *partial = share_partial(session, handle);
  REQUIRE(partial, "Must run 'setup' before performing partial runs: '%s' is no run in progress", handle);
  TRY(check_request(session->graph, request, values, false));
  bool is_over = false;
  Status *status = partial_run_step(partial, request, values, results, &is_over);
  LOCK(&session->mutex);
  if (is_over && map_remove(&session->partial_runs, str_of(handle))) partial_run_release(partial);
  return status;
}
