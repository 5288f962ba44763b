// Accepts calls, and gives each to the handler of its method.
#include "cluster/transport/server.h"

#include "cluster/collectives/groups.h"
#include "cluster/coordination/coordination.h"
#include "cluster/remote/remote_contexts.h"

enum { MAX_THREADS_SERVING = 1024, MAX_IDLE_THREADS = 4, RETRY_MS = 10 };

static void destroy_server(Object *object) {
  Server *server = (Server *)object;
  remote_contexts_free(server->contexts);
  mailbox_free(&server->tensors);
  void *parts[] = {server->agent, server->coordinator, server->groups, server->spec, server->network};
  for (size_t i = 0; i < COUNT_OF(parts); i++) object_release(parts[i]);
  if (server->owns_host) context_close(server->host);
  if (server->host) context_release(server->host);
  cancellation_reset(&server->stopping);
  mem_free(server->target);
}

static const ObjectType server_type = {"server", sizeof(Server), destroy_server};

void *server_share(Server *server, void *field) {
  LOCK(&server->mutex);
  return object_share(*(void **)field);
}

Status *server_configure(Server *server, Spec *spec) {
  SCOPED(object_release_scoped) Groups *groups = NULL;
  SCOPED(object_release_scoped) Spec *other = object_share(spec);
  TRY(groups_new(spec, server->network, &groups));
  LOCK(&server->mutex);
  SWAP(server->groups, groups);
  SWAP(server->spec, other);
  return OK;
}

// Whoever can reach a worker can run any op on it, so it listens only on the host that the cluster names.
static Status *bind_port(Server *server, const Spec *spec) {
  const char *address = spec->self->address, *colon = strrchr(address, ':');
  Str host = {address, (size_t)(colon - address)};
  SCOPED(builder_free) StrBuilder wanted = {0};
  SCOPED(builder_free) StrBuilder target = {0};
  builder_format(&wanted, spec->def.port ? "%.*s:%d" : "%.*s",
                 STR_ARGS(spec->def.port ? host : str_of(address)), spec->def.port);
  TRY_ALLOC(!wanted.failed);
  int port;
  TRY(server->network->grpc->listener_new(wanted.data, &server->network->tls, &server->listener, &port));
  builder_format(&target, "grpc://%.*s:%d", STR_ARGS(host), port);
  if (target.failed) {
    server_stop(server);
    return out_of_memory();
  }
  server->target = TAKE(target.data);
  return OK;
}

Status *server_new(Spec *spec, Network *network, Context *host, Server **server) {
  SCOPED(object_release_scoped) Server *made = object_new(&server_type);
  TRY_ALLOC(made && (made->contexts = remote_contexts_new()));
  made->network = object_share(network);
  if (host)
    made->host = context_share(host);
  else
    TRY(context_new(&spec->config, false, COPY_SILENTLY, &made->host));
  made->owns_host = !host;
  TRY(server_configure(made, spec));
  TRY(bind_port(made, spec));
  Status *status = device_set_rename(&made->host->runtime.devices, spec->self->name);
  if (status) {
    server_stop(made);
    return status;
  }
  *server = TAKE(made);
  return OK;
}

static const Method *find_method(Str name) {
  const Method *const services[] = {eager_methods, collective_methods, rendezvous_methods,
                                    coordinator_methods, agent_methods};
  for (size_t i = 0; i < COUNT_OF(services); i++)
    for (const Method *method = services[i]; method->name; method++)
      if (str_is(name, method->name)) return method;
  return NULL;
}

void exchange_free(Exchange *exchange) {
  message_free(exchange->body);
  builder_free(&exchange->reply);
  arena_free(&exchange->arena);
  object_release(exchange->held);
}

static void release_buffer(void *buffer) { buffer_release(buffer); }

static RpcMessage reply_of(const Exchange *exchange) {
  RpcMessage message = {builder_str(&exchange->reply)};
  const Tensor *body = exchange->body ? &exchange->body->tensor : NULL;
  if (!body) return message;
  ref_acquire(&body->buffer->refs);
  return (RpcMessage){message.head, {body->data, tensor_bytes(body)}, release_buffer, body->buffer};
}

typedef struct Caller {
  const GrpcModule *grpc;
  RpcCall *call;
} Caller;

static bool has_left(void *context) {
  const Caller *caller = context;
  return caller->grpc->is_cancelled(caller->call);
}

// Tells whether the call goes on. If not, it has been finished.
static bool answer_one(Server *server, Caller *caller, const Method *method) {
  const GrpcModule *grpc = caller->grpc;
  SCOPED(builder_free) StrBuilder request = {0};
  bool has_ended = false;
  SCOPED(status_free_scoped)
  Status *status = grpc->receive(caller->call, (CancelCheck){0}, &request, &has_ended);
  SCOPED(exchange_free)
  Exchange exchange = {server, &(Stop){&server->stopping, NO_DEADLINE}, builder_str(&request)};
  if (!status && has_ended && !method->is_stream) status = fail(INVALID_ARGUMENT, "The call has no request");
  if (!status && !has_ended) {
    stop_on_interrupt(has_left, caller);
    status = method->handle(&exchange);
    stop_on_interrupt(NULL, NULL);
  }
  if (!status && exchange.reply.failed) status = out_of_memory();
  if (status || has_ended) {
    grpc->finish(caller->call, NULL, status);
    return false;
  }
  RpcMessage reply = reply_of(&exchange);
  if (method->is_stream && grpc->send(caller->call, &reply, (CancelCheck){0})) return true;
  grpc->finish(caller->call, method->is_stream ? NULL : &reply, OK);
  return false;
}

static void answer(Server *server, RpcCall *call, Str name) {
  Caller caller = {server->network->grpc, call};
  const Method *method = find_method(name);
  if (!method) {
    SCOPED(status_free_scoped)
    Status *unknown = fail(UNIMPLEMENTED, "This server has no method %.*s", STR_ARGS(name));
    caller.grpc->finish(call, NULL, unknown);
  }
  while (method && answer_one(server, &caller, method)) continue;
  caller.grpc->call_free(call);
}

static void *serve(void *argument);

// With the mutex.
static Status *add_thread(Server *server) {
  Thread thread;
  TRY(thread_start(&thread, 0, serve, server));
  thread_detach(thread);
  object_share(server);
  server->num_threads++;
  return OK;
}

// False if the thread is not needed.
static bool become_acceptor(Server *server) {
  LOCK(&server->mutex);
  while (server->has_acceptor && server->state == SERVER_STARTED) {
    if (server->num_idle == MAX_IDLE_THREADS) return false;
    server->num_idle++;
    condition_wait(&server->needs_acceptor, &server->mutex, NO_DEADLINE);
    server->num_idle--;
  }
  server->has_acceptor = true;
  return server->state == SERVER_STARTED;
}

// With no thread to spare, new calls wait until one is.
static void hand_on(Server *server) {
  LOCK(&server->mutex);
  server->has_acceptor = false;
  if (server->num_idle)
    condition_wake_one(&server->needs_acceptor);
  else if (server->state == SERVER_STARTED && server->num_threads < MAX_THREADS_SERVING)
    status_free(add_thread(server));
}

// The thread that accepts a call answers it, and another takes its place.
static void *serve(void *argument) {
  SCOPED(object_release_scoped) Server *server = argument;
  while (become_acceptor(server)) {
    Str method;
    RpcCall *call = server->network->grpc->accept(server->listener, &method);
    if (!call) status_free(sleep_ms(RETRY_MS, &(Stop){&server->stopping, NO_DEADLINE}));
    hand_on(server);
    if (call) answer(server, call, method);
  }
  LOCK(&server->mutex);
  server->num_threads--;
  condition_broadcast(&server->changed);
  return NULL;
}

Status *server_start(Server *server) {
  LOCK(&server->mutex);
  REQUIRE_OR(FAILED_PRECONDITION, server->state <= SERVER_STARTED, "Server has stopped.");
  if (server->state == SERVER_STARTED) return OK;
  TRY(add_thread(server));
  server->network->grpc->listener_start(server->listener);
  server->state = SERVER_STARTED;
  return OK;
}

static bool is_stopped(void *server) { return ((Server *)server)->state == SERVER_STOPPED; }

// False if another thread has done it.
static bool begin_stopping(Server *server) {
  LOCK(&server->mutex);
  while (server->state == SERVER_STOPPING) condition_wait(&server->changed, &server->mutex, NO_DEADLINE);
  if (is_stopped(server)) return false;
  server->state = SERVER_STOPPING;
  condition_broadcast(&server->needs_acceptor);
  return true;
}

void server_stop(Server *server) {
  coordination_stop(server);
  if (!begin_stopping(server)) return;
  cancellation_fire(&server->stopping, fail(UNAVAILABLE, "The server is stopping"));
  remote_contexts_close(server->contexts);
  server->network->grpc->listener_stop(server->listener);
  LOCK(&server->mutex);
  while (server->num_threads) condition_wait(&server->changed, &server->mutex, NO_DEADLINE);
  server->network->grpc->listener_free(TAKE(server->listener));
  server->state = SERVER_STOPPED;
  condition_broadcast(&server->changed);
}

Status *server_join(Server *server) {
  LOCK(&server->mutex);
  return server->state == SERVER_NEW ? OK
                                     : stop_wait(NULL, &server->mutex, &server->changed, is_stopped, server);
}
