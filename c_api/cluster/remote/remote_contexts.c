#include "cluster/remote/remote_contexts.h"

#include "cluster/collectives/groups.h"
#include "cluster/remote/rendezvous.h"

enum { SWEEP_MS = 500 };

struct Guests {
  Mutex mutex;
  VEC(Guest *) all;
  bool is_closed;
  Ticker sweeper;
};

typedef struct Kept {
  int64_t key[2];
  Handle *handle;
} Kept;

static Str key_bytes(const int64_t *key) { return (Str){(const char *)key, 2 * sizeof *key}; }

static void free_kept(Kept *kept) {
  if (kept) handle_release(kept->handle);
  mem_free(kept);
}
DEFINE_SCOPED(Kept, free_kept)

static void destroy_guest(Object *object) {
  Guest *guest = (Guest *)object;
  MAP_EACH (entry, &guest->handles) free_kept(entry->value);
  map_free(&guest->handles);
  if (guest->context) context_release(guest->context);
}

static const ObjectType guest_type = {"remote context", sizeof(Guest), destroy_guest};

Guests *guests_new(void) { return NEW(Guests); }

// With the mutex. Whatever is running in the context stops.
static void evict(Guests *guests, size_t index) {
  Guest *guest = guests->all.items[index];
  guests->all.items[index] = VEC_LAST(&guests->all);
  guests->all.count--;
  cancellation_fire(&guest->context->runtime.closing,
                    fail(ABORTED, "The context has been closed on this worker"));
  cluster_set_view((Cluster *)guest->context->remote, NULL);
  object_release(guest);
}

void guests_close(Guests *guests) {
  mutex_lock(&guests->mutex);
  guests->is_closed = true;
  while (guests->all.count) evict(guests, 0);
  mutex_unlock(&guests->mutex);
  ticker_stop(&guests->sweeper);
}

void guests_free(Guests *guests) {
  if (guests) vec_free(&guests->all);
  mem_free(guests);
}

static void sweep(void *context, const Stop *stop) {
  Guests *guests = context;
  LOCK(&guests->mutex);
  for (size_t i = guests->all.count; i-- > 0;) {
    const Guest *guest = guests->all.items[i];
    if (guest->keep_alive_ms && (monotonic_ns() - guest->last_use_ns) / 1000000 > guest->keep_alive_ms)
      evict(guests, i);
  }
}

Status *guests_find(Guests *guests, uint64_t id, Guest **guest) {
  LOCK(&guests->mutex);
  VEC_EACH (known, &guests->all) {
    if ((*known)->id != id) continue;
    (*known)->last_use_ns = monotonic_ns();
    return *guest = object_share(*known), OK;
  }
  return fail(ABORTED,
              "Unable to find a context_id matching the specified one (%lu). Perhaps the worker was "
              "restarted, or the context expired?",
              id);
}

void guest_done(Guest *guest) {
  guest->last_use_ns = monotonic_ns();
  object_release(guest);
}

Status *guest_keep(Guest *guest, int64_t op_id, int index, Handle *handle) {
  SCOPED(free_kept_scoped) Kept *kept = NEW(Kept);
  TRY_ALLOC(kept);
  *kept = (Kept){{op_id, index}, handle_share(handle)};
  LOCK(&guest->mutex);
  Kept *replaced = map_get(&guest->handles, key_bytes(kept->key));
  TRY_ALLOC(map_put(&guest->handles, key_bytes(kept->key), kept));
  kept = replaced;
  return OK;
}

static Status *no_handle(const PbRemoteHandle *name) {
  return fail(INVALID_ARGUMENT,
              "Unable to find the relevant tensor remote_handle: Op ID: %ld, Output num: %d", name->op_id,
              name->output_num);
}

Status *guest_handle(Guest *guest, const PbRemoteHandle *name, Handle **handle) {
  LOCK(&guest->mutex);
  const Kept *kept = map_get(&guest->handles, key_bytes((int64_t[]){name->op_id, name->output_num}));
  return kept ? (*handle = handle_share(kept->handle), OK) : no_handle(name);
}

Status *guest_drop(Guest *guest, const PbRemoteHandle *name) {
  LOCK(&guest->mutex);
  SCOPED(free_kept_scoped)
  Kept *kept = map_remove(&guest->handles, key_bytes((int64_t[]){name->op_id, name->output_num}));
  return kept ? OK : no_handle(name);
}

static Status *parse_own_spec(Server *server, Str server_def, Spec **spec) {
  SCOPED(object_release_scoped) Spec *own = server_share(server, &server->spec);
  TRY(spec_parse(server_def, spec));
  if (server->network->is_loopback_only) TRY(spec_check_plain_text(*spec));
  REQUIRE(text_equal((*spec)->self->name, own->self->name), "This server is %s, not %s", own->self->name,
          (*spec)->self->name);
  return OK;
}

// A client's own server keeps the collectives that the client has set up.
static Status *install_view(Server *server, Guest *guest, Spec *spec, const PbDeviceAttributes *devices,
                            size_t count, uint64_t view_id) {
  SCOPED(object_release_scoped) View *view = view_new(spec, guest->id, view_id);
  TRY_ALLOC(view && VEC_RESERVE(&view->links, (size_t)spec->count));
  for (const ClusterTask *task = spec->tasks; task < spec->tasks + spec->count; task++) {
    if (task == spec->self) continue;
    TRY(link_new(server->network, spec, task, guest->id, spec->config.timeout_ms,
                 &view->links.items[view->links.count]));
    TRY(link_add_devices(view->links.items[view->links.count++], devices, count));
  }
  if (server->owns_host) TRY(server_configure(server, spec));
  SCOPED(object_release_scoped) Groups *groups = server_share(server, &server->groups);
  collectives_connect(guest->context->runtime.collectives, &groups->transport);
  cluster_set_view((Cluster *)guest->context->remote, view);
  return OK;
}

static uint64_t view_id_of(Guest *guest) {
  SCOPED(object_release_scoped) View *view = cluster_view(guest->context);
  return view ? view->id : 0;
}

static Status *new_guest(Server *server, const PbCreateContextRequest *request, Guest **guest) {
  const Runtime *host = &server->host->runtime;
  Cluster *cluster;
  TRY_ALLOC(*guest = object_new(&guest_type));
  (*guest)->id = request->context_id;
  (*guest)->keep_alive_ms = MIN(MAX(request->keep_alive_secs, 0), INT32_MAX) * 1000;
  (*guest)->last_use_ns = monotonic_ns();
  TRY(context_new(&host->config, false, COPY_SILENTLY, &(*guest)->context));
  device_set_borrow(&(*guest)->context->runtime.devices, &host->devices);
  (*guest)->context->runtime.write_gradient = host->write_gradient;
  TRY(cluster_of((*guest)->context, &cluster));
  cluster->is_guest = true;
  cluster->num_ops = (int64_t)(random_seed() % GUEST_OP_IDS);
  return OK;
}

Status *handle_create_context(Exchange *exchange) {
  READ_REQUEST(CreateContextRequest, request);
  Server *server = exchange->server;
  Guests *guests = server->guests;
  SCOPED(object_release_scoped) Spec *spec = NULL;
  SCOPED(object_release_scoped) Guest *guest = NULL;
  PbCreateContextResponse reply = {0};
  TRY(parse_own_spec(server, request.server_def, &spec));
  TRY(new_guest(server, &request, &guest));
  TRY(list_devices(&server->host->runtime.devices, &exchange->arena, &reply.devices));
  LOCK(&guests->mutex);
  REQUIRE_OR(UNAVAILABLE, !guests->is_closed, "The server is stopping");
  VEC_EACH (known, &guests->all)
    REQUIRE((*known)->id != guest->id || view_id_of(*known) <= request.context_view_id,
            "Context %lu exists already, with a later view", guest->id);
  TRY(install_view(server, guest, spec, request.cluster_devices.items, request.cluster_devices.count,
                   request.context_view_id));
  if (guest->keep_alive_ms) TRY(ticker_start(&guests->sweeper, SWEEP_MS, sweep, guests));
  for (size_t i = guests->all.count; i-- > 0;)
    if (request.clear_existing_contexts || guests->all.items[i]->id == guest->id) evict(guests, i);
  TRY_ALLOC(VEC_PUSH(&guests->all, guest));
  guest = NULL;
  return REPLY(CreateContextResponse, &reply);
}

static Status *advance_view(Guest *guest, uint64_t view_id) {
  SCOPED(object_release_scoped) View *before = cluster_view(guest->context);
  REQUIRE_OR(ABORTED, before, "The context has been closed on this worker");
  SCOPED(object_release_scoped) View *view = view_new(before->spec, guest->id, view_id);
  TRY_ALLOC(view && VEC_RESERVE(&view->links, before->links.count));
  VEC_EACH (link, &before->links) view->links.items[view->links.count++] = object_share(*link);
  cluster_set_view((Cluster *)guest->context->remote, view);
  return OK;
}

Status *handle_update_context(Exchange *exchange) {
  READ_REQUEST(UpdateContextRequest, request);
  SCOPED(guest_done_scoped) Guest *guest = NULL;
  SCOPED(object_release_scoped) Spec *spec = NULL;
  PbDeviceList reply = {0};
  TRY(guests_find(exchange->server->guests, request.context_id, &guest));
  // The same view again comes from a client that is trying once more.
  uint64_t current = view_id_of(guest);
  REQUIRE(request.context_view_id == current + 1 || request.context_view_id == current,
          "Context %lu is at view %lu, and cannot be updated to view %lu", guest->id, current,
          request.context_view_id);
  if (!request.cluster_devices.count) return advance_view(guest, request.context_view_id);
  TRY(parse_own_spec(exchange->server, request.server_def, &spec));
  TRY(install_view(exchange->server, guest, spec, request.cluster_devices.items,
                   request.cluster_devices.count, request.context_view_id));
  TRY(list_devices(&exchange->server->host->runtime.devices, &exchange->arena, &reply.devices));
  return REPLY(DeviceList, &reply);
}

Status *handle_keep_alive(Exchange *exchange) {
  READ_REQUEST(ContextRef, request);
  SCOPED(guest_done_scoped) Guest *guest = NULL;
  TRY(guests_find(exchange->server->guests, request.context_id, &guest));
  return REPLY(KeepAliveResponse, &(PbKeepAliveResponse){.context_view_id = view_id_of(guest)});
}

Status *handle_close_context(Exchange *exchange) {
  READ_REQUEST(ContextRef, request);
  Guests *guests = exchange->server->guests;
  LOCK(&guests->mutex);
  for (size_t i = guests->all.count; i-- > 0;)
    if (guests->all.items[i]->id == request.context_id &&
        view_id_of(guests->all.items[i]) <= request.context_view_id)
      evict(guests, i);
  step_clean_up(exchange->server, (int64_t)request.context_id);
  return OK;
}
