// Ops that rank elements, or search among sorted ones.
#include <math.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/loops.h"
#include "ops/drivers/sort.h"

enum { BLOCK = 256, SPARE_CANDIDATES = 16 };

typedef struct Ranking {
  const Tensor *in, *values, *indices;  // Without indices, only the last of the k is wanted.
  int64_t width, k, capacity;
  uint64_t flip;  // All ones to rank the largest first.
  Keyed *space;
} Ranking;

// Gathers the elements that beat the k-th best so far, and sorts them whenever the room runs out.
static void rank_row(const Ranking *ranking, int64_t row, Keyed *best) {
  uint64_t keys[BLOCK], bar = 0, flip = ranking->flip;
  int64_t held = 0, capacity = ranking->capacity;
  for (int64_t first = 0; first < ranking->width; first += BLOCK) {
    int64_t count = MIN(BLOCK, ranking->width - first);
    order_keys(ranking->in->dtype, keys, tensor_at(ranking->in, row * ranking->width + first), count);
    for (int64_t i = 0; i < count; i++) {
      if ((keys[i] ^ flip) >= bar && first + i >= capacity) continue;
      best[held++] = (Keyed){keys[i] ^ flip, first + i};
      if (held < capacity) continue;
      sort_keyed(best, best + capacity, held);
      held = ranking->k;
      bar = best[held - 1].key;
    }
  }
  if (held > ranking->k) sort_keyed(best, best + capacity, held);
}

static void rank_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Ranking *ranking = context;
  Keyed *best = ranking->space + 2 * ranking->capacity * worker;
  size_t size = dtype_size(ranking->in->dtype);
  for (int64_t row = begin, wanted = ranking->indices ? ranking->k : 1; row < end; row++) {
    rank_row(ranking, row, best);
    for (int64_t i = 0; i < wanted; i++) {
      int64_t index = best[ranking->k - wanted + i].index;
      memcpy(tensor_at(ranking->values, row * wanted + i),
             tensor_at(ranking->in, row * ranking->width + index), size);
      if (ranking->indices) tensor_set_int((Tensor *)ranking->indices, row * wanted + i, index);
    }
  }
}

static Status *rank_last_axis(OpContext *ctx, int64_t k, bool largest_first, const Tensor *indices) {
  int64_t width = tensor_dim(IN(0), -1), rows = tensor_count(IN(0)) / width;
  Ranking ranking = {.in = IN(0),
                     .values = OUT(0),
                     .indices = indices,
                     .width = width,
                     .k = k,
                     .capacity = MIN(width, 2 * k + SPARE_CANDIDATES),
                     .flip = largest_first ? UINT64_MAX : 0};
  double cycles = 2 * (double)width + 60 * (double)k;
  int threads = threads_worth_using((int)MIN(ctx->run->threads, rows), cycles * (double)rows);
  TRY_ALLOC(ranking.space = SCRATCH(Keyed, 2 * ranking.capacity * threads));
  parallel_for(threads, rows, cycles, rank_rows, &ranking);
  return OK;
}

static Status *read_k(OpContext *ctx, int64_t *k) {
  *k = attr_int(ctx->attrs, "k");
  return ctx->num_inputs > 1 ? dim_from_input(ctx, 1, k) : OK;
}

static Status *shape_top(OpContext *ctx) {
  int64_t k, width = tensor_dim(IN(0), -1);
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  TRY(read_k(ctx, &k));
  REQUIRE(width == UNKNOWN || k <= width, "input must have at least k columns. Had %jd, needed %jd", width,
          k);
  Shape shape = *IN_SHAPE(0);
  if (shape.rank > 0) shape.dims[shape.rank - 1] = k;
  *OUT_SHAPE(0) = *OUT_SHAPE(1) = shape;
  return OK;
}

static Status *run_top(OpContext *ctx) { return rank_last_axis(ctx, tensor_dim(OUT(0), -1), true, OUT(1)); }

static Status *shape_nth(OpContext *ctx) {
  int64_t n, width = tensor_dim(IN(0), -1);
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  TRY(dim_from_input(ctx, 1, &n));
  REQUIRE(width == UNKNOWN || n < width, "Input must have last dimension > n = %jd", n);
  *OUT_SHAPE(0) = shape_slice(IN_SHAPE(0), 0, tensor_rank(IN(0)) - 1);
  return OK;
}

static Status *run_nth(OpContext *ctx) {
  int64_t n = tensor_int(IN(1), 0), width = tensor_dim(IN(0), -1);
  bool from_far_end = n > width / 2;
  return rank_last_axis(ctx, from_far_end ? width - n : n + 1,
                        attr_bool(ctx->attrs, "reverse") != from_far_end, NULL);
}

static Status *shape_in_top(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 2));
  TRY(at_run_time(require_scalars(ctx, 2, ctx->num_inputs)));
  TRY(shape_with_rank(ctx, 1, 1, OUT_SHAPE(0)));
  return dim_merge(&OUT_SHAPE(0)->dims[0], tensor_dim(IN(0), 0));
}

// A target out of range, or a score that is not finite, gives false.
static Status *run_in_top(OpContext *ctx) {
  int64_t k = ctx->num_inputs > 2 ? tensor_int(IN(2), 0) : attr_int(ctx->attrs, "k"),
          classes = tensor_dim(IN(0), 1);
  for (int64_t row = 0, rows = tensor_count(OUT(0)); row < rows; row++) {
    const float *scores = tensor_at(IN(0), row * classes);
    int64_t target = tensor_int(IN(1), row), better = 0;
    bool is_valid = target >= 0 && target < classes && isfinite(scores[target]);
    for (int64_t i = 0; is_valid && i < classes && better <= k; i++) {
      is_valid = isfinite(scores[i]);
      better += scores[i] > scores[target];
    }
    ((bool *)OUT(0)->data)[row] = is_valid && better < k;
  }
  return OK;
}

typedef struct Bounds {
  DType dtype;
  const Tensor *values, *out;
  const uint64_t *sorted;
  int64_t length, per_row;
  bool passes_equals;
} Bounds;

static void find_bounds(void *context, int64_t begin, int64_t end, int worker) {
  const Bounds *bounds = context;
  uint64_t keys[BLOCK];
  for (int64_t count; begin < end; begin += count) {
    const uint64_t *sorted = bounds->sorted + begin / bounds->per_row * bounds->length;
    count = MIN(MIN(BLOCK, end - begin), bounds->per_row - begin % bounds->per_row);
    order_keys(bounds->dtype, keys, tensor_at(bounds->values, begin), count);
    int64_t found[BLOCK] = {0};
    // All the searches of a block halve their ranges together, without branches.
    for (int64_t left = bounds->length; left; left /= 2)
      for (int64_t i = 0, half = left - left / 2; i < count; i++) {
        uint64_t middle = sorted[found[i] + half - 1];
        found[i] += half & -(int64_t)((middle < keys[i]) | ((middle == keys[i]) & bounds->passes_equals));
      }
    convert_row(bounds->out->dtype, tensor_at(bounds->out, begin), DT_INT64, found, count);
  }
}

static Status *search_sorted(OpContext *ctx, const void *sorted, int64_t rows, int64_t length,
                             const Tensor *values, bool passes_equals) {
  uint64_t *keys = SCRATCH(uint64_t, rows *length);
  TRY_ALLOC(keys);
  order_keys(values->dtype, keys, sorted, rows * length);
  int64_t count = tensor_count(values);
  parallel_for(ctx->run->threads, count, 20, find_bounds,
               &(Bounds){.dtype = values->dtype,
                         .values = values,
                         .out = OUT(0),
                         .sorted = keys,
                         .length = length,
                         .per_row = count / rows,
                         .passes_equals = passes_equals});
  return OK;
}

static Status *shape_bound(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 2));
  TRY(shape_with_rank(ctx, 1, 2, OUT_SHAPE(0)));
  return dim_merge(&OUT_SHAPE(0)->dims[0], tensor_dim(IN(0), 0));
}

static Status *run_bound(OpContext *ctx) {
  return search_sorted(ctx, IN(0)->data, tensor_dim(IN(0), 0), tensor_dim(IN(0), 1), IN(1), ctx->op->variant);
}

static Status *shape_buckets(OpContext *ctx) {
  const Attr *boundaries = attr_list(ctx->attrs, "boundaries", ATTR_FLOAT);
  for (int i = 1; i < boundaries->count; i++)
    REQUIRE_AT_RUN_TIME(!(boundaries->floats[i] < boundaries->floats[i - 1]), "Expected sorted boundaries");
  return shape_unchanged(ctx);
}

// Integers are compared as float32, like the boundaries.
static Status *run_buckets(OpContext *ctx) {
  const Attr *boundaries = attr_list(ctx->attrs, "boundaries", ATTR_FLOAT);
  Tensor values = *IN(0);
  values.dtype = values.dtype == DT_DOUBLE ? DT_DOUBLE : DT_FLOAT;
  values.data = (void *)op_converted(ctx, IN(0), values.dtype);
  void *sorted = op_scratch(ctx, boundaries->count, dtype_size(values.dtype));
  TRY_ALLOC(values.data && sorted);
  if (boundaries->count) convert_row(values.dtype, sorted, DT_FLOAT, boundaries->floats, boundaries->count);
  return search_sorted(ctx, sorted, 1, boundaries->count, &values, true);
}

// The inputs are the values of each feature, and then the boundaries of each.
static Status *shape_tree_buckets(OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++) TRY(require_rank(ctx, i, 1));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = SHAPE(tensor_dim(IN(i), 0));
  return OK;
}

// A boundary is the top of its bucket, and the last bucket has none.
static Status *run_tree_buckets(OpContext *ctx) {
  for (int feature = 0; feature < ctx->num_outputs; feature++) {
    const float *values = IN(feature)->data;
    const Tensor *boundaries = IN(ctx->num_outputs + feature);
    for (int64_t i = 0; i < tensor_count(IN(feature)); i++) {
      int64_t low = 0;
      for (int64_t high = tensor_count(boundaries) - 1; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (((const float *)boundaries->data)[middle] < values[i])
          low = middle + 1;
        else
          high = middle;
      }
      tensor_set_int(OUT(feature), i, low);
    }
  }
  return OK;
}

OP_FAMILY(order_ops,  //
          {"TopK", shape_top, run_top, REAL_TYPES}, {"TopKV2", shape_top, run_top, REAL_TYPES},
          {"NthElement", shape_nth, run_nth, REAL_TYPES}, {"InTopK", shape_in_top, run_in_top},
          {"InTopKV2", shape_in_top, run_in_top}, {"LowerBound", shape_bound, run_bound, REAL_TYPES},
          {"UpperBound", shape_bound, run_bound, REAL_TYPES, .variant = true},
          {"Bucketize", shape_buckets, run_buckets, WIDE_FLOAT_TYPES | INDEX_TYPES},
          {"BoostedTreesBucketize", shape_tree_buckets, run_tree_buckets});
