// XLA's general gather and scatter.
//
// The indices' last axis gives a start along each of the operand's axes in attr "indexed". The windows follow
// the indices' other axes, and lack the axes in attr "dropped", along which they have one element.
#include "base/work.h"
#include "ops/drivers/strided.h"
#include "ops/stablehlo/computation.h"

// A window is rows of adjacent elements.
typedef struct Slices {
  const Tensor *indices;
  const Attr *indexed;
  int64_t count, size;  // Of the windows, and of each.
  int64_t num_rows, row_length, *row_offsets;
  int64_t strides[MAX_RANK], last_starts[MAX_RANK];
} Slices;

static bool is_dropped(const OpContext *ctx, int axis) {
  const Attr *dropped = attr_list(ctx->attrs, "dropped", ATTR_INT);
  for (int i = 0; i < dropped->count; i++)
    if (dropped->ints[i] == axis) return true;
  return false;
}

// Gives the indices' other axes.
static Status *check_indices(const OpContext *ctx, int input, Shape *batch) {
  TRY(require_rank_between(ctx, input, 1, MAX_RANK));
  int count = attr_list(ctx->attrs, "indexed", ATTR_INT)->count, rank = tensor_rank(IN(input));
  REQUIRE(dims_compatible(tensor_dim(IN(input), -1), count),
          "Each index must have %d parts, but the indices have shape %s", count, SHAPE_TEXT(IN_SHAPE(input)));
  *batch = rank == UNKNOWN ? UNKNOWN_SHAPE : shape_slice(IN_SHAPE(input), 0, rank - 1);
  return OK;
}

// The attrs are for an operand of the rank that was declared.
static Status *check_axes(const OpContext *ctx, int rank) {
  const char *const names[] = {"indexed", "dropped"};
  for (size_t i = 0; rank != UNKNOWN && i < COUNT_OF(names); i++) {
    const Attr *axes = attr_list(ctx->attrs, names[i], ATTR_INT);
    for (int at = 0; at < axes->count; at++)
      REQUIRE(axes->ints[at] < rank, "The operand has no axis %jd", axes->ints[at]);
  }
  return OK;
}

// `kept` has the window's sizes along the axes that are not dropped. None is 0, or larger than the operand's.
static Status *find_slices(OpContext *ctx, const Tensor *indices, const int64_t *kept, Slices *s) {
  const Shape *shape = IN_SHAPE(0);
  Shape window = *shape;
  *s = (Slices){indices, attr_list(ctx->attrs, "indexed", ATTR_INT),
                shape_product(&indices->shape, 0, tensor_rank(indices) - 1)};
  dense_strides(shape->dims, shape->rank, s->strides);
  for (int axis = 0; axis < shape->rank; axis++) {
    window.dims[axis] = is_dropped(ctx, axis) ? 1 : *kept++;
    s->last_starts[axis] = shape->dims[axis] - window.dims[axis];
  }
  int outer = MAX(shape->rank - 1, 0);
  while (outer > 0 && !s->last_starts[outer]) outer--;
  s->num_rows = shape_product(&window, 0, outer);
  s->row_length = shape_product(&window, outer, shape->rank);
  s->size = s->num_rows * s->row_length;
  TRY_ALLOC(s->row_offsets = SCRATCH(int64_t, s->num_rows));
  s->row_offsets[0] = 0;
  for (int64_t axis = outer - 1, known = 1; axis >= 0; known *= window.dims[axis--])
    for (int64_t row = known; row < known * window.dims[axis]; row++)
      s->row_offsets[row] = s->row_offsets[row - known] + s->strides[axis];
  return OK;
}

// Where a window starts, once it has been moved inside the operand. False if it had to be.
static bool find_start(const Slices *s, int64_t window, int64_t *first) {
  bool is_inside = true;
  *first = 0;
  for (int i = 0; i < s->indexed->count; i++) {
    int64_t axis = s->indexed->ints[i], at = window * s->indexed->count + i;
    int64_t start = s->indices->dtype == DT_INT32 ? ((const int32_t *)s->indices->data)[at]
                                                  : ((const int64_t *)s->indices->data)[at];
    int64_t clamped = MAX(0, MIN(start, s->last_starts[axis]));
    is_inside &= start == clamped;
    *first += clamped * s->strides[axis];
  }
  return is_inside;
}

static Status *require_fit(int64_t size, const Shape *shape, int axis) {
  REQUIRE(shape_dim(shape, axis) == UNKNOWN || size <= shape->dims[axis],
          "A window of size %jd does not fit in axis %d of shape %s", size, axis, SHAPE_TEXT(shape));
  return OK;
}

// --- Gather ---

enum { INDICES = 1, SIZES };

static Status *shape_gather(OpContext *ctx) {
  Shape sizes;
  TRY(check_indices(ctx, INDICES, OUT_SHAPE(0)));
  TRY(shape_from_input(ctx, SIZES, &sizes));
  if (sizes.rank == UNKNOWN) return shape_of_rank(OUT_SHAPE(0), UNKNOWN);
  TRY(require_rank(ctx, 0, sizes.rank));
  TRY(check_axes(ctx, sizes.rank));
  for (int axis = 0; axis < sizes.rank; axis++) {
    TRY(require_fit(sizes.dims[axis], IN_SHAPE(0), axis));
    REQUIRE(sizes.dims[axis] <= 1 || !is_dropped(ctx, axis),
            "Axis %d is collapsed, but its slices have size %jd", axis, sizes.dims[axis]);
    if (!is_dropped(ctx, axis)) TRY(shape_append(OUT_SHAPE(0), sizes.dims[axis]));
  }
  return OK;
}

typedef struct Gathering {
  Slices slices;
  const Tensor *x, *out;
} Gathering;

static void gather_range(void *context, int64_t begin, int64_t end, int worker) {
  const Gathering *job = context;
  const Slices *s = &job->slices;
  size_t row_bytes = (size_t)s->row_length * dtype_size(job->x->dtype);
  char *into = tensor_at(job->out, begin * s->size);
  for (int64_t window = begin, first; window < end; window++) {
    find_start(s, window, &first);
    for (int64_t row = 0; row < s->num_rows; row++, into += row_bytes)
      memcpy(into, tensor_at(job->x, first + s->row_offsets[row]), row_bytes);
  }
}

static Status *run_gather(OpContext *ctx) {
  REQUIRE(tensor_count(IN(0)), "Cannot gather from an empty tensor of shape %s", SHAPE_TEXT(IN_SHAPE(0)));
  Gathering job = {.x = IN(0), .out = OUT(0)};
  const Slices *s = &job.slices;
  TRY(find_slices(ctx, IN(INDICES), OUT_SHAPE(0)->dims + tensor_rank(IN(INDICES)) - 1, &job.slices));
  parallel_for(ctx->run->threads, s->count, 10 + 10 * (double)s->num_rows + 0.3 * (double)s->size,
               gather_range, &job);
  return OK;
}

// --- Scatter: the inputs are the operands, their updates, and the indices ---

static Status *shape_scatter(OpContext *ctx) {
  int count = ctx->num_outputs;
  Shape shape, updates, batch;
  TRY(common_shape(ctx, 0, count, &shape));
  TRY(common_shape(ctx, count, count, &updates));
  TRY(check_indices(ctx, 2 * count, &batch));
  TRY(check_axes(ctx, shape.rank));
  for (int i = 0; i < count; i++) *OUT_SHAPE(i) = shape;
  if (shape.rank == UNKNOWN || batch.rank == UNKNOWN) return OK;
  Shape expected = batch;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (is_dropped(ctx, axis)) continue;
    TRY(require_fit(shape_dim(&updates, expected.rank), &shape, axis));
    TRY(shape_append(&expected, UNKNOWN));
  }
  REQUIRE(shapes_compatible(&updates, &expected), "The updates must have shape %s, not %s",
          SHAPE_TEXT(&expected), SHAPE_TEXT(&updates));
  return OK;
}

// As in XLA, a window that is not wholly inside the operand is skipped.
static Status *run_scatter(OpContext *ctx) {
  int count = ctx->num_outputs;
  const Tensor *indices = IN(2 * (size_t)count);
  for (int i = 0; i < count; i++) TRY(op_forward(ctx, i, i));
  if (!tensor_count(IN(0)) || !tensor_count(IN(count))) return OK;
  Body body;
  Slices s;
  void **totals = SCRATCH(void *, count), **next = SCRATCH(void *, count);
  TRY_ALLOC(totals && next);
  TRY(body_open(ctx, &body));
  TRY(find_slices(ctx, indices, IN_SHAPE(count)->dims + tensor_rank(indices) - 1, &s));
  for (int64_t window = 0, first; window < s.count && !work_should_stop(); window++) {
    if (!find_start(&s, window, &first)) continue;
    for (int64_t row = 0; row < s.num_rows; row++) {
      for (int i = 0; i < count; i++) {
        totals[i] = tensor_at(OUT(i), first + s.row_offsets[row]);
        next[i] = tensor_at(IN(count + i), window * s.size + row * s.row_length);
      }
      TRY(body_fold(&body, totals, next, s.row_length));
    }
  }
  return OK;
}

OP_FAMILY(hlo_index_ops,  //
          {"_HloGather", shape_gather, run_gather},
          {"_HloScatter", shape_scatter, run_scatter, .flags = OP_OWN_OUTPUTS});
