// Operations on the bits of integers.
#include "ops/drivers/elementwise.h"

// A shift goes no further than the type is wide.
#define SHIFT(b) (IS_NEGATIVE(b) ? 0 : MIN((uint64_t)(b), 8 * sizeof(T) - 1))

static inline int count_bits(uint64_t bits) {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return (int)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

ELEMENTWISE(bits_and, EACH_INTEGER, BINARY_LOOP, T, (a & b));
ELEMENTWISE(bits_or, EACH_INTEGER, BINARY_LOOP, T, a | b);
ELEMENTWISE(bits_xor, EACH_INTEGER, BINARY_LOOP, T, a ^ b);
ELEMENTWISE(invert, EACH_INTEGER, UNARY_LOOP, T, ~a);
ELEMENTWISE(shift_left, EACH_INTEGER, BINARY_LOOP, T, (uint64_t)a << SHIFT(b), 2);
ELEMENTWISE(shift_right, EACH_INTEGER, BINARY_LOOP, T, a >> SHIFT(b), 2);
ELEMENTWISE(population, EACH_INTEGER, UNARY_LOOP, uint8_t, count_bits((uint64_t)a << (64 - 8 * sizeof a)), 3);

OP_FAMILY(bitwise_ops,  //
          BINARY_ROW("BitwiseAnd", bits_and, INTEGER_TYPES), BINARY_ROW("BitwiseOr", bits_or, INTEGER_TYPES),
          BINARY_ROW("BitwiseXor", bits_xor, INTEGER_TYPES), UNARY_ROW("Invert", invert, INTEGER_TYPES),
          BINARY_ROW("LeftShift", shift_left, INTEGER_TYPES),
          BINARY_ROW("RightShift", shift_right, INTEGER_TYPES),
          UNARY_ROW("PopulationCount", population, INTEGER_TYPES));
