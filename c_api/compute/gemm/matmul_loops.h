// The table behind matmul_add.
#pragma once

#include "compute/gemm/matmul.h"
#include "compute/simd/isa.h"

typedef struct MatmulLoops {
  void (*add[SCALAR_COUNT])(const Matmul *matmul, void *out, int64_t row_step, int64_t column_step,
                            bool subtract);
} MatmulLoops;
ISA_DECLARE(MatmulLoops, matmul_loops);
