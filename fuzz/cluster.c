// Requests to a worker that is also the coordinator, given straight to its handlers. The transport is a
// stand-in that opens no socket, and through which no other task can be reached.
#include "autodiff/graph/split.h"
#include "cluster/coordination/coordination.h"
#include "fuzz.h"

enum { MAX_REQUESTS = 12, PATIENCE_MS = 5 };

#define EACH_METHOD(X)                         \
  X(CreateContext, CreateContextRequest)       \
  X(UpdateContext, UpdateContextRequest)       \
  X(KeepAlive, ContextRef)                     \
  X(CloseContext, ContextRef)                  \
  X(Enqueue, EnqueueRequest)                   \
  X(RunComponentFunction, RunComponentRequest) \
  X(RecvTensor, RecvTensorRequest)             \
  X(RecvBuf, RecvBufRequest)                   \
  X(CompleteGroup, CompleteGroupRequest)       \
  X(CompleteInstance, CompleteInstanceRequest) \
  X(GetStatus, ContextRef)                     \
  X(Heartbeat, HeartbeatRequest)               \
  X(RegisterTask, RegisterTaskRequest)         \
  X(WaitForAllTasks, WaitForAllTasksRequest)   \
  X(ShutdownTask, TaskList)                    \
  X(ResetTask, TaskList)                       \
  X(ReportErrorToService, ErrorToService)      \
  X(GetTaskState, TaskList)                    \
  X(PollForError, TaskList)                    \
  X(Barrier, BarrierRequest)                   \
  X(CancelBarrier, CancelBarrierRequest)       \
  X(InsertKeyValue, KeyValue)                  \
  X(GetKeyValue, KeyRequest)                   \
  X(TryGetKeyValue, KeyRequest)                \
  X(IncrementKeyValue, KeyRequest)             \
  X(GetKeyValueDir, KeyRequest) X(DeleteKeyValue, KeyRequest) X(ReportErrorToTask, ErrorToTask)

#define NUMBER(method, Request) METHOD_##method,
enum { NO_METHOD, EACH_METHOD(NUMBER) };
#define FIELD(method, Request) \
  {#method, pb_##Request, METHOD_##method, .kind = PB_LAZY, .label = PB_REPEATED},
static const PbField methods[] = {EACH_METHOD(FIELD)};

// An input has a field for each request, in the order in which they come.
const PbType *cluster_conversation(void) {
  static const PbType type = {"Conversation", 0, COUNT_OF(methods), methods};
  return &type;
}

static Status *unreachable(void) { return fail(UNAVAILABLE, "The fuzzer has no network"); }
static Status *channel_new(const char *address, const Tls *tls, RpcChannel **channel) {
  return unreachable();
}
static Status *listener_new(const char *address, const Tls *tls, RpcListener **listener, int *port) {
  return *port = 1, OK;
}
static void leave_listener(RpcListener *listener) {}
static const GrpcModule no_transport = {.channel_new = channel_new,
                                        .listener_new = listener_new,
                                        .listener_stop = leave_listener,
                                        .listener_free = leave_listener};

static void destroy_network(Object *object) {
  map_free(&((Network *)object)->channels);
  arena_free(&((Network *)object)->arena);
}
static const ObjectType network_type = {"network", sizeof(Network), destroy_network};

static Status *open_server(Server **server) {
  static const char text[] =
      "cluster { job { name: 'w' tasks { key: 0 value: 'first:1' } tasks { key: 1 value: 'second:1' } } }"
      "job_name: 'w' protocol: 'grpc' default_session_config { intra_op_parallelism_threads: 1"
      "  device_count { key: 'CPU' value: 2 } experimental { collective_group_leader: "
      "'/job:w/replica:0/task:0'"
      "  coordination_config { service_type: 'standalone' service_leader: '/job:w/replica:0/task:0' } } }";
  SCOPED(builder_free) StrBuilder server_def = {0};
  SCOPED(object_release_scoped) Spec *spec = NULL;
  SCOPED(object_release_scoped) Network *network = object_new(&network_type);
  TRY_ALLOC(network);
  network->grpc = &no_transport;
  TRY(pb_from_text(pb_ServerDef(), str_of(text), &server_def));
  TRY(spec_parse(builder_str(&server_def), &spec));
  TRY(server_new(spec, network, NULL, server));
  (*server)->host->runtime.write_gradient = symbolic_gradient;
  return coordinator_new(spec, network, &(*server)->coordinator);
}

static const Method *method_named(const char *name) {
  const Method *const services[] = {eager_methods, collective_methods, rendezvous_methods,
                                    coordinator_methods, agent_methods};
  for (size_t i = 0; i < COUNT_OF(services); i++)
    for (const Method *method = services[i]; method->name; method++)
      if (text_equal(strrchr(method->name, '/') + 1, name)) return method;
  expectation_failed(name, __FILE__, __LINE__);
}

static bool has_left(void *stop) { return monotonic_ns() > ((const Stop *)stop)->deadline_ns; }

void fuzz_cluster(Str input) {
  Server *server = NULL;
  EXPECT(unless_out_of_memory(open_server(&server)));
  WireField field;
  for (int count = 0; count < MAX_REQUESTS && wire_next(&input, &field); count++) {
    const PbField *known = pb_field(cluster_conversation(), field.number);
    if (!known || field.type != WIRE_BYTES) continue;
    Stop stop = {&server->stopping, deadline_after_ms(PATIENCE_MS)};
    // A server frees each request once it is answered.
    SCOPED(mem_free_scoped) char *request = mem_copy(field.bytes.data, field.bytes.size);
    if (!request) break;
    SCOPED(exchange_free) Exchange exchange = {server, &stop, {request, field.bytes.size}};
    stop_on_interrupt(has_left, &stop);
    status_free(method_named(known->name)->handle(&exchange));
    stop_on_interrupt(NULL, NULL);
  }
  TF_DeleteServer(server);
}
