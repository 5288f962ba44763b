// The emitter that adds each op to a graph, and makes functions from such graphs.
#include "autodiff/graph/graph_emitter.h"

#include "graph/build.h"
#include "graph/infer.h"

void derivation_end(Derivation *derivation, bool keep) {
  VEC_EACH (function, &derivation->held) {
    if (keep) status_free(library_add(derivation->library, *function));  // It is there, so this cannot fail.
    library_end_hold(derivation->library, *function);
  }
  functions_free(&derivation->held);
}

static Status *describe(Port port, Sym *sym) {
  const Facts *facts;
  TRY(port_facts(port, &facts));
  sym->dtype = facts->tensor.dtype;
  sym->shape = facts->tensor.shape;
  sym->value = facts->tensor.data ? &facts->tensor : NULL;
  sym->port = port;
  return OK;
}

static Status *add_node(Emitter *base, const char *op, const Attrs *attrs, Sym *const *inputs, int count,
                        Sym **outputs) {
  GraphEmitter *emitter = (GraphEmitter *)base;
  Port *ports = ARENA_NEW(&base->arena, Port, count);
  TRY_ALLOC(ports);
  for (int i = 0; i < count; i++) ports[i] = inputs[i]->port;
  NodeSpec spec = {.op = op, .device = emitter->device, .attrs = attrs, .inputs = ports, .num_inputs = count};
  Node *node;
  TRY(graph_emit(emitter->graph, emitter->prefix, spec, &node));
  TRY_ALLOC(*outputs = emitter_new_syms(base, node->num_outputs));
  (*outputs)->port.node = node;
  for (int i = 0; i < node->num_outputs; i++) TRY(describe((Port){node, i}, &(*outputs)[i]));
  return OK;
}

static Status *add_constant(Emitter *emitter, const Tensor *tensor, Sym **sym) {
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_set(&attrs, "value", ATTR_TENSOR, tensor, NOT_A_LIST));
  TRY(attrs_set_type(&attrs, "dtype", tensor->dtype));
  return add_node(emitter, "Const", &attrs, NULL, 0, sym);
}

void graph_emitter_init(GraphEmitter *emitter, Derivation *derivation, Graph *graph, const char *prefix) {
  *emitter = (GraphEmitter){.emitter = {add_node, add_constant},
                            .derivation = derivation,
                            .graph = graph,
                            .prefix = prefix,
                            .first_new = graph->nodes.count};
}

void graph_emitter_keep(GraphEmitter *emitter) {
  while (emitter->before.count) attrs_free(&VEC_POP(&emitter->before).attrs);
  emitter->first_new = emitter->graph->nodes.count;
}

// The old source's list of consumers still has room for the node, so connecting it again cannot fail.
static void restore(Node *before) {
  Node *node = before->graph->nodes.items[before->id];
  if (node_is(node, "Identity")) status_free(node_connect(node, 0, before->inputs[0]));
  node_restore(before);
}

void graph_emitter_free(GraphEmitter *emitter) {
  if (!emitter->graph) return;
  while (emitter->before.count) restore(&VEC_POP(&emitter->before));
  if (emitter->own_library) {
    emitter->graph->library = emitter->own_library;
    graph_release(emitter->graph);
  } else {
    graph_truncate(emitter->graph, emitter->first_new);
  }
  vec_free(&emitter->before);
  vec_free(&emitter->arguments);
  status_free(emitter->emitter.error);
  arena_free(&emitter->emitter.arena);
}

Sym *port_sym(GraphEmitter *emitter, Port port) {
  Sym *sym = emitter_new_syms(&emitter->emitter, 1);
  return emitter_note(&emitter->emitter, sym ? describe(port, sym) : out_of_memory())
             ? sym
             : &emitter->emitter.dummy;
}

static Status *extend(GraphEmitter *emitter, Node *node, const char *op, Attrs *attrs, Sym *const *more,
                      int count) {
  Callee callee;
  Port *ports = ARENA_NEW(&emitter->emitter.arena, Port, count);
  TRY_ALLOC(ports && VEC_RESERVE(&emitter->before, emitter->before.count + 1));
  for (int i = 0; i < count; i++) ports[i] = more[i]->port;
  TRY(callee_find(emitter->graph, str_of(op), &callee));
  TRY(node_extend(node, callee, attrs, ports, count, &emitter->before.items[emitter->before.count]));
  emitter->before.count++;
  return OK;
}

void extend_node(GraphEmitter *emitter, Node *node, const char *op, Attrs *attrs, Sym *const *more,
                 int count) {
  if (!emitter->emitter.error) emitter_note(&emitter->emitter, extend(emitter, node, op, attrs, more, count));
}

Status *turn_into_identity(GraphEmitter *emitter, Node *node, Port source) {
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_put_all(&attrs, &node->attrs));
  TRY(extend(emitter, node, "Identity", &attrs, NULL, 0));
  return node_connect(node, 0, source);
}

Status *draft_init(GraphEmitter *emitter, Derivation *derivation, Graph *graph) {
  if (!graph) TRY(graph_new(&graph));
  graph_emitter_init(emitter, derivation, graph, "gradients");
  emitter->own_library = graph->library;
  graph->library = derivation->library;
  return OK;
}

Sym *draft_argument(GraphEmitter *emitter, DType dtype) {
  Sym *argument = emit(&(Grad){&emitter->emitter}, "Placeholder", WITH(TYPE_ATTR("dtype", dtype)), NULL, 0);
  if (!VEC_PUSH(&emitter->arguments, argument->port)) emitter_note(&emitter->emitter, out_of_memory());
  return argument;
}

Status *add_function(GraphEmitter *emitter, const FunctionSpec *spec, const char **name) {
  Derivation *derivation = emitter->derivation;
  SCOPED(function_release_scoped) Function *function = NULL;
  TRY(graph_to_function(emitter->graph, spec, &function));
  TRY(library_hold(derivation->library, function, &derivation->held));
  *name = function_name(VEC_LAST(&derivation->held));
  return OK;
}

Status *draft_finish(GraphEmitter *emitter, const char *kind, Sym *const *results, int count,
                     const char **name) {
  TRY(TAKE(emitter->emitter.error));
  SCOPED(vec_free) Nodes effects = {0};
  VEC_EACH (node, &emitter->graph->nodes)
    if ((*node)->def->is_stateful) TRY_ALLOC(VEC_PUSH(&effects, *node));
  Port *ports = ARENA_NEW(&emitter->emitter.arena, Port, count);
  TRY_ALLOC(ports);
  for (int i = 0; i < count; i++) ports[i] = results[i]->port;
  FunctionSpec spec = {.name = kind,
                       .append_hash = true,
                       .num_body = -1,
                       .inputs = emitter->arguments.items,
                       .outputs = ports,
                       .num_inputs = (int)emitter->arguments.count,
                       .num_outputs = count,
                       .effects = effects.items,
                       .num_effects = (int)effects.count};
  return add_function(emitter, &spec, name);
}
