// Running totals along an axis, and arithmetic progressions.
#include <tgmath.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/loops.h"
#include "ops/drivers/range.h"

enum { LOG_ADD = BINARY_OP_COUNT, WIDE_ROW = 8, COLUMN_PIECE = 1024 };

typedef void (*ScanLoop)(void *out, const void *in, int64_t length, int64_t stride);

#define SCAN_LOOP(DTYPE, T, name, expression)                                             \
  static void name##_##DTYPE(void *out, const void *in, int64_t length, int64_t stride) { \
    T a = *(T *)out = *(const T *)in;                                                     \
    for (int64_t i = 1; i < length; i++) {                                                \
      T b = ((const T *)in)[i * stride];                                                  \
      a = (T)(expression);                                                                \
      ((T *)out)[i * stride] = a;                                                         \
    }                                                                                     \
  }
EACH_NUMBER(SCAN_LOOP, sum, a + b)
EACH_NUMBER(SCAN_LOOP, product, (a * b))
EACH_FLOAT(SCAN_LOOP, log_sum, isinf(LARGER(a, b)) ? LARGER(a, b) : LARGER(a, b) + log1p(exp(-fabs(a - b))))

typedef struct Scan {
  int op;
  const Tensor *in, *out;
  Around around;
  bool is_exclusive, is_reversed;
  int64_t piece, pieces;  // Of the columns.
} Scan;

static void scan_pieces(void *context, int64_t begin, int64_t end, int worker) {
  static const ScanLoop loops[][DTYPE_COUNT] = {[BINARY_ADD] = {EACH_NUMBER(LOOP_ENTRY, sum)},
                                                [BINARY_MUL] = {EACH_NUMBER(LOOP_ENTRY, product)},
                                                [LOG_ADD] = {EACH_FLOAT(LOOP_ENTRY, log_sum)}};
  const Scan *scan = context;
  DType dtype = scan->in->dtype;
  int64_t length = scan->around.length, inner = scan->around.inner, steps = length - scan->is_exclusive;
  int64_t stride = scan->is_reversed ? -inner : inner, step = stride * (int64_t)dtype_size(dtype);
  for (int64_t item = begin; item < end; item++) {
    int64_t column = item % scan->pieces * scan->piece, width = MIN(scan->piece, inner - column);
    int64_t first = (item / scan->pieces * length + (scan->is_reversed ? length - 1 : 0)) * inner + column;
    const char *in = tensor_at(scan->in, first);
    char *out = tensor_at(scan->out, first);
    if (scan->is_exclusive)
      fill_identity(scan->op == LOG_ADD ? BINARY_MAX : scan->op, dtype, false, out, width);
    if (!steps) continue;
    if (scan->is_exclusive) out += step;
    if (width == 1) {
      loops[scan->op][dtype](out, in, steps, stride);
      continue;
    }
    RowLoop combine = row_loop(scan->op, dtype);
    memcpy(out, in, (size_t)width * dtype_size(dtype));
    for (int64_t i = 1; i < steps; i++) combine(out + i * step, out + (i - 1) * step, in + i * step, width);
  }
}

static Status *shape_scan(OpContext *ctx) {
  int axis;
  TRY(require_rank(ctx, 1, 0));
  TRY(axis_from_input(ctx, 1, tensor_rank(IN(0)), &axis));
  return shape_unchanged(ctx);
}

static Status *run_scan(OpContext *ctx) {
  Around around = around_axis(IN_SHAPE(0), checked_axis(tensor_int(IN(1), 0), tensor_rank(IN(0))));
  Scan scan = {.op = ctx->op->variant,
               .in = IN(0),
               .out = OUT(0),
               .around = around,
               .is_exclusive = attr_bool(ctx->attrs, "exclusive"),
               .is_reversed = attr_bool(ctx->attrs, "reverse")};
  scan.piece = around.inner < WIDE_ROW || scan.op == LOG_ADD ? 1 : MIN(around.inner, COLUMN_PIECE);
  scan.pieces = ceil_div(around.inner, scan.piece);
  double cycles = (double)around.length * (scan.op == LOG_ADD ? 60 : 3 + (double)scan.piece / 2);
  parallel_for(ctx->run->threads, around.outer * scan.pieces, cycles, scan_pieces, &scan);
  return OK;
}

static Status *shape_range(OpContext *ctx) {
  bool is_known = true;
  for (int i = 0; i < 3; i++) {
    TRY(require_single(ctx, i));
    is_known &= value_is_known(ctx, i);
  }
  *OUT_SHAPE(0) = SHAPE(UNKNOWN);
  return is_known ? range_length(IN(0)->dtype, IN(0)->data, IN(1)->data, IN(2)->data, false,
                                 &OUT_SHAPE(0)->dims[0])
                  : OK;
}

static Status *run_range(OpContext *ctx) {
  fill_range(OUT(0)->dtype, OUT(0)->data, IN(0)->data, IN(2)->data, tensor_count(OUT(0)));
  return OK;
}

static Status *shape_linear(OpContext *ctx) {
  TRY(require_scalars(ctx, 0, 2));
  OUT_SHAPE(0)->rank = 1;
  TRY(dim_from_input(ctx, 2, &OUT_SHAPE(0)->dims[0]));
  REQUIRE(OUT_SHAPE(0)->dims[0] != 0, "Requires num > 0: 0");
  return OK;
}

static Status *run_linear(OpContext *ctx) {
  DType dtype = OUT(0)->dtype;
  int64_t steps = tensor_count(OUT(0)) - 1;
  double step;
  row_loop(BINARY_SUB, dtype)(&step, IN(1)->data, IN(0)->data, 1);
  divide_row(dtype, &step, 1, (double)steps);
  fill_range(dtype, OUT(0)->data, IN(0)->data, &step, steps);
  return copy_elements(dtype, tensor_at(OUT(0), steps), IN(steps ? 1 : 0)->data, 1);
}

OP_FAMILY(scan_ops,  //
          {"Cumsum", shape_scan, run_scan, NUMBER_TYPES, OP_WIDEN_HALVES, BINARY_ADD},
          {"Cumprod", shape_scan, run_scan, NUMBER_TYPES, OP_WIDEN_HALVES, BINARY_MUL},
          {"CumulativeLogsumexp", shape_scan, run_scan, FLOAT_TYPES, OP_WIDEN_HALVES, LOG_ADD},
          {"Range", shape_range, run_range, .flags = OP_WIDEN_HALVES},
          {"LinSpace", shape_linear, run_linear, WIDE_FLOAT_TYPES});
