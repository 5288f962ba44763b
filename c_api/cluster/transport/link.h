// A client's connection to one worker. Requests go down one stream without waiting, and a reply is read when
// something needs it. An error ends the stream, and fails the requests that were behind it.
#pragma once

#include "cluster/transport/network.h"
#include "graph/graph.h"
#include "runtime/eager/handle.h"

typedef struct Link Link;

// The outcome of a request.
typedef struct Reply {
  Object object;
  struct Reply *next;
  bool is_unwatched;            // It has no outputs, through which its error could be seen.
  VEC(struct Release) carried;  // The releases that went with it.
  // These are set together, under the link's mutex.
  bool is_done;
  Status *error;
  StrBuilder bytes;
  Arena arena;
  PbQueueResponse response;
} Reply;

typedef struct Release {
  int64_t op_id;
  int index;
  Reply *producer;
} Release;

struct Link {
  Object object;
  Network *network;
  Spec *spec;
  const ClusterTask *task;
  uint64_t context_id;
  int64_t timeout_ms;
  DeviceSet devices;  // Only their names and incarnations.
  Cancellation gone;

  // Each link has a thread of its own for upkeep, so that a frozen worker holds up no other.
  Ticker upkeep;
  int64_t keep_alive_ms;  // How long the worker keeps an unused context. 0 for ever.
  int64_t last_keep_alive_ns;

  Mutex functions_mutex;
  Map functions;  // Those that the worker has, by name.
  bool has_all_functions;

  Mutex send_mutex;  // Taken before `mutex`. Guards `stream`.
  RpcCall *stream;
  atomic_bool is_sending;        // A long send to a worker that is busy must not delay the keep-alive calls.
  Status *_Atomic send_failure;  // Why a sender has cancelled the stream, or NULL.
  Mutex mutex;                   // Guards what follows.
  Condition changed;
  Reply *oldest, *newest;  // Those that are not done.
  int num_outstanding;
  bool has_reader;
  Status *unreported;  // The failure of an op with no outputs to carry it.
  VEC(Release) releases;
};

MUST_USE Status *link_new(Network *network, Spec *spec, const ClusterTask *task, uint64_t context_id,
                          int64_t timeout_ms, Link **link);
MUST_USE Status *link_add_devices(Link *link, const PbDeviceAttributes *devices,
                                  size_t count);  // Its own among them.
// From now on, keeps the worker's context alive, and sends the releases that no op has carried.
MUST_USE Status *link_start_upkeep(Link *link, int64_t keep_alive_ms);
// Takes `reason`, with which all that uses the link fails from now on.
void link_close(Link *link, Status *reason);
// When the link's own calls should end.
static inline Stop link_stop(Link *link, const Stop *outer) {
  return (Stop){&link->gone, deadline_after_ms(link->timeout_ms), outer};
}

// Gives a new reference. With no item, it only sends the releases that are due.
MUST_USE Status *link_send(Link *link, const PbQueueItem *item, int num_outputs, const Stop *stop,
                           Reply **reply);
// Gives the request's own error too.
MUST_USE Status *link_await(Link *link, Reply *reply, const Stop *stop);
// Waits for all requests so far, and reports a failure that nothing else would.
MUST_USE Status *link_drain(Link *link, const Stop *stop);
// A call of its own, beside the stream, which the worker gives up if it is stopped. The reply is done.
MUST_USE Status *link_call(Link *link, const PbQueueItem *items, size_t count, const Stop *stop,
                           Reply **reply);

// Makes sure that the worker has the function, and all that it may call.
MUST_USE Status *link_share_functions(Link *link, FunctionLibrary *library, const char *name,
                                      const Stop *stop);
void link_forget_function(Link *link, const char *name);

// A tensor on a worker. `producer` is NULL for one that another client made, and will release.
typedef struct RemoteTensor {
  Elsewhere elsewhere;
  Link *link;
  Reply *producer;
  int64_t op_id;
  int index;
  DType dtype;
  const DeviceName *device;
} RemoteTensor;

// Makes a handle for a copy of the description. That of a resource is ready at once, and holds a proxy.
MUST_USE Status *remote_handle_new(const RemoteTensor *description, Handle **handle);
// Each gives NULL for what is not remote.
RemoteTensor *remote_tensor_of(const Handle *handle);
RemoteTensor *remote_resource_of(const Tensor *tensor);
PbRemoteHandle remote_tensor_proto(const RemoteTensor *tensor);
