// The LAPACK routines that JAX calls and that no op of TensorFlow's exposes, with their results in LAPACK's
// layout.

#include "ops/drivers/convert.h"
#include "ops/linalg/matrices.h"

typedef struct Routine {
  MatrixOp op;
  // A letter for each output, for real and for complex matrices. M is like the matrix. The rest are vectors:
  // n as long as its shorter side, and e one less. A dot is a number for each matrix.
  const char *outputs[2];
  bool is_square;
} Routine;

static Status *shape_routine(OpContext *ctx) {
  const Routine *routine = ctx->op->data;
  const char *outputs = routine->outputs[dtype_in(IN(0)->dtype, COMPLEX_TYPES)];
  REQUIRE(dtype_in(IN(0)->dtype, FLOAT_TYPES | COMPLEX_TYPES) &&
              IN(ctx->num_inputs - 1)->dtype == IN(0)->dtype && strlen(outputs) == (size_t)ctx->num_outputs,
          "The routine has the wrong types, or the wrong number of results");
  Shape batch;
  int64_t side = MIN(tensor_dim(IN(0), -2), tensor_dim(IN(0), -1));
  TRY(batch_of(ctx, 0, &batch));
  if (routine->is_square) TRY(square_side(ctx, &side));
  for (int i = 0; i < ctx->num_outputs; i++) {
    *OUT_SHAPE(i) = outputs[i] == 'M' ? *IN_SHAPE(0) : batch;
    if (outputs[i] == 'n' || outputs[i] == 'e')
      TRY(shape_append(OUT_SHAPE(i), side - (outputs[i] == 'e' && side > 0)));
  }
  return OK;
}

static DType working_type(const Algebra *algebra) { return algebra->is_complex ? DT_COMPLEX128 : DT_DOUBLE; }

static void store_vector(const Algebra *algebra, int output, DType dtype, const void *values) {
  values_store(algebra, output, dtype, values, tensor_dim(&algebra->ctx->outputs[output], -1));
}

// The last output is nonzero for a matrix that failed.
static Status *report(const Algebra *algebra, bool has_failed) {
  values_store(algebra, algebra->ctx->num_outputs - 1, DT_BOOL, &has_failed, 1);
  return OK;
}

static Status *run_getrf(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0);
  bool is_regular = algebra->lapack->factor_lu(&a, algebra->pivots);
  matrix_store(algebra, 0, &a, false);
  store_vector(algebra, 1, DT_INT32, algebra->pivots);
  return report(algebra, !is_regular);
}

static Status *run_geqrf(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0), factors = matrix_new(algebra, 1, 1);
  TRY(algebra->lapack->householder(&a, factors.data));
  matrix_store(algebra, 0, &a, false);
  store_vector(algebra, 1, working_type(algebra), factors.data);
  return OK;
}

static Status *shape_orgqr(OpContext *ctx) {
  Shape factors;
  TRY(shape_routine(ctx));
  TRY(batch_of(ctx, 0, &factors));
  TRY(shape_append(&factors, UNKNOWN));
  return require_shape(ctx, 1, &factors);
}

static Status *run_orgqr(Algebra *algebra) {
  const Tensor *given = algebra->ctx->inputs[1];
  DenseMatrix a = matrix_load(algebra, 0), factors = matrix_new(algebra, 1, 1);
  int64_t count = tensor_dim(given, -1);
  REQUIRE(a.rows >= a.columns && a.columns >= count, "Cannot form a matrix of %d by %d from %jd reflections",
          a.rows, a.columns, count);
  convert_row(working_type(algebra), factors.data, given->dtype, tensor_at(given, algebra->index * count),
              count);
  TRY(algebra->lapack->multiply_reflections(&a, factors.data, (int)count));
  matrix_store(algebra, 0, &a, false);
  return OK;
}

static Status *run_gehrd(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0), factors = matrix_new(algebra, 1, 1);
  int64_t low = attr_int(algebra->ctx->attrs, "low"), high = attr_int(algebra->ctx->attrs, "high");
  REQUIRE(low >= 1 && low <= high && high <= a.rows, "Rows %jd to %jd are not among the matrix's %d", low,
          high, a.rows);
  TRY(algebra->lapack->hessenberg(&a, (int)low, (int)high, factors.data));
  matrix_store(algebra, 0, &a, false);
  store_vector(algebra, 1, working_type(algebra), factors.data);
  return report(algebra, false);
}

static Status *run_sytrd(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0), beside = matrix_new(algebra, 1, 1),
              factors = matrix_new(algebra, 1, 1);
  TRY(algebra->lapack->tridiagonal(&a, attr_bool(algebra->ctx->attrs, "lower"), algebra->values, beside.data,
                                   factors.data));
  matrix_store(algebra, 0, &a, false);
  store_vector(algebra, 1, DT_DOUBLE, algebra->values);
  store_vector(algebra, 2, DT_DOUBLE, beside.data);
  store_vector(algebra, 3, working_type(algebra), factors.data);
  return report(algebra, false);
}

// The values of a real matrix fill two outputs, with their real and their imaginary parts.
static void store_eigenvalues(const Algebra *algebra, int output, const double *values, int side) {
  store_vector(algebra, output, working_type(algebra), values);
  if (!algebra->is_complex) store_vector(algebra, output + 1, DT_DOUBLE, values + side);
}

// For a real matrix, two columns hold the parts of a pair of conjugate vectors.
static void store_eigenvectors(const Algebra *algebra, int output, const DenseMatrix *vectors,
                               const double *values) {
  if (algebra->is_complex) return matrix_store(algebra, output, vectors, false);
  const Tensor *out = &algebra->ctx->outputs[output];
  int side = vectors->rows;
  for (int64_t column = 0; column < side; column++) {
    double part = values[side + column];
    int64_t first = column - (part < 0 && column > 0), sign = part < 0 ? -1 : part > 0 && column + 1 < side;
    for (int64_t row = 0; row < side; row++) {
      Complex128 z =
          __builtin_complex(*matrix_at(vectors, row, first),
                            sign ? (double)sign * *matrix_at(vectors, row, MIN(first + 1, side - 1)) : 0);
      convert_row(out->dtype, tensor_at(out, (algebra->index * side + row) * side + column), DT_COMPLEX128,
                  &z, 1);
    }
  }
}

// Running out of memory is an error. Anything else is the matrix's failure.
static Status *note_failure(Status *status, bool *has_failed) {
  if (status && status->code == RESOURCE_EXHAUSTED) return status;
  *has_failed = !succeeded(status);
  return OK;
}

static DenseMatrix cleared(DenseMatrix matrix) {
  matrix_fill(&matrix, 0);
  return matrix;
}

static Status *run_geev(Algebra *algebra) {
  const OpContext *ctx = algebra->ctx;
  DenseMatrix a = matrix_load(algebra, 0), values = cleared(matrix_new(algebra, a.rows, 2 - a.is_complex));
  DenseMatrix left = cleared(matrix_new(algebra, a.rows, a.rows)),
              right = cleared(matrix_new(algebra, a.rows, a.rows));
  bool has_failed = !matrix_is_finite(&a);
  if (!has_failed)
    TRY(note_failure(
        algebra->lapack->general_eigen(&a, values.data, attr_bool(ctx->attrs, "left") ? &left : NULL,
                                       attr_bool(ctx->attrs, "right") ? &right : NULL),
        &has_failed));
  store_eigenvalues(algebra, 0, values.data, a.rows);
  store_eigenvectors(algebra, ctx->num_outputs - 3, &left, values.data);
  store_eigenvectors(algebra, ctx->num_outputs - 2, &right, values.data);
  return report(algebra, has_failed);
}

static Status *run_gees(Algebra *algebra) {
  DenseMatrix a = matrix_load(algebra, 0), values = cleared(matrix_new(algebra, a.rows, 2 - a.is_complex));
  DenseMatrix vectors = cleared(matrix_new(algebra, a.rows, a.rows));
  bool has_failed = !matrix_is_finite(&a);
  if (!has_failed) TRY(note_failure(algebra->lapack->schur(&a, values.data, &vectors), &has_failed));
  matrix_store(algebra, 0, &a, false);
  matrix_store(algebra, 1, &vectors, false);
  store_eigenvalues(algebra, 2, values.data, a.rows);
  values_store(algebra, algebra->ctx->num_outputs - 2, DT_BOOL, &(bool){false},
               1);  // How many were sorted first.
  return report(algebra, has_failed);
}

// The inputs are the right-hand sides, and the three diagonals as columns.
static Status *shape_gtsv(OpContext *ctx) {
  TRY(shape_routine(ctx));
  Shape diagonals = *IN_SHAPE(0);
  if (diagonals.rank > 0) diagonals.dims[diagonals.rank - 1] = 3;
  return require_shape(ctx, 1, &diagonals);
}

static Status *run_gtsv(Algebra *algebra) {
  DenseMatrix b = matrix_load(algebra, 0), diagonals = matrix_load(algebra, 1);
  bool is_regular = algebra->lapack->solve_diagonals(&diagonals, &b);
  matrix_store(algebra, 0, &b, false);
  return report(algebra, !is_regular);
}

#define ROUTINE(name, shape, axes, run, ...)                                        \
  {                                                                                 \
    name, shape, run_matrix_op, 0, 0, axes, &(const Routine) { {run}, __VA_ARGS__ } \
  }

OP_FAMILY(hlo_lapack_ops,  //
          ROUTINE("_HloGetrf", shape_routine, 2, run_getrf, {"Mn.", "Mn."}),
          ROUTINE("_HloGeqrf", shape_routine, 2, run_geqrf, {"Mn", "Mn"}),
          ROUTINE("_HloOrgqr", shape_orgqr, 2, run_orgqr, {"M", "M"}),
          ROUTINE("_HloGehrd", shape_routine, 2, run_gehrd, {"Me.", "Me."}, true),
          ROUTINE("_HloSytrd", shape_routine, 2, run_sytrd, {"Mnee.", "Mnee."}, true),
          ROUTINE("_HloGeev", shape_routine, 1, run_geev, {"nnMM.", "nMM."}, true),
          ROUTINE("_HloGees", shape_routine, 2, run_gees, {"MMnn..", "MMn.."}, true),
          ROUTINE("_HloGtsv", shape_gtsv, 2, run_gtsv, {"M.", "M."}));
