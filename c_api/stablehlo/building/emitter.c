#include "stablehlo/building/emitter.h"

#include "graph/build.h"
#include "graph/infer.h"
#include "stablehlo/stablehlo.h"

enum { MAX_NODES = 1 << 19, LARGEST_COMPARED_CONSTANT = 256 };

void emitter_free(Emitter *e) {
  arena_free(&e->arena);
  status_free(e->error);
}

bool emitter_try(Emitter *e, Status *status) {
  if (e->error)
    status_free(status);
  else
    e->error = status;
  return !e->error;
}

Port refuse(Emitter *e, Code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  emitter_try(e, fail_with_list(code, format, arguments));
  va_end(arguments);
  return NO_PORT;
}

void *emitter_alloc(Emitter *e, size_t count, size_t size) {
  void *memory = e->error ? NULL : arena_alloc(&e->arena, count, size);
  return emitter_try(e, memory ? OK : out_of_memory()) ? memory : NULL;
}

// --- What is known of a port ---

// Every node is inferred as it is added.
const Shape *known_shape(Port port) {
  static const Shape scalar = {0};
  return port.node ? &port.node->facts[port.index].tensor.shape : &scalar;
}

const Tensor *value_of(Port port) {
  return is_made_by(port, "Const") ? attr_tensor(&port.node->attrs, "value") : NULL;
}

Port declare_shape(Emitter *e, Port port, const Shape *shape) {
  if (e->error) return NO_PORT;
  EXPECT(e, shapes_compatible(known_shape(port), shape), "A value of shape %s is declared to have shape %s",
         SHAPE_TEXT(known_shape(port)), SHAPE_TEXT(shape));
  return emitter_try(e, port_merge_shape(port, shape)) ? port : NO_PORT;
}

// --- Nodes ---

static Status *name_node(Emitter *e, const char *origin, const char **name) {
  REQUIRE_OR(RESOURCE_EXHAUSTED, e->num_nodes < MAX_NODES, "The StableHLO module expands to more than %d ops",
             MAX_NODES);
  TRY_ALLOC(*name = arena_format(&e->arena, "%s_%d", origin, e->num_nodes++));
  return OK;
}

static Status *add_argument(Emitter *e, Frame *frame, DType dtype, const Shape *shape) {
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_set_type(&attrs, "T", dtype));
  TRY(attrs_set_int(&attrs, "index", (int64_t)frame->body.arguments.count));
  NodeSpec spec = {.op = "_Arg", .attrs = &attrs};
  Node *node;
  TRY(name_node(e, "argument", &spec.name));
  TRY(graph_add_node(frame->body.graph, &spec, &node));
  TRY_ALLOC(VEC_PUSH(&frame->body.arguments, node));
  return port_merge_shape((Port){node}, shape);
}

static Status *take_captures(Emitter *e, Frame *frame) {
  for (; frame->num_captured < frame->captures->ports.count; frame->num_captured++) {
    Port outer = frame->captures->ports.items[frame->num_captured];
    TRY(add_argument(e, frame, port_type(outer), known_shape(outer)));
  }
  return OK;
}

typedef struct Place {
  Node *node;
  int64_t output;
  size_t index;
} Place;

// Replaces a port of an outer frame by the argument that stands for it.
static Status *capture(Emitter *e, Frame *frame, Port *port) {
  if (port->node->graph == frame->body.graph) return OK;
  REQUIRE(frame->outer, "A value is used outside its region");
  TRY(capture(e, frame->outer, port));
  Captures *captures = frame->captures;
  Place wanted = {port->node, port->index, captures->ports.count};
  Place *place = map_get(&captures->places, (Str){(const char *)&wanted, offsetof(Place, index)});
  if (!place) {
    TRY_ALLOC(place = arena_copy(&e->arena, &wanted, sizeof wanted));
    TRY_ALLOC(map_put(&captures->places, (Str){(const char *)place, offsetof(Place, index)}, place));
    TRY_ALLOC(VEC_PUSH(&captures->ports, *port));
  }
  TRY(take_captures(e, frame));
  const Nodes *arguments = &frame->body.arguments;
  *port = (Port){arguments->items[arguments->count - frame->num_captured + place->index]};
  return OK;
}

static Port localize(Emitter *e, Port port) {
  if (e->error) return NO_PORT;
  EXPECT(e, port.node, "An operand is not a tensor");
  if (port.node->graph == e->frame->body.graph) return port;
  if (value_of(port)) return emit_constant(e, value_of(port));
  return emitter_try(e, capture(e, e->frame, &port)) ? port : NO_PORT;
}

static void add_shape_to_key(const Shape *shape, StrBuilder *key) {
  builder_append(key, &shape->rank, sizeof shape->rank);
  builder_append(key, shape->dims, (size_t)MAX(shape->rank, 0) * sizeof *shape->dims);
}

static void add_tensor_to_key(const Tensor *tensor, StrBuilder *key) {
  builder_append(key, &tensor->dtype, sizeof tensor->dtype);
  add_shape_to_key(&tensor->shape, key);
  if (tensor_bytes(tensor) <= LARGEST_COMPARED_CONSTANT)
    builder_append(key, tensor->data, tensor_bytes(tensor));
  else
    builder_append(key, (const void *)&tensor->data, sizeof tensor->data);
}

// False for a node that is not worth comparing.
static bool write_key(const NodeSpec *spec, StrBuilder *key) {
  static const uint8_t sizes[ATTR_FUNC + 1] = {[ATTR_INT] = sizeof(int64_t),
                                               [ATTR_FLOAT] = sizeof(float),
                                               [ATTR_BOOL] = sizeof(bool),
                                               [ATTR_TYPE] = sizeof(DType)};
  builder_append(key, spec->op, strlen(spec->op) + 1);
  builder_append(key, &spec->num_inputs, sizeof spec->num_inputs);
  for (int i = 0; i < spec->num_inputs; i++)
    builder_append(key, (int[]){spec->inputs[i].node->id, spec->inputs[i].index}, 2 * sizeof(int));
  VEC_EACH (item, spec->attrs) {
    const Attr *attr = *item;
    if (attr->kind == ATTR_FUNC) return false;
    builder_append(key, attr->name, strlen(attr->name) + 1);
    builder_append(key, &attr->count, sizeof attr->count);
    builder_append(key, attr->values, (size_t)attr->count * sizes[attr->kind]);
    for (int i = 0; i < attr->count; i++) {
      if (attr->kind == ATTR_STRING) builder_append(key, attr->strings[i].data, attr->strings[i].size + 1);
      if (attr->kind == ATTR_SHAPE) add_shape_to_key(&attr->shapes[i], key);
      if (attr->kind == ATTR_TENSOR) add_tensor_to_key(&attr->tensors[i], key);
    }
  }
  return !key->failed;
}

static Status *add_own_node(Graph *graph, const NodeSpec *spec, Node **node) {
  static const ArgDef inputs = {"inputs", .type_list_attr = "Tin"},
                      outputs = {"outputs", .type_list_attr = "Tout"};
  static const AttrDef lists[] = {{"Tin", ATTR_TYPE, .is_list = true}, {"Tout", ATTR_TYPE, .is_list = true}};
  OpDef def = {.name = spec->op,
               .inputs = &inputs,
               .outputs = &outputs,
               .attrs = lists,
               .num_inputs = 1,
               .num_outputs = 1,
               .num_attrs = 2};
  def.is_stateful = attr_bool(spec->attrs, MAY_LOOP_ATTR);
  Callee callee = {arena_copy(&graph->arena, &def, sizeof def)};
  TRY_ALLOC(callee.def);
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_put_all(&attrs, spec->attrs));
  TRY(graph_append(graph, str_of(spec->name), callee, (Str){0}, &attrs, node));
  for (int i = 0; i < spec->num_inputs; i++) TRY(node_connect(*node, i, spec->inputs[i]));
  return graph_check_shapes_from(graph, (size_t)(*node)->id);
}

static Status *add_effect(Emitter *e, NodeSpec *spec, Node **node) {
  Frame *frame = e->frame;
  spec->control_inputs = &frame->last_effect;
  spec->num_control_inputs = frame->last_effect != NULL;
  TRY(name_node(e, e->origin, &spec->name));
  TRY(graph_add_node(frame->body.graph, spec, node));
  TRY_ALLOC(VEC_PUSH(&frame->body.effects, *node));
  frame->last_effect = *node;
  return OK;
}

static Port fold(Emitter *e, Node *node) {
  if (node->num_outputs != 1 || !node->facts->tensor.data || node_is(node, "Const")) return (Port){node};
  SCOPED(tensor_release) Tensor value = {0};
  tensor_share(&value, &node->facts->tensor);
  graph_truncate(node->graph, (size_t)node->id);
  return emit_constant(e, &value);
}

// `def` is NULL for one of our own ops.
static Status *find_or_add(Emitter *e, const OpDef *def, NodeSpec *spec, Node **node) {
  if (def && def->is_stateful) return add_effect(e, spec, node);
  Frame *frame = e->frame;
  SCOPED(builder_free) StrBuilder key = {0};
  bool has_key = write_key(spec, &key);
  *node = has_key ? map_get(&frame->nodes, builder_str(&key)) : NULL;
  if (*node) return OK;
  TRY(name_node(e, e->origin, &spec->name));
  TRY((def ? graph_add_node : add_own_node)(frame->body.graph, spec, node));
  *node = fold(e, *node).node;
  if (!has_key || !*node) return OK;
  const char *kept = arena_copy(&e->arena, key.data, key.size);
  TRY_ALLOC(kept && map_put(&frame->nodes, (Str){kept, key.size}, *node));
  return OK;
}

static Port add_node(Emitter *e, const char *op, const OpDef *def, Attrs *attrs, const Setting *settings,
                     const Port *inputs, int count) {
  for (; settings && settings->name && !e->error; settings++)
    emitter_try(e, attrs_set(attrs, settings->name, settings->kind, settings->values, settings->count));
  Port *local = EMITTER_NEW(e, Port, count);
  for (int i = 0; local && i < count; i++) local[i] = localize(e, inputs[i]);
  NodeSpec spec = {.op = op, .attrs = attrs, .inputs = local, .num_inputs = count};
  Node *node = NULL;
  return !e->error && emitter_try(e, find_or_add(e, def, &spec, &node)) ? (Port){node} : NO_PORT;
}

static bool has_type_t(const ArgDef *arg) {
  return arg->type_attr && !arg->number_attr && text_equal(arg->type_attr, "T");
}

static bool serves(const OpDef *def, DType dtype) {
  const OpKernel *kernel = kernel_find(str_of(def->name));
  const Attr *allowed = op_def_attr(def, "T")->allowed_values;
  bool is_allowed = !allowed;
  for (int i = 0; allowed && i < allowed->count; i++) is_allowed |= allowed->types[i] == dtype;
  return is_allowed && (!kernel || !kernel->types || dtype_in(dtype, kernel->types));
}

static Port cast(Emitter *e, Port x, DType dtype) {
  return EMIT_WITH(e, "Cast", SETTINGS(SET_TYPE("DstT", dtype)), x);
}

// Unsigned 64-bit integers wrap into signed ones, which suits the ops that lack them: they only add and
// multiply.
static DType wider_type(DType dtype) {
  if (dtype_in(dtype, HALF_TYPES)) return DT_FLOAT;
  if (!dtype_in(dtype, INTEGER_TYPES | TYPE(BOOL))) return dtype;
  return dtype_size(dtype) < sizeof(int32_t) ? DT_INT32 : DT_INT64;
}

static Port emit_widened(Emitter *e, const OpDef *def, const Setting *settings, const Port *inputs) {
  Port *wide = EMITTER_NEW(e, Port, def->num_inputs);
  if (!wide) return NO_PORT;
  for (int i = 0; i < def->num_inputs; i++)
    wide[i] = has_type_t(&def->inputs[i]) ? cast(e, inputs[i], wider_type(dtype_of(inputs[i]))) : inputs[i];
  Port result = emit_op(e, def->name, settings, wide, def->num_inputs);
  return has_type_t(def->outputs) ? cast(e, result, dtype_of(inputs[0])) : result;
}

Port emit_op(Emitter *e, const char *op, const Setting *settings, const Port *inputs, int count) {
  const OpDef *def = NULL;
  if (e->error || !emitter_try(e, op_def_find(str_of(op), &def))) return NO_PORT;
  if (count && count == def->num_inputs && def->num_outputs == 1 && has_type_t(def->inputs)) {
    DType dtype = dtype_of(inputs[0]);
    if (!serves(def, dtype) && serves(def, wider_type(dtype))) return emit_widened(e, def, settings, inputs);
  }
  SCOPED(attrs_free) Attrs attrs = {0};
  return add_node(e, def->name, def, &attrs, settings, inputs, count);
}

Port emit_listed(Emitter *e, const char *op, const Setting *settings, const Port *inputs) {
  int count = 0;
  while (inputs[count].index >= 0) count++;
  return emit_op(e, op, settings, inputs, count);
}

Port emit_own(Emitter *e, const char *op, const Setting *settings, const Port *inputs, int count,
              const DType *types, int num_outputs) {
  DType *input_types = EMITTER_NEW(e, DType, count);
  if (!input_types) return NO_PORT;
  for (int i = 0; i < count; i++) input_types[i] = dtype_of(inputs[i]);
  SCOPED(attrs_free) Attrs attrs = {0};
  emitter_try(e, attrs_set(&attrs, "Tin", ATTR_TYPE, input_types, count));
  emitter_try(e, attrs_set(&attrs, "Tout", ATTR_TYPE, types, num_outputs));
  return add_node(e, op, NULL, &attrs, settings, inputs, count);
}

Port emit_constant(Emitter *e, const Tensor *tensor) {
  return emit_op(e, "Const",
                 SETTINGS({"value", ATTR_TENSOR, tensor, NOT_A_LIST}, SET_TYPE("dtype", tensor->dtype)), NULL,
                 0);
}

void emit_requirement(Emitter *e, Port port) {
  if (e->error || value_of(port)) return;
  if (!VEC_PUSH(&e->frame->body.effects, port.node)) emitter_try(e, out_of_memory());
}

// --- Frames ---

void frame_open(Emitter *e, Frame *frame, Captures *captures) {
  *frame = (Frame){.outer = e->frame, .captures = captures};
  e->frame = frame;
  emitter_try(e, graph_new(&frame->body.graph));
}

Port frame_argument(Emitter *e, DType dtype, const Shape *shape) {
  if (e->error || !emitter_try(e, add_argument(e, e->frame, dtype, shape))) return NO_PORT;
  return (Port){VEC_LAST(&e->frame->body.arguments)};
}

void frame_result(Emitter *e, Port port) {
  port = localize(e, port);
  if (!e->error && !VEC_PUSH(&e->frame->body.results, port)) emitter_try(e, out_of_memory());
}

void frame_complete(Emitter *e, Frame *frame, bool passes_on) {
  if (e->error || !emitter_try(e, take_captures(e, frame)) || !passes_on) return;
  const Nodes *arguments = &frame->body.arguments;
  for (size_t i = arguments->count - frame->num_captured; i < arguments->count; i++)
    if (!VEC_PUSH(&frame->body.results, (Port){arguments->items[i]})) emitter_try(e, out_of_memory());
}

const char *frame_publish(Emitter *e, Frame *frame) {
  const char *name = NULL;
  SCOPED(function_release_scoped) Function *function = NULL;
  bool is_made = !e->error && emitter_try(e, name_node(e, LOWERED_PREFIX "region", &name)) &&
                 emitter_try(e, function_from_body(name, &frame->body, &function)) &&
                 emitter_try(e, library_add(e->frame->body.graph->library, function));
  return is_made ? name : NULL;
}

void frame_free(Frame *frame) {
  function_body_free(&frame->body);
  map_free(&frame->nodes);
}

void captures_free(Captures *captures) {
  vec_free(&captures->ports);
  map_free(&captures->places);
}
