// Finds the tensors that saved functions close over, and adds calls of those functions to the model's graph.
//
// The model does not say which node stands for an object, and the names of variables repeat. Two things tell:
// what the graph's own calls pass to saved functions, and where the saver puts each key of the checkpoint.
#include "base/stack.h"
#include "graph/build.h"
#include "saved_model/objects.h"

static const FunctionRef *callee_of(const Node *node) {
  bool is_call = node_is(node, "StatefulPartitionedCall") || node_is(node, "PartitionedCall");
  return is_call ? attr_function(&node->attrs, "f") : NULL;
}

// Notes the node if it is of the kind that the object needs.
static Status *note_handle(ObjectGraph *objects, const char **names, int object, Port handle) {
  if (object == NO_OBJECT || names[object] || handle.index || port_type(handle) != DT_RESOURCE) return OK;
  const PbSavedObject *saved = &objects->objects[object];
  if (node_is(handle.node, "VarHandleOp") ? saved->variable != NULL : saved->resource.data != NULL)
    TRY_ALLOC(names[object] = arena_strdup(&objects->arena, handle.node->name));
  return OK;
}

static Status *match_call(ObjectGraph *objects, const char **names, const Node *call) {
  const PbConcreteFunctionEntry *entry = map_get(&objects->functions, str_of(callee_of(call)->name));
  if (!entry || entry->value->bound_inputs.count > (size_t)call->num_inputs) return OK;
  const Port *input = call->inputs + call->num_inputs - entry->value->bound_inputs.count;
  VEC_EACH (object, &entry->value->bound_inputs) TRY(note_handle(objects, names, *object, *input++));
  return OK;
}

// The key that a tensor of the saver's function was read from, or an empty one.
static Str restored_key(Port value) {
  while (node_is(value.node, "Identity")) value = value.node->inputs[0];
  const Node *names = node_is(value.node, "RestoreV2") ? value.node->inputs[1].node : NULL;
  const Tensor *keys = names && node_is(names, "Const") ? attr_tensor(&names->attrs, "value") : NULL;
  bool has_key = keys && keys->dtype == DT_STRING && value.index < tensor_count(keys);
  return has_key ? tensor_str(keys, value.index) : str_of("");
}

// An op that takes one resource and a restored tensor restores that resource.
static Status *match_restoring_op(ObjectGraph *objects, const char **names, const Node *node,
                                  const Map *handles) {
  const Port *handle = NULL;
  Str key = {0};
  int num_handles = 0;
  for (const Port *input = node->inputs; input < node->inputs + node->num_inputs; input++) {
    if (port_type(*input) == DT_RESOURCE) {
      handle = map_get(handles, str_of(input->node->name));
      num_handles++;
    } else if (!key.size) {
      key = restored_key(*input);
    }
  }
  if (!handle || num_handles != 1) return OK;
  return note_handle(objects, names, object_of_checkpoint_key(objects, key), *handle);
}

static Status *match_saver(ObjectGraph *objects, const char **names, Graph *graph) {
  const Node *restore = graph_find(graph, objects->restore_op);
  const FunctionRef *callee = restore ? callee_of(restore) : NULL;
  Function *function = callee ? library_lend(graph->library, str_of(callee->name)) : NULL;
  if (!function) return OK;
  const FunctionBody *body;
  TRY(function_instantiate(function, graph->library, &callee->attrs, &body));
  SCOPED(map_free) Map handles = {0};
  for (size_t i = 0; i < MIN(body->arguments.count, (size_t)restore->num_inputs); i++)
    TRY_ALLOC(map_put(&handles, str_of(body->arguments.items[i]->name), &restore->inputs[i]));
  VEC_EACH (node, &body->graph->nodes) TRY(match_restoring_op(objects, names, *node, &handles));
  return OK;
}

Status *object_graph_match(ObjectGraph *objects, Graph *graph) {
  if (objects->passed) return OK;
  const char **passed = ARENA_NEW(&objects->arena, const char *, objects->count);
  const char **restored = ARENA_NEW(&objects->arena, const char *, objects->count);
  TRY_ALLOC(passed && restored);
  VEC_EACH (node, &graph->nodes)
    if (callee_of(*node)) TRY(match_call(objects, passed, *node));
  TRY(match_saver(objects, restored, graph));
  objects->passed = passed;
  objects->restored = restored;
  return OK;
}

// For a variable that nothing passes or restores. Names are sure only where the export had none to change.
static Node *variable_by_name(const ObjectGraph *objects, const Graph *graph, Str name) {
  int count = 0;
  for (const PbSavedObject *other = objects->objects; other < objects->objects + objects->count; other++)
    count += other->variable && str_equal(other->variable->name, name);
  Node *node = count == 1 ? graph_find(graph, name) : NULL;
  if (!node || !node_is(node, "VarHandleOp")) return NULL;
  for (int i = 0; i < objects->count; i++) {
    const char *taken = objects->passed[i] ? objects->passed[i] : objects->restored[i];
    if (taken && str_is(name, taken)) return NULL;
  }
  return node;
}

// The init op stores each asset's path in a variable.
static Status *add_asset_read(const ObjectGraph *objects, Graph *graph, const char *name, int32_t index,
                              Node **read) {
  REQUIRE_OR(DATA_LOSS, index >= 0 && (size_t)index < objects->num_assets, "There is no asset %d", index);
  Port path;
  TRY(graph_find_port(graph, objects->asset_tensors[index], &path));
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_set_type(&attrs, "dtype", DT_STRING));
  VEC_EACH (node, &graph->nodes) {
    if (!node_is(*node, "AssignVariableOp") || (*node)->inputs[1].node != path.node) continue;
    NodeSpec spec = {
        .name = name, .op = "ReadVariableOp", .attrs = &attrs, .inputs = (*node)->inputs, .num_inputs = 1};
    return graph_add_node(graph, &spec, read);
  }
  return OK;
}

// A resource is found by the shared name that its creator gives it, so creating it again gives the same one.
static Status *add_creation(ObjectGraph *objects, Graph *graph, const char *name, int object, Node **call) {
  int creator = object_child(objects, object, str_of("_create_resource"));
  const PbSavedFunction *function = creator == NO_OBJECT ? NULL : objects->objects[creator].function;
  if (!function || !function->concrete_functions.count) return OK;
  TRY(stack_check());
  return add_saved_call(objects, graph, name, function->concrete_functions.items[0], &(Ports){0}, call);
}

Status *object_tensor(ObjectGraph *objects, Graph *graph, int object, Port *port) {
  TRY(object_graph_match(objects, graph));
  const PbSavedObject *saved = &objects->objects[object];
  const char *known = objects->passed[object] ? objects->passed[object] : objects->restored[object];
  SCOPED(builder_free) StrBuilder own = {0};
  builder_format(&own, SAVED_OBJECT_SCOPE "object_%d", object);
  TRY_ALLOC(!own.failed);
  Node *node = graph_find(graph, known ? str_of(known) : builder_str(&own));
  if (!node && saved->constant) node = graph_find(graph, saved->constant->operation);
  if (!node && saved->variable) node = variable_by_name(objects, graph, saved->variable->name);
  if (!node && saved->asset)
    TRY(add_asset_read(objects, graph, own.data, saved->asset->asset_file_def_index, &node));
  if (!node && saved->resource.data) TRY(add_creation(objects, graph, own.data, object, &node));
  REQUIRE_OR(NOT_FOUND, node && node->num_outputs, "The model's graph has no tensor for its object %d",
             object);
  *port = (Port){node, 0};
  return OK;
}

Status *add_saved_call(ObjectGraph *objects, Graph *graph, const char *name, Str function,
                       const Ports *arguments, Node **call) {
  const PbConcreteFunctionEntry *entry = map_get(&objects->functions, function);
  Function *callee = library_lend(graph->library, function);
  REQUIRE_OR(NOT_FOUND, entry && callee, "The model does not define the function '%.*s'", STR_ARGS(function));
  SCOPED(vec_free) Ports inputs = {0};
  VEC_EACH (argument, arguments) TRY_ALLOC(VEC_PUSH(&inputs, *argument));
  VEC_EACH (object, &entry->value->bound_inputs) {
    Port captured;
    TRY(object_tensor(objects, graph, *object, &captured));
    TRY_ALLOC(VEC_PUSH(&inputs, captured));
  }
  const OpDef *signature;
  TRY(function_signature(callee, &signature));
  REQUIRE_OR(DATA_LOSS, inputs.count == (size_t)signature->num_inputs,
             "The function '%.*s' takes %d tensors, but the object graph gives it %zu", STR_ARGS(function),
             signature->num_inputs, inputs.count);
  SCOPED(vec_free) DTypes results = {0};
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(arg_types(signature->outputs, signature->num_outputs, &attrs, &results));
  TRY(attrs_set(&attrs, "Tout", ATTR_TYPE, results.items, (int64_t)results.count));
  TRY(attrs_set(&attrs, "f", ATTR_FUNC, &(FunctionRef){function_name(callee)}, NOT_A_LIST));
  NodeSpec spec = {.name = name,
                   .op = "StatefulPartitionedCall",
                   .attrs = &attrs,
                   .inputs = inputs.items,
                   .num_inputs = (int)inputs.count};
  return graph_add_node(graph, &spec, call);
}

// Marks what the saver takes, and tells whether another call takes a variable that it does not.
static bool passes_unrestored_variable(Graph *graph, const Node *restore, uint64_t mark) {
  for (int i = 0; i < restore->num_inputs; i++) restore->inputs[i].node->mark = mark;
  VEC_EACH (node, &graph->nodes) {
    for (int i = 0; callee_of(*node) && i < (*node)->num_inputs; i++) {
      const Node *source = (*node)->inputs[i].node;
      if (node_is(source, "VarHandleOp") && source->mark != mark) return true;
    }
  }
  return false;
}

Status *join_twin_variables(const PbMetaGraphDef *meta_graph, Graph *graph) {
  SCOPED(object_graph_free) ObjectGraph objects = {0};
  TRY(object_graph_begin(&objects, meta_graph));
  const Node *restore = graph_find(graph, objects.restore_op);
  uint64_t is_restored = graph_new_mark(graph);
  if (!restore || !callee_of(restore) || !passes_unrestored_variable(graph, restore, is_restored)) return OK;
  TRY(object_graph_decode(&objects, meta_graph->object_graph_def));
  TRY(object_graph_match(&objects, graph));
  for (int i = 0; i < objects.count; i++) {
    if (!objects.objects[i].variable || !objects.passed[i] || !objects.restored[i]) continue;
    Node *passed = graph_find(graph, str_of(objects.passed[i]));
    const Node *restored = graph_find(graph, str_of(objects.restored[i]));
    if (passed->mark != is_restored && attr_str(&restored->attrs, "shared_name").size)
      TRY(node_set_attr(passed, "shared_name", attrs_find(&restored->attrs, "shared_name")));
  }
  return OK;
}
