// Activations, in the ways that libraries spell them.
#include <math.h>

#include "compiler/rewrite/pattern.h"

enum { NAME_X, NAME_SLOPE, NAME_POWERS, NAME_SHIFTED, NAME_IS_POSITIVE };
#define X ANY(NAME_X)

#define DEFINE_EMIT(name, op) \
  static Value *name(Builder *b, Match *match) { return IR_MAP_OF(b, op, match->values[NAME_X]); }
DEFINE_EMIT(emit_relu, RELU)
DEFINE_EMIT(emit_relu6, RELU6)
DEFINE_EMIT(emit_elu, ELU)
DEFINE_EMIT(emit_selu, SELU)
DEFINE_EMIT(emit_softplus, SOFTPLUS)
DEFINE_EMIT(emit_sigmoid, SIGMOID)
DEFINE_EMIT(emit_swish, SWISH)
DEFINE_EMIT(emit_hard_swish, HARD_SWISH)
DEFINE_EMIT(emit_gelu, GELU)
DEFINE_EMIT(emit_gelu_tanh, GELU_TANH)

static Value *emit_prelu(Builder *b, Match *match) {
  Value *slope = match->values[NAME_SLOPE];
  if (!slope->constant || !isfinite(floats_sum(slope->constant->data, tensor_count(slope->constant))))
    return decline(match, "its slope is not a small, finite constant");
  if (match->root->map == MAP_ADD) slope = IR_MAP_OF(b, NEG, slope);
  return IR_MAP_OF(b, PRELU, match->values[NAME_X], slope);
}

static Value *emit_softmax(Builder *b, Match *match) {
  Value *x = match->values[NAME_X];
  return match->axes == 1U << (ir_rank(x) - 1) ? ir_softmax(b, x)
                                               : decline(match, "it is not over the last axis");
}

static Value *emit_log_softmax(Builder *b, Match *match) {
  Value *x = match->values[NAME_X];
  return match->axes == 1U << (ir_rank(x) - 1) ? ir_apply(b, "LogSoftmax", NULL, &x, 1, DT_FLOAT) : NULL;
}

// It brings the softmax back to the layout of the scores, in which attention is found.
static Value *emit_permuted_softmax(Builder *b, Match *match) {
  Value *x = match->values[NAME_X];
  const int *order = ir_operand(match->root, 0)->producer->order_of_axes;
  return order[ir_rank(x) - 1] == ir_rank(x) - 1 ? ir_permute(b, ir_softmax(b, x), order) : NULL;
}

// The same for an axis of size 1 that parts the rows from their positions.
static Value *emit_reshaped_softmax(Builder *b, Match *match) {
  Value *x = match->values[NAME_X];
  const Value *reshaped = ir_operand(match->root, 0);
  bool fits = ir_rank(x) >= 2 && ir_rank(reshaped) > 2 && dim_is(ir_dim(reshaped, -2), 1) &&
              !dim_is(ir_dim(x, -2), 1) && dim_same(ir_dim(x, -1), ir_dim(reshaped, -1));
  return fits && ir_keeps_axes(reshaped->producer) ? ir_softmax(b, x) : NULL;
}

DEFINE_PATTERN(ramp, MAP(RELU6, ADD(X, NUMBER(3))));
DEFINE_PATTERN(over_root_2, TIMES(X, M_SQRT1_2));
DEFINE_PATTERN(negated_over_root_2, ONE_OF(TIMES(NEG(X), M_SQRT1_2), NEG(over_root_2), TIMES(X, -M_SQRT1_2)));
DEFINE_PATTERN(twice_normal_cdf,
               ONE_OF(ADD(NUMBER(1), MAP(ERF, over_root_2)), MAP(ERFC, negated_over_root_2)));

#define ROOT_OF_2_OVER_PI NUMBER(0.7978845608)
#define CUBIC NUMBER(0.044715)
DEFINE_PATTERN(cubic_term, MUL(CUBIC, MUL(MUL(X, X), X)));
DEFINE_PATTERN(square_term, ONE_OF(MUL(MUL(CUBIC, X), X), MUL(CUBIC, MUL(X, X))));
DEFINE_PATTERN(tanh_argument, ONE_OF(MUL(ROOT_OF_2_OVER_PI, ADD(X, cubic_term)),
                                     MUL(MUL(ROOT_OF_2_OVER_PI, X), ADD(NUMBER(1), square_term))));
DEFINE_PATTERN(twice_tanh_cdf, ADD(NUMBER(1), MAP(TANH, tanh_argument)));

DEFINE_PATTERN(negative_part, MUL(ANY(NAME_SLOPE), MAP(RELU, NEG(X))));
#define SLOPED MUL(ANY(NAME_SLOPE), X)
DEFINE_PATTERN(largest, ONE_OF(REDUCE(MAX, X), MAP(MAX, REDUCE(MAX, X), NUMBER(-INFINITY))));
DEFINE_PATTERN(shifted, NAMED(NAME_SHIFTED, SUB(X, largest)));

// JAX keeps the exponential's argument from growing, for the gradient's sake.
#define IS_POSITIVE NAMED(NAME_IS_POSITIVE, MAP(LESS, NUMBER(0), X))
DEFINE_PATTERN(saturating, MAP(EXPM1, MAP(SELECT, IS_POSITIVE, NUMBER(0), X)));
// As logaddexp(x, 0) has it.
DEFINE_PATTERN(difference, NAMED(NAME_SHIFTED, SUB(X, NUMBER(0))));
DEFINE_PATTERN(soft_relu, ADD(MAP(RELU, X), MAP(LOG1P, MAP(EXP, NEG(MAP(ABS, difference))))));

const Rule activation_rules[] = {
    {"relu", MAP(MAX, X, NUMBER(0)), emit_relu},
    {"relu6", MAP(MIN, MAP(RELU, X), NUMBER(6)), emit_relu6},
    {"elu", MAP(SELECT, IS_POSITIVE, X, saturating), emit_elu},
    {"selu", MUL(NUMBER(1.0507009874), MAP(SELECT, IS_POSITIVE, X, MUL(NUMBER(1.6732632424), saturating))),
     emit_selu},
    {"softplus", MAP(SELECT, MAP(NOT_EQUAL, difference, difference), ADD(X, NUMBER(0)), soft_relu),
     emit_softplus},
    {"sigmoid", DIV(NUMBER(1), ADD(NUMBER(1), MAP(EXP, NEG(X)))), emit_sigmoid},
    {"swish", MUL(X, MAP(SIGMOID, X)), emit_swish},
    {"hard_swish", ONE_OF(MUL(X, TIMES(ramp, 1.0 / 6)), TIMES(MUL(X, ramp), 1.0 / 6)), emit_hard_swish},
    {"gelu", PRODUCT_OF_THREE(NUMBER(0.5), X, twice_normal_cdf), emit_gelu},
    {"gelu", DIV(MUL(X, twice_normal_cdf), NUMBER(2)), emit_gelu},
    {"gelu", MUL(X, ADD(NUMBER(0.5), MUL(NUMBER(0.5), MAP(ERF, over_root_2)))), emit_gelu},
    {"gelu_tanh", PRODUCT_OF_THREE(NUMBER(0.5), X, twice_tanh_cdf), emit_gelu_tanh},
    {"prelu", ONE_OF(ADD(MAP(RELU, X), negative_part), SUB(MAP(RELU, X), negative_part)), emit_prelu},
    {"prelu", MAP(SELECT, ONE_OF(MAP(LESS, NUMBER(0), X), MAP(LESS_EQUAL, NUMBER(0), X)), X, SLOPED),
     emit_prelu},
    {"prelu", MAP(SELECT, ONE_OF(MAP(LESS, X, NUMBER(0)), MAP(LESS_EQUAL, X, NUMBER(0))), SLOPED, X),
     emit_prelu},
    {"softmax", DIV(NAMED(NAME_POWERS, MAP(EXP, SUB(X, largest))), REDUCE(SUM, ANY(NAME_POWERS))),
     emit_softmax},
    {"log_softmax", SUB(shifted, MAP(LOG, REDUCE(SUM, MAP(EXP, shifted)))), emit_log_softmax},
    {"permuted_softmax", INSTR(SOFTMAX, INSTR(PERMUTE, X)), emit_permuted_softmax},
    {"reshaped_softmax", INSTR(SOFTMAX, INSTR(RESHAPE, X)), emit_reshaped_softmax},
    {0},
};
