// A context's view of its cluster, and where in it an op belongs.
#include "cluster/cluster.h"

void links_free(Links *links) {
  VEC_EACH (link, links) object_release(*link);
  vec_free(links);
}

Link *links_find(const Links *links, const char *task_name) {
  VEC_EACH (link, links)
    if (text_equal((*link)->task->name, task_name)) return *link;
  return NULL;
}

static void destroy_view(Object *object) {
  links_free(&((View *)object)->links);
  object_release(((View *)object)->spec);
}

View *view_new(Spec *spec, uint64_t context_id, uint64_t id) {
  static const ObjectType type = {"cluster view", sizeof(View), destroy_view};
  View *view = object_new(&type);
  if (view) *view = (View){{&type, 1}, object_share(spec), context_id, id};
  return view;
}

static void destroy_cluster(Object *object) {
  Cluster *cluster = (Cluster *)object;
  object_release(cluster->view);
  object_release(cluster->network);
}

Status *cluster_of(Context *context, Cluster **cluster) {
  static const ObjectType type = {"cluster", sizeof(Cluster), destroy_cluster};
  LOCK(&context->mutex);
  *cluster = (Cluster *)context->remote;
  if (*cluster) return OK;
  TRY_ALLOC(*cluster = object_new(&type));
  (*cluster)->hook.execute = cluster_execute;
  (*cluster)->hook.forget_function = cluster_forget_function;
  context->remote = &(*cluster)->hook;
  return OK;
}

static void *share_field(Cluster *cluster, void *field) {
  LOCK(&cluster->mutex);
  return object_share(*(void **)field);
}

View *cluster_view(Context *context) {
  Cluster *cluster = (Cluster *)context->remote;
  return cluster ? share_field(cluster, &cluster->view) : NULL;
}

Server *cluster_server(Context *context) {
  Cluster *cluster = (Cluster *)context->remote;
  return cluster ? share_field(cluster, &cluster->server) : NULL;
}

void cluster_set_view(Cluster *cluster, View *view) {
  SCOPED(object_release_scoped) View *other = object_share(view);
  mutex_lock(&cluster->mutex);
  SWAP(cluster->view, other);
  mutex_unlock(&cluster->mutex);
  if (!other) return;
  VEC_EACH (link, &other->links)
    if (!view || links_find(&view->links, (*link)->task->name) != *link)
      link_close(*link,
                 fail(UNAVAILABLE, "This tensor was on %s, which has left the cluster or been replaced",
                      (*link)->task->name));
}

Place view_place(const View *view, const DeviceSpec *wanted) {
  const ClusterTask *self = view->spec->self;
  bool may_be_here = (!wanted->job.size || str_equal(wanted->job, self->job)) &&
                     (wanted->task < 0 || wanted->task == self->index);
  if (may_be_here || str_is(wanted->job, "localhost")) return (Place){0};
  VEC_EACH (link, &view->links) {
    const Device *device = device_set_find(&(*link)->devices, wanted);
    if (device) return (Place){*link, device->name};
  }
  return (Place){0};
}

Status *resource_home(const View *view, Handle *handle, Place *home) {
  *home = (Place){0};
  if (handle->tensor.dtype != DT_RESOURCE) return OK;
  TRY(handle_wait(handle));
  const RemoteTensor *remote = remote_tensor_of(handle);
  const Resource *resource = tensor_resource(&handle->tensor);
  *home = (Place){remote ? remote->link : NULL, resource ? resource->device : NULL};
  return remote ? status_copy(remote->link->gone.reason) : OK;
}

Status *cluster_wait(Context *context) {
  SCOPED(object_release_scoped) View *view = cluster_view(context);
  Status *first = OK;
  for (size_t i = 0; view && i < view->links.count; i++) {
    Status *status = link_drain(view->links.items[i], NULL);
    if (!first) SWAP(first, status);
    status_free(status);
  }
  return first;
}

void cluster_forget_function(Context *context, const char *name) {
  SCOPED(object_release_scoped) View *view = cluster_view(context);
  for (size_t i = 0; view && i < view->links.count; i++) link_forget_function(view->links.items[i], name);
}
