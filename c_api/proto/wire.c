#include "proto/wire.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fixed-width values are copied as they are");

enum { MAX_VARINT_SIZE = 10 };

static void drop(Str *input, size_t size) { *input = str_slice(*input, size, input->size); }

bool wire_read_long_varint(Str *input, uint64_t *value) {
  uint64_t bits = 0;
  for (size_t i = 0; i < MIN(input->size, MAX_VARINT_SIZE); i++) {
    uint8_t byte = (uint8_t)input->data[i];
    bits |= (uint64_t)(byte & 0x7f) << (7 * i);
    if (byte & 0x80) continue;
    *value = bits;
    drop(input, i + 1);
    return true;
  }
  return false;
}

bool wire_read_number(Str *input, WireType type, uint64_t *bits) {
  if (type == WIRE_VARINT) return wire_read_varint(input, bits);
  size_t size = type == WIRE_FIXED64 ? 8 : type == WIRE_FIXED32 ? 4 : SIZE_MAX;
  if (input->size < size) return false;
  *bits = 0;
  memcpy(bits, input->data, size);
  drop(input, size);
  return true;
}

bool wire_next(Str *input, WireField *field) {
  Str rest = *input;
  uint64_t tag;
  if (!wire_read_varint(&rest, &tag) || tag < 8 || tag > UINT32_MAX) return false;
  *field = (WireField){.number = (uint32_t)(tag >> 3), .type = (WireType)(tag & 7)};
  if (field->type == WIRE_BYTES) {
    uint64_t size;
    if (!wire_read_varint(&rest, &size) || size > rest.size) return false;
    field->bytes = str_slice(rest, 0, size);
    drop(&rest, size);
  } else if (!wire_read_number(&rest, field->type, &field->bits)) {
    return false;
  }
  *input = rest;
  return true;
}

Str wire_find_bytes(Str input, uint32_t number) {
  for (WireField field; wire_next(&input, &field);)
    if (field.number == number && field.type == WIRE_BYTES) return field.bytes;
  return str_of("");
}

static size_t encode_varint(uint64_t value, uint8_t *bytes) {
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
  bytes[size++] = (uint8_t)value;
  return size;
}

void wire_add_varint(StrBuilder *out, uint64_t value) {
  uint8_t bytes[MAX_VARINT_SIZE];
  builder_append(out, bytes, encode_varint(value, bytes));
}

void wire_add_number(StrBuilder *out, WireType type, uint64_t bits) {
  if (type == WIRE_VARINT)
    wire_add_varint(out, bits);
  else
    builder_append(out, &bits, type == WIRE_FIXED64 ? 8 : 4);
}

void wire_write_number(StrBuilder *out, uint32_t number, WireType type, uint64_t bits) {
  wire_add_varint(out, (uint64_t)number << 3 | type);
  wire_add_number(out, type, bits);
}

void wire_write_bytes(StrBuilder *out, uint32_t number, Str bytes) {
  wire_add_varint(out, (uint64_t)number << 3 | WIRE_BYTES);
  wire_add_varint(out, bytes.size);
  builder_add(out, bytes);
}

size_t wire_begin(StrBuilder *out, uint32_t number) {
  wire_write_bytes(out, number, str_of(""));
  return out->size;
}

void wire_end(StrBuilder *out, size_t begun) {
  if (out->failed) return;
  uint8_t length[MAX_VARINT_SIZE];
  size_t size = out->size - begun, extra = encode_varint(size, length) - 1;
  if (extra) {  // One byte was set aside for the length.
    if (!builder_extend(out, extra)) return;
    memmove(out->data + begun + extra, out->data + begun, size);
  }
  memcpy(out->data + begun - 1, length, extra + 1);
}
