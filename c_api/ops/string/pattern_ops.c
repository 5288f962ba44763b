// Regular expressions and letter case, through the text module.
#include "base/utf8.h"
#include "core/module/text.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/string/text.h"

static Module text_module = {"text", "g++, libre2-dev and libutf8proc-dev"};

// --- Case ---

enum { TO_LOWER, TO_UPPER };

static Status *shape_case(OpContext *ctx) {
  Str encoding = attr_str(ctx->attrs, "encoding");
  REQUIRE_AT_RUN_TIME(!encoding.size || str_is(encoding, "utf-8"),
                      "only utf-8 or '' (no encoding) is supported, received %s", encoding.data);
  return shape_unchanged(ctx);
}

static Status *change_ascii(void *context, Str text, StrBuilder *result) {
  char first = ((const OpContext *)context)->op->variant == TO_UPPER ? 'a' : 'A';
  char *changed = builder_extend(result, text.size);
  TRY_ALLOC(changed);
  for (size_t i = 0; i < text.size; i++)
    changed[i] = (char)(text.data[i] ^ ((uint8_t)(text.data[i] - first) < 26 ? 0x20 : 0));
  return OK;
}

// As in TensorFlow, the text ends at a NUL.
static Status *change_unicode(void *context, Str text, StrBuilder *result) {
  text.size = strnlen(text.data, text.size);
  char all_bits = 0;
  for (size_t i = 0; i < text.size; i++) all_bits = (char)(all_bits | text.data[i]);
  if (!(all_bits & 0x80)) return change_ascii(context, text, result);
  const TextModule *module = NULL;
  TRY(module_load(&text_module, &module));
  SCOPED(builder_free) StrBuilder valid = {0};
  while (text.size) {
    int32_t code = utf8_next(&text);
    utf8_add(&valid, code < 0 ? REPLACEMENT_CHARACTER : (uint32_t)code);
  }
  TRY_ALLOC(!valid.failed);
  module->change_case(builder_str(&valid), ((const OpContext *)context)->op->variant == TO_UPPER, result);
  return OK;
}

static Status *run_case(OpContext *ctx) {
  return map_strings(ctx, attr_str(ctx->attrs, "encoding").size ? change_unicode : change_ascii, ctx);
}

// --- Regular expressions ---

typedef struct Pattern {
  const TextModule *module;
  Regex *regex;
} Pattern;

static Status *compile(Str source, Pattern *pattern) {
  TRY(module_load(&text_module, &pattern->module));
  REQUIRE_OR(FAILED_PRECONDITION, !text_module.binds_to_stock,
             "Regular expressions cannot work in a process that replaces malloc and loaded TensorFlow before "
             "its first use of them. Use one first, or run without the other allocator");
  return status_prefix(pattern->module->compile(source, &pattern->regex),
                       "Invalid pattern: %.*s, error: ", STR_ARGS(source));
}

static Status *prepare_pattern(Kernel *kernel, void *state) {
  return compile(attr_str(&kernel->attrs, "pattern"), state);
}

static void pattern_free(void *state) {
  const Pattern *pattern = state;
  if (pattern->regex) pattern->module->free_regex(pattern->regex);
}

// A "Static" op has compiled its attr already. The others compile input 1 into `temporary`.
static Status *get_pattern(const OpContext *ctx, Pattern *temporary, const Pattern **pattern) {
  *pattern = ctx->kernel->state ? ctx->kernel->state : temporary;
  return ctx->kernel->state ? OK : compile(tensor_str(IN(1), 0), temporary);
}

static Status *shape_regex(OpContext *ctx) {
  TRY(require_scalars(ctx, 1, ctx->num_inputs));
  return shape_unchanged(ctx);
}

typedef struct Replacement {
  const Pattern *pattern;
  Str rewrite;
  bool replaces_all;
} Replacement;

static Status *replace(void *context, Str text, StrBuilder *result) {
  const Replacement *replacement = context;
  const Pattern *pattern = replacement->pattern;
  return pattern->module->replace(pattern->regex, text, replacement->rewrite, replacement->replaces_all,
                                  result);
}

static Status *run_replace(OpContext *ctx) {
  SCOPED(pattern_free) Pattern temporary = {0};
  Replacement replacement = {
      .rewrite = ctx->num_inputs > 2 ? tensor_str(IN(2), 0) : attr_str(ctx->attrs, "rewrite"),
      .replaces_all = attr_bool(ctx->attrs, "replace_global"),
  };
  TRY(get_pattern(ctx, &temporary, &replacement.pattern));
  return map_strings(ctx, replace, &replacement);
}

static Status *run_full_match(OpContext *ctx) {
  SCOPED(pattern_free) Pattern temporary = {0};
  const Pattern *pattern = NULL;
  TRY(get_pattern(ctx, &temporary, &pattern));
  bool *matches = OUT(0)->data;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++)
    TRY(pattern->module->full_match(pattern->regex, tensor_str(IN(0), i), &matches[i]));
  return OK;
}

#define COMPILES_ONCE .state_size = sizeof(Pattern), .prepare = prepare_pattern, .destroy = pattern_free

OP_FAMILY(pattern_ops,  //
          {"StringLower", shape_case, run_case, .variant = TO_LOWER},
          {"StringUpper", shape_case, run_case, .variant = TO_UPPER},
          {"RegexReplace", shape_regex, run_replace}, {"RegexFullMatch", shape_regex, run_full_match},
          {"StaticRegexReplace", shape_regex, run_replace, COMPILES_ONCE},
          {"StaticRegexFullMatch", shape_regex, run_full_match, COMPILES_ONCE});
