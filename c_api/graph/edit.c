// Changes to finished nodes. A node stays true to its signature, so that kernels can go on trusting it.
#include "graph/build.h"
#include "graph/infer.h"

static bool is_while(const Node *node) { return node_is(node, "While") || node_is(node, "StatelessWhile"); }

Status *node_update_edge(Node *node, int input, Port source) {
  TRY(graph_check_port(node->graph, source));
  REQUIRE_OR(OUT_OF_RANGE, input >= 0 && input < node->num_inputs,
             "Cannot update edge. Input index [%d] is greater than the number of total inputs [%d].", input,
             node->num_inputs);
  const Facts *before, *after;
  TRY(port_facts(node->inputs[input], &before));
  TRY(port_facts(source, &after));
  REQUIRE(shapes_compatible(&before->tensor.shape, &after->tensor.shape),
          "Cannot update edge, incompatible shapes: %s and %s.", SHAPE_TEXT(&after->tensor.shape),
          SHAPE_TEXT(&before->tensor.shape));
  TRY(node_connect(node, input, source));
  node->graph->edits++;
  return OK;
}

Status *node_run_after(Node *node, Node *source) {
  TRY(node_add_control_inputs(node, &source, 1));
  node->graph->edits++;
  return OK;
}

void node_clear_control_inputs(Node *node) {
  VEC_EACH (source, &node->control_inputs) {
    Nodes *outputs = &(*source)->control_outputs;
    for (size_t i = 0; i < outputs->count; i++)
      if (outputs->items[i] == node) outputs->items[i] = VEC_POP(outputs);
  }
  vec_free(&node->control_inputs);
  node->graph->edits++;
}

Status *node_set_device(Node *node, const char *device) {
  const char *copy = arena_strdup(&node->graph->arena, device);
  TRY_ALLOC(copy);
  node->device = copy;
  node->graph->edits++;
  return OK;
}

static Status *check_types_still_fit(const Node *node, const DTypes *inputs, const DTypes *outputs) {
  // A While node's types and inputs are extended by two separate calls.
  REQUIRE(inputs->count == (size_t)node->num_inputs || is_while(node),
          "That would change the number of inputs of node '%s'", node->name);
  for (size_t i = 0; i < MIN(inputs->count, (size_t)node->num_inputs); i++)
    REQUIRE(input_accepts(inputs->items[i], port_type(node->inputs[i])),
            "That would change the type of input %zu of node '%s'", i, node->name);
  for (int i = 0; !is_while(node) && i < node->num_outputs; i++)
    REQUIRE((size_t)i < outputs->count && outputs->items[i] == node->output_types[i],
            "That would change the type of output %d of node '%s'", i, node->name);
  return OK;
}

static Status *grow_outputs(Node *node, const DType *added, size_t count) {
  size_t before = (size_t)node->num_outputs;
  DType *types = ARENA_NEW(&node->graph->arena, DType, before + count);
  TRY_ALLOC(types);
  memcpy(types, node->output_types, before * sizeof *types);
  memcpy(types + before, added, count * sizeof *types);
  TRY(node_grow_facts(node, types, before + count));
  node->output_types = types;
  node->num_outputs = (int)(before + count);
  return OK;
}

Status *node_set_attr(Node *node, const char *name, const Attr *value) {
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_put_all(&attrs, &node->attrs));
  attrs_remove(&attrs, name);
  if (value) TRY(attrs_put_as(&attrs, name, value));
  SCOPED(vec_free) DTypes inputs = {0};
  SCOPED(vec_free) DTypes outputs = {0};
  TRY(node_types(node->def, &attrs, &inputs, &outputs));
  TRY(check_types_still_fit(node, &inputs, &outputs));
  if (!is_while(node) && outputs.count > (size_t)node->num_outputs)
    TRY(grow_outputs(node, outputs.items + node->num_outputs, outputs.count - (size_t)node->num_outputs));
  SWAP(node->attrs, attrs);
  node_forget_values(node);
  node->graph->edits++;
  return OK;
}

Status *node_add_loop_variable(Node *node, Port source) {
  REQUIRE_OR(INTERNAL, is_while(node), "Node '%s' is a %s, not a While", node->name, node->op);
  TRY(graph_check_port(node->graph, source));
  int count = node->num_inputs;
  Port *inputs = ARENA_NEW(&node->graph->arena, Port, count + 1);
  TRY_ALLOC(inputs && VEC_RESERVE(&source.node->consumers, source.node->consumers.count + 1));
  TRY(grow_outputs(node, &(DType){dtype_base(port_type(source))}, 1));
  node->inputs = memcpy(inputs, node->inputs, (size_t)count * sizeof *inputs);
  node->input_types = node->output_types;
  node->num_inputs++;
  node->graph->edits++;
  return node_connect(node, count, source);
}

Status *node_extend(Node *node, Callee callee, Attrs *attrs, const Port *more, int count, Node *before) {
  SCOPED(vec_free) DTypes inputs = {0};
  SCOPED(vec_free) DTypes outputs = {0};
  TRY(node_types(callee.def, attrs, &inputs, &outputs));
  int total = node->num_inputs + count;
  REQUIRE_OR(INTERNAL, inputs.count == (size_t)total && outputs.count >= (size_t)node->num_outputs,
             "Node '%s' cannot be extended so", node->name);
  Arena *arena = &node->graph->arena;
  Port *ports = ARENA_NEW(arena, Port, total);
  DType *input_types = arena_copy(arena, inputs.items, inputs.count * sizeof(DType));
  TRY_ALLOC(ports && input_types);
  for (int i = 0; i < count; i++)
    TRY_ALLOC(VEC_RESERVE(&more[i].node->consumers, more[i].node->consumers.count + (size_t)count));
  *before = *node;
  TRY(grow_outputs(node, outputs.items + node->num_outputs, outputs.count - (size_t)node->num_outputs));
  node->inputs = memcpy(ports, node->inputs, (size_t)node->num_inputs * sizeof *ports);
  node->input_types = input_types;
  node->num_inputs = total;
  node->op = callee.def->name;
  node->def = callee.def;
  node->function = callee.function;
  node->attrs = *attrs;
  *attrs = (Attrs){0};
  node->graph->edits++;
  Status *status = OK;
  for (int i = 0; !status && i < count; i++) status = node_connect(node, before->num_inputs + i, more[i]);
  if (status) node_restore(before);
  return status;
}

void node_restore(Node *before) {
  Node *node = before->graph->nodes.items[before->id];
  attrs_free(&node->attrs);
  before->consumers = node->consumers;
  before->control_outputs = node->control_outputs;
  before->facts = node->facts;
  before->mark = node->mark;
  *node = *before;
}
