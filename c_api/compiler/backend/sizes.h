// The sizes of a run: a table of numbers, and the arithmetic that fills it from the request's shapes.
#pragma once

#include "base/arena.h"
#include "compiler/ir/size_ops.h"
#include "core/op/kernel.h"

typedef int32_t Size;  // A place in the table.

typedef struct SizeStep {
  enum { SIZE_COMPUTED, SIZE_OF_ARGUMENT, SIZE_QUERIED } kind;
  SizeOp op;
  Size result;
  int32_t left, right;  // Two sizes; or an argument and its axis; or the number of a query.
} SizeStep;

typedef struct SizeProgram {
  const SizeStep *steps;
  size_t count;
} SizeProgram;

typedef struct QueriedOperand {
  Tensor tensor;                // It has elements if it is constant.
  const Size *dims, *elements;  // Either may be NULL.
} QueriedOperand;

// Asks an op's shape rule. Axis a of result r goes to MAX_RANK * r + a from the step's result on.
typedef struct Query {
  const OpKernel *op;
  Attrs attrs;
  QueriedOperand *operands;
  const Tensor *samples;  // A request passes only if the rule tells as much of its results.
  int num_operands, num_results;
} Query;

typedef struct Guard {
  Size size;
  Bounds bounds;
} Guard;

typedef struct SizeTable {
  VEC(int64_t) initial;  // The constants, and room for the rest.
  VEC(SizeStep) early;
  VEC(Query) queries;
  VEC(Guard) guards;
} SizeTable;

void size_table_free(SizeTable *table);

// Works out the early sizes in a copy of the table, and tells whether the request passes the guards.
MUST_USE Status *sizes_bind(const SizeTable *table, const Tensor *const *arguments, int64_t *sizes,
                            bool *passes);

static inline void size_compute(const SizeStep *step, int64_t *sizes) {
  sizes[step->result] = size_apply(step->op, sizes[step->left], sizes[step->right]);
}

static inline void sizes_read(const int64_t *sizes, const Size *places, int count, int64_t *into) {
  for (int i = 0; i < count; i++) into[i] = sizes[places[i]];
}
