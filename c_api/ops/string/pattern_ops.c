// Regular expressions and letter case, through the text module.
#include "base/number.h"
#include "base/utf8.h"
#include "core/module/text.h"
#include "ops/drivers/arguments.h"
#include "ops/string/text.h"

static Module text_module = {"text", "libpcre2-dev and libutf8proc-dev"};

// --- Case ---

enum { TO_LOWER, TO_UPPER };

static Status *shape_case(OpContext *ctx) {
  Str encoding = attr_str(ctx->attrs, "encoding");
  REQUIRE(!encoding.size || str_is(encoding, "utf-8"),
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

enum { REPLACE, FULL_MATCH };

typedef struct Pattern {
  const TextModule *module;
  Regex *regex;
  int num_groups;
} Pattern;

static Status *compile(Str source, const OpKernel *op, Pattern *pattern) {
  TRY(module_load(&text_module, &pattern->module));
  return status_prefix(
      pattern->module->compile(source, op->variant == FULL_MATCH, &pattern->regex, &pattern->num_groups),
      "Invalid pattern: %.*s, error: ", STR_ARGS(source));
}

static Status *prepare_pattern(Kernel *kernel, void *state) {
  return compile(attr_str(&kernel->attrs, "pattern"), kernel->op, state);
}

static void pattern_free(void *state) {
  const Pattern *pattern = state;
  if (pattern->regex) pattern->module->free_regex(pattern->regex);
}

typedef struct Search {
  const TextModule *module;
  Matcher *matcher;
  Str rewrite;
  int num_groups;  // That the rewrite needs, the whole match included.
  bool replaces_all;
} Search;

static void search_free(Search *search) {
  if (search->matcher) search->module->free_matcher(search->matcher);
}

static int groups_needed(Str rewrite) {
  int highest = 0;
  for (size_t i = 0; i + 1 < rewrite.size; i++)
    if (rewrite.data[i] == '\\' && is_digit(rewrite.data[++i]))
      highest = MAX(highest, digit_value(rewrite.data[i]));
  return highest + 1;
}

// Stops, and gives false, at a backslash that is followed by neither a digit nor another.
static bool add_rewrite(Str rewrite, const Str *groups, StrBuilder *result) {
  for (const char *c = rewrite.data, *end = c + rewrite.size; c < end; c++) {
    bool is_escaped = *c == '\\';
    if (is_escaped && (++c == end || (!is_digit(*c) && *c != '\\'))) return false;
    builder_add(result, is_escaped && is_digit(*c) ? groups[digit_value(*c)] : (Str){c, 1});
  }
  return true;
}

// By RE2's rules: an empty match just after another match does not count.
static Status *replace(void *context, Str text, StrBuilder *result) {
  const Search *search = context;
  size_t copied = 0;
  for (size_t from = 0, count = 0; from <= text.size && (search->replaces_all || !count);) {
    Str groups[MAX_GROUPS];
    TRY(search->module->find(search->matcher, text, from, groups, search->num_groups));
    if (!groups[0].data) break;
    size_t begin = (size_t)(groups[0].data - text.data);
    if (count && !groups[0].size && begin == copied) {
      Str rest = str_slice(text, from, text.size);
      from = rest.size && utf8_next(&rest) >= 0 ? text.size - rest.size : from + 1;
      continue;
    }
    builder_add(result, str_slice(text, copied, begin));
    if (!add_rewrite(search->rewrite, groups, result) && !search->replaces_all) {
      builder_truncate(result, 0);
      break;
    }
    from = copied = begin + groups[0].size;
    count++;
  }
  builder_add(result, str_slice(text, copied, text.size));
  return OK;
}

static Status *shape_regex(OpContext *ctx) {
  TRY(require_scalars(ctx, 1, ctx->num_inputs));
  return shape_unchanged(ctx);
}

static Status *run_regex(OpContext *ctx) {
  SCOPED(pattern_free) Pattern given = {0};
  const Pattern *pattern = ctx->kernel->state ? ctx->kernel->state : &given;
  if (pattern == &given) TRY(compile(tensor_str(IN(1), 0), ctx->op, &given));
  Str rewrite = ctx->num_inputs > 2 ? tensor_str(IN(2), 0) : attr_str(ctx->attrs, "rewrite");
  SCOPED(search_free)
  Search search = {pattern->module, pattern->module->new_matcher(pattern->regex), rewrite,
                   groups_needed(rewrite), attr_bool(ctx->attrs, "replace_global")};
  TRY_ALLOC(search.matcher);
  // A rewrite that names a group which the pattern lacks changes nothing.
  if (search.num_groups > pattern->num_groups + 1) return op_share(ctx, 0, IN(0)), OK;
  if (ctx->op->variant == REPLACE) return map_strings(ctx, replace, &search);
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    Str match;
    TRY(search.module->find(search.matcher, tensor_str(IN(0), i), 0, &match, 1));
    ((bool *)OUT(0)->data)[i] = match.data;
  }
  return OK;
}

#define REGEX_OPS(name, kind)                                                                               \
  {name, shape_regex, run_regex, .variant = (kind)}, {                                                      \
    "Static" name, shape_regex, run_regex, 0, 0, kind, NULL, sizeof(Pattern), prepare_pattern, pattern_free \
  }

OP_FAMILY(pattern_ops,  //
          {"StringLower", shape_case, run_case, .variant = TO_LOWER},
          {"StringUpper", shape_case, run_case, .variant = TO_UPPER},  //
          REGEX_OPS("RegexReplace", REPLACE), REGEX_OPS("RegexFullMatch", FULL_MATCH));
