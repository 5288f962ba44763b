// Comparisons, logic, and choosing between elements.
#include <tgmath.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/elementwise.h"

ELEMENTWISE(less, EACH_REAL, BINARY_LOOP, bool, a < b);
ELEMENTWISE(less_or_equal, EACH_REAL, BINARY_LOOP, bool, a <= b);

static Status *run_reversed(OpContext *ctx) {
  return map_tensors(ctx->run->threads, ctx->op->data, NULL, OUT(0), (const Tensor *[]){IN(1), IN(0)}, 2);
}

// The parameter tells whether the op asks for inequality.
#define NEGATED (*(const int *)own.parameters != 0)
#define EQUALITY_LOOP(DTYPE, T, name) \
  SPAN_LOOP(DTYPE, T, name, bool, (a == b) != NEGATED, a = OPERAND(0), b = OPERAND(1))
EACH_UNSIGNED(EQUALITY_LOOP, equality)
EACH_INEXACT(EQUALITY_LOOP, equality)
SPAN_LOOP(STRING, const TString, equality, bool, str_equal(tstring_str(a), tstring_str(b)) != NEGATED,
          *a = (T *)own.in[0] + i, *b = (T *)own.in[1] + i)

static bool equal_bits(const Span *span) {
  size_t size = dtype_size(span->dtype);
  return (size == 1   ? equality_UINT8
          : size == 2 ? equality_UINT16
          : size == 4 ? equality_UINT32
                      : equality_UINT64)(span);
}
static const Elementwise equality = {{[DT_STRING] = equality_STRING, EACH_INEXACT(LOOP_ENTRY, equality)},
                                     .other_types = equal_bits};

static bool broadcasts(const OpContext *ctx, Shape *shape) {
  return succeeded(shape_broadcast(IN_SHAPE(0), IN_SHAPE(1), shape));
}

// Whether shapes that are partly unknown could yet turn out not to broadcast.
static bool may_conflict(const Shape *a, const Shape *b) {
  for (int back = 1; back <= MIN(a->rank, b->rank); back++) {
    int64_t x = shape_dim(a, -back), y = shape_dim(b, -back);
    if (x != 1 && y != 1 && (x == UNKNOWN || y == UNKNOWN)) return true;
  }
  return false;
}

// If the attr allows it, tensors whose shapes conflict are simply unequal.
static Status *shape_equality(OpContext *ctx) {
  if (attr_bool(ctx->attrs, "incompatible_shape_error")) return shape_broadcast_inputs(ctx);
  if (!broadcasts(ctx, OUT_SHAPE(0)))
    OUT_SHAPE(0)->rank = 0;
  else if (may_conflict(IN_SHAPE(0), IN_SHAPE(1)))
    OUT_SHAPE(0)->rank = UNKNOWN;
  return OK;
}

static Status *run_equality(OpContext *ctx) {
  if (tensor_rank(OUT(0)) || !tensor_rank(IN(0))) return map_elements(ctx, &equality, &ctx->op->variant);
  *(bool *)OUT(0)->data = ctx->op->variant;
  return OK;
}

ELEMENTWISE(nearly_equal, EACH_FLOAT, BINARY_LOOP, bool, fabs(a - b) <= *(const float *)own.parameters);
static Status *run_nearly_equal(OpContext *ctx) {
  return map_elements(ctx, &nearly_equal, &(float){attr_float(ctx->attrs, "tolerance")});
}

ELEMENTWISE(not_a_number, EACH_FLOAT, UNARY_LOOP, bool, a != a);
ELEMENTWISE(is_infinite, EACH_FLOAT, UNARY_LOOP, bool, fabs(a) == INFINITY);
ELEMENTWISE(is_finite, EACH_FLOAT, UNARY_LOOP, bool, fabs(a) < INFINITY);
ELEMENTWISE(both, ONLY_BOOL, BINARY_LOOP, T, (a != 0) & (b != 0));
ELEMENTWISE(either, ONLY_BOOL, BINARY_LOOP, T, (a | b) != 0);
ELEMENTWISE(negation, ONLY_BOOL, UNARY_LOOP, T, !a);

#define SELECT_LOOP(DTYPE, T, name) \
  SPAN_LOOP(DTYPE, T, name, T, ((const uint8_t *)own.in[0])[i] ? a : b, a = OPERAND(1), b = OPERAND(2))
EACH_UNSIGNED(SELECT_LOOP, choose)
SELECT_LOOP(COMPLEX128, Complex128, choose)

static bool choose_any(const Span *span) {
  static const SpanLoop by_size[] = {[1] = choose_UINT8,
                                     [2] = choose_UINT16,
                                     [4] = choose_UINT32,
                                     [8] = choose_UINT64,
                                     [16] = choose_COMPLEX128};
  size_t size = dtype_size(span->dtype);
  if (dtype_is_plain(span->dtype)) return by_size[size](span);
  for (size_t i = 0; i < (size_t)span->count; i++) {
    const char *chosen = span->in[((const uint8_t *)span->in[0])[i] ? 1 : 2];
    if (!succeeded(copy_elements(span->dtype, (char *)span->out + i * size, chosen + i * size, 1)))
      return false;
  }
  return true;
}
static const Elementwise choose = {
    .cycles = 1, .failure = "Out of memory for the chosen strings", .other_types = choose_any};

// The condition is a scalar, or has the branches' shape, or picks among their rows.
static Status *shape_select(OpContext *ctx) {
  const Shape *condition = IN_SHAPE(0);
  Shape *shape = OUT_SHAPE(0);
  *shape = *IN_SHAPE(1);
  TRY(shape_merge(shape, IN_SHAPE(2)));
  if (condition->rank > 1 || (condition->rank == 1 && shape->rank == 0)) return shape_merge(shape, condition);
  return condition->rank == 1 && shape->rank > 0 ? dim_merge(&shape->dims[0], condition->dims[0]) : OK;
}

static Status *run_select(OpContext *ctx) {
  Tensor condition = *IN(0);
  while (condition.shape.rank < tensor_rank(OUT(0))) condition.shape.dims[condition.shape.rank++] = 1;
  return map_tensors(ctx->run->threads, &choose, NULL, OUT(0), (const Tensor *[]){&condition, IN(1), IN(2)},
                     3);
}

#define CLIPPED(a, low, high)                           \
  __extension__({                                       \
    __typeof__(a) capped = (a) > (high) ? (high) : (a); \
    capped < (low) ? (low) : capped;                    \
  })
EACH_REAL(TERNARY_LOOP, clip, T, CLIPPED(a, b, c))
EACH_COMPLEX(TERNARY_LOOP, clip, T,
             __builtin_complex(CLIPPED(creal(a), creal(b), creal(c)), CLIPPED(cimag(a), cimag(b), cimag(c))))
static const Elementwise clip = {{EACH_NUMBER(LOOP_ENTRY, clip)}};

static Status *shape_clip(OpContext *ctx) {
  for (int i = 1; i <= 2; i++)
    if (tensor_rank(IN(i)) != 0) TRY(require_shape(ctx, i, IN_SHAPE(0)));
  return shape_unchanged(ctx);
}

#define EQUALITY_TYPES (NUMBER_TYPES | QUANTIZED_TYPES | TYPE(BOOL) | TYPE(STRING))

OP_FAMILY(comparison_ops,  //
          BINARY_ROW("Less", less, REAL_TYPES), BINARY_ROW("LessEqual", less_or_equal, REAL_TYPES),
          {"Greater", shape_broadcast_inputs, run_reversed, REAL_TYPES, .data = &less},
          {"GreaterEqual", shape_broadcast_inputs, run_reversed, REAL_TYPES, .data = &less_or_equal},
          {"Equal", shape_equality, run_equality, EQUALITY_TYPES},
          {"NotEqual", shape_equality, run_equality, EQUALITY_TYPES, .variant = true},
          {"ApproximateEqual", shape_all_same, run_nearly_equal, WIDE_FLOAT_TYPES},
          UNARY_ROW("IsNan", not_a_number, FLOAT_TYPES), UNARY_ROW("IsInf", is_infinite, FLOAT_TYPES),
          UNARY_ROW("IsFinite", is_finite, FLOAT_TYPES), BINARY_ROW("LogicalAnd", both, 0),
          BINARY_ROW("LogicalOr", either, 0), UNARY_ROW("LogicalNot", negation, 0),
          {"Select", shape_select, run_select, .flags = OP_IN_PLACE}, BINARY_ROW("SelectV2", choose, 0),
          ELEMENTWISE_ROW("ClipByValue", shape_clip, clip, NUMBER_TYPES));
