// Unicode's full case mappings, from utf8proc's simple ones and its case folding.
#include <utf8proc.h>

#include "modules/text/text.h"

enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2, LONGEST_MAPPING = 4 };

static int32_t next(Str *text) {
  int32_t code = 0;
  utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text->data, (utf8proc_ssize_t)text->size, &code);
  *text = str_slice(*text, (size_t)MAX(size, 1), text->size);
  return code;
}

static void add(StrBuilder *result, int32_t code) {
  uint8_t bytes[4];
  host->builder_append(result, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

static bool is_cased(int32_t code) {
  utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         category == UTF8PROC_CATEGORY_LT || utf8proc_tolower(code) != code || utf8proc_toupper(code) != code;
}

// Marks and modifiers, and the punctuation that may stand inside a word.
static bool is_case_ignorable(int32_t code) {
  static const int32_t punctuation[] = {'\'',   '.',    ':',    0xb7,   0x387,  0x55f,
                                        0x5f4,  0x2018, 0x2019, 0x2024, 0x2027, 0xfe13,
                                        0xfe52, 0xfe55, 0xff07, 0xff0e, 0xff1a};
  for (size_t i = 0; i < COUNT_OF(punctuation); i++)
    if (code == punctuation[i]) return true;
  utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK;
}

static bool starts_cased(Str text) {
  while (text.size) {
    int32_t code = next(&text);
    if (!is_case_ignorable(code)) return is_cased(code);
  }
  return false;
}

static void to_lower_case(Str text, StrBuilder *result) {
  for (bool follows_cased = false; text.size;) {
    int32_t code = next(&text);
    add(result, code == SIGMA && follows_cased && !starts_cased(text) ? FINAL_SIGMA : utf8proc_tolower(code));
    if (code == DOTTED_I) add(result, DOT_ABOVE);
    if (!is_case_ignorable(code)) follows_cased = is_cased(code);
  }
}

// The letters that become several, such as the sharp s, are those that fold to several.
static void to_upper_case(Str text, StrBuilder *result) {
  while (text.size) {
    int32_t code = next(&text), parts[LONGEST_MAPPING];
    utf8proc_ssize_t count =
        utf8proc_category(code) == UTF8PROC_CATEGORY_LU
            ? 1
            : utf8proc_decompose_char(code, parts, LONGEST_MAPPING, UTF8PROC_CASEFOLD, &(int){0});
    if (count < 2 || count > LONGEST_MAPPING) parts[0] = code, count = 1;
    for (int i = 0; i < count; i++) add(result, utf8proc_toupper(parts[i]));
  }
}

void change_case(Str text, bool to_upper, StrBuilder *result) {
  (to_upper ? to_upper_case : to_lower_case)(text, result);
}
