// Ops that compute indices: of true elements, of permutations and of data formats.
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"

static Status *shape_where(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(UNKNOWN, tensor_rank(IN(0)));
  return OK;
}

static Status *run_where(OpContext *ctx) {
  const uint8_t *flags = op_converted(ctx, IN(0), DT_BOOL);
  TRY_ALLOC(flags);
  int rank = tensor_rank(IN(0));
  int64_t found = 0, count = tensor_count(IN(0)), width = tensor_dim(IN(0), -1), row[MAX_RANK] = {0};
  for (int64_t i = 0; i < count; i++) found += flags[i] != 0;
  TRY(op_alloc(ctx, 0, &SHAPE(found, rank)));
  for (int64_t *out = OUT(0)->data, *end = out + found * rank; out < end; flags += width) {
    // Every position is written, and only the true ones are kept, which spares a branch that is hard to
    // predict.
    for (int64_t column = 0; column < width && out < end; column++) {
      for (int axis = 0; axis < rank - 1; axis++) out[axis] = row[axis];
      out[rank - 1] = column;
      out += rank * (ptrdiff_t)(flags[column] != 0);
    }
    for (int axis = rank - 2; axis >= 0 && ++row[axis] == tensor_dim(IN(0), axis); axis--) row[axis] = 0;
  }
  return OK;
}

static Status *shape_vector(OpContext *ctx) { return shape_with_rank(ctx, 0, 1, OUT_SHAPE(0)); }

static Status *run_invert(OpContext *ctx) {
  int64_t count = tensor_count(IN(0)), *inverse = SCRATCH(int64_t, count);
  const int64_t *permutation = op_indices(ctx, IN(0));
  TRY_ALLOC(inverse && permutation);
  TRY(require_in_range(permutation, count, count, "x"));
  for (int64_t i = 0; i < count; i++) inverse[i] = -1;
  for (int64_t i = 0; i < count; i++) {
    REQUIRE(inverse[permutation[i]] < 0, "%jd is duplicated in the input", permutation[i]);
    inverse[permutation[i]] = i;
  }
  convert_row(OUT(0)->dtype, OUT(0)->data, DT_INT64, inverse, count);
  return OK;
}

static Status *shape_unravel(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 0, 1));
  REQUIRE(shape_count(IN_SHAPE(0)) != 0, "received empty tensor indices");
  TRY(shape_with_rank(ctx, 1, 1, OUT_SHAPE(0)));
  return shape_extend(OUT_SHAPE(0), IN_SHAPE(0), 0);
}

static Status *run_unravel(OpContext *ctx) {
  int64_t count = tensor_count(IN(0)), rank = tensor_count(IN(1)), size = 1;
  const int64_t *indices = op_indices(ctx, IN(0)), *dims = op_indices(ctx, IN(1));
  TRY_ALLOC(indices && dims);
  for (int64_t axis = 0; axis < rank; axis++) {
    REQUIRE(dims[axis] > 0, "Input dims must be positive, but dims[%jd] is %jd", axis, dims[axis]);
    REQUIRE(CHECKED_MUL(size, dims[axis], &size) && (OUT(0)->dtype == DT_INT64 || size <= INT32_MAX),
            "Input dims product is causing integer overflow");
  }
  for (int64_t i = 0; i < count; i++) {
    REQUIRE(indices[i] < size, "index %jd is out of bound as with dims", indices[i]);
    for (int64_t axis = rank - 1, rest = indices[i]; axis >= 0; rest /= dims[axis--])
      tensor_set_int(OUT(0), axis * count + i, rest % dims[axis]);
  }
  return OK;
}

enum { LONGEST_FORMAT = 5 };

// Where each of the source format's letters stands in the target format. `spatial_only` leaves out N and C.
static Status *map_format(const OpContext *ctx, bool spatial_only, int *places, int *count) {
  Str from = attr_str(ctx->attrs, "src_format"), into = attr_str(ctx->attrs, "dst_format");
  REQUIRE((from.size == 4 || from.size == LONGEST_FORMAT) && into.size == from.size,
          "Formats must both have length 4 or 5, but are %s and %s", from.data, into.data);
  *count = 0;
  for (size_t i = 0; i < from.size; i++) {
    const char *match = memchr(into.data, from.data[i], into.size);
    REQUIRE(match && !memchr(from.data, from.data[i], i), "Format %s is not a permutation of %s", into.data,
            from.data);
    if (spatial_only && !strchr("DHW", *match)) continue;
    int *place = &places[(*count)++];
    *place = 0;
    for (const char *letter = into.data; letter < match; letter++)
      *place += !spatial_only || strchr("DHW", *letter);
  }
  return OK;
}

static Status *run_map_dims(OpContext *ctx) {
  int places[LONGEST_FORMAT], rank = 0;
  TRY(map_format(ctx, false, places, &rank));
  for (int64_t i = 0; i < tensor_count(IN(0)); i++)
    tensor_set_int(OUT(0), i, places[(tensor_int(IN(0), i) % rank + rank) % rank]);
  return OK;
}

static Status *shape_permute_vector(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, 2));
  REQUIRE(dims_compatible(tensor_dim(IN(0), 1), 2) && tensor_dim(IN(0), 0) != 0,
          "Expected a vector or pairs, one for each dimension, but got shape %s", SHAPE_TEXT(IN_SHAPE(0)));
  return shape_unchanged(ctx);
}

static Status *run_permute_vector(OpContext *ctx) {
  int places[LONGEST_FORMAT], count = 0;
  int64_t rows = tensor_dim(IN(0), 0), width = tensor_count(IN(0)) / rows;
  TRY(map_format(ctx, rows < (int64_t)attr_str(ctx->attrs, "src_format").size, places, &count));
  REQUIRE(rows == count, "Expected an entry for each dimension or each spatial one, but got shape %s",
          SHAPE_TEXT(IN_SHAPE(0)));
  for (int i = 0; i < count; i++)
    TRY(copy_elements(OUT(0)->dtype, tensor_at(OUT(0), places[i] * width), tensor_at(IN(0), i * width),
                      width));
  return OK;
}

OP_FAMILY(index_ops,  //
          {"Where", shape_where, run_where, CONVERTIBLE_TYPES},
          {"InvertPermutation", shape_vector, run_invert}, {"UnravelIndex", shape_unravel, run_unravel},
          {"DataFormatDimMap", shape_unchanged, run_map_dims},
          {"DataFormatVecPermute", shape_permute_vector, run_permute_vector});
