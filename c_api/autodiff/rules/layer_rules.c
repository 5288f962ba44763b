// The rules of biases, normalisations, softmax, losses and recurrent cells.
#include "autodiff/formulas.h"

static bool has_channels_first(const Grad *g) {
  return str_starts_with(attr_str(g->attrs, "data_format"), "NC");
}

static Sym *channel_sums(Grad *g, Sym *images) {
  return OP_WITH("BiasAddGrad", WITH(TEXT_ATTR("data_format", has_channels_first(g) ? "NCHW" : "NHWC")),
                 images);
}

// A vector with an element for each channel, shaped to broadcast against input 0.
static Sym *by_channel(Grad *g, Sym *vector) {
  return has_channels_first(g)
             ? RESHAPE(vector, CONCAT(shape_of(g, vector), ones_vector(g, SUB(rank_of(g, X(0)), INT(2)))))
             : vector;
}

static void bias_rule(Grad *g) {
  DX(0) = DY(0);
  if (WANTS(1)) DX(1) = channel_sums(g, DY(0));
}

static void bias_gradient_rule(Grad *g) {
  DX(0) = OP("BroadcastTo", by_channel(g, DY(0)), shape_of(g, X(0)));
}

enum { IMAGES, SCALE, OFFSET, MEAN, VARIANCE };
enum { RUNNING_MEAN = 1, RUNNING_VARIANCE, SAVED_MEAN, SAVED_VARIANCE, RESERVE };

static Sym *in_floats(Grad *g, Sym *x) { return cast(g, x, DT_FLOAT); }
static Sym *pixel_count(Grad *g, Sym *per_channel) {
  return in_floats(g, OP("FloorDiv", size_of(g, X(0)), OP("Maximum", size_of(g, per_channel), INT(1))));
}
static Sym *inverse_deviation(Grad *g, Sym *variance, const char *epsilon) {
  return OP("Rsqrt", ADD(variance, scalar(g, variance->dtype, attr_float(g->attrs, epsilon))));
}
static Sym *plus(Grad *g, Sym *a, Sym *b) { return sum_of(g, (Sym *[]){a, b}, 2); }  // Either may be NULL.

// In training, the outputs after the first are statistics of the images, and running averages of those.
static void statistics_rule(Grad *g) {
  double weight = attr_float(g->attrs, "exponential_avg_factor");
  Sym *for_mean = g->dys[SAVED_MEAN], *for_variance = g->dys[SAVED_VARIANCE];
  if (!for_mean && !for_variance && !HAS_DY(RUNNING_MEAN) && !HAS_DY(RUNNING_VARIANCE)) return;
  Sym *count = pixel_count(g, X(SCALE)), *one = scalar(g, DT_FLOAT, 1),
      *correction = DIV(count, OP("Maximum", SUB(count, one), one));
  for_mean = plus(g, for_mean, scaled_by(g, DY(RUNNING_MEAN), weight));
  for_variance = plus(g, for_variance, MUL(DY(RUNNING_VARIANCE), scaled_by(g, correction, weight)));
  Sym *centred = SUB(in_floats(g, X(IMAGES)), by_channel(g, Y(SAVED_MEAN)));
  Sym *total = ADD(by_channel(g, for_mean), MUL(centred, by_channel(g, scaled_by(g, for_variance, 2))));
  DX(IMAGES) = plus(g, DX(IMAGES), cast(g, DIV(total, count), X(IMAGES)->dtype));
  for (int i = 0; i < 2 && weight != 1; i++) DX(MEAN + i) = scaled_by(g, DY(RUNNING_MEAN + i), 1 - weight);
}

// Otherwise they are the estimates themselves.
static void estimates_rule(Grad *g) {
  if (!WANTS(MEAN) && !WANTS(VARIANCE)) return;
  Sym *inverse = inverse_deviation(g, X(VARIANCE), "epsilon"), *factor = NEG(MUL(X(SCALE), inverse));
  DX(MEAN) = sum_of(g, (Sym *[]){MUL(DX(OFFSET), factor), g->dys[RUNNING_MEAN], g->dys[SAVED_MEAN]}, 3);
  DX(VARIANCE) = sum_of(g,
                        (Sym *[]){MUL(DX(SCALE), scaled_by(g, MUL(factor, inverse), 0.5)),
                                  g->dys[RUNNING_VARIANCE], g->dys[SAVED_VARIANCE]},
                        3);
}

static void batch_norm_rule(Grad *g) {
  bool is_training = attr_bool(g->attrs, "is_training"), has_reserve = g->num_outputs > RESERVE;
  Sym *inputs[] = {DY(0),
                   X(IMAGES),
                   X(SCALE),
                   is_training ? Y(SAVED_MEAN) : X(MEAN),
                   is_training ? Y(SAVED_VARIANCE) : X(VARIANCE),
                   has_reserve ? Y(RESERVE) : NULL};
  Sym *gradients = emit(g, has_reserve ? "FusedBatchNormGradV3" : "FusedBatchNormGradV2", WITH(SAME_ATTRS),
                        inputs, 5 + has_reserve);
  for (int i = IMAGES; i <= OFFSET; i++) DX(i) = nth(gradients, i);
  (is_training ? statistics_rule : estimates_rule)(g);
}

// With r = 1 / sqrt(variance + epsilon) and z = (x - mean) r, the op gives the sums of dy z and of dy, and
// scale r (dy - (sum(dy) + z sum(dy z)) / count). Outside training the last term is left out.
static void batch_norm_gradient_rule(Grad *g) {
  Sym *dy = in_floats(g, X(0)), *incoming = in_floats(g, DY(0)), *scale = X(2),
      *r = inverse_deviation(g, X(4), "epsilon");
  Sym *z = MUL(SUB(in_floats(g, X(1)), by_channel(g, X(3))), by_channel(g, r)), *factor = MUL(scale, r);
  Sym *weight = DIV(scalar(g, DT_FLOAT, attr_bool(g->attrs, "is_training")), pixel_count(g, scale));
  Sym *mean = MUL(channel_sums(g, incoming), weight),
      *moment = MUL(channel_sums(g, MUL(incoming, z)), weight);
  Sym *for_products = by_channel(g, SUB(DY(1), MUL(factor, moment))),
      *for_sums = by_channel(g, SUB(DY(2), MUL(factor, mean)));
  Sym *scaled = MUL(incoming, by_channel(g, factor));
  DX(0) = cast(g, ADD(ADD(scaled, MUL(z, for_products)), for_sums), X(0)->dtype);
  if (!WANTS(1) && !WANTS(2) && !WANTS(3) && !WANTS(4)) return;
  Sym *for_z = SUB(MUL(dy, for_products), MUL(scaled, by_channel(g, MUL(Y(1), weight))));
  Sym *for_factor = SUB(channel_sums(g, MUL(incoming, dy)), ADD(MUL(mean, Y(2)), MUL(moment, Y(1))));
  DX(1) = cast(g, MUL(for_z, by_channel(g, r)), X(1)->dtype);
  DX(2) = MUL(for_factor, r);
  DX(3) = MUL(channel_sums(g, for_z), NEG(r));
  DX(4) = MUL(ADD(MUL(for_factor, factor), channel_sums(g, MUL(for_z, z))), scaled_by(g, SQUARE(r), -0.5));
}

// The inputs are the images, the mean, the variance, the offset and the scale.
static void global_norm_rule(Grad *g) {
  bool scales = attr_bool(g->attrs, "scale_after_normalization");
  Sym *r = inverse_deviation(g, X(2), "variance_epsilon"), *factor = scales ? MUL(r, X(4)) : r;
  Sym *sums = channel_sums(g, DY(0)), *moments = channel_sums(g, MUL(DY(0), SUB(X(0), X(1))));
  DX(0) = MUL(DY(0), factor);
  DX(1) = MUL(sums, NEG(factor));
  DX(2) = MUL(moments, scaled_by(g, MUL(factor, SQUARE(r)), -0.5));
  DX(3) = sums;
  DX(4) = scales ? MUL(moments, r) : zeros_like(g, X(4));
}

static void response_norm_rule(Grad *g) { DX(0) = OP_WITH("LRNGrad", WITH(SAME_ATTRS), DY(0), X(0), Y(0)); }

// The sums over each window of channels are a product with a band of ones.
static void response_norm_gradient_rule(Grad *g) {
  lacks_gradient(g, 1);
  lacks_gradient(g, 2);
  double alpha = attr_float(g->attrs, "alpha"), beta = attr_float(g->attrs, "beta");
  Sym *depth = dim_of(g, X(1), -1),
      *radius = OP("Minimum", INT((double)MIN(attr_int(g->attrs, "depth_radius"), INT32_MAX)), depth);
  Sym *band = OP("MatrixBandPart", OP("Fill", PACK(depth, depth), NUMBER(1)), radius, radius);
  Sym *norm = ADD(scaled_by(g, matrix_product(g, SQUARE(X(1)), false, band, false), alpha),
                  NUMBER(attr_float(g->attrs, "bias")));
  Sym *pulls = MUL(matrix_product(g, MUL(DY(0), X(1)), false, band, false),
                   scaled_by(g, DIV(X(2), norm), 2 * alpha * beta));
  DX(0) = SUB(MUL(DY(0), OP("Pow", norm, NUMBER(-beta))), pulls);
}

static Sym *row_sums(Grad *g, Sym *x) { return OP_WITH("Sum", KEEPING_DIMS, x, INT(-1)); }
static Sym *through_softmax(Grad *g, Sym *dy, Sym *softmax) {
  return MUL(SUB(dy, row_sums(g, MUL(dy, softmax))), softmax);
}

static void softmax_rule(Grad *g) { DX(0) = through_softmax(g, DY(0), Y(0)); }
static void log_softmax_rule(Grad *g) { DX(0) = SUB(DY(0), MUL(row_sums(g, DY(0)), OP("Exp", Y(0)))); }

// Output 1 is the softmax less the labels. The variant tells whether the labels are a distribution.
static void cross_entropy_rule(Grad *g) {
  Sym *dy = EXPAND(DY(0), -1);
  BROADCAST_DX(0, plus(g, MUL(dy, Y(1)), HAS_DY(1) ? through_softmax(g, DY(1), OP("Softmax", X(0))) : NULL));
  if (VARIANT) BROADCAST_DX(1, NEG(plus(g, MUL(dy, OP("LogSoftmax", X(0))), g->dys[1])));
}

static void ctc_loss_rule(Grad *g) {
  const char *reason = "The CTC loss has no second derivative";
  DX(0) = MUL(EXPAND(DY(0), -1), OP_WITH("PreventGradient", WITH(TEXT_ATTR("message", reason)), Y(1)));
}

// Gradients come in for the cells and the hidden states. The gates are outputs only for the gradient's sake.
static void block_lstm_rule(Grad *g) {
  enum { INPUTS = 9, OUTPUTS = 7, CELL = 1, HIDDEN = 6 };
  Sym *inputs[INPUTS + OUTPUTS + 2] = {[INPUTS + OUTPUTS] = DY(CELL), DY(HIDDEN)};
  for (int i = 0; i < INPUTS + OUTPUTS; i++) inputs[i] = i < INPUTS ? X(i) : Y(i - INPUTS);
  Sym *gradients =
      emit(g, VARIANT ? "BlockLSTMGradV2" : "BlockLSTMGrad", WITH(SAME_ATTRS), inputs, COUNT_OF(inputs));
  for (int i = 1; i < INPUTS; i++) DX(i) = nth(gradients, i - 1);
}

enum {
  NORM_KEEPS = KEEPS_X(IMAGES) | KEEPS_X(SCALE) | KEEPS_X(MEAN) | KEEPS_X(VARIANCE) | KEEPS_Y(SAVED_MEAN) |
      KEEPS_Y(SAVED_VARIANCE) | KEEPS_Y(RESERVE),
  NORM_GRADIENT_KEEPS = KEEPS_INPUTS | KEEPS_Y(1) | KEEPS_Y(2),
};

RULE_FAMILY(layer_rules,  //
            {"BiasAdd", bias_rule}, {"BiasAddV1", bias_rule}, {"BiasAddGrad", bias_gradient_rule},
            {"FusedBatchNorm", batch_norm_rule, NORM_KEEPS},
            {"FusedBatchNormV2", batch_norm_rule, NORM_KEEPS},
            {"FusedBatchNormV3", batch_norm_rule, NORM_KEEPS},
            {"FusedBatchNormGrad", batch_norm_gradient_rule, NORM_GRADIENT_KEEPS},
            {"FusedBatchNormGradV2", batch_norm_gradient_rule, NORM_GRADIENT_KEEPS},
            {"FusedBatchNormGradV3", batch_norm_gradient_rule, NORM_GRADIENT_KEEPS},
            {"BatchNormWithGlobalNormalization", global_norm_rule, KEEPS_INPUTS},
            {"LRN", response_norm_rule, KEEPS_X(0) | KEEPS_Y(0)},
            {"LRNGrad", response_norm_gradient_rule, KEEPS_X(1) | KEEPS_X(2)},
            {"Softmax", softmax_rule, KEEPS_Y(0)}, {"LogSoftmax", log_softmax_rule, KEEPS_Y(0)},
            {"SoftmaxCrossEntropyWithLogits", cross_entropy_rule, KEEPS_X(0) | KEEPS_Y(1), true},
            {"SparseSoftmaxCrossEntropyWithLogits", cross_entropy_rule, KEEPS_X(0) | KEEPS_Y(1)},
            {"CTCLoss", ctc_loss_rule, KEEPS_Y(1)},
            {"BlockLSTM", block_lstm_rule, KEEPS_INPUTS | KEEPS_OUTPUTS},
            {"BlockLSTMV2", block_lstm_rule, KEEPS_INPUTS | KEEPS_OUTPUTS, true});
