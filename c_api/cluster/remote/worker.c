// What a worker does for its clients: the items of a queue, and the partitions of functions.
#include "cluster/remote/remote_contexts.h"
#include "cluster/remote/rendezvous.h"
#include "core/op/attr_proto.h"
#include "graph/function.h"

enum { INLINE_RESULTS = -1 };

// One operation.
typedef struct Work {
  Exchange *exchange;
  RemoteContext *remote;
  View *view;
  EagerOp op;
  Prepared *prepared;
  Handle **handles;  // The inputs, and then the results.
  int num_inputs, num_handles;
} Work;

static void work_free(Work *work) {
  for (int i = 0; i < work->num_handles; i++) handle_release(work->handles[i]);
  mem_free(work->handles);
  prepared_release_scoped(&work->prepared);
  eager_op_free(&work->op);
  object_release(work->view);
}

static Status *handle_of_proto(const PbTensorProto *proto, const DeviceName *device, Handle **handle) {
  Tensor tensor = {0};
  TRY(tensor_from_proto(proto, &tensor));
  return handle_new(&tensor, device, handle);
}

// A function's input may be a tensor that the client has on another worker.
static Status *find_input(const Work *work, const PbOperationInput *input, Handle **handle) {
  const PbRemoteHandle *name = input->remote_handle;
  REQUIRE(name || input->tensor, "An input is neither a tensor nor a handle");
  if (!name) return handle_of_proto(input->tensor, NULL, handle);
  Status *status = remote_context_handle(work->remote, name, handle);
  DeviceSpec home;
  Place place = status && device_spec_parse(name->device, &home) ? view_place(work->view, &home) : (Place){0};
  if (!place.link || !dtype_is_valid((DType)name->dtype)) return status;
  status_free(status);
  return remote_handle_new(&(RemoteTensor){.link = place.link,
                                           .op_id = name->op_id,
                                           .index = name->output_num,
                                           .dtype = (DType)name->dtype,
                                           .device = place.device},
                           handle);
}

static Inputs inputs_of(const Work *work) { return (Inputs){work->handles, NULL, work->num_inputs}; }

static Status *work_open(Work *work, const PbOperation *operation) {
  Arena *arena = &work->exchange->arena;
  const char *name = arena_text(arena, operation->name.data, operation->name.size);
  const char *device = arena_text(arena, operation->device.data, operation->device.size);
  TRY_ALLOC(name && device && (work->handles = NEW_ARRAY(Handle *, operation->op_inputs.count)));
  REQUIRE_OR(ABORTED, work->view = cluster_view(work->remote->context),
             "The context has been closed on this worker");
  TRY(eager_op_init(&work->op, work->remote->context, name));
  TRY(eager_op_set_device(&work->op, device));
  TRY(attrs_from_proto(operation->attrs.items, operation->attrs.count, &work->op.attrs));
  work->num_inputs = (int)operation->op_inputs.count;
  work->num_handles = work->num_inputs;
  for (int i = 0; i < work->num_inputs; i++)
    TRY(find_input(work, &operation->op_inputs.items[i], &work->handles[i]));
  Inputs inputs = inputs_of(work);
  TRY(prepared_find(&work->op, &inputs, NULL, &work->prepared));
  int total = work->num_inputs + work->prepared->node.num_outputs;
  Handle **handles = mem_resize(work->handles, (size_t)total * sizeof(Handle *));
  TRY_ALLOC(handles);
  for (int i = work->num_inputs; i < total; i++) handles[i] = NULL;
  work->handles = handles;
  work->num_handles = total;
  return OK;
}

// For what has _Send or _Recv nodes, and stays on this task.
static Status *run_in_step(Work *work, int64_t step_id) {
  Inputs inputs = inputs_of(work);
  StepRendezvous step = step_rendezvous(work->exchange->server, work->view->spec, step_id);
  return eager_execute_in_step(&work->op, &inputs, &step.rendezvous, work->exchange->stop,
                               work->handles + work->num_inputs);
}

// `numbers`, which may be NULL, has the output that each result is kept as.
static Status *give_results(Work *work, int64_t op_id, const int32_t *numbers, PbQueueResponse *response) {
  Arena *arena = &work->exchange->arena;
  int count = work->num_handles - work->num_inputs;
  for (int i = 0; i < count; i++) {
    Handle *result = work->handles[work->num_inputs + i];
    TRY(handle_wait(result));
    if (op_id == INLINE_RESULTS) {
      PbTensorProto *proto = PB_ADD(&response->tensor, arena);
      TRY_ALLOC(proto);
      TRY(tensor_to_packed_proto(&result->tensor, arena, proto));
      TRY_ALLOC(proto->tensor_content.data =
                    arena_copy(arena, proto->tensor_content.data, proto->tensor_content.size));
      continue;
    }
    PbTensorShapeProto *shape = PB_ADD(&response->shape, arena);
    TRY_ALLOC(shape);
    TRY(shape_to_proto(&result->tensor.shape, arena, shape));
    TRY(remote_context_keep(work->remote, op_id, numbers ? numbers[i] : i, result));
    if (!work->op.function || numbers) continue;
    Str *device = PB_ADD(&response->device, arena);
    const DeviceName *home = result->device;
    TRY_ALLOC(device);
    *device = str_of(home && !remote_tensor_of(result) ? home->text : "");
  }
  return OK;
}

static Status *run_operation(Exchange *exchange, RemoteContext *remote, const PbOperation *operation,
                             PbQueueResponse *response) {
  SCOPED(work_free) Work work = {exchange, remote};
  TRY(work_open(&work, operation));
  const OpKernel *row = work.op.function ? NULL : kernel_find(operation->name);
  Inputs inputs = inputs_of(&work);
  if (operation->is_component_function)
    TRY(run_in_step(&work, operation->func_step_id));
  else if (row && (row->flags & OP_DEAD_VALUES))
    TRY(run_in_step(&work, (int64_t)remote->id));
  else
    TRY(eager_execute(&work.op, &inputs, work.handles + work.num_inputs,
                      &(int){work.num_handles - work.num_inputs}));
  return give_results(&work, operation->id, NULL, response);
}

static Status *keep_tensors(RemoteContext *remote, const PbSendTensor *sent) {
  DeviceSpec wanted;
  const Device *device = device_spec_parse(sent->device_name, &wanted)
                             ? device_set_find(&remote->context->runtime.devices, &wanted)
                             : NULL;
  REQUIRE(device, "%.*s unknown device.", STR_ARGS(sent->device_name));
  for (size_t i = 0; i < sent->tensors.count; i++) {
    SCOPED(handle_release_scoped) Handle *handle = NULL;
    TRY(handle_of_proto(&sent->tensors.items[i], device->name, &handle));
    TRY(remote_context_keep(remote, sent->op_id, (int)i, handle));
  }
  return OK;
}

// The parts that are on other tasks are theirs to use.
static Status *keep_packed(RemoteContext *remote, const PbSendPackedHandle *sent) {
  SCOPED(object_release_scoped) Packed *packed = object_new(&packed_type);
  TRY_ALLOC(packed && VEC_RESERVE(&packed->components, sent->handles.count));
  VEC_EACH (part, &sent->handles) {
    SCOPED(handle_release_scoped) Handle *handle = NULL;
    if (part->remote_handle && succeeded(remote_context_handle(remote, part->remote_handle, &handle)) &&
        tensor_resource(&handle->tensor))
      tensor_share(&packed->components.items[packed->components.count++], &handle->tensor);
  }
  Tensor tensor;
  SCOPED(handle_release_scoped) Handle *handle = NULL;
  TRY(tensor_from_object(&tensor, DT_RESOURCE, packed));
  TRY(handle_new(&tensor, NULL, &handle));
  return remote_context_keep(remote, sent->op_id, 0, handle);
}

// A partition comes with its own copies of what it calls, which the client has optimised. Either copy will
// do.
static Status *add_function(Context *context, Str encoded, bool may_differ) {
  SCOPED(function_release_scoped) Function *function = NULL;
  TRY(function_from_encoded(encoded, &function));
  SCOPED(function_release_scoped)
  Function *known = library_find(context->runtime.library, str_of(function_name(function)));
  if (known && may_differ) return OK;
  TRY(function_check_encoding(function));
  return context_add_function(context, function);
}

static Status *register_function(Context *context, const PbRegisterFunction *registration) {
  for (size_t i = 0; registration->library && i < registration->library->function.count; i++)
    TRY(add_function(context, registration->library->function.items[i], true));
  return add_function(context, registration->function_def, false);
}

static Status *remove_function(Exchange *exchange, Context *context, Str name) {
  const char *text = arena_text(&exchange->arena, name.data, name.size);
  TRY_ALLOC(text);
  cluster_forget_function(context, text);
  return context_remove_function(context, text);
}

static Status *run_item(Exchange *exchange, RemoteContext *remote, const PbQueueItem *item,
                        PbQueueResponse *response) {
  if (item->operation) return run_operation(exchange, remote, item->operation, response);
  if (item->handle_to_decref) return remote_context_drop(remote, item->handle_to_decref);
  if (item->send_tensor) return keep_tensors(remote, item->send_tensor);
  if (item->send_packed_handle) return keep_packed(remote, item->send_packed_handle);
  if (item->register_function) return register_function(remote->context, item->register_function);
  if (item->remove_function)
    return remove_function(exchange, remote->context, item->remove_function->function_name);
  if (item->cleanup_function) step_clean_up(exchange->server, item->cleanup_function->step_id);
  return OK;
}

static Status *handle_enqueue(Exchange *exchange) {
  READ_REQUEST(EnqueueRequest, request);
  SCOPED(remote_context_done_scoped) RemoteContext *remote = NULL;
  PbEnqueueResponse reply = {0};
  TRY(remote_contexts_find(exchange->server->contexts, request.context_id, &remote));
  TRY_ALLOC(PB_EXTEND(&reply.queue_response, request.queue.count, &exchange->arena));
  for (size_t i = 0; i < request.queue.count; i++)
    TRY(run_item(exchange, remote, &request.queue.items[i], &reply.queue_response.items[i]));
  return REPLY(EnqueueResponse, &reply);
}

static Status *handle_run_component(Exchange *exchange) {
  READ_REQUEST(RunComponentRequest, request);
  REQUIRE(request.operation, "RunComponentFunction has no operation");
  SCOPED(remote_context_done_scoped) RemoteContext *remote = NULL;
  TRY(remote_contexts_find(exchange->server->contexts, request.context_id, &remote));
  SCOPED(work_free) Work work = {exchange, remote};
  PbQueueResponse reply = {0};
  TRY(work_open(&work, request.operation));
  REQUIRE(request.output_num.count == (size_t)work.prepared->node.num_outputs,
          "The function has %d outputs, but %zu are numbered", work.prepared->node.num_outputs,
          request.output_num.count);
  TRY(run_in_step(&work, request.operation->func_step_id));
  TRY(give_results(&work, request.operation->id, request.output_num.items, &reply));
  return REPLY(QueueResponse, &reply);
}

// Every op has ended by the time that its request is answered.
static Status *handle_wait_queue(Exchange *exchange) { return OK; }

const Method eager_methods[] = {{EAGER_SERVICE "StreamingEnqueue", handle_enqueue, .is_stream = true},
                                {EAGER_SERVICE "Enqueue", handle_enqueue},
                                {EAGER_SERVICE "RunComponentFunction", handle_run_component},
                                {EAGER_SERVICE "KeepAlive", handle_keep_alive},
                                {EAGER_SERVICE "CreateContext", handle_create_context},
                                {EAGER_SERVICE "UpdateContext", handle_update_context},
                                {EAGER_SERVICE "CloseContext", handle_close_context},
                                {EAGER_SERVICE "WaitQueueDone", handle_wait_queue},
                                {0}};
