// Handles of tensors that are on a worker.
#include "cluster/transport/link.h"
#include "core/tensor/tensor_proto.h"

enum { INLINE_RESULTS = -1 };  // The id of an op whose outputs come back in its reply.

static void destroy_remote_tensor(Object *object) {
  RemoteTensor *tensor = (RemoteTensor *)object;
  Link *link = tensor->link;
  mutex_lock(&link->mutex);
  if (tensor->producer &&
      VEC_PUSH(&link->releases, (Release){tensor->op_id, tensor->index, tensor->producer}))
    tensor->producer = NULL;
  mutex_unlock(&link->mutex);
  object_release(tensor->producer);
  object_release(link);
}

static const ObjectType remote_tensor_type = {"remote tensor", sizeof(RemoteTensor), destroy_remote_tensor};

PbRemoteHandle remote_tensor_proto(const RemoteTensor *tensor) {
  Str device = str_of(tensor->device->text);
  return (PbRemoteHandle){.op_id = tensor->op_id,
                          .output_num = tensor->index,
                          .device = device,
                          .op_device = device,
                          .dtype = (int32_t)tensor->dtype};
}

static bool is_newest(Link *link, const Reply *reply) {
  LOCK(&link->mutex);
  return !link->newest || link->newest == reply;
}

static Status *fetch(Elsewhere *elsewhere, Tensor *fetched) {
  RemoteTensor *tensor = (RemoteTensor *)elsewhere;
  Link *link = tensor->link;
  PbRemoteHandle handle = remote_tensor_proto(tensor);
  PbAttrEntry type = {.key = str_of("T"), .value = &(PbAttrValue){.type = handle.dtype, .has_type = true}};
  PbQueueItem item = {.operation =
                          &(PbOperation){.id = INLINE_RESULTS,
                                         .name = str_of("Identity"),
                                         .attrs = {&type, 1},
                                         .device = handle.device,
                                         .op_inputs = {&(PbOperationInput){.remote_handle = &handle}, 1}}};
  SCOPED(object_release_scoped) Reply *reply = NULL;
  // In the stream it would wait behind later ops, which may be waiting for it.
  bool uses_stream = tensor->producer && is_newest(link, tensor->producer);
  SCOPED(status_free_scoped) Status *unsent = uses_stream ? link_send(link, &item, 1, NULL, &reply) : OK;
  Status *status = tensor->producer ? link_await(link, tensor->producer, NULL) : OK;
  if (!status && !uses_stream) status = link_call(link, &item, 1, NULL, &reply);
  if (status || unsent) return status ? status : TAKE(unsent);
  TRY(link_await(link, reply, NULL));
  REQUIRE_OR(INTERNAL,
             reply->response.tensor.count == 1 && reply->response.tensor.items->dtype == handle.dtype,
             "%s did not return the tensor", link->task->name);
  return tensor_from_proto(reply->response.tensor.items, fetched);
}

static Status *await_shape(Elsewhere *elsewhere, Shape *shape) {
  RemoteTensor *tensor = (RemoteTensor *)elsewhere;
  *shape = UNKNOWN_SHAPE;
  if (!tensor->producer) return OK;
  TRY(link_await(tensor->link, tensor->producer, NULL));
  const PbQueueResponse *response = &tensor->producer->response;
  return (size_t)tensor->index < response->shape.count
             ? shape_from_proto(&response->shape.items[tensor->index], shape)
             : OK;
}

// What a local resource tensor holds in place of a resource on a worker.
typedef struct ResourceProxy {
  Resource resource;
  RemoteTensor *remote;
} ResourceProxy;

static void destroy_proxy(Object *object) { object_release(((ResourceProxy *)object)->remote); }

static const ObjectType proxy_type = {"resource of another task", sizeof(ResourceProxy), destroy_proxy};

Status *remote_handle_new(const RemoteTensor *description, Handle **handle) {
  SCOPED(object_release_scoped) RemoteTensor *tensor = object_new(&remote_tensor_type);
  TRY_ALLOC(tensor);
  *tensor = *description;
  tensor->elsewhere = (Elsewhere){{&remote_tensor_type, 1}, await_shape, fetch};
  object_share(tensor->link);
  object_share(tensor->producer);
  if (tensor->dtype != DT_RESOURCE)
    return handle_new_elsewhere(tensor->dtype, tensor->device, &tensor->elsewhere, handle);
  SCOPED(object_release_scoped) ResourceProxy *proxy = object_new(&proxy_type);
  TRY_ALLOC(proxy);
  proxy->resource.device = tensor->device;
  proxy->resource.container = (char *)"";
  proxy->resource.name = (char *)"";
  proxy->remote = object_share(tensor);
  Tensor scalar;
  TRY(tensor_from_object(&scalar, DT_RESOURCE, proxy));
  return handle_new(&scalar, tensor->device, handle);
}

RemoteTensor *remote_resource_of(const Tensor *tensor) {
  const Resource *resource = tensor_resource(tensor);
  return resource && resource->object.type == &proxy_type ? ((const ResourceProxy *)resource)->remote : NULL;
}

RemoteTensor *remote_tensor_of(const Handle *handle) {
  if (handle->elsewhere)
    return handle->elsewhere->object.type == &remote_tensor_type ? (RemoteTensor *)handle->elsewhere : NULL;
  return handle->state == HANDLE_READY ? remote_resource_of(&handle->tensor) : NULL;
}
