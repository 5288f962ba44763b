// Recognising the activations that frameworks spell out in small ops.
#include <math.h>

#include "runtime/planner/rewrite.h"

static const double GELU_TANH_SCALE = 0.7978845608028654, GELU_TANH_CUBIC = 0.044715;

static bool is_multiple(const Fuser *fuser, Value *value, double coefficient, const Value *of) {
  Product product = product_of(fuser, value);
  return product.count == 1 && product.factors[0] == of && is_near(product.coefficient, coefficient);
}

// If the step adds this number to something, gives that.
static Value *added_to(const Step *step, double number) {
  float scalar;
  for (int i = 0; step_is(step, "Add") && i < 2; i++)
    if (scalar_of_value(step->inputs[i], &scalar) && is_near(scalar, number)) return step->inputs[!i];
  return NULL;
}

// Matches coefficient * (1 + op(argument)), however the numbers are spread, for a coefficient of one half.
static Value *half_of_one_plus(const Fuser *fuser, const Step *sum, double coefficient, const char *op) {
  Value *term = added_to(sum, 0.5 / coefficient);
  if (!term) return NULL;
  Product product = product_of(fuser, term);
  const Step *function = take_factor(fuser, &product, op);
  return function && !product.count && is_near(product.coefficient * coefficient, 0.5) ? function->inputs[0]
                                                                                       : NULL;
}

static bool is_cubic_term(const Fuser *fuser, Value *value, const Value *x) {
  Product product = product_of(fuser, value);
  if (!is_near(product.coefficient, GELU_TANH_CUBIC)) return false;
  float exponent;
  const Step *power = take_factor(fuser, &product, "Pow");
  if (power)
    return !product.count && power->inputs[0] == x && scalar_of_value(power->inputs[1], &exponent) &&
           exponent == 3;
  return product.count == 3 && product.factors[0] == x && product.factors[1] == x && product.factors[2] == x;
}

static bool is_gelu_tanh_argument(const Fuser *fuser, Value *argument, const Value *x) {
  Product product = product_of(fuser, argument);
  const Step *sum = take_factor(fuser, &product, "Add");
  if (!sum || product.count || !is_near(product.coefficient, GELU_TANH_SCALE)) return false;
  return is_cubic_term(fuser, sum->inputs[sum->inputs[0] == x], x) &&
         (sum->inputs[0] == x || sum->inputs[1] == x);
}

// What coefficient * x * gate is.
static FusedActivation gated_activation(const Fuser *fuser, double coefficient, const Value *x,
                                        const Step *gate) {
  if (step_is(gate, "Sigmoid"))
    return gate->inputs[0] == x && is_near(coefficient, 1) ? FUSED_SWISH : FUSED_NONE;
  if (step_is(gate, "Erfc"))
    return is_near(coefficient, 0.5) && is_multiple(fuser, gate->inputs[0], -M_SQRT1_2, x) ? FUSED_GELU
                                                                                           : FUSED_NONE;
  if (step_is(gate, "Relu6"))
    return is_near(coefficient, 1.0 / 6) && added_to(source_of(fuser, gate->inputs[0]), 3) == x
               ? FUSED_HARD_SWISH
               : FUSED_NONE;
  Value *argument = half_of_one_plus(fuser, gate, coefficient, "Erf");
  if (argument) return is_multiple(fuser, argument, M_SQRT1_2, x) ? FUSED_GELU : FUSED_NONE;
  argument = half_of_one_plus(fuser, gate, coefficient, "Tanh");
  return argument && is_gelu_tanh_argument(fuser, argument, x) ? FUSED_GELU_TANH : FUSED_NONE;
}

static Status *rewrite_as_activation(Fuser *fuser, Value *x, FusedActivation activation, Value *slopes) {
  const Shape *shape = &x->tensor.shape;
  // A constant of one element may have raised the rank.
  if (shape->rank < 1 || shape->rank != fuser->step->outputs[0]->tensor.shape.rank) return OK;
  Draft draft;
  TRY(draft_new(fuser, "_TFCTail", NULL, (Value *[]){x, fuser->unused, fuser->unused, fuser->unused, slopes},
                1 + TAIL_INPUTS, &draft));
  TRY(attrs_set_int(draft.attrs, "activation", activation));
  return rewrite(fuser, &draft);
}

static Status *fuse_gate(Fuser *fuser) {
  Product product = product_made_by(fuser, fuser->step);
  for (int i = 0; product.count == 2 && i < 2; i++) {
    Value *x = product.factors[i];
    FusedActivation activation =
        gated_activation(fuser, product.coefficient, x, source_of(fuser, product.factors[!i]));
    if (activation) return rewrite_as_activation(fuser, x, activation, fuser->unused);
  }
  return OK;
}

// The multiple of min(x, 0) that the step gives, or 0.
static double negative_part(const Fuser *fuser, const Step *step, const Value *x) {
  float zero;
  if (step_is(step, "Relu")) return is_multiple(fuser, step->inputs[0], -1, x) ? -1 : 0;
  if (step_is(step, "Minimum"))
    return step->inputs[0] == x && scalar_of_value(step->inputs[1], &zero) && zero == 0;
  const Step *magnitude =
      step_is(step, "Sub") && step->inputs[0] == x ? made_by(fuser, step->inputs[1], "Abs") : NULL;
  return magnitude && magnitude->inputs[0] == x ? 2 : 0;
}

static Status *rewrite_as_prelu(Fuser *fuser, Value *x, const Value *given, double coefficient) {
  Value *slopes;
  float *data;
  int64_t channels = tensor_count(&given->tensor);
  TRY(new_channels(fuser, channels, &slopes, &data));
  for (int64_t c = 0; c < channels; c++) data[c] = (float)(channel_at(given, c) * coefficient);
  return rewrite_as_activation(fuser, x, FUSED_PRELU, slopes);
}

// relu(x) + slopes * min(x, 0)
static Status *fuse_prelu(Fuser *fuser) {
  const Step *step = fuser->step;
  for (int i = 0; i < 2; i++) {
    const Step *positive = made_only_by(fuser, step->inputs[i], "Relu");
    if (!positive) continue;
    Value *x = positive->inputs[0];
    Product product = product_of(fuser, step->inputs[!i]);
    const Value *given = take_channels(&product, &x->tensor.shape);
    double multiple =
        given && product.count == 1 ? negative_part(fuser, source_of(fuser, product.factors[0]), x) : 0;
    if (multiple != 0) return rewrite_as_prelu(fuser, x, given, product.coefficient * multiple);
  }
  return OK;
}

// x > 0 ? x : slopes * x
static Status *fuse_selection(Fuser *fuser) {
  const Step *step = fuser->step, *test = source_of(fuser, step->inputs[0]);
  bool is_above = step_is(test, "Greater") || step_is(test, "GreaterEqual");
  float zero;
  if (!(is_above || step_is(test, "Less")) || !scalar_of_value(test->inputs[1], &zero) || zero != 0)
    return OK;
  Value *x = test->inputs[0];
  Product product = product_of(fuser, step->inputs[1 + is_above]);
  const Value *given = take_channels(&product, &x->tensor.shape);
  if (step->inputs[2 - is_above] != x || !given || product.count != 1 || product.factors[0] != x) return OK;
  return rewrite_as_prelu(fuser, x, given, product.coefficient);
}

Status *fuse_activation(Fuser *fuser) {
  if (step_is(fuser->step, "Select") || step_is(fuser->step, "SelectV2")) return fuse_selection(fuser);
  return step_is(fuser->step, "Add") ? fuse_prelu(fuser) : fuse_gate(fuser);
}
