// The tables behind vector_math.h, which describes their entries.
#pragma once

#include "compute/elementwise/mapping.h"
#include "compute/simd/isa.h"

typedef struct ElementLoops {
  UnaryLoop unary[UNARY_OP_COUNT];
  BinaryLoop binary[BINARY_OP_COUNT][BINARY_FORM_COUNT];
  // These three are for mappings. An operand of `select` that has step 0 is a single float.
  void (*select)(float *out, const float *const operands[3], const int steps[3], int64_t count);
  void (*load[CELL_TYPE_COUNT])(float *out, const void *in, int64_t count);
  void (*store_truths)(uint8_t *out, const float *in, int64_t count);
  __typeof__(floats_accumulate_scaled) *accumulate_scaled;
  __typeof__(floats_quantize) *quantize;
  __typeof__(floats_from_half) *from_half, *from_bfloat16;
  __typeof__(floats_to_half) *to_half, *to_bfloat16;
} ElementLoops;
ISA_DECLARE(ElementLoops, element_loops);

typedef struct DoubleLoops {
  __typeof__(doubles_unary) *unary;
} DoubleLoops;
ISA_DECLARE(DoubleLoops, double_loops);

typedef struct RowLoops {
  __typeof__(floats_sum) *sum, *max, *min;
  __typeof__(floats_dot) *dot;
  __typeof__(floats_sum_columns) *sum_columns;
  __typeof__(floats_scale_shift) *scale_shift;
  __typeof__(floats_softmax) *softmax, *log_softmax;
  __typeof__(floats_normalize) *normalize;
  void (*transpose)(float *out, int64_t out_stride, const float *in, int64_t in_stride, int64_t rows,
                    int64_t columns);
} RowLoops;
ISA_DECLARE(RowLoops, row_loops);
