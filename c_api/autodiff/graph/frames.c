// Rewriting a loop of Enter and Exit as a While node, so that it can be differentiated.
#include "autodiff/graph/frames.h"

#include "graph/build.h"

typedef struct Frame {
  GraphEmitter *emitter;
  Node *test;  // The LoopCond.
  Str name;
  Nodes switches, nexts;  // One of each for a loop variable.
  Nodes enters;           // Those of the variables, and then those of the constants.
  Nodes condition, body;
} Frame;

static void frame_free(Frame *frame) {
  Nodes *lists[] = {&frame->switches, &frame->nexts, &frame->enters, &frame->condition, &frame->body};
  for (size_t i = 0; i < COUNT_OF(lists); i++) vec_free(lists[i]);
}

static Status *irregular(const Node *node) {
  return fail(UNIMPLEMENTED, "The loop around node '%s' is not of the usual form, and has no gradient",
              node->name);
}

static bool enters_frame(const Frame *frame, const Node *node) {
  return is_loop_entry(node) && str_equal(attr_str(&node->attrs, "frame_name"), frame->name);
}

static bool contains(const Nodes *nodes, const Node *node) {
  VEC_EACH (item, nodes)
    if (*item == node) return true;
  return false;
}

static Status *find_variables(Frame *frame) {
  VEC_EACH (consumer, &frame->test->consumers) {
    Node *branch = consumer->node, *merge = branch->inputs[0].node;
    if (!node_is(branch, "Switch") || !node_is(merge, "Merge") || merge->num_inputs != 2)
      return irregular(branch);
    bool enters_first = is_loop_entry(merge->inputs[0].node);
    Node *enter = merge->inputs[!enters_first].node, *next = merge->inputs[enters_first].node;
    if (!is_loop_entry(enter) || !node_is(next, "NextIteration") || contains(&frame->enters, enter))
      return irregular(merge);
    frame->name = attr_str(&enter->attrs, "frame_name");
    TRY_ALLOC(VEC_PUSH(&frame->switches, branch) && VEC_PUSH(&frame->enters, enter) &&
              VEC_PUSH(&frame->nexts, next));
  }
  return OK;
}

// Where the condition and the body begin.
static bool is_border(const Frame *frame, const Node *node) {
  VEC_EACH (branch, &frame->switches)
    if (node == *branch || node == (*branch)->inputs[0].node) return true;
  return enters_frame(frame, node);
}

static bool stays_inside(void *frame, const Node *node, Port source) { return !is_border(frame, node); }

// Lists the nodes that lead to these, and notes the constants that they use.
static Status *find_part(Frame *frame, const Nodes *ends, Nodes *part) {
  SCOPED(vec_free) Nodes order = {0};
  TRY(graph_walk(frame->emitter->graph, ends->items, ends->count, stays_inside, frame, &order));
  VEC_EACH (item, &order) {
    Node *node = *item;
    if (enters_frame(frame, node) && !contains(&frame->enters, node))
      TRY_ALLOC(VEC_PUSH(&frame->enters, node));
    if (is_border(frame, node) || contains(ends, node)) continue;
    // A function runs its stateful nodes even if nothing leads to them, so the old loop would go on running.
    REQUIRE_OR(UNIMPLEMENTED, !node->def->is_stateful || !frame->emitter->own_library,
               "Node '%s' has state, and is in a loop of Enter and Exit within a function or another loop, "
               "which has no gradient",
               node->name);
    TRY_ALLOC(VEC_PUSH(part, node));
  }
  return OK;
}

static Status *set_function(const Frame *frame, bool is_body, Attrs *attrs) {
  size_t count = frame->enters.count;
  Port *inputs = ARENA_NEW(&frame->emitter->emitter.arena, Port, 2 * count), *outputs = inputs + count;
  SCOPED(vec_free) Nodes effects = {0};
  TRY_ALLOC(inputs);
  for (size_t i = 0; i < count; i++) {
    inputs[i] = (Port){frame->enters.items[i]};
    outputs[i] = inputs[i];
    if (i >= frame->switches.count) continue;
    inputs[i] = is_body ? (Port){frame->switches.items[i], 1} : frame->switches.items[i]->inputs[0];
    outputs[i] = frame->nexts.items[i]->inputs[0];
  }
  const Nodes *part = is_body ? &frame->body : &frame->condition;
  VEC_EACH (node, part)
    if ((*node)->def->is_stateful) TRY_ALLOC(VEC_PUSH(&effects, *node));
  FunctionSpec spec = {.name = is_body ? "body" : "cond",
                       .append_hash = true,
                       .body = part->items,
                       .num_body = (int)part->count,
                       .inputs = inputs,
                       .outputs = is_body ? outputs : frame->test->inputs,
                       .num_inputs = (int)count,
                       .num_outputs = is_body ? (int)count : 1,
                       .effects = effects.items,
                       .num_effects = (int)effects.count};
  FunctionRef ref = {0};
  TRY(add_function(frame->emitter, &spec, &ref.name));
  return attrs_set(attrs, spec.name, ATTR_FUNC, &ref, NOT_A_LIST);
}

static Status *add_while(const Frame *frame, Node **loop) {
  Grad *g = &(Grad){&frame->emitter->emitter};
  int count = (int)frame->enters.count;
  Sym **inputs = SYMS(count);
  Shape *shapes = rule_memory(g, count, sizeof(Shape));
  TRY(TAKE(g->emitter->error));
  for (int i = 0; i < count; i++) {
    inputs[i] = port_sym(frame->emitter, frame->enters.items[i]->inputs[0]);
    shapes[i] = UNKNOWN_SHAPE;
  }
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_set(&attrs, "output_shapes", ATTR_SHAPE, shapes, count));
  TRY(set_function(frame, false, &attrs));
  TRY(set_function(frame, true, &attrs));
  *loop = emit_with(g->emitter, "While", &attrs, inputs, count)->port.node;
  TRY(TAKE(g->emitter->error));
  VEC_EACH (enter, &frame->enters)
    TRY(node_add_control_inputs(*loop, (*enter)->control_inputs.items, (*enter)->control_inputs.count));
  return OK;
}

static Status *redirect_exits(const Frame *frame, Node *loop) {
  for (size_t i = 0; i < frame->switches.count; i++) {
    const Ports *consumers = &frame->switches.items[i]->consumers;
    for (size_t at = consumers->count; at--;) {
      Node *exit = consumers->items[at].node;
      if (!is_loop_exit(exit)) continue;
      if (exit->inputs[0].index || exit->control_inputs.count) return irregular(exit);
      TRY(turn_into_identity(frame->emitter, exit, (Port){loop, (int)i}));
    }
  }
  return OK;
}

Status *rewrite_as_while(GraphEmitter *emitter, Node *exit) {
  const Node *branch = exit->inputs[0].node;
  if (!node_is(branch, "Switch") || !node_is(branch->inputs[1].node, "LoopCond")) return irregular(exit);
  SCOPED(frame_free) Frame frame = {emitter, branch->inputs[1].node};
  TRY(graph_index_consumers(emitter->graph));
  TRY(find_variables(&frame));
  TRY(find_part(&frame, &(Nodes){&frame.test, 1}, &frame.condition));
  TRY(find_part(&frame, &frame.nexts, &frame.body));
  Node *loop = NULL;
  TRY(add_while(&frame, &loop));
  return redirect_exits(&frame, loop);
}
