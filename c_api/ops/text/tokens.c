// Collecting tokens, and the driver of tokenizers.
#include "ops/text/tokens.h"

#include "base/utf8.h"
#include "base/work.h"
#include "ops/string/text.h"

Character character_at(Str text, size_t at) {
  if (!(text.data[at] & 0x80)) return (Character){text.data[at], at + 1};
  Str rest = str_slice(text, at, text.size);
  int32_t code = utf8_next(&rest);
  return (Character){code, text.size - rest.size};
}

Status *tokens_add(Tokens *tokens, Token token, Str prefix, Str text) {
  if (prefix.size) builder_add(&tokens->text, prefix);
  builder_add(&tokens->text, text);
  token.text_end = tokens->text.size;
  TRY_ALLOC(!tokens->text.failed && VEC_PUSH(&tokens->list, token));
  return OK;
}

Status *tokens_add_span(Tokens *tokens, Str source, size_t begin, size_t end) {
  Token token = {.begin = (int64_t)begin, .end = (int64_t)end};
  return tokens_add(tokens, token, (Str){0}, str_slice(source, begin, end));
}

Status *tokens_extend_last(Tokens *tokens, Str source, size_t begin, size_t end) {
  Token last = VEC_POP(&tokens->list);
  last.end = (int64_t)end;
  return tokens_add(tokens, last, (Str){0}, str_slice(source, begin, end));
}

void tokens_truncate(Tokens *tokens, size_t count) {
  tokens->list.count = count;
  builder_truncate(&tokens->text, count ? VEC_LAST(&tokens->list).text_end : 0);
}

Status *tokens_end_row(Tokens *tokens) {
  TRY_ALLOC(VEC_PUSH(&tokens->row_ends, tokens->list.count));
  return OK;
}

void tokens_free(Tokens *tokens) {
  vec_free(&tokens->list);
  vec_free(&tokens->row_ends);
  builder_free(&tokens->text);
}

Status *shape_vectors(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = SHAPE(UNKNOWN);
  return OK;
}

// A batch, cut into one part for each thread.
typedef struct Batch {
  const Tokenizer *tokenizer;
  const Tensor *strings;
  int count;
  Tokens parts[MAX_THREADS];
  Status *failures[MAX_THREADS];
} Batch;

static void batch_free(Batch *batch) {
  for (int i = 0; i < batch->count; i++) {
    tokens_free(&batch->parts[i]);
    status_free(batch->failures[i]);
  }
}

static Status *split_part(const Batch *batch, int64_t part, Tokens *tokens) {
  const Tokenizer *tokenizer = batch->tokenizer;
  int64_t total = tensor_count(batch->strings);
  int64_t share = ceil_div(total, batch->count);
  for (int64_t i = part * share; i < MIN(total, (part + 1) * share) && !work_should_stop(); i++)
    TRY(tokenizer->split(tokenizer->context, i, tensor_str(batch->strings, i), tokens));
  return OK;
}

static void split_parts(void *context, int64_t begin, int64_t end, int worker) {
  Batch *batch = context;
  for (int64_t part = begin; part < end; part++) {
    Tokens tokens = {0};  // On this thread's stack, so that threads write to no common cache line.
    batch->failures[part] = split_part(batch, part, &tokens);
    batch->parts[part] = tokens;
  }
}

static Status *write_tokens(const Tokens *tokens, TokenColumn column, Tensor *out, int64_t first) {
  size_t text_begin = 0;
  for (size_t i = 0; i < tokens->list.count; i++) {
    const Token *token = &tokens->list.items[i];
    int64_t at = first + (int64_t)i;
    if (column == TOKEN_TEXTS)
      TRY(set_string(out, at, str_slice(builder_str(&tokens->text), text_begin, token->text_end)));
    else
      tensor_set_int(out, at,
                     column == TOKEN_IDS    ? token->id
                     : column == TOKEN_ENDS ? token->end
                                            : token->begin);
    text_begin = token->text_end;
  }
  return OK;
}

static Status *output_tokens(OpContext *ctx, int output, const Batch *batch, TokenColumn column) {
  int64_t total = 0;
  for (int i = 0; i < batch->count; i++) total += (int64_t)batch->parts[i].list.count;
  REQUIRE(total <= INT32_MAX, "There are more than 2^31 tokens");
  TRY(op_alloc(ctx, output, &SHAPE(total)));
  int64_t first = 0;
  for (int i = 0; i < batch->count; i++) {
    TRY(write_tokens(&batch->parts[i], column, OUT(output), first));
    first += (int64_t)batch->parts[i].list.count;
  }
  return OK;
}

static Status *output_rows(OpContext *ctx, int output, const Batch *batch, TokenColumn column) {
  int64_t at = column == ROW_SPLITS;
  int64_t size = at;
  for (int i = 0; i < batch->count; i++) size += (int64_t)batch->parts[i].row_ends.count;
  TRY(op_alloc_zeros(ctx, output, &SHAPE(size)));
  int64_t total = 0;
  for (int i = 0; i < batch->count; i++) {
    size_t begin = 0;
    VEC_EACH (end, &batch->parts[i].row_ends) {
      int64_t length = (int64_t)(*end - begin);
      total += length;
      tensor_set_int(OUT(output), at++, column == ROW_SPLITS ? total : length);
      begin = *end;
    }
  }
  return OK;
}

Status *tokenize(OpContext *ctx, const Tensor *strings, const Tokenizer *tokenizer) {
  int64_t count = tensor_count(strings);
  double bytes = 0;
  for (int64_t i = 0; i < count; i++) bytes += (double)tensor_str(strings, i).size;
  int threads = threads_worth_using(ctx->run->threads, bytes * tokenizer->cycles_per_byte);
  SCOPED(batch_free) Batch batch = {tokenizer, strings, .count = (int)MAX(1, MIN(threads, count))};
  parallel_pieces(batch.count, batch.count, 1, split_parts, &batch);
  for (int i = 0; i < batch.count; i++) TRY(TAKE(batch.failures[i]));
  for (int i = 0; i < ctx->num_outputs; i++) {
    TokenColumn column = tokenizer->columns[i];
    TRY((column >= ROW_SPLITS ? output_rows : output_tokens)(ctx, i, &batch, column));
  }
  return OK;
}
