// Single calls to other tasks, probes for frozen ones, and periodic threads.
#include "cluster/transport/network.h"

#include <stdlib.h>

#include "base/number.h"

enum { RETRY_MS = 50, DEFAULT_PEER_TIMEOUT_MS = 60000, PROBES_PER_TIMEOUT = 4 };

static void destroy_network(Object *object) {
  Network *network = (Network *)object;
  MAP_EACH (entry, &network->channels) network->grpc->channel_free(((Peer *)entry->value)->channel);
  map_free(&network->channels);
  // The compiler would drop a memset of what is about to be freed.
  for (volatile char *key = (char *)network->tls.private_key; key && *key; key++) *key = 0;
  arena_free(&network->arena);
}

static const ObjectType network_type = {"network", sizeof(Network), destroy_network};

static Status *read_peer_timeout(int64_t *milliseconds) {
  const char *text = getenv("TFC_PEER_TIMEOUT_MS");
  uint64_t value = DEFAULT_PEER_TIMEOUT_MS;
  REQUIRE(!text || !*text || (parse_digits(str_of(text), 10, &value) && value > 0 && value <= INT32_MAX),
          "TFC_PEER_TIMEOUT_MS must be a number from 1 to %d, but is '%s'", INT32_MAX, text);
  *milliseconds = (int64_t)value;
  return OK;
}

Status *network_new(const Tls *tls, Network **network) {
  static Module grpc = {"grpc", "libgrpc-dev"};
  SCOPED(object_release_scoped) Network *made = object_new(&network_type);
  TRY_ALLOC(made);
  TRY(read_peer_timeout(&made->peer_timeout_ms));
  TRY(module_load(&grpc, &made->grpc));
  if (tls) {
    REQUIRE(tls->authority && tls->certificate && tls->private_key,
            "TLS needs an authority, a certificate and a private key");
    // Calls would be split between two SSL libraries, which crashes.
    REQUIRE_OR(FAILED_PRECONDITION, !grpc.binds_to_stock,
               "TLS cannot work in a process that replaces malloc and loaded TensorFlow before its first use "
               "of a cluster. Start the cluster first, or run without the other allocator");
    made->tls =
        (Tls){arena_strdup(&made->arena, tls->authority), arena_strdup(&made->arena, tls->certificate),
              arena_strdup(&made->arena, tls->private_key)};
    TRY_ALLOC(made->tls.authority && made->tls.certificate && made->tls.private_key);
  }
  *network = TAKE(made);
  return OK;
}

Status *network_peer(Network *network, const char *address, Peer **peer) {
  LOCK(&network->mutex);
  *peer = map_get(&network->channels, str_of(address));
  if (*peer) return OK;
  const char *key = arena_strdup(&network->arena, address);
  *peer = ARENA_NEW(&network->arena, Peer, 1);
  TRY_ALLOC(key && *peer && map_reserve(&network->channels, network->channels.count + 1));
  TRY(network->grpc->channel_new(address, &network->tls, &(*peer)->channel));
  TRY_ALLOC(map_put(&network->channels, str_of(key), *peer));
  return OK;
}

void rpc_free(Rpc *rpc) {
  arena_free(&rpc->arena);
  builder_free(&rpc->reply);
}

Status *name_the_task(Status *status, const ClusterTask *task) {
  bool is_silent = status && (status->code == UNAVAILABLE || status->code == DEADLINE_EXCEEDED);
  return is_silent ? status_suffix(status, " (calling %s at %s)", task->name, task->address) : status;
}

// A refused handshake is UNAVAILABLE too, but waiting would not mend it.
static bool has_not_started(const Status *status) {
  return status->code == UNAVAILABLE &&
         (strstr(status->message, "connect to remote host") ||
          strstr(status->message, "Connection refused") || strstr(status->message, "DNS"));
}

static Status *frozen(const Network *network, const ClusterTask *task) {
  return fail(UNAVAILABLE, "%s has answered nothing for %g s: it is frozen, or cut off", task->name,
              (double)network->peer_timeout_ms / 1000);
}

static Status *check_stop(const void *stop) { return stop_check(stop); }

// It asks for gRPC's health service. No worker has that, but a refusal is an answer, and needs no thread that
// ops could be keeping busy. Pings would not do: gRPC's servers hang up on a client that sends many.
Status *network_probe(Network *network, const ClusterTask *task, const Stop *outer) {
  Stop stop = {.deadline_ns = deadline_after_ms(network->peer_timeout_ms), .outer = outer};
  Peer *peer;
  TRY(network_peer(network, task->address, &peer));
  do {
    SCOPED(builder_free) StrBuilder reply = {0};
    SCOPED(status_free_scoped)
    Status *status =
        network->grpc->call_once(peer->channel, "/grpc.health.v1.Health/Check", &(RpcMessage){str_of("")},
                                 (CancelCheck){check_stop, &stop}, &reply);
    TRY(stop_check(outer));
    bool is_silent = status && (status->code == UNAVAILABLE || status->code == DEADLINE_EXCEEDED);
    if (!is_silent || has_not_started(status)) return OK;
  } while (succeeded(sleep_ms(RETRY_MS, &stop)));
  TRY(stop_check(outer));
  peer->frozen_ns = monotonic_ns();
  return frozen(network, task);
}

int64_t network_next_probe_ns(const Network *network) {
  return deadline_after_ms(ceil_div(network->peer_timeout_ms, PROBES_PER_TIMEOUT));
}

PeerWait peer_wait_begin(Network *network, const ClusterTask *task, const Stop *stop) {
  return (PeerWait){.network = network,
                    .task = task,
                    .stop = stop,
                    .start_ns = monotonic_ns(),
                    .next_probe_ns = network_next_probe_ns(network)};
}

Status *peer_wait_check(const PeerWait *wait) {
  Peer *peer;
  TRY(stop_check(wait->stop));
  TRY(network_peer(wait->network, wait->task->address, &peer));
  return peer->frozen_ns > wait->start_ns ? frozen(wait->network, wait->task) : OK;
}

static Status *check_and_probe(const void *context) {
  PeerWait *wait = (PeerWait *)context;
  TRY(peer_wait_check(wait));
  if (monotonic_ns() < wait->next_probe_ns) return OK;
  TRY(network_probe(wait->network, wait->task, wait->stop));
  wait->next_probe_ns = network_next_probe_ns(wait->network);
  return OK;
}

CancelCheck peer_wait_poller(PeerWait *wait) { return (CancelCheck){check_and_probe, wait}; }

static Status *exchange(Rpc *rpc, const char *method, Str request) {
  Peer *peer;
  TRY(network_peer(rpc->network, rpc->task->address, &peer));
  for (;;) {
    TRY(stop_check(rpc->stop));
    builder_truncate(&rpc->reply, 0);
    PeerWait wait = peer_wait_begin(rpc->network, rpc->task, rpc->stop);
    Status *status = rpc->network->grpc->call_once(peer->channel, method, &(RpcMessage){request},
                                                   peer_wait_poller(&wait), &rpc->reply);
    if (!status || !rpc->awaits_start || !has_not_started(status)) return status;
    status_free(status);
    TRY(sleep_ms(RETRY_MS, rpc->stop));
  }
}

Status *rpc_send(Rpc *rpc, const char *method, const PbType *request_type, const void *request,
                 const PbType *reply_type, void *reply) {
  SCOPED(builder_free) StrBuilder encoded = {0};
  if (request_type) pb_encode(request_type, request, &encoded);
  TRY_ALLOC(!encoded.failed);
  TRY(name_the_task(exchange(rpc, method, builder_str(&encoded)), rpc->task));
  if (!reply_type) return OK;
  return status_prefix(pb_decode(reply_type, builder_str(&rpc->reply), &rpc->arena, reply),
                       "Malformed reply from %s: ", rpc->task->name);
}

Status *rpc_get_devices(Rpc *rpc, PbDeviceList *devices) {
  return rpc_send(rpc, WORKER_SERVICE "GetStatus", NULL, NULL, pb_DeviceList(), devices);
}

int64_t new_request_id(void) {
  static _Atomic uint64_t last;
  if (!last) last = random_seed() >> 2 | 1;
  return (int64_t)++last;
}

static bool never(void *context) { return false; }

Status *sleep_ms(int64_t milliseconds, const Stop *stop) {
  Mutex mutex = {0};
  LOCK(&mutex);
  Stop until = {NULL, deadline_after_ms(milliseconds), stop};
  Status *status = stop_wait(&until, &mutex, &(Condition){0}, never, NULL);
  if (status->code != DEADLINE_EXCEEDED) return status;
  status_free(status);
  return stop_check(stop);
}

static void *keep_ticking(void *argument) {
  Ticker *ticker = argument;
  while (succeeded(sleep_ms(ticker->period_ms, &ticker->stop))) ticker->tick(ticker->context, &ticker->stop);
  return NULL;
}

Status *ticker_start(Ticker *ticker, int64_t period_ms, void (*tick)(void *, const Stop *), void *context) {
  if (ticker->is_started) return OK;
  *ticker = (Ticker){.stop = {&ticker->stopping, NO_DEADLINE},
                     .period_ms = MAX(period_ms, 1),
                     .tick = tick,
                     .context = context};
  TRY(thread_start(&ticker->thread, 0, keep_ticking, ticker));
  ticker->is_started = true;
  return OK;
}

void ticker_stop(Ticker *ticker) {
  if (!ticker->is_started) return;
  cancellation_fire(&ticker->stopping, fail(CANCELLED, "The task is stopping"));
  thread_join(ticker->thread);
  cancellation_reset(&ticker->stopping);
  ticker->is_started = false;
}
