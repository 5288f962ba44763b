// Tapes, accumulators and custom gradients.
#include "autodiff/eager/tape.h"

#include "api/eager/eager.h"
#include "api/graph/graph.h"
#include "autodiff/eager/accumulator.h"

static Status *check_handles(Handle *const *handles, int count) {
  REQUIRE_ARRAY(handles, count);
  for (int i = 0; i < count; i++) REQUIRE(handles[i], "Invalid handle");
  return OK;
}

static bool is_given(const void *recorder, TF_Status *status) {
  return report(status, recorder ? OK : fail(INVALID_ARGUMENT, "The tape or accumulator is NULL"));
}

static bool can_record(const TFE_Context *ctx, TF_Status *status) {
  return context_is_given(ctx, status) &&
         report(status, runtime_refuse_if_int8(&ctx->runtime, "Taking gradients"));
}

TFC_Tape *TFC_NewTape(TFE_Context *ctx, bool persistent, bool watch_variables, TF_Status *status) {
  if (!can_record(ctx, status)) return NULL;
  Tape *tape = tape_new(ctx, persistent, watch_variables);
  report(status, tape ? OK : out_of_memory());
  return tape;
}

void TFC_DeleteTape(TFC_Tape *tape) { recorder_close((Recorder *)tape); }

void TFC_TapeBegin(TFC_Tape *tape, TF_Status *status) {
  if (is_given(tape, status)) report(status, recorder_begin(&tape->recorder));
}

void TFC_TapeEnd(TFC_Tape *tape, TF_Status *status) {
  if (is_given(tape, status)) report(status, recorder_end(&tape->recorder));
}

void TFC_TapeWatch(TFC_Tape *tape, TFE_TensorHandle *h, TF_Status *status) {
  if (is_given(tape, status) && report(status, check_handles(&h, 1))) report(status, tape_watch(tape, h));
}

void TFC_TapeSetPersistent(TFC_Tape *tape, bool persistent) {
  if (tape) tape->is_persistent = persistent;
}

static Status *gradient(Tape *tape, Handle *const *targets, int num_targets, Handle *const *seeds,
                        Handle *const *sources, int num_sources, Handle **gradients) {
  REQUIRE_ARRAY(gradients, num_sources);
  for (int i = 0; i < num_sources; i++) gradients[i] = NULL;
  REQUIRE_GIVEN(tape);
  TRY(check_handles(targets, num_targets));
  TRY(check_handles(sources, num_sources));
  // A custom gradient may delete the tape.
  SCOPED(object_release_scoped) Tape *held = object_share(tape);
  return tape_gradient(held, targets, seeds, num_targets, sources, num_sources, gradients);
}

void TFC_TapeGradient(TFC_Tape *tape, TFE_TensorHandle *const *targets, int num_targets,
                      TFE_TensorHandle *const *output_gradients, TFE_TensorHandle *const *sources,
                      int num_sources, TFE_TensorHandle **gradients, TF_Status *status) {
  report(status, gradient(tape, targets, num_targets, output_gradients, sources, num_sources, gradients));
}

TFC_Accumulator *TFC_NewAccumulator(TFE_Context *ctx, TF_Status *status) {
  if (!can_record(ctx, status)) return NULL;
  Accumulator *accumulator = accumulator_new(ctx);
  report(status, accumulator ? OK : out_of_memory());
  return accumulator;
}

void TFC_DeleteAccumulator(TFC_Accumulator *accumulator) { recorder_close((Recorder *)accumulator); }

void TFC_AccumulatorBegin(TFC_Accumulator *accumulator, TF_Status *status) {
  if (is_given(accumulator, status)) report(status, recorder_begin(&accumulator->recorder));
}

void TFC_AccumulatorEnd(TFC_Accumulator *accumulator, TF_Status *status) {
  if (is_given(accumulator, status)) report(status, recorder_end(&accumulator->recorder));
}

void TFC_AccumulatorWatch(TFC_Accumulator *accumulator, TFE_TensorHandle *primal, TFE_TensorHandle *tangent,
                          TF_Status *status) {
  if (is_given(accumulator, status) && report(status, check_handles((Handle *[]){primal, tangent}, 2)))
    report(status, accumulator_watch(accumulator, primal, tangent));
}

TFE_TensorHandle *TFC_AccumulatorTangent(TFC_Accumulator *accumulator, TFE_TensorHandle *h,
                                         TF_Status *status) {
  if (!is_given(accumulator, status) || !report(status, check_handles(&h, 1))) return NULL;
  Handle *tangent = accumulator_tangent(accumulator, h);
  return tangent ? handle_share(tangent) : NULL;
}

void TFC_PauseRecording(void) { recording_pause(); }
void TFC_ResumeRecording(void) { recording_resume(); }
bool TFC_IsRecorded(TFE_TensorHandle *h) { return h && may_be_recording() && is_recorded(h); }

typedef struct ClientBackward {
  Backward backward;
  TFC_BackwardFunction function;
  void *argument;
  void (*deleter)(void *argument);
} ClientBackward;

static void destroy_backward(Object *object) {
  ClientBackward *client = (ClientBackward *)object;
  if (client->deleter) client->deleter(client->argument);
}

static Status *call_backward(Backward *backward, Handle *const *dys, int num_outputs, Handle **dxs,
                             int num_inputs) {
  const ClientBackward *client = (const ClientBackward *)backward;
  SCOPED(status_clear) TF_Status status = {0};
  client->function(client->argument, dys, num_outputs, dxs, num_inputs, &status);
  return status_take(&status);
}

static Status *record(Context *ctx, Handle *const *inputs, int num_inputs, Handle *const *outputs,
                      int num_outputs, ClientBackward *client) {
  REQUIRE_GIVEN(ctx);
  REQUIRE(client->function, "backward is NULL");
  TRY(check_handles(inputs, num_inputs));
  TRY(check_handles(outputs, num_outputs));
  for (int i = 0; i < num_outputs; i++)
    REQUIRE(outputs[i]->tensor.dtype == DT_RESOURCE || !is_recorded(outputs[i]),
            "Output %d has a gradient already: it must be a new handle, made while recording was paused", i);
  return record_custom(ctx, &client->backward, inputs, num_inputs, outputs, num_outputs);
}

void TFC_RecordOperation(TFE_Context *ctx, TFE_TensorHandle *const *inputs, int num_inputs,
                         TFE_TensorHandle *const *outputs, int num_outputs, TFC_BackwardFunction backward,
                         void *arg, void (*deleter)(void *arg), TF_Status *status) {
  static const ObjectType type = {"custom gradient", sizeof(ClientBackward), destroy_backward};
  SCOPED(object_release_scoped) ClientBackward *client = object_new(&type);
  if (client) *client = (ClientBackward){{{&type, 1}, call_backward}, backward, arg, deleter};
  if (!client && deleter) deleter(arg);
  report(status, client ? record(ctx, inputs, num_inputs, outputs, num_outputs, client) : out_of_memory());
}

int TFC_OpHasGradient(const char *op_type) {
  const GradientRule *rule = op_type ? rule_find(op_type) : NULL;
  return rule ? rule->derive != NULL : -1;
}
