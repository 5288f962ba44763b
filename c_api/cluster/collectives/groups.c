// Forms the groups and instances of collectives, through their leader.
#include "cluster/collectives/groups.h"

#include <stdlib.h>

#include "core/tensor/tensor_proto.h"

enum { MAX_GROUP_SIZE = 1 << 16, NO_SOURCE = -1 };

typedef struct Instance {
  MeetingKey key;
  int kind, source_rank;
  DType dtype;
  Shape shape;
  bool *has_asked;  // By rank: the leader knows of that member.
} Instance;

static Str bytes_of_key(const void *key, size_t size) { return (Str){key, size}; }

static void destroy_groups(Object *object) {
  Groups *groups = (Groups *)object;
  mailbox_free(&groups->buffers);
  map_free(&groups->groups);
  map_free(&groups->instances);
  arena_free(&groups->arena);
  cancellation_reset(&groups->aborted);
  object_release(groups->network);
  object_release(groups->spec);
}

static const ObjectType groups_type = {"collective groups", sizeof(Groups), destroy_groups};

static void abort_groups(CollectiveTransport *transport, const Status *reason) {
  static const char prefix[] = "Collective ops is aborted by: ";
  Status *copy = status_copy(reason);
  cancellation_fire(&((Groups *)transport)->aborted,
                    str_starts_with(str_of(reason->message), prefix) ? copy : status_prefix(copy, prefix));
}

// With the mutex, as are the next few.
static Status *find_group(Groups *groups, int32_t key, int size, Group **group) {
  REQUIRE(size > 0 && size <= MAX_GROUP_SIZE, "A group cannot have %d members", size);
  *group = map_get(&groups->groups, bytes_of_key(&key, sizeof key));
  if (!*group) {
    Group made = {key, size, 0, ARENA_NEW(&groups->arena, Member, size)};
    TRY_ALLOC(made.members && (*group = arena_copy(&groups->arena, &made, sizeof made)));
    TRY_ALLOC(map_put(&groups->groups, bytes_of_key(&(*group)->key, sizeof key), *group));
  }
  REQUIRE_OR(INTERNAL, (*group)->size == size, "Collective group %d has size %d, but a member gives %d", key,
             (*group)->size, size);
  return OK;
}

static int rank_of_device(const Group *group, Str name) {
  for (int rank = 0; rank < group->count; rank++)
    if (str_is(name, group->members[rank].name)) return rank;
  return -1;
}

static bool is_complete(void *group) { return ((Group *)group)->count == ((Group *)group)->size; }

// Tasks go by their names as text, and a task's devices by number.
static int compare_members(const void *first, const void *second) {
  const Member *a = first, *b = second;
  int order = strcmp(a->task->name, b->task->name);
  if (!order) order = (int)strlen(a->name) - (int)strlen(b->name);
  return order ? order : strcmp(a->name, b->name);
}

static Status *add_member(Groups *groups, Group *group, const PbDeviceAttributes *device) {
  int rank = rank_of_device(group, device->name);
  REQUIRE_OR(FAILED_PRECONDITION, rank < 0 || group->members[rank].incarnation == device->incarnation,
             "Device %.*s has restarted since collective group %d was formed", STR_ARGS(device->name),
             group->key);
  if (rank >= 0) return OK;
  REQUIRE_OR(INTERNAL, !is_complete(group),
             "Collective group %d has all its %d members, and %.*s is not one of them", group->key,
             group->size, STR_ARGS(device->name));
  Member member = {arena_text(&groups->arena, device->name.data, device->name.size), device->incarnation};
  TRY_ALLOC(member.name);
  TRY(spec_require(groups->spec, device->name, &member.task));
  group->members[group->count++] = member;
  return OK;
}

static Status *probe_tasks(Groups *groups, const Stop *stop) {
  const Spec *spec = groups->spec;
  for (const ClusterTask *task = spec->tasks; task < spec->tasks + spec->count; task++)
    if (task != spec->self) TRY(network_probe(groups->network, task, stop));
  return OK;
}

// Waits for what only other tasks can bring about, and fails if one of them is frozen. The mutex is let go
// meanwhile.
static Status *await_peers(Groups *groups, const Stop *stop, bool (*ready)(void *context), void *context) {
  for (;;) {
    Stop period = {.deadline_ns = network_next_probe_ns(groups->network), .outer = stop};
    Status *status = stop_wait(&period, &groups->mutex, &groups->changed, ready, context);
    if (!status || status->code != DEADLINE_EXCEEDED || monotonic_ns() < period.deadline_ns) return status;
    status_free(status);
    mutex_unlock(&groups->mutex);
    status = stop_check(stop);
    if (!status) status = probe_tasks(groups, stop);
    mutex_lock(&groups->mutex);
    if (status && !ready(context)) return status;
    status_free(status);
  }
}

static Status *lead_group(Groups *groups, const PbCompleteGroupRequest *request, const Stop *stop,
                          Group **group) {
  REQUIRE_OR(INTERNAL, request->device, "CompleteGroupRequest device_attributes is not set");
  LOCK(&groups->mutex);
  TRY(find_group(groups, request->group_key, request->group_size, group));
  bool was_complete = is_complete(*group);
  TRY(add_member(groups, *group, request->device));
  if (!was_complete && is_complete(*group)) {
    qsort((*group)->members, (size_t)(*group)->size, sizeof(Member), compare_members);
    condition_broadcast(&groups->changed);
  }
  return await_peers(groups, stop, is_complete, *group);
}

static Status *adopt_group(Groups *groups, Group *group, const PbCompleteGroupResponse *reply) {
  REQUIRE_OR(INTERNAL, reply->devices.count == (size_t)group->size,
             "The leader lists %zu members of a group of %d", reply->devices.count, group->size);
  LOCK(&groups->mutex);
  VEC_EACH (device, &reply->devices) TRY(add_member(groups, group, device));
  REQUIRE_OR(INTERNAL, is_complete(group), "The leader lists a member of group %d twice", group->key);
  return OK;
}

static Status *known_group(Groups *groups, const Collective *collective, Group **group, bool *is_known) {
  LOCK(&groups->mutex);
  TRY(find_group(groups, collective->key.group, collective->size, group));
  *is_known = is_complete(*group) && rank_of_device(*group, str_of(collective->device->name->text)) >= 0;
  return OK;
}

static Status *complete_group(Groups *groups, const Collective *collective, const Stop *stop, Group **group) {
  bool is_known;
  TRY(known_group(groups, collective, group, &is_known));
  if (is_known) return OK;
  PbDeviceAttributes device = device_attributes(collective->device);
  PbCompleteGroupRequest request = {.group_key = collective->key.group,
                                    .group_size = collective->size,
                                    .device_type = device.device_type,
                                    .collective_type = (int32_t)collective->kind,
                                    .device = &device};
  if (groups->leader == groups->spec->self) return lead_group(groups, &request, stop, group);
  SCOPED(rpc_free)
  Rpc rpc = {.network = groups->network, .task = groups->leader, .stop = stop, .awaits_start = true};
  PbCompleteGroupResponse reply = {0};
  TRY(RPC_ASK(&rpc, WORKER_SERVICE "CompleteGroup", CompleteGroupRequest, &request, CompleteGroupResponse,
              &reply));
  return adopt_group(groups, *group, &reply);
}

// Checks a member's view against those before it. With the mutex.
static Status *find_instance(Groups *groups, const Group *group, const Instance *wanted,
                             Instance **instance) {
  *instance = map_get(&groups->instances, bytes_of_key(&wanted->key, sizeof wanted->key));
  if (!*instance) {
    TRY_ALLOC(*instance = arena_copy(&groups->arena, wanted, sizeof *wanted));
    TRY_ALLOC((*instance)->has_asked = ARENA_NEW(&groups->arena, bool, group->size));
    TRY_ALLOC(map_put(&groups->instances, bytes_of_key(&(*instance)->key, sizeof wanted->key), *instance));
  }
  const Instance *known = *instance;
  REQUIRE_OR(INTERNAL, known->kind == wanted->kind && known->dtype == wanted->dtype,
             "Collective instance %d is in use for another kind of op or type", known->key.instance);
  REQUIRE(shape_equal(&known->shape, &wanted->shape),
          "Shape mismatch in the collective instance %d: %s was expected, but a member has %s",
          known->key.instance, SHAPE_TEXT(&known->shape), SHAPE_TEXT(&wanted->shape));
  if (wanted->source_rank == NO_SOURCE) return OK;
  REQUIRE_OR(INTERNAL, known->source_rank == NO_SOURCE || known->source_rank == wanted->source_rank,
             "Instance %d already has source %d, but %d claims to be it", known->key.instance,
             known->source_rank, wanted->source_rank);
  (*instance)->source_rank = wanted->source_rank;
  condition_broadcast(&groups->changed);
  return OK;
}

static bool has_source(void *context) {
  const Instance *instance = context;
  return instance->kind != COLLECTIVE_BROADCAST || instance->source_rank != NO_SOURCE;
}

// `is_known` tells whether the leader need not hear of this member.
static Status *join_instance(Groups *groups, const Group *group, const Instance *wanted, int rank,
                             const Stop *stop, int *source_rank, bool *is_known) {
  LOCK(&groups->mutex);
  Instance *instance;
  TRY(find_instance(groups, group, wanted, &instance));
  *is_known = groups->leader == groups->spec->self || instance->has_asked[rank];
  instance->has_asked[rank] = true;
  if (*is_known) TRY(await_peers(groups, stop, has_source, instance));
  *source_rank = instance->source_rank;
  return OK;
}

static Status *complete_instance(MemberRun *run) {
  const Collective *collective = run->collective;
  Groups *groups = run->groups;
  bool is_source = collective->kind == COLLECTIVE_BROADCAST && collective->input, is_known;
  Instance wanted = {.key = collective->key,
                     .kind = (int)collective->kind,
                     .source_rank = is_source ? run->rank : NO_SOURCE,
                     .dtype = collective->output->dtype,
                     .shape = collective->output->shape};
  TRY(join_instance(groups, run->group, &wanted, run->rank, run->stop, &run->source_rank, &is_known));
  if (is_known) return OK;
  SCOPED(rpc_free) Rpc rpc = {groups->network, groups->leader, run->stop};
  const DeviceName *device = collective->device->name;
  PbCompleteInstanceRequest request = {.name = str_of("collective"),
                                       .type = wanted.kind,
                                       .data_type = (int32_t)wanted.dtype,
                                       .shape = shape_to_new_proto(&wanted.shape, &rpc.arena),
                                       .group_key = wanted.key.group,
                                       .group_size = collective->size,
                                       .instance_key = wanted.key.instance,
                                       .device_type = str_of(device->type),
                                       .device = str_of(device->text),
                                       .is_source = is_source};
  PbCompleteInstanceResponse reply = {0};
  TRY_ALLOC(request.shape);
  TRY(RPC_ASK(&rpc, WORKER_SERVICE "CompleteInstance", CompleteInstanceRequest, &request,
              CompleteInstanceResponse, &reply));
  if (wanted.kind != COLLECTIVE_BROADCAST) return OK;
  REQUIRE_OR(INTERNAL, reply.source_rank >= 0 && reply.source_rank < collective->size,
             "The leader names no source of the broadcast");
  wanted.source_rank = reply.source_rank;
  return join_instance(groups, run->group, &wanted, run->rank, run->stop, &run->source_rank, &is_known);
}

static Status *take_part(Groups *groups, const Collective *collective, const Stop *stop) {
  Group *group;
  TRY(stop_check(stop));
  REQUIRE(groups->leader, "The collective group leader %.*s is not in the cluster",
          STR_ARGS(groups->spec->experimental.collective_group_leader));
  TRY(complete_group(groups, collective, stop, &group));
  MemberRun run = {.groups = groups,
                   .group = group,
                   .collective = collective,
                   .rank = rank_of_device(group, str_of(collective->device->name->text)),
                   .stop = stop};
  REQUIRE_OR(INTERNAL, run.rank >= 0, "%s is not a member of collective group %d",
             collective->device->name->text, group->key);
  TRY(complete_instance(&run));
  return tensor_count(collective->output) ? member_run(&run) : OK;
}

static Status *run_collective(CollectiveTransport *transport, const Collective *collective,
                              const Stop *outer) {
  Groups *groups = (Groups *)transport;
  Status *status = take_part(groups, collective, &(Stop){&groups->aborted, NO_DEADLINE, outer});
  if (status) abort_groups(transport, status);
  return status;
}

Status *groups_new(Spec *spec, Network *network, Groups **groups) {
  Str leader = spec->experimental.collective_group_leader;
  TRY_ALLOC(*groups = object_new(&groups_type));
  (*groups)->transport.run = run_collective;
  (*groups)->transport.abort = abort_groups;
  (*groups)->spec = object_share(spec);
  (*groups)->network = object_share(network);
  (*groups)->leader = leader.size ? spec_find(spec, leader) : spec->self;
  return OK;
}

Status *groups_check_peer(Groups *groups, const ClusterTask *task, const Stop *stop) {
  if (task == groups->spec->self) return OK;
  SCOPED(rpc_free) Rpc rpc = {groups->network, task, stop};
  PbDeviceList list = {0};
  TRY(rpc_get_devices(&rpc, &list));
  LOCK(&groups->mutex);
  MAP_EACH (entry, &groups->groups) {
    const Group *group = entry->value;
    VEC_EACH (device, &list.devices) {
      int rank = rank_of_device(group, device->name);
      REQUIRE_OR(FAILED_PRECONDITION, rank < 0 || group->members[rank].incarnation == device->incarnation,
                 "%s has restarted since collective group %d was formed", task->name, group->key);
    }
  }
  return OK;
}

static Status *open_as_leader(Exchange *exchange, Groups **groups, Stop *stop) {
  *groups = server_share(exchange->server, &exchange->server->groups);
  exchange->held = &(*groups)->transport.object;
  *stop = (Stop){&(*groups)->aborted, NO_DEADLINE, exchange->stop};
  REQUIRE_OR(INTERNAL, (*groups)->leader == (*groups)->spec->self, "%s is not the collective group leader",
             (*groups)->spec->self->name);
  return stop_check(stop);
}

static Status *handle_complete_group(Exchange *exchange) {
  READ_REQUEST(CompleteGroupRequest, request);
  Groups *groups;
  Group *group;
  Stop stop;
  TRY(open_as_leader(exchange, &groups, &stop));
  TRY(lead_group(groups, &request, &stop, &group));
  PbCompleteGroupResponse reply = {
      .group_key = group->key, .group_size = group->size, .device_type = str_of("CPU")};
  PbDeviceAttributes *devices = PB_EXTEND(&reply.devices, group->size, &exchange->arena);
  TRY_ALLOC(devices);
  for (int rank = 0; rank < group->size; rank++) {
    const Member *member = &group->members[rank];
    devices[rank] = (PbDeviceAttributes){
        .name = str_of(member->name), .device_type = reply.device_type, .incarnation = member->incarnation};
    if (!rank || member->task != member[-1].task) reply.num_tasks++;
  }
  return REPLY(CompleteGroupResponse, &reply);
}

static const Group *find_complete_group(Groups *groups, int32_t key) {
  LOCK(&groups->mutex);
  Group *group = map_get(&groups->groups, bytes_of_key(&key, sizeof key));
  return group && is_complete(group) ? group : NULL;
}

static Status *handle_complete_instance(Exchange *exchange) {
  READ_REQUEST(CompleteInstanceRequest, request);
  Groups *groups;
  Stop stop;
  TRY(open_as_leader(exchange, &groups, &stop));
  const Group *group = find_complete_group(groups, request.group_key);
  int rank = group ? rank_of_device(group, request.device) : -1;
  REQUIRE_OR(FAILED_PRECONDITION, rank >= 0, "%.*s is in no group %d that this leader has formed",
             STR_ARGS(request.device), request.group_key);
  Instance wanted = {{request.group_key, request.instance_key},
                     request.type,
                     request.is_source ? rank : NO_SOURCE,
                     (DType)request.data_type};
  PbCompleteInstanceResponse reply = {.instance_key = request.instance_key};
  TRY(shape_from_proto(request.shape, &wanted.shape));
  TRY(join_instance(groups, group, &wanted, rank, &stop, &reply.source_rank, &(bool){0}));
  return REPLY(CompleteInstanceResponse, &reply);
}

static Status *handle_get_status(Exchange *exchange) {
  PbDeviceList reply = {0};
  TRY(list_devices(&exchange->server->host->runtime.devices, &exchange->arena, &reply.devices));
  return REPLY(DeviceList, &reply);
}

const Method collective_methods[] = {{WORKER_SERVICE "RecvBuf", handle_recv_buf},
                                     {WORKER_SERVICE "CompleteGroup", handle_complete_group},
                                     {WORKER_SERVICE "CompleteInstance", handle_complete_instance},
                                     {WORKER_SERVICE "GetStatus", handle_get_status},
                                     {0}};
