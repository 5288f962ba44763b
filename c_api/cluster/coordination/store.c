// Keys are paths: repeated and outer slashes do not count, and deleting a key deletes all below it.
#include <stdlib.h>

#include "base/number.h"
#include "cluster/coordination/coordination.h"

typedef struct Item {
  Str key, value;
} Item;

void store_free(Store *store) {
  MAP_EACH (entry, &store->items) mem_free(entry->value);
  map_free(&store->items);
}

static Status *normalise(Arena *arena, Str *key) {
  char *text = arena_alloc(arena, key->size + 1, 1);
  size_t size = 0;
  TRY_ALLOC(text);
  for (size_t i = 0; i < key->size; i++)
    if (key->data[i] != '/' || (size && text[size - 1] != '/')) text[size++] = key->data[i];
  *key = (Str){text, size - (size && text[size - 1] == '/')};
  return OK;
}

static Status *put(Store *store, Str key, Str value) {
  SCOPED(mem_free_scoped) Item *item = mem_alloc(sizeof *item + key.size + value.size);
  TRY_ALLOC(item);
  char *text = (char *)(item + 1);
  *item = (Item){{memcpy(text, key.data, key.size), key.size}, {text + key.size, value.size}};
  if (value.size) memcpy(text + key.size, value.data, value.size);
  Item *replaced = map_get(&store->items, key);
  TRY_ALLOC(map_put(&store->items, item->key, item));
  item = replaced;
  condition_broadcast(&store->changed);
  return OK;
}

static Status *insert(Store *store, Exchange *exchange) {
  READ_REQUEST(KeyValue, request);
  REQUIRE(request.entry, "InsertKeyValue has no entry");
  Str key = request.entry->key;
  TRY(normalise(&exchange->arena, &key));
  REQUIRE_OR(ALREADY_EXISTS, request.allow_overwrite || !map_get(&store->items, key),
             "Config key %.*s already exists.", STR_ARGS(key));
  return put(store, key, request.entry->value);
}

static bool is_below(Str key, Str directory) {
  return !directory.size || (key.size > directory.size && key.data[directory.size] == '/' &&
                             str_equal(str_slice(key, 0, directory.size), directory));
}

static bool free_if_deleted(void *value, const void *key) {
  Item *item = value;
  bool is_deleted = str_equal(item->key, *(const Str *)key) || is_below(item->key, *(const Str *)key);
  if (is_deleted) mem_free(item);
  return is_deleted;
}

static PbStringEntry entry_of(Str key, Str value) {
  return (PbStringEntry){.key = key, .has_key = true, .value = value, .has_value = true};
}

static int compare_entries(const void *a, const void *b) {
  return str_compare(((const PbStringEntry *)a)->key, ((const PbStringEntry *)b)->key);
}

static Status *list(Store *store, Str asked, Str directory, Exchange *exchange) {
  PbKeyValueDirectory reply = {.key = asked};
  MAP_EACH (entry, &store->items) {
    if (!is_below(entry->key, directory)) continue;
    PbStringEntry *added = PB_ADD(&reply.entries, &exchange->arena);
    TRY_ALLOC(added);
    *added = entry_of(entry->key, ((Item *)entry->value)->value);
  }
  if (reply.entries.count)
    qsort(reply.entries.items, reply.entries.count, sizeof(PbStringEntry), compare_entries);
  return REPLY(KeyValueDirectory, &reply);
}

static Status *increment(Store *store, Str key, int64_t step, Arena *arena) {
  const Item *item = map_get(&store->items, key);
  Str digits = item ? item->value : str_of("0");
  bool is_negative = str_consume(&digits, "-");
  uint64_t size;
  REQUIRE_OR(FAILED_PRECONDITION, parse_digits(digits, 10, &size), "The value of %.*s is no integer",
             STR_ARGS(key));
  const char *sum = arena_format(arena, "%jd", (int64_t)(is_negative ? -size : size) + step);
  TRY_ALLOC(sum);
  return put(store, key, str_of(sum));
}

typedef struct Wanted {
  const Store *store;
  Str key;
} Wanted;

static bool is_there(void *context) {
  return map_get(&((Wanted *)context)->store->items, ((Wanted *)context)->key);
}

Status *store_serve(Store *store, const char *verb, Exchange *exchange) {
  LOCK(&store->mutex);
  if (text_equal(verb, "Insert")) return insert(store, exchange);
  READ_REQUEST(KeyRequest, request);
  Str key = request.key;
  TRY(normalise(&exchange->arena, &key));
  if (text_equal(verb, "Delete")) {
    map_remove_if(&store->items, free_if_deleted, &key);
    return OK;
  }
  if (text_equal(verb, "List")) return list(store, request.key, key, exchange);
  if (text_equal(verb, "Increment")) TRY(increment(store, key, request.number, &exchange->arena));
  if (text_equal(verb, "Get"))
    TRY(stop_wait(exchange->stop, &store->mutex, &store->changed, is_there, &(Wanted){store, key}));
  const Item *item = map_get(&store->items, key);
  REQUIRE_OR(NOT_FOUND, item, "Config key %.*s not found.", STR_ARGS(key));
  PbStringEntry entry = entry_of(request.key, item->value);
  return REPLY(KeyValue, &(PbKeyValue){.entry = &entry});
}
