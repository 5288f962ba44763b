// The rules of random ops, whose samples move with their parameters while their quantiles stay.
#include <float.h>
#include <math.h>

#include "autodiff/formulas.h"

static void gamma_rule(Grad *g) {
  int alpha = g->num_inputs - 1;
  BROADCAST_DX(alpha, MUL(DY(0), OP("RandomGammaGrad", X(alpha), Y(0))));
}

enum { MEAN = 2, DEVIATION, LOW, HIGH };

static Sym *standardised(Grad *g, Sym *x) { return DIV(SUB(x, X(MEAN)), X(DEVIATION)); }
static Sym *twice_normal_cdf(Grad *g, Sym *x) { return OP("Erfc", scaled_by(g, x, -M_SQRT1_2)); }

// How a sample moves with a bound, given the logarithm of the share of the mass that lies beyond the sample.
static Sym *bound_slope(Grad *g, Sym *sample, Sym *bound, Sym *log_share) {
  return OP("Exp", ADD(scaled_by(g, SUB(SQUARE(sample), SQUARE(bound)), 0.5), log_share));
}

// As in TensorFlow, the bounds count as moving with the mean and the deviation.
static void truncated_rule(Grad *g) {
  DType dtype = Y(0)->dtype;
  Sym *sample = standardised(g, Y(0));
  Sym *low = standardised(g, X(LOW));
  Sym *high = standardised(g, X(HIGH));
  Sym *start = twice_normal_cdf(g, low);
  Sym *share = DIV(SUB(twice_normal_cdf(g, sample), start), SUB(twice_normal_cdf(g, high), start));
  double tiny = dtype == DT_DOUBLE ? DBL_MIN : dtype == DT_FLOAT ? FLT_MIN : 0x1p-14;
  double epsilon = dtype == DT_DOUBLE ? DBL_EPSILON : dtype == DT_FLOAT ? FLT_EPSILON : 0x1p-10;
  share = OP("Minimum", OP("Maximum", share, scalar(g, dtype, tiny)), scalar(g, dtype, 1 - epsilon));
  BROADCAST_DX(MEAN, DY(0));
  BROADCAST_DX(DEVIATION, MUL(DY(0), sample));
  BROADCAST_DX(LOW, MUL(DY(0), bound_slope(g, sample, low, OP("Log1p", NEG(share)))));
  BROADCAST_DX(HIGH, MUL(DY(0), bound_slope(g, sample, high, OP("Log", share))));
}

enum { EVERYTHING = KEEPS_INPUTS | KEEPS_OUTPUTS };

RULE_FAMILY(random_rules,  //
            {"RandomGamma", gamma_rule, EVERYTHING}, {"StatelessRandomGammaV2", gamma_rule, EVERYTHING},
            {"StatelessRandomGammaV3", gamma_rule, EVERYTHING},
            {"StatelessParameterizedTruncatedNormal", truncated_rule, EVERYTHING});
