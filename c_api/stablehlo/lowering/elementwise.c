// Elementwise ops. Where TensorFlow's differ at the edges (division by zero, long shifts), kernels of our own
// serve.
#include "stablehlo/lowering/site.h"

static bool is_complex(Port x) { return dtype_in(dtype_of(x), COMPLEX_TYPES); }
static bool is_integer(Port x) { return dtype_in(dtype_of(x), INTEGER_TYPES); }

static Port lower_plainly(Site *site) {
  return emit_op(site->e, site->rule->op, NULL, site->inputs, site->count);
}

static Port lower_by_own(Site *site, const char *op) {
  return emit_own(site->e, op, NULL, site->inputs, site->count, &(DType){dtype_of(INPUT(0))}, 1);
}

static Port lower_own(Site *site) { return lower_by_own(site, site->rule->op); }

// --- Comparisons ---

static Port part_of(Emitter *e, const char *op, Port z) {
  return EMIT_WITH(e, op, SETTINGS(SET_TYPE("Tout", dtype_of(z) == DT_COMPLEX64 ? DT_FLOAT : DT_DOUBLE)), z);
}

enum { EQUAL, NOT_EQUAL, AT_LEAST, ABOVE, AT_MOST, BELOW };

// Complex numbers are ordered by their real parts, and then by their imaginary ones.
static Port compare(Emitter *e, int64_t direction, Port a, Port b) {
  static const char *const ops[] = {"Equal", "NotEqual", "GreaterEqual", "Greater", "LessEqual", "Less"};
  EXPECT(e, direction >= EQUAL && direction <= BELOW, "There is no comparison of code %jd", direction);
  if (!is_complex(a) || direction <= NOT_EQUAL) return EMIT(e, ops[direction], a, b);
  Port real_a = part_of(e, "Real", a), real_b = part_of(e, "Real", b);
  return EMIT(e, "SelectV2", EMIT(e, "Equal", real_a, real_b),
              EMIT(e, ops[direction], part_of(e, "Imag", a), part_of(e, "Imag", b)),
              EMIT(e, ops[direction], real_a, real_b));
}

static Port lower_compare(Site *site) {
  enum { TOTAL_ORDER = 2 };
  for (int i = 0; i < 2 && int_attr(site, "compare_type") == TOTAL_ORDER; i++)
    INPUT(i) = build_order_keys(site->e, INPUT(i));
  return compare(site->e, int_attr(site, "comparison_direction"), INPUT(0), INPUT(1));
}

static Port extreme(Emitter *e, int direction, Port a, Port b) {
  if (is_complex(a)) return EMIT(e, "SelectV2", compare(e, direction, a, b), a, b);
  if (dtype_of(a) == DT_BOOL) return EMIT(e, direction == ABOVE ? "LogicalOr" : "LogicalAnd", a, b);
  return EMIT(e, direction == ABOVE ? "Maximum" : "Minimum", a, b);
}

static Port lower_extreme(Site *site) { return extreme(site->e, site->rule->variant, INPUT(0), INPUT(1)); }

static Port lower_clamp(Site *site) {
  return extreme(site->e, BELOW, extreme(site->e, ABOVE, INPUT(1), INPUT(0)), INPUT(2));
}

static Port lower_select(Site *site) {
  Emitter *e = site->e;
  // JAX makes a causal mask so.
  if (dtype_of(INPUT(1)) == DT_BOOL && ports_equal(INPUT(1), number_of(e, DT_BOOL, 1)) &&
      ports_equal(INPUT(2), number_of(e, DT_BOOL, 0)))
    return INPUT(0);
  return contract_expansion(e, lower_plainly(site));
}

// --- Arithmetic ---

// The variant says which op stands in for bools.
enum { BY_OR, BY_AND, BY_NOT_EQUAL, BY_NOT };
static Port lower_with_bools(Site *site) {
  static const char *const logical[] = {"LogicalOr", "LogicalAnd", "NotEqual", "LogicalNot"};
  if (dtype_of(INPUT(0)) != DT_BOOL) return lower_plainly(site);
  return emit_op(site->e, logical[site->rule->variant], NULL, site->inputs, site->count);
}

// Scalars may be sizes, which the compiler can follow through floor divisions and comparisons alone.
static bool may_be_size(Port x) { return !rank_of(x) && dtype_in(dtype_of(x), INDEX_TYPES); }

static bool divides_size(const Site *site) {
  double divisor;
  return may_be_size(INPUT(0)) && constant_number(INPUT(1), &divisor) && divisor >= 1;
}

static Port lower_divide(Site *site) {
  if (divides_size(site)) return size_quotient(site->e, INPUT(0), INPUT(1));
  return is_integer(INPUT(0)) ? lower_by_own(site, "_HloEachDivide") : lower_plainly(site);
}

static Port lower_remainder(Site *site) {
  if (divides_size(site)) return size_remainder(site->e, INPUT(0), INPUT(1));
  return is_integer(INPUT(0)) ? lower_by_own(site, "_HloEachRemainder") : lower_plainly(site);
}

static Port lower_power(Site *site) {
  return is_integer(INPUT(0)) ? lower_by_own(site, "_HloEachPower") : lower_plainly(site);
}

static Port lower_sign(Site *site) {
  return may_be_size(INPUT(0)) ? size_sign(site->e, INPUT(0)) : lower_by_own(site, "_HloEachSign");
}

static Port lower_abs(Site *site) {
  if (dtype_in(dtype_of(INPUT(0)), UNSIGNED_TYPES)) return INPUT(0);
  return is_complex(INPUT(0)) ? part_of(site->e, "ComplexAbs", INPUT(0)) : lower_plainly(site);
}

static Port lower_atan2(Site *site) {
  return is_complex(INPUT(0)) ? lower_by_own(site, "_HloEachAtan2") : lower_plainly(site);
}

static Port lower_population(Site *site) { return cast_to(site->e, lower_plainly(site), dtype_of(INPUT(0))); }

// --- Types ---

static Port lower_real(Site *site) {
  return is_complex(INPUT(0)) ? part_of(site->e, "Real", INPUT(0)) : INPUT(0);
}

static Port lower_imag(Site *site) {
  return is_complex(INPUT(0)) ? part_of(site->e, "Imag", INPUT(0)) : EMIT(site->e, "ZerosLike", INPUT(0));
}

static Port lower_complex(Site *site) {
  return EMIT_WITH(site->e, "Complex", SETTINGS(SET_TYPE("Tout", result_dtype(site))), INPUT(0), INPUT(1));
}

// As in XLA, a float that an integer cannot hold gives the nearest one, and NaN gives zero.
static Port lower_convert(Site *site) {
  Emitter *e = site->e;
  const HloType *type = result_type(site);
  Port x = INPUT(0);
  if (type->dtype == DT_BOOL && is_complex(x)) return EMIT(e, "NotEqual", x, number_like(e, x, 0));
  if (!dtype_in(type->dtype, INTEGER_TYPES) || !dtype_in(dtype_of(x), FLOAT_TYPES | COMPLEX_TYPES))
    return cast_to(e, x, type->dtype);
  x = emit_own(e, "_HloEachSaturate", NULL, PORTS(lower_real(site)), &type->dtype, 1);
  if (!type->narrow_bits) return x;
  int count = 1 << type->narrow_bits, lowest = type->dtype == DT_INT8 ? -count / 2 : 0;
  return EMIT(e, "Maximum", EMIT(e, "Minimum", x, number_like(e, x, lowest + count - 1)),
              number_like(e, x, lowest));
}

static Port lower_bitcast(Site *site) {
  Emitter *e = site->e;
  const HloType *from = site->operands[0].type, *into = result_type(site);
  Port x = from->quantization ? to_stored(e, INPUT(0), from) : INPUT(0);
  DType stored = into->quantization ? into->quantization->storage : into->dtype;
  if (stored != dtype_of(x) && (stored == DT_BOOL || dtype_of(x) == DT_BOOL))
    return refuse(e, UNIMPLEMENTED, "The bits of bools cannot be converted");
  if (stored != dtype_of(x)) x = EMIT_WITH(e, "Bitcast", SETTINGS(SET_TYPE("type", stored)), x);
  return into->quantization ? from_stored(e, x, into) : x;
}

static Port lower_reduce_precision(Site *site) {
  return build_reduce_precision(site->e, INPUT(0), int_attr(site, "exponent_bits"),
                                int_attr(site, "mantissa_bits"));
}

static Port lower_map(Site *site) {
  SCOPED(computation_free) Computation body = {0};
  lower_computation(site, region_of(site, 0), &body);
  bool fits = body.arguments.count == (size_t)site->count && body.results.count == 1;
  for (int i = 0; fits && i < site->count; i++) fits = body.arguments.items[i] == dtype_of(INPUT(i));
  EXPECT(site->e, fits, "The body must take a value of each operand, and give one");
  return emit_computing(site->e, "_HloMap", &body, NULL, site->inputs, site->count, body.results.items, 1);
}

#define PLAIN(name, count, op) {name, lower_plainly, count, BROADCASTS, op}

const Rule hlo_elementwise_rules[] = {
    {"add", lower_with_bools, 2, BROADCASTS, "AddV2", BY_OR},
    {"multiply", lower_with_bools, 2, BROADCASTS, "Mul", BY_AND},
    {"and", lower_with_bools, 2, BROADCASTS, "BitwiseAnd", BY_AND},
    {"or", lower_with_bools, 2, BROADCASTS, "BitwiseOr", BY_OR},
    {"xor", lower_with_bools, 2, BROADCASTS, "BitwiseXor", BY_NOT_EQUAL},
    {"not", lower_with_bools, 1, BROADCASTS, "Invert", BY_NOT},
    {"divide", lower_divide, 2, BROADCASTS, "RealDiv"},
    {"remainder", lower_remainder, 2, BROADCASTS, "TruncateMod"},
    {"power", lower_power, 2, BROADCASTS, "Pow"},
    {"atan2", lower_atan2, 2, BROADCASTS, "Atan2"},
    {"maximum", lower_extreme, 2, BROADCASTS, .variant = ABOVE},
    {"minimum", lower_extreme, 2, BROADCASTS, .variant = BELOW},
    {"clamp", lower_clamp, 3, BROADCASTS},
    {"select", lower_select, 3, BROADCASTS, "SelectV2"},
    {"compare", lower_compare, 2, BROADCASTS},
    {"abs", lower_abs, 1, BROADCASTS, "Abs"},
    {"sign", lower_sign, 1, BROADCASTS},
    {"real", lower_real, 1, BROADCASTS},
    {"imag", lower_imag, 1, BROADCASTS},
    {"complex", lower_complex, 2, BROADCASTS},
    {"convert", lower_convert, 1, BROADCASTS},
    {"uniform_quantize", lower_convert, 1},
    {"uniform_dequantize", lower_convert, 1},
    {"bitcast_convert", lower_bitcast, 1, WHOLE_BYTES},
    {"reduce_precision", lower_reduce_precision, 1, BROADCASTS},
    {"map", lower_map, ANY_COUNT},
    {"popcnt", lower_population, 1, BROADCASTS | WHOLE_BYTES, "PopulationCount"},
    {"count_leading_zeros", lower_own, 1, BROADCASTS | WHOLE_BYTES, "_HloEachLeadingZeros"},
    {"shift_left", lower_own, 2, BROADCASTS, "_HloEachShiftLeft"},
    {"shift_right_logical", lower_own, 2, BROADCASTS | WHOLE_BYTES, "_HloEachShiftRight"},
    {"shift_right_arithmetic", lower_own, 2, BROADCASTS | WHOLE_BYTES, "_HloEachShiftRightSigned"},
    {"cbrt", lower_own, 1, BROADCASTS, "_HloEachCbrt"},
    {"round_nearest_afz", lower_own, 1, BROADCASTS, "_HloEachRound"},
    PLAIN("subtract", 2, "Sub"),
    PLAIN("negate", 1, "Neg"),
    PLAIN("ceil", 1, "Ceil"),
    PLAIN("floor", 1, "Floor"),
    PLAIN("round_nearest_even", 1, "Rint"),
    PLAIN("is_finite", 1, "IsFinite"),
    PLAIN("sqrt", 1, "Sqrt"),
    PLAIN("rsqrt", 1, "Rsqrt"),
    PLAIN("exponential", 1, "Exp"),
    PLAIN("exponential_minus_one", 1, "Expm1"),
    PLAIN("log", 1, "Log"),
    PLAIN("log_plus_one", 1, "Log1p"),
    PLAIN("logistic", 1, "Sigmoid"),
    PLAIN("sine", 1, "Sin"),
    PLAIN("cosine", 1, "Cos"),
    PLAIN("tan", 1, "Tan"),
    PLAIN("tanh", 1, "Tanh"),
    {0},
};
