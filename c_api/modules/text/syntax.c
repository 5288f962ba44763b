// From RE2's syntax to PCRE2's. Every literal is written as a number, so that nothing which is plain text to
// RE2 can mean more to PCRE2, and what only PCRE2 has (look-around, back-references, verbs) is refused.
#include <ctype.h>
#include <stdio.h>
#include <utf8proc.h>

#include "modules/text/text.h"

enum { MOST_REPEATS = 1000, LAST_CODE_POINT = 0x10ffff };

typedef struct Translator {
  Str rest;
  StrBuilder *out;
  int depth;
  enum { NOTHING, ATOM, REPEAT } last;
} Translator;

#define EXPECT(condition, complaint) \
  if (!(condition)) return host->fail(INVALID_ARGUMENT, complaint)

static void emit_str(Translator *t, Str text) { host->builder_append(t->out, text.data, text.size); }
static void emit(Translator *t, const char *text) { emit_str(t, str_of(text)); }

static void emit_literal(Translator *t, int32_t code) {
  char text[16];
  (void)snprintf(text, sizeof text, "\\x{%x}", (unsigned)code);
  emit(t, text);
}

// NUL past the end.
static char peek(const Translator *t, size_t ahead) {
  return (char)(ahead < t->rest.size ? t->rest.data[ahead] : 0);
}
static bool is_among(char c, const char *set) { return c && strchr(set, c); }

static Str take(Translator *t, size_t size) {
  Str taken = str_slice(t->rest, 0, size);
  t->rest = str_slice(t->rest, size, t->rest.size);
  return taken;
}

static bool accept(Translator *t, const char *text) {
  size_t size = strlen(text);
  return size <= t->rest.size && !memcmp(t->rest.data, text, size) && take(t, size).size;
}

static Str take_among(Translator *t, const char *set, size_t most) {
  size_t size = 0;
  while (size < most && is_among(peek(t, size), set)) size++;
  return take(t, size);
}

#define OCTAL "01234567"
#define DECIMAL OCTAL "89"
#define HEXADECIMAL DECIMAL "abcdefABCDEF"
#define WORD DECIMAL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

// Stops growing once it is too large for any use here.
static int32_t value_of(Str digits, int base) {
  int32_t value = 0;
  for (size_t i = 0; i < digits.size && value <= LAST_CODE_POINT; i++)
    value =
        value * base + (digits.data[i] <= '9' ? digits.data[i] - '0' : (digits.data[i] | 0x20) - 'a' + 10);
  return value;
}

static Status *read_plain(Translator *t, int32_t *code) {
  utf8proc_ssize_t size =
      utf8proc_iterate((const uint8_t *)t->rest.data, (utf8proc_ssize_t)t->rest.size, code);
  EXPECT(size > 0, "invalid UTF-8");
  take(t, (size_t)size);
  return OK;
}

// One character, plain or escaped.
static Status *read_character(Translator *t, int32_t *code) {
  static const char letters[] = "afnrtv", meanings[] = "\a\f\n\r\t\v";
  if (!accept(t, "\\")) return read_plain(t, code);
  EXPECT(t->rest.size, "trailing \\");
  char c = peek(t, 0);
  if (c == '0' || (is_among(c, OCTAL) && is_among(peek(t, 1), OCTAL))) {
    *code = value_of(take_among(t, OCTAL, 3), 8);
  } else if (accept(t, "x")) {
    bool is_braced = accept(t, "{");
    Str digits = take_among(t, HEXADECIMAL, is_braced ? SIZE_MAX : 2);
    *code = value_of(digits, 16);
    EXPECT(is_braced ? digits.size && accept(t, "}") && *code <= LAST_CODE_POINT : digits.size == 2,
           "invalid escape sequence");
  } else {
    EXPECT(is_among(c, letters) || c == '_' || (isascii(c) && !is_among(c, WORD)), "invalid escape sequence");
    *code = (uint8_t)(is_among(c, letters) ? meanings[strchr(letters, c) - letters] : c);
    take(t, 1);
  }
  return OK;
}

static bool at_class_escape(const Translator *t) {
  return peek(t, 0) == '\\' && is_among(peek(t, 1), "dDsSwWpP");
}

// Writes \d, \pL and the like, as part of a bracketed class.
static Status *add_class_escape(Translator *t) {
  Str escape = take(t, 2);
  char letter = escape.data[1];
  // RE2's spaces lack the vertical tab.
  if (letter == 's') return emit(t, "\\t\\n\\f\\r "), OK;
  if (letter == 'S') return emit(t, "\\S\\x{b}"), OK;
  if (letter != 'p' && letter != 'P') return emit_str(t, escape), OK;
  bool is_braced = accept(t, "{"), is_negated = (letter == 'P') != (is_braced && accept(t, "^"));
  Str name = take_among(t, WORD, is_braced ? SIZE_MAX : 1);
  EXPECT(name.size && (!is_braced || accept(t, "}")) && name.data[0] >= 'A' && name.data[0] <= 'Z',
         "invalid character class range");
  bool is_script = name.size > 2 ? !str_is(name, "Any") : str_is(name, "Yi");
  emit(t, is_negated ? "\\P{" : "\\p{");
  // Alone, a script's name would take in the characters that it shares with others.
  if (is_script) emit(t, "sc:");
  emit_str(t, name);
  emit(t, "}");
  return OK;
}

static Status *add_class_item(Translator *t) {
  const char *end =
      peek(t, 0) == '[' && peek(t, 1) == ':' ? memmem(t->rest.data + 2, t->rest.size - 2, ":]", 2) : NULL;
  if (end) {
    take(t, 2);
    emit(t, accept(t, "^") ? "[:^" : "[:");
    emit_str(t, take_among(t, WORD, SIZE_MAX));
    EXPECT(accept(t, ":]"), "invalid character class range");
    return emit(t, ":]"), OK;
  }
  if (at_class_escape(t)) return add_class_escape(t);
  int32_t low = 0, high = 0;
  TRY(read_character(t, &low));
  high = low;
  if (t->rest.size > 1 && peek(t, 1) != ']' && accept(t, "-")) TRY(read_character(t, &high));
  EXPECT(low <= high, "invalid character class range");
  // PCRE2 allows no surrogate as the end of a range. No text holds one.
  emit_literal(t, low >= 0xd800 && low < 0xe000 && high >= 0xe000 ? 0xe000 : low);
  emit(t, "-");
  emit_literal(t, high >= 0xd800 && high < 0xe000 && low < 0xd800 ? 0xd7ff : high);
  return OK;
}

static Status *add_class(Translator *t) {
  emit(t, accept(t, "^") ? "[^" : "[");
  do {
    EXPECT(t->rest.size, "missing ]");
    TRY(add_class_item(t));
  } while (!accept(t, "]"));
  return emit(t, "]"), OK;
}

static Status *open_group(Translator *t) {
  if (accept(t, "?P<")) {
    EXPECT(take_among(t, WORD, SIZE_MAX).size && accept(t, ">"), "invalid named capture group");
  } else if (accept(t, "?")) {
    Str set = take_among(t, "imsU", SIZE_MAX), cleared = {"", 0};
    if (accept(t, "-"))
      EXPECT((cleared = take_among(t, "imsU", SIZE_MAX)).size, "invalid or unsupported Perl syntax");
    bool is_group = accept(t, ":");
    EXPECT(is_group || accept(t, ")"), "invalid or unsupported Perl syntax");
    emit(t, "(?");
    emit_str(t, set);
    emit(t, cleared.size ? "-" : "");
    emit_str(t, cleared);
    t->depth += is_group;
    return emit(t, is_group ? ":" : ")"), OK;
  }
  t->depth++;
  return emit(t, "("), OK;
}

static bool read_count(Translator *t, int32_t *count) {
  Str digits = take_among(t, DECIMAL, SIZE_MAX);
  *count = value_of(digits, 10);
  return digits.size == 1 || (digits.size && digits.data[0] != '0');
}

// The length of the repetition operator that comes next, or 0. A brace that starts none is a literal.
static size_t repeat_length(const Translator *t, int32_t *fewest, int32_t *most) {
  Translator ahead = *t;
  if (is_among(peek(t, 0), "*+?")) return 1;
  if (!accept(&ahead, "{") || !read_count(&ahead, fewest)) return 0;
  *most = *fewest;
  if (accept(&ahead, ",") && peek(&ahead, 0) != '}' && !read_count(&ahead, most)) return 0;
  return accept(&ahead, "}") ? t->rest.size - ahead.rest.size : 0;
}

static Status *add_atom(Translator *t) {
  // An assertion is put in a group, since RE2 lets it be repeated.
  static const char *const fixed[][2] = {{".", "."},         {"^", "(?:^)"},     {"$", "(?:$)"},
                                         {"\\A", "(?:\\A)"}, {"\\z", "(?:\\z)"}, {"\\b", "(?:\\b)"},
                                         {"\\B", "(?:\\B)"}};
  for (size_t i = 0; i < COUNT_OF(fixed); i++)
    if (accept(t, fixed[i][0])) return emit(t, fixed[i][1]), OK;
  if (accept(t, "[")) return add_class(t);
  if (accept(t, ")")) {
    EXPECT(t->depth--, "unexpected )");
    return emit(t, ")"), OK;
  }
  if (at_class_escape(t)) {
    emit(t, "[");
    TRY(add_class_escape(t));
    return emit(t, "]"), OK;
  }
  int32_t code = 0;
  TRY(read_character(t, &code));
  return emit_literal(t, code), OK;
}

static Status *add_next(Translator *t) {
  int32_t fewest = 0, most = 0, code = 0;
  size_t length = repeat_length(t, &fewest, &most);
  if (length) {
    EXPECT(t->last != NOTHING, "no argument for repetition operator");
    EXPECT(t->last != REPEAT && fewest <= most && most <= MOST_REPEATS, "bad repetition operator");
    emit_str(t, take(t, length + (peek(t, length) == '?')));
    t->last = REPEAT;
  } else if (accept(t, "\\Q")) {
    for (; t->rest.size && !accept(t, "\\E"); t->last = ATOM) {
      TRY(read_plain(t, &code));
      emit_literal(t, code);
    }
  } else if (is_among(peek(t, 0), "|(")) {
    t->last = NOTHING;
    if (accept(t, "(")) return open_group(t);
    emit_str(t, take(t, 1));
  } else {
    t->last = ATOM;
    return add_atom(t);
  }
  return OK;
}

Status *translate_pattern(Str pattern, StrBuilder *translated) {
  Translator translator = {pattern, translated};
  while (translator.rest.size) TRY(add_next(&translator));
  EXPECT(!translator.depth, "missing )");
  return OK;
}
