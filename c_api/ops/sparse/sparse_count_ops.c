// Counting the values of each row into a sparse tensor.
#include <stdlib.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/ragged.h"
#include "ops/sparse/sparse.h"

enum { DENSE, SPARSE, RAGGED };

typedef struct Sighting {
  int64_t index[2];  // The row, and the value.
  int64_t at;
} Sighting;

static int compare_sightings(const void *first, const void *second) {
  const Sighting *a = first;
  const Sighting *b = second;
  int order = compare_indices(a->index, b->index, 2);
  return order ? order : (a->at > b->at) - (a->at < b->at);
}

static const Tensor *values_of(const OpContext *ctx) { return IN(ctx->op->variant != DENSE); }

static Status *shape_counts(OpContext *ctx) {
  int weights = ctx->num_inputs - 1;
  Shape sizes = SHAPE(UNKNOWN, ctx->op->variant == DENSE ? tensor_rank(IN(0)) : 2);
  if (ctx->op->variant == SPARSE) TRY(at_run_time(sparse_sizes(ctx, 0, 1, &sizes)));
  if (ctx->op->variant == DENSE) TRY(at_run_time(require_rank_between(ctx, 0, 1, 2)));
  if (shape_count(IN_SHAPE(weights)) > 0)
    TRY(at_run_time(require_shape(ctx, weights, &values_of(ctx)->shape)));
  REQUIRE_AT_RUN_TIME(sizes.dims[1] != 0, "The shape argument requires at least one element.");
  set_sparse_shapes(ctx, 0, 1, UNKNOWN, MIN(sizes.dims[1], 2));
  return OK;
}

// Sets the row of each value. A vector has one row.
static Status *find_rows(OpContext *ctx, Sighting *sightings, int64_t *rows) {
  int64_t count = tensor_count(values_of(ctx));
  bool has_rows = tensor_dim(OUT(2), 0) == 2;
  *rows = 1;
  if (ctx->op->variant == RAGGED) {
    Splits splits;
    TRY(read_splits(ctx, IN(0), count, &splits));
    *rows = splits.rows;
    for (int64_t row = 0; row < splits.rows; row++)
      for (int64_t i = splits.at[row]; i < splits.at[row + 1]; i++) sightings[i].index[0] = row;
  } else if (ctx->op->variant == SPARSE) {
    Sparse sparse;
    TRY(read_sparse(ctx, 0, 1, &sparse));
    TRY(check_bounds(&sparse));
    if (has_rows) *rows = sparse.dims[0];
    for (int64_t i = 0; has_rows && i < count; i++) sightings[i].index[0] = *sparse_index(&sparse, i);
  } else if (has_rows) {
    *rows = tensor_dim(IN(0), 0);
    for (int64_t i = 0; i < count; i++) sightings[i].index[0] = i / tensor_dim(IN(0), 1);
  }
  return OK;
}

// Each run of equal sightings becomes one entry.
static Status *output_counts(OpContext *ctx, const Sighting *sightings, int64_t count) {
  const Tensor *weights = IN(ctx->num_inputs - 1);
  int64_t rank = tensor_dim(OUT(2), 0);
  DType dtype = OUT(1)->dtype;
  bool is_binary = attr_bool(ctx->attrs, "binary_output");
  TRY(op_alloc(ctx, 0, &SHAPE(count, rank)));
  TRY(op_alloc_zeros(ctx, 1, &SHAPE(count)));
  int64_t one = 0;
  convert_row(dtype, &one, DT_INT32, &(int32_t){1}, 1);
  int64_t entries = 0;
  for (int64_t i = 0; i < count; i++) {
    bool is_new = i == 0 || compare_indices(sightings[i - 1].index, sightings[i].index, 2);
    if (is_new)
      memcpy(tensor_at(OUT(0), rank * entries++), sightings[i].index + 2 - rank,
             (size_t)rank * sizeof(int64_t));
    void *total = tensor_at(OUT(1), entries - 1);
    const void *weight = is_binary || !tensor_count(weights) ? &one : tensor_at(weights, sightings[i].at);
    if (is_new || !is_binary) row_loop(BINARY_ADD, dtype)(total, total, weight, 1);
  }
  OUT_SHAPE(0)->dims[0] = entries;
  OUT_SHAPE(1)->dims[0] = entries;
  return OK;
}

static Status *run_counts(OpContext *ctx) {
  const Tensor *values = values_of(ctx);
  int64_t total = tensor_count(values);
  int64_t limit = attr_int(ctx->attrs, "maxlength");
  Sighting *sightings = SCRATCH(Sighting, total);
  TRY_ALLOC(sightings);
  for (int64_t i = 0; i < total; i++) sightings[i] = (Sighting){{0, tensor_int(values, i)}, i};
  int64_t dims[2] = {0, MAX(1, attr_int(ctx->attrs, "minlength"))};
  TRY(find_rows(ctx, sightings, &dims[0]));
  int64_t count = 0;
  for (int64_t i = 0; i < total; i++) {
    int64_t value = sightings[i].index[1];
    REQUIRE(value >= 0, "Input values must all be non-negative");
    dims[1] = MAX(dims[1], dim_add(value, 1));
    if (limit < 0 || value < limit) sightings[count++] = sightings[i];
  }
  if (limit >= 0) dims[1] = limit;
  qsort(sightings, (size_t)count, sizeof *sightings, compare_sightings);
  memcpy(OUT(2)->data, dims + 2 - tensor_dim(OUT(2), 0), tensor_bytes(OUT(2)));
  return output_counts(ctx, sightings, count);
}

OP_FAMILY(sparse_count_ops,  //
          {"DenseCountSparseOutput", shape_counts, run_counts, .variant = DENSE},
          {"SparseCountSparseOutput", shape_counts, run_counts, .variant = SPARSE},
          {"RaggedCountSparseOutput", shape_counts, run_counts, .variant = RAGGED});
