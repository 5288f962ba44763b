#include "runtime/session/partial_run.h"

#include "base/float_mode.h"
#include "runtime/execution/dataflow.h"
#include "runtime/execution/program.h"

struct PartialRun {
  RefCount refs;
  Arena arena;
  const char *handle;
  Request request;
  Program *owner;
  Plan *plan;
  Activation *activation;
  Run run;
  Flow *flow;

  Mutex mutex;    // Held for a whole step.
  bool *is_used;  // For each feed, and then each fetch.
  int num_unused;
};

static Status *plan_for_any_shapes(PartialRun *partial, Runtime *runtime, const Subject *subject) {
  const Request *request = &subject->request;
  Tensor *accepted = ARENA_NEW(&partial->arena, Tensor, request->num_feeds);
  TRY_ALLOC(accepted);
  for (int i = 0; i < request->num_feeds; i++)
    accepted[i] = (Tensor){dtype_base(port_type(request->feeds[i])), .shape = UNKNOWN_SHAPE};
  TRY(program_new(runtime, subject, &partial->owner));
  return program_compile(partial->owner, &(CompileJob){.accepted = accepted}, &partial->plan);
}

Status *partial_run_new(Runtime *runtime, Graph *graph, const Request *request, PartialRun **partial) {
  static atomic_ullong made_so_far;
  SCOPED(partial_run_release_scoped) PartialRun *made = NEW(PartialRun);
  TRY_ALLOC(made);
  *made = (PartialRun){1, .request = *request, .num_unused = request->num_feeds + request->num_fetches};
  TRY(request_keep(&made->request, &made->arena));
  TRY_ALLOC(made->handle = arena_format(&made->arena, "partial;%llu", made_so_far++));
  TRY_ALLOC(made->is_used = ARENA_NEW(&made->arena, bool, made->num_unused));
  Subject subject = {graph, made->request, .device = runtime->devices.devices[0], .is_partial = true};
  TRY(plan_for_any_shapes(made, runtime, &subject));
  TRY(activation_take(made->plan, &made->activation));
  KERNEL_FLOAT_MODE;
  TRY(run_begin(&made->run, runtime, 0, NULL));
  made->run.stop.deadline_ns = NO_DEADLINE;
  TRY(flow_new(&made->plan->main, made->activation, &made->run, &made->flow));
  *partial = TAKE(made);
  return OK;
}

PartialRun *partial_run_share(PartialRun *partial) {
  ref_acquire(&partial->refs);
  return partial;
}

void partial_run_release(PartialRun *partial) {
  if (!ref_release(&partial->refs)) return;
  flow_free(partial->flow);
  run_end(&partial->run);
  activation_free(partial->activation);
  plan_release_scoped(&partial->plan);
  program_release(partial->owner);
  arena_free(&partial->arena);
  mem_free(partial);
}

const char *partial_run_handle(const PartialRun *partial) { return partial->handle; }

// Finds the port among those that were set up, and marks it as used.
static Status *claim(Port port, const Port *known, bool *is_used, int count, const char *verb, int *place) {
  bool is_known = false;
  for (*place = 0; *place < count; ++*place) {
    if (known[*place].node != port.node || known[*place].index != port.index) continue;
    is_known = true;
    if (is_used[*place]) continue;
    is_used[*place] = true;
    return OK;
  }
  return fail(INVALID_ARGUMENT, is_known ? "%s:%d has already been %s" : "%s:%d was not set up to be %s",
              port.node->name, port.index, verb);
}

// `places` has an entry for each feed, and `wanted` for each fetch.
static Status *claim_all(PartialRun *partial, const Request *request, int *places, Slot *wanted) {
  const Request *whole = &partial->request;
  size_t total = (size_t)whole->num_feeds + (size_t)whole->num_fetches;
  SCOPED(mem_free_scoped) bool *is_used = mem_copy(partial->is_used, total);
  TRY_ALLOC(is_used);
  for (int i = 0; i < request->num_feeds; i++)
    TRY(claim(request->feeds[i], whole->feeds, is_used, whole->num_feeds, "fed", &places[i]));
  for (int i = 0; i < request->num_fetches; i++) {
    Port fetch = request->fetches[i];
    int place;
    bool can_reach;
    TRY(claim(fetch, whole->fetches, is_used + whole->num_feeds, whole->num_fetches, "fetched", &place));
    wanted[i] = partial->plan->main.yield->reads[place];
    TRY(flow_can_reach(partial->flow, is_used, wanted[i], &can_reach));
    REQUIRE(can_reach, "Fetch %s:%d can't be computed from the feeds that have been fed so far",
            fetch.node->name, fetch.index);
  }
  memcpy(partial->is_used, is_used, total);
  partial->num_unused -= request->num_feeds + request->num_fetches;
  return OK;
}

static Status *advance(PartialRun *partial, const Request *request, const Tensor *const *values,
                       const int *places, Slot *wanted, Tensor *results) {
  for (int i = 0; i < request->num_feeds; i++) {
    // The client may write to its tensor before a later call uses it.
    SCOPED(tensor_release) Tensor kept = {0};
    TRY(tensor_keep(&kept, values[i]));
    flow_give(partial->flow, places[i], &kept);
  }
  TRY(flow_advance(partial->flow, partial->num_unused ? wanted : NULL, request->num_fetches));
  for (int i = 0; i < request->num_fetches; i++)
    TRY(result_check(i, activation_slot(partial->activation, wanted[i])));
  for (int i = 0; i < request->num_fetches; i++) {
    tensor_share(&results[i], activation_slot(partial->activation, wanted[i]));
    buffer_mark(results[i].buffer, BUFFER_KEPT);
  }
  return OK;
}

Status *partial_run_step(PartialRun *partial, const Request *request, const Tensor *const *values,
                         Tensor *results, bool *is_over) {
  SCOPED(mem_free_scoped) int *places = NEW_ARRAY(int, request->num_feeds);
  SCOPED(mem_free_scoped) Slot *wanted = NEW_ARRAY(Slot, request->num_fetches);
  TRY_ALLOC(places && wanted);
  LOCK(&partial->mutex);
  TRY(claim_all(partial, request, places, wanted));
  KERNEL_FLOAT_MODE;
  Status *status = advance(partial, request, values, places, wanted, results);
  *is_over = status || !partial->num_unused;
  return status;
}
