// Non-maximum suppression: taking boxes by falling score, and passing over those that overlap one taken.
#include <math.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"

enum { BOXES, SCORES, MOST, OVERLAP_LIMIT, SCORE_LIMIT, SIGMA };
enum { OF_BOXES, OF_OVERLAPS };

typedef struct Candidate {
  float score;
  int32_t index;
  int32_t compared;  // With this many of those taken. In the results of several classes, the class.
} Candidate;

typedef struct Suppression {
  int64_t count, most;
  const float *boxes, *scores;  // Or, for `boxes`, a square of overlaps.
  int64_t box_step, score_step;
  bool has_overlaps, rounds_to_half;
  float overlap_limit, score_limit, sigma;
  Candidate *heap;  // Room for `count`.
} Suppression;

static bool comes_first(Candidate a, Candidate b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

static void sift_down(Candidate *heap, int64_t count, int64_t at) {
  Candidate moving = heap[at];
  for (int64_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && comes_first(heap[child + 1], heap[child]);
    if (!comes_first(heap[child], moving)) break;
    heap[at] = heap[child];
  }
  heap[at] = moving;
}

static void make_heap(Candidate *heap, int64_t count) {
  for (int64_t at = count / 2; at-- > 0;) sift_down(heap, count, at);
}

static Candidate pop_first(Candidate *heap, int64_t *count) {
  Candidate first = heap[0];
  heap[0] = heap[--*count];
  sift_down(heap, *count, 0);
  return first;
}

// Intersection over union. A box is any two opposite corners.
static float overlap(const Suppression *s, int64_t first, int64_t second) {
  const float *a = s->boxes + first * s->box_step, *b = s->boxes + second * s->box_step;
  if (s->has_overlaps) return a[second];
  float a_area = 1, b_area = 1, shared = 1;
  for (int i = 0; i < 2; i++) {
    float a_low = MIN(a[i], a[i + 2]), a_high = MAX(a[i], a[i + 2]);
    float b_low = MIN(b[i], b[i + 2]), b_high = MAX(b[i], b[i + 2]);
    a_area *= a_high - a_low;
    b_area *= b_high - b_low;
    shared *= MAX(MIN(a_high, b_high) - MAX(a_low, b_low), 0);
  }
  return a_area > 0 && b_area > 0 ? shared / (a_area + b_area - shared) : 0;
}

static float rounded(const Suppression *s, float x) {
  return s->rounds_to_half ? half_to_float(float_to_half(x)) : x;
}

// With a sigma, overlaps lower a score, and do not rule the box out. False if it is out.
static bool survives(const Suppression *s, Candidate *candidate, const Candidate *taken, int64_t count) {
  for (int64_t i = count - 1; i >= candidate->compared && candidate->score > s->score_limit; i--) {
    float share = rounded(s, overlap(s, candidate->index, taken[i].index));
    if (s->sigma > 0)
      candidate->score = rounded(s, candidate->score * rounded(s, expf(-0.5f / s->sigma * share * share)));
    else if (share > s->overlap_limit)
      return false;
  }
  candidate->compared = (int32_t)count;
  return candidate->score > s->score_limit;
}

// Gives how many it took.
static int64_t suppress(const Suppression *s, Candidate *taken) {
  int64_t waiting = 0, count = 0;
  for (int64_t i = 0; i < s->count; i++)
    if (s->scores[i * s->score_step] > s->score_limit)
      s->heap[waiting++] = (Candidate){s->scores[i * s->score_step], (int32_t)i};
  make_heap(s->heap, waiting);
  while (waiting && count < s->most) {
    float before = s->heap[0].score;
    if (!survives(s, &s->heap[0], taken, count))
      pop_first(s->heap, &waiting);
    else if (s->heap[0].score == before)
      taken[count++] = pop_first(s->heap, &waiting);
    else
      sift_down(s->heap, waiting, 0);
  }
  return count;
}

static Status *check_overlap_limit(float limit) {
  REQUIRE(limit >= 0 && limit <= 1, "iou_threshold must be in [0, 1], but is %g", limit);
  return OK;
}

// --- One class ---

static Status *shape_suppression(OpContext *ctx) {
  int64_t count = tensor_dim(IN(SCORES), 0), length = UNKNOWN;
  TRY(require_rank(ctx, SCORES, 1));
  TRY(require_shape(ctx, BOXES, &SHAPE(count, ctx->op->variant == OF_OVERLAPS ? count : 4)));
  REQUIRE(count <= INT32_MAX, "There are too many boxes: %jd", count);
  TRY(require_scalars(ctx, MOST, ctx->num_inputs));
  if (attr_bool(ctx->attrs, "pad_to_max_output_size")) TRY(dim_from_input(ctx, MOST, &length));
  for (int i = 0; i < ctx->num_outputs; i++)
    *OUT_SHAPE(i) = i && i == ctx->num_outputs - 1 ? SCALAR_SHAPE : SHAPE(length);
  return OK;
}

static float limit_or(const OpContext *ctx, int index, float absent) {
  return index < ctx->num_inputs ? (float)tensor_real(IN(index), 0) : absent;
}

static Status *run_suppression(OpContext *ctx) {
  int64_t count = tensor_count(IN(SCORES)), most = tensor_int(IN(MOST), 0);
  Suppression s = {.count = count,
                   .most = MIN(most, count),
                   .boxes = op_converted(ctx, IN(BOXES), DT_FLOAT),
                   .scores = op_converted(ctx, IN(SCORES), DT_FLOAT),
                   .box_step = tensor_dim(IN(BOXES), 1),
                   .score_step = 1,
                   .has_overlaps = ctx->op->variant == OF_OVERLAPS,
                   .rounds_to_half = IN(SCORES)->dtype == DT_HALF,
                   .overlap_limit = limit_or(ctx, OVERLAP_LIMIT, attr_float(ctx->attrs, "iou_threshold")),
                   .score_limit = limit_or(ctx, SCORE_LIMIT, -INFINITY),
                   .sigma = limit_or(ctx, SIGMA, 0),
                   .heap = SCRATCH(Candidate, 2 * count)};
  TRY_ALLOC(s.boxes && s.scores && s.heap);
  REQUIRE(most >= 0, "max_output_size must not be negative, but is %jd", most);
  REQUIRE(s.sigma >= 0, "soft_nms_sigma must not be negative, but is %g", s.sigma);
  if (!s.has_overlaps) TRY(check_overlap_limit(s.overlap_limit));
  Candidate *taken = s.heap + count;
  int64_t found = suppress(&s, taken);
  bool gives_scores = ctx->num_outputs == 3;
  for (int i = 0; i <= gives_scores; i++)
    TRY(op_alloc_zeros(ctx, i, &SHAPE(attr_bool(ctx->attrs, "pad_to_max_output_size") ? most : found)));
  for (int64_t i = 0; i < found; i++) {
    ((int32_t *)OUT(0)->data)[i] = taken[i].index;
    if (gives_scores) convert_row(OUT(1)->dtype, tensor_at(OUT(1), i), DT_FLOAT, &taken[i].score, 1);
  }
  if (ctx->num_outputs > 1) *(int32_t *)OUT(ctx->num_outputs - 1)->data = (int32_t)found;
  return OK;
}

// --- Batches with several classes ---

enum { MOST_OF_A_CLASS = 2, MOST_IN_ALL, CLASS_OVERLAP_LIMIT, CLASS_SCORE_LIMIT };
enum { FOUND_BOXES, FOUND_SCORES, FOUND_CLASSES, FOUND_COUNTS };

static Status *shape_combined(OpContext *ctx) {
  Shape scores;
  TRY(shape_with_rank(ctx, SCORES, 3, &scores));
  int64_t classes = scores.dims[2], each = UNKNOWN, length = UNKNOWN;
  TRY(require_shape(ctx, BOXES,
                    &SHAPE(scores.dims[0], scores.dims[1], tensor_dim(IN(BOXES), 2) == 1 ? 1 : classes, 4)));
  REQUIRE(dim_multiply(scores.dims[1], classes) <= INT32_MAX, "There are too many scores: %s",
          SHAPE_TEXT(&scores));
  TRY(require_scalars(ctx, MOST_OF_A_CLASS, ctx->num_inputs));
  TRY(dim_from_input(ctx, MOST_OF_A_CLASS, &each));
  TRY(dim_from_input(ctx, MOST_IN_ALL, &length));
  REQUIRE_AT_RUN_TIME(each && length, "max_output_size_per_class and max_total_size must be positive");
  if (attr_bool(ctx->attrs, "pad_per_class")) length = MIN(length, dim_multiply(each, classes));
  int64_t batch = MAX(scores.dims[0], tensor_dim(IN(BOXES), 0));
  *OUT_SHAPE(FOUND_BOXES) = SHAPE(batch, length, 4);
  *OUT_SHAPE(FOUND_SCORES) = *OUT_SHAPE(FOUND_CLASSES) = SHAPE(batch, length);
  *OUT_SHAPE(FOUND_COUNTS) = SHAPE(batch);
  return OK;
}

typedef struct Classes {
  Suppression first;  // Of one image's first class, with a heap for each worker.
  int64_t box_step;   // From one class to the next.
  Candidate *taken;   // `most` for each class.
  int64_t *counts;
} Classes;

static void suppress_classes(void *context, int64_t begin, int64_t end, int worker) {
  const Classes *classes = context;
  for (int64_t i = begin; i < end; i++) {
    Suppression s = classes->first;
    s.boxes += i * classes->box_step;
    s.scores += i;
    s.heap += worker * s.count;
    classes->counts[i] = suppress(&s, classes->taken + i * s.most);
  }
}

static void report_best(OpContext *ctx, const Classes *classes, int64_t image) {
  const Suppression *s = &classes->first;
  int64_t waiting = 0, length = tensor_dim(OUT(FOUND_SCORES), 1);
  for (int64_t kind = 0; kind < s->score_step; kind++)
    for (int64_t i = 0; i < classes->counts[kind]; i++, waiting++) {
      classes->taken[waiting] = classes->taken[kind * s->most + i];
      classes->taken[waiting].compared = (int32_t)kind;
    }
  make_heap(classes->taken, waiting);
  int64_t found = MIN(waiting, length);
  bool clips = attr_bool(ctx->attrs, "clip_boxes");
  for (int64_t at = image * length; at < image * length + found; at++) {
    Candidate best = pop_first(classes->taken, &waiting);
    const float *box = s->boxes + best.index * s->box_step + best.compared * classes->box_step;
    for (int i = 0; i < 4; i++)
      ((float *)OUT(FOUND_BOXES)->data)[4 * at + i] = clips ? MIN(MAX(box[i], 0), 1) : box[i];
    ((float *)OUT(FOUND_SCORES)->data)[at] = best.score;
    ((float *)OUT(FOUND_CLASSES)->data)[at] = (float)best.compared;
  }
  tensor_set_int(OUT(FOUND_COUNTS), image, found);
}

static Status *run_combined(OpContext *ctx) {
  int64_t count = tensor_dim(IN(SCORES), 1), kinds = tensor_dim(IN(SCORES), 2),
          sets = tensor_dim(IN(BOXES), 2);
  int64_t most = MIN(count, tensor_int(IN(MOST_OF_A_CLASS), 0));
  Classes classes = {
      {count, most, .box_step = 4 * sets, kinds, .overlap_limit = limit_or(ctx, CLASS_OVERLAP_LIMIT, 0),
       limit_or(ctx, CLASS_SCORE_LIMIT, 0), .heap = SCRATCH(Candidate, (count * ctx->run->threads))},
      sets > 1 ? 4 : 0,
      SCRATCH(Candidate, (most * kinds)),
      SCRATCH(int64_t, kinds)};
  TRY_ALLOC(classes.first.heap && classes.taken && classes.counts);
  TRY(check_overlap_limit(classes.first.overlap_limit));
  for (int i = 0; i < ctx->num_outputs; i++) memset(OUT(i)->data, 0, tensor_bytes(OUT(i)));
  for (int64_t image = 0; image < tensor_dim(IN(SCORES), 0); image++) {
    classes.first.boxes = tensor_at(IN(BOXES), image * count * 4 * sets);
    classes.first.scores = tensor_at(IN(SCORES), image * count * kinds);
    parallel_for(ctx->run->threads, kinds, 10 * (double)count, suppress_classes, &classes);
    report_best(ctx, &classes, image);
  }
  return OK;
}

OP_FAMILY(suppression_ops,  //
          {"NonMaxSuppression", shape_suppression, run_suppression},
          {"NonMaxSuppressionV2", shape_suppression, run_suppression},
          {"NonMaxSuppressionV3", shape_suppression, run_suppression},
          {"NonMaxSuppressionV4", shape_suppression, run_suppression},
          {"NonMaxSuppressionV5", shape_suppression, run_suppression},
          {"NonMaxSuppressionWithOverlaps", shape_suppression, run_suppression, .variant = OF_OVERLAPS},
          {"CombinedNonMaxSuppression", shape_combined, run_combined});
