// Parsing a FunctionDef into a graph.
#include "base/memory.h"
#include "base/number.h"
#include "graph/build.h"
#include "graph/function.h"
#include "graph/node_proto.h"

// The "_Arg" nodes of one argument.
typedef struct Argument {
  size_t first, count;
} Argument;

typedef struct Parser {
  FunctionBody *body;
  const Attrs *attrs;
  Arena arena;
  Map arguments;
  AttrReader attr_reader;
  Ports ports;  // What resolve() found.
  Nodes controls;
} Parser;

static void parser_free(Parser *parser) {
  arena_free(&parser->arena);
  map_free(&parser->arguments);
  attr_reader_free(&parser->attr_reader);
  vec_free(&parser->ports);
  vec_free(&parser->controls);
}

static Status *fill_placeholders(Attrs *attrs, const Attrs *values);

static Status *fill_function_refs(Attrs *attrs, const Attr *attr, const Attrs *values) {
  SCOPED(mem_free_scoped) FunctionRef *refs = NEW_ARRAY(FunctionRef, attr->count);
  TRY_ALLOC(refs);
  int count = attr->count;
  Status *status = OK;
  for (int i = 0; !status && i < count; i++) {
    refs[i].name = attr->functions[i].name;
    status = attrs_put_all(&refs[i].attrs, &attr->functions[i].attrs);
    if (!status) status = fill_placeholders(&refs[i].attrs, values);
  }
  if (!status) status = attrs_set(attrs, attr->name, ATTR_FUNC, refs, attr->is_list ? count : NOT_A_LIST);
  for (int i = 0; i < count; i++) attrs_free(&refs[i].attrs);
  return status;
}

// Its depth is that of the message, which the decoder has bounded.
static Status *fill_placeholders(Attrs *attrs, const Attrs *values) {
  for (size_t i = 0; i < attrs->count; i++) {
    const Attr *attr = attrs->items[i];
    if (attr->kind == ATTR_FUNC && values->count)
      TRY(fill_function_refs(attrs, attr, values));
    else if (attr->kind == ATTR_PLACEHOLDER && !attr->is_list) {
      const Attr *value = attrs_find(values, attr->strings[0].data);
      REQUIRE(value, "Attr '%s' refers to '$%s', which the function does not have", attr->name,
              attr->strings[0].data);
      TRY(attrs_put_as(attrs, attr->name, value));
    }
  }
  return OK;
}

static Status *add_argument(Parser *parser, const ArgDef *arg, Callee arg_op) {
  FunctionBody *body = parser->body;
  SCOPED(vec_free) DTypes types = {0};
  TRY(arg_types(arg, 1, parser->attrs, &types));
  Argument *argument = ARENA_NEW(&parser->arena, Argument, 1);
  REQUIRE(!map_get(&parser->arguments, str_of(arg->name)), "Two arguments are named '%s'", arg->name);
  TRY_ALLOC(argument && map_put(&parser->arguments, str_of(arg->name), argument));
  *argument = (Argument){body->arguments.count, types.count};
  for (size_t i = 0; i < types.count; i++) {
    SCOPED(attrs_free) Attrs attrs = {0};
    TRY(attrs_set_type(&attrs, "T", dtype_base(types.items[i])));
    TRY(attrs_set_int(&attrs, "index", (int64_t)body->arguments.count));
    const char *name = arg->name;
    if (i) TRY_ALLOC(name = arena_format(&parser->arena, "%s_%zu", name, i));
    if (graph_find(body->graph, str_of(name))) TRY(graph_unique_name(body->graph, str_of(name), &name));
    Node *node;
    TRY(graph_append(body->graph, str_of(name), arg_op, (Str){0}, &attrs, &node));
    TRY_ALLOC(VEC_PUSH(&body->arguments, node));
  }
  return OK;
}

static Status *add_node(Parser *parser, FunctionLibrary *library, const PbNodeDef *proto, Node **node) {
  Callee callee;
  Status *status = callee_find_for_body(parser->body, library, proto->op, &callee);
  if (status) return status_suffix(status, " (in node '%.*s')", STR_ARGS(proto->name));
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attr_reader_read(&parser->attr_reader, proto, &attrs, &(Str){0}));
  TRY(fill_placeholders(&attrs, parser->attrs));
  return graph_append(parser->body->graph, proto->name, callee, proto->device, &attrs, node);
}

// Narrows a range to the item that `index` spells, if it is not empty.
static bool narrow(Str index, size_t *first, size_t *count) {
  uint64_t value;
  if (!index.size) return true;
  if (!parse_digits(index, 10, &value) || value >= *count) return false;
  *first += value;
  *count = 1;
  return true;
}

static bool find_output(const Node *node, Str name, size_t *first, size_t *count) {
  *first = 0;
  for (const ArgDef *arg = node->def->outputs; arg < node->def->outputs + node->def->num_outputs; arg++) {
    *count = (size_t)arg_length(arg, &node->attrs);
    if (str_is(name, arg->name)) return true;
    *first += *count;
  }
  return false;
}

// Appends the tensors that "argument", "argument:1", "node:output" or "node:output:1" stands for.
static Status *resolve(Parser *parser, Str text) {
  Str rest = text, name = str_cut(&rest, ':');
  const Argument *argument = map_get(&parser->arguments, name);
  Node *node = argument ? NULL : graph_find(parser->body->graph, name);
  size_t first = argument ? argument->first : 0, count = argument ? argument->count : 0;
  REQUIRE((argument || (node && find_output(node, str_cut(&rest, ':'), &first, &count))) &&
              narrow(rest, &first, &count),
          "Input '%.*s' is not found", STR_ARGS(text));
  for (size_t i = first; i < first + count; i++)
    TRY_ALLOC(
        VEC_PUSH(&parser->ports, node ? (Port){node, (int)i} : (Port){parser->body->arguments.items[i]}));
  return OK;
}

static Status *connect_node(Parser *parser, const PbNodeDef *proto, Node *node) {
  parser->ports.count = 0;
  parser->controls.count = 0;
  VEC_EACH (input, &proto->input) {
    Str name = *input;
    if (str_consume(&name, "^")) {
      Node *source = graph_find(parser->body->graph, name);
      REQUIRE(source, "Input '%.*s' is not found", STR_ARGS(*input));
      TRY_ALLOC(VEC_PUSH(&parser->controls, source));
    } else {
      TRY(resolve(parser, name));
      if (parser->ports.count > (size_t)node->num_inputs) break;
    }
  }
  REQUIRE(parser->ports.count == (size_t)node->num_inputs, "Op %s expects %d inputs, but has %zu", node->op,
          node->num_inputs, parser->ports.count);
  for (int i = 0; i < node->num_inputs; i++) TRY(node_connect(node, i, parser->ports.items[i]));
  return node_add_control_inputs(node, parser->controls.items, parser->controls.count);
}

static Status *find_results(Parser *parser, const OpDef *signature, const PbFunctionDef *proto) {
  SCOPED(map_free) Map returned = {0};
  VEC_EACH (entry, &proto->ret) TRY_ALLOC(map_put(&returned, entry->key, &entry->value));
  SCOPED(vec_free) DTypes types = {0};
  parser->ports.count = 0;
  for (const ArgDef *arg = signature->outputs; arg < signature->outputs + signature->num_outputs; arg++) {
    const Str *source = map_get(&returned, str_of(arg->name));
    REQUIRE(source, "Return '%s' is missing", arg->name);
    TRY(resolve(parser, *source));
    TRY(arg_types(arg, 1, parser->attrs, &types));
    REQUIRE(parser->ports.count == types.count, "Return '%s' has the wrong number of tensors", arg->name);
  }
  for (size_t i = 0; i < types.count; i++) {
    Port result = parser->ports.items[i];
    REQUIRE(dtype_base(port_type(result)) == dtype_base(types.items[i]),
            "Result %zu is declared as %s, but is %s", i, dtype_name(types.items[i]),
            dtype_name(port_type(result)));
    TRY_ALLOC(VEC_PUSH(&parser->body->results, result));
  }
  return OK;
}

// A function that declares no effects runs all its stateful nodes, as in TensorFlow. Those under a Switch
// cannot be asked for, so a body that has one gets none.
static Status *find_effects(FunctionBody *body, const PbFunctionDef *proto) {
  VEC_EACH (entry, &proto->control_ret) {
    Node *node = graph_find(body->graph, entry->value);
    REQUIRE(node, "Control output '%.*s' is not found", STR_ARGS(entry->value));
    TRY_ALLOC(VEC_PUSH(&body->effects, node));
  }
  // Another task is waiting for each of these.
  VEC_EACH (node, &body->graph->nodes)
    if (node_is(*node, "_Send")) TRY_ALLOC(VEC_PUSH(&body->effects, *node));
  body->names_its_effects = proto->control_ret.count;
  size_t certain = body->effects.count;
  for (size_t i = body->arguments.count; !proto->control_ret.count && i < body->graph->nodes.count; i++) {
    Node *node = body->graph->nodes.items[i];
    if (node_is(node, "Switch") || node_is(node, "RefSwitch")) {
      body->effects.count = certain;
      return OK;
    }
    if (node->def->is_stateful && !node_is(node, "_Send")) TRY_ALLOC(VEC_PUSH(&body->effects, node));
  }
  return OK;
}

Status *function_body_parse(Str function_def, const OpDef *signature, FunctionLibrary *library,
                            const Attrs *attrs, FunctionBody *body, bool *uses_library) {
  SCOPED(parser_free) Parser parser = {body, attrs};
  PbFunctionDef proto = {0};
  // The arguments' attrs are often half of the message, and are not needed.
  enum { ARG_ATTR_FIELD = 7, ATTR_FIELD = 5, SIGNATURE_FIELD = 1 };
  Str rest = function_def, start = rest;
  for (WireField field; wire_next(&rest, &field); start = rest)
    if (field.number != ARG_ATTR_FIELD && field.number != ATTR_FIELD && field.number != SIGNATURE_FIELD)
      TRY(PB_DECODE(FunctionDef, str_slice(start, 0, start.size - rest.size), &parser.arena, &proto));
  REQUIRE(!rest.size, "Malformed FunctionDef");

  size_t count = proto.node_def.count;
  TRY(graph_new(&body->graph));
  TRY_ALLOC(map_reserve(&body->graph->by_name, count + (size_t)signature->num_inputs));
  Callee arg_op;
  TRY(callee_find(body->graph, str_of("_Arg"), &arg_op));
  for (int i = 0; i < signature->num_inputs; i++) TRY(add_argument(&parser, &signature->inputs[i], arg_op));

  PbNodeDef *nodes = ARENA_NEW(&parser.arena, PbNodeDef, count);
  TRY_ALLOC(nodes);
  for (size_t i = 0; i < count; i++) {
    Node *node = NULL;
    TRY(PB_DECODE(NodeDef, proto.node_def.items[i], &parser.arena, &nodes[i]));
    TRY(add_node(&parser, library, &nodes[i], &node));
    *uses_library |= node->function != NULL;
  }
  for (size_t i = 0; i < count; i++) {
    Node *node = body->graph->nodes.items[body->arguments.count + i];
    Status *status = connect_node(&parser, &nodes[i], node);
    if (status) return status_suffix(status, " (in node '%s')", node->name);
  }
  TRY(graph_sort_from(body->graph, body->arguments.count));
  TRY(find_results(&parser, signature, &proto));
  return find_effects(body, &proto);
}

bool body_passes_through(const FunctionBody *body, int index) {
  const Node *source = body->results.items[index].node;
  while (node_is(source, "Identity")) source = source->inputs[0].node;
  return source == body->arguments.items[index];
}
