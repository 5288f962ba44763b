// The driver of elementwise ops: it broadcasts, widens halves in blocks and shares out the work, so that an
// op is only its typed loops over contiguous spans. ops/math/unary_ops.c shows its use.
#pragma once

#include "compute/elementwise/vector_math.h"
#include "core/op/kernel.h"
#include "ops/drivers/loops.h"

enum { MAX_OPERANDS = 8 };

typedef struct Span {
  void *out;
  const void *in[MAX_OPERANDS];
  int64_t step[MAX_OPERANDS];  // 1; or, if the loop takes scalars, 0 where one element serves the whole span.
  int64_t count;
  DType dtype;             // The last input's.
  const void *parameters;  // What the kernel gave map_elements.
} Span;

// False if an element is outside the op's domain.
typedef bool (*SpanLoop)(const Span *span);

typedef struct Elementwise {
  // By the dtype of the last input. Without a loop of their own, half and bfloat16 use float's.
  SpanLoop loops[DTYPE_COUNT];
  float cycles;            // For one element, roughly; 0 for a cheap op.
  const char *failure;     // The message for a loop that gives false.
  SpanLoop other_types;    // For the dtypes without a loop.
  DTypeSet takes_scalars;  // The dtypes whose loops look at the steps.
} Elementwise;

// Fills output 0 from all the inputs, which broadcast to its shape.
MUST_USE Status *map_elements(OpContext *ctx, const Elementwise *op, const void *parameters);
// The same for any tensors. `out` may be one of the inputs.
MUST_USE Status *map_tensors(int threads, const Elementwise *op, const void *parameters, const Tensor *out,
                             const Tensor *const *inputs, int num_inputs);
// The `run` of a row whose `data` is an Elementwise. Its loops' parameter is the row's `variant`.
Status *run_elementwise(OpContext *ctx);

// Loops for float32 that call the vector code. Their parameter is an int: a UnaryOp or a BinaryOp.
bool vector_unary_span(const Span *span);
bool vector_binary_span(const Span *span);

// X(DTYPE, T, name, Out, expression), for EACH_NUMBER and its kin, defines the loop name_DTYPE. The
// expression sees the elements as `a`, `b` and `c`, has the type `T` in scope, and may set `ok` to false.
#define SPAN_LOOP(DTYPE, Type, name, Out, expression, ...)     \
  static bool name##_##DTYPE(const Span *span) {               \
    typedef Type T;                                            \
    bool ok = true;                                            \
    Out *out = span->out;                                      \
    const Span own = *span; /* Which no store can change. */   \
    INDEPENDENT_LOOP for (int64_t i = 0; i < own.count; i++) { \
      T __VA_ARGS__;                                           \
      out[i] = (Out)(expression);                              \
    }                                                          \
    return ok;                                                 \
  }
#define OPERAND(index) ((const T *)own.in[index])[i]
#define UNARY_LOOP(...) SPAN_LOOP(__VA_ARGS__, a = OPERAND(0))
#define BINARY_LOOP(...) SPAN_LOOP(__VA_ARGS__, a = OPERAND(0), b = OPERAND(1))
#define TERNARY_LOOP(...) SPAN_LOOP(__VA_ARGS__, a = OPERAND(0), b = OPERAND(1), c = OPERAND(2))

// Defines the Elementwise `name`, with a LOOP for each type of the list EACH. Other fields may follow.
#define ELEMENTWISE(name, EACH, LOOP, Out, expression, ...) \
  EACH(LOOP, name, Out, expression) static const Elementwise name = {{EACH(LOOP_ENTRY, name)}, __VA_ARGS__}
// The same, where float32 has the loop `vector_span`, and so is not in the list.
#define VECTOR_ELEMENTWISE(name, vector_span, EACH, LOOP, expression, ...) \
  EACH(LOOP, name, T, expression)                                          \
  static const Elementwise name = {{[DT_FLOAT] = (vector_span), EACH(LOOP_ENTRY, name)}, __VA_ARGS__}

#define ELEMENTWISE_ROW(name, shape, table, served, ...) \
  {name, shape, run_elementwise, served, OP_IN_PLACE, .data = &(table), __VA_ARGS__}
#define UNARY_ROW(name, table, served, ...) ELEMENTWISE_ROW(name, shape_unchanged, table, served, __VA_ARGS__)
#define BINARY_ROW(name, table, served, ...) \
  ELEMENTWISE_ROW(name, shape_broadcast_inputs, table, served, __VA_ARGS__)
