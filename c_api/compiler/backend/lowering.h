// What the backend offers to the code that turns one kind of instruction into a step.
//
// A region is lowered from its end, so an instruction is lowered only if a later step has asked for its
// result. A view that every user reads through is never made. Failures are noted in the module.
#pragma once

#include "compiler/backend/backend.h"
#include "compiler/ir/build.h"
#include "compiler/ir/layout.h"
#include "compute/elementwise/mapping.h"

typedef struct Lowering {
  const Environment *environment;
  Module *module;
  Plan *plan;
  int mark;     // Of the values that have a note.
  Map numbers;  // The places of constant sizes.

  // The step at hand.
  Builder b;  // For anything that it wants computed beforehand.
  Step *step;
  Values inputs, outputs;
  VEC(SizeStep) late_sizes;
} Lowering;

// Gives the number of the input, which is dense.
int add_input(Lowering *lowering, Value *value);
void add_output(Lowering *lowering, Value *value);
// Asks for the value to be made, though not to be given to the step.
void require_value(Lowering *lowering, Value *value);
bool is_value_required(Lowering *lowering, Value *value);  // By a later step.
// Zeroed memory that lasts as long as the plan, or NULL.
void *plan_memory(Lowering *lowering, size_t count, size_t size);
#define PLAN_NEW(lowering, Type, count) ((Type *)plan_memory(lowering, (size_t)(count), sizeof(Type)))
// Keeps a reference for as long as the plan.
void keep_object(Lowering *lowering, void *object);
// Makes the step run one of the compiler's own kernels, and gives room for its parameters, or NULL.
void *use_kernel(Lowering *lowering, const OpKernel *kernel, size_t size);

// --- size_program.c ---

// Each has its value by the time that the step runs.
Size add_size(Lowering *lowering, Dim dim);
void add_sizes(Lowering *lowering, const Dim *dims, int count, Size *into);
const Size *new_sizes(Lowering *lowering, const Dim *dims, int64_t count);
// Comes last, since lowering may assume more.
void add_guards(Lowering *lowering);

// --- access.c: reading through views ---

// What a kernel needs of the last strides.
typedef enum Fit {
  FIT_MAP,     // The last is 0 or 1.
  FIT_ROWS,    // It is 1.
  FIT_MATRIX,  // One of the last two is, and the other is positive.
} Fit;

// An operand, broadcast to some leading axes that all operands share and then to some of its own.
typedef struct Viewed {
  Value *value;
  const int *order;  // If set, it is a dense result whose axes are stored in this order.
  Dims trailing;
  Fit fit;

  Layout layout;          // These two are filled by find_grid.
  Dim strides[MAX_RANK];  // For the grid's axes, and then the trailing ones.
} Viewed;

// Regroups the leading axes into as few as give every operand one stride for each. An operand is read through
// its views if they fit. The leading and the trailing axes are at most MAPPING_AXES together, before and
// after.
Dims find_grid(const Dims *leading, Viewed *operands, int count);

typedef struct Access {
  int input;
  Size offset, strides[MAPPING_AXES];
} Access;

Access add_access(Lowering *lowering, const Viewed *viewed, const Dims *grid);

static inline void *access_data(const Launch *launch, const Access *access) {
  return tensor_at(launch->ctx.inputs[access->input], launch->sizes[access->offset]);
}
