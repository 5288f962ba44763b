// The text module: regular expressions by RE2, and Unicode's algorithms and properties by ICU.
#pragma once

#include "core/module/module.h"

typedef struct Regex Regex;  // Threads may share one.

typedef struct RegexMatch {
  bool is_found;
  Str group;   // The first group; or the whole match, if the group took no part in it.
  size_t end;  // Of the whole match.
} RegexMatch;

typedef enum NormalForm { FORM_NFC, FORM_NFD, FORM_NFKC, FORM_NFKD, FORM_NFKC_CASEFOLD } NormalForm;

// One span of a normalised text. It begins where the one before it ends.
typedef struct TextEdit {
  int64_t source_end, end;
  bool is_changed;
} TextEdit;

enum { INVALID_SCRIPT = -1 };

// Those with a builder append to it, and leave the caller to check whether it has failed.
typedef struct TextModule {
  ModuleHeader header;
  Status *(*compile)(Str pattern, Regex **regex);
  void (*free_regex)(Regex *regex);
  Status *(*full_match)(const Regex *regex, Str text, bool *matches);
  // The first match. A pattern without a group has none.
  Status *(*find)(const Regex *regex, Str text, RegexMatch *match);
  // Appends the text with its first match, or all, replaced. In `rewrite`, \0 to \9 stand for groups.
  Status *(*replace)(const Regex *regex, Str text, Str rewrite, bool replaces_all, StrBuilder *result);

  // Appends UTF-8 in the other case, by the full mappings that hold in every language.
  Status *(*change_case)(Str text, bool to_upper, StrBuilder *result);
  // Malformed UTF-8 is passed on. `edits`, which may be NULL, gets an array of TextEdit.
  Status *(*normalize)(Str text, NormalForm form, StrBuilder *result, StrBuilder *edits);
  int32_t (*script)(int32_t code);  // ICU's UScriptCode.
  bool (*is_punctuation)(int32_t code);
} TextModule;
