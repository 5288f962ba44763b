// Makes a context a task of a cluster, and creates its remote contexts on the workers.
#include "cluster/remote/client.h"

#include "cluster/collectives/groups.h"
#include "cluster/coordination/coordination.h"

enum { GRACE_MS = 1000, ALIVE_TIMEOUT_MS = 5000 };

Status *client_set_tls(Context *context, const Tls *tls) {
  Cluster *cluster;
  SCOPED(object_release_scoped) Network *network = NULL;
  TRY(cluster_of(context, &cluster));
  LOCK(&cluster->change_mutex);
  REQUIRE_OR(FAILED_PRECONDITION, !cluster->server, "TLS must be set before the context joins a cluster");
  TRY(network_new(tls, &network));
  SWAP(cluster->network, network);
  return OK;
}

Status *client_allow_insecure(Context *context) {
  Cluster *cluster;
  TRY(cluster_of(context, &cluster));
  LOCK(&cluster->change_mutex);
  cluster->is_insecure = true;
  return OK;
}

static void replace_server(Cluster *cluster, Server *server) {
  SCOPED(object_release_scoped) Server *other = object_share(server);
  mutex_lock(&cluster->mutex);
  SWAP(cluster->server, other);
  mutex_unlock(&cluster->mutex);
  if (other) server_stop(other);
}

// A server that is already this task is kept.
static Status *become_task(Context *context, Cluster *cluster, Spec *spec) {
  TRY(status_copy(context->runtime.closing.reason));
  REQUIRE_OR(PERMISSION_DENIED, !context->runtime.confinement.is_on, "Confined mode opens no connection");
  bool is_loopback_only = !cluster->is_insecure && !(cluster->network && cluster->network->tls.authority);
  if (is_loopback_only) TRY(spec_check_plain_text(spec));
  if (!cluster->network) TRY(network_new(NULL, &cluster->network));
  cluster->network->is_loopback_only = is_loopback_only;
  SCOPED(object_release_scoped)
  Spec *before = cluster->server ? server_share(cluster->server, &cluster->server->spec) : NULL;
  if (before && text_equal(before->self->address, spec->self->address) &&
      text_equal(before->self->name, spec->self->name)) {
    TRY(server_configure(cluster->server, spec));
  } else {
    SCOPED(object_release_scoped) Server *server = NULL;
    replace_server(cluster, NULL);
    TRY(context_add_cpus(context, LOCAL_TASK, spec->config.cpu_devices));
    TRY(server_new(spec, cluster->network, context, &server));
    replace_server(cluster, server);
    TRY(server_start(server));
    context_clear_caches(context);
  }
  SCOPED(object_release_scoped) Groups *groups = server_share(cluster->server, &cluster->server->groups);
  collectives_connect(context->runtime.collectives, &groups->transport);
  return OK;
}

static Status *tell_context(Link *link, const char *method, uint64_t view_id, const Stop *stop) {
  SCOPED(rpc_free) Rpc rpc = {link->network, link->task, stop};
  return RPC_TELL(&rpc, method, ContextRef,
                  &((PbContextRef){.context_id = link->context_id, .context_view_id = view_id}));
}

// Tells the workers that the next view, which may be NULL, does not have.
static void close_contexts(const View *view, const View *next) {
  for (size_t i = 0; view && i < view->links.count; i++) {
    Link *link = view->links.items[i];
    if (!next || links_find(&next->links, link->task->name) != link)
      status_free(tell_context(link, EAGER_SERVICE "CloseContext", view->id,
                               &(Stop){NULL, deadline_after_ms(GRACE_MS)}));
  }
}

// One attempt at a new view.
typedef struct Change {
  Context *context;
  Cluster *cluster;
  const JoinOptions *joining;
  const View *before;  // NULL unless it is an update.
  View *view;
  Stop stop;
  Arena arena;
  PbDeviceList devices;
  bool has_new_workers;
} Change;

static void change_free(Change *change) {
  object_release(change->view);
  arena_free(&change->arena);
}

// A worker that has lost the context counts as replaced.
static Link *staying_link(const Change *change, const ClusterTask *task) {
  Link *link = change->before ? links_find(&change->before->links, task->name) : NULL;
  if (!link || !text_equal(link->task->address, task->address)) return NULL;
  return succeeded(tell_context(link, EAGER_SERVICE "KeepAlive", 0, &change->stop)) ? link : NULL;
}

static Status *add_link(Change *change, const ClusterTask *task) {
  View *view = change->view;
  SCOPED(object_release_scoped) Link *link = object_share(staying_link(change, task));
  if (!link) {
    SCOPED(rpc_free)
    Rpc rpc = {
        .network = change->cluster->network, .task = task, .stop = &change->stop, .awaits_start = true};
    PbDeviceList list = {0};
    TRY(rpc_get_devices(&rpc, &list));
    TRY(link_new(rpc.network, view->spec, task, view->context_id, change->context->runtime.config.timeout_ms,
                 &link));
    TRY(link_add_devices(link, list.devices.items, list.devices.count));
    REQUIRE(link->devices.count, "The server at %s is not %s", task->address, task->name);
    change->has_new_workers = true;
  }
  TRY(list_devices(&link->devices, &change->arena, &change->devices.devices));
  TRY_ALLOC(VEC_PUSH(&view->links, link));
  link = NULL;
  return OK;
}

static Status *announce(Change *change, Link *link) {
  const View *view = change->view;
  SCOPED(rpc_free) Rpc rpc = {link->network, link->task, &change->stop};
  Str server_def;
  PbDeviceAttributes *devices = change->devices.devices.items;
  size_t count = change->devices.devices.count;
  TRY(spec_relabel(view->spec, spec_find(view->spec, str_of(link->task->name)), &rpc.arena, &server_def));
  if (change->before && links_find(&change->before->links, link->task->name) == link) {
    PbUpdateContextRequest update = {.context_id = view->context_id, .context_view_id = view->id};
    if (change->has_new_workers)
      update = (PbUpdateContextRequest){.server_def = server_def,
                                        .cluster_devices = {devices, count},
                                        .context_id = view->context_id,
                                        .context_view_id = view->id};
    return RPC_TELL(&rpc, EAGER_SERVICE "UpdateContext", UpdateContextRequest, &update);
  }
  PbCreateContextRequest request = {.server_def = server_def,
                                    .async = false,
                                    .keep_alive_secs = change->joining->keep_alive_secs,
                                    .cluster_devices = {devices, count},
                                    .context_id = view->context_id,
                                    .context_view_id = view->id,
                                    .clear_existing_contexts = change->joining->clears_other_contexts};
  return RPC_TELL(&rpc, EAGER_SERVICE "CreateContext", CreateContextRequest, &request);
}

static Status *attempt(Context *context, Cluster *cluster, Spec *spec, const JoinOptions *joining,
                       const View *before) {
  SCOPED(change_free)
  Change change = {.context = context,
                   .cluster = cluster,
                   .joining = joining,
                   .before = before,
                   .stop = {&context->runtime.closing, deadline_after_ms(joining->timeout_ms)}};
  change.view =
      before ? view_new(spec, before->context_id, before->id + 1) : view_new(spec, random_seed() | 1, 0);
  TRY_ALLOC(change.view);
  TRY(list_devices(&context->runtime.devices, &change.arena, &change.devices.devices));
  for (const ClusterTask *task = spec->tasks; !joining->is_local_only && task < spec->tasks + spec->count;
       task++)
    if (task != spec->self) TRY(add_link(&change, task));
  VEC_EACH (link, &change.view->links) {
    TRY(announce(&change, *link));
    TRY(link_start_upkeep(*link, (int64_t)joining->keep_alive_secs * 1000));
  }
  SCOPED(object_release_scoped) View *replaced = cluster_view(context);
  cluster_set_view(cluster, change.view);
  close_contexts(replaced, change.view);
  return OK;
}

static Status *join(Context *context, const JoinOptions *joining, bool is_update) {
  Cluster *cluster;
  SCOPED(object_release_scoped) Spec *spec = NULL;
  TRY(spec_parse(joining->server_def, &spec));
  TRY(cluster_of(context, &cluster));
  LOCK(&cluster->change_mutex);
  SCOPED(object_release_scoped) View *before = is_update ? cluster_view(context) : NULL;
  REQUIRE(before || !is_update,
          "Trying to update a context with invalid context id: it has not joined a cluster");
  TRY(become_task(context, cluster, spec));
  for (int retries = joining->retries;; retries--) {
    Status *status = attempt(context, cluster, spec, joining, before);
    if (!status || retries <= 0 || (status->code != UNAVAILABLE && status->code != DEADLINE_EXCEEDED))
      return status;
    status_free(status);
  }
}

Status *client_connect(Context *context, const JoinOptions *joining) { return join(context, joining, false); }
Status *client_update(Context *context, const JoinOptions *joining) { return join(context, joining, true); }

Status *client_enable_collectives(Context *context, Str server_def) {
  Cluster *cluster;
  SCOPED(object_release_scoped) Spec *spec = NULL;
  TRY(spec_parse(server_def, &spec));
  TRY(cluster_of(context, &cluster));
  LOCK(&cluster->change_mutex);
  TRY(become_task(context, cluster, spec));
  return coordination_start(cluster->server, spec, &(Stop){&context->runtime.closing, NO_DEADLINE});
}

static Status *open_groups(Context *context, const char *task_name, Groups **groups,
                           const ClusterTask **task) {
  SCOPED(object_release_scoped) Server *server = cluster_server(context);
  REQUIRE(server, "The context has not joined a cluster, so it knows no task %s", task_name);
  *groups = server_share(server, &server->groups);
  return spec_require((*groups)->spec, str_of(task_name), task);
}

Status *client_check_alive(Context *context, const char *task_name, bool *is_alive) {
  SCOPED(object_release_scoped) Groups *groups = NULL;
  SCOPED(rpc_free)
  Rpc rpc = {.stop = &(Stop){&context->runtime.closing, deadline_after_ms(ALIVE_TIMEOUT_MS)}};
  TRY(open_groups(context, task_name, &groups, &rpc.task));
  rpc.network = groups->network;
  *is_alive = succeeded(rpc_get_devices(&rpc, &(PbDeviceList){0}));
  return OK;
}

Status *client_check_peer(Context *context, const char *task_name, int64_t timeout_ms) {
  SCOPED(object_release_scoped) Groups *groups = NULL;
  const ClusterTask *task;
  TRY(open_groups(context, task_name, &groups, &task));
  return groups_check_peer(groups, task, &(Stop){&context->runtime.closing, deadline_after_ms(timeout_ms)});
}

void client_close(Context *context) {
  Cluster *cluster = (Cluster *)context->remote;
  if (!cluster) return;
  LOCK(&cluster->change_mutex);
  SCOPED(object_release_scoped) View *view = cluster_view(context);
  // Ops that were sent without waiting get a moment to finish.
  Stop moment = {NULL, deadline_after_ms(GRACE_MS)};
  for (size_t i = 0; view && i < view->links.count; i++)
    status_free(link_drain(view->links.items[i], &moment));
  cluster_set_view(cluster, NULL);
  close_contexts(view, NULL);
  replace_server(cluster, NULL);
}
