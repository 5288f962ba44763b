// Making steps, and tracking which values may be dead.
#include "runtime/planner/builder.h"

static const Attrs no_attrs;

void add_guard(Value **guards, int *count, Value *guard) {
  if (!guard || guard->mark == guards) return;
  guard->mark = guards;
  guards[(*count)++] = guard;
}

// `guards` is new memory with room for the site's guards and one for each input.
static int gather_guards(const Site *site, Value *const *inputs, int num_inputs, Value **guards) {
  int count = 0;
  for (int i = 0; i < site->num_guards; i++) add_guard(guards, &count, site->guards[i]);
  for (int i = 0; i < num_inputs; i++)
    add_guard(guards, &count, inputs[i]->may_be_dead ? inputs[i] : inputs[i]->gate);
  return count;
}

static Status *add_outputs(Builder *builder, Step *step, const DType *types) {
  bool has_done = step->may_be_dead || builder->findings->is_ordered;
  TRY_ALLOC(step->outputs = ARENA_NEW(&builder->plan->arena, Value *, step->num_outputs + has_done));
  for (int i = 0; i < step->num_outputs + has_done; i++) {
    Value *output =
        plan_new_value(builder->plan, i < step->num_outputs ? types[i] : DT_INVALID, &UNKNOWN_SHAPE);
    TRY_ALLOC(step->outputs[i] = output);
    output->producer = step;
    output->index = i;
    output->device = step->device->name;
    output->may_be_dead = step->may_be_dead;
  }
  if (has_done) step->done = step->outputs[step->num_outputs];
  return OK;
}

Status *add_step(Builder *builder, const Site *site, StepKind kind, Value *const *inputs, int num_inputs,
                 const DType *types, int num_outputs, Step **step) {
  Plan *plan = builder->plan;
  Step *made = ARENA_NEW(&plan->arena, Step, 1);
  Value **edges = ARENA_NEW(&plan->arena, Value *, 2 * (size_t)num_inputs + (size_t)site->num_guards + 1);
  TRY_ALLOC(made && edges);
  *made = (Step){kind,
                 num_inputs,
                 gather_guards(site, inputs, num_inputs, edges + num_inputs),
                 num_outputs,
                 edges,
                 .name = site->node->name,
                 .op_name = site->node->op,
                 .scope = site->scope->path,
                 .device = site->device,
                 .attrs = &no_attrs,
                 .next = plan->steps};
  plan->steps = made;
  for (int i = 0; i < num_inputs; i++) edges[i] = inputs[i];
  for (int i = 0; i < made->num_guards; i++) made->may_be_dead |= edges[num_inputs + i]->may_be_dead;
  TRY(add_outputs(builder, made, types));
  TRY_ALLOC(VEC_PUSH(&builder->block->steps, made));
  *step = made;
  return OK;
}

void step_keep(Builder *builder, Step *step) { step->has_effect = builder->block->has_effect = true; }

Status *add_node_step(Builder *builder, Site *site, StepKind kind, Value *const *inputs, int num_inputs,
                      Step **step) {
  const Node *node = site->node;
  TRY(add_step(builder, site, kind, inputs, num_inputs, node->output_types, node->num_outputs, step));
  for (int i = 0; i < node->num_outputs; i++) site->outputs[i] = (*step)->outputs[i];
  site->done = (*step)->done;
  if (site->is_required) step_keep(builder, *step);
  return OK;
}

Status *add_helper_step(Builder *builder, const Site *site, const char *op, Value *const *inputs,
                        int num_inputs, DType output_type, Step **step) {
  TRY(add_step(builder, site, STEP_KERNEL, inputs, num_inputs, &output_type, output_type != DT_INVALID,
               step));
  (*step)->op = kernel_find(str_of(op));
  return OK;
}

void step_never_dies(Step *step) {
  step->may_be_dead = false;
  if (step->done) step->done->may_be_dead = false;
}

Status *join_guards(Builder *builder, const Site *site, Value *const *inputs, int num_inputs, Value **gate) {
  Site joined = *site;
  TRY_ALLOC(joined.guards = ARENA_NEW(&builder->scratch, Value *, site->num_guards + num_inputs + 1));
  joined.num_guards = gather_guards(site, inputs, num_inputs, joined.guards);
  *gate = joined.guards[0];
  if (joined.num_guards <= 1) return OK;
  Step *step;
  TRY(add_helper_step(builder, &joined, "NoOp", NULL, 0, DT_INVALID, &step));
  *gate = step->done;
  return OK;
}

Status *gated_constant(Builder *builder, const Site *site, const Value *constant, Value *gate,
                       Value **gated) {
  Value *made = plan_new_constant(builder->plan, &constant->tensor);
  TRY_ALLOC(made);
  made->is_ref = constant->is_ref;
  made->device = site->device->name;
  made->gate = gate;
  *gated = made;
  return OK;
}

void copy_facts(Value *value, const Value *source) {
  value->tensor.dtype = source->tensor.dtype;
  value->tensor.shape = source->tensor.shape;
  value->hints = source->hints;
  value->is_ref = source->is_ref;
  value->is_polled = source->is_polled;
}

static Status *add_identity(Builder *builder, const Site *site, Value *value, Value **passed) {
  Step *step;
  TRY(add_helper_step(builder, site, "Identity", &value, 1, value->tensor.dtype, &step));
  copy_facts(*passed = step->outputs[0], value);
  return OK;
}

Status *pass_on(Builder *builder, const Site *site, Value *value, Value **passed) {
  *passed = value;
  if (!site->num_guards && value->device == site->device->name) return OK;
  if (!is_constant(value)) return add_identity(builder, site, value, passed);
  Value *gate;
  TRY(join_guards(builder, site, &value, 1, &gate));
  return gated_constant(builder, site, value, gate, passed);
}

Status *materialise(Builder *builder, const Site *site, Value *value, Value **real) {
  *real = value;
  Site unguarded = {site->scope, site->node, site->device};
  return value->gate ? add_identity(builder, &unguarded, value, real) : OK;
}

Value *witness(const Builder *builder, Value *value) {
  if (is_constant(value)) return value->gate;
  return value->may_be_dead || builder->findings->is_ordered ? value : NULL;
}

Status *relax_facts(Builder *builder, Value *value, const Value *other, bool *changed) {
  Shape before = value->tensor.shape;
  shape_relax(&value->tensor.shape, &other->tensor.shape);
  *changed |= !shape_equal(&before, &value->tensor.shape) || (other->is_polled && !value->is_polled);
  value->is_polled |= other->is_polled;
  const Hints *own = value->hints, *theirs = other->hints;
  if (!own) return OK;
  Hints both = {0};
  if (theirs && own->held_dtype && own->held_dtype == theirs->held_dtype) {
    both = (Hints){.held_dtype = own->held_dtype, .held_shape = own->held_shape};
    shape_relax(&both.held_shape, &theirs->held_shape);
    if (!own->has_elements && shape_equal(&both.held_shape, &own->held_shape)) return OK;
  }
  *changed = true;
  value->hints = NULL;
  if (both.held_dtype) TRY_ALLOC(value->hints = arena_copy(&builder->scratch, &both, sizeof both));
  return OK;
}

Status *add_arguments(Builder *builder, Block *block, Step *owner, Value *const *like, int count) {
  TRY_ALLOC(block->arguments = ARENA_NEW(&builder->plan->arena, Value *, count));
  for (int i = 0; i < count; i++) {
    Value *argument = plan_new_value(builder->plan, DT_INVALID, &UNKNOWN_SHAPE);
    TRY_ALLOC(block->arguments[i] = argument);
    copy_facts(argument, like[i]);
    argument->device = like[i]->device;
    argument->producer = owner;
    argument->index = i;
    argument->is_argument = true;
  }
  block->num_arguments = count;
  return OK;
}
