// One step of each optimiser, on variables of either generation.
#include <tgmath.h>

#include "core/device/variable.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/loops.h"

enum { MAX_SLOTS = 4, MAX_SETTINGS = 6 };

typedef struct Step {
  void *slots[MAX_SLOTS];  // The weights, and then what the optimiser remembers of each.
  const void *gradient;
  Complex128 settings[MAX_SETTINGS];  // The scalar inputs, in order.
  bool option;
} Step;

typedef struct Optimizer {
  RangeFunction loops[DTYPE_COUNT];
  int slots, gradient_input;
  const char *option;  // The name of its boolean attr.

} Optimizer;

#define SETTING(index) ((T)step.settings[index])
#define SLOT(index) ((T *)step.slots[index])[i]
// `update` sees one element's gradient as `g`.
#define STEP_LOOP(DTYPE, Type, name, update)                                          \
  static void name##_##DTYPE(void *context, int64_t begin, int64_t end, int worker) { \
    typedef Type T;                                                                   \
    const Step step = *(const Step *)context;                                         \
    INDEPENDENT_LOOP for (int64_t i = begin; i < end; i++) {                          \
      T g = ((const T *)step.gradient)[i];                                            \
      update                                                                          \
    }                                                                                 \
  }
#define OPTIMIZER(name, EACH, update, ...) \
  EACH(STEP_LOOP, name, update) static const Optimizer name = {{EACH(LOOP_ENTRY, name)}, __VA_ARGS__}

#define DESCENT SLOT(0) -= g * SETTING(0);
OPTIMIZER(descent, EACH_INEXACT, DESCENT, 1, 2, "");

#define MOMENTUM                                   \
  T rate = SETTING(0);                             \
  T velocity = SLOT(1) = SLOT(1) * SETTING(1) + g; \
  SLOT(0) -= step.option ? g * rate + velocity * SETTING(1) * rate : velocity * rate;
OPTIMIZER(momentum, EACH_INEXACT, MOMENTUM, 2, 3, "use_nesterov");

#define KERAS_MOMENTUM                                          \
  T velocity = SLOT(1) = SLOT(1) * SETTING(1) - g * SETTING(0); \
  SLOT(0) += step.option ? velocity * SETTING(1) - g * SETTING(0) : velocity;
OPTIMIZER(keras_momentum, EACH_INEXACT, KERAS_MOMENTUM, 2, 3, "use_nesterov");

// The first version has no epsilon, which then stays zero.
#define ADAGRAD                                                  \
  T squares = SLOT(1) = step.option ? SLOT(1) + g * g : SLOT(1); \
  SLOT(0) -= g * SETTING(0) / (sqrt(squares) + SETTING(1));
OPTIMIZER(adagrad, EACH_INEXACT, ADAGRAD, 2, -1, "update_slots");

#define RMS_PROP                                               \
  T squares = SLOT(1) += (g * g - SLOT(1)) * (1 - SETTING(1)); \
  SLOT(0) -= SLOT(2) = SLOT(2) * SETTING(2) + g * SETTING(0) / sqrt(squares + SETTING(3));
OPTIMIZER(rms_prop, EACH_INEXACT, RMS_PROP, 3, -1, "");

#define ADAM_MOMENTS                                             \
  T rate = SETTING(2) * sqrt(1 - SETTING(1)) / (1 - SETTING(0)); \
  T mean = SLOT(1) += (g - SLOT(1)) * (1 - SETTING(3));          \
  T squares = SLOT(2) += (g * g - SLOT(2)) * (1 - SETTING(4));
#define ADAM   \
  ADAM_MOMENTS \
  SLOT(0) -=   \
      (step.option ? g * (1 - SETTING(3)) + SETTING(3) * mean : mean) * rate / (sqrt(squares) + SETTING(5));
OPTIMIZER(adam, EACH_INEXACT, ADAM, 3, -1, "use_nesterov");

#define AMSGRAD                                \
  ADAM_MOMENTS                                 \
  T largest = SLOT(3) = MAX(SLOT(3), squares); \
  SLOT(0) -= mean * rate / (sqrt(largest) + SETTING(5));
OPTIMIZER(amsgrad, EACH_FLOAT, AMSGRAD, 4, -1, "");

// The settings are the rate, l1, l2, the shrinkage and the rate's power. With the option, the linear term is
// kept multiplied by the rate.
#define FTRL_POWER(x) (SETTING(4) == (T) - 0.5 ? sqrt(x) : pow(x, -SETTING(4)))
#define FTRL                                                                                           \
  T scale = step.option ? SETTING(0) : 1;                                                              \
  T divisor = step.option ? 1 : SETTING(0);                                                            \
  T before = FTRL_POWER(SLOT(1));                                                                      \
  SLOT(1) += g * g;                                                                                    \
  T after = FTRL_POWER(SLOT(1));                                                                       \
  T linear = SLOT(2) += (g + 2 * SETTING(3) * SLOT(0)) * scale - (after - before) / divisor * SLOT(0); \
  T l1 = SETTING(1) * scale;                                                                           \
  SLOT(0) =                                                                                            \
      fabs(linear) > l1 ? (copysign(l1, linear) - linear) / (after / divisor + 2 * SETTING(2) * scale) : 0;
OPTIMIZER(ftrl, EACH_FLOAT, FTRL, 3, 3, "multiply_linear_by_lr");

// A gradient_input of -1 is the last.
static int gradient_input(const OpContext *ctx) {
  const Optimizer *optimizer = ctx->op->data;
  return optimizer->gradient_input < 0 ? ctx->num_inputs - 1 : optimizer->gradient_input;
}

static Status *check_settings(const OpContext *ctx) {
  for (int i = ((const Optimizer *)ctx->op->data)->slots; i < ctx->num_inputs; i++)
    if (i != gradient_input(ctx)) TRY(require_rank(ctx, i, 0));
  return OK;
}

static Status *shape_step(OpContext *ctx) {
  TRY(check_settings(ctx));
  return ctx->num_outputs ? shape_unchanged(ctx) : OK;
}

// Halves are worked on as float32 copies.
static Status *run_step(OpContext *ctx) {
  const Optimizer *optimizer = ctx->op->data;
  const Tensor *gradient = IN(gradient_input(ctx));
  DType dtype = gradient->dtype, wide = dtype_in(dtype, HALF_TYPES) ? DT_FLOAT : dtype;
  SCOPED(update_end) Update update = {0};
  TRY(update_begin(&update, ctx->inputs, optimizer->slots, dtype));
  TRY(check_settings(ctx));
  Step step = {.gradient = op_converted(ctx, gradient, wide),
               .option = attr_bool(ctx->attrs, optimizer->option)};
  TRY_ALLOC(step.gradient);
  for (int i = optimizer->slots, setting = 0; i < ctx->num_inputs; i++)
    if (i != gradient_input(ctx))
      convert_row(DT_COMPLEX128, &step.settings[setting++], dtype, IN(i)->data, 1);

  for (int i = 0; i < optimizer->slots; i++) {
    REQUIRE(shape_equal(&update.values[i]->shape, &gradient->shape),
            "Variable %d and the gradient do not have the same shape: %s and %s", i,
            SHAPE_TEXT(&update.values[i]->shape), SHAPE_TEXT(&gradient->shape));
    TRY_ALLOC(step.slots[i] = (void *)op_converted(ctx, update.values[i], wide));
  }
  parallel_for(ctx->run->threads, tensor_count(gradient), optimizer->slots, optimizer->loops[wide], &step);
  for (int i = 0; wide != dtype && i < optimizer->slots; i++)
    convert_elements(ctx->run->threads, dtype, update.values[i]->data, wide, step.slots[i],
                     tensor_count(gradient));
  if (ctx->num_outputs) op_share(ctx, 0, IN(0));
  return OK;
}

#define STEP_ROW(name, optimizer, served) \
  {name, shape_step, run_step, served, OP_OWN_OUTPUTS, .data = &(optimizer)}

OP_FAMILY(optimizer_ops,  //
          STEP_ROW("ApplyGradientDescent", descent, INEXACT_TYPES),
          STEP_ROW("ResourceApplyGradientDescent", descent, INEXACT_TYPES),
          STEP_ROW("ApplyMomentum", momentum, INEXACT_TYPES),
          STEP_ROW("ResourceApplyMomentum", momentum, INEXACT_TYPES),
          STEP_ROW("ResourceApplyKerasMomentum", keras_momentum, INEXACT_TYPES),
          STEP_ROW("ApplyAdagrad", adagrad, INEXACT_TYPES),
          STEP_ROW("ResourceApplyAdagrad", adagrad, INEXACT_TYPES),
          STEP_ROW("ApplyAdagradV2", adagrad, INEXACT_TYPES),
          STEP_ROW("ResourceApplyAdagradV2", adagrad, INEXACT_TYPES),
          STEP_ROW("ApplyRMSProp", rms_prop, INEXACT_TYPES),
          STEP_ROW("ResourceApplyRMSProp", rms_prop, INEXACT_TYPES),
          STEP_ROW("ApplyAdam", adam, INEXACT_TYPES), STEP_ROW("ResourceApplyAdam", adam, INEXACT_TYPES),
          STEP_ROW("ResourceApplyAdamWithAmsgrad", amsgrad, FLOAT_TYPES),
          STEP_ROW("ApplyFtrlV2", ftrl, FLOAT_TYPES), STEP_ROW("ResourceApplyFtrlV2", ftrl, FLOAT_TYPES));
