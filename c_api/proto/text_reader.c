// Protobuf's text format, translated to the wire format.
#include "base/number.h"
#include "base/utf8.h"
#include "proto/schema.h"
#include "proto/size_limit.h"

typedef struct Reader {
  const char *start, *at, *end;
  StrBuilder *out;
} Reader;

static Status *error_at(const Reader *reader, const char *problem, Str detail) {
  int line = 1;
  for (const char *at = reader->start; at < reader->at; at++) line += *at == '\n';
  SCOPED(builder_free) StrBuilder shown = {0};
  pb_escape(&shown, str_slice(detail, 0, MIN(detail.size, 60)));
  return fail(INVALID_ARGUMENT, "line %d: %s '%s'", line, problem, builder_text(&shown));
}

static Status *expected(const Reader *reader, const char *what) {
  return error_at(reader, "expected", str_of(what));
}

// The next character after spaces and comments, or -1.
static int peek(Reader *reader) {
  for (; reader->at < reader->end; reader->at++) {
    if (*reader->at == '#')
      while (reader->at + 1 < reader->end && *reader->at != '\n') reader->at++;
    else if (!is_space(*reader->at))
      return (uint8_t)*reader->at;
  }
  return -1;
}

static bool accept(Reader *reader, char c) {
  if (peek(reader) != c) return false;
  reader->at++;
  return true;
}

// A name or a number.
static Str read_word(Reader *reader) {
  peek(reader);
  const char *start = reader->at;
  for (; reader->at < reader->end; reader->at++) {
    char c = *reader->at;
    if (!is_letter(c) && !is_digit(c) && c != '_' && c != '.' && c != '-' && c != '+') break;
  }
  return (Str){start, (size_t)(reader->at - start)};
}

static uint32_t read_digits(Reader *reader, int base, int limit) {
  uint32_t value = 0;
  for (; limit && reader->at < reader->end && digit_value(*reader->at) < base; limit--)
    value = value * (uint32_t)base + (uint32_t)digit_value(*reader->at++);
  return value;
}

static Status *read_escape(Reader *reader) {
  static const char letters[] = "abfnrtv\\?'\"", meanings[] = "\a\b\f\n\r\t\v\\?'\"";
  if (reader->at == reader->end) return expected(reader, "\"");
  char c = *reader->at;
  if (digit_value(c) < 8) {
    builder_add_char(reader->out, (char)read_digits(reader, 8, 3));
    return OK;
  }
  reader->at++;
  const char *simple = memchr(letters, c, sizeof letters - 1);
  if (simple)
    builder_add_char(reader->out, meanings[simple - letters]);
  else if (c == 'x' || c == 'X')
    builder_add_char(reader->out, (char)read_digits(reader, 16, 2));
  else if (c == 'u' || c == 'U')
    utf8_add(reader->out, read_digits(reader, 16, c == 'u' ? 4 : 8) & 0x1fffff);
  else
    return error_at(reader, "unknown escape", (Str){reader->at - 2, 2});
  return OK;
}

static Status *read_quoted(Reader *reader) {
  char quote = *reader->at++;
  while (reader->at < reader->end && *reader->at != '\n') {
    char c = *reader->at++;
    if (c == quote) return OK;
    if (c == '\\')
      TRY(read_escape(reader));
    else
      builder_add_char(reader->out, c);
  }
  return error_at(reader, "a string lacks its closing", (Str){&quote, 1});
}

// API definitions write long text as `<<END`, some lines, and `END` at the start of a line.
static Status *read_block(Reader *reader) {
  reader->at += 2;
  Str marker = read_word(reader), rest = {reader->at, (size_t)(reader->end - reader->at)};
  str_cut(&rest, '\n');
  for (bool first = true; marker.size && rest.size; first = false) {
    Str line = str_cut(&rest, '\n');
    if (line.size >= marker.size && str_equal(str_slice(line, 0, marker.size), marker)) {
      reader->at = line.data + marker.size;
      return OK;
    }
    if (!first) builder_add_char(reader->out, '\n');
    builder_add(reader->out, str_slice(line, 0, line.size - str_ends_with(line, "\r")));
  }
  return error_at(reader, "a block of text lacks its closing", marker);
}

static bool at_quote(Reader *reader) { return peek(reader) == '"' || peek(reader) == '\''; }

static Status *read_string(Reader *reader) {
  if (peek(reader) == '<' && reader->end - reader->at > 2 && reader->at[1] == '<') return read_block(reader);
  if (!at_quote(reader)) return expected(reader, "\"");
  while (at_quote(reader)) TRY(read_quoted(reader));
  return OK;
}

static bool parse_integer(Str word, PbKind kind, uint64_t *bits) {
  bool negative = str_consume(&word, "-");
  int base = str_consume(&word, "0x") || str_consume(&word, "0X") ? 16 : str_starts_with(word, "0") ? 8 : 10;
  bool is_signed = kind == PB_INT32 || kind == PB_INT64 || kind == PB_ENUM;
  bool wide = kind == PB_INT64 || kind == PB_UINT64 || kind == PB_FIXED64;
  uint64_t limit = wide ? UINT64_MAX : UINT32_MAX;
  if (is_signed) limit = limit / 2 + negative;
  if (!parse_digits(word, base, bits) || *bits > limit || (negative && !is_signed)) return false;
  if (negative) *bits = -*bits;
  return true;
}

static bool parse_real(Str word, PbKind kind, uint64_t *bits) {
  if (word.size > 1 && (word.data[word.size - 1] | 0x20) == 'f' && !is_letter(word.data[word.size - 2]))
    word.size--;
  *bits = 0;
  return kind == PB_FLOAT ? parse_float(word, (float *)bits) : parse_double(word, (double *)bits);
}

static bool parse_scalar(const PbField *field, Str word, uint64_t *bits) {
  if (field->kind == PB_FLOAT || field->kind == PB_DOUBLE) return parse_real(word, field->kind, bits);
  if (field->kind == PB_BOOL) {
    *bits = str_is(word, "true") || str_is(word, "True") || str_is(word, "t") || str_is(word, "1");
    return *bits || str_is(word, "false") || str_is(word, "False") || str_is(word, "f") || str_is(word, "0");
  }
  if (field->kind == PB_ENUM) {
    const PbType *type = field->type();
    for (size_t i = 0; i < type->count; i++) {
      *bits = (uint64_t)type->values[i].number;
      if (str_is(word, type->values[i].name)) return true;
    }
  }
  return parse_integer(word, field->kind, bits);
}

static Status *skip_message(Reader *reader) {
  size_t written = reader->out->size, depth = 0;
  do {
    int c = peek(reader);
    if (c < 0) return expected(reader, "}");
    if (at_quote(reader)) {
      TRY(read_quoted(reader));
      builder_truncate(reader->out, written);
      continue;
    }
    reader->at++;
    if (c == '{' || c == '<') depth++;
    if (c == '}' || c == '>') depth--;
  } while (depth);
  return OK;
}

static Status *read_fields(Reader *reader, const PbType *type, int closer, int depth);

// A NULL type skips the message.
static Status *read_message(Reader *reader, const PbType *type, uint32_t number, int depth) {
  int opener = peek(reader);
  if (opener != '{' && opener != '<') return expected(reader, "{");
  if (!type) return skip_message(reader);
  REQUIRE(depth < PB_MAX_DEPTH, "%s is nested more than %d deep", type->name, PB_MAX_DEPTH);
  reader->at++;
  size_t begun = wire_begin(reader->out, number);
  TRY(read_fields(reader, type, opener == '{' ? '}' : '>', depth + 1));
  wire_end(reader->out, begun);
  return OK;
}

static Status *read_value(Reader *reader, const PbField *field, int depth) {
  if (field->kind >= PB_LAZY)
    return read_message(reader, field->type ? field->type() : NULL, field->number, depth);
  if (field->kind == PB_BYTES) {
    size_t begun = wire_begin(reader->out, field->number);
    TRY(read_string(reader));
    wire_end(reader->out, begun);
    return OK;
  }
  Str word = read_word(reader);
  uint64_t bits;
  if (!parse_scalar(field, word, &bits))
    return status_suffix(error_at(reader, "invalid value", word), " for %s", field->name);
  wire_write_number(reader->out, field->number, pb_wire_type(field->kind), bits);
  return OK;
}

// `[type.googleapis.com/tensorflow.Name] { ... }`, after the bracket.
static Status *read_any(Reader *reader, int depth) {
  const char *close = memchr(reader->at, ']', (size_t)(reader->end - reader->at));
  if (!close) return expected(reader, "]");
  Str url = {reader->at, (size_t)(close - reader->at)};
  reader->at = close + 1;
  accept(reader, ':');
  wire_write_bytes(reader->out, 1, url);
  return read_message(reader, str_ends_with(url, ".AssetFileDef") ? pb_AssetFileDef() : NULL, 2, depth);
}

static Status *read_field(Reader *reader, const PbType *type, int depth) {
  if (type == pb_Any() && accept(reader, '[')) return read_any(reader, depth);
  Str name = read_word(reader);
  if (!name.size) return error_at(reader, "unexpected", (Str){reader->at, 1});
  const PbField *field = type->fields, *end = field + type->count;
  while (field < end && !str_is(name, field->name)) field++;
  if (field == end) return status_suffix(error_at(reader, "no field", name), " in %s", type->name);
  if (!accept(reader, ':') && field->kind < PB_LAZY) return expected(reader, ":");
  if (field->label != PB_REPEATED || !accept(reader, '[')) return read_value(reader, field, depth);
  if (accept(reader, ']')) return OK;
  do TRY(read_value(reader, field, depth));
  while (accept(reader, ','));
  return accept(reader, ']') ? OK : expected(reader, "]");
}

static Status *read_fields(Reader *reader, const PbType *type, int closer, int depth) {
  while (peek(reader) != closer) {
    if (peek(reader) < 0) return expected(reader, "}");
    TRY(read_field(reader, type, depth));
    if (!accept(reader, ',')) accept(reader, ';');
  }
  reader->at += closer >= 0;
  return OK;
}

Status *pb_from_text(const PbType *type, Str text, StrBuilder *wire) {
  if (!text.size) return OK;
  TRY(pb_check_size(text.size));
  str_consume(&text, "\xef\xbb\xbf");
  Reader reader = {text.data, text.data, text.data + text.size, wire};
  TRY(read_fields(&reader, type, -1, 0));
  TRY_ALLOC(!wire->failed);
  return OK;
}
