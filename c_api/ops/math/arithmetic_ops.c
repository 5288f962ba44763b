// Elementwise arithmetic on two or more tensors.
#include <tgmath.h>

#include "ops/drivers/combine.h"
#include "ops/drivers/elementwise.h"

static bool combine_span(const Span *span) {
  row_loop(*(const int *)span->parameters, span->dtype)(span->out, span->in[0], span->in[1], span->count);
  return true;
}

static bool concatenate_span(const Span *span) {
  return join_strings(span->out, span->in[0], span->in[1], span->count);
}

static const Elementwise combined = {{[DT_FLOAT] = vector_binary_span, [DT_STRING] = concatenate_span},
                                     .failure = "Out of memory for the joined strings",
                                     .other_types = combine_span};

// An op with one expression for integers, which may not be divided by zero, and another for the list EACH.
#define DIVISION(name, on_integers, EACH, on_others)                \
  EACH_INTEGER(BINARY_LOOP, name, T, (ok &= b != 0, (on_integers))) \
  EACH(BINARY_LOOP, name, T, on_others)                             \
  static const Elementwise name = {                                 \
      {EACH_INTEGER(LOOP_ENTRY, name) EACH(LOOP_ENTRY, name)}, 4, "Integer division by zero"}

// With one division, and no branch on the signs.
#define FLOORED_QUOTIENT(T, a, b)                                  \
  __extension__({                                                  \
    T whole = (T)QUOTIENT(a, b), rest = (T)((a) - whole * (b));    \
    whole - ((rest != 0) & (IS_NEGATIVE(rest) != IS_NEGATIVE(b))); \
  })
#define FLOORED(T, remainder, b)                              \
  __extension__({                                             \
    T rest = (T)(remainder);                                  \
    rest != 0 && (rest > 0) != ((b) > 0) ? rest + (b) : rest; \
  })

DIVISION(quotient, QUOTIENT(a, b), EACH_OTHER_INEXACT, a / b);
DIVISION(truncated_quotient, QUOTIENT(a, b), EACH_FLOAT, trunc(a / b));
DIVISION(floored_quotient, FLOORED_QUOTIENT(T, a, b), EACH_FLOAT, ROUND_DOWN(a / b));
DIVISION(truncated_remainder, REMAINDER(a, b), EACH_FLOAT, fmod(a, b));
DIVISION(floored_remainder, FLOORED(T, REMAINDER(a, b), b), EACH_FLOAT, FLOORED(T, fmod(a, b), b));

// A double holds the quotient of two int32s closely enough to floor it, and vectors divide doubles.
static bool floored_int32s(const Span *span) {
  const int32_t *a = span->in[0], *b = span->in[1];
  int32_t *out = span->out, zeros = 0;
  INDEPENDENT_LOOP for (int64_t i = 0, count = span->count; i < count; i++) {
    zeros |= b[i] == 0;
    // Negating both keeps the lowest value over -1 in range.
    int32_t top = b[i] == -1 ? -a[i] : a[i], bottom = b[i] + (b[i] == 0) + 2 * (b[i] == -1);
    int32_t whole = (int32_t)((double)top / bottom), rest = top - whole * bottom;
    out[i] = whole - ((rest != 0) & ((rest ^ bottom) < 0));
  }
  return !zeros;
}

static Status *run_floored(OpContext *ctx) {
  static const Elementwise int32s = {{[DT_INT32] = floored_int32s}, 2, "Integer division by zero"};
  return map_elements(ctx, OUT(0)->dtype == DT_INT32 ? &int32s : &floored_quotient, NULL);
}

// Stock reports a zero divisor in the truncating ops under another code.
static Status *run_truncating(OpContext *ctx) { return status_recode(run_elementwise(ctx), INTERNAL); }

static Status *run_divide(OpContext *ctx) {
  return map_elements(ctx, dtype_in(OUT(0)->dtype, HALF_TYPES | TYPE(FLOAT)) ? &combined : &quotient,
                      &(int){BINARY_DIV});
}

VECTOR_ELEMENTWISE(squared_difference, vector_binary_span, EACH_OTHER_NUMBER, BINARY_LOOP,
                   (a - b) * CONJUGATE(a - b));
ELEMENTWISE(divide_no_nan, EACH_INEXACT, BINARY_LOOP, T, b == 0 ? 0 : a / b, 2);
ELEMENTWISE(multiply_no_nan, EACH_INEXACT, BINARY_LOOP, T, b == 0 ? 0 : a * b);
ELEMENTWISE(x_over_y, EACH_INEXACT, BINARY_LOOP, T, a == 0 ? 0 : a / b, 2);
VECTOR_ELEMENTWISE(angle_of, vector_binary_span, ONLY_DOUBLE, BINARY_LOOP, atan2(a, b), 4);
ELEMENTWISE(next_after, EACH_FLOAT, BINARY_LOOP, T, nextafter(a, b), 10);

static inline int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t power = 1;
  for (; exponent > 0; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return power;
}

EACH_SIGNED(BINARY_LOOP, power, T, (ok &= b >= 0, integer_power(a, b)))
EACH_FLOAT(BINARY_LOOP, power, T, pow(a, b))
EACH_COMPLEX(BINARY_LOOP, power, T, b == 0 ? 1 : pow(a, b))
static const Elementwise power = {{EACH_SIGNED(LOOP_ENTRY, power) EACH_INEXACT(LOOP_ENTRY, power)},
                                  30,
                                  "Integers to negative integer powers are not allowed"};

ELEMENTWISE(square, EACH_FLOAT, UNARY_LOOP, T, (a * a));
ELEMENTWISE(cube, EACH_FLOAT, UNARY_LOOP, T, (a * a * a));
// Unlike a square root, a power has no sign at zero, and is defined at minus infinity.
ELEMENTWISE(half_power, EACH_FLOAT, UNARY_LOOP, T, a == -INFINITY ? INFINITY : sqrt(a) + 0, 2);

static Status *run_power(OpContext *ctx) {
  double exponent =
      dtype_in(IN(1)->dtype, FLOAT_TYPES) && tensor_count(IN(1)) == 1 ? tensor_real(IN(1), 0) : NAN;
  const Elementwise *simple = exponent == 2     ? &square
                              : exponent == 3   ? &cube
                              : exponent == 0.5 ? &half_power
                                                : NULL;
  return simple ? map_tensors(ctx->run->threads, simple, NULL, OUT(0), ctx->inputs, 1)
                : map_elements(ctx, &power, NULL);
}

enum { SUM_BLOCK_BYTES = 8192 };

// The output may be any one of the inputs, so each block of it is written last.
static void add_inputs(void *context, int64_t begin, int64_t end, int worker) {
  const OpContext *ctx = context;
  _Alignas(ALIGNMENT) char partial[SUM_BLOCK_BYTES];
  RowLoop add = row_loop(BINARY_ADD, OUT(0)->dtype);
  for (int64_t block = SUM_BLOCK_BYTES / (int64_t)dtype_size(OUT(0)->dtype); begin < end; begin += block)
    for (int i = 1; i < ctx->num_inputs; i++)
      add(i + 1 < ctx->num_inputs ? partial : tensor_at(OUT(0), begin),
          i > 1 ? partial : tensor_at(IN(0), begin), tensor_at(IN(i), begin), MIN(block, end - begin));
}

static Status *add_object(Object **total, Object *addend) {
  if (!*total || !addend) {
    if (addend) *total = object_share(addend);
    return OK;
  }
  const ObjectType *type = addend->type;
  REQUIRE(type == (*total)->type && type->add, "Cannot add a %s to a %s", type->name, (*total)->type->name);
  Object *sum = NULL;
  TRY(type->add(*total, addend, &sum));
  object_release(*total);
  *total = sum;
  return OK;
}

static Status *run_add_n(OpContext *ctx) {
  int64_t count = tensor_count(OUT(0));
  if (ctx->num_inputs == 1) {
    op_share(ctx, 0, IN(0));
  } else if (OUT(0)->dtype == DT_VARIANT) {
    for (int i = 0; i < ctx->num_inputs; i++)
      for (int64_t at = 0; at < count; at++)
        TRY(add_object(tensor_at(OUT(0), at), *(Object **)tensor_at(IN(i), at)));
  } else {
    parallel_for(ctx->run->threads, count, 0.3 * ctx->num_inputs, add_inputs, ctx);
  }
  return OK;
}

static Status *shape_add_n(OpContext *ctx) {
  const Hints *hints = input_hints(ctx, 0);
  if (hints && hints->held_dtype) ctx->output_hints[0] = *hints;
  return shape_all_same(ctx);
}

static Status *shape_cross(OpContext *ctx) {
  TRY(shape_all_same(ctx));
  Shape *shape = OUT_SHAPE(0);
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  REQUIRE_OR(FAILED_PRECONDITION, dims_compatible(shape_dim(shape, -1), 3),
             "Cross-products are only defined for 3-element vectors, not for shape %s", SHAPE_TEXT(shape));
  if (shape->rank > 0) shape->dims[shape->rank - 1] = 3;
  return OK;
}

#define CROSS_CASE(DTYPE, T, unused)                                                                    \
  case DT_##DTYPE: {                                                                                    \
    const T *a = IN(0)->data, *b = IN(1)->data;                                                         \
    for (T *out = OUT(0)->data, *end = out + tensor_count(OUT(0)); out < end; out += 3, a += 3, b += 3) \
      for (int i = 0; i < 3; i++)                                                                       \
        out[i] = (T)(a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);                \
    break;                                                                                              \
  }

static Status *run_cross(OpContext *ctx) {
  switch (OUT(0)->dtype) {
    EACH_REAL(CROSS_CASE, )
    default:
      break;
  }
  return OK;
}

#define REMAINDER_TYPES (WIDE_FLOAT_TYPES | INDEX_TYPES)

OP_FAMILY(arithmetic_ops,  //
          BINARY_ROW("Add", combined, NUMBER_TYPES | TYPE(STRING), .variant = BINARY_ADD),
          BINARY_ROW("AddV2", combined, NUMBER_TYPES, .variant = BINARY_ADD),
          BINARY_ROW("Sub", combined, NUMBER_TYPES, .variant = BINARY_SUB),
          BINARY_ROW("Mul", combined, NUMBER_TYPES, .variant = BINARY_MUL),
          BINARY_ROW("Maximum", combined, REAL_TYPES, .variant = BINARY_MAX),
          BINARY_ROW("Minimum", combined, REAL_TYPES, .variant = BINARY_MIN),
          BINARY_ROW("RealDiv", combined, INEXACT_TYPES, .variant = BINARY_DIV),
          {"Div", shape_broadcast_inputs, run_divide, NUMBER_TYPES, OP_IN_PLACE},
          {"TruncateDiv", shape_broadcast_inputs, run_truncating, REAL_TYPES, OP_IN_PLACE,
           .data = &truncated_quotient},
          {"FloorDiv", shape_broadcast_inputs, run_floored, REAL_TYPES, OP_IN_PLACE},
          BINARY_ROW("Mod", truncated_remainder, REMAINDER_TYPES),
          {"TruncateMod", shape_broadcast_inputs, run_truncating, REMAINDER_TYPES, OP_IN_PLACE,
           .data = &truncated_remainder},
          BINARY_ROW("FloorMod", floored_remainder, REAL_TYPES),
          BINARY_ROW("SquaredDifference", squared_difference, INEXACT_TYPES | INDEX_TYPES,
                     .variant = BINARY_SQUARED_DIFFERENCE),
          BINARY_ROW("DivNoNan", divide_no_nan, INEXACT_TYPES),
          BINARY_ROW("MulNoNan", multiply_no_nan, INEXACT_TYPES),
          BINARY_ROW("Xdivy", x_over_y, INEXACT_TYPES),
          BINARY_ROW("Atan2", angle_of, FLOAT_TYPES, .variant = BINARY_ATAN2),
          BINARY_ROW("NextAfter", next_after, WIDE_FLOAT_TYPES),
          {"Pow", shape_broadcast_inputs, run_power, INEXACT_TYPES | SIGNED_TYPES, OP_IN_PLACE},
          {"AddN", shape_add_n, run_add_n, NUMBER_TYPES | TYPE(VARIANT), OP_IN_PLACE},
          {"Cross", shape_cross, run_cross, REAL_TYPES, OP_WIDEN_HALVES});
