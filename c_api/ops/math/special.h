// Special functions, in double precision. Each gives NaN outside its domain.
#pragma once

#include <stdbool.h>

double log_gamma(double x);
double digamma(double x);
double polygamma(double order, double x);
double hurwitz_zeta(double x, double q);

// The modified Bessel function of the first kind, of order 0 or 1, times exp(-|x|).
double scaled_bessel_i(int order, double x);

// The regularised incomplete functions.
double lower_gamma(double a, double x);
double upper_gamma(double a, double x);
double lower_gamma_slope(double a, double x);  // With respect to `a`.
double incomplete_beta(double a, double b, double x);

// Without `precisely`, these are as good as a float32.
double inverse_erf(double x, bool precisely);
double normal_quantile(double p, bool precisely);

// K0 or K1, times exp(x).
double scaled_bessel_k(int order, double x);
// How a sample of the gamma distribution moves with its parameter, at a fixed quantile.
double gamma_sample_slope(double a, double x);
