// Reading and writing slices.
#include "core/device/variable.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/region.h"
#include "ops/drivers/strided.h"

enum { BEGIN = 1, END, STRIDES, VALUE, SIZE = END, MAX_ENTRIES = 31 };

// A slice of a dense array. Its place means something only if all was known.
typedef struct Slice {
  Shape shape;
  int64_t first, strides[MAX_RANK];
} Slice;

static void hint_slice(OpContext *ctx, const Slice *slice) {
  Shape elements;
  if (!known_elements(ctx, 0, &elements) || !shape_is_known(&slice->shape)) return;
  for (int i = BEGIN; i < ctx->num_inputs; i++)
    if (!IN(i)->data) return;
  Shape picked = {(int)shape_count(&slice->shape)};
  for (int i = 0; i < picked.rank; i++)
    picked.dims[i] = elements.dims[slice->first + (i ? i * slice->strides[0] : 0)];
  hint_elements(ctx, 0, &picked);
}

static Status *plain_slice(OpContext *ctx, const Shape *in, Slice *slice) {
  Shape entries = SHAPE(in->rank), sizes = UNKNOWN_SHAPE;
  TRY(require_shape(ctx, BEGIN, &entries));
  TRY(shape_merge(&entries, IN_SHAPE(BEGIN)));
  TRY(shape_merge(&entries, IN_SHAPE(SIZE)));
  TRY(shape_of_rank(&slice->shape, entries.dims[0]));
  TRY(partial_shape_from_input(ctx, SIZE, &sizes));
  bool has_begin = value_is_known(ctx, BEGIN), has_size = value_is_known(ctx, SIZE);
  dense_strides(in->dims, in->rank == UNKNOWN ? 0 : in->rank, slice->strides);
  slice->first = 0;
  for (int axis = 0; axis < slice->shape.rank; axis++) {
    int64_t dim = shape_dim(in, axis), size = shape_dim(&sizes, axis),
            begin = has_begin ? tensor_int(IN(BEGIN), axis) : 0;
    REQUIRE(begin >= 0 && (dim == UNKNOWN || begin <= dim), "Expected begin[%d] in [0, %jd], but got %jd",
            axis, dim, begin);
    if (dim != UNKNOWN) {
      if (size == UNKNOWN && has_begin && has_size) size = dim - begin;
      REQUIRE(size <= dim - begin, "Expected size[%d] in [0, %jd], but got %jd", axis, dim - begin, size);
      slice->first += begin * slice->strides[axis];
    }
    slice->shape.dims[axis] = size;
  }
  return OK;
}

// The state of reading a strided slice's entries against the array's axes.
typedef struct Slicer {
  OpContext *ctx;
  const Shape *in;
  int64_t dense[MAX_RANK];
  int axis;
  Slice *slice;
} Slicer;

static Status *add_axis(Slice *slice, int64_t length, int64_t stride) {
  TRY(shape_append(&slice->shape, length));
  slice->strides[slice->shape.rank - 1] = stride;
  return OK;
}

static Status *keep_axes(Slicer *slicer, int end) {
  for (; slicer->axis < end; slicer->axis++)
    TRY(add_axis(slicer->slice, slicer->in->dims[slicer->axis], slicer->dense[slicer->axis]));
  return OK;
}

static Status *take_index(Slicer *slicer, int entry, int64_t step) {
  OpContext *ctx = slicer->ctx;
  int64_t dim = slicer->in->dims[slicer->axis];
  REQUIRE(step > 0, "only stride 1 allowed on non-range indexing.");
  if (!value_is_known(ctx, BEGIN) || dim == UNKNOWN) return OK;
  int64_t index = tensor_int(IN(BEGIN), entry);
  REQUIRE(index >= -dim && index < dim, "slice index %jd of dimension %d out of bounds.", index,
          slicer->axis);
  slicer->slice->first += (index < 0 ? index + dim : index) * slicer->dense[slicer->axis];
  return OK;
}

static int64_t clamp_bound(int64_t bound, int64_t dim, int64_t step) {
  if (bound < 0) bound += dim;
  return step > 0 ? MIN(MAX(bound, 0), dim) : MIN(MAX(bound, -1), dim - 1);
}

static Status *take_range(Slicer *slicer, int entry, int64_t step, bool from_start, bool to_end) {
  OpContext *ctx = slicer->ctx;
  int64_t dim = slicer->in->dims[slicer->axis], stride = slicer->dense[slicer->axis];
  bool is_known = value_is_known(ctx, STRIDES) && (from_start || value_is_known(ctx, BEGIN)) &&
                  (to_end || value_is_known(ctx, END));
  if (!is_known || dim == UNKNOWN) return add_axis(slicer->slice, UNKNOWN, 0);
  int64_t begin =
      clamp_bound(from_start ? (step > 0 ? 0 : INT64_MAX) : tensor_int(IN(BEGIN), entry), dim, step);
  int64_t end =
      clamp_bound(to_end ? (step > 0 ? INT64_MAX : INT64_MIN) : tensor_int(IN(END), entry), dim, step);
  int64_t length = step > 0 ? (end > begin ? (end - begin - 1) / step + 1 : 0)
                            : (end < begin ? (end - begin + 1) / step + 1 : 0);
  if (length) slicer->slice->first += begin * stride;
  return add_axis(slicer->slice, length, length > 1 ? step * stride : 0);
}

static Status *strided_slice(OpContext *ctx, const Shape *in, Slice *slice) {
  Shape entries = SHAPE(UNKNOWN);
  for (int i = BEGIN; i <= STRIDES; i++)
    TRY(status_prefix(shape_merge(&entries, IN_SHAPE(i)),
                      "Expected begin, end, and strides to be 1D equal size tensors: "));
  REQUIRE(entries.dims[0] <= MAX_ENTRIES, "A slice may have at most %d entries", MAX_ENTRIES);
  int count = (int)entries.dims[0];
  uint64_t ellipsis = (uint64_t)attr_int(ctx->attrs, "ellipsis_mask"),
           new_axes = (uint64_t)attr_int(ctx->attrs, "new_axis_mask") & ~ellipsis;
  int64_t shrunk = attr_int(ctx->attrs, "shrink_axis_mask"), from_start = attr_int(ctx->attrs, "begin_mask"),
          to_end = attr_int(ctx->attrs, "end_mask");
  REQUIRE(!(ellipsis & (ellipsis - 1)), "Multiple ellipses in slice spec not allowed");
  slice->first = 0;
  slice->shape.rank = in->rank == UNKNOWN || count == UNKNOWN ? UNKNOWN : 0;
  if (slice->shape.rank == UNKNOWN) return OK;

  Slicer slicer = {ctx, in, .slice = slice};
  dense_strides(in->dims, in->rank, slicer.dense);
  int unread = count - __builtin_popcountll((ellipsis | new_axes) & ((1ULL << count) - 1));
  REQUIRE(unread <= in->rank, "Index out of range using input dim %d; input has only %d dims", in->rank,
          in->rank);
  for (int entry = 0; entry < count; entry++) {
    if (ellipsis >> entry & 1) {
      TRY(keep_axes(&slicer, in->rank - unread));
    } else if (new_axes >> entry & 1) {
      TRY(add_axis(slice, 1, 0));
    } else {
      int64_t step = value_is_known(ctx, STRIDES) ? tensor_int(IN(STRIDES), entry) : 1;
      REQUIRE(step != 0, "strides[%d] must be non-zero", entry);
      TRY(shrunk >> entry & 1
              ? take_index(&slicer, entry, step)
              : take_range(&slicer, entry, step, from_start >> entry & 1, to_end >> entry & 1));
      slicer.axis++;
      unread--;
    }
  }
  return keep_axes(&slicer, in->rank);
}

static Status *read_slice(OpContext *ctx, Slice *slice) {
  if (ctx->num_inputs <= STRIDES) return plain_slice(ctx, IN_SHAPE(0), slice);
  Status *status = strided_slice(ctx, IN_SHAPE(0), slice);
  return IN(STRIDES)->data ? status : at_run_time(status);
}

static Status *shape_read(OpContext *ctx) {
  Slice slice;
  TRY(read_slice(ctx, &slice));
  *OUT_SHAPE(0) = slice.shape;
  hint_slice(ctx, &slice);
  return OK;
}

static Status *run_read(OpContext *ctx) {
  Slice slice;
  TRY(read_slice(ctx, &slice));
  return op_output_region(ctx, 0, IN(0), slice.first, slice.strides);
}

static Status *write_slice(OpContext *ctx, const Tensor *target) {
  Slice slice;
  int64_t strides[MAX_RANK];
  TRY(strided_slice(ctx, &target->shape, &slice));
  if (!shape_count(&slice.shape)) return OK;
  TRY(broadcast_strides(IN_SHAPE(VALUE), &slice.shape, strides));
  return copy_strided(ctx->run->threads, target->dtype, slice.shape.dims, slice.shape.rank,
                      tensor_at(target, slice.first), slice.strides, IN(VALUE)->data, strides);
}

static Status *shape_gradient(OpContext *ctx) {
  Slice slice;
  TRY(shape_from_input(ctx, 0, OUT_SHAPE(0)));
  TRY(strided_slice(ctx, OUT_SHAPE(0), &slice));
  return require_shape(ctx, VALUE, &slice.shape);
}

static Status *run_gradient(OpContext *ctx) {
  TRY(clear_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, tensor_count(OUT(0))));
  return write_slice(ctx, OUT(0));
}

static Status *run_update(OpContext *ctx) {
  TRY(op_forward(ctx, 0, 0));
  return write_slice(ctx, OUT(0));
}

static Status *shape_assign(OpContext *ctx) {
  for (int i = BEGIN; i <= STRIDES; i++) TRY(require_rank(ctx, i, 1));
  return ctx->num_outputs ? shape_unchanged(ctx) : OK;
}

static Status *run_assign(OpContext *ctx) {
  SCOPED(update_end) Update update = {0};
  TRY(update_begin(&update, ctx->inputs, 1, IN(VALUE)->dtype));
  if (ctx->num_outputs) op_share(ctx, 0, IN(0));
  return write_slice(ctx, update.values[0]);
}

// The slices of XLA's ops, which decoding loops use for their caches, are moved so as to lie inside the
// array.
static int64_t clamped_start(const Tensor *whole, const Tensor *starts, const Shape *part, int64_t *strides) {
  int64_t first = 0;
  dense_strides(whole->shape.dims, part->rank, strides);
  for (int axis = 0; axis < part->rank; axis++)
    first +=
        MIN(MAX(tensor_int(starts, axis), 0), whole->shape.dims[axis] - part->dims[axis]) * strides[axis];
  return first;
}

static Status *require_fit(OpContext *ctx, const Shape *part, int starts) {
  int rank = MAX(part->rank, tensor_rank(IN(0)));
  TRY(require_shape(ctx, starts, &SHAPE(rank)));
  if (part->rank == UNKNOWN) return OK;
  TRY(require_rank(ctx, 0, part->rank));
  for (int axis = 0; axis < part->rank; axis++) {
    int64_t dim = shape_dim(IN_SHAPE(0), axis);
    REQUIRE(dim == UNKNOWN || part->dims[axis] <= dim, "A slice of shape %s does not fit in %s",
            SHAPE_TEXT(part), SHAPE_TEXT(IN_SHAPE(0)));
  }
  return OK;
}

static Status *shape_clamped_read(OpContext *ctx) {
  TRY(shape_from_input(ctx, SIZE, OUT_SHAPE(0)));
  return require_fit(ctx, OUT_SHAPE(0), BEGIN);
}

static Status *run_clamped_read(OpContext *ctx) {
  int64_t strides[MAX_RANK], first = clamped_start(IN(0), IN(BEGIN), OUT_SHAPE(0), strides);
  return op_output_region(ctx, 0, IN(0), first, strides);
}

static Status *shape_clamped_update(OpContext *ctx) {
  TRY(require_fit(ctx, IN_SHAPE(1), 2));
  return shape_unchanged(ctx);
}

static Status *run_clamped_update(OpContext *ctx) {
  const Tensor *part = IN(1);
  int64_t strides[MAX_RANK], part_strides[MAX_RANK],
      first = clamped_start(IN(0), IN(2), &part->shape, strides);
  TRY(op_forward(ctx, 0, 0));
  if (!tensor_count(part)) return OK;
  dense_strides(part->shape.dims, tensor_rank(part), part_strides);
  return copy_strided(ctx->run->threads, part->dtype, part->shape.dims, tensor_rank(part),
                      tensor_at(OUT(0), first), strides, part->data, part_strides);
}

OP_FAMILY(slice_ops,  //
          {"Slice", shape_read, run_read, .flags = OP_OWN_OUTPUTS},
          {"StridedSlice", shape_read, run_read, .flags = OP_OWN_OUTPUTS},
          {"XlaDynamicSlice", shape_clamped_read, run_clamped_read, .flags = OP_OWN_OUTPUTS},
          {"XlaDynamicUpdateSlice", shape_clamped_update, run_clamped_update, .flags = OP_OWN_OUTPUTS},
          {"StridedSliceGrad", shape_gradient, run_gradient},
          {"TensorStridedSliceUpdate", shape_assign, run_update, .flags = OP_OWN_OUTPUTS},
          {"StridedSliceAssign", shape_assign, run_assign, .flags = OP_OWN_OUTPUTS},
          {"ResourceStridedSliceAssign", shape_assign, run_assign, .flags = OP_OWN_OUTPUTS});
