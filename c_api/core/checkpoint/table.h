// The sorted table, in LevelDB's file format, that is a checkpoint's index, or all of one of version 1.
#pragma once

#include "base/arena.h"
#include "base/file.h"

typedef struct TableRow {
  Str key, value;
} TableRow;
typedef VEC(TableRow) TableRows;

// Appends the rows, in order of key. They point into the file or the arena, and a NUL follows each key.
// Any damage is DATA_LOSS.
MUST_USE Status *table_decode(Str file, Arena *arena, TableRows *rows);
// The rows must be in order of key, and `file` empty.
MUST_USE Status *table_encode(const TableRows *rows, StrBuilder *file);

// A table that is read a block at a time. All zeros can be closed.
typedef struct TableFile {
  File *file;
  uint64_t size;
  TableRows blocks;  // Where each lies, under a key that is not before its last.
  Arena arena;
} TableFile;

// Close it even after a failure.
MUST_USE Status *table_file_open(TableFile *table, const char *path);
void table_file_close(TableFile *table);
// The value is in the arena. A key that is absent is DATA_LOSS.
MUST_USE Status *table_file_find(const TableFile *table, Str key, Arena *arena, Str *value);
