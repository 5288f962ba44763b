// The leader's side of the coordination service.
#include "cluster/coordination/coordination.h"

enum { CHECK_MS = 100, NOTICE_TIMEOUT_MS = 1000 };
enum { STATE_DISCONNECTED = 2, STATE_CONNECTED, STATE_ERROR };

typedef struct Participant {
  const ClusterTask *task;
  PbCoordinatedTask name;
  int state;
  uint64_t incarnation;
  int64_t last_heard_ns;
  Status *error;
  bool is_recoverable, is_reported, is_announced;  // The last two are of its error.
  Str device_info;
} Participant;

// It is forgotten once every member has come and got its outcome.
typedef struct Barrier {
  Arena arena;  // Holds the key and the two arrays.
  const char *key;
  int64_t deadline_ns;
  bool *is_member, *has_arrived;  // By participant.
  int num_absent;                 // The members that have not arrived.
  int num_waiters;
  bool is_lasting;  // Start-up and shutdown have one each, which a restarted task passes again.
  Status *error;
} Barrier;

static void barrier_free(Barrier *barrier) {
  status_free(barrier->error);
  arena_free(&barrier->arena);
  mem_free(barrier);
}
DEFINE_SCOPED(Barrier, barrier_free)

struct Coordinator {
  Object object;
  Spec *spec;
  const PbCoordinationConfig *config;
  Network *network;
  uint64_t incarnation;
  Ticker ticker;
  Store store;

  Mutex mutex;  // Guards what follows.
  Condition changed;
  Arena arena;
  VEC(Participant) participants;
  Map barriers;
};

static void destroy_coordinator(Object *object) {
  Coordinator *c = (Coordinator *)object;
  store_free(&c->store);
  VEC_EACH (participant, &c->participants) status_free(participant->error);
  MAP_EACH (entry, &c->barriers) barrier_free(entry->value);
  vec_free(&c->participants);
  map_free(&c->barriers);
  arena_free(&c->arena);
  object_release(c->network);
  object_release(c->spec);
}

static bool is_over(void *context) {
  const Barrier *barrier = context;
  return barrier->error || !barrier->num_absent;
}

// With the mutex, as are most functions here. Each takes the error.
static void fail_barrier(Coordinator *c, Barrier *barrier, Status *error) {
  if (!is_over(barrier)) SWAP(barrier->error, error);
  status_free(error);
  condition_broadcast(&c->changed);
}

static Status *failed_member(const Participant *participant) {
  return fail(INTERNAL, "Barrier failed because %s is in error: %s", participant->task->name,
              participant->error->message);
}

static void set_error(Coordinator *c, Participant *participant, Status *error) {
  if (participant->state == STATE_ERROR) return status_free(error);
  participant->state = STATE_ERROR;
  participant->error = error;
  participant->is_announced = participant->is_recoverable;
  MAP_EACH (entry, &c->barriers)
    if (((Barrier *)entry->value)->is_member[participant - c->participants.items])
      fail_barrier(c, entry->value, failed_member(participant));
  condition_broadcast(&c->changed);
}

// Lets go of the mutex while it calls.
static void announce_error(Coordinator *c, Participant *failed, const Stop *outer) {
  failed->is_announced = true;
  SCOPED(status_free_scoped) Status *error = status_copy(failed->error);
  PbErrorToTask notice = {
      .error_code = (int32_t)error->code,
      .error_message = str_of(error->message),
      .origin = &(PbErrorOrigin){.is_reported_error = failed->is_reported, .source_task = &failed->name}};
  VEC_EACH (other, &c->participants) {
    if (other->state != STATE_CONNECTED) continue;
    mutex_unlock(&c->mutex);
    SCOPED(rpc_free)
    Rpc rpc = {c->network, other->task, &(Stop){NULL, deadline_after_ms(NOTICE_TIMEOUT_MS), outer}};
    status_free(RPC_TELL(&rpc, COORDINATION_SERVICE "ReportErrorToTask", ErrorToTask, &notice));
    mutex_lock(&c->mutex);
  }
}

static void check_on_tasks(void *context, const Stop *stop) {
  Coordinator *c = context;
  int64_t timeout_ms = c->config->heartbeat_timeout_in_ms > 0 ? c->config->heartbeat_timeout_in_ms
                                                              : DEFAULT_HEARTBEAT_TIMEOUT_MS;
  LOCK(&c->mutex);
  VEC_EACH (participant, &c->participants) {
    if (participant->state == STATE_CONNECTED &&
        (monotonic_ns() - participant->last_heard_ns) / 1000000 > timeout_ms)
      set_error(c, participant,
                fail(UNAVAILABLE, "Task %s heartbeat timeout: it has failed, or cannot be reached",
                     participant->task->name));
    if (participant->state == STATE_ERROR && !participant->is_announced) announce_error(c, participant, stop);
  }
}

static bool takes_part(const PbCoordinationConfig *config, const ClusterTask *task) {
  VEC_EACH (job, &config->coordinated_job_list)
    if (str_equal(job->name, task->job) && task->index < job->num_tasks) return true;
  return !config->coordinated_job_list.count;
}

Status *coordinator_new(Spec *spec, Network *network, Coordinator **coordinator) {
  static const ObjectType type = {"coordinator", sizeof(Coordinator), destroy_coordinator};
  SCOPED(object_release_scoped) Coordinator *c = object_new(&type);
  TRY_ALLOC(c);
  *c = (Coordinator){.object = {&type, 1},
                     .spec = object_share(spec),
                     .config = spec->experimental.coordination_config,
                     .network = object_share(network),
                     .incarnation = random_seed()};
  for (const ClusterTask *task = spec->tasks; task < spec->tasks + spec->count; task++) {
    Participant participant = {task, {.job_name = task->job, task->index}, STATE_DISCONNECTED};
    VEC_EACH (job, &c->config->recoverable_jobs) participant.is_recoverable |= str_equal(*job, task->job);
    if (takes_part(c->config, task)) TRY_ALLOC(VEC_PUSH(&c->participants, participant));
  }
  TRY(ticker_start(&c->ticker, CHECK_MS, check_on_tasks, c));
  *coordinator = TAKE(c);
  return OK;
}

void coordinator_stop(Coordinator *coordinator) { ticker_stop(&coordinator->ticker); }

static Status *find_participant(Coordinator *c, const PbCoordinatedTask *name, Participant **participant) {
  REQUIRE(name, "The request names no task");
  VEC_EACH (known, &c->participants) {
    if (known->name.task_id == name->task_id && str_equal(known->name.job_name, name->job_name)) {
      *participant = known;
      return OK;
    }
  }
  return fail(INVALID_ARGUMENT, "Unexpected task %d of job '%.*s'", name->task_id, STR_ARGS(name->job_name));
}

static Status *open_coordinator(Exchange *exchange, Coordinator **c) {
  *c = server_share(exchange->server, &exchange->server->coordinator);
  exchange->held = (Object *)*c;
  REQUIRE_OR(INTERNAL, *c, "Coordination service is not enabled.");
  return OK;
}

#define OPEN(c)                          \
  Coordinator *c;                        \
  TRY(open_coordinator(exchange, &(c))); \
  LOCK(&(c)->mutex)

static Status *reply_as_leader(const Coordinator *c, Str device_info, Exchange *exchange) {
  return REPLY(LeaderResponse,
               &(PbLeaderResponse){.leader_incarnation = c->incarnation, .device_info = device_info});
}

static void disconnect(Participant *participant) {
  participant->state = STATE_DISCONNECTED;
  status_free(TAKE(participant->error));
}

static Status *handle_register(Exchange *exchange) {
  READ_REQUEST(RegisterTaskRequest, request);
  OPEN(c);
  Participant *own;
  TRY(find_participant(c, request.source_task, &own));
  bool may_return = c->config->allow_new_incarnation_to_reconnect || own->is_recoverable;
  if (own->state != STATE_DISCONNECTED && own->incarnation != request.incarnation && !may_return)
    set_error(c, own,
              fail(ABORTED,
                   "%s unexpectedly tried to connect with a different incarnation. It has likely restarted.",
                   own->task->name));
  if (own->state == STATE_ERROR && !may_return) return status_recode(status_copy(own->error), ABORTED);
  disconnect(own);
  own->state = STATE_CONNECTED;
  own->incarnation = request.incarnation;
  own->last_heard_ns = monotonic_ns();
  return reply_as_leader(c, (Str){0}, exchange);
}

static Status *handle_heartbeat(Exchange *exchange) {
  READ_REQUEST(HeartbeatRequest, request);
  OPEN(c);
  Participant *own;
  TRY(find_participant(c, request.source_task, &own));
  TRY(status_copy(own->error));
  REQUIRE(own->state == STATE_CONNECTED, "Task %s must be registered before it sends heartbeats",
          own->task->name);
  REQUIRE_OR(ABORTED, own->incarnation == request.incarnation, "Task %s has restarted", own->task->name);
  own->last_heard_ns = monotonic_ns();
  return reply_as_leader(c, (Str){0}, exchange);
}

static Status *find_barrier(Coordinator *c, const PbBarrierRequest *request, Arena *arena,
                            Barrier **barrier) {
  const char *key = arena_format(arena, "%jd:%.*s", request->counter, STR_ARGS(request->barrier_id));
  TRY_ALLOC(key);
  *barrier = map_get(&c->barriers, str_of(key));
  if (*barrier) return OK;
  size_t count = c->participants.count;
  SCOPED(barrier_free_scoped) Barrier *made = NEW(Barrier);
  TRY_ALLOC(made);
  made->key = arena_strdup(&made->arena, key);
  made->deadline_ns = deadline_after_ms(request->timeout_in_ms);
  made->is_member = ARENA_NEW(&made->arena, bool, count);
  made->has_arrived = ARENA_NEW(&made->arena, bool, count);
  made->is_lasting = request->counter < 0;
  TRY_ALLOC(made->key && made->is_member && made->has_arrived);
  VEC_EACH (name, &request->tasks) {
    Participant *member;
    TRY(find_participant(c, name, &member));
    made->is_member[member - c->participants.items] = true;
  }
  for (size_t i = 0; i < count; i++) {
    if (!request->tasks.count) made->is_member[i] = true;
    if (made->is_member[i]) made->num_absent++;
  }
  for (size_t i = 0; i < count; i++)
    if (made->is_member[i] && c->participants.items[i].error)
      fail_barrier(c, made, failed_member(&c->participants.items[i]));
  TRY_ALLOC(map_put(&c->barriers, str_of(made->key), made));
  *barrier = TAKE(made);
  return OK;
}

static Status *await_outcome(Coordinator *c, Barrier *barrier, Str id, const Stop *outer) {
  Stop stop = {.deadline_ns = barrier->deadline_ns, .outer = outer};
  Status *status = stop_wait(&stop, &c->mutex, &c->changed, is_over, barrier);
  if (status && status->code != DEADLINE_EXCEEDED) return status;
  if (!succeeded(status))
    fail_barrier(c, barrier,
                 fail(DEADLINE_EXCEEDED, "Barrier timed out. Id: %.*s. %d tasks did not reach it.",
                      STR_ARGS(id), barrier->num_absent));
  return status_copy(barrier->error);
}

static Status *wait_at_barrier(Coordinator *c, const PbBarrierRequest *request, Exchange *exchange) {
  Participant *own;
  Barrier *barrier;
  TRY(find_participant(c, request->source_task, &own));
  TRY(find_barrier(c, request, &exchange->arena, &barrier));
  ptrdiff_t index = own - c->participants.items;
  REQUIRE(barrier->is_member[index], "%s does not take part in barrier %.*s", own->task->name,
          STR_ARGS(request->barrier_id));
  if (!barrier->has_arrived[index]) barrier->num_absent--;
  barrier->has_arrived[index] = true;
  condition_broadcast(&c->changed);
  barrier->num_waiters++;
  Status *status = await_outcome(c, barrier, request->barrier_id, exchange->stop);
  barrier->num_waiters--;
  if (!barrier->num_absent && !barrier->num_waiters && !barrier->is_lasting) {
    map_remove(&c->barriers, str_of(barrier->key));
    barrier_free(barrier);
  }
  return status;
}

static Status *handle_barrier(Exchange *exchange) {
  READ_REQUEST(BarrierRequest, request);
  OPEN(c);
  TRY(wait_at_barrier(c, &request, exchange));
  return REPLY(BarrierResponse, &(PbBarrierResponse){.counter = request.counter});
}

static Status *handle_cancel_barrier(Exchange *exchange) {
  READ_REQUEST(CancelBarrierRequest, request);
  OPEN(c);
  Barrier *barrier;
  TRY(find_barrier(c, &(PbBarrierRequest){.barrier_id = request.barrier_id, .counter = request.counter},
                   &exchange->arena, &barrier));
  REQUIRE_OR(FAILED_PRECONDITION, !is_over(barrier), "Barrier %.*s has been passed already",
             STR_ARGS(request.barrier_id));
  fail_barrier(c, barrier, fail(CANCELLED, "Barrier %.*s is cancelled", STR_ARGS(request.barrier_id)));
  return OK;
}

static Status *handle_wait_for_all(Exchange *exchange) {
  READ_REQUEST(WaitForAllTasksRequest, request);
  OPEN(c);
  Participant *own;
  TRY(find_participant(c, request.source_task, &own));
  TRY_ALLOC(own->device_info.data =
                arena_copy(&c->arena, request.device_info.data, request.device_info.size));
  own->device_info.size = request.device_info.size;
  int64_t timeout_ms = c->config->cluster_register_timeout_in_ms > 0
                           ? c->config->cluster_register_timeout_in_ms
                           : DEFAULT_REGISTER_TIMEOUT_MS;
  TRY(wait_at_barrier(c,
                      &(PbBarrierRequest){.barrier_id = str_of("WaitForAllTasks"),
                                          .timeout_in_ms = timeout_ms,
                                          .source_task = request.source_task,
                                          .counter = -1},
                      exchange));
  SCOPED(builder_free) StrBuilder all = {0};
  VEC_EACH (participant, &c->participants) builder_add(&all, participant->device_info);
  TRY_ALLOC(!all.failed);
  return reply_as_leader(c, builder_str(&all), exchange);
}

static Status *leave(Exchange *exchange, bool waits) {
  READ_REQUEST(TaskList, request);
  OPEN(c);
  Participant *own;
  TRY(find_participant(c, request.tasks.items, &own));
  int64_t timeout_ms = waits ? c->config->shutdown_barrier_timeout_in_ms : 0;
  if (timeout_ms > 0)
    TRY(wait_at_barrier(c,
                        &(PbBarrierRequest){.barrier_id = str_of("Shutdown"),
                                            .timeout_in_ms = timeout_ms,
                                            .source_task = request.tasks.items,
                                            .counter = -1},
                        exchange));
  if (!waits || own->state == STATE_CONNECTED) disconnect(own);
  return OK;
}

static Status *handle_shutdown(Exchange *exchange) { return leave(exchange, true); }
static Status *handle_reset(Exchange *exchange) { return leave(exchange, false); }

static Status *handle_report(Exchange *exchange) {
  READ_REQUEST(ErrorToService, request);
  OPEN(c);
  Participant *own;
  TRY(find_participant(c, request.origin, &own));
  REQUIRE_OR(FAILED_PRECONDITION, own->state == STATE_CONNECTED,
             "The task is not connected or already has an error.");
  own->is_reported = true;
  set_error(c, own, error_from_wire(request.error_code, request.error_message));
  announce_error(c, own, exchange->stop);
  return OK;
}

static Status *handle_task_states(Exchange *exchange) {
  READ_REQUEST(TaskList, request);
  OPEN(c);
  PbTaskStates reply = {0};
  VEC_EACH (name, &request.tasks) {
    Participant *known;
    TRY(find_participant(c, name, &known));
    PbTaskState *state = PB_ADD(&reply.states, &exchange->arena);
    TRY_ALLOC(state);
    *state = (PbTaskState){.task = name, .state = known->state, .incarnation = known->incarnation};
    if (!known->error) continue;
    state->error_code = (int32_t)known->error->code;
    state->error_message = str_of(known->error->message);
    TRY_ALLOC(state->origin =
                  arena_copy(&exchange->arena,
                             &(PbErrorOrigin){.is_reported_error = known->is_reported, .source_task = name},
                             sizeof(PbErrorOrigin)));
  }
  return REPLY(TaskStates, &reply);
}

static const Status *first_error(const Coordinator *c) {
  VEC_EACH (participant, &c->participants)
    if (participant->error && !participant->is_recoverable) return participant->error;
  return NULL;
}

static bool has_error(void *c) { return first_error(c); }

static Status *handle_poll(Exchange *exchange) {
  OPEN(c);
  TRY(stop_wait(exchange->stop, &c->mutex, &c->changed, has_error, c));
  return status_copy(first_error(c));
}

static Status *serve_store(Exchange *exchange, const char *verb) {
  Coordinator *c;
  TRY(open_coordinator(exchange, &c));
  return store_serve(&c->store, verb, exchange);
}

static Status *handle_insert(Exchange *exchange) { return serve_store(exchange, "Insert"); }
static Status *handle_get(Exchange *exchange) { return serve_store(exchange, "Get"); }
static Status *handle_try_get(Exchange *exchange) { return serve_store(exchange, "TryGet"); }
static Status *handle_increment(Exchange *exchange) { return serve_store(exchange, "Increment"); }
static Status *handle_list(Exchange *exchange) { return serve_store(exchange, "List"); }
static Status *handle_delete(Exchange *exchange) { return serve_store(exchange, "Delete"); }

const Method coordinator_methods[] = {{COORDINATION_SERVICE "Heartbeat", handle_heartbeat},
                                      {COORDINATION_SERVICE "RegisterTask", handle_register},
                                      {COORDINATION_SERVICE "WaitForAllTasks", handle_wait_for_all},
                                      {COORDINATION_SERVICE "ShutdownTask", handle_shutdown},
                                      {COORDINATION_SERVICE "ResetTask", handle_reset},
                                      {COORDINATION_SERVICE "ReportErrorToService", handle_report},
                                      {COORDINATION_SERVICE "GetTaskState", handle_task_states},
                                      {COORDINATION_SERVICE "PollForError", handle_poll},
                                      {COORDINATION_SERVICE "Barrier", handle_barrier},
                                      {COORDINATION_SERVICE "CancelBarrier", handle_cancel_barrier},
                                      {COORDINATION_SERVICE "InsertKeyValue", handle_insert},
                                      {COORDINATION_SERVICE "GetKeyValue", handle_get},
                                      {COORDINATION_SERVICE "TryGetKeyValue", handle_try_get},
                                      {COORDINATION_SERVICE "IncrementKeyValue", handle_increment},
                                      {COORDINATION_SERVICE "GetKeyValueDir", handle_list},
                                      {COORDINATION_SERVICE "DeleteKeyValue", handle_delete},
                                      {0}};
