// Padding with a constant, or by reflection.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/strided.h"

enum { PADS, CROPS };

static int64_t margin(const OpContext *ctx, int axis, int side) { return tensor_int(IN(1), 2 * axis + side); }
// How many elements at an edge a reflection passes over.
static int64_t skipped(const OpContext *ctx) { return attr_is(ctx->attrs, "mode", "REFLECT"); }

static Status *shape_pad(OpContext *ctx) {
  Shape *out = OUT_SHAPE(0);
  TRY(require_shape(ctx, 1, &SHAPE(tensor_rank(IN(0)), 2)));
  TRY(require_scalars(ctx, 2, ctx->num_inputs));
  TRY(shape_of_rank(out, MAX(tensor_rank(IN(0)), tensor_dim(IN(1), 0))));
  if (!value_is_known(ctx, 1)) return OK;
  bool reflects = attrs_find(ctx->attrs, "mode"), crops = ctx->op->variant == CROPS;
  for (int axis = 0; axis < out->rank; axis++) {
    int64_t before = margin(ctx, axis, 0), after = margin(ctx, axis, 1), dim = tensor_dim(IN(0), axis);
    REQUIRE(before >= 0 && after >= 0, "Paddings must be non-negative: %jd %jd", before, after);
    if (dim == UNKNOWN) continue;
    out->dims[axis] = crops ? dim - dim_add(before, after) : dim_add(dim, dim_add(before, after));
    int64_t inner = MIN(dim, out->dims[axis]);
    REQUIRE_AT_RUN_TIME(!reflects || MAX(before, after) <= inner - skipped(ctx),
                        "Paddings of %jd and %jd are too large to reflect in a dimension of %jd", before,
                        after, inner);
  }
  return OK;
}

// Copies the input into the output's middle, and gives where that begins.
static Status *copy_middle(OpContext *ctx, int64_t *strides, int64_t *first) {
  int rank = tensor_rank(OUT(0));
  dense_strides(OUT_SHAPE(0)->dims, rank, strides);
  *first = 0;
  for (int axis = 0; axis < rank; axis++) *first += margin(ctx, axis, 0) * strides[axis];
  return copy_strided(ctx->run->threads, OUT(0)->dtype, IN_SHAPE(0)->dims, rank, tensor_at(OUT(0), *first),
                      strides, IN(0)->data, NULL);
}

// The filled box grows by one axis at a time, from the last.
static Status *run_pad(OpContext *ctx) {
  static const TString zero;
  const void *constant = ctx->num_inputs > 2 ? IN(2)->data : &zero;
  bool reflects = attrs_find(ctx->attrs, "mode");
  int64_t strides[MAX_RANK], from_strides[MAX_RANK] = {0}, first, skip = skipped(ctx);
  TRY(copy_middle(ctx, strides, &first));
  Shape box = *IN_SHAPE(0);
  for (int axis = box.rank - 1; axis >= 0; axis--) {
    int64_t before = margin(ctx, axis, 0), length = box.dims[axis], stride = strides[axis];
    int64_t targets[] = {-before, length}, sources[] = {before - 1 + skip, length - 1 - skip};
    if (reflects) {
      memcpy(from_strides, strides, (size_t)box.rank * sizeof *strides);
      from_strides[axis] = -stride;
    }
    for (int side = 0; side < 2; side++) {
      box.dims[axis] = margin(ctx, axis, side);
      if (!box.dims[axis]) continue;
      const void *from = reflects ? tensor_at(OUT(0), first + sources[side] * stride) : constant;
      TRY(copy_strided(ctx->run->threads, OUT(0)->dtype, box.dims, box.rank,
                       tensor_at(OUT(0), first + targets[side] * stride), strides, from, from_strides));
    }
    box.dims[axis] = tensor_dim(OUT(0), axis);
    first -= before * stride;
  }
  return OK;
}

// Adds one axis's margins onto the elements that they reflect.
static void fold_margins(const OpContext *ctx, const Tensor *padded, int axis) {
  Around around = around_axis(&padded->shape, axis);
  RowLoop add = row_loop(BINARY_ADD, padded->dtype);
  int64_t edges[] = {margin(ctx, axis, 0), around.length - 1 - margin(ctx, axis, 1)}, skip = skipped(ctx);
  for (int64_t plane = 0; plane < around.outer; plane++) {
    for (int side = 0, inward = 1; side < 2; side++, inward = -1) {
      for (int64_t i = 0, edge = plane * around.length + edges[side]; i < margin(ctx, axis, side); i++) {
        void *total = tensor_at(padded, (edge + inward * (i + skip)) * around.inner);
        add(total, total, tensor_at(padded, (edge - inward * (i + 1)) * around.inner), around.inner);
      }
    }
  }
}

static Status *run_mirror_gradient(OpContext *ctx) {
  SCOPED(tensor_release) Tensor padded = {0};
  TRY(tensor_copy(&padded, IN(0)));
  int rank = tensor_rank(&padded);
  int64_t strides[MAX_RANK], first = 0;
  dense_strides(padded.shape.dims, rank, strides);
  for (int axis = 0; axis < rank; axis++) {
    fold_margins(ctx, &padded, axis);
    first += margin(ctx, axis, 0) * strides[axis];
  }
  return copy_strided(ctx->run->threads, padded.dtype, OUT_SHAPE(0)->dims, rank, OUT(0)->data, NULL,
                      tensor_at(&padded, first), strides);
}

OP_FAMILY(pad_ops,  //
          {"Pad", shape_pad, run_pad}, {"PadV2", shape_pad, run_pad}, {"MirrorPad", shape_pad, run_pad},
          {"MirrorPadGrad", shape_pad, run_mirror_gradient, NUMBER_TYPES, .variant = CROPS});
