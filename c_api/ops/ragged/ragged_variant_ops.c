// Ragged tensors as the elements of variant tensors, which is how loops map over their rows.
#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/ragged.h"
#include "ops/state/variant_codecs.h"

typedef struct Ragged {
  Object object;
  Tensor values, *splits;
  DType splits_dtype;  // What they were given as, and are stored as. Here they are always int64.
  int levels;
} Ragged;

static const ObjectType ragged_type;

static void ragged_destroy(Object *object) {
  Ragged *ragged = (Ragged *)object;
  tensor_release(&ragged->values);
  for (int level = 0; level < ragged->levels; level++) tensor_release(&ragged->splits[level]);
  mem_free(ragged->splits);
}

// The cell owns the new object even if this fails.
static Status *ragged_new(int levels, DType splits_dtype, Object **cell) {
  Ragged *ragged = object_new(&ragged_type);
  TRY_ALLOC(*cell = (Object *)ragged);
  TRY_ALLOC(ragged->splits = NEW_ARRAY(Tensor, levels));
  ragged->levels = levels;
  ragged->splits_dtype = splits_dtype;
  return OK;
}

static Status *ragged_zeros_like(const Object *object, Object **result) {
  const Ragged *model = (const Ragged *)object;
  SCOPED(object_release_scoped) Object *made = NULL;
  TRY(ragged_new(model->levels, model->splits_dtype, &made));
  Ragged *zeros = (Ragged *)made;
  for (int level = 0; level < model->levels; level++)
    tensor_share(&zeros->splits[level], &model->splits[level]);
  TRY(tensor_zeros(&zeros->values, model->values.dtype, &model->values.shape));
  *result = TAKE(made);
  return OK;
}

static Status *ragged_add(const Object *a, const Object *b, Object **result) {
  const Tensor *left = &((const Ragged *)a)->values, *right = &((const Ragged *)b)->values;
  RowLoop add = row_loop(BINARY_ADD, left->dtype);
  REQUIRE(add && left->dtype == right->dtype && shape_equal(&left->shape, &right->shape),
          "Cannot add ragged tensors with %s values of shape %s and %s values of shape %s",
          dtype_name(left->dtype), SHAPE_TEXT(&left->shape), dtype_name(right->dtype),
          SHAPE_TEXT(&right->shape));
  TRY(ragged_zeros_like(a, result));
  add(((Ragged *)*result)->values.data, left->data, right->data, tensor_count(left));
  return OK;
}

static const ObjectType ragged_type = {.name = "ragged tensor",
                                       .size = sizeof(Ragged),
                                       .destroy = ragged_destroy,
                                       .zeros_like = ragged_zeros_like,
                                       .add = ragged_add};

// The splits, outermost first, and then the values.
static Status *ragged_to_parts(const Object *object, VariantParts *parts) {
  const Ragged *ragged = (const Ragged *)object;
  for (const Tensor *splits = ragged->splits; splits < ragged->splits + ragged->levels; splits++) {
    SCOPED(tensor_release) Tensor stored = {0};
    TRY(tensor_from_ints(&stored, ragged->splits_dtype, &splits->shape, splits->data));
    TRY(variant_parts_add(parts, &stored));
  }
  return variant_parts_add(parts, &ragged->values);
}

static Status *ragged_from_parts(const VariantParts *parts, Object *object) {
  Ragged *ragged = (Ragged *)object;
  REQUIRE(parts->tensors.count, "It has no values");
  int levels = (int)parts->tensors.count - 1;
  TRY_ALLOC(ragged->splits = NEW_ARRAY(Tensor, levels));
  ragged->levels = levels;
  ragged->splits_dtype = parts->tensors.items[0].dtype;
  tensor_share(&ragged->values, &parts->tensors.items[levels]);
  REQUIRE(!levels || tensor_rank(&ragged->values), "Its values are a scalar");
  for (int level = levels - 1; level >= 0; level--) {
    const Tensor *stored = &parts->tensors.items[level];
    Tensor *splits = &ragged->splits[level];
    REQUIRE(dtype_in(stored->dtype, INDEX_TYPES), "Its splits are of type %s", dtype_name(stored->dtype));
    TRY(tensor_alloc(splits, DT_INT64, &stored->shape));
    for (int64_t i = 0; i < tensor_count(splits); i++) tensor_set_int(splits, i, tensor_int(stored, i));
    int64_t total = level + 1 < levels ? tensor_count(splits + 1) - 1 : tensor_dim(&ragged->values, 0);
    TRY(check_splits(&splits->shape, splits->data, total));
  }
  return OK;
}

const VariantCodec ragged_codec = {"RaggedTensorVariant", &ragged_type, ragged_to_parts, ragged_from_parts};

static Status *shape_encode(OpContext *ctx) {
  int levels = ctx->num_inputs - 1;
  for (int level = 0; level < levels; level++) TRY(require_rank(ctx, level, 1));
  if (!attr_bool(ctx->attrs, "batched_input")) return shape_scalars(ctx);
  int64_t first = tensor_dim(IN(0), 0);
  TRY(require_rank_between(ctx, levels, 1, MAX_RANK));
  REQUIRE(!levels || first != 0, "Ragged splits must not be empty");
  *OUT_SHAPE(0) = SHAPE(levels && first != UNKNOWN ? first - 1 : first);
  return OK;
}

// Encodes the rows [begin, end) of the outermost of these levels.
static Status *encode_rows(const OpContext *ctx, const Splits *splits, int levels, const Tensor *values,
                           int64_t begin, int64_t end, Object **cell) {
  TRY(ragged_new(levels, IN(0)->dtype, cell));
  Ragged *ragged = (Ragged *)*cell;
  for (int level = 0; level < levels; level++) {
    const int64_t *at = splits[level].at;
    TRY(tensor_alloc(&ragged->splits[level], DT_INT64, &SHAPE(end - begin + 1)));
    for (int64_t row = begin; row <= end; row++)
      ((int64_t *)ragged->splits[level].data)[row - begin] = at[row] - at[begin];
    begin = at[begin];
    end = at[end];
  }
  Shape shape = values->shape;
  shape.dims[0] = end - begin;
  return tensor_from(&ragged->values, values->dtype, &shape, tensor_at(values, begin * row_width(values)));
}

static Status *run_encode(OpContext *ctx) {
  int levels = ctx->num_inputs - 1;
  const Tensor *values = IN(levels);
  Splits *splits = NULL;
  TRY(read_nested_splits(ctx, ctx->inputs, levels, values, &splits));
  Object **cells = OUT(0)->data;
  if (!tensor_rank(OUT(0)))
    return encode_rows(ctx, splits, levels, values, 0, levels ? splits[0].rows : tensor_dim(values, 0),
                       cells);
  for (int64_t row = 0; row < tensor_count(OUT(0)); row++) {
    if (levels) {
      TRY(encode_rows(ctx, splits + 1, levels - 1, values, splits[0].at[row], splits[0].at[row + 1],
                      &cells[row]));
    } else {
      TRY(encode_rows(ctx, NULL, 0, values, row, row + 1, &cells[row]));
      shape_remove(&((Ragged *)cells[row])->values.shape, 0);
    }
  }
  return OK;
}

static Status *shape_decode(OpContext *ctx) {
  int levels = ctx->num_outputs - 1;
  int64_t own_levels = attr_int(ctx->attrs, "input_ragged_rank"), rank = tensor_rank(IN(0));
  // Without levels, a vector of dense tensors is stacked.
  REQUIRE(rank == UNKNOWN || (!levels && own_levels <= 0 && rank <= 1) ||
              (own_levels == UNKNOWN ? rank <= levels : rank + own_levels == levels),
          "output_ragged_rank (%d) must be input_ragged_rank (%jd) plus the rank of the encoded tensor (%jd)",
          levels, own_levels, rank);
  for (int level = 0; level < levels; level++) *OUT_SHAPE(level) = SHAPE(UNKNOWN);
  return OK;
}

static Status *check_parts(const Tensor *encoded, int levels, DType dtype) {
  for (int64_t i = 0; i < tensor_count(encoded); i++) {
    const Ragged *part = *(Ragged **)tensor_at(encoded, i);
    REQUIRE(part && part->object.type == &ragged_type,
            "Input Variant element at index %jd doesn't hold a ragged tensor", i);
    REQUIRE(part->levels == levels,
            "Encoded input RaggedTensorVariant has ragged_rank=%d. Expected ragged_rank=%d.", part->levels,
            levels);
    REQUIRE(part->values.dtype == dtype, "Expected values Tensor dtype: %s, found: %s", dtype_name(dtype),
            dtype_name(part->values.dtype));
  }
  return OK;
}

// Joins the parts' values along their first axis, or else along a new one.
static Status *output_values(OpContext *ctx, Ragged *const *parts, int64_t count, bool stacks) {
  Tensor *out = OUT(ctx->num_outputs - 1);
  Shape shape = SHAPE(0);
  for (int64_t i = 0; i < count; i++) {
    const Shape *own = &parts[i]->values.shape;
    Shape joined = SHAPE(stacks ? count : dim_add(shape.dims[0], shape_dim(own, 0)));
    TRY(shape_extend(&joined, own, !stacks));
    shape.dims[0] = joined.dims[0];
    REQUIRE(shape_is_known(&joined) && (!i || shape_equal(&joined, &shape)),
            "The values of part %jd have shape %s, which does not go with the others'", i, SHAPE_TEXT(own));
    shape = joined;
  }
  TRY(op_alloc(ctx, ctx->num_outputs - 1, &shape));
  for (int64_t i = 0, at = 0; i < count; at += tensor_count(&parts[i++]->values))
    TRY(copy_elements(out->dtype, tensor_at(out, at), parts[i]->values.data,
                      tensor_count(&parts[i]->values)));
  return OK;
}

static int64_t rows_at(const Ragged *part, int level) {
  return level < part->levels ? tensor_count(&part->splits[level]) - 1 : tensor_dim(&part->values, 0);
}

// Level -1 has a row for each part.
static Status *output_joined_splits(OpContext *ctx, int output, Ragged *const *parts, int64_t count,
                                    int level) {
  int64_t rows = 0;
  for (int64_t i = 0; i < count; i++) rows += level < 0 ? 1 : rows_at(parts[i], level);
  int64_t *at = SCRATCH(int64_t, rows + 1), *next = at;
  TRY_ALLOC(at);
  at[0] = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t whole[] = {0, rows_at(parts[i], 0)},
                  *own = level < 0 ? whole : parts[i]->splits[level].data, before = *next;
    for (int64_t row = 1; row <= (level < 0 ? 1 : rows_at(parts[i], level)); row++)
      *++next = before + own[row];
  }
  return output_splits(ctx, output, (Splits){at, rows});
}

static Status *run_decode(OpContext *ctx) {
  int rank = tensor_rank(IN(0)), levels = ctx->num_outputs - 1, own_levels = MAX(levels - rank, 0);
  int64_t count = tensor_count(IN(0));
  Ragged *const *parts = IN(0)->data;
  TRY(check_parts(IN(0), own_levels, OUT(levels)->dtype));
  if (!levels && !rank) {
    op_share(ctx, 0, &parts[0]->values);
    return OK;
  }
  TRY(output_values(ctx, parts, count, !levels));
  if (!levels) return OK;
  TRY(output_even_splits(ctx, IN_SHAPE(0)));
  for (int level = rank ? -1 : 0; level < own_levels; level++)
    TRY(output_joined_splits(ctx, rank + level, parts, count, level));
  return OK;
}

static Status *shape_gradient(OpContext *ctx) {
  TRY(require_rank_between(ctx, 1, 0, 1));
  return shape_from_input(ctx, 2, OUT_SHAPE(0));
}

// The parts' values follow one another. A part that got no gradient stands for zeros.
static Status *run_gradient(OpContext *ctx) {
  const Tensor *out = OUT(0);
  int64_t count = tensor_count(IN(0)), total = tensor_count(out), at = 0;
  memset(out->data, 0, tensor_bytes(out));
  for (int64_t i = 0, size; i < count; i++, at += size) {
    const Ragged *part = *(Ragged **)tensor_at(IN(0), i);
    if (part) {
      REQUIRE(part->object.type == &ragged_type && part->values.dtype == out->dtype,
              "Element %jd is not a ragged tensor of type %s", i, dtype_name(out->dtype));
      size = tensor_count(&part->values);
    } else if (tensor_rank(IN(0)) && tensor_count(IN(1)) > count) {
      size = dim_multiply(MAX(tensor_int(IN(1), i + 1) - tensor_int(IN(1), i), 0), row_width(out));
    } else {
      size = total / count;
    }
    REQUIRE(size <= total - at, "The gradients hold more values than shape %s", SHAPE_TEXT(&out->shape));
    if (part) TRY(copy_elements(out->dtype, tensor_at(out, at), part->values.data, size));
  }
  REQUIRE(at == total, "The gradients hold fewer values than shape %s", SHAPE_TEXT(&out->shape));
  return OK;
}

OP_FAMILY(ragged_variant_ops,  //
          {"RaggedTensorToVariant", shape_encode, run_encode},
          {"RaggedTensorFromVariant", shape_decode, run_decode, .flags = OP_OWN_OUTPUTS},
          {"RaggedTensorToVariantGradient", shape_gradient, run_gradient});
