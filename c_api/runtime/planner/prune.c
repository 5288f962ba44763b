// Finding what a plan needs: its results, its effects, and whatever those use, through branches and loops.
#include "runtime/planner/builder.h"

typedef struct Search {
  Values pending;
  bool failed;
} Search;

static void need_values(Search *search, Value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (!values[i] || values[i]->is_live) continue;
    values[i]->is_live = true;
    search->failed |= !VEC_PUSH(&search->pending, values[i]);
  }
}

static void need_effects(Search *search, const Block *block);

static void need_step(Search *search, Step *step) {
  if (step->is_live) return;
  step->is_live = true;
  // The arguments of a branch or a While are needed only if its blocks use them.
  int first = step->kind == STEP_BRANCH || step->kind == STEP_WHILE ? step->blocks->num_arguments : 0;
  need_values(search, step->inputs + first, step->num_inputs + step->num_guards - first);
  if (step->kind == STEP_WHILE || step->kind == STEP_FRAME)
    need_values(search, step->blocks->results, step->blocks->num_results);
  for (int b = 0; b < step->num_blocks; b++) need_effects(search, &step->blocks[b]);
}

static void need_effects(Search *search, const Block *block) {
  VEC_EACH (step, &block->steps)
    if ((*step)->has_effect) need_step(search, *step);
}

static void need_sources(Search *search, const Value *value) {
  Step *step = value->producer;
  if (!step) return;
  need_step(search, step);
  int index = value->index;
  if (value == step->done) return;
  if (step->kind == STEP_WHILE) {
    need_values(search,
                (Value *[]){step->inputs[index], step->outputs[index], step->blocks[1].results[index]}, 3);
  } else if (step->kind == STEP_BRANCH && value->is_argument) {
    need_values(search, &step->inputs[index], 1);
  } else if (step->kind == STEP_BRANCH) {
    for (int b = 0; b < step->num_blocks; b++) need_values(search, &step->blocks[b].results[index], 1);
  }
}

static bool takes_input(const Step *step, int index) {
  if (step->kind == STEP_WHILE) return step->outputs[index]->is_live;
  if (step->kind != STEP_BRANCH || index >= step->blocks->num_arguments) return true;
  for (int b = 0; b < step->num_blocks; b++)
    if (step->blocks[b].arguments[index]->is_live) return true;
  return false;
}

static void drop_results(const Step *step) {
  if (step->kind != STEP_WHILE && step->kind != STEP_BRANCH) return;
  for (int b = step->kind == STEP_WHILE; b < step->num_blocks; b++)
    for (int i = 0; i < step->num_outputs; i++)
      if (!step->outputs[i]->is_live) step->blocks[b].results[i] = NULL;
}

static void compact(Block *block) {
  size_t kept = 0;
  VEC_EACH (item, &block->steps) {
    Step *step = *item;
    if (!step->is_live) continue;
    block->steps.items[kept++] = step;
    for (int i = 0; i < step->num_inputs + step->num_guards; i++) {
      if (i < step->num_inputs && !takes_input(step, i)) step->inputs[i] = NULL;
      if (!step->inputs[i]) continue;
      step->inputs[i]->uses++;
      step->inputs[i]->readers += i < step->num_inputs;
    }
    drop_results(step);
    for (int b = 0; b < step->num_blocks; b++) compact(&step->blocks[b]);
  }
  block->steps.count = kept;
  for (int i = 0; i < block->num_results; i++) {
    if (!block->results[i]) continue;
    block->results[i]->uses++;
    block->results[i]->readers++;
  }
}

Status *prune_plan(Plan *plan) {
  for (Step *step = plan->steps; step; step = step->next) step->is_live = false;
  for (Value *value = plan->values; value; value = value->next) {
    value->is_live = false;
    value->uses = value->readers = 0;
  }
  Search search = {0};
  need_values(&search, plan->main.results, plan->main.num_results);
  need_effects(&search, &plan->main);
  while (search.pending.count) need_sources(&search, VEC_POP(&search.pending));
  vec_free(&search.pending);
  TRY_ALLOC(!search.failed);
  compact(&plan->main);
  return OK;
}
