// Regular expressions and letter case, through the text module.
#include "base/utf8.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/string/pattern.h"
#include "ops/string/text.h"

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
  TRY(text_module_load(&module));
  SCOPED(builder_free) StrBuilder valid = {0};
  while (text.size) {
    int32_t code = utf8_next(&text);
    utf8_add(&valid, code < 0 ? REPLACEMENT_CHARACTER : (uint32_t)code);
  }
  TRY_ALLOC(!valid.failed);
  return module->change_case(builder_str(&valid), ((const OpContext *)context)->op->variant == TO_UPPER,
                             result);
}

static Status *run_case(OpContext *ctx) {
  return map_strings(ctx, attr_str(ctx->attrs, "encoding").size ? change_unicode : change_ascii, ctx);
}

// --- Regular expressions ---

// A "Static" op has its pattern in an attr.
static Status *get_pattern(const OpContext *ctx, Pattern **pattern) {
  Str source = ctx->num_inputs > 1 ? tensor_str(IN(1), 0) : attr_str(ctx->attrs, "pattern");
  return pattern_find(ctx->kernel->state, 0, source, pattern);
}

static Status *prepare_static(Kernel *kernel, void *state) {
  SCOPED(object_release_scoped) Pattern *pattern = NULL;
  return pattern_find(state, 0, attr_str(&kernel->attrs, "pattern"), &pattern);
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
  SCOPED(object_release_scoped) Pattern *pattern = NULL;
  TRY(get_pattern(ctx, &pattern));
  Replacement replacement = {
      .pattern = pattern,
      .rewrite = ctx->num_inputs > 2 ? tensor_str(IN(2), 0) : attr_str(ctx->attrs, "rewrite"),
      .replaces_all = attr_bool(ctx->attrs, "replace_global"),
  };
  return map_strings(ctx, replace, &replacement);
}

static Status *run_full_match(OpContext *ctx) {
  SCOPED(object_release_scoped) Pattern *pattern = NULL;
  TRY(get_pattern(ctx, &pattern));
  bool *matches = OUT(0)->data;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++)
    TRY(pattern->module->full_match(pattern->regex, tensor_str(IN(0), i), &matches[i]));
  return OK;
}

OP_FAMILY(pattern_ops,  //
          {"StringLower", shape_case, run_case, .variant = TO_LOWER},
          {"StringUpper", shape_case, run_case, .variant = TO_UPPER},
          {"RegexReplace", shape_regex, run_replace, CACHES_PATTERNS},
          {"RegexFullMatch", shape_regex, run_full_match, CACHES_PATTERNS},
          {"StaticRegexReplace", shape_regex, run_replace, CACHES_PATTERNS, .prepare = prepare_static},
          {"StaticRegexFullMatch", shape_regex, run_full_match, CACHES_PATTERNS, .prepare = prepare_static});
