// The driver of elementwise ops: it broadcasts, widens halves in blocks and shares out the work, so that an
// op is only its typed loops over contiguous spans. ops/math/arithmetic_ops.c shows its use.
#pragma once

#include "compute/vector_math.h"
#include "core/kernel.h"

enum { MAX_OPERANDS = 8 };

typedef struct Span {
  void *out;
  const void *in[MAX_OPERANDS];
  int64_t step[MAX_OPERANDS];  // 1, or 0 where a single element goes with the whole span.
  int64_t count;
  const void *parameters;  // What the kernel gave map_elements.
} Span;

// False if an element is outside the op's domain.
typedef bool (*SpanLoop)(const Span *span);

typedef struct Elementwise {
  // By the dtype of the last input. Without a loop of their own, half and bfloat16 use float's.
  SpanLoop loops[DTYPE_COUNT];
  float cycles;         // For one element, roughly; 0 for a cheap op.
  const char *failure;  // The message for a loop that gives false.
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
// expression sees the elements as `a` and `b`, has the type `T` in scope, and may set `ok` to false.
#define UNARY_LOOP(DTYPE, Type, name, Out, expression) \
  static bool name##_##DTYPE(const Span *span) {       \
    typedef Type T;                                    \
    bool ok = true;                                    \
    Out *out = span->out;                              \
    const T *in = span->in[0];                         \
    for (int64_t i = 0, n = span->count; i < n; i++) { \
      T a = in[i];                                     \
      out[i] = (Out)(expression);                      \
    }                                                  \
    return ok;                                         \
  }
#define BINARY_LOOP(DTYPE, Type, name, Out, expression)            \
  static bool name##_##DTYPE(const Span *span) {                   \
    typedef Type T;                                                \
    bool ok = true;                                                \
    Out *out = span->out;                                          \
    const T *left = span->in[0], *right = span->in[1];             \
    int64_t left_step = span->step[0], right_step = span->step[1]; \
    for (int64_t i = 0, n = span->count; i < n; i++) {             \
      T a = left[i * left_step], b = right[i * right_step];        \
      out[i] = (Out)(expression);                                  \
    }                                                              \
    return ok;                                                     \
  }
// X(DTYPE, T, name) lists that loop in an Elementwise.
#define LOOP_ENTRY(DTYPE, Type, name) [DT_##DTYPE] = name##_##DTYPE,

#define ELEMENTWISE_ROW(name, shape, table, served, ...) \
  {name, shape, run_elementwise, served, OP_IN_PLACE, .data = &(table), __VA_ARGS__}
#define UNARY_ROW(name, table, served, ...) ELEMENTWISE_ROW(name, shape_unchanged, table, served, __VA_ARGS__)
#define BINARY_ROW(name, table, served, ...) \
  ELEMENTWISE_ROW(name, shape_broadcast_inputs, table, served, __VA_ARGS__)
