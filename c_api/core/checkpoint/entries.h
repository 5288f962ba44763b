// The entries of a checkpoint's index, while they are collected.
#pragma once

#include "base/map.h"
#include "core/checkpoint/slice.h"
#include "core/checkpoint/table.h"

// All zeros is empty.
typedef struct Entries {
  Map by_key;   // Of PbBundleEntryProto.
  Arena arena;  // For what they point to, too.
} Entries;

// A tensor that is stored in slices may be added again, with more of them.
MUST_USE Status *entries_add(Entries *entries, Str key, const PbBundleEntryProto *entry);
// Fills `rows` with the header and then the entries, in order of key, and all in the arena.
MUST_USE Status *entries_to_rows(const Entries *entries, const PbBundleHeaderProto *header, Arena *arena,
                                 TableRows *rows);
void entries_free(Entries *entries);
