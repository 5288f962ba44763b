// Reductions over axes.
#include <tgmath.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/elementwise.h"
#include "ops/drivers/reduce.h"

static Status *read_axes(const OpContext *ctx, uint32_t *axes) {
  *axes = 0;
  for (int64_t i = 0, count = tensor_count(IN(1)); i < count; i++) {
    int axis = 0;
    TRY(status_prefix(resolve_axis(tensor_int(IN(1), i), tensor_rank(IN(0)), &axis),
                      "Invalid reduction dimension: "));
    REQUIRE_AT_RUN_TIME(!(*axes >> axis & 1),
                        "Invalid reduction arguments: Axes contains duplicate dimension: %d", axis);
    *axes |= 1U << axis;
  }
  return OK;
}

static Status *shape_reduction(OpContext *ctx) {
  const Shape *in = IN_SHAPE(0);
  Shape *out = OUT_SHAPE(0);
  bool keeps = attr_bool(ctx->attrs, "keep_dims");
  if (!value_is_known(ctx, 1) || in->rank == UNKNOWN) return keeps ? shape_of_rank(out, in->rank) : OK;
  uint32_t axes;
  TRY(read_axes(ctx, &axes));
  out->rank = 0;
  for (int axis = 0; axis < in->rank; axis++)
    if (keeps || !(axes >> axis & 1)) out->dims[out->rank++] = axes >> axis & 1 ? 1 : in->dims[axis];
  return OK;
}

static Status *reduce(OpContext *ctx, BinaryOp op, DType dtype, void *out, const void *in) {
  uint32_t axes;
  TRY(read_axes(ctx, &axes));
  return reduce_axes(ctx, op, dtype, out, in, IN_SHAPE(0), axes);
}

// Halves are reduced as float32; and for a mean, integers as 64-bit ones.
static Status *reduce_widened(OpContext *ctx, BinaryOp op, bool averages) {
  // Gradients are full of sums over no axis.
  if (tensor_count(IN(0)) == tensor_count(OUT(0))) {
    op_share(ctx, 0, &(Tensor){IN(0)->dtype, IN(0)->buffer, IN(0)->data, *OUT_SHAPE(0)});
    return OK;
  }
  DType dtype = OUT(0)->dtype, wide = dtype_in(dtype, HALF_TYPES) ? DT_FLOAT : dtype;
  if (averages && dtype_in(dtype, INTEGER_TYPES)) wide = dtype_in(dtype, SIGNED_TYPES) ? DT_INT64 : DT_UINT64;
  int64_t count = tensor_count(OUT(0));
  const void *in = op_converted(ctx, IN(0), wide);
  void *out = wide == dtype ? OUT(0)->data : op_scratch(ctx, count, dtype_size(wide));
  TRY_ALLOC(in && out);
  TRY(reduce(ctx, op, wide, out, in));
  if (averages) divide_row(wide, out, count, (double)tensor_count(IN(0)) / (double)count);
  if (wide != dtype) convert_elements(ctx->run->threads, dtype, OUT(0)->data, wide, out, count);
  return OK;
}

static Status *run_reduction(OpContext *ctx) { return reduce_widened(ctx, ctx->op->variant, false); }
static Status *run_mean(OpContext *ctx) { return reduce_widened(ctx, BINARY_ADD, true); }

ELEMENTWISE(squared_size, EACH_NUMBER, UNARY_LOOP, T, (a * CONJUGATE(a)));
ELEMENTWISE(root, EACH_NUMBER, UNARY_LOOP, T, sqrt(a), 4);

static Status *run_norm(OpContext *ctx) {
  Tensor squares = *IN(0);
  TRY_ALLOC(squares.data = op_scratch(ctx, 1, tensor_bytes(IN(0))));
  TRY(map_tensors(ctx->run->threads, &squared_size, NULL, &squares, ctx->inputs, 1));
  TRY(reduce(ctx, BINARY_ADD, squares.dtype, OUT(0)->data, squares.data));
  return map_tensors(ctx->run->threads, &root, NULL, OUT(0), &(const Tensor *){OUT(0)}, 1);
}

enum { COLUMNS = 256, LONG_ROW = 32 };

// Finds, for `width` columns whose elements are `stride` apart, the first row that holds the extreme. NaN is
// passed over.
typedef void (*ExtremeLoop)(int64_t *found, const void *in, int64_t length, int64_t width, int64_t stride);

#define EXTREME_LOOP(DTYPE, T, name, beats)                                                 \
  static void name##_##DTYPE(int64_t *found, const void *in, int64_t length, int64_t width, \
                             int64_t stride) {                                              \
    for (int64_t column = 0; column < width; column++) {                                    \
      const T *values = (const T *)in + column;                                             \
      int64_t at = 0;                                                                       \
      while (at < length && values[at * stride] != values[at * stride]) at++;               \
      if (at == length) at = 0;                                                             \
      T best = values[at * stride];                                                         \
      for (int64_t i = at + 1; i < length; i++) {                                           \
        T value = values[i * stride];                                                       \
        at = value beats best ? i : at;                                                     \
        best = value beats best ? value : best;                                             \
      }                                                                                     \
      found[column] = at;                                                                   \
    }                                                                                       \
  }
EACH_REAL(EXTREME_LOOP, largest, >)
EACH_REAL(EXTREME_LOOP, smallest, <)

typedef struct Search {
  const Tensor *in, *out;
  Around around;
  bool is_largest;
} Search;

static bool find_in_floats(const Search *search, const float *row, int64_t *found) {
  int64_t length = search->around.length;
  float best = (search->is_largest ? floats_max : floats_min)(row, length);
  if (isnan(best)) return false;
  int64_t at = 0;
  for (int hits = 0; at + 16 <= length; at += 16) {
    for (int lane = 0; lane < 16; lane++) hits += row[at + lane] == best;
    if (hits) break;
  }
  while (at + 1 < length && row[at] != best) at++;
  *found = at;
  return true;
}

static void find_extremes(void *context, int64_t begin, int64_t end, int worker) {
  static const ExtremeLoop loops[][DTYPE_COUNT] = {
      {[DT_BOOL] = smallest_UINT8, EACH_REAL(LOOP_ENTRY, smallest)},
      {[DT_BOOL] = largest_UINT8, EACH_REAL(LOOP_ENTRY, largest)}};
  const Search *search = context;
  int64_t length = search->around.length, inner = search->around.inner, found[COLUMNS];
  ExtremeLoop loop = loops[search->is_largest][search->in->dtype];
  bool has_float_rows = search->in->dtype == DT_FLOAT && inner == 1 && length >= LONG_ROW;
  for (int64_t plane = begin / inner, column = begin % inner; begin < end;) {
    int64_t count = MIN(COLUMNS, end - begin);
    for (int64_t done = 0, width; done < count; done += width) {
      const void *in = tensor_at(search->in, plane * length * inner + column);
      width = MIN(count - done, inner - column);
      if (!has_float_rows || !find_in_floats(search, in, found + done))
        loop(found + done, in, length, width, inner);
      column += width;
      if (column < inner) continue;
      column = 0;
      plane++;
    }
    convert_row(search->out->dtype, tensor_at(search->out, begin), DT_INT64, found, count);
    begin += count;
  }
}

static Status *shape_extreme(OpContext *ctx) {
  int axis, rank = tensor_rank(IN(0));
  TRY(require_rank(ctx, 1, 0));
  TRY(axis_from_input(ctx, 1, rank, &axis));
  if (axis == UNKNOWN) return shape_of_rank(OUT_SHAPE(0), rank - 1);
  REQUIRE_AT_RUN_TIME(tensor_dim(IN(0), axis) != 0, "Reduction axis %d is empty in shape %s", axis,
                      SHAPE_TEXT(IN_SHAPE(0)));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  shape_remove(OUT_SHAPE(0), axis);
  return OK;
}

static Status *run_extreme(OpContext *ctx) {
  Search search = {IN(0), OUT(0),
                   around_axis(IN_SHAPE(0), checked_axis(tensor_int(IN(1), 0), tensor_rank(IN(0)))),
                   ctx->op->variant};
  parallel_for(ctx->run->threads, tensor_count(OUT(0)), 5 + (double)search.around.length, find_extremes,
               &search);
  return OK;
}

OP_FAMILY(reduction_ops,  //
          {"Sum", shape_reduction, run_reduction, NUMBER_TYPES, .variant = BINARY_ADD},
          {"Prod", shape_reduction, run_reduction, NUMBER_TYPES, .variant = BINARY_MUL},
          {"Max", shape_reduction, run_reduction, REAL_TYPES, .variant = BINARY_MAX},
          {"Min", shape_reduction, run_reduction, REAL_TYPES, .variant = BINARY_MIN},
          {"Any", shape_reduction, run_reduction, .variant = BINARY_ADD},
          {"All", shape_reduction, run_reduction, .variant = BINARY_MUL},
          {"Mean", shape_reduction, run_mean, NUMBER_TYPES},
          {"EuclideanNorm", shape_reduction, run_norm, NUMBER_TYPES, OP_WIDEN_HALVES},
          {"ArgMax", shape_extreme, run_extreme, REAL_TYPES | TYPE(BOOL), OP_WIDEN_HALVES, .variant = true},
          {"ArgMin", shape_extreme, run_extreme, REAL_TYPES | TYPE(BOOL), OP_WIDEN_HALVES});
