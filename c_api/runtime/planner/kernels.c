// Nodes that a kernel serves: inferring their shapes, and computing them now if they are constant.
#include "core/op/added_kernels.h"
#include "runtime/planner/builder.h"

enum {
  FOLDED_ELEMENTS = 1 << 16,  // A larger constant is made only from inputs that are as large.
  LONG_STEP_ELEMENTS = 1 << 14,
};

static bool holds_objects(const Value *value) {
  return dtype_in(value->tensor.dtype, TYPE(RESOURCE) | TYPE(VARIANT));
}

static bool has_references(const Step *step) {
  for (int i = 0; i < step->num_inputs; i++)
    if (step->inputs[i]->is_ref) return true;
  for (int i = 0; i < step->num_outputs; i++)
    if (step->outputs[i]->is_ref) return true;
  return false;
}

static bool is_long(const Value *value) {
  int64_t count = shape_count(&value->tensor.shape);
  return count == UNKNOWN || count >= LONG_STEP_ELEMENTS;
}

// The step's context, in `arena`.
static Status *context_for(Builder *builder, const Step *step, Arena *arena, OpContext *ctx) {
  const Tensor **inputs = ARENA_NEW(arena, const Tensor *, step->num_inputs);
  const Hints **hints = ARENA_NEW(arena, const Hints *, step->num_inputs);
  *ctx =
      (OpContext){step->op, step->attrs, step->num_inputs, step->num_outputs, inputs, .input_hints = hints};
  ctx->outputs = ARENA_NEW(arena, Tensor, step->num_outputs);
  ctx->output_hints = ARENA_NEW(arena, Hints, step->num_outputs);
  TRY_ALLOC(inputs && hints && ctx->outputs && ctx->output_hints);
  for (int i = 0; i < step->num_outputs; i++) OUT(i)->dtype = step->outputs[i]->tensor.dtype;
  for (int i = 0; i < step->num_inputs; i++) {
    inputs[i] = &step->inputs[i]->tensor;
    hints[i] = step->inputs[i]->hints;
    if (inputs[i]->dtype == DT_RESOURCE) TRY(variable_hints(builder, step->inputs[i], &hints[i]));
  }
  return OK;
}

Status *infer_step(Builder *builder, Step *step) {
  step->rule = RULE_SKIPPED;
  if (has_references(step)) return OK;
  SCOPED(arena_free) Arena arena = {0};
  OpContext context, *ctx = &context;
  TRY(context_for(builder, step, &arena, ctx));
  TRY(op_infer(ctx));
  bool is_settled = !ctx->missed_a_value, claims_shapes = false;
  for (int i = 0; i < step->num_inputs; i++) {
    is_settled &= shape_is_known(IN_SHAPE(i)) && !holds_objects(step->inputs[i]);
    step->is_long |= is_long(step->inputs[i]);
  }
  for (int i = 0; i < step->num_outputs; i++) {
    Value *output = step->outputs[i];
    const Hints *hints = &ctx->output_hints[i];
    output->tensor.shape = *OUT_SHAPE(i);
    is_settled &= shape_count(OUT_SHAPE(i)) != UNKNOWN;
    claims_shapes |= OUT_SHAPE(i)->rank != UNKNOWN;
    // What a handle op declares of its variable is no promise.
    if (hints->has_elements || (hints->held_dtype && output->tensor.dtype == DT_VARIANT))
      TRY_ALLOC(output->hints = arena_copy(&builder->scratch, hints, sizeof *hints));
  }
  step->rule = is_settled ? RULE_SETTLED : RULE_EACH_RUN;
  step->checks_shapes = claims_shapes && (!is_settled || (step->op->flags & OP_OWN_OUTPUTS));
  return OK;
}

static bool is_worth_folding(const Step *step) {
  int64_t budget = 0;
  for (int i = 0; i < step->num_inputs; i++) {
    const Value *input = step->inputs[i];
    int64_t count = shape_count(&input->tensor.shape);
    bool is_enough = is_constant(input) || ((step->op->flags & OP_SHAPES_ONLY) && count != UNKNOWN);
    if (!is_enough || holds_objects(input)) return false;
    if (is_constant(input)) budget = dim_add(budget, count);
  }
  for (int i = 0; i < step->num_outputs; i++) {
    int64_t count = shape_count(&step->outputs[i]->tensor.shape);
    if (holds_objects(step->outputs[i]) || count > MAX(budget, FOLDED_ELEMENTS)) return false;
    if (count == UNKNOWN && (budget > FOLDED_ELEMENTS || step->op->shape == NULL)) return false;
  }
  return true;
}

// A failure is left for the run to report.
static Status *fold(Builder *builder, Site *site, Step *step) {
  SCOPED(arena_free) Arena arena = {0};
  OpContext ctx;
  TRY(context_for(builder, step, &arena, &ctx));
  RunState state = {.threads = builder->runtime->config.threads};
  if (!succeeded(
          op_evaluate(ctx.op, ctx.attrs, ctx.inputs, ctx.num_inputs, ctx.outputs, ctx.num_outputs, &state)))
    return OK;
  step->has_effect = false;
  Status *status = join_guards(builder, site, step->inputs, step->num_inputs, &site->done);
  for (int i = 0; i < step->num_outputs; i++) {
    if (!status)
      status = gated_constant(builder, site, &(Value){ctx.outputs[i]}, site->done, &site->outputs[i]);
    tensor_release(&ctx.outputs[i]);
  }
  return status;
}

// Shape arithmetic often gives whole answers from inputs that are only partly known.
static Status *fold_hints(Builder *builder, Site *site, const Step *step) {
  for (int i = 0; i < step->num_outputs; i++) {
    const Tensor *facts = &step->outputs[i]->tensor;
    const Hints *hints = step->outputs[i]->hints;
    if (!hints || !hints->has_elements || !shape_is_known(&hints->elements) ||
        !dtype_in(facts->dtype, INDEX_TYPES) || shape_count(&facts->shape) != hints->elements.rank)
      continue;
    SCOPED(tensor_release) Tensor known = {0};
    Value *gate;
    TRY(tensor_from_ints(&known, facts->dtype, &facts->shape, hints->elements.dims));
    TRY(join_guards(builder, site, step->inputs, step->num_inputs, &gate));
    TRY(gated_constant(builder, site, &(Value){known}, gate, &site->outputs[i]));
  }
  return OK;
}

static Status *find_kernel(const Node *node, const OpKernel **op) {
  VEC_EACH (attr, &node->attrs)
    REQUIRE((*attr)->kind != ATTR_PLACEHOLDER, "Attr '%s' of node '%s' has no value", (*attr)->name,
            node->name);
  Status *status = kernel_choose(node->op, &node->attrs, op);
  if (!status && ((*op)->flags & OP_BY_RUNTIME))
    status = fail(NOT_FOUND, "No OpKernel was registered to support Op '%s'", node->op);
  if (!status || status->code == RESOURCE_EXHAUSTED) return status;
  return status_recode(status_suffix(status, " used by node '%s'", node->name), INVALID_ARGUMENT);
}

static Status *add_input_names(Builder *builder, const Node *node, Step *step) {
  Attrs *attrs = plan_new_attrs(builder->plan);
  Str *names = ARENA_NEW(&builder->scratch, Str, node->num_inputs);
  TRY_ALLOC(attrs && names);
  for (int i = 0; i < node->num_inputs; i++) {
    Port source = node->inputs[i];
    const char *name = source.node->name;
    if (source.index) TRY_ALLOC(name = arena_format(&builder->scratch, "%s:%d", name, source.index));
    names[i] = str_of(name);
  }
  step->attrs = attrs;
  TRY(attrs_put_all(attrs, &node->attrs));
  return attrs_set(attrs, INPUT_NAMES_ATTR, ATTR_STRING, names, node->num_inputs);
}

static bool changes_nothing(const Step *step) {
  const Tensor *input = step->num_inputs ? &step->inputs[0]->tensor : NULL;
  return (step->op->flags & OP_VIEW) && step->rule == RULE_SETTLED && !step->num_guards &&
         input->dtype == step->outputs[0]->tensor.dtype &&
         shape_equal(&input->shape, &step->outputs[0]->tensor.shape);
}

static Status *let_dead_values_through(const Builder *builder, Step *step) {
  REQUIRE_OR(UNIMPLEMENTED, !builder->loop_depth,
             "%s is inside a loop, and a loop's body cannot be cut between tasks so", step->op_name);
  if (step->num_inputs) step_never_dies(step);
  for (int i = 0; i < step->num_outputs; i++) step->outputs[i]->may_be_dead = true;
  return OK;
}

Status *lower_kernel(Builder *builder, Site *site) {
  const Node *node = site->node;
  const OpKernel *op;
  TRY(find_kernel(node, &op));
  Step *step;
  TRY(add_node_step(builder, site, STEP_KERNEL, site->inputs, node->num_inputs, &step));
  step->op = op;
  step->attrs = &node->attrs;
  if ((op->flags & OP_ADDED) && node->graph) TRY(add_input_names(builder, node, step));
  Status *mistake = infer_step(builder, step);
  if (!mistake && (op->flags & OP_DEAD_VALUES)) mistake = let_dead_values_through(builder, step);
  if (mistake) return builder->block->steps.count--, mistake;

  if (op->flags & OP_BLOCKS) {
    step->may_block = builder->block->may_block = true;
    builder->findings->undo_the_plan |= !builder->findings->is_ordered;
    builder->findings->is_ordered = true;
  }
  if (node->def->is_stateful || (op->flags & (OP_IMPURE | OP_BLOCKS)) || step->rule == RULE_SKIPPED) {
    step_keep(builder, step);
    builder->num_stateful++;
    // An op that gives a reference gives the one that it took.
    if (step->num_outputs && step->num_inputs && step->outputs[0]->is_ref && step->inputs[0]->is_ref &&
        is_constant(step->inputs[0]))
      TRY(gated_constant(builder, site, step->inputs[0], step->done, &site->outputs[0]));
    return note_writes(builder, step);
  }
  step->is_pure = true;
  if (builder->rewrites->no_folding) return OK;
  if (is_worth_folding(step)) return fold(builder, site, step);
  if (changes_nothing(step)) return pass_on(builder, site, step->inputs[0], &site->outputs[0]);
  return fold_hints(builder, site, step);
}
