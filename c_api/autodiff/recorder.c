// Running eager ops while tapes and accumulators record them.
#include "autodiff/recorder.h"

#include "autodiff/derivative.h"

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
typedef struct Audience {
  int count;
  Recorder *recorders[MAX_RECORDERS];
  Derivative *derivatives[MAX_RECORDERS];
  Derivative *outermost;  // The last of those that has a forward half, or NULL.
} Audience;

static bool tracks(Recorder *recorder, Handle *handle) {
  return is_differentiable(handle->tensor.dtype) && type_of(recorder)->tracks(recorder, handle);
}

static void audience_gather(Audience *audience, Handle *const *inputs, int count) {
  audience->count = 0;
  audience->outermost = NULL;
  for (Recorder *recorder = pauses ? NULL : innermost; recorder && audience->count < MAX_RECORDERS;
       recorder = recorder->outer) {
    int i = 0;
    while (i < count && (recorder->is_closed || !tracks(recorder, inputs[i]))) i++;
    if (i == count) continue;
    audience->derivatives[audience->count] = NULL;
    audience->recorders[audience->count++] = object_share(recorder);
  }
}

static void audience_free(Audience *audience) {
  for (int i = 0; i < audience->count; i++) {
    object_release(audience->recorders[i]);
    object_release(audience->derivatives[i]);
  }
}

static void drop_closed(void) {
  while (innermost && innermost->is_closed) unlink_at(&innermost);
}

bool is_recorded(Handle *handle) {
  SCOPED(audience_free) Audience audience;
  audience_gather(&audience, &handle, 1);
  return audience.count;
}

// `model` has what the entries of all recorders share. Outer ones go first, since they watch what inner ones
// do.
static Status *tell(const Audience *audience, const Entry *model, Handle *const *inputs,
                    Handle *const *outputs) {
  for (int i = audience->count - 1; i >= 0; i--) {
    Recorder *recorder = audience->recorders[i];
    SCOPED(object_release_scoped) Entry *entry = entry_new(model->context);
    TRY_ALLOC(entry);
    if ((entry->prepared = model->prepared)) ref_acquire(&entry->prepared->refs);
    entry->rule = model->rule;
    entry->backward = object_share(model->backward);
    entry->derivative = object_share(audience->derivatives[i]);
    entry->outermost = object_share(audience->outermost);
    TRY(entry_describe(entry, inputs, model->num_inputs, outputs, model->num_outputs));
    for (int input = 0; input < entry->num_inputs; input++)
      entry->inputs[input].is_tracked = tracks(recorder, inputs[input]);
    // It and those within it are hidden meanwhile. It stays in the list, and so stays linked to the rest.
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
static Status *execute_unseen(const EagerOp *op, const Inputs *inputs, Handle **results, int *count) {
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

// Each recorder splits the call that the one within it left, so that it sees what that one keeps as results.
// `forward` gets the last forward half, if there is any.
static Status *split_for_each(Audience *audience, const EagerOp *op, const Inputs *inputs, EagerOp *forward,
                              Prepared **prepared) {
  SCOPED(mem_free_scoped) bool *wants = NEW_ARRAY(bool, inputs->count);
  TRY_ALLOC(wants);
  for (int i = 0; i < audience->count; i++) {
    for (int input = 0; input < inputs->count; input++)
      wants[input] = tracks(audience->recorders[i], inputs->handles[input]);
    Derivative *derivative;
    TRY(derivative_find(op->context, *prepared, wants, &derivative));
    audience->derivatives[i] = object_share(derivative);
    if (derivative->error || !derivative->split.forward) continue;
    audience->outermost = derivative;
    eager_op_free(forward);
    TRY(eager_op_init(forward, op->context, derivative->split.forward));
    TRY(find_prepared(forward, &(Inputs){inputs->handles, NULL, inputs->count}, prepared));
  }
  return OK;
}

static Status *execute_for(Audience *audience, const EagerOp *op, const Inputs *inputs, Handle **results,
                           int *count) {
  SCOPED(prepared_release_scoped) Prepared *prepared = NULL;
  TRY(find_prepared(op, inputs, &prepared));
  int num_results = prepared->node.num_outputs;
  const GradientRule *rule = prepared->program ? NULL : rule_find(op->def->name);
  if (num_results > *count || !has_gradients(&prepared->node) || (rule && !rule->derive))
    return execute_unseen(op, inputs, results, count);
  SCOPED(eager_op_free) EagerOp forward = {0};
  if (prepared->program) TRY(split_for_each(audience, op, inputs, &forward, &prepared));
  EagerOp chosen = forward.def ? forward : *op;
  chosen.device = op->device;
  chosen.cancellation = op->cancellation;

  SCOPED(handles_free) Handles outputs = {0};
  int num_outputs = prepared->node.num_outputs;
  TRY(handles_of_nulls(&outputs, num_outputs));
  TRY(execute_unseen(&chosen, forward.def ? &(Inputs){inputs->handles, NULL, inputs->count} : inputs,
                     outputs.items, &num_outputs));
  Entry model = {
      .context = op->context, prepared, rule, .num_inputs = inputs->count, .num_outputs = num_outputs};
  TRY(tell(audience, &model, inputs->handles, outputs.items));
  for (int i = 0; i < num_results; i++) results[i] = TAKE(outputs.items[i]);
  *count = num_results;
  return OK;
}

Status *recorded_execute(const EagerOp *op, const Inputs *inputs, Handle **results, int *count) {
  drop_closed();
  SCOPED(audience_free) Audience audience;
  audience_gather(&audience, inputs->handles, inputs->count);
  return audience.count ? execute_for(&audience, op, inputs, results, count)
                        : execute_unseen(op, inputs, results, count);
}

Status *record_custom(Context *context, Backward *backward, Handle *const *inputs, int num_inputs,
                      Handle *const *outputs, int num_outputs) {
  SCOPED(audience_free) Audience audience;
  audience_gather(&audience, inputs, num_inputs);
  Entry model = {
      .context = context, .backward = backward, .num_inputs = num_inputs, .num_outputs = num_outputs};
  return tell(&audience, &model, inputs, outputs);
}

Status *record_copy(Context *context, Handle *original, Handle *copy) {
  SCOPED(audience_free) Audience audience;
  audience_gather(&audience, &original, original->tensor.dtype != DT_RESOURCE);
  return tell(&audience,
              &(Entry){.context = context, .rule = rule_find("Identity"), .num_inputs = 1, .num_outputs = 1},
              &original, &copy);
}
