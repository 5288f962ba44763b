// A task's server. Each call in progress has a thread, so one that waits holds up no other.
#pragma once

#include "cluster/transport/network.h"
#include "core/device/mailbox.h"
#include "runtime/eager/context.h"

typedef struct TF_Server Server;

struct TF_Server {
  Object object;
  Network *network;
  Context *host;  // Whose devices these are.
  bool owns_host;
  RpcListener *listener;
  char *target;
  Cancellation stopping;
  Mailbox tensors;  // For RecvTensor, by step and key.
  struct RemoteContexts *contexts;

  Mutex mutex;  // Guards what follows.
  Condition changed, needs_acceptor;
  enum { SERVER_NEW, SERVER_STARTED, SERVER_STOPPING, SERVER_STOPPED } state;
  int num_threads, num_idle;
  bool has_acceptor;
  Spec *spec;
  struct Groups *groups;
  struct Coordinator *coordinator;  // On the leader, if the service is on.
  struct Agent *agent;              // If the service is on.
};

// Binds its port. With no host, it makes a context of its own. It gives the host's devices the task's name.
MUST_USE Status *server_new(Spec *spec, Network *network, Context *host, Server **server);
MUST_USE Status *server_start(Server *server);
// Ends the calls in progress, and frees the port. It must be called before the last reference goes.
void server_stop(Server *server);
MUST_USE Status *server_join(Server *server);
// Takes a new view of the cluster, for collectives.
MUST_USE Status *server_configure(Server *server, Spec *spec);
// A new reference to one of the fields under the mutex, or NULL.
void *server_share(Server *server, void *field);

// One request, as its handler sees it.
typedef struct Exchange {
  Server *server;
  const Stop *stop;
  Str request;
  Arena arena;
  StrBuilder reply;
  Message *body;  // If set, its elements end the reply.
  Object *held;   // Released last, once the reply has gone.
} Exchange;
void exchange_free(Exchange *exchange);

typedef struct Method {
  const char *name;
  Status *(*handle)(Exchange *exchange);
  bool is_stream;
} Method;

// Each ends with a row of zeros.
extern const Method eager_methods[], rendezvous_methods[], collective_methods[], coordinator_methods[],
    agent_methods[];

#define READ_REQUEST(Name, request) \
  Pb##Name request = {0};           \
  TRY(PB_DECODE(Name, exchange->request, &exchange->arena, &(request)))
#define REPLY(Name, ...) (PB_ENCODE(Name, (__VA_ARGS__), &exchange->reply), OK)
