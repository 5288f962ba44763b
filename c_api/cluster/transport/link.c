// The stream of requests to one worker, its replies, and its keep-alive calls.
#include "cluster/transport/link.h"

#include "graph/function.h"

enum { MAX_OUTSTANDING = 1024, UPKEEP_MS = 250, KEEP_ALIVES_PER_EXPIRY = 3 };

static void destroy_reply(Object *object) {
  Reply *reply = (Reply *)object;
  status_free(reply->error);
  builder_free(&reply->bytes);
  arena_free(&reply->arena);
  VEC_EACH (release, &reply->carried) object_release(release->producer);
  vec_free(&reply->carried);
}

static const ObjectType reply_type = {"reply", sizeof(Reply), destroy_reply};

// With the mutex. The releases that a lost request carried are due again.
static void complete_oldest(Link *link, Status *error, bool was_lost) {
  Reply *reply = link->oldest;
  link->oldest = reply->next;
  if (!link->oldest) link->newest = NULL;
  link->num_outstanding--;
  while (reply->carried.count) {
    Release release = VEC_POP(&reply->carried);
    if (!was_lost || !VEC_PUSH(&link->releases, release)) object_release(release.producer);
  }
  if (error && reply->is_unwatched && !link->unreported) link->unreported = status_copy(error);
  reply->error = error;
  reply->is_done = true;
  object_release(reply);
}

static void end_stream(Link *link, const Status *reason) {
  LOCK(&link->send_mutex);
  if (link->stream) link->network->grpc->call_free(TAKE(link->stream));
  status_free(atomic_exchange(&link->send_failure, NULL));
  LOCK(&link->mutex);
  for (bool is_first = true; link->oldest; is_first = false)
    complete_oldest(link, status_copy(reason), !is_first);
}

static void destroy_link(Object *object) {
  Link *link = (Link *)object;
  ticker_stop(&link->upkeep);
  end_stream(link, NULL);
  VEC_EACH (release, &link->releases) object_release(release->producer);
  vec_free(&link->releases);
  MAP_EACH (entry, &link->functions) function_release(entry->value);
  map_free(&link->functions);
  device_set_free(&link->devices);
  status_free(link->unreported);
  cancellation_reset(&link->gone);
  object_release(link->spec);
  object_release(link->network);
}

static const ObjectType link_type = {"link", sizeof(Link), destroy_link};

Status *link_new(Network *network, Spec *spec, const ClusterTask *task, uint64_t context_id,
                 int64_t timeout_ms, Link **link) {
  TRY_ALLOC(*link = object_new(&link_type));
  **link = (Link){.object = {&link_type, 1},
                  .network = object_share(network),
                  .spec = object_share(spec),
                  .task = task,
                  .context_id = context_id,
                  .timeout_ms = timeout_ms};
  return OK;
}

Status *link_add_devices(Link *link, const PbDeviceAttributes *devices, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (spec_find(link->spec, devices[i].name) == link->task)
      TRY(device_set_add(&link->devices, devices[i].name, devices[i].incarnation));
  return OK;
}

void link_close(Link *link, Status *reason) {
  cancellation_fire(&link->gone, reason);
  ticker_stop(&link->upkeep);
  LOCK(&link->send_mutex);
  if (link->stream) link->network->grpc->cancel(link->stream);
}

// The response to the request's last item.
static Status *decode_reply(Reply *reply) {
  PbEnqueueResponse all = {0};
  TRY(status_prefix(PB_DECODE(EnqueueResponse, builder_str(&reply->bytes), &reply->arena, &all),
                    "Malformed reply: "));
  if (all.queue_response.count) reply->response = VEC_LAST(&all.queue_response);
  return OK;
}

// For the one reader. The stream stays while a request is outstanding, since only the reader ends it then.
static void read_oldest(Link *link, Reply *oldest, const Stop *stop) {
  bool has_ended = false;
  PeerWait wait = peer_wait_begin(link->network, link->task, stop);
  Status *status =
      link->network->grpc->receive(link->stream, peer_wait_poller(&wait), &oldest->bytes, &has_ended);
  if (status && link->gone.reason) {
    status_free(status);
    status = status_copy(link->gone.reason);
  }
  if (status && status->code == CANCELLED && link->send_failure) {
    status_free(status);
    status = status_copy(link->send_failure);
  }
  if (status) {
    link->network->grpc->cancel(link->stream);
    status = name_the_task(status, link->task);
    end_stream(link, status);
    status_free(status);
    return;
  }
  status = decode_reply(oldest);
  LOCK(&link->mutex);
  complete_oldest(link, status, false);
}

typedef struct Waiter {
  const Link *link;
  const Reply *reply;
} Waiter;

static bool may_go_on(void *context) {
  const Waiter *waiter = context;
  return waiter->reply->is_done || !waiter->link->has_reader;
}

static Status *wait_until_done(Link *link, Reply *reply, const Stop *outer) {
  Stop stop = link_stop(link, outer);
  LOCK(&link->mutex);
  while (!reply->is_done) {
    TRY(stop_wait(&stop, &link->mutex, &link->changed, may_go_on, &(Waiter){link, reply}));
    if (reply->is_done) break;
    Reply *oldest = link->oldest;
    link->has_reader = true;
    mutex_unlock(&link->mutex);
    read_oldest(link, oldest, &stop);
    mutex_lock(&link->mutex);
    link->has_reader = false;
    condition_broadcast(&link->changed);
  }
  return OK;
}

Status *link_await(Link *link, Reply *reply, const Stop *stop) {
  TRY(wait_until_done(link, reply, stop));
  return status_copy(reply->error);
}

// Waits until at most that many requests are outstanding.
static Status *wait_for_room(Link *link, int most, const Stop *stop) {
  mutex_lock(&link->mutex);
  SCOPED(object_release_scoped)
  Reply *awaited = link->num_outstanding > most ? object_share(most ? link->oldest : link->newest) : NULL;
  mutex_unlock(&link->mutex);
  return awaited ? wait_until_done(link, awaited, stop) : OK;
}

static Status *take_unreported(Link *link) {
  LOCK(&link->mutex);
  return TAKE(link->unreported);
}

Status *link_drain(Link *link, const Stop *stop) {
  TRY(wait_for_room(link, 0, stop));
  return take_unreported(link);
}

// Releasing a tensor that was never made would be an error, and end the stream.
static Status *write_request(Link *link, const PbQueueItem *item, Reply *reply, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  PbEnqueueRequest request = {.context_id = link->context_id};
  LOCK(&link->mutex);
  TRY_ALLOC(VEC_RESERVE(&reply->carried, link->releases.count));
  while (link->releases.count) {
    Release release = VEC_POP(&link->releases);
    reply->carried.items[reply->carried.count++] = release;
    if (release.producer->error) continue;
    PbQueueItem *added = PB_ADD(&request.queue, &arena);
    TRY_ALLOC(added && (added->handle_to_decref = ARENA_NEW(&arena, PbRemoteHandle, 1)));
    *added->handle_to_decref = (PbRemoteHandle){.op_id = release.op_id, .output_num = release.index};
  }
  PbQueueItem *last = item ? PB_ADD(&request.queue, &arena) : NULL;
  if (last) *last = *item;
  PB_ENCODE(EnqueueRequest, &request, out);
  TRY_ALLOC((last || !item) && !out->failed);
  return OK;
}

static Status *try_to_send(Link *link, const PbQueueItem *item, Reply *reply, PeerWait *wait, bool *is_sent) {
  const GrpcModule *grpc = link->network->grpc;
  SCOPED(builder_free) StrBuilder request = {0};
  Peer *peer;
  LOCK(&link->send_mutex);
  TRY(peer_wait_check(wait));
  TRY(network_peer(link->network, link->task->address, &peer));
  if (!link->stream) TRY(grpc->stream_open(peer->channel, EAGER_SERVICE "StreamingEnqueue", &link->stream));
  TRY(write_request(link, item, reply, &request));
  link->is_sending = true;
  *is_sent = grpc->send(link->stream, &(RpcMessage){builder_str(&request)}, peer_wait_poller(wait));
  link->is_sending = false;
  if (!*is_sent && !link->send_failure) link->send_failure = peer_wait_check(wait);
  reply->is_unwatched &= *is_sent;
  LOCK(&link->mutex);
  *(link->newest ? &link->newest->next : &link->oldest) = object_share(reply);
  link->newest = reply;
  link->num_outstanding++;
  return OK;
}

Status *link_send(Link *link, const PbQueueItem *item, int num_outputs, const Stop *outer, Reply **reply) {
  Stop stop = link_stop(link, outer);
  PeerWait wait = peer_wait_begin(link->network, link->task, &stop);
  TRY(wait_for_room(link, MAX_OUTSTANDING, outer));
  // A stream that had ended before the request left is replaced, once.
  for (int attempt = 0;; attempt++) {
    if (item) TRY(take_unreported(link));
    SCOPED(object_release_scoped) Reply *made = object_new(&reply_type);
    bool is_sent = false;
    TRY_ALLOC(made);
    made->is_unwatched = item && !num_outputs;
    TRY(try_to_send(link, item, made, &wait, &is_sent));
    if (is_sent) {
      *reply = TAKE(made);
      return OK;
    }
    Status *status = link_await(link, made, outer);
    if (attempt) return status ? status : fail(UNAVAILABLE, "Could not send to %s", link->task->name);
    status_free(status);
  }
}

static bool has_releases_to_send(Link *link) {
  LOCK(&link->mutex);
  return link->releases.count && link->num_outstanding < MAX_OUTSTANDING;
}

static void do_upkeep(void *context, const Stop *stopping) {
  Link *link = context;
  int64_t period_ms = link->keep_alive_ms / KEEP_ALIVES_PER_EXPIRY;
  if (period_ms > 0 && (monotonic_ns() - link->last_keep_alive_ns) / 1000000 >= period_ms) {
    Stop stop = {.deadline_ns = deadline_after_ms(period_ms), .outer = stopping};
    SCOPED(rpc_free) Rpc rpc = {link->network, link->task, &stop};
    int64_t now = monotonic_ns();
    if (succeeded(RPC_TELL(&rpc, EAGER_SERVICE "KeepAlive", ContextRef,
                           &(PbContextRef){.context_id = link->context_id})))
      link->last_keep_alive_ns = now;
  }
  SCOPED(object_release_scoped) Reply *reply = NULL;
  if (has_releases_to_send(link) && !link->is_sending)
    status_free(link_send(link, NULL, 0, stopping, &reply));
}

Status *link_start_upkeep(Link *link, int64_t keep_alive_ms) {
  // A worker that stays through an update keeps the expiry that its context was made with.
  if (link->upkeep.is_started) return OK;
  link->keep_alive_ms = keep_alive_ms;
  link->last_keep_alive_ns = monotonic_ns();
  return ticker_start(&link->upkeep, UPKEEP_MS, do_upkeep, link);
}

Status *link_call(Link *link, const PbQueueItem *items, size_t count, const Stop *outer, Reply **reply) {
  Stop stop = link_stop(link, outer);
  SCOPED(rpc_free) Rpc rpc = {link->network, link->task, &stop};
  SCOPED(object_release_scoped) Reply *made = object_new(&reply_type);
  TRY_ALLOC(made);
  TRY(RPC_TELL(
      &rpc, EAGER_SERVICE "Enqueue", EnqueueRequest,
      &((PbEnqueueRequest){.context_id = link->context_id, .queue = {(PbQueueItem *)items, count}})));
  SWAP(made->bytes, rpc.reply);
  made->is_done = true;
  TRY(decode_reply(made));
  *reply = TAKE(made);
  return OK;
}

Status *link_share_functions(Link *link, FunctionLibrary *library, const char *name, const Stop *stop) {
  LOCK(&link->functions_mutex);
  if (link->has_all_functions && map_get(&link->functions, str_of(name))) return OK;
  SCOPED(functions_free) Functions all = {0};
  SCOPED(arena_free) Arena arena = {0};
  TRY(library_list(library, &all));
  PbQueueItem *items = ARENA_NEW(&arena, PbQueueItem, all.count);
  PbRegisterFunction *registrations = ARENA_NEW(&arena, PbRegisterFunction, all.count);
  TRY_ALLOC(items && registrations && map_reserve(&link->functions, link->functions.count + all.count));
  size_t count = 0;
  VEC_EACH (function, &all) {
    if (map_get(&link->functions, str_of(function_name(*function)))) continue;
    registrations[count].function_def = function_encoded(*function);
    items[count].register_function = &registrations[count];
    count++;
  }
  SCOPED(object_release_scoped) Reply *reply = NULL;
  if (count) TRY(link_call(link, items, count, stop, &reply));
  VEC_EACH (function, &all)
    if (!map_get(&link->functions, str_of(function_name(*function))) &&
        map_put(&link->functions, str_of(function_name(*function)), *function))
      function_share(*function);
  link->has_all_functions = true;
  return OK;
}

void link_forget_function(Link *link, const char *name) {
  LOCK(&link->functions_mutex);
  SCOPED(function_release_scoped) Function *function = map_remove(&link->functions, str_of(name));
  SCOPED(object_release_scoped) Reply *reply = NULL;
  if (!function) return;
  link->has_all_functions = false;
  // Calls that are still outstanding need the function.
  if (succeeded(wait_for_room(link, 0, NULL)))
    status_free(
        link_call(link, &(PbQueueItem){.remove_function = &(PbRemoveFunction){.function_name = str_of(name)}},
                  1, NULL, &reply));
}
