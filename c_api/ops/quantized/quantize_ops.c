// Quantising, and simulating it in floats. A range serves the whole tensor, or one slice along an axis.
#include <float.h>
#include <tgmath.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/elementwise.h"
#include "ops/drivers/reduce.h"
#include "ops/quantized/nudging.h"

// out = (round((clamp(x, low, high) - origin) * scale + shift) + offset) * step, each in the loop's own
// precision.
enum { LOW, HIGH, ORIGIN, SCALE, SHIFT, OFFSET, STEP, TERMS };
typedef enum Rounding { DOWN, HALF_TO_EVEN, HALF_AWAY, NONE } Rounding;

#define ROUND_AWAY(x) copysign(ROUND_DOWN(fabs(x)) + (fabs(x) - ROUND_DOWN(fabs(x)) >= (T)0.5), x)
#define TERM(index) ((const T *)own.in[1 + (index)])[i]
#define QUANTIZE_LOOP(DTYPE, Type, name, rounded)                          \
  SPAN_LOOP(DTYPE, Type, name, T, ((rounded) + TERM(OFFSET)) * TERM(STEP), \
            capped = OPERAND(0) > TERM(HIGH) ? TERM(HIGH) : OPERAND(0),    \
            x = ((capped < TERM(LOW) ? TERM(LOW) : capped) - TERM(ORIGIN)) * TERM(SCALE) + TERM(SHIFT))
EACH_FLOAT(QUANTIZE_LOOP, down, ROUND_DOWN(x))
EACH_FLOAT(QUANTIZE_LOOP, to_even, ROUND_EVEN(x))
EACH_FLOAT(QUANTIZE_LOOP, away, ROUND_AWAY(x))
EACH_FLOAT(QUANTIZE_LOOP, unrounded, x)

// Sets one slice's terms from its range. It finds them neutral.
typedef Status *(*TermMaker)(const OpContext *ctx, double low, double high, double *terms);

typedef struct Ranges {
  int axis;  // Or UNKNOWN, for one range.
  int64_t count;
  const double *lows, *highs;
} Ranges;

typedef struct WholeRange {
  Quantizer quantizer;
  const float *in;
  float *out;
} WholeRange;

static void quantize_floats(void *context, int64_t begin, int64_t end, int worker) {
  const WholeRange *job = context;
  floats_quantize(job->out + begin, job->in + begin, end - begin, &job->quantizer);
}

static Status *apply_terms(OpContext *ctx, const Ranges *ranges, TermMaker make, Rounding rounding,
                           const Tensor *out, const Tensor *in) {
  static const Elementwise loops[] = {{{EACH_FLOAT(LOOP_ENTRY, down)}, 2},
                                      {{EACH_FLOAT(LOOP_ENTRY, to_even)}, 2},
                                      {{EACH_FLOAT(LOOP_ENTRY, away)}, 2},
                                      {{EACH_FLOAT(LOOP_ENTRY, unrounded)}, 2}};
  Shape shape = SHAPE(ranges->count);
  for (int axis = ranges->axis; axis >= 0 && ++axis < tensor_rank(in);) shape.dims[shape.rank++] = 1;
  Tensor columns[TERMS];
  const Tensor *operands[1 + TERMS] = {in};
  for (int term = 0; term < TERMS; term++) {
    columns[term] = (Tensor){in->dtype, NULL, op_scratch(ctx, ranges->count, dtype_size(in->dtype)), shape};
    TRY_ALLOC(columns[term].data);
    operands[1 + term] = &columns[term];
  }
  for (int64_t i = 0; i < ranges->count; i++) {
    double terms[TERMS] = {[LOW] = -INFINITY, [HIGH] = INFINITY, [SCALE] = 1,
                           [SHIFT] = -0.0,    [OFFSET] = -0.0,   [STEP] = 1};
    TRY(make(ctx, ranges->lows[i], ranges->highs[i], terms));
    for (int term = 0; term < TERMS; term++)
      convert_row(in->dtype, tensor_at(&columns[term], i), DT_DOUBLE, &terms[term], 1);
  }
  if (ranges->count == 1 && in->dtype == DT_FLOAT && rounding != HALF_AWAY) {
    float t[TERMS];
    for (int term = 0; term < TERMS; term++) t[term] = *(const float *)columns[term].data;
    UnaryOp how = rounding == DOWN ? UNARY_FLOOR : rounding == NONE ? UNARY_IDENTITY : UNARY_ROUND;
    WholeRange job = {
        {t[LOW], t[HIGH], t[ORIGIN], t[SCALE], t[SHIFT], t[OFFSET], t[STEP], how}, in->data, out->data};
    parallel_for(ctx->run->threads, tensor_count(out), 0.5, quantize_floats, &job);
    return OK;
  }
  return map_tensors(ctx->run->threads, &loops[rounding], NULL, out, operands, 1 + TERMS);
}

enum { WHOLE, LAST_AXIS, BY_ATTR };

static Status *range_axis(const OpContext *ctx, int *axis) {
  int rank = tensor_rank(IN(0)) == UNKNOWN ? MAX_RANK : tensor_rank(IN(0));
  int64_t given = ctx->op->variant == BY_ATTR     ? attr_int(ctx->attrs, "axis")
                  : ctx->op->variant == LAST_AXIS ? MAX(rank - 1, 0)
                                                  : UNKNOWN;
  REQUIRE(given >= UNKNOWN && given < rank, "Axis %jd is not -1, nor one of shape %s", given,
          SHAPE_TEXT(IN_SHAPE(0)));
  *axis = (int)given;
  return OK;
}

static bool finds_range(const OpContext *ctx) {
  return attrs_find(ctx->attrs, "range_given") && !attr_bool(ctx->attrs, "range_given");
}

static Status *shape_quantize(OpContext *ctx) {
  int axis = UNKNOWN;
  TRY(range_axis(ctx, &axis));
  Shape range = axis == UNKNOWN ? SCALAR_SHAPE : SHAPE(tensor_dim(IN(0), axis));
  TRY(require_scalars(ctx, 3, ctx->num_inputs));
  for (int i = 1; i < MIN(ctx->num_inputs, 3) && !finds_range(ctx); i++) {
    // The ops to and from integers take a whole tensor's range in a vector, too.
    if (axis == UNKNOWN && attrs_find(ctx->attrs, "mode"))
      TRY(require_single(ctx, i));
    else
      TRY(require_shape(ctx, i, &range));
  }
  for (int i = 1; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = range;
  return shape_unchanged(ctx);
}

static Status *read_ranges(OpContext *ctx, Ranges *ranges) {
  TRY(range_axis(ctx, &ranges->axis));
  ranges->count = ranges->axis == UNKNOWN ? 1 : tensor_dim(IN(0), ranges->axis);
  double *bounds = SCRATCH(double, dim_multiply(ranges->count, 2));
  TRY_ALLOC(bounds);
  for (int side = 0; side < 2; side++) {
    double *bound = bounds + side * ranges->count;
    if (finds_range(ctx)) {
      void *found = op_scratch(ctx, ranges->count, dtype_size(IN(0)->dtype));
      TRY_ALLOC(found);
      TRY(reduce_axes(ctx, side ? BINARY_MAX : BINARY_MIN, IN(0)->dtype, found, IN(0)->data, IN_SHAPE(0),
                      ranges->axis == UNKNOWN ? ~0U : ~(1U << ranges->axis)));
      convert_row(DT_DOUBLE, bound, IN(0)->dtype, found, ranges->count);
    } else if (attrs_find(ctx->attrs, "input_min")) {
      *bound = attr_float(ctx->attrs, side ? "input_max" : "input_min");
    } else if (ctx->num_inputs == 1) {
      *bound = attr_float(ctx->attrs, side ? "max" : "min");
    } else {
      convert_row(DT_DOUBLE, bound, IN(1 + side)->dtype, IN(1 + side)->data, ranges->count);
    }
  }
  ranges->lows = bounds;
  ranges->highs = bounds + ranges->count;
  return OK;
}

static Status *fake_terms(const OpContext *ctx, double low, double high, double *terms) {
  Nudged nudged;
  TRY(nudge_range(ctx, (float)low, (float)high, &nudged));
  if (nudged.is_empty) {
    terms[LOW] = 0;
    terms[HIGH] = 0;
    terms[SHIFT] = 0;
    return OK;
  }
  terms[LOW] = nudged.low;
  terms[ORIGIN] = nudged.low;
  terms[HIGH] = nudged.high;
  terms[SCALE] = nudged.scale;
  terms[SHIFT] = 0.5;
  terms[OFFSET] = nudged.low_in_steps;
  terms[STEP] = nudged.step;
  return OK;
}

static Status *run_fake(OpContext *ctx) {
  Ranges ranges;
  TRY(read_ranges(ctx, &ranges));
  return apply_terms(ctx, &ranges, fake_terms, DOWN, OUT(0), IN(0));
}

// The largest scale at which both ends of the range fit among the integers [least, most].
static double fitting_scale(double low, double high, double least, double most, double largest) {
  double from_low = least * low > 0 ? least / low : largest,
         from_high = most * high > 0 ? most / high : largest;
  return MIN(from_low, from_high);
}

static Status *round_trip_terms(const OpContext *ctx, double low, double high, double *terms) {
  int64_t bits = ctx->num_inputs > 3 ? tensor_int(IN(3), 0) : attr_int(ctx->attrs, "num_bits");
  bool is_signed = attr_bool(ctx->attrs, "signed_input"), is_double = IN(0)->dtype == DT_DOUBLE;
  REQUIRE(bits > 0 && bits < 63 - is_signed, "num_bits is out of range: %jd", bits);
  REQUIRE(finds_range(ctx) || low <= high, "Invalid range: input_min %g > input_max %g", low, high);
  double steps = ldexp(1.0, (int)bits - is_signed),
         least = is_signed ? attr_bool(ctx->attrs, "narrow_range") - steps : 0, most = steps - 1;
  terms[SCALE] = fitting_scale(low, high, least, most, is_double ? DBL_MAX : FLT_MAX);
  bool low_decides = least * low > 0 && terms[SCALE] == least / low && terms[SCALE] != most / high;
  terms[STEP] = low_decides ? low / least : high / most;
  if (!is_double) terms[STEP] = (float)terms[STEP];
  if (attr_is(ctx->attrs, "round_mode", "HALF_UP")) terms[SHIFT] = 0.5;
  if (finds_range(ctx)) return OK;
  terms[LOW] = low_decides ? low : least * terms[STEP];
  terms[HIGH] = low_decides ? most * terms[STEP] : high;
  return OK;
}

static Status *run_round_trip(OpContext *ctx) {
  Ranges ranges;
  TRY(read_ranges(ctx, &ranges));
  return apply_terms(ctx, &ranges, round_trip_terms,
                     attr_is(ctx->attrs, "round_mode", "HALF_UP") ? DOWN : HALF_TO_EVEN, OUT(0), IN(0));
}

// The ends of attr T, a quantized type.
static double least_integer(const OpContext *ctx) {
  DType dtype = attr_type(ctx->attrs, "T");
  return dtype_in(storage_type(dtype), SIGNED_TYPES) ? -ldexp(0.5, 8 * (int)dtype_size(dtype)) : 0;
}
static double most_integer(const OpContext *ctx) {
  return least_integer(ctx) + ldexp(1.0, 8 * (int)dtype_size(attr_type(ctx->attrs, "T"))) - 1;
}
static bool mode_is(const OpContext *ctx, const char *mode) { return attr_is(ctx->attrs, "mode", mode); }

static float symmetric_scale(const OpContext *ctx, double low, double high) {
  return (float)fitting_scale(low, high, (float)(least_integer(ctx) + attr_bool(ctx->attrs, "narrow_range")),
                              (float)most_integer(ctx), FLT_MAX);
}

// Widens a range to hold zero and have some width. Gives the range that the integers then stand for.
static void adjust_range(const OpContext *ctx, float *low, float *high, float *scale) {
  float least_width = MAX(1, MAX(fabs(*low), fabs(*high))) * attr_float(ctx->attrs, "ensure_minimum_range");
  *low = MIN(0, *low);
  *high = MAX(0, MAX(*high, *low + least_width));
  *scale = (float)((most_integer(ctx) - least_integer(ctx)) / (*high - *low));
  if (!mode_is(ctx, "SCALED")) return;
  *scale = symmetric_scale(ctx, *low, *high);
  *low = (float)(least_integer(ctx) + attr_bool(ctx->attrs, "narrow_range")) / *scale;
  if (!isnormal(*low)) *low = 0;
  *high = (float)most_integer(ctx) / *scale;
}

static Status *quantize_terms(const OpContext *ctx, double given_low, double given_high, double *terms) {
  REQUIRE(!(given_high < given_low), "input_max_range must be larger than input_min_range.");
  float low = (float)given_low, high = (float)given_high, scale;
  adjust_range(ctx, &low, &high, &scale);
  terms[SCALE] = scale;
  if (mode_is(ctx, "MIN_FIRST")) {
    terms[OFFSET] = least_integer(ctx) - round(low * scale);
    return OK;
  }
  terms[LOW] = low;
  terms[HIGH] = high;
  if (mode_is(ctx, "SCALED")) return OK;
  terms[ORIGIN] = low;
  terms[SHIFT] = least_integer(ctx);
  return OK;
}

static Status *check_mode(const OpContext *ctx) {
  REQUIRE_OR(UNIMPLEMENTED, !mode_is(ctx, "MIN_FIRST") || attr_int(ctx->attrs, "axis") == UNKNOWN,
             "MIN_FIRST mode is not implemented with an axis");
  REQUIRE(mode_is(ctx, "SCALED") || !attr_is(ctx->attrs, "round_mode", "HALF_TO_EVEN"),
          "Round mode 'HALF_TO_EVEN' is only supported for mode 'SCALED'");
  return OK;
}

static Status *run_quantize(OpContext *ctx) {
  Ranges ranges;
  TRY(check_mode(ctx));
  TRY(read_ranges(ctx, &ranges));
  int64_t count = tensor_count(IN(0));
  float *levels = SCRATCH(float, count), *lows = OUT(1)->data, *highs = OUT(2)->data;
  TRY_ALLOC(levels);
  TRY(apply_terms(ctx, &ranges, quantize_terms,
                  attr_is(ctx->attrs, "round_mode", "HALF_TO_EVEN") ? HALF_TO_EVEN : HALF_AWAY,
                  &(Tensor){DT_FLOAT, NULL, levels, *IN_SHAPE(0)}, IN(0)));
  float least = (float)least_integer(ctx), most = (float)MIN(most_integer(ctx), 0x1.fffffep30);
  for (int64_t i = 0; i < count; i++)
    levels[i] = levels[i] > most ? most : levels[i] > least ? levels[i] : least;
  convert_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, DT_FLOAT, levels, count);
  for (int64_t i = 0; i < ranges.count; i++) {
    lows[i] = (float)ranges.lows[i];
    highs[i] = (float)ranges.highs[i];
    adjust_range(ctx, &lows[i], &highs[i], &(float){0});
  }
  return OK;
}

static Status *dequantize_terms(const OpContext *ctx, double low, double high, double *terms) {
  double least = least_integer(ctx), most = most_integer(ctx);
  float step = (float)(((float)high - (float)low) / (most - least));
  if (mode_is(ctx, "SCALED")) {
    terms[SCALE] =
        least ? MAX(low / (least + attr_bool(ctx->attrs, "narrow_range")), high / most) : high / most;
  } else if (mode_is(ctx, "MIN_FIRST")) {
    terms[SCALE] = step;
    terms[SHIFT] = (low == high ? (float)low : round((float)low / step) * step) - (float)least * step;
  } else {
    terms[ORIGIN] = least;
    terms[SCALE] = step;
    terms[SHIFT] = low;
  }
  return OK;
}

static Status *run_dequantize(OpContext *ctx) {
  Ranges ranges;
  TRY(check_mode(ctx));
  TRY(read_ranges(ctx, &ranges));
  convert_elements(ctx->run->threads, DT_FLOAT, OUT(0)->data, IN(0)->dtype, IN(0)->data, tensor_count(IN(0)));
  return apply_terms(ctx, &ranges, dequantize_terms, NONE, OUT(0), OUT(0));
}

OP_FAMILY(
    quantize_ops,  //
    {"FakeQuantWithMinMaxArgs", shape_quantize, run_fake},
    {"FakeQuantWithMinMaxVars", shape_quantize, run_fake},
    {"FakeQuantWithMinMaxVarsPerChannel", shape_quantize, run_fake, .variant = LAST_AXIS},
    {"QuantizeAndDequantizeV2", shape_quantize, run_round_trip, .flags = OP_WIDEN_HALVES, .variant = BY_ATTR},
    {"QuantizeAndDequantize", shape_quantize, run_round_trip, .flags = OP_WIDEN_HALVES},
    {"QuantizeAndDequantizeV3", shape_quantize, run_round_trip, .flags = OP_WIDEN_HALVES, .variant = BY_ATTR},
    {"QuantizeAndDequantizeV4", shape_quantize, run_round_trip, .flags = OP_WIDEN_HALVES, .variant = BY_ATTR},
    {"QuantizeV2", shape_quantize, run_quantize, .variant = BY_ATTR},
    {"Dequantize", shape_quantize, run_dequantize, .flags = OP_WIDEN_HALVES, .variant = BY_ATTR});
