// Reductions over segments of rows.
#include <math.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/sort.h"

// A row's variant is a BinaryOp, or one of these sums that is divided by its segment's size or the root of
// it.
enum { MEAN = BINARY_OP_COUNT, ROOT_MEAN };

static double divisor(int variant, int64_t size) {
  return variant == MEAN ? (double)size : sqrt((double)size);
}

typedef struct Segments {
  int variant;
  const Tensor *in, *out;
  const int64_t *starts,
      *rows;  // Segment s has rows[starts[s]] up to the next start. NULL rows are 0, 1, 2...
} Segments;

static void reduce_segments(void *context, int64_t begin, int64_t end, int worker) {
  const Segments *job = context;
  DType dtype = job->in->dtype;
  BinaryOp op = job->variant < MEAN ? job->variant : BINARY_ADD;
  RowLoop combine = row_loop(op, dtype);
  int64_t width = row_width(job->in);
  for (int64_t segment = begin; segment < end; segment++) {
    void *total = tensor_at(job->out, segment * width);
    int64_t first = job->starts[segment], size = job->starts[segment + 1] - first;
    if (!size) fill_identity(op == BINARY_MUL ? op : BINARY_ADD, dtype, true, total, width);
    for (int64_t i = first; i < first + size; i++) {
      const void *row = tensor_at(job->in, (job->rows ? job->rows[i] : i) * width);
      if (i == first)
        memcpy(total, row, (size_t)width * dtype_size(dtype));
      else
        combine(total, total, row, width);
    }
    if (job->variant >= MEAN && size > 1) divide_row(dtype, total, width, divisor(job->variant, size));
  }
}

// The inputs are the data, then perhaps the rows to take, the segments' ids, and then perhaps their number.
static int ids_input(const OpContext *ctx) { return ctx->num_inputs > 2 ? 2 : 1; }

static Status *shape_sorted(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  TRY(require_rank(ctx, 1, 1));
  TRY(require_shape(ctx, ids_input(ctx), &SHAPE(tensor_dim(IN(ids_input(ctx) - 1), 0))));
  *OUT_SHAPE(0) = SHAPE(UNKNOWN);
  if (ctx->num_inputs > 3) TRY(dim_from_input(ctx, 3, &OUT_SHAPE(0)->dims[0]));
  return shape_extend(OUT_SHAPE(0), IN_SHAPE(0), 1);
}

static Status *run_sorted(OpContext *ctx) {
  int64_t count = tensor_count(IN(1));
  const int64_t *ids = op_indices(ctx, IN(ids_input(ctx))), *rows = NULL;
  TRY_ALLOC(ids);
  for (int64_t i = 1; i < count; i++) REQUIRE(ids[i - 1] <= ids[i], "segment ids are not increasing");
  REQUIRE(!count || ids[0] >= 0, "segment ids must be >= 0");
  if (ctx->num_inputs > 2) {
    TRY_ALLOC(rows = op_indices(ctx, IN(1)));
    TRY(require_in_range(rows, count, tensor_dim(IN(0), 0), "indices"));
  }
  int64_t needed = count ? dim_add(ids[count - 1], 1) : 0,
          segments = ctx->num_inputs > 3 ? tensor_int(IN(3), 0) : needed;
  REQUIRE(needed <= segments, "segment ids must be < num_segments");
  OUT_SHAPE(0)->dims[0] = segments;
  TRY(op_alloc(ctx, 0, OUT_SHAPE(0)));
  if (!tensor_count(OUT(0))) return OK;
  int64_t *starts = SCRATCH(int64_t, segments + 1);
  TRY_ALLOC(starts);
  for (int64_t segment = 0, i = 0; segment <= segments; starts[segment++] = i)
    while (i < count && ids[i] < segment) i++;
  double cycles = (10 + (double)row_width(IN(0)) / 2) * (1 + (double)count / (double)segments);
  parallel_for(
      ctx->run->threads, segments, cycles, reduce_segments,
      &(Segments){.variant = ctx->op->variant, .in = IN(0), .out = OUT(0), .starts = starts, .rows = rows});
  return OK;
}

// The second version gives only the rows that were taken, and their indices in order.
static Status *shape_compact_gradient(OpContext *ctx) {
  TRY(shape_sorted(ctx));
  OUT_SHAPE(0)->dims[0] = UNKNOWN;
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  return OK;
}

// Allocates both outputs, and replaces each row by its place among them.
static Status *compact_rows(OpContext *ctx, const int64_t **rows, int64_t count) {
  Keyed *sorted = SCRATCH(Keyed, 2 * count);
  int64_t *places = SCRATCH(int64_t, count), distinct = 0;
  TRY_ALLOC(sorted && places);
  for (int64_t i = 0; i < count; i++) sorted[i] = (Keyed){(uint64_t)(*rows)[i], i};
  sort_keyed(sorted, sorted + count, count);
  for (int64_t i = 0; i < count; i++) {
    distinct += !i || sorted[i].key != sorted[i - 1].key;
    places[sorted[i].index] = distinct - 1;
  }
  OUT_SHAPE(0)->dims[0] = OUT_SHAPE(1)->dims[0] = distinct;
  for (int i = 0; i < 2; i++) TRY(op_alloc(ctx, i, OUT_SHAPE(i)));
  for (int64_t i = 0; i < count; i++) tensor_set_int(OUT(1), places[i], (*rows)[i]);
  *rows = places;
  return OK;
}

static Status *run_gradient(OpContext *ctx) {
  int64_t count = tensor_count(IN(1)), segments = tensor_dim(IN(0), 0), width = row_width(IN(0));
  const int64_t *rows = op_indices(ctx, IN(1)), *ids = op_indices(ctx, IN(2));
  int64_t *sizes = SCRATCH(int64_t, segments);
  SCOPED(tensor_release) Tensor shares = {0};
  TRY_ALLOC(rows && ids && sizes);
  TRY(require_in_range(rows, count, tensor_int(IN(3), 0), "indices"));
  TRY(require_in_range(ids, count, segments, "segment_ids"));
  if (ctx->num_outputs > 1) TRY(compact_rows(ctx, &rows, count));
  if (ctx->op->variant < MEAN) {
    tensor_share(&shares, IN(0));
  } else {
    TRY(tensor_copy(&shares, IN(0)));
    memset(sizes, 0, (size_t)segments * sizeof *sizes);
    for (int64_t i = 0; i < count; i++) sizes[ids[i]]++;
    for (int64_t s = 0; s < segments; s++)
      if (sizes[s] > 1)
        divide_row(shares.dtype, tensor_at(&shares, s * width), width, divisor(ctx->op->variant, sizes[s]));
  }
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  RowLoop add = row_loop(BINARY_ADD, shares.dtype);
  for (int64_t i = 0; i < count; i++) {
    void *total = tensor_at(OUT(0), rows[i] * width);
    add(total, total, tensor_at(&shares, ids[i] * width), width);
  }
  return OK;
}

static Status *shape_unsorted(OpContext *ctx) {
  OUT_SHAPE(0)->rank = 1;
  TRY(dim_from_input(ctx, 2, &OUT_SHAPE(0)->dims[0]));
  return append_row_shape(ctx, 0, 1, OUT_SHAPE(0));
}

// Rows with a negative id are dropped.
static Status *run_unsorted(OpContext *ctx) {
  TRY(op_alloc(ctx, 0, OUT_SHAPE(0)));
  Scatter scatter = {.op = ctx->op->variant,
                     .rows = tensor_dim(OUT(0), 0),
                     .width = row_width(OUT(0)),
                     .indices = op_indices(ctx, IN(1)),
                     .count = tensor_count(IN(1))};
  TRY_ALLOC(scatter.indices);
  for (int64_t i = 0; i < scatter.count && scatter.width; i++)
    REQUIRE(scatter.indices[i] < scatter.rows, "segment_ids[%jd] = %jd is out of range [0, %jd)", i,
            scatter.indices[i], scatter.rows);
  fill_identity(scatter.op, OUT(0)->dtype, true, OUT(0)->data, tensor_count(OUT(0)));
  return scatter_rows(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, IN(0)->data, &scatter);
}

#define SORTED_ROW(name, op, served) \
  {name, shape_sorted, run_sorted, served, OP_OWN_OUTPUTS | OP_WIDEN_HALVES, op}
#define GRADIENT_ROW(name, op) {name, shape_sorted, run_gradient, FLOAT_TYPES, OP_WIDEN_HALVES, op}
#define COMPACT_ROW(name, op) \
  {name, shape_compact_gradient, run_gradient, FLOAT_TYPES, OP_OWN_OUTPUTS | OP_WIDEN_HALVES, op}
#define UNSORTED_ROW(name, op, served) {name, shape_unsorted, run_unsorted, served, OP_OWN_OUTPUTS, op}

OP_FAMILY(segment_ops,  //
          SORTED_ROW("SegmentSum", BINARY_ADD, NUMBER_TYPES),
          SORTED_ROW("SegmentProd", BINARY_MUL, NUMBER_TYPES),
          SORTED_ROW("SegmentMax", BINARY_MAX, REAL_TYPES), SORTED_ROW("SegmentMin", BINARY_MIN, REAL_TYPES),
          SORTED_ROW("SegmentMean", MEAN, NUMBER_TYPES),
          SORTED_ROW("SparseSegmentSum", BINARY_ADD, REAL_TYPES),
          SORTED_ROW("SparseSegmentSumWithNumSegments", BINARY_ADD, REAL_TYPES),
          SORTED_ROW("SparseSegmentMean", MEAN, FLOAT_TYPES),
          SORTED_ROW("SparseSegmentMeanWithNumSegments", MEAN, FLOAT_TYPES),
          SORTED_ROW("SparseSegmentSqrtN", ROOT_MEAN, FLOAT_TYPES),
          SORTED_ROW("SparseSegmentSqrtNWithNumSegments", ROOT_MEAN, FLOAT_TYPES),
          GRADIENT_ROW("SparseSegmentSumGrad", BINARY_ADD), GRADIENT_ROW("SparseSegmentMeanGrad", MEAN),
          GRADIENT_ROW("SparseSegmentSqrtNGrad", ROOT_MEAN),
          COMPACT_ROW("SparseSegmentSumGradV2", BINARY_ADD), COMPACT_ROW("SparseSegmentMeanGradV2", MEAN),
          COMPACT_ROW("SparseSegmentSqrtNGradV2", ROOT_MEAN),
          UNSORTED_ROW("UnsortedSegmentSum", BINARY_ADD, NUMBER_TYPES),
          UNSORTED_ROW("UnsortedSegmentProd", BINARY_MUL, NUMBER_TYPES),
          UNSORTED_ROW("UnsortedSegmentMax", BINARY_MAX, REAL_TYPES),
          UNSORTED_ROW("UnsortedSegmentMin", BINARY_MIN, REAL_TYPES));
