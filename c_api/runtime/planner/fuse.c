// Running the fusion rules over a plan.
#include "runtime/planner/rewrite.h"

static const Rule loop_rules[] = {hoist_projections, NULL};  // Before the bodies are fused.
// Tails come last, since they would break up the patterns of the others.
static const Rule first_rules[] = {simplify,      fuse_activation, fuse_layer_norm, fuse_padding,
                                   fuse_dilation, fuse_projection, fuse_transposes, NULL};
static const Rule product_rules[] = {fuse_attention, NULL};  // For products that have their transposes.
static const Rule last_rules[] = {simplify, fuse_tail, NULL};
static const Rule chain_rules[] = {fuse_chain, NULL};  // For convolutions whose tails are complete.

static bool suits(Rule rule, const Step *step) {
  if (rule == hoist_projections) return step->kind == STEP_WHILE;
  return step->is_pure && step->num_outputs &&
         (rule == simplify || step->outputs[0]->tensor.dtype == DT_FLOAT);
}

static Status *apply_rules(Fuser *fuser, const Rule *rules) {
  for (; *rules; rules++)
    if (suits(*rules, fuser->step)) TRY((*rules)(fuser));
  return OK;
}

static Status *fuse_steps(Fuser *fuser, Block *block, const Rule *rules) {
  SCOPED(vec_free) __typeof__(block->steps) steps = block->steps;
  memset(&block->steps, 0, sizeof block->steps);
  fuser->builder->block = block;
  VEC_EACH (step, &steps) {
    fuser->step = *step;
    if ((*step)->is_live) TRY(apply_rules(fuser, rules));
    TRY_ALLOC(VEC_PUSH(&block->steps, *step));
  }
  return OK;
}

static Status *fuse_block(Fuser *fuser, Block *block) {
  if (!block->may_block) TRY(fuse_steps(fuser, block, loop_rules));
  VEC_EACH (step, &block->steps)
    for (int b = 0; b < (*step)->num_blocks; b++) TRY(fuse_block(fuser, &(*step)->blocks[b]));
  if (block->may_block) return OK;
  TRY(fuse_steps(fuser, block, first_rules));
  TRY(fuse_steps(fuser, block, product_rules));
  TRY(fuse_steps(fuser, block, last_rules));
  TRY(fuse_steps(fuser, block, chain_rules));
  VEC_EACH (step, &block->steps) TRY(inherit_guards(fuser->builder, *step));
  return OK;
}

Status *fuse_plan(Builder *builder) {
  Fuser fuser = {builder};
  TRY(new_channels(&fuser, 0, &fuser.unused, &(float *){0}));
  return fuse_block(&fuser, &builder->plan->main);
}
