// Running a call that spans tasks. This task drives it: it decides branches and loops, and starts the
// partitions.
#include "base/stack.h"
#include "cluster/remote/partition.h"

typedef VEC(Handle *) Tensors;

static void tensors_free(Tensors *tensors) {
  VEC_EACH (handle, tensors) handle_release(*handle);
  vec_free(tensors);
}

static Status *tensors_new(Tensors *tensors, int count) {
  TRY_ALLOC(tensors->items = NEW_ARRAY(Handle *, count));
  tensors->count = (size_t)count;
  return OK;
}

// Runs it as the caller's own op would be run, and waits for it.
static Status *call(const EagerOp *caller, const char *name, const Attrs *attrs, Handle *const *inputs,
                    int num_inputs, Handle **results, int num_results) {
  SCOPED(eager_op_free) EagerOp op = {0};
  TRY(eager_op_init(&op, caller->context, name));
  if (attrs) TRY(attrs_put_all(&op.attrs, attrs));
  EagerOp placed = op;
  placed.device = caller->device;
  placed.cancellation = caller->cancellation;
  int count = num_results;
  TRY(eager_execute(&placed, &(Inputs){inputs, NULL, num_inputs}, results, &count));
  REQUIRE(count == num_results, "Function '%s' has %d results, but %d are expected", name, count,
          num_results);
  return executor_wait(context_choice(caller->context).executor);
}

static Status *call_ref(const EagerOp *caller, const FunctionRef *ref, Handle *const *inputs, int num_inputs,
                        Handle **results, int num_results) {
  REQUIRE(ref, "%s names no function", caller->def->name);
  return call(caller, ref->name, &ref->attrs, inputs, num_inputs, results, num_results);
}

typedef struct Job {
  EagerOp op;  // Gives the context, the device and the stage's cancellation.
  const Partition *partition;
  Handle **tensors;
  Thread thread;
} Job;

static Status *run_partition(const Job *job) {
  const Partition *partition = job->partition;
  SCOPED(mem_free_scoped) Handle **inputs = NEW_ARRAY(Handle *, partition->num_inputs);
  SCOPED(tensors_free) Tensors outputs = {0};
  TRY_ALLOC(inputs);
  TRY(tensors_new(&outputs, partition->num_outputs));
  for (int i = 0; i < partition->num_inputs; i++) inputs[i] = job->tensors[partition->inputs[i]];
  TRY(call(&job->op, partition->op, partition->attrs, inputs, partition->num_inputs, outputs.items,
           partition->num_outputs));
  for (int i = 0; i < partition->num_outputs; i++)
    job->tensors[partition->outputs[i]] = TAKE(outputs.items[i]);
  return OK;
}

// The first failure stops the other partitions.
static void *run_job(void *argument) {
  const Job *job = argument;
  Status *status = run_partition(job);
  if (status) cancellation_fire(&job->op.cancellation->cancellation, status);
  return NULL;
}

static Status *run_stage(const EagerOp *op, const Partition *partitions, size_t count, Handle **tensors) {
  SCOPED(mem_free_scoped) Job *jobs = NEW_ARRAY(Job, count);
  TRY_ALLOC(jobs);
  size_t started = 1;
  for (size_t i = 0; i < count; i++) {
    jobs[i] = (Job){*op, &partitions[i], tensors};
    jobs[i].op.device = partitions[i].device;
  }
  Status *status = OK;
  while (!status && started < count) {
    status = thread_start(&jobs[started].thread, 0, run_job, &jobs[started]);
    if (!status) started++;
  }
  if (status)
    cancellation_fire(&op->cancellation->cancellation, status);
  else
    run_job(jobs);
  for (size_t i = 1; i < started; i++) thread_join(jobs[i].thread);
  return status_copy(op->cancellation->cancellation.reason);
}

// A partitioning holds for the same view, default device and homes of the arguments.
static Status *find_partitions(const View *view, const EagerOp *op, Prepared *prepared, const Inputs *inputs,
                               PartitionedFunction **partitions) {
  FunctionLibrary *library = op->context->runtime.library;
  SCOPED(mem_free_scoped) Place *homes = NEW_ARRAY(Place, inputs->count);
  SCOPED(builder_free) StrBuilder key = {0};
  TRY_ALLOC(homes);
  Place place = op->device ? view_place(view, &op->device->spec) : (Place){0};
  if (!place.link) place.device = op->device;
  for (int i = 0; i < inputs->count; i++) TRY(resource_home(view, inputs->handles[i], &homes[i]));
  builder_append(&key, (uint64_t[]){view->context_id, view->id, (uintptr_t)op->device}, 3 * sizeof(uint64_t));
  builder_append(&key, homes, (size_t)inputs->count * sizeof *homes);
  TRY_ALLOC(!key.failed);
  CallInfo *info;
  TRY(call_info(library, prepared, &info));
  LOCK(&info->mutex);
  if (!str_equal(builder_str(&key), builder_str(&info->key))) {
    SCOPED(object_release_scoped) PartitionedFunction *made = NULL;
    TRY(partition_function(view, library, &prepared->node, homes, place, &made));
    SWAP(info->partitions, made);
    SWAP(info->key, key);
  }
  *partitions = object_share(info->partitions);
  return OK;
}

static Status *run_function(const View *view, const EagerOp *op, Prepared *prepared, const Inputs *inputs,
                            Handle **results) {
  SCOPED(object_release_scoped) PartitionedFunction *function = NULL;
  SCOPED(tensors_free) Tensors tensors = {0};
  TRY(find_partitions(view, op, prepared, inputs, &function));
  TRY(tensors_new(&tensors, function->num_tensors));
  for (int i = 0; i < inputs->count; i++) tensors.items[i] = handle_share(inputs->handles[i]);
  const Partition *partitions = function->partitions.items;
  for (size_t first = 0, end = 0; first < function->partitions.count; first = end) {
    while (end < function->partitions.count && partitions[end].stage == partitions[first].stage) end++;
    TRY(run_stage(op, partitions + first, end - first, tensors.items));
  }
  for (int i = 0; i < prepared->node.num_outputs; i++)
    results[i] = handle_share(tensors.items[function->results[i]]);
  return OK;
}

static Status *run_loop(const EagerOp *op, const Attrs *attrs, const Inputs *inputs, Handle **results) {
  for (int i = 0; i < inputs->count; i++) results[i] = handle_share(inputs->handles[i]);
  for (;;) {
    SCOPED(handle_release_scoped) Handle *answer = NULL;
    SCOPED(tensors_free) Tensors next = {0};
    bool goes_on = false;
    TRY(call_ref(op, attr_function(attrs, "cond"), results, inputs->count, &answer, 1));
    TRY(handle_wait(answer));
    TRY(tensor_truth(&answer->tensor, &goes_on));
    if (!goes_on) return OK;
    TRY(tensors_new(&next, inputs->count));
    TRY(call_ref(op, attr_function(attrs, "body"), results, inputs->count, next.items, inputs->count));
    for (int i = 0; i < inputs->count; i++) SWAP(results[i], next.items[i]);
  }
}

static Status *run_branch(const EagerOp *op, const Node *node, const Inputs *inputs, Handle **results) {
  const Attr *branches = attr_list(&node->attrs, "branches", ATTR_FUNC);
  const Tensor *selector = &inputs->handles[0]->tensor;
  bool truth = false;
  int chosen = 0;
  TRY(handle_wait(inputs->handles[0]));
  TRY(branches->count ? choose_branch(selector, branches->count, &chosen) : tensor_truth(selector, &truth));
  const FunctionRef *ref = branches->count
                               ? &branches->functions[chosen]
                               : attr_function(&node->attrs, truth ? "then_branch" : "else_branch");
  return call_ref(op, ref, inputs->handles + 1, inputs->count - 1, results, node->num_outputs);
}

static Status *run_spanning(const View *view, const EagerOp *op, Prepared *prepared, const Inputs *inputs,
                            Handle **results) {
  const Node *node = &prepared->node;
  if (node->function) return run_function(view, op, prepared, inputs, results);
  if (strstr(node->op, "PartitionedCall"))
    return call_ref(op, attr_function(&node->attrs, "f"), inputs->handles, inputs->count, results,
                    node->num_outputs);
  if (strstr(node->op, "While")) return run_loop(op, &node->attrs, inputs, results);
  REQUIRE_OR(UNIMPLEMENTED, strstr(node->op, "If") || strstr(node->op, "Case"), "%s cannot span tasks",
             node->op);
  return run_branch(op, node, inputs, results);
}

static void pass_cancellation_on(void *context) {
  cancellation_fire(&((CancellationManager *)context)->cancellation,
                    fail(CANCELLED, "The function was cancelled"));
}

Status *execute_spanning(const View *view, const EagerOp *op, Prepared *prepared, const Inputs *inputs,
                         Handle **results) {
  enum { MAX_DEPTH = 200 };
  static _Thread_local int depth;
  TRY(stack_check());
  REQUIRE_OR(RESOURCE_EXHAUSTED, depth < MAX_DEPTH, "Calls that span tasks are nested past the limit of %d",
             MAX_DEPTH);
  EagerOp own = *op;
  TRY_ALLOC(own.cancellation = manager_new());
  CancelWatch watch = {.notify = pass_cancellation_on, .context = own.cancellation};
  if (op->cancellation) cancellation_watch(&op->cancellation->cancellation, &watch);
  depth++;
  Status *status = run_spanning(view, &own, prepared, inputs, results);
  depth--;
  if (op->cancellation) cancellation_unwatch(&op->cancellation->cancellation, &watch);
  manager_release(own.cancellation);
  for (int i = 0; !status && i < prepared->node.num_outputs; i++)
    if (results[i]->tensor.dtype != prepared->node.output_types[i])
      status = fail(INVALID_ARGUMENT, "Result %d has the wrong type", i);
  return status;
}
