// A hash table from byte strings to non-NULL pointers. It borrows its keys. All zeros is empty.
#pragma once

#include "base/str.h"

typedef struct MapEntry {
  Str key;
  uint64_t hash;
  void *value;  // NULL in a free slot.
} MapEntry;

typedef struct Map {
  MapEntry *slots;
  size_t count, capacity;
} Map;

void *map_get(const Map *map, Str key);
// Adds or replaces the entry, key included. False without memory.
MUST_USE bool map_put(Map *map, Str key, void *value);
// After this, the map can hold `total` entries without failing.
MUST_USE bool map_reserve(Map *map, size_t total);
void *map_remove(Map *map, Str key);  // Returns the value that was there.
void map_free(Map *map);              // Leaves it empty.

// In no particular order. The loop's body must not change the map.
#define MAP_EACH(entry, map)                                                                     \
  for (MapEntry *entry = (map)->slots; entry && entry < (map)->slots + (map)->capacity; entry++) \
    if (entry->value)

// Removes each entry for which `remove` gives true. That call may free the entry's key and value.
void map_remove_if(Map *map, bool (*remove)(void *value, const void *context), const void *context);
