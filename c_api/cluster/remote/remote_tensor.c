// Handles of tensors that are on a worker.
#include "cluster/transport/link.h"
#include "core/tensor/tensor_proto.h"

enum { INLINE_RESULTS = -1 };  // The id of an op whose outputs come back in its reply.

static void destroy_remote_tensor(Object *object) {
  RemoteTensor *tensor = (RemoteTensor *)object;
  Link *link = tensor->link;
  mutex_lock(&link->mutex);
  if (tensor->maker && VEC_PUSH(&link->releases, (Release){tensor->op_id, tensor->index, tensor->maker}))
    tensor->maker = NULL;
  mutex_unlock(&link->mutex);
  object_release(tensor->maker);
  object_release(link);
}

static const ObjectType remote_tensor_type = {"remote tensor", sizeof(RemoteTensor), destroy_remote_tensor};

PbRemoteHandle remote_tensor_proto(const RemoteTensor *tensor) {
  Str device = str_of(tensor->device->text);
  return (PbRemoteHandle){.op_id = tensor->op_id, tensor->index, device, device, (int32_t)tensor->dtype};
}

static bool is_newest(Link *link, const Reply *reply) {
  LOCK(&link->mutex);
  return !link->newest || link->newest == reply;
}

static Status *fetch(Elsewhere *elsewhere, Tensor *fetched) {
  RemoteTensor *tensor = (RemoteTensor *)elsewhere;
  Link *link = tensor->link;
  PbRemoteHandle handle = remote_tensor_proto(tensor);
  PbAttrEntry type = {.key = str_of("T"), &(PbAttrValue){.type = handle.dtype, .has_type = true}};
  PbQueueItem item = {.operation =
                          &(PbOperation){.id = INLINE_RESULTS,
                                         str_of("Identity"),
                                         {&type, 1},
                                         handle.device,
                                         .op_inputs = {&(PbOperationInput){.remote_handle = &handle}, 1}}};
  SCOPED(object_release_scoped) Reply *reply = NULL;
  // In the stream it would wait behind later ops, which may be waiting for it.
  bool uses_stream = tensor->maker && is_newest(link, tensor->maker);
  SCOPED(status_free_scoped) Status *unsent = uses_stream ? link_send(link, &item, 1, NULL, &reply) : OK;
  Status *status = tensor->maker ? link_await(link, tensor->maker, NULL) : OK;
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
  if (!tensor->maker) return OK;
  TRY(link_await(tensor->link, tensor->maker, NULL));
  const PbQueueResponse *response = &tensor->maker->response;
  return (size_t)tensor->index < response->shape.count
             ? shape_from_proto(&response->shape.items[tensor->index], shape)
             : OK;
}

// What a local resource tensor holds in place of a resource on a worker.
typedef struct StandIn {
  Resource resource;
  RemoteTensor *remote;
} StandIn;

static void destroy_stand_in(Object *object) { object_release(((StandIn *)object)->remote); }

static const ObjectType stand_in_type = {"resource of another task", sizeof(StandIn), destroy_stand_in};

Status *remote_handle_new(const RemoteTensor *description, Handle **handle) {
  SCOPED(object_release_scoped) RemoteTensor *tensor = object_new(&remote_tensor_type);
  TRY_ALLOC(tensor);
  *tensor = *description;
  tensor->elsewhere = (Elsewhere){{&remote_tensor_type, 1}, await_shape, fetch};
  object_share(tensor->link);
  object_share(tensor->maker);
  if (tensor->dtype != DT_RESOURCE)
    return handle_new_elsewhere(tensor->dtype, tensor->device, &tensor->elsewhere, handle);
  SCOPED(object_release_scoped) StandIn *stand_in = object_new(&stand_in_type);
  TRY_ALLOC(stand_in);
  stand_in->resource.device = tensor->device;
  stand_in->resource.container = stand_in->resource.name = (char *)"";
  stand_in->remote = object_share(tensor);
  Tensor scalar;
  TRY(tensor_from_object(&scalar, DT_RESOURCE, stand_in));
  return handle_new(&scalar, tensor->device, handle);
}

RemoteTensor *remote_resource_of(const Tensor *tensor) {
  const Resource *resource = tensor_resource(tensor);
  return resource && resource->object.type == &stand_in_type ? ((const StandIn *)resource)->remote : NULL;
}

RemoteTensor *remote_tensor_of(const Handle *handle) {
  if (handle->elsewhere)
    return handle->elsewhere->object.type == &remote_tensor_type ? (RemoteTensor *)handle->elsewhere : NULL;
  return handle->state == HANDLE_READY ? remote_resource_of(&handle->tensor) : NULL;
}
