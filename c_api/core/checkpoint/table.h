// The sorted table, in LevelDB's file format, that is a checkpoint's index.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "base/str.h"
#include "base/vec.h"

typedef struct TableRow {
  Str key, value;
} TableRow;
typedef VEC(TableRow) TableRows;

// Appends the rows, in order of key. They point into the file or the arena, and a NUL follows each key.
// Any damage is DATA_LOSS.
MUST_USE Status *table_decode(Str file, Arena *arena, TableRows *rows);
// The rows must be in order of key, and `file` empty.
MUST_USE Status *table_encode(const TableRows *rows, StrBuilder *file);
