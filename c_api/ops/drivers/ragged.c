#include "ops/drivers/ragged.h"

Status *read_splits(OpContext *ctx, const Tensor *tensor, int64_t total, Splits *splits) {
  REQUIRE(tensor_rank(tensor) == 1 && tensor_count(tensor),
          "Ragged splits must be a vector that is not empty, but have shape %s", SHAPE_TEXT(&tensor->shape));
  *splits = (Splits){op_indices(ctx, tensor), tensor_count(tensor) - 1};
  TRY_ALLOC(splits->at);
  REQUIRE(splits->at[0] == 0, "Ragged splits must start with 0, not with %ld", splits->at[0]);
  for (int64_t row = 0; row < splits->rows; row++)
    REQUIRE(splits->at[row] <= splits->at[row + 1], "Ragged splits must be sorted, but fall after entry %ld",
            row);
  REQUIRE(splits->at[splits->rows] == total,
          "Ragged splits must end with the number of values, %ld, not with %ld", total,
          splits->at[splits->rows]);
  return OK;
}
