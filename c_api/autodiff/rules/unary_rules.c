// The rules of functions of one tensor, and of the ops that compute their gradients.
#include <math.h>
#include <stdio.h>

#include "autodiff/formulas.h"

// Defines the rule of a function whose derivative is `slope`.
#define SLOPE_RULE(name, slope) \
  static void name(Grad *g) { DX(0) = MUL(DY(0), CONJ(slope)); }
#define ONE NUMBER(1)

SLOPE_RULE(square_rule, scaled_by(g, X(0), 2))
SLOPE_RULE(abs_rule, OP("Sign", X(0)))
SLOPE_RULE(exp_rule, Y(0))
SLOPE_RULE(expm1_rule, OP("Exp", X(0)))
SLOPE_RULE(log_rule, OP("Reciprocal", X(0)))
SLOPE_RULE(log1p_rule, OP("Reciprocal", ADD(X(0), ONE)))
SLOPE_RULE(sin_rule, OP("Cos", X(0)))
SLOPE_RULE(cos_rule, NEG(OP("Sin", X(0))))
SLOPE_RULE(tan_rule, ADD(SQUARE(Y(0)), ONE))
SLOPE_RULE(asin_rule, OP("Rsqrt", SUB(ONE, SQUARE(X(0)))))
SLOPE_RULE(acos_rule, NEG(OP("Rsqrt", SUB(ONE, SQUARE(X(0))))))
SLOPE_RULE(atan_rule, OP("Reciprocal", ADD(SQUARE(X(0)), ONE)))
SLOPE_RULE(sinh_rule, OP("Cosh", X(0)))
SLOPE_RULE(cosh_rule, OP("Sinh", X(0)))
SLOPE_RULE(asinh_rule, OP("Reciprocal", OP("Cosh", Y(0))))
SLOPE_RULE(acosh_rule, OP("Reciprocal", OP("Sinh", Y(0))))
SLOPE_RULE(atanh_rule, OP("Reciprocal", SUB(ONE, SQUARE(X(0)))))
SLOPE_RULE(erf_rule, scaled_by(g, OP("Exp", NEG(SQUARE(X(0)))), M_2_SQRTPI))
SLOPE_RULE(erfc_rule, scaled_by(g, OP("Exp", NEG(SQUARE(X(0)))), -M_2_SQRTPI))
SLOPE_RULE(erfinv_rule, scaled_by(g, OP("Exp", SQUARE(Y(0))), 1 / M_2_SQRTPI))
SLOPE_RULE(ndtri_rule, scaled_by(g, OP("Exp", scaled_by(g, SQUARE(Y(0)), 0.5)), sqrt(2 * M_PI)))
SLOPE_RULE(lgamma_rule, OP("Digamma", X(0)))
SLOPE_RULE(digamma_rule, OP("Polygamma", ONE, X(0)))

// The result over the argument, which for a Bessel function of order 1 is a half at zero.
static Sym *bessel_ratio(Grad *g) {
  return ADD(OP("DivNoNan", Y(0), X(0)), masked(g, OP("Equal", X(0), NUMBER(0)), NUMBER(0.5)));
}

SLOPE_RULE(i0_rule, OP("BesselI1", X(0)))
SLOPE_RULE(i1_rule, SUB(OP("BesselI0", X(0)), bessel_ratio(g)))
SLOPE_RULE(i0e_rule, SUB(OP("BesselI1e", X(0)), MUL(OP("Sign", X(0)), Y(0))))
SLOPE_RULE(i1e_rule, SUB(OP("BesselI0e", X(0)), ADD(MUL(OP("Sign", X(0)), Y(0)), bessel_ratio(g))))
SLOPE_RULE(j0_rule, NEG(OP("BesselJ1", X(0))))
SLOPE_RULE(j1_rule, SUB(OP("BesselJ0", X(0)), bessel_ratio(g)))
SLOPE_RULE(y0_rule, NEG(OP("BesselY1", X(0))))
SLOPE_RULE(y1_rule, SUB(OP("BesselY0", X(0)), DIV(Y(0), X(0))))
SLOPE_RULE(k0_rule, NEG(OP("BesselK1", X(0))))
SLOPE_RULE(k1_rule, NEG(ADD(OP("BesselK0", X(0)), DIV(Y(0), X(0)))))
SLOPE_RULE(k0e_rule, SUB(Y(0), OP("BesselK1e", X(0))))
SLOPE_RULE(k1e_rule, SUB(SUB(Y(0), DIV(Y(0), X(0))), OP("BesselK0e", X(0))))

static void inv_rule(Grad *g) { DX(0) = OP("ReciprocalGrad", Y(0), DY(0)); }
static void neg_rule(Grad *g) { DX(0) = NEG(DY(0)); }

// The op that computes this one's gradient has its name and "Grad". These are its two inputs.
enum { RESULT_AND_GRADIENT, GRADIENT_AND_RESULT, GRADIENT_AND_ARGUMENT };

static void own_op_rule(Grad *g) {
  char op[32];
  snprintf(op, sizeof op, "%sGrad", g->op);
  if (VARIANT == RESULT_AND_GRADIENT)
    DX(0) = OP(op, Y(0), DY(0));
  else
    DX(0) = OP_WITH(op, WITH(SAME_ATTRS), DY(0), VARIANT == GRADIENT_AND_RESULT ? Y(0) : X(0));
}

// These two ops do not conjugate the result themselves.
static void tanh_rule(Grad *g) { DX(0) = OP("TanhGrad", CONJ(Y(0)), DY(0)); }
static void sigmoid_rule(Grad *g) { DX(0) = OP("SigmoidGrad", CONJ(Y(0)), DY(0)); }

// Each gradient op is its incoming gradient times a function of its other input, whose derivative is the
// `second_derivative` of the original op.
#define SECOND_RULE(name, incoming, second_derivative)                                         \
  static void name(Grad *g) {                                                                  \
    if (WANTS(incoming)) DX(incoming) = again_with(g, incoming, DY(0));                        \
    if (WANTS(!(incoming))) DX(!(incoming)) = MUL(MUL(DY(0), X(incoming)), second_derivative); \
  }

static Sym *is_negative(Grad *g) { return cast(g, OP("Less", X(1), NUMBER(0)), X(1)->dtype); }
static Sym *softsign_second_derivative(Grad *g) {
  return DIV(scaled_by(g, OP("Sign", X(1)), -2), OP("Pow", ADD(OP("Abs", X(1)), ONE), NUMBER(3)));
}

SECOND_RULE(exponential_unit_gradient_rule, 0, is_negative(g))
SECOND_RULE(softplus_gradient_rule, 0, MUL(OP("Sigmoid", X(1)), OP("Sigmoid", NEG(X(1)))))
SECOND_RULE(softsign_gradient_rule, 0, softsign_second_derivative(g))

static void linear_unit_gradient_rule(Grad *g) {
  if (WANTS(0)) DX(0) = again_with(g, 0, DY(0));
  if (WANTS(1)) DX(1) = zeros_like(g, X(1));
}

// The same for the ops of complex numbers too, which are a function of the result's conjugate or of the
// result.
#define COMPLEX_SECOND_RULE(name, conjugates, second_derivative)                  \
  static void name(Grad *g) {                                                     \
    if (WANTS(1)) DX(1) = OP(g->op, CONJ(X(0)), DY(0));                           \
    if (WANTS(0))                                                                 \
      DX(0) = (conjugates) ? MUL(MUL(CONJ(DY(0)), X(1)), CONJ(second_derivative)) \
                           : MUL(DY(0), CONJ(MUL(X(1), second_derivative)));      \
  }

COMPLEX_SECOND_RULE(reciprocal_gradient_rule, true, scaled_by(g, X(0), -2))
COMPLEX_SECOND_RULE(sqrt_gradient_rule, true, DIV(NUMBER(-0.5), SQUARE(X(0))))
COMPLEX_SECOND_RULE(rsqrt_gradient_rule, true, scaled_by(g, SQUARE(X(0)), -1.5))
COMPLEX_SECOND_RULE(tanh_gradient_rule, false, scaled_by(g, X(0), -2))
COMPLEX_SECOND_RULE(sigmoid_gradient_rule, false, SUB(ONE, scaled_by(g, X(0), 2)))

static void cast_rule(Grad *g) {
  if (is_differentiable(X(0)->dtype) && is_differentiable(Y(0)->dtype)) DX(0) = cast(g, DY(0), X(0)->dtype);
}

static Sym *as_complex(Grad *g, Sym *real, Sym *imaginary) {
  return OP_WITH("Complex", WITH(TYPE_ATTR("Tout", X(0)->dtype)), real, imaginary);
}
static Sym *times_i(Grad *g, Sym *x) { return as_complex(g, scalar(g, x->dtype, 0), x); }

static void real_rule(Grad *g) { DX(0) = cast(g, DY(0), X(0)->dtype); }
static void imag_rule(Grad *g) { DX(0) = times_i(g, DY(0)); }
static void conj_rule(Grad *g) { DX(0) = CONJ(DY(0)); }
static void angle_rule(Grad *g) { DX(0) = DIV(times_i(g, DY(0)), CONJ(X(0))); }

static void modulus_rule(Grad *g) { DX(0) = MUL(cast(g, OP("DivNoNan", DY(0), Y(0)), X(0)->dtype), X(0)); }

#define BY_RESULT(name) {name, own_op_rule, KEEPS_Y(0), RESULT_AND_GRADIENT}
#define UNIT_BY_RESULT(name) {name, own_op_rule, KEEPS_Y(0), GRADIENT_AND_RESULT}
#define UNIT_BY_ARGUMENT(name) {name, own_op_rule, KEEPS_X(0), GRADIENT_AND_ARGUMENT}

RULE_FAMILY(
    unary_rules,  //
    {"Neg", neg_rule}, {"Sign", zero_rule}, {"Square", square_rule, KEEPS_X(0)},
    {"Abs", abs_rule, KEEPS_X(0)}, {"Exp", exp_rule, KEEPS_Y(0)}, {"Expm1", expm1_rule, KEEPS_X(0)},
    {"Log", log_rule, KEEPS_X(0)}, {"Log1p", log1p_rule, KEEPS_X(0)}, {"Sin", sin_rule, KEEPS_X(0)},
    {"Cos", cos_rule, KEEPS_X(0)}, {"Tan", tan_rule, KEEPS_Y(0)}, {"Asin", asin_rule, KEEPS_X(0)},
    {"Acos", acos_rule, KEEPS_X(0)}, {"Atan", atan_rule, KEEPS_X(0)}, {"Sinh", sinh_rule, KEEPS_X(0)},
    {"Cosh", cosh_rule, KEEPS_X(0)}, {"Asinh", asinh_rule, KEEPS_Y(0)}, {"Acosh", acosh_rule, KEEPS_Y(0)},
    {"Atanh", atanh_rule, KEEPS_X(0)}, {"Erf", erf_rule, KEEPS_X(0)}, {"Erfc", erfc_rule, KEEPS_X(0)},
    {"Erfinv", erfinv_rule, KEEPS_Y(0)}, {"Ndtri", ndtri_rule, KEEPS_Y(0)},
    {"Lgamma", lgamma_rule, KEEPS_X(0)}, {"Digamma", digamma_rule, KEEPS_X(0)},
    {"BesselI0", i0_rule, KEEPS_X(0)}, {"BesselI1", i1_rule, KEEPS_X(0) | KEEPS_Y(0)},
    {"BesselI0e", i0e_rule, KEEPS_X(0) | KEEPS_Y(0)}, {"BesselI1e", i1e_rule, KEEPS_X(0) | KEEPS_Y(0)},
    {"Tanh", tanh_rule, KEEPS_Y(0)}, {"Sigmoid", sigmoid_rule, KEEPS_Y(0)}, BY_RESULT("Reciprocal"),
    {"Inv", inv_rule, KEEPS_Y(0)}, BY_RESULT("Sqrt"), BY_RESULT("Rsqrt"), UNIT_BY_RESULT("Relu"),
    UNIT_BY_RESULT("Relu6"), UNIT_BY_RESULT("Elu"), UNIT_BY_RESULT("Selu"), UNIT_BY_ARGUMENT("LeakyRelu"),
    UNIT_BY_ARGUMENT("Softplus"), UNIT_BY_ARGUMENT("Softsign"),
    {"ReciprocalGrad", reciprocal_gradient_rule, KEEPS_INPUTS},
    {"SqrtGrad", sqrt_gradient_rule, KEEPS_INPUTS}, {"RsqrtGrad", rsqrt_gradient_rule, KEEPS_INPUTS},
    {"TanhGrad", tanh_gradient_rule, KEEPS_INPUTS}, {"SigmoidGrad", sigmoid_gradient_rule, KEEPS_INPUTS},
    {"ReluGrad", linear_unit_gradient_rule, KEEPS_X(1)}, {"Relu6Grad", linear_unit_gradient_rule, KEEPS_X(1)},
    {"LeakyReluGrad", linear_unit_gradient_rule, KEEPS_X(1)},
    {"EluGrad", exponential_unit_gradient_rule, KEEPS_INPUTS},
    {"SeluGrad", exponential_unit_gradient_rule, KEEPS_INPUTS},
    {"SoftplusGrad", softplus_gradient_rule, KEEPS_INPUTS},
    {"SoftsignGrad", softsign_gradient_rule, KEEPS_INPUTS}, {"Cast", cast_rule}, {"Real", real_rule},
    {"Imag", imag_rule}, {"Conj", conj_rule}, {"Angle", angle_rule, KEEPS_X(0)},
    {"ComplexAbs", modulus_rule, KEEPS_X(0) | KEEPS_Y(0)}, {"BesselJ0", j0_rule, KEEPS_X(0)},
    {"BesselJ1", j1_rule, KEEPS_X(0) | KEEPS_Y(0)}, {"BesselY0", y0_rule, KEEPS_X(0)},
    {"BesselY1", y1_rule, KEEPS_X(0) | KEEPS_Y(0)}, {"BesselK0", k0_rule, KEEPS_X(0)},
    {"BesselK1", k1_rule, KEEPS_X(0) | KEEPS_Y(0)}, {"BesselK0e", k0e_rule, KEEPS_X(0) | KEEPS_Y(0)},
    {"BesselK1e", k1e_rule, KEEPS_X(0) | KEEPS_Y(0)});
