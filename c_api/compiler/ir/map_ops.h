// The elementwise operations of the `map` instruction.
#pragma once

#include "compute/elementwise/vector_math.h"

// X(NAME, printed name, operands, the kernel that serves any type, the loop that serves float32).
// One without a kernel is made only by rewrites, and only for float32.
#define EACH_MAP_OP(X)                                           \
  X(NEG, "neg", 1, "Neg", UNARY_NEG)                             \
  X(ABS, "abs", 1, "Abs", UNARY_ABS)                             \
  X(SQRT, "sqrt", 1, "Sqrt", UNARY_SQRT)                         \
  X(RSQRT, "rsqrt", 1, "Rsqrt", UNARY_RSQRT)                     \
  X(RECIPROCAL, "reciprocal", 1, "Reciprocal", UNARY_RECIPROCAL) \
  X(EXP, "exp", 1, "Exp", UNARY_EXP)                             \
  X(EXPM1, "expm1", 1, "Expm1", UNARY_EXPM1)                     \
  X(LOG, "log", 1, "Log", UNARY_LOG)                             \
  X(LOG1P, "log1p", 1, "Log1p", UNARY_LOG1P)                     \
  X(ROUND, "round", 1, "Round", UNARY_ROUND)                     \
  X(FLOOR, "floor", 1, "Floor", UNARY_FLOOR)                     \
  X(CEIL, "ceil", 1, "Ceil", UNARY_CEIL)                         \
  X(SIN, "sin", 1, "Sin", UNARY_SIN)                             \
  X(COS, "cos", 1, "Cos", UNARY_COS)                             \
  X(ATAN, "atan", 1, "Atan", UNARY_ATAN)                         \
  X(TANH, "tanh", 1, "Tanh", UNARY_TANH)                         \
  X(SIGMOID, "sigmoid", 1, "Sigmoid", UNARY_SIGMOID)             \
  X(ERF, "erf", 1, "Erf", UNARY_ERF)                             \
  X(ERFC, "erfc", 1, "Erfc", UNARY_ERFC)                         \
  X(RELU, "relu", 1, "Relu", UNARY_RELU)                         \
  X(RELU6, "relu6", 1, "Relu6", UNARY_RELU6)                     \
  X(ELU, "elu", 1, "Elu", UNARY_ELU)                             \
  X(SELU, "selu", 1, "Selu", UNARY_SELU)                         \
  X(SOFTPLUS, "softplus", 1, "Softplus", UNARY_SOFTPLUS)         \
  X(SWISH, "swish", 1, NULL, UNARY_SWISH)                        \
  X(HARD_SWISH, "hard_swish", 1, NULL, UNARY_HARD_SWISH)         \
  X(GELU, "gelu", 1, NULL, UNARY_GELU)                           \
  X(GELU_TANH, "gelu_tanh", 1, NULL, UNARY_GELU_TANH)            \
  X(CONVERT, "convert", 1, "Cast", UNARY_IDENTITY)               \
  X(NOT, "not", 1, "LogicalNot", UNARY_NOT)                      \
  X(ADD, "add", 2, "AddV2", BINARY_ADD)                          \
  X(SUB, "sub", 2, "Sub", BINARY_SUB)                            \
  X(MUL, "mul", 2, "Mul", BINARY_MUL)                            \
  X(DIV, "div", 2, "RealDiv", BINARY_DIV)                        \
  X(MAX, "max", 2, "Maximum", BINARY_MAX)                        \
  X(MIN, "min", 2, "Minimum", BINARY_MIN)                        \
  X(PRELU, "prelu", 2, NULL, BINARY_PRELU)                       \
  X(FLOOR_DIV, "floor_div", 2, "FloorDiv", NO_LOOP)              \
  X(FLOOR_MOD, "floor_mod", 2, "FloorMod", NO_LOOP)              \
  X(AND, "and", 2, "LogicalAnd", BINARY_MUL)                     \
  X(OR, "or", 2, "LogicalOr", BINARY_MAX)                        \
  X(EQUAL, "equal", 2, "Equal", BINARY_EQUAL)                    \
  X(NOT_EQUAL, "not_equal", 2, "NotEqual", BINARY_NOT_EQUAL)     \
  X(LESS, "less", 2, "Less", BINARY_LESS)                        \
  X(LESS_EQUAL, "less_equal", 2, "LessEqual", BINARY_LESS_EQUAL) \
  X(SELECT, "select", 3, "SelectV2", 0)

#define MAP_OP_CONSTANT(name, ...) MAP_##name,
typedef enum MapOp { EACH_MAP_OP(MAP_OP_CONSTANT) MAP_OP_COUNT } MapOp;

enum { NO_LOOP = -1 };

typedef struct MapOpInfo {
  const char *name;
  int arity;
  const char *kernel;
  int loop;  // A UnaryOp or a BinaryOp, over floats in which true is 1 and false is 0.
} MapOpInfo;

extern const MapOpInfo map_op_table[MAP_OP_COUNT];

static inline bool map_op_compares(MapOp op) { return op >= MAP_EQUAL && op <= MAP_LESS_EQUAL; }
static inline bool map_op_commutes(MapOp op) {
  return op == MAP_ADD || op == MAP_MUL || op == MAP_MAX || op == MAP_MIN || op == MAP_AND || op == MAP_OR ||
         op == MAP_EQUAL || op == MAP_NOT_EQUAL;
}
