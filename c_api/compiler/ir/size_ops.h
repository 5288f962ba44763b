// The arithmetic of sizes, which is the same while compiling and while running. It saturates and never traps,
// so a guard may be evaluated for any request.
#pragma once

#include "base/macros.h"

typedef enum SizeOp { SIZE_ADD, SIZE_MULTIPLY, SIZE_FLOOR_DIVIDE, SIZE_MIN, SIZE_MAX_OF } SizeOp;

// Both ends are included.
typedef struct Bounds {
  int64_t low, high;
} Bounds;
#define ANY_BOUNDS ((Bounds){-INT64_MAX, INT64_MAX})

static inline int64_t size_add(int64_t a, int64_t b) {
  int64_t sum;
  if (CHECKED_ADD(a, b, &sum)) return MAX(sum, -INT64_MAX);
  return a > 0 ? INT64_MAX : -INT64_MAX;
}

static inline int64_t size_multiply(int64_t a, int64_t b) {
  int64_t product;
  if (CHECKED_MUL(a, b, &product)) return MAX(product, -INT64_MAX);
  return (a > 0) == (b > 0) ? INT64_MAX : -INT64_MAX;
}

static inline int64_t size_floor_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return size_multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t size_apply(SizeOp op, int64_t a, int64_t b) {
  switch (op) {
    case SIZE_ADD:
      return size_add(a, b);
    case SIZE_MULTIPLY:
      return size_multiply(a, b);
    case SIZE_FLOOR_DIVIDE:
      return size_floor_divide(a, b);
    case SIZE_MIN:
      return MIN(a, b);
    default:
      return MAX(a, b);
  }
}
