// The rules of matrices of compressed sparse rows. The gradient of one is another, with entries where it has
// them.
#include "autodiff/formulas.h"

enum { INDICES, VALUES, DENSE_SHAPE };

// Gives the indices. The values and the dense shape are its other outputs.
static Sym *taken_apart(Grad *g, Sym *matrix, DType dtype) {
  return OP_WITH("CSRSparseMatrixToSparseTensor", WITH(TYPE_ATTR("type", dtype)), matrix);
}

// A matrix with these values at the places of one that was taken apart.
static Sym *with_values(Grad *g, Sym *parts, Sym *values) {
  return OP("SparseTensorToCSRSparseMatrix", parts, values, nth(parts, DENSE_SHAPE));
}

static Sym *transposed(Grad *g, Sym *matrix, DType dtype, bool conjugates) {
  return OP_WITH("SparseMatrixTranspose", WITH(TYPE_ATTR("type", dtype), BOOL_ATTR("conjugate", conjugates)),
                 matrix);
}

// Where the indices lie in an array of that shape. Axes that it lacks, or has only one of, count as zero.
static Sym *offsets_in(Grad *g, Sym *indices, Sym *shape) {
  Sym *own_axes = last_axis_part(g, indices, NEG(size_of(g, shape)), INT(TO_END));
  Sym *strides =
      OP_WITH("Cumprod", WITH(BOOL_ATTR("exclusive", true), BOOL_ATTR("reverse", true)), shape, INT(0));
  return OP("Sum", MUL(OP("FloorMod", own_axes, shape), strides), INT(1));
}

// The matrix's value at each index, summed over a batch that was broadcast from `shape`.
static Sym *values_at(Grad *g, Sym *matrix, DType dtype, Sym *indices, Sym *shape) {
  Sym *parts = taken_apart(g, matrix, dtype);
  Sym *wanted = offsets_in(g, indices, shape);
  Sym *places = OP("Unique", CONCAT(wanted, offsets_in(g, parts, shape)));
  Sym *ids = nth(places, 1);
  Sym *count = size_of(g, wanted);
  Sym *sums = add_rows(g, nth(parts, VALUES), vector_part(g, ids, count, INT(TO_END)), size_of(g, places));
  return take_rows(g, sums, vector_part(g, ids, INT(0), count));
}

static void from_dense_rule(Grad *g) {
  Sym *shape = cast(g, shape_of(g, X(0)), DT_INT64);
  DX(0) = OP("ScatterNd", X(1), values_at(g, DY(0), X(0)->dtype, X(1), shape), shape);
}

static void from_sparse_rule(Grad *g) { DX(1) = values_at(g, DY(0), X(1)->dtype, X(0), X(2)); }

static void to_dense_rule(Grad *g) {
  Sym *parts = taken_apart(g, X(0), Y(0)->dtype);
  DX(0) = with_values(g, parts, OP("GatherNd", DY(0), parts));
}

static void to_sparse_rule(Grad *g) {
  DX(0) = OP("SparseTensorToCSRSparseMatrix", Y(INDICES), DY(VALUES), Y(DENSE_SHAPE));
}

static void transpose_rule(Grad *g) { DX(0) = OP_WITH(g->op, WITH(SAME_ATTRS), DY(0)); }

// --- Products ---

typedef struct Flip {
  bool transposes, conjugates;
} Flip;

static Flip flip_of(const Grad *g, int input) {
  bool is_adjoint = attr_bool(g->attrs, input ? "adjoint_b" : "adjoint_a");
  return (Flip){is_adjoint || attr_bool(g->attrs, input ? "transpose_b" : "transpose_a"), is_adjoint};
}

static Sym *flipped_dense(Grad *g, Sym *x, Flip flip) {
  if (flip.conjugates) x = CONJ(x);
  if (!flip.transposes) return x;
  Sym *rank = rank_of(g, x);
  return OP("Transpose", x, CONCAT(count_to(g, SUB(rank, INT(2))), SUB(rank, INTS(1, 2))));
}

// The indices with one of their last two columns: they pick a row of a dense matrix for each entry.
static Sym *row_indices(Grad *g, Sym *indices, bool by_column) {
  Sym *last = by_column ? last_axis_part(g, indices, INT(-1), INT(TO_END))
                        : last_axis_part(g, indices, INT(-2), INT(-1));
  return OP("ConcatV2", last_axis_part(g, indices, INT(0), INT(-2)), last, INT(1));
}

static void by_dense_rule(Grad *g) {
  Flip a = flip_of(g, 0);
  Flip b = flip_of(g, 1);
  Sym *dy = flipped_dense(
      g, DY(0), (Flip){attr_bool(g->attrs, "transpose_output"), attr_bool(g->attrs, "conjugate_output")});
  if (WANTS(0)) {
    Sym *parts = taken_apart(g, X(0), X(1)->dtype);
    Sym *left = OP("GatherNd", dy, row_indices(g, parts, a.transposes));
    Sym *right = OP("GatherNd", flipped_dense(g, X(1), b), row_indices(g, parts, !a.transposes));
    Sym *values = OP("Sum", MUL(left, CONJ(right)), INT(1));
    DX(0) = with_values(g, parts, a.conjugates ? CONJ(values) : values);
  }
  if (!WANTS(1)) return;
  // The adjoint of a transpose is a conjugate, which no attr gives. So the rest is conjugated instead.
  bool swaps = a.transposes && !a.conjugates;
  DX(1) = OP_WITH(g->op,
                  WITH(BOOL_ATTR("adjoint_a", !a.transposes), BOOL_ATTR("transpose_output", b.transposes),
                       BOOL_ATTR("conjugate_output", b.conjugates != swaps)),
                  X(0), swaps ? CONJ(dy) : dy);
}

static Sym *flipped_sparse(Grad *g, Sym *matrix, Flip flip) {
  return flip.transposes ? transposed(g, matrix, attr_type(g->attrs, "type"), flip.conjugates) : matrix;
}

static void by_sparse_rule(Grad *g) {
  DType dtype = attr_type(g->attrs, "type");
  for (int i = 0; i < 2; i++) {
    if (!WANTS(i)) continue;
    Sym *other = flipped_sparse(g, X(!i), flip_of(g, !i));
    Sym *whole =
        OP_WITH(g->op, WITH(TYPE_ATTR("type", dtype), BOOL_ATTR(i ? "adjoint_a" : "adjoint_b", true)),
                i ? other : DY(0), i ? DY(0) : other);
    Sym *parts = taken_apart(g, X(i), dtype);
    DX(i) = with_values(
        g, parts,
        values_at(g, flipped_sparse(g, whole, flip_of(g, i)), dtype, parts, nth(parts, DENSE_SHAPE)));
  }
}

RULE_FAMILY(csr_rules,  //
            {"DenseToCSRSparseMatrix", from_dense_rule}, {"SparseTensorToCSRSparseMatrix", from_sparse_rule},
            {"CSRSparseMatrixToDense", to_dense_rule, KEEPS_X(0)},
            {"CSRSparseMatrixToSparseTensor", to_sparse_rule}, {"SparseMatrixTranspose", transpose_rule},
            {"SparseMatrixMatMul", by_dense_rule, KEEPS_INPUTS},
            {"SparseMatrixSparseMatMul", by_sparse_rule, KEEPS_INPUTS}, NO_GRADIENT("SparseMatrixNNZ"));
