// The regular expressions that the text module has compiled.
#pragma once

#include "core/op/kernel.h"
#include "ops/modules.h"

typedef struct Pattern {
  Object object;
  const TextModule *module;
  Regex *regex;
  StrBuilder source;
} Pattern;

// A kernel's state: the last pattern that it compiled for each of its uses.
typedef struct PatternCache {
  Mutex mutex;
  Pattern *patterns[2];
} PatternCache;

// Gives a new reference.
MUST_USE Status *pattern_find(PatternCache *cache, int use, Str source, Pattern **pattern);
void pattern_cache_free(void *cache);

#define CACHES_PATTERNS .state_size = sizeof(PatternCache), .destroy = pattern_cache_free
