#include "core/op/op_registry.h"

#include "base/memory.h"
#include "core/op/attr_proto.h"
#include "core/op/op_spec.h"

static const char builtin_lines[] =
#include "op_signatures.inc"
    ;

enum { MAX_PARTS = 1 << 20, BUCKET_COUNT = 512 };

static Status *copy_name(Arena *arena, Str name, const char **copy) {
  TRY_ALLOC(!name.size || (*copy = arena_text(arena, name.data, name.size)));
  return OK;
}

static Status *keep_value(Signature *signature, Str name, const PbAttrValue *proto, const Attr **value) {
  if (!proto) return OK;
  TRY_ALLOC(VEC_RESERVE(&signature->values, signature->values.count + 1));
  TRY(attr_from_proto(name, proto, value));
  signature->values.items[signature->values.count++] = *value;
  return OK;
}

static Status *read_attr_def(Signature *signature, const PbAttrDef *proto, AttrDef *attr) {
  *attr = (AttrDef){.name = "", .has_minimum = proto->has_minimum, .minimum = proto->minimum};
  TRY(copy_name(&signature->arena, proto->name, &attr->name));
  REQUIRE(attr_type_parse(proto->type, &attr->kind, &attr->is_list), "Unrecognized type '%.*s' in attr '%s'",
          STR_ARGS(proto->type), attr->name);
  TRY(keep_value(signature, proto->name, proto->default_value, &attr->default_value));
  return keep_value(signature, proto->name, proto->allowed_values, &attr->allowed_values);
}

static Status *link_attr(const OpDef *def, Str name, AttrKind kind, bool is_list, const char **link) {
  if (!name.size) return OK;
  for (const AttrDef *attr = def->attrs; attr < def->attrs + def->num_attrs; attr++) {
    if (!str_is(name, attr->name) || attr->kind != kind || attr->is_list != is_list) continue;
    *link = attr->name;
    return OK;
  }
  return fail(INVALID_ARGUMENT, "'%s' has no %s%s attr named '%.*s'", def->name, attr_kind_name(kind),
              is_list ? " list" : "", STR_ARGS(name));
}

static Status *read_args(Signature *signature, const PbArgDef *protos, int count, const ArgDef **result) {
  ArgDef *args = ARENA_NEW(&signature->arena, ArgDef, count);
  TRY_ALLOC(*result = args);
  for (int i = 0; i < count; i++) {
    const PbArgDef *proto = &protos[i];
    DType type = (DType)proto->type;
    args[i] = (ArgDef){.name = "", .type = dtype_base(type), .is_ref = proto->is_ref || dtype_is_ref(type)};
    TRY(copy_name(&signature->arena, proto->name, &args[i].name));
    TRY(link_attr(&signature->def, proto->type_attr, ATTR_TYPE, false, &args[i].type_attr));
    TRY(link_attr(&signature->def, proto->number_attr, ATTR_INT, false, &args[i].number_attr));
    TRY(link_attr(&signature->def, proto->type_list_attr, ATTR_TYPE, true, &args[i].type_list_attr));
    REQUIRE(dtype_is_valid(args[i].type) + !!args[i].type_attr + !!args[i].type_list_attr == 1 &&
                !(args[i].number_attr && args[i].type_list_attr),
            "Argument '%s' of '%s' must have exactly one type", args[i].name, signature->def.name);
  }
  return OK;
}

Status *signature_from_proto(const PbOpDef *proto, Signature *signature) {
  REQUIRE(proto->input_arg.count + proto->output_arg.count + proto->attr.count <= MAX_PARTS,
          "A signature has more than %d parts", MAX_PARTS);
  OpDef *def = &signature->def;
  AttrDef *attrs = ARENA_NEW(&signature->arena, AttrDef, proto->attr.count);
  TRY_ALLOC(attrs);
  *def = (OpDef){.name = "",
                 .attrs = attrs,
                 .num_inputs = (int)proto->input_arg.count,
                 .num_outputs = (int)proto->output_arg.count,
                 .num_attrs = (int)proto->attr.count,
                 .is_stateful = proto->is_stateful};
  TRY(copy_name(&signature->arena, proto->name, &def->name));
  for (int i = 0; i < def->num_attrs; i++) TRY(read_attr_def(signature, &proto->attr.items[i], &attrs[i]));
  TRY(read_args(signature, proto->input_arg.items, def->num_inputs, &def->inputs));
  return read_args(signature, proto->output_arg.items, def->num_outputs, &def->outputs);
}

void signature_free(Signature *signature) {
  attrs_free(&signature->values);
  arena_free(&signature->arena);
}

// An op that has been looked up or registered. Entries are only ever added, so readers need no lock.
typedef struct Entry {
  Signature signature;
  Str name;
  Str encoded;  // Empty for a built-in op.
  struct Entry *next;
} Entry;

static Entry *_Atomic buckets[BUCKET_COUNT];
static Mutex adding;

static Entry *_Atomic *bucket_of(Str name) { return &buckets[str_hash(name) % BUCKET_COUNT]; }

static const Entry *find_entry(Str name) {
  const Entry *entry = atomic_load_explicit(bucket_of(name), memory_order_acquire);
  while (entry && !str_equal(entry->name, name)) entry = entry->next;
  return entry;
}

static void entry_free(Entry *entry) {
  signature_free(&entry->signature);
  mem_free(entry);
}
DEFINE_SCOPED(Entry, entry_free)

static Status *add_entry(const PbOpDef *proto, bool is_builtin) {
  SCOPED(entry_free_scoped) Entry *entry = NEW(Entry);
  TRY_ALLOC(entry);
  TRY(signature_from_proto(proto, &entry->signature));
  if (!is_builtin) TRY(PB_ENCODE_IN(OpDef, proto, &entry->signature.arena, &entry->encoded));
  entry->name = str_of(entry->signature.def.name);
  Entry *_Atomic *bucket = bucket_of(entry->name);
  entry->next = *bucket;
  *bucket = TAKE(entry);
  return OK;
}

// A binary search of the text itself, which needs no index and touches few of its pages.
static Str builtin_line(Str name) {
  const char *low = builtin_lines, *high = builtin_lines + sizeof builtin_lines - 1;
  while (low < high) {
    const char *start = low + (high - low) / 2;
    while (start > low && start[-1] != '\n') start--;
    Str line = {start, strcspn(start, "\n")};
    int order = str_compare(name, (Str){start, strcspn(start, "\t\n")});
    if (order == 0) return line;
    if (order < 0)
      high = start;
    else
      low = start + line.size + 1;
  }
  return (Str){0};
}

static Status *load_builtin(Str name) {
  Str line = builtin_line(name);
  if (!line.size) return OK;
  LOCK(&adding);
  if (find_entry(name)) return OK;
  SCOPED(arena_free) Arena arena = {0};
  PbOpDef proto = {0};
  TRY(op_spec_read_line(line, &arena, &proto));
  return add_entry(&proto, true);
}

Status *op_def_find(Str name, const OpDef **def) {
  const Entry *entry = find_entry(name);
  if (UNLIKELY(!entry)) {
    TRY(load_builtin(name));
    entry = find_entry(name);
  }
  *def = entry ? &entry->signature.def : NULL;
  return OK;
}

Status *op_def_register(const PbOpDef *proto) {
  LOCK(&adding);
  REQUIRE_OR(ALREADY_EXISTS, !find_entry(proto->name) && !builtin_line(proto->name).size, "Op with name %.*s",
             STR_ARGS(proto->name));
  return add_entry(proto, false);
}

static Status *encode_line(Str line, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  PbOpDef proto = {0};
  TRY(op_spec_read_line(line, &arena, &proto));
  PB_ENCODE(OpDef, &proto, out);
  return OK;
}

Status *op_def_encode(const OpDef *def, StrBuilder *out) {
  const Entry *entry = (const Entry *)def;
  builder_add(out, entry->encoded);
  if (!entry->encoded.size) TRY(encode_line(builtin_line(entry->name), out));
  TRY_ALLOC(!out->failed);
  return OK;
}

Status *op_defs_encode_all(StrBuilder *out) {
  enum { OP_FIELD = 1 };
  for (Str rest = str_of(builtin_lines); rest.size;) {
    size_t begun = wire_begin(out, OP_FIELD);
    TRY(encode_line(str_cut(&rest, '\n'), out));
    wire_end(out, begun);
  }
  for (size_t i = 0; i < BUCKET_COUNT; i++)
    for (const Entry *entry = buckets[i]; entry; entry = entry->next)
      if (entry->encoded.size) wire_write_bytes(out, OP_FIELD, entry->encoded);
  TRY_ALLOC(!out->failed);
  return OK;
}
