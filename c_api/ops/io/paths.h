// Paths that ops are given as strings.
#pragma once

#include "base/file.h"
#include "core/op/kernel.h"

// A copy with a NUL added, in scratch memory.
static inline MUST_USE Status *op_path(OpContext *ctx, Str text, const char **path) {
  REQUIRE(!text.size || !memchr(text.data, 0, text.size), "A path must not hold a NUL");
  char *copy = SCRATCH(char, (int64_t)text.size + 1);
  TRY_ALLOC(copy);
  if (text.size) memcpy(copy, text.data, text.size);
  copy[text.size] = '\0';
  *path = copy;
  return OK;
}
