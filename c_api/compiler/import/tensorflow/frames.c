// The older style of control flow. Switch and Merge are instructions over values that may be dead, and the
// nodes between a loop's Enters and its Exits become a region that runs until every NextIteration is dead.
#include "base/stack.h"
#include "compiler/import/tensorflow/importer.h"

static bool is_enter(const Node *node) { return node_is(node, "Enter") || node_is(node, "RefEnter"); }
static bool is_exit(const Node *node) { return node_is(node, "Exit") || node_is(node, "RefExit"); }
static bool is_next(const Node *node) {
  return node_is(node, "NextIteration") || node_is(node, "RefNextIteration");
}
bool is_frame_edge(const Node *node) { return is_enter(node) || is_exit(node) || is_next(node); }

Status *import_switch(Site *site) {
  Value *data = site->inputs[0], *condition = site->inputs[1], *dead = site->importer->dead;
  if (condition->constant) {
    bool side;
    TRY(switch_side(condition->constant, &side));
    site->outputs[!side] = (Edge){dead, dead};
    pass_input(site, 0, side);
    return OK;
  }
  Instr *instr = add_node_instr(site, IR_SWITCH, site->inputs, 2);
  TRY_ALLOC(instr);
  finish_node_instr(site, instr);
  // What is known while compiling goes round the switch, which then gives only the predicate.
  bool goes_round = ir_is_constant(data) || data->elements || site->edges[0].alias;
  for (int i = 0; i < 2; i++) {
    Value *result = instr->results[i];
    result->shape = data->shape;
    result->hints = data->hints;
    site->outputs[i].predicate = result;
    site->outputs[i].alias = site->edges[0].alias;
    if (goes_round) site->outputs[i].value = data;
  }
  return OK;
}

static bool comes_from_last_iteration(const Site *site, int input) {
  return is_next(site->node->inputs[input].node) && site->inputs[input]->owner;
}

// What comes back from the last iteration is checked once the loop is complete. `alive` is room to work in.
static void give_merged_shape(Site *site, Value *merged, Value **alive) {
  int count = 0;
  bool loops = false;
  for (int i = 0; i < site->node->num_inputs; i++) {
    loops |= comes_from_last_iteration(site, i);
    if (site->edges[i].predicate != site->importer->dead && !comes_from_last_iteration(site, i))
      alive[count++] = site->inputs[i];
  }
  if (!count) return;
  merge_shapes(site->b.module, merged, alive, count, true);
  Value first = *merged;
  if (loops) guess_loop_shape(site->importer, site->node, 0, &first, merged);
}

Status *import_merge(Site *site) {
  Importer *importer = site->importer;
  int count = site->node->num_inputs, last_alive = 0, num_alive = 0;
  bool may_be_dead = true;
  for (int i = 0; i < count; i++) {
    if (site->edges[i].predicate == importer->dead) continue;
    last_alive = i;
    num_alive++;
    may_be_dead &= site->edges[i].predicate != NULL;
  }
  // A Merge waits for its control inputs, but does not die with them.
  if (!importer->findings->is_ordered) site->b.predicate = NULL;
  if (num_alive == 1 && !importer->findings->is_ordered) {
    site->b.predicate = site->edges[last_alive].predicate;
    site->done = NULL;
    pass_input(site, last_alive, 0);
    give_output(site, 1, ir_scalar(&site->b, DT_INT32, last_alive, 0));
    return OK;
  }
  Value **gated = ARENA_NEW(&importer->scratch, Value *, count);
  TRY_ALLOC(gated);
  for (int i = 0; i < count; i++) gated[i] = gate(site, &site->edges[i]);
  Instr *instr = add_node_instr(site, IR_MERGE, gated, count);
  TRY_ALLOC(instr);
  instr->runs_if_dead = true;
  instr->is_kept = site->is_required;
  ir_set_shape(importer->module, instr->results[1], &SCALAR_SHAPE);
  give_merged_shape(site, instr->results[0], gated);
  site->done = may_be_dead || importer->findings->is_ordered ? instr->results[0] : NULL;
  for (int i = 0; i < 2; i++) site->outputs[i].predicate = site->done;
  return OK;
}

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

static Status *add_frame(Importer *importer, Frames *frames, Frame *parent, Frame **frame) {
  TRY_ALLOC((*frame = ARENA_NEW(&importer->scratch, Frame, 1)) && VEC_PUSH(frames, *frame));
  (*frame)->parent = parent;
  return OK;
}

static size_t source_count(const Node *node) { return (size_t)node->num_inputs + node->control_inputs.count; }

// NULL for an input that is fed, or an argument.
static const Node *source_of(const Scope *scope, const Node *node, size_t edge) {
  if (edge >= (size_t)node->num_inputs) return node->control_inputs.items[edge - (size_t)node->num_inputs];
  Port port = node->inputs[edge];
  const Edge *fed = scope->nodes[port.node->id].fed;
  return fed && fed[port.index].value ? NULL : port.node;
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

static Status *find_frames(Importer *importer, const Scope *scope, const Nodes *order, Frames *frames) {
  Frame *root, *frame;
  TRY(add_frame(importer, frames, NULL, &root));
  VEC_EACH (item, order) {
    Node *node = *item;
    TRY(frame_of_inputs(scope, node, false, &frame));
    Frame *home = frame ? frame : root;
    TRY_ALLOC(VEC_PUSH(&home->members, node));
    if (is_enter(node)) {
      Str name = attr_str(&node->attrs, "frame_name");
      Frame *child = map_get(&home->children, name);
      if (!child) TRY(add_frame(importer, frames, frame, &child));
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

// The input of an Enter, an Exit or a NextIteration, after the node's control inputs.
static Status *edge_across(Importer *importer, const Scope *scope, const Node *node, Site *site, Edge *edge) {
  TRY(site_open(importer, scope, node, site));
  REQUIRE(
      !dtype_is_ref(node->input_types[0]) || site->inputs[0]->is_ref || site->b.predicate == importer->dead,
      "The input of node %s must be a variable, and cannot be fed", node->name);
  *edge = site->edges[0];
  edge->predicate = site->b.predicate;
  return OK;
}

static Status *bind(Site *site, const Node *node, Edge edge) {
  NodeState *state = &site->scope->nodes[node->id];
  TRY_ALLOC(state->outputs = arena_copy(&site->importer->scratch, &edge, sizeof edge));
  state->done = arrival(site, &edge);
  state->is_imported = true;
  return OK;
}

// For a value that is dead in some iterations, or runs.
static Status *bind_own(Site *site, const Node *node, Value *value) {
  return bind(site, node, (Edge){.value = value, .predicate = value, .device = site_device(site)->name});
}

static bool repeats(const Node *enter) { return attr_bool(&enter->attrs, "is_constant"); }

// What every iteration has is used from outside. The other Enters are alive in the first alone.
static Status *bind_entries(Site *site, const Frame *frame, const Edge *entered, Instr *instr) {
  Module *module = site->b.module;
  Region *body = instr->regions;
  TRY_ALLOC(ir_add_arguments(module, body, NULL, instr->num_operands + instr->loop.num_carried));
  Value **argument = body->arguments;
  for (size_t i = 0; i < frame->enters.count; i++) {
    const Node *enter = frame->enters.items[i];
    if (repeats(enter) || entered[i].predicate == site->importer->dead) {
      TRY(bind(site, enter, entered[i]));
      continue;
    }
    (*argument)->dtype = entered[i].value->dtype;
    (*argument)->shape = entered[i].value->shape;
    (*argument)->hints = entered[i].value->hints;
    (*argument)->is_ref = entered[i].value->is_ref;
    TRY(bind_own(site, enter, *argument++));
  }
  VEC_EACH (next, &frame->nexts) {
    DType dtype = (*next)->output_types[0];
    (*argument)->is_ref = dtype_is_ref(dtype);
    (*argument)->dtype = dtype_is_ref(dtype) ? DT_RESOURCE : dtype;
    ir_set_shape(module, *argument, &UNKNOWN_SHAPE);
    TRY(bind_own(site, *next, *argument++));
  }
  return OK;
}

static Status *import_members(Importer *importer, const Scope *scope, Frame *frame);

static void check_merges(Importer *importer, const Scope *scope, const Nodes *members, const Instr *instr) {
  const Region *body = instr->regions;
  VEC_EACH (member, members) {
    const Edge *merged = scope->nodes[(*member)->id].outputs;
    const Instr *merge = merged && is_merge(*member) ? ir_made_by(merged->value, IR_MERGE) : NULL;
    for (int i = 0; merge && i < merge->num_operands; i++) {
      const Value *input = ir_operand(merge, i);
      int carried = input->index - instr->num_operands;
      if (input->owner == body && carried >= 0)
        check_loop_shape(importer, *member, 0, merged->value, ir_operand(body->last, carried));
    }
  }
}

static Status *fill_frame(Site *site, Frame *frame, const Edge *entered, Instr *instr) {
  Importer *importer = site->importer;
  int num_carried = instr->loop.num_carried, count = num_carried + (int)frame->exits.count;
  size_t bytes = frame->members.count * sizeof(Node *);
  Nodes members = {arena_copy(&importer->scratch, frame->members.items, bytes), frame->members.count};
  Value **yielded = ARENA_NEW(&importer->scratch, Value *, count);
  TRY_ALLOC(members.items && yielded);
  TRY(bind_entries(site, frame, entered, instr));
  TRY(import_members(importer, site->scope, frame));
  for (int i = 0; i < count; i++) {
    Site across;
    Edge edge;
    const Node *node = i < num_carried ? frame->nexts.items[i] : frame->exits.items[i - num_carried];
    TRY(edge_across(importer, site->scope, node, &across, &edge));
    yielded[i] = gate(&across, &edge);
  }
  TRY_ALLOC(ir_add_yield(&site->b, instr->regions, yielded, count));
  check_merges(importer, site->scope, &members, instr);
  return OK;
}

static Status *add_frame_instr(Importer *importer, const Scope *scope, const Frame *frame, Site *site,
                               Edge *entered, Instr **instr) {
  Value **operands = ARENA_NEW(&importer->scratch, Value *, frame->enters.count), *awaited = NULL;
  TRY_ALLOC(operands);
  int count = 0;
  for (size_t i = 0; i < frame->enters.count; i++) {
    TRY(edge_across(importer, scope, frame->enters.items[i], site, &entered[i]));
    if (entered[i].predicate == importer->dead) continue;
    if (!repeats(frame->enters.items[i]))
      operands[count++] = gate(site, &entered[i]);
    else if (importer->findings->is_ordered)
      awaited = join_predicates(site, awaited, arrival(site, &entered[i]));
  }
  site->b.predicate = awaited;
  *instr = ir_add(&site->b, IR_FRAME, operands, count, (int)frame->exits.count);
  TRY_ALLOC(*instr && ir_add_regions(importer->module, *instr, 1));
  (*instr)->runs_if_dead = true;
  (*instr)->loop.num_carried = (int)frame->nexts.count;
  return OK;
}

static Status *bind_exits(Site *site, const Frame *frame, Instr *instr) {
  for (size_t i = 0; i < frame->exits.count; i++) {
    const Node *exit = frame->exits.items[i];
    bool is_ref = dtype_is_ref(exit->output_types[0]);
    Value *inside = ir_operand(instr->regions->last, instr->loop.num_carried + (int)i);
    Value *result =
        ir_add_result(site->b.module, instr, is_ref ? DT_RESOURCE : exit->output_types[0], &(Dims){0});
    result->is_ref = is_ref;
    merge_shapes(site->b.module, result, &inside, 1, false);
    site->scope->nodes[exit->id].last_write = site->importer->num_reference_writes;
    TRY(bind_own(site, exit, result));
  }
  return OK;
}

static Status *import_frame(Importer *importer, const Scope *scope, Frame *frame) {
  TRY(stack_check());
  REQUIRE(importer->depth < 2 * MAX_NESTING, "Loops are nested past the limit of %d", 2 * MAX_NESTING);
  Edge *entered = ARENA_NEW(&importer->scratch, Edge, frame->enters.count);
  TRY_ALLOC(entered);
  Site site = {0};
  Instr *instr;
  TRY(add_frame_instr(importer, scope, frame, &site, entered, &instr));
  Region *outer = importer->region;
  importer->region = instr->regions;
  importer->depth++;
  importer->loop_depth++;
  Status *status = fill_frame(&site, frame, entered, instr);
  importer->depth--;
  importer->loop_depth--;
  importer->region = outer;
  if (!status) return bind_exits(&site, frame, instr);
  ir_erase(instr);
  return status;
}

static bool is_ready(const Scope *scope, const Node *node) {
  for (size_t edge = 0; edge < source_count(node); edge++) {
    const Node *source = source_of(scope, node, edge);
    if (source && !scope->nodes[source->id].is_imported) return false;
  }
  return true;
}

// An inner loop is imported as one instruction once all its Enters are ready, so what follows its Exits may
// have to wait for another pass.
static Status *import_members(Importer *importer, const Scope *scope, Frame *frame) {
  Nodes *waiting = &frame->members;
  while (waiting->count) {
    size_t kept = 0;
    VEC_EACH (item, waiting) {
      const Node *node = *item;
      Frame *child = scope->nodes[node->id].frame;
      if (!is_ready(scope, node))
        waiting->items[kept++] = *item;
      else if (!is_frame_edge(node))
        TRY(import_node(importer, scope, node));
      else if (is_enter(node) && ++child->enters_ready == child->enters.count)
        TRY(import_frame(importer, scope, child));
    }
    REQUIRE(kept < waiting->count, "Node '%s' is in a cycle through a loop's Exit", waiting->items[0]->name);
    waiting->count = kept;
  }
  return OK;
}

Status *import_with_frames(Importer *importer, const Scope *scope, const Nodes *order) {
  SCOPED(frames_free) Frames frames = {0};
  TRY(find_frames(importer, scope, order, &frames));
  return import_members(importer, scope, frames.items[0]);
}
