// tf.Example messages, from protobuf's JSON form to their encoding.
#include <math.h>

#include "base/number.h"
#include "base/utf8.h"
#include "ops/parse/base64.h"
#include "ops/parse/features.h"
#include "ops/string/text.h"
#include "proto/wire.h"

typedef struct Parser {
  Str rest;
  StrBuilder *out;
  StrBuilder token;  // The last string or bare word.
  uint32_t list;     // The field of the list whose values are being read.
} Parser;

typedef Status *(*ItemReader)(Parser *parser);

static bool accept(Parser *parser, const char *text) {
  while (parser->rest.size && is_space(parser->rest.data[0]))
    parser->rest = str_slice(parser->rest, 1, parser->rest.size);
  return str_consume(&parser->rest, text);
}

#define EXPECT(text) REQUIRE(accept(parser, text), "Expected '%s'", text)

static bool read_code_unit(Str *rest, uint64_t *unit) {
  if (!str_consume(rest, "u") || rest->size < 4 || !parse_digits(str_slice(*rest, 0, 4), 16, unit))
    return false;
  *rest = str_slice(*rest, 4, rest->size);
  return true;
}

static Status *read_escape(Str *rest, StrBuilder *token) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  for (size_t i = 0; letters[i]; i++)
    if (str_consume(rest, (char[]){letters[i], 0})) return builder_add_char(token, meanings[i]), OK;
  uint64_t code, low;
  REQUIRE(read_code_unit(rest, &code), "Invalid escape");
  if (is_surrogate((int64_t)code)) {
    REQUIRE(
        code < 0xdc00 && str_consume(rest, "\\") && read_code_unit(rest, &low) && low >> 10 == 0xdc00 >> 10,
        "Unpaired surrogate");
    code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
  }
  return utf8_add(token, (uint32_t)code), OK;
}

static Status *read_token(Parser *parser, bool needs_quotes) {
  Str *rest = &parser->rest;
  bool is_quoted = accept(parser, "\"");
  REQUIRE(is_quoted || !needs_quotes, "Expected a string");
  builder_truncate(&parser->token, 0);
  while (is_quoted ? !str_consume(rest, "\"")
                   : rest->size && rest->data[0] && strchr("0123456789+-.eE", rest->data[0])) {
    REQUIRE(rest->size, "A string has no end");
    char c = rest->data[0];
    *rest = str_slice(*rest, 1, rest->size);
    if (c == '\\')
      TRY(read_escape(rest, &parser->token));
    else
      builder_add_char(&parser->token, c);
  }
  TRY_ALLOC(!parser->token.failed);
  return OK;
}

// An object, whose reader finds each key in the token; or an array. Either may be null.
static Status *read_items(Parser *parser, bool is_object, ItemReader read) {
  const char *closing = is_object ? "}" : "]";
  if (accept(parser, "null")) return OK;
  EXPECT(is_object ? "{" : "[");
  while (!accept(parser, closing)) {
    if (is_object) {
      TRY(read_token(parser, true));
      EXPECT(":");
    }
    TRY(read(parser));
    if (accept(parser, closing)) break;
    EXPECT(",");
  }
  return OK;
}

static Status *read_field(Parser *parser, uint32_t number, bool is_object, ItemReader read) {
  if (accept(parser, "null")) return OK;
  size_t begun = wire_begin(parser->out, number);
  TRY(read_items(parser, is_object, read));
  wire_end(parser->out, begun);
  return OK;
}

static bool key_is(const Parser *parser, const char *name) {
  return str_is(builder_str(&parser->token), name);
}
#define REQUIRE_KEY(condition) REQUIRE(condition, "Unknown field '%s'", builder_text(&parser->token))

static Status *read_value(Parser *parser) {
  TRY(read_token(parser, parser->list == BYTES_LIST_FIELD));
  Str token = builder_str(&parser->token);
  int64_t integer = 0;
  double real = 0;
  if (parser->list == BYTES_LIST_FIELD) {
    size_t begun = wire_begin(parser->out, ITEM_FIELD);
    TRY(base64_decode(token, true, parser->out));
    wire_end(parser->out, begun);
  } else if (parser->list == FLOAT_LIST_FIELD) {
    REQUIRE(parse_double(token, &real) && isinf((float)real) == isinf(real), "'%s' is not a float",
            token.data);
    wire_add_varint(parser->out, ITEM_FIELD << 3 | WIRE_FIXED32);
    builder_append(parser->out, &(float){(float)real}, sizeof(float));
  } else {
    bool is_exact = parse_int64(token, &integer);
    REQUIRE(is_exact || (parse_double(token, &real) && real == trunc(real) && fabs(real) < 0x1p63),
            "'%s' is not an int64", token.data);
    wire_write_number(parser->out, ITEM_FIELD, WIRE_VARINT, (uint64_t)(is_exact ? integer : (int64_t)real));
  }
  return OK;
}

static Status *read_list(Parser *parser) {
  REQUIRE_KEY(key_is(parser, "value"));
  return read_items(parser, false, read_value);
}

static Status *read_kind(Parser *parser) {
  static const char *const names[][2] = {
      {"bytesList", "bytes_list"}, {"floatList", "float_list"}, {"int64List", "int64_list"}};
  parser->list = 0;
  for (uint32_t i = 0; i < COUNT_OF(names); i++)
    if (key_is(parser, names[i][0]) || key_is(parser, names[i][1])) parser->list = BYTES_LIST_FIELD + i;
  REQUIRE_KEY(parser->list);
  return read_field(parser, parser->list, true, read_list);
}

static Status *read_entry(Parser *parser) {
  size_t begun = wire_begin(parser->out, ITEM_FIELD);
  wire_write_bytes(parser->out, KEY_FIELD, builder_str(&parser->token));
  TRY(read_field(parser, VALUE_FIELD, true, read_kind));
  wire_end(parser->out, begun);
  return OK;
}

static Status *read_features(Parser *parser) {
  REQUIRE_KEY(key_is(parser, "feature"));
  return read_items(parser, true, read_entry);
}

static Status *read_example(Parser *parser) {
  REQUIRE_KEY(key_is(parser, "features"));
  return read_field(parser, FEATURES_FIELD, true, read_features);
}

static Status *convert(void *context, Str json, StrBuilder *encoded) {
  Parser parser = {json, encoded};
  Status *status = read_items(&parser, true, read_example);
  builder_free(&parser.token);
  if (!status && str_trim(parser.rest).size)
    status = fail(INVALID_ARGUMENT, "There is text after the object");
  return status_prefix(status, "Error while parsing JSON, at byte %zu: ", json.size - parser.rest.size);
}

static Status *run_json(OpContext *ctx) { return map_strings(ctx, convert, NULL); }

OP_FAMILY(json_ops, {"DecodeJSONExample", shape_unchanged, run_json});
