// Making ragged tensors, picking their rows, and converting them to sparse and dense ones.
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/ragged.h"
#include "ops/drivers/range.h"
#include "ops/drivers/region.h"
#include "ops/drivers/strided.h"

static Status *shape_range(OpContext *ctx) {
  Shape rows = SHAPE(UNKNOWN);
  int scalars = 0;
  for (int i = 0; i < 3; i++) {
    scalars += tensor_rank(IN(i)) == 0;
    if (tensor_rank(IN(i)) != 0) TRY(shape_merge(&rows, IN_SHAPE(i)));
  }
  *OUT_SHAPE(0) = SHAPE(scalars == 3 ? 2 : dim_add(rows.dims[0], 1));
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  return OK;
}

static const void *row_argument(const OpContext *ctx, int input, int64_t row) {
  return tensor_at(IN(input), tensor_rank(IN(input)) ? row : 0);
}

// A row whose steps lead away from its limit is empty.
static Status *run_range(OpContext *ctx) {
  DType dtype = OUT(1)->dtype;
  int64_t rows = tensor_count(OUT(0)) - 1, *at = SCRATCH(int64_t, rows + 1);
  TRY_ALLOC(at);
  at[0] = 0;
  for (int64_t row = 0; row < rows; row++) {
    int64_t length = 0;
    TRY(range_length(dtype, row_argument(ctx, 0, row), row_argument(ctx, 1, row), row_argument(ctx, 2, row),
                     true, &length));
    at[row + 1] = dim_add(at[row], length);
  }
  TRY(output_splits(ctx, 0, (Splits){at, rows}));
  TRY(op_alloc(ctx, 1, &SHAPE(at[rows])));
  for (int64_t row = 0; row < rows; row++)
    fill_range(dtype, tensor_at(OUT(1), at[row]), row_argument(ctx, 0, row), row_argument(ctx, 2, row),
               at[row + 1] - at[row]);
  return OK;
}

static Status *check_ragged_ranks(const OpContext *ctx, int levels) {
  for (int level = 0; level < levels; level++) TRY(require_rank(ctx, level, 1));
  return require_rank_between(ctx, levels, 1, MAX_RANK);
}

static Status *shape_gather(OpContext *ctx) {
  int levels = ctx->num_inputs - 2, values = ctx->num_outputs - 1;
  TRY(check_ragged_ranks(ctx, levels));
  REQUIRE(values + 1 >= levels, "OUTPUT_RAGGED_RANK is too small");
  TRY(require_rank(ctx, levels + 1, values + 1 - levels));
  for (int i = 0; i <= values; i++) *OUT_SHAPE(i) = SHAPE(UNKNOWN);
  return shape_extend(OUT_SHAPE(values), IN_SHAPE(levels), 1);
}

// At each level, the chosen rows give way to all their members.
static Status *run_gather(OpContext *ctx) {
  int levels = ctx->num_inputs - 2;
  const Tensor *indices = IN(levels + 1);
  Splits *splits = NULL;
  TRY(read_nested_splits(ctx, ctx->inputs, levels, IN(levels), &splits));
  const int64_t *rows = op_indices(ctx, indices);
  int64_t count = tensor_count(indices);
  TRY_ALLOC(rows);
  TRY(require_in_range(rows, count, splits[0].rows, "indices"));
  TRY(output_even_splits(ctx, &indices->shape));
  for (int level = 0, output = tensor_rank(indices) - 1; level < levels; level++, output++) {
    const int64_t *from = splits[level].at;
    int64_t *at = SCRATCH(int64_t, count + 1);
    TRY_ALLOC(at);
    at[0] = 0;
    for (int64_t i = 0; i < count; i++) at[i + 1] = dim_add(at[i], from[rows[i] + 1] - from[rows[i]]);
    if (output >= 0) TRY(output_splits(ctx, output, (Splits){at, count}));
    int64_t *members = SCRATCH(int64_t, at[count]);
    TRY_ALLOC(members);
    for (int64_t i = 0; i < count; i++)
      for (int64_t j = at[i]; j < at[i + 1]; j++) members[j] = from[rows[i]] + j - at[i];
    rows = members;
    count = at[count];
  }
  return op_output_rows(ctx, ctx->num_outputs - 1, IN(levels), rows, count);
}

static Status *shape_to_sparse(OpContext *ctx) {
  int levels = ctx->num_inputs - 1;
  TRY(check_ragged_ranks(ctx, levels));
  int64_t count = shape_count(IN_SHAPE(levels)), rank = dim_add(tensor_rank(IN(levels)), levels);
  *OUT_SHAPE(0) = SHAPE(count, rank);
  *OUT_SHAPE(1) = SHAPE(count);
  *OUT_SHAPE(2) = SHAPE(rank);
  return OK;
}

static int64_t longest_row(Splits splits) {
  int64_t longest = 0;
  for (int64_t row = 0; row < splits.rows; row++) longest = MAX(longest, splits.at[row + 1] - splits.at[row]);
  return longest;
}

static Status *run_to_sparse(OpContext *ctx) {
  int levels = ctx->num_inputs - 1;
  const Tensor *values = IN(levels);
  Splits *splits = NULL;
  TRY(read_nested_splits(ctx, ctx->inputs, levels, values, &splits));
  int64_t rank = tensor_count(OUT(2)), count = tensor_count(OUT(1)), width = row_width(values);
  int64_t *dims = OUT(2)->data, *index = OUT(0)->data, *rows = SCRATCH(int64_t, levels);
  TRY_ALLOC(rows);
  dims[0] = splits[0].rows;
  for (int64_t axis = 1; axis < rank; axis++)
    dims[axis] = axis <= levels ? longest_row(splits[axis - 1]) : tensor_dim(values, (int)axis - levels);
  memset(rows, 0, (size_t)levels * sizeof *rows);
  for (int64_t entry = 0; entry < count; entry++, index += rank) {
    int64_t member = width == 1 ? entry : entry / width;
    for (int64_t axis = rank - 1, rest = entry; axis > levels; rest /= dims[axis--])
      index[axis] = rest % dims[axis];
    for (int level = levels - 1; level >= 0; member = rows[level--]) {
      while (splits[level].at[rows[level] + 1] <= member) rows[level]++;
      index[level + 1] = member - splits[level].at[rows[level]];
    }
    index[0] = member;
  }
  return copy_elements(values->dtype, OUT(1)->data, values->data, count);
}

enum { SHAPE_INPUT, VALUES_INPUT, DEFAULT_INPUT, FIRST_PARTITION };

static bool partition_is(const OpContext *ctx, int partition, const char *type) {
  return str_is(attr_list(ctx->attrs, "row_partition_types", ATTR_STRING)->strings[partition], type);
}

// If the first partition only tells the number of rows, it is no level.
static int first_level(const OpContext *ctx) {
  return FIRST_PARTITION + partition_is(ctx, 0, "FIRST_DIM_SIZE");
}

static Status *shape_to_dense(OpContext *ctx) {
  REQUIRE(
      attr_list(ctx->attrs, "row_partition_types", ATTR_STRING)->count == ctx->num_inputs - FIRST_PARTITION,
      "There must be a row partition type for each row partition tensor");
  int levels = ctx->num_inputs - first_level(ctx);
  REQUIRE(levels, "A ragged tensor needs at least one row partition");
  if (first_level(ctx) > FIRST_PARTITION) TRY(require_single(ctx, FIRST_PARTITION));
  for (int i = first_level(ctx); i < ctx->num_inputs; i++) {
    int partition = i - FIRST_PARTITION;
    REQUIRE(partition_is(ctx, partition, "ROW_SPLITS") ||
                (partition && partition_is(ctx, partition, "VALUE_ROWIDS")),
            "Row partition %d must be ROW_SPLITS, or VALUE_ROWIDS after another", partition);
    TRY(require_rank(ctx, i, 1));
  }
  TRY(require_rank_between(ctx, VALUES_INPUT, 1, MAX_RANK));
  Shape asked;
  TRY(partial_shape_from_input(ctx, SHAPE_INPUT, &asked));
  TRY(shape_of_rank(OUT_SHAPE(0), levels + 1));
  TRY(shape_extend(OUT_SHAPE(0), IN_SHAPE(VALUES_INPUT), 1));
  return shape_merge(OUT_SHAPE(0), &asked);
}

static Status *splits_from_rows(OpContext *ctx, const Tensor *tensor, int64_t rows, Splits *splits) {
  const int64_t *owners = op_indices(ctx, tensor);
  int64_t count = tensor_count(tensor), *at = SCRATCH(int64_t, dim_add(rows, 1));
  TRY_ALLOC(owners && at);
  TRY(require_in_range(owners, count, rows, "value_rowids"));
  for (int64_t i = 1; i < count; i++) REQUIRE(owners[i - 1] <= owners[i], "value_rowids must be sorted");
  for (int64_t row = 0, i = 0; row <= rows; at[row++] = i)
    while (i < count && owners[i] < row) i++;
  *splits = (Splits){at, rows};
  return OK;
}

// Reads the partitions of either kind as splits, each with as many rows as the one before has members.
static Status *read_partitions(OpContext *ctx, Splits *splits) {
  int first = first_level(ctx);
  int64_t rows = first > FIRST_PARTITION ? tensor_int(IN(FIRST_PARTITION), 0) : tensor_count(IN(first)) - 1;
  REQUIRE(rows >= 0, "A ragged tensor cannot have %jd rows", rows);
  for (int i = first; i < ctx->num_inputs; i++, splits++) {
    int64_t count = tensor_count(IN(i));
    if (partition_is(ctx, i - FIRST_PARTITION, "ROW_SPLITS"))
      TRY(read_splits(ctx, IN(i), count ? tensor_int(IN(i), count - 1) : 0, splits));
    else
      TRY(splits_from_rows(ctx, IN(i), rows, splits));
    REQUIRE(splits->rows == rows, "Row partition %d has %jd rows, but should have %jd", i - FIRST_PARTITION,
            splits->rows, rows);
    rows = splits->at[rows];
  }
  REQUIRE(rows == tensor_dim(IN(VALUES_INPUT), 0), "The row partitions hold %jd values, but there are %jd",
          rows, tensor_dim(IN(VALUES_INPUT), 0));
  return OK;
}

// Where each value goes among the output's rows; -1 if it is cut off.
static const int64_t *place_values(OpContext *ctx, const Splits *splits, int levels) {
  const int64_t *parents = NULL, *dims = OUT_SHAPE(0)->dims;
  for (int level = 0; level < levels; level++) {
    const int64_t *at = splits[level].at, length = dims[level + 1];
    int64_t *places = SCRATCH(int64_t, at[splits[level].rows]);
    if (!places) return NULL;
    for (int64_t row = 0; row < splits[level].rows; row++) {
      int64_t parent = parents ? parents[row] : row < dims[0] ? row : -1;
      for (int64_t i = 0; i < at[row + 1] - at[row]; i++)
        places[at[row] + i] = parent >= 0 && i < length ? parent * length + i : -1;
    }
    parents = places;
  }
  return parents;
}

static Status *run_to_dense(OpContext *ctx) {
  int levels = ctx->num_inputs - first_level(ctx);
  const Tensor *values = IN(VALUES_INPUT);
  Shape *shape = OUT_SHAPE(0);
  Splits splits[MAX_RANK] = {0};
  TRY(read_partitions(ctx, splits));
  for (int axis = 0; axis <= levels; axis++)
    if (shape->dims[axis] == UNKNOWN)
      shape->dims[axis] = axis ? longest_row(splits[axis - 1]) : splits[0].rows;
  Shape element = shape_slice(&values->shape, 1, MAX_RANK);
  int64_t strides[MAX_RANK] = {0};
  TRY(require_rank_between(ctx, DEFAULT_INPUT, 0, element.rank));
  TRY(broadcast_strides(IN_SHAPE(DEFAULT_INPUT), &element, strides + levels + 1));
  TRY(op_alloc(ctx, 0, shape));
  if (!tensor_count(OUT(0))) return OK;
  TRY(copy_strided(ctx->run->threads, values->dtype, shape->dims, shape->rank, OUT(0)->data, NULL,
                   IN(DEFAULT_INPUT)->data, strides));
  Scatter scatter = {.op = SCATTER_ASSIGN,
                     .rows = shape_product(shape, 0, levels + 1),
                     .width = row_width(values),
                     .indices = place_values(ctx, splits, levels),
                     .count = tensor_dim(values, 0)};
  TRY_ALLOC(scatter.indices);
  return scatter_rows(ctx->run->threads, values->dtype, OUT(0)->data, values->data, &scatter);
}

OP_FAMILY(ragged_ops,  //
          {"RaggedRange", shape_range, run_range, .flags = OP_WIDEN_HALVES},
          {"RaggedGather", shape_gather, run_gather, .flags = OP_OWN_OUTPUTS},
          {"RaggedTensorToSparse", shape_to_sparse, run_to_sparse},
          {"RaggedTensorToTensor", shape_to_dense, run_to_dense, .flags = OP_OWN_OUTPUTS});
