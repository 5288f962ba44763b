// One step of each optimiser, on variables of either generation: on all of their rows, or on some.
#include <tgmath.h>

#include "core/device/variable.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/loops.h"

enum { MAX_SLOTS = 4, MAX_SETTINGS = 6 };

typedef struct OptimizerUpdate {
  void *slots[MAX_SLOTS];  // The weights, and then what the optimiser remembers of each.
  const void *gradient;
  Complex128 settings[MAX_SETTINGS];  // The scalar inputs, in order.
  bool option;
} OptimizerUpdate;

typedef struct Optimizer {
  RangeFunction loops[DTYPE_COUNT];
  int slots;
  int gradient_input;  // -1 for the last. In a sparse step, the rows' indices follow it.
  const char *option;  // The name of its boolean attr.
} Optimizer;

#define SETTING(index) ((T)step.settings[index])
#define SLOT(index) ((T *)step.slots[index])[i]
// `update` sees one element's gradient as `g`.
#define STEP_LOOP(DTYPE, Type, name, update)                                          \
  static void name##_##DTYPE(void *context, int64_t begin, int64_t end, int worker) { \
    typedef Type T;                                                                   \
    const OptimizerUpdate step = *(const OptimizerUpdate *)context;                   \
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

#define ADA_MAX                                         \
  T mean = SLOT(1) += (g - SLOT(1)) * (1 - SETTING(2)); \
  SLOT(2) = LARGER(SETTING(3) * SLOT(2), fabs(g));      \
  SLOT(0) -= SETTING(1) / (1 - SETTING(0)) * (mean / (SLOT(2) + SETTING(4)));
OPTIMIZER(ada_max, EACH_FLOAT, ADA_MAX, 3, -1, "");

#define ADADELTA                                                          \
  SLOT(1) = SLOT(1) * SETTING(1) + g * g * (1 - SETTING(1));              \
  T change = sqrt(SLOT(2) + SETTING(2)) / sqrt(SLOT(1) + SETTING(2)) * g; \
  SLOT(0) -= change * SETTING(0);                                         \
  SLOT(2) = SLOT(2) * SETTING(1) + change * change * (1 - SETTING(1));
OPTIMIZER(adadelta, EACH_INEXACT, ADADELTA, 3, -1, "");

#define CENTERED_RMS_PROP                                           \
  SLOT(1) += (g - SLOT(1)) * (1 - SETTING(1));                      \
  SLOT(2) += (g * g - SLOT(2)) * (1 - SETTING(1));                  \
  T variance = SLOT(2) - SLOT(1) * SLOT(1) + SETTING(3);            \
  SLOT(3) = SLOT(3) * SETTING(2) + g * SETTING(0) / sqrt(variance); \
  SLOT(0) -= SLOT(3);
OPTIMIZER(centered_rms_prop, EACH_INEXACT, CENTERED_RMS_PROP, 4, -1, "");

// Moves x toward zero by a positive amount, but not past it.
#define SHRUNK(x, amount) ((amount) > 0 ? copysign(LARGER(fabs(x) - (amount), 0), x) : (x))
// The settings are the rate, l1 and l2.
#define PROXIMAL_STEP(rate)       \
  T moved = SLOT(0) - g * (rate); \
  SLOT(0) = SHRUNK(moved, (rate) * SETTING(1)) / (1 + SETTING(2) * (rate));
OPTIMIZER(proximal_descent, EACH_FLOAT, PROXIMAL_STEP(SETTING(0)), 1, -1, "");

#define PROXIMAL_ADAGRAD               \
  SLOT(1) += g * g;                    \
  T rate = SETTING(0) / sqrt(SLOT(1)); \
  PROXIMAL_STEP(rate)
OPTIMIZER(proximal_adagrad, EACH_FLOAT, PROXIMAL_ADAGRAD, 2, -1, "");

// The settings are the rate, l1, l2 and the number of steps so far.
#define DUAL_AVERAGING                                               \
  SLOT(1) += g;                                                      \
  SLOT(2) += g * g;                                                  \
  SLOT(0) = -SETTING(0) * SHRUNK(SLOT(1), SETTING(3) * SETTING(1)) / \
            (SETTING(2) * SETTING(3) * SETTING(0) + sqrt(SLOT(2)));
OPTIMIZER(dual_averaging, EACH_FLOAT, DUAL_AVERAGING, 3, 3, "");

// The settings are the rate, l1 and l2, and then in version 2 the shrinkage, and last the rate's power. With
// the option, the linear term is kept multiplied by the rate.
#define FTRL_POWER(x, power) ((power) == (T) - 0.5 ? sqrt(x) : pow(x, -(power)))
#define FTRL(shrinkage, power)                                                                          \
  T scale = step.option ? SETTING(0) : 1;                                                               \
  T divisor = step.option ? 1 : SETTING(0);                                                             \
  T before = FTRL_POWER(SLOT(1), power);                                                                \
  SLOT(1) += g * g;                                                                                     \
  T after = FTRL_POWER(SLOT(1), power);                                                                 \
  T linear = SLOT(2) += (g + 2 * (shrinkage) * SLOT(0)) * scale - (after - before) / divisor * SLOT(0); \
  T l1 = SETTING(1) * scale;                                                                            \
  SLOT(0) =                                                                                             \
      fabs(linear) > l1 ? (copysign(l1, linear) - linear) / (after / divisor + 2 * SETTING(2) * scale) : 0;
OPTIMIZER(ftrl, EACH_FLOAT, FTRL(0, SETTING(3)), 3, 3, "multiply_linear_by_lr");
OPTIMIZER(shrinking_ftrl, EACH_FLOAT, FTRL(SETTING(3), SETTING(4)), 3, 3, "multiply_linear_by_lr");

enum { DENSE, SPARSE };

static int gradient_input(const OpContext *ctx) {
  const Optimizer *optimizer = ctx->op->data;
  return optimizer->gradient_input < 0 ? ctx->num_inputs - 1 - ctx->op->variant : optimizer->gradient_input;
}

static bool is_setting(const OpContext *ctx, int input) {
  int gradient = gradient_input(ctx);
  return input >= ((const Optimizer *)ctx->op->data)->slots && input != gradient &&
         (ctx->op->variant == DENSE || input != gradient + 1);
}

static Status *check_settings(const OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++)
    if (is_setting(ctx, i)) TRY(require_rank(ctx, i, 0));
  return ctx->op->variant == SPARSE ? require_rank(ctx, gradient_input(ctx) + 1, 1) : OK;
}

// As in TensorFlow, proximal Adagrad and sparse FTRL refuse a negative rate or penalty, and a positive power.
static Status *check_penalties(const OpContext *ctx, const OptimizerUpdate *step) {
  const Optimizer *optimizer = ctx->op->data;
  bool is_sparse_ftrl = ctx->op->variant == SPARSE && (optimizer == &ftrl || optimizer == &shrinking_ftrl);
  if (!is_sparse_ftrl && optimizer != &proximal_adagrad) return OK;
  double rate = creal(step->settings[0]);
  REQUIRE(rate > 0 || (rate == 0 && step->option), "lr is not a positive scalar: %g", rate);
  int power = optimizer == &shrinking_ftrl ? 4 : 3;
  for (int i = 1; i < power; i++)
    REQUIRE(creal(step->settings[i]) >= 0, "A regularization strength is negative: %g",
            creal(step->settings[i]));
  REQUIRE(creal(step->settings[power]) <= 0, "lr_power is not a non-positive scalar");
  return OK;
}

static Status *shape_step(OpContext *ctx) {
  TRY(check_settings(ctx));
  return ctx->num_outputs ? shape_unchanged(ctx) : OK;
}

// Steps `count` elements of each variable, from `first` on. Halves are worked on in `copies`, as float32.
static void step_span(const OpContext *ctx, const Update *update, OptimizerUpdate step, int64_t first,
                      int64_t count, float *copies) {
  const Optimizer *optimizer = ctx->op->data;
  DType dtype = update->values[0]->dtype;
  int threads = ctx->run->threads;
  for (int i = 0; i < optimizer->slots; i++) {
    void *own = tensor_at(update->values[i], first);
    step.slots[i] = copies ? copies + i * count : own;
    if (copies) convert_elements(threads, DT_FLOAT, step.slots[i], dtype, own, count);
  }
  parallel_for(threads, count, optimizer->slots, optimizer->loops[copies ? DT_FLOAT : dtype], &step);
  for (int i = 0; copies && i < optimizer->slots; i++)
    convert_elements(threads, dtype, tensor_at(update->values[i], first), DT_FLOAT, step.slots[i], count);
}

// A dense step has one span, and a sparse one a span for each index.
typedef struct Spans {
  const int64_t *indices;
  int64_t count, size;
} Spans;

static Status *find_spans(OpContext *ctx, const Update *update, Spans *spans) {
  static const int64_t whole = 0;
  const Tensor *weights = update->values[0];
  const Tensor *gradient = IN(gradient_input(ctx));
  for (int i = 1; i < ((const Optimizer *)ctx->op->data)->slots; i++)
    REQUIRE(shape_equal(&update->values[i]->shape, &weights->shape),
            "Variables 0 and %d do not have the same shape: %s and %s", i, SHAPE_TEXT(&weights->shape),
            SHAPE_TEXT(&update->values[i]->shape));
  Shape expected = weights->shape;
  *spans = (Spans){&whole, 1, tensor_count(weights)};
  if (ctx->op->variant == SPARSE) {
    const Tensor *indices = IN(gradient_input(ctx) + 1);
    REQUIRE(expected.rank > 0, "var must be at least 1 dimensional");
    *spans = (Spans){op_indices(ctx, indices), tensor_count(indices), row_width(weights)};
    TRY_ALLOC(spans->indices);
    TRY(require_in_range(spans->indices, spans->count, expected.dims[0], "indices"));
    expected.dims[0] = spans->count;
  }
  REQUIRE(shape_equal(&gradient->shape, &expected), "The gradient must have shape %s, but has %s",
          SHAPE_TEXT(&expected), SHAPE_TEXT(&gradient->shape));
  return OK;
}

static Status *run_step(OpContext *ctx) {
  const Optimizer *optimizer = ctx->op->data;
  const Tensor *gradient = IN(gradient_input(ctx));
  DType wide = dtype_in(gradient->dtype, HALF_TYPES) ? DT_FLOAT : gradient->dtype;
  SCOPED(update_end) Update update = {0};
  TRY(update_begin(&update, ctx->inputs, optimizer->slots, gradient->dtype));
  TRY(check_settings(ctx));
  OptimizerUpdate step = {.option = attr_bool(ctx->attrs, optimizer->option)};
  for (int i = 0, setting = 0; i < ctx->num_inputs; i++)
    if (is_setting(ctx, i))
      convert_row(DT_COMPLEX128, &step.settings[setting++], IN(i)->dtype, IN(i)->data, 1);
  TRY(check_penalties(ctx, &step));
  Spans spans;
  TRY(find_spans(ctx, &update, &spans));
  const char *gradients = op_converted(ctx, gradient, wide);
  float *copies = NULL;
  TRY_ALLOC(gradients);
  if (wide != gradient->dtype) TRY_ALLOC(copies = SCRATCH(float, dim_multiply(spans.size, optimizer->slots)));
  for (int64_t i = 0; i < spans.count; i++) {
    step.gradient = gradients + i * spans.size * (int64_t)dtype_size(wide);
    step_span(ctx, &update, step, spans.indices[i] * spans.size, spans.size, copies);
  }
  if (ctx->num_outputs) op_share(ctx, 0, IN(0));
  return OK;
}

#define STEP_ROW(name, optimizer, served, density) \
  {name, shape_step, run_step, served, OP_OWN_OUTPUTS, density, &(optimizer)}
#define DENSE_ROWS(name, optimizer, served) \
  STEP_ROW("Apply" name, optimizer, served, DENSE), STEP_ROW("ResourceApply" name, optimizer, served, DENSE)
#define ALL_ROWS(name, optimizer, served)                                                       \
  DENSE_ROWS(name, optimizer, served), STEP_ROW("SparseApply" name, optimizer, served, SPARSE), \
      STEP_ROW("ResourceSparseApply" name, optimizer, served, SPARSE)

OP_FAMILY(optimizer_ops,  //
          DENSE_ROWS("GradientDescent", descent, INEXACT_TYPES), DENSE_ROWS("Adam", adam, INEXACT_TYPES),
          DENSE_ROWS("AdaMax", ada_max, FLOAT_TYPES), ALL_ROWS("Momentum", momentum, INEXACT_TYPES),
          ALL_ROWS("Adagrad", adagrad, INEXACT_TYPES), ALL_ROWS("AdagradV2", adagrad, INEXACT_TYPES),
          ALL_ROWS("Adadelta", adadelta, INEXACT_TYPES), ALL_ROWS("AdagradDA", dual_averaging, FLOAT_TYPES),
          ALL_ROWS("RMSProp", rms_prop, INEXACT_TYPES),
          ALL_ROWS("CenteredRMSProp", centered_rms_prop, INEXACT_TYPES), ALL_ROWS("Ftrl", ftrl, FLOAT_TYPES),
          ALL_ROWS("FtrlV2", shrinking_ftrl, FLOAT_TYPES),
          ALL_ROWS("ProximalAdagrad", proximal_adagrad, FLOAT_TYPES),
          ALL_ROWS("ProximalGradientDescent", proximal_descent, FLOAT_TYPES),
          STEP_ROW("ResourceApplyKerasMomentum", keras_momentum, INEXACT_TYPES, DENSE),
          STEP_ROW("ResourceSparseApplyKerasMomentum", keras_momentum, INEXACT_TYPES, SPARSE),
          STEP_ROW("ResourceApplyAdamWithAmsgrad", amsgrad, FLOAT_TYPES, DENSE));
