#include "cluster/transport/link.h"

#include "graph/function.h"

enum { MAX_OUTSTANDING = 1024 };

static void destroy_reply(Object *object) {
  Reply *reply = (Reply *)object;
  status_free(reply->error);
  builder_free(&reply->bytes);
  arena_free(&reply->arena);
  VEC_EACH (release, &reply->carried) object_release(release->maker);
  vec_free(&reply->carried);
}

static const ObjectType reply_type = {"reply", sizeof(Reply), destroy_reply};

// With the mutex. The releases that a lost request carried are due again.
static void settle_oldest(Link *link, Status *error, bool was_lost) {
  Reply *reply = link->oldest;
  if (!(link->oldest = reply->next)) link->newest = NULL;
  link->num_outstanding--;
  while (reply->carried.count) {
    Release release = VEC_POP(&reply->carried);
    if (!was_lost || !VEC_PUSH(&link->releases, release)) object_release(release.maker);
  }
  if (error && reply->is_unwatched && !link->unreported) link->unreported = status_copy(error);
  reply->error = error;
  reply->is_done = true;
  object_release(reply);
}

static void end_stream(Link *link, const Status *reason) {
  LOCK(&link->send_mutex);
  if (link->stream) link->network->grpc->call_free(TAKE(link->stream));
  LOCK(&link->mutex);
  for (bool is_first = true; link->oldest; is_first = false)
    settle_oldest(link, status_copy(reason), !is_first);
}

static void destroy_link(Object *object) {
  Link *link = (Link *)object;
  end_stream(link, NULL);
  VEC_EACH (release, &link->releases) object_release(release->maker);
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
  **link = (Link){{&link_type, 1}, object_share(network), object_share(spec), task, context_id, timeout_ms};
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
  Status *status = link->network->grpc->receive(link->stream, patience_of(stop), &oldest->bytes, &has_ended);
  if (status && link->gone.reason) {
    status_free(status);
    status = status_copy(link->gone.reason);
  }
  if (status) {
    link->network->grpc->cancel(link->stream);
    end_stream(link, status = name_the_task(status, link->task));
    status_free(status);
    return;
  }
  status = decode_reply(oldest);
  LOCK(&link->mutex);
  settle_oldest(link, status, false);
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
    if (release.maker->error) continue;
    PbQueueItem *added = PB_ADD(&request.queue, &arena);
    TRY_ALLOC(added && (added->handle_to_decref = ARENA_NEW(&arena, PbRemoteHandle, 1)));
    *added->handle_to_decref = (PbRemoteHandle){.op_id = release.op_id, release.index};
  }
  PbQueueItem *last = item ? PB_ADD(&request.queue, &arena) : NULL;
  if (last) *last = *item;
  PB_ENCODE(EnqueueRequest, &request, out);
  TRY_ALLOC((last || !item) && !out->failed);
  return OK;
}

static Status *try_to_send(Link *link, const PbQueueItem *item, Reply *reply, const Stop *stop,
                           bool *is_sent) {
  const GrpcModule *grpc = link->network->grpc;
  SCOPED(builder_free) StrBuilder request = {0};
  RpcChannel *channel;
  LOCK(&link->send_mutex);
  TRY(stop_check(stop));
  TRY(network_channel(link->network, link->task->address, &channel));
  if (!link->stream) TRY(grpc->stream_open(channel, EAGER_SERVICE "StreamingEnqueue", &link->stream));
  TRY(write_request(link, item, reply, &request));
  *is_sent = grpc->send(link->stream, &(RpcMessage){builder_str(&request)}, patience_of(stop));
  reply->is_unwatched &= *is_sent;
  LOCK(&link->mutex);
  *(link->newest ? &link->newest->next : &link->oldest) = object_share(reply);
  link->newest = reply;
  link->num_outstanding++;
  return OK;
}

Status *link_send(Link *link, const PbQueueItem *item, int num_outputs, const Stop *outer, Reply **reply) {
  Stop stop = link_stop(link, outer);
  TRY(wait_for_room(link, MAX_OUTSTANDING, outer));
  // A stream that had ended before the request left is replaced, once.
  for (int attempt = 0;; attempt++) {
    if (item) TRY(take_unreported(link));
    SCOPED(object_release_scoped) Reply *made = object_new(&reply_type);
    bool is_sent = false;
    TRY_ALLOC(made);
    made->is_unwatched = item && !num_outputs;
    TRY(try_to_send(link, item, made, &stop, &is_sent));
    if (is_sent) return *reply = TAKE(made), OK;
    Status *status = link_await(link, made, outer);
    if (attempt) return status ? status : fail(UNAVAILABLE, "Could not send to %s", link->task->name);
    status_free(status);
  }
}

void link_flush(Link *link, const Stop *stop) {
  mutex_lock(&link->mutex);
  bool is_due = link->releases.count && link->num_outstanding < MAX_OUTSTANDING;
  mutex_unlock(&link->mutex);
  SCOPED(object_release_scoped) Reply *reply = NULL;
  if (is_due) status_free(link_send(link, NULL, 0, stop, &reply));
}

Status *link_call(Link *link, const PbQueueItem *items, size_t count, const Stop *outer, Reply **reply) {
  Stop stop = link_stop(link, outer);
  SCOPED(rpc_free) Rpc rpc = {link->network, link->task, &stop};
  SCOPED(object_release_scoped) Reply *made = object_new(&reply_type);
  TRY_ALLOC(made);
  TRY(RPC_TELL(&rpc, EAGER_SERVICE "Enqueue", EnqueueRequest,
               &((PbEnqueueRequest){.context_id = link->context_id, {(PbQueueItem *)items, count}})));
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
