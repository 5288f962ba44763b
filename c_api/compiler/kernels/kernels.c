// Choosing among the compiler's own kernels, and the smallest of them.
#include "compiler/kernels/kernels.h"

bool lower_to_own_kernel(Lowering *lowering, Instr *first, Instr *last) {
  static bool (*const lowerings[IR_OPAQUE])(Lowering *, Instr *, Instr *) = {
      [IR_RESHAPE] = lower_view,      [IR_PERMUTE] = lower_view,
      [IR_BROADCAST] = lower_view,    [IR_SLICE] = lower_view,
      [IR_CONCAT] = lower_concat,     [IR_GATHER] = lower_gather,
      [IR_SIZES] = lower_sizes,       [IR_MAP] = lower_maps,
      [IR_FUSED] = lower_maps,        [IR_NORM] = lower_norm,
      [IR_CONTRACT] = lower_contract, [IR_CONV] = lower_conv,
      [IR_POOL] = lower_pool,         [IR_ATTENTION] = lower_attention,
      [IR_READ] = lower_read,         [IR_BUFFER] = lower_buffer};
  return lowerings[last->opcode] && lowerings[last->opcode](lowering, first, last);
}

Status *reuse_or_allocate(OpContext *ctx, uint64_t inputs) {
  for (inputs &= ctx->last_uses; inputs; inputs &= inputs - 1) {
    int input = __builtin_ctzll(inputs);
    if (IN(input)->dtype != OUT(0)->dtype || tensor_count(IN(input)) != tensor_count(OUT(0)) ||
        !op_owns_input(ctx, input))
      continue;
    OUT(0)->buffer = IN(input)->buffer;
    OUT(0)->data = IN(input)->data;
    ref_acquire(&OUT(0)->buffer->refs);
    return OK;
  }
  return op_alloc(ctx, 0, OUT_SHAPE(0));
}

static Status *run_sizes(OpContext *ctx) {
  const Size *elements = launch_of(ctx)->parameters;
  for (int64_t i = 0; i < tensor_count(OUT(0)); i++) tensor_set_int(OUT(0), i, SIZE_OF(elements[i]));
  return OK;
}

bool lower_sizes(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"sizes", .run = run_sizes};
  const Value *result = ir_result(last);
  Size *elements = use_kernel(lowering, &kernel, MAX_ELEMENTS * sizeof(Size));
  if (elements) add_sizes(lowering, result->elements, (int)dim_static(dims_count(result->shape)), elements);
  return true;
}
