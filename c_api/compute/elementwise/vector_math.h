// Loops over contiguous floats, on the calling thread, in the best instruction set. Pointers need no
// alignment, and an output may be one of the inputs (but may not overlap one in any other way).
#pragma once

#include "base/macros.h"

typedef enum UnaryOp {
  UNARY_IDENTITY,
  UNARY_NEG,
  UNARY_ABS,
  UNARY_SQUARE,
  UNARY_SQRT,
  UNARY_RSQRT,
  UNARY_RECIPROCAL,
  UNARY_EXP,
  UNARY_LOG,
  UNARY_EXPM1,
  UNARY_LOG1P,
  UNARY_ROUND,
  UNARY_FLOOR,
  UNARY_CEIL,
  UNARY_SIN,
  UNARY_COS,
  UNARY_ATAN,
  UNARY_TANH,
  UNARY_SIGMOID,
  UNARY_ERF,
  UNARY_ERFC,
  UNARY_RELU,
  UNARY_RELU6,
  UNARY_CLAMP,       // min(max(x, alpha), beta)
  UNARY_LEAKY_RELU,  // x > 0 ? x : alpha * x
  UNARY_ELU,
  UNARY_SELU,
  UNARY_SOFTPLUS,
  UNARY_SWISH,         // x * sigmoid(x)
  UNARY_HARD_SIGMOID,  // relu6(x + 3) / 6
  UNARY_HARD_SWISH,    // x * hard_sigmoid(x)
  UNARY_GELU,
  UNARY_GELU_TANH,
  UNARY_AFFINE,   // alpha * x + beta
  UNARY_IS_TRUE,  // This, the next and the comparisons below give 1 for true and 0 for false.
  UNARY_NOT,
  UNARY_OP_COUNT,
} UnaryOp;

typedef enum BinaryOp {
  BINARY_ADD,
  BINARY_SUB,
  BINARY_MUL,
  BINARY_DIV,
  BINARY_MAX,  // This and the next give NaN if either operand is NaN.
  BINARY_MIN,
  BINARY_SQUARED_DIFFERENCE,
  BINARY_PRELU,  // a > 0 ? a : a * b
  BINARY_ATAN2,
  BINARY_EQUAL,
  BINARY_NOT_EQUAL,
  BINARY_LESS,
  BINARY_LESS_EQUAL,
  BINARY_OP_COUNT,
} BinaryOp;

// Which operand is a single float that goes with every element of the other.
typedef enum BinaryForm { VECTOR_VECTOR, VECTOR_SCALAR, SCALAR_VECTOR, BINARY_FORM_COUNT } BinaryForm;

typedef void (*UnaryLoop)(float *out, const float *in, int64_t count, float alpha, float beta);
typedef void (*BinaryLoop)(float *out, const float *a, const float *b, int64_t count);
UnaryLoop floats_unary_loop(UnaryOp op);
BinaryLoop floats_binary_loop(BinaryOp op, BinaryForm form);
// Rough CPU cycles for one element, for parallel_for.
double floats_unary_cycles(UnaryOp op);

// For the ops without parameters.
static inline void floats_unary(UnaryOp op, float *out, const float *in, int64_t count) {
  floats_unary_loop(op)(out, in, count, 0, 0);
}
static inline void floats_binary(BinaryOp op, float *out, const float *a, const float *b, int64_t count) {
  floats_binary_loop(op, VECTOR_VECTOR)(out, a, b, count);
}
static inline void floats_with_scalar(BinaryOp op, float *out, const float *a, float b, int64_t count) {
  floats_binary_loop(op, VECTOR_SCALAR)(out, a, &b, count);
}
static inline void floats_accumulate(float *total, const float *in, int64_t count) {
  floats_binary(BINARY_ADD, total, total, in, count);
}
// For UNARY_EXP, UNARY_TANH and UNARY_SIGMOID alone.
void doubles_unary(UnaryOp op, double *out, const double *in, int64_t count);
// total += scale * in
void floats_accumulate_scaled(float *total, const float *in, float scale, int64_t count);

// out = (round((clamp(in, low, high) - origin) * scale + shift) + offset) * step
typedef struct Quantizer {
  float low, high, origin, scale, shift, offset, step;
  UnaryOp rounding;  // UNARY_FLOOR, UNARY_ROUND or UNARY_IDENTITY.
} Quantizer;
void floats_quantize(float *out, const float *in, int64_t count, const Quantizer *quantizer);

// Sums are taken in blocks, so long rows keep their accuracy.
float floats_sum(const float *in, int64_t count);
float floats_dot(const float *a, const float *b, int64_t count);
// NaN if there is one; the opposite infinity for no elements.
float floats_max(const float *in, int64_t count);
float floats_min(const float *in, int64_t count);

// The rest work on `rows` adjacent rows of `width` floats.

// out[column] = the sum of that column. Here the rows are `stride` floats apart.
void floats_sum_columns(float *out, const float *in, int64_t rows, int64_t width, int64_t stride);
// out = in * scale[column] + shift[column]. Either may be NULL.
void floats_scale_shift(float *out, const float *in, int64_t rows, int64_t width, const float *scale,
                        const float *shift);
void floats_softmax(float *out, const float *in, int64_t rows, int64_t width);
void floats_log_softmax(float *out, const float *in, int64_t rows, int64_t width);
// (in - mean) / sqrt(variance + epsilon) * scale[column] + shift[column]. Either may be NULL. Unless it
// `is_centred`, the mean is taken to be zero.
void floats_normalize(float *out, const float *in, int64_t rows, int64_t width, const float *scale,
                      const float *shift, float epsilon, bool is_centred);

// Narrowing rounds to the nearest, ties to even. These buffers may not overlap.
void floats_from_half(float *out, const uint16_t *in, int64_t count);
void floats_to_half(uint16_t *out, const float *in, int64_t count);
void floats_from_bfloat16(float *out, const uint16_t *in, int64_t count);
void floats_to_bfloat16(uint16_t *out, const float *in, int64_t count);

// out[column * out_stride + row] = in[row * in_stride + column], for elements of any size. Strides count
// elements, and the buffers may not overlap.
void transpose_2d(void *out, int64_t out_stride, const void *in, int64_t in_stride, int64_t rows,
                  int64_t columns, size_t element_size);
