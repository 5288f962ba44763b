// Counting values into bins.
#include <math.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/ragged.h"
#include "ops/sparse/sparse.h"

// Adds each weight, or else one, to its bin of the output. A negative bin is skipped.
static Status *fill_bins(OpContext *ctx, const int64_t *bins, int64_t count, const Tensor *weights) {
  const Tensor *out = OUT(0);
  int64_t one;
  bool is_binary = attr_bool(ctx->attrs, "binary_output"),
       counts = is_binary || !weights || !tensor_count(weights);
  fill_identity(BINARY_MUL, out->dtype, true, &one, 1);
  memset(out->data, 0, tensor_bytes(out));
  return scatter_rows(1, out->dtype, out->data, counts ? &one : weights->data,
                      &(Scatter){.op = is_binary ? SCATTER_ASSIGN : BINARY_ADD,
                                 .rows = tensor_count(out),
                                 .width = 1,
                                 .indices = bins,
                                 .count = count,
                                 .repeats_update = counts});
}

// The last three inputs are the values, the number of bins and the weights.
static Status *shape_bins(OpContext *ctx) {
  int values = ctx->num_inputs - 3, rank = tensor_rank(IN(values));
  int64_t size, splits = tensor_dim(IN(0), 0);
  TRY(dim_from_input(ctx, values + 1, &size));
  int64_t num_weights = shape_count(IN_SHAPE(values + 2));
  if (num_weights > 0 && !values) TRY(require_shape(ctx, 2, IN_SHAPE(0)));
  if (values) {
    REQUIRE(num_weights <= 0 || dims_compatible(num_weights, shape_count(IN_SHAPE(values))),
            "There must be a weight for each value or none, but there are %jd", num_weights);
    TRY(require_rank(ctx, 0, 1));
    REQUIRE(splits != 0, "Splits must be non-empty");
    *OUT_SHAPE(0) = SHAPE(splits == UNKNOWN ? UNKNOWN : splits - 1, size);
  } else if (!attrs_find(ctx->attrs, "binary_output")) {
    *OUT_SHAPE(0) = SHAPE(size);
  } else if (rank != UNKNOWN) {
    TRY(require_rank_between(ctx, 0, 0, 2));
    *OUT_SHAPE(0) = rank == 2 ? SHAPE(tensor_dim(IN(0), 0), size) : SHAPE(size);
  }
  return OK;
}

// The commonest case, without the passes that the general one needs.
static Status *count_int32s(OpContext *ctx) {
  const int32_t *values = IN(0)->data;
  int64_t size = tensor_count(OUT(0)), *counts = SCRATCH(int64_t, size);
  TRY_ALLOC(counts);
  memset(counts, 0, (size_t)size * sizeof *counts);
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    REQUIRE(values[i] >= 0, "Input arr must be non-negative!");
    if (values[i] < size) counts[values[i]]++;
  }
  convert_row(OUT(0)->dtype, OUT(0)->data, DT_INT64, counts, size);
  return OK;
}

static Status *run_bins(OpContext *ctx) {
  if (tensor_rank(OUT(0)) == 1 && IN(0)->dtype == DT_INT32 && !tensor_count(IN(2)) &&
      !attr_bool(ctx->attrs, "binary_output"))
    return count_int32s(ctx);
  int input = ctx->num_inputs - 3;
  int64_t count = tensor_count(IN(input)), size = tensor_dim(OUT(0), -1), rows = tensor_count(OUT(0)) / size,
          *bins = SCRATCH(int64_t, count);
  const int64_t *values = op_indices(ctx, IN(input));
  TRY_ALLOC(bins && values);
  Splits splits = {0};
  if (input) TRY(read_splits(ctx, IN(0), count, &splits));
  for (int64_t row = 0, i = 0; row < rows; row++) {
    for (int64_t end = splits.at ? splits.at[row + 1] : (row + 1) * (count / rows); i < end; i++) {
      REQUIRE(values[i] >= 0, "Input arr must be non-negative!");
      bins[i] = values[i] < size ? row * size + values[i] : -1;
    }
  }
  return fill_bins(ctx, bins, count, IN(input + 2));
}

// A tensor of more than one axis is counted by its first.
static Status *shape_sparse_bins(OpContext *ctx) {
  Shape sizes;
  int64_t size;
  TRY(sparse_sizes(ctx, 0, 1, &sizes));
  TRY(dim_from_input(ctx, 3, &size));
  if (shape_count(IN_SHAPE(4)) > 0) TRY(require_shape(ctx, 4, IN_SHAPE(1)));
  int64_t rank = sizes.dims[1];
  REQUIRE(rank != 0, "dense_shape must have at least 1 dimension");
  if (rank == 1) *OUT_SHAPE(0) = SHAPE(size);
  if (rank <= 1) return OK;
  *OUT_SHAPE(0) = SHAPE(UNKNOWN, size);
  if (!value_is_known(ctx, 2)) return OK;
  int64_t rows = OUT_SHAPE(0)->dims[0] = tensor_int(IN(2), 0);
  REQUIRE(rows >= 0, "Dimension %jd must be >= 0", rows);
  return OK;
}

static Status *run_sparse_bins(OpContext *ctx) {
  Sparse sparse;
  TRY(read_sparse(ctx, 0, 1, &sparse));
  TRY(check_bounds(&sparse));
  int64_t size = tensor_dim(OUT(0), -1), *bins = SCRATCH(int64_t, sparse.count);
  TRY_ALLOC(bins);
  for (int64_t i = 0; i < sparse.count; i++) {
    int64_t value = tensor_int(sparse.values, i), row = sparse.rank > 1 ? *sparse_index(&sparse, i) : 0;
    REQUIRE(value >= 0 || sparse.rank > 1, "Input arr must be non-negative!");
    bins[i] = value >= 0 && value < size ? row * size + value : -1;
  }
  return fill_bins(ctx, bins, sparse.count, IN(4));
}

static Status *shape_histogram(OpContext *ctx) {
  TRY(require_shape(ctx, 1, &SHAPE(2)));
  OUT_SHAPE(0)->rank = 1;
  TRY(dim_from_input(ctx, 2, &OUT_SHAPE(0)->dims[0]));
  REQUIRE(OUT_SHAPE(0)->dims[0] != 0, "nbins should be a positive number, but got 0");
  return OK;
}

static Status *run_histogram(OpContext *ctx) {
  int64_t count = tensor_count(IN(0)), size = tensor_count(OUT(0)), *bins = SCRATCH(int64_t, count);
  const double *values = op_converted(ctx, IN(0), DT_DOUBLE);
  TRY_ALLOC(bins && values);
  double low = tensor_real(IN(1), 0), high = tensor_real(IN(1), 1),
         step = high / (double)size - low / (double)size;
  REQUIRE(low < high, "value_range should satisfy value_range[0] < value_range[1], but got [%g, %g]", low,
          high);
  for (int64_t i = 0; i < count; i++) {
    REQUIRE(!isnan(values[i]), "Histogram values must not contain NaN");
    double bin = (MAX(values[i], low) - low) / step;
    bins[i] = bin < (double)size ? (int64_t)bin : size - 1;
  }
  return fill_bins(ctx, bins, count, NULL);
}

OP_FAMILY(count_ops,  //
          {"Bincount", shape_bins, run_bins}, {"DenseBincount", shape_bins, run_bins},
          {"RaggedBincount", shape_bins, run_bins}, {"SparseBincount", shape_sparse_bins, run_sparse_bins},
          {"HistogramFixedWidth", shape_histogram, run_histogram});
