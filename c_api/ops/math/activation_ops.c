// Activation functions and their gradients.
#include <tgmath.h>

#include "ops/drivers/elementwise.h"

#define SELU_SCALE 1.0507009873554804934
#define SELU_SCALE_ALPHA 1.7580993408473768599
#define ALPHA ((T) * (const float *)own.parameters)

static bool leaky_span(const Span *span) {
  floats_unary_loop(UNARY_LEAKY_RELU)(span->out, span->in[0], span->count, *(const float *)span->parameters,
                                      0);
  return true;
}

static Status *run_with_alpha(OpContext *ctx) {
  return map_elements(ctx, ctx->op->data, &(float){attr_float(ctx->attrs, "alpha")});
}

#define ACTIVATION(name, EACH, expression, ...) \
  VECTOR_ELEMENTWISE(name, vector_unary_span, EACH, UNARY_LOOP, expression, __VA_ARGS__)
ACTIVATION(relu, EACH_OTHER_REAL, a <= 0 ? 0 : a);
ACTIVATION(relu6, EACH_OTHER_REAL, a <= 0 ? 0 : a > 6 ? 6 : a);
ACTIVATION(elu, ONLY_DOUBLE, a < 0 ? expm1(a) : a, 3);
ACTIVATION(selu, ONLY_DOUBLE, a < 0 ? SELU_SCALE_ALPHA * expm1(a) : SELU_SCALE * a, 3);
ACTIVATION(softplus, ONLY_DOUBLE, a > 0 ? a + log1p(exp(-a)) : log1p(exp(a)), 5);
VECTOR_ELEMENTWISE(leaky_relu, leaky_span, ONLY_DOUBLE, UNARY_LOOP, a > 0 ? a : a * ALPHA);
ELEMENTWISE(softsign, EACH_FLOAT, UNARY_LOOP, T, a / (1 + fabs(a)), 1);

// `a` is the gradient that comes in, and `b` the function's argument; for Elu and Selu, its result.
#define GRADIENT(name, EACH, expression, ...) ELEMENTWISE(name, EACH, BINARY_LOOP, T, expression, __VA_ARGS__)
GRADIENT(relu_gradient, EACH_REAL, (a * (b > 0 ? (T)1 : 0)));
GRADIENT(relu6_gradient, EACH_REAL, (a * (((b > 0) & (b < 6)) ? (T)1 : 0)));
GRADIENT(leaky_relu_gradient, EACH_FLOAT, b > 0 ? a : a * ALPHA);
GRADIENT(elu_gradient, EACH_FLOAT, b < 0 ? a * (b + 1) : a);
GRADIENT(selu_gradient, EACH_FLOAT, b < 0 ? a * (b + (T)SELU_SCALE_ALPHA) : a * (T)SELU_SCALE);
GRADIENT(softsign_gradient, EACH_FLOAT, a / ((1 + fabs(b)) * (1 + fabs(b))), 1);

static bool softplus_gradient_span(const Span *span) {
  float slopes[512];
  for (int64_t done = 0, block = COUNT_OF(slopes); done < span->count; done += block) {
    int64_t count = MIN(block, span->count - done);
    floats_unary(UNARY_SIGMOID, slopes, (const float *)span->in[1] + done, count);
    floats_binary(BINARY_MUL, (float *)span->out + done, (const float *)span->in[0] + done, slopes, count);
  }
  return true;
}
VECTOR_ELEMENTWISE(softplus_gradient, softplus_gradient_span, ONLY_DOUBLE, BINARY_LOOP, a / (exp(-b) + 1), 3);

#define GRADIENT_ROW(name, table, served) ELEMENTWISE_ROW(name, shape_all_same, table, served)

OP_FAMILY(activation_ops,  //
          UNARY_ROW("Relu", relu, REAL_TYPES, .variant = UNARY_RELU),
          UNARY_ROW("Relu6", relu6, REAL_TYPES, .variant = UNARY_RELU6),
          UNARY_ROW("Elu", elu, FLOAT_TYPES, .variant = UNARY_ELU),
          UNARY_ROW("Selu", selu, FLOAT_TYPES, .variant = UNARY_SELU),
          UNARY_ROW("Softplus", softplus, FLOAT_TYPES, .variant = UNARY_SOFTPLUS),
          UNARY_ROW("Softsign", softsign, FLOAT_TYPES),
          {"LeakyRelu", shape_unchanged, run_with_alpha, FLOAT_TYPES, OP_IN_PLACE, .data = &leaky_relu},
          {"LeakyReluGrad", shape_all_same, run_with_alpha, FLOAT_TYPES, OP_IN_PLACE,
           .data = &leaky_relu_gradient},
          GRADIENT_ROW("ReluGrad", relu_gradient, REAL_TYPES),
          GRADIENT_ROW("Relu6Grad", relu6_gradient, REAL_TYPES),
          GRADIENT_ROW("EluGrad", elu_gradient, FLOAT_TYPES),
          GRADIENT_ROW("SeluGrad", selu_gradient, FLOAT_TYPES),
          GRADIENT_ROW("SoftplusGrad", softplus_gradient, FLOAT_TYPES),
          GRADIENT_ROW("SoftsignGrad", softsign_gradient, FLOAT_TYPES));
