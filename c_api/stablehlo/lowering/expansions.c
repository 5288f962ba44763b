// Functions that JAX writes out as arithmetic, and that have an op of their own.
//
// Equal nodes are made only once. So a value is such an expansion if writing the expansion gives that very
// value.
#include "stablehlo/lowering/site.h"

// From the highest power down.
static Port polynomial(Emitter *e, Port x, const float *coefficients, size_t count) {
  Port sum = number_like(e, x, coefficients[0]);
  for (size_t i = 1; i < count; i++)
    sum = EMIT(e, "AddV2", EMIT(e, "Mul", sum, x), number_like(e, x, coefficients[i]));
  return sum;
}

static Port if_less(Emitter *e, Port x, double limit, Port below, Port otherwise) {
  return EMIT(e, "SelectV2", EMIT(e, "Less", x, number_like(e, x, limit)), below, otherwise);
}

// Cephes' approximation for float32, in the order of operations that CHLO gives it. Exact GELU is made of it.
static Port expand_erfc(Emitter *e, Port x) {
  static const float near[] = {7.85386146E-5F, -8.0101937E-4F, 0.00518832775F, -0.0268538129F,
                               0.112835854F,   -0.37612626F,   1.12837911F};
  static const float middle[] = {2.326820e-02F, -0.138703942F, 0.368742466F,  -0.582473278F, 0.621000468F,
                                 -0.494451523F, 3.404880e-01F, -0.274112701F, 0.563825965F};
  static const float far[] = {-10.477664F,  1.297720e+01F, -7.49551868F,  2.92101908F,
                              -1.01526523F, 0.42184633F,   -0.282076746F, 0.564189494F};
  Port one = number_like(e, x, 1), square = EMIT(e, "Mul", x, x), exponent = EMIT(e, "Neg", square);
  Port size = EMIT(e, "Abs", x), inverse = EMIT(e, "RealDiv", one, square);
  Port factor = if_less(e, size, 2, polynomial(e, inverse, middle, COUNT_OF(middle)),
                        polynomial(e, inverse, far, COUNT_OF(far)));
  Port tail = EMIT(e, "Mul", EMIT(e, "Mul", EMIT(e, "Exp", exponent), EMIT(e, "RealDiv", one, size)), factor);
  tail = if_less(e, exponent, -88.7228394F, number_like(e, x, 0), tail);
  tail = if_less(e, x, 0, EMIT(e, "Sub", number_like(e, x, 2), tail), tail);
  return if_less(e, size, 1,
                 EMIT(e, "Sub", one, EMIT(e, "Mul", x, polynomial(e, square, near, COUNT_OF(near)))), tail);
}

static Port contract_erfc(Emitter *e, Port select) {
  const Port *parts = select.node->inputs;
  if (!is_made_by(parts[0], "Less") || !is_made_by(parts[1], "Sub") || !is_made_by(parts[2], "SelectV2"))
    return select;
  Port size = parts[0].node->inputs[0];
  if (!is_made_by(size, "Abs") || dtype_of(size) != DT_FLOAT) return select;
  Port x = size.node->inputs[0];
  return ports_equal(expand_erfc(e, x), select) ? EMIT(e, "Erfc", x) : select;
}

// --- Sizes ---

Port size_quotient(Emitter *e, Port x, Port divisor) {
  Port most = EMIT(e, "Sub", divisor, number_like(e, x, 1));
  return EMIT(e, "FloorDiv", EMIT(e, "AddV2", x, if_less(e, x, 0, most, number_like(e, x, 0))), divisor);
}

Port size_remainder(Emitter *e, Port x, Port divisor) {
  return EMIT(e, "Sub", x, EMIT(e, "Mul", size_quotient(e, x, divisor), divisor));
}

Port size_sign(Emitter *e, Port x) {
  return EMIT(e, "Maximum", EMIT(e, "Minimum", x, number_like(e, x, 1)), number_like(e, x, -1));
}

// JAX floors a quotient by asking whether there is a remainder. Left so, each answer would need a plan of its
// own.
static Port contract_flooring(Emitter *e, Port select) {
  Port truncated = select.node->inputs[2], quotient = truncated;
  bool is_remainder = is_made_by(truncated, "Sub") && is_made_by(truncated.node->inputs[1], "Mul");
  if (is_remainder) quotient = truncated.node->inputs[1].node->inputs[0];
  if (!is_made_by(quotient, "FloorDiv") || !is_made_by(quotient.node->inputs[0], "AddV2")) return select;
  Port x = quotient.node->inputs[0].node->inputs[0], divisor = quotient.node->inputs[1];
  Port zero = number_like(e, x, 0), one = number_like(e, x, 1), remainder = size_remainder(e, x, divisor);
  Port has_remainder = EMIT(e, "NotEqual", remainder, zero), expansion;
  if (is_remainder) {
    Port is_negative = EMIT(e, "NotEqual", EMIT(e, "Less", remainder, zero), number_of(e, DT_BOOL, 0));
    expansion = EMIT(e, "SelectV2", EMIT(e, "LogicalAnd", is_negative, has_remainder),
                     EMIT(e, "AddV2", remainder, divisor), remainder);
  } else {
    Port is_negative = EMIT(e, "NotEqual", size_sign(e, x), one);
    quotient = size_quotient(e, x, divisor);
    expansion = EMIT(e, "SelectV2", EMIT(e, "LogicalAnd", is_negative, has_remainder),
                     EMIT(e, "Sub", quotient, one), quotient);
  }
  return ports_equal(expansion, select) ? EMIT(e, is_remainder ? "FloorMod" : "FloorDiv", x, divisor)
                                        : select;
}

Port contract_expansion(Emitter *e, Port select) {
  if (!is_made_by(select, "SelectV2")) return select;
  return dtype_of(select) == DT_FLOAT ? contract_erfc(e, select) : contract_flooring(e, select);
}
