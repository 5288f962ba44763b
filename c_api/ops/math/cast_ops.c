// Changes of element type: casts, and the parts of complex numbers.
#include <tgmath.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/elementwise.h"
#include "ops/math/narrow_types.h"

static Status *shape_cast(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  pass_elements_on(ctx);
  return OK;
}

static int fraction_bits(DType dtype) {
  static const uint8_t bits[DTYPE_COUNT] = {[DT_FLOAT8_E5M2] = 2, [DT_FLOAT8_E4M3FN] = 3, [DT_BFLOAT16] = 7,
                                            [DT_HALF] = 10,       [DT_FLOAT] = 23,        [DT_COMPLEX64] = 23,
                                            [DT_DOUBLE] = 52,     [DT_COMPLEX128] = 52};
  return bits[dtype];
}

#define TRUNCATE(T, Bits)                        \
  for (size_t i = 0; i < bytes / sizeof(T); i++) \
  ((Bits *)truncated)[i] =                       \
      ((const Bits *)in)[i] & (isnan(((const T *)in)[i]) ? ~(Bits)0 : ~(Bits)0 << dropped)

// Replaces the elements by a copy in scratch memory, without the bits that the type `into` cannot hold.
static Status *truncate_fractions(OpContext *ctx, Tensor *tensor, DType into) {
  if (!fraction_bits(into) || fraction_bits(tensor->dtype) <= fraction_bits(into)) return OK;
  if (dtype_in(tensor->dtype, HALF_TYPES)) {
    if (!dtype_in(into, FLOAT8_TYPES)) return OK;  // TensorFlow rounds from half to bfloat16 all the same.
    tensor->data = (void *)op_converted(ctx, tensor, DT_FLOAT);
    tensor->dtype = DT_FLOAT;
    TRY_ALLOC(tensor->data);
  }
  int dropped = fraction_bits(tensor->dtype) - fraction_bits(into);
  const void *in = tensor->data;
  size_t bytes = tensor_bytes(tensor);
  void *truncated = op_scratch(ctx, 1, bytes);
  TRY_ALLOC(truncated);
  if (dtype_in(tensor->dtype, TYPE(FLOAT) | TYPE(COMPLEX64)))
    TRUNCATE(float, uint32_t);
  else
    TRUNCATE(double, uint64_t);
  tensor->data = truncated;
  return OK;
}

// Replaces float8 elements by float32 ones, and 4-bit integers by int8 ones, in scratch memory.
static Status *widen(OpContext *ctx, Tensor *tensor) {
  const uint8_t *narrow = tensor->data;
  int64_t count = tensor_count(tensor);
  if (dtype_in(tensor->dtype, FLOAT8_TYPES)) {
    float *floats = SCRATCH(float, count);
    TRY_ALLOC(floats);
    float values[UINT8_MAX + 1];
    for (int bits = 0; bits <= UINT8_MAX; bits++)
      values[bits] = float8_to_float(tensor->dtype, (uint8_t)bits);
    for (int64_t i = 0; i < count; i++) floats[i] = values[narrow[i]];
    tensor->data = floats;
    tensor->dtype = DT_FLOAT;
  } else if (dtype_in(tensor->dtype, INT4_TYPES)) {
    int8_t *integers = SCRATCH(int8_t, count);
    TRY_ALLOC(integers);
    for (int64_t i = 0; i < count; i++) integers[i] = int4_to_int8(tensor->dtype, narrow[i]);
    tensor->data = integers;
    tensor->dtype = DT_INT8;
  }
  return OK;
}

static Status *convert_to_output(OpContext *ctx, const Tensor *source) {
  DType into = OUT(0)->dtype;
  int64_t count = tensor_count(source);
  uint8_t *bytes = OUT(0)->data;
  if (dtype_in(into, FLOAT8_TYPES)) {
    const double *values = op_converted(ctx, source, DT_DOUBLE);
    TRY_ALLOC(values);
    for (int64_t i = 0; i < count; i++) bytes[i] = float8_from_double(into, values[i]);
  } else if (dtype_in(into, INT4_TYPES)) {
    convert_elements(ctx->run->threads, DT_UINT8, bytes, source->dtype, source->data, count);
    for (int64_t i = 0; i < count; i++) bytes[i] &= 15;
  } else {
    convert_elements(ctx->run->threads, into, bytes, source->dtype, source->data, count);
  }
  return OK;
}

// The pairs of types are those of TensorFlow's CPU kernel.
static bool can_cast(DType from, DType into) {
  DTypeSet integers = INTEGER_TYPES | QUANTIZED_TYPES | INT4_TYPES;
  if (dtype_in(from, INT4_TYPES) || dtype_in(into, INT4_TYPES))
    return dtype_in(from, integers) && dtype_in(into, integers);
  if (dtype_in(into, FLOAT8_TYPES)) return dtype_in(from, FLOAT_TYPES | FLOAT8_TYPES);
  return dtype_in(from, CONVERTIBLE_TYPES | FLOAT8_TYPES) && dtype_in(into, CONVERTIBLE_TYPES);
}

static Status *run_cast(OpContext *ctx) {
  DType from = IN(0)->dtype, into = OUT(0)->dtype;
  if (from == into) {
    op_share(ctx, 0, IN(0));
    return OK;
  }
  REQUIRE_OR(UNIMPLEMENTED, can_cast(from, into), "Cast %s to %s is not supported", dtype_name(from),
             dtype_name(into));
  TRY(op_alloc(ctx, 0, IN_SHAPE(0)));
  Tensor source = *IN(0);  // Holds no reference.
  TRY(widen(ctx, &source));
  if (attr_bool(ctx->attrs, "Truncate")) TRY(truncate_fractions(ctx, &source, into));
  return convert_to_output(ctx, &source);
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

static Status *run_conjugate(OpContext *ctx) {
  if (IN(0)->dtype != DT_VARIANT) return run_elementwise(ctx);
  for (int64_t i = 0; i < tensor_count(IN(0)); i++) {
    const Object *object = *(Object **)tensor_at(IN(0), i);
    REQUIRE(object && object->type->conjugate, "Of variants, only sparse matrices have a conjugate");
    TRY(object->type->conjugate(object, tensor_at(OUT(0), i)));
  }
  return OK;
}

OP_FAMILY(cast_ops,  //
          {"Cast", shape_cast, run_cast, .flags = OP_OWN_OUTPUTS},
          {"Real", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &real_part},
          {"Imag", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &imaginary_part},
          {"Angle", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &phase},
          {"ComplexAbs", shape_unchanged, run_with_parts, COMPLEX_TYPES, .data = &modulus},
          {"Complex", shape_broadcast_inputs, run_with_parts, WIDE_FLOAT_TYPES, .data = &from_parts},
          {"Conj", shape_unchanged, run_conjugate, COMPLEX_TYPES | TYPE(VARIANT), .data = &conjugate});
