// The gamma function's family, Bessel functions, and the inverse of the error function.
#include <math.h>

#include "ops/drivers/elementwise.h"
#include "ops/math/special.h"

#define IS_DOUBLE (sizeof(T) == sizeof(double))

ELEMENTWISE(lgamma_loops, EACH_FLOAT, UNARY_LOOP, T,
            IS_DOUBLE ? log_gamma(a) : lgammaf_r((float)a, &(int){0}), 60);
ELEMENTWISE(digamma_loops, EACH_FLOAT, UNARY_LOOP, T, digamma(a), 80);
ELEMENTWISE(erfinv_loops, EACH_FLOAT, UNARY_LOOP, T, inverse_erf(a, IS_DOUBLE), 50);
ELEMENTWISE(ndtri_loops, EACH_FLOAT, UNARY_LOOP, T, normal_quantile(a, IS_DOUBLE), 50);
ELEMENTWISE(i0e_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_i(0, a), 150);
ELEMENTWISE(i1e_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_i(1, a), 150);
ELEMENTWISE(i0_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_i(0, a) * exp(fabs(a)), 170);
ELEMENTWISE(i1_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_i(1, a) * exp(fabs(a)), 170);
ELEMENTWISE(j0_loops, EACH_FLOAT, UNARY_LOOP, T, j0(a), 100);
ELEMENTWISE(j1_loops, EACH_FLOAT, UNARY_LOOP, T, j1(a), 100);
ELEMENTWISE(y0_loops, EACH_FLOAT, UNARY_LOOP, T, y0(a), 100);
ELEMENTWISE(y1_loops, EACH_FLOAT, UNARY_LOOP, T, y1(a), 100);
ELEMENTWISE(k0e_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_k(0, a), 1500);
ELEMENTWISE(k1e_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_k(1, a), 1500);
ELEMENTWISE(k0_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_k(0, a) * exp(-a), 1500);
ELEMENTWISE(k1_loops, EACH_FLOAT, UNARY_LOOP, T, scaled_bessel_k(1, a) * exp(-a), 1500);
ELEMENTWISE(sample_slope_loops, EACH_FLOAT, BINARY_LOOP, T, gamma_sample_slope(a, b), 500);
ELEMENTWISE(polygamma_loops, EACH_FLOAT, BINARY_LOOP, T, polygamma(a, b), 600);
ELEMENTWISE(zeta_loops, EACH_FLOAT, BINARY_LOOP, T, hurwitz_zeta(a, b), 500);
ELEMENTWISE(igamma_loops, EACH_FLOAT, BINARY_LOOP, T, lower_gamma(a, b), 400);
ELEMENTWISE(igammac_loops, EACH_FLOAT, BINARY_LOOP, T, upper_gamma(a, b), 400);
// The addition makes a slope that underflows +0, as in stock.
ELEMENTWISE(igamma_slope_loops, EACH_FLOAT, BINARY_LOOP, T, (T)lower_gamma_slope(a, b) + 0, 500);
ELEMENTWISE(betainc_loops, EACH_FLOAT, TERNARY_LOOP, T, incomplete_beta(a, b, c), 800);

// The inputs that are not scalars have one shape.
static Status *shape_beta(OpContext *ctx) {
  int scalars = 0;
  for (int i = 0; i < ctx->num_inputs; i++) {
    scalars += tensor_rank(IN(i)) == 0;
    if (tensor_rank(IN(i)) != 0) TRY(shape_merge(OUT_SHAPE(0), IN_SHAPE(i)));
  }
  return scalars == ctx->num_inputs ? shape_scalars(ctx) : OK;
}

OP_FAMILY(special_ops,  //
          UNARY_ROW("Lgamma", lgamma_loops, FLOAT_TYPES), UNARY_ROW("Digamma", digamma_loops, FLOAT_TYPES),
          UNARY_ROW("Erfinv", erfinv_loops, FLOAT_TYPES), UNARY_ROW("Ndtri", ndtri_loops, FLOAT_TYPES),
          UNARY_ROW("BesselI0e", i0e_loops, FLOAT_TYPES), UNARY_ROW("BesselI1e", i1e_loops, FLOAT_TYPES),
          UNARY_ROW("BesselI0", i0_loops, FLOAT_TYPES), UNARY_ROW("BesselI1", i1_loops, FLOAT_TYPES),
          BINARY_ROW("Polygamma", polygamma_loops, FLOAT_TYPES), BINARY_ROW("Zeta", zeta_loops, FLOAT_TYPES),
          BINARY_ROW("Igamma", igamma_loops, FLOAT_TYPES), BINARY_ROW("Igammac", igammac_loops, FLOAT_TYPES),
          BINARY_ROW("IgammaGradA", igamma_slope_loops, FLOAT_TYPES),
          ELEMENTWISE_ROW("Betainc", shape_beta, betainc_loops, FLOAT_TYPES),
          UNARY_ROW("BesselJ0", j0_loops, FLOAT_TYPES), UNARY_ROW("BesselJ1", j1_loops, FLOAT_TYPES),
          UNARY_ROW("BesselY0", y0_loops, FLOAT_TYPES), UNARY_ROW("BesselY1", y1_loops, FLOAT_TYPES),
          UNARY_ROW("BesselK0", k0_loops, FLOAT_TYPES), UNARY_ROW("BesselK1", k1_loops, FLOAT_TYPES),
          UNARY_ROW("BesselK0e", k0e_loops, FLOAT_TYPES), UNARY_ROW("BesselK1e", k1e_loops, FLOAT_TYPES),
          BINARY_ROW("RandomGammaGrad", sample_slope_loops, FLOAT_TYPES));
