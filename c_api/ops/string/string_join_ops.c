// Joining strings.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/ragged.h"
#include "ops/drivers/walk.h"
#include "ops/string/text.h"

// Scalars are repeated, and all other inputs have one shape.
static Status *shape_join(OpContext *ctx) {
  Shape shape = UNKNOWN_SHAPE;
  bool all_scalars = true;
  for (int i = 0; i < ctx->num_inputs; i++) {
    if (tensor_rank(IN(i)) > 0) TRY(shape_merge(&shape, IN_SHAPE(i)));
    all_scalars &= tensor_rank(IN(i)) == 0;
  }
  *OUT_SHAPE(0) = all_scalars ? SCALAR_SHAPE : shape;
  return OK;
}

static Status *run_join(OpContext *ctx) {
  Str separator = attr_str(ctx->attrs, "separator");
  SCOPED(builder_free) StrBuilder text = {0};
  for (int64_t at = 0, count = tensor_count(OUT(0)); at < count; at++) {
    for (int i = 0; i < ctx->num_inputs; i++) {
      if (i) builder_add(&text, separator);
      builder_add(&text, tensor_str(IN(i), tensor_rank(IN(i)) ? at : 0));
    }
    TRY(set_built(OUT(0), at, &text));
  }
  return OK;
}

static Status *shape_reduce_join(OpContext *ctx) {
  int rank = tensor_rank(IN(0));
  bool keeps_dims = attr_bool(ctx->attrs, "keep_dims"), is_reduced[MAX_RANK] = {0};
  if (rank == UNKNOWN || !value_is_known(ctx, 1))
    return keeps_dims && rank >= 0 ? shape_of_rank(OUT_SHAPE(0), rank) : OK;
  for (int64_t i = 0; i < tensor_count(IN(1)); i++) {
    int axis = 0;
    TRY(status_recode(resolve_axis(tensor_int(IN(1), i), rank, &axis), OUT_OF_RANGE));
    REQUIRE_AT_RUN_TIME(!is_reduced[axis], "Duplicate reduction dimension %d", axis);
    is_reduced[axis] = true;
  }
  *OUT_SHAPE(0) = SCALAR_SHAPE;
  for (int axis = 0; axis < rank; axis++)
    if (keeps_dims || !is_reduced[axis])
      TRY(shape_append(OUT_SHAPE(0), is_reduced[axis] ? 1 : tensor_dim(IN(0), axis)));
  return OK;
}

// The axis that is named first is joined first, so it varies fastest.
static Status *run_reduce_join(OpContext *ctx) {
  if (!tensor_count(IN(0))) return OK;
  int rank = tensor_rank(IN(0)), order[MAX_RANK], kept = 0;
  bool is_reduced[MAX_RANK] = {0};
  for (int i = 0; i < tensor_count(IN(1)); i++)
    is_reduced[order[rank - 1 - i] = checked_axis(tensor_int(IN(1), i), rank)] = true;
  for (int axis = 0; axis < rank; axis++)
    if (!is_reduced[axis]) order[kept++] = axis;
  Walk walk = {rank, 1};
  for (int i = 0; i < rank; i++) {
    walk.dims[i] = tensor_dim(IN(0), order[i]);
    walk.strides[0][i] = shape_product(IN_SHAPE(0), order[i] + 1, rank);
  }
  Cursor cursor;
  cursor_start(&cursor, &walk, rank, 0);
  Str separator = attr_str(ctx->attrs, "separator");
  SCOPED(builder_free) StrBuilder text = {0};
  for (int64_t at = 0, count = tensor_count(OUT(0)), parts = tensor_count(IN(0)) / count; at < count; at++) {
    for (int64_t i = 0; i < parts; i++, cursor_advance(&cursor, 1)) {
      if (i) builder_add(&text, separator);
      builder_add(&text, tensor_str(IN(0), cursor.offsets[0]));
    }
    TRY(set_built(OUT(0), at, &text));
  }
  return OK;
}

static Status *shape_segment_join(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(UNKNOWN);
  TRY(dim_from_input(ctx, 2, OUT_SHAPE(0)->dims));
  return append_row_shape(ctx, 0, 1, OUT_SHAPE(0));
}

static Status *run_segment_join(OpContext *ctx) {
  int64_t segments = tensor_dim(OUT(0), 0), width = row_width(OUT(0)), count = tensor_count(IN(1));
  const int64_t *ids = op_indices(ctx, IN(1));
  int64_t *firsts = SCRATCH(int64_t, segments), *nexts = SCRATCH(int64_t, count);
  TRY_ALLOC(ids && firsts && nexts);
  TRY(require_in_range(ids, count, segments, "segment_ids"));
  for (int64_t segment = 0; segment < segments; segment++) firsts[segment] = count;
  for (int64_t row = count - 1; row >= 0; row--) {
    nexts[row] = firsts[ids[row]];
    firsts[ids[row]] = row;
  }
  Str separator = attr_str(ctx->attrs, "separator");
  SCOPED(builder_free) StrBuilder text = {0};
  for (int64_t at = 0; at < segments * width; at++) {
    for (int64_t row = firsts[at / width]; row < count; row = nexts[row]) {
      if (text.size) builder_add(&text, separator);
      builder_add(&text, tensor_str(IN(0), row * width + at % width));
    }
    TRY(set_built(OUT(0), at, &text));
  }
  return OK;
}

// --- StringNGrams ---

// Padding needs no input behind it, so only this bounds the work.
enum { MAX_NGRAM_PADDING = 4096 };

typedef struct NGrams {
  const Attr *widths;
  Str separator, left_pad, right_pad;
  int64_t pad_width;  // Negative for as much as each width allows.
  bool preserves_short;
  const Tensor *tokens;
  Tensor *output;  // NULL while they are only counted.
  int64_t count;
  StrBuilder *text;
} NGrams;

static Status *shape_ngrams(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(UNKNOWN);
  TRY(require_rank(ctx, 0, 1));
  return shape_with_rank(ctx, 1, 1, OUT_SHAPE(1));
}

static Status *add_ngrams(NGrams *ngrams, int64_t begin, int64_t end, int64_t width, int64_t padding) {
  REQUIRE(padding <= MAX_NGRAM_PADDING, "A padding of %jd tokens is past the limit of %d", padding,
          MAX_NGRAM_PADDING);
  int64_t count = MAX(end - begin + 2 * padding - width + 1, 0);
  for (int64_t i = 0; ngrams->output && i < count; i++) {
    for (int64_t first = begin - padding + i, at = first; at < first + width; at++) {
      if (at > first) builder_add(ngrams->text, ngrams->separator);
      builder_add(ngrams->text, at < begin  ? ngrams->left_pad
                                : at >= end ? ngrams->right_pad
                                            : tensor_str(ngrams->tokens, at));
    }
    TRY(set_built(ngrams->output, ngrams->count + i, ngrams->text));
  }
  ngrams->count = dim_add(ngrams->count, count);
  return OK;
}

static Status *add_row(NGrams *ngrams, int64_t begin, int64_t end) {
  int64_t before = ngrams->count, pad_width = ngrams->pad_width;
  for (int i = 0; i < ngrams->widths->count; i++) {
    int64_t width = ngrams->widths->ints[i];
    REQUIRE(width > 0 && width <= INT32_MAX, "ngram_widths must contain positive 32-bit values");
    TRY(add_ngrams(ngrams, begin, end, width, pad_width < 0 ? width - 1 : MIN(pad_width, width - 1)));
  }
  if (!ngrams->preserves_short || ngrams->count > before || begin == end) return OK;
  REQUIRE(pad_width >= 0,
          "Pad width should be >= 0 when preserve_short_sequences is True and ngram_widths are not provided");
  return add_ngrams(ngrams, begin, end, end - begin + 2 * pad_width, pad_width);
}

static Status *run_ngrams(OpContext *ctx) {
  const Attrs *attrs = ctx->attrs;
  SCOPED(builder_free) StrBuilder text = {0};
  NGrams ngrams = {attr_list(attrs, "ngram_widths", ATTR_INT),
                   attr_str(attrs, "separator"),
                   attr_str(attrs, "left_pad"),
                   attr_str(attrs, "right_pad"),
                   attr_int(attrs, "pad_width"),
                   attr_bool(attrs, "preserve_short_sequences"),
                   IN(0),
                   .text = &text};
  REQUIRE(ngrams.pad_width == (int32_t)ngrams.pad_width, "pad_width must fit 32 bits");
  Splits splits = {0};
  if (tensor_count(IN(1))) TRY(read_splits(ctx, IN(1), tensor_count(IN(0)), &splits));
  int64_t rows = tensor_count(IN(0)) ? splits.rows : 0;
  TRY(op_alloc_zeros(ctx, 1, IN_SHAPE(1)));
  for (int64_t row = 0; row < rows; row++) {
    TRY(add_row(&ngrams, splits.at[row], splits.at[row + 1]));
    tensor_set_int(OUT(1), row + 1, ngrams.count);
  }
  TRY(op_alloc(ctx, 0, &SHAPE(ngrams.count)));
  ngrams.output = OUT(0);
  ngrams.count = 0;
  for (int64_t row = 0; row < rows; row++) TRY(add_row(&ngrams, splits.at[row], splits.at[row + 1]));
  return OK;
}

OP_FAMILY(string_join_ops,                                                //
          {"StringJoin", shape_join, run_join},                           //
          {"ReduceJoin", shape_reduce_join, run_reduce_join},             //
          {"UnsortedSegmentJoin", shape_segment_join, run_segment_join},  //
          {"StringNGrams", shape_ngrams, run_ngrams, .flags = OP_OWN_OUTPUTS});
