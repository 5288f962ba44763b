// The rules of solvers and decompositions, over batches of matrices.
#include "autodiff/formulas.h"

// a b, a' b and a b', where ' is the adjoint.
#define TIMES(a, b) matrix_product(g, a, false, b, false)
#define ADJOINT_TIMES(a, b) matrix_product(g, a, true, b, false)
#define TIMES_ADJOINT(a, b) matrix_product(g, a, false, b, true)

static Sym *adjoint(Grad *g, Sym *x) {
  Sym *rank = rank_of(g, x);
  return OP("ConjugateTranspose", x, CONCAT(count_to(g, SUB(rank, INT(2))), SUB(rank, INTS(1, 2))));
}

static Sym *triangle(Grad *g, Sym *x, bool is_lower) {
  return OP("MatrixBandPart", x, INT(is_lower ? -1 : 0), INT(is_lower ? 0 : -1));
}
static Sym *diagonal_of(Grad *g, Sym *x) { return OP("MatrixDiagPart", x); }
static Sym *skew(Grad *g, Sym *x) { return SUB(x, adjoint(g, x)); }
static Sym *halve_diagonal(Grad *g, Sym *x) {
  return OP("MatrixSetDiag", x, scaled_by(g, diagonal_of(g, x), 0.5));
}

// Zero, rather than infinite, at zero.
static Sym *safe_inverse(Grad *g, Sym *x) { return DIV(x, ADD(SQUARE(x), scalar(g, x->dtype, 1e-20))); }
// Entry [i, j] is 1 / (values[j] - values[i]), off the diagonal.
static Sym *inverse_gaps(Grad *g, Sym *values) {
  return OP("MatrixSetDiag", safe_inverse(g, SUB(EXPAND(values, -2), EXPAND(values, -1))),
            zeros_like(g, values));
}

static Sym *solve_triangular(Grad *g, Sym *matrix, bool is_lower, bool flips, Sym *right) {
  return OP_WITH("MatrixTriangularSolve", WITH(BOOL_ATTR("lower", is_lower), BOOL_ATTR("adjoint", flips)),
                 matrix, right);
}

static void inverse_rule(Grad *g) {
  DX(0) = NEG(attr_bool(g->attrs, "adjoint") ? TIMES(Y(0), ADJOINT_TIMES(DY(0), Y(0)))
                                             : ADJOINT_TIMES(Y(0), TIMES_ADJOINT(DY(0), Y(0))));
}

static Sym *scaled_inverse(Grad *g, Sym *factors) {
  return MUL(EXPAND(EXPAND(factors, -1), -1),
             OP_WITH("MatrixInverse", WITH(BOOL_ATTR("adjoint", true)), X(0)));
}
static void determinant_rule(Grad *g) { DX(0) = scaled_inverse(g, MUL(DY(0), CONJ(Y(0)))); }
static void log_determinant_rule(Grad *g) { DX(0) = scaled_inverse(g, DY(1)); }

static void cholesky_rule(Grad *g) {
  Sym *middle = triangle(g, halve_diagonal(g, ADJOINT_TIMES(Y(0), DY(0))), true);
  Sym *whole =
      solve_triangular(g, Y(0), true, true, adjoint(g, solve_triangular(g, Y(0), true, true, middle)));
  DX(0) = scaled_by(g, ADD(whole, adjoint(g, whole)), 0.5);
}

// Gives the right side its gradient, and returns that of the whole matrix, or NULL if it is not wanted.
static Sym *solve_gradients(Grad *g) {
  bool flips = attr_bool(g->attrs, "adjoint");
  Sym *for_right = OP_WITH(g->op, WITH(SAME_ATTRS, BOOL_ATTR("adjoint", !flips)), X(0), DY(0));
  BROADCAST_DX(1, for_right);
  if (!WANTS(0)) return NULL;
  return NEG(flips ? TIMES_ADJOINT(Y(0), for_right) : TIMES_ADJOINT(for_right, Y(0)));
}

// The variant tells whether the matrix is triangular.
static void solve_rule(Grad *g) {
  Sym *whole = solve_gradients(g);
  BROADCAST_DX(0, VARIANT ? triangle(g, whole, attr_bool(g->attrs, "lower")) : whole);
}

// Solves with a'a or a a', regularised. The one that does not suit the matrix is made regular, to be
// harmless.
static Sym *solve_gram(Grad *g, bool of_columns, Sym *is_tall, Sym *right) {
  Sym *gram = matrix_product(g, X(0), of_columns, X(0), !of_columns), *given = cast(g, X(2), X(0)->dtype),
      *diagonal = diagonal_of(g, gram);
  Sym *spare = ADD(diagonal, NUMBER(1)),
      *added = of_columns ? WHERE(is_tall, given, spare) : WHERE(is_tall, spare, given);
  return OP("MatrixSolve", OP("MatrixSetDiag", gram, ADD(diagonal, added)), right);
}

static void least_squares_rule(Grad *g) {
  lacks_gradient(g, 2);
  Sym *a = X(0), *is_tall = OP("GreaterEqual", dim_of(g, a, -2), dim_of(g, a, -1));
  Sym *for_right = DX(1) = OP_WITH(g->op, WITH(SAME_ATTRS), adjoint(g, a), DY(0), X(2));
  if (!WANTS(0)) return;
  bool is_known = is_tall->value, known_tall = is_known && tensor_int(is_tall->value, 0);
  Sym *if_tall = is_known && !known_tall
                     ? NULL
                     : TIMES_ADJOINT(SUB(X(1), TIMES(a, Y(0))), solve_gram(g, true, is_tall, DY(0)));
  Sym *if_wide = known_tall ? NULL
                            : TIMES_ADJOINT(solve_gram(g, false, is_tall, X(1)),
                                            SUB(DY(0), ADJOINT_TIMES(a, for_right)));
  DX(0) = SUB(!is_known    ? WHERE(is_tall, if_tall, if_wide)
              : known_tall ? if_tall
                           : if_wide,
              TIMES_ADJOINT(for_right, Y(0)));
}

// The first columns, as many as the matrix's shorter side; and the rest.
static Sym *leading_columns(Grad *g, Sym *x, Sym *count) { return last_axis_part(g, x, INT(0), count); }
static Sym *further_columns(Grad *g, Sym *x, Sym *count) { return last_axis_part(g, x, count, INT(TO_END)); }
static Sym *shorter_side(Grad *g) { return OP("Minimum", dim_of(g, X(0), -2), dim_of(g, X(0), -1)); }

// A wide matrix is a square one with more columns, which are q times r's further ones.
static void qr_rule(Grad *g) {
  int64_t rows = shape_dim(&X(0)->shape, -2), columns = shape_dim(&X(0)->shape, -1);
  if (attr_bool(g->attrs, "full_matrices") && (columns == UNKNOWN || rows == UNKNOWN || rows > columns))
    rule_fail(g, UNIMPLEMENTED,
              "With full_matrices, only a matrix that is known not to be tall has a gradient");
  Sym *count = shorter_side(g), *q = Y(0), *r = leading_columns(g, Y(1), count),
      *dr = leading_columns(g, DY(1), count);
  Sym *further = further_columns(g, DY(1), count),
      *dq = ADD(DY(0), TIMES_ADJOINT(further_columns(g, X(0), count), further));
  Sym *m = SUB(TIMES_ADJOINT(r, dr), ADJOINT_TIMES(dq, q)), *lower = halve_diagonal(g, triangle(g, m, true));
  Sym *before_solving = ADD(dq, TIMES(q, ADD(lower, adjoint(g, lower))));
  Sym *square = adjoint(g, solve_triangular(g, r, false, false, adjoint(g, before_solving)));
  DX(0) = OP("ConcatV2", square, TIMES(q, further), INT(-1));
}

// The op reads only the lower triangle.
static void eigen_rule(Grad *g) {
  bool has_vectors = attr_bool(g->attrs, "compute_v");
  Sym *v = has_vectors ? Y(1) : nth(OP(g->op, X(0)), 1), *middle = OP("MatrixDiag", DY(0));
  if (has_vectors && HAS_DY(1)) middle = ADD(middle, MUL(inverse_gaps(g, Y(0)), ADJOINT_TIMES(v, DY(1))));
  Sym *whole = TIMES(v, TIMES_ADJOINT(middle, v));
  DX(0) = halve_diagonal(g, triangle(g, ADD(whole, adjoint(g, whole)), true));
}

// What one side's vectors (output 1 or 2) contribute, as a matrix that is still to be multiplied by the other
// side's: turning among themselves, and out of their span.
static Sym *singular_vectors_term(Grad *g, int output, Sym *values, Sym *count) {
  Sym *vectors = leading_columns(g, Y(output), count), *incoming = leading_columns(g, DY(output), count);
  Sym *inner = ADJOINT_TIMES(vectors, incoming), *row = EXPAND(values, -2), *inverses = safe_inverse(g, row);
  Sym *gaps = MUL(inverse_gaps(g, values), safe_inverse(g, ADD(row, EXPAND(values, -1))));
  Sym *turning = MUL(MUL(gaps, skew(g, inner)), row), *leaving = SUB(incoming, TIMES(vectors, inner));
  if (dtype_in(values->dtype, COMPLEX_TYPES) && output == 2)
    turning =
        ADD(turning, MUL(OP("MatrixDiag", diagonal_of(g, skew(g, inner))), scaled_by(g, inverses, 0.5)));
  if (attr_bool(g->attrs, "full_matrices"))
    leaving = SUB(leaving, TIMES(further_columns(g, Y(output), count),
                                 ADJOINT_TIMES(further_columns(g, DY(output), count), vectors)));
  return ADD(TIMES(vectors, turning), MUL(leaving, inverses));
}

static void svd_rule(Grad *g) {
  bool has_vectors = attr_bool(g->attrs, "compute_uv");
  Sym *parts = has_vectors ? NULL : OP("Svd", X(0)), *count = shorter_side(g);
  Sym *u = leading_columns(g, parts ? nth(parts, 1) : Y(1), count),
      *v = leading_columns(g, parts ? nth(parts, 2) : Y(2), count);
  Sym *left = MUL(u, EXPAND(cast(g, real_part(g, DY(0)), u->dtype), -2));
  if (has_vectors && HAS_DY(1)) left = ADD(left, singular_vectors_term(g, 1, Y(0), count));
  DX(0) = TIMES_ADJOINT(left, v);
  if (has_vectors && HAS_DY(2))
    DX(0) = ADD(DX(0), TIMES_ADJOINT(u, singular_vectors_term(g, 2, Y(0), count)));
}

static void general_eigen_rule(Grad *g) {
  bool has_vectors = attr_bool(g->attrs, "compute_v");
  Sym *parts = has_vectors ? NULL : OP_WITH("Eig", WITH(SAME_ATTRS, BOOL_ATTR("compute_v", true)), X(0));
  Sym *v = parts ? nth(parts, 1) : Y(1);
  Sym *middle = OP("MatrixDiag", DY(0));
  if (has_vectors && HAS_DY(1)) {
    Sym *inner = ADJOINT_TIMES(v, DY(1));
    // Each vector keeps its length.
    Sym *stretch = EXPAND(cast(g, real_part(g, diagonal_of(g, inner)), v->dtype), -2);
    middle = ADD(middle, MUL(CONJ(inverse_gaps(g, Y(0))), SUB(inner, MUL(ADJOINT_TIMES(v, v), stretch))));
  }
  Sym *whole = OP_WITH("MatrixSolve", WITH(BOOL_ATTR("adjoint", true)), v, TIMES_ADJOINT(middle, v));
  DX(0) = cast(g, dtype_in(X(0)->dtype, COMPLEX_TYPES) ? whole : real_part(g, whole), X(0)->dtype);
}

// Entry [i, j, k, l] is a[i, k] b[j, l].
static Sym *kronecker(Grad *g, Sym *a, Sym *b) {
  return MUL(EXPAND(EXPAND(a, -1), -3), EXPAND(EXPAND(b, -2), -4));
}

// Solves Sylvester's equation y' x + x y' = dy, as one system in all of x's elements.
static void square_root_rule(Grad *g) {
  Sym *identity = OP("MatrixDiag", filled_like(g, diagonal_of(g, Y(0)), Y(0)->dtype, 1));
  Sym *system = ADD(kronecker(g, adjoint(g, Y(0)), identity), kronecker(g, identity, CONJ(Y(0))));
  Sym *batch = dims_of(g, Y(0), 0, -2);
  Sym *count = MUL(dim_of(g, Y(0), -1), dim_of(g, Y(0), -1));
  Sym *solution = OP("MatrixSolve", RESHAPE(system, CONCAT(batch, PACK(count, count))),
                     RESHAPE(DY(0), CONCAT(batch, PACK(count, INT(1)))));
  DX(0) = reshape_like(g, solution, X(0));
}

// The diagonal of a b' that lies one above the main one (1), is it (0), or lies one below (-1), as a row
// whose element outside the matrix is zero.
static Sym *band_of_product(Grad *g, Sym *a, Sym *b, int offset) {
  Sym *band = EXPAND(OP("Sum", MUL(a, CONJ(OP("Roll", b, INT(-offset), INT(-2)))), INT(-1)), -2);
  Sym *side = dim_of(g, b, -2);
  return offset ? masked(g, OP("NotEqual", count_to(g, side), offset > 0 ? SUB(side, INT(1)) : INT(0)), band)
                : band;
}

// Turns the three diagonals of a matrix into its adjoint's.
static void flip_diagonals(Grad *g, Sym **diagonals) {
  Sym *above = diagonals[0];
  diagonals[0] = CONJ(OP("Roll", diagonals[2], INT(-1), INT(-1)));
  diagonals[1] = CONJ(diagonals[1]);
  diagonals[2] = CONJ(OP("Roll", above, INT(1), INT(-1)));
}

static void tridiagonal_product_rule(Grad *g) {
  Sym *diagonals[] = {X(0), X(1), X(2)};
  flip_diagonals(g, diagonals);
  for (int i = 0; i < 3; i++) DX(i) = band_of_product(g, DY(0), X(3), 1 - i);
  DX(3) = OP(g->op, diagonals[0], diagonals[1], diagonals[2], DY(0));
}

static void tridiagonal_solve_rule(Grad *g) {
  Sym *rows = OP_WITH("Split", WITH(INT_ATTR("num_split", 3)), INT(-2), X(0));
  Sym *bands[] = {rows, nth(rows, 1), nth(rows, 2)};
  flip_diagonals(g, bands);
  DX(1) = OP_WITH(g->op, WITH(SAME_ATTRS), OP("ConcatV2", bands[0], bands[1], bands[2], INT(-2)), DY(0));
  for (int i = 0; i < 3; i++) bands[i] = band_of_product(g, DX(1), Y(0), 1 - i);
  DX(0) = NEG(OP("ConcatV2", bands[0], bands[1], bands[2], INT(-2)));
}

static void banded_solve_rule(Grad *g) {
  Sym *whole = solve_gradients(g);
  if (!whole) return;
  Sym *count = dim_of(g, X(0), -2);
  Sym *reach = SUB(count, INT(1));
  Sym *range = attr_bool(g->attrs, "lower") ? PACK(NEG(reach), INT(0)) : PACK(INT(0), reach);
  Sym *bands = OP_WITH("MatrixDiagPartV3", WITH(TEXT_ATTR("align", "LEFT_RIGHT")), whole, range, NUMBER(0));
  // A single diagonal comes without its axis.
  BROADCAST_DX(0, RESHAPE(bands, CONCAT(dims_of(g, whole, 0, -2), PACK(count, dim_of(g, whole, -1)))));
}

enum { EVERYTHING = KEEPS_INPUTS | KEEPS_OUTPUTS };

RULE_FAMILY(linalg_rules,  //
            {"MatrixInverse", inverse_rule, KEEPS_Y(0)}, {"MatrixDeterminant", determinant_rule, EVERYTHING},
            {"LogMatrixDeterminant", log_determinant_rule, KEEPS_X(0)},
            {"Cholesky", cholesky_rule, KEEPS_Y(0)}, {"MatrixSolve", solve_rule, KEEPS_X(0) | KEEPS_Y(0)},
            {"MatrixTriangularSolve", solve_rule, KEEPS_X(0) | KEEPS_Y(0), true},
            {"MatrixSolveLs", least_squares_rule, EVERYTHING}, {"Qr", qr_rule, EVERYTHING},
            {"SelfAdjointEigV2", eigen_rule, EVERYTHING}, {"Svd", svd_rule, EVERYTHING},
            {"Eig", general_eigen_rule, EVERYTHING}, {"MatrixSquareRoot", square_root_rule, KEEPS_Y(0)},
            {"TridiagonalMatMul", tridiagonal_product_rule, KEEPS_INPUTS},
            {"TridiagonalSolve", tridiagonal_solve_rule, KEEPS_X(0) | KEEPS_Y(0)},
            {"BandedTriangularSolve", banded_solve_rule, KEEPS_X(0) | KEEPS_Y(0)});
