// The driver of tokenizers: it shares a batch of strings among threads, and makes outputs of their tokens.
#pragma once

#include "core/op/kernel.h"

typedef struct Token {
  int64_t id;
  int64_t begin, end;  // In the source's bytes.
  size_t text_end;     // Set by tokens_add.
} Token;

// Rows of tokens. All zeros is empty.
typedef struct Tokens {
  VEC(Token) list;
  VEC(size_t) row_ends;
  StrBuilder text;  // Of all tokens, one after another.
} Tokens;

// Adds a token whose text is the prefix and then `text`.
MUST_USE Status *tokens_add(Tokens *tokens, Token token, Str prefix, Str text);
// Adds the bytes [begin, end) of the source.
MUST_USE Status *tokens_add_span(Tokens *tokens, Str source, size_t begin, size_t end);
// Makes the last token longer by the bytes [begin, end) of the source.
MUST_USE Status *tokens_extend_last(Tokens *tokens, Str source, size_t begin, size_t end);
void tokens_truncate(Tokens *tokens, size_t count);
MUST_USE Status *tokens_end_row(Tokens *tokens);
void tokens_free(Tokens *tokens);

// What an output holds.
typedef enum TokenColumn {
  TOKEN_TEXTS,
  TOKEN_IDS,
  TOKEN_BEGINS,
  TOKEN_ENDS,
  ROW_SPLITS,
  ROW_LENGTHS
} TokenColumn;

typedef struct Tokenizer {
  // Adds the tokens of the string at `index`, and ends their row. Threads may call it at once.
  Status *(*split)(const void *context, int64_t index, Str text, Tokens *tokens);
  const void *context;
  double cycles_per_byte;
  TokenColumn columns[5];  // One for each output.
} Tokenizer;

// Gives all of the op's outputs.
MUST_USE Status *tokenize(OpContext *ctx, const Tensor *strings, const Tokenizer *tokenizer);

// A shape rule: every output is a vector.
Status *shape_vectors(OpContext *ctx);

// Unicode's White_Space property.
static inline bool is_white_space(int32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) ||
         code == 0x2028 || code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

// The character that starts at byte `at`, or NOT_A_CHARACTER; and where the next one does.
typedef struct Character {
  int32_t code;
  size_t end;
} Character;
Character character_at(Str text, size_t at);
