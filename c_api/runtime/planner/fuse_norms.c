// Recognising layer normalisation over the last axis. A scale or an offset that follows joins it as a tail.
#include "runtime/planner/rewrite.h"

typedef struct Norm {
  Value *x, *mean;
  const Value *gamma, *beta;  // Either may be NULL.
  float epsilon;
} Norm;

// What it is the mean of, over the last axis, which it keeps. Or NULL.
static Value *averaged(const Fuser *fuser, const Value *value) {
  const Step *mean = made_by(fuser, value, "Mean");
  if (!mean || !attr_bool(mean->attrs, "keep_dims")) return NULL;
  const Tensor *axes = &mean->inputs[1]->tensor;
  int rank = tensor_rank(&mean->inputs[0]->tensor);
  if (rank < 1 || !axes->data || tensor_count(axes) != 1) return NULL;
  return tensor_int(axes, 0) == -1 || tensor_int(axes, 0) == rank - 1 ? mean->inputs[0] : NULL;
}

static bool takes_x_and_mean(const Step *step, const Norm *norm) {
  return step && step->inputs[0] == norm->x && step->inputs[1] == norm->mean;
}

// Matches mean((x - mean(x))^2) + epsilon.
static bool match_variance(const Fuser *fuser, const Value *value, Norm *norm) {
  const Step *sum = made_by(fuser, value, "Add");
  const Value *squares =
      sum && scalar_of_value(sum->inputs[1], &norm->epsilon) ? averaged(fuser, sum->inputs[0]) : NULL;
  if (!squares) return false;
  const Step *difference = made_by(fuser, squares, "SquaredDifference"),
             *square = made_by(fuser, squares, "Square");
  if (square) difference = made_by(fuser, square->inputs[0], "Sub");
  if (!difference) return false;
  norm->x = difference->inputs[0];
  norm->mean = difference->inputs[1];
  return averaged(fuser, norm->mean) == norm->x;
}

// Takes gamma / deviation out of the product.
static bool match_inverse(const Fuser *fuser, Product *product, Norm *norm) {
  const Step *root = take_factor(fuser, product, "Rsqrt");
  if (!root || !match_variance(fuser, root->inputs[0], norm)) return false;
  norm->gamma = take_channels(product, &norm->x->tensor.shape);
  return product->coefficient == 1;
}

// (x - mean) * gamma / deviation
static bool match_centred(const Fuser *fuser, const Step *step, Norm *norm) {
  if (step_is(step, "RealDiv")) {
    const Step *root = made_by(fuser, step->inputs[1], "Sqrt");
    return root && match_variance(fuser, root->inputs[0], norm) &&
           takes_x_and_mean(made_by(fuser, step->inputs[0], "Sub"), norm);
  }
  Product product = product_made_by(fuser, step);
  return match_inverse(fuser, &product, norm) &&
         takes_x_and_mean(take_factor(fuser, &product, "Sub"), norm) && !product.count;
}

static bool is_product_of(const Product *product, const Value *a, const Value *b) {
  Value *const *factors = product->factors;
  return product->count == 2 &&
         ((factors[0] == a && factors[1] == b) || (factors[0] == b && factors[1] == a));
}

// beta - mean * inverse, in any of its spellings.
static bool match_shift(const Fuser *fuser, Value *shift, const Value *inverse, Norm *norm) {
  const Step *sum = source_of(fuser, shift);
  double sign = step_is(sum, "Sub") ? 1 : -1;
  if (step_is(sum, "Sub") || step_is(sum, "Add")) {
    int at = step_is(sum, "Add") && is_constant(sum->inputs[1]);
    const Shape *shape = &norm->x->tensor.shape;
    norm->beta = sum->inputs[at];
    shift = sum->inputs[!at];
    if (!is_constant(norm->beta) || !is_per_channel(norm->beta, shape, shape_dim(shape, -1))) return false;
  }
  Product product = product_of(fuser, shift);
  return product.coefficient == sign && is_product_of(&product, norm->mean, inverse);
}

// x * inverse + (beta - mean * inverse), where inverse is gamma / deviation.
static bool match_shifted(const Fuser *fuser, const Step *step, Norm *norm) {
  const Step *scaled = made_by(fuser, step->inputs[0], "Mul");
  if (!scaled) return false;
  Value *inverse = scaled->inputs[1];
  const Step *source = source_of(fuser, inverse);
  Product product = step_is(source, "Mul") ? product_made_by(fuser, source) : (Product){1, {inverse}, 1};
  return match_inverse(fuser, &product, norm) && !product.count && scaled->inputs[0] == norm->x &&
         match_shift(fuser, step->inputs[1], inverse, norm);
}

static Status *channels_or(Fuser *fuser, const Value *given, float otherwise, int64_t channels,
                           Value **value) {
  float *data;
  TRY(new_channels(fuser, channels, value, &data));
  for (int64_t c = 0; c < channels; c++) data[c] = given ? channel_at(given, c) : otherwise;
  return OK;
}

static Status *draft_layer_norm(Fuser *fuser, const Norm *norm, Draft *draft) {
  int64_t channels = tensor_dim(&norm->x->tensor, -1);
  Value *inputs[3] = {norm->x};
  TRY(channels_or(fuser, norm->gamma, 1, channels, &inputs[1]));
  TRY(channels_or(fuser, norm->beta, 0, channels, &inputs[2]));
  TRY(draft_new(fuser, "_TFCLayerNorm", NULL, inputs, 3, draft));
  return attrs_set_float(draft->attrs, "epsilon", norm->epsilon);
}

static bool is_filled_with(const Value *value, float wanted) {
  if (!is_constant(value) || value->tensor.dtype != DT_FLOAT) return false;
  for (int64_t i = 0, count = tensor_count(&value->tensor); i < count; i++)
    if (channel_at(value, i) != wanted) return false;
  return true;
}

// Keras 2 makes each row a channel of one image, and has a batch norm work out their statistics.
static Status *fuse_norm_of_planes(Fuser *fuser) {
  const Step *step = fuser->step;
  const Shape *shape = &step->inputs[0]->tensor.shape;
  if (!attr_bool(step->attrs, "is_training") || !attr_is(step->attrs, "data_format", "NCHW") ||
      step->rule != RULE_SETTLED || shape->rank != 4 || shape->dims[0] != 1 || shape_count(shape) <= 0 ||
      !is_filled_with(step->inputs[1], 1) || !is_filled_with(step->inputs[2], 0))
    return OK;
  Norm norm = {.epsilon = attr_float(step->attrs, "epsilon")};
  Value *result;
  Draft draft;
  TRY(insert_reshape(fuser, step->inputs[0], &SHAPE(shape->dims[1], shape_product(shape, 2, 4)), &norm.x));
  TRY(draft_layer_norm(fuser, &norm, &draft));
  TRY(insert(fuser, &draft, &result));
  return rewrite_as_view(fuser, result);
}

Status *fuse_layer_norm(Fuser *fuser) {
  const Step *step = fuser->step;
  if (is_plain_batch_norm(step)) return fuse_norm_of_planes(fuser);
  Norm norm = {0};
  if (!(step_is(step, "Add") ? match_shifted : match_centred)(fuser, step, &norm)) return OK;
  int64_t channels = tensor_dim(&norm.x->tensor, -1);
  if (channels <= 0 || tensor_rank(&norm.x->tensor) != tensor_rank(&step->outputs[0]->tensor)) return OK;
  Draft draft;
  TRY(draft_layer_norm(fuser, &norm, &draft));
  return rewrite(fuser, &draft);
}
