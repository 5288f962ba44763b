// The part of the FlatBuffers format that TF-Text's models use.
#include "ops/text/flat_model.h"

static uint32_t read_at(Str buffer, size_t at, size_t size) {
  uint32_t value = 0;
  if (at <= buffer.size && size <= buffer.size - at) memcpy(&value, buffer.data + at, size);
  return value;
}

// A table starts with the distance back to its layout: two sizes, and then each field's place in the table.
// Gives the buffer's end for an absent field.
static size_t field_position(Str buffer, int field) {
  size_t table = read_at(buffer, 0, 4);
  size_t layout = table - (size_t)(int64_t)(int32_t)read_at(buffer, table, 4);
  size_t entry = 4 + 2 * (size_t)field;
  size_t place = entry < read_at(buffer, layout, 2) ? read_at(buffer, layout + entry, 2) : 0;
  return place ? table + place : buffer.size;
}

uint32_t flat_integer(Str buffer, int field) { return read_at(buffer, field_position(buffer, field), 4); }
bool flat_bool(Str buffer, int field) { return read_at(buffer, field_position(buffer, field), 1); }

// At `reference` is the distance to the vector, which starts with its length.
static Str vector_from(Str buffer, size_t reference, size_t element_size) {
  size_t vector = reference + read_at(buffer, reference, 4);
  size_t begin = vector + 4;
  size_t end = begin + read_at(buffer, vector, 4) * element_size;
  return end <= buffer.size ? str_slice(buffer, begin, end) : str_slice(buffer, 0, 0);
}

Str flat_vector(Str buffer, int field, size_t element_size) {
  return vector_from(buffer, field_position(buffer, field), element_size);
}

Str flat_string_in(Str buffer, Str vector, size_t index) {
  return vector_from(buffer, (size_t)(vector.data - buffer.data) + 4 * index, 1);
}
