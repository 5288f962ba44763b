// The rules of gathers and scatters, and of sparse and ragged tensors.
#include "autodiff/formulas.h"

static bool is_zero(const Sym *x) {
  return x->value && tensor_count(x->value) == 1 && tensor_int(x->value, 0) == 0;
}

// In general the params are [batch, outer, rows, inner], and the indices [batch, count].
static void gather_rule(Grad *g) {
  int64_t batch_dims = attr_int(g->attrs, "batch_dims");
  if (!batch_dims && (g->num_inputs == 2 || is_zero(X(2)))) {
    DX(0) = add_rows(g, DY(0), X(1), dim_of(g, X(0), 0));
    return;
  }
  Sym *shape = shape_of(g, X(0)),
      *first = batch_dims < 0 ? ADD(rank_of(g, X(1)), INT((double)batch_dims)) : INT((double)batch_dims);
  Sym *axis = g->num_inputs == 2 ? first : positive_axes(g, X(2), rank_of(g, X(0)));
  Sym *batch = vector_product(g, vector_part(g, shape, INT(0), first)),
      *outer = vector_product(g, vector_part(g, shape, first, axis));
  Sym *rows = OP("GatherV2", shape, axis, INT(0)),
      *inner = vector_product(g, vector_part(g, shape, ADD(axis, INT(1)), INT(TO_END)));
  Sym *count = vector_product(g, vector_part(g, shape_of(g, X(1)), first, INT(TO_END))),
      *planes = MUL(batch, outer);
  Sym *starts = RESHAPE(MUL(count_to(g, planes), rows), PACK(batch, outer, INT(1)));
  Sym *ids = ADD(starts, RESHAPE(cast(g, X(1), DT_INT32), PACK(batch, INT(1), count)));
  DX(0) =
      RESHAPE(add_rows(g, RESHAPE(DY(0), PACK(batch, outer, count, inner)), ids, MUL(planes, rows)), shape);
}

// A further axis lets a single index through.
static Sym *scattered(Grad *g, Sym *indices, Sym *updates, Sym *shape) {
  return OP_WITH("ScatterNd", WITH(SAME_ATTRS), EXPAND(indices, 0), EXPAND(updates, 0),
                 cast(g, shape, indices->dtype));
}
static Sym *gathered(Grad *g, Sym *params, Sym *indices) {
  return OP_WITH("GatherNd", WITH(SAME_ATTRS), params, indices);
}

static void gather_nd_rule(Grad *g) { DX(0) = scattered(g, X(1), DY(0), shape_of(g, X(0))); }
static void scatter_nd_rule(Grad *g) { DX(1) = gathered(g, DY(0), X(0)); }

// The variant is the updates' sign.
static void scatter_add_rule(Grad *g) {
  DX(0) = DY(0);
  if (WANTS(2)) DX(2) = gathered(g, DY(0), X(1));
  if (WANTS(2) && VARIANT < 0) DX(2) = NEG(DX(2));
}

// Those that tie share the gradient evenly.
static void scatter_extreme_rule(Grad *g) {
  Sym *stays = cast(g, OP("Equal", X(0), Y(0)), X(0)->dtype),
      *wins = cast(g, OP("Equal", X(2), gathered(g, Y(0), X(1))), X(0)->dtype);
  Sym *share = DIV(DY(0), OP_WITH("TensorScatterAdd", WITH(SAME_ATTRS), stays, X(1), wins));
  if (WANTS(0)) DX(0) = MUL(share, stays);
  if (WANTS(2)) DX(2) = MUL(gathered(g, share, X(1)), wins);
}

static void sparse_add_rule(Grad *g) {
  Sym *places = OP("SparseAddGrad", ADD(count_to(g, size_of(g, Y(1))), INT(1)), X(0), X(3), Y(0));
  for (int i = 0; i < 2; i++)
    if (WANTS(1 + 3 * i)) DX(1 + 3 * i) = take_rows(g, DY(1), SUB(nth(places, i), INT(1)));
}

static void sparse_dense_add_rule(Grad *g) {
  if (WANTS(1)) DX(1) = gathered(g, DY(0), X(0));
  DX(3) = DY(0);
}

// The entries' places in a tensor of that shape, which broadcasts to the sparse one's.
static Sym *broadcast_indices(Grad *g, Sym *shape) {
  return OP("Minimum", X(0), cast(g, SUB(shape, INT(1)), DT_INT64));
}

static void sparse_sum_rule(Grad *g) {
  Sym *shape = kept_shape(g, X(2), X(3));
  DX(1) = gathered(g, RESHAPE(DY(0), shape), broadcast_indices(g, shape));
}

enum { ADDS, MULTIPLIES, DIVIDES };

static void sparse_with_dense_rule(Grad *g) {
  Sym *shape = CONCAT(ones_vector(g, SUB(size_of(g, X(2)), rank_of(g, X(3)))), shape_of(g, X(3)));
  Sym *indices = broadcast_indices(g, shape);
  Sym *dense = VARIANT == ADDS ? NULL : CONJ(gathered(g, RESHAPE(X(3), shape), indices));
  if (WANTS(1))
    DX(1) = VARIANT == ADDS ? DY(0) : VARIANT == MULTIPLIES ? MUL(DY(0), dense) : DIV(DY(0), dense);
  if (!WANTS(3)) return;
  Sym *by_entry = VARIANT == ADDS ? DY(0) : MUL(DY(0), CONJ(X(1)));
  if (VARIANT == DIVIDES) by_entry = NEG(DIV(DIV(by_entry, dense), dense));
  DX(3) = reshape_like(g, scattered(g, indices, by_entry, shape), X(3));
}

// The op's results are in row-major order, whatever the entries' own.
static void sparse_softmax_rule(Grad *g) {
  Sym *count = size_of(g, X(1)), *sorted = OP("SparseReorder", X(0), count_to(g, count), X(2));
  Sym *rows = nth(OP("UniqueV2", last_axis_part(g, sorted, INT(0), INT(-1)), INTS(0)), 1);
  Sym *means = OP("GatherV2", add_rows(g, MUL(DY(0), Y(0)), rows, count), rows, INT(0));
  DX(1) = add_rows(g, MUL(SUB(DY(0), means), Y(0)), nth(sorted, 1), count);
}

static Sym *adjoint(Grad *g, Sym *matrix) { return OP("ConjugateTranspose", matrix, INTS(1, 0)); }

static void sparse_product_rule(Grad *g) {
  bool flips_a = attr_bool(g->attrs, "adjoint_a"), flips_b = attr_bool(g->attrs, "adjoint_b");
  if (WANTS(3)) {
    Sym *product = OP_WITH(g->op, WITH(BOOL_ATTR("adjoint_a", !flips_a)), X(0), X(1), X(2), DY(0));
    DX(3) = flips_b ? adjoint(g, product) : product;
  }
  if (!WANTS(1)) return;
  Sym *places = OP_WITH("Unpack", WITH(INT_ATTR("num", 2), INT_ATTR("axis", 1)), X(0));
  Sym *left = OP("GatherV2", DY(0), nth(places, flips_a), INT(0)),
      *right = OP("GatherV2", flips_b ? adjoint(g, X(3)) : X(3), nth(places, !flips_a), INT(0));
  Sym *sums = OP("Sum", MUL(left, CONJ(right)), INT(1));
  DX(1) = flips_a ? CONJ(sums) : sums;
}

static void ragged_encode_rule(Grad *g) {
  int levels = g->num_inputs - 1;
  Sym *splits = levels ? X(0) : scalar(g, DT_INT64, 0);
  // The rows' bounds are wanted in terms of values.
  for (int level = 1; level < levels; level++) splits = OP("GatherV2", X(level), splits, INT(0));
  DX(levels) = OP_WITH("RaggedTensorToVariantGradient", WITH(TYPE_ATTR("Tvalues", X(levels)->dtype)), DY(0),
                       splits, shape_of(g, X(levels)));
}

static void ragged_decode_rule(Grad *g) {
  int levels = g->num_outputs - 1;
  int64_t own_levels = attr_int(g->attrs, "input_ragged_rank"), rank = X(0)->shape.rank;
  if (rank == UNKNOWN && own_levels >= 0) rank = levels ? levels - own_levels : 1;
  if (rank != 0 && rank != 1)
    rule_fail(
        g, UNIMPLEMENTED,
        "Only a scalar or a vector of encoded ragged tensors has a gradient, and its rank must be known");
  Sym **inputs = SYMS(levels + 1);
  if (!inputs) return;
  for (int i = 0; i <= levels; i++) inputs[i] = i < levels ? Y(i) : DY(i);
  DX(0) = emit(g, "RaggedTensorToVariant", WITH(BOOL_ATTR("batched_input", rank)), inputs, levels + 1);
}

// The first operand wins a tie.
static void sparse_extreme_rule(Grad *g) {
  Sym *first =
      nth(OP("SparseAdd", X(0), X(1), X(2), X(3), zeros_like(g, X(4)), X(5), scalar(g, X(1)->dtype, 0)), 1);
  DX(1) = OP("SparseAddGrad", masked(g, OP("Equal", first, Y(1)), DY(1)), X(0), X(3), Y(0));
  DX(4) = nth(OP("SparseAddGrad", masked(g, OP("NotEqual", first, Y(1)), DY(1)), X(0), X(3), Y(0)), 1);
}

RULE_FAMILY(indexing_rules,  //
            {"Gather", gather_rule}, {"GatherV2", gather_rule}, {"ResourceGather", gather_rule},
            {"GatherNd", gather_nd_rule}, {"ResourceGatherNd", gather_nd_rule},
            {"ScatterNd", scatter_nd_rule}, {"TensorScatterUpdate", moved_elements_rule},
            {"TensorScatterAdd", scatter_add_rule, 0, 1}, {"ScatterNdNonAliasingAdd", scatter_add_rule, 0, 1},
            {"TensorScatterSub", scatter_add_rule, 0, -1},
            {"TensorScatterMax", scatter_extreme_rule, KEEPS_INPUTS | KEEPS_Y(0)},
            {"TensorScatterMin", scatter_extreme_rule, KEEPS_INPUTS | KEEPS_Y(0)},
            {"DynamicPartition", moved_elements_rule}, {"DynamicStitch", moved_elements_rule},
            {"ParallelDynamicStitch", moved_elements_rule}, {"SparseToDense", moved_elements_rule},
            {"SparseReorder", moved_elements_rule}, {"SparseSlice", moved_elements_rule},
            {"SparseFillEmptyRows", moved_elements_rule}, {"SparseAdd", sparse_add_rule},
            {"SparseTensorDenseAdd", sparse_dense_add_rule}, {"SparseReduceSum", sparse_sum_rule},
            {"SparseDenseCwiseAdd", sparse_with_dense_rule, 0, ADDS},
            {"SparseDenseCwiseMul", sparse_with_dense_rule, KEEPS_INPUTS, MULTIPLIES},
            {"SparseDenseCwiseDiv", sparse_with_dense_rule, KEEPS_INPUTS, DIVIDES},
            {"SparseSoftmax", sparse_softmax_rule, KEEPS_Y(0)},
            {"SparseTensorDenseMatMul", sparse_product_rule, KEEPS_INPUTS},
            {"RaggedGather", moved_elements_rule}, {"RaggedFillEmptyRows", moved_elements_rule},
            {"RaggedTensorToSparse", moved_elements_rule}, {"RaggedTensorToTensor", moved_elements_rule},
            {"RaggedTensorToVariant", ragged_encode_rule}, {"RaggedTensorFromVariant", ragged_decode_rule},
            {"SparseSparseMaximum", sparse_extreme_rule, KEEPS_X(1) | KEEPS_Y(1)},
            {"SparseSparseMinimum", sparse_extreme_rule, KEEPS_X(1) | KEEPS_Y(1)});
