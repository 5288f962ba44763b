// Many elementwise operations in one pass: a short program whose registers are tiles that stay in the L1
// cache, and whose steps are the vector loops. Truth values are the floats 0 and 1.
#pragma once

#include "compute/elementwise/vector_math.h"

enum { MAPPING_AXES = 8, MAPPING_INPUTS = 12, MAPPING_STEPS = 18 };
// A step uses up at most three values and makes one, so no program can need more.
enum { MAPPING_REGISTERS = 2 * MAPPING_STEPS / 3 + 1 };

// An operand is what the output holds at first, an input, or a register.
enum { OPERAND_OUTPUT, FIRST_INPUT, FIRST_REGISTER = FIRST_INPUT + MAPPING_INPUTS };

typedef struct MapStep {
  uint8_t arity;  // With 1, `op` is a UnaryOp. With 2, it is a BinaryOp. With 3, the first picks one of the
                  // others.
  uint8_t op;
  uint8_t operands[3], result;
} MapStep;

// The last step gives the output.
typedef struct MapProgram {
  int num_inputs, num_steps;
  MapStep steps[MAPPING_STEPS];
} MapProgram;

typedef enum CellType { CELL_FLOAT, CELL_BYTE, CELL_INT32, CELL_INT64, CELL_TYPE_COUNT } CellType;

typedef struct MapInput {
  const void *data;
  CellType type;                  // It is read as floats.
  int64_t strides[MAPPING_AXES];  // The last is 0 or 1.
} MapInput;

// A program over a grid of two axes or more. The last is its columns, and the points of the others are its
// rows.
typedef struct Mapping {
  const MapProgram *program;
  int rank;
  int64_t dims[MAPPING_AXES];
  MapInput inputs[MAPPING_INPUTS];
} Mapping;

typedef struct GridPart {
  int64_t row, rows, column, columns;
} GridPart;

// On the calling thread. `out` is where the part begins.
void mapping_apply(const Mapping *mapping, GridPart part, float *out, int64_t stride);
// The whole grid, into dense floats or else bytes. `out` may be an input that lies just as it does.
void mapping_run(const Mapping *mapping, void *out, bool gives_truths, int threads);
