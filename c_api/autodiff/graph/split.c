// Splitting a function into a forward half and a backward half.
#include "autodiff/graph/split.h"

#include "autodiff/graph/custom_gradient.h"
#include "autodiff/graph/gates.h"
#include "base/memory.h"
#include "base/stack.h"
#include "graph/build.h"

enum { MAX_DEPTH = 48 };

typedef struct Splitter {
  GraphEmitter draft;
  FunctionBody body;
  Ports seeds, gradients, saved;
  Nodes forward, backward;
  Nodes forward_ends;  // The forward half is these, and all that leads to them.
} Splitter;

static void splitter_free(Splitter *splitter) {
  if (!splitter->draft.graph && splitter->body.graph) graph_release(splitter->body.graph);
  graph_emitter_free(&splitter->draft);
  void *lists[] = {&splitter->body.arguments, &splitter->body.results, &splitter->body.effects,
                   &splitter->seeds,          &splitter->gradients,    &splitter->saved,
                   &splitter->forward,        &splitter->backward,     &splitter->forward_ends};
  for (size_t i = 0; i < COUNT_OF(lists); i++) vec_free(lists[i]);
}

// Parses a private copy of the function's body, since gradients add nodes to it.
static Status *open_body(Splitter *splitter, Derivation *derivation, const FunctionRef *ref) {
  SCOPED(function_release_scoped) Function *function = library_find(derivation->library, str_of(ref->name));
  REQUIRE_OR(NOT_FOUND, function, "Function '%s' is not defined", ref->name);
  const OpDef *signature;
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(function_signature(function, &signature));
  TRY(attrs_put_all(&attrs, &ref->attrs));
  TRY(op_def_add_defaults(signature, &attrs));
  TRY(op_def_check_attrs(signature, &attrs));
  TRY(function_body_parse(function_encoded(function), signature, derivation->library, &attrs, &splitter->body,
                          &(bool){0}));
  TRY(attach_saved_gradients(function, &splitter->body));
  return draft_init(&splitter->draft, derivation, splitter->body.graph);
}

static Status *add_gradients(Splitter *splitter, const bool *wants, const DType *seed_types, Split *split) {
  const FunctionBody *body = &splitter->body;
  Grad *g = &(Grad){&splitter->draft.emitter};
  Sym **seeds = SYMS(split->num_results), **gradients = SYMS(split->num_arguments);
  SCOPED(vec_free) Ports xs = {0};
  SCOPED(vec_free) Ports ys = {0};
  TRY(TAKE(g->emitter->error));
  for (int i = 0; i < split->num_results; i++) {
    split->is_seeded[i] = seed_types[i] != DT_INVALID;
    if (!split->is_seeded[i]) continue;
    seeds[ys.count] = draft_argument(&splitter->draft, seed_types[i]);
    TRY_ALLOC(VEC_PUSH(&splitter->seeds, seeds[ys.count]->port) && VEC_PUSH(&ys, body->results.items[i]));
  }
  for (int i = 0; i < split->num_arguments; i++)
    if (wants[i]) TRY_ALLOC(VEC_PUSH(&xs, (Port){body->arguments.items[i]}));
  TRY(TAKE(g->emitter->error));
  TRY(graph_gradients(&splitter->draft, ys.items, seeds, (int)ys.count, xs.items, (int)xs.count, gradients));
  for (int i = 0; i < split->num_arguments; i++) {
    const Sym *gradient = wants[i] ? *gradients++ : NULL;
    if (!gradient) continue;
    split->gradient_types[i] = gradient->dtype;
    TRY_ALLOC(VEC_PUSH(&splitter->gradients, gradient->port));
  }
  return OK;
}

// Ops that read only a shape. They go into the forward half, so that it saves their small result and not
// their input.
static bool reads_only_shape(const Node *node) {
  static const char *const ops[] = {
      "Shape", "Rank", "Size", "VariableShape", "TensorListLength", "TensorListElementShape"};
  for (size_t i = 0; i < COUNT_OF(ops); i++)
    if (node_is(node, ops[i])) return true;
  return false;
}

static bool is_plain_constant(const Node *node) {
  return node_is(node, "Const") && !node->control_inputs.count;
}

static Status *save(Splitter *splitter, const bool *is_forward, Port port) {
  if (!is_forward[port.node->id] || is_plain_constant(port.node)) return OK;
  VEC_EACH (known, &splitter->saved)
    if (known->node == port.node && known->index == port.index) return OK;
  TRY_ALLOC(VEC_PUSH(&splitter->saved, port));
  return OK;
}

static bool leads_backward(void *is_forward, const Node *node, Port source) {
  return !((bool *)is_forward)[node->id];
}

// Sorts the nodes into the two halves, and finds the tensors that cross from one to the other.
static Status *divide(Splitter *splitter) {
  Graph *graph = splitter->body.graph;
  SCOPED(mem_free_scoped) bool *is_forward = NEW_ARRAY(bool, graph->nodes.count);
  SCOPED(vec_free) Nodes order = {0};
  SCOPED(vec_free) Nodes roots = {0};
  TRY_ALLOC(is_forward);
  splitter->forward.count = 0;
  splitter->backward.count = 0;
  splitter->saved.count = 0;
  TRY(graph_walk(graph, splitter->forward_ends.items, splitter->forward_ends.count, NULL, NULL, &order));
  VEC_EACH (node, &order) is_forward[(*node)->id] = true;
  VEC_EACH (item, &graph->nodes) {
    Node *node = *item;
    is_forward[node->id] |= reads_only_shape(node) && is_forward[node->inputs[0].node->id];
    if (is_forward[node->id] && !node_is(node, "_Arg")) TRY_ALLOC(VEC_PUSH(&splitter->forward, node));
  }
  order.count = 0;
  VEC_EACH (gradient, &splitter->gradients) TRY_ALLOC(VEC_PUSH(&roots, gradient->node));
  TRY(graph_walk(graph, roots.items, roots.count, leads_backward, is_forward, &order));
  VEC_EACH (item, &order) {
    Node *node = *item;
    if (is_forward[node->id] ? !is_plain_constant(node) : node_is(node, "Placeholder")) continue;
    TRY_ALLOC(VEC_PUSH(&splitter->backward, node));
    for (int i = 0; i < node->num_inputs; i++) TRY(save(splitter, is_forward, node->inputs[i]));
  }
  VEC_EACH (gradient, &splitter->gradients) TRY(save(splitter, is_forward, *gradient));
  return OK;
}

// Has the backward half take each saved tensor that may be dead from a bridge, and divides again.
static Status *bridge_branches(Splitter *splitter) {
  SCOPED(vec_free) Nodes order = {0};
  Gates gates;
  size_t before = splitter->forward_ends.count;
  TRY(graph_walk(splitter->body.graph, splitter->forward.items, splitter->forward.count, NULL, NULL, &order));
  TRY(gates_find(&splitter->draft, &order, &gates));
  VEC_EACH (port, &splitter->saved) {
    Node *bridge = NULL;
    TRY(gates_bridge(&gates, *port, &bridge));
    if (!bridge) continue;
    for (int i = 0; i < 2; i++) TRY_ALLOC(VEC_PUSH(&splitter->forward_ends, bridge->inputs[i].node));
    VEC_EACH (node, &splitter->backward)
      for (int i = 0; i < (*node)->num_inputs; i++)
        if ((*node)->inputs[i].node == port->node && (*node)->inputs[i].index == port->index)
          TRY(node_connect(*node, i, (Port){bridge, 1}));
  }
  return splitter->forward_ends.count > before ? divide(splitter) : OK;
}

// Adds to the body's results those that are saved and are not among them yet.
static Status *list_outputs(Splitter *splitter, Arena *arena, Split *split) {
  FunctionBody *body = &splitter->body;
  TRY_ALLOC(split->saved = ARENA_NEW(arena, SavedTensor, splitter->saved.count));
  VEC_EACH (port, &splitter->saved) {
    SavedTensor saved = {
        .is_argument = node_is(port->node, "_Arg"), .index = port->node->id, .dtype = port_type(*port)};
    if (!saved.is_argument) {
      const Port *results = body->results.items;
      for (saved.index = 0; saved.index < split->num_results; saved.index++)
        if (results[saved.index].node == port->node && results[saved.index].index == port->index) break;
      if (saved.index == split->num_results) {
        saved.index = (int)body->results.count;
        TRY_ALLOC(VEC_PUSH(&body->results, *port));
      }
    }
    split->saved[split->num_saved++] = saved;
  }
  TRY_ALLOC(split->output_types = ARENA_NEW(arena, DType, body->results.count));
  VEC_EACH (result, &body->results) split->output_types[split->num_outputs++] = port_type(*result);
  return OK;
}

static Status *write_halves(Splitter *splitter, Split *split) {
  const FunctionBody *body = &splitter->body;
  SCOPED(vec_free) Ports arguments = {0};
  VEC_EACH (argument, &body->arguments) TRY_ALLOC(VEC_PUSH(&arguments, (Port){*argument}));
  FunctionSpec forward = {.name = "forward",
                          .append_hash = true,
                          .body = splitter->forward.items,
                          .num_body = (int)splitter->forward.count,
                          .inputs = arguments.items,
                          .outputs = body->results.items,
                          .num_inputs = split->num_arguments,
                          .num_outputs = split->num_outputs,
                          .effects = body->effects.items,
                          .num_effects = (int)body->effects.count};
  TRY(add_function(&splitter->draft, &forward, &split->forward));
  VEC_EACH (seed, &splitter->seeds) TRY_ALLOC(VEC_PUSH(&splitter->saved, *seed));
  FunctionSpec backward = {.name = "backward",
                           .append_hash = true,
                           .body = splitter->backward.items,
                           .num_body = (int)splitter->backward.count,
                           .inputs = splitter->saved.items,
                           .outputs = splitter->gradients.items,
                           .num_inputs = (int)splitter->saved.count,
                           .num_outputs = (int)splitter->gradients.count};
  return add_function(&splitter->draft, &backward, &split->backward);
}

static Status *split_body(Derivation *derivation, const FunctionRef *ref, const bool *wants,
                          const DType *seed_types, Arena *arena, Split *split) {
  SCOPED(splitter_free) Splitter splitter = {0};
  TRY(open_body(&splitter, derivation, ref));
  REQUIRE(splitter.body.arguments.count == (size_t)split->num_arguments &&
              splitter.body.results.count == (size_t)split->num_results,
          "Function '%s' does not have the arguments and results that its caller expects", ref->name);
  TRY(add_gradients(&splitter, wants, seed_types, split));
  if (!splitter.gradients.count) return OK;
  for (size_t i = 0; i < splitter.draft.first_new; i++)
    TRY_ALLOC(VEC_PUSH(&splitter.forward_ends, splitter.body.graph->nodes.items[i]));
  TRY(divide(&splitter));
  TRY(bridge_branches(&splitter));
  TRY(list_outputs(&splitter, arena, split));
  return write_halves(&splitter, split);
}

Status *function_split(Derivation *derivation, const FunctionRef *ref, const bool *wants, int num_arguments,
                       const DType *seed_types, int num_results, Arena *arena, Split *split) {
  REQUIRE_OR(UNIMPLEMENTED, derivation->depth < MAX_DEPTH,
             "Function '%s' is recursive, or nested past the limit of %d, and so has no gradient", ref->name,
             MAX_DEPTH);
  TRY(stack_check());
  *split = (Split){.num_arguments = num_arguments, .num_results = num_results};
  TRY_ALLOC(split->is_seeded = ARENA_NEW(arena, bool, num_results));
  TRY_ALLOC(split->gradient_types = ARENA_NEW(arena, DType, num_arguments));
  derivation->depth++;
  Status *status = split_body(derivation, ref, wants, seed_types, arena, split);
  derivation->depth--;
  return status;
}

void emit_backward(Emitter *emitter, const Split *split, Sym *const *saved, Sym *const *seeds,
                   Sym **gradients) {
  Sym **inputs = rule_memory(&(Grad){emitter}, split->num_saved + split->num_results, sizeof(Sym *));
  if (!inputs || !split->backward) return;
  int count = 0;
  for (int i = 0; i < split->num_saved; i++) inputs[count++] = saved[i];
  for (int i = 0; i < split->num_results; i++)
    if (split->is_seeded[i]) inputs[count++] = seeds[i];
  Sym *outputs = emit_with(emitter, split->backward, NULL, inputs, count);
  for (int i = 0, place = 0; i < split->num_arguments; i++)
    if (split->gradient_types[i]) gradients[i] = nth(outputs, place++);
}

void emit_backward_of(Grad *g, const Split *split, Sym *outputs) {
  Sym **saved = SYMS(split->num_saved);
  if (!saved || !split->backward) return;
  for (int i = 0; i < split->num_saved; i++)
    saved[i] = (split->saved[i].is_argument ? g->inputs : outputs) + split->saved[i].index;
  for (int i = 0; i < split->num_results; i++)
    if (split->is_seeded[i]) (void)DY(i);
  emit_backward(g->emitter, split, saved, g->dys, g->dxs);
}

// The draft calls `f` on its first arguments, and seeds the results with the others.
static Status *draft_symbolic_gradient(GraphEmitter *draft, const Node *node, const char **name) {
  const FunctionRef *ref = attr_function(&node->attrs, "f");
  int num_xs = node->num_outputs, num_ys = node->num_inputs - num_xs;
  REQUIRE(ref && num_ys > 0,
          "SymbolicGradient needs a function, its inputs, and a gradient for each of its outputs");
  Grad *g = &(Grad){&draft->emitter};
  Sym **arguments = SYMS(node->num_inputs), **gradients = SYMS(num_xs);
  Port *ys = rule_memory(g, num_ys, sizeof(Port));
  TRY(TAKE(g->emitter->error));
  for (int i = 0; i < node->num_inputs; i++) arguments[i] = draft_argument(draft, node->input_types[i]);
  Sym *results = emit_with(g->emitter, ref->name, &ref->attrs, arguments, num_xs);
  TRY(TAKE(g->emitter->error));
  REQUIRE(results->port.node->num_outputs == num_ys,
          "'%s' has %d outputs, but SymbolicGradient has gradients for %d", ref->name,
          results->port.node->num_outputs, num_ys);
  for (int i = 0; i < num_ys; i++) ys[i] = results[i].port;
  TRY(graph_gradients(draft, ys, arguments + num_xs, num_ys, draft->arguments.items, num_xs, gradients));
  for (int i = 0; i < num_xs; i++)
    if (!gradients[i]) gradients[i] = filled_like(g, arguments[i], node->output_types[i], 0);
  return draft_finish(draft, "symbolic_gradient", gradients, num_xs, name);
}

Status *symbolic_gradient(FunctionLibrary *library, const Node *node, const char **name) {
  Derivation derivation = {library};
  GraphEmitter draft = {0};
  Status *status = draft_init(&draft, &derivation, NULL);
  if (!status) status = draft_symbolic_gradient(&draft, node, name);
  graph_emitter_free(&draft);
  derivation_end(&derivation, !status);
  return status;
}
