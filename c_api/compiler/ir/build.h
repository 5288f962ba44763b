// Building instructions. Each function works out the result's shape, and gives the simplest value that it
// knows to be equal, which may be a constant or one that exists already. The caller has checked that the
// operands fit. No function gives NULL unless it says so: see Module.
#pragma once

#include "compiler/ir/ir.h"

typedef struct Builder {
  Module *module;
  Region *region;
  Instr *position;  // New instructions go before this, or with NULL at the region's end.
  const Origin *origin;
  Value *predicate;
} Builder;

// For what replaces an instruction.
static inline Builder builder_at(Module *module, Instr *instr) {
  return (Builder){.module = module,
                   .region = instr->parent,
                   .position = instr,
                   .origin = instr->origin,
                   .predicate = instr->predicate.value};
}

// --- Bare instructions. These give NULL or false after a failure. ---

// With room for that many results, which ir_add_result makes in turn.
Instr *ir_add(Builder *b, Opcode opcode, Value *const *operands, int num_operands, int room);
Value *ir_add_result(Module *module, Instr *instr, DType dtype, const Dims *shape);
bool ir_add_regions(Module *module, Instr *instr, int count);
// Each argument is like the value given, or else made by the caller if `like` is NULL.
bool ir_add_arguments(Module *module, Region *region, Value *const *like, int count);
bool ir_add_yield(Builder *b, Region *region, Value *const *values, int count);
Value *ir_done(Module *module, Instr *instr);
// Marks it, and everything that holds it.
void ir_mark_effect(Instr *instr);
void ir_mark_blocking(Instr *instr);

// --- Constants and sizes ---

// One element, in a tensor of that rank.
Value *ir_scalar(Builder *b, DType dtype, double number, int rank);
// An int32 or int64 tensor of at most MAX_ELEMENTS.
Value *ir_sizes(Builder *b, DType dtype, const Dims *shape, const Dim *elements);
Value *ir_size_list(Builder *b, const Dim *elements, int count);  // An int64 vector.
Value *ir_iota(Builder *b, DType dtype, Dim length, Dim start, int64_t step);

// --- Moving elements ---

Value *ir_reshape(Builder *b, Value *x, const Dims *shape);
Value *ir_with_rank(Builder *b, Value *x, int rank);  // Adds leading axes.
Value *ir_permute(Builder *b, Value *x, const int *order);
Value *ir_move_axis(Builder *b, Value *x, int from, int to);
Value *ir_broadcast(Builder *b, Value *x, const Dims *shape);  // Adds leading axes too.
Value *ir_slice(Builder *b, Value *x, const Dim *starts, const int64_t *steps, const Dims *shape);
Value *ir_slice_axis(Builder *b, Value *x, int axis, Dim start, Dim length);
Value *ir_concat(Builder *b, Value *const *parts, int count, int axis);
Value *ir_pad(Builder *b, Value *x, const int64_t *padding);
Value *ir_gather(Builder *b, Value *table, Value *indices, int axis);
// The same view of another value, whose sizes are those of the view's operand, or 1.
Value *ir_view_like(Builder *b, const Instr *view, Value *x);

// An operand that is broadcast over the shape `from`, reshaped for the same use over `to`, which has as many
// elements. NULL if an axis of `to` would be only partly broadcast.
Value *ir_reshape_operand(Builder *b, Value *x, const Dims *from, const Dims *to);

// --- Arithmetic ---

// Makes the operands fit a map by NumPy's rule, with guards where needed. False if that cannot be known.
bool ir_align(Builder *b, Value **operands, int count);
Value *ir_map(Builder *b, MapOp op, Value *const *operands);
#define IR_MAP_OF(b, op, ...) ir_map(b, MAP_##op, (Value *[]){__VA_ARGS__})
Value *ir_convert(Builder *b, Value *x, DType dtype);
// The same map of other operands.
Value *ir_map_like(Builder *b, const Instr *map, Value *const *operands);
Value *ir_reduce(Builder *b, Reduction op, Value *x, uint32_t axes);

// These are for float32 alone.
Value *ir_softmax(Builder *b, Value *x);
// The axes are the last few, or else have one run of others among them, as in a group norm.
bool ir_can_norm(int rank, uint32_t axes);
Value *ir_norm(Builder *b, Value *x, uint32_t axes, bool is_centred, float epsilon);
Value *ir_contract(Builder *b, Value *left, Value *right);
// Any product of two tensors, given a label for each axis of the operands and of the result. A label is in at
// least two of the three, and once in each. Its sizes agree.
Value *ir_einsum(Builder *b, Value *const operands[2], const uint8_t *const labels[3], int result_rank);
Value *ir_conv(Builder *b, Value *x, Value *filter, const Windowing *window, const Dims *shape);
Value *ir_pool(Builder *b, Value *x, const Windowing *window, const Dims *shape);

// --- Ops of the op tables ---

typedef struct OpCall {
  const OpKernel *op;
  const Attrs *attrs;  // These outlive the module.
  Value *const *operands;
  int num_operands;
  const DType *types;  // Of the results, with DT_REF.
  int num_results;
  bool is_pure;
} OpCall;

// Runs the shape rule on what is static, and fails if that does. `*instr` is then NULL. Sizes that the rule
// cannot tell are left unknown, until ir_finish_opaque.
MUST_USE Status *ir_begin_opaque(Builder *b, const OpCall *call, Instr **instr);
// Gives the results their symbols. With `folds`, a result may be a constant instead.
void ir_finish_opaque(Builder *b, Instr *instr, bool folds, Value **results);
// Both steps, for a pure op of one result that is known to suit its operands.
Value *ir_apply(Builder *b, const char *op, const Attrs *attrs, Value *const *operands, int count,
                DType dtype);

// --- Simplifying ---

// A simpler value that equals the instruction's one result, or NULL. Needs no knowledge of uses.
Value *ir_simplify(Module *module, Instr *instr);
// The float32 value that this half is converted from, behind any views, or NULL.
Value *ir_narrowed_from(Value *value);
// The value in float32 without a conversion, or NULL: a half where those are widened, or a product of int8.
Value *ir_wide_form(Builder *b, Value *value);
// ir_simplify for an instruction whose operands are small constants, or short lists of sizes.
Value *ir_fold(Module *module, Instr *instr);
// An invariant value as a constant of any size, or NULL if that is not worth the memory.
Value *ir_fold_weight(Module *module, Value *value);
// Adds an opaque instruction that does the same, before it. NULL if there is no such op.
Instr *ir_as_opaque(Module *module, Instr *instr);
// Runs a pure opaque instruction whose operands are small constants. False if it is left for the run.
bool ir_evaluate(Module *module, const Instr *instr, Value **results);
