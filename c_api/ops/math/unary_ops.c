// Signs, rounding, roots and the elementary functions, with the gradients that have ops of their own.
#include <tgmath.h>

#include "ops/drivers/elementwise.h"

#define VECTOR_UNARY(name, EACH, expression, ...) \
  VECTOR_ELEMENTWISE(name, vector_unary_span, EACH, UNARY_LOOP, expression, __VA_ARGS__)
#define FUNCTION(name, expression) ELEMENTWISE(name, EACH_INEXACT, UNARY_LOOP, T, expression, 30)

static bool vector_double_span(const Span *span) {
  doubles_unary(*(const int *)span->parameters, span->out, span->in[0], span->count);
  return true;
}
// With vector code for doubles too.
#define EXPONENTIAL(name, expression)           \
  EACH_COMPLEX(UNARY_LOOP, name, T, expression) \
  static const Elementwise name = {             \
      {[DT_FLOAT] = vector_unary_span, [DT_DOUBLE] = vector_double_span, EACH_COMPLEX(LOOP_ENTRY, name)}, 3}

VECTOR_UNARY(negate, EACH_OTHER_NUMBER, -a);
VECTOR_UNARY(square, EACH_OTHER_NUMBER, (a * a));
VECTOR_UNARY(reciprocal, EACH_OTHER_INEXACT, 1 / a, 1);
VECTOR_UNARY(square_root, EACH_OTHER_INEXACT, sqrt(a), 1);
VECTOR_UNARY(reciprocal_root, EACH_OTHER_INEXACT, 1 / sqrt(a), 1);
EXPONENTIAL(exponential, exp(a));
VECTOR_UNARY(logarithm, EACH_OTHER_INEXACT, log(a), 3);
EXPONENTIAL(hyperbolic_tangent, tanh(a));
EXPONENTIAL(sigmoid, 1 / (1 + exp(-a)));
VECTOR_UNARY(error_function, ONLY_DOUBLE, erf(a), 3);
VECTOR_UNARY(error_complement, ONLY_DOUBLE, erfc(a), 3);

EACH_SIGNED(UNARY_LOOP, absolute, T, a < 0 ? -a : a)
ONLY_DOUBLE(UNARY_LOOP, absolute, T, fabs(a))
static const Elementwise absolute = {
    {[DT_FLOAT] = vector_unary_span, EACH_SIGNED(LOOP_ENTRY, absolute) ONLY_DOUBLE(LOOP_ENTRY, absolute)}};

EACH_SIGNED(UNARY_LOOP, sign, T, (a > 0) - (a < 0))
EACH_FLOAT(UNARY_LOOP, sign, T, a > 0 ? 1 : a < 0 ? -1 : a + 0)
EACH_COMPLEX(UNARY_LOOP, sign, T, a == 0 ? 0 : a / fabs(a))
static const Elementwise sign = {{EACH_SIGNED(LOOP_ENTRY, sign) EACH_INEXACT(LOOP_ENTRY, sign)}};

EACH_INDEX(UNARY_LOOP, nearest, T, a)
ONLY_DOUBLE(UNARY_LOOP, nearest, T, ROUND_EVEN(a))
static const Elementwise nearest = {
    {[DT_FLOAT] = vector_unary_span, EACH_INDEX(LOOP_ENTRY, nearest) ONLY_DOUBLE(LOOP_ENTRY, nearest)}};
VECTOR_UNARY(round_down, ONLY_DOUBLE, ROUND_DOWN(a), 1);
VECTOR_UNARY(round_up_to_whole, ONLY_DOUBLE, -ROUND_DOWN(-a), 1);

// Both keep their accuracy near zero.
static Complex128 complex_log1p(Complex128 z) {
  double x = creal(z), y = cimag(z);
  return fabs(z) < 0.5 ? __builtin_complex(log1p(x * (x + 2) + y * y) / 2, atan2(y, 1 + x)) : log(1 + z);
}
static Complex128 complex_expm1(Complex128 z) {
  double x = creal(z), y = cimag(z), half_sine = sin(y / 2);
  return __builtin_complex(expm1(x) * cos(y) - 2 * half_sine * half_sine, exp(x) * sin(y));
}
#define LOG1P(a) _Generic((a), float: log1pf, double: (log1p), default: complex_log1p)(a)
#define EXPM1(a) _Generic((a), float: expm1f, double: (expm1), default: complex_expm1)(a)

VECTOR_UNARY(log_one_plus, EACH_OTHER_INEXACT, LOG1P(a), 3);
VECTOR_UNARY(exp_minus_one, EACH_OTHER_INEXACT, EXPM1(a), 3);
VECTOR_UNARY(sine, EACH_OTHER_INEXACT, sin(a), 3);
VECTOR_UNARY(cosine, EACH_OTHER_INEXACT, cos(a), 3);
FUNCTION(tangent, tan(a));
FUNCTION(arcsine, asin(a));
FUNCTION(arccosine, acos(a));
VECTOR_UNARY(arctangent, EACH_OTHER_INEXACT, atan(a), 3);
FUNCTION(hyperbolic_sine, sinh(a));
FUNCTION(hyperbolic_cosine, cosh(a));
FUNCTION(area_sine, asinh(a));
FUNCTION(area_cosine, acosh(a));
FUNCTION(area_tangent, atanh(a));
ELEMENTWISE(x_log_y, EACH_INEXACT, BINARY_LOOP, T, a == 0 ? 0 : a * log(b), 30);
ELEMENTWISE(x_log_one_plus_y, EACH_INEXACT, BINARY_LOOP, T, a == 0 ? 0 : a * LOG1P(b), 30);

// `a` is the function's result, and `b` the gradient that comes in.
#define GRADIENT(name, expression) ELEMENTWISE(name, EACH_INEXACT, BINARY_LOOP, T, expression)
GRADIENT(reciprocal_gradient, b == 0 ? 0 : -b * CONJUGATE(a * a));
GRADIENT(root_gradient, b == 0 ? 0 : 0.5F * b / CONJUGATE(a));
GRADIENT(reciprocal_root_gradient, b == 0 ? 0 : -0.5F * (b * CONJUGATE(a)) * CONJUGATE(a * a));
GRADIENT(tanh_gradient, (b * (1 - a * a)));
GRADIENT(sigmoid_gradient, (b * a * (1 - a)));
#define GRADIENT_ROW(name, table) ELEMENTWISE_ROW(name, shape_all_same, table, INEXACT_TYPES)

OP_FAMILY(unary_ops,  //
          UNARY_ROW("Neg", negate, INEXACT_TYPES | SIGNED_TYPES, .variant = UNARY_NEG),
          UNARY_ROW("Abs", absolute, FLOAT_TYPES | SIGNED_TYPES, .variant = UNARY_ABS),
          UNARY_ROW("Sign", sign, INEXACT_TYPES | SIGNED_TYPES),
          UNARY_ROW("Square", square, NUMBER_TYPES, .variant = UNARY_SQUARE),
          UNARY_ROW("Reciprocal", reciprocal, INEXACT_TYPES, .variant = UNARY_RECIPROCAL),
          UNARY_ROW("Inv", reciprocal, INEXACT_TYPES, .variant = UNARY_RECIPROCAL),
          UNARY_ROW("Sqrt", square_root, INEXACT_TYPES, .variant = UNARY_SQRT),
          UNARY_ROW("Rsqrt", reciprocal_root, INEXACT_TYPES, .variant = UNARY_RSQRT),
          UNARY_ROW("Exp", exponential, INEXACT_TYPES, .variant = UNARY_EXP),
          UNARY_ROW("Log", logarithm, INEXACT_TYPES, .variant = UNARY_LOG),
          UNARY_ROW("Tanh", hyperbolic_tangent, INEXACT_TYPES, .variant = UNARY_TANH),
          UNARY_ROW("Sigmoid", sigmoid, INEXACT_TYPES, .variant = UNARY_SIGMOID),
          UNARY_ROW("Erf", error_function, FLOAT_TYPES, .variant = UNARY_ERF),
          UNARY_ROW("Erfc", error_complement, FLOAT_TYPES, .variant = UNARY_ERFC),
          UNARY_ROW("Round", nearest, FLOAT_TYPES | INDEX_TYPES, .variant = UNARY_ROUND),
          UNARY_ROW("Rint", nearest, FLOAT_TYPES, .variant = UNARY_ROUND),
          UNARY_ROW("Floor", round_down, FLOAT_TYPES, .variant = UNARY_FLOOR),
          UNARY_ROW("Ceil", round_up_to_whole, FLOAT_TYPES, .variant = UNARY_CEIL),
          UNARY_ROW("Log1p", log_one_plus, INEXACT_TYPES, .variant = UNARY_LOG1P),
          UNARY_ROW("Expm1", exp_minus_one, INEXACT_TYPES, .variant = UNARY_EXPM1),
          UNARY_ROW("Sin", sine, INEXACT_TYPES, .variant = UNARY_SIN),
          UNARY_ROW("Cos", cosine, INEXACT_TYPES, .variant = UNARY_COS),
          UNARY_ROW("Tan", tangent, INEXACT_TYPES), UNARY_ROW("Asin", arcsine, INEXACT_TYPES),
          UNARY_ROW("Acos", arccosine, INEXACT_TYPES),
          UNARY_ROW("Atan", arctangent, INEXACT_TYPES, .variant = UNARY_ATAN),
          UNARY_ROW("Sinh", hyperbolic_sine, INEXACT_TYPES),
          UNARY_ROW("Cosh", hyperbolic_cosine, INEXACT_TYPES), UNARY_ROW("Asinh", area_sine, INEXACT_TYPES),
          UNARY_ROW("Acosh", area_cosine, INEXACT_TYPES), UNARY_ROW("Atanh", area_tangent, INEXACT_TYPES),
          BINARY_ROW("Xlogy", x_log_y, INEXACT_TYPES), BINARY_ROW("Xlog1py", x_log_one_plus_y, INEXACT_TYPES),
          GRADIENT_ROW("ReciprocalGrad", reciprocal_gradient), GRADIENT_ROW("SqrtGrad", root_gradient),
          GRADIENT_ROW("RsqrtGrad", reciprocal_root_gradient), GRADIENT_ROW("TanhGrad", tanh_gradient),
          GRADIENT_ROW("SigmoidGrad", sigmoid_gradient));
