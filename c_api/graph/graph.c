// A graph's nodes and edges.
#include <limits.h>

#include "base/memory.h"
#include "base/number.h"
#include "graph/build.h"
#include "graph/function.h"
#include "graph/infer.h"

enum { MAX_PORTS = 1 << 18 };  // The inputs, or outputs, of one node.

Status *graph_new(Graph **graph) {
  SCOPED(mem_free_scoped) Graph *made = NEW(Graph);
  TRY_ALLOC(made);
  made->refs = 1;
  made->producer = GRAPH_DEF_VERSION;
  TRY(library_new(&made->library));
  *graph = TAKE(made);
  return OK;
}

Graph *graph_share(Graph *graph) {
  ref_acquire(&graph->refs);
  return graph;
}

static void drop_consumers(Graph *graph) {
  if (!graph->has_consumers) return;
  graph->has_consumers = false;
  VEC_EACH (node, &graph->nodes) {
    vec_free(&(*node)->consumers);
    vec_free(&(*node)->control_outputs);
  }
}

static void node_destroy(Node *node) {
  node_forget_values(node);
  attrs_free(&node->attrs);
  vec_free(&node->control_inputs);
  vec_free(&node->consumers);
}

void graph_truncate(Graph *graph, size_t count) {
  if (graph->nodes.count > count) drop_consumers(graph);
  while (graph->nodes.count > count) {
    Node *node = VEC_POP(&graph->nodes);
    map_remove(&graph->by_name, str_of(node->name));
    node_destroy(node);
  }
  map_free(&graph->next_suffixes);
  graph->num_inferred = MIN(graph->num_inferred, count);
}

void graph_release(Graph *graph) {
  if (!graph || !ref_release(&graph->refs)) return;
  drop_consumers(graph);
  VEC_EACH (node, &graph->nodes) node_destroy(*node);
  vec_free(&graph->nodes);
  map_free(&graph->by_name);
  map_free(&graph->next_suffixes);
  MAP_EACH (entry, &graph->callees) function_release(entry->value);
  map_free(&graph->callees);
  library_free(graph->library);
  arena_free(&graph->arena);
  mem_free(graph);
}

Node *graph_find(const Graph *graph, Str name) { return map_get(&graph->by_name, name); }

Status *graph_check_node(const Graph *graph, const Node *node) {
  REQUIRE(node, "Node is null");
  REQUIRE(node->graph == graph, "Node '%s' belongs to another graph", node->name);
  return OK;
}

Status *graph_check_port(const Graph *graph, Port port) {
  TRY(graph_check_node(graph, port.node));
  REQUIRE_OR(OUT_OF_RANGE, port.index >= 0 && port.index < port.node->num_outputs,
             "Node '%s' (type: '%s', num of outputs: %d) does not have output %d", port.node->name,
             port.node->op, port.node->num_outputs, port.index);
  return OK;
}

Str tensor_name_split(Str name, int *index) {
  size_t digits = name.size;
  while (digits && is_digit(name.data[digits - 1])) digits--;
  uint64_t value = 0;
  bool has_index = digits > 1 && name.data[digits - 1] == ':' &&
                   parse_digits(str_slice(name, digits, name.size), 10, &value) && value <= INT_MAX;
  *index = has_index ? (int)value : 0;
  return has_index ? str_slice(name, 0, digits - 1) : name;
}

Status *graph_find_port(const Graph *graph, Str name, Port *port) {
  Port found;
  found.node = graph_find(graph, tensor_name_split(name, &found.index));
  REQUIRE_OR(NOT_FOUND, found.node, "The graph has no tensor named '%.*s'", STR_ARGS(name));
  TRY(graph_check_port(graph, found));
  *port = found;
  return OK;
}

Status *graph_unique_name(Graph *graph, Str base, const char **name) {
  const Node *taken = graph_find(graph, base);
  if (!taken) {
    TRY_ALLOC(*name = arena_text(&graph->arena, base.data, base.size));
    return OK;
  }
  size_t *suffix = map_get(&graph->next_suffixes, base);
  if (!suffix) {
    TRY_ALLOC(suffix = ARENA_NEW(&graph->arena, size_t, 1));
    TRY_ALLOC(map_put(&graph->next_suffixes, str_of(taken->name), suffix));
  }
  do TRY_ALLOC(*name = arena_format(&graph->arena, "%s_%zu", taken->name, ++*suffix));
  while (graph_find(graph, str_of(*name)));
  return OK;
}

static Status *find_callee(Graph *graph, const Function *owner, FunctionLibrary *library, Str op,
                           Callee *callee) {
  *callee = (Callee){0};
  TRY(op_def_find(op, &callee->def));
  if (callee->def) return OK;
  SCOPED(function_release_scoped) Function *function = library_find(library, op);
  REQUIRE_OR(NOT_FOUND, function,
             "Op type not registered '%.*s' in binary: it is neither an op of this library nor a function of "
             "the graph",
             STR_ARGS(op));
  callee->function = function;
  // A function references only older ones, so recursion makes no cycle. The library keeps the others alive.
  if (owner && !function_is_older(function, owner)) {
    TRY_ALLOC(callee->function = library_lend(library, op));
  } else if (!map_get(&graph->callees, function_identity(function))) {
    TRY_ALLOC(map_put(&graph->callees, function_identity(function), function));
    function_share(function);
  }
  return function_signature(callee->function, &callee->def);
}

Status *callee_find(Graph *graph, Str op, Callee *callee) {
  return find_callee(graph, NULL, graph->library, op, callee);
}

Status *callee_find_for_body(FunctionBody *body, FunctionLibrary *library, Str op, Callee *callee) {
  return find_callee(body->graph, body->owner, library, op, callee);
}

// Whether a kernel, or the node's own inputs and outputs, could not do without the attr's value.
static bool needs_a_value(const OpDef *def, const AttrDef *attr) {
  if (attr->has_minimum || attr->kind == ATTR_TENSOR || attr->kind == ATTR_FUNC) return true;
  for (int i = 0; i < def->num_inputs + def->num_outputs; i++) {
    const ArgDef *arg = i < def->num_inputs ? &def->inputs[i] : &def->outputs[i - def->num_inputs];
    if (attr->name == arg->type_attr || attr->name == arg->number_attr || attr->name == arg->type_list_attr)
      return true;
  }
  return false;
}

Status *node_types(const OpDef *def, Attrs *attrs, DTypes *inputs, DTypes *outputs) {
  for (const AttrDef *attr_def = def->attrs; attr_def < def->attrs + def->num_attrs; attr_def++) {
    const Attr *attr = attrs_find(attrs, attr_def->name);
    REQUIRE(attr || attr_def->default_value, "NodeDef missing attr '%s' from op %s", attr_def->name,
            def->name);
    if (!attr)
      TRY(attrs_put(attrs, attr_def->default_value));
    else if (attr->kind != ATTR_PLACEHOLDER || needs_a_value(def, attr_def))
      TRY(op_def_check_attr(def, attr_def, attr));
  }
  TRY(arg_types(def->inputs, def->num_inputs, attrs, inputs));
  TRY(arg_types(def->outputs, def->num_outputs, attrs, outputs));
  REQUIRE(MAX(inputs->count, outputs->count) <= MAX_PORTS,
          "A node cannot have more than %d inputs or outputs", MAX_PORTS);
  return OK;
}

Status *graph_append(Graph *graph, Str name, Callee callee, Str device, Attrs *attrs, Node **node) {
  REQUIRE(!graph_find(graph, name), "Duplicate node name in graph: '%.*s'", STR_ARGS(name));
  REQUIRE(name.size && !memchr(name.data, 0, name.size), "A node's name must not be empty or hold a NUL");
  SCOPED(vec_free) DTypes inputs = {0};
  SCOPED(vec_free) DTypes outputs = {0};
  Status *status = node_types(callee.def, attrs, &inputs, &outputs);
  if (status) return status_suffix(status, " (in node '%.*s')", STR_ARGS(name));

  Arena *arena = &graph->arena;
  Node *made = ARENA_NEW(arena, Node, 1);
  TRY_ALLOC(made);
  made->graph = graph;
  made->id = (int)graph->nodes.count;
  made->op = callee.def->name;
  made->def = callee.def;
  made->function = callee.function;
  made->num_inputs = (int)inputs.count;
  made->num_outputs = (int)outputs.count;
  TRY_ALLOC(made->name = arena_text(arena, name.data, name.size));
  TRY_ALLOC(made->device = device.size ? arena_text(arena, device.data, device.size) : "");
  TRY_ALLOC(made->inputs = ARENA_NEW(arena, Port, inputs.count));
  TRY_ALLOC(made->input_types = arena_copy(arena, inputs.items, inputs.count * sizeof(DType)));
  TRY_ALLOC(made->output_types = arena_copy(arena, outputs.items, outputs.count * sizeof(DType)));
  TRY_ALLOC(VEC_RESERVE(&graph->nodes, graph->nodes.count + 1));
  TRY_ALLOC(map_put(&graph->by_name, (Str){made->name, name.size}, made));
  SWAP(made->attrs, *attrs);
  graph->nodes.items[graph->nodes.count++] = made;
  *node = made;
  return OK;
}

static void forget_consumer(Node *source, const Node *node, int input) {
  VEC_EACH (consumer, &source->consumers) {
    if (consumer->node != node || consumer->index != input) continue;
    *consumer = VEC_POP(&source->consumers);
    return;
  }
}

Status *node_connect(Node *node, int input, Port source) {
  TRY(graph_check_port(node->graph, source));
  REQUIRE(input_accepts(node->input_types[input], port_type(source)),
          "Input %d of node %s was passed %s from %s:%d incompatible with expected %s.", input, node->name,
          dtype_name(port_type(source)), source.node->name, source.index,
          dtype_name(node->input_types[input]));
  if (node->graph->has_consumers) {
    TRY_ALLOC(VEC_PUSH(&source.node->consumers, (Port){node, input}));
    if (node->inputs[input].node) forget_consumer(node->inputs[input].node, node, input);
  }
  node->inputs[input] = source;
  return OK;
}

Status *node_add_control_inputs(Node *node, Node *const *sources, size_t count) {
  if (!count) return OK;
  uint64_t present = graph_new_mark(node->graph);
  VEC_EACH (source, &node->control_inputs) (*source)->mark = present;
  TRY_ALLOC(VEC_RESERVE(&node->control_inputs, node->control_inputs.count + count));
  for (size_t i = 0; i < count; i++) {
    TRY(graph_check_node(node->graph, sources[i]));
    if (sources[i]->mark == present) continue;
    sources[i]->mark = present;
    TRY_ALLOC(!node->graph->has_consumers || VEC_PUSH(&sources[i]->control_outputs, node));
    node->control_inputs.items[node->control_inputs.count++] = sources[i];
  }
  return OK;
}

static Status *index_edges_of(Node *node) {
  for (int i = 0; i < node->num_inputs; i++)
    TRY_ALLOC(VEC_PUSH(&node->inputs[i].node->consumers, (Port){node, i}));
  VEC_EACH (source, &node->control_inputs) TRY_ALLOC(VEC_PUSH(&(*source)->control_outputs, node));
  return OK;
}

Status *graph_index_consumers(Graph *graph) {
  if (graph->has_consumers) return OK;
  graph->has_consumers = true;
  Status *status = OK;
  for (size_t i = 0; !status && i < graph->nodes.count; i++) status = index_edges_of(graph->nodes.items[i]);
  if (status) drop_consumers(graph);
  return status;
}
