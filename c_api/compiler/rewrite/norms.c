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

DEFINE_PATTERN(mean, NAMED(NAME_MEAN, REDUCE(MEAN, X)));
DEFINE_PATTERN(centred, NAMED(NAME_CENTRED, SUB(X, mean)));
DEFINE_PATTERN(mean_square, REDUCE(MEAN, MUL(X, X)));
DEFINE_PATTERN(raw_variance, SUB(mean_square, MUL(mean, ANY(NAME_MEAN))));
DEFINE_PATTERN(variance,
               ONE_OF(REDUCE(MEAN, MUL(centred, ANY(NAME_CENTRED))), raw_variance, MAP(RELU, raw_variance)));

#define GUARDED(spread) ADD(spread, SCALAR(NAME_EPSILON))
#define INVERSE(spread, root) ONE_OF(MAP(RSQRT, GUARDED(spread)), DIV(NUMBER(1), root), MAP(RECIPROCAL, root))
#define FACTOR(inverse) NAMED(NAME_FACTOR, ONE_OF(inverse, MUL(inverse, ANY(NAME_GAMMA))))
DEFINE_PATTERN(deviation, MAP(SQRT, GUARDED(variance)));
DEFINE_PATTERN(inverse_deviation, INVERSE(variance, deviation));
DEFINE_PATTERN(layer_factor, FACTOR(inverse_deviation));
DEFINE_PATTERN(rms, MAP(SQRT, GUARDED(mean_square)));
DEFINE_PATTERN(inverse_rms, INVERSE(mean_square, rms));
DEFINE_PATTERN(rms_factor, FACTOR(inverse_rms));

// As tf.nn.batch_normalization has it: x * factor + (beta - mean * factor).
DEFINE_PATTERN(negative_shift, MUL(NEG(mean), ANY(NAME_FACTOR)));
DEFINE_PATTERN(layer_shift, ONE_OF(SUB(ANY(NAME_BETA), MUL(mean, ANY(NAME_FACTOR))),
                                   ADD(negative_shift, ANY(NAME_BETA)), negative_shift));

const Rule norm_rules[] = {
    {"mean", DIV(REDUCE(SUM, X), ANY(NAME_COUNT)), emit_mean},
    {"layer_norm", ONE_OF(MUL(centred, layer_factor), DIV(centred, deviation)), emit_norm},
    {"layer_norm", ADD(MUL(X, layer_factor), layer_shift), emit_norm},
    {"rms_norm", ONE_OF(MUL(X, rms_factor), DIV(X, rms)), emit_norm},
    {"norm_plus_zero", ADD(NAMED(NAME_NORM, INSTR(NORM, X)), NUMBER(0)), emit_same_norm},
    {"reshaped_norm", INSTR(RESHAPE, NAMED(NAME_NORM, INSTR(NORM, X))), emit_reshaped_norm},
    {0},
};
