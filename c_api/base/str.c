// Compares, cuts, hashes and builds byte strings.
#include "base/str.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

int str_compare(Str a, Str b) {
  size_t shared = MIN(a.size, b.size);
  int order = shared ? memcmp(a.data, b.data, shared) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool str_starts_with(Str s, const char *prefix) {
  Str part = str_of(prefix);
  return s.size >= part.size && str_equal((Str){s.data, part.size}, part);
}

bool str_ends_with(Str s, const char *suffix) {
  Str part = str_of(suffix);
  return s.size >= part.size && str_equal(str_slice(s, s.size - part.size, s.size), part);
}

bool str_consume(Str *s, const char *prefix) {
  if (!str_starts_with(*s, prefix)) return false;
  *s = str_slice(*s, strlen(prefix), s->size);
  return true;
}

Str str_cut(Str *rest, char separator) {
  if (!rest->size) return *rest;
  const char *found = memchr(rest->data, separator, rest->size);
  Str head = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
  *rest = str_slice(*rest, head.size + (found != NULL), rest->size);
  return head;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
  __extension__ unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15u;
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t str_hash(Str s) {
  uint64_t hash = s.size + 0x2545f4914f6cdd1du, word;
  size_t at = 0;
  for (; at + sizeof word <= s.size; at += sizeof word) {
    memcpy(&word, s.data + at, sizeof word);
    hash = mix(hash, word);
  }
  for (word = 0; at < s.size; at++) word = word << 8 | (uint8_t)s.data[at];
  return mix(hash, word);
}

char *builder_extend(StrBuilder *builder, size_t size) {
  builder->failed |= size > SIZE_MAX / 4;
  if (builder->failed) return NULL;
  if (builder->size + size >= builder->capacity) {
    size_t capacity = MAX(builder->size + size + 1, MAX(builder->capacity * 2, 64));
    char *data = mem_resize(builder->data, capacity);
    builder->failed = !data;
    if (!data) return NULL;
    builder->data = data;
    builder->capacity = capacity;
  }
  builder->size += size;
  builder->data[builder->size] = '\0';
  return builder->data + builder->size - size;
}

void builder_append(StrBuilder *builder, const void *data, size_t size) {
  char *into = builder_extend(builder, size);
  if (into && size) memcpy(into, data, size);
}

void builder_format(StrBuilder *builder, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char usual[128];  // Most texts fit, and are then formatted only once.
  int length = vsnprintf(usual, sizeof usual, format, arguments);
  va_end(arguments);
  if ((size_t)length < sizeof usual) {
    builder_append(builder, usual, (size_t)length);
    return;
  }
  char *into = builder_extend(builder, (size_t)length);
  if (!into) return;
  va_start(arguments, format);
  vsnprintf(into, (size_t)length + 1, format, arguments);
  va_end(arguments);
}

void builder_free(StrBuilder *builder) {
  mem_free(builder->data);
  *builder = (StrBuilder){0};
}

int str_order(const void *a, const void *b) { return str_compare(*(const Str *)a, *(const Str *)b); }
