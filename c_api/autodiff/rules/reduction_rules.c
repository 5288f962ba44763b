// The rules of reductions over axes and segments, of scans and of ranking.
#include "autodiff/formulas.h"

// Gives a result of the reduction its reduced axes back, with length one.
static Sym *with_kept_axes(Grad *g, Sym *reduced) {
  if (attr_bool(g->attrs, "keep_dims") || Y(0)->shape.rank == 0) return reduced;
  return RESHAPE(reduced, kept_shape(g, shape_of(g, X(0)), X(1)));
}

static Sym *spread(Grad *g, Sym *reduced) {
  return OP("BroadcastTo", with_kept_axes(g, reduced), shape_of(g, X(0)));
}
static void sum_rule(Grad *g) { DX(0) = spread(g, DY(0)); }

static void mean_rule(Grad *g) {
  int64_t total = shape_count(&X(0)->shape), kept = shape_count(&Y(0)->shape);
  Sym *count =
      total >= 0 && kept >= 0
          ? NUMBER((double)total / (double)MAX(kept, 1))
          : cast(g, OP("FloorDiv", size_of(g, X(0)), OP("Maximum", size_of(g, Y(0)), INT(1))), X(0)->dtype);
  DX(0) = spread(g, DIV(DY(0), count));
}

// Those that tie share the gradient evenly.
static Sym *share_among_equals(Grad *g, Sym *dy, Sym *y, Sym *axes) {
  Sym *is_chosen = cast(g, OP("Equal", X(0), y), X(0)->dtype);
  return MUL(is_chosen, DIV(dy, OP_WITH("Sum", KEEPING_DIMS, is_chosen, axes)));
}

static void extreme_rule(Grad *g) {
  DX(0) = share_among_equals(g, with_kept_axes(g, DY(0)), with_kept_axes(g, Y(0)), X(1));
}
static void nth_rule(Grad *g) { DX(0) = share_among_equals(g, EXPAND(DY(0), -1), EXPAND(Y(0), -1), INT(-1)); }
static void norm_rule(Grad *g) { DX(0) = MUL(X(0), with_kept_axes(g, DIV(DY(0), Y(0)))); }
static void l2_loss_rule(Grad *g) { DX(0) = MUL(X(0), DY(0)); }

// The product of the others is that of those before and those after, which holds with zeros too.
static void product_rule(Grad *g) {
  Sym *rank = rank_of(g, X(0)), *shape = shape_of(g, X(0)),
      *reduced = positive_axes(g, RESHAPE(X(1), INTS(-1)), rank);
  Sym *order = CONCAT(reduced, OP("ListDiff", count_to(g, rank), reduced)),
      *moved = OP("Transpose", X(0), order);
  Sym *columns =
      RESHAPE(moved, PACK(vector_product(g, OP("GatherV2", shape, reduced, INT(0))), size_of(g, Y(0))));
  Sym *before = OP_WITH("Cumprod", WITH(BOOL_ATTR("exclusive", true)), columns, INT(0));
  Sym *after =
      OP_WITH("Cumprod", WITH(BOOL_ATTR("exclusive", true), BOOL_ATTR("reverse", true)), columns, INT(0));
  Sym *others = OP("Transpose", reshape_like(g, MUL(before, after), moved), OP("InvertPermutation", order));
  DX(0) = MUL(with_kept_axes(g, DY(0)), CONJ(others));
}

static Sym *scan_back(Grad *g, const char *op, Sym *x) {
  return OP_WITH(op, WITH(SAME_ATTRS, BOOL_ATTR("reverse", !attr_bool(g->attrs, "reverse"))), x, X(1));
}

static void cumsum_rule(Grad *g) { DX(0) = scan_back(g, "Cumsum", DY(0)); }
static void cumprod_rule(Grad *g) {
  DX(0) = OP("DivNoNan", scan_back(g, "Cumsum", MUL(DY(0), CONJ(Y(0)))), CONJ(X(0)));
}

static Sym *through_logarithms(Grad *g, Sym *positive) {
  return OP("Exp", ADD(X(0), scan_back(g, g->op, SUB(OP("Log", positive), Y(0)))));
}

// The sums are taken as logarithms, which cannot overflow. So the gradient is split into two positive parts,
// in a way that is smooth at zero.
static void log_scan_rule(Grad *g) {
  Sym *lift = OP("StopGradient",
                 ADD(scaled_by(g, OP("Abs", DY(0)), 2), NUMBER(X(0)->dtype == DT_HALF ? 1e-4 : 1e-15)));
  DX(0) = SUB(through_logarithms(g, ADD(DY(0), lift)), through_logarithms(g, lift));
}

static void top_rule(Grad *g) {
  Sym *leading = dims_of(g, X(0), 0, -1);
  Sym *starts =
      RESHAPE(MUL(count_to(g, vector_product(g, leading)), dim_of(g, X(0), -1)), CONCAT(leading, INTS(1)));
  DX(0) = reshape_like(g, add_rows(g, DY(0), ADD(starts, cast(g, Y(1), DT_INT32)), size_of(g, X(0))), X(0));
}

static void top_along_axis_rule(Grad *g) {
  int axis = (int)attr_int(g->attrs, "reduction_dimension");
  Sym *numbers = reshape_like(g, count_to(g, size_of(g, X(0))), X(0));
  Sym *stride = axis == -1 ? INT(1) : vector_product(g, dims_of(g, X(0), axis + 1, TO_END));
  Sym *sources = ADD(OP_WITH("Min", KEEPING_DIMS, numbers, INT(axis)), MUL(Y(1), stride));
  DX(0) = reshape_like(g, add_rows(g, DY(0), sources, size_of(g, X(0))), X(0));
}

// Only the unsorted ops, which have a third input, may have negative ids.
static Sym *by_segment(Grad *g, Sym *rows) {
  return g->num_inputs > 2 ? take_rows(g, rows, X(1)) : OP("GatherV2", rows, X(1), INT(0));
}
static Sym *segment_totals(Grad *g, Sym *rows) { return add_rows(g, rows, X(1), dim_of(g, Y(0), 0)); }

// The number of ids in each segment, at least one, in a shape that broadcasts to the result's.
static Sym *segment_sizes(Grad *g, Sym *ids) {
  Sym *count = dim_of(g, Y(0), 0), *sizes = add_rows(g, filled_like(g, ids, DT_INT32, 1), ids, count);
  Sym *shape = CONCAT(PACK(count), ones_vector(g, SUB(rank_of(g, Y(0)), INT(1))));
  return RESHAPE(cast(g, OP("Maximum", sizes, INT(1)), Y(0)->dtype), shape);
}

static void segment_sum_rule(Grad *g) { DX(0) = by_segment(g, DY(0)); }
static void segment_mean_rule(Grad *g) { DX(0) = by_segment(g, DIV(DY(0), segment_sizes(g, X(1)))); }

static void segment_extreme_rule(Grad *g) {
  Sym *is_chosen = OP("Equal", X(0), by_segment(g, Y(0)));
  Sym *ties = OP("Maximum", segment_totals(g, cast(g, is_chosen, X(0)->dtype)), NUMBER(1));
  DX(0) = masked(g, is_chosen, by_segment(g, DIV(DY(0), ties)));
}

// An element has a gradient only if no other of its segment is zero.
static void segment_product_rule(Grad *g) {
  Sym *is_zero = OP("Equal", X(0), NUMBER(0)), *zeros = cast(g, is_zero, DT_INT32),
      *nonzero = WHERE(is_zero, NUMBER(1), X(0));
  Sym *others = DIV(by_segment(g, again_with(g, 0, nonzero)), nonzero);
  DX(0) = masked(g, OP("Equal", by_segment(g, segment_totals(g, zeros)), zeros),
                 MUL(by_segment(g, DY(0)), CONJ(others)));
}

enum { SUMS, MEANS, ROOT_MEANS };

static void sparse_segment_rule(Grad *g) {
  Sym *dy = DY(0);
  if (VARIANT != SUMS)
    dy = DIV(dy, VARIANT == MEANS ? segment_sizes(g, X(2)) : OP("Sqrt", segment_sizes(g, X(2))));
  DX(0) = add_rows(g, OP("GatherV2", dy, X(2), INT(0)), X(1), dim_of(g, X(0), 0));
}

enum { BOTH_ENDS = KEEPS_X(0) | KEEPS_Y(0) };

RULE_FAMILY(reduction_rules,  //
            {"Sum", sum_rule}, {"Mean", mean_rule}, {"Max", extreme_rule, BOTH_ENDS},
            {"Min", extreme_rule, BOTH_ENDS}, {"Prod", product_rule, KEEPS_X(0)},
            {"EuclideanNorm", norm_rule, BOTH_ENDS}, {"L2Loss", l2_loss_rule, KEEPS_X(0)},
            {"NthElement", nth_rule, BOTH_ENDS}, {"Cumsum", cumsum_rule},
            {"Cumprod", cumprod_rule, BOTH_ENDS}, {"CumulativeLogsumexp", log_scan_rule, BOTH_ENDS},
            {"TopK", top_rule}, {"TopKV2", top_rule}, {"ApproxTopK", top_along_axis_rule},
            {"SegmentSum", segment_sum_rule}, {"SegmentMean", segment_mean_rule},
            {"SegmentMax", segment_extreme_rule, BOTH_ENDS}, {"SegmentMin", segment_extreme_rule, BOTH_ENDS},
            {"SegmentProd", segment_product_rule, KEEPS_X(0)}, {"UnsortedSegmentSum", segment_sum_rule},
            {"UnsortedSegmentMax", segment_extreme_rule, BOTH_ENDS},
            {"UnsortedSegmentMin", segment_extreme_rule, BOTH_ENDS},
            {"UnsortedSegmentProd", segment_product_rule, KEEPS_X(0)},
            {"SparseSegmentSum", sparse_segment_rule, 0, SUMS},
            {"SparseSegmentSumWithNumSegments", sparse_segment_rule, 0, SUMS},
            {"SparseSegmentMean", sparse_segment_rule, 0, MEANS},
            {"SparseSegmentMeanWithNumSegments", sparse_segment_rule, 0, MEANS},
            {"SparseSegmentSqrtN", sparse_segment_rule, 0, ROOT_MEANS},
            {"SparseSegmentSqrtNWithNumSegments", sparse_segment_rule, 0, ROOT_MEANS});
