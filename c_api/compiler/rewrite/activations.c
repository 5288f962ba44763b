// Activations, in the ways that libraries spell them.
#include <math.h>

#include "compiler/rewrite/pattern.h"

enum { NAME_X, NAME_SLOPE, NAME_POWERS };
#define X ANY(NAME_X)

#define DEFINE_EMIT(name, op) \
  static Value *name(Builder *b, Match *match) { return IR_MAP_OF(b, op, match->values[NAME_X]); }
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

#define RAMP MAP(RELU6, ADD(X, NUMBER(3)))
#define TWICE_NORMAL_CDF                                \
  ONE_OF(ADD(NUMBER(1), MAP(ERF, TIMES(X, M_SQRT1_2))), \
         MAP(ERFC, ONE_OF(TIMES(NEG(X), M_SQRT1_2), NEG(TIMES(X, M_SQRT1_2)), TIMES(X, -M_SQRT1_2))))

#define ROOT_OF_2_OVER_PI NUMBER(0.7978845608)
#define CUBIC NUMBER(0.044715)
#define TANH_ARGUMENT                                                \
  ONE_OF(                                                            \
      MUL(ROOT_OF_2_OVER_PI, ADD(X, MUL(CUBIC, MUL(MUL(X, X), X)))), \
      MUL(MUL(ROOT_OF_2_OVER_PI, X), ADD(NUMBER(1), ONE_OF(MUL(MUL(CUBIC, X), X), MUL(CUBIC, MUL(X, X))))))

#define NEGATIVE_PART MUL(ANY(NAME_SLOPE), MAP(RELU, NEG(X)))
#define SLOPED MUL(ANY(NAME_SLOPE), X)
#define LARGEST ONE_OF(REDUCE(MAX, X), MAP(MAX, REDUCE(MAX, X), NUMBER(-INFINITY)))

const Rule activation_rules[] = {
    {"sigmoid", DIV(NUMBER(1), ADD(NUMBER(1), MAP(EXP, NEG(X)))), emit_sigmoid},
    {"swish", MUL(X, MAP(SIGMOID, X)), emit_swish},
    {"hard_swish", ONE_OF(MUL(X, TIMES(RAMP, 1.0 / 6)), TIMES(MUL(X, RAMP), 1.0 / 6)), emit_hard_swish},
    {"gelu", PRODUCT_OF_THREE(NUMBER(0.5), X, TWICE_NORMAL_CDF), emit_gelu},
    {"gelu", DIV(MUL(X, TWICE_NORMAL_CDF), NUMBER(2)), emit_gelu},
    {"gelu", MUL(X, ADD(NUMBER(0.5), MUL(NUMBER(0.5), MAP(ERF, TIMES(X, M_SQRT1_2))))), emit_gelu},
    {"gelu_tanh", PRODUCT_OF_THREE(NUMBER(0.5), X, ADD(NUMBER(1), MAP(TANH, TANH_ARGUMENT))), emit_gelu_tanh},
    {"prelu", ONE_OF(ADD(MAP(RELU, X), NEGATIVE_PART), SUB(MAP(RELU, X), NEGATIVE_PART)), emit_prelu},
    {"prelu", MAP(SELECT, ONE_OF(MAP(LESS, NUMBER(0), X), MAP(LESS_EQUAL, NUMBER(0), X)), X, SLOPED),
     emit_prelu},
    {"prelu", MAP(SELECT, ONE_OF(MAP(LESS, X, NUMBER(0)), MAP(LESS_EQUAL, X, NUMBER(0))), SLOPED, X),
     emit_prelu},
    {"softmax", DIV(NAMED(NAME_POWERS, MAP(EXP, SUB(X, LARGEST))), REDUCE(SUM, ANY(NAME_POWERS))),
     emit_softmax},
    {0},
};
