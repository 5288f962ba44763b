// Running eager ops while tapes and accumulators record them.
#include "autodiff/eager/recorder.h"

#include "autodiff/eager/derivative.h"

enum { MAX_RECORDERS = 32 };

atomic_int active_recorders;

// The innermost recorder that sees this thread's ops.
static _Thread_local Recorder *innermost;
static _Thread_local int pauses;

static const RecorderType *type_of(const Recorder *recorder) {
  return (const RecorderType *)recorder->object.type;
}

static void unlink_at(Recorder **link) {
  Recorder *recorder = *link;
  *link = recorder->outer;
  recorder->is_active = false;
  active_recorders--;
  object_release(recorder);
}

Status *recorder_begin(Recorder *recorder) {
  int depth = 0;
  for (const Recorder *outer = innermost; outer; outer = outer->outer) depth += !outer->is_closed;
  REQUIRE_OR(RESOURCE_EXHAUSTED, depth < MAX_RECORDERS, "Tapes are nested past the limit of %d",
             MAX_RECORDERS);
  REQUIRE_OR(FAILED_PRECONDITION, !atomic_exchange(&recorder->is_active, true), "The %s is recording already",
             recorder->object.type->name);
  recorder->outer = innermost;
  innermost = object_share(recorder);
  active_recorders++;
  return OK;
}

Status *recorder_end(Recorder *recorder) {
  Recorder **link = &innermost;
  while (*link && *link != recorder) link = &(*link)->outer;
  REQUIRE_OR(FAILED_PRECONDITION, *link, "The %s is not recording on this thread",
             recorder->object.type->name);
  unlink_at(link);
  return OK;
}

void recorder_close(Recorder *recorder) {
  if (!recorder) return;
  recorder->is_closed = true;
  if (recorder->is_active) status_free(recorder_end(recorder));
  object_release(recorder);
}

void recording_pause(void) { pauses++; }
void recording_resume(void) { pauses -= pauses > 0; }

// The recorders that track any of an op's inputs, innermost first.
typedef struct Trackers {
  int count;
  Recorder *recorders[MAX_RECORDERS];
  Derivative *derivatives[MAX_RECORDERS];
  Derivative *outermost;  // The last of those that has a forward half, or NULL.
} Trackers;

static bool tracks(Recorder *recorder, Handle *handle) {
  return is_differentiable(handle->tensor.dtype) && type_of(recorder)->tracks(recorder, handle);
}

static void trackers_find(Trackers *trackers, Handle *const *inputs, int count) {
  trackers->count = 0;
  trackers->outermost = NULL;
  for (Recorder *recorder = pauses ? NULL : innermost; recorder && trackers->count < MAX_RECORDERS;
       recorder = recorder->outer) {
    int i = 0;
    while (i < count && (recorder->is_closed || !tracks(recorder, inputs[i]))) i++;
    if (i == count) continue;
    trackers->derivatives[trackers->count] = NULL;
    trackers->recorders[trackers->count++] = object_share(recorder);
  }
}

static void trackers_free(Trackers *trackers) {
  for (int i = 0; i < trackers->count; i++) {
    object_release(trackers->recorders[i]);
    object_release(trackers->derivatives[i]);
  }
}

static void drop_closed(void) {
  while (innermost && innermost->is_closed) unlink_at(&innermost);
}

bool is_recorded(Handle *handle) {
  SCOPED(trackers_free) Trackers trackers;
  trackers_find(&trackers, &handle, 1);
  return trackers.count;
}

// `prototype` has what the entries of all recorders share. Outer ones go first, since they watch what inner
// ones do.
static Status *record_with_each(const Trackers *trackers, const Entry *prototype, Handle *const *inputs,
                                Handle *const *outputs) {
  for (int i = trackers->count - 1; i >= 0; i--) {
    Recorder *recorder = trackers->recorders[i];
    SCOPED(object_release_scoped) Entry *entry = entry_new(prototype->context);
    TRY_ALLOC(entry);
    entry->prepared = prototype->prepared;
    if (entry->prepared) ref_acquire(&entry->prepared->refs);
    entry->rule = prototype->rule;
    entry->backward = object_share(prototype->backward);
    entry->derivative = object_share(trackers->derivatives[i]);
    entry->outermost = object_share(trackers->outermost);
    TRY(entry_describe(entry, inputs, prototype->num_inputs, outputs, prototype->num_outputs));
    for (int input = 0; input < entry->num_inputs; input++)
      entry->inputs[input].is_tracked = tracks(recorder, inputs[input]);
    // While a recorder computes, only the recorders outside it may see its ops.
    Recorder *visible = innermost;
    innermost = recorder->outer;
    Status *status = type_of(recorder)->record(recorder, entry, inputs, outputs);
    recorder->outer = innermost;
    innermost = visible;
    TRY(status);
  }
  return OK;
}

// A device may run eager ops of its own to carry this one out.
static Status *execute_unrecorded(const EagerOp *op, const Inputs *inputs, Handle **results, int *count) {
  pauses++;
  Status *status = eager_execute(op, inputs, results, count);
  pauses--;
  return status;
}

static bool has_gradients(const Node *node) {
  for (int i = 0; i < node->num_outputs; i++)
    if (is_differentiable(node->output_types[i]) && node->output_types[i] != DT_RESOURCE) return true;
  return false;
}

static Status *find_prepared(const EagerOp *op, const Inputs *inputs, Prepared **prepared) {
  prepared_release_scoped(prepared);
  *prepared = NULL;
  return prepared_find(op, inputs, op->context->runtime.devices.devices[0], prepared);
}

// Each recorder splits the forward half that the one inside it made, so it can differentiate the tensors that
// the inner one saves. `forward` gets the last forward half, if there is any.
static Status *split_for_each(Trackers *trackers, const EagerOp *op, const Inputs *inputs, EagerOp *forward,
                              Prepared **prepared) {
  SCOPED(mem_free_scoped) bool *wants = NEW_ARRAY(bool, inputs->count);
  TRY_ALLOC(wants);
  for (int i = 0; i < trackers->count; i++) {
    for (int input = 0; input < inputs->count; input++)
      wants[input] = tracks(trackers->recorders[i], inputs->handles[input]);
    Derivative *derivative;
    TRY(derivative_find(op->context, *prepared, wants, &derivative));
    trackers->derivatives[i] = object_share(derivative);
    if (derivative->error || !derivative->split.forward) continue;
    trackers->outermost = derivative;
    eager_op_free(forward);
    TRY(eager_op_init(forward, op->context, derivative->split.forward));
    TRY(find_prepared(forward, &(Inputs){inputs->handles, NULL, inputs->count}, prepared));
  }
  return OK;
}

static Status *execute_recorded(Trackers *trackers, const EagerOp *op, const Inputs *inputs, Handle **results,
                                int *count) {
  SCOPED(prepared_release_scoped) Prepared *prepared = NULL;
  TRY(find_prepared(op, inputs, &prepared));
  int num_results = prepared->node.num_outputs;
  const GradientRule *rule = prepared->program ? NULL : rule_find(op->def->name);
  if (num_results > *count || !has_gradients(&prepared->node) || (rule && !rule->derive))
    return execute_unrecorded(op, inputs, results, count);
  SCOPED(eager_op_free) EagerOp forward = {0};
  if (prepared->program) TRY(split_for_each(trackers, op, inputs, &forward, &prepared));
  EagerOp chosen = forward.def ? forward : *op;
  chosen.device = op->device;
  chosen.cancellation = op->cancellation;

  SCOPED(handles_free) Handles outputs = {0};
  int num_outputs = prepared->node.num_outputs;
  TRY(handles_of_nulls(&outputs, num_outputs));
  TRY(execute_unrecorded(&chosen, forward.def ? &(Inputs){inputs->handles, NULL, inputs->count} : inputs,
                         outputs.items, &num_outputs));
  Entry prototype = {.context = op->context,
                     .prepared = prepared,
                     .rule = rule,
                     .num_inputs = inputs->count,
                     .num_outputs = num_outputs};
  TRY(record_with_each(trackers, &prototype, inputs->handles, outputs.items));
  for (int i = 0; i < num_results; i++) results[i] = TAKE(outputs.items[i]);
  *count = num_results;
  return OK;
}

Status *recorded_execute(const EagerOp *op, const Inputs *inputs, Handle **results, int *count) {
  drop_closed();
  SCOPED(trackers_free) Trackers trackers;
  trackers_find(&trackers, inputs->handles, inputs->count);
  return trackers.count ? execute_recorded(&trackers, op, inputs, results, count)
                        : execute_unrecorded(op, inputs, results, count);
}

Status *record_custom(Context *context, Backward *backward, Handle *const *inputs, int num_inputs,
                      Handle *const *outputs, int num_outputs) {
  SCOPED(trackers_free) Trackers trackers;
  trackers_find(&trackers, inputs, num_inputs);
  Entry prototype = {
      .context = context, .backward = backward, .num_inputs = num_inputs, .num_outputs = num_outputs};
  return record_with_each(&trackers, &prototype, inputs, outputs);
}

Status *record_copy(Context *context, Handle *original, Handle *copy) {
  SCOPED(trackers_free) Trackers trackers;
  trackers_find(&trackers, &original, original->tensor.dtype != DT_RESOURCE);
  return record_with_each(
      &trackers,
      &(Entry){.context = context, .rule = rule_find("Identity"), .num_inputs = 1, .num_outputs = 1},
      &original, &copy);
}
