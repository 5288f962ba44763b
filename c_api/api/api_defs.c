// How generators of bindings should name and document each op.
#include "api/graph/graph.h"
#include "proto/schema.h"

enum { VISIBLE = 1 };

struct TF_ApiDefMap {
  Mutex mutex;
  Arena arena;  // Holds the messages, and the bytes that they point into.
  Map by_name;  // PbApiDef.
  bool was_read;
};

void TF_DeleteApiDefMap(TF_ApiDefMap *apimap) {
  if (!apimap) return;
  arena_free(&apimap->arena);
  map_free(&apimap->by_name);
  mem_free(apimap);
}
DEFINE_SCOPED(TF_ApiDefMap, TF_DeleteApiDefMap)

static Status *decode_copy(const PbType *type, Str bytes, Arena *arena, void *message) {
  TRY_ALLOC(bytes.data = arena_copy(arena, bytes.data, bytes.size));
  return pb_decode(type, bytes, arena, message);
}

static void describe_args(const PbArgDef *args, size_t count, PbApiArg *described) {
  for (size_t i = 0; i < count; i++)
    described[i] =
        (PbApiArg){.name = args[i].name, .rename_to = args[i].name, .description = args[i].description};
}

static Status *add_op(TF_ApiDefMap *map, Str encoded) {
  Arena *arena = &map->arena;
  PbOpDef op = {0};
  TRY(PB_DECODE(OpDef, encoded, arena, &op));
  PbApiDef *def = ARENA_NEW(arena, PbApiDef, 1);
  TRY_ALLOC(def);
  *def = (PbApiDef){
      .graph_op_name = op.name, .visibility = VISIBLE, .summary = op.summary, .description = op.description};
  TRY_ALLOC(PB_ADD(&def->endpoint, arena) && PB_EXTEND(&def->in_arg, op.input_arg.count, arena) &&
            PB_EXTEND(&def->arg_order, op.input_arg.count, arena) &&
            PB_EXTEND(&def->out_arg, op.output_arg.count, arena) &&
            PB_EXTEND(&def->attr, op.attr.count, arena));
  def->endpoint.items[0].name = op.name;
  describe_args(op.input_arg.items, op.input_arg.count, def->in_arg.items);
  describe_args(op.output_arg.items, op.output_arg.count, def->out_arg.items);
  for (size_t i = 0; i < op.input_arg.count; i++) def->arg_order.items[i] = op.input_arg.items[i].name;
  for (size_t i = 0; i < op.attr.count; i++) {
    const PbAttrDef *attr = &op.attr.items[i];
    def->attr.items[i] = (PbApiAttr){.name = attr->name,
                                     .rename_to = attr->name,
                                     .default_value = attr->default_value,
                                     .description = attr->description};
  }
  TRY_ALLOC(map_put(&map->by_name, op.name, def));
  return OK;
}

static Status *new_map(const TF_Buffer *op_list_buffer, TF_ApiDefMap **map) {
  REQUIRE_GIVEN(op_list_buffer);
  SCOPED(TF_DeleteApiDefMap_scoped) TF_ApiDefMap *made = NEW(TF_ApiDefMap);
  TRY_ALLOC(made);
  PbOpList list = {0};
  TRY(status_prefix(decode_copy(pb_OpList(), buffer_str(op_list_buffer), &made->arena, &list),
                    "Unparseable OpList: "));
  VEC_EACH (op, &list.op) TRY(add_op(made, *op));
  *map = TAKE(made);
  return OK;
}

TF_ApiDefMap *TF_NewApiDefMap(TF_Buffer *op_list_buffer, TF_Status *status) {
  TF_ApiDefMap *map = NULL;
  report(status, new_map(op_list_buffer, &map));
  return map;
}

static void override(Str *text, Str replacement) {
  if (replacement.size) *text = replacement;
}

// Applies `changes` to the item of the same name, in one of an ApiDef's three lists.
#define MERGE_ITEMS(list, ...)                                                                       \
  VEC_EACH (change, &changes->list) {                                                                \
    __auto_type item = def->list.items;                                                              \
    while (item < def->list.items + def->list.count && !str_equal(item->name, change->name)) item++; \
    REQUIRE_OR(FAILED_PRECONDITION, item < def->list.items + def->list.count,                        \
               "'%.*s' is not defined in the base api for %.*s", STR_ARGS(change->name),             \
               STR_ARGS(def->graph_op_name));                                                        \
    override(&item->rename_to, change->rename_to);                                                   \
    override(&item->description, change->description);                                               \
    __VA_ARGS__;                                                                                     \
  }

static Status *merge_order(PbApiDef *def, const PbApiDef *changes) {
  if (!changes->arg_order.count) return OK;
  size_t found = 0;
  VEC_EACH (name, &def->arg_order) {
    bool is_listed = false;
    VEC_EACH (listed, &changes->arg_order) is_listed |= str_equal(*name, *listed);
    found += is_listed;
  }
  REQUIRE_OR(FAILED_PRECONDITION, found == def->arg_order.count && found == changes->arg_order.count,
             "The arg_order of %.*s must be a permutation of its inputs", STR_ARGS(def->graph_op_name));
  memcpy(def->arg_order.items, changes->arg_order.items, found * sizeof(Str));
  return OK;
}

static Status *merge(PbApiDef *def, const PbApiDef *changes, Arena *arena) {
  if (changes->visibility) def->visibility = changes->visibility;
  if (changes->endpoint.count) memcpy(&def->endpoint, &changes->endpoint, sizeof def->endpoint);
  MERGE_ITEMS(in_arg)
  MERGE_ITEMS(out_arg)
  MERGE_ITEMS(attr, item->default_value = change->default_value ? change->default_value : item->default_value)
  TRY(merge_order(def, changes));
  override(&def->summary, changes->summary);
  override(&def->description, changes->description);
  Str before = changes->description_prefix, after = changes->description_suffix;
  const char *description = arena_format(arena, "%.*s%s%.*s%s%.*s", STR_ARGS(before), before.size ? "\n" : "",
                                         STR_ARGS(def->description), after.size ? "\n" : "", STR_ARGS(after));
  TRY_ALLOC(description);
  def->description = str_of(description);
  return OK;
}

static Status *put(TF_ApiDefMap *api_def_map, const char *text, size_t text_len) {
  REQUIRE_GIVEN(api_def_map);
  LOCK(&api_def_map->mutex);
  REQUIRE_OR(FAILED_PRECONDITION, !api_def_map->was_read,
             "TF_ApiDefMapPut cannot be called after TF_ApiDefMapGet has been called.");
  Str source;
  TRY(client_bytes(text, text_len, &source));
  SCOPED(builder_free) StrBuilder wire = {0};
  TRY(pb_from_text(pb_ApiDefs(), source, &wire));
  PbApiDefs defs = {0};
  TRY(decode_copy(pb_ApiDefs(), builder_str(&wire), &api_def_map->arena, &defs));
  VEC_EACH (changes, &defs.op) {
    PbApiDef *def = map_get(&api_def_map->by_name, changes->graph_op_name);
    if (def) TRY(merge(def, changes, &api_def_map->arena));
  }
  return OK;
}

void TF_ApiDefMapPut(TF_ApiDefMap *api_def_map, const char *text, size_t text_len, TF_Status *status) {
  report(status, put(api_def_map, text, text_len));
}

static Status *get(TF_ApiDefMap *api_def_map, const char *name, size_t name_len, TF_Buffer **buffer) {
  REQUIRE_GIVEN(api_def_map);
  LOCK(&api_def_map->mutex);
  api_def_map->was_read = true;
  Str key;
  TRY(client_bytes(name, name_len, &key));
  PbApiDef *def = map_get(&api_def_map->by_name, key);
  if (!def) return OK;
  SCOPED(builder_free) StrBuilder bytes = {0};
  PB_ENCODE(ApiDef, def, &bytes);
  return buffer_export(&bytes, buffer);
}

TF_Buffer *TF_ApiDefMapGet(TF_ApiDefMap *api_def_map, const char *name, size_t name_len, TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, get(api_def_map, name, name_len, &buffer));
  return buffer;
}
