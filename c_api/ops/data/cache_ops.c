// Datasets that keep the elements of their first whole pass: in memory, or in a checkpoint as TensorFlow
// does.
#include "core/checkpoint/checkpoint.h"
#include "ops/data/dataset.h"

typedef struct Cache {
  Object object;
  char *prefix;  // Of the checkpoint; or NULL.
  Mutex mutex;
  atomic_bool is_complete;
  Backlog elements;  // They never change once they are complete.
} Cache;

static void cache_destroy(Object *object) {
  mem_free(((Cache *)object)->prefix);
  backlog_free(&((Cache *)object)->elements);
}

static const ObjectType cache_type = {"cache", sizeof(Cache), cache_destroy};

static Status *init_cache(OpContext *ctx, Dataset *dataset) {
  TRY(require_rank(ctx, 1, 0));
  Str prefix = tensor_str(IN(1), 0);
  REQUIRE(!memchr(prefix.data, 0, prefix.size), "A path must not hold a NUL");
  Cache *cache = object_new(&cache_type);
  TRY_ALLOC(dataset->shared = (Object *)cache);
  if (prefix.size) TRY_ALLOC(cache->prefix = mem_text(prefix.data, prefix.size));
  return OK;
}

typedef struct CacheCursor {
  DataCursor cursor;  // Its position is the next element that it reads.
  bool reads_memory, reads_file, has_published;
  Checkpoint file;
  Backlog recorded;
} CacheCursor;

static Status *open_cache(OpContext *ctx, DataCursor *cursor) {
  CacheCursor *self = (CacheCursor *)cursor;
  const Cache *cache = (const Cache *)cursor->dataset->shared;
  self->reads_memory = cache->is_complete;
  if (!cache->prefix) return OK;
  SCOPED(arena_free) Arena arena = {0};
  const char *index = index_path(&arena, cache->prefix);
  TRY_ALLOC(index);
  self->reads_file = file_exists(index);
  return self->reads_file ? checkpoint_open(&self->file, cache->prefix) : OK;
}

static void close_cache(DataCursor *cursor) {
  checkpoint_close(&((CacheCursor *)cursor)->file);
  backlog_free(&((CacheCursor *)cursor)->recorded);
}

static Status *component_key(Arena *arena, int64_t element, int component, int width, TensorKey *key) {
  int digits = 1;
  for (int last = width - 1; last >= 10; last /= 10) digits++;
  const char *name = arena_format(arena, "%7jd_%*d", element, digits, component);
  TRY_ALLOC(name);
  *key = (TensorKey){.name = str_of(name)};
  return OK;
}

static Status *read_element(CacheCursor *self, Elements *element) {
  int width = attr_list(&self->cursor.dataset->attrs, "output_types", ATTR_TYPE)->count;
  SCOPED(arena_free) Arena arena = {0};
  TensorKey *keys = ARENA_NEW(&arena, TensorKey, width);
  TRY_ALLOC(keys);
  for (int i = 0; i < width; i++) TRY(component_key(&arena, self->cursor.position, i, width, &keys[i]));
  SCOPED(status_free_scoped) Status *absent = checkpoint_describe(&self->file, keys->name, &(Tensor){0});
  if (absent) return absent->code == NOT_FOUND ? OK : TAKE(absent);
  self->cursor.position++;
  TRY(elements_resize(element, width));
  return checkpoint_read(&self->file, keys, element->items, width, 1);
}

static Status *write_elements(const char *prefix, const Backlog *elements) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(vec_free) VEC(TensorKey) keys = {0};
  SCOPED(vec_free) VEC(const Tensor *) tensors = {0};
  for (int64_t i = 0; i < backlog_size(elements); i++) {
    const Elements *element = backlog_at(elements, i);
    for (size_t c = 0; c < element->count; c++) {
      TRY_ALLOC(VEC_PUSH(&keys, (TensorKey){0}) && VEC_PUSH(&tensors, &element->items[c]));
      TRY(component_key(&arena, i, (int)c, (int)element->count, &VEC_LAST(&keys)));
    }
  }
  REQUIRE(keys.count <= INT32_MAX, "A cache holds fewer than 2^31 tensors");
  return checkpoint_write(prefix, keys.items, tensors.items, (int)keys.count);
}

// The first cursor to finish fills the cache.
static Status *publish(CacheCursor *self, Cache *cache) {
  SCOPED(backlog_free) Backlog recorded = {0};
  SWAP(recorded, self->recorded);
  self->has_published = true;
  if (cache->prefix) return write_elements(cache->prefix, &recorded);
  LOCK(&cache->mutex);
  if (!cache->is_complete) SWAP(cache->elements, recorded);
  cache->is_complete = true;
  return OK;
}

static Status *next_cached(OpContext *ctx, DataCursor *cursor, Elements *element) {
  CacheCursor *self = (CacheCursor *)cursor;
  Cache *cache = (Cache *)cursor->dataset->shared;
  if (self->reads_file) return read_element(self, element);
  if (self->reads_memory) {
    if (cursor->position == backlog_size(&cache->elements)) return OK;
    return elements_push_all(element, backlog_at(&cache->elements, cursor->position++));
  }
  if (self->has_published) return OK;
  TRY(cursor_next(ctx, cursor->input, element));
  if (!element->count) return publish(self, cache);
  SCOPED(elements_free) Elements copy = {0};
  TRY(elements_push_all(&copy, element));
  TRY(backlog_push(&self->recorded, &copy));
  // A reader who knows the length may never ask for the end.
  return backlog_size(&self->recorded) == cursor->dataset->cardinality ? publish(self, cache) : OK;
}

static const DatasetKind cache_kind = {init_cache,         next_cached,
                                       .has_input = true,  .cursor_size = sizeof(CacheCursor),
                                       .open = open_cache, .close = close_cache};

OP_FAMILY(cache_ops, DATASET_ROW("CacheDataset", cache_kind), DATASET_ROW("CacheDatasetV2", cache_kind));
