// Diagonals and bands of matrices.
#include "ops/drivers/arguments.h"
#include "ops/drivers/strided.h"

// The diagonals from `lower` to `upper`, where the main one is 0 and positive ones lie above it.
typedef struct Band {
  bool is_known;
  int64_t lower, upper;
} Band;

static int band_axes(Band band) { return band.lower == band.upper ? 1 : 2; }

// The oldest ops have no input for the band, and take the main diagonal.
static Status *read_band(OpContext *ctx, int index, Band *band) {
  *band = (Band){.is_known = index >= ctx->num_inputs};
  if (band->is_known) return OK;
  TRY(require_rank_between(ctx, index, 0, 1));
  band->is_known = value_is_known(ctx, index);
  if (!band->is_known) return OK;
  int64_t count = tensor_count(IN(index));
  REQUIRE(count == 1 || count == 2, "diag_index must have only one or two elements, received %jd elements.",
          count);
  band->lower = tensor_int(IN(index), 0);
  band->upper = tensor_int(IN(index), count - 1);
  REQUIRE(band->lower <= band->upper, "lower_diag_index must not be larger than upper_diag_index: %jd > %jd",
          band->lower, band->upper);
  return OK;
}

// The shape that holds a band of these matrices, a diagonal to a row.
static Status *packed_shape(const Shape *matrices, Band band, Shape *packed) {
  packed->rank = UNKNOWN;
  if (matrices->rank == UNKNOWN || !band.is_known) return OK;
  int64_t rows = shape_dim(matrices, -2), columns = shape_dim(matrices, -1), longest = UNKNOWN;
  if (rows != UNKNOWN && columns != UNKNOWN) {
    REQUIRE((!band.lower || (-rows < band.lower && band.lower < columns)) &&
                (!band.upper || (-rows < band.upper && band.upper < columns)),
            "Diagonals %jd to %jd are out of bounds in shape %s", band.lower, band.upper,
            SHAPE_TEXT(matrices));
    longest = MIN(rows + MIN(band.upper, 0), columns - MAX(band.lower, 0));
  }
  *packed = shape_slice(matrices, 0, matrices->rank - 2);
  if (band_axes(band) == 2) TRY(shape_append(packed, band.upper - band.lower + 1));
  return shape_append(packed, longest);
}

static Status *move_band(OpContext *ctx, Band band, const Tensor *matrices, const Tensor *packed,
                         bool packs) {
  int64_t rows = tensor_dim(matrices, -2), columns = tensor_dim(matrices, -1),
          longest = tensor_dim(packed, -1);
  int64_t dims[] = {shape_product(&matrices->shape, 0, tensor_rank(matrices) - 2), 0};
  int64_t matrix_strides[] = {rows * columns, columns + 1},
          packed_strides[] = {(band.upper - band.lower + 1) * longest, 1};
  Str align = attr_str(ctx->attrs, "align");
  for (int64_t diagonal = band.upper; diagonal >= band.lower && dims[0]; diagonal--) {
    dims[1] = MIN(rows + MIN(diagonal, 0), columns - MAX(diagonal, 0));
    if (dims[1] <= 0) continue;
    bool is_right = diagonal > 0 ? str_starts_with(align, "RIGHT") : str_ends_with(align, "RIGHT");
    void *in_matrix = tensor_at(matrices, diagonal > 0 ? diagonal : -diagonal * columns);
    void *in_packed =
        tensor_at(packed, (band.upper - diagonal) * longest + (is_right ? longest - dims[1] : 0));
    TRY(packs ? copy_strided(ctx->run->threads, packed->dtype, dims, 2, in_packed, packed_strides, in_matrix,
                             matrix_strides)
              : copy_strided(ctx->run->threads, packed->dtype, dims, 2, in_matrix, matrix_strides, in_packed,
                             packed_strides));
  }
  return OK;
}

static Status *fill_with_padding(OpContext *ctx) {
  if (ctx->num_inputs == 1)
    return clear_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, tensor_count(OUT(0)));
  return fill_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, IN(ctx->num_inputs - 1)->data,
                       tensor_count(OUT(0)));
}

static Status *shape_band_part(OpContext *ctx) {
  Band band;
  TRY(require_rank_between(ctx, 0, 2, MAX_RANK));
  TRY(require_scalars(ctx, 2, ctx->num_inputs));
  TRY(read_band(ctx, 1, &band));
  return packed_shape(IN_SHAPE(0), band, OUT_SHAPE(0));
}

static Status *run_band_part(OpContext *ctx) {
  Band band;
  TRY(read_band(ctx, 1, &band));
  TRY(fill_with_padding(ctx));
  return move_band(ctx, band, IN(0), OUT(0), true);
}

static Status *shape_set_band(OpContext *ctx) {
  Band band;
  Shape packed;
  TRY(require_rank_between(ctx, 0, 2, MAX_RANK));
  TRY(read_band(ctx, 2, &band));
  TRY(packed_shape(IN_SHAPE(0), band, &packed));
  TRY(require_shape(ctx, 1, &packed));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  if (!band.is_known) return OK;
  Shape matrices = shape_slice(IN_SHAPE(1), 0, tensor_rank(IN(1)) - band_axes(band));
  TRY(shape_extend(&matrices, &SHAPE(UNKNOWN, UNKNOWN), 0));
  return shape_merge(OUT_SHAPE(0), &matrices);
}

static Status *run_set_band(OpContext *ctx) {
  Band band;
  TRY(read_band(ctx, 2, &band));
  TRY(op_forward(ctx, 0, 0));
  return move_band(ctx, band, OUT(0), IN(1), false);
}

// A size of -1 stands for the smallest that holds the band; two of them ask for a square.
static Status *choose_size(OpContext *ctx, Band band, int64_t *size) {
  int64_t longest = tensor_dim(IN(0), -1),
          least[] = {dim_add(longest, MAX(-band.upper, 0)), dim_add(longest, MAX(band.lower, 0))};
  size[0] = UNKNOWN;
  size[1] = UNKNOWN;
  if (ctx->num_inputs > 1 && (!value_is_known(ctx, 2) || !value_is_known(ctx, 3))) return OK;
  for (int i = 0; i < 2 && ctx->num_inputs > 1; i++) {
    size[i] = tensor_int(IN(2 + i), 0);
    REQUIRE(size[i] == UNKNOWN || size[i] >= MAX(least[i], 0), "The number of %s is too small.",
            i ? "columns" : "rows");
  }
  if (size[0] == UNKNOWN && size[1] == UNKNOWN) {
    size[0] = MAX(least[0], least[1]);
    size[1] = size[0];
  }
  for (int i = 0; i < 2; i++)
    if (size[i] == UNKNOWN) size[i] = least[i];
  REQUIRE(longest == UNKNOWN || size[0] == least[0] || size[1] == least[1],
          "The number of rows or columns is not consistent with the band and the diagonals' length");
  return OK;
}

static Status *shape_from_band(OpContext *ctx) {
  Band band;
  int64_t size[2];
  TRY(require_scalars(ctx, 2, ctx->num_inputs));
  TRY(read_band(ctx, 1, &band));
  TRY(require_rank_between(ctx, 0, band_axes(band), MAX_RANK));
  if (!band.is_known || tensor_rank(IN(0)) == UNKNOWN) return OK;
  REQUIRE(band_axes(band) == 1 || dims_compatible(tensor_dim(IN(0), -2), band.upper - band.lower + 1),
          "Diagonals %jd to %jd do not match shape %s", band.lower, band.upper, SHAPE_TEXT(IN_SHAPE(0)));
  TRY(choose_size(ctx, band, size));
  *OUT_SHAPE(0) = shape_slice(IN_SHAPE(0), 0, tensor_rank(IN(0)) - band_axes(band));
  return shape_extend(OUT_SHAPE(0), &SHAPE(size[0], size[1]), 0);
}

static Status *run_from_band(OpContext *ctx) {
  Band band;
  TRY(read_band(ctx, 1, &band));
  TRY(fill_with_padding(ctx));
  return move_band(ctx, band, OUT(0), IN(0), false);
}

static Status *shape_diagonal(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return shape_extend(OUT_SHAPE(0), IN_SHAPE(0), 0);
}

static Status *run_diagonal(OpContext *ctx) {
  int64_t count = tensor_count(IN(0));
  TRY(fill_with_padding(ctx));
  return copy_matrix(ctx->run->threads, OUT(0)->dtype, count, 1, OUT(0)->data, count + 1, IN(0)->data, 1);
}

static Status *shape_diagonal_part(OpContext *ctx) {
  int rank = tensor_rank(IN(0));
  if (rank == UNKNOWN) return OK;
  REQUIRE(rank % 2 == 0, "The rank of the tensor should be even, got shape %s", SHAPE_TEXT(IN_SHAPE(0)));
  Shape second_half = shape_slice(IN_SHAPE(0), rank / 2, rank);
  *OUT_SHAPE(0) = shape_slice(IN_SHAPE(0), 0, rank / 2);
  return shape_merge(OUT_SHAPE(0), &second_half);
}

static Status *run_diagonal_part(OpContext *ctx) {
  int64_t count = tensor_count(OUT(0));
  return copy_matrix(ctx->run->threads, OUT(0)->dtype, count, 1, OUT(0)->data, 1, IN(0)->data, count + 1);
}

static Status *shape_keep_band(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 2, MAX_RANK));
  TRY(require_scalars(ctx, 1, 3));
  for (int i = 1; i < 3; i++) {
    int64_t limit = tensor_dim(IN(0), i - 3);
    REQUIRE(!value_is_known(ctx, i) || limit == UNKNOWN || tensor_int(IN(i), 0) <= limit,
            "%s must be negative or at most %jd, got: %jd", i == 1 ? "num_lower" : "num_upper", limit,
            tensor_int(IN(i), 0));
  }
  return shape_unchanged(ctx);
}

static void clear_outside_band(void *context, int64_t begin, int64_t end, int worker) {
  const OpContext *ctx = context;
  int64_t rows = tensor_dim(IN(0), -2), columns = tensor_dim(IN(0), -1), below = tensor_int(IN(1), 0),
          above = tensor_int(IN(2), 0);
  size_t size = dtype_size(IN(0)->dtype);
  for (int64_t line = begin, row = begin % rows; line < end; line++, row = row + 1 < rows ? row + 1 : 0) {
    int64_t first = below < 0 ? 0 : MIN(MAX(row - below, 0), columns),
            last = above < 0 ? columns : MIN(row + above + 1, columns);
    char *out = tensor_at(OUT(0), line * columns);
    memset(out, 0, (size_t)first * size);
    memcpy(out + (size_t)first * size, tensor_at(IN(0), line * columns + first),
           (size_t)(last - first) * size);
    memset(out + (size_t)last * size, 0, (size_t)(columns - last) * size);
  }
}

static Status *run_keep_band(OpContext *ctx) {
  int64_t columns = tensor_dim(IN(0), -1);
  parallel_for(ctx->run->threads, tensor_count(IN(0)) / columns, 20 + (double)columns / 2, clear_outside_band,
               ctx);
  return OK;
}

#define SET_ROW(name) {name, shape_set_band, run_set_band, .flags = OP_OWN_OUTPUTS}

OP_FAMILY(diagonal_ops,  //
          {"MatrixDiag", shape_from_band, run_from_band}, {"MatrixDiagV2", shape_from_band, run_from_band},
          {"MatrixDiagV3", shape_from_band, run_from_band},
          {"MatrixDiagPart", shape_band_part, run_band_part},
          {"MatrixDiagPartV2", shape_band_part, run_band_part},
          {"MatrixDiagPartV3", shape_band_part, run_band_part}, SET_ROW("MatrixSetDiag"),
          SET_ROW("MatrixSetDiagV2"), SET_ROW("MatrixSetDiagV3"), {"Diag", shape_diagonal, run_diagonal},
          {"DiagPart", shape_diagonal_part, run_diagonal_part},
          {"MatrixBandPart", shape_keep_band, run_keep_band, NUMBER_TYPES | TYPE(BOOL)});
