// Loading the text module, and compiling each pattern once.
#include "ops/string/pattern.h"

static void pattern_destroy(Object *object) {
  Pattern *pattern = (Pattern *)object;
  if (pattern->regex) pattern->module->free_regex(pattern->regex);
  builder_free(&pattern->source);
}

static const ObjectType pattern_type = {"Pattern", sizeof(Pattern), pattern_destroy};

static Status *compile(Str source, Pattern *pattern) {
  TRY(text_module_load(&pattern->module));
  REQUIRE_OR(FAILED_PRECONDITION, !text_module_binds_to_stock(),
             "Regular expressions cannot work in a process that replaces malloc and loaded TensorFlow before "
             "its first use of them. Use one first, or run without the other allocator");
  builder_add(&pattern->source, source);
  TRY_ALLOC(!pattern->source.failed);
  return status_prefix(pattern->module->compile(source, &pattern->regex),
                       "Invalid pattern: %.*s, error: ", STR_ARGS(source));
}

Status *pattern_find(PatternCache *cache, int use, Str source, Pattern **pattern) {
  LOCK(&cache->mutex);
  Pattern **cached = &cache->patterns[use];
  if (!*cached || !str_equal(builder_str(&(*cached)->source), source)) {
    SCOPED(object_release_scoped) Pattern *made = object_new(&pattern_type);
    TRY_ALLOC(made);
    TRY(compile(source, made));
    SWAP(*cached, made);
  }
  *pattern = object_share(*cached);
  return OK;
}

void pattern_cache_free(void *cache) {
  Pattern **patterns = ((PatternCache *)cache)->patterns;
  for (size_t i = 0; i < COUNT_OF(((PatternCache *)cache)->patterns); i++) object_release(patterns[i]);
}
