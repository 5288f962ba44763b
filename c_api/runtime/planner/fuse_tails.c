// Folding a scale, a bias, a residual and an activation into the op before them: see core/op/fused.h.
#include <math.h>

#include "runtime/planner/rewrite.h"

enum { FEWEST_TAIL_CHANNELS = 8 };  // Below this, separate passes over whole tensors are quicker.

// Multiplying out (x + shift) * scale adds an error of half an ulp of shift * scale, even where x cancels it.
enum { LARGEST_FOLDED_SHIFT = 64 };

// What is done to a result, in this order. Absent parts are NULL.
typedef struct Stages {
  Value *parts[TAIL_INPUTS];
  FusedActivation activation;
  float alpha;
} Stages;

// An op that can take a tail, with the one that it has so far.
typedef struct Base {
  const char *op;
  const Attrs *attrs;
  Value *const *inputs;
  int num_inputs;
  Stages stages;
} Base;

static Stages stages_of_fused(const Fuser *fuser, const Step *step) {
  Stages stages = {.activation = (FusedActivation)attr_int(step->attrs, "activation"),
                   .alpha = attr_float(step->attrs, "alpha")};
  for (int part = 0; part < TAIL_INPUTS; part++) {
    Value *input = step->inputs[step->num_inputs - TAIL_INPUTS + part];
    stages.parts[part] = input == fuser->unused ? NULL : input;
  }
  return stages;
}

static bool is_channel_constant(const Value *value, const Shape *shape, int64_t channels) {
  float scalar;
  if (scalar_of_value(value, &scalar)) return tensor_rank(&value->tensor) <= shape->rank;
  return is_constant(value) && is_per_channel(value, shape, channels);
}

typedef float (*ChannelMap)(float value);
static float same(float value) { return value; }
static float negated(float value) { return -value; }
static float inverted(float value) { return 1 / value; }

// Leaves `mapped` NULL if an element is not finite, which would not survive being multiplied out.
static Status *map_channels(Fuser *fuser, const Value *value, ChannelMap map, int64_t channels,
                            Value **mapped) {
  float *data;
  TRY(new_channels(fuser, channels, mapped, &data));
  for (int64_t c = 0; c < channels; c++) {
    data[c] = map(channel_at(value, c));
    if (!isfinite(data[c])) *mapped = NULL;
  }
  return OK;
}

static Status *batch_norm_stages(Fuser *fuser, const Step *step, int64_t channels, Stages *stages) {
  const Shape *shape = &step->inputs[0]->tensor.shape;
  if (attr_bool(step->attrs, "is_training") || !attr_is(step->attrs, "data_format", "NHWC") ||
      shape->rank != 4)
    return OK;
  for (int i = 1; i < step->num_inputs; i++)
    if (!is_constant(step->inputs[i]) || !is_per_channel(step->inputs[i], shape, channels)) return OK;
  float *scale, *bias, epsilon = attr_float(step->attrs, "epsilon");
  TRY(new_channels(fuser, channels, &stages->parts[TAIL_SCALE], &scale));
  TRY(new_channels(fuser, channels, &stages->parts[TAIL_BIAS], &bias));
  for (int64_t c = 0; c < channels; c++) {
    scale[c] = channel_at(step->inputs[1], c) / sqrtf(channel_at(step->inputs[4], c) + epsilon);
    bias[c] = channel_at(step->inputs[2], c) - channel_at(step->inputs[3], c) * scale[c];
    if (!(fabsf(channel_at(step->inputs[3], c) * scale[c]) <= LARGEST_FOLDED_SHIFT)) *stages = (Stages){0};
  }
  return OK;
}

static Status *arithmetic_stages(Fuser *fuser, const Step *step, int operand, int64_t channels,
                                 Stages *stages) {
  Value *other = step->inputs[!operand], **parts = stages->parts;
  const Shape *shape = &step->inputs[operand]->tensor.shape;
  bool adds = step_is(step, "Add");
  if (is_channel_constant(other, shape, channels)) {
    if (adds) return map_channels(fuser, other, same, channels, &parts[TAIL_BIAS]);
    if (step_is(step, "Mul")) return map_channels(fuser, other, same, channels, &parts[TAIL_SCALE]);
    if (operand) return OK;
    if (step_is(step, "Sub")) return map_channels(fuser, other, negated, channels, &parts[TAIL_BIAS]);
    return map_channels(fuser, other, inverted, channels, &parts[TAIL_SCALE]);
  }
  if (adds && shape_is_known(shape) && shape_equal(shape, &other->tensor.shape))
    parts[TAIL_RESIDUAL] = other;
  else if (adds && is_per_channel(other, shape, channels))
    parts[TAIL_BIAS] = other;
  return OK;
}

static bool is_arithmetic(const Step *step) {
  return step_is(step, "Add") || step_is(step, "Mul") || step_is(step, "Sub") || step_is(step, "RealDiv");
}

// What the step does to one of its inputs, whose rows are `channels` long. All absent if it is no tail.
static Status *stages_of(Fuser *fuser, const Step *step, int operand, int64_t channels, Stages *stages) {
  static const struct {
    const char *op;
    FusedActivation activation;
  } activations[] = {{"Relu", FUSED_RELU},
                     {"Relu6", FUSED_RELU6},
                     {"LeakyRelu", FUSED_LEAKY_RELU},
                     {"Sigmoid", FUSED_SIGMOID},
                     {"Tanh", FUSED_TANH}};
  *stages = (Stages){.alpha = attr_float(step->attrs, "alpha")};
  if (is_arithmetic(step)) return arithmetic_stages(fuser, step, operand, channels, stages);
  if (is_plain_batch_norm(step)) return batch_norm_stages(fuser, step, channels, stages);
  for (size_t i = 0; i < COUNT_OF(activations); i++)
    if (step_is(step, activations[i].op)) stages->activation = activations[i].activation;
  if (!step_is(step, "_TFCTail")) return OK;
  Stages own = stages_of_fused(fuser, step);
  bool is_per_row = own.parts[TAIL_SCALE] || own.parts[TAIL_BIAS] || own.parts[TAIL_SLOPES];
  if (!is_per_row || tensor_dim(&step->inputs[0]->tensor, -1) == channels) *stages = own;
  return OK;
}

static bool is_empty(const Stages *stages) {
  return !stages->activation && !stages->parts[TAIL_SCALE] && !stages->parts[TAIL_BIAS] &&
         !stages->parts[TAIL_RESIDUAL];
}

static bool is_matrix_product(const Step *step) {
  if (step_is(step, "MatMul")) return !attr_bool(step->attrs, "transpose_a");
  return (step_is(step, "BatchMatMulV2") || step_is(step, "BatchMatMul")) &&
         !attr_bool(step->attrs, "adj_x") && !attr_bool(step->attrs, "adj_y") &&
         tensor_rank(&step->inputs[0]->tensor) >= 2 && tensor_rank(&step->inputs[1]->tensor) == 2;
}

// Leaves `op` NULL if the step can take no tail.
static Status *base_of(Fuser *fuser, const Step *step, int64_t channels, Base *base) {
  static const char *const convolutions[] = {"_TFCConv2D", "_TFCDepthwiseConv2dNative",
                                             "_TFCConv2DBackpropInput"};
  const size_t prefix = strlen("_TFC");
  *base = (Base){NULL, step->attrs, step->inputs, step->num_inputs};
  if (step_is(step, "_TFCLayerNorm")) {
    *base = (Base){step->op->name, step->attrs, step->inputs, 1, {{step->inputs[1], step->inputs[2]}}};
  } else if (str_starts_with(str_of(step->op->name), "_TFC") && !step_is(step, "_TFCAttention")) {
    *base = (Base){step->op->name, step->attrs, step->inputs, step->num_inputs - TAIL_INPUTS,
                   stages_of_fused(fuser, step)};
  } else if (is_matrix_product(step)) {
    base->op = "_TFCMatMul";
  }
  for (size_t i = 0; i < COUNT_OF(convolutions); i++)
    if (step_is(step, convolutions[i] + prefix) && attr_is(step->attrs, "data_format", "NHWC"))
      base->op = convolutions[i];
  if (base->op || !step->num_inputs || channels < FEWEST_TAIL_CHANNELS) return OK;
  int operand = is_arithmetic(step) && is_constant(step->inputs[0]);
  *base = (Base){NULL, NULL, &step->inputs[operand], 1};
  TRY(stages_of(fuser, step, operand, channels, &base->stages));
  if (!is_empty(&base->stages)) base->op = "_TFCTail";
  return OK;
}

static bool can_follow(const Base *base, const Stages *next, int64_t channels) {
  Value *const *first = base->stages.parts, *const *then = next->parts;
  if (base->stages.activation || (first[TAIL_RESIDUAL] && (then[TAIL_SCALE] || then[TAIL_RESIDUAL])))
    return false;
  if (first[TAIL_RESIDUAL] && then[TAIL_BIAS]) return false;  // The two would be added in the other order.
  if (text_equal(base->op, "_TFCLayerNorm") && (next->activation || then[TAIL_RESIDUAL])) return false;
  if (!first[TAIL_BIAS] || (!then[TAIL_SCALE] && !then[TAIL_BIAS])) return true;
  // Multiplying out (x - mean) * scale would lose the digits of data that lies far from zero.
  bool can = !text_equal(base->op, "_TFCTail") && is_constant(first[TAIL_BIAS]) &&
             (!then[TAIL_BIAS] || is_constant(then[TAIL_BIAS]));
  for (int64_t c = 0; can && c < channels; c++) {
    float scale = then[TAIL_SCALE] ? channel_at(then[TAIL_SCALE], c) : 1;
    float shift = fabsf(channel_at(first[TAIL_BIAS], c) * scale);
    float bias = then[TAIL_BIAS] ? fabsf(channel_at(then[TAIL_BIAS], c)) : 0;
    can = shift <= LARGEST_FOLDED_SHIFT && (bias == 0 || bias >= shift * 0x1p-18f);
  }
  return can;
}

// value = value * scale + bias, where either may be NULL, and so may the value.
static Status *update_part(Fuser *fuser, Value **value, const Value *scale, Value *bias, int64_t channels) {
  const Value *before = *value;
  if (!before) *value = bias;
  if (!before || (!scale && !bias)) return OK;
  float *data;
  TRY(new_channels(fuser, channels, value, &data));
  for (int64_t c = 0; c < channels; c++)
    data[c] = channel_at(before, c) * (scale ? channel_at(scale, c) : 1) + (bias ? channel_at(bias, c) : 0);
  return OK;
}

static Status *draft_with_tail(Fuser *fuser, const Base *base, const Stages *next, int64_t channels,
                               Draft *draft) {
  Stages all = base->stages;
  Value *scale = next->parts[TAIL_SCALE];
  TRY(update_part(fuser, &all.parts[TAIL_SCALE], scale, all.parts[TAIL_SCALE] ? NULL : scale, channels));
  TRY(update_part(fuser, &all.parts[TAIL_BIAS], scale, next->parts[TAIL_BIAS], channels));
  for (int part = TAIL_RESIDUAL; part < TAIL_INPUTS; part++)
    if (next->parts[part]) all.parts[part] = next->parts[part];
  TRY(draft_new(fuser, base->op, base->attrs, base->inputs, base->num_inputs, draft));
  int count = text_equal(base->op, "_TFCLayerNorm") ? TAIL_RESIDUAL : TAIL_INPUTS;
  for (int part = 0; part < count; part++)
    draft->inputs[draft->num_inputs++] = all.parts[part] ? all.parts[part] : fuser->unused;
  if (!next->activation) return OK;
  TRY(attrs_set_int(draft->attrs, "activation", next->activation));
  return attrs_set_float(draft->attrs, "alpha", next->alpha);
}

// Leaves the draft's op NULL if the current step cannot join what gives it this operand.
static Status *draft_joined(Fuser *fuser, int operand, Draft *draft, bool *is_viewed) {
  Value *result = before_views(fuser, fuser->step->inputs[operand]);
  const Step *source = result->readers == 1 ? source_of(fuser, result) : NULL;
  int64_t channels = tensor_dim(&result->tensor, -1);
  draft->op = NULL;
  *is_viewed = result != fuser->step->inputs[operand];
  if (!source || channels <= 0 || (*is_viewed && !shape_is_known(&fuser->step->outputs[0]->tensor.shape)))
    return OK;
  Base base;
  Stages next;
  TRY(stages_of(fuser, fuser->step, operand, channels, &next));
  if (is_empty(&next)) return OK;
  TRY(base_of(fuser, source, channels, &base));
  return base.op && can_follow(&base, &next, channels) ? draft_with_tail(fuser, &base, &next, channels, draft)
                                                       : OK;
}

Status *fuse_tail(Fuser *fuser) {
  const Step *step = fuser->step;
  Draft draft = {0}, other = {0};
  bool is_viewed = false, other_is_viewed = false;
  if (step->num_inputs) TRY(draft_joined(fuser, 0, &draft, &is_viewed));
  // A product gains more from the tail than a plain pass does.
  if (is_arithmetic(step) && (!draft.op || text_equal(draft.op, "_TFCTail")))
    TRY(draft_joined(fuser, 1, &other, &other_is_viewed));
  if (other.op) draft = other, is_viewed = other_is_viewed;
  if (!draft.op) return OK;
  if (!is_viewed) return rewrite(fuser, &draft);
  Value *result;
  TRY(insert(fuser, &draft, &result));
  return rewrite_as_view(fuser, result);
}
