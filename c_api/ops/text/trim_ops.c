// Trimming the segments of each example to a budget of tokens, which they take from in turn.
#include "ops/drivers/ragged.h"
#include "ops/text/tokens.h"

enum { GIVES_VALUES, GIVES_MASKS };

// Turns the segments' lengths into how much each keeps.
static void share_budget(int64_t *lengths, int count, int64_t budget) {
  int64_t rounds = 0;
  while (true) {
    int64_t takers = 0;
    int64_t shortest = INT64_MAX;
    for (int i = 0; i < count; i++) {
      if (lengths[i] <= rounds) continue;
      takers++;
      shortest = MIN(shortest, lengths[i]);
    }
    if (!takers || budget < takers) break;
    int64_t more = MIN(shortest - rounds, budget / takers);
    rounds += more;
    budget -= more * takers;
  }
  for (int i = 0; i < count; i++) {
    if (lengths[i] <= rounds) continue;
    lengths[i] = rounds + (budget > 0);
    budget--;
  }
}

// `kept` has an entry for each row, and those are `stride` apart.
static Status *output_trimmed(OpContext *ctx, int segment, Splits rows, const int64_t *kept, int stride) {
  int64_t *splits = SCRATCH(int64_t, rows.rows + 1);
  TRY_ALLOC(splits);
  splits[0] = 0;
  for (int64_t row = 0; row < rows.rows; row++) splits[row + 1] = splits[row] + kept[row * stride];
  TRY(op_alloc(ctx, segment, &SHAPE(splits[rows.rows])));
  const Tensor *values = IN(1 + segment);
  for (int64_t row = 0; row < rows.rows; row++)
    TRY(copy_elements(values->dtype, tensor_at(OUT(segment), splits[row]), tensor_at(values, rows.at[row]),
                      kept[row * stride]));
  return output_splits(ctx, ctx->num_outputs / 2 + segment, (Splits){splits, rows.rows});
}

static Status *output_mask(OpContext *ctx, int segment, Splits rows, const int64_t *kept, int stride) {
  TRY(op_alloc_zeros(ctx, segment, &SHAPE(rows.at[rows.rows])));
  for (int64_t row = 0; row < rows.rows; row++)
    memset(tensor_at(OUT(segment), rows.at[row]), true, (size_t)kept[row * stride]);
  return OK;
}

static Status *shape_trim(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  for (int i = 1; i < ctx->num_inputs; i++) TRY(require_rank(ctx, i, 1));
  return shape_vectors(ctx);
}

static Status *run_trim(OpContext *ctx) {
  int count = ctx->num_inputs / 2;
  Splits *segments = SCRATCH(Splits, count);
  TRY_ALLOC(segments);
  for (int i = 0; i < count; i++) {
    TRY(read_splits(ctx, IN(1 + count + i), tensor_count(IN(1 + i)), &segments[i]));
    REQUIRE(segments[i].rows == segments[0].rows, "Segment %d has %jd rows, and the first has %jd", i,
            segments[i].rows, segments[0].rows);
  }
  int64_t *kept = SCRATCH(int64_t, segments->rows *count);
  TRY_ALLOC(kept);
  for (int64_t row = 0; row < segments->rows; row++) {
    for (int i = 0; i < count; i++) kept[row * count + i] = segments[i].at[row + 1] - segments[i].at[row];
    share_budget(kept + row * count, count, tensor_int(IN(0), 0));
  }
  for (int i = 0; i < count; i++)
    TRY((ctx->op->variant == GIVES_MASKS ? output_mask : output_trimmed)(ctx, i, segments[i], kept + i,
                                                                         count));
  return OK;
}

OP_FAMILY(trim_ops,  //
          {"TFText>RoundRobinTrim", shape_trim, run_trim, .variant = GIVES_VALUES},
          {"TFText>RoundRobinGenerateMasks", shape_trim, run_trim, .variant = GIVES_MASKS});
