// Converting to and from the two 8-bit float formats.
#include "ops/math/narrow_types.h"

#include <math.h>

enum { SIGN_BIT = 0x80 };

typedef struct Float8Format {
  int fraction_bits;
  int lowest_exponent;    // Of the smallest normal number.
  uint8_t overflow, nan;  // `overflow` is the bit pattern that follows the largest finite number.
} Float8Format;

static Float8Format format_of(DType dtype) {
  if (dtype == DT_FLOAT8_E5M2)
    return (Float8Format){.fraction_bits = 2, .lowest_exponent = -14, .overflow = 0x7c, .nan = 0x7e};
  return (Float8Format){.fraction_bits = 3, .lowest_exponent = -6, .overflow = 0x7f, .nan = 0x7f};
}

static float decode_magnitude(Float8Format format, int bits) {
  if (bits == format.nan || bits > format.overflow) return NAN;
  if (bits == format.overflow) return INFINITY;
  // Subnormal numbers are spaced as the smallest normal ones are.
  int binade = MAX((bits >> format.fraction_bits) - 1, 0);
  int significand = bits - (binade << format.fraction_bits);
  return ldexpf((float)significand, format.lowest_exponent + binade - format.fraction_bits);
}

static uint8_t encode_magnitude(Float8Format format, double magnitude) {
  if (isnan(magnitude)) return format.nan;
  if (isinf(magnitude)) return format.overflow;
  int exponent = magnitude == 0 ? format.lowest_exponent : MAX(ilogb(magnitude), format.lowest_exponent);
  // A significand that rounds up to the next power of two carries into the exponent's bits.
  int significand = (int)rint(ldexp(magnitude, format.fraction_bits - exponent));
  int bits = ((exponent - format.lowest_exponent) << format.fraction_bits) + significand;
  return (uint8_t)MIN(bits, format.overflow);
}

float float8_to_float(DType dtype, uint8_t bits) {
  float magnitude = decode_magnitude(format_of(dtype), bits & ~SIGN_BIT);
  return bits & SIGN_BIT ? -magnitude : magnitude;
}

uint8_t float8_from_double(DType dtype, double value) {
  return (signbit(value) ? SIGN_BIT : 0) | encode_magnitude(format_of(dtype), fabs(value));
}
