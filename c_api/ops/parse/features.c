#include "ops/parse/features.h"

#include "proto/wire.h"

// The keys, of which each leads to the first of its kind.
typedef struct Wanted {
  Map by_key;
  const Str *keys;
  int64_t examples;
} Wanted;

static bool find_in_entry(const Wanted *wanted, Str entry, Str *found) {
  Str key = {"", 0}, value = {"", 0};
  for (WireField field; wire_next(&entry, &field);)
    if (field.type == WIRE_BYTES && field.number <= VALUE_FIELD)
      *(field.number == KEY_FIELD ? &key : &value) = field.bytes;
  const Str *match = map_get(&wanted->by_key, key);
  if (match) found[(match - wanted->keys) * wanted->examples] = value;
  return !entry.size;
}

// A later entry replaces an earlier one, so messages that are laid end to end read as their merger.
static bool find_in_example(const Wanted *wanted, Str example, uint32_t number, Str *found) {
  for (WireField map; wire_next(&example, &map);) {
    if (map.number != number || map.type != WIRE_BYTES) continue;
    for (WireField entry; wire_next(&map.bytes, &entry);)
      if (entry.number != ITEM_FIELD || entry.type != WIRE_BYTES ||
          !find_in_entry(wanted, entry.bytes, found))
        return false;
    if (map.bytes.size) return false;
  }
  return !example.size;
}

static void wanted_free(Wanted *wanted) { map_free(&wanted->by_key); }

Status *find_features(OpContext *ctx, const Tensor *examples, uint32_t number, const Str *keys, int count,
                      Str **found) {
  int64_t rows = tensor_count(examples);
  SCOPED(wanted_free) Wanted wanted = {.keys = keys, .examples = rows};
  TRY_ALLOC(*found = SCRATCH(Str, dim_multiply(rows, count)));
  memset(*found, 0, (size_t)(rows * count) * sizeof(Str));
  for (int i = count - 1; i >= 0; i--) TRY_ALLOC(map_put(&wanted.by_key, keys[i], (void *)&keys[i]));
  for (int64_t row = 0; row < rows; row++)
    REQUIRE(find_in_example(&wanted, tensor_str(examples, row), number, *found + row),
            "Could not parse example input %jd: it is not an encoded Example", row);
  for (int i = 0; i < count; i++) {
    const Str *first = map_get(&wanted.by_key, keys[i]);
    if (first != &keys[i])
      memcpy(*found + i * rows, *found + (first - keys) * rows, (size_t)rows * sizeof(Str));
  }
  return OK;
}

#define WELL_FORMED(condition) REQUIRE(condition, "Can't parse serialized Example.")

// A field holds one string, or one number, or many packed.
static Status *read_field(WireField field, DType dtype, void *into, int64_t *count) {
  bool is_packed = field.type == WIRE_BYTES;
  if (dtype == DT_STRING) {
    WELL_FORMED(is_packed);
    if (into) TRY(tstring_set((TString *)into + *count, field.bytes));
    ++*count;
  } else if (dtype == DT_FLOAT) {
    Str bytes = is_packed ? field.bytes : (Str){(const char *)&field.bits, sizeof(float)};
    WELL_FORMED((is_packed || field.type == WIRE_FIXED32) && bytes.size % sizeof(float) == 0);
    if (into) memcpy((float *)into + *count, bytes.data, bytes.size);
    *count += (int64_t)(bytes.size / sizeof(float));
  } else {
    WELL_FORMED(is_packed || field.type == WIRE_VARINT);
    for (bool more = !is_packed || field.bytes.size; more; more = is_packed && field.bytes.size, ++*count) {
      WELL_FORMED(!is_packed || wire_read_varint(&field.bytes, &field.bits));
      if (into) ((uint64_t *)into)[*count] = field.bits;
    }
  }
  return OK;
}

Status *read_feature(Str feature, DType dtype, void *into, int64_t *count) {
  static const DType dtypes[] = {
      [BYTES_LIST_FIELD] = DT_STRING, [FLOAT_LIST_FIELD] = DT_FLOAT, [INT64_LIST_FIELD] = DT_INT64};
  *count = 0;
  if (!feature_is_set(feature)) return OK;
  WireField list;
  WELL_FORMED(wire_next(&feature, &list) && list.type == WIRE_BYTES && list.number < COUNT_OF(dtypes));
  REQUIRE(dtypes[list.number] == dtype, "Data types don't match. Data type: %s but expected type: %s",
          dtype_name(dtypes[list.number]), dtype_name(dtype));
  for (WireField field; wire_next(&list.bytes, &field);) {
    WELL_FORMED(field.number == ITEM_FIELD);
    TRY(read_field(field, dtype, into, count));
  }
  WELL_FORMED(!list.bytes.size);
  return OK;
}
