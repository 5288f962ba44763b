// Graham's fractional pooling, whose windows have random edges. They are TensorFlow's, for the same seeds.
#include <math.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/loops.h"
#include "ops/random/philox.h"

// --- The edges of the windows ---

// Two sizes of window, in the order that one random offset gives.
static void regular_edges(Words *words, int64_t input, int64_t output, int64_t *edges) {
  double ratio = (double)input / (double)output;
  int64_t size = input / output;
  double most =
      fmin((double)(size + 2) / ratio - 1, (double)(input + 1 - size) / ratio - (double)(output - 1));
  uint32_t high = next_word(words);
  double offset = unit_double(high, next_word(words)) * most;
  for (int64_t i = 1; i < output; i++) {
    int64_t edge = (int64_t)ceil(ratio * ((double)i + offset)) - 1;
    // An offset at either end of its range could leave a window empty.
    edges[i] = MIN(MAX(edge, edges[i - 1] + 1), input - (output - i));
  }
  edges[output] = input;
}

static void shuffled_edges(Words *words, int64_t input, int64_t output, int64_t *edges) {
  int64_t *sizes = edges + 1;
  for (int64_t i = 0; i < output; i++) sizes[i] = input / output + (i < input % output);
  for (int64_t i = 0; i + 1 < output; i++) {
    int64_t other = i + next_word(words) % (output - i);
    SWAP(sizes[i], sizes[other]);
  }
  for (int64_t i = 0; i < output; i++) sizes[i] += edges[i];
}

// Fills outputs 1 and 2.
static Status *draw_edges(OpContext *ctx) {
  // A deterministic node has the same windows in every run.
  Philox philox = ((const Stream *)ctx->kernel->state)->start;
  if (!attr_bool(ctx->attrs, "deterministic"))
    TRY(op_philox(ctx, 0, (uint64_t)tensor_count(IN(0)) + 2, &philox));
  bool is_regular = attr_bool(ctx->attrs, "pseudo_random");
  for (int axis = 1; axis <= 2; axis++) {
    int64_t output = tensor_dim(OUT(0), axis);
    int64_t *edges = OUT(axis)->data;
    edges[0] = 0;
    (is_regular ? regular_edges : shuffled_edges)(&(Words){philox}, tensor_dim(IN(0), axis), output, edges);
    philox_skip(&philox, is_regular ? 1 : (uint64_t)ceil_div(output, 4));
  }
  return OK;
}

// --- Walking the windows ---

typedef struct Windows {
  const Shape *input, *output;
  const int64_t *edges[2];  // Of the rows, and of the columns.
  bool overlap;
} Windows;

// The part of the input under one element of the output.
typedef struct Patch {
  int64_t first, height, width, row_stride, column_stride;
} Patch;

static int64_t window_size(const Windows *windows, int axis, int64_t index) {
  const int64_t *edges = windows->edges[axis];
  return MIN(edges[index + 1] + windows->overlap, windows->input->dims[axis + 1]) - edges[index];
}

static Patch patch_at(const Windows *windows, int64_t pixel) {
  const int64_t *in = windows->input->dims;
  const int64_t *out = windows->output->dims;
  int64_t image = pixel / (out[1] * out[2]);
  int64_t row = pixel / out[2] % out[1];
  int64_t column = pixel % out[2];
  return (Patch){
      .first = ((image * in[1] + windows->edges[0][row]) * in[2] + windows->edges[1][column]) * in[3],
      .height = window_size(windows, 0, row),
      .width = window_size(windows, 1, column),
      .row_stride = in[2] * in[3],
      .column_stride = in[3]};
}

// Runs the statement for each element `out` of the output, with each element `in` of its window in turn.
#define EACH_PAIR(windows, ...)                                                                         \
  for (int64_t pixel = 0; pixel < shape_product((windows)->output, 0, 3); pixel++) {                    \
    Patch patch = patch_at(windows, pixel);                                                             \
    int64_t area = patch.height * patch.width;                                                          \
    for (int64_t tap = 0; tap < area; tap++) {                                                          \
      int64_t in =                                                                                      \
          patch.first + tap / patch.width * patch.row_stride + tap % patch.width * patch.column_stride; \
      for (int64_t out = pixel * patch.column_stride; out < (pixel + 1) * patch.column_stride;          \
           out++, in++) {                                                                               \
        __VA_ARGS__;                                                                                    \
      }                                                                                                 \
    }                                                                                                   \
  }

typedef struct Loops {
  void (*find_maxima)(const Windows *windows, const void *input, int64_t *places);  // The first, or a NaN.
  void (*average)(const Windows *windows, const void *input, void *zeroed_output);
  void (*scatter)(const int64_t *places, int64_t count, const void *gradient, void *zeroed_result);
} Loops;

#define LOOPS(DTYPE, T, name)                                                                             \
  static void find_maxima_##DTYPE(const Windows *windows, const void *input, int64_t *places) {           \
    const T *x = input;                                                                                   \
    EACH_PAIR(windows, if (!tap || x[in] > x[places[out]] || isnan((double)x[in])) places[out] = in)      \
  }                                                                                                       \
  static void average_##DTYPE(const Windows *windows, const void *input, void *output) {                  \
    const T *x = input;                                                                                   \
    __auto_type y = (T *)output;                                                                          \
    EACH_PAIR(windows, y[out] += x[in]; if (tap == area - 1) y[out] /= (T)area)                           \
  }                                                                                                       \
  static void scatter_##DTYPE(const int64_t *places, int64_t count, const void *gradient, void *result) { \
    for (int64_t i = 0; i < count; i++) ((T *)result)[places[i]] += ((const T *)gradient)[i];             \
  }                                                                                                       \
  static const Loops name##_##DTYPE = {find_maxima_##DTYPE, average_##DTYPE, scatter_##DTYPE};
EACH_FLOAT(LOOPS, loops)
EACH_INDEX(LOOPS, loops)

static const Loops *const loops[DTYPE_COUNT] = {[DT_FLOAT] = &loops_FLOAT,
                                                [DT_DOUBLE] = &loops_DOUBLE,
                                                [DT_INT32] = &loops_INT32,
                                                [DT_INT64] = &loops_INT64};

static Status *places_of_maxima(OpContext *ctx, const Windows *windows, int64_t **places) {
  TRY_ALLOC(*places = SCRATCH(int64_t, shape_count(windows->output)));
  loops[IN(0)->dtype]->find_maxima(windows, IN(0)->data, *places);
  return OK;
}

// --- Pooling ---

static Status *shape_pool(OpContext *ctx) {
  const Attr *ratios = attr_list(ctx->attrs, "pooling_ratio", ATTR_FLOAT);
  REQUIRE(ratios->count == 4, "pooling_ratio field must specify 4 dimensions");
  TRY(shape_with_rank(ctx, 0, 4, OUT_SHAPE(0)));
  for (int i = 0; i < 4; i++)
    REQUIRE(ratios->floats[i] >= 1, "pooling_ratio cannot be smaller than 1, got: %g", ratios->floats[i]);
  if (ratios->floats[0] != 1 || ratios->floats[3] != 1)
    return at_run_time(fail(UNIMPLEMENTED, "%s cannot pool along the batch or the channels", ctx->op->name));
  REQUIRE_AT_RUN_TIME(attr_bool(ctx->attrs, "deterministic") ||
                          !(attr_int(ctx->attrs, "seed") || attr_int(ctx->attrs, "seed2")),
                      "Both seed and seed2 should be 0 if deterministic is false.");
  for (int i = 0; i < 4; i++) {
    int64_t *side = &OUT_SHAPE(0)->dims[i];
    if (*side == UNKNOWN) continue;
    REQUIRE_AT_RUN_TIME((float)*side >= ratios->floats[i],
                        "Pooling ratio %g is higher than input dimension size %jd", ratios->floats[i], *side);
    if (ratios->floats[i] > 1) *side = MIN((int64_t)((float)*side / ratios->floats[i]), *side);
  }
  for (int axis = 1; axis <= 2; axis++) *OUT_SHAPE(axis) = SHAPE(dim_add(OUT_SHAPE(0)->dims[axis], 1));
  return OK;
}

static Windows drawn_windows(const OpContext *ctx) {
  return (Windows){
      IN_SHAPE(0), OUT_SHAPE(0), {OUT(1)->data, OUT(2)->data}, attr_bool(ctx->attrs, "overlapping")};
}

static Status *run_max(OpContext *ctx) {
  TRY(draw_edges(ctx));
  Windows windows = drawn_windows(ctx);
  int64_t *places = NULL;
  TRY(places_of_maxima(ctx, &windows, &places));
  return gather_rows(ctx->run->threads, IN(0)->dtype, OUT(0)->data, IN(0)->data, 1, places,
                     tensor_count(OUT(0)));
}

static Status *run_average(OpContext *ctx) {
  TRY(draw_edges(ctx));
  Windows windows = drawn_windows(ctx);
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  loops[IN(0)->dtype]->average(&windows, IN(0)->data, OUT(0)->data);
  return OK;
}

// --- Gradients. The last three inputs are the output's gradient and the edges. ---

static Status *given_windows(const OpContext *ctx, Windows *windows) {
  int gradient = ctx->num_inputs - 3;
  *windows = (Windows){OUT_SHAPE(0), IN_SHAPE(gradient), .overlap = attr_bool(ctx->attrs, "overlapping")};
  TRY(require_shape(ctx, gradient,
                    &SHAPE(windows->input->dims[0], UNKNOWN, UNKNOWN, windows->input->dims[3])));
  for (int axis = 0; axis < 2; axis++) {
    int64_t count = windows->output->dims[axis + 1];
    int64_t side = windows->input->dims[axis + 1];
    TRY(require_shape(ctx, gradient + 1 + axis, &SHAPE(count + 1)));
    const int64_t *edges = IN(gradient + 1 + axis)->data;
    for (int64_t i = 0; i < count; i++)
      REQUIRE(edges[i] >= 0 && edges[i] < edges[i + 1] && edges[i + 1] <= side,
              "A pooling sequence must rise from 0 to at most %jd, but has %jd before %jd", side, edges[i],
              edges[i + 1]);
    windows->edges[axis] = edges;
  }
  return OK;
}

static Status *shape_max_gradient(OpContext *ctx) {
  TRY(shape_with_rank(ctx, 0, 4, OUT_SHAPE(0)));
  REQUIRE_AT_RUN_TIME(shape_count(OUT_SHAPE(0)), "orig_input must not be empty");
  return at_run_time(require_shape(ctx, 1, IN_SHAPE(2)));
}

static Status *run_max_gradient(OpContext *ctx) {
  Windows windows;
  int64_t *places = NULL;
  TRY(given_windows(ctx, &windows));
  TRY(places_of_maxima(ctx, &windows, &places));
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  loops[IN(0)->dtype]->scatter(places, shape_count(windows.output), IN(2)->data, OUT(0)->data);
  return OK;
}

static Status *shape_average_gradient(OpContext *ctx) {
  TRY(shape_from_input(ctx, 0, OUT_SHAPE(0)));
  TRY(at_run_time(shape_merge(OUT_SHAPE(0), &SHAPE(UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN))));
  REQUIRE_AT_RUN_TIME(shape_count(OUT_SHAPE(0)), "The input's dimensions must not be 0");
  return OK;
}

static Status *run_average_gradient(OpContext *ctx) {
  Windows windows;
  TRY(given_windows(ctx, &windows));
  int64_t count = tensor_count(OUT(0));
  const double *gradient = op_converted(ctx, IN(1), DT_DOUBLE);
  double *sums = SCRATCH(double, count);
  TRY_ALLOC(gradient && sums);
  memset(sums, 0, (size_t)count * sizeof *sums);
  EACH_PAIR(&windows, sums[in] += gradient[out] / (double)area)
  convert_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, DT_DOUBLE, sums, count);
  return OK;
}

OP_FAMILY(fractional_pool_ops,  //
          {"FractionalMaxPool", shape_pool, run_max, .flags = OP_IMPURE, SEEDED_BY_ATTRS},
          {"FractionalAvgPool", shape_pool, run_average, .flags = OP_IMPURE, SEEDED_BY_ATTRS},
          {"FractionalMaxPoolGrad", shape_max_gradient, run_max_gradient},
          {"FractionalAvgPoolGrad", shape_average_gradient, run_average_gradient});
