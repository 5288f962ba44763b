// WordPiece with a lookup table: each word becomes the longest pieces of the vocabulary, from the left.
#include "ops/lookup/table.h"
#include "ops/text/tokens.h"

enum { NOT_IN_VOCABULARY = -1, CYCLES_PER_BYTE = 100 };

typedef struct Wordpiece {
  Table *vocabulary;
  Str suffix_indicator, unknown_token;
  int64_t max_word_bytes, max_piece_characters;
  bool uses_unknown_token, splits_unknown_characters;
} Wordpiece;

static Status *is_in_vocabulary(Table *vocabulary, Str piece, bool *is_known) {
  TString key = {.view = {.tag = piece.size << 2 | TSTRING_VIEW, .text = piece.data}};
  int64_t absent = NOT_IN_VOCABULARY;
  int64_t id = absent;
  TRY(table_find(vocabulary, &(Tensor){DT_STRING, .data = &key}, &(Tensor){DT_INT64, .data = &absent},
                 &(Tensor){DT_INT64, .data = &id}, 1));
  *is_known = id != absent;
  return OK;
}

typedef struct Candidates {
  StrBuilder longest;  // With its prefix. The others are the start of it.
  VEC(size_t) ends;
} Candidates;

static void candidates_free(Candidates *candidates) {
  builder_free(&candidates->longest);
  vec_free(&candidates->ends);
}

// Gives the end of the longest piece that starts at `begin`, or else `begin`.
static Status *longest_piece(const Wordpiece *wordpiece, Str word, size_t begin, Candidates *candidates,
                             size_t *end) {
  size_t limit = wordpiece->max_piece_characters > 0 ? (size_t)wordpiece->max_piece_characters : SIZE_MAX;
  size_t last = begin;
  candidates->ends.count = 0;
  while (last < word.size && candidates->ends.count < limit) {
    last = character_at(word, last).end;
    TRY_ALLOC(VEC_PUSH(&candidates->ends, last));
  }
  builder_truncate(&candidates->longest, 0);
  if (begin) builder_add(&candidates->longest, wordpiece->suffix_indicator);
  builder_add(&candidates->longest, str_slice(word, begin, last));
  TRY_ALLOC(!candidates->longest.failed);
  while (candidates->ends.count) {
    *end = VEC_POP(&candidates->ends);
    Str piece = {candidates->longest.data, candidates->longest.size - (last - *end)};
    bool is_known = false;
    TRY(is_in_vocabulary(wordpiece->vocabulary, piece, &is_known));
    if (is_known) return OK;
  }
  *end = begin;
  return OK;
}

static Status *add_piece(const Wordpiece *wordpiece, Str word, size_t begin, size_t end, bool is_known,
                         Tokens *tokens) {
  Str text =
      is_known || !wordpiece->uses_unknown_token ? str_slice(word, begin, end) : wordpiece->unknown_token;
  return tokens_add(tokens, (Token){.begin = (int64_t)begin, .end = (int64_t)end},
                    begin ? wordpiece->suffix_indicator : (Str){0}, text);
}

static Status *add_pieces(const Wordpiece *wordpiece, Str word, Tokens *tokens) {
  SCOPED(candidates_free) Candidates candidates = {0};
  size_t first = tokens->list.count;
  for (size_t begin = 0, end = 0; begin < word.size; begin = end) {
    TRY(longest_piece(wordpiece, word, begin, &candidates, &end));
    bool is_known = end > begin;
    if (!is_known && !wordpiece->splits_unknown_characters) {
      tokens_truncate(tokens, first);
      return add_piece(wordpiece, word, 0, word.size, false, tokens);
    }
    if (!is_known) end = character_at(word, begin).end;
    TRY(add_piece(wordpiece, word, begin, end, is_known, tokens));
  }
  return OK;
}

static Status *split_word(const void *context, int64_t index, Str word, Tokens *tokens) {
  const Wordpiece *wordpiece = context;
  if ((int64_t)word.size <= wordpiece->max_word_bytes) {
    TRY(add_pieces(wordpiece, word, tokens));
  } else {
    // TF-Text ends such a word's offsets with the length of what stands for it.
    Str text = wordpiece->uses_unknown_token ? wordpiece->unknown_token : word;
    TRY(tokens_add_span(tokens, text, 0, text.size));
  }
  return tokens_end_row(tokens);
}

static Status *shape_wordpiece(OpContext *ctx) {
  TRY(require_rank(ctx, 1, 0));
  return shape_vectors(ctx);
}

static Status *run_wordpiece(OpContext *ctx) {
  const Attrs *attrs = ctx->attrs;
  Wordpiece wordpiece = {.suffix_indicator = attr_str(attrs, "suffix_indicator"),
                         .unknown_token = attr_str(attrs, "unknown_token"),
                         .max_word_bytes = attr_int(attrs, "max_bytes_per_word"),
                         .max_piece_characters = attr_int(attrs, "max_chars_per_token"),
                         .uses_unknown_token = attr_bool(attrs, "use_unknown_token"),
                         .splits_unknown_characters = attr_bool(attrs, "split_unknown_characters")};
  TRY(tensor_object(IN(1), &table_type, &wordpiece.vocabulary));
  const TableKind *kind = &wordpiece.vocabulary->kind;
  REQUIRE(kind->key_dtype == DT_STRING && kind->value_dtype == DT_INT64 && kind->value_shape.rank == 0,
          "A vocabulary is a table from string to int64, not from %s to %s%s", dtype_name(kind->key_dtype),
          dtype_name(kind->value_dtype), SHAPE_TEXT(&kind->value_shape));
  TokenColumn rows = attr_is(attrs, "output_row_partition_type", "row_splits") ? ROW_SPLITS : ROW_LENGTHS;
  Tokenizer tokenizer = {.split = split_word,
                         .context = &wordpiece,
                         .cycles_per_byte = CYCLES_PER_BYTE,
                         .columns = {TOKEN_TEXTS, rows, TOKEN_BEGINS, TOKEN_ENDS}};
  return tokenize(ctx, IN(0), &tokenizer);
}

OP_FAMILY(wordpiece_ops,
          {"WordpieceTokenizeWithOffsets", shape_wordpiece, run_wordpiece, 0, OP_READS_RESOURCES});
