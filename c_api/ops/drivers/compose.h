// For an op that is made of other, pure ops.
#pragma once

#include "core/op/kernel.h"

// An op with one output. Attr "T" follows from its first input, and absent attrs get their defaults.
typedef struct SubOp {
  const char *name;
  const Tensor *const *inputs;
  int num_inputs;
  const Attrs *attrs;  // May be NULL, and may hold others too.
} SubOp;

#define SUB_OP(op, given_attrs, ...)                                                                         \
  (&(SubOp){op, (const Tensor *const[]){__VA_ARGS__}, (int)COUNT_OF(((const Tensor *const[]){__VA_ARGS__})), \
            given_attrs})

// For shape rules. Gives a tensor without data, of the first input's type.
MUST_USE Status *sub_op_infer(OpContext *ctx, const SubOp *sub, Tensor *result);
// The result has the first input's type, and replaces what `result` holds.
MUST_USE Status *sub_op_run(const OpContext *ctx, const SubOp *sub, Tensor *result);
// A copy of a tensor of numbers in another type.
MUST_USE Status *tensor_converted(const OpContext *ctx, const Tensor *tensor, DType dtype, Tensor *result);
