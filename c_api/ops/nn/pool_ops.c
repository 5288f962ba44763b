// Maximum and average pooling, and their gradients.
#include <math.h>

#include "compute/conv/pooling.h"
#include "core/op/run_time_checks.h"
#include "ops/nn/plain.h"
#include "ops/nn/sliding.h"

typedef struct PoolOp {
  PoolKind kind;
  int spatial;
  bool takes_lists;  // As its last two inputs, in place of attrs.
} PoolOp;

typedef struct PoolPlan {
  ImageFormat format;
  Pooling pooling;
  Shape input, output;
} PoolPlan;

static const PoolOp *pool_op(const OpContext *ctx) { return ctx->op->data; }

// Gives NULL if the list is not known yet.
static Status *read_list(OpContext *ctx, const char *name, int from_end, ImageFormat format, int64_t *room,
                         const int64_t **list) {
  if (!pool_op(ctx)->takes_lists) return window_list(ctx->attrs, name, format, list);
  int index = ctx->num_inputs + from_end;
  TRY(require_rank(ctx, index, 1));
  if (!value_is_known(ctx, index)) return OK;
  int64_t count = tensor_count(IN(index));
  for (int i = 0; i < MIN(count, format_rank(format)); i++) room[i] = tensor_int(IN(index), i);
  *list = room;
  return check_window_list(name, room, count, format);
}

// Runs of channels are pooled as if each were a line of pixels with one channel.
static Status *plan_across_channels(const WindowLists *lists, PoolPlan *plan) {
  int axis = channel_axis(plan->format);
  int64_t taps = lists->taps[axis], channels = plan->pooling.channels;
  for (int i = 0; i < plan->format.spatial; i++)
    REQUIRE_OR(UNIMPLEMENTED, lists->taps[spatial_axis(plan->format, i)] == 1,
               "A window cannot span both channels and pixels");
  REQUIRE_OR(UNIMPLEMENTED, lists->strides[axis] == taps && (channels == UNKNOWN || channels % taps == 0),
             "A window across channels must equal its stride, and divide their number");
  plan->output = plan->input;
  plan->output.dims[axis] = channels == UNKNOWN ? UNKNOWN : channels / taps;
  plan->pooling.window =
      (Window){shape_count(&plan->output), {UNIT_AXIS, UNIT_AXIS, {taps, 1, taps, 1, 1, 0}}};
  plan->pooling.channels = 1;
  return OK;
}

static Status *check_windows_meet_input(const Window *window) {
  for (const WindowAxis *axis = window->axes; axis < window->axes + WINDOW_AXES; axis++)
    REQUIRE_AT_RUN_TIME(axis->output <= 0 || (axis->padding < axis->taps &&
                                              axis_input_at(axis, axis->output - 1, 0) < axis->input),
                        "The padding must be smaller than the window");
  return OK;
}

// The plan holds the input's shape.
static Status *plan_window(OpContext *ctx, bool allows_channels, PoolPlan *plan) {
  const PoolOp *op = pool_op(ctx);
  REQUIRE(!attr_is(ctx->attrs, "data_format", "NCHW_VECT_C"), "The data format NCHW_VECT_C is only for GPUs");
  ImageFormat format = image_format(ctx->attrs, op->spatial);
  plan->format = format;
  plan->pooling.kind = op->kind;
  plan->pooling.channels = plan->input.dims[channel_axis(format)];
  int64_t taps[WINDOW_AXES + 2], strides[WINDOW_AXES + 2];
  WindowLists lists = {0};
  TRY(read_list(ctx, "ksize", -2, format, taps, &lists.taps));
  TRY(read_list(ctx, "strides", -1, format, strides, &lists.strides));
  if (!lists.taps || !lists.strides) return shape_of_rank(&plan->output, format_rank(format));
  REQUIRE_OR(UNIMPLEMENTED, lists.taps[0] == 1 && lists.strides[0] == 1, "%s cannot pool along the batch",
             ctx->op->name);
  if (lists.taps[channel_axis(format)] != 1) {
    REQUIRE_OR(UNIMPLEMENTED, allows_channels, "%s cannot pool across channels", ctx->op->name);
    return plan_across_channels(&lists, plan);
  }
  TRY(place_window(ctx->attrs, format, &plan->input, &lists, &plan->pooling.window));
  plan->output = window_output_shape(&plan->pooling.window, format, plan->pooling.channels);
  return check_windows_meet_input(&plan->pooling.window);
}

static Status *plan_pool(OpContext *ctx, bool allows_channels, PoolPlan *plan) {
  TRY(shape_with_rank(ctx, 0, pool_op(ctx)->spatial + 2, &plan->input));
  return plan_window(ctx, allows_channels, plan);
}

// --- Forward ---

static Status *plan_forward(OpContext *ctx, PoolPlan *plan) {
  return plan_pool(ctx, pool_op(ctx)->kind == POOL_MAX && pool_op(ctx)->spatial == 2 && ctx->num_outputs == 1,
                   plan);
}

static Status *shape_pool(OpContext *ctx) {
  PoolPlan plan = {0};
  TRY(plan_forward(ctx, &plan));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = plan.output;
  return OK;
}

typedef struct Average {
  int64_t channels;
  const double *from;
  double *to;
  bool is_gradient;
} Average;

static void add_share(void *context, const Meeting *meeting) {
  const Average *a = context;
  const double *from = a->from + (a->is_gradient ? meeting->output : meeting->input) * a->channels;
  double *to = a->to + (a->is_gradient ? meeting->input : meeting->output) * a->channels,
         share = 1 / (double)meeting->count;
  for (int64_t c = 0; c < a->channels; c++) to[c] += from[c] * share;
}

static Status *run_pool(OpContext *ctx) {
  PoolPlan plan = {0};
  TRY(plan_forward(ctx, &plan));
  const Pooling *pooling = &plan.pooling;
  Pixels input, output;
  TRY(pixels_to_read(ctx, IN(0), channel_axis(plan.format), &input));
  TRY(pixels_to_write(ctx, OUT(0), channel_axis(plan.format), &output));
  if (IN(0)->dtype == DT_FLOAT) {
    pool_forward(pooling, input.data, output.data, ctx->run->threads);
  } else if (pooling->kind == POOL_MAX) {
    TRY(find_largest(ctx, &pooling->window,
                     &(Search){.dtype = IN(0)->dtype,
                               .channels = pooling->channels,
                               .input = input.data,
                               .largest = output.data}));
  } else {
    memset(output.data, 0, tensor_bytes(OUT(0)));
    visit_meetings(ctx, &pooling->window, pooling->channels, WRITES_OUTPUTS, add_share,
                   &(Average){pooling->channels, input.data, output.data});
  }
  pixels_finish(ctx, &output);
  return OK;
}

// What to take from a position in the batch, for each image before its own.
static int64_t image_offset(const OpContext *ctx) {
  return attr_bool(ctx->attrs, "include_batch_in_index") ? 0 : shape_product(IN_SHAPE(0), 1, 4);
}

static Status *run_with_argmax(OpContext *ctx) {
  PoolPlan plan = {0};
  TRY(plan_forward(ctx, &plan));
  Search search = {.dtype = IN(0)->dtype,
                   .channels = plan.pooling.channels,
                   .input = IN(0)->data,
                   .starts_from_first = true,
                   .largest = OUT(0)->data};
  TRY(find_largest(ctx, &plan.pooling.window, &search));
  int64_t size = shape_product(&plan.output, 1, 4), offset = image_offset(ctx);
  for (int64_t image = 0; image < plan.pooling.window.batch; image++)
    for (int64_t i = image * size; i < (image + 1) * size; i++)
      tensor_set_int(OUT(1), i, search.positions[i] - image * offset);
  return OK;
}

// --- Gradients ---

static Status *plan_gradient(OpContext *ctx, PoolPlan *plan) {
  if (pool_op(ctx)->kind == POOL_MAX) return plan_pool(ctx, false, plan);
  int rank = pool_op(ctx)->spatial + 2;
  TRY(shape_from_input(ctx, 0, &plan->input));
  REQUIRE(rank_may_be(&plan->input, rank), "orig_input_shape must have %d elements, not %d", rank,
          plan->input.rank);
  if (plan->input.rank == UNKNOWN) TRY(shape_of_rank(&plan->input, rank));
  return plan_window(ctx, false, plan);
}

static int gradient_input(const OpContext *ctx) { return pool_op(ctx)->kind == POOL_MAX ? 2 : 1; }

static Status *shape_gradient(OpContext *ctx) {
  PoolPlan plan = {0};
  TRY(plan_gradient(ctx, &plan));
  for (int i = 1; i <= gradient_input(ctx); i++) TRY(require_shape(ctx, i, &plan.output));
  *OUT_SHAPE(0) = plan.input;
  return OK;
}

typedef struct Ties {
  int64_t channels;
  const float *input, *largest, *gradient;
  float *result;
} Ties;

// In three dimensions, TensorFlow gives the gradient to every input that is nearly the largest.
static void add_to_ties(void *context, const Meeting *meeting) {
  const Ties *t = context;
  for (int64_t c = 0, in = meeting->input * t->channels, out = meeting->output * t->channels; c < t->channels;
       c++)
    if (fabsf(t->input[in + c] - t->largest[out + c]) < 1e-5f) t->result[in + c] += t->gradient[out + c];
}

static Status *run_gradient(OpContext *ctx) {
  PoolPlan plan = {0};
  TRY(plan_gradient(ctx, &plan));
  const Pooling *pooling = &plan.pooling;
  const Window *window = &pooling->window;
  int axis = channel_axis(plan.format);
  bool is_max = pooling->kind == POOL_MAX, has_ties = is_max && plan.format.spatial == 3;
  DType dtype = OUT(0)->dtype;
  Pixels input = {0}, largest, gradient, result;
  if (is_max) TRY(pixels_to_read(ctx, IN(0), axis, &input));
  TRY(pixels_to_read(ctx, IN(gradient_input(ctx)), axis, &gradient));
  TRY(pixels_to_write(ctx, OUT(0), axis, &result));
  bool is_fast = dtype == DT_FLOAT && !has_ties;
  if (!is_fast) memset(result.data, 0, tensor_bytes(OUT(0)));
  if (is_fast) {
    pool_backward(pooling, input.data, gradient.data, result.data, ctx->run->threads);
  } else if (has_ties) {
    TRY(pixels_to_read(ctx, IN(1), axis, &largest));
    visit_meetings(ctx, window, pooling->channels, WRITES_INPUTS, add_to_ties,
                   &(Ties){.channels = pooling->channels,
                           .input = input.data,
                           .largest = largest.data,
                           .gradient = gradient.data,
                           .result = result.data});
  } else if (is_max) {
    Search search = {
        .dtype = dtype, .channels = pooling->channels, .input = input.data, .starts_from_first = true};
    TRY(find_largest(ctx, window, &search));
    add_at(dtype, result.data, search.positions, gradient.data, tensor_count(gradient.tensor));
  } else {
    visit_meetings(ctx, window, pooling->channels, WRITES_INPUTS, add_share,
                   &(Average){pooling->channels, gradient.data, result.data, true});
  }
  pixels_finish(ctx, &result);
  return OK;
}

static Status *run_gradient_with_argmax(OpContext *ctx) {
  int64_t count = tensor_count(IN(1)), outputs = shape_product(IN_SHAPE(1), 1, 4);
  int64_t inputs = shape_product(IN_SHAPE(0), 1, 4), offset = image_offset(ctx),
          *positions = SCRATCH(int64_t, count);
  TRY_ALLOC(positions);
  for (int64_t image = 0, i = 0; i < count; image++)
    for (; i < (image + 1) * outputs; i++) {
      positions[i] = tensor_int(IN(2), i) + image * offset;
      REQUIRE(positions[i] >= image * inputs && positions[i] < (image + 1) * inputs,
              "argmax holds %jd, which is outside image %jd", tensor_int(IN(2), i), image);
    }
  add_at(OUT(0)->dtype, memset(OUT(0)->data, 0, tensor_bytes(OUT(0))), positions, IN(1)->data, count);
  return OK;
}

static Status *shape_second_gradient(OpContext *ctx) {
  PoolPlan plan = {0};
  TRY(plan_pool(ctx, false, &plan));
  TRY(require_shape(ctx, 1, &plan.output));
  *OUT_SHAPE(0) = plan.output;
  return require_shape(ctx, 2, &plan.input);
}

static Status *run_second_gradient(OpContext *ctx) {
  PoolPlan plan = {0};
  TRY(plan_pool(ctx, false, &plan));
  Pixels input, gradient, result;
  TRY(pixels_to_read(ctx, IN(0), channel_axis(plan.format), &input));
  TRY(pixels_to_read(ctx, IN(2), channel_axis(plan.format), &gradient));
  TRY(pixels_to_write(ctx, OUT(0), channel_axis(plan.format), &result));
  Search search = {
      .dtype = IN(0)->dtype, .channels = plan.pooling.channels, .input = input.data, .largest = result.data};
  TRY(find_largest(ctx, &plan.pooling.window, &search));
  size_t size = dtype_size(search.dtype);
  for (int64_t i = 0, count = tensor_count(OUT(0)); i < count; i++)
    memcpy((char *)result.data + (size_t)i * size,
           (const char *)gradient.data + (size_t)search.positions[i] * size, size);
  pixels_finish(ctx, &result);
  return OK;
}

#define POOL_OP(name, shape, run, types, ...)                                         \
  {                                                                                   \
    name, shape, run, types, OP_WIDEN_HALVES, .data = &(const PoolOp) { __VA_ARGS__ } \
  }
#define SINGLE_TYPES (HALF_TYPES | TYPE(FLOAT))

OP_FAMILY(pool_ops,  //
          POOL_OP("MaxPool", shape_pool, run_pool, REAL_TYPES, POOL_MAX, 2),
          POOL_OP("MaxPoolV2", shape_pool, run_pool, REAL_TYPES, POOL_MAX, 2, .takes_lists = true),
          POOL_OP("MaxPool3D", shape_pool, run_pool, SINGLE_TYPES, POOL_MAX, 3),
          POOL_OP("MaxPoolWithArgmax", shape_pool, run_with_argmax, REAL_TYPES, POOL_MAX, 2),
          POOL_OP("AvgPool", shape_pool, run_pool, FLOAT_TYPES, POOL_AVERAGE, 2),
          POOL_OP("AvgPool3D", shape_pool, run_pool, FLOAT_TYPES, POOL_AVERAGE, 3),
          POOL_OP("MaxPoolGrad", shape_gradient, run_gradient, REAL_TYPES, POOL_MAX, 2),
          POOL_OP("MaxPoolGradV2", shape_gradient, run_gradient, REAL_TYPES, POOL_MAX, 2,
                  .takes_lists = true),
          POOL_OP("MaxPool3DGrad", shape_gradient, run_gradient, SINGLE_TYPES, POOL_MAX, 3),
          POOL_OP("MaxPoolGradWithArgmax", shape_gradient, run_gradient_with_argmax, REAL_TYPES, POOL_MAX, 2),
          POOL_OP("AvgPoolGrad", shape_gradient, run_gradient, FLOAT_TYPES, POOL_AVERAGE, 2),
          POOL_OP("AvgPool3DGrad", shape_gradient, run_gradient, FLOAT_TYPES, POOL_AVERAGE, 3),
          POOL_OP("MaxPoolGradGrad", shape_second_gradient, run_second_gradient, REAL_TYPES, POOL_MAX, 2),
          POOL_OP("MaxPoolGradGradV2", shape_second_gradient, run_second_gradient, REAL_TYPES, POOL_MAX, 2,
                  .takes_lists = true),
          POOL_OP("MaxPool3DGradGrad", shape_second_gradient, run_second_gradient, REAL_TYPES, POOL_MAX, 3));
