// Importing a GraphDef: all nodes are made, then connected, then sorted.
#include "base/number.h"
#include "graph/build.h"
#include "graph/function.h"
#include "graph/graph_def.h"
#include "graph/infer.h"
#include "graph/node_proto.h"

typedef struct Imported {
  PbNodeDef proto;
  Node *node;
} Imported;

// The mappings of one source node, newest first.
typedef struct Mapped {
  const InputMapping *mapping;
  bool is_used;
  struct Mapped *next;
} Mapped;

typedef struct Importer {
  Graph *graph;
  const ImportOptions *options;
  Arena arena;
  Imported *nodes;
  size_t count;
  Map by_name;   // Imported, by the GraphDef's names.
  Map mappings;  // Mapped.
  Map scopes;    // Every "a" and "a/b" of the graph's "a/b/c", when names are to be made unique.
  Str prefix;    // Without its slash.
  AttrReader attr_reader;
  Nodes controls;
} Importer;

static void importer_free(Importer *importer) {
  arena_free(&importer->arena);
  map_free(&importer->by_name);
  map_free(&importer->mappings);
  map_free(&importer->scopes);
  attr_reader_free(&importer->attr_reader);
  vec_free(&importer->controls);
}

void import_options_free(ImportOptions *options) {
  vec_free(&options->mappings);
  vec_free(&options->control_dependencies);
  vec_free(&options->return_outputs);
  vec_free(&options->return_nodes);
}

void import_results_free(ImportResults *results) {
  vec_free(&results->outputs);
  vec_free(&results->nodes);
  vec_free(&results->missing_mappings);
  functions_free(&results->added_functions);
}

static Status *invalid_graph_def(Status *status) {
  return status && status->code == INVALID_ARGUMENT ? status_prefix(status, "Invalid GraphDef: ") : status;
}

static Status *check_versions(const PbVersionDef *versions) {
  if (!versions) return OK;
  REQUIRE(versions->min_consumer <= GRAPH_DEF_VERSION,
          "GraphDef min consumer version %d is above this library's version %d", versions->min_consumer,
          GRAPH_DEF_VERSION);
  VEC_EACH (bad, &versions->bad_consumers) {
    REQUIRE(*bad != GRAPH_DEF_VERSION, "GraphDef disallows consumer version %d", *bad);
  }
  return OK;
}

// --- Names ---

static bool is_valid_name(Str name) {
  for (size_t i = 0; i < name.size; i++) {
    char c = name.data[i];
    if (!is_letter(c) && !is_digit(c) && c != '.' && !(i && (c == '_' || c == '/' || c == '-' || c == '>')))
      return false;
  }
  return name.size > 0;
}

static Status *collect_scopes(Importer *importer) {
  VEC_EACH (node, &importer->graph->nodes) {
    const char *name = (*node)->name;
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
      TRY_ALLOC(map_put(&importer->scopes, (Str){name, (size_t)(slash - name)}, *node));
  }
  return OK;
}

static bool is_taken(const Importer *importer, Str name) {
  return graph_find(importer->graph, name) || map_get(&importer->scopes, name);
}

static Status *make_unique(Importer *importer, Str *name) {
  if (!is_taken(importer, *name)) return OK;
  Str base = *name;
  for (int suffix = 1; suffix == 1 || is_taken(importer, *name) || map_get(&importer->by_name, *name);
       suffix++) {
    const char *text = arena_format(&importer->arena, "%.*s_%d", STR_ARGS(base), suffix);
    TRY_ALLOC(text);
    *name = str_of(text);
  }
  return OK;
}

static Status *choose_prefix(Importer *importer) {
  const ImportOptions *options = importer->options;
  if (options->uniquify_names || options->uniquify_prefix) TRY(collect_scopes(importer));
  Str *prefix = &importer->prefix;
  *prefix = str_of(options->prefix ? options->prefix : "");
  if (!prefix->size) return OK;
  prefix->size -= str_ends_with(*prefix, "/");
  REQUIRE(options->any_names || is_valid_name(*prefix),
          "Imported node name prefix '%s' would lead to invalid node names", options->prefix);
  return options->uniquify_prefix ? make_unique(importer, prefix) : OK;
}

static Status *choose_name(Importer *importer, Str *name) {
  if (importer->prefix.size) {
    const char *text =
        arena_format(&importer->arena, "%.*s/%.*s", STR_ARGS(importer->prefix), STR_ARGS(*name));
    TRY_ALLOC(text);
    *name = str_of(text);
  }
  if (importer->options->uniquify_names) return make_unique(importer, name);
  REQUIRE(!graph_find(importer->graph, *name), "Node name '%.*s' already exists in the Graph",
          STR_ARGS(*name));
  return OK;
}

// --- Nodes ---

static Status *decode_nodes(Importer *importer, const PbGraphDef *proto) {
  importer->count = proto->node.count;
  TRY_ALLOC(importer->nodes = ARENA_NEW(&importer->arena, Imported, importer->count));
  TRY_ALLOC(map_reserve(&importer->by_name, importer->count));
  for (size_t i = 0; i < importer->count; i++) {
    PbNodeDef *node = &importer->nodes[i].proto;
    TRY(invalid_graph_def(PB_DECODE(NodeDef, proto->node.items[i], &importer->arena, node)));
    REQUIRE(importer->options->any_names || is_valid_name(node->name),
            "Node '%.*s': Node name contains invalid characters", STR_ARGS(node->name));
    REQUIRE(node->op.size, "Node '%.*s' does not specify an operation", STR_ARGS(node->name));
    TRY_ALLOC(map_put(&importer->by_name, node->name, &importer->nodes[i]));
    REQUIRE(importer->by_name.count == i + 1, "Node '%.*s' is not unique", STR_ARGS(node->name));
  }
  return OK;
}

static Status *keep_bytes(Graph *graph, Str bytes, Str *kept) {
  if (!bytes.size) return OK;
  *kept = (Str){arena_copy(&graph->arena, bytes.data, bytes.size), bytes.size};
  TRY_ALLOC(kept->data);
  return OK;
}

static Status *make_node(Importer *importer, Imported *imported) {
  Graph *graph = importer->graph;
  const PbNodeDef *proto = &imported->proto;
  Str name = proto->name, device = proto->device, recorded_shapes = {0};
  TRY(choose_name(importer, &name));
  if (!device.size && importer->options->default_device) device = str_of(importer->options->default_device);
  Callee callee;
  Status *status = callee_find(graph, proto->op, &callee);
  if (status) return status_suffix(status, " (in node '%.*s')", STR_ARGS(proto->name));
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attr_reader_read(&importer->attr_reader, proto, &attrs, &recorded_shapes));
  TRY(graph_append(graph, name, callee, device, &attrs, &imported->node));
  TRY(keep_bytes(graph, recorded_shapes, &imported->node->recorded_shapes));
  return keep_bytes(graph, proto->experimental_type, &imported->node->full_type);
}

static Node *imported_node(const Importer *importer, Str name) {
  const Imported *imported = map_get(&importer->by_name, name);
  return imported ? imported->node : NULL;
}

// Renames the nodes that "_class" names as "loc:@name", and drops those that are absent if that is allowed.
static Status *update_colocation(Importer *importer, Node *node) {
  const Attr *groups = attr_list(&node->attrs, "_class", ATTR_STRING);
  if (!groups->count) return OK;
  Str *updated = ARENA_NEW(&importer->arena, Str, groups->count);
  TRY_ALLOC(updated);
  int count = 0;
  bool changed = false;
  for (int i = 0; i < groups->count; i++) {
    Str name = groups->strings[i];
    bool is_group = str_consume(&name, "loc:@");
    const Node *other = is_group ? imported_node(importer, name) : NULL;
    if (is_group && !other && importer->options->extends_graph) other = graph_find(importer->graph, name);
    REQUIRE(!is_group || other || importer->options->allow_absent_colocation,
            "Node '%s' expects to be colocated with unknown node '%.*s'", node->name, STR_ARGS(name));
    if (!is_group || (other && str_is(name, other->name))) {
      updated[count++] = groups->strings[i];
      continue;
    }
    changed = true;
    if (!other) continue;
    const char *text = arena_format(&importer->arena, "loc:@%s", other->name);
    TRY_ALLOC(text);
    updated[count++] = str_of(text);
  }
  return changed ? attrs_set(&node->attrs, "_class", ATTR_STRING, updated, count) : OK;
}

// --- Edges ---

static Status *index_mappings(Importer *importer) {
  VEC_EACH (source, &importer->options->control_dependencies) TRY(graph_check_node(importer->graph, *source));
  VEC_EACH (mapping, &importer->options->mappings) {
    Status *status = mapping->from.index == CONTROL_EDGE ? graph_check_node(importer->graph, mapping->to.node)
                                                         : graph_check_port(importer->graph, mapping->to);
    if (status)
      return status_recode(status_suffix(status, " (in the mapping of '%s')", mapping->from.node),
                           INVALID_ARGUMENT);
    Mapped *mapped = ARENA_NEW(&importer->arena, Mapped, 1);
    TRY_ALLOC(mapped);
    *mapped = (Mapped){mapping, false, map_get(&importer->mappings, str_of(mapping->from.node))};
    TRY_ALLOC(map_put(&importer->mappings, str_of(mapping->from.node), mapped));
  }
  return OK;
}

static Mapped *find_mapping(const Importer *importer, Str name, int index) {
  Mapped *mapped = map_get(&importer->mappings, name);
  while (mapped && mapped->mapping->from.index != index) mapped = mapped->next;
  return mapped;
}

// The node is NULL if there is none.
static Port resolve(const Importer *importer, Str name, int index) {
  Mapped *mapped = find_mapping(importer, name, index);
  if (mapped) {
    mapped->is_used = true;
    return mapped->mapping->to;
  }
  Node *node = imported_node(importer, name);
  if (!node && importer->options->extends_graph) node = graph_find(importer->graph, name);
  return (Port){node, index};
}

static Status *connect_node(Importer *importer, const Imported *imported) {
  Node *node = imported->node;
  int first_id = importer->nodes[0].node->id, count = 0;
  bool follows_an_import = false;
  importer->controls.count = 0;
  VEC_EACH (input, &imported->proto.input) {
    Str name = *input;
    int index = CONTROL_EDGE;
    if (!str_consume(&name, "^")) name = tensor_name_split(name, &index);
    Port source = resolve(importer, name, index);
    REQUIRE(source.node, "Node '%s': Unknown input node '%.*s'", node->name, STR_ARGS(*input));
    follows_an_import |= source.node->id >= first_id && !node_is(source.node, "NextIteration");
    if (index == CONTROL_EDGE) {
      TRY_ALLOC(VEC_PUSH(&importer->controls, source.node));
      continue;
    }
    REQUIRE(!importer->controls.count, "Node '%s': Control dependencies must come after regular dependencies",
            node->name);
    if (count < node->num_inputs) TRY(node_connect(node, count, source));
    count++;
  }
  REQUIRE(count == node->num_inputs, "Node '%s' of op %s expects %d inputs, but has %d", node->name, node->op,
          node->num_inputs, count);
  TRY(node_add_control_inputs(node, importer->controls.items, importer->controls.count));
  const Nodes *dependencies = &importer->options->control_dependencies;
  return follows_an_import ? OK : node_add_control_inputs(node, dependencies->items, dependencies->count);
}

static Status *gather_results(const Importer *importer, ImportResults *results) {
  const ImportOptions *options = importer->options;
  VEC_EACH (mapping, &options->mappings) {
    TensorName from = mapping->from;
    const Mapped *mapped = find_mapping(importer, str_of(from.node), from.index);
    const Node *source = imported_node(importer, str_of(from.node));
    if (mapped->mapping == mapping && !mapped->is_used && (!source || from.index >= source->num_outputs))
      TRY_ALLOC(VEC_PUSH(&results->missing_mappings, from));
  }
  VEC_EACH (wanted, &options->return_outputs) {
    Port port = resolve(importer, str_of(wanted->node), wanted->index);
    REQUIRE(port.node, "Requested return tensor '%s:%d' not found in graph def", wanted->node, wanted->index);
    REQUIRE(port.index >= CONTROL_EDGE && port.index < port.node->num_outputs,
            "Invalid return output %d of node '%s', which has %d output(s)", port.index, wanted->node,
            port.node->num_outputs);
    TRY_ALLOC(VEC_PUSH(&results->outputs, port));
  }
  VEC_EACH (wanted, &options->return_nodes) {
    Node *node = imported_node(importer, str_of(wanted->node));
    REQUIRE(node, "Requested return node '%s' not found in graph def", wanted->node);
    TRY_ALLOC(VEC_PUSH(&results->nodes, node));
  }
  return OK;
}

static Status *import_all(Importer *importer, Str graph_def, ImportResults *results) {
  Graph *graph = importer->graph;
  size_t first = graph->nodes.count;
  PbGraphDef proto = {0};
  // A SavedModel starts with its schema version, 1, and then its first meta graph.
  REQUIRE(!str_starts_with(graph_def, "\x08\x01\x12"),
          "Invalid GraphDef: this is the saved_model.pb of a SavedModel. Give its folder to "
          "TF_LoadSessionFromSavedModel or pytfc.load");
  TRY(invalid_graph_def(PB_DECODE(GraphDef, graph_def, &importer->arena, &proto)));
  TRY(check_versions(proto.versions));
  TRY(decode_nodes(importer, &proto));
  TRY(index_mappings(importer));
  TRY(choose_prefix(importer));
  if (proto.library)
    TRY(library_add_functions(graph->library, proto.library, importer->options->owner,
                              &results->added_functions));
  TRY_ALLOC(map_reserve(&graph->by_name, first + importer->count));
  for (size_t i = 0; i < importer->count; i++) TRY(make_node(importer, &importer->nodes[i]));
  for (size_t i = 0; i < importer->count; i++) {
    TRY(connect_node(importer, &importer->nodes[i]));
    TRY(update_colocation(importer, importer->nodes[i].node));
  }
  TRY(graph_sort_from(graph, first));
  if (importer->count) graph->producer = MIN(graph->producer, proto.versions ? proto.versions->producer : 0);
  if (!importer->options->defers_shapes) TRY(graph_check_shapes_from(graph, first));
  TRY(gather_results(importer, results));
  return proto.library ? library_add_gradients(graph->library, proto.library) : OK;
}

void graph_undo_import(Graph *graph, const ImportResults *results) {
  graph_truncate(graph, results->nodes_before);
  graph->producer = results->producer_before;
  VEC_EACH (function, &results->added_functions) {
    status_free(library_remove(graph->library, str_of(function_name(*function))));
  }
}

Status *graph_import(Graph *graph, Str graph_def, const ImportOptions *options, ImportResults *results) {
  SCOPED(importer_free) Importer importer = {graph, options};
  SCOPED(import_results_free) ImportResults unwanted = {0};
  if (!results) results = &unwanted;
  results->nodes_before = graph->nodes.count;
  results->producer_before = graph->producer;
  Status *status = import_all(&importer, graph_def, results);
  if (status) graph_undo_import(graph, results);
  return status;
}
