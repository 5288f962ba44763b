// Batch normalisation and its gradient.
#include <math.h>

#include "compute/elementwise/channels.h"
#include "core/op/run_time_checks.h"
#include "ops/nn/bridge.h"
#include "ops/nn/sliding.h"

enum { IMAGES, SCALE, OFFSET, MEAN, VARIANCE };
enum { NORMALISED, RUNNING_MEAN, RUNNING_VARIANCE, SAVED_MEAN, SAVED_VARIANCE, RESERVE };

static int norm_axis(const OpContext *ctx) {
  return image_format(ctx->attrs, 0).channels_first ? 1 : tensor_rank(IN(0)) - 1;
}

// Input 0 is images, and inputs [first, last] have an element for each of their channels.
static Status *merge_channels(OpContext *ctx, int first, int last, int64_t *channels) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  *channels = tensor_dim(IN(0), norm_axis(ctx));
  for (int i = first; i <= last; i++) {
    TRY(require_rank(ctx, i, 1));
    TRY(status_suffix(dim_merge(channels, tensor_dim(IN(i), 0)),
                      ": input %d must have an element for each channel", i));
  }
  if (tensor_rank(IN(0)) != UNKNOWN) OUT_SHAPE(0)->dims[norm_axis(ctx)] = *channels;
  return OK;
}

static bool reads_estimates(const OpContext *ctx) {
  return !attr_bool(ctx->attrs, "is_training") || attr_float(ctx->attrs, "exponential_avg_factor") != 1;
}

static Status *shape_batch_norm(OpContext *ctx) {
  TRY(require_rank_between(ctx, IMAGES, 4, 5));
  int64_t channels = 0;
  TRY(merge_channels(ctx, SCALE, reads_estimates(ctx) ? VARIANCE : OFFSET, &channels));
  for (int i = MEAN; i <= VARIANCE; i++) TRY(at_run_time(require_rank(ctx, i, 1)));
  for (int i = RUNNING_MEAN; i < ctx->num_outputs; i++)
    *OUT_SHAPE(i) = i == RESERVE ? SCALAR_SHAPE : SHAPE(channels);
  return OK;
}

static Status *average(OpContext *ctx, const ChannelTerms *terms, float *averages) {
  OpHost host = op_host(ctx, NULL);
  TRY_ALLOC(channels_sum(&host.host, terms, averages));
  for (int64_t c = 0; c < terms->channels; c++) averages[c] /= (float)terms->rows;
  return OK;
}

static void update_estimate(OpContext *ctx, int output, int estimate, const float *measured,
                            float correction) {
  float weight = attr_float(ctx->attrs, "exponential_avg_factor"), *updated = OUT(output)->data;
  const float *old = IN(estimate)->data;
  for (int64_t c = 0, count = tensor_count(OUT(output)); c < count; c++)
    updated[c] =
        weight == 1 ? measured[c] * correction : (1 - weight) * old[c] + weight * correction * measured[c];
}

static Status *run_batch_norm(OpContext *ctx) {
  if (ctx->num_outputs > RESERVE) *(float *)OUT(RESERVE)->data = 0;
  Pixels images, result;
  TRY(pixels_to_read(ctx, IN(IMAGES), norm_axis(ctx), &images));
  TRY(pixels_to_write(ctx, OUT(NORMALISED), norm_axis(ctx), &result));
  int64_t channels = images.channels;
  if (!channels) return OK;
  float *mean = OUT(SAVED_MEAN)->data, *variance = OUT(SAVED_VARIANCE)->data,
        *factors = SCRATCH(float, channels);
  TRY_ALLOC(factors);
  int64_t rows = tensor_count(IN(IMAGES)) / channels;
  if (attr_bool(ctx->attrs, "is_training")) {
    TRY(average(ctx, &(ChannelTerms){rows, channels, {images.data}}, mean));
    TRY(average(ctx, &(ChannelTerms){rows, channels, {images.data, mean}, {images.data, mean}}, variance));
    update_estimate(ctx, RUNNING_MEAN, MEAN, mean, 1);
    update_estimate(ctx, RUNNING_VARIANCE, VARIANCE, variance, (float)rows / (float)MAX(rows - 1, 1));
  } else {
    size_t bytes = tensor_bytes(IN(MEAN));
    memcpy(OUT(RUNNING_MEAN)->data, memcpy(mean, IN(MEAN)->data, bytes), bytes);
    memcpy(OUT(RUNNING_VARIANCE)->data, memcpy(variance, IN(VARIANCE)->data, bytes), bytes);
  }
  const float *scale = IN(SCALE)->data, epsilon = attr_float(ctx->attrs, "epsilon");
  for (int64_t c = 0; c < channels; c++) factors[c] = scale[c] / sqrtf(variance[c] + epsilon);
  channels_add(&(ChannelTerms){rows, channels, {images.data, mean, factors}}, IN(OFFSET)->data, result.data,
               ctx->run->threads);
  pixels_finish(ctx, &result);
  return OK;
}

// The gradient's inputs are the output's gradient, the images, the scale, the mean and the variance.
static Status *shape_gradient(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 4, 5));
  int64_t channels = 0;
  TRY(merge_channels(ctx, 2, VARIANCE, &channels));
  TRY(at_run_time(require_shape(ctx, 1, IN_SHAPE(0))));
  for (int i = 1; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = SHAPE(i < 3 ? channels : 0);
  return OK;
}

static Status *run_gradient(OpContext *ctx) {
  if (!tensor_count(IN(0))) {  // The mean and the variance of an empty batch are NaN, but nothing is summed.
    for (int i = 1; i <= 2; i++) memset(OUT(i)->data, 0, tensor_bytes(OUT(i)));
    return OK;
  }
  Pixels gradient, images, result;
  TRY(pixels_to_read(ctx, IN(0), norm_axis(ctx), &gradient));
  TRY(pixels_to_read(ctx, IN(1), norm_axis(ctx), &images));
  TRY(pixels_to_write(ctx, OUT(0), norm_axis(ctx), &result));
  int64_t channels = images.channels, rows = tensor_count(IN(0)) / channels;
  const float *scale = IN(2)->data, *mean = IN(MEAN)->data, *variance = IN(VARIANCE)->data;
  float *for_scale = OUT(1)->data, *for_offset = OUT(2)->data, *factors = SCRATCH(float, 3 * channels);
  OpHost host = op_host(ctx, NULL);
  TRY_ALLOC(factors &&
            channels_sum(&host.host, &(ChannelTerms){rows, channels, {gradient.data}}, for_offset) &&
            channels_sum(&host.host, &(ChannelTerms){rows, channels, {gradient.data}, {images.data, mean}},
                         for_scale));
  // In training, the mean and the variance depend on the images too.
  bool is_training = attr_bool(ctx->attrs, "is_training");
  float *slopes = factors + channels, *shifts = slopes + channels,
        epsilon = attr_float(ctx->attrs, "epsilon");
  for (int64_t c = 0; c < channels; c++) {
    float inverse_deviation = 1 / sqrtf(variance[c] + epsilon);
    factors[c] = scale[c] * inverse_deviation;
    for_scale[c] *= inverse_deviation;
    slopes[c] = -factors[c] * inverse_deviation * for_scale[c] / (float)rows;
    shifts[c] = is_training ? -factors[c] * for_offset[c] / (float)rows : 0;
  }
  ChannelTerms terms = {
      rows, channels, {gradient.data, NULL, factors}, {is_training ? images.data : NULL, mean, slopes}};
  channels_add(&terms, shifts, result.data, ctx->run->threads);
  pixels_finish(ctx, &result);
  return OK;
}

// The inputs are the images, the mean, the variance, the offset and the scale.
static Status *shape_global(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 4));
  return merge_channels(ctx, 1, 4, &(int64_t){0});
}

static Status *run_global(OpContext *ctx) {
  int64_t channels = tensor_dim(IN(0), 3), rows = tensor_count(IN(0)) / channels;
  bool scales = attr_bool(ctx->attrs, "scale_after_normalization"), is_float = IN(0)->dtype == DT_FLOAT;
  double epsilon = attr_float(ctx->attrs, "variance_epsilon");
  void *factors = SCRATCH(double, channels);
  TRY_ALLOC(factors);
  for (int64_t c = 0; c < channels; c++) {
    double factor = (scales ? tensor_real(IN(4), c) : 1) / sqrt(tensor_real(IN(2), c) + epsilon);
    if (is_float)
      ((float *)factors)[c] = (float)factor;
    else
      ((double *)factors)[c] = factor;
  }
  if (is_float) {
    channels_add(&(ChannelTerms){rows, channels, {IN(0)->data, IN(1)->data, factors}}, IN(3)->data,
                 OUT(0)->data, ctx->run->threads);
    return OK;
  }
  const double *x = IN(0)->data, *mean = IN(1)->data, *offset = IN(3)->data;
  double *out = OUT(0)->data;
  for (int64_t row = 0; row < rows; row++)
    for (int64_t c = 0; c < channels; c++) *out++ = (*x++ - mean[c]) * ((double *)factors)[c] + offset[c];
  return OK;
}

#define NORM_OP(name, shape, run) {name, shape, run, HALF_TYPES | TYPE(FLOAT), OP_WIDEN_HALVES}

OP_FAMILY(batch_norm_ops,  //
          NORM_OP("FusedBatchNorm", shape_batch_norm, run_batch_norm),
          NORM_OP("FusedBatchNormV2", shape_batch_norm, run_batch_norm),
          NORM_OP("FusedBatchNormV3", shape_batch_norm, run_batch_norm),
          NORM_OP("FusedBatchNormGrad", shape_gradient, run_gradient),
          NORM_OP("FusedBatchNormGradV2", shape_gradient, run_gradient),
          NORM_OP("FusedBatchNormGradV3", shape_gradient, run_gradient),
          {"BatchNormWithGlobalNormalization", shape_global, run_global, FLOAT_TYPES, OP_WIDEN_HALVES});
