// Operations: their edges, and changes to them.
#include "api/graph/graph.h"
#include "graph/build.h"
#include "graph/node_proto.h"

// For calls without a status: gives `fallback` for no operation, and otherwise locks its graph.
#define LOCK_OR_RETURN(oper, fallback) \
  if (!(oper)) return fallback;        \
  LOCK(&node_of(oper)->graph->mutex)

const char *TF_OperationName(TF_Operation *oper) { return oper ? node_of(oper)->name : ""; }
const char *TF_OperationOpType(TF_Operation *oper) { return oper ? node_of(oper)->op : ""; }

const char *TF_OperationDevice(TF_Operation *oper) {
  LOCK_OR_RETURN(oper, "");
  return node_of(oper)->device;
}

int TF_OperationNumInputs(TF_Operation *oper) {
  LOCK_OR_RETURN(oper, 0);
  return node_of(oper)->num_inputs;
}

int TF_OperationNumOutputs(TF_Operation *oper) {
  LOCK_OR_RETURN(oper, 0);
  return node_of(oper)->num_outputs;
}

static bool is_below(int index, int count) { return index >= 0 && index < count; }

TF_DataType TF_OperationInputType(TF_Input oper_in) {
  LOCK_OR_RETURN(oper_in.oper, (TF_DataType)DT_INVALID);
  const Node *node = node_of(oper_in.oper);
  return (TF_DataType)(is_below(oper_in.index, node->num_inputs) ? node->input_types[oper_in.index]
                                                                 : DT_INVALID);
}

TF_DataType TF_OperationOutputType(TF_Output oper_out) {
  LOCK_OR_RETURN(oper_out.oper, (TF_DataType)DT_INVALID);
  Port port = port_of(oper_out);
  return (TF_DataType)(is_below(port.index, port.node->num_outputs) ? port_type(port) : DT_INVALID);
}

static Status *list_length(TF_Operation *oper, bool is_input, const char *arg_name, int *length) {
  LOCK_OPERATION(oper);
  REQUIRE_GIVEN(arg_name);
  const Node *node = node_of(oper);
  const ArgDef *args = is_input ? node->def->inputs : node->def->outputs;
  for (int i = 0; i < (is_input ? node->def->num_inputs : node->def->num_outputs); i++) {
    if (!text_equal(args[i].name, arg_name)) continue;
    *length = (int)arg_length(&args[i], &node->attrs);
    return OK;
  }
  return fail(INVALID_ARGUMENT, "%s arg '%s' not found", is_input ? "Input" : "Output", arg_name);
}

int TF_OperationInputListLength(TF_Operation *oper, const char *arg_name, TF_Status *status) {
  int length = -1;
  report(status, list_length(oper, true, arg_name, &length));
  return length;
}

int TF_OperationOutputListLength(TF_Operation *oper, const char *arg_name, TF_Status *status) {
  int length = -1;
  report(status, list_length(oper, false, arg_name, &length));
  return length;
}

TF_Output TF_OperationInput(TF_Input oper_in) {
  const TF_Output none = {NULL, -1};
  LOCK_OR_RETURN(oper_in.oper, none);
  const Node *node = node_of(oper_in.oper);
  return is_below(oper_in.index, node->num_inputs) ? output_of(node->inputs[oper_in.index]) : none;
}

void TF_OperationAllInputs(TF_Operation *oper, TF_Output *inputs, int max_inputs) {
  if (!oper || !inputs) return;
  const Node *node = node_of(oper);
  LOCK(&node->graph->mutex);
  for (int i = 0; i < MIN(max_inputs, node->num_inputs); i++) inputs[i] = output_of(node->inputs[i]);
}

int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input *consumers, int max_consumers) {
  LOCK_OR_RETURN(oper_out.oper, 0);
  const Node *node = node_of(oper_out.oper);
  if (!succeeded(graph_index_consumers(node->graph))) return 0;
  int count = 0;
  VEC_EACH (consumer, &node->consumers) {
    if (consumer->node->inputs[consumer->index].index != oper_out.index) continue;
    if (consumers && count < max_consumers)
      consumers[count] = (TF_Input){(TF_Operation *)consumer->node, consumer->index};
    count++;
  }
  return count;
}

int TF_OperationOutputNumConsumers(TF_Output oper_out) {
  return TF_OperationOutputConsumers(oper_out, NULL, 0);
}

static int copy_nodes(const Nodes *nodes, TF_Operation **into, int room) {
  int count = (int)nodes->count;
  for (int i = 0; into && i < MIN(count, room); i++) into[i] = (TF_Operation *)nodes->items[i];
  return count;
}

int TF_OperationGetControlInputs(TF_Operation *oper, TF_Operation **control_inputs, int max_control_inputs) {
  LOCK_OR_RETURN(oper, 0);
  return copy_nodes(&node_of(oper)->control_inputs, control_inputs, max_control_inputs);
}

int TF_OperationGetControlOutputs(TF_Operation *oper, TF_Operation **control_outputs,
                                  int max_control_outputs) {
  LOCK_OR_RETURN(oper, 0);
  if (!succeeded(graph_index_consumers(node_of(oper)->graph))) return 0;
  return copy_nodes(&node_of(oper)->control_outputs, control_outputs, max_control_outputs);
}

int TF_OperationNumControlInputs(TF_Operation *oper) { return TF_OperationGetControlInputs(oper, NULL, 0); }
int TF_OperationNumControlOutputs(TF_Operation *oper) { return TF_OperationGetControlOutputs(oper, NULL, 0); }

static Status *export_node_def(TF_Operation *oper, TF_Buffer *buffer) {
  LOCK_OPERATION(oper);
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(node_encode(node_of(oper), &bytes));
  return buffer_fill(buffer, &bytes);
}

void TF_OperationToNodeDef(TF_Operation *oper, TF_Buffer *output_node_def, TF_Status *status) {
  report(status, export_node_def(oper, output_node_def));
}

// --- Changes ---

#define LOCK_FOR_CHANGE(graph, oper) \
  LOCK_GRAPH(graph);                 \
  TRY(graph_check_node(graph_of(graph), node_of(oper)))

static Status *update_edge(TF_Graph *graph, TF_Output source, TF_Input input) {
  LOCK_FOR_CHANGE(graph, input.oper);
  return node_update_edge(node_of(input.oper), input.index, port_of(source));
}

void TF_UpdateEdge(TF_Graph *graph, TF_Output new_src, TF_Input dst, TF_Status *status) {
  report(status, update_edge(graph, new_src, dst));
}

static Status *add_control_input(TF_Graph *graph, TF_Operation *op, TF_Operation *input) {
  LOCK_FOR_CHANGE(graph, op);
  return node_run_after(node_of(op), node_of(input));
}

void TF_AddOperationControlInput(TF_Graph *graph, TF_Operation *op, TF_Operation *input) {
  status_free(add_control_input(graph, op, input));
}

static Status *remove_control_inputs(TF_Graph *graph, TF_Operation *op) {
  LOCK_FOR_CHANGE(graph, op);
  node_clear_control_inputs(node_of(op));
  return OK;
}

void TF_RemoveAllControlInputs(TF_Graph *graph, TF_Operation *op) {
  status_free(remove_control_inputs(graph, op));
}

static Status *set_device(TF_Graph *graph, TF_Operation *op, const char *device) {
  LOCK_FOR_CHANGE(graph, op);
  return node_set_device(node_of(op), device ? device : "");
}

void TF_SetRequestedDevice(TF_Graph *graph, TF_Operation *op, const char *device) {
  status_free(set_device(graph, op, device));
}

static Status *change_attr(TF_Graph *graph, TF_Operation *op, const char *attr_name, const Str *encoded) {
  LOCK_FOR_CHANGE(graph, op);
  REQUIRE_GIVEN(attr_name);
  SCOPED(attr_release_scoped) const Attr *value = NULL;
  if (encoded)
    TRY(status_prefix(attr_decode(str_of(attr_name), *encoded, &value), "Invalid AttrValue proto: "));
  return node_set_attr(node_of(op), attr_name, value);
}

void TF_SetAttr(TF_Graph *graph, TF_Operation *op, const char *attr_name, TF_Buffer *attr_value_proto,
                TF_Status *status) {
  Str encoded = buffer_str(attr_value_proto);
  report(status, change_attr(graph, op, attr_name, &encoded));
}

void TF_ClearAttr(TF_Graph *graph, TF_Operation *op, const char *attr_name, TF_Status *status) {
  report(status, change_attr(graph, op, attr_name, NULL));
}

static Status *set_full_type(TF_Graph *graph, TF_Operation *op, Str encoded) {
  LOCK_FOR_CHANGE(graph, op);
  Str rest = encoded;
  for (WireField field; wire_next(&rest, &field);) continue;
  REQUIRE(!rest.size, "Invalid FullTypeDef proto");
  TRY_ALLOC(encoded.data = arena_copy(&graph_of(graph)->arena, encoded.data, encoded.size));
  node_of(op)->full_type = encoded;
  return OK;
}

void TF_SetFullType(TF_Graph *graph, TF_Operation *op, const TF_Buffer *full_type_proto) {
  status_free(set_full_type(graph, op, buffer_str(full_type_proto)));
}

static Status *add_while_input(TF_Graph *graph, TF_Output source, TF_Operation *loop) {
  LOCK_FOR_CHANGE(graph, loop);
  return node_add_loop_variable(node_of(loop), port_of(source));
}

void TF_AddWhileInputHack(TF_Graph *graph, TF_Output new_src, TF_Operation *dst, TF_Status *status) {
  report(status, add_while_input(graph, new_src, dst));
}
