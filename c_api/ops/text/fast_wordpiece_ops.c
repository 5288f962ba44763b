// WordPiece in linear time, on the trie with failure links that TF-Text builds from a vocabulary. The method
// is LinMaxMatch, from "Fast WordPiece Tokenization" by Song and others.
#include "ops/drivers/ragged.h"
#include "ops/string/pattern.h"
#include "ops/string/text.h"
#include "ops/text/flat_model.h"
#include "ops/text/tokens.h"

// The fields of the model's table.
enum {
  TRIE,
  FAILURES,
  FAILURE_POPS,
  SUFFIX_ROOT,
  MAX_WORD_BYTES,
  SUFFIX_INDICATOR,
  UNKNOWN_TOKEN,
  UNKNOWN_ID,
  INDICATOR_PIECES,
  PUNCTUATION_NODE,
  IS_END_TO_END,
  CAN_DETOKENIZE,
  VOCABULARY,
  VOCABULARY_IS_SUFFIX,
};
enum { ROOT = 0, CYCLES_PER_BYTE = 30 };
#define NO_NODE UINT32_MAX

typedef struct Model {
  Str trie;
  Str failures;          // For each node: where to go on from, and which pieces of `pops` to give first.
  Str pops;              // Packed pieces.
  Str indicator_pieces;  // For a word that is just the suffix indicator.
  Str suffix_indicator, unknown_token;
  uint32_t suffix_root, punctuation_node, unknown_id;
  size_t max_word_bytes;
  const TextModule *unicode;  // Set if the model also cuts text into words.
} Model;

// A packed piece holds its length less one in 8 bits, its id in 22, and whether it continues a word.
static uint32_t piece_id(uint32_t piece) { return piece >> 8 & 0x3fffff; }

// The state of one word, which starts at `begin` in the text.
typedef struct Word {
  const Model *model;
  Str text;
  Tokens *tokens;
  size_t first_token;
  size_t begin, next_piece;
  uint32_t node;
} Word;

static Word word_at(const Model *model, Str text, size_t begin, Tokens *tokens) {
  return (Word){.model = model,
                .text = text,
                .tokens = tokens,
                .first_token = tokens->list.count,
                .begin = begin,
                .next_piece = begin};
}

static Status *add_piece(Word *word, uint32_t piece) {
  const Model *model = word->model;
  size_t begin = word->next_piece;
  bool is_first = begin == word->begin;
  size_t end = begin + (piece & 0xff) + 1 + (is_first && piece >> 30 ? model->suffix_indicator.size : 0);
  REQUIRE(end <= word->text.size, "The WordPiece model is malformed: a piece is longer than its word");
  word->next_piece = end;
  Token token = {.id = piece_id(piece), .begin = (int64_t)begin, .end = (int64_t)end};
  return tokens_add(word->tokens, token, is_first ? (Str){0} : model->suffix_indicator,
                    token.id == model->unknown_id ? model->unknown_token : str_slice(word->text, begin, end));
}

static Status *replace_by_unknown(const Word *word, size_t end) {
  tokens_truncate(word->tokens, word->first_token);
  Token token = {.id = (int32_t)word->model->unknown_id, .begin = (int64_t)word->begin, .end = (int64_t)end};
  return tokens_add(word->tokens, token, (Str){0}, word->model->unknown_token);
}

// Gives the pieces that are certain at this node, and moves to the node of what is left, if there is one.
static Status *follow_failure(Word *word, bool *is_stuck) {
  const Model *model = word->model;
  uint32_t link = flat_word(model->failures, 2 * (size_t)word->node);
  uint32_t piece = 0;
  if (trie_value(model->trie, word->node, &piece)) {
    TRY(add_piece(word, piece));
  } else if (link == NO_NODE) {
    *is_stuck = true;
    return OK;
  } else {
    uint32_t pops = flat_word(model->failures, 2 * (size_t)word->node + 1);  // A place, and a count less one.
    for (uint32_t i = 0; i <= (pops & 0xff); i++)
      TRY(add_piece(word, flat_word(model->pops, (pops >> 8) + i)));
  }
  word->node = link;
  return OK;
}

static Status *consume(Word *word, Str bytes, bool *is_stuck) {
  while (!*is_stuck && !trie_follow(word->model->trie, &word->node, bytes))
    TRY(follow_failure(word, is_stuck));
  return OK;
}

static Status *add_indicator(Word *word, size_t end) {
  Str pieces = word->model->indicator_pieces;
  size_t count = pieces.size / sizeof(uint32_t);
  if (count == 1 && piece_id(flat_word(pieces, 0)) == word->model->unknown_id)
    return replace_by_unknown(word, end);
  for (size_t i = 0; i < count; i++) TRY(add_piece(word, flat_word(pieces, i)));
  return OK;
}

static Status *finish_word(Word *word, size_t end) {
  const Model *model = word->model;
  if (word->node == ROOT) return OK;
  if (word->node == model->suffix_root && word->next_piece == word->begin) return add_indicator(word, end);
  bool is_stuck = false;
  while (!is_stuck && word->node != model->suffix_root && word->node != model->punctuation_node)
    TRY(follow_failure(word, &is_stuck));
  return is_stuck ? replace_by_unknown(word, end) : OK;
}

static Status *split_word(const void *context, int64_t index, Str text, Tokens *tokens) {
  Word word = word_at(context, text, 0, tokens);
  bool is_stuck = text.size > word.model->max_word_bytes;
  for (size_t i = 0; i < text.size && !is_stuck; i++)
    TRY(consume(&word, str_slice(text, i, i + 1), &is_stuck));
  TRY(is_stuck ? replace_by_unknown(&word, text.size) : finish_word(&word, text.size));
  return tokens_end_row(tokens);
}

// As in BERT, these are words of their own: punctuation, ASCII's symbols, and the Han ideographs.
static bool stands_alone(const Model *model, int32_t code) {
  static const int32_t ranges[][2] = {
      {'!', '/'},       {':', '@'},       {'[', '`'},         {'{', '~'},         {0x3400, 0x4dbf},
      {0x4e00, 0x9fff}, {0xf900, 0xfaff}, {0x20000, 0x2a6df}, {0x2a700, 0x2ceaf}, {0x2f800, 0x2fa1f}};
  for (size_t i = 0; i < COUNT_OF(ranges) && code >= ranges[i][0]; i++)
    if (code <= ranges[i][1]) return true;
  return code >= 0x80 && model->unicode->is_punctuation(code);
}

// The reader of a whole text. It remembers the last two characters that it has looked at.
typedef struct Cursor {
  size_t at;
  Character current, previous;
} Cursor;

// Moves on for as long as the trie has a way.
static Status *match(Word *word, Cursor *cursor) {
  bool is_stuck = false;
  while (cursor->at < word->text.size) {
    cursor->previous = cursor->current;
    cursor->current = character_at(word->text, cursor->at);
    size_t end = cursor->current.end;
    if (end - word->begin > word->model->max_word_bytes) break;
    TRY(consume(word, str_slice(word->text, cursor->at, end), &is_stuck));
    if (is_stuck) break;
    cursor->at = end;
  }
  return OK;
}

static Status *skip_unknown_word(const Word *word, Cursor *cursor) {
  cursor->at = cursor->current.end;
  while (cursor->at < word->text.size) {
    Character next = character_at(word->text, cursor->at);
    if (is_white_space(next.code) || stands_alone(word->model, next.code)) break;
    cursor->at = next.end;
  }
  return replace_by_unknown(word, cursor->at);
}

static Status *take_word(Word *word, Cursor *cursor) {
  TRY(match(word, cursor));
  if (cursor->at == word->text.size) return finish_word(word, cursor->at);
  bool is_at_space = is_white_space(cursor->current.code);
  bool is_at_boundary = is_at_space || stands_alone(word->model, cursor->current.code) ||
                        (cursor->at && stands_alone(word->model, cursor->previous.code));
  if (!is_at_boundary) return skip_unknown_word(word, cursor);
  TRY(finish_word(word, cursor->at));
  if (!is_at_space && cursor->at > word->begin) return OK;
  cursor->at = cursor->current.end;
  return is_at_space ? OK : replace_by_unknown(word, cursor->at);
}

static Status *split_text(const void *context, int64_t index, Str text, Tokens *tokens) {
  for (Cursor cursor = {0}; cursor.at < text.size;) {
    Word word = word_at(context, text, cursor.at, tokens);
    TRY(take_word(&word, &cursor));
  }
  return tokens_end_row(tokens);
}

static Status *shape_tokenize(OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++) TRY(require_rank(ctx, i, 1));
  return shape_vectors(ctx);
}

static Status *run_tokenize(OpContext *ctx) {
  Str buffer = {IN(1)->data, tensor_bytes(IN(1))};
  Model model = {.trie = flat_vector(buffer, TRIE, 4),
                 .failures = flat_vector(buffer, FAILURES, 8),
                 .pops = flat_vector(buffer, FAILURE_POPS, 4),
                 .indicator_pieces = flat_vector(buffer, INDICATOR_PIECES, 4),
                 .suffix_indicator = flat_vector(buffer, SUFFIX_INDICATOR, 1),
                 .unknown_token = flat_vector(buffer, UNKNOWN_TOKEN, 1),
                 .suffix_root = flat_integer(buffer, SUFFIX_ROOT),
                 .punctuation_node = flat_integer(buffer, PUNCTUATION_NODE),
                 .unknown_id = flat_integer(buffer, UNKNOWN_ID),
                 .max_word_bytes = flat_integer(buffer, MAX_WORD_BYTES)};
  REQUIRE(model.trie.size && model.failures.size, "The WordPiece model is malformed: it has no trie");
  if (flat_bool(buffer, IS_END_TO_END)) TRY(text_module_load(&model.unicode));
  Tokenizer tokenizer = {.split = model.unicode ? split_text : split_word,
                         .context = &model,
                         .cycles_per_byte = CYCLES_PER_BYTE,
                         .columns = {TOKEN_TEXTS, TOKEN_IDS, ROW_SPLITS, TOKEN_BEGINS, TOKEN_ENDS}};
  return tokenize(ctx, IN(0), &tokenizer);
}

static Status *join_pieces(Str buffer, const int32_t *ids, int64_t count, StrBuilder *text) {
  REQUIRE_OR(FAILED_PRECONDITION, flat_bool(buffer, CAN_DETOKENIZE),
             "Detokenize needs a model that was built with support_detokenization=True");
  Str vocabulary = flat_vector(buffer, VOCABULARY, 4);
  Str is_suffix = flat_vector(buffer, VOCABULARY_IS_SUFFIX, 1);
  for (int64_t i = 0; i < count; i++) {
    size_t id = (size_t)ids[i];
    REQUIRE_OR(OUT_OF_RANGE, id < MIN(vocabulary.size / 4, is_suffix.size), "Token ID out of bounds: %d",
               ids[i]);
    if (i == 0 && is_suffix.data[id]) builder_add(text, flat_vector(buffer, SUFFIX_INDICATOR, 1));
    if (i > 0 && !is_suffix.data[id]) builder_add_char(text, ' ');
    builder_add(text, flat_string_in(buffer, vocabulary, id));
  }
  return OK;
}

static Status *run_detokenize(OpContext *ctx) {
  Splits rows;
  TRY(read_splits(ctx, IN(1), tensor_count(IN(0)), &rows));
  TRY(op_alloc(ctx, 0, &SHAPE(rows.rows)));
  SCOPED(builder_free) StrBuilder text = {0};
  for (int64_t row = 0; row < rows.rows; row++) {
    TRY(join_pieces((Str){IN(2)->data, tensor_bytes(IN(2))}, tensor_at(IN(0), rows.at[row]),
                    rows.at[row + 1] - rows.at[row], &text));
    TRY(set_built(OUT(0), row, &text));
  }
  return OK;
}

OP_FAMILY(fast_wordpiece_ops,  //
          {"FastWordpieceTokenizeWithOffsets", shape_tokenize, run_tokenize},
          {"TFText>FastWordpieceDetokenize", shape_tokenize, run_detokenize});
