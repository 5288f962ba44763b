// The older style of control flow. Switch and Merge are steps over values that may be dead, and the nodes
// between a loop's Enters and its Exits become a block that runs until every NextIteration is dead.
#include "base/stack.h"
#include "runtime/execution/interpreter.h"
#include "runtime/planner/builder.h"

Status *lower_switch(Builder *builder, Site *site) {
  Value *data = site->inputs[0], *predicate = site->inputs[1];
  if (is_constant(predicate) && !predicate->gate) {
    bool side;
    TRY(switch_side(&predicate->tensor, &side));
    site->outputs[!side] = builder->plan->dead;
    TRY(pass_on(builder, site, data, &site->outputs[side]));
    site->done = witness(builder, site->outputs[side]);
    return OK;
  }
  Step *step;
  TRY(add_node_step(builder, site, STEP_SWITCH, site->inputs, 2, &step));
  for (int i = 0; i < 2; i++) {
    copy_facts(step->outputs[i], data);
    step->outputs[i]->may_be_dead = true;
    if (is_constant(data)) TRY(gated_constant(builder, site, data, step->outputs[i], &site->outputs[i]));
  }
  return OK;
}

static Status *merge_one(Builder *builder, Site *site, int index) {
  SCOPED(tensor_release) Tensor position = {0};
  TRY(tensor_from(&position, DT_INT32, &SCALAR_SHAPE, &index));
  site->outputs[0] = site->inputs[index];
  site->done = witness(builder, site->outputs[0]);
  return gated_constant(builder, site, &(Value){position}, site->done, &site->outputs[1]);
}

Status *lower_merge(Builder *builder, Site *site) {
  int count = site->node->num_inputs, first = 0, alive = 0;
  for (int i = count - 1; i >= 0; i--)
    if (site->inputs[i] != builder->plan->dead) first = i, alive++;
  if (alive == 1 && !builder->findings->is_ordered) return merge_one(builder, site, first);

  bool may_be_dead = true;
  for (int i = 0; i < count; i++) {
    TRY(materialise(builder, site, site->inputs[i], &site->inputs[i]));
    may_be_dead &= site->inputs[i]->may_be_dead;
  }
  Step *step;
  TRY(add_node_step(builder, site, STEP_MERGE, site->inputs, count, &step));
  step->may_be_dead = false;
  for (int i = 0; i < 2 + (step->done != NULL); i++) step->outputs[i]->may_be_dead = may_be_dead;
  step->outputs[1]->tensor.shape = SCALAR_SHAPE;
  copy_facts(step->outputs[0], site->inputs[first]);
  for (int i = first + 1; i < count; i++)
    if (site->inputs[i] != builder->plan->dead)
      TRY(relax_facts(builder, step->outputs[0], site->inputs[i], &(bool){0}));
  if (!may_be_dead && !builder->findings->is_ordered) site->done = NULL;
  return OK;
}

static bool is_enter(const Node *node) { return node_is(node, "Enter") || node_is(node, "RefEnter"); }
static bool is_exit(const Node *node) { return node_is(node, "Exit") || node_is(node, "RefExit"); }
static bool is_next(const Node *node) {
  return node_is(node, "NextIteration") || node_is(node, "RefNextIteration");
}
bool is_frame_edge(const Node *node) { return is_enter(node) || is_exit(node) || is_next(node); }

typedef struct Frame {
  struct Frame *parent;
  Map children;  // By name.
  Nodes enters, nexts, exits;
  Nodes members;  // The nodes that run in it, the Enters of its children included.
  size_t enters_ready;
} Frame;

typedef VEC(Frame *) Frames;

static void frames_free(Frames *frames) {
  VEC_EACH (frame, frames) {
    map_free(&(*frame)->children);
    Nodes *lists[] = {&(*frame)->enters, &(*frame)->nexts, &(*frame)->exits, &(*frame)->members};
    for (size_t i = 0; i < COUNT_OF(lists); i++) vec_free(lists[i]);
  }
  vec_free(frames);
}

static Status *add_frame(Builder *builder, Frames *frames, Frame *parent, Frame **frame) {
  TRY_ALLOC((*frame = ARENA_NEW(&builder->scratch, Frame, 1)) && VEC_PUSH(frames, *frame));
  (*frame)->parent = parent;
  return OK;
}

static size_t source_count(const Node *node) { return (size_t)node->num_inputs + node->control_inputs.count; }

// NULL for an input that is fed, or an argument.
static const Node *source_of(const Scope *scope, const Node *node, size_t edge) {
  if (edge >= (size_t)node->num_inputs) return node->control_inputs.items[edge - (size_t)node->num_inputs];
  Port port = node->inputs[edge];
  Value **fed = scope->nodes[port.node->id].fed;
  return fed && fed[port.index] ? NULL : port.node;
}

// The frame that the node runs in, where NULL is the outermost. Edges back to a Merge count only if `all`.
static Status *frame_of_inputs(const Scope *scope, const Node *node, bool all, Frame **frame) {
  bool is_found = false;
  *frame = NULL;
  for (size_t edge = 0; edge < source_count(node); edge++) {
    const Node *source = source_of(scope, node, edge);
    if (source && !all && is_next(source)) continue;
    Frame *own = source ? scope->nodes[source->id].frame : NULL;
    REQUIRE(!is_found || own == *frame, "Node '%s' has inputs from different frames", node->name);
    *frame = own;
    is_found = true;
  }
  return OK;
}

static Status *find_frames(Builder *builder, const Scope *scope, const Nodes *order, Frames *frames) {
  Frame *root, *frame;
  TRY(add_frame(builder, frames, NULL, &root));
  VEC_EACH (item, order) {
    Node *node = *item;
    TRY(frame_of_inputs(scope, node, false, &frame));
    Frame *home = frame ? frame : root;
    TRY_ALLOC(VEC_PUSH(&home->members, node));
    if (is_enter(node)) {
      Str name = attr_str(&node->attrs, "frame_name");
      Frame *child = map_get(&home->children, name);
      if (!child) TRY(add_frame(builder, frames, frame, &child));
      TRY_ALLOC(map_put(&home->children, name, child) && VEC_PUSH(&child->enters, node));
      frame = child;
    } else if (is_exit(node) || is_next(node)) {
      REQUIRE(frame, "%s node '%s' is in no loop", node->op, node->name);
      TRY_ALLOC(VEC_PUSH(is_next(node) ? &frame->nexts : &frame->exits, node));
      if (is_exit(node)) frame = frame->parent;
    }
    scope->nodes[node->id].frame = frame;
  }
  VEC_EACH (node, order) TRY(frame_of_inputs(scope, *node, true, &frame));
  return OK;
}

// The input of an Enter, an Exit or a NextIteration, after the node's guards.
static Status *value_across(Builder *builder, const Scope *scope, const Node *node, Site *site,
                            Value **value) {
  TRY(site_open(builder, scope, node, site));
  REQUIRE(!dtype_is_ref(node->input_types[0]) || site->inputs[0]->is_ref ||
              site->inputs[0] == builder->plan->dead,
          "The input of node %s must be a variable, and cannot be fed", node->name);
  *value = site->inputs[0];
  return *value == builder->plan->dead ? OK : pass_on(builder, site, *value, value);
}

static Status *bind(Builder *builder, const Scope *scope, const Node *node, Value *value) {
  Lowered *lowered = &scope->nodes[node->id];
  TRY_ALLOC(lowered->outputs = arena_copy(&builder->scratch, &value, sizeof(Value *)));
  lowered->done = witness(builder, value);
  lowered->is_lowered = true;
  return OK;
}

static Status *lower_members(Builder *builder, const Scope *scope, Frame *frame);

// `entered` has the values of the Enters as they are outside, and then a value like each NextIteration's.
static Status *bind_arguments(Builder *builder, const Site *site, const Frame *frame, Step *step,
                              Value **entered) {
  Block *block = step->blocks;
  TRY(add_arguments(builder, block, step, entered, step->num_inputs + step->num_carried));
  for (int i = 0; i < block->num_arguments; i++) {
    bool is_carried = i >= step->num_inputs, repeats = !is_carried && step->repeats[i];
    Value *inside = block->arguments[i];
    inside->may_be_dead = !repeats || step->inputs[i]->may_be_dead;
    if (entered[i] == builder->plan->dead)
      inside = entered[i];
    else if (repeats && is_constant(entered[i]))
      TRY(gated_constant(builder, site, entered[i], inside->may_be_dead ? inside : NULL, &inside));
    TRY(bind(builder, site->scope,
             is_carried ? frame->nexts.items[i - step->num_inputs] : frame->enters.items[i], inside));
  }
  return OK;
}

static Status *fill_frame(Builder *builder, const Site *site, Frame *frame, Step *step, Value **entered) {
  Block *block = builder->block;
  TRY(bind_arguments(builder, site, frame, step, entered));
  TRY(lower_members(builder, site->scope, frame));
  int count = step->num_carried + step->num_outputs;
  TRY_ALLOC(block->results = ARENA_NEW(&builder->plan->arena, Value *, count));
  for (int i = 0; i < count; i++) {
    Site edge;
    const Node *node =
        i < step->num_carried ? frame->nexts.items[i] : frame->exits.items[i - step->num_carried];
    TRY(value_across(builder, site->scope, node, &edge, &block->results[i]));
    TRY(materialise(builder, &edge, block->results[i], &block->results[i]));
  }
  block->num_results = count;
  return OK;
}

static Status *add_frame_step(Builder *builder, const Scope *scope, const Frame *frame, Site *site,
                              Value **entered, Step **step) {
  int count = (int)frame->enters.count;
  Value **inputs = ARENA_NEW(&builder->scratch, Value *, count);
  DType *types = ARENA_NEW(&builder->scratch, DType, frame->exits.count);
  bool *repeats = ARENA_NEW(&builder->plan->arena, bool, count);
  TRY_ALLOC(inputs && types && repeats);
  for (int i = 0; i < count; i++) {
    TRY(value_across(builder, scope, frame->enters.items[i], site, &entered[i]));
    TRY(materialise(builder, site, entered[i], &inputs[i]));
    repeats[i] = attr_bool(&frame->enters.items[i]->attrs, "is_constant");
  }
  for (size_t i = 0; i < frame->nexts.count; i++)
    TRY_ALLOC(entered[(size_t)count + i] =
                  plan_new_value(builder->plan, frame->nexts.items[i]->output_types[0], &UNKNOWN_SHAPE));
  for (size_t i = 0; i < frame->exits.count; i++) types[i] = frame->exits.items[i]->output_types[0];
  site->num_guards = 0;
  TRY(add_step(builder, site, STEP_FRAME, inputs, count, types, (int)frame->exits.count, step));
  step_never_dies(*step);
  (*step)->repeats = repeats;
  (*step)->num_carried = (int)frame->nexts.count;
  TRY_ALLOC((*step)->blocks = plan_new_blocks(builder->plan, 1));
  (*step)->num_blocks = 1;
  return OK;
}

static Status *lower_frame(Builder *builder, const Scope *scope, Frame *frame) {
  TRY(stack_check());
  REQUIRE(builder->depth < 2 * MAX_NESTING, "Loops are nested past the limit of %d", 2 * MAX_NESTING);
  Value **entered = ARENA_NEW(&builder->scratch, Value *, frame->enters.count + frame->nexts.count);
  TRY_ALLOC(entered);
  Site site = {0};
  Step *step;
  TRY(add_frame_step(builder, scope, frame, &site, entered, &step));
  Block *outer = builder->block;
  builder->block = step->blocks;
  builder->depth++, builder->loop_depth++;
  Status *status = fill_frame(builder, &site, frame, step, entered);
  builder->depth--, builder->loop_depth--;
  builder->block = outer;
  if (status) return outer->steps.count--, status;

  if (step->blocks->has_effect) step_keep(builder, step);
  if (step->blocks->may_block) step->may_block = outer->may_block = true;
  for (int i = 0; i < step->num_outputs; i++) {
    step->outputs[i]->may_be_dead = true;
    TRY(bind(builder, scope, frame->exits.items[i], step->outputs[i]));
  }
  return OK;
}

static bool is_ready(const Scope *scope, const Node *node) {
  for (size_t edge = 0; edge < source_count(node); edge++) {
    const Node *source = source_of(scope, node, edge);
    if (source && !scope->nodes[source->id].is_lowered) return false;
  }
  return true;
}

// An inner loop is lowered as one step once all its Enters are ready, so what follows its Exits may have to
// wait for another pass.
static Status *lower_members(Builder *builder, const Scope *scope, Frame *frame) {
  Nodes *waiting = &frame->members;
  while (waiting->count) {
    size_t kept = 0;
    VEC_EACH (item, waiting) {
      const Node *node = *item;
      Frame *child = scope->nodes[node->id].frame;
      if (!is_ready(scope, node))
        waiting->items[kept++] = *item;
      else if (!is_frame_edge(node))
        TRY(lower_node(builder, scope, node));
      else if (is_enter(node) && ++child->enters_ready == child->enters.count)
        TRY(lower_frame(builder, scope, child));
    }
    REQUIRE(kept < waiting->count, "Node '%s' is in a cycle through a loop's Exit", waiting->items[0]->name);
    waiting->count = kept;
  }
  return OK;
}

Status *lower_with_frames(Builder *builder, const Scope *scope, const Nodes *order) {
  SCOPED(frames_free) Frames frames = {0};
  TRY(find_frames(builder, scope, order, &frames));
  return lower_members(builder, scope, frames.items[0]);
}
