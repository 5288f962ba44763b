// Matching with PCRE2, and the module's table.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "modules/text/text.h"

// PCRE2 backtracks where RE2 would not, so a match is given up after this many steps, or this much memory.
enum { BASIC_STEPS = 10 * 1000 * 1000, STEPS_PER_BYTE = 100, MOST_KIBIBYTES = 512 << 10 };

const ModuleHost *host;

struct Matcher {
  const pcre2_code *code;
  pcre2_match_data *data;
  pcre2_match_context *limits;
};

static Status *failure(Code code, int error) {
  if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) return host->out_of_memory();
  PCRE2_UCHAR text[128] = {0};
  pcre2_get_error_message(error, text, sizeof text);
  return host->fail(code, "regular expression: %s", (const char *)text);
}

static Status *compile_translated(const StrBuilder *pattern, bool whole, Regex **regex, int *num_groups) {
  if (pattern->failed) return host->out_of_memory();
  uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX;
  int error = 0;
  pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern->data, pattern->size,
                                   options | (whole ? PCRE2_ANCHORED : 0), &error, &(PCRE2_SIZE){0}, NULL);
  if (!code) return failure(INVALID_ARGUMENT, error);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where that fails, the interpreter serves.
  pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, num_groups);
  *regex = (Regex *)code;
  return OK;
}

static Status *compile(Str pattern, bool whole, Regex **regex, int *num_groups) {
  static const char opening[] = "(*LF)(?:", closing[] = ")\\z";
  StrBuilder translated = {0};
  host->builder_append(&translated, opening, strlen(opening));
  Status *status = translate_pattern(pattern, &translated);
  host->builder_append(&translated, closing, whole ? strlen(closing) : 1);
  if (!status) status = compile_translated(&translated, whole, regex, num_groups);
  host->mem_free(translated.data);
  return status;
}

static void free_regex(Regex *regex) { pcre2_code_free((pcre2_code *)regex); }

static void free_matcher(Matcher *matcher) {
  pcre2_match_data_free(matcher->data);
  pcre2_match_context_free(matcher->limits);
  host->mem_free(matcher);
}

static Matcher *new_matcher(const Regex *regex) {
  Matcher *matcher = host->mem_alloc(sizeof *matcher);
  if (!matcher) return NULL;
  *matcher = (Matcher){(const pcre2_code *)regex, pcre2_match_data_create(MAX_GROUPS, NULL),
                       pcre2_match_context_create(NULL)};
  if (!matcher->data || !matcher->limits) return free_matcher(matcher), NULL;
  pcre2_set_heap_limit(matcher->limits, MOST_KIBIBYTES);
  return matcher;
}

static Status *find(Matcher *matcher, Str text, size_t from, Str *groups, int count) {
  pcre2_set_match_limit(matcher->limits, (uint32_t)MIN(BASIC_STEPS + STEPS_PER_BYTE * text.size, UINT32_MAX));
  PCRE2_SPTR subject = (PCRE2_SPTR)text.data;
  int set = pcre2_match(matcher->code, subject, text.size, from, 0, matcher->data, matcher->limits);
  if (set == PCRE2_ERROR_JIT_STACKLIMIT)
    set = pcre2_match(matcher->code, subject, text.size, from, PCRE2_NO_JIT, matcher->data, matcher->limits);
  if (set < 0 && set != PCRE2_ERROR_NOMATCH) return failure(RESOURCE_EXHAUSTED, set);
  const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(matcher->data);
  for (int i = 0; i < count; i++, ends += 2) {
    bool took_part = (set == 0 || i < set) && ends[0] != PCRE2_UNSET;  // Zero says that all are set.
    groups[i] = took_part ? str_slice(text, ends[0], ends[1]) : (Str){0};
  }
  return OK;
}

const ModuleHeader *pytfc_module_entry(const ModuleHost *given) {
  static const TextModule table = {{MODULE_VERSION}, compile, free_regex, new_matcher,
                                   free_matcher,     find,    change_case};
  host = given;
  return &table.header;
}
