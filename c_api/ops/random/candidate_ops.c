// Sampling candidate classes, for losses over a large vocabulary.
#include <float.h>
#include <math.h>

#include "base/work.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/random/philox.h"

typedef struct Prior {
  int64_t (*draw)(Words *words, int64_t range);
  float (*probability)(int64_t id, int64_t range);
} Prior;

static int64_t draw_uniform(Words *words, int64_t range) {
  return (int64_t)next_below(words, (uint64_t)range, true);
}
static float uniform_probability(int64_t id, int64_t range) { return (float)(1.0 / (double)range); }

static int64_t draw_zipfian(Words *words, int64_t range) {
  uint32_t high = next_word(words);
  double position = exp(unit_double(high, next_word(words)) * log1p((double)range));
  return ((int64_t)fmin(position, 0x1p62) - 1) % range;
}
static float zipfian_probability(int64_t id, int64_t range) {
  return (float)(log(((double)id + 2) / ((double)id + 1)) / log1p((double)range));
}

static const Prior uniform = {draw_uniform, uniform_probability},
                   zipfian = {draw_zipfian, zipfian_probability};

static Status *shape_candidates(OpContext *ctx) {
  TRY(shape_with_rank(ctx, 0, 2, OUT_SHAPE(1)));
  TRY(dim_merge(&OUT_SHAPE(1)->dims[1], attr_int(ctx->attrs, "num_true")));
  *OUT_SHAPE(0) = SHAPE(attr_int(ctx->attrs, "num_sampled"));
  *OUT_SHAPE(2) = *OUT_SHAPE(0);
  return OK;
}

// How often each id is expected among `count` candidates, which took so many draws.
static void expected_counts(const OpContext *ctx, const Tensor *ids, int64_t draws, Tensor *counts) {
  const Prior *prior = ctx->op->data;
  int64_t count = tensor_count(&ctx->outputs[0]);
  int64_t range = attr_int(ctx->attrs, "range_max");
  for (int64_t i = 0; i < tensor_count(ids); i++) {
    float p = prior->probability(tensor_int(ids, i), range);
    ((float *)counts->data)[i] = draws == count ? p * (float)count : -expm1f((float)draws * log1pf(-p));
  }
}

static Str id_bytes(const int64_t *id) { return (Str){(const char *)id, sizeof *id}; }

static Status *run_candidates(OpContext *ctx) {
  enum { BLOCKS_PER_CANDIDATE = 512 };
  const Prior *prior = ctx->op->data;
  int64_t count = tensor_count(OUT(0));
  int64_t range = attr_int(ctx->attrs, "range_max");
  bool is_unique = attr_bool(ctx->attrs, "unique");
  REQUIRE(!is_unique || count <= range, "Sampler's range is too small.");
  TRY(require_in_range(IN(0)->data, tensor_count(IN(0)), range, "true_classes"));
  Words words = {0};
  TRY(op_philox(ctx, 0, (uint64_t)count * BLOCKS_PER_CANDIDATE, &words.philox));
  SCOPED(map_free) Map seen = {0};
  int64_t *ids = OUT(0)->data;
  int64_t draws = 0;
  for (int64_t made = 0; made < count; draws++) {
    if (work_should_stop()) return OK;
    ids[made] = prior->draw(&words, range);
    if (is_unique && map_get(&seen, id_bytes(&ids[made]))) continue;
    if (is_unique) TRY_ALLOC(map_put(&seen, id_bytes(&ids[made]), &ids[made]));
    made++;
  }
  expected_counts(ctx, IN(0), draws, OUT(1));
  expected_counts(ctx, OUT(0), draws, OUT(2));
  return OK;
}

static Status *shape_hits(OpContext *ctx) {
  TRY(require_shape(ctx, 0, &SHAPE(UNKNOWN, attr_int(ctx->attrs, "num_true"))));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = SHAPE(UNKNOWN);
  return require_rank(ctx, 1, 1);
}

static Status *run_hits(OpContext *ctx) {
  int64_t *classes = IN(0)->data;
  int64_t *candidates = IN(1)->data;
  int64_t total = tensor_count(IN(0));
  int64_t *rows = SCRATCH(int64_t, total);
  int64_t *positions = SCRATCH(int64_t, total);
  TRY_ALLOC(rows && positions);
  SCOPED(map_free) Map sampled = {0};
  for (int64_t i = 0; i < tensor_count(IN(1)); i++)
    TRY_ALLOC(map_put(&sampled, id_bytes(&candidates[i]), &candidates[i]));
  int64_t count = 0;
  for (int64_t i = 0; i < total; i++) {
    const int64_t *hit = map_get(&sampled, id_bytes(&classes[i]));
    if (!hit) continue;
    rows[count] = i / tensor_dim(IN(0), 1);
    positions[count++] = hit - candidates;
  }
  TRY(op_output_ints(ctx, 0, &SHAPE(count), rows));
  TRY(op_output_ints(ctx, 1, &SHAPE(count), positions));
  TRY(op_alloc(ctx, 2, &SHAPE(count)));
  for (int64_t i = 0; i < count; i++) ((float *)OUT(2)->data)[i] = -FLT_MAX;
  return OK;
}

OP_FAMILY(candidate_ops,  //
          {"UniformCandidateSampler", shape_candidates, run_candidates, .data = &uniform, SEEDED_BY_ATTRS},
          {"LogUniformCandidateSampler", shape_candidates, run_candidates, .data = &zipfian, SEEDED_BY_ATTRS},
          {"ComputeAccidentalHits", shape_hits, run_hits});
