// Collects the entries of an index, and sorts them into its rows.
#include "core/checkpoint/entries.h"

#include <stdlib.h>

Status *entries_add(Entries *entries, Str key, const PbBundleEntryProto *entry) {
  Arena *arena = &entries->arena;
  PbBundleEntryProto *known = map_get(&entries->by_key, key);
  if (!known) {
    key.data = arena_text(arena, key.data, key.size);
    known = arena_copy(arena, entry, sizeof *entry);
    TRY_ALLOC(key.data && known && map_put(&entries->by_key, key, known));
    return OK;
  }
  REQUIRE(known->slices.count && entry->slices.count, "Adding duplicate key: %.*s", STR_ARGS(key));
  Shape first, second;
  TRY(shape_from_proto(known->shape, &first));
  TRY(shape_from_proto(entry->shape, &second));
  REQUIRE(known->dtype == entry->dtype && shape_equal(&first, &second),
          "The slices of %.*s differ in type or whole shape", STR_ARGS(key));
  PbTensorSliceProto *added = PB_EXTEND(&known->slices, entry->slices.count, arena);
  TRY_ALLOC(added);
  memcpy(added, entry->slices.items, entry->slices.count * sizeof *added);
  return OK;
}

Status *entries_to_rows(const Entries *entries, const PbBundleHeaderProto *header, Arena *arena,
                        TableRows *rows) {
  TRY_ALLOC(VEC_PUSH(rows, (TableRow){{"", 0}}));
  TRY(pb_encode_in(pb_BundleHeaderProto(), header, arena, &rows->items[0].value));
  MAP_EACH (entry, &entries->by_key) {
    Str key = {arena_text(arena, entry->key.data, entry->key.size), entry->key.size};
    TRY_ALLOC(key.data && VEC_PUSH(rows, (TableRow){key}));
    TRY(pb_encode_in(pb_BundleEntryProto(), entry->value, arena, &VEC_LAST(rows).value));
  }
  qsort(rows->items, rows->count, sizeof *rows->items, str_order);
  return OK;
}

void entries_free(Entries *entries) {
  map_free(&entries->by_key);
  arena_free(&entries->arena);
}
