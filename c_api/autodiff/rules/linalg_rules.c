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

// The variant tells whether the matrix is triangular.
static void solve_rule(Grad *g) {
  bool flips = attr_bool(g->attrs, "adjoint");
  Sym *for_right = OP_WITH(g->op, WITH(SAME_ATTRS, BOOL_ATTR("adjoint", !flips)), X(0), DY(0));
  BROADCAST_DX(1, for_right);
  if (!WANTS(0)) return;
  Sym *for_matrix = NEG(flips ? TIMES_ADJOINT(Y(0), for_right) : TIMES_ADJOINT(for_right, Y(0)));
  BROADCAST_DX(0, VARIANT ? triangle(g, for_matrix, attr_bool(g->attrs, "lower")) : for_matrix);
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

enum { EVERYTHING = KEEPS_INPUTS | KEEPS_OUTPUTS };

RULE_FAMILY(linalg_rules,  //
            {"MatrixInverse", inverse_rule, KEEPS_Y(0)}, {"MatrixDeterminant", determinant_rule, EVERYTHING},
            {"LogMatrixDeterminant", log_determinant_rule, KEEPS_X(0)},
            {"Cholesky", cholesky_rule, KEEPS_Y(0)}, {"MatrixSolve", solve_rule, KEEPS_X(0) | KEEPS_Y(0)},
            {"MatrixTriangularSolve", solve_rule, KEEPS_X(0) | KEEPS_Y(0), true},
            {"MatrixSolveLs", least_squares_rule, EVERYTHING}, {"Qr", qr_rule, EVERYTHING},
            {"SelfAdjointEigV2", eigen_rule, EVERYTHING}, {"Svd", svd_rule, EVERYTHING});
