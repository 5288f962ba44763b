// Running an eager op, now or on an executor's thread.
#include "base/float_mode.h"
#include "base/log.h"
#include "runtime/eager/custom_device.h"
#include "runtime/eager/prepared.h"
#include "runtime/execution/program.h"

enum { FEW_TENSORS = 8 };

// An op that is ready to run.
typedef struct Call {
  Context *context;
  Prepared *prepared;
  CancellationManager *cancellation;
  Handle *const *inputs;
  const struct Rendezvous *rendezvous;  // These two are NULL unless it is part of a step across tasks.
  const Stop *step_stop;
} Call;

// Room for a call's tensors, on the stack unless they are many.
typedef struct Operands {
  const Tensor **inputs;
  Tensor *outputs;
  const DeviceName **devices;  // Of the outputs.
  void *heap;
  const Tensor *few_inputs[FEW_TENSORS];
  const DeviceName *few_devices[FEW_TENSORS];
  Tensor few_outputs[FEW_TENSORS];
} Operands;

static void operands_free(Operands *operands) {
  if (operands->heap) mem_free(operands->heap);
}

static Status *operands_fill(Operands *operands, const Call *call) {
  const Node *node = &call->prepared->node;
  operands->inputs = operands->few_inputs;
  operands->outputs = operands->few_outputs;
  operands->devices = operands->few_devices;
  operands->heap = NULL;
  if (UNLIKELY(node->num_inputs > FEW_TENSORS || node->num_outputs > FEW_TENSORS)) {
    size_t outputs = (size_t)node->num_outputs, pointers = outputs + (size_t)node->num_inputs;
    TRY_ALLOC(operands->heap = mem_alloc(outputs * sizeof(Tensor) + pointers * sizeof(void *)));
    operands->outputs = operands->heap;
    operands->devices = (const DeviceName **)(operands->outputs + outputs);
    operands->inputs = (const Tensor **)(operands->devices + outputs);
  }
  const DeviceName *device = call->prepared->device->name;
  for (int i = 0; i < node->num_inputs; i++) {
    TRY(handle_wait(call->inputs[i]));
    const Tensor *tensor = &call->inputs[i]->tensor;
    bool may_be_packed = tensor->dtype == DT_RESOURCE && call->prepared->kernel;
    const Tensor *component = may_be_packed ? packed_component(tensor, device) : NULL;
    operands->inputs[i] = component ? component : tensor;
  }
  for (int i = 0; i < node->num_outputs; i++) {
    operands->outputs[i].dtype = node->output_types[i];
    operands->outputs[i].buffer = NULL;
    operands->outputs[i].data = NULL;
    operands->devices[i] = device;
  }
  return OK;
}

static Status *run_kernel(const Call *call, const Stop *cancellable, Operands *operands) {
  Runtime *runtime = &call->context->runtime;
  const Kernel *kernel = call->prepared->kernel;
  const Node *node = &call->prepared->node;
  Stop stop = {&runtime->closing, deadline_after_ms(runtime->config.timeout_ms), cancellable};
  RunState state = {.threads = runtime->config.threads,
                    .functions = &function_caller,
                    .stop = &stop,
                    .collectives = runtime->collectives,
                    .rendezvous = call->rendezvous,
                    .runtime = runtime,
                    .confinement = runtime_confinement(runtime),
                    .forbids_spinning = runtime->config.forbids_spinning};
  OpContext ctx = {.op = kernel->op,
                   .attrs = &kernel->attrs,
                   .num_inputs = node->num_inputs,
                   .num_outputs = node->num_outputs,
                   .inputs = operands->inputs,
                   .outputs = operands->outputs,
                   .kernel = kernel,
                   .run = &state};
  TRY(op_infer(&ctx));
  return op_run(&ctx);
}

static Status *collect(Context *context, Prepared *prepared) {
  LOCK(&context->mutex);
  VEC_EACH (earlier, &context->collected)
    if (*earlier == prepared) return OK;
  TRY_ALLOC(VEC_PUSH(&context->collected, prepared));
  ref_acquire(&prepared->refs);
  return OK;
}

static Status *run_call(const Call *call, Operands *operands) {
  TRY(operands_fill(operands, call));
  KERNEL_FLOAT_MODE;
  Stop cancellable = {call->cancellation ? &call->cancellation->cancellation : NULL, NO_DEADLINE,
                      call->step_stop};
  if (LIKELY(call->prepared->kernel)) return run_kernel(call, &cancellable, operands);
  if (call->context->collects_graphs && call->prepared->node.function)
    TRY(collect(call->context, call->prepared));
  SCOPED(run_end) Run run = {0};
  TRY(run_begin(&run, &call->context->runtime, 0, &cancellable));
  run.state.rendezvous = call->rendezvous;
  return program_run(call->prepared->program, &run, operands->inputs, operands->outputs, operands->devices);
}

static void release_handles(Handle **handles, int count) {
  for (int i = 0; i < count; i++) handle_release(TAKE(handles[i]));
}

static Status *run_now(const Call *call, Handle **results) {
  SCOPED(operands_free) Operands operands;
  TRY(run_call(call, &operands));
  Status *status = OK;
  for (int i = 0; i < call->prepared->node.num_outputs; i++) {
    if (UNLIKELY(call->rendezvous) && !status && !operands.outputs[i].data)
      status = fail(INVALID_ARGUMENT, "The tensor that was received is dead");
    if (LIKELY(!status))
      status = handle_new(&operands.outputs[i], operands.devices[i], &results[i]);
    else
      tensor_release(&operands.outputs[i]);
  }
  return status;
}

typedef struct CallTask {
  Task task;
  Call call;
  Handle *handles[];  // The inputs, then the results.
} CallTask;

static void free_task(CallTask *task) {
  const Node *node = &task->call.prepared->node;
  release_handles(task->handles, node->num_inputs + node->num_outputs);
  prepared_release(task->call.prepared);
  if (task->call.cancellation) manager_release(task->call.cancellation);
  context_release(task->call.context);
  mem_free(task);
}
DEFINE_SCOPED(CallTask, free_task)

static Status *finish_task(Task *base, const Status *earlier) {
  SCOPED(free_task_scoped) CallTask *task = (CallTask *)base;
  const Node *node = &task->call.prepared->node;
  SCOPED(operands_free) Operands operands = {0};
  Status *status = earlier ? status_copy(earlier) : run_call(&task->call, &operands);
  for (int i = 0; i < node->num_outputs; i++) {
    Handle *result = task->handles[node->num_inputs + i];
    if (status) {
      handle_fail(result, status_copy(status));
    } else {
      result->device = operands.devices[i];
      handle_fulfil(result, &operands.outputs[i]);
    }
  }
  return status;
}

static Status *run_later(const Call *call, Executor *executor, Handle **results) {
  const Node *node = &call->prepared->node;
  size_t count = (size_t)node->num_inputs + (size_t)node->num_outputs;
  SCOPED(free_task_scoped) CallTask *task = mem_zeroed(1, sizeof *task + count * sizeof(Handle *));
  TRY_ALLOC(task);
  task->task.finish = finish_task;
  task->call = (Call){context_share(call->context), call->prepared, call->cancellation, task->handles};
  ref_acquire(&call->prepared->refs);
  if (call->cancellation) ref_acquire(&call->cancellation->refs);
  for (int i = 0; i < node->num_inputs; i++) task->handles[i] = handle_share(call->inputs[i]);
  for (int i = 0; i < node->num_outputs; i++) {
    TRY_ALLOC(results[i] = handle_new_pending(node->output_types[i], call->prepared->device->name));
    task->handles[node->num_inputs + i] = handle_share(results[i]);
  }
  TRY(executor_add(executor, &task->task));
  task = NULL;
  return OK;
}

// An op runs where its resources are, or else where it was asked to.
static Status *place(const EagerOp *op, const Inputs *inputs, Device **device) {
  const Runtime *runtime = &op->context->runtime;
  *device = runtime->devices.devices[0];
  for (int i = 0; runtime->devices.count > 1 && !op->function && i < inputs->count; i++) {
    const Handle *input = inputs->handles[i];
    if (input->tensor.dtype != DT_RESOURCE) continue;
    const Resource *resource = input->state == HANDLE_READY ? tensor_resource(&input->tensor) : NULL;
    const DeviceName *home = resource ? resource->device : input->device;
    Device *found = home ? device_set_find(&runtime->devices, &home->spec) : NULL;
    if (!found) continue;
    *device = found;
    return OK;
  }
  return op->device ? runtime_device(runtime, op->device->text, op->context->soft_placement, device) : OK;
}

static Status *check_copies(const EagerOp *op, const Inputs *inputs, const Device *device,
                            CopyPolicy policy) {
  for (int i = 0; !op->function && i < inputs->count; i++) {
    const DeviceName *home = NULL;
    DType dtype = inputs->handles[i]->tensor.dtype;
    TRY(handle_device(inputs->handles[i], &home));
    REQUIRE(home == device->name || dtype == DT_RESOURCE || (policy == COPY_INT32 && dtype == DT_INT32),
            "Tensors on conflicting devices: cannot compute %s as input #%d was expected to be on %s but is "
            "actually on %s, and the placement policy forbids a copy",
            op->def->name, i, device->name->text, home->text);
  }
  return OK;
}

Status *eager_execute(const EagerOp *op, const Inputs *inputs, Handle **results, int *count) {
  Context *context = op->context;
  if (UNLIKELY(context->runtime.closing.reason)) return status_copy(context->runtime.closing.reason);
  if (UNLIKELY(atomic_load_explicit(&context->custom_devices, memory_order_relaxed))) {
    bool is_done = false;
    TRY(custom_execute(op, inputs, results, count, &is_done));
    if (is_done) return OK;
  }
  RemoteHook *remote = atomic_load_explicit(&context->remote, memory_order_acquire);
  if (UNLIKELY(remote)) {
    bool is_done = false;
    TRY(remote->execute(remote, op, inputs, results, count, &is_done));
    if (is_done) return OK;
  }
  Device *device = NULL;
  TRY(place(op, inputs, &device));
  if (UNLIKELY(context->logs_placement))
    log_line("Executing op %s in device %s", op->def->name, device->name->text);
  SCOPED(prepared_release_scoped) Prepared *prepared = NULL;
  TRY(prepared_find(op, inputs, device, &prepared));
  int needed = prepared->node.num_outputs;
  REQUIRE(needed <= *count, "Expecting %d outputs, but *num_retvals is %d", needed, *count);
  ThreadChoice choice = context_choice(context);
  if (UNLIKELY(choice.policy == COPY_NEVER || choice.policy == COPY_INT32))
    TRY(check_copies(op, inputs, device, choice.policy));

  for (int i = 0; i < needed; i++) results[i] = NULL;
  Call call = {context, prepared, op->cancellation, inputs->handles};
  Status *status =
      choice.executor->is_async ? run_later(&call, choice.executor, results) : run_now(&call, results);
  if (UNLIKELY(status)) {
    release_handles(results, needed);
    return status_suffix(status, " [Op:%s]", op->def->name);
  }
  *count = needed;
  return OK;
}

Status *eager_execute_in_step(const EagerOp *op, const Inputs *inputs, const struct Rendezvous *rendezvous,
                              const Stop *stop, Handle **results) {
  Device *device = NULL;
  SCOPED(prepared_release_scoped) Prepared *prepared = NULL;
  TRY(runtime_device(&op->context->runtime, op->device ? op->device->text : NULL, false, &device));
  TRY(prepared_find(op, inputs, device, &prepared));
  Call call = {.context = op->context,
               .prepared = prepared,
               .inputs = inputs->handles,
               .rendezvous = rendezvous,
               .step_stop = stop};
  Status *status = run_now(&call, results);
  if (status) release_handles(results, prepared->node.num_outputs);
  return status;
}

Status *eager_identity(Context *context, Handle *handle, const DeviceName *device, Handle **copy) {
  SCOPED(eager_op_free) EagerOp identity = {0};
  TRY(eager_op_init(&identity, context, "Identity"));
  identity.device = device;
  Inputs inputs = {.handles = &handle, .groups = &(int){SINGLE_INPUT}, .count = 1, .num_groups = 1};
  return eager_execute(&identity, &inputs, copy, &(int){1});
}

Status *eager_copy(Context *context, Handle *handle, const Device *device, Handle **copy) {
  if (handle->state == HANDLE_PENDING && handle->tensor.dtype != DT_RESOURCE)
    return eager_identity(context, handle, device->name, copy);
  TRY(handle_wait(handle));
  Tensor shared;
  tensor_share(&shared, &handle->tensor);
  return handle_new(&shared, device->name, copy);
}
