// Borrowed byte strings, and a builder for new ones.
#pragma once

#include <string.h>

#include "base/macros.h"

typedef struct Str {
  const char *data;
  size_t size;
} Str;

// printf("%.*s", STR_ARGS(s))
#define STR_ARGS(s) (int)MIN((s).size, (size_t)1 << 20), (s).data ? (s).data : ""

static inline bool text_equal(const char *a, const char *b) { return a[0] == b[0] && strcmp(a, b) == 0; }
static inline Str str_of(const char *text) { return (Str){text, strlen(text)}; }
static inline Str str_slice(Str s, size_t begin, size_t end) { return (Str){s.data + begin, end - begin}; }
static inline bool str_equal(Str a, Str b) {
  return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}
static inline bool str_is(Str s, const char *text) { return str_equal(s, str_of(text)); }

int str_compare(Str a, Str b);                // By unsigned bytes.
int str_order(const void *a, const void *b);  // For qsort and bsearch, over anything that starts with a Str.
bool str_starts_with(Str s, const char *prefix);
bool str_ends_with(Str s, const char *suffix);
bool str_consume(Str *s, const char *prefix);  // Drops the prefix if it is there.
// Gives the part of *rest before the first separator (or all of it), and leaves what follows in *rest.
Str str_cut(Str *rest, char separator);
uint64_t str_hash(Str s);  // For hash tables; not stable between releases.

// All zeros is empty. A failed allocation sets `failed` and makes later appends do nothing, so check once,
// at the end: TRY_ALLOC(!builder.failed).
typedef struct StrBuilder {
  char *data;  // Followed by a NUL.
  size_t size, capacity;
  bool failed;
} StrBuilder;

// Grows by `size` bytes for the caller to fill. NULL on failure.
char *builder_extend(StrBuilder *builder, size_t size);
void builder_append(StrBuilder *builder, const void *data, size_t size);
PRINTF_LIKE(2) void builder_format(StrBuilder *builder, const char *format, ...);
void builder_free(StrBuilder *builder);
static inline void builder_add(StrBuilder *builder, Str s) { builder_append(builder, s.data, s.size); }
static inline void builder_add_text(StrBuilder *builder, const char *text) {
  builder_add(builder, str_of(text));
}
static inline void builder_add_char(StrBuilder *builder, char c) { builder_append(builder, &c, 1); }
static inline const char *builder_text(const StrBuilder *builder) {
  return builder->data ? builder->data : "";
}
static inline Str builder_str(const StrBuilder *builder) {
  return (Str){builder_text(builder), builder->size};
}
static inline void builder_truncate(StrBuilder *builder, size_t size) {
  if (builder->data) builder->data[builder->size = size] = '\0';
}
