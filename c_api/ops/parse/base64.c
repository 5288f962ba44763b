#include "ops/parse/base64.h"

void base64_encode(Str bytes, bool pads, StrBuilder *text) {
  static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  char *out = builder_extend(text, pads ? (bytes.size + 2) / 3 * 4 : (bytes.size * 4 + 2) / 3);
  for (size_t at = 0; out && at < bytes.size; at += 3) {
    size_t count = MIN(bytes.size - at, 3);
    uint32_t group = 0;
    for (size_t i = 0; i < count; i++) group |= (uint32_t)(uint8_t)bytes.data[at + i] << (16 - 8 * i);
    for (size_t i = 0; i <= count; i++) *out++ = alphabet[group >> (18 - 6 * i) & 63];
    if (pads) memset(out, '=', 3 - count);
  }
}

static int value_of(char c, bool either_alphabet) {
  if (c >= 'A' && c <= 'Z') return c - 'A';
  if (c >= 'a' && c <= 'z') return c - 'a' + 26;
  if (c >= '0' && c <= '9') return c - '0' + 52;
  if (c == '-' || (either_alphabet && c == '+')) return 62;
  return c == '_' || (either_alphabet && c == '/') ? 63 : -1;
}

Status *base64_decode(Str text, bool either_alphabet, StrBuilder *bytes) {
  if (text.size % 4 == 0) text.size -= (size_t)str_ends_with(text, "=") + str_ends_with(text, "==");
  REQUIRE(text.size % 4 != 1, "Base64 string length cannot be 1 modulo 4.");
  char *out = builder_extend(bytes, text.size * 3 / 4);
  TRY_ALLOC(out);
  uint32_t bits = 0;
  for (size_t i = 0; i < text.size; i++) {
    int value = value_of(text.data[i], either_alphabet);
    REQUIRE(value >= 0, "Invalid character found in base64.");
    bits = bits << 6 | (uint32_t)value;
    if (i % 4) *out++ = (char)(bits >> (6 - 2 * (i % 4)));
  }
  return OK;
}
