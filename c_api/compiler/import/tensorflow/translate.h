// Ops that become the IR's own instructions.
//
// A translation may rely on all that the op's shape rule could check of what is static, and on known ranks.
// It must make sure of whatever is symbolic. If it cannot, it gives NULL, and the op stays opaque: then its
// own kernel does the checks, and words the errors, in the run.
#pragma once

#include "compiler/import/tensorflow/importer.h"

#define PLAIN_TYPES (~OWNING_TYPES)
#define ANY_TYPES (~(DTypeSet)0)
#define MAPPED_TYPES (TYPE(FLOAT) | TYPE(DOUBLE) | INDEX_TYPES | TYPE(BOOL))

typedef struct Translation {
  const char *op;                                // NULL ends a table.
  Value *(*translate)(Site *site, int variant);  // Gives output 0, and sets any others.
  DTypeSet types;                                // Of input 0. The others may be these, or any plain type.
  int variant;
} Translation;

extern const Translation math_translations[], shape_translations[], slice_translations[],
    layer_translations[], state_translations[], xla_translations[];

// Translates a node that takes and gives a half type as one of float32, where the program allows that.
bool translate_widened(Site *site, const Translation *row);

// The MapOp that has this op for its kernel, or UNKNOWN. It is the variant for translate_map.
int map_op_of_kernel(const char *op);
Value *translate_map(Site *site, int op);
// Gives an item of a list the shape that the list's source says it has.
void refine_list_item(Site *site, Instr *instr);

#define INPUT(index) (site->inputs[index])

// How many elements a short list of sizes has, or UNKNOWN if the value is none.
static inline int count_elements(const Value *value) {
  return value->elements ? (int)dim_static(dims_count(value->shape)) : UNKNOWN;
}
// The axis that a constant of one element names, or UNKNOWN.
int constant_axis(const Value *value, int rank);
// The axes that a constant names, as bits. False if it is not constant, or names one twice or out of range.
bool constant_axes(const Value *value, int rank, uint32_t *axes);
// A shape that a list of sizes spells. False unless none is negative and their product is modest.
bool shape_of_elements(const Value *value, Dims *shape);
Value *gather_along(Site *site, Value *table, Value *indices, int axis);
// The vector as a tensor of x's rank that lies along one of x's axes, or NULL if it does not fit there.
Value *along_axis(Site *site, Value *vector, const Value *x, int axis);
