// Dealing rows out to several tensors, and weaving them together again.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/strided.h"

static Status *shape_partition(OpContext *ctx) {
  Shape shape = SHAPE(UNKNOWN);
  TRY(append_row_shape(ctx, 0, 1, &shape));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = shape;
  return OK;
}

static Status *run_partition(OpContext *ctx) {
  int64_t count = tensor_count(IN(1));
  const int64_t *partitions = op_indices(ctx, IN(1));
  TRY_ALLOC(partitions);
  TRY(require_in_range(partitions, count, ctx->num_outputs, "partitions"));
  Groups groups;
  TRY(group_by_owner(ctx, partitions, count, ctx->num_outputs, &groups));
  Tensor rows = {IN(0)->dtype, NULL, IN(0)->data, *OUT_SHAPE(0)};
  for (int part = 0; part < ctx->num_outputs; part++)
    TRY(op_output_rows(ctx, part, &rows, groups.members + groups.starts[part],
                       groups.starts[part + 1] - groups.starts[part]));
  return OK;
}

static Status *shape_stitch(OpContext *ctx) {
  int parts = ctx->num_inputs / 2;
  int64_t rows = 0;
  for (int part = 0; part < parts && rows != UNKNOWN; part++) {
    if (!value_is_known(ctx, part)) rows = UNKNOWN;
    for (int64_t i = 0, count = rows == UNKNOWN ? 0 : tensor_count(IN(part)); i < count; i++) {
      int64_t index = ((const int32_t *)IN(part)->data)[i];
      REQUIRE_AT_RUN_TIME(index >= 0, "indices[%d][%jd] = %jd is out of range", part, i, index);
      rows = MAX(rows, index + 1);
    }
  }
  for (int part = 0; part < parts; part++) {
    Shape shape = SHAPE(rows);
    TRY(append_row_shape(ctx, parts + part, part, &shape));
    TRY(shape_merge(OUT_SHAPE(0), &shape));
  }
  return OK;
}

static Status *run_stitch(OpContext *ctx) {
  const Tensor *out = OUT(0);
  TRY(clear_elements(ctx->run->threads, out->dtype, out->data, tensor_count(out)));
  for (int part = 0, parts = ctx->num_inputs / 2; part < parts; part++) {
    Scatter scatter = {.op = SCATTER_ASSIGN,
                       .rows = tensor_dim(out, 0),
                       .width = row_width(out),
                       .indices = op_indices(ctx, IN(part)),
                       .count = tensor_count(IN(part))};
    TRY_ALLOC(scatter.indices);
    TRY(scatter_rows(ctx->run->threads, out->dtype, out->data, IN(parts + part)->data, &scatter));
  }
  return OK;
}

OP_FAMILY(partition_ops,  //
          {"DynamicPartition", shape_partition, run_partition, .flags = OP_OWN_OUTPUTS},
          {"DynamicStitch", shape_stitch, run_stitch}, {"ParallelDynamicStitch", shape_stitch, run_stitch});
