// Converting nodes to and from NodeDef messages.
#include "graph/node_proto.h"

enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, LONGEST_SHARED_ENTRY = 128 };

static Status *read_entry(AttrReader *reader, Str entry, Attrs *attrs) {
  bool is_shared = entry.size <= LONGEST_SHARED_ENTRY;
  const Attr *seen = is_shared ? map_get(&reader->seen, entry) : NULL;
  if (seen) return attrs_put(attrs, seen);
  SCOPED(arena_free) Arena arena = {0};
  PbAttrEntry proto = {0};
  TRY(PB_DECODE(AttrEntry, entry, &arena, &proto));
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  Status *status = attr_from_proto(proto.key, proto.value, &attr);
  if (status) return status_suffix(status, " (in attr '%.*s')", STR_ARGS(proto.key));
  TRY(attrs_put(attrs, attr));
  if (is_shared && map_put(&reader->seen, entry, (void *)attr)) attr = NULL;
  return OK;
}

Status *attr_reader_read(AttrReader *reader, const PbNodeDef *proto, Attrs *attrs, Str *recorded_shapes) {
  REQUIRE(proto->attr.count <= MAX_ATTRS, "Node '%.*s' has more than %d attrs", STR_ARGS(proto->name),
          MAX_ATTRS);
  VEC_EACH (entry, &proto->attr) {
    if (str_is(wire_find_bytes(*entry, ENTRY_KEY), "_output_shapes")) {
      *recorded_shapes = wire_find_bytes(*entry, ENTRY_VALUE);
      continue;
    }
    Status *status = read_entry(reader, *entry, attrs);
    if (status) return status_suffix(status, " (in node '%.*s')", STR_ARGS(proto->name));
  }
  return OK;
}

void attr_reader_free(AttrReader *reader) {
  MAP_EACH (entry, &reader->seen) attr_release(entry->value);
  map_free(&reader->seen);
}

// Nodes without a shared name have a resource each here. TensorFlow gives all nodes of these ops the same
// one, so they are written with their own names. A function's summary writers are private, and names would
// join them.
static bool needs_shared_name(const Node *node, bool is_in_function) {
  bool shares_empty_name =
      node_is(node, "VarHandleOp") || (!is_in_function && node_is(node, "SummaryWriter"));
  return shares_empty_name && !attr_str(&node->attrs, "shared_name").size;
}

Status *node_to_proto(const Node *node, bool is_in_function, Arena *arena, PbNodeDef *proto) {
  *proto = (PbNodeDef){.name = str_of(node->name),
                       .op = str_of(node->op),
                       .device = str_of(node->device),
                       .experimental_type = node->full_type};
  VEC(PbAttrEntry) entries = {0};
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_put_all(&attrs, &node->attrs));
  if (needs_shared_name(node, is_in_function)) TRY(attrs_set_string(&attrs, "shared_name", node->name));
  TRY(attrs_to_proto(&attrs, arena, &entries));
  TRY_ALLOC(PB_EXTEND(&proto->attr, entries.count, arena));
  for (size_t i = 0; i < entries.count; i++)
    TRY(PB_ENCODE_IN(AttrEntry, &entries.items[i], arena, &proto->attr.items[i]));
  return OK;
}

Status *node_encode(const Node *node, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  PbNodeDef proto;
  TRY(node_to_proto(node, false, &arena, &proto));
  Str *input = PB_EXTEND(&proto.input, (size_t)node->num_inputs + node->control_inputs.count, &arena);
  TRY_ALLOC(input);
  for (const Port *port = node->inputs; port < node->inputs + node->num_inputs; port++) {
    const char *name = port->node->name;
    if (port->index) TRY_ALLOC(name = arena_format(&arena, "%s:%d", name, port->index));
    *input++ = str_of(name);
  }
  VEC_EACH (source, &node->control_inputs) {
    const char *name = arena_format(&arena, "^%s", (*source)->name);
    TRY_ALLOC(name);
    *input++ = str_of(name);
  }
  PB_ENCODE(NodeDef, &proto, out);
  TRY_ALLOC(!out->failed);
  return OK;
}
