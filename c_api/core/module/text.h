// The text module: regular expressions by RE2, and Unicode's cases by utf8proc.
#pragma once

#include "core/module/module.h"

typedef struct Regex Regex;  // Threads may share one.

typedef struct TextModule {
  ModuleHeader header;
  Status *(*compile)(Str pattern, Regex **regex);
  void (*free_regex)(Regex *regex);
  Status *(*full_match)(const Regex *regex, Str text, bool *matches);
  // Appends the text with its first match, or all, replaced. In `rewrite`, \0 to \9 stand for groups.
  Status *(*replace)(const Regex *regex, Str text, Str rewrite, bool replaces_all, StrBuilder *result);
  // Appends valid UTF-8 in the other case, by the full mappings that hold in every language.
  void (*change_case)(Str text, bool to_upper, StrBuilder *result);
} TextModule;
