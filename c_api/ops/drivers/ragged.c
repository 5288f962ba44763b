#include "ops/drivers/ragged.h"

#include "ops/drivers/convert.h"

Status *check_splits(const Shape *shape, const int64_t *at, int64_t total) {
  REQUIRE(shape->rank == 1 && shape->dims[0],
          "Ragged splits must be a vector that is not empty, but have shape %s", SHAPE_TEXT(shape));
  int64_t rows = shape->dims[0] - 1;
  REQUIRE(at[0] == 0, "Ragged splits must start with 0, not with %jd", at[0]);
  for (int64_t row = 0; row < rows; row++)
    REQUIRE(at[row] <= at[row + 1], "Ragged splits must be sorted, but fall after entry %jd", row);
  REQUIRE(at[rows] == total, "Ragged splits must end with the number of values, %jd, not with %jd", total,
          at[rows]);
  return OK;
}

Status *read_splits(OpContext *ctx, const Tensor *tensor, int64_t total, Splits *splits) {
  *splits = (Splits){op_indices(ctx, tensor), tensor_count(tensor) - 1};
  TRY_ALLOC(splits->at);
  return check_splits(&tensor->shape, splits->at, total);
}

Status *read_nested_splits(OpContext *ctx, const Tensor *const *tensors, int levels, const Tensor *values,
                           Splits **splits) {
  REQUIRE(!levels || tensor_rank(values), "The values of a ragged tensor must have rank 1 or more");
  TRY_ALLOC(*splits = SCRATCH(Splits, levels));
  for (int level = levels - 1; level >= 0; level--)
    TRY(read_splits(ctx, tensors[level],
                    level + 1 < levels ? (*splits)[level + 1].rows : tensor_dim(values, 0),
                    &(*splits)[level]));
  return OK;
}

Status *output_splits(OpContext *ctx, int output, Splits splits) {
  REQUIRE(OUT(output)->dtype == DT_INT64 || splits.at[splits.rows] <= INT32_MAX,
          "There are too many values for splits of type int32");
  return op_output_ints(ctx, output, &SHAPE(splits.rows + 1), splits.at);
}

Status *output_even_splits(OpContext *ctx, const Shape *shape) {
  for (int axis = 1; axis < shape->rank; axis++) {
    int64_t rows = shape_product(shape, 0, axis), *at = SCRATCH(int64_t, dim_add(rows, 1));
    TRY_ALLOC(at);
    for (int64_t row = 0; row <= rows; row++) at[row] = row * shape->dims[axis];
    TRY(output_splits(ctx, axis - 1, (Splits){at, rows}));
  }
  return OK;
}
