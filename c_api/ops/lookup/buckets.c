#include "ops/lookup/buckets.h"

#include "ops/string/hashes.h"

enum { FEWEST_BUCKETS = 4 };

static bool is_key(const Tensor *keys, int64_t index, const Tensor *mark) {
  return keys->dtype == DT_STRING ? str_equal(tensor_str(keys, index), tensor_str(mark, 0))
                                  : tensor_int(keys, index) == tensor_int(mark, 0);
}

static bool is_mark(const Table *table, const Tensor *keys, int64_t index) {
  return is_key(keys, index, &table->empty_key) || is_key(keys, index, &table->deleted_key);
}

Status *buckets_set_marks(Table *table, const Tensor *empty_key, const Tensor *deleted_key) {
  REQUIRE(shape_equal(&empty_key->shape, &deleted_key->shape), "Empty and deleted keys must have same shape");
  REQUIRE_OR(UNIMPLEMENTED, tensor_rank(empty_key) == 0, "The keys of a dense table must be scalars");
  REQUIRE(!is_key(empty_key, 0, deleted_key), "Empty and deleted keys cannot be equal");
  LOCK(&table->mutex);
  if (!table->empty_key.buffer) TRY(tensor_keep(&table->empty_key, empty_key));
  return table->deleted_key.buffer ? OK : tensor_keep(&table->deleted_key, deleted_key);
}

Status *buckets_check_keys(const Table *table, const Tensor *keys) {
  for (int64_t i = 0, count = tensor_count(keys); i < count; i++)
    REQUIRE(!is_mark(table, keys, i), "Using the empty_key or the deleted_key as a table key is not allowed");
  return OK;
}

static Status *copy_entry(Tensor *keys, Tensor *values, int64_t row, const Tensor *from_keys,
                          const Tensor *from_values, int64_t from_row) {
  int64_t width = tensor_dim(values, 1);
  TRY(copy_elements(keys->dtype, tensor_at(keys, row), tensor_at(from_keys, from_row), 1));
  return copy_elements(values->dtype, tensor_at(values, row * width),
                       tensor_at(from_values, from_row * width), width);
}

Status *buckets_import(Table *table, const Tensor *keys, const Tensor *values) {
  int64_t buckets = tensor_count(keys), width = shape_count(&table->kind.value_shape), count = 0;
  REQUIRE(tensor_count(values) == dim_multiply(buckets, width),
          "Expected %jd values for each of %jd buckets, got shape %s", width, buckets,
          SHAPE_TEXT(&values->shape));
  for (int64_t i = 0; i < buckets; i++) count += !is_mark(table, keys, i);
  SCOPED(tensor_release) Tensor used_keys = {0};
  SCOPED(tensor_release) Tensor used_values = {0};
  TRY(tensor_alloc(&used_keys, keys->dtype, &SHAPE(count)));
  TRY(tensor_alloc(&used_values, values->dtype, &SHAPE(count, width)));
  for (int64_t i = 0, row = 0; i < buckets; i++)
    if (!is_mark(table, keys, i)) TRY(copy_entry(&used_keys, &used_values, row++, keys, values, i));
  return table_import(table, &used_keys, &used_values);
}

// Each key goes where TensorFlow's search will find it: from its hash on, in steps of 1, 2, 3, ...
Status *buckets_export(Table *table, Tensor *keys, Tensor *values) {
  SCOPED(tensor_release) Tensor used_keys = {0};
  SCOPED(tensor_release) Tensor used_values = {0};
  TRY(table_export(table, &used_keys, &used_values));
  int64_t count = tensor_count(&used_keys), buckets = FEWEST_BUCKETS;
  while (buckets < 2 * count) buckets *= 2;
  TRY(tensor_alloc(keys, used_keys.dtype, &SHAPE(buckets, 1)));
  TRY(tensor_zeros(values, used_values.dtype, &SHAPE(buckets, shape_count(&table->kind.value_shape))));
  for (int64_t i = 0; i < buckets; i++)
    TRY(copy_elements(keys->dtype, tensor_at(keys, i), table->empty_key.data, 1));
  for (int64_t i = 0; i < count; i++) {
    int64_t at = keys->dtype == DT_STRING ? (int64_t)murmur_hash(tensor_str(&used_keys, i))
                                          : tensor_int(&used_keys, i);
    for (int64_t step = 1; !is_key(keys, at & (buckets - 1), &table->empty_key); step++) at += step;
    TRY(copy_entry(keys, values, at & (buckets - 1), &used_keys, &used_values, i));
  }
  return OK;
}
