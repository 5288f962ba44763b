// Tensor maps: variants that map tensors to tensors, by value.
#include <stdlib.h>

#include "ops/state/elements.h"
#include "ops/state/variant_codecs.h"

// Immutable, so that maps can share it.
typedef struct Entry {
  Object object;
  StrBuilder id;  // The key's type, shape and elements.
  Tensor key, value;
} Entry;

static void entry_destroy(Object *object) {
  Entry *entry = (Entry *)object;
  builder_free(&entry->id);
  tensor_release(&entry->key);
  tensor_release(&entry->value);
}

static const ObjectType entry_type = {"entry", sizeof(Entry), entry_destroy};

typedef struct TensorMap {
  Object object;
  Map entries;
} TensorMap;

static const ObjectType map_type;

static Status *key_id(const Tensor *key, StrBuilder *id) {
  REQUIRE(key->dtype == DT_STRING || dtype_is_plain(key->dtype), "A key cannot be a %s",
          dtype_name(key->dtype));
  builder_format(id, "%d%s", key->dtype, SHAPE_TEXT(&key->shape));
  if (key->dtype != DT_STRING) builder_append(id, key->data, tensor_bytes(key));
  for (int64_t i = 0; key->dtype == DT_STRING && i < tensor_count(key); i++) {
    builder_format(id, "%zu:", tensor_str(key, i).size);
    builder_add(id, tensor_str(key, i));
  }
  TRY_ALLOC(!id->failed);
  return OK;
}

static Status *put_entry(TensorMap *map, Entry *entry) {
  Entry *replaced = map_get(&map->entries, builder_str(&entry->id));
  TRY_ALLOC(map_put(&map->entries, builder_str(&entry->id), entry));
  object_share(entry);
  object_release(replaced);
  return OK;
}

static Status *put(TensorMap *map, const Tensor *key, const Tensor *value) {
  SCOPED(object_release_scoped) Entry *entry = object_new(&entry_type);
  TRY_ALLOC(entry);
  TRY(key_id(key, &entry->id));
  TRY(tensor_keep(&entry->key, key));
  TRY(tensor_keep(&entry->value, value));
  return put_entry(map, entry);
}

static void map_destroy(Object *object) {
  TensorMap *map = (TensorMap *)object;
  MAP_EACH (entry, &map->entries) object_release(entry->value);
  map_free(&map->entries);
}

// An absent key counts as zero.
static Status *map_zeros_like(const Object *object, Object **result) {
  TRY_ALLOC(*result = object_new(&map_type));
  return OK;
}

static Status *map_copy(const TensorMap *map, TensorMap **result) {
  SCOPED(object_release_scoped) TensorMap *copy = object_new(&map_type);
  TRY_ALLOC(copy);
  MAP_EACH (entry, &map->entries) TRY(put_entry(copy, entry->value));
  *result = TAKE(copy);
  return OK;
}

static Status *map_add(const Object *a, const Object *b, Object **result) {
  SCOPED(object_release_scoped) TensorMap *sums = NULL;
  TRY(map_copy((const TensorMap *)a, &sums));
  MAP_EACH (slot, &((const TensorMap *)b)->entries) {
    const Entry *entry = slot->value;
    const Entry *other = map_get(&sums->entries, slot->key);
    SCOPED(tensor_release) Tensor sum = {0};
    TRY(element_add(&entry->value, other ? &other->value : &(Tensor){0}, &sum));
    TRY(put(sums, &entry->key, &sum));
  }
  *result = &TAKE(sums)->object;
  return OK;
}

static const ObjectType map_type = {.name = "tensor map",
                                    .size = sizeof(TensorMap),
                                    .destroy = map_destroy,
                                    .zeros_like = map_zeros_like,
                                    .add = map_add};

// Keys and values take turns.
static Status *encode_map(const Object *object, VariantParts *parts) {
  MAP_EACH (slot, &((const TensorMap *)object)->entries) {
    const Entry *entry = slot->value;
    TRY(variant_parts_add(parts, &entry->key));
    TRY(variant_parts_add(parts, &entry->value));
  }
  return OK;
}

static Status *decode_map(const VariantParts *parts, Object *object) {
  REQUIRE(parts->tensors.count % 2 == 0, "A key has no value");
  for (size_t i = 0; i < parts->tensors.count; i += 2)
    TRY(put((TensorMap *)object, &parts->tensors.items[i], &parts->tensors.items[i + 1]));
  return OK;
}

const VariantCodec tensor_map_codec = {"tensorflow::TensorMap", &map_type, encode_map, decode_map};

static Status *input_map(const OpContext *ctx, TensorMap **map) {
  TRY(require_rank(ctx, 0, 0));
  return tensor_object(IN(0), &map_type, map);
}

// Gives output 0 the input's map to change: itself if nothing else can see it, or else a copy.
static Status *forward_map(OpContext *ctx, TensorMap **map) {
  TRY(input_map(ctx, map));
  if (op_owns_input(ctx, 0) && ref_is_unique(&(*map)->object.refs)) {
    op_share(ctx, 0, IN(0));
    return OK;
  }
  SCOPED(object_release_scoped) TensorMap *copy = NULL;
  TRY(map_copy(*map, &copy));
  *map = copy;
  return op_output_object(ctx, 0, copy);
}

// Gives NULL if the key, which is input 1, is absent.
static Status *find_entry(const OpContext *ctx, const TensorMap *map, Entry **entry) {
  SCOPED(builder_free) StrBuilder id = {0};
  TRY(key_id(IN(1), &id));
  *entry = map_get(&map->entries, builder_str(&id));
  return OK;
}

static Status *run_empty(OpContext *ctx) {
  SCOPED(object_release_scoped) TensorMap *map = object_new(&map_type);
  TRY_ALLOC(map);
  return op_output_object(ctx, 0, map);
}

static Status *run_insert(OpContext *ctx) {
  TensorMap *map = NULL;
  TRY(forward_map(ctx, &map));
  return put(map, IN(1), IN(2));
}

static Status *run_erase(OpContext *ctx) {
  TensorMap *map = NULL;
  Entry *entry = NULL;
  TRY(forward_map(ctx, &map));
  TRY(find_entry(ctx, map, &entry));
  REQUIRE(entry, "Trying to erase non-existent item.");
  object_release(map_remove(&map->entries, builder_str(&entry->id)));
  return OK;
}

static Status *run_look_up(OpContext *ctx) {
  TensorMap *map = NULL;
  Entry *entry = NULL;
  TRY(input_map(ctx, &map));
  TRY(find_entry(ctx, map, &entry));
  REQUIRE(entry, "Trying to lookup non-existent key.");
  REQUIRE(entry->value.dtype == OUT(0)->dtype, "The key's value is a %s tensor, not a %s one",
          dtype_name(entry->value.dtype), dtype_name(OUT(0)->dtype));
  op_share(ctx, 0, &entry->value);
  return OK;
}

static Status *run_has_key(OpContext *ctx) {
  TensorMap *map = NULL;
  Entry *entry = NULL;
  TRY(input_map(ctx, &map));
  TRY(find_entry(ctx, map, &entry));
  tensor_set_int(OUT(0), 0, entry != NULL);
  return OK;
}

static Status *run_size(OpContext *ctx) {
  TensorMap *map = NULL;
  TRY(input_map(ctx, &map));
  tensor_set_int(OUT(0), 0, (int64_t)map->entries.count);
  return OK;
}

// In the order of their ids, which does not depend on the map's history.
static Status *run_keys(OpContext *ctx) {
  TensorMap *map = NULL;
  TRY(input_map(ctx, &map));
  REQUIRE(map->entries.count, "TensorMapStackKeys cannot be called on empty map.");
  MapEntry *sorted = SCRATCH(MapEntry, (int64_t)map->entries.count);
  TRY_ALLOC(sorted);
  size_t count = 0;
  MAP_EACH (entry, &map->entries) sorted[count++] = *entry;
  qsort(sorted, count, sizeof *sorted, str_order);
  SCOPED(elements_free) Elements keys = {0};
  for (size_t i = 0; i < count; i++) {
    const Tensor *key = &((const Entry *)sorted[i].value)->key;
    REQUIRE(key->dtype == OUT(0)->dtype, "Key does not match requested dtype.");
    TRY(elements_push(&keys, key));
  }
  return elements_stack(ctx, 0, keys.items, count, UNKNOWN_SHAPE);
}

static Status *shape_unknown(OpContext *ctx) { return OK; }

OP_FAMILY(map_ops,  //
          {"EmptyTensorMap", shape_scalars, run_empty, .flags = OP_OWN_OUTPUTS},
          {"TensorMapInsert", shape_scalars, run_insert, .flags = OP_OWN_OUTPUTS},
          {"TensorMapErase", shape_scalars, run_erase, .flags = OP_OWN_OUTPUTS},
          {"TensorMapLookup", shape_unknown, run_look_up, .flags = OP_OWN_OUTPUTS},
          {"TensorMapHasKey", shape_scalars, run_has_key}, {"TensorMapSize", shape_scalars, run_size},
          {"TensorMapStackKeys", shape_unknown, run_keys, .flags = OP_OWN_OUTPUTS});
