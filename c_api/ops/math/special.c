#include "ops/math/special.h"

#include <float.h>
#include <math.h>

#include "base/macros.h"

// Series and continued fractions need about the root of their parameter in terms, so this serves up to 1e7.
enum { MAX_TERMS = 20000 };
#define TINY 1e-300

// The Bernoulli numbers B2, B4, ...
static const double bernoulli[] = {1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
                                   -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330};

double log_gamma(double x) { return lgamma_r(x, &(int){0}); }

// Reflects to a positive argument, steps that up, and ends with the asymptotic series.
double digamma(double x) {
  if (x <= 0) return x == floor(x) ? NAN : digamma(1 - x) - M_PI / tan(M_PI * (x - round(x)));
  double numerator = 0, denominator = 1, series = 0;
  while (x < 10) {
    numerator = numerator * x + denominator;
    denominator *= x++;
  }
  double inverse = 1 / x;
  for (int k = 7; k > 0; k--) series = (series + bernoulli[k - 1] / (2 * k)) * inverse * inverse;
  return log(x) - inverse / 2 - series - numerator / denominator;
}

// The first terms of the sum, and the Euler-Maclaurin formula for the rest.
double hurwitz_zeta(double x, double q) {
  if (x == 1) return INFINITY;
  if (!(x > 1) || isnan(q) || (q <= 0 && x != floor(x))) return NAN;
  if (q <= 0 && q == floor(q)) return fmod(x, 2) == 0 ? INFINITY : NAN;
  if (q < -MAX_TERMS)
    return hurwitz_zeta(x, q - floor(q)) +
           pow(-1, x) * (hurwitz_zeta(x, 1 - (q - floor(q))) - hurwitz_zeta(x, 1 - q));
  double sum = 0;
  for (int i = 0; i < 9 || q < 9; i++) {
    double term = pow(q++, -x);
    sum += term;
    if (q > 1 && (term < DBL_EPSILON / 4 * fabs(sum) || term == 0 || isinf(sum))) return sum;
  }
  double power = pow(q, -x), factor = x * power / q / 2;
  sum += power * q / (x - 1) + power / 2;
  for (int k = 1; k <= (int)COUNT_OF(bernoulli); k++) {
    sum += factor * bernoulli[k - 1];
    factor *= (x + 2 * k - 1) * (x + 2 * k) / ((2 * k + 1) * (2 * k + 2) * q * q);
  }
  return sum;
}

double polygamma(double order, double x) {
  if (order < 0 || order != floor(order)) return NAN;
  if (order == 0) return digamma(x);
  return (fmod(order, 2) ? 1 : -1) * exp(log_gamma(order + 1)) * hurwitz_zeta(order + 1, x);
}

// A value, and its derivative with respect to `a`.
typedef struct Dual {
  double value, slope;
} Dual;

// The sum of x^n / (a (a + 1) ... (a + n)).
static Dual gamma_series(double a, double x) {
  Dual term = {1 / a, -1 / (a * a)}, sum = term;
  for (int n = 1; n < MAX_TERMS && term.value > DBL_EPSILON / 8 * sum.value; n++) {
    double inverse = 1 / (a + n);
    term = (Dual){term.value * x * inverse, (term.slope - term.value * inverse) * x * inverse};
    sum = (Dual){sum.value + term.value, sum.slope + term.slope};
  }
  return sum;
}

// Legendre's continued fraction 1 / (x + 1 - a - 1 (1 - a) / (x + 3 - a - ...)), by its convergents p / q.
static Dual gamma_fraction(double a, double x) {
  Dual p[2] = {{0, 0}, {1, 0}}, q[2] = {{1, 0}, {x + 1 - a, -1}}, ratio = {0, 0};
  for (int n = 1; n < MAX_TERMS; n++) {
    double scale = 1 / q[1].value, above = n * (a - n), below = x + 2 * n + 1 - a;
    Dual before = ratio;
    ratio.value = p[1].value * scale;
    ratio.slope = (p[1].slope - ratio.value * q[1].slope) * scale;
    if (fabs(ratio.value - before.value) + fabs(ratio.slope - before.slope) <= DBL_EPSILON * ratio.value)
      break;
    for (Dual *pair = p; pair; pair = pair == p ? q : NULL) {
      Dual next = {below * pair[1].value + above * pair[0].value,
                   below * pair[1].slope - pair[1].value + above * pair[0].slope + n * pair[0].value};
      pair[0] = (Dual){pair[1].value * scale, pair[1].slope * scale};
      pair[1] = (Dual){next.value * scale, next.slope * scale};
    }
  }
  return ratio;
}

typedef enum GammaPart { LOWER, UPPER, LOWER_SLOPE } GammaPart;

static double incomplete_gamma(double a, double x, GammaPart part) {
  if (x == 0 && part != UPPER) return 0;
  if (!(x >= 0 && a > 0)) return NAN;
  bool is_upper = x > 1 && x > a;
  double factor = isinf(x) || isinf(a) ? 0 : exp(a * log(x) - x - log_gamma(a));
  Dual sum = factor == 0 ? (Dual){0, 0} : is_upper ? gamma_fraction(a, x) : gamma_series(a, x);
  if (part != LOWER_SLOPE) return is_upper == (part == UPPER) ? factor * sum.value : 1 - factor * sum.value;
  return factor == 0 ? 0 : (is_upper ? -factor : factor) * (sum.slope + sum.value * (log(x) - digamma(a)));
}

double lower_gamma(double a, double x) { return incomplete_gamma(a, x, LOWER); }
double upper_gamma(double a, double x) { return incomplete_gamma(a, x, UPPER); }
double lower_gamma_slope(double a, double x) { return incomplete_gamma(a, x, LOWER_SLOPE); }

// The slope of the distribution function over the density, in which the factor that underflows cancels.
double gamma_sample_slope(double a, double x) {
  if (x == 0) return 0;
  if (!(x > 0 && a > 0)) return NAN;
  bool is_upper = x > 1 && x > a;
  Dual sum = is_upper ? gamma_fraction(a, x) : gamma_series(a, x);
  return (is_upper ? x : -x) * (sum.slope + sum.value * (log(x) - digamma(a)));
}

static double away_from_zero(double x) { return fabs(x) < TINY ? TINY : x; }

// The usual continued fraction, by Lentz's method.
static double beta_from_left(double a, double b, double x, double log_x, double log_rest) {
  double c = 1, d = 1 / away_from_zero(1 - (a + b) * x / (a + 1)), fraction = d;
  for (int n = 2; n < MAX_TERMS; n++) {
    int m = n / 2;
    double term = (n % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + n - 1) * (a + n));
    d = 1 / away_from_zero(1 + term * d);
    c = away_from_zero(1 + term / c);
    fraction *= c * d;
    if (n % 2 && !(fabs(c * d - 1) > DBL_EPSILON)) break;
  }
  return exp(a * log_x + b * log_rest + log_gamma(a + b) - log_gamma(a) - log_gamma(b)) * fraction / a;
}

double incomplete_beta(double a, double b, double x) {
  if (!(a > 0 && b > 0 && x >= 0 && x <= 1)) return NAN;
  if (x == 0 || x == 1) return x;
  return x < (a + 1) / (a + b + 2) ? beta_from_left(a, b, x, log(x), log1p(-x))
                                   : 1 - beta_from_left(b, a, 1 - x, log1p(-x), log(x));
}

// The y >= 0 with erf(y) = x and erfc(y) = rest. It starts from Giles's approximation, or beyond that from
// the asymptote, and improves by Halley's method.
static double solve_erf(double x, double rest, bool precisely) {
  static const double central[] = {2.81022636e-08,  3.43273939e-07, -3.5233877e-06,
                                   -4.39150654e-06, 0.00021858087,  -0.00125372503,
                                   -0.00417768164,  0.246640727,    1.50140941};
  static const double outer[] = {-0.000200214257, 0.000100950558, 0.00134934322,
                                 -0.00367342844,  0.00573950773,  -0.0076224613,
                                 0.00943887047,   1.00167406,     2.83297682};
  if (!(rest > 0)) return rest == 0 ? INFINITY : NAN;
  double w = -log(rest * (1 + x)), y = 0;
  int steps = precisely;
  if (w < 16) {
    const double *coefficients = w < 5 ? central : outer, at = w < 5 ? w - 2.5 : sqrt(w) - 3;
    for (size_t i = 0; i < COUNT_OF(central); i++) y = y * at + coefficients[i];
    y *= x;
  } else {
    y = sqrt(-log(rest) - log(M_PI * w) / 2);
    steps = 3;
  }
  while (steps-- && w < 700) {
    double step = (x < 0.5 ? x - erf(y) : erfc(y) - rest) * exp(y * y) / M_2_SQRTPI;
    y += step / (1 - y * step);
  }
  return y;
}

double inverse_erf(double x, bool precisely) {
  return copysign(solve_erf(fabs(x), 1 - fabs(x), precisely), x);
}

double normal_quantile(double p, bool precisely) {
  return copysign(M_SQRT2 * solve_erf(fabs(2 * p - 1), 2 * MIN(p, 1 - p), precisely), p - 0.5);
}

// The power series has no cancellation, and from 25 on the asymptotic one reaches full precision.
double scaled_bessel_i(int order, double x) {
  double size = fabs(x), term = 1, sum = 1;
  bool is_small = size < 25;
  for (double k = 1; fabs(term) > 1e-17 * sum; k++) {
    term *= is_small ? size * size / (4 * k * (k + order))
                     : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum += term;
  }
  sum *= is_small ? exp(-size) * (order ? size / 2 : 1) : 1 / sqrt(2 * M_PI) / sqrt(size);
  return order && x < 0 ? -sum : sum;
}

// The integral of exp(x - x cosh t) cosh(order t) over t > 0. The integrand is smooth and falls so fast that
// the trapezoidal rule reaches full precision with a few dozen points.
double scaled_bessel_k(int order, double x) {
  if (!(x > 0)) return x == 0 ? INFINITY : NAN;
  if (isinf(x)) return 0;
  if (x < 1e-17) return order ? 1 / x : M_LN2 - log(x) + digamma(1);
  double step = fmin(0.2, 0.5 / sqrt(x));
  double sum = 0.5;
  double term = 1;
  for (int n = 1; term > 1e-18 * sum; n++) {
    double half = sinh(n * step / 2);
    double rise = 2 * half * half;  // cosh t - 1
    term = exp(-x * rise) * (1 + order * rise);
    sum += term;
  }
  return sum * step;
}
