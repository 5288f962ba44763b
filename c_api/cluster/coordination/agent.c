// A task's side of the coordination service. Any task's failure aborts the collectives of all.
#include "cluster/coordination/coordination.h"
#include "core/device/collectives.h"

enum { RETRY_MS = 50, SHUTDOWN_GRACE_MS = 1000 };

typedef struct BarrierCounter {
  int64_t count;
  char id[];
} BarrierCounter;

struct Agent {
  Object object;
  Spec *spec;
  const PbCoordinationConfig *config;
  Network *network;
  Context *context;
  const ClusterTask *leader;
  PbCoordinatedTask self;
  uint64_t incarnation, leader_incarnation;
  Ticker ticker;
  Cancellation failure;

  Mutex mutex;
  Arena arena;
  Map barriers;  // How often each has been used.
};

static void destroy_agent(Object *object) {
  Agent *agent = (Agent *)object;
  map_free(&agent->barriers);
  arena_free(&agent->arena);
  cancellation_reset(&agent->failure);
  context_release(agent->context);
  object_release(agent->network);
  object_release(agent->spec);
}

static void agent_fail(Agent *agent, Status *error) {
  collectives_abort(agent->context->runtime.collectives, status_copy(error));
  cancellation_fire(&agent->failure, error);
}

// Declares `rpc`, a call to the leader that ends with the context.
#define LEADER_RPC(agent, timeout_ms)                                              \
  Stop stop = {&(agent)->context->runtime.closing, deadline_after_ms(timeout_ms)}; \
  SCOPED(rpc_free) Rpc rpc = {(agent)->network, (agent)->leader, &stop}

static int64_t heartbeat_timeout_ms(const Agent *agent) {
  return agent->config->heartbeat_timeout_in_ms > 0 ? agent->config->heartbeat_timeout_in_ms
                                                    : DEFAULT_HEARTBEAT_TIMEOUT_MS;
}

static void send_heartbeat(void *context, const Stop *stopping) {
  Agent *agent = context;
  SCOPED(rpc_free)
  Rpc rpc = {agent->network, agent->leader,
             &(Stop){NULL, deadline_after_ms(heartbeat_timeout_ms(agent)), stopping}};
  PbLeaderResponse reply = {0};
  if (agent->failure.reason) return;
  Status *status =
      RPC_ASK(&rpc, COORDINATION_SERVICE "Heartbeat", HeartbeatRequest,
              &((PbHeartbeatRequest){.incarnation = agent->incarnation, .source_task = &agent->self}),
              LeaderResponse, &reply);
  if (!status && reply.leader_incarnation != agent->leader_incarnation)
    status = fail(ABORTED, "The coordination leader has restarted");
  if (status && succeeded(stop_check(stopping)))
    agent_fail(agent, status);
  else
    status_free(status);
}

// A leader answers INTERNAL between opening its port and beginning to lead.
static Status *register_task(Agent *agent, const Stop *stop) {
  for (;;) {
    SCOPED(rpc_free)
    Rpc rpc = {.network = agent->network, .task = agent->leader, .stop = stop, .awaits_start = true};
    PbLeaderResponse reply = {0};
    Status *status =
        RPC_ASK(&rpc, COORDINATION_SERVICE "RegisterTask", RegisterTaskRequest,
                &((PbRegisterTaskRequest){.incarnation = agent->incarnation, .source_task = &agent->self}),
                LeaderResponse, &reply);
    agent->leader_incarnation = reply.leader_incarnation;
    if (!status || status->code != INTERNAL) return status;
    status_free(status);
    TRY(sleep_ms(RETRY_MS, stop));
  }
}

static Status *wait_for_all(Agent *agent, const Stop *stop) {
  SCOPED(rpc_free) Rpc rpc = {agent->network, agent->leader, stop};
  const DeviceSet *devices = &agent->context->runtime.devices;
  PbAnyList info = {0};
  PbWaitForAllTasksRequest request = {.source_task = &agent->self};
  for (int i = 0; i < devices->count; i++) {
    PbDeviceAttributes device = device_attributes(devices->devices[i]);
    PbAny *any = PB_ADD(&info.value, &rpc.arena);
    TRY_ALLOC(any);
    any->type_url = str_of("type.googleapis.com/tensorflow.DeviceAttributes");
    TRY(PB_ENCODE_IN(DeviceAttributes, &device, &rpc.arena, &any->value));
  }
  TRY(PB_ENCODE_IN(AnyList, &info, &rpc.arena, &request.device_info));
  return RPC_TELL(&rpc, COORDINATION_SERVICE "WaitForAllTasks", WaitForAllTasksRequest, &request);
}

static Status *join_service(Server *server, Spec *spec, const Stop *outer) {
  static const ObjectType type = {"coordination agent", sizeof(Agent), destroy_agent};
  const PbCoordinationConfig *config = spec->experimental.coordination_config;
  const ClusterTask *leader;
  Coordinator *coordinator = NULL;
  TRY(status_prefix(spec_require(spec, config->service_leader, &leader),
                    "The coordination service needs a leader. "));
  SCOPED(object_release_scoped) Agent *agent = object_new(&type);
  TRY_ALLOC(agent);
  *agent = (Agent){.object = {&type, 1},
                   .spec = object_share(spec),
                   .config = config,
                   .network = object_share(server->network),
                   .context = context_share(server->host),
                   .leader = leader,
                   .self = {.job_name = spec->self->job, .task_id = spec->self->index},
                   .incarnation = random_seed()};
  if (leader == spec->self) TRY(coordinator_new(spec, server->network, &coordinator));
  mutex_lock(&server->mutex);
  server->coordinator = coordinator;
  server->agent = object_share(agent);
  mutex_unlock(&server->mutex);
  int64_t timeout_ms = config->cluster_register_timeout_in_ms > 0 ? config->cluster_register_timeout_in_ms
                                                                  : DEFAULT_REGISTER_TIMEOUT_MS;
  Stop stop = {NULL, deadline_after_ms(timeout_ms), outer};
  TRY(register_task(agent, &stop));
  TRY(ticker_start(&agent->ticker, heartbeat_timeout_ms(agent) / 3, send_heartbeat, agent));
  return wait_for_all(agent, &stop);
}

Status *coordination_start(Server *server, Spec *spec, const Stop *stop) {
  const PbCoordinationConfig *config = spec->experimental.coordination_config;
  SCOPED(object_release_scoped) Agent *running = server_share(server, &server->agent);
  if (running || !config || !config->service_type.size || config->force_disable) return OK;
  Status *status = join_service(server, spec, stop);
  if (status) coordination_stop(server);
  return status;
}

static void *take_field(Server *server, void *field) {
  LOCK(&server->mutex);
  return TAKE(*(void **)field);
}

void coordination_stop(Server *server) {
  SCOPED(object_release_scoped) Agent *agent = take_field(server, &server->agent);
  if (agent && agent->ticker.is_started && !agent->failure.reason &&
      !agent->config->agent_destruction_without_shutdown) {
    Stop stop = {
        NULL, deadline_after_ms(MAX(agent->config->shutdown_barrier_timeout_in_ms, 0) + SHUTDOWN_GRACE_MS)};
    SCOPED(rpc_free) Rpc rpc = {agent->network, agent->leader, &stop};
    status_free(RPC_TELL(&rpc, COORDINATION_SERVICE "ShutdownTask", TaskList,
                         &((PbTaskList){.tasks = {&agent->self, 1}})));
  }
  if (agent) ticker_stop(&agent->ticker);
  SCOPED(object_release_scoped) Coordinator *coordinator = take_field(server, &server->coordinator);
  if (coordinator) coordinator_stop(coordinator);
}

Status *agent_insert(Agent *agent, const char *key, const char *value) {
  LEADER_RPC(agent, 0);
  PbStringEntry entry = {.key = str_of(key), .has_key = true, .value = str_of(value), .has_value = true};
  return RPC_TELL(&rpc, COORDINATION_SERVICE "InsertKeyValue", KeyValue, &(PbKeyValue){.entry = &entry});
}

Status *agent_get(Agent *agent, const char *key, int64_t timeout_ms, StrBuilder *value) {
  LEADER_RPC(agent, timeout_ms);
  PbKeyValue reply = {0};
  TRY(RPC_ASK(&rpc, COORDINATION_SERVICE "GetKeyValue", KeyRequest, &(PbKeyRequest){.key = str_of(key)},
              KeyValue, &reply));
  if (reply.entry) builder_add(value, reply.entry->value);
  return OK;
}

Status *agent_delete(Agent *agent, const char *key) {
  LEADER_RPC(agent, 0);
  return RPC_TELL(&rpc, COORDINATION_SERVICE "DeleteKeyValue", KeyRequest,
                  &((PbKeyRequest){.key = str_of(key), .number = true}));
}

static Status *next_barrier_counter(Agent *agent, const char *id, int64_t *earlier) {
  LOCK(&agent->mutex);
  BarrierCounter *counter = map_get(&agent->barriers, str_of(id));
  if (!counter) {
    size_t size = strlen(id);
    TRY_ALLOC(counter = arena_alloc(&agent->arena, 1, sizeof *counter + size));
    TRY_ALLOC(map_put(&agent->barriers, (Str){memcpy(counter->id, id, size), size}, counter));
  }
  *earlier = counter->count++;
  return OK;
}

static Status *require_health(const Agent *agent) {
  const Status *failure = agent->failure.reason;
  REQUIRE_OR(FAILED_PRECONDITION, !failure, "The cluster is in error: %s", failure->message);
  return OK;
}

Status *agent_wait_at_barrier(Agent *agent, const char *id, int64_t timeout_ms) {
  PbBarrierRequest request = {.barrier_id = str_of(id),
                              .timeout_in_ms = timeout_ms > 0 ? timeout_ms : INT32_MAX,
                              .source_task = &agent->self};
  TRY(require_health(agent));
  TRY(next_barrier_counter(agent, id, &request.counter));
  // The leader keeps the barrier's own time. This is for a leader that has frozen.
  LEADER_RPC(agent, MIN(request.timeout_in_ms, INT32_MAX) + heartbeat_timeout_ms(agent));
  return RPC_TELL(&rpc, COORDINATION_SERVICE "Barrier", BarrierRequest, &request);
}

Status *agent_report(Agent *agent, Code code, const char *message) {
  TRY(require_health(agent));
  LEADER_RPC(agent, heartbeat_timeout_ms(agent));
  agent_fail(agent, error_from_wire((int32_t)code, str_of(message)));
  return RPC_TELL(
      &rpc, COORDINATION_SERVICE "ReportErrorToService", ErrorToService,
      &((PbErrorToService){
          .error_code = (int32_t)code, .error_message = str_of(message), .origin = &agent->self}));
}

Status *agent_task_states(Agent *agent, const PbTaskList *tasks, Status **errors) {
  LEADER_RPC(agent, heartbeat_timeout_ms(agent));
  PbTaskStates reply = {0};
  TRY(RPC_ASK(&rpc, COORDINATION_SERVICE "GetTaskState", TaskList, (PbTaskList *)tasks, TaskStates, &reply));
  REQUIRE_OR(INTERNAL, reply.states.count == tasks->tasks.count, "The leader gave the states of other tasks");
  for (size_t i = 0; i < reply.states.count; i++) {
    const PbTaskState *state = &reply.states.items[i];
    errors[i] = state->error_code ? error_from_wire(state->error_code, state->error_message) : OK;
  }
  return OK;
}

static Status *handle_error_notice(Exchange *exchange) {
  READ_REQUEST(ErrorToTask, request);
  SCOPED(object_release_scoped) Agent *agent = server_share(exchange->server, &exchange->server->agent);
  REQUIRE_OR(INTERNAL, agent, "This task has no coordination agent");
  const PbCoordinatedTask *source =
      request.origin && request.origin->source_task ? request.origin->source_task : &(PbCoordinatedTask){0};
  agent_fail(agent, status_prefix(error_from_wire(request.error_code, request.error_message),
                                  "Error reported from /job:%.*s/task:%d: ", STR_ARGS(source->job_name),
                                  source->task_id));
  return OK;
}

const Method agent_methods[] = {{COORDINATION_SERVICE "ReportErrorToTask", handle_error_notice}, {0}};
