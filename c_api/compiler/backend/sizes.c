// Evaluating the early sizes of a request.
#include "compiler/backend/sizes.h"

void size_table_free(SizeTable *table) {
  VEC_EACH (query, &table->queries) {
    attrs_free(&query->attrs);
    for (int i = 0; i < query->num_operands; i++) tensor_release(&query->operands[i].tensor);
  }
  vec_free(&table->initial);
  vec_free(&table->early);
  vec_free(&table->queries);
  vec_free(&table->guards);
}

static Status *describe(const QueriedOperand *operand, const int64_t *sizes, Arena *arena,
                        const Tensor **described) {
  Tensor *tensor = arena_copy(arena, &operand->tensor, sizeof *tensor);
  TRY_ALLOC(tensor);
  *described = tensor;
  if (operand->dims) sizes_read(sizes, operand->dims, tensor_rank(tensor), tensor->shape.dims);
  if (!operand->elements) return OK;
  TRY_ALLOC(tensor->data = ARENA_NEW(arena, int64_t, tensor_count(tensor)));
  for (int64_t i = 0; i < tensor_count(tensor); i++) tensor_set_int(tensor, i, sizes[operand->elements[i]]);
  return OK;
}

static bool is_size(int64_t number) { return number >= 0 && number <= INT32_MAX; }

static bool take_answer(const Shape *answer, const Shape *sample, int64_t *into) {
  if (sample->rank != UNKNOWN && answer->rank != sample->rank) return false;
  for (int axis = 0; axis < sample->rank; axis++) {
    if (is_size(sample->dims[axis]) && !is_size(answer->dims[axis])) return false;
    into[axis] = answer->dims[axis];
  }
  return true;
}

static Status *ask(const Query *query, int64_t *sizes, Size first, bool *passes) {
  SCOPED(arena_free) Arena arena = {0};
  const Tensor **inputs = ARENA_NEW(&arena, const Tensor *, query->num_operands);
  Tensor *outputs = arena_copy(&arena, query->samples, (size_t)query->num_results * sizeof *outputs);
  TRY_ALLOC(inputs && outputs);
  for (int i = 0; i < query->num_operands; i++) {
    TRY(describe(&query->operands[i], sizes, &arena, &inputs[i]));
    // The guards come last, so a size may be nonsense yet.
    for (int axis = 0; axis < tensor_rank(inputs[i]); axis++) *passes &= tensor_dim(inputs[i], axis) >= 0;
  }
  OpContext ctx = {.op = query->op,
                   .attrs = &query->attrs,
                   .num_inputs = query->num_operands,
                   .num_outputs = query->num_results,
                   .inputs = inputs,
                   .outputs = outputs};
  *passes = *passes && succeeded(op_infer(&ctx));
  for (int64_t i = 0; *passes && i < query->num_results; i++)
    *passes = take_answer(&outputs[i].shape, &query->samples[i].shape, sizes + first + MAX_RANK * i);
  return OK;
}

Status *sizes_bind(const SizeTable *table, const Tensor *const *arguments, int64_t *sizes, bool *passes) {
  *passes = true;
  VEC_EACH (step, &table->early) {
    if (LIKELY(step->kind == SIZE_COMPUTED)) {
      size_compute(step, sizes);
    } else if (step->kind == SIZE_OF_ARGUMENT) {
      sizes[step->result] = arguments[step->left]->shape.dims[step->right];
      *passes = is_size(sizes[step->result]);
    } else {
      TRY(ask(&table->queries.items[step->left], sizes, step->result, passes));
    }
    if (!*passes) return OK;
  }
  VEC_EACH (guard, &table->guards)
    *passes &= sizes[guard->size] >= guard->bounds.low && sizes[guard->size] <= guard->bounds.high;
  return OK;
}
