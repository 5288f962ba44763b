// Deciding whether an eager op belongs on another task, and sending it there.
#include "cluster/remote/partition.h"
#include "core/op/attr_proto.h"

typedef struct Dispatch {
  Cluster *cluster;
  Place place;
  Stop stop;
  bool waits;  // For an op that may be cancelled.
  Arena arena;
  VEC(Handle *) made;  // Remote tensors that were made for the op.
} Dispatch;

static void dispatch_free(Dispatch *dispatch) {
  VEC_EACH (handle, &dispatch->made) handle_release(*handle);
  vec_free(&dispatch->made);
  arena_free(&dispatch->arena);
}

static Status *send_item(Dispatch *dispatch, const PbQueueItem *item, int64_t op_id, const DType *types,
                         int count, Handle **results) {
  Link *link = dispatch->place.link;
  SCOPED(object_release_scoped) Reply *reply = NULL;
  if (dispatch->waits) TRY(link_drain(link, &dispatch->stop));
  TRY(dispatch->waits ? link_call(link, item, 1, &dispatch->stop, &reply)
                      : link_send(link, item, count, &dispatch->stop, &reply));
  for (int i = 0; i < count; i++)
    TRY(remote_handle_new(&(RemoteTensor){.link = link,
                                          .producer = reply,
                                          .op_id = op_id,
                                          .index = i,
                                          .dtype = types[i],
                                          .device = dispatch->place.device},
                          &results[i]));
  return OK;
}

static PbRemoteHandle *new_handle_proto(Dispatch *dispatch, const RemoteTensor *tensor) {
  PbRemoteHandle proto = remote_tensor_proto(tensor);
  return arena_copy(&dispatch->arena, &proto, sizeof proto);
}

// Gives the part of a packed handle that is on the op's task. A function may be given several.
static Status *narrow_packed(Dispatch *dispatch, const Packed *packed, bool is_call,
                             const RemoteTensor **remote) {
  PbSendPackedHandle parts = {.op_id = next_op_id(dispatch->cluster)};
  VEC_EACH (component, &packed->components) {
    const RemoteTensor *part = remote_resource_of(component);
    if (!part || part->link != dispatch->place.link || (!is_call && part->device != dispatch->place.device))
      continue;
    PbPackedPart *added = PB_ADD(&parts.handles, &dispatch->arena);
    TRY_ALLOC(added && (added->remote_handle = new_handle_proto(dispatch, part)));
    *remote = part;
  }
  REQUIRE(parts.handles.count, "The packed handle has no component on %s", dispatch->place.device->text);
  if (parts.handles.count == 1) return OK;
  const char *name =
      arena_format(&dispatch->arena, "%s/device:COMPOSITE:0", dispatch->place.link->task->name);
  TRY_ALLOC(name && VEC_PUSH(&dispatch->made, NULL));
  parts.device_name = str_of(name);
  TRY(send_item(dispatch, &(PbQueueItem){.send_packed_handle = &parts}, parts.op_id, &(DType){DT_RESOURCE}, 1,
                &VEC_LAST(&dispatch->made)));
  *remote = remote_tensor_of(VEC_LAST(&dispatch->made));
  return OK;
}

static Status *producer_error(const RemoteTensor *remote) {
  LOCK(&remote->link->mutex);
  return remote->producer ? status_copy(remote->producer->error) : OK;
}

// A tensor that is not on the op's task travels with the op, by way of this one.
static Status *write_input(Dispatch *dispatch, Handle *handle, bool is_call, PbOperationInput *input) {
  const RemoteTensor *remote = remote_tensor_of(handle);
  if (!remote || remote->link != dispatch->place.link) {
    TRY(handle_wait(handle));
    const Resource *resource = tensor_resource(&handle->tensor);
    if (!resource) {
      TRY_ALLOC(input->tensor = ARENA_NEW(&dispatch->arena, PbTensorProto, 1));
      return tensor_to_packed_proto(&handle->tensor, &dispatch->arena, input->tensor);
    }
    REQUIRE(resource->object.type == &packed_type, "A resource on %s cannot be used by an op on %s",
            resource->device ? resource->device->text : "this task", dispatch->place.device->text);
    TRY(narrow_packed(dispatch, (const Packed *)resource, is_call, &remote));
  }
  TRY(producer_error(remote));
  TRY_ALLOC(input->remote_handle = new_handle_proto(dispatch, remote));
  return OK;
}

static Status *execute_there(Cluster *cluster, Place place, const EagerOp *op, const Node *node,
                             const Inputs *inputs, Handle **results) {
  Stop cancellable = {op->cancellation ? &op->cancellation->cancellation : NULL, NO_DEADLINE};
  SCOPED(dispatch_free)
  Dispatch dispatch = {
      cluster, place, {&op->context->runtime.closing, NO_DEADLINE, &cancellable}, op->cancellation};
  const char *callee = first_callee(node);
  if (callee) TRY(link_share_functions(place.link, op->context->runtime.library, callee, &dispatch.stop));
  PbOperation operation = {
      .name = str_of(node->op), .device = str_of(place.device->text), .is_function = node->function};
  PbOperationInput *written = PB_EXTEND(&operation.op_inputs, inputs->count, &dispatch.arena);
  TRY_ALLOC(written);
  for (int i = 0; i < inputs->count; i++)
    TRY(write_input(&dispatch, inputs->handles[i], callee, &written[i]));
  TRY(attrs_to_proto(&node->attrs, &dispatch.arena, &operation.attrs));
  operation.id = next_op_id(cluster);
  return send_item(&dispatch, &(PbQueueItem){.operation = &operation}, operation.id, node->output_types,
                   node->num_outputs, results);
}

// A plain op runs where its resources are. A call runs where it is asked to, and spans tasks if they are
// elsewhere.
static Status *choose_place(const View *view, const Inputs *inputs, bool is_call, Place *place, bool *spans) {
  for (int i = inputs->count - 1; i >= 0; i--) {
    Place home;
    TRY(resource_home(view, inputs->handles[i], &home));
    if (!home.device) continue;
    if (!is_call) *place = home;
    *spans |= home.link != place->link;
  }
  return OK;
}

static bool takes_functions(const EagerOp *op) {
  for (int i = 0; i < op->def->num_attrs; i++)
    if (op->def->attrs[i].kind == ATTR_FUNC) return true;
  return op->function;
}

Status *cluster_execute(RemoteHook *hook, const EagerOp *op, const Inputs *inputs, Handle **results,
                        int *count, bool *is_done) {
  SCOPED(object_release_scoped) View *view = cluster_view(op->context);
  if (!view) return OK;
  Place place = op->device ? view_place(view, &op->device->spec) : (Place){0};
  bool is_call = takes_functions(op), spans = false;
  TRY(choose_place(view, inputs, is_call, &place, &spans));
  if (!place.link && !is_call) return OK;
  SCOPED(prepared_release_scoped) Prepared *prepared = NULL;
  TRY(prepared_find(op, inputs, NULL, &prepared));
  if (is_call) {
    CallInfo *info;
    TRY(call_info(op->context->runtime.library, prepared, &info));
    spans |= reach_leaves(&info->reach, view, place.link);
  }
  if (!place.link && !spans) return OK;

  int needed = prepared->node.num_outputs;
  REQUIRE(needed <= *count, "Expecting %d outputs, but *num_retvals is %d", needed, *count);
  for (int i = 0; i < needed; i++) results[i] = NULL;
  Status *status = spans ? execute_spanning(view, op, prepared, inputs, results)
                         : execute_there((Cluster *)hook, place, op, &prepared->node, inputs, results);
  for (int i = 0; status && i < needed; i++) handle_release(TAKE(results[i]));
  if (!status) *count = needed;
  *is_done = true;
  return status_suffix(status, " [Op:%s]", op->def->name);
}

Status *cluster_copy(Context *context, Handle *handle, const char *device_name, Handle **copy) {
  SCOPED(object_release_scoped) View *view = cluster_view(context);
  DeviceSpec wanted;
  if (!view || !device_name || !device_spec_parse(str_of(device_name), &wanted)) return OK;
  Place place = view_place(view, &wanted);
  if (!place.link) return OK;
  if (handle->tensor.dtype == DT_RESOURCE) {
    *copy = handle_share(handle);
    return OK;
  }
  return eager_identity(context, handle, place.device, copy);
}
