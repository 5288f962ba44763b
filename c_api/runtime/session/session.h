// Sessions: the state of a graph, and the plans for running it. Any number of threads may run one at once.
#pragma once

#include "graph/request.h"
#include "runtime/runtime.h"

typedef struct Session Session;

// All zeros is the default.
typedef struct RunOptions {
  int64_t timeout_ms;
  bool traces, reports_graphs;
  const Confinement *confinement;  // In place of the session's, unless it is NULL.
} RunOptions;

MUST_USE Status *run_options_parse(Str bytes, RunOptions *options);

// Holds a reference to the graph.
MUST_USE Status *session_new(Graph *graph, const Config *config, Session **session);
// Stops the runs in progress, and refuses later ones.
void session_close(Session *session);
// Closes it, and waits for its runs to end. Accepts NULL.
void session_free(Session *session);
DEFINE_SCOPED(Session, session_free)
// Closes every session, after dropping the resources in these containers (with none, the default one).
void sessions_reset(const char *const *containers, int count);

Graph *session_graph(const Session *session);
Runtime *session_runtime(Session *session);

// Call it without the graph's mutex. `results` has room for the fetches, and holds nothing on failure.
// `options` may be NULL; so may `metadata`, to which a RunMetadata is appended.
MUST_USE Status *session_run(Session *session, const Request *request, const Tensor *const *values,
                             const RunOptions *options, Tensor *results, StrBuilder *metadata);

// Appends the IR that such a request is compiled to. Nothing runs.
MUST_USE Status *session_list(Session *session, const Request *request, const Tensor *const *values,
                              StrBuilder *listing);

// A run in several calls, each of which gives some of the feeds and takes some of the fetches.
MUST_USE Status *session_begin_partial(Session *session, const Request *request, char **handle);
MUST_USE Status *session_run_partial(Session *session, const char *handle, const Request *request,
                                     const Tensor *const *values, Tensor *results);
