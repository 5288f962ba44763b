#include "ops/drivers/sort.h"

#include "ops/drivers/convert.h"
#include "ops/drivers/loops.h"

enum { INSERTION_LIMIT = 48, RADIX = 256, BLOCK = 256 };

// Flipping the sign bit of a positive float, and all bits of a negative one, puts their patterns in order.
#define FLOAT_KEYS(T, Bits)                                                                                \
  for (int64_t i = 0; i < count; i++) {                                                                    \
    T value = ((const T *)elements)[i] + 0;                                                                \
    Bits bits, sign = (Bits)1 << (8 * sizeof bits - 1);                                                    \
    memcpy(&bits, &value, sizeof bits);                                                                    \
    keys[i] = value != value ? (Bits) ~(Bits)0 : (Bits)(bits ^ (sign | -(bits >> (8 * sizeof bits - 1)))); \
  }

void order_keys(DType dtype, uint64_t *keys, const void *elements, int64_t count) {
  if (dtype == DT_FLOAT) {
    FLOAT_KEYS(float, uint32_t)
  } else if (dtype == DT_DOUBLE) {
    FLOAT_KEYS(double, uint64_t)
  } else if (dtype_in(dtype, HALF_TYPES)) {
    float floats[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
      convert_row(DT_FLOAT, floats, dtype, (const uint16_t *)elements + done, MIN(BLOCK, count - done));
      order_keys(DT_FLOAT, keys + done, floats, MIN(BLOCK, count - done));
    }
  } else {
    convert_row(DT_UINT64, keys, dtype, elements, count);
    uint64_t bias = dtype_in(dtype, SIGNED_TYPES) ? (uint64_t)1 << (8 * dtype_size(dtype) - 1) : 0;
    for (int64_t i = 0; i < count; i++) keys[i] += bias;
  }
}

static void sort_by_insertion(Keyed *items, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    Keyed item = items[i];
    int64_t at = i;
    for (; at && items[at - 1].key > item.key; at--) items[at] = items[at - 1];
    items[at] = item;
  }
}

// Deals the items out by the highest eight bits in which they differ, and then sorts each pile.
void sort_keyed(Keyed *items, Keyed *spare, int64_t count) {
  if (count <= INSERTION_LIMIT) {
    sort_by_insertion(items, count);
    return;
  }
  uint64_t differing = 0;
  for (int64_t i = 1; i < count; i++) differing |= items[i].key ^ items[0].key;
  if (!differing) return;
  int shift = MAX(56 - __builtin_clzll(differing), 0);
  int64_t ends[RADIX + 1] = {0};
  for (int64_t i = 0; i < count; i++) ends[(items[i].key >> shift) % RADIX + 1]++;
  for (int digit = 1; digit < RADIX; digit++) ends[digit] += ends[digit - 1];
  for (int64_t i = 0; i < count; i++) spare[ends[(items[i].key >> shift) % RADIX]++] = items[i];
  memcpy(items, spare, (size_t)count * sizeof *items);
  for (int64_t digit = 0, first = 0; digit < RADIX; first = ends[digit++])
    if (ends[digit] - first > 1) sort_keyed(items + first, spare, ends[digit] - first);
}
