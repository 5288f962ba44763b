// Reading one integer field of a message that has no schema here.
#pragma once

#include "proto/wire.h"

// Stores the first `room` values, packed or not, and gives how many it stored. -1 if the message is
// malformed.
static inline int wire_read_ints(Str message, uint32_t number, int64_t *values, int room) {
  int count = 0;
  for (WireField field; wire_next(&message, &field);) {
    if (field.number != number) continue;
    if (field.type == WIRE_VARINT && count < room) values[count++] = (int64_t)field.bits;
    for (uint64_t value; field.type == WIRE_BYTES && count < room && wire_read_varint(&field.bytes, &value);)
      values[count++] = (int64_t)value;
  }
  return message.size ? -1 : count;
}
