// TF-Text's SentencePiece ops, through the sentencepiece module.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/ragged.h"
#include "ops/modules.h"
#include "ops/string/text.h"
#include "ops/text/tokens.h"

enum { CYCLES_PER_BYTE = 500, NO_MARKER = -1 };

typedef struct Sentencepiece {
  Resource resource;
  const SentencepieceModule *module;
  PieceModel *model;
} Sentencepiece;

static void sentencepiece_destroy(Object *object) {
  Sentencepiece *self = (Sentencepiece *)object;
  if (self->model) self->module->free_model(self->model);
  resource_destroy(object);
}

static const ObjectType sentencepiece_type = {"Sentencepiece", sizeof(Sentencepiece), sentencepiece_destroy};

static Status *load_model(void *resource, void *kernel) {
  Sentencepiece *self = resource;
  Str proto = attr_str(&((Kernel *)kernel)->attrs, "model");
  REQUIRE(proto.size, "Model argument must be specified.");
  TRY(sentencepiece_module_load(&self->module));
  return status_prefix(self->module->load(proto, &self->model), "Cannot read the SentencePiece model: ");
}

static Status *prepare_handle(Kernel *kernel, void *state) {
  return kernel_resource(kernel, attr_bool(&kernel->attrs, "use_node_name_sharing"), &sentencepiece_type,
                         load_model, kernel, state);
}

static Status *run_handle(OpContext *ctx) { return op_output_object(ctx, 0, *(Object **)ctx->kernel->state); }

static Status *find_piece(const Sentencepiece *self, int64_t id, Str *piece) {
  int size = self->module->vocabulary_size(self->model);
  REQUIRE_OR(OUT_OF_RANGE, id >= 0 && id < size, "Invalid id: %jd. The vocabulary has %d pieces", id, size);
  *piece = self->module->piece_of(self->model, (int)id);
  return OK;
}

// What the last three inputs ask for: markers are put around the pieces, and then all is reversed.
typedef struct Framing {
  const Sentencepiece *self;
  int markers[2];  // The ids of <s> and </s>, or NO_MARKER.
  bool reverses;
} Framing;

static Status *read_framing(const OpContext *ctx, Framing *framing) {
  TRY(tensor_object(IN(0), &sentencepiece_type, &framing->self));
  const Sentencepiece *self = framing->self;
  int first = ctx->num_inputs - 3;
  for (int is_end = 0; is_end < 2; is_end++) {
    bool is_wanted = tensor_int(IN(first + is_end), 0);
    framing->markers[is_end] = is_wanted ? self->module->marker_id(self->model, is_end) : NO_MARKER;
    REQUIRE_OR(INTERNAL, !is_wanted || framing->markers[is_end] >= 0, "id for `%s` is not defined.",
               is_end ? "</s>" : "<s>");
  }
  framing->reverses = tensor_int(IN(first + 2), 0);
  return OK;
}

// --- From text ---

typedef struct Encoding {
  PieceSink sink;
  const Framing *framing;
  Tokens pieces;  // Of the encoding that is being delivered.
  Tokens *tokens;
} Encoding;

static void encoding_free(Encoding *encoding) { tokens_free(&encoding->pieces); }

static Status *take_piece(PieceSink *sink, int id, Str piece, int64_t begin, int64_t end) {
  return tokens_add(&((Encoding *)sink)->pieces, (Token){.id = id, .begin = begin, .end = end}, (Str){0},
                    piece);
}

static Status *add_marker(Encoding *encoding, bool is_end) {
  const Sentencepiece *self = encoding->framing->self;
  int id = encoding->framing->markers[is_end];
  if (id == NO_MARKER) return OK;
  return tokens_add(encoding->tokens, (Token){.id = id}, (Str){0}, self->module->piece_of(self->model, id));
}

static Status *end_encoding(PieceSink *sink) {
  Encoding *encoding = (Encoding *)sink;
  Tokens *pieces = &encoding->pieces;
  bool reverses = encoding->framing->reverses;
  TRY(add_marker(encoding, reverses));
  for (size_t i = 0; i < pieces->list.count; i++) {
    size_t at = reverses ? pieces->list.count - 1 - i : i;
    const Token *piece = &pieces->list.items[at];
    Str text = str_slice(builder_str(&pieces->text), at ? piece[-1].text_end : 0, piece->text_end);
    TRY(tokens_add(encoding->tokens, *piece, (Str){0}, text));
  }
  TRY(add_marker(encoding, !reverses));
  tokens_truncate(pieces, 0);
  return tokens_end_row(encoding->tokens);
}

typedef struct Request {
  Framing framing;
  const Tensor *nbest_size, *alpha;  // Each is a scalar, or has an element for each text.
  bool gives_all;
} Request;

static Status *encode(const void *context, int64_t index, Str text, Tokens *tokens) {
  const Request *request = context;
  PieceSampling sampling = {
      .nbest_size = (int)tensor_int(request->nbest_size, tensor_rank(request->nbest_size) ? index : 0),
      .alpha = (float)tensor_real(request->alpha, tensor_rank(request->alpha) ? index : 0),
      .gives_all = request->gives_all};
  SCOPED(encoding_free)
  Encoding encoding = {.sink = {take_piece, end_encoding}, .framing = &request->framing, .tokens = tokens};
  const Sentencepiece *self = request->framing.self;
  return self->module->encode(self->model, text, &sampling, &encoding.sink);
}

static Status *shape_tokenize(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  TRY(require_rank(ctx, 1, 1));
  TRY(require_scalars(ctx, 4, 7));
  for (int i = 2; i < 4; i++) {
    TRY(require_rank_between(ctx, i, 0, 1));
    if (IN_SHAPE(i)->rank == 1) TRY(at_run_time(require_shape(ctx, i, IN_SHAPE(1))));
  }
  return shape_vectors(ctx);
}

static Status *run_tokenize(OpContext *ctx) {
  Request request = {.nbest_size = IN(2), .alpha = IN(3), .gives_all = attr_bool(ctx->attrs, "return_nbest")};
  TRY(read_framing(ctx, &request.framing));
  REQUIRE(!request.gives_all || (tensor_rank(IN(2)) == 0 && tensor_int(IN(2), 0) >= 1),
          "With return_nbest, nbest_size must be a scalar of at least 1");
  TokenColumn values = OUT(0)->dtype == DT_STRING ? TOKEN_TEXTS : TOKEN_IDS;
  Tokenizer tokenizer = {.split = encode,
                         .context = &request,
                         .cycles_per_byte = CYCLES_PER_BYTE,
                         .columns = {values, ROW_SPLITS, TOKEN_BEGINS, TOKEN_ENDS}};
  return tokenize(ctx, IN(1), &tokenizer);
}

// --- To text ---

static Status *shape_detokenize(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  TRY(require_rank(ctx, 1, 1));
  TRY(require_rank(ctx, 2, 1));
  TRY(require_scalars(ctx, 3, 6));
  return shape_vectors(ctx);
}

// The markers stand for no text, so only reversing matters here.
static Status *run_detokenize(OpContext *ctx) {
  Framing framing;
  Splits rows;
  TRY(read_framing(ctx, &framing));
  TRY(read_splits(ctx, IN(2), tensor_count(IN(1)), &rows));
  TRY(op_alloc(ctx, 0, &SHAPE(rows.rows)));
  const Sentencepiece *self = framing.self;
  Str *pieces = SCRATCH(Str, tensor_count(IN(1)));
  TRY_ALLOC(pieces);
  SCOPED(builder_free) StrBuilder text = {0};
  for (int64_t row = 0; row < rows.rows; row++) {
    int64_t count = rows.at[row + 1] - rows.at[row];
    for (int64_t i = 0; i < count; i++) {
      int64_t at = rows.at[row] + (framing.reverses ? count - 1 - i : i);
      if (IN(1)->dtype == DT_STRING)
        pieces[i] = tensor_str(IN(1), at);
      else
        TRY(find_piece(self, tensor_int(IN(1), at), &pieces[i]));
    }
    TRY(self->module->decode(self->model, pieces, (size_t)count, &text));
    TRY(set_built(OUT(0), row, &text));
  }
  return OK;
}

// --- The vocabulary ---

static Status *run_size(OpContext *ctx) {
  const Sentencepiece *self = NULL;
  TRY(tensor_object(IN(0), &sentencepiece_type, &self));
  tensor_set_int(OUT(0), 0, self->module->vocabulary_size(self->model));
  return OK;
}

static Status *shape_look_up(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(1);
  return require_rank(ctx, 0, 0);
}

static Status *run_look_up(OpContext *ctx) {
  const Sentencepiece *self = NULL;
  TRY(tensor_object(IN(0), &sentencepiece_type, &self));
  for (int64_t i = 0, count = tensor_count(IN(1)); i < count; i++) {
    if (IN(1)->dtype == DT_STRING) {
      tensor_set_int(OUT(0), i, self->module->id_of(self->model, tensor_str(IN(1), i)));
      continue;
    }
    Str piece = {0};
    TRY(find_piece(self, tensor_int(IN(1), i), &piece));
    TRY(set_string(OUT(0), i, piece));
  }
  return OK;
}

#define USES_MODEL(name, shape, run) {name, shape, run, .flags = OP_READS_RESOURCES}

OP_FAMILY(sentencepiece_ops,  //
          {"SentencepieceOp", shape_scalars, run_handle, .flags = OP_OWN_OUTPUTS,
           .state_size = sizeof(Object *), .prepare = prepare_handle, .destroy = object_release_scoped},
          USES_MODEL("SentencepieceTokenizeOp", shape_tokenize, run_tokenize),
          USES_MODEL("SentencepieceTokenizeWithOffsetsOp", shape_tokenize, run_tokenize),
          USES_MODEL("SentencepieceDetokenizeOp", shape_detokenize, run_detokenize),
          USES_MODEL("SentencepieceVocabSizeOp", shape_all_scalars, run_size),
          USES_MODEL("SentencepieceIdToStringOp", shape_look_up, run_look_up),
          USES_MODEL("SentencepieceStringToIdOp", shape_look_up, run_look_up));
