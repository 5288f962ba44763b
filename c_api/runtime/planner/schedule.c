// The last pass: a slot for each value, the moment to release it, and a kernel for each step.
#include "runtime/execution/program.h"
#include "runtime/planner/builder.h"

static Status *make_kernel(Builder *builder, Step *step) {
  const char *path = step->name;
  if (step->op->state_size)
    TRY_ALLOC(path = arena_format(&builder->scratch, "%s%s", step->scope, step->name));
  Status *status =
      runtime_kernel(builder->runtime, path, step->op, step->name, step->attrs, step->device, &step->kernel);
  if (!status || status->code == RESOURCE_EXHAUSTED) return status;
  step->kind = STEP_FAIL;
  step->error = status;
  return OK;
}

static int count_outputs(const Step *step) { return step->num_outputs + (step->done != NULL); }

static void assign_slots(Block *block) {
  for (int i = 0; i < block->num_arguments; i++) block->arguments[i]->slot = block->num_slots++;
  VEC_EACH (item, &block->steps) {
    Step *step = *item;
    step->first_slot = block->num_slots;
    step->first_input = block->num_inputs;
    for (int i = 0; i < count_outputs(step); i++) step->outputs[i]->slot = block->num_slots++;
    block->num_inputs += step->num_inputs + step->num_guards;
  }
}

// Going backwards through a block, a value is marked once a later use has been seen.
static bool is_last_use(const Block *block, Value *value) {
  if (!value || value->slot == NO_SLOT || value->mark == block) return false;
  value->mark = block;
  return true;
}

static Status *plan_releases(Arena *arena, const Block *block, Step *step) {
  int edges = step->num_inputs + step->num_guards;
  TRY_ALLOC(step->moves = ARENA_NEW(arena, bool, step->num_inputs));
  if (block->may_block) return OK;
  TRY_ALLOC(step->releases = ARENA_NEW(arena, int, edges + count_outputs(step)));
  for (int i = 0; i < count_outputs(step); i++)
    if (!step->outputs[i]->uses) step->releases[step->num_releases++] = step->outputs[i]->slot;
  // An input that the step takes several times cannot be given up through any of them.
  for (int i = 0; i < step->num_inputs; i++) {
    Value *input = step->inputs[i];
    if (input && input->slot != NO_SLOT && input->mark != block)
      input->mark = input->mark == step || input->mark == arena ? arena : (void *)step;
  }
  for (int i = 0; i < edges; i++) {
    Value *input = step->inputs[i];
    bool is_single = input && input->mark == step;
    if (!is_last_use(block, input)) continue;
    step->releases[step->num_releases++] = input->slot;
    // A loop that runs meanwhile may be taking the same value.
    if (is_single && (!step->is_companion || input->uses == 1)) step->moves[i] = true;
    if (is_single && i < 64) step->last_uses |= (uint64_t)1 << i;
  }
  return OK;
}

static Status *schedule_block(Builder *builder, Block *block) {
  Arena *arena = &builder->plan->arena;
  assign_slots(block);
  TRY_ALLOC(block->moves = ARENA_NEW(arena, bool, block->num_results));
  for (int i = block->num_results - 1; i >= 0; i--) block->moves[i] = is_last_use(block, block->results[i]);
  for (size_t i = block->steps.count; i-- > 0;) TRY(plan_releases(arena, block, block->steps.items[i]));
  VEC_EACH (item, &block->steps) {
    Step *step = *item;
    if (step->kind == STEP_KERNEL) TRY(make_kernel(builder, step));
    for (int i = 0; step->kind == STEP_KERNEL && step->rule == RULE_SETTLED && i < step->num_inputs; i++)
      step->has_weights |= step->inputs[i]->origin != NULL;
    if (step->kind == STEP_CALL)
      TRY(program_callee(builder->owner, step->called, step->device, &step->callee));
    for (int b = 0; b < step->num_blocks; b++) TRY(schedule_block(builder, &step->blocks[b]));
  }
  return OK;
}

Status *schedule_plan(Builder *builder) {
  for (Value *value = builder->plan->values; value; value = value->next) {
    if (!value->is_live) tensor_release(&value->tensor);
    value->hints = NULL;
    value->mark = NULL;
  }
  TRY(find_origins(builder->plan));
  return schedule_block(builder, &builder->plan->main);
}
