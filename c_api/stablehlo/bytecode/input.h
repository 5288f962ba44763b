// The numbers and strings that MLIR's bytecode is made of.
#pragma once

#include "base/str.h"

// A read past the end, or of an index out of range, sets `failed` and gives zero. So does every later one.
typedef struct Input {
  Str rest;
  bool failed;
} Input;

static inline void input_fail(Input *in) {
  in->failed = true;
  in->rest.size = 0;
}

static inline Str read_bytes(Input *in, uint64_t size) {
  if (size > in->rest.size) input_fail(in);
  if (in->failed || !size) return str_of("");
  Str bytes = str_slice(in->rest, 0, size);
  in->rest = str_slice(in->rest, size, in->rest.size);
  return bytes;
}

static inline uint8_t read_byte(Input *in) { return (uint8_t)read_bytes(in, 1).data[0]; }

// The trailing zeros of the first byte count the bytes that follow.
static inline uint64_t read_varint(Input *in) {
  uint8_t first = read_byte(in);
  int more = __builtin_ctz(first | 0x100U);
  Str bytes = read_bytes(in, (uint64_t)more);
  uint64_t high = 0;
  memcpy(&high, bytes.data, bytes.size);
  return more == 8 ? high : (high << 8 | first) >> (more + 1);
}

static inline int64_t read_signed(Input *in) {
  uint64_t zigzag = read_varint(in);
  return (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
}

// A number whose lowest bit is a flag.
static inline uint64_t read_flagged(Input *in, bool *flag) {
  uint64_t both = read_varint(in);
  *flag = both & 1;
  return both >> 1;
}

static inline size_t checked_index(Input *in, uint64_t index, size_t limit) {
  if (index >= limit) input_fail(in);
  return in->failed ? 0 : index;
}

static inline size_t read_index(Input *in, size_t limit) { return checked_index(in, read_varint(in), limit); }

// Of items that take at least a byte each, so memory for them is bounded by the input's size.
static inline size_t read_count(Input *in) {
  uint64_t count = read_varint(in);
  return checked_index(in, count, in->rest.size + 1);
}
