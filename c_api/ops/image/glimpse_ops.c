// Windows of one size at given places of images, with noise where they leave the image.
#include "core/op/run_time_checks.h"
#include "ops/random/normal.h"

typedef enum Noise { ZERO, UNIFORM, GAUSSIAN } Noise;

static Status *read_noise(const Attrs *attrs, Noise *noise) {
  bool is_uniform = attr_bool(attrs, "uniform_noise");
  *noise = attr_is(attrs, "noise", "zero")                    ? ZERO
           : is_uniform || attr_is(attrs, "noise", "uniform") ? UNIFORM
                                                              : GAUSSIAN;
  const char *names[] = {"zero", "uniform", "gaussian"};
  REQUIRE(!is_uniform || *noise == UNIFORM,
          "The uniform_noise and noise could not be specified at the same time");
  REQUIRE(attr_is(attrs, "noise", "") || attr_is(attrs, "noise", names[*noise]),
          "The noise could only be uniform, gaussian, or zero, and must agree with uniform_noise");
  return OK;
}

static Status *shape_glimpse(OpContext *ctx) {
  Shape images;
  Shape size;
  TRY(read_noise(ctx->attrs, &(Noise){ZERO}));
  TRY(shape_with_rank(ctx, 0, 4, &images));
  TRY(require_shape(ctx, 1, &SHAPE(2)));
  TRY(require_shape(ctx, 2, &SHAPE(images.dims[0], 2)));
  TRY(at_run_time(shape_from_input(ctx, 1, &size)));
  *OUT_SHAPE(0) = SHAPE(images.dims[0], shape_dim(&size, 0), shape_dim(&size, 1), images.dims[3]);
  return OK;
}

// Where the window starts along the rows (0) or the columns (1). The variant is the op's version.
static int64_t window_start(const OpContext *ctx, int64_t image, int axis) {
  float at = ((const float *)IN(2)->data)[2 * image + axis];
  float side = (float)tensor_dim(IN(0), 1 + axis);
  bool is_normalized = attr_bool(ctx->attrs, "normalized");
  bool is_centered = attr_bool(ctx->attrs, "centered");
  bool is_old = ctx->op->variant == 1;
  if (is_normalized) at *= side;
  if (is_centered) at = (is_old || is_normalized ? at / 2 : at) + side / 2;
  if (is_old || (is_normalized && is_centered)) at -= (float)tensor_dim(OUT(0), 1 + axis) / 2;
  return (int64_t)fminf(fmaxf(at, -0x1p60F), 0x1p60F);
}

// Fills every `step`th element with noise in the range, and if Gaussian with the moments, of such elements.
static void fill_with_noise(Noise noise, Words *words, const float *image, int64_t image_size, float *window,
                            int64_t window_size, int64_t step) {
  float least = INFINITY;
  float most = -INFINITY;
  double sum = 0;
  double squares = 0;
  for (int64_t i = 0; i < image_size; i += step) {
    least = fminf(least, image[i]);
    most = fmaxf(most, image[i]);
    sum += image[i];
    squares += (double)image[i] * image[i];
  }
  double count = (double)ceil_div(image_size, step);
  double deviation = sqrt(fmax(0, squares / count - sum * sum / count / count));
  for (int64_t i = 0; i < window_size; i += step) {
    uint32_t bits[2];
    float pair[2];
    for (int k = 0; k < 2; k++) bits[k] = next_word(words);
    normal_floats(bits, pair);
    window[i] = noise == UNIFORM ? least + unit_float(bits[0]) * (most - least)
                                 : fminf(fmaxf((float)(sum / count + deviation * pair[0]), least), most);
  }
}

static Status *run_glimpse(OpContext *ctx) {
  const int64_t *in = IN_SHAPE(0)->dims;
  const int64_t *out = OUT_SHAPE(0)->dims;
  int64_t image_size = in[1] * in[2] * in[3];
  int64_t window_size = out[1] * out[2] * out[3];
  Noise noise = ZERO;
  Words words = {{random_seed()}};
  TRY(read_noise(ctx->attrs, &noise));
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  for (int64_t i = 0; image_size && i < in[0]; i++) {
    const float *image = tensor_at(IN(0), i * image_size);
    float *window = tensor_at(OUT(0), i * window_size);
    int64_t top = window_start(ctx, i, 0);
    int64_t left = window_start(ctx, i, 1);
    bool is_inside = top >= 0 && left >= 0 && top + out[1] <= in[1] && left + out[2] <= in[2];
    int64_t step = noise == GAUSSIAN ? in[3] : 1;
    for (int64_t c = 0; noise != ZERO && !is_inside && c < step; c++)
      fill_with_noise(noise, &words, image + c, image_size - c, window + c, window_size - c, step);
    int64_t begin = MAX(left, 0);
    int64_t end = MIN(left + out[2], in[2]);
    for (int64_t y = MAX(top, 0); begin < end && y < MIN(top + out[1], in[1]); y++)
      memcpy(window + ((y - top) * out[2] + begin - left) * in[3], image + (y * in[2] + begin) * in[3],
             (size_t)((end - begin) * in[3]) * sizeof(float));
  }
  return OK;
}

OP_FAMILY(glimpse_ops,  //
          {"ExtractGlimpse", shape_glimpse, run_glimpse, .variant = 1},
          {"ExtractGlimpseV2", shape_glimpse, run_glimpse, .variant = 2});
