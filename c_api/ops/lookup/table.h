// Hash tables from integers or strings to rows of values.
#pragma once

#include "core/device/device.h"

// Fixed when the table is made.
typedef struct TableKind {
  DType key_dtype, value_dtype;
  Shape value_shape;
  bool is_mutable;
  bool is_dense;  // It is exported and imported as an array of buckets: see ops/lookup/buckets.h.
} TableKind;

typedef struct Table {
  Resource resource;
  TableKind kind;
  Tensor empty_key, deleted_key;  // Of a dense table, whose buckets they mark.
  Mutex mutex;  // Guards the rest. One that is not mutable needs none once it is initialized.
  atomic_bool is_initialized;
  struct Entries {
    int64_t count;
    Tensor keys, values;     // The first `count` rows are in use. Integer keys are held as int64.
    struct HashSlot *slots;  // Twice as many as there are rows, which is a power of two.
  } entries;
} Table;

extern const ObjectType table_type;

// In all of these, the tensors have the table's types, and there is one row of values for each key.

// `defaults` is one row for all keys, or one for each.
MUST_USE Status *table_find(Table *table, const Tensor *keys, const Tensor *defaults, Tensor *values,
                            int threads);
MUST_USE Status *table_insert(Table *table, const Tensor *keys, const Tensor *values);
void table_remove(Table *table, const Tensor *keys);
// Replaces all entries, or on failure none. A table that is not mutable takes only its first contents.
MUST_USE Status *table_import(Table *table, const Tensor *keys, const Tensor *values);
MUST_USE Status *table_export(Table *table, Tensor *keys, Tensor *values);
int64_t table_size(Table *table);
