// Protobuf's wire format, a field at a time.
//
//   for (WireField field; wire_next(&bytes, &field);) { ... }
//   REQUIRE(bytes.size == 0, "malformed");
#pragma once

#include "base/str.h"

typedef enum WireType {
  WIRE_VARINT = 0,
  WIRE_FIXED64 = 1,
  WIRE_BYTES = 2,
  WIRE_FIXED32 = 5,
} WireType;

typedef struct WireField {
  uint32_t number;
  WireType type;
  uint64_t bits;  // A varint, or the bits of a fixed-width value.
  Str bytes;      // The payload of WIRE_BYTES, within the input.
} WireField;

// Readers drop what they read from the front of `*input`. At the end of the input, or at something malformed,
// they give false and leave it as it was.
bool wire_next(Str *input, WireField *field);
bool wire_read_long_varint(Str *input, uint64_t *value);
static inline bool wire_read_varint(Str *input, uint64_t *value) {
  if (UNLIKELY(!input->size || (input->data[0] & 0x80))) return wire_read_long_varint(input, value);
  *value = (uint8_t)*input->data++;
  input->size--;
  return true;
}
// One value without a tag, as in a packed field. Not for WIRE_BYTES.
bool wire_read_number(Str *input, WireType type, uint64_t *bits);
// The payload of the first length-delimited field with that number, without reading further. Else empty.
Str wire_find_bytes(Str input, uint32_t number);

void wire_add_varint(StrBuilder *out, uint64_t value);                // No tag.
void wire_add_number(StrBuilder *out, WireType type, uint64_t bits);  // No tag.
void wire_write_number(StrBuilder *out, uint32_t number, WireType type, uint64_t bits);
void wire_write_bytes(StrBuilder *out, uint32_t number, Str bytes);
// What is written between these two calls becomes the payload of a length-delimited field.
size_t wire_begin(StrBuilder *out, uint32_t number);
void wire_end(StrBuilder *out, size_t begun);
