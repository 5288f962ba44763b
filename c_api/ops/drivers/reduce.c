#include "ops/drivers/reduce.h"

#include "ops/drivers/combine.h"
#include "ops/drivers/loops.h"

enum {
  LANES = 16,
  ROW_BLOCK = 8192,
  COLUMN_BLOCK = 256,
  COLUMN_PIECE = 1024,
  NARROW = 32,
  JOINED_WIDTH = 256
};

// Reduces each of `rows` adjacent rows, which are not empty, to one element.
typedef void (*FoldLoop)(void *out, const void *in, int64_t rows, int64_t width);

#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#define FOLD_LOOP(DTYPE, T, name, COMBINE)                                                               \
  static void name##_##DTYPE(void *out, const void *in, int64_t rows, int64_t width) {                   \
    for (const T *row = in, *end = row + rows * width; row < end; row += width) {                        \
      T total = row[0], lanes[LANES];                                                                    \
      int64_t i = 1;                                                                                     \
      if ((T)0.5 != 0 && width > 2 * LANES) { /* The compiler reorders integers itself. */               \
        memcpy(lanes, row + i, sizeof lanes);                                                            \
        for (i += LANES; i + LANES <= width; i += LANES)                                                 \
          for (int lane = 0; lane < LANES; lane++) lanes[lane] = (T)COMBINE(lanes[lane], row[i + lane]); \
        for (int lane = 0; lane < LANES; lane++) total = (T)COMBINE(total, lanes[lane]);                 \
      }                                                                                                  \
      for (; i < width; i++) total = (T)COMBINE(total, row[i]);                                          \
      *(T *)out = total;                                                                                 \
      out = (T *)out + 1;                                                                                \
    }                                                                                                    \
  }

EACH_NUMBER(FOLD_LOOP, sum, PLUS)
EACH_NUMBER(FOLD_LOOP, product, TIMES)
EACH_INTEGER(FOLD_LOOP, maximum, MAX)
EACH_INTEGER(FOLD_LOOP, minimum, MIN)
EACH_FLOAT(FOLD_LOOP, maximum, LARGER)
EACH_FLOAT(FOLD_LOOP, minimum, SMALLER)

static const FoldLoop fold_loops[][DTYPE_COUNT] = {
    [BINARY_ADD] = {[DT_BOOL] = maximum_UINT8, EACH_NUMBER(LOOP_ENTRY, sum)},
    [BINARY_MUL] = {[DT_BOOL] = minimum_UINT8, EACH_NUMBER(LOOP_ENTRY, product)},
    [BINARY_MAX] = {EACH_REAL(LOOP_ENTRY, maximum)},
    [BINARY_MIN] = {EACH_REAL(LOOP_ENTRY, minimum)},
};

// One pass takes [outer, length, inner] to [outer, blocks, inner].
typedef struct ReducePass {
  BinaryOp op;
  DType dtype;
  int64_t size;  // Of an element.
  char *out;
  const char *in;
  int64_t length, inner, block, blocks, pieces;
} ReducePass;

static void fold_rows(const ReducePass *pass, void *out, const void *in, int64_t rows, int64_t width) {
  if (pass->dtype != DT_FLOAT || pass->op == BINARY_MUL || width < LANES) {
    fold_loops[pass->op][pass->dtype](out, in, rows, width);
    return;
  }
  float (*fold)(const float *, int64_t) = pass->op == BINARY_ADD   ? floats_sum
                                          : pass->op == BINARY_MAX ? floats_max
                                                                   : floats_min;
  for (int64_t row = 0; row < rows; row++) ((float *)out)[row] = fold((const float *)in + row * width, width);
}

static void reduce_rows(void *context, int64_t begin, int64_t end, int worker) {
  const ReducePass *pass = context;
  if (pass->blocks == 1) {
    fold_rows(pass, pass->out + begin * pass->size, pass->in + begin * pass->length * pass->size, end - begin,
              pass->length);
    return;
  }
  for (int64_t item = begin; item < end; item++) {
    int64_t first = item % pass->blocks * pass->block;
    fold_rows(pass, pass->out + item * pass->size,
              pass->in + (item / pass->blocks * pass->length + first) * pass->size, 1,
              MIN(pass->block, pass->length - first));
  }
}

static void fold_columns(const ReducePass *pass, void *out, const char *in, int64_t rows, int64_t width,
                         int64_t stride) {
  if (pass->dtype == DT_FLOAT && pass->op == BINARY_ADD) {
    floats_sum_columns(out, (const float *)in, rows, width, stride);
    return;
  }
  RowLoop combine = row_loop(pass->op, pass->dtype);
  if (rows == 1) memcpy(out, in, (size_t)(width * pass->size));
  for (int64_t row = 1; row < rows; row++)
    combine(out, row == 1 ? in : out, in + row * stride * pass->size, width);
}

// Narrow rows are first taken several at a time, as one wide row.
static void fold_narrow_columns(const ReducePass *pass, void *out, const char *in, int64_t rows) {
  Complex128 joined[JOINED_WIDTH];
  int64_t group = JOINED_WIDTH / pass->inner, width = group * pass->inner, groups = rows / group;
  fold_columns(pass, joined, in, groups, width, width);
  row_loop(pass->op, pass->dtype)(joined, joined, in + groups * width * pass->size,
                                  rows % group * pass->inner);
  fold_columns(pass, out, (const char *)joined, group, pass->inner, pass->inner);
}

static void reduce_columns(void *context, int64_t begin, int64_t end, int worker) {
  const ReducePass *pass = context;
  for (int64_t item = begin; item < end; item++) {
    int64_t column = item % pass->pieces * COLUMN_PIECE, out_row = item / pass->pieces;
    int64_t first = out_row % pass->blocks * pass->block, rows = MIN(pass->block, pass->length - first);
    char *out = pass->out + (out_row * pass->inner + column) * pass->size;
    const char *in =
        pass->in + ((out_row / pass->blocks * pass->length + first) * pass->inner + column) * pass->size;
    if (pass->inner < NARROW && rows * pass->inner > 2 * JOINED_WIDTH)
      fold_narrow_columns(pass, out, in, rows);
    else
      fold_columns(pass, out, in, rows, MIN(COLUMN_PIECE, pass->inner - column), pass->inner);
  }
}

// Drops the dimensions of length one and joins neighbours of one kind. Gives the mask of the reduced groups.
static uint32_t group_axes(const Shape *shape, uint32_t axes, Shape *groups) {
  uint32_t reduced = 0;
  groups->rank = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] == 1) continue;
    uint32_t kind = axes >> axis & 1;
    if (groups->rank && (reduced >> (groups->rank - 1) & 1) == kind) {
      groups->dims[groups->rank - 1] *= shape->dims[axis];
    } else {
      reduced |= kind << groups->rank;
      groups->dims[groups->rank++] = shape->dims[axis];
    }
  }
  return reduced;
}

Status *reduce_axes(OpContext *ctx, BinaryOp op, DType dtype, void *out, const void *in, const Shape *shape,
                    uint32_t axes) {
  Shape groups;
  uint32_t reduced = group_axes(shape, axes, &groups);
  int64_t kept = 1;
  int axis = -1;  // The longest group goes first, which leaves least for the others.
  for (int i = 0; i < groups.rank; i++)
    if (!(reduced >> i & 1))
      kept *= groups.dims[i];
    else if (axis < 0 || groups.dims[i] > groups.dims[axis])
      axis = i;
  if (!shape_product(&groups, 0, groups.rank)) {
    fill_identity(op, dtype, false, out, kept);
    return OK;
  }
  if (axis < 0) return copy_elements(dtype, out, in, kept);

  int64_t outer = shape_product(&groups, 0, axis), inner = shape_product(&groups, axis + 1, groups.rank);
  ReducePass pass = {.op = op,
                     .dtype = storage_type(dtype),
                     .size = (int64_t)dtype_size(dtype),
                     .out = out,
                     .in = in,
                     .length = groups.dims[axis],
                     .inner = inner};
  pass.block = inner == 1 ? ROW_BLOCK : inner < NARROW ? COLUMN_BLOCK * (JOINED_WIDTH / inner) : COLUMN_BLOCK;
  pass.blocks = ceil_div(pass.length, pass.block);
  groups.dims[axis] = pass.blocks;
  pass.pieces = ceil_div(inner, COLUMN_PIECE);
  int64_t left = outer * pass.blocks * inner;
  if (left > kept) TRY_ALLOC(pass.out = op_scratch(ctx, left, dtype_size(dtype)));
  double cycles = 4 + (double)(MIN(pass.length, pass.block) * MIN(inner, COLUMN_PIECE) * pass.size) / 12;
  parallel_for(ctx->run->threads, outer * pass.blocks * pass.pieces, cycles,
               inner == 1 ? reduce_rows : reduce_columns, &pass);
  return left > kept ? reduce_axes(ctx, op, dtype, out, pass.out, &groups, reduced) : OK;
}
