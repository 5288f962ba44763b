// Copying part of a graph into a FunctionDef, with the names that TensorFlow would choose.
#include "base/number.h"
#include "graph/function.h"
#include "graph/node_proto.h"

// What a node of the graph is in the function.
typedef struct Role {
  const char *name;  // For control edges. NULL if the node is neither in the body nor an input.
  bool in_body;
  const char **arguments;  // For each output, the argument that stands for it or NULL. May be NULL itself.
} Role;

typedef struct Writer {
  Graph *graph;
  const FunctionSpec *spec;
  Arena arena;
  Map next_suffixes;  // For each name in use.
  Role *roles;        // By node id.
  Nodes body;
  PbOpDef signature;
  PbFunctionDef proto;
} Writer;

static void writer_free(Writer *writer) {
  arena_free(&writer->arena);
  map_free(&writer->next_suffixes);
  vec_free(&writer->body);
}

static Status *take_name(Writer *writer, const char *base, const char **name) {
  size_t *suffix = map_get(&writer->next_suffixes, str_of(base));
  for (*name = base; map_get(&writer->next_suffixes, str_of(*name));)
    TRY_ALLOC(*name = arena_format(&writer->arena, "%s_%zu", base, (*suffix)++));
  TRY_ALLOC(suffix = ARENA_NEW(&writer->arena, size_t, 1));
  TRY_ALLOC(map_put(&writer->next_suffixes, str_of(*name), suffix));
  return OK;
}

// An argument's name starts with a letter, and has only lower-case letters, digits and underscores.
static Status *take_argument_name(Writer *writer, const char *node_name, const char **name) {
  while (*node_name && !is_letter(*node_name)) node_name++;
  char *text = arena_strdup(&writer->arena, *node_name ? node_name : "unknown");
  TRY_ALLOC(text);
  for (char *c = text; *c; c++) *c = (char)(is_letter(*c) ? *c | 0x20 : is_digit(*c) ? *c : '_');
  return take_name(writer, text, name);
}

static Status *check_port(const Writer *writer, Port port, const char *side, int index) {
  Status *status = graph_check_port(writer->graph, port);
  if (!status && dtype_is_ref(port_type(port)))
    status = fail(INVALID_ARGUMENT, "Output %d of node '%s' has a reference type %s", port.index,
                  port.node->name, dtype_name(port_type(port)));
  return status_suffix(status, "\n\tEncountered while processing %s %d %s function '%s'", side, index,
                       text_equal(side, "input") ? "into" : "from", writer->spec->name);
}

static Status *declare_outputs(Writer *writer) {
  const FunctionSpec *spec = writer->spec;
  PbArgDef *args = PB_EXTEND(&writer->signature.output_arg, spec->num_outputs, &writer->arena);
  TRY_ALLOC(args);
  for (int i = 0; i < spec->num_outputs; i++) {
    const char *name = NULL;
    if (spec->output_names) {
      REQUIRE(spec->output_names[i], "The name of output %d is NULL", i);
      REQUIRE(!map_get(&writer->next_suffixes, str_of(spec->output_names[i])),
              "Cannot have duplicate output names. Name '%s' appears more than once in 'output_names' array.",
              spec->output_names[i]);
      TRY(take_name(writer, spec->output_names[i], &name));
    } else {
      TRY(take_argument_name(writer, spec->outputs[i].node->name, &name));
    }
    args[i] = (PbArgDef){.name = str_of(name), .type = (int32_t)port_type(spec->outputs[i])};
  }
  return OK;
}

// An argument keeps its node's internal attrs, and a placeholder's shape.
static Status *describe_argument(Writer *writer, int index) {
  Port port = writer->spec->inputs[index];
  SCOPED(attrs_free) Attrs attrs = {0};
  VEC_EACH (item, &port.node->attrs) {
    const Attr *attr = *item;
    if (attr->name[0] == '_') TRY(attrs_put(&attrs, attr));
    if (text_equal(attr->name, "shape") && attr->kind == ATTR_SHAPE && !attr->is_list &&
        port_type(port) != DT_RESOURCE)
      TRY(attrs_set(&attrs, "_output_shapes", ATTR_SHAPE, attr->shapes, 1));
  }
  if (!attrs.count) return OK;
  PbArgAttrs borrowed = {0}, *kept = ARENA_NEW(&writer->arena, PbArgAttrs, 1);
  PbArgAttrEntry *entry = PB_ADD(&writer->proto.arg_attr, &writer->arena);
  TRY_ALLOC(kept && entry);
  *entry = (PbArgAttrEntry){.key = (uint32_t)index, .has_key = true, .value = kept};
  Str encoded;
  TRY(attrs_to_proto(&attrs, &writer->arena, &borrowed.attr));
  TRY(PB_ENCODE_IN(ArgAttrs, &borrowed, &writer->arena, &encoded));
  return PB_DECODE(ArgAttrs, encoded, &writer->arena, kept);
}

static Status *declare_inputs(Writer *writer) {
  const FunctionSpec *spec = writer->spec;
  PbArgDef *args = PB_EXTEND(&writer->signature.input_arg, spec->num_inputs, &writer->arena);
  TRY_ALLOC(args);
  for (int i = 0; i < spec->num_inputs; i++) {
    Port port = spec->inputs[i];
    Role *role = &writer->roles[port.node->id];
    if (!role->arguments)
      TRY_ALLOC(role->arguments = ARENA_NEW(&writer->arena, const char *, port.node->num_outputs));
    REQUIRE(!role->arguments[port.index], "TF_Output %s:%d appears more than once in the input list",
            port.node->name, port.index);
    TRY(take_argument_name(writer, port.node->name, &role->name));
    role->arguments[port.index] = role->name;
    args[i] = (PbArgDef){.name = str_of(role->name), .type = (int32_t)port_type(port)};
    TRY(describe_argument(writer, i));
  }
  return OK;
}

static Status *choose_body(Writer *writer) {
  const FunctionSpec *spec = writer->spec;
  bool takes_all = spec->num_body < 0;
  for (size_t i = 0; i < (takes_all ? writer->graph->nodes.count : (size_t)spec->num_body); i++) {
    Node *node = takes_all ? writer->graph->nodes.items[i] : spec->body[i];
    TRY(graph_check_node(writer->graph, node));
    Role *role = &writer->roles[node->id];
    if (takes_all && role->arguments) {
      REQUIRE(
          node->num_outputs == 1,
          "When `num_opers` is set to -1, nodes referenced in `inputs` must have a single output. Node %s "
          "has %d outputs\n\tEncountered while creating function '%s'",
          node->name, node->num_outputs, spec->name);
    } else if (!role->in_body) {
      role->in_body = true;
      TRY(take_name(writer, node->name, &role->name));
      TRY_ALLOC(VEC_PUSH(&writer->body, node));
      writer->signature.is_stateful |= node->def->is_stateful;
    }
  }
  return OK;
}

// How the body refers to a tensor. Empty if it cannot.
static Status *tensor_name(Writer *writer, Port port, Str *name) {
  const Role *role = &writer->roles[port.node->id];
  const char *text = role->arguments ? role->arguments[port.index] : NULL;
  if (!text && role->in_body) {
    const ArgDef *arg = port.node->def->outputs;
    int64_t index = port.index;
    // A While node that is being extended may have more outputs than its attrs say.
    const ArgDef *last = arg + port.node->def->num_outputs - 1;
    while (arg < last && index >= arg_length(arg, &port.node->attrs))
      index -= arg_length(arg++, &port.node->attrs);
    TRY_ALLOC(text = arena_format(&writer->arena, "%s:%s:%jd", role->name, arg->name, index));
  }
  *name = str_of(text ? text : "");
  return OK;
}

// Each placeholder in the node becomes an attr of the function.
static Status *declare_placeholders(Writer *writer, const Node *node) {
  VEC_EACH (item, &node->attrs) {
    if ((*item)->kind != ATTR_PLACEHOLDER) continue;
    bool is_declared = false;
    VEC_EACH (attr, &writer->signature.attr) is_declared |= str_equal(attr->name, (*item)->strings[0]);
    if (is_declared) continue;
    const AttrDef *def = op_def_attr(node->def, (*item)->name);
    REQUIRE_OR(UNIMPLEMENTED, def, "Placeholder value is not supported for attr '%s', which op %s lacks",
               (*item)->name, node->op);
    const char *type =
        arena_format(&writer->arena, def->is_list ? "list(%s)" : "%s", attr_kind_name(def->kind));
    PbAttrDef *attr = PB_ADD(&writer->signature.attr, &writer->arena);
    TRY_ALLOC(type && attr);
    *attr = (PbAttrDef){.name = (*item)->strings[0], .type = str_of(type)};
  }
  return OK;
}

static Status *write_node(Writer *writer, const Node *node, Str *encoded) {
  SCOPED(arena_free) Arena scratch = {0};
  PbNodeDef proto;
  TRY(node_to_proto(node, true, &scratch, &proto));
  proto.name = str_of(writer->roles[node->id].name);
  Str *input = PB_EXTEND(&proto.input, (size_t)node->num_inputs + node->control_inputs.count, &scratch);
  TRY_ALLOC(input);
  for (int i = 0; i < node->num_inputs; i++, input++) {
    TRY(tensor_name(writer, node->inputs[i], input));
    REQUIRE(input->size,
            "Input %d, '%s:%d', of node '%s' in function '%s' is not available. You might need to include it "
            "in inputs or include its source node in the body",
            i, node->inputs[i].node->name, node->inputs[i].index, node->name, writer->spec->name);
  }
  VEC_EACH (source, &node->control_inputs) {
    const char *name = writer->roles[(*source)->id].name;
    REQUIRE(
        name,
        "The source of control edge %s -> %s is not in the body. Encountered while creating function '%s'",
        (*source)->name, node->name, writer->spec->name);
    TRY_ALLOC(name = arena_format(&scratch, "^%s", name));
    *input++ = str_of(name);
  }
  TRY(declare_placeholders(writer, node));
  return PB_ENCODE_IN(NodeDef, &proto, &writer->arena, encoded);
}

static Status *write_returns(Writer *writer) {
  const FunctionSpec *spec = writer->spec;
  PbStringEntry *entries = PB_EXTEND(&writer->proto.ret, spec->num_outputs, &writer->arena);
  TRY_ALLOC(entries);
  for (int i = 0; i < spec->num_outputs; i++) {
    entries[i] = (PbStringEntry){
        .key = writer->signature.output_arg.items[i].name, .has_key = true, .has_value = true};
    TRY(tensor_name(writer, spec->outputs[i], &entries[i].value));
    REQUIRE(entries[i].value.size,
            "TF_Output %s:%d is neither in the function body nor among function inputs. Encountered while "
            "creating function '%s'",
            spec->outputs[i].node->name, spec->outputs[i].index, spec->name);
  }
  return OK;
}

static Status *write_effects(Writer *writer) {
  const FunctionSpec *spec = writer->spec;
  PbStringEntry *entries = PB_EXTEND(&writer->proto.control_ret, spec->num_effects, &writer->arena);
  Str *names = PB_EXTEND(&writer->signature.control_output, spec->num_effects, &writer->arena);
  TRY_ALLOC(entries && names);
  SCOPED(map_free) Map used = {0};
  for (int i = 0; i < spec->num_effects; i++) {
    Node *node = spec->effects[i];
    TRY(graph_check_node(writer->graph, node));
    const char *name = spec->effect_names ? spec->effect_names[i] : node->name;
    REQUIRE(name, "The name of control output %d is NULL", i);
    REQUIRE(writer->roles[node->id].name, "Control output '%s' is not in the body", node->name);
    REQUIRE(!map_get(&used, str_of(name)), "Repeated control output name: %s", name);
    TRY_ALLOC(map_put(&used, names[i] = str_of(name), node));
    entries[i] = (PbStringEntry){
        .key = names[i], .has_key = true, .value = str_of(writer->roles[node->id].name), .has_value = true};
  }
  return OK;
}

Status *graph_to_function(Graph *graph, const FunctionSpec *spec, Function **function) {
  SCOPED(writer_free) Writer writer = {graph, spec};
  for (int i = 0; i < spec->num_inputs; i++) TRY(check_port(&writer, spec->inputs[i], "input", i));
  for (int i = 0; i < spec->num_outputs; i++) TRY(check_port(&writer, spec->outputs[i], "output", i));
  TRY_ALLOC(writer.roles = ARENA_NEW(&writer.arena, Role, graph->nodes.count));
  TRY(declare_outputs(&writer));
  TRY(declare_inputs(&writer));
  TRY(choose_body(&writer));
  Str *nodes = PB_EXTEND(&writer.proto.node_def, writer.body.count, &writer.arena);
  TRY_ALLOC(nodes);
  for (size_t i = 0; i < writer.body.count; i++) TRY(write_node(&writer, writer.body.items[i], &nodes[i]));
  TRY(write_returns(&writer));
  TRY(write_effects(&writer));

  writer.proto.signature = &writer.signature;
  writer.signature.description = str_of(spec->description ? spec->description : "");
  const char *name = spec->name;
  Str encoded;
  if (spec->append_hash) {
    TRY(PB_ENCODE_IN(FunctionDef, &writer.proto, &writer.arena, &encoded));
    TRY_ALLOC(name = arena_format(&writer.arena, "%s_%016jx", name, str_hash(encoded)));
  }
  writer.signature.name = str_of(name);
  TRY(PB_ENCODE_IN(FunctionDef, &writer.proto, &writer.arena, &encoded));
  return function_from_encoded(encoded, function);
}
