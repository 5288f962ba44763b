// Calling other tasks. Any number of threads may do so at once.
#pragma once

#include "base/cancel.h"
#include "cluster/spec.h"
#include "core/module/grpc.h"

#define EAGER_SERVICE "/tensorflow.eager.EagerService/"
#define WORKER_SERVICE "/tensorflow.WorkerService/"
#define COORDINATION_SERVICE "/tensorflow.CoordinationService/"

// Another task's address, as this task knows it.
typedef struct Peer {
  RpcChannel *channel;
  _Atomic int64_t frozen_ns;  // When it was last found to be frozen, or 0.
} Peer;

typedef struct Network {
  Object object;
  const GrpcModule *grpc;
  Tls tls;
  atomic_bool is_loopback_only;  // It has no TLS, and plain text was not allowed.
  int64_t peer_timeout_ms;       // A peer that answers nothing for so long is frozen.
  Mutex mutex;
  Arena arena;
  Map channels;  // Peer, by address.
} Network;

// Copies the texts. Loads the module.
MUST_USE Status *network_new(const Tls *tls, Network **network);
// It lasts as long as the network.
MUST_USE Status *network_peer(Network *network, const char *address, Peer **peer);
// UNAVAILABLE if the task is frozen, which takes the peer timeout to tell. One that is not running passes.
MUST_USE Status *network_probe(Network *network, const ClusterTask *task, const Stop *stop);
// When a wait that begins now should probe the tasks that it depends on.
int64_t network_next_probe_ns(const Network *network);

// A wait for a task's answer. An op may take any time, so a long wait probes the task now and then.
typedef struct PeerWait {
  Network *network;
  const ClusterTask *task;
  const Stop *stop;
  int64_t start_ns, next_probe_ns;
} PeerWait;

PeerWait peer_wait_begin(Network *network, const ClusterTask *task, const Stop *stop);
// Fails if the wait is stopped, or any thread has found the task frozen since the wait began.
MUST_USE Status *peer_wait_check(const PeerWait *wait);
CancelCheck peer_wait_poller(PeerWait *wait);

// One call. What its reply points to lasts until rpc_free.
typedef struct Rpc {
  Network *network;
  const ClusterTask *task;
  const Stop *stop;
  bool awaits_start;  // It tries again while nothing listens at the task's address.
  Arena arena;
  StrBuilder reply;
} Rpc;

void rpc_free(Rpc *rpc);
// Either type may be NULL: for an empty request, and for a reply that stays encoded. `method` is a literal.
MUST_USE Status *rpc_send(Rpc *rpc, const char *method, const PbType *request_type, const void *request,
                          const PbType *reply_type, void *reply);
#define RPC_TELL(rpc, method, Request, request) \
  rpc_send(rpc, method, pb_##Request(), PB_CHECKED(Request, request), NULL, NULL)
#define RPC_ASK(rpc, method, Request, request, Reply, reply) \
  rpc_send(rpc, method, pb_##Request(), PB_CHECKED(Request, request), pb_##Reply(), PB_CHECKED(Reply, reply))
MUST_USE Status *rpc_get_devices(Rpc *rpc, PbDeviceList *devices);
// Says which task it is that could not be reached.
MUST_USE Status *name_the_task(Status *status, const ClusterTask *task);
// Tells requests apart, for a server that refuses one that it has seen.
int64_t new_request_id(void);

// A thread that calls a function at intervals. All zeros is one that has not started.
typedef struct Ticker {
  Cancellation stopping;
  Stop stop;  // For the function's own waits.
  int64_t period_ms;
  void (*tick)(void *context, const Stop *stop);
  void *context;
  bool is_started;
  Thread thread;
} Ticker;

MUST_USE Status *ticker_start(Ticker *ticker, int64_t period_ms, void (*tick)(void *, const Stop *),
                              void *context);
void ticker_stop(Ticker *ticker);
// Fails if it is stopped first.
MUST_USE Status *sleep_ms(int64_t milliseconds, const Stop *stop);
