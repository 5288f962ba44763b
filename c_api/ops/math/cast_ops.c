// Changes of element type: casts, and the parts of complex numbers.
#include <tgmath.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/elementwise.h"

static Status *shape_cast(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  pass_elements_on(ctx);
  return OK;
}

static int fraction_bits(DType dtype) {
  static const uint8_t bits[DTYPE_COUNT] = {[DT_BFLOAT16] = 7,   [DT_HALF] = 10,   [DT_FLOAT] = 23,
                                            [DT_COMPLEX64] = 23, [DT_DOUBLE] = 52, [DT_COMPLEX128] = 52};
  return bits[dtype];
}

#define TRUNCATE(T, Bits)                        \
  for (size_t i = 0; i < bytes / sizeof(T); i++) \
  ((Bits *)truncated)[i] =                       \
      ((const Bits *)in)[i] & (isnan(((const T *)in)[i]) ? ~(Bits)0 : ~(Bits)0 << dropped)

// The elements without their lowest bits, in scratch memory.
static const void *truncate_fractions(OpContext *ctx, int dropped) {
  const void *in = IN(0)->data;
  size_t bytes = tensor_bytes(IN(0));
  void *truncated = op_scratch(ctx, 1, bytes);
  if (!truncated) return NULL;
  if (dtype_in(IN(0)->dtype, TYPE(FLOAT) | TYPE(COMPLEX64)))
    TRUNCATE(float, uint32_t);
  else
    TRUNCATE(double, uint64_t);
  return truncated;
}

static Status *run_cast(OpContext *ctx) {
  DType from = IN(0)->dtype, into = OUT(0)->dtype;
  if (from == into) {
    op_share(ctx, 0, IN(0));
    return OK;
  }
  REQUIRE_OR(UNIMPLEMENTED, dtype_in(from, CONVERTIBLE_TYPES) && dtype_in(into, CONVERTIBLE_TYPES),
             "Cast %s to %s is not supported", dtype_name(from), dtype_name(into));
  TRY(op_alloc(ctx, 0, IN_SHAPE(0)));
  const void *in = IN(0)->data;
  int dropped =
      fraction_bits(into) && !dtype_in(from, HALF_TYPES) ? fraction_bits(from) - fraction_bits(into) : 0;
  if (dropped > 0 && attr_bool(ctx->attrs, "Truncate")) TRY_ALLOC(in = truncate_fractions(ctx, dropped));
  convert_elements(ctx->run->threads, into, OUT(0)->data, from, in, tensor_count(OUT(0)));
  return OK;
}

#define PART __typeof__(creal((T)0))
ELEMENTWISE(real_part, EACH_COMPLEX, UNARY_LOOP, PART, creal(a));
ELEMENTWISE(imaginary_part, EACH_COMPLEX, UNARY_LOOP, PART, cimag(a));
ELEMENTWISE(phase, EACH_COMPLEX, UNARY_LOOP, PART, carg(a), 60);
ELEMENTWISE(conjugate, EACH_COMPLEX, UNARY_LOOP, T, conj(a));
ELEMENTWISE(from_parts, EACH_FLOAT, BINARY_LOOP, __typeof__(conj((T)0)), __builtin_complex(a, b));

// Squares of float32 cannot overflow in double, and so need none of hypot's care.
static inline float magnitude(double x, double y) {
  return fabs(x) == INFINITY || fabs(y) == INFINITY ? INFINITY : (float)sqrt(x * x + y * y);
}
UNARY_LOOP(COMPLEX64, Complex64, modulus, float, magnitude(creal(a), cimag(a)))
UNARY_LOOP(COMPLEX128, Complex128, modulus, double, fabs(a))
static const Elementwise modulus = {{EACH_COMPLEX(LOOP_ENTRY, modulus)}, 4};

static Status *run_with_parts(OpContext *ctx) {
  DTypeSet single = TYPE(FLOAT) | TYPE(COMPLEX64);
  REQUIRE_OR(NOT_FOUND, dtype_in(IN(0)->dtype, single) == dtype_in(OUT(0)->dtype, single),
             "No OpKernel was registered to support Op '%s' from %s to %s", ctx->op->name,
             dtype_name(IN(0)->dtype), dtype_name(OUT(0)->dtype));
  return run_elementwise(ctx);
}

OP_FAMILY(cast_ops,  //
          {"Cast", shape_cast, run_cast, .flags = OP_OWN_OUTPUTS},
          {"Real", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &real_part},
          {"Imag", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &imaginary_part},
          {"Angle", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &phase},
          {"ComplexAbs", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &modulus},
          {"Complex", shape_broadcast_inputs, run_with_parts, WIDE_FLOAT_TYPES, .data = &from_parts},
          UNARY_ROW("Conj", conjugate, COMPLEX_TYPES));
