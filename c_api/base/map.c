// A hash table with linear probing.
#include "base/map.h"

#include "base/memory.h"

static MapEntry *find_slot(const Map *map, Str key, uint64_t hash) {
  for (size_t at = hash;; at++) {
    MapEntry *slot = &map->slots[at & (map->capacity - 1)];
    if (!slot->value || (slot->hash == hash && str_equal(slot->key, key))) return slot;
  }
}

void *map_get(const Map *map, Str key) {
  return map->count ? find_slot(map, key, str_hash(key))->value : NULL;
}

bool map_reserve(Map *map, size_t total) {
  if (total <= map->capacity / 4 * 3) return true;
  if (total > SIZE_MAX / 8) return false;
  Map larger = {.count = map->count, .capacity = 8};
  while (total > larger.capacity / 4 * 3) larger.capacity *= 2;
  larger.slots = NEW_ARRAY(MapEntry, larger.capacity);
  if (!larger.slots) return false;
  MAP_EACH (entry, map) *find_slot(&larger, entry->key, entry->hash) = *entry;
  mem_free(map->slots);
  *map = larger;
  return true;
}

bool map_put(Map *map, Str key, void *value) {
  if (!map_reserve(map, map->count + 1)) return false;
  uint64_t hash = str_hash(key);
  MapEntry *slot = find_slot(map, key, hash);
  if (!slot->value) map->count++;
  *slot = (MapEntry){key, hash, value};
  return true;
}

static void remove_slot(Map *map, size_t hole) {
  size_t mask = map->capacity - 1;
  // Pull back each later entry that the hole would cut off from its home slot.
  for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
    if (((at - map->slots[at].hash) & mask) < ((at - hole) & mask)) continue;
    map->slots[hole] = map->slots[at];
    hole = at;
  }
  map->slots[hole].value = NULL;
  map->count--;
}

void *map_remove(Map *map, Str key) {
  if (!map->count) return NULL;
  MapEntry *slot = find_slot(map, key, str_hash(key));
  void *value = slot->value;
  if (value) remove_slot(map, (size_t)(slot - map->slots));
  return value;
}

void map_remove_if(Map *map, bool (*remove)(void *value, const void *context), const void *context) {
  // A removal moves later entries back, so its slot is looked at again.
  for (size_t i = 0; i < map->capacity; i++)
    while (map->slots[i].value && remove(map->slots[i].value, context)) remove_slot(map, i);
}

void map_free(Map *map) {
  mem_free(map->slots);
  *map = (Map){0};
}
