#include "ops/drivers/arguments.h"

Status *append_row_shape(const OpContext *ctx, int data, int ids, Shape *shape) {
  int rank = tensor_rank(IN(ids));
  Shape head = shape_slice(IN_SHAPE(data), 0, rank);
  REQUIRE(shapes_compatible(&head, IN_SHAPE(ids)),
          "Input %d of %s has shape %s, which does not start with input %d's %s", data, ctx->op->name,
          SHAPE_TEXT(IN_SHAPE(data)), ids, SHAPE_TEXT(IN_SHAPE(ids)));
  return shape_extend(shape, rank == UNKNOWN ? IN_SHAPE(ids) : IN_SHAPE(data), rank);
}

Status *require_single(const OpContext *ctx, int index) {
  REQUIRE(tensor_rank(IN(index)) <= 1 && dims_compatible(shape_count(IN_SHAPE(index)), 1),
          "Input %d of %s must be a scalar, but has shape %s", index, ctx->op->name,
          SHAPE_TEXT(IN_SHAPE(index)));
  return OK;
}

Status *axis_from_input(OpContext *ctx, int index, int rank, int *axis) {
  TRY(require_single(ctx, index));
  *axis = UNKNOWN;
  return value_is_known(ctx, index) && rank != UNKNOWN ? resolve_axis(tensor_int(IN(index), 0), rank, axis)
                                                       : OK;
}

Status *require_scalars(const OpContext *ctx, int first, int end) {
  for (int i = first; i < end; i++) TRY(require_rank(ctx, i, 0));
  return OK;
}

Status *require_in_range(const int64_t *indices, int64_t count, int64_t limit, const char *name) {
  for (int64_t i = 0; i < count; i++)
    REQUIRE((uint64_t)indices[i] < (uint64_t)limit, "%s[%jd] = %jd is not in [0, %jd)", name, i, indices[i],
            limit);
  return OK;
}

const Shape *held_shape(const OpContext *ctx, int index) {
  static const Shape unknown = {.rank = UNKNOWN};
  const Hints *hints = input_hints(ctx, index);
  return hints && hints->held_dtype ? &hints->held_shape : &unknown;
}

static bool may_spell_shape(const Tensor *tensor) {
  int64_t count = shape_count(&tensor->shape);
  return dtype_in(tensor->dtype, INDEX_TYPES) && tensor_rank(tensor) <= 1 && count >= 0 && count <= MAX_RANK;
}

bool known_elements(const OpContext *ctx, int index, Shape *elements) {
  const Tensor *input = IN(index);
  if (!ctx->output_hints || !may_spell_shape(input)) return false;
  const Hints *hints = input_hints(ctx, index);
  elements->rank = (int)tensor_count(input);
  bool is_hinted = hints && hints->has_elements && hints->elements.rank == elements->rank;
  for (int i = 0; i < elements->rank; i++) {
    int64_t element = input->data ? tensor_int(input, i) : is_hinted ? hints->elements.dims[i] : UNKNOWN;
    elements->dims[i] = MAX(element, UNKNOWN);
  }
  return true;
}

void hint_elements(OpContext *ctx, int output, const Shape *elements) {
  if (!ctx->output_hints || !may_spell_shape(OUT(output)) || tensor_count(OUT(output)) != elements->rank)
    return;
  Hints *hints = &ctx->output_hints[output];
  hints->has_elements = true;
  hints->elements = *elements;
  for (int i = 0; OUT(output)->dtype == DT_INT32 && i < elements->rank; i++)
    if (elements->dims[i] > INT32_MAX) hints->elements.dims[i] = UNKNOWN;
}

void pass_elements_on(OpContext *ctx) {
  Shape elements;
  if (known_elements(ctx, 0, &elements)) hint_elements(ctx, 0, &elements);
}
