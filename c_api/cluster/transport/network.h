// Calling other tasks. Any number of threads may do so at once.
#pragma once

#include "base/cancel.h"
#include "cluster/spec.h"
#include "core/module/grpc.h"

#define EAGER_SERVICE "/tensorflow.eager.EagerService/"
#define WORKER_SERVICE "/tensorflow.WorkerService/"
#define COORDINATION_SERVICE "/tensorflow.CoordinationService/"

typedef struct Network {
  Object object;
  const GrpcModule *grpc;
  Tls tls;
  Mutex mutex;
  Arena arena;
  Map channels;  // By address.
} Network;

// Copies the texts. Loads the module.
MUST_USE Status *network_new(const Tls *tls, Network **network);
// It lasts as long as the network.
MUST_USE Status *network_channel(Network *network, const char *address, RpcChannel **channel);
Patience patience_of(const Stop *stop);

// One call. What its reply points to lasts until it is freed. SCOPED(rpc_free) Rpc rpc = {network, task,
// &stop};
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
