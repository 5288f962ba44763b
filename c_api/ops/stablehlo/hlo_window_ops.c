// XLA's general padding, and the windows that slide over what it gives.
#include "base/work.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/strided.h"
#include "ops/stablehlo/computation.h"

// Along each axis, element i lands at low + i * step.
typedef struct Spread {
  int64_t low[MAX_RANK], high[MAX_RANK], steps[MAX_RANK];
} Spread;

typedef struct Windows {
  Spread spread;
  int64_t taps[MAX_RANK], strides[MAX_RANK], dilations[MAX_RANK];
  Shape padded, output;
} Windows;

// Reads every `step`-th element of an int64 input. These bounds keep the arithmetic of sizes from
// overflowing.
static Status *read_list(const Tensor *list, int first, int step, int64_t lowest, const char *name,
                         int64_t *values) {
  for (int64_t i = first; i < tensor_count(list); i += step) {
    int64_t value = tensor_int(list, i);
    REQUIRE(value >= lowest && value <= INT32_MAX, "%s must be in [%jd, %d], but has %jd", name, lowest,
            INT32_MAX, value);
    values[i / step] = value;
  }
  return OK;
}

static Status *spread_shape(const Shape *shape, const Spread *spread, Shape *padded) {
  *padded = *shape;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t size = shape->dims[axis];
    if (size == UNKNOWN) continue;
    size = size ? dim_add(dim_multiply(size - 1, spread->steps[axis]), 1) : 0;
    REQUIRE(size < INT64_MAX / 2, "Axis %d is too long once it is padded", axis);
    padded->dims[axis] = size + spread->low[axis] + spread->high[axis];
    REQUIRE(padded->dims[axis] >= 0, "Padding takes more than the %jd elements of axis %d", size, axis);
  }
  return OK;
}

static Status *write_padded(int threads, const Tensor *out, const Tensor *x, const void *filler,
                            const Spread *spread) {
  if (!tensor_count(out)) return OK;
  TRY(fill_elements(threads, out->dtype, out->data, filler, tensor_count(out)));
  int rank = tensor_rank(x);
  int64_t dims[MAX_RANK], from_strides[MAX_RANK], into_strides[MAX_RANK], from = 0, into = 0;
  dense_strides(x->shape.dims, rank, from_strides);
  dense_strides(out->shape.dims, rank, into_strides);
  for (int axis = 0; axis < rank; axis++) {
    int64_t low = spread->low[axis], step = spread->steps[axis], first = ceil_div(MAX(0, -low), step);
    dims[axis] = MIN(x->shape.dims[axis], ceil_div(MAX(0, out->shape.dims[axis] - low), step)) - first;
    if (dims[axis] <= 0) return OK;
    from += first * from_strides[axis];
    into += (low + first * step) * into_strides[axis];
    into_strides[axis] *= step;
  }
  return copy_strided(threads, x->dtype, dims, rank, tensor_at(out, into), into_strides, tensor_at(x, from),
                      from_strides);
}

// Checks that the inputs from `first` on list a number for each axis. With a list unknown, only the rank is
// known.
static Status *check_lists(OpContext *ctx, int first, int count, int rank, bool *are_known) {
  *are_known = rank != UNKNOWN;
  for (int i = first; i < first + count; i++) {
    TRY(require_shape(ctx, i, &SHAPE(rank)));
    *are_known &= value_is_known(ctx, i);
  }
  return OK;
}

// --- Padding ---

enum { FILLER = 1, LOW, HIGH, INTERIOR };

static Status *read_pad(const OpContext *ctx, Spread *spread) {
  TRY(read_list(IN(LOW), 0, 1, -INT32_MAX, "The low padding", spread->low));
  TRY(read_list(IN(HIGH), 0, 1, -INT32_MAX, "The high padding", spread->high));
  TRY(read_list(IN(INTERIOR), 0, 1, 0, "The interior padding", spread->steps));
  for (int axis = 0; axis < tensor_rank(IN(0)); axis++) spread->steps[axis]++;
  return OK;
}

static Status *shape_pad(OpContext *ctx) {
  bool are_known;
  Spread spread = {0};
  TRY(require_rank(ctx, FILLER, 0));
  TRY(check_lists(ctx, LOW, 3, tensor_rank(IN(0)), &are_known));
  if (!are_known) return shape_of_rank(OUT_SHAPE(0), tensor_rank(IN(0)));
  TRY(read_pad(ctx, &spread));
  return spread_shape(IN_SHAPE(0), &spread, OUT_SHAPE(0));
}

static Status *run_pad(OpContext *ctx) {
  Spread spread = {0};
  TRY(read_pad(ctx, &spread));
  return write_padded(ctx->run->threads, OUT(0), IN(0), IN(FILLER)->data, &spread);
}

// --- Windows ---

// The last inputs of a kernel that has windows.
enum { TAPS, STRIDES, BASE_DILATIONS, DILATIONS, PADDING, WINDOW_INPUTS };

static int64_t count_windows(int64_t size, int64_t taps, int64_t stride, int64_t dilation) {
  int64_t span = taps ? (taps - 1) * dilation + 1 : 0;
  return size == UNKNOWN ? UNKNOWN : size && size >= span ? (size - span) / stride + 1 : 0;
}

static Status *read_windows(OpContext *ctx, const Shape *shape, Windows *w) {
  int first = count_own_inputs(ctx) - WINDOW_INPUTS;
  bool are_known;
  TRY(check_lists(ctx, first, PADDING, shape->rank, &are_known));
  TRY(require_shape(ctx, first + PADDING, &SHAPE(shape->rank, 2)));
  if (!value_is_known(ctx, first + PADDING) || !are_known) return shape_of_rank(&w->output, shape->rank);
  TRY(read_list(IN(first + TAPS), 0, 1, 1, "A window's size", w->taps));
  TRY(read_list(IN(first + STRIDES), 0, 1, 1, "A stride", w->strides));
  TRY(read_list(IN(first + BASE_DILATIONS), 0, 1, 1, "A dilation", w->spread.steps));
  TRY(read_list(IN(first + DILATIONS), 0, 1, 1, "A dilation", w->dilations));
  TRY(read_list(IN(first + PADDING), 0, 2, -INT32_MAX, "The padding", w->spread.low));
  TRY(read_list(IN(first + PADDING), 1, 2, -INT32_MAX, "The padding", w->spread.high));
  TRY(spread_shape(shape, &w->spread, &w->padded));
  w->output = w->padded;
  for (int axis = 0; axis < shape->rank; axis++)
    w->output.dims[axis] =
        count_windows(w->padded.dims[axis], w->taps[axis], w->strides[axis], w->dilations[axis]);
  return OK;
}

static Status *padded_copy(OpContext *ctx, const Windows *w, const Tensor *x, const void *filler,
                           Tensor *padded) {
  size_t bytes;
  TRY(tensor_size_for(x->dtype, &w->padded, &bytes));
  *padded = (Tensor){.dtype = x->dtype, .data = op_scratch(ctx, 1, bytes), .shape = w->padded};
  TRY_ALLOC(padded->data);
  return write_padded(ctx->run->threads, padded, x, filler, &w->spread);
}

static int64_t count_taps(const Windows *w) {
  int64_t count = 1;
  for (int axis = 0; axis < w->padded.rank; axis++) count *= w->taps[axis];
  return count;
}

// Copies one element of each window. There is a window, so the taps fit in the padded tensor.
static Status *copy_tap(OpContext *ctx, const Windows *w, const Tensor *padded, int64_t tap, void *into) {
  int rank = w->padded.rank;
  int64_t strides[MAX_RANK], first = 0;
  dense_strides(w->padded.dims, rank, strides);
  for (int axis = rank - 1; axis >= 0; axis--) {
    first += tap % w->taps[axis] * w->dilations[axis] * strides[axis];
    tap /= w->taps[axis];
    strides[axis] *= w->strides[axis];
  }
  return copy_strided(ctx->run->threads, padded->dtype, w->output.dims, rank, into, NULL,
                      tensor_at(padded, first), strides);
}

static Status *shape_reduce_window(OpContext *ctx) {
  Shape shape;
  Windows w = {0};
  TRY(common_shape(ctx, 0, ctx->num_outputs, &shape));
  TRY(require_scalars(ctx, ctx->num_outputs, 2 * ctx->num_outputs));
  TRY(read_windows(ctx, &shape, &w));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = w.output;
  return OK;
}

// JAX writes cumulative sums and their kin as windows that reach to one end of an axis. Gives that axis, or
// UNKNOWN.
static int running_axis(const Windows *w, const Shape *shape) {
  int found = UNKNOWN;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t low = w->spread.low[axis], high = w->spread.high[axis], size = shape->dims[axis];
    if (w->strides[axis] != 1 || w->dilations[axis] != 1 || w->spread.steps[axis] != 1) return UNKNOWN;
    if (w->taps[axis] == 1 && !low && !high) continue;
    if (found != UNKNOWN || w->taps[axis] != size || MIN(low, high) != 0 || MAX(low, high) != size - 1)
      return UNKNOWN;
    found = axis;
  }
  return found;
}

// The padding counts only if it changes a total, so the short way needs a first value that is an identity.
static Status *starts_neutral(OpContext *ctx, const Body *body, bool *is_neutral) {
  int count = ctx->num_outputs;
  void **totals = scratch_columns(ctx, 0, count, 1), **firsts = SCRATCH(void *, count);
  TRY_ALLOC(totals && firsts);
  for (int i = 0; i < count; i++) {
    firsts[i] = IN(count + i)->data;
    memcpy(totals[i], firsts[i], dtype_size(IN(i)->dtype));
  }
  TRY(body_fold(body, totals, firsts, 1));
  *is_neutral = true;
  for (int i = 0; i < count; i++) *is_neutral &= memcmp(totals[i], firsts[i], dtype_size(IN(i)->dtype)) == 0;
  return OK;
}

static Status *run_running(OpContext *ctx, const Body *body, int axis, bool is_reversed) {
  Around around = around_axis(IN_SHAPE(0), axis);
  int count = ctx->num_outputs;
  int64_t width = around.outer * around.inner, stride = around.length * around.inner;
  void **totals = scratch_columns(ctx, 0, count, width), **next = scratch_columns(ctx, 0, count, width);
  TRY_ALLOC(totals && next);
  for (int i = 0; i < count; i++) TRY(fill_elements(1, IN(i)->dtype, totals[i], IN(count + i)->data, width));
  for (int64_t step = 0; step < around.length && !work_should_stop(); step++) {
    int64_t first = (is_reversed ? around.length - 1 - step : step) * around.inner;
    for (int i = 0; i < count; i++)
      TRY(copy_matrix(1, IN(i)->dtype, around.outer, around.inner, next[i], around.inner,
                      tensor_at(IN(i), first), stride));
    // The elements stay in their order, for a body that does not commute.
    if (is_reversed) SWAP(totals, next);
    TRY(body_fold(body, totals, next, width));
    for (int i = 0; i < count; i++)
      TRY(copy_matrix(1, IN(i)->dtype, around.outer, around.inner, tensor_at(OUT(i), first), stride,
                      totals[i], around.inner));
  }
  return OK;
}

static Status *run_reduce_window(OpContext *ctx) {
  Body body;
  Windows w = {0};
  TRY(body_open(ctx, &body));
  TRY(read_windows(ctx, IN_SHAPE(0), &w));
  int count = ctx->num_outputs, axis = running_axis(&w, IN_SHAPE(0));
  bool is_running = false;
  if (axis != UNKNOWN) TRY(starts_neutral(ctx, &body, &is_running));
  if (is_running) return run_running(ctx, &body, axis, w.spread.high[axis] > 0);

  int64_t width = tensor_count(OUT(0));
  Tensor *padded = SCRATCH(Tensor, count);
  void **totals = SCRATCH(void *, count), **next = scratch_columns(ctx, 0, count, width);
  TRY_ALLOC(padded && totals && next);
  for (int i = 0; i < count; i++) {
    totals[i] = OUT(i)->data;
    TRY(fill_elements(ctx->run->threads, IN(i)->dtype, totals[i], IN(count + i)->data, width));
    TRY(padded_copy(ctx, &w, IN(i), IN(count + i)->data, &padded[i]));
  }
  for (int64_t tap = 0, taps = count_taps(&w); tap < taps && !work_should_stop(); tap++) {
    for (int i = 0; i < count; i++) TRY(copy_tap(ctx, &w, &padded[i], tap, next[i]));
    TRY(body_fold(&body, totals, next, width));
  }
  return OK;
}

static Status *shape_select(OpContext *ctx) {
  Windows w = {0};
  TRY(read_windows(ctx, IN_SHAPE(0), &w));
  *OUT_SHAPE(0) = w.output;
  return OK;
}

// The place in the input of the element that each window selects, or -1 for a window of padding alone. The
// body says whether to keep the earlier of two.
static Status *run_select(OpContext *ctx) {
  Body body;
  Windows w = {0};
  TRY(body_open(ctx, &body));
  TRY(read_windows(ctx, IN_SHAPE(0), &w));
  int64_t width = tensor_count(OUT(0)), count = tensor_count(IN(0)), *best = OUT(0)->data;
  int64_t *places = SCRATCH(int64_t, count), *rival = SCRATCH(int64_t, width),
          *safe = SCRATCH(int64_t, width);
  size_t size = dtype_size(IN(0)->dtype);
  void *pair[] = {op_scratch(ctx, width, size), op_scratch(ctx, width, size)};
  bool *keeps = SCRATCH(bool, width);
  TRY_ALLOC(places && rival && safe && pair[0] && pair[1] && keeps);
  for (int64_t i = 0; i < count; i++) places[i] = i;
  for (int64_t i = 0; i < width; i++) best[i] = -1;
  Tensor padded;
  TRY(padded_copy(ctx, &w, &(Tensor){.dtype = DT_INT64, .data = places, .shape = *IN_SHAPE(0)},
                  &(int64_t){-1}, &padded));
  for (int64_t tap = 0, taps = count ? count_taps(&w) : 0; tap < taps; tap++) {
    TRY(copy_tap(ctx, &w, &padded, tap, rival));
    if (work_should_stop()) break;
    for (int side = 0; side < 2; side++) {
      for (int64_t i = 0; i < width; i++) safe[i] = MAX(0, (side ? rival : best)[i]);
      take_elements(IN(0)->dtype, pair[side], IN(0)->data, safe, width);
    }
    TRY(body_apply(&body, pair, (void *[]){keeps}, width));
    if (work_should_stop()) break;
    for (int64_t i = 0; i < width; i++)
      if (rival[i] >= 0 && (best[i] < 0 || !keeps[i])) best[i] = rival[i];
  }
  return OK;
}

// --- Patches: from [batch, spatial..., features] to [batch, windows..., taps, features] ---

enum { PATCH_TAPS = 1, PATCH_STRIDES, PATCH_DILATIONS };

static Status *read_patches(const OpContext *ctx, Windows *w) {
  TRY(read_list(IN(PATCH_TAPS), 0, 1, 0, "A window's size", w->taps));
  TRY(read_list(IN(PATCH_STRIDES), 0, 1, 1, "A stride", w->strides));
  return read_list(IN(PATCH_DILATIONS), 0, 1, 1, "A dilation", w->dilations);
}

static Status *shape_patches(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 2, MAX_RANK - 1));
  int rank = tensor_rank(IN(0));
  bool are_known;
  Windows w = {0};
  TRY(check_lists(ctx, PATCH_TAPS, 3, rank == UNKNOWN ? UNKNOWN : rank - 2, &are_known));
  if (are_known) TRY(read_patches(ctx, &w));
  Shape *shape = OUT_SHAPE(0);
  int64_t taps = are_known ? 1 : UNKNOWN;
  *shape = *IN_SHAPE(0);
  for (int i = 0; i < rank - 2; i++) {
    shape->dims[1 + i] =
        are_known ? count_windows(shape->dims[1 + i], w.taps[i], w.strides[i], w.dilations[i]) : UNKNOWN;
    taps = dim_multiply(taps, w.taps[i]);
  }
  return shape_insert(shape, MAX(rank - 1, 0), taps);
}

static Status *run_patches(OpContext *ctx) {
  Windows w = {0};
  TRY(read_patches(ctx, &w));
  int spatial = tensor_rank(IN(0)) - 2, last = 2 * spatial + 1;
  int64_t dense[MAX_RANK] = {0}, dims[MAX_WALK_RANK] = {tensor_dim(IN(0), 0)}, strides[MAX_WALK_RANK];
  dense_strides(IN_SHAPE(0)->dims, spatial + 2, dense);
  strides[0] = dense[0];
  for (int i = 0; i < spatial; i++) {
    dims[1 + i] = tensor_dim(OUT(0), 1 + i);
    strides[1 + i] = dense[1 + i] * w.strides[i];
    dims[1 + spatial + i] = w.taps[i];
    strides[1 + spatial + i] = dense[1 + i] * w.dilations[i];
  }
  dims[last] = tensor_dim(IN(0), -1);
  strides[last] = 1;
  return copy_strided(ctx->run->threads, IN(0)->dtype, dims, last + 1, OUT(0)->data, NULL, IN(0)->data,
                      strides);
}

OP_FAMILY(hlo_window_ops,  //
          {"_HloPad", shape_pad, run_pad}, {"_HloReduceWindow", shape_reduce_window, run_reduce_window},
          {"_HloSelect", shape_select, run_select}, {"_HloPatches", shape_patches, run_patches});
