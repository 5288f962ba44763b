// Making, reading and assigning variables, of both generations.
#include "core/device/variable.h"
#include "core/op/kernel.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/combine.h"
#include "ops/io/deferred_restore.h"

static Status *shape_handle(OpContext *ctx) {
  *OUT_SHAPE(0) = SCALAR_SHAPE;
  if (ctx->output_hints)
    ctx->output_hints[0] =
        (Hints){.held_dtype = attr_type(ctx->attrs, "dtype"), .held_shape = *attr_shape(ctx->attrs, "shape")};
  return OK;
}

// An eager op with no shared name makes a variable of its own each time.
static Status *run_handle(OpContext *ctx) {
  SCOPED(object_release_scoped) Variable *variable = NULL;
  TRY(variable_find(ctx->kernel->device, ctx->attrs, "", &variable));
  return op_output_object(ctx, 0, variable);
}

static Status *shape_declared(OpContext *ctx) {
  const Shape *shape = attr_shape(ctx->attrs, "shape");
  // The first version spelled an unknown shape as a scalar.
  if (shape->rank || !ctx->op->variant) *OUT_SHAPE(0) = *shape;
  return OK;
}

static Status *held_shape(OpContext *ctx, const char *verb, Shape *shape) {
  const Hints *hints = input_hints(ctx, 0);
  DType dtype = attr_type(ctx->attrs, "dtype");
  *shape = hints && hints->held_dtype ? hints->held_shape : UNKNOWN_SHAPE;
  REQUIRE(!hints || !hints->held_dtype || !dtype || dtype == hints->held_dtype,
          "Trying to %s variable with wrong dtype. Expected %s got %s", verb, dtype_name(hints->held_dtype),
          dtype_name(dtype));
  return OK;
}

static Status *shape_read(OpContext *ctx) { return held_shape(ctx, "read", OUT_SHAPE(0)); }

static Status *run_read(OpContext *ctx) {
  Variable *variable;
  TRY(tensor_variable(IN(0), &variable));
  return variable_read(variable, OUT(0)->dtype, OUT(0));
}

static Status *shape_of_variable(OpContext *ctx) {
  Shape held;
  TRY(held_shape(ctx, "measure", &held));
  *OUT_SHAPE(0) = SHAPE(held.rank);
  if (ctx->output_hints && held.rank != UNKNOWN) ctx->output_hints[0] = (Hints){true, held};
  return OK;
}

static Status *run_shape(OpContext *ctx) {
  Variable *variable;
  SCOPED(tensor_release) Tensor value = {0};
  TRY(tensor_variable(IN(0), &variable));
  TRY(variable_read(variable, DT_INVALID, &value));
  return tensor_from_ints(OUT(0), OUT(0)->dtype, &SHAPE(tensor_rank(&value)), value.shape.dims);
}

static Status *shape_assign(OpContext *ctx) {
  Shape shape;
  if (!ctx->num_outputs) {
    TRY(held_shape(ctx, "assign", &shape));
    // A run may give a variable another shape, but TensorFlow does not build a graph that plainly does so.
    return is_building_graph ? shape_merge(&shape, IN_SHAPE(1)) : OK;
  }
  *OUT_SHAPE(0) = *IN_SHAPE(1);
  bool keeps_shape = !attrs_find(ctx->attrs, "validate_shape") || attr_bool(ctx->attrs, "validate_shape");
  return keeps_shape ? shape_merge(OUT_SHAPE(0), IN_SHAPE(0)) : OK;
}

static Status *give_reference(OpContext *ctx) {
  if (ctx->num_outputs) op_share(ctx, 0, IN(0));
  return OK;
}

static Status *run_assign(OpContext *ctx) {
  Variable *variable;
  TRY(tensor_variable(IN(0), &variable));
  bool validates = attr_bool(ctx->attrs, "validate_shape");
  if (validates && ctx->num_outputs && !variable_is_initialized(variable) &&
      variable->declared_shape.rank > 0)
    REQUIRE(shapes_compatible(&variable->declared_shape, IN_SHAPE(1)),
            "Assign requires shapes of both tensors to match. lhs shape= %s rhs shape= %s",
            SHAPE_TEXT(&variable->declared_shape), SHAPE_TEXT(IN_SHAPE(1)));
  TRY(variable_assign(variable, IN(1), validates));
  return give_reference(ctx);
}

static Status *run_deferred_assign(OpContext *ctx) {
  Variable *variable;
  Weight *weight;
  TRY(tensor_variable(IN(0), &variable));
  TRY(tensor_object(IN(1), &weight_type, &weight));
  if (weight->recipe && variable_adopt(variable, weight)) return give_reference(ctx);
  SCOPED(tensor_release) Tensor value = {0};
  TRY(weight_read(weight, ctx->run->threads, &value));
  OpContext plain = *ctx;
  plain.inputs = (const Tensor *[]){IN(0), &value};
  return run_assign(&plain);
}

const OpKernel deferred_assign = {"AssignVariableOp", .run = run_deferred_assign, .flags = OP_OWN_OUTPUTS};

static Status *run_update(OpContext *ctx) {
  const Tensor *operand = IN(1);
  SCOPED(update_end) Update update = {0};
  TRY(update_begin(&update, ctx->inputs, 1, operand->dtype));
  Tensor *value = update.values[0];
  REQUIRE(shape_equal(&value->shape, &operand->shape),
          "Cannot update variable with shape %s using a Tensor with shape %s, shapes must be equal.",
          SHAPE_TEXT(&value->shape), SHAPE_TEXT(&operand->shape));
  row_loop((BinaryOp)ctx->op->variant, value->dtype)(value->data, value->data, operand->data,
                                                     tensor_count(value));
  return give_reference(ctx);
}

static Status *run_is_initialized(OpContext *ctx) {
  Variable *variable = NULL;
  TRY(op_alloc(ctx, 0, &SCALAR_SHAPE));
  *(bool *)OUT(0)->data = succeeded(tensor_variable(IN(0), &variable)) && variable_is_initialized(variable);
  return OK;
}

// A variable is emptied but keeps its name, since plans hold it by identity.
static Status *run_destroy(OpContext *ctx) {
  Resource *resource = tensor_resource(IN(0));
  bool existed = resource;
  if (resource && resource->object.type == &variable_type)
    existed = variable_clear((Variable *)resource);
  else if (resource)
    device_forget(ctx->kernel->device, resource);
  REQUIRE_OR(NOT_FOUND, existed || attr_bool(ctx->attrs, "ignore_lookup_error"),
             "The resource does not exist");
  return OK;
}

// Readers never see a later write, so there is no copying to turn off.
static Status *run_disable_copy(OpContext *ctx) {
  Variable *variable;
  SCOPED(tensor_release) Tensor value = {0};
  TRY(tensor_variable(IN(0), &variable));
  return variable_read(variable, DT_INVALID, &value);
}

static Status *shape_count_up(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  return shape_scalars(ctx);
}

static Status *run_count_up(OpContext *ctx) {
  SCOPED(update_end) Update update = {0};
  TRY(update_begin(&update, ctx->inputs, 1, OUT(0)->dtype));
  Tensor *counter = update.values[0];
  int64_t limit = attr_int(ctx->attrs, "limit");
  REQUIRE(tensor_rank(counter) == 0, "input is not a scalar: %s", SHAPE_TEXT(&counter->shape));
  REQUIRE_OR(OUT_OF_RANGE, tensor_int(counter, 0) < limit, "Reached limit of %jd", limit);
  TRY(tensor_copy(OUT(0), counter));
  tensor_set_int(counter, 0, tensor_int(counter, 0) + 1);
  return OK;
}

// Each run makes a variable of its own, which goes with its last reference.
static Status *run_temporary(OpContext *ctx) {
  SCOPED(object_release_scoped) Variable *variable = NULL;
  SCOPED(tensor_release) Tensor zeros = {0};
  TRY(variable_find(ctx->kernel->device, ctx->attrs, "", &variable));
  TRY(tensor_zeros(&zeros, attr_type(ctx->attrs, "dtype"), attr_shape(ctx->attrs, "shape")));
  TRY(variable_assign(variable, &zeros, false));
  return op_output_object(ctx, 0, variable);
}

static Status *shape_nothing(OpContext *ctx) { return OK; }

enum { READS = OP_OWN_OUTPUTS | OP_READS_RESOURCES };

OP_FAMILY(variable_ops,  //
          {"VarHandleOp", shape_handle, run_handle, .flags = OP_OWN_OUTPUTS},
          {"Variable", shape_declared, .flags = OP_BY_RUNTIME, .variant = 1},
          {"VariableV2", shape_declared, .flags = OP_BY_RUNTIME},
          {"ReadVariableOp", shape_read, run_read, .flags = READS},
          {"VariableShape", shape_of_variable, run_shape, .flags = READS},
          {"VarIsInitializedOp", shape_scalars, run_is_initialized, .flags = READS},
          {"IsVariableInitialized", shape_scalars, run_is_initialized, .flags = READS},
          {"DisableCopyOnRead", shape_nothing, run_disable_copy, .flags = READS},
          {"DestroyResourceOp", shape_nothing, run_destroy},
          {"Assign", shape_assign, run_assign, .flags = OP_OWN_OUTPUTS},
          {"AssignVariableOp", shape_assign, run_assign},
          {"AssignAdd", shape_assign, run_update, NUMBER_TYPES, OP_OWN_OUTPUTS, BINARY_ADD},
          {"AssignSub", shape_assign, run_update, NUMBER_TYPES, OP_OWN_OUTPUTS, BINARY_SUB},
          {"AssignAddVariableOp", shape_assign, run_update, NUMBER_TYPES, .variant = BINARY_ADD},
          {"AssignSubVariableOp", shape_assign, run_update, NUMBER_TYPES, .variant = BINARY_SUB},
          {"CountUpTo", shape_count_up, run_count_up, .flags = OP_OWN_OUTPUTS},
          {"ResourceCountUpTo", shape_count_up, run_count_up, .flags = OP_OWN_OUTPUTS},
          {"TemporaryVariable", shape_declared, run_temporary, .flags = OP_OWN_OUTPUTS},
          {"DestroyTemporaryVariable", shape_unchanged, run_read, .flags = READS});
