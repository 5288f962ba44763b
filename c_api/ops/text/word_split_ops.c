// TF-Text's ways to cut text into words: at a pattern, at white space, between scripts, or where told.
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/ragged.h"
#include "ops/string/pattern.h"
#include "ops/text/tokens.h"

enum { CYCLES_PER_BYTE = 20, REGEX_CYCLES_PER_BYTE = 200 };

// --- At a pattern ---

typedef struct Delimiters {
  const Pattern *all;
  const Pattern *kept;  // Those that become tokens too; or NULL.
} Delimiters;

static Status *split_at_pattern(const void *context, int64_t index, Str text, Tokens *tokens) {
  const Delimiters *delimiters = context;
  const TextModule *module = delimiters->all->module;
  text.size = strnlen(text.data, text.size);  // As in TF-Text.
  size_t at = 0;
  while (true) {
    RegexMatch match = {0};
    TRY(module->find(delimiters->all->regex, str_slice(text, at, text.size), &match));
    if (!match.is_found) break;
    REQUIRE(match.end, "The delimiter pattern '%s' matches the empty string",
            builder_text(&delimiters->all->source));
    size_t begin = (size_t)(match.group.data - text.data);
    if (begin > at) TRY(tokens_add_span(tokens, text, at, begin));
    bool is_kept = false;
    if (delimiters->kept) TRY(module->full_match(delimiters->kept->regex, match.group, &is_kept));
    if (is_kept) TRY(tokens_add_span(tokens, text, begin, begin + match.group.size));
    at += match.end;
  }
  if (at < text.size) TRY(tokens_add_span(tokens, text, at, text.size));
  return tokens_end_row(tokens);
}

// For ops whose first input is a batch of texts, and whose others are scalars.
static Status *shape_split(OpContext *ctx) {
  TRY(require_scalars(ctx, 1, ctx->num_inputs));
  return shape_vectors(ctx);
}

static Status *run_regex_split(OpContext *ctx) {
  SCOPED(object_release_scoped) Pattern *all = NULL;
  SCOPED(object_release_scoped) Pattern *kept = NULL;
  TRY(pattern_find(ctx->kernel->state, 0, tensor_str(IN(1), 0), &all));
  if (tensor_str(IN(2), 0).size) TRY(pattern_find(ctx->kernel->state, 1, tensor_str(IN(2), 0), &kept));
  Tokenizer tokenizer = {.split = split_at_pattern,
                         .context = &(Delimiters){all, kept},
                         .cycles_per_byte = REGEX_CYCLES_PER_BYTE,
                         .columns = {TOKEN_TEXTS, TOKEN_BEGINS, TOKEN_ENDS, ROW_SPLITS}};
  return tokenize(ctx, IN(0), &tokenizer);
}

// --- At the characters of a bit set ---

static bool bit_is_set(Str bits, int32_t code) {
  return code >= 0 && (size_t)code / 8 < bits.size && (bits.data[code / 8] >> code % 8 & 1);
}

static Status *split_at_spaces(const void *context, int64_t index, Str text, Tokens *tokens) {
  const Str *spaces = context;
  size_t begin = 0;
  for (size_t at = 0; at < text.size;) {
    Character character = character_at(text, at);
    if (bit_is_set(*spaces, character.code)) {
      // TF-Text leaves all but the last byte of the space on the word, and models were trained on that.
      if (begin < at) TRY(tokens_add_span(tokens, text, begin, character.end - 1));
      begin = character.end;
    }
    at = character.end;
  }
  if (begin < text.size) TRY(tokens_add_span(tokens, text, begin, text.size));
  return tokens_end_row(tokens);
}

static Status *shape_space_split(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 1));
  return shape_split(ctx);
}

static Status *run_space_split(OpContext *ctx) {
  Str spaces = tensor_str(IN(1), 0);
  Tokenizer tokenizer = {.split = split_at_spaces,
                         .context = &spaces,
                         .cycles_per_byte = CYCLES_PER_BYTE,
                         .columns = {TOKEN_TEXTS, ROW_SPLITS, TOKEN_BEGINS, TOKEN_ENDS}};
  return tokenize(ctx, IN(0), &tokenizer);
}

// --- Where logits or labels say ---

typedef struct Decisions {
  const Tensor *logits;   // [texts, characters, 2]: to split, and to merge. Or NULL.
  const int32_t *labels;  // Otherwise: 0 to split.
  Splits label_rows;
  bool splits_after_space;
} Decisions;

static bool starts_word(const Decisions *decisions, int64_t row, int64_t position) {
  if (!decisions->logits) return decisions->labels[decisions->label_rows.at[row] + position] == 0;
  const float *pair = tensor_at(decisions->logits, 2 * (row * tensor_dim(decisions->logits, 1) + position));
  return pair[0] > pair[1];
}

// By its first byte alone, which is how TF-Text counts the characters that decisions belong to.
static size_t character_size(char first) {
  uint8_t byte = (uint8_t)first;
  return 1U + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
}

static Status *split_as_decided(const void *context, int64_t row, Str text, Tokens *tokens) {
  const Decisions *decisions = context;
  int64_t count = decisions->logits ? tensor_dim(decisions->logits, 1)
                                    : decisions->label_rows.at[row + 1] - decisions->label_rows.at[row];
  size_t first = tokens->list.count;
  bool follows_space = false;
  int64_t position = 0;
  for (size_t at = 0; at < text.size; position++) {
    REQUIRE(position < count, "Number of %s, %jd, is insufficient for text \"%.*s\"",
            decisions->logits ? "logits" : "labels", count, STR_ARGS(text));
    size_t end = MIN(at + character_size(text.data[at]), text.size);
    bool is_space = is_white_space(character_at(text, at).code);
    bool starts = starts_word(decisions, row, position) || tokens->list.count == first ||
                  (follows_space && decisions->splits_after_space);
    if (!is_space) TRY((starts ? tokens_add_span : tokens_extend_last)(tokens, text, at, end));
    follows_space = is_space;
    at = end;
  }
  return tokens_end_row(tokens);
}

static Status *tokenize_as_decided(OpContext *ctx, const Decisions *decisions) {
  Tokenizer tokenizer = {.split = split_as_decided,
                         .context = decisions,
                         .cycles_per_byte = CYCLES_PER_BYTE,
                         .columns = {TOKEN_TEXTS, ROW_SPLITS, TOKEN_BEGINS, TOKEN_ENDS}};
  return tokenize(ctx, IN(0), &tokenizer);
}

static Status *shape_from_logits(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 1));
  TRY(require_shape(ctx, 1, &SHAPE(shape_dim(IN_SHAPE(0), 0), UNKNOWN, 2)));
  TRY(require_rank(ctx, 2, 0));
  return shape_vectors(ctx);
}

static Status *run_from_logits(OpContext *ctx) {
  return tokenize_as_decided(ctx, &(Decisions){.logits = IN(1), .splits_after_space = tensor_int(IN(2), 0)});
}

static Status *shape_all_vectors(OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++) TRY(require_rank(ctx, i, 1));
  return shape_vectors(ctx);
}

static Status *run_from_labels(OpContext *ctx) {
  Decisions decisions = {.labels = IN(1)->data,
                         .splits_after_space = attr_bool(ctx->attrs, "force_split_at_break_character")};
  TRY(read_splits(ctx, IN(2), tensor_count(IN(1)), &decisions.label_rows));
  REQUIRE(decisions.label_rows.rows == tensor_count(IN(0)), "There are %jd rows of labels for %jd texts",
          decisions.label_rows.rows, tensor_count(IN(0)));
  return tokenize_as_decided(ctx, &decisions);
}

// --- Rows of code points ---

typedef struct CodeWords {
  int64_t *codes, *splits, *begins, *ends;
  int64_t num_codes, count;
  const TextModule *scripts;  // If set, words end where the script changes, and else at white space.
  bool keeps_spaces;
} CodeWords;

static void split_codes(CodeWords *words, const int32_t *codes, int64_t count) {
  int32_t last_class = INVALID_SCRIPT;
  bool follows_space = false;
  bool is_open = false;
  for (int64_t i = 0; i < count; i++) {
    bool is_space = is_white_space(codes[i]);
    int32_t class = words->scripts ? words->scripts->script(codes[i]) : is_space;
    if (class != last_class || (words->keeps_spaces && is_space != follows_space)) is_open = false;
    last_class = class;
    follows_space = is_space;
    if (is_space && !words->keeps_spaces) continue;
    if (!is_open) words->begins[words->count++] = i;
    is_open = true;
    words->codes[words->num_codes++] = codes[i];
    words->splits[words->count] = words->num_codes;
    words->ends[words->count - 1] = i + 1;
  }
}

enum { AT_SPACES, BETWEEN_SCRIPTS };

static Status *run_split_codes(OpContext *ctx) {
  int64_t total = tensor_count(IN(0));
  Splits rows;
  TRY(read_splits(ctx, IN(1), total, &rows));
  CodeWords words = {.codes = SCRATCH(int64_t, total),
                     .splits = SCRATCH(int64_t, total + 1),
                     .begins = SCRATCH(int64_t, total),
                     .ends = SCRATCH(int64_t, total),
                     .keeps_spaces = attr_bool(ctx->attrs, "keep_whitespace")};
  int64_t *word_rows = SCRATCH(int64_t, rows.rows + 1);
  TRY_ALLOC(words.codes && words.splits && words.begins && words.ends && word_rows);
  if (ctx->op->variant == BETWEEN_SCRIPTS) TRY(text_module_load(&words.scripts));
  words.splits[0] = 0;
  word_rows[0] = 0;
  for (int64_t row = 0; row < rows.rows; row++) {
    split_codes(&words, tensor_at(IN(0), rows.at[row]), rows.at[row + 1] - rows.at[row]);
    word_rows[row + 1] = words.count;
  }
  TRY(op_output_ints(ctx, 0, &SHAPE(words.num_codes), words.codes));
  TRY(output_splits(ctx, 1, (Splits){words.splits, words.count}));
  TRY(op_output_ints(ctx, 2, &SHAPE(words.count), words.begins));
  TRY(op_output_ints(ctx, 3, &SHAPE(words.count), words.ends));
  return output_splits(ctx, 4, (Splits){word_rows, rows.rows});
}

static Status *run_script(OpContext *ctx) {
  const TextModule *module = NULL;
  TRY(text_module_load(&module));
  const int32_t *codes = IN(0)->data;
  int32_t *scripts = OUT(0)->data;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) scripts[i] = module->script(codes[i]);
  return OK;
}

OP_FAMILY(word_split_ops,  //
          {"RegexSplitWithOffsets", shape_split, run_regex_split, CACHES_PATTERNS},
          {"TFText>WhitespaceTokenizeWithOffsetsV2", shape_space_split, run_space_split},
          {"TokenizerFromLogits", shape_from_logits, run_from_logits},
          {"SplitMergeTokenizeWithOffsets", shape_all_vectors, run_from_labels},
          {"WhitespaceTokenizeWithOffsets", shape_all_vectors, run_split_codes, .variant = AT_SPACES},
          {"UnicodeScriptTokenizeWithOffsets", shape_all_vectors, run_split_codes,
           .variant = BETWEEN_SCRIPTS},
          {"UnicodeScript", shape_unchanged, run_script});
