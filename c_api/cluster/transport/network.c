#include "cluster/transport/network.h"

enum { RETRY_MS = 50 };

static void destroy_network(Object *object) {
  Network *network = (Network *)object;
  MAP_EACH (entry, &network->channels) network->grpc->channel_free(entry->value);
  map_free(&network->channels);
  if (network->tls.private_key)
    explicit_bzero((char *)network->tls.private_key, strlen(network->tls.private_key));
  arena_free(&network->arena);
}

static const ObjectType network_type = {"network", sizeof(Network), destroy_network};

Status *network_new(const Tls *tls, Network **network) {
  static Module grpc = {"grpc", "libgrpc-dev"};
  SCOPED(object_release_scoped) Network *made = object_new(&network_type);
  TRY_ALLOC(made);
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

Status *network_channel(Network *network, const char *address, RpcChannel **channel) {
  LOCK(&network->mutex);
  if ((*channel = map_get(&network->channels, str_of(address)))) return OK;
  const char *key = arena_strdup(&network->arena, address);
  TRY_ALLOC(key && map_reserve(&network->channels, network->channels.count + 1));
  TRY(network->grpc->channel_new(address, &network->tls, channel));
  TRY_ALLOC(map_put(&network->channels, str_of(key), *channel));
  return OK;
}

static Status *check_stop(const void *stop) { return stop_check(stop); }
Patience patience_of(const Stop *stop) { return (Patience){check_stop, stop}; }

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

static Status *exchange(Rpc *rpc, const char *method, Str request) {
  RpcChannel *channel;
  TRY(network_channel(rpc->network, rpc->task->address, &channel));
  for (;;) {
    TRY(stop_check(rpc->stop));
    builder_truncate(&rpc->reply, 0);
    Status *status = rpc->network->grpc->call_once(channel, method, &(RpcMessage){request},
                                                   patience_of(rpc->stop), &rpc->reply);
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
  *ticker = (Ticker){.stop = {&ticker->stopping, NO_DEADLINE}, MAX(period_ms, 1), tick, context};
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
