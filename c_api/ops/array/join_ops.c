// Joining tensors along an axis, and taking them apart.
#include "ops/drivers/arguments.h"
#include "ops/drivers/region.h"
#include "ops/drivers/strided.h"

// A row's variant tells whether the axis is its first input, or else its last.
enum { AXIS_LAST, AXIS_FIRST };
static int axis_input(const OpContext *ctx) {
  return ctx->op->variant == AXIS_FIRST ? 0 : ctx->num_inputs - 1;
}

static void hint_joined(OpContext *ctx, int first, int count) {
  if (!ctx->output_hints) return;
  Shape joined = SCALAR_SHAPE, part;
  for (int i = first; i < first + count; i++)
    if (!known_elements(ctx, i, &part) || !succeeded(shape_extend(&joined, &part, 0))) return;
  hint_elements(ctx, 0, &joined);
}

// Each input gives `rows` rows, which go side by side.
typedef struct Join {
  const OpContext *ctx;
  int first, count;
  int64_t rows, band;
} Join;

static Status *join_band(const Join *join, int64_t top, int64_t height, int threads) {
  const OpContext *ctx = join->ctx;
  int64_t stride = tensor_count(OUT(0)) / join->rows, at = top * stride;
  for (int i = join->first; i < join->first + join->count; i++) {
    int64_t width = tensor_count(IN(i)) / join->rows;
    TRY(copy_matrix(threads, OUT(0)->dtype, height, width, tensor_at(OUT(0), at), stride,
                    tensor_at(IN(i), top * width), width));
    at += width;
  }
  return OK;
}

// Plain elements cannot fail to be copied.
static void join_bands(void *context, int64_t begin, int64_t end, int worker) {
  const Join *join = context;
  for (int64_t top = begin; top < end; top += join->band)
    status_free(join_band(join, top, MIN(join->band, end - top), 1));
}

// Many short rows go a band at a time, so that the output is written in order.
static Status *join_rows(OpContext *ctx, int first, int count, int64_t rows) {
  enum { BAND_BYTES = 32 << 10, FEWEST_BAND_ROWS = 8 };
  int64_t row_bytes = (int64_t)tensor_bytes(OUT(0)) / rows;
  Join join = {.ctx = ctx, .first = first, .count = count, .rows = rows, .band = BAND_BYTES / row_bytes};
  if (join.band < FEWEST_BAND_ROWS || rows <= join.band || !dtype_is_plain(OUT(0)->dtype))
    return join_band(&join, 0, rows, ctx->run->threads);
  parallel_for(ctx->run->threads, rows, (double)row_bytes / 8, join_bands, &join);
  return OK;
}

static Status *shape_concat(OpContext *ctx) {
  int first = ctx->op->variant == AXIS_FIRST, count = ctx->num_inputs - 1, rank = UNKNOWN, axis;
  for (int i = first; i < first + count; i++) rank = MAX(rank, tensor_rank(IN(i)));
  for (int i = first; rank != UNKNOWN && i < first + count; i++) TRY(require_rank(ctx, i, rank));
  TRY(axis_from_input(ctx, axis_input(ctx), rank, &axis));
  Shape *out = OUT_SHAPE(0);
  TRY(shape_of_rank(out, rank));
  if (axis == UNKNOWN) return OK;
  out->dims[axis] = 0;
  for (int i = first; i < first + count; i++) {
    for (int d = 0; d < rank; d++) {
      int64_t dim = tensor_dim(IN(i), d);
      REQUIRE(d == axis || dims_compatible(out->dims[d], dim),
              "Dimension %d in both shapes must be equal, but are %jd and %jd, in input %d of shape %s", d,
              out->dims[d], dim, i, SHAPE_TEXT(IN_SHAPE(i)));
      out->dims[d] = d == axis ? dim_add(out->dims[d], dim) : MAX(out->dims[d], dim);
    }
  }
  hint_joined(ctx, first, count);
  return OK;
}

static Status *run_concat(OpContext *ctx) {
  int axis = checked_axis(tensor_int(IN(axis_input(ctx)), 0), tensor_rank(OUT(0)));
  return join_rows(ctx, ctx->op->variant == AXIS_FIRST, ctx->num_inputs - 1,
                   shape_product(OUT_SHAPE(0), 0, axis));
}

static Status *shape_offsets(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  Shape shape = SHAPE(UNKNOWN);
  for (int i = 1; i < ctx->num_inputs; i++) TRY(shape_merge(&shape, IN_SHAPE(i)));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = shape;
  REQUIRE(shape.dims[0] != 0, "Scalars cannot be concatenated");
  return OK;
}

static Status *run_offsets(OpContext *ctx) {
  int64_t rank = tensor_count(OUT(0)), offset = 0;
  int axis = 0;
  TRY(resolve_axis(tensor_int(IN(0), 0), (int)MIN(rank, INT32_MAX), &axis));
  for (int i = 0; i < ctx->num_outputs; i++) {
    for (int64_t d = 0; d < rank; d++) {
      REQUIRE(d == axis || tensor_int(IN(i + 1), d) == tensor_int(IN(1), d),
              "All dimensions except %d must match, but shape %d differs in dimension %jd", axis, i, d);
      tensor_set_int(OUT(i), d, d == axis ? offset : 0);
    }
    offset += tensor_int(IN(i + 1), axis);
  }
  return OK;
}

static Status *shape_pack(OpContext *ctx) {
  int axis = 0;
  TRY(status_prefix(shape_all_same(ctx), "Shapes of all inputs must match: "));
  if (tensor_rank(OUT(0)) == UNKNOWN) return OK;
  TRY(resolve_axis(attr_int(ctx->attrs, "axis"), tensor_rank(OUT(0)) + 1, &axis));
  TRY(shape_insert(OUT_SHAPE(0), axis, ctx->num_inputs));
  hint_joined(ctx, 0, ctx->num_inputs);
  return OK;
}

static Status *run_pack(OpContext *ctx) {
  int axis = checked_axis(attr_int(ctx->attrs, "axis"), tensor_rank(OUT(0)));
  return join_rows(ctx, 0, ctx->num_inputs, shape_product(OUT_SHAPE(0), 0, axis));
}

static void hint_parts(OpContext *ctx, int input) {
  Shape elements;
  if (!known_elements(ctx, input, &elements)) return;
  for (int i = 0, first = 0; i < ctx->num_outputs && shape_is_known(OUT_SHAPE(i)); i++) {
    Shape part = shape_slice(&elements, first, first + (int)tensor_count(OUT(i)));
    hint_elements(ctx, i, &part);
    first += part.rank;
  }
}

static Status *shape_unpack(OpContext *ctx) {
  Shape part = *IN_SHAPE(0);
  int axis = 0;
  if (part.rank == UNKNOWN) return OK;
  TRY(resolve_axis(attr_int(ctx->attrs, "axis"), part.rank, &axis));
  REQUIRE(dims_compatible(part.dims[axis], ctx->num_outputs),
          "Input shape axis %d must equal %d, got shape %s", axis, ctx->num_outputs, SHAPE_TEXT(&part));
  shape_remove(&part, axis);
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = part;
  hint_parts(ctx, 0);
  return OK;
}

static Status *run_unpack(OpContext *ctx) {
  int rank = tensor_rank(IN(0)), axis = checked_axis(attr_int(ctx->attrs, "axis"), rank);
  int64_t strides[MAX_RANK];
  dense_strides(IN_SHAPE(0)->dims, rank, strides);
  int64_t step = strides[axis];
  memmove(strides + axis, strides + axis + 1, (size_t)(rank - axis - 1) * sizeof *strides);
  for (int i = 0; i < ctx->num_outputs; i++) TRY(op_output_region(ctx, i, IN(0), i * step, strides));
  return OK;
}

// Gives each output the value's shape, with the split axis unknown.
static Status *shape_parts(OpContext *ctx, int *axis, int64_t *length) {
  Shape part = *IN_SHAPE(ctx->op->variant == AXIS_FIRST);
  TRY(axis_from_input(ctx, axis_input(ctx), part.rank, axis));
  *length = *axis == UNKNOWN ? UNKNOWN : part.dims[*axis];
  if (*axis == UNKNOWN)
    TRY(shape_of_rank(&part, part.rank));
  else
    part.dims[*axis] = UNKNOWN;
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = part;
  return OK;
}

static Status *shape_split(OpContext *ctx) {
  int axis;
  int64_t length;
  TRY(require_rank(ctx, 0, 0));
  TRY(shape_parts(ctx, &axis, &length));
  if (length == UNKNOWN) return OK;
  REQUIRE(length % ctx->num_outputs == 0,
          "Number of ways to split should evenly divide the split dimension, but got split_dim %d (size = "
          "%jd) and num_split %d",
          axis, length, ctx->num_outputs);
  for (int i = 0; i < ctx->num_outputs; i++) OUT_SHAPE(i)->dims[axis] = length / ctx->num_outputs;
  hint_parts(ctx, 1);
  return OK;
}

static Status *shape_split_unevenly(OpContext *ctx) {
  int axis, open = UNKNOWN;
  int64_t length, total = 0;
  TRY(require_shape(ctx, 1, &SHAPE(ctx->num_outputs)));
  TRY(shape_parts(ctx, &axis, &length));
  if (!value_is_known(ctx, 1) || axis == UNKNOWN) return OK;
  for (int i = 0; i < ctx->num_outputs; i++) {
    int64_t size = OUT_SHAPE(i)->dims[axis] = tensor_int(IN(1), i);
    REQUIRE(size >= 0 || (size == UNKNOWN && open == UNKNOWN),
            "Split size at index %d must be >= 0, or the only -1. Got: %jd", i, size);
    if (size == UNKNOWN)
      open = i;
    else
      total = dim_add(total, size);
  }
  if (length == UNKNOWN) return OK;
  REQUIRE(open == UNKNOWN ? total == length : total <= length,
          "The split sizes add up to %jd, but the dimension is %jd", total, length);
  if (open != UNKNOWN) OUT_SHAPE(open)->dims[axis] = length - total;
  hint_parts(ctx, 0);
  return OK;
}

static Status *run_split(OpContext *ctx) {
  const Tensor *value = IN(ctx->op->variant == AXIS_FIRST);
  int axis = checked_axis(tensor_int(IN(axis_input(ctx)), 0), tensor_rank(value));
  int64_t strides[MAX_RANK], first = 0;
  dense_strides(value->shape.dims, tensor_rank(value), strides);
  for (int i = 0; i < ctx->num_outputs; first += tensor_dim(OUT(i++), axis) * strides[axis])
    TRY(op_output_region(ctx, i, value, first, strides));
  return OK;
}

static Status *shape_parallel_concat(OpContext *ctx) {
  Shape row = *attr_shape(ctx->attrs, "shape");
  REQUIRE(shape_is_known(&row) && row.rank > 0 && row.dims[0] == ctx->num_inputs,
          "Attr 'shape' must be fully defined, with a row for each input, but is %s", SHAPE_TEXT(&row));
  *OUT_SHAPE(0) = row;
  row.dims[0] = 1;
  for (int i = 0; i < ctx->num_inputs; i++) TRY(require_shape(ctx, i, &row));
  return OK;
}

static Status *run_parallel_concat(OpContext *ctx) {
  int64_t size = tensor_count(IN(0));
  for (int i = 0; i < ctx->num_inputs; i++)
    TRY(copy_elements(IN(i)->dtype, tensor_at(OUT(0), i * size), IN(i)->data, size));
  return OK;
}

OP_FAMILY(join_ops,  //
          {"Concat", shape_concat, run_concat, .variant = AXIS_FIRST}, {"ConcatV2", shape_concat, run_concat},
          {"ConcatOffset", shape_offsets, run_offsets}, {"Pack", shape_pack, run_pack},
          {"Unpack", shape_unpack, run_unpack, .flags = OP_OWN_OUTPUTS},
          {"Split", shape_split, run_split, .flags = OP_OWN_OUTPUTS, .variant = AXIS_FIRST},
          {"SplitV", shape_split_unevenly, run_split, .flags = OP_OWN_OUTPUTS},
          {"ParallelConcat", shape_parallel_concat, run_parallel_concat});
