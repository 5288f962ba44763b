// Crosses of features: for each row, every way to take one value from each column, hashed or spelled out.
#include "ops/drivers/ragged.h"
#include "ops/string/hashes.h"
#include "ops/string/text.h"

// The values of row r are those in [starts[r], starts[r + 1]).
typedef struct Column {
  const Tensor *values;
  const int64_t *starts;
  int64_t rows, at;
} Column;

typedef struct Cross {
  Column *columns;
  int count;
  Splits splits;  // Of the result.
} Cross;

// Where the inputs of each kind of column begin. Each list ends where the next begins.
typedef struct Layout {
  int ragged, splits, indices, values, shapes, dense, end;
} Layout;

enum { FIRST_VERSION, WITH_SEPARATOR, RAGGED, SALTED };

static int type_count(const OpContext *ctx, const char *attr) {
  return attr_list(ctx->attrs, attr, ATTR_TYPE)->count;
}

static Layout layout_of(const OpContext *ctx) {
  bool is_ragged = ctx->op->variant == RAGGED;
  Layout at = {
      .splits = type_count(ctx, "ragged_values_types"),
      .end = ctx->num_inputs - (ctx->op->variant == SALTED ? 3 : ctx->op->variant == WITH_SEPARATOR)};
  at.indices = at.splits + type_count(ctx, "ragged_splits_types");
  at.values = at.indices + (int)attr_int(ctx->attrs, is_ragged ? "Nsparse" : "N");
  at.shapes = at.values + type_count(ctx, is_ragged ? "sparse_values_types" : "sparse_types");
  at.dense = at.shapes + at.values - at.indices;
  return at;
}

static Status *check_columns(OpContext *ctx, const Layout *at) {
  int sparse = at->values - at->indices;
  REQUIRE(at->indices == 2 * at->splits, "Expected %d row splits", at->splits);
  REQUIRE(at->shapes - at->values == sparse, "Expected %d sparse values", sparse);
  for (int i = at->ragged; i < at->indices; i++) TRY(require_rank(ctx, i, 1));
  for (int i = 0; i < sparse; i++) {
    TRY(require_rank(ctx, at->values + i, 1));
    TRY(require_shape(ctx, at->indices + i, &SHAPE(tensor_dim(IN(at->values + i), 0), 2)));
    TRY(require_shape(ctx, at->shapes + i, &SHAPE(2)));
  }
  for (int i = at->dense; i < at->end; i++) TRY(require_rank(ctx, i, 2));
  return OK;
}

static Status *shape_sparse_cross(OpContext *ctx) {
  Layout at = layout_of(ctx);
  TRY(check_columns(ctx, &at));
  for (int i = at.end; i < ctx->num_inputs; i++)
    TRY(require_shape(ctx, i, i < at.end + 2 ? &SCALAR_SHAPE : &SHAPE(2)));
  *OUT_SHAPE(0) = SHAPE(UNKNOWN, 2);
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  *OUT_SHAPE(2) = SHAPE(2);
  return OK;
}

static Status *shape_ragged_cross(OpContext *ctx) {
  Layout at = layout_of(ctx);
  TRY(check_columns(ctx, &at));
  *OUT_SHAPE(0) = *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  return OK;
}

static Status *read_ragged_column(OpContext *ctx, const Tensor *values, const Tensor *row_splits,
                                  Column *column) {
  Splits splits;
  TRY(read_splits(ctx, row_splits, tensor_count(values), &splits));
  *column = (Column){values, splits.at, splits.rows};
  return OK;
}

// Without indices, the column is dense.
static Status *read_column(OpContext *ctx, const Tensor *indices, const Tensor *values, int64_t rows,
                           Column *column) {
  REQUIRE(rows >= 0, "The batch size must not be negative, but is %jd", rows);
  int64_t *starts = SCRATCH(int64_t, dim_add(rows, 1));
  TRY_ALLOC(starts);
  for (int64_t row = 0, at = 0; row <= rows; row++) {
    starts[row] = indices ? at : row * tensor_dim(values, 1);
    while (indices && at < tensor_count(values) && tensor_int(indices, 2 * at) == row) at++;
  }
  *column = (Column){values, starts, rows};
  return OK;
}

// The columns in the order of the inputs: ragged, sparse, dense.
static Status *read_columns(OpContext *ctx, const Layout *at, Cross *cross) {
  cross->count = at->splits + at->values - at->indices + at->end - at->dense;
  TRY_ALLOC(cross->columns = SCRATCH(Column, cross->count));
  Column *next = cross->columns;
  for (int i = 0; i < at->splits; i++) TRY(read_ragged_column(ctx, IN(i), IN(at->splits + i), next++));
  for (int i = 0; i < at->values - at->indices; i++)
    TRY(read_column(ctx, IN(at->indices + i), IN(at->values + i), tensor_int(IN(at->shapes + i), 0), next++));
  for (int i = at->dense; i < at->end; i++) TRY(read_column(ctx, NULL, IN(i), tensor_dim(IN(i), 0), next++));
  return OK;
}

// Each letter of the attr takes the next column of its kind.
static Status *order_columns(OpContext *ctx, const Layout *at, Cross *cross) {
  static const char kinds[] = {'R', 'S', 'D'};
  Str order = attr_str(ctx->attrs, "input_order");
  REQUIRE(order.size == (size_t)cross->count, "input_order has %zu letters for %d inputs", order.size,
          cross->count);
  int ends[] = {at->splits, at->splits + at->values - at->indices, cross->count},
      next[] = {0, ends[0], ends[1]};
  Column *ordered = SCRATCH(Column, cross->count);
  TRY_ALLOC(ordered);
  for (int i = 0; i < cross->count; i++) {
    const char *kind = memchr(kinds, order.data[i], sizeof kinds);
    REQUIRE(kind && next[kind - kinds] < ends[kind - kinds], "input_order '%.*s' does not fit the inputs",
            STR_ARGS(order));
    ordered[i] = cross->columns[next[kind - kinds]++];
  }
  cross->columns = ordered;
  return OK;
}

static Status *count_crosses(OpContext *ctx, Cross *cross) {
  const Column *columns = cross->columns;
  int64_t rows = cross->count ? columns->rows : 0, *ends = SCRATCH(int64_t, rows + 1);
  TRY_ALLOC(ends);
  for (int i = 0; i < cross->count; i++)
    REQUIRE(columns[i].rows == rows, "Expected batch size %jd got %jd at position %d", rows, columns[i].rows,
            i);
  ends[0] = 0;
  for (int64_t row = 0; row < rows; row++) {
    int64_t crosses = 1;
    for (int i = 0; i < cross->count; i++)
      crosses = dim_multiply(crosses, columns[i].starts[row + 1] - columns[i].starts[row]);
    ends[row + 1] = dim_add(ends[row], crosses);
  }
  cross->splits = (Splits){ends, rows};
  return OK;
}

static uint64_t hash_cross(const Cross *cross, uint64_t hash) {
  for (const Column *column = cross->columns; column < cross->columns + cross->count; column++)
    hash = fingerprint_join(hash, column->values->dtype == DT_STRING
                                      ? farm_fingerprint(tensor_str(column->values, column->at))
                                      : (uint64_t)tensor_int(column->values, column->at));
  return hash;
}

// The last inputs say whether the hash is strong, and give its key. As in TensorFlow, only the low half of an
// integer is hashed, and one of a dense column stands for itself unless the hash is strong.
static uint64_t hash_salted_cross(const OpContext *ctx, const Cross *cross) {
  bool is_strong = tensor_int(IN(ctx->num_inputs - 2), 0);
  const uint64_t *salt = IN(ctx->num_inputs - 1)->data;
  uint64_t hash = 0;
  for (const Column *column = cross->columns; column < cross->columns + cross->count; column++) {
    const Tensor *values = column->values;
    bool is_text = values->dtype == DT_STRING;
    Str bytes =
        is_text ? tensor_str(values, column->at) : (Str){tensor_at(values, column->at), sizeof(int32_t)};
    uint64_t own = is_strong                             ? sip_hash(salt[0], salt[1], bytes)
                   : is_text || tensor_rank(values) == 1 ? farm_fingerprint(bytes)
                                                         : (uint64_t)tensor_int(values, column->at);
    hash = column == cross->columns ? own : fingerprint_join(hash, own);
  }
  return hash;
}

static void spell_cross(const Cross *cross, Str separator, StrBuilder *text) {
  for (const Column *column = cross->columns; column < cross->columns + cross->count; column++) {
    if (column > cross->columns) builder_add(text, separator);
    if (column->values->dtype == DT_STRING)
      builder_add(text, tensor_str(column->values, column->at));
    else
      builder_format(text, "%jd", tensor_int(column->values, column->at));
  }
}

static Status *output_crosses(OpContext *ctx, int output, const Cross *cross) {
  const int64_t *ends = cross->splits.at;
  TRY(op_alloc(ctx, output, &SHAPE(ends[cross->splits.rows])));
  SCOPED(builder_free) StrBuilder text = {0};
  Str separator = ctx->op->variant == WITH_SEPARATOR ? tensor_str(IN(ctx->num_inputs - 1), 0) : str_of("_X_");
  uint64_t key = (uint64_t)attr_int(ctx->attrs, "hash_key"),
           buckets = (uint64_t)attr_int(ctx->attrs, "num_buckets");
  bool is_salted = ctx->op->variant == SALTED;
  if (is_salted) buckets = (uint64_t)MAX(0, tensor_int(IN(ctx->num_inputs - 3), 0));
  Column *columns = cross->columns;
  for (int64_t row = 0; row < cross->splits.rows; row++) {
    for (int i = 0; i < cross->count; i++) columns[i].at = columns[i].starts[row];
    for (int64_t next = ends[row]; next < ends[row + 1]; next++) {
      if (OUT(output)->dtype == DT_INT64) {
        uint64_t hash = is_salted ? hash_salted_cross(ctx, cross) : hash_cross(cross, key);
        ((uint64_t *)OUT(output)->data)[next] = hash % (buckets ? buckets : INT64_MAX);
      } else {
        spell_cross(cross, separator, &text);
        TRY(set_built(OUT(output), next, &text));
      }
      for (int i = cross->count - 1; i >= 0 && ++columns[i].at == columns[i].starts[row + 1]; i--)
        columns[i].at = columns[i].starts[row];
    }
  }
  return OK;
}

static Status *run_sparse_cross(OpContext *ctx) {
  Layout at = layout_of(ctx);
  Cross cross;
  TRY(read_columns(ctx, &at, &cross));
  for (int i = 0; ctx->op->variant == FIRST_VERSION && i < cross.count; i++)
    REQUIRE(cross.columns[i].values->dtype == DT_STRING || OUT(1)->dtype == DT_INT64,
            "Only strings can be crossed without hashing");
  TRY(count_crosses(ctx, &cross));
  const int64_t *ends = cross.splits.at, rows = cross.splits.rows;
  TRY(op_alloc(ctx, 0, &SHAPE(ends[rows], 2)));
  int64_t *indices = OUT(0)->data, widest = 0;
  for (int64_t row = 0; row < rows; row++) {
    widest = MAX(widest, ends[row + 1] - ends[row]);
    for (int64_t next = ends[row]; next < ends[row + 1]; next++) {
      indices[2 * next] = row;
      indices[2 * next + 1] = next - ends[row];
    }
  }
  memcpy(OUT(2)->data, (int64_t[]){rows, widest}, tensor_bytes(OUT(2)));
  return output_crosses(ctx, 1, &cross);
}

static Status *run_ragged_cross(OpContext *ctx) {
  Layout at = layout_of(ctx);
  Cross cross;
  TRY(read_columns(ctx, &at, &cross));
  TRY(order_columns(ctx, &at, &cross));
  TRY(count_crosses(ctx, &cross));
  TRY(output_splits(ctx, 1, cross.splits));
  return output_crosses(ctx, 0, &cross);
}

OP_FAMILY(cross_ops,  //
          {"SparseCross", shape_sparse_cross, run_sparse_cross, .variant = FIRST_VERSION},
          {"SparseCrossV2", shape_sparse_cross, run_sparse_cross, .variant = WITH_SEPARATOR},
          {"RaggedCross", shape_ragged_cross, run_ragged_cross, .variant = RAGGED},
          {"SparseCrossHashed", shape_sparse_cross, run_sparse_cross, .variant = SALTED});
