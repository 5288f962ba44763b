#include "compute/elementwise/vector_math.h"

#include <string.h>

#include "compute/elementwise/vector_loops.h"

static const ElementLoops *elements(void) { return ISA_PICK(element_loops); }
static const RowLoops *by_row(void) { return ISA_PICK(row_loops); }

UnaryLoop floats_unary_loop(UnaryOp op) { return elements()->unary[op]; }
BinaryLoop floats_binary_loop(BinaryOp op, BinaryForm form) { return elements()->binary[op][form]; }

double floats_unary_cycles(UnaryOp op) {
  static const uint8_t extra_quarters[UNARY_OP_COUNT] = {
      [UNARY_SQRT] = 2,  [UNARY_RSQRT] = 4, [UNARY_RECIPROCAL] = 1, [UNARY_EXP] = 3,
      [UNARY_LOG] = 4,   [UNARY_TANH] = 4,  [UNARY_SIGMOID] = 3,    [UNARY_ERF] = 8,
      [UNARY_ERFC] = 10, [UNARY_ELU] = 3,   [UNARY_SELU] = 3,       [UNARY_SOFTPLUS] = 8,
      [UNARY_SWISH] = 3, [UNARY_GELU] = 7,  [UNARY_GELU_TANH] = 4};
  return (1 + extra_quarters[op]) * 0.25;
}

void doubles_unary(UnaryOp op, double *out, const double *in, int64_t count) {
  ISA_PICK(double_loops)->unary(op, out, in, count);
}
void floats_accumulate_scaled(float *total, const float *in, float scale, int64_t count) {
  elements()->accumulate_scaled(total, in, scale, count);
}
void floats_quantize(float *out, const float *in, int64_t count, const Quantizer *quantizer) {
  elements()->quantize(out, in, count, quantizer);
}
float floats_sum(const float *in, int64_t count) { return by_row()->sum(in, count); }
float floats_dot(const float *a, const float *b, int64_t count) { return by_row()->dot(a, b, count); }
float floats_max(const float *in, int64_t count) { return by_row()->max(in, count); }
float floats_min(const float *in, int64_t count) { return by_row()->min(in, count); }

void floats_sum_columns(float *out, const float *in, int64_t rows, int64_t width, int64_t stride) {
  by_row()->sum_columns(out, in, rows, width, stride);
}
void floats_scale_shift(float *out, const float *in, int64_t rows, int64_t width, const float *scale,
                        const float *shift) {
  by_row()->scale_shift(out, in, rows, width, scale, shift);
}
void floats_softmax(float *out, const float *in, int64_t rows, int64_t width) {
  by_row()->softmax(out, in, rows, width);
}
void floats_log_softmax(float *out, const float *in, int64_t rows, int64_t width) {
  by_row()->log_softmax(out, in, rows, width);
}
void floats_normalize(float *out, const float *in, int64_t rows, int64_t width, const float *scale,
                      const float *shift, float epsilon, bool is_centred) {
  by_row()->normalize(out, in, rows, width, scale, shift, epsilon, is_centred);
}

void floats_from_half(float *out, const uint16_t *in, int64_t count) {
  elements()->from_half(out, in, count);
}
void floats_to_half(uint16_t *out, const float *in, int64_t count) { elements()->to_half(out, in, count); }
void floats_from_bfloat16(float *out, const uint16_t *in, int64_t count) {
  elements()->from_bfloat16(out, in, count);
}
void floats_to_bfloat16(uint16_t *out, const float *in, int64_t count) {
  elements()->to_bfloat16(out, in, count);
}

static ALWAYS_INLINE void transpose_blocks(char *out, int64_t out_stride, const char *in, int64_t in_stride,
                                           int64_t rows, int64_t columns, size_t size) {
  enum { BLOCK = 16 };
  for (int64_t top = 0; top < rows; top += BLOCK)
    for (int64_t column = 0; column < columns; column++)
      for (int64_t row = top; row < MIN(top + BLOCK, rows); row++)
        memcpy(out + (column * out_stride + row) * size, in + (row * in_stride + column) * size, size);
}

void transpose_2d(void *out, int64_t out_stride, const void *in, int64_t in_stride, int64_t rows,
                  int64_t columns, size_t element_size) {
  switch (element_size) {
    case 1:
      transpose_blocks(out, out_stride, in, in_stride, rows, columns, 1);
      break;
    case 2:
      transpose_blocks(out, out_stride, in, in_stride, rows, columns, 2);
      break;
    case 4:
      if (MIN(rows, columns) < 4)
        transpose_blocks(out, out_stride, in, in_stride, rows, columns, 4);
      else
        by_row()->transpose(out, out_stride, in, in_stride, rows, columns);
      break;
    case 8:
      transpose_blocks(out, out_stride, in, in_stride, rows, columns, 8);
      break;
    default:
      transpose_blocks(out, out_stride, in, in_stride, rows, columns, element_size);
  }
}
