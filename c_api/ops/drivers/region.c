#include "ops/drivers/region.h"

#include "ops/drivers/strided.h"

static bool is_dense(const Shape *shape, const int64_t *strides) {
  int64_t expected = 1;
  for (int axis = shape->rank - 1; axis >= 0; expected *= shape->dims[axis--])
    if (shape->dims[axis] != 1 && strides[axis] != expected) return false;
  return expected > 0;
}

Status *op_output_region(OpContext *ctx, int output, const Tensor *from, int64_t first,
                         const int64_t *strides) {
  const Shape *shape = OUT_SHAPE(output);
  if (dtype_is_plain(from->dtype) && is_dense(shape, strides) &&
      (uintptr_t)tensor_at(from, first) % ALIGNMENT == 0) {
    op_share(ctx, output, &(Tensor){from->dtype, from->buffer, tensor_at(from, first), *shape});
    return OK;
  }
  TRY(op_alloc(ctx, output, shape));
  int64_t count = tensor_count(OUT(output));
  if (count <= 1) return copy_elements(from->dtype, OUT(output)->data, tensor_at(from, first * count), count);
  return copy_strided(ctx->run->threads, from->dtype, shape->dims, shape->rank, OUT(output)->data, NULL,
                      tensor_at(from, first), strides);
}

Status *broadcast_strides(const Shape *from, const Shape *into, int64_t *strides) {
  int64_t stride = 1;
  for (int back = 1; back <= MAX(from->rank, into->rank); back++) {
    int64_t dim = back <= from->rank ? shape_dim(from, -back) : 1;
    REQUIRE(dim == 1 || dim == shape_dim(into, -back), "Incompatible shapes: cannot broadcast %s to %s",
            SHAPE_TEXT(from), SHAPE_TEXT(into));
    if (back <= into->rank) strides[into->rank - back] = dim == 1 ? 0 : stride;
    stride *= dim;
  }
  return OK;
}
