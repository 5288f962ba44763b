// Reading the custom gradients that a SavedModel holds.
//
// TensorFlow marks an IdentityN with a name. The library registers a function under that name, and the object
// graph tells what the function closes over. This gathers those facts into an attr of the function that has
// the node, so they go wherever it is copied. The nodes stay as they are, and inference pays nothing.
#include "base/stack.h"
#include "graph/node_proto.h"
#include "saved_model/model.h"

enum { GRAPH_LIBRARY_FIELD = 2, INDEXED_SLICES_SPEC = 2, DENSE_SHAPE_TYPE_ITEM = 3 };

typedef struct Caller {
  Function *function;
  struct Caller *next;
} Caller;

typedef struct Reader {
  FunctionLibrary *library;
  Functions functions;
  Arena arena;
  PbSavedObjectGraph objects;
  Map gradients;  // A PbRegisteredGradient for each type.
  Map saved;      // A PbSavedConcreteFunction for each name.
  Map callers;    // A list of Callers for each name. Made on first use, since few models need it.
  Function *scanned;
  Map searched;  // The functions in which the present object has been sought, by name.
} Reader;

static void reader_free(Reader *reader) {
  functions_free(&reader->functions);
  arena_free(&reader->arena);
  map_free(&reader->gradients);
  map_free(&reader->saved);
  map_free(&reader->callers);
  map_free(&reader->searched);
}

static Status *note_caller(void *context, Str callee) {
  Reader *reader = context;
  Caller *known = map_get(&reader->callers, callee);
  if (known && known->function == reader->scanned) return OK;
  Caller *caller = arena_copy(&reader->arena, &(Caller){reader->scanned, known}, sizeof *caller);
  TRY_ALLOC(caller && map_put(&reader->callers, callee, caller));
  return OK;
}

static Status *index_callers(Reader *reader) {
  if (reader->scanned) return OK;
  VEC_EACH (function, &reader->functions) {
    reader->scanned = *function;
    TRY(function_visit_references(*function, note_caller, reader));
  }
  return OK;
}

static bool calls(const Node *node, const char *callee) {
  VEC_EACH (attr, &node->attrs) {
    for (int i = 0; (*attr)->kind == ATTR_FUNC && i < (*attr)->count; i++)
      if (text_equal((*attr)->functions[i].name, callee)) return true;
  }
  return false;
}

// What a function closes over comes last among its arguments, so places are counted from the end.
static Port argument_from_end(const FunctionBody *body, size_t place) {
  size_t count = body->arguments.count;
  return (Port){place < count ? body->arguments.items[count - 1 - place] : NULL};
}

// The argument through which a call, a branch or a loop in the graph of `outer` passes that tensor to
// `callee`.
static Port argument_for(Port outer, const char *callee, const FunctionBody *body) {
  VEC_EACH (item, &outer.node->graph->nodes) {
    const Node *node = *item;
    for (int i = calls(node, callee) ? node->num_inputs - 1 : -1; i >= 0; i--)
      if (node->inputs[i].node == outer.node && node->inputs[i].index == outer.index)
        return argument_from_end(body, (size_t)(node->num_inputs - 1 - i));
  }
  return (Port){0};
}

// Finds the tensor that stands for an object in a function's body. Its node is NULL if there is none.
static Status *find_port(Reader *reader, int32_t object, const PbCapturedTensor *captured, Function *function,
                         Port *port) {
  Str name = str_of(function_name(function));
  *port = (Port){0};
  if (map_get(&reader->searched, name)) return OK;
  TRY_ALLOC(map_put(&reader->searched, name, function));
  TRY(stack_check());
  const FunctionBody *body;
  TRY(function_instantiate(function, reader->library, NULL, &body));
  if (captured && str_equal(captured->concrete_function, name))
    return graph_find_port(body->graph, captured->name, port);

  const PbSavedConcreteFunction *saved = map_get(&reader->saved, name);
  for (size_t i = 0; saved && !port->node && i < saved->bound_inputs.count; i++)
    if (saved->bound_inputs.items[i] == object)
      *port = argument_from_end(body, saved->bound_inputs.count - 1 - i);
  if (port->node) return OK;

  TRY(index_callers(reader));
  for (const Caller *caller = map_get(&reader->callers, name); caller && !port->node; caller = caller->next) {
    Port outer;
    TRY(find_port(reader, object, captured, caller->function, &outer));
    if (outer.node) *port = argument_for(outer, name.data, body);
  }
  return OK;
}

static Status *name_capture(Reader *reader, int32_t object, Function *function, Str *name) {
  REQUIRE(object >= 0 && (size_t)object < reader->objects.nodes.count, "There is no object %d", object);
  PbSavedObject proto = {0};
  TRY(PB_DECODE(SavedObject, reader->objects.nodes.items[object], &reader->arena, &proto));
  const PbCapturedTensor *captured = proto.captured_tensor;
  // This is the usual case, and needs no body to be parsed.
  if (captured && str_is(captured->concrete_function, function_name(function))) {
    *name = captured->name;
    return OK;
  }
  Port port;
  map_free(&reader->searched);
  TRY(find_port(reader, object, captured, function, &port));
  REQUIRE(port.node, "The function has no tensor for object %d", object);
  const char *text = arena_format(&reader->arena, "%s:%d", port.node->name, port.index);
  TRY_ALLOC(text);
  *name = str_of(text);
  return OK;
}

static const PbStructuredValues *items_of(const PbStructuredValue *value) {
  return value->list_value ? value->list_value : value->tuple_value;
}

static Status *count_components(const PbStructuredValue *result, int64_t *count) {
  if (result->none_value.data || result->tensor_spec_value) {
    *count = result->tensor_spec_value != NULL;
    return OK;
  }
  const PbTypeSpecProto *spec = result->type_spec_value;
  const PbStructuredValues *state = spec && spec->type_state ? items_of(spec->type_state) : NULL;
  REQUIRE(
      state && spec->type_spec_class == INDEXED_SLICES_SPEC && state->values.count > DENSE_SHAPE_TYPE_ITEM,
      "A gradient is neither a tensor nor IndexedSlices");
  *count = state->values.items[DENSE_SHAPE_TYPE_ITEM].none_value.data ? 2 : 3;
  return OK;
}

static Status *describe_gradient(Reader *reader, const PbRegisteredGradient *gradient, Function *function,
                                 FunctionRef *ref) {
  Arena *arena = &reader->arena;
  const PbSavedConcreteFunction *saved = map_get(&reader->saved, gradient->gradient_func);
  REQUIRE(saved, "The object graph lacks the gradient");
  PbStructuredValue signature = {0};
  TRY(PB_DECODE(StructuredValue, saved->output_signature, arena, &signature));
  const PbStructuredValues *results = items_of(&signature);
  REQUIRE(results, "The gradient does not give a list");
  int64_t *components = ARENA_NEW(arena, int64_t, results->values.count);
  Str *captures = ARENA_NEW(arena, Str, saved->bound_inputs.count);
  ref->name = arena_text(arena, gradient->gradient_func.data, gradient->gradient_func.size);
  TRY_ALLOC(components && captures && ref->name);
  for (size_t i = 0; i < results->values.count; i++)
    TRY(count_components(&results->values.items[i], &components[i]));
  for (size_t i = 0; i < saved->bound_inputs.count; i++)
    TRY(name_capture(reader, saved->bound_inputs.items[i], function, &captures[i]));
  TRY(attrs_set(&ref->attrs, "type", ATTR_STRING, &gradient->registered_op_type, NOT_A_LIST));
  TRY(attrs_set(&ref->attrs, "captures", ATTR_STRING, captures, (int64_t)saved->bound_inputs.count));
  return attrs_set(&ref->attrs, "components", ATTR_INT, components, (int64_t)results->values.count);
}

typedef VEC(FunctionRef) FunctionRefs;

static void refs_free(FunctionRefs *refs) {
  VEC_EACH (ref, refs) attrs_free(&ref->attrs);
  vec_free(refs);
}

static bool mentions(Str bytes, const char *text) {
  return bytes.size && memmem(bytes.data, bytes.size, text, strlen(text));
}

static Status *describe_node(Reader *reader, Function *function, Str encoded, FunctionRefs *refs) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(attr_reader_free) AttrReader attr_reader = {0};
  SCOPED(attrs_free) Attrs attrs = {0};
  PbNodeDef node = {0};
  TRY(PB_DECODE(NodeDef, encoded, &arena, &node));
  if (!str_is(node.op, "IdentityN")) return OK;
  TRY(attr_reader_read(&attr_reader, &node, &attrs, &(Str){0}));
  const PbRegisteredGradient *gradient = map_get(&reader->gradients, attr_str(&attrs, GRADIENT_TYPE_ATTR));
  if (!gradient) return OK;
  TRY_ALLOC(VEC_PUSH(refs, (FunctionRef){0}));
  Status *status = describe_gradient(reader, gradient, function, &VEC_LAST(refs));
  if (status) attrs_free(&VEC_POP(refs).attrs);
  return status;
}

static Status *unless_malformed(Status *status) {
  if (status && status->code == RESOURCE_EXHAUSTED) return status;
  status_free(status);
  return OK;
}

static Status *note_gradients(Reader *reader, Function *function) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(refs_free) FunctionRefs refs = {0};
  PbFunctionDef proto = {0};
  TRY(PB_DECODE(FunctionDef, function_encoded(function), &arena, &proto));
  VEC_EACH (node, &proto.node_def)
    if (mentions(*node, GRADIENT_TYPE_ATTR))
      TRY(unless_malformed(describe_node(reader, function, *node, &refs)));
  if (!refs.count) return OK;
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  SCOPED(function_release_scoped) Function *noted = NULL;
  TRY(attr_new(str_of(SAVED_GRADIENTS_ATTR), ATTR_FUNC, refs.items, (int64_t)refs.count, &attr));
  TRY(function_with_attr(function, attr, &noted));
  TRY(library_remove(reader->library, str_of(function_name(function))));
  return library_add(reader->library, noted);
}

static Status *read_gradients(const PbMetaGraphDef *meta_graph, FunctionLibrary *library) {
  SCOPED(reader_free) Reader reader = {library};
  PbFunctionDefLibrary proto = {0};
  Str encoded = wire_find_bytes(meta_graph->graph_def, GRAPH_LIBRARY_FIELD);
  TRY(PB_DECODE(FunctionDefLibrary, encoded, &reader.arena, &proto));
  if (!proto.registered_gradients.count) return OK;
  VEC_EACH (gradient, &proto.registered_gradients)
    TRY_ALLOC(map_put(&reader.gradients, gradient->registered_op_type, gradient));
  TRY(PB_DECODE(SavedObjectGraph, meta_graph->object_graph_def, &reader.arena, &reader.objects));
  VEC_EACH (entry, &reader.objects.concrete_functions)
    if (entry->value) TRY_ALLOC(map_put(&reader.saved, entry->key, entry->value));
  TRY(library_list(library, &reader.functions));
  VEC_EACH (function, &reader.functions) {
    Str bytes = function_encoded(*function);
    if (mentions(bytes, "IdentityN")) TRY(unless_malformed(note_gradients(&reader, *function)));
  }
  return OK;
}

Status *meta_graph_note_gradients(const PbMetaGraphDef *meta_graph, FunctionLibrary *library) {
  return unless_malformed(read_gradients(meta_graph, library));
}
