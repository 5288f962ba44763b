// Eager ops: their inputs, and running them.
#include <limits.h>

#include "api/eager/eager.h"
#include "autodiff/eager/recorder.h"

static void drop_inputs(TFE_Op *op) {
  while (op->count) handle_release(op->handles[--op->count]);
  op->num_groups = 0;
}

static Status *new_op(TFE_Context *ctx, const char *name, TFE_Op **op) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_GIVEN(name);
  SCOPED(mem_free_scoped) TFE_Op *made = mem_alloc(sizeof *made);
  TRY_ALLOC(made);
  TRY(eager_op_init(&made->op, ctx, name));
  made->error = OK;
  made->handles = made->few_handles;
  made->groups = made->few_groups;
  made->count = 0;
  made->num_groups = 0;
  made->capacity = FEW_INPUTS;
  *op = TAKE(made);
  return OK;
}

TFE_Op *TFE_NewOp(TFE_Context *ctx, const char *op_or_function_name, TF_Status *status) {
  TFE_Op *op = NULL;
  report(status, new_op(ctx, op_or_function_name, &op));
  return op;
}

void TFE_DeleteOp(TFE_Op *op) {
  if (!op) return;
  drop_inputs(op);
  if (op->handles != op->few_handles) mem_free(op->handles);
  if (op->error) status_free(op->error);
  eager_op_free(&op->op);
  mem_free(op);
}

static Status *reset(TFE_Op *op, const char *name, const char *device) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(name);
  SCOPED(eager_op_free) EagerOp fresh = {0};
  TRY(eager_op_init(&fresh, op->op.context, name));
  if (device && *device) TRY(eager_op_set_device(&fresh, device));
  SWAP(op->op, fresh);
  drop_inputs(op);
  status_free(TAKE(op->error));
  return OK;
}

void TFE_OpReset(TFE_Op *op_to_reset, const char *op_or_function_name, const char *raw_device_name,
                 TF_Status *status) {
  report(status, reset(op_to_reset, op_or_function_name, raw_device_name));
}

static bool op_is_given(const TFE_Op *op, TF_Status *status) {
  return report(status, op ? OK : fail(INVALID_ARGUMENT, "op is NULL"));
}

const char *TFE_OpGetName(const TFE_Op *op, TF_Status *status) {
  return op_is_given(op, status) ? op->op.def->name : NULL;
}

TFE_Context *TFE_OpGetContext(const TFE_Op *op, TF_Status *status) {
  return op_is_given(op, status) ? op->op.context : NULL;
}

const char *TFE_OpGetDevice(const TFE_Op *op, TF_Status *status) {
  return !op_is_given(op, status) ? NULL : op->op.device ? op->op.device->text : "";
}

void TFE_OpSetDevice(TFE_Op *op, const char *device_name, TF_Status *status) {
  if (op_is_given(op, status)) report(status, eager_op_set_device(&op->op, device_name ? device_name : ""));
}

void TFE_OpSetCancellationManager(TFE_Op *op, TFE_CancellationManager *cancellation_manager,
                                  TF_Status *status) {
  if (!op_is_given(op, status)) return;
  if (cancellation_manager) ref_acquire(&cancellation_manager->refs);
  if (op->op.cancellation) manager_release(op->op.cancellation);
  op->op.cancellation = cancellation_manager;
}

static Status *grow_inputs(TFE_Op *op, int64_t needed) {
  REQUIRE(needed < INT_MAX / 2, "An op cannot have %jd inputs", needed);
  size_t capacity = 2 * (size_t)needed;
  Handle **handles = mem_alloc(capacity * (sizeof *handles + sizeof *op->groups));
  TRY_ALLOC(handles);
  memcpy(handles, op->handles, (size_t)op->count * sizeof *handles);
  op->groups = memcpy(handles + capacity, op->groups, (size_t)op->num_groups * sizeof *op->groups);
  if (op->handles != op->few_handles) mem_free(op->handles);
  op->handles = handles;
  op->capacity = (int)capacity;
  return OK;
}

static ALWAYS_INLINE Status *check_handles(Handle *const *handles, int count) {
  REQUIRE(count >= 0 && (handles || !count), "The list of inputs is invalid");
  for (int i = 0; i < count; i++) REQUIRE(handles[i], "Invalid handle");
  return OK;
}

static ALWAYS_INLINE Status *add_inputs(TFE_Op *op, Handle *const *handles, int count, int group) {
  REQUIRE_GIVEN(op);
  TRY(check_handles(handles, count));
  int64_t needed = MAX((int64_t)op->count + count, op->num_groups + 1);
  if (UNLIKELY(needed > op->capacity)) TRY(grow_inputs(op, needed));
  for (int i = 0; i < count; i++) op->handles[op->count++] = handle_share(handles[i]);
  op->groups[op->num_groups++] = group;
  return OK;
}

void TFE_OpAddInput(TFE_Op *op, TFE_TensorHandle *input, TF_Status *status) {
  report(status, add_inputs(op, &input, 1, SINGLE_INPUT));
}

void TFE_OpAddInputList(TFE_Op *op, TFE_TensorHandle **inputs, int num_inputs, TF_Status *status) {
  report(status, add_inputs(op, inputs, num_inputs, num_inputs));
}

int TFE_OpGetFlatInputCount(const TFE_Op *op, TF_Status *status) {
  return op_is_given(op, status) ? op->count : -1;
}

TFE_TensorHandle *TFE_OpGetFlatInput(const TFE_Op *op, int index, TF_Status *status) {
  if (!op_is_given(op, status)) return NULL;
  if (index >= 0 && index < op->count) return op->handles[index];
  report(status, fail(INVALID_ARGUMENT, "The op has %d inputs, and so no input %d", op->count, index));
  return NULL;
}

static Status *argument_length(const TFE_Op *op, bool is_input, const char *name, int *length) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(name);
  const OpDef *def = op->op.def;
  const ArgDef *args = is_input ? def->inputs : def->outputs;
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(op_attrs(op, &attrs));
  TRY(op_def_add_defaults(def, &attrs));
  for (int i = 0; i < (is_input ? def->num_inputs : def->num_outputs); i++) {
    if (!text_equal(args[i].name, name)) continue;
    const char *needed = args[i].number_attr ? args[i].number_attr : args[i].type_list_attr;
    REQUIRE_OR(NOT_FOUND, !needed || attrs_find(&attrs, needed), "No attr named '%s' in the op %s", needed,
               def->name);
    *length = (int)arg_length(&args[i], &attrs);
    return OK;
  }
  return fail(INVALID_ARGUMENT, "%s '%s' not found", is_input ? "Input" : "Output", name);
}

int TFE_OpGetInputLength(TFE_Op *op, const char *input_name, TF_Status *status) {
  int length = -1;
  report(status, argument_length(op, true, input_name, &length));
  return length;
}

int TFE_OpGetOutputLength(TFE_Op *op, const char *output_name, TF_Status *status) {
  int length = -1;
  report(status, argument_length(op, false, output_name, &length));
  return length;
}

static ALWAYS_INLINE Status *execute(const TFE_Op *op, const Inputs *inputs, Handle **results, int *count) {
  REQUIRE(count && (results || *count <= 0), "There is no room for the results");
  if (UNLIKELY(op->error)) return status_copy(op->error);
  if (UNLIKELY(may_be_recording())) return recorded_execute(&op->op, inputs, results, count);
  return eager_execute(&op->op, inputs, results, count);
}

void TFE_Execute(TFE_Op *op, TFE_TensorHandle **retvals, int *num_retvals, TF_Status *status) {
  if (!op_is_given(op, status)) return;
  Inputs inputs = op_inputs(op);
  report(status, execute(op, &inputs, retvals, num_retvals));
  drop_inputs(op);
}

static Status *run_flat(const TFE_Op *op, Handle *const *handles, int count, const int *list_lengths,
                        Handle **results, int *num_results) {
  REQUIRE_GIVEN(op);
  TRY(check_handles(handles, count));
  const OpDef *def = op->op.def;
  int few[2 * FEW_INPUTS], *groups = few;
  SCOPED(mem_free_scoped) int *many = NULL;
  if (def->num_inputs > (int)COUNT_OF(few)) {
    TRY_ALLOC(many = NEW_ARRAY(int, def->num_inputs));
    groups = many;
  }
  for (int i = 0; i < def->num_inputs; i++) {
    bool is_list = def->inputs[i].number_attr || def->inputs[i].type_list_attr;
    groups[i] = is_list && list_lengths ? *list_lengths++ : SINGLE_INPUT;
  }
  return execute(op, &(Inputs){handles, groups, count, def->num_inputs}, results, num_results);
}

int TFC_OpRun(const TFE_Op *op, TFE_TensorHandle *const *inputs, int num_inputs, const int *list_lengths,
              TFE_TensorHandle **outputs, int max_outputs, TF_Status *status) {
  return report(status, run_flat(op, inputs, num_inputs, list_lengths, outputs, &max_outputs)) ? max_outputs
                                                                                               : -1;
}

TFE_TensorHandle *TFC_OpRunSimple(const TFE_Op *op, TFE_TensorHandle *x, TFE_TensorHandle *y,
                                  TF_Status *status) {
  Handle *result = NULL;
  report(status, run_flat(op, (Handle *[]){x, y}, y ? 2 : 1, NULL, &result, &(int){1}));
  return result;
}
