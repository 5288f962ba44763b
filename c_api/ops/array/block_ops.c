// Moving blocks of space into the batch or the depth, and back.
#include "ops/drivers/arguments.h"
#include "ops/drivers/strided.h"

enum { FROM_SPACE, TO_SPACE };

// The older ops have a square block in an attr, and their margins as input 1.
static Status *read_block(OpContext *ctx, Shape *block) {
  if (ctx->num_inputs > 2) return shape_from_input(ctx, 1, block);
  int64_t size = attr_int(ctx->attrs, "block_size");
  *block = SHAPE(size, size);
  return require_rank(ctx, 0, 4);
}

static int64_t margin(const OpContext *ctx, int axis, int side) {
  return tensor_int(IN(ctx->num_inputs - 1), 2 * axis + side);
}

// `dim` goes from one side's length to the other's.
static Status *convert_length(const OpContext *ctx, int axis, int64_t block, int64_t *dim) {
  int64_t before = margin(ctx, axis, 0), after = margin(ctx, axis, 1);
  REQUIRE(before >= 0 && after >= 0, "Paddings and crops must be non-negative: %jd %jd", before, after);
  if (*dim == UNKNOWN) return OK;
  int64_t margins = dim_add(before, after),
          whole = ctx->op->variant == TO_SPACE ? dim_multiply(*dim, block) : dim_add(*dim, margins);
  REQUIRE(whole < INT64_MAX, "Encountered overflow in dimension %d", axis + 1);
  REQUIRE(whole >= margins, "Crops of %jd exceed the dimension of %jd", margins, whole);
  REQUIRE(whole % block == 0, "padded_shape[%d]=%jd is not divisible by block_shape[%d]=%jd", axis, whole,
          axis, block);
  *dim = ctx->op->variant == TO_SPACE ? whole - margins : whole / block;
  return OK;
}

static Status *shape_batch(OpContext *ctx) {
  Shape block, *out = OUT_SHAPE(0);
  TRY(read_block(ctx, &block));
  TRY(require_shape(ctx, ctx->num_inputs - 1, &SHAPE(block.rank, 2)));
  TRY(require_rank_between(ctx, 0, block.rank + 1, MAX_RANK));
  *out = *IN_SHAPE(0);
  if (ctx->num_inputs == 2) TRY(shape_with_rank(ctx, 0, 4, out));
  if (block.rank == UNKNOWN || out->rank == UNKNOWN) return shape_of_rank(out, out->rank);
  int64_t blocks = 1;
  for (int axis = 0; axis < block.rank; axis++) {
    REQUIRE(block.dims[axis] != 0, "All values in block_shape must be positive");
    blocks = dim_multiply(blocks, block.dims[axis]);
    if (value_is_known(ctx, ctx->num_inputs - 1) && block.dims[axis] != UNKNOWN)
      TRY(convert_length(ctx, axis, block.dims[axis], &out->dims[axis + 1]));
    else
      out->dims[axis + 1] = UNKNOWN;
  }
  int64_t batch = out->dims[0];
  out->dims[0] = dim_multiply(batch, blocks);
  if (ctx->op->variant == FROM_SPACE || out->dims[0] == UNKNOWN) return OK;
  REQUIRE(batch % blocks == 0, "Input batch dimension (%jd) is not divisible by product of block sizes (%jd)",
          batch, blocks);
  out->dims[0] = batch / blocks;
  return OK;
}

// Each position within a block is one strided copy.
static Status *run_batch(OpContext *ctx) {
  Shape block;
  TRY(read_block(ctx, &block));
  bool to_space = ctx->op->variant == TO_SPACE;
  const Tensor *space = to_space ? OUT(0) : IN(0), *batched = to_space ? IN(0) : OUT(0);
  if (!to_space && tensor_count(batched) != tensor_count(space))
    TRY(clear_elements(ctx->run->threads, space->dtype, batched->data, tensor_count(batched)));
  Shape box = space->shape;
  int64_t dense[MAX_RANK], space_strides[MAX_RANK], batched_strides[MAX_RANK];
  dense_strides(batched->shape.dims, box.rank, batched_strides);
  dense_strides(box.dims, box.rank, dense);
  for (int axis = 0; axis < box.rank; axis++)
    space_strides[axis] = dense[axis] * (axis && axis <= block.rank ? block.dims[axis - 1] : 1);
  for (int64_t position = 0, blocks = shape_count(&block); position < blocks; position++) {
    int64_t in_space = 0, in_batched = position * box.dims[0] * batched_strides[0], rest = position;
    for (int axis = block.rank; axis > 0; rest /= block.dims[--axis]) {
      int64_t size = block.dims[axis - 1], shift = margin(ctx, axis - 1, 0) - rest % size;
      int64_t first = ceil_div(MAX(shift, 0), size),
              end = ceil_div(MAX(tensor_dim(space, axis) + shift, 0), size);
      box.dims[axis] = end - first;
      in_batched += first * batched_strides[axis];
      in_space += (first * size - shift) * dense[axis];
    }
    if (!shape_count(&box)) continue;
    void *spread = tensor_at(space, in_space), *packed = tensor_at(batched, in_batched);
    TRY(to_space ? copy_strided(ctx->run->threads, space->dtype, box.dims, box.rank, spread, space_strides,
                                packed, batched_strides)
                 : copy_strided(ctx->run->threads, space->dtype, box.dims, box.rank, packed, batched_strides,
                                spread, space_strides));
  }
  return OK;
}

static int depth_axis(const OpContext *ctx) { return attr_is(ctx->attrs, "data_format", "NHWC") ? 3 : 1; }

static Status *shape_depth(OpContext *ctx) {
  REQUIRE(!attr_is(ctx->attrs, "data_format", "NCHW_VECT_C"),
          "The NCHW_VECT_C format is not supported on CPU");
  Shape *out = OUT_SHAPE(0);
  TRY(shape_with_rank(ctx, 0, 4, out));
  for (int axis = 1; axis < 4; axis++) {
    int64_t factor = attr_int(ctx->attrs, "block_size"), *dim = &out->dims[axis];
    bool is_depth = axis == depth_axis(ctx), shrinks = is_depth == (ctx->op->variant == TO_SPACE);
    if (is_depth) factor = dim_multiply(factor, factor);
    if (*dim == UNKNOWN) continue;
    REQUIRE(!shrinks || *dim % factor == 0, "Dimension %d of shape %s should be divisible by %jd", axis,
            SHAPE_TEXT(IN_SHAPE(0)), factor);
    *dim = shrinks ? *dim / factor : dim_multiply(*dim, factor);
  }
  return OK;
}

static Status *run_depth(OpContext *ctx) {
  bool to_space = ctx->op->variant == TO_SPACE;
  const int64_t *deep = (to_space ? IN_SHAPE(0) : OUT_SHAPE(0))->dims;
  int channel_axis = depth_axis(ctx), row_axis = channel_axis == 3 ? 1 : 2;
  int64_t block = attr_int(ctx->attrs, "block_size"), channels = deep[channel_axis] / block / block, dense[4];
  dense_strides(deep, 4, dense);
  // The spatial tensor's dimensions with each side split by the block, and the deep tensor's strides along
  // them.
  int64_t dims[6] = {deep[0]}, strides[6] = {dense[0]};
  for (int side = 0; side < 2; side++) {
    int at = row_axis + 2 * side;
    dims[at] = deep[row_axis + side];
    strides[at] = dense[row_axis + side];
    dims[at + 1] = block;
    strides[at + 1] = dense[channel_axis] * channels * (side ? 1 : block);
  }
  dims[channel_axis == 3 ? 5 : 1] = channels;
  strides[channel_axis == 3 ? 5 : 1] = dense[channel_axis];
  return copy_strided(ctx->run->threads, OUT(0)->dtype, dims, 6, OUT(0)->data, to_space ? NULL : strides,
                      IN(0)->data, to_space ? strides : NULL);
}

OP_FAMILY(block_ops,  //
          {"SpaceToBatch", shape_batch, run_batch}, {"SpaceToBatchND", shape_batch, run_batch},
          {"BatchToSpace", shape_batch, run_batch, .variant = TO_SPACE},
          {"BatchToSpaceND", shape_batch, run_batch, .variant = TO_SPACE},
          {"SpaceToDepth", shape_depth, run_depth},
          {"DepthToSpace", shape_depth, run_depth, .variant = TO_SPACE});
