// Parses and formats numbers.
#include "base/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/c_locale.h"
#include "base/memory.h"

Str str_trim(Str s) {
  while (s.size && is_space(s.data[0])) s = str_slice(s, 1, s.size);
  while (s.size && is_space(s.data[s.size - 1])) s.size--;
  return s;
}

bool parse_digits(Str text, int base, uint64_t *value) {
  uint64_t total = 0;
  for (size_t i = 0; i < text.size; i++) {
    int digit = digit_value(text.data[i]);
    if (digit >= base || !CHECKED_MUL(total, base, &total) || !CHECKED_ADD(total, digit, &total))
      return false;
  }
  *value = total;
  return text.size > 0;
}

bool parse_uint64(Str text, uint64_t *value) {
  text = str_trim(text);
  str_consume(&text, "+");
  return parse_digits(text, 10, value);
}

bool parse_int64(Str text, int64_t *value) {
  text = str_trim(text);
  bool negative = !str_consume(&text, "+") && str_consume(&text, "-");
  uint64_t magnitude;
  if (!parse_digits(text, 10, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative) return false;
  *value = (int64_t)(negative ? -magnitude : magnitude);
  return true;
}

// Short decimals without an exponent. The digits and the power of ten are both exact, so one division rounds
// as strtod would.
static bool parse_plain_decimal(Str text, bool single, double *value) {
  enum { MOST_DIGITS = 15, MOST_FLOAT_DECIMALS = 10 };
  bool negative = text.data[0] == '-', has_point = false;
  int64_t digits = 0, scale = 1;
  int count = 0, decimals = 0;
  for (size_t i = negative; i < text.size; i++) {
    if (text.data[i] == '.' && !has_point) {
      has_point = true;
      continue;
    }
    count++;
    if (!is_digit(text.data[i]) || count > MOST_DIGITS) return false;
    digits = digits * 10 + (text.data[i] - '0');
    if (!has_point) continue;
    scale *= 10;
    decimals++;
  }
  if (!count || (single && (digits > 1 << FLT_MANT_DIG || decimals > MOST_FLOAT_DECIMALS))) return false;
  *value = single ? (float)digits / (float)scale : (double)digits / (double)scale;
  if (negative) *value = -*value;
  return true;
}

static bool parse_real(Str text, bool single, double *value) {
  text = str_trim(text);
  if (!text.size) return false;
  if (parse_plain_decimal(text, single, value)) return true;
  char small[64] = {0}, *end;
  SCOPED(mem_free_scoped) char *large = text.size < sizeof small ? NULL : mem_text(text.data, text.size);
  const char *terminated = text.size < sizeof small ? memcpy(small, text.data, text.size) : large;
  if (!terminated) return false;
  IN_C_LOCALE;
  *value = single ? strtof(terminated, &end) : strtod(terminated, &end);
  return end == terminated + text.size;
}

bool parse_double(Str text, double *value) { return parse_real(text, false, value); }

bool parse_float(Str text, float *value) {
  double wide;
  if (!parse_real(text, true, &wide)) return false;
  *value = (float)wide;
  return true;
}

static void add_shortest(StrBuilder *builder, double value, bool single) {
  char text[40] = "nan";
  IN_C_LOCALE;
  for (int digits = single ? FLT_DIG : DBL_DIG; !isnan(value) && digits <= DBL_DECIMAL_DIG; digits++) {
    (void)snprintf(text, sizeof text, "%.*g", digits, value);
    if ((single ? strtof(text, NULL) : strtod(text, NULL)) == value) break;
  }
  builder_add_text(builder, text);
}

void builder_add_float(StrBuilder *builder, float value) { add_shortest(builder, value, true); }
void builder_add_double(StrBuilder *builder, double value) { add_shortest(builder, value, false); }

void builder_format_real(StrBuilder *builder, const char *format, double value) {
  IN_C_LOCALE;
  builder_format(builder, format, value);
}
