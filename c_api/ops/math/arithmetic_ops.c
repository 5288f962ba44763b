// Elementwise arithmetic.
#include "ops/drivers/elementwise.h"

// Every number but float32, which has vector loops.
#define EACH_PLAIN(X, ...) \
  EACH_INTEGER(X, __VA_ARGS__) X(DOUBLE, double, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)

#define ARITHMETIC(name, expression)           \
  EACH_PLAIN(BINARY_LOOP, name, T, expression) \
  static const Elementwise name = {{[DT_FLOAT] = vector_binary_span, EACH_PLAIN(LOOP_ENTRY, name)}}

ARITHMETIC(add, a + b);
ARITHMETIC(subtract, a - b);
ARITHMETIC(multiply, a *b);

OP_FAMILY(arithmetic_ops,  //
          BINARY_ROW("AddV2", add, NUMBER_TYPES, .variant = BINARY_ADD),
          BINARY_ROW("Sub", subtract, NUMBER_TYPES, .variant = BINARY_SUB),
          BINARY_ROW("Mul", multiply, NUMBER_TYPES, .variant = BINARY_MUL));
