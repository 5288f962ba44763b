// Norms over any axes, from their moments: layer, instance, group and RMS norms are all one instruction.
#include "compiler/rewrite/pattern.h"

enum {
  NAME_X,
  NAME_MEAN,
  NAME_CENTRED,
  NAME_FACTOR,
  NAME_EPSILON,
  NAME_GAMMA,
  NAME_BETA,
  NAME_COUNT,
  NAME_NORM
};
#define X ANY(NAME_X)

// JAX divides by an open size as a float.
static bool is_count(const Value *divisor, Dim count) {
  double number;
  if (ir_is_number(divisor, &number)) return dim_static(count) > 0 && number == (double)dim_static(count);
  while (ir_made_by(divisor, IR_RESHAPE)) divisor = ir_operand(divisor->producer, 0);
  const Value *size = ir_made_by_map(divisor, MAP_CONVERT) ? ir_operand(divisor->producer, 0) : NULL;
  return size && size->elements && !ir_rank(size) && dim_same(size->elements[0], count) &&
         dim_assume_between(count, DIM(1), DIM(INT32_MAX));
}

static Value *emit_mean(Builder *b, Match *match) {
  Value *x = match->values[NAME_X];
  Dim count = DIM(1);
  for (int axis = 0; axis < ir_rank(x); axis++)
    if (match->axes >> axis & 1) count = dim_times(count, ir_dim(x, axis));
  return is_count(match->values[NAME_COUNT], count) ? ir_reduce(b, REDUCE_MEAN, x, match->axes) : NULL;
}

static Value *emit_norm(Builder *b, Match *match) {
  Value *const *values = match->values;
  double epsilon = 0;
  if (!ir_can_norm(ir_rank(values[NAME_X]), match->axes)) return decline(match, "its axes are too scattered");
  ir_is_number(values[NAME_EPSILON], &epsilon);
  Value *result = ir_norm(b, values[NAME_X], match->axes, values[NAME_MEAN], (float)epsilon);
  if (values[NAME_GAMMA]) result = IR_MAP_OF(b, MUL, result, values[NAME_GAMMA]);
  return values[NAME_BETA] ? IR_MAP_OF(b, ADD, result, values[NAME_BETA]) : result;
}

// Only the sign of a zero can differ, which a norm does not keep in any case.
static Value *emit_same_norm(Builder *b, Match *match) { return match->values[NAME_NORM]; }

// A norm of runs of memory can be taken in any shape whose last axes make up such a run.
static Value *emit_reshaped_norm(Builder *b, Match *match) {
  const Instr *norm = match->values[NAME_NORM]->producer;
  const Dims *from = ir_result(norm)->shape, *to = ir_result(match->root)->shape;
  if (norm->norm.groups > 1) return NULL;
  int begin = from->rank;
  while (begin > 0 && (norm->norm.axes >> (begin - 1) & 1)) begin--;
  for (int axis = 0; axis < begin; axis++)
    if ((norm->norm.axes >> axis & 1) && !dim_is(from->at[axis], 1)) return NULL;
  for (int axis = to->rank - 1; axis >= 0; axis--)
    if (dim_same(dims_product(to, axis, to->rank), dims_product(from, begin, from->rank)))
      return ir_norm(b, ir_reshape(b, match->values[NAME_X], to), (1U << to->rank) - (1U << axis),
                     norm->norm.is_centred, norm->norm.epsilon);
  return NULL;
}

#define MEAN NAMED(NAME_MEAN, REDUCE(MEAN, X))
#define CENTRED NAMED(NAME_CENTRED, SUB(X, MEAN))
#define MEAN_SQUARE REDUCE(MEAN, MUL(X, X))
#define RAW_VARIANCE SUB(MEAN_SQUARE, MUL(MEAN, ANY(NAME_MEAN)))
#define VARIANCE ONE_OF(REDUCE(MEAN, MUL(CENTRED, ANY(NAME_CENTRED))), RAW_VARIANCE, MAP(RELU, RAW_VARIANCE))

#define DEVIATION(variance) MAP(SQRT, ADD(variance, SCALAR(NAME_EPSILON)))
#define INVERSE(variance)                                                                      \
  ONE_OF(MAP(RSQRT, ADD(variance, SCALAR(NAME_EPSILON))), DIV(NUMBER(1), DEVIATION(variance)), \
         MAP(RECIPROCAL, DEVIATION(variance)))
#define FACTOR(variance) \
  NAMED(NAME_FACTOR, ONE_OF(INVERSE(variance), MUL(INVERSE(variance), ANY(NAME_GAMMA))))
#define NORMALISED(x, variance) ONE_OF(MUL(x, FACTOR(variance)), DIV(x, DEVIATION(variance)))

// As tf.nn.batch_normalization has it: x * factor + (beta - mean * factor).
#define NEGATIVE_SHIFT MUL(NEG(MEAN), ANY(NAME_FACTOR))
#define SHIFT                                                                                   \
  ONE_OF(SUB(ANY(NAME_BETA), MUL(MEAN, ANY(NAME_FACTOR))), ADD(NEGATIVE_SHIFT, ANY(NAME_BETA)), \
         NEGATIVE_SHIFT)

const Rule norm_rules[] = {
    {"mean", DIV(REDUCE(SUM, X), ANY(NAME_COUNT)), emit_mean},
    {"layer_norm", NORMALISED(CENTRED, VARIANCE), emit_norm},
    {"layer_norm", ADD(MUL(X, FACTOR(VARIANCE)), SHIFT), emit_norm},
    {"rms_norm", NORMALISED(X, MEAN_SQUARE), emit_norm},
    {"norm_plus_zero", ADD(NAMED(NAME_NORM, INSTR(NORM, X)), NUMBER(0)), emit_same_norm},
    {"reshaped_norm", INSTR(RESHAPE, NAMED(NAME_NORM, INSTR(NORM, X))), emit_reshaped_norm},
    {0},
};
