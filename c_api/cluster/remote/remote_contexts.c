// Creates, updates and expires a worker's remote contexts, and holds their tensors.
#include "cluster/remote/remote_contexts.h"

#include "cluster/collectives/groups.h"
#include "cluster/remote/rendezvous.h"

enum { SWEEP_MS = 500 };

struct RemoteContexts {
  Mutex mutex;
  VEC(RemoteContext *) all;
  bool is_closed;
  Ticker sweeper;
};

typedef struct HeldHandle {
  int64_t key[2];
  Handle *handle;
} HeldHandle;

static Str key_bytes(const int64_t *key) { return (Str){(const char *)key, 2 * sizeof *key}; }

static void free_held(HeldHandle *held) {
  if (held) handle_release(held->handle);
  mem_free(held);
}
DEFINE_SCOPED(HeldHandle, free_held)

static void destroy_remote_context(Object *object) {
  RemoteContext *remote = (RemoteContext *)object;
  MAP_EACH (entry, &remote->handles) free_held(entry->value);
  map_free(&remote->handles);
  if (remote->context) context_release(remote->context);
}

static const ObjectType remote_context_type = {"remote context", sizeof(RemoteContext),
                                               destroy_remote_context};

RemoteContexts *remote_contexts_new(void) { return NEW(RemoteContexts); }

// With the mutex. Whatever is running in the context stops.
static void evict(RemoteContexts *contexts, size_t index) {
  RemoteContext *remote = contexts->all.items[index];
  contexts->all.items[index] = VEC_LAST(&contexts->all);
  contexts->all.count--;
  cancellation_fire(&remote->context->runtime.closing,
                    fail(ABORTED, "The context has been closed on this worker"));
  cluster_set_view((Cluster *)remote->context->remote, NULL);
  object_release(remote);
}

void remote_contexts_close(RemoteContexts *contexts) {
  mutex_lock(&contexts->mutex);
  contexts->is_closed = true;
  while (contexts->all.count) evict(contexts, 0);
  mutex_unlock(&contexts->mutex);
  ticker_stop(&contexts->sweeper);
}

void remote_contexts_free(RemoteContexts *contexts) {
  if (contexts) vec_free(&contexts->all);
  mem_free(contexts);
}

static void sweep(void *context, const Stop *stop) {
  RemoteContexts *contexts = context;
  LOCK(&contexts->mutex);
  for (size_t i = contexts->all.count; i-- > 0;) {
    const RemoteContext *remote = contexts->all.items[i];
    if (remote->keep_alive_ms && (monotonic_ns() - remote->last_use_ns) / 1000000 > remote->keep_alive_ms)
      evict(contexts, i);
  }
}

Status *remote_contexts_find(RemoteContexts *contexts, uint64_t id, RemoteContext **remote) {
  LOCK(&contexts->mutex);
  VEC_EACH (known, &contexts->all) {
    if ((*known)->id != id) continue;
    (*known)->last_use_ns = monotonic_ns();
    *remote = object_share(*known);
    return OK;
  }
  return fail(ABORTED,
              "Unable to find a context_id matching the specified one (%ju). Perhaps the worker was "
              "restarted, or the context expired?",
              id);
}

void remote_context_done(RemoteContext *remote) {
  remote->last_use_ns = monotonic_ns();
  object_release(remote);
}

Status *remote_context_keep(RemoteContext *remote, int64_t op_id, int index, Handle *handle) {
  SCOPED(free_held_scoped) HeldHandle *held = NEW(HeldHandle);
  TRY_ALLOC(held);
  *held = (HeldHandle){{op_id, index}, handle_share(handle)};
  LOCK(&remote->mutex);
  HeldHandle *replaced = map_get(&remote->handles, key_bytes(held->key));
  TRY_ALLOC(map_put(&remote->handles, key_bytes(held->key), held));
  held = replaced;
  return OK;
}

static Status *no_handle(const PbRemoteHandle *name) {
  return fail(INVALID_ARGUMENT,
              "Unable to find the relevant tensor remote_handle: Op ID: %jd, Output num: %d", name->op_id,
              name->output_num);
}

Status *remote_context_handle(RemoteContext *remote, const PbRemoteHandle *name, Handle **handle) {
  LOCK(&remote->mutex);
  const HeldHandle *held = map_get(&remote->handles, key_bytes((int64_t[]){name->op_id, name->output_num}));
  if (!held) return no_handle(name);
  *handle = handle_share(held->handle);
  return OK;
}

Status *remote_context_drop(RemoteContext *remote, const PbRemoteHandle *name) {
  LOCK(&remote->mutex);
  SCOPED(free_held_scoped)
  HeldHandle *held = map_remove(&remote->handles, key_bytes((int64_t[]){name->op_id, name->output_num}));
  return held ? OK : no_handle(name);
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
static Status *install_view(Server *server, RemoteContext *remote, Spec *spec,
                            const PbDeviceAttributes *devices, size_t count, uint64_t view_id) {
  SCOPED(object_release_scoped) View *view = view_new(spec, remote->id, view_id);
  TRY_ALLOC(view && VEC_RESERVE(&view->links, (size_t)spec->count));
  for (const ClusterTask *task = spec->tasks; task < spec->tasks + spec->count; task++) {
    if (task == spec->self) continue;
    TRY(link_new(server->network, spec, task, remote->id, spec->config.timeout_ms,
                 &view->links.items[view->links.count]));
    view->links.count++;
    TRY(link_add_devices(VEC_LAST(&view->links), devices, count));
  }
  if (server->owns_host) TRY(server_configure(server, spec));
  SCOPED(object_release_scoped) Groups *groups = server_share(server, &server->groups);
  collectives_connect(remote->context->runtime.collectives, &groups->transport);
  cluster_set_view((Cluster *)remote->context->remote, view);
  return OK;
}

static uint64_t view_id_of(RemoteContext *remote) {
  SCOPED(object_release_scoped) View *view = cluster_view(remote->context);
  return view ? view->id : 0;
}

static Status *new_remote_context(Server *server, const PbCreateContextRequest *request,
                                  RemoteContext **remote) {
  const Runtime *host = &server->host->runtime;
  Cluster *cluster;
  TRY_ALLOC(*remote = object_new(&remote_context_type));
  (*remote)->id = request->context_id;
  (*remote)->keep_alive_ms = MIN(MAX(request->keep_alive_secs, 0), INT32_MAX) * 1000;
  (*remote)->last_use_ns = monotonic_ns();
  TRY(context_new(&host->config, false, COPY_SILENTLY, &(*remote)->context));
  device_set_borrow(&(*remote)->context->runtime.devices, &host->devices);
  (*remote)->context->runtime.write_gradient = host->write_gradient;
  TRY(cluster_of((*remote)->context, &cluster));
  cluster->is_remote_context = true;
  cluster->num_ops = (int64_t)(random_seed() % WORKER_OP_IDS);
  return OK;
}

Status *handle_create_context(Exchange *exchange) {
  READ_REQUEST(CreateContextRequest, request);
  Server *server = exchange->server;
  RemoteContexts *contexts = server->contexts;
  SCOPED(object_release_scoped) Spec *spec = NULL;
  SCOPED(object_release_scoped) RemoteContext *remote = NULL;
  PbCreateContextResponse reply = {0};
  TRY(parse_own_spec(server, request.server_def, &spec));
  TRY(new_remote_context(server, &request, &remote));
  TRY(list_devices(&server->host->runtime.devices, &exchange->arena, &reply.devices));
  LOCK(&contexts->mutex);
  REQUIRE_OR(UNAVAILABLE, !contexts->is_closed, "The server is stopping");
  VEC_EACH (known, &contexts->all)
    REQUIRE((*known)->id != remote->id || view_id_of(*known) <= request.context_view_id,
            "Context %ju exists already, with a later view", remote->id);
  TRY(install_view(server, remote, spec, request.cluster_devices.items, request.cluster_devices.count,
                   request.context_view_id));
  if (remote->keep_alive_ms) TRY(ticker_start(&contexts->sweeper, SWEEP_MS, sweep, contexts));
  for (size_t i = contexts->all.count; i-- > 0;)
    if (request.clear_existing_contexts || contexts->all.items[i]->id == remote->id) evict(contexts, i);
  TRY_ALLOC(VEC_PUSH(&contexts->all, remote));
  remote = NULL;
  return REPLY(CreateContextResponse, &reply);
}

static Status *advance_view(RemoteContext *remote, uint64_t view_id) {
  SCOPED(object_release_scoped) View *before = cluster_view(remote->context);
  REQUIRE_OR(ABORTED, before, "The context has been closed on this worker");
  SCOPED(object_release_scoped) View *view = view_new(before->spec, remote->id, view_id);
  TRY_ALLOC(view && VEC_RESERVE(&view->links, before->links.count));
  VEC_EACH (link, &before->links) view->links.items[view->links.count++] = object_share(*link);
  cluster_set_view((Cluster *)remote->context->remote, view);
  return OK;
}

Status *handle_update_context(Exchange *exchange) {
  READ_REQUEST(UpdateContextRequest, request);
  SCOPED(remote_context_done_scoped) RemoteContext *remote = NULL;
  SCOPED(object_release_scoped) Spec *spec = NULL;
  PbDeviceList reply = {0};
  TRY(remote_contexts_find(exchange->server->contexts, request.context_id, &remote));
  // The same view again comes from a client that is trying once more.
  uint64_t current = view_id_of(remote);
  REQUIRE(request.context_view_id == current + 1 || request.context_view_id == current,
          "Context %ju is at view %ju, and cannot be updated to view %ju", remote->id, current,
          request.context_view_id);
  if (!request.cluster_devices.count) return advance_view(remote, request.context_view_id);
  TRY(parse_own_spec(exchange->server, request.server_def, &spec));
  TRY(install_view(exchange->server, remote, spec, request.cluster_devices.items,
                   request.cluster_devices.count, request.context_view_id));
  TRY(list_devices(&exchange->server->host->runtime.devices, &exchange->arena, &reply.devices));
  return REPLY(DeviceList, &reply);
}

Status *handle_keep_alive(Exchange *exchange) {
  READ_REQUEST(ContextRef, request);
  SCOPED(remote_context_done_scoped) RemoteContext *remote = NULL;
  TRY(remote_contexts_find(exchange->server->contexts, request.context_id, &remote));
  return REPLY(KeepAliveResponse, &(PbKeepAliveResponse){.context_view_id = view_id_of(remote)});
}

Status *handle_close_context(Exchange *exchange) {
  READ_REQUEST(ContextRef, request);
  RemoteContexts *contexts = exchange->server->contexts;
  LOCK(&contexts->mutex);
  for (size_t i = contexts->all.count; i-- > 0;)
    if (contexts->all.items[i]->id == request.context_id &&
        view_id_of(contexts->all.items[i]) <= request.context_view_id)
      evict(contexts, i);
  step_clean_up(exchange->server, (int64_t)request.context_id);
  return OK;
}
