// Numbers to and from text, whatever the process's locale.
#pragma once

#include "base/str.h"

static inline bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
// In bases up to 36; 36 for anything else.
static inline int digit_value(char c) {
  return is_digit(c) ? c - '0' : is_letter(c) ? (c | 0x20) - 'a' + 10 : 36;
}
Str str_trim(Str s);  // Without the spaces at either end.

// Each takes the whole of `text`, and gives false if it is not such a number or an integer does not fit.
// All but the first allow a sign, and spaces around. Reals are those of strtod: "inf", "nan" and hexadecimal
// too, and one that is too large becomes infinite.
bool parse_digits(Str text, int base, uint64_t *value);
bool parse_int64(Str text, int64_t *value);
bool parse_uint64(Str text, uint64_t *value);
bool parse_double(Str text, double *value);
bool parse_float(Str text, float *value);

// As %g, with the fewest digits that read back as the same value (but never an exponent that %g with six
// digits, or fifteen for a double, would not use).
void builder_add_float(StrBuilder *builder, float value);
void builder_add_double(StrBuilder *builder, double value);
// One printf conversion of a double, such as "%8.3f".
void builder_format_real(StrBuilder *builder, const char *format, double value);
