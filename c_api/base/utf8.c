// Decodes and encodes UTF-8, a character at a time.
#include "base/utf8.h"

// 1 for a byte that cannot begin a longer sequence.
static size_t sequence_length(uint8_t lead) {
  if (lead < 0xc2 || lead > 0xf4) return 1;
  if (lead < 0xe0) return 2;
  return lead < 0xf0 ? 3 : 4;
}

int32_t utf8_next(Str *text) {
  const uint8_t *bytes = (const uint8_t *)text->data;
  int32_t code = bytes[0];
  size_t length = sequence_length(bytes[0]);
  size_t taken = 1;
  // The second byte's range rules out overlong forms, surrogates and what is past the last code point.
  uint8_t lowest = code == 0xe0 ? 0xa0 : code == 0xf0 ? 0x90 : 0x80;
  uint8_t highest = code == 0xed ? 0x9f : code == 0xf4 ? 0x8f : 0xbf;
  if (code >= 0x80) code = length == 1 ? NOT_A_CHARACTER : code & (0x7f >> length);
  for (; taken < MIN(length, text->size) && bytes[taken] >= lowest && bytes[taken] <= highest; taken++) {
    code = code * 64 + (bytes[taken] & 0x3f);
    lowest = 0x80;
    highest = 0xbf;
  }
  *text = str_slice(*text, taken, text->size);
  return taken == length ? code : NOT_A_CHARACTER;
}

void utf8_add(StrBuilder *out, uint32_t code) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  int continuations = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  builder_add_char(out, (char)(leads[continuations] | code >> (6 * continuations)));
  for (int i = continuations - 1; i >= 0; i--) builder_add_char(out, (char)(0x80 | (code >> (6 * i) & 0x3f)));
}
