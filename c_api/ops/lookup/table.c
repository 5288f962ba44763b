#include "ops/lookup/table.h"

#include "base/memory.h"
#include "base/pool.h"

enum { FEWEST_ROWS = 8, MOST_ROWS = 1 << 30, CYCLES_PER_KEY = 40, BATCH = 32 };

typedef struct Entries Entries;

typedef struct HashSlot {
  uint32_t hash, row;  // Rows count from one, so that all zeros is free.
} HashSlot;

typedef struct Key {
  int64_t number;
  Str text;
  uint32_t hash;
} Key;

static void entries_free(Entries *entries) {
  tensor_release(&entries->keys);
  tensor_release(&entries->values);
  mem_free(entries->slots);
}

static void destroy_table(Object *object) {
  entries_free(&((Table *)object)->entries);
  tensor_release(&((Table *)object)->empty_key);
  tensor_release(&((Table *)object)->deleted_key);
  resource_destroy(object);
}

const ObjectType table_type = {"lookup table", sizeof(Table), destroy_table};

static inline Key key_at(const Tensor *keys, int64_t index) {
  if (keys->dtype == DT_STRING) {
    Str text = tensor_str(keys, index);
    return (Key){.text = text, .hash = (uint32_t)str_hash(text)};
  }
  int64_t number = keys->dtype == DT_INT64 ? ((int64_t *)keys->data)[index] : ((int32_t *)keys->data)[index];
  uint64_t mixed = (uint64_t)(number ^ number >> 32) * 0x9e3779b97f4a7c15u;
  return (Key){number, .hash = (uint32_t)(mixed >> 32 ^ mixed >> 48)};
}

static inline size_t slot_mask(const Entries *entries) { return 2 * (size_t)entries->keys.shape.dims[0] - 1; }

// The key's slot, or the free one where it belongs.
static inline HashSlot *slot_for(const Entries *entries, Key key) {
  for (size_t mask = slot_mask(entries), at = key.hash & mask;; at = (at + 1) & mask) {
    HashSlot *slot = &entries->slots[at];
    if (!slot->row) return slot;
    if (slot->hash != key.hash) continue;
    if (entries->keys.dtype == DT_STRING ? str_equal(tensor_str(&entries->keys, slot->row - 1), key.text)
                                         : ((int64_t *)entries->keys.data)[slot->row - 1] == key.number)
      return slot;
  }
}

// Moves rows and leaves zeros, which own nothing, in their place.
static void move_rows(Tensor *into, int64_t into_row, Tensor *from, int64_t from_row, int64_t count) {
  int64_t width = tensor_dim(into, 1);
  size_t bytes = (size_t)(count * width) * dtype_size(into->dtype);
  memcpy(tensor_at(into, into_row * width), tensor_at(from, from_row * width), bytes);
  memset(tensor_at(from, from_row * width), 0, bytes);
}

static Status *reserve(const TableKind *kind, Entries *entries, int64_t total) {
  if (entries->slots && total <= entries->keys.shape.dims[0]) return OK;
  REQUIRE_OR(RESOURCE_EXHAUSTED, total <= MOST_ROWS, "A table cannot hold more than %d keys", MOST_ROWS);
  int64_t rows = FEWEST_ROWS;
  while (rows < total) rows *= 2;
  SCOPED(entries_free) Entries grown = {entries->count};
  TRY(tensor_alloc(&grown.keys, kind->key_dtype == DT_STRING ? DT_STRING : DT_INT64, &SHAPE(rows, 1)));
  TRY(tensor_alloc(&grown.values, kind->value_dtype, &SHAPE(rows, shape_count(&kind->value_shape))));
  TRY_ALLOC(grown.slots = NEW_ARRAY(HashSlot, 2 * rows));
  if (entries->count) {
    move_rows(&grown.keys, 0, &entries->keys, 0, entries->count);
    move_rows(&grown.values, 0, &entries->values, 0, entries->count);
  }
  for (int64_t row = 0; row < grown.count; row++) {
    Key key = key_at(&grown.keys, row);
    *slot_for(&grown, key) = (HashSlot){key.hash, (uint32_t)row + 1};
  }
  SWAP(*entries, grown);
  return OK;
}

static Status *require_same_value(const Entries *entries, int64_t row, Key key, const Tensor *values,
                                  int64_t index) {
  bool is_same =
      values->dtype == DT_STRING
          ? str_equal(tensor_str(&entries->values, row), tensor_str(values, index))
          : !memcmp(tensor_at(&entries->values, row), tensor_at(values, index), dtype_size(values->dtype));
  if (is_same) return OK;
  return key.text.data
             ? fail(FAILED_PRECONDITION, "HashTable has different value for same key. Key %.*s",
                    STR_ARGS(key.text))
             : fail(FAILED_PRECONDITION, "HashTable has different value for same key. Key %jd", key.number);
}

static Status *put_all(const TableKind *kind, Entries *entries, const Tensor *keys, const Tensor *values) {
  int64_t count = tensor_count(keys), width = shape_count(&kind->value_shape);
  TRY(reserve(kind, entries, MAX(count, entries->count)));
  for (int64_t i = 0; i < count; i++) {
    Key key = key_at(keys, i);
    HashSlot *slot = slot_for(entries, key);
    if (slot->row && !kind->is_mutable) TRY(require_same_value(entries, slot->row - 1, key, values, i));
    if (!slot->row && entries->count == entries->keys.shape.dims[0]) {
      TRY(reserve(kind, entries, entries->count + 1));
      slot = slot_for(entries, key);
    }
    int64_t row = slot->row ? slot->row - 1 : entries->count;
    TRY(copy_elements(values->dtype, tensor_at(&entries->values, row * width), tensor_at(values, i * width),
                      width));
    if (slot->row) continue;
    TRY(copy_elements(entries->keys.dtype, tensor_at(&entries->keys, row),
                      keys->dtype == DT_STRING ? tensor_at(keys, i) : &key.number, 1));
    *slot = (HashSlot){key.hash, (uint32_t)++entries->count};
  }
  return OK;
}

Status *table_insert(Table *table, const Tensor *keys, const Tensor *values) {
  LOCK(&table->mutex);
  return put_all(&table->kind, &table->entries, keys, values);
}

Status *table_import(Table *table, const Tensor *keys, const Tensor *values) {
  SCOPED(entries_free) Entries entries = {0};
  TRY(put_all(&table->kind, &entries, keys, values));
  LOCK(&table->mutex);
  if (table->is_initialized && !table->kind.is_mutable) {
    REQUIRE_OR(FAILED_PRECONDITION, entries.count == table->entries.count,
               "Table was already initialized with different data.");
    return OK;
  }
  SWAP(table->entries, entries);
  table->is_initialized = true;
  return OK;
}

// Frees a slot, and moves back those after it that a search would no longer reach.
static void free_slot(Entries *entries, size_t hole) {
  HashSlot *slots = entries->slots;
  for (size_t mask = slot_mask(entries), at = (hole + 1) & mask; slots[at].row; at = (at + 1) & mask) {
    if (((at - slots[at].hash) & mask) < ((at - hole) & mask)) continue;
    slots[hole] = slots[at];
    hole = at;
  }
  slots[hole] = (HashSlot){0};
}

// The last row takes the place of the one that goes.
static void drop_row(Tensor *tensor, int64_t row, int64_t last) {
  int64_t width = tensor_dim(tensor, 1);
  for (int64_t i = 0; tensor->dtype == DT_STRING && i < width; i++)
    tstring_clear(tensor_at(tensor, row * width + i));
  if (row != last) move_rows(tensor, row, tensor, last, 1);
}

void table_remove(Table *table, const Tensor *keys) {
  LOCK(&table->mutex);
  Entries *entries = &table->entries;
  for (int64_t i = 0, count = tensor_count(keys); entries->count && i < count; i++) {
    HashSlot *slot = slot_for(entries, key_at(keys, i));
    if (!slot->row) continue;
    uint32_t row = slot->row;
    int64_t last = --entries->count;
    slot_for(entries, key_at(&entries->keys, last))->row = row;
    free_slot(entries, (size_t)(slot - entries->slots));
    drop_row(&entries->keys, row - 1, last);
    drop_row(&entries->values, row - 1, last);
  }
}

typedef struct Search {
  const Entries *entries;
  const Tensor *keys, *defaults;
  Tensor *values;
  int64_t width, default_stride;
  atomic_bool failed;
} Search;

// In stages, so that the keys wait for memory together.
static void find_rows(const Entries *entries, const Tensor *keys, int64_t first, int count, uint32_t *rows) {
  Key batch[BATCH];
  size_t mask = slot_mask(entries);
  for (int i = 0; i < count; i++) {
    batch[i] = key_at(keys, first + i);
    __builtin_prefetch(&entries->slots[batch[i].hash & mask]);
  }
  for (int i = 0; i < count; i++)
    __builtin_prefetch(tensor_at(&entries->keys, MAX(entries->slots[batch[i].hash & mask].row, 1) - 1));
  for (int i = 0; i < count; i++) rows[i] = slot_for(entries, batch[i])->row;
}

static void find_range(void *context, int64_t begin, int64_t end, int worker) {
  Search *search = context;
  const Entries *entries = search->entries;
  int64_t width = search->width;
  bool is_word = width == 1 && dtype_size(search->values->dtype) == sizeof(int64_t);
  uint32_t rows[BATCH] = {0};
  for (int64_t i = begin; i < end; i++) {
    if (entries->count && (i - begin) % BATCH == 0)
      find_rows(entries, search->keys, i, (int)MIN(end - i, BATCH), rows);
    int64_t row = rows[(i - begin) % BATCH];
    const void *from = row ? tensor_at(&entries->values, (row - 1) * width)
                           : tensor_at(search->defaults, i * search->default_stride);
    if (is_word)
      memcpy((int64_t *)search->values->data + i, from, sizeof(int64_t));
    else if (!succeeded(
                 copy_elements(search->values->dtype, tensor_at(search->values, i * width), from, width)))
      search->failed = true;
  }
}

Status *table_find(Table *table, const Tensor *keys, const Tensor *defaults, Tensor *values, int threads) {
  REQUIRE_OR(FAILED_PRECONDITION, table->kind.is_mutable || table->is_initialized, "Table not initialized.");
  SCOPED(mutex_unlock_scoped)
  __attribute__((unused)) Mutex *held = table->kind.is_mutable ? mutex_locked(&table->mutex) : NULL;
  int64_t width = shape_count(&table->kind.value_shape);
  Search search = {.entries = &table->entries,
                   .keys = keys,
                   .defaults = defaults,
                   .values = values,
                   .width = width,
                   .default_stride = tensor_count(defaults) == width ? 0 : width};
  parallel_for(threads, tensor_count(keys), CYCLES_PER_KEY, find_range, &search);
  TRY_ALLOC(!search.failed);
  return OK;
}

Status *table_export(Table *table, Tensor *keys, Tensor *values) {
  REQUIRE_OR(ABORTED, table->kind.is_mutable || table->is_initialized, "HashTable is not initialized.");
  LOCK(&table->mutex);
  const Entries *entries = &table->entries;
  Shape shape = SHAPE(entries->count);
  bool is_text = table->kind.key_dtype == DT_STRING;
  TRY(is_text || !entries->count ? tensor_alloc(keys, table->kind.key_dtype, &shape)
                                 : tensor_from_ints(keys, table->kind.key_dtype, &shape, entries->keys.data));
  TRY(shape_extend(&shape, &table->kind.value_shape, 0));
  TRY(tensor_alloc(values, table->kind.value_dtype, &shape));
  if (!entries->count) return OK;
  if (is_text) TRY(copy_elements(DT_STRING, keys->data, entries->keys.data, entries->count));
  return copy_elements(values->dtype, values->data, entries->values.data, tensor_count(values));
}

int64_t table_size(Table *table) {
  LOCK(&table->mutex);
  return table->entries.count;
}
