// Dense tables. They are held like any other, but checkpoints store TensorFlow's own array of buckets, in
// which two keys that the table may not hold mark the free ones.
#pragma once

#include "ops/lookup/table.h"

// Only the first call has an effect.
MUST_USE Status *buckets_set_marks(Table *table, const Tensor *empty_key, const Tensor *deleted_key);
MUST_USE Status *buckets_check_keys(const Table *table, const Tensor *keys);
// The keys have shape [buckets, 1], and the values [buckets, width].
MUST_USE Status *buckets_import(Table *table, const Tensor *keys, const Tensor *values);
MUST_USE Status *buckets_export(Table *table, Tensor *keys, Tensor *values);
