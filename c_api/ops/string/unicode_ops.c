// Text to code points, and back.
#include <strings.h>

#include "base/utf8.h"
#include "ops/drivers/ragged.h"
#include "ops/string/text.h"

typedef enum Form { UTF8, UTF16, UTF32, LATIN1, ASCII } Form;
typedef enum ByteOrder { BIG, LITTLE, BY_MARK } ByteOrder;

typedef struct Encoding {
  const char *name;  // In lower case, without punctuation.
  Form form;
  ByteOrder order;
} Encoding;

static const Encoding encodings[] = {{"utf8", UTF8},
                                     {"utf16", UTF16, BY_MARK},
                                     {"utf16be", UTF16},
                                     {"utf16le", UTF16, LITTLE},
                                     {"utf32", UTF32, BY_MARK},
                                     {"utf32be", UTF32},
                                     {"utf32le", UTF32, LITTLE},
                                     {"iso88591", LATIN1},
                                     {"latin1", LATIN1},
                                     {"usascii", ASCII},
                                     {"ascii", ASCII}};

static Status *find_encoding(Str name, Encoding *encoding) {
  char plain[16] = {0};
  for (size_t i = 0, size = 0; i < name.size && size < sizeof plain - 1; i++)
    if (!strchr("-_ ", name.data[i])) plain[size++] = name.data[i];
  for (size_t i = 0; i < COUNT_OF(encodings); i++)
    if (!strcasecmp(plain, encodings[i].name)) return *encoding = encodings[i], OK;
  return fail(INVALID_ARGUMENT,
              "Could not create converter for input encoding: %s. UTF-8, UTF-16, UTF-32, ISO-8859-1 and "
              "US-ASCII are supported.",
              name.data);
}

// How text is read and written, and what is done about faults.
typedef struct Codec {
  Encoding input, output;
  bool is_strict, ignores, replaces_controls;
  int32_t replacement;
} Codec;

static Status *prepare_codec(Kernel *kernel, void *state) {
  const Attrs *attrs = &kernel->attrs;
  Codec *codec = state;
  int64_t replacement = attr_int(attrs, "replacement_char");
  REQUIRE(replacement >= 0 && replacement <= LAST_CODE_POINT,
          "replacement_char out of unicode codepoint range");
  *codec = (Codec){.is_strict = attr_is(attrs, "errors", "strict"),
                   .ignores = attr_is(attrs, "errors", "ignore"),
                   .replaces_controls = attr_bool(attrs, "replace_control_characters"),
                   .replacement = (int32_t)replacement};
  if (attrs_find(attrs, "input_encoding"))
    TRY(find_encoding(attr_str(attrs, "input_encoding"), &codec->input));
  return attrs_find(attrs, "output_encoding")
             ? find_encoding(attr_str(attrs, "output_encoding"), &codec->output)
             : OK;
}

// Takes what is left, if that is less than a unit.
static int64_t next_unit(Str *text, size_t size, ByteOrder order) {
  int64_t unit = text->size < size ? NOT_A_CHARACTER : 0;
  for (size_t i = 0; unit >= 0 && i < size; i++)
    unit = unit << 8 | (uint8_t)text->data[order == LITTLE ? size - 1 - i : i];
  *text = str_slice(*text, MIN(size, text->size), text->size);
  return unit;
}

static size_t unit_size(Form form) { return form == UTF32 ? 4 : form == UTF16 ? 2 : 1; }

static int32_t next_character(Str *text, Encoding encoding) {
  if (encoding.form == UTF8) return utf8_next(text);
  int64_t unit = next_unit(text, unit_size(encoding.form), encoding.order);
  if (encoding.form == UTF16 && unit >> 10 == 0xd800 >> 10) {
    Str rest = *text;
    int64_t low = next_unit(&rest, 2, encoding.order);
    bool is_pair = low >> 10 == 0xdc00 >> 10;
    if (is_pair || low < 0) *text = rest;
    if (is_pair) return (int32_t)(0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff)));
  }
  return is_surrogate(unit) || unit > (encoding.form == ASCII ? 0x7f : LAST_CODE_POINT) ? NOT_A_CHARACTER
                                                                                        : (int32_t)unit;
}

typedef struct Character {
  int32_t code;
  int64_t offset;
} Character;
typedef VEC(Character) Characters;

static Status *decode(const Codec *codec, Str text, Characters *characters) {
  enum { BYTE_ORDER_MARK = 0xfeff };
  Encoding encoding = codec->input;
  Str rest = text;
  for (ByteOrder order = BIG; encoding.order == BY_MARK && order <= LITTLE; order++) {
    Str after = text;
    if (next_unit(&after, unit_size(encoding.form), order) == BYTE_ORDER_MARK) {
      rest = after;
      encoding.order = order;
    }
  }
  TRY_ALLOC(VEC_RESERVE(characters, characters->count + text.size));
  for (int64_t offset = 0; rest.size; offset = rest.data - text.data) {
    int32_t code = next_character(&rest, encoding);
    if (code < (codec->replaces_controls ? ' ' : 0)) {
      REQUIRE(!codec->is_strict || code >= 0, "Invalid formatting on input string");
      if (codec->ignores) continue;
      code = codec->replacement;
    }
    characters->items[characters->count++] = (Character){code, offset};
  }
  return OK;
}

static void add_unit(StrBuilder *text, uint32_t unit, size_t size) {
  while (size--) builder_add_char(text, (char)(unit >> 8 * size));
}

static void encode(Form form, uint32_t code, StrBuilder *text) {
  if (is_surrogate(code) && form != UTF16) code = REPLACEMENT_CHARACTER;
  if (form == UTF8) return utf8_add(text, code);
  if (form == UTF16 && code > 0xffff) {
    add_unit(text, 0xd800 + ((code - 0x10000) >> 10), 2);
    code = 0xdc00 + (code & 0x3ff);
  }
  add_unit(text, code, unit_size(form));
}

static Status *shape_decode(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(dim_add(shape_count(IN_SHAPE(0)), 1));
  for (int i = 1; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = SHAPE(UNKNOWN);
  return OK;
}

static Status *run_decode(OpContext *ctx) {
  SCOPED(vec_free) Characters characters = {0};
  tensor_set_int(OUT(0), 0, 0);
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    TRY(decode(ctx->kernel->state, tensor_str(IN(0), i), &characters));
    tensor_set_int(OUT(0), i + 1, (int64_t)characters.count);
  }
  for (int i = 1; i < ctx->num_outputs; i++) TRY(op_alloc(ctx, i, &SHAPE((int64_t)characters.count)));
  for (size_t i = 0; i < characters.count; i++) {
    ((int32_t *)OUT(1)->data)[i] = characters.items[i].code;
    if (ctx->num_outputs > 2) ((int64_t *)OUT(2)->data)[i] = characters.items[i].offset;
  }
  return OK;
}

static Status *shape_encode(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 1));
  TRY(require_rank(ctx, 1, 1));
  int64_t splits = tensor_dim(IN(1), 0);
  REQUIRE(splits != 0, "input_splits should contain at least one element");
  *OUT_SHAPE(0) = SHAPE(splits == UNKNOWN ? UNKNOWN : splits - 1);
  return OK;
}

static Status *run_encode(OpContext *ctx) {
  const Codec *codec = ctx->kernel->state;
  Splits splits;
  TRY(read_splits(ctx, IN(1), tensor_count(IN(0)), &splits));
  SCOPED(builder_free) StrBuilder text = {0};
  for (int64_t row = 0; row < splits.rows; row++) {
    for (int64_t i = splits.at[row]; i < splits.at[row + 1]; i++) {
      int32_t code = ((int32_t *)IN(0)->data)[i];
      bool is_valid = code >= 0 && code <= LAST_CODE_POINT && !is_surrogate(code);
      REQUIRE(is_valid || !codec->is_strict, "Code point is out of range for Unicode, or is a surrogate");
      if (is_valid || !codec->ignores)
        encode(codec->output.form, (uint32_t)(is_valid ? code : codec->replacement), &text);
    }
    TRY(set_built(OUT(0), row, &text));
  }
  return OK;
}

static Status *transcode(void *context, Str text, StrBuilder *result) {
  const Codec *codec = context;
  SCOPED(vec_free) Characters characters = {0};
  TRY(decode(codec, text, &characters));
  VEC_EACH (character, &characters) encode(codec->output.form, (uint32_t)character->code, result);
  return OK;
}

static Status *run_transcode(OpContext *ctx) { return map_strings(ctx, transcode, ctx->kernel->state); }

#define WITH_CODEC(name, shape, run) {name, shape, run, .state_size = sizeof(Codec), .prepare = prepare_codec}

OP_FAMILY(unicode_ops,  //
          WITH_CODEC("UnicodeDecode", shape_decode, run_decode),
          WITH_CODEC("UnicodeDecodeWithOffsets", shape_decode, run_decode),
          WITH_CODEC("UnicodeEncode", shape_encode, run_encode),
          WITH_CODEC("UnicodeTranscode", shape_unchanged, run_transcode));
