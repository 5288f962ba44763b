// The objects and functions of a TensorFlow 2 model, in plain structs.
#include "api/graph/tensor_info.h"
#include "base/memory.h"
#include "base/number.h"
#include "graph/build.h"

enum { LONGEST_PATH = 4096 };  // A longer one loses its start, or a deep model would cost its depth squared.

struct TFC_SavedObjects {
  Mutex mutex;
  Str encoded;
  ObjectGraph graph;       // Its arena holds everything here.
  TFC_SavedObject *items;  // NULL until they are first asked for, since most programs need only signatures.
};

void TFC_DeleteSavedObjects(TFC_SavedObjects *objects) {
  if (objects) object_graph_free(&objects->graph);
  mem_free(objects);
}

static Status *copy_objects(const TFC_ModelInfo *info, const TFC_MetaGraph *meta_graph,
                            TFC_SavedObjects *objects) {
  TRY_ALLOC(objects);
  const PbMetaGraphDef *proto;
  TRY(meta_graph_proto(info, meta_graph, &proto));
  objects->encoded.size = proto->object_graph_def.size;
  TRY(keep_text(&objects->graph.arena, proto->object_graph_def, &objects->encoded.data));
  return object_graph_begin(&objects->graph, proto);
}

TFC_SavedObjects *TFC_NewSavedObjects(const TFC_ModelInfo *info, const TFC_MetaGraph *meta_graph,
                                      TF_Status *status) {
  TFC_SavedObjects *objects = NEW(TFC_SavedObjects);
  if (!report(status, copy_objects(info, meta_graph, objects))) TFC_DeleteSavedObjects(TAKE(objects));
  return objects;
}

// --- Describing ---

static TFC_SavedObjectKind kind_of(const PbSavedObject *saved) {
  if (saved->function || saved->bare_concrete_function) return TFC_SAVED_FUNCTION;
  if (saved->variable) return TFC_SAVED_VARIABLE;
  if (saved->asset || saved->constant) return TFC_SAVED_CONSTANT;
  Str type = saved->user_object ? saved->user_object->identifier : str_of("");
  if (str_is(type, "trackable_list_wrapper") || str_is(type, "trackable_tuple_wrapper"))
    return TFC_SAVED_LIST;
  return str_is(type, "trackable_dict_wrapper") || str_is(type, "signature_map") ? TFC_SAVED_DICT
                                                                                 : TFC_SAVED_OTHER;
}

// What TensorFlow and Keras add for their own use.
static bool is_internal_name(Str name) {
  static const char *const names[] = {"signatures", "keras_api", "call_and_return_all_conditional_losses",
                                      "call_and_return_conditional_losses"};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (str_is(name, names[i])) return true;
  if (str_starts_with(name, "layer-") || str_starts_with(name, "layer_with_weights-")) return true;
  return str_starts_with(name, "_") && !str_is(name, "__call__");
}

// Gives each object its shortest path, by public names where there is such a path.
static Status *find_paths(ObjectGraph *graph, TFC_SavedObject *items) {
  SCOPED(vec_free) VEC(int) queue = {0};
  TRY_ALLOC(VEC_PUSH(&queue, 0));
  items[0].path = "";
  items[0].is_public = true;
  for (int pass = 0; pass < 2; pass++) {
    for (size_t at = 0; at < queue.count; at++) {
      const TFC_SavedObject *parent = &items[queue.items[at]];
      VEC_EACH (child, &graph->objects[queue.items[at]].children) {
        TFC_SavedObject *item = &items[child->node_id];
        bool is_public = parent->kind != TFC_SAVED_FUNCTION && !is_internal_name(child->local_name);
        if (item->path || (!pass && !is_public)) continue;
        const char *start = strnlen(parent->path, LONGEST_PATH) < LONGEST_PATH ? parent->path : "..";
        item->path =
            arena_format(&graph->arena, "%s%s%.*s", start, *start ? "." : "", STR_ARGS(child->local_name));
        item->is_public = !pass;
        TRY_ALLOC(item->path && VEC_PUSH(&queue, child->node_id));
      }
    }
  }
  return OK;
}

static Status *describe_children(ObjectGraph *graph, const PbSavedObject *saved, TFC_SavedObject *item) {
  const char **names = ARENA_NEW(&graph->arena, const char *, saved->children.count);
  int *children = ARENA_NEW(&graph->arena, int, saved->children.count);
  TRY_ALLOC((item->child_names = names) && (item->children = children));
  VEC_EACH (child, &saved->children) {
    children[item->num_children] = child->node_id;
    TRY(keep_text(&graph->arena, child->local_name, &names[item->num_children++]));
  }
  return OK;
}

static Status *describe_traces(ObjectGraph *graph, const PbSavedObject *saved, TFC_SavedObject *item) {
  const PbSavedBareFunction *bare = saved->bare_concrete_function;
  const Str *names = bare ? &bare->concrete_function_name : saved->function->concrete_functions.items;
  int count = bare ? 1 : (int)saved->function->concrete_functions.count;
  Str spec = bare ? bare->function_spec : saved->function->function_spec;
  const TFC_Trace **list = ARENA_NEW(&graph->arena, const TFC_Trace *, count);
  SavedTrace *traces = ARENA_NEW(&graph->arena, SavedTrace, count);
  TRY_ALLOC(list && traces);
  for (int i = 0; i < count; i++) {
    const char *key = count == 1 ? item->path : arena_format(&graph->arena, "%s:%d", item->path, i);
    TRY_ALLOC(key);
    TRY(describe_trace(graph, saved, key, names[i], &traces[i]));
    list[i] = &traces[i].public;
  }
  item->function_spec = (TF_Buffer){spec.data, spec.size};
  item->traces = list;
  item->num_traces = count;
  return OK;
}

static Status *describe_objects(TFC_SavedObjects *objects) {
  ObjectGraph *graph = &objects->graph;
  if (objects->items) return OK;
  if (!graph->count) {
    graph->proto = (PbSavedObjectGraph){0};
    TRY(status_prefix(object_graph_decode(graph, objects->encoded), "Cannot read the model's objects: "));
  }
  TFC_SavedObject *items = ARENA_NEW(&graph->arena, TFC_SavedObject, graph->count);
  TRY_ALLOC(items);
  for (int i = 0; i < graph->count; i++) items[i].kind = kind_of(&graph->objects[i]);
  if (graph->count) TRY(find_paths(graph, items));
  for (int i = 0; i < graph->count; i++) {
    const PbSavedObject *saved = &graph->objects[i];
    if (!items[i].path) items[i].path = "";
    items[i].is_trainable = saved->variable && saved->variable->trainable;
    TRY(describe_children(graph, saved, &items[i]));
    if (items[i].kind == TFC_SAVED_FUNCTION) TRY(describe_traces(graph, saved, &items[i]));
  }
  objects->items = items;
  return OK;
}

#define LOCK_OBJECTS(objects) \
  REQUIRE_GIVEN(objects);     \
  LOCK(&(objects)->mutex);    \
  TRY(describe_objects(objects))

static Status *item_at(TFC_SavedObjects *objects, int index, const TFC_SavedObject **item) {
  LOCK_OBJECTS(objects);
  if (index >= 0 && index < objects->graph.count) *item = &objects->items[index];
  return OK;
}

const TFC_SavedObject *TFC_SavedObjectsItem(TFC_SavedObjects *objects, int index, TF_Status *status) {
  const TFC_SavedObject *item = NULL;
  report(status, item_at(objects, index, &item));
  return item;
}

// --- Finding ---

// A name may hold dots itself, so the longest that fits is taken.
static int follow_path(const ObjectGraph *graph, Str path) {
  int object = graph->count ? 0 : NO_OBJECT;
  while (object != NO_OBJECT && path.size) {
    size_t end = path.size;
    int child = object_child(graph, object, path);
    while (child == NO_OBJECT && end-- > 0)
      if (path.data[end] == '.') child = object_child(graph, object, str_slice(path, 0, end));
    if (child == NO_OBJECT) return NO_OBJECT;
    path = str_slice(path, MIN(end + 1, path.size), path.size);
    object = child;
  }
  return object;
}

static Status *no_such_function(const TFC_SavedObjects *objects, const char *key) {
  SCOPED(builder_free) StrBuilder paths = {0};
  for (const TFC_SavedObject *item = objects->items; item < objects->items + objects->graph.count; item++)
    if (item->is_public && item->num_traces)
      builder_format(&paths, "%s%s", paths.size ? ", " : "", item->path);
  return fail(NOT_FOUND, "The model has no function '%s'. It has: %s", key,
              paths.size ? builder_text(&paths) : "none");
}

static Status *find_trace(TFC_SavedObjects *objects, const char *key, const TFC_Trace **found) {
  LOCK_OBJECTS(objects);
  int number;
  Str path = tensor_name_split(str_of(key), &number);
  int object = follow_path(&objects->graph, path);
  if (object != NO_OBJECT && objects->items[object].kind != TFC_SAVED_FUNCTION)
    object = object_child(&objects->graph, object, str_of("__call__"));
  if (object == NO_OBJECT) return no_such_function(objects, key);
  const TFC_SavedObject *item = &objects->items[object];
  REQUIRE_OR(NOT_FOUND, number < item->num_traces, "The function '%s' was saved with %d traces", item->path,
             item->num_traces);
  const SavedTrace *best = (const SavedTrace *)item->traces[number];
  for (int i = 1; path.size == strlen(key) && i < item->num_traces; i++) {
    const SavedTrace *trace = (const SavedTrace *)item->traces[i];
    if (trace->num_unlike_defaults < best->num_unlike_defaults) best = trace;
  }
  *found = &best->public;
  return OK;
}

const TFC_Trace *TFC_FindTrace(TFC_SavedObjects *objects, const char *key, TF_Status *status) {
  const TFC_Trace *trace = NULL;
  report(status, find_trace(objects, key ? key : "__call__", &trace));
  return trace;
}

// --- Adding to the graph ---

static Status *add_placeholder(Graph *graph, const TFC_TensorInfo *info, const OpDef *function,
                               Ports *arguments) {
  REQUIRE_OR(DATA_LOSS, arguments->count < (size_t)function->num_inputs, "'%s' has too few arguments",
             function->name);
  Shape shape = {.rank = info->num_dims};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = info->dims[axis];
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_set_type(&attrs, "dtype", function->inputs[arguments->count].type));
  TRY(attrs_set(&attrs, "shape", ATTR_SHAPE, &shape, NOT_A_LIST));
  NodeSpec spec = {.op = "Placeholder", .attrs = &attrs};
  TRY(keep_text(&arena, tensor_name_split(str_of(info->name), &(int){0}), &spec.name));
  Node *node;
  TRY(graph_add_node(graph, &spec, &node));
  TRY_ALLOC(VEC_PUSH(arguments, (Port){node, 0}));
  return OK;
}

static Status *add_done(Graph *graph, const char *name, Node *call) {
  SCOPED(tensor_release) Tensor value = {0};
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(tensor_alloc(&value, DT_BOOL, &SCALAR_SHAPE));
  *(bool *)value.data = true;
  TRY(attrs_set_type(&attrs, "dtype", DT_BOOL));
  TRY(attrs_set(&attrs, "value", ATTR_TENSOR, &value, NOT_A_LIST));
  NodeSpec spec = {
      .name = name, .op = "Const", .attrs = &attrs, .control_inputs = &call, .num_control_inputs = 1};
  return graph_add_node(graph, &spec, &(Node *){NULL});
}

static Status *add_trace_nodes(Graph *graph, ObjectGraph *objects, const SavedTrace *trace) {
  SCOPED(arena_free) Arena arena = {0};
  const char *call_name = arena_format(&arena, TRACE_CALL, trace->scope);
  const char *done_name = arena_format(&arena, TRACE_DONE, trace->scope);
  TRY_ALLOC(call_name && done_name);
  if (graph_find(graph, str_of(done_name))) return OK;
  Str name = str_of(trace->public.function);
  Function *function = library_lend(graph->library, name);
  REQUIRE_OR(NOT_FOUND, function, "The graph lacks the function '%.*s'", STR_ARGS(name));
  const OpDef *def;
  TRY(function_signature(function, &def));
  SCOPED(vec_free) Ports arguments = {0};
  const TFC_Signature *signature = trace->public.signature;
  for (int i = 0; i < signature->num_inputs; i++) {
    const TFC_TensorInfo *input = signature->inputs[i];
    if (input->kind == TFC_DENSE) TRY(add_placeholder(graph, input, def, &arguments));
    for (int part = 0; part < input->num_parts; part++)
      TRY(add_placeholder(graph, input->parts[part], def, &arguments));
  }
  Node *call;
  TRY(add_saved_call(objects, graph, call_name, name, &arguments, &call));
  return add_done(graph, done_name, call);
}

static Status *add_trace(TF_Graph *graph, TFC_SavedObjects *objects, const TFC_Trace *trace) {
  REQUIRE_GIVEN(trace);
  LOCK_OBJECTS(objects);
  LOCK_GRAPH(graph);
  size_t count = graph_of(graph)->nodes.count;
  Status *status = add_trace_nodes(graph_of(graph), &objects->graph, (const SavedTrace *)trace);
  if (status) graph_truncate(graph_of(graph), count);
  return status_prefix(status, "Cannot call %s: ", trace->signature->key);
}

void TFC_GraphAddTrace(TF_Graph *graph, TFC_SavedObjects *objects, const TFC_Trace *trace,
                       TF_Status *status) {
  report(status, add_trace(graph, objects, trace));
}

static Status *find_tensor(TF_Graph *graph, TFC_SavedObjects *objects, int index, Port *port) {
  LOCK_OBJECTS(objects);
  LOCK_GRAPH(graph);
  REQUIRE_OR(OUT_OF_RANGE, index >= 0 && index < objects->graph.count, "There is no object %d", index);
  return object_tensor(&objects->graph, graph_of(graph), index, port);
}

TF_Output TFC_SavedObjectTensor(TF_Graph *graph, TFC_SavedObjects *objects, int index, TF_Status *status) {
  Port port = {0};
  report(status, find_tensor(graph, objects, index, &port));
  return output_of(port);
}
