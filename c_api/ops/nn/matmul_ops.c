// Matrix products, single and in batches.
#include "ops/nn/multiply.h"

enum { SINGLE, SAME_BATCHES, BROADCAST_BATCHES };

static bool transposes(const OpContext *ctx, int input) {
  static const char *const names[][2] = {{"transpose_a", "transpose_b"}, {"adj_x", "adj_y"}};
  return attr_bool(ctx->attrs, names[ctx->op->variant != SINGLE][input]);
}

static Status *check_depths(const OpContext *ctx, int64_t a_depth, int64_t b_depth) {
  REQUIRE(dims_compatible(a_depth, b_depth),
          "Matrix size-incompatible: In[0]: %s, In[1]: %s. Dimensions must be equal, but are %jd and %jd",
          SHAPE_TEXT(IN_SHAPE(0)), SHAPE_TEXT(IN_SHAPE(1)), a_depth, b_depth);
  return OK;
}

static Shape batch_shape(const Shape *shape) {
  return shape->rank < 2 ? UNKNOWN_SHAPE : shape_slice(shape, 0, shape->rank - 2);
}

static Status *shape_product_of(OpContext *ctx) {
  for (int i = 0; i < 2; i++)
    TRY(ctx->op->variant == SINGLE ? require_rank(ctx, i, 2) : require_rank_between(ctx, i, 2, MAX_RANK));
  int flips_a = transposes(ctx, 0), flips_b = transposes(ctx, 1);
  TRY(check_depths(ctx, tensor_dim(IN(0), -1 - flips_a), tensor_dim(IN(1), -2 + flips_b)));
  Shape *shape = OUT_SHAPE(0);
  shape->rank = 0;
  if (ctx->op->variant != SINGLE) {
    *shape = batch_shape(IN_SHAPE(0));
    Shape other = batch_shape(IN_SHAPE(1));
    TRY(ctx->op->variant == SAME_BATCHES ? shape_merge(shape, &other)
                                         : shape_broadcast(shape, &other, shape));
  }
  TRY(shape_append(shape, tensor_dim(IN(0), -2 + flips_a)));
  return shape_append(shape, tensor_dim(IN(1), -1 - flips_b));
}

// The elements from one index of a batch axis to the next, or none if the operand is broadcast along it.
static int64_t batch_step(const Tensor *tensor, int axis_from_end) {
  int axis = tensor_rank(tensor) + axis_from_end;
  return axis < 0 || tensor->shape.dims[axis] == 1
             ? 0
             : shape_product(&tensor->shape, axis + 1, tensor_rank(tensor));
}

// An operand in the output's type: bytes may be multiplied into wider numbers.
static Status *operand_data(OpContext *ctx, int index, const void **data) {
  const Tensor *input = IN(index);
  DType wanted = OUT(0)->dtype;
  *data = input->data;
  if (input->dtype == wanted) return OK;
  REQUIRE_OR(NOT_FOUND,
             dtype_in(input->dtype, TYPE(INT8) | TYPE(UINT8)) && dtype_in(wanted, TYPE(INT32) | TYPE(FLOAT)),
             "%s has no kernel that multiplies %s into %s", ctx->op->name, dtype_name(input->dtype),
             dtype_name(wanted));
  int64_t count = tensor_count(input);
  void *wide = op_scratch(ctx, count, dtype_size(wanted));
  TRY_ALLOC(wide);
  for (int64_t i = 0; i < count; i++) {
    int32_t value =
        input->dtype == DT_INT8 ? ((const int8_t *)input->data)[i] : ((const uint8_t *)input->data)[i];
    if (wanted == DT_INT32)
      ((int32_t *)wide)[i] = value;
    else
      ((float *)wide)[i] = (float)value;
  }
  *data = wide;
  return OK;
}

static Status *run_product(OpContext *ctx) {
  bool flips_a = transposes(ctx, 0), flips_b = transposes(ctx, 1), conjugates = ctx->op->variant != SINGLE;
  int64_t rows = tensor_dim(OUT(0), -2), columns = tensor_dim(OUT(0), -1),
          depth = tensor_dim(IN(0), -1 - flips_a);
  if (!depth) {
    memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
    return OK;
  }
  const void *a = NULL, *b = NULL;
  TRY(operand_data(ctx, 0, &a));
  TRY(operand_data(ctx, 1, &b));
  Multiplication m;  // Not zeroed: most of its grid is unused.
  m.dtype = OUT(0)->dtype;
  m.matmul = (Matmul){.rows = rows,
                      .depth = depth,
                      .columns = columns,
                      .a = dense_matrix(a, rows, depth, flips_a),
                      .b = dense_matrix(b, depth, columns, flips_b)};
  m.conjugates_a = conjugates && flips_a;
  m.conjugates_b = conjugates && flips_b;
  m.weights = b == IN(1)->data ? IN(1) : NULL;
  m.batch_rank = tensor_rank(OUT(0)) - 2;
  for (int axis = 0, from_end = -tensor_rank(OUT(0)); axis < m.batch_rank; axis++, from_end++) {
    m.batch_dims[axis] = tensor_dim(OUT(0), axis);
    m.batch_steps[axis] =
        (BatchItem){batch_step(IN(0), from_end), batch_step(IN(1), from_end), batch_step(OUT(0), from_end)};
  }
  m.out = OUT(0)->data;
  m.out_row_step = columns;
  return multiply(ctx, &m);
}

OP_FAMILY(matmul_ops,  //
          {"MatMul", shape_product_of, run_product, NUMBER_TYPES, OP_WIDEN_HALVES, SINGLE},
          {"SparseMatMul", shape_product_of, run_product, 0, OP_WIDEN_HALVES, SINGLE},
          {"BatchMatMul", shape_product_of, run_product, NUMBER_TYPES, OP_WIDEN_HALVES, SAME_BATCHES},
          {"BatchMatMulV2", shape_product_of, run_product, NUMBER_TYPES, OP_WIDEN_HALVES, BROADCAST_BATCHES},
          {"BatchMatMulV3", shape_product_of, run_product, 0, OP_WIDEN_HALVES, BROADCAST_BATCHES});
