// Running a call that spans tasks. This task steers it: it decides branches and loops, and starts the pieces.
#include "base/stack.h"
#include "cluster/remote/pieces.h"
#include "runtime/execution/interpreter.h"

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
  const Piece *piece;
  Handle **tensors;
  Thread thread;
} Job;

static Status *run_piece(const Job *job) {
  const Piece *piece = job->piece;
  SCOPED(mem_free_scoped) Handle **inputs = NEW_ARRAY(Handle *, piece->num_inputs);
  SCOPED(tensors_free) Tensors outputs = {0};
  TRY_ALLOC(inputs);
  TRY(tensors_new(&outputs, piece->num_outputs));
  for (int i = 0; i < piece->num_inputs; i++) inputs[i] = job->tensors[piece->inputs[i]];
  TRY(call(&job->op, piece->op, piece->attrs, inputs, piece->num_inputs, outputs.items, piece->num_outputs));
  for (int i = 0; i < piece->num_outputs; i++) job->tensors[piece->outputs[i]] = TAKE(outputs.items[i]);
  return OK;
}

// The first failure stops the other pieces.
static void *run_job(void *argument) {
  const Job *job = argument;
  Status *status = run_piece(job);
  if (status) cancellation_fire(&job->op.cancellation->cancellation, status);
  return NULL;
}

static Status *run_stage(const EagerOp *op, const Piece *pieces, size_t count, Handle **tensors) {
  SCOPED(mem_free_scoped) Job *jobs = NEW_ARRAY(Job, count);
  TRY_ALLOC(jobs);
  size_t started = 1;
  for (size_t i = 0; i < count; i++) {
    jobs[i] = (Job){*op, &pieces[i], tensors};
    jobs[i].op.device = pieces[i].device;
  }
  Status *status = OK;
  while (!status && started < count) {
    status = thread_start(&jobs[started].thread, 0, run_job, &jobs[started]);
    started += !status;
  }
  if (status)
    cancellation_fire(&op->cancellation->cancellation, status);
  else
    run_job(jobs);
  for (size_t i = 1; i < started; i++) thread_join(jobs[i].thread);
  return status_copy(op->cancellation->cancellation.reason);
}

// A cutting holds for the same view, default device and homes of the arguments.
static Status *find_pieces(const View *view, const EagerOp *op, Prepared *prepared, const Inputs *inputs,
                           Pieces **pieces) {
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
  CallFacts *facts;
  TRY(call_facts(library, prepared, &facts));
  LOCK(&facts->mutex);
  if (!str_equal(builder_str(&key), builder_str(&facts->key))) {
    SCOPED(object_release_scoped) Pieces *made = NULL;
    TRY(cut_function(view, library, &prepared->node, homes, place, &made));
    SWAP(facts->pieces, made);
    SWAP(facts->key, key);
  }
  *pieces = object_share(facts->pieces);
  return OK;
}

static Status *run_function(const View *view, const EagerOp *op, Prepared *prepared, const Inputs *inputs,
                            Handle **results) {
  SCOPED(object_release_scoped) Pieces *cut = NULL;
  SCOPED(tensors_free) Tensors tensors = {0};
  TRY(find_pieces(view, op, prepared, inputs, &cut));
  TRY(tensors_new(&tensors, cut->num_tensors));
  for (int i = 0; i < inputs->count; i++) tensors.items[i] = handle_share(inputs->handles[i]);
  const Piece *pieces = cut->pieces.items;
  for (size_t first = 0, end = 0; first < cut->pieces.count; first = end) {
    while (end < cut->pieces.count && pieces[end].stage == pieces[first].stage) end++;
    TRY(run_stage(op, pieces + first, end - first, tensors.items));
  }
  for (int i = 0; i < prepared->node.num_outputs; i++)
    results[i] = handle_share(tensors.items[cut->results[i]]);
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

static Status *steer(const View *view, const EagerOp *op, Prepared *prepared, const Inputs *inputs,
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

Status *execute_spanning(const View *view, const EagerOp *op, Prepared *call_of, const Inputs *inputs,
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
  Status *status = steer(view, &own, call_of, inputs, results);
  depth--;
  if (op->cancellation) cancellation_unwatch(&op->cancellation->cancellation, &watch);
  manager_release(own.cancellation);
  for (int i = 0; !status && i < call_of->node.num_outputs; i++)
    if (results[i]->tensor.dtype != call_of->node.output_types[i])
      status = fail(INVALID_ARGUMENT, "Result %d has the wrong type", i);
  return status;
}
