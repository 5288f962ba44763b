// Hue, saturation and contrast.
#include <math.h>

#include "compute/elementwise/channels.h"
#include "ops/drivers/arguments.h"
#include "ops/nn/bridge.h"

enum { TO_HSV, TO_RGB, TURN_HUE, SCALE_SATURATION };

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define DEFINE_COLOURS(DTYPE, T, ...)                                                             \
  static inline void to_hsv_##DTYPE(T *p) {                                                       \
    T r = p[0], g = p[1], b = p[2], value = MAX(r, MAX(g, b)), range = value - MIN(r, MIN(g, b)); \
    T side = r == value ? g - b : g == value ? b - r : r - g;                                     \
    T hue = side / (6 * range) + (r == value ? 0 : g == value ? (T)2 / 6 : (T)4 / 6);             \
    p[0] = range > 0 ? hue + (hue < 0) : 0;                                                       \
    p[1] = value > 0 ? range / value : 0;                                                         \
    p[2] = value;                                                                                 \
  }                                                                                               \
  static inline T ramp_##DTYPE(T hue, T middle, T sign) {                                         \
    T distance = 6 * hue - middle, level = sign * MAX(distance, -distance) + (sign > 0 ? -1 : 2); \
    return MIN(MAX(level, 0), 1);                                                                 \
  }                                                                                               \
  static inline void to_rgb_##DTYPE(T *p) {                                                       \
    T hue = p[0], saturation = p[1], value = p[2];                                                \
    p[0] = (1 - saturation + saturation * ramp_##DTYPE(hue, 3, 1)) * value;                       \
    p[1] = (1 - saturation + saturation * ramp_##DTYPE(hue, 2, -1)) * value;                      \
    p[2] = (1 - saturation + saturation * ramp_##DTYPE(hue, 4, -1)) * value;                      \
  }                                                                                               \
  static void convert_##DTYPE(void *context, int64_t begin, int64_t end, int worker) {            \
    const OpContext *ctx = context;                                                               \
    const T *in = IN(0)->data;                                                                    \
    T *out = OUT(0)->data;                                                                        \
    for (int64_t i = 3 * begin, kind = ctx->op->variant; i < 3 * end; i += 3) {                   \
      T p[] = {in[i], in[i + 1], in[i + 2]};                                                      \
      kind == TO_HSV ? to_hsv_##DTYPE(p) : to_rgb_##DTYPE(p);                                     \
      for (int c = 0; c < 3; c++) out[i + c] = p[c];                                              \
    }                                                                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)
EACH_FLOAT(DEFINE_COLOURS, )

// The least and the largest of the three stay as they are, whatever their signs.
static void turn_hue(float *p, float turn) {
  float low = MIN(p[0], MIN(p[1], p[2]));
  for (int c = 0; c < 3; c++) p[c] -= low;
  to_hsv_FLOAT(p);
  p[0] += p[0] + turn < 1 ? turn : turn - 1;
  to_rgb_FLOAT(p);
  for (int c = 0; c < 3; c++) p[c] += low;
}

static void adjust_pixels(void *context, int64_t begin, int64_t end, int worker) {
  const OpContext *ctx = context;
  const float *in = IN(0)->data, amount = *(const float *)IN(1)->data, turn = amount - floorf(amount);
  float *out = OUT(0)->data;
  for (int64_t i = 3 * begin; i < 3 * end; i += 3) {
    float p[] = {in[i], in[i + 1], in[i + 2]};
    if (ctx->op->variant == TURN_HUE) {
      turn_hue(p, turn);
    } else {
      to_hsv_FLOAT(p);
      p[1] = MIN(MAX(p[1] * amount, 0), 1);
      to_rgb_FLOAT(p);
    }
    for (int c = 0; c < 3; c++) out[i + c] = p[c];
  }
}

static Status *shape_adjustment(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, ctx->num_inputs > 1 ? 3 : 1, MAX_RANK));
  TRY(require_scalars(ctx, 1, ctx->num_inputs));
  return shape_unchanged(ctx);
}

static Status *shape_colours(OpContext *ctx) {
  TRY(shape_adjustment(ctx));
  REQUIRE_OR(ctx->num_inputs > 1 ? INVALID_ARGUMENT : FAILED_PRECONDITION,
             dims_compatible(tensor_dim(IN(0), -1), 3), "The images must have 3 channels, but have shape %s",
             SHAPE_TEXT(IN_SHAPE(0)));
  if (tensor_rank(IN(0)) != UNKNOWN) OUT_SHAPE(0)->dims[tensor_rank(IN(0)) - 1] = 3;
  return OK;
}

static Status *run_colours(OpContext *ctx) {
  RangeFunction loop = ctx->num_inputs > 1        ? adjust_pixels
                       : IN(0)->dtype == DT_FLOAT ? convert_FLOAT
                                                  : convert_DOUBLE;
  parallel_for(ctx->run->threads, tensor_count(IN(0)) / 3, 25, loop, ctx);
  return OK;
}

static Status *run_contrast(OpContext *ctx) {
  int64_t channels = tensor_dim(IN(0), -1), pixels = tensor_dim(IN(0), -3) * tensor_dim(IN(0), -2);
  float *means = SCRATCH(float, 2 * channels);
  TRY_ALLOC(means);
  float *factors = means + channels;
  for (int64_t c = 0; c < channels; c++) factors[c] = *(const float *)IN(1)->data;
  OpHost host = op_host(ctx, NULL);
  for (int64_t first = 0, count = tensor_count(IN(0)); first < count; first += pixels * channels) {
    const float *image = tensor_at(IN(0), first);
    TRY_ALLOC(channels_sum(&host.host, &(ChannelTerms){pixels, channels, {image}}, means));
    for (int64_t c = 0; c < channels; c++) means[c] /= (float)pixels;
    channels_add(&(ChannelTerms){pixels, channels, {image, means, factors}}, means, tensor_at(OUT(0), first),
                 ctx->run->threads);
  }
  return OK;
}

#define COLOUR_FLAGS (OP_WIDEN_HALVES | OP_IN_PLACE)

OP_FAMILY(colour_ops,  //
          {"RGBToHSV", shape_colours, run_colours, 0, COLOUR_FLAGS, TO_HSV},
          {"HSVToRGB", shape_colours, run_colours, 0, COLOUR_FLAGS, TO_RGB},
          {"AdjustHue", shape_colours, run_colours, 0, COLOUR_FLAGS, TURN_HUE},
          {"AdjustSaturation", shape_colours, run_colours, 0, COLOUR_FLAGS, SCALE_SATURATION},
          {"AdjustContrastv2", shape_adjustment, run_contrast, 0, COLOUR_FLAGS});
