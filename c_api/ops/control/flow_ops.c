// Calls and control flow. The runtime carries most of them out, so their rows give only static shapes.
#include "core/op/kernel.h"

static void pass_facts(OpContext *ctx, int input, int output) {
  *OUT_SHAPE(output) = *IN_SHAPE(input);
  if (input_hints(ctx, input)) ctx->output_hints[output] = *input_hints(ctx, input);
}

static Status *shape_passed(OpContext *ctx) {
  pass_facts(ctx, 0, 0);
  return OK;
}

// A loop variable may change its shape from one iteration to the next.
static Status *shape_entered(OpContext *ctx) {
  if (attr_bool(ctx->attrs, "is_constant")) return shape_passed(ctx);
  const Hints *hints = input_hints(ctx, 0);
  if (hints && hints->held_dtype) ctx->output_hints[0] = *hints;
  return OK;
}

static Status *shape_switched(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) pass_facts(ctx, 0, i);
  return require_rank(ctx, 1, 0);
}

static Status *shape_merged(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  for (int i = 1; i < ctx->num_inputs; i++) shape_relax(OUT_SHAPE(0), IN_SHAPE(i));
  *OUT_SHAPE(1) = SCALAR_SHAPE;
  return OK;
}

static Status *shape_loop_condition(OpContext *ctx) { return shape_with_rank(ctx, 0, 0, OUT_SHAPE(0)); }

static Status *shape_listed(OpContext *ctx) {
  const Attr *shapes = attr_list(ctx->attrs, "output_shapes", ATTR_SHAPE);
  REQUIRE(!shapes->count || shapes->count == ctx->num_outputs,
          "`output_shapes` must be the same length as num outputs (%d vs. %d)", shapes->count,
          ctx->num_outputs);
  for (int i = 0; i < shapes->count; i++) *OUT_SHAPE(i) = shapes->shapes[i];
  return OK;
}

static Status *shape_looped(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = *IN_SHAPE(i);
  return shape_listed(ctx);
}

static Status *shape_gradients(OpContext *ctx) {
  REQUIRE(ctx->num_inputs >= ctx->num_outputs, "len(inputs) < len(outputs)");
  for (int i = 0; i < ctx->num_outputs; i++)
    if (IN(i)->dtype != DT_RESOURCE) *OUT_SHAPE(i) = *IN_SHAPE(i);
  return OK;
}

static Status *run_to_bool(OpContext *ctx) { return tensor_truth(IN(0), OUT(0)->data); }

static Status *run_device_index(OpContext *ctx) {
  const Attr *names = attr_list(ctx->attrs, "device_names", ATTR_STRING);
  int index = 0;
  while (index < names->count && !str_is(names->strings[index], "CPU")) index++;
  tensor_set_int(OUT(0), 0, index);
  return OK;
}

#define BY_RUNTIME(name, shape) {name, shape, .flags = OP_BY_RUNTIME}

OP_FAMILY(flow_ops,  //
          BY_RUNTIME("Switch", shape_switched), BY_RUNTIME("RefSwitch", shape_switched),
          BY_RUNTIME("Merge", shape_merged), BY_RUNTIME("RefMerge", shape_merged),
          BY_RUNTIME("Enter", shape_entered), BY_RUNTIME("RefEnter", shape_entered),
          BY_RUNTIME("Exit", shape_passed), BY_RUNTIME("RefExit", shape_passed),
          BY_RUNTIME("NextIteration", shape_passed), BY_RUNTIME("RefNextIteration", shape_passed),
          BY_RUNTIME("RefIdentity", shape_passed), BY_RUNTIME("LoopCond", shape_loop_condition),
          BY_RUNTIME("SymbolicGradient", shape_gradients), BY_RUNTIME("ControlTrigger", NULL),
          BY_RUNTIME("PartitionedCall", NULL), BY_RUNTIME("StatefulPartitionedCall", NULL),
          BY_RUNTIME("If", shape_listed), BY_RUNTIME("StatelessIf", shape_listed),
          BY_RUNTIME("Case", shape_listed), BY_RUNTIME("StatelessCase", shape_listed),
          BY_RUNTIME("While", shape_looped), BY_RUNTIME("StatelessWhile", shape_looped),
          {"ToBool", shape_scalars, run_to_bool}, {"DeviceIndex", shape_scalars, run_device_index});
