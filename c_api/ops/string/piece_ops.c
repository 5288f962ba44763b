// Measuring strings, and taking them apart.
#include "base/number.h"
#include "base/utf8.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/walk.h"
#include "ops/string/text.h"

static Status *run_length(OpContext *ctx) {
  bool in_characters = attr_is(ctx->attrs, "unit", "UTF8_CHAR");
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    Str text = tensor_str(IN(0), i);
    size_t length = text.size;
    for (size_t at = 0; in_characters && at < text.size; at++) length -= utf8_continues(text.data[at]);
    ((int32_t *)OUT(0)->data)[i] = (int32_t)length;
  }
  return OK;
}

static Status *run_strip(OpContext *ctx) {
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++)
    TRY(set_string(OUT(0), i, str_trim(tensor_str(IN(0), i))));
  return OK;
}

// --- Substr ---

static Status *shape_substr(OpContext *ctx) {
  Shape shape = *IN_SHAPE(1);
  TRY(status_prefix(shape_merge(&shape, IN_SHAPE(2)), "pos and len should have the same shape: "));
  return shape_broadcast(IN_SHAPE(0), &shape, OUT_SHAPE(0));
}

// Moves `*at` by that many characters, as far as the text goes. False if it ends first.
static bool skip_forward(Str text, int64_t characters, size_t *at) {
  for (; characters > 0 && *at < text.size; characters--) {
    do ++*at;
    while (*at < text.size && utf8_continues(text.data[*at]));
  }
  return characters <= 0;
}

static bool skip_back(Str text, uint64_t characters, size_t *at) {
  for (; characters && *at; characters--) {
    do --*at;
    while (*at && utf8_continues(text.data[*at]));
  }
  return !characters;
}

// A negative length takes all that is left of bytes, and none of characters.
static bool cut(Str *text, int64_t position, int64_t length, bool in_characters) {
  size_t begin = position < 0 ? text->size : 0;
  if (!in_characters) {
    begin += (size_t)position;
    if (begin > text->size) return false;
    *text = (Str){text->data + begin, MIN((size_t)length, text->size - begin)};
    return true;
  }
  if (position < 0 ? !skip_back(*text, -(uint64_t)position, &begin) : !skip_forward(*text, position, &begin))
    return false;
  size_t end = begin;
  if (position < 0 && length < 0) return false;
  skip_forward(*text, length, &end);
  *text = str_slice(*text, begin, end);
  return true;
}

static Status *run_substr(OpContext *ctx) {
  bool in_characters = attr_is(ctx->attrs, "unit", "UTF8_CHAR");
  const int64_t *positions = op_indices(ctx, IN(1)), *lengths = op_indices(ctx, IN(2));
  TRY_ALLOC(positions && lengths);
  Walk walk;
  Cursor cursor;
  walk_broadcast(&walk, OUT_SHAPE(0), (const Shape *[]){IN_SHAPE(0), IN_SHAPE(1)}, 2);
  cursor_start(&cursor, &walk, walk.rank, 0);
  for (int64_t i = 0, count = tensor_count(OUT(0)); i < count; i++, cursor_advance(&cursor, 1)) {
    Str text = tensor_str(IN(0), cursor.offsets[0]);
    int64_t position = positions[cursor.offsets[1]];
    REQUIRE(cut(&text, position, lengths[cursor.offsets[1]], in_characters),
            "pos %jd out of range for string b'%.*s' at index %jd", position, STR_ARGS(text), i);
    TRY(set_string(OUT(0), i, text));
  }
  return OK;
}

// --- Splitting ---

typedef struct Splitter {
  Str separator;
  bool is_delimiter[256], skips_empty;
  int64_t most_splits;  // Negative for no limit.
  VEC(Str) tokens;
  bool failed;
} Splitter;

static void splitter_free(Splitter *splitter) { vec_free(&splitter->tokens); }
static void add_token(Splitter *splitter, Str token) {
  splitter->failed |= !VEC_PUSH(&splitter->tokens, token);
}

// At any byte of the separator; or with none, between all bytes.
static void split_at_bytes(Splitter *splitter, Str text) {
  for (size_t at = 0; !splitter->separator.size && at < text.size; at++)
    add_token(splitter, str_slice(text, at, at + 1));
  if (!splitter->separator.size || !text.size) return;
  for (size_t begin = 0, at = 0; at <= text.size; at++) {
    if (at < text.size && !splitter->is_delimiter[(uint8_t)text.data[at]]) continue;
    if (at > begin || !splitter->skips_empty) add_token(splitter, str_slice(text, begin, at));
    begin = at + 1;
  }
}

static void split_at_spaces(Splitter *splitter, Str text) {
  for (int64_t splits = 0;; splits++) {
    while (text.size && is_space(text.data[0])) text = str_slice(text, 1, text.size);
    if (splits == splitter->most_splits) return add_token(splitter, text);
    size_t end = 0;
    while (end < text.size && !is_space(text.data[end])) end++;
    if (!end) return;
    add_token(splitter, str_slice(text, 0, end));
    text = str_slice(text, end, text.size);
  }
}

// As Python's str.split.
static void split_at_text(Splitter *splitter, Str text) {
  Str separator = splitter->separator;
  if (!splitter->most_splits) return add_token(splitter, text);
  if (!separator.size) return split_at_spaces(splitter, text);
  for (int64_t splits = 0; splits != splitter->most_splits; splits++) {
    const char *found = memmem(text.data, text.size, separator.data, separator.size);
    if (!found) break;
    add_token(splitter, str_slice(text, 0, (size_t)(found - text.data)));
    text = str_slice(text, (size_t)(found - text.data) + separator.size, text.size);
  }
  add_token(splitter, text);
}

static Status *shape_split(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(UNKNOWN, 2);
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  *OUT_SHAPE(2) = SHAPE(2);
  TRY(require_rank(ctx, 0, 1));
  return require_rank(ctx, 1, 0);
}

static Status *run_split(OpContext *ctx) {
  SCOPED(splitter_free)
  Splitter splitter = {tensor_str(IN(1), 0), .skips_empty = attr_bool(ctx->attrs, "skip_empty"),
                       .most_splits = attr_int(ctx->attrs, "maxsplit")};
  for (size_t i = 0; i < splitter.separator.size; i++)
    splitter.is_delimiter[(uint8_t)splitter.separator.data[i]] = true;
  int64_t rows = tensor_count(IN(0)), widest = 0, *counts = SCRATCH(int64_t, rows);
  TRY_ALLOC(counts);
  for (int64_t row = 0; row < rows; row++) {
    size_t before = splitter.tokens.count;
    (ctx->op->variant ? split_at_text : split_at_bytes)(&splitter, tensor_str(IN(0), row));
    counts[row] = (int64_t)(splitter.tokens.count - before);
    widest = MAX(widest, counts[row]);
  }
  TRY_ALLOC(!splitter.failed);
  TRY(op_alloc(ctx, 0, &SHAPE((int64_t)splitter.tokens.count, 2)));
  int64_t *index = OUT(0)->data;
  for (int64_t row = 0; row < rows; row++)
    for (int64_t column = 0; column < counts[row]; column++) *index++ = row, *index++ = column;
  TRY(output_strings(ctx, 1, splitter.tokens.items, splitter.tokens.count));
  return op_output_ints(ctx, 2, &SHAPE(2), (int64_t[]){rows, widest});
}

OP_FAMILY(piece_ops,                                      //
          {"StringLength", shape_unchanged, run_length},  //
          {"StringStrip", shape_unchanged, run_strip},    //
          {"Substr", shape_substr, run_substr},           //
          {"StringSplit", shape_split, run_split, .flags = OP_OWN_OUTPUTS},
          {"StringSplitV2", shape_split, run_split, .flags = OP_OWN_OUTPUTS, .variant = true});
