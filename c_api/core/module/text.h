// The text module: regular expressions by PCRE2, and Unicode's cases by utf8proc.
#pragma once

#include "core/module/module.h"

enum { MAX_GROUPS = 10 };  // The whole match, and the nine groups that a rewrite can name.

typedef struct Regex Regex;      // Threads may share one.
typedef struct Matcher Matcher;  // For one thread.

typedef struct TextModule {
  ModuleHeader header;
  // The pattern has RE2's syntax. With `whole`, it matches only all of a text.
  Status *(*compile)(Str pattern, bool whole, Regex **regex, int *num_groups);
  void (*free_regex)(Regex *regex);
  Matcher *(*new_matcher)(const Regex *regex);  // NULL without memory.
  void (*free_matcher)(Matcher *matcher);
  // The first match at or after `from`, as `count` groups within the text. The data of one that took no part
  // is NULL, and so is that of the first if nothing matches. Too much backtracking is RESOURCE_EXHAUSTED.
  Status *(*find)(Matcher *matcher, Str text, size_t from, Str *groups, int count);
  // Appends valid UTF-8 in the other case, by the full mappings that hold in every language.
  void (*change_case)(Str text, bool to_upper, StrBuilder *result);
} TextModule;
