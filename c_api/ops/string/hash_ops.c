// Hashes of strings and tensors, and crosses of features.
#include "ops/string/hashes.h"
#include "ops/string/text.h"

enum { MURMUR, FARM, SIP };

static Status *shape_buckets(OpContext *ctx) {
  int count = attr_list(ctx->attrs, "key", ATTR_INT)->count;
  REQUIRE(ctx->op->variant != SIP || count == 2, "Key must have 2 elements, not %d", count);
  return shape_unchanged(ctx);
}

static Status *run_buckets(OpContext *ctx) {
  uint64_t buckets = (uint64_t)attr_int(ctx->attrs, "num_buckets"), *results = OUT(0)->data;
  const uint64_t *key = attr_list(ctx->attrs, "key", ATTR_INT)->values;
  int method = ctx->op->variant;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    Str text = tensor_str(IN(0), i);
    results[i] = (method == FARM  ? farm_fingerprint(text)
                  : method == SIP ? sip_hash(key[0], key[1], text)
                                  : murmur_hash(text)) %
                 buckets;
  }
  return OK;
}

static Status *shape_fingerprint(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  TRY(require_rank(ctx, 1, 0));
  REQUIRE(!value_is_known(ctx, 1) || str_is(tensor_str(IN(1), 0), "farmhash64"), "Unsupported method: %.*s",
          STR_ARGS(tensor_str(IN(1), 0)));
  *OUT_SHAPE(0) = SHAPE(tensor_dim(IN(0), 0), sizeof(uint64_t));
  return OK;
}

// A row of several strings is hashed by way of their hashes.
static Status *run_fingerprint(OpContext *ctx) {
  int64_t rows = tensor_dim(IN(0), 0), count = tensor_count(IN(0));
  uint64_t *results = OUT(0)->data;
  Str bytes = {IN(0)->data, tensor_bytes(IN(0))};
  if (IN(0)->dtype == DT_STRING) {
    uint64_t *hashes = count == rows ? results : SCRATCH(uint64_t, count);
    TRY_ALLOC(hashes);
    for (int64_t i = 0; i < count; i++) hashes[i] = farm_fingerprint(tensor_str(IN(0), i));
    if (count == rows) return OK;
    bytes = (Str){(const char *)hashes, (size_t)count * sizeof *hashes};
  }
  size_t size = bytes.size / (size_t)rows;
  for (int64_t i = 0; i < rows; i++)
    results[i] = farm_fingerprint((Str){bytes.data + (size_t)i * size, size});
  return OK;
}

// --- SparseCross ---

// The values of row r are those in [starts[r], starts[r + 1]).
typedef struct Column {
  const Tensor *values;
  int64_t *starts, at;
} Column;

static Status *shape_cross(OpContext *ctx) {
  int sparse = (int)attr_int(ctx->attrs, "N");
  REQUIRE(attr_list(ctx->attrs, "sparse_types", ATTR_TYPE)->count == sparse, "Expected %d sparse values",
          sparse);
  for (int i = 0; i < sparse; i++) {
    TRY(require_rank(ctx, sparse + i, 1));
    TRY(require_shape(ctx, i, &SHAPE(tensor_dim(IN(sparse + i), 0), 2)));
    TRY(require_shape(ctx, 2 * sparse + i, &SHAPE(2)));
  }
  for (int i = 3 * sparse; i < ctx->num_inputs; i++) TRY(require_rank(ctx, i, 2));
  *OUT_SHAPE(0) = SHAPE(UNKNOWN, 2);
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  *OUT_SHAPE(2) = SHAPE(2);
  return OK;
}

static Status *read_column(OpContext *ctx, int sparse, int index, int64_t rows, Column *column) {
  bool is_sparse = index < sparse;
  const Tensor *values = IN(is_sparse ? sparse + index : 2 * sparse + index);
  int64_t own_rows = is_sparse ? tensor_int(IN(2 * sparse + index), 0) : tensor_dim(values, 0);
  REQUIRE(own_rows == rows && rows >= 0, "Expected batch size %ld got %ld at position %d", rows, own_rows,
          index);
  REQUIRE(values->dtype == DT_STRING || OUT(1)->dtype == DT_INT64,
          "Only strings can be crossed without hashing");
  *column = (Column){values, SCRATCH(int64_t, dim_add(rows, 1))};
  TRY_ALLOC(column->starts);
  for (int64_t row = 0, at = 0; row <= rows; row++) {
    column->starts[row] = is_sparse ? at : row * tensor_dim(values, 1);
    while (is_sparse && at < tensor_count(values) && tensor_int(IN(index), 2 * at) == row) at++;
  }
  return OK;
}

static int64_t crosses_in_row(const Column *columns, int count, int64_t row) {
  int64_t crosses = 1;
  for (int i = 0; i < count; i++)
    crosses = dim_multiply(crosses, columns[i].starts[row + 1] - columns[i].starts[row]);
  return crosses;
}

static uint64_t hash_cross(const Column *columns, int count, uint64_t hash) {
  for (const Column *column = columns; column < columns + count; column++)
    hash = fingerprint_join(hash, column->values->dtype == DT_STRING
                                      ? farm_fingerprint(tensor_str(column->values, column->at))
                                      : (uint64_t)tensor_int(column->values, column->at));
  return hash;
}

static void spell_cross(const Column *columns, int count, StrBuilder *text) {
  for (const Column *column = columns; column < columns + count; column++) {
    if (column > columns) builder_add_text(text, "_X_");
    builder_add(text, tensor_str(column->values, column->at));
  }
}

static Status *run_cross(OpContext *ctx) {
  int sparse = (int)attr_int(ctx->attrs, "N"), count = ctx->num_inputs - 2 * sparse;
  int64_t rows = sparse  ? tensor_int(IN(2 * sparse), 0)
                 : count ? tensor_dim(IN(0), 0)
                         : 0,
          total = 0, widest = 0;
  Column *columns = SCRATCH(Column, count);
  TRY_ALLOC(columns);
  for (int i = 0; i < count; i++) TRY(read_column(ctx, sparse, i, rows, &columns[i]));
  for (int64_t row = 0; row < rows; row++) {
    int64_t crosses = crosses_in_row(columns, count, row);
    total = dim_add(total, crosses);
    widest = MAX(widest, crosses);
  }
  TRY(op_alloc(ctx, 0, &SHAPE(total, 2)));
  TRY(op_alloc(ctx, 1, &SHAPE(total)));
  memcpy(OUT(2)->data, (int64_t[]){rows, widest}, tensor_bytes(OUT(2)));

  SCOPED(builder_free) StrBuilder text = {0};
  uint64_t key = (uint64_t)attr_int(ctx->attrs, "hash_key"),
           buckets = (uint64_t)attr_int(ctx->attrs, "num_buckets");
  int64_t *indices = OUT(0)->data;
  for (int64_t row = 0, next = 0; row < rows; row++) {
    for (int i = 0; i < count; i++) columns[i].at = columns[i].starts[row];
    for (int64_t cross = 0, crosses = crosses_in_row(columns, count, row); cross < crosses; cross++, next++) {
      indices[2 * next] = row;
      indices[2 * next + 1] = cross;
      if (OUT(1)->dtype == DT_INT64) {
        ((uint64_t *)OUT(1)->data)[next] = hash_cross(columns, count, key) % (buckets ? buckets : INT64_MAX);
      } else {
        spell_cross(columns, count, &text);
        TRY(set_built(OUT(1), next, &text));
      }
      for (int i = count - 1; i >= 0 && ++columns[i].at == columns[i].starts[row + 1]; i--)
        columns[i].at = columns[i].starts[row];
    }
  }
  return OK;
}

OP_FAMILY(hash_ops,  //
          {"StringToHashBucket", shape_buckets, run_buckets, .variant = MURMUR},
          {"StringToHashBucketFast", shape_buckets, run_buckets, .variant = FARM},
          {"StringToHashBucketStrong", shape_buckets, run_buckets, .variant = SIP},
          {"Fingerprint", shape_fingerprint, run_fingerprint, ~(TYPE(RESOURCE) | TYPE(VARIANT))},
          {"SparseCross", shape_cross, run_cross});
