// The arithmetic and shape arithmetic that gradient rules share.
#include "autodiff/formulas.h"

#include "autodiff/emitter.h"

Sym *divide(Grad *g, Sym *a, Sym *b) {
  return OP(dtype_in(a->dtype, INTEGER_TYPES) ? "Div" : "RealDiv", a, b);
}
Sym *scaled_by(Grad *g, Sym *x, double factor) { return MUL(x, scalar(g, x->dtype, factor)); }
Sym *masked(Grad *g, Sym *condition, Sym *x) { return WHERE(condition, x, scalar(g, x->dtype, 0)); }
Sym *sum_all(Grad *g, Sym *x) { return OP("Sum", RESHAPE(x, INTS(-1)), INT(0)); }

Sym *real_part(Grad *g, Sym *x) {
  if (!dtype_in(x->dtype, COMPLEX_TYPES)) return x;
  return OP_WITH("Real", WITH(TYPE_ATTR("Tout", x->dtype == DT_COMPLEX64 ? DT_FLOAT : DT_DOUBLE)), x);
}

Sym *matrix_product(Grad *g, Sym *a, bool flips_a, Sym *b, bool flips_b) {
  return OP_WITH("BatchMatMulV2", WITH(BOOL_ATTR("adj_x", flips_a), BOOL_ATTR("adj_y", flips_b)), a, b);
}

Sym *again_with(Grad *g, int index, Sym *input) {
  Sym **inputs = SYMS(g->num_inputs);
  for (int i = 0; inputs && i < g->num_inputs; i++) inputs[i] = i == index ? input : X(i);
  return emit(g, g->op, WITH(SAME_ATTRS), inputs, inputs ? g->num_inputs : 0);
}

void lacks_gradient(Grad *g, int index) {
  if (WANTS(index)) rule_fail(g, NOT_FOUND, "No gradient defined for input %d of op: %s", index, g->op);
}

Sym *dim_of(Grad *g, Sym *x, int axis) {
  int64_t dim = x->dtype == DT_RESOURCE ? UNKNOWN : shape_dim(&x->shape, axis);
  if (dim != UNKNOWN) return INT((double)dim);
  return OP_WITH("StridedSlice", WITH(INT_ATTR("shrink_axis_mask", 1)), shape_of(g, x), INTS(axis),
                 INTS(axis + 1), INTS(1));
}

Sym *dims_of(Grad *g, Sym *x, int begin, int end) {
  int rank = x->dtype == DT_RESOURCE ? UNKNOWN : x->shape.rank;
  Shape part = shape_slice(&x->shape, begin < 0 ? begin + rank : begin, end < 0 ? end + rank : end);
  if (rank != UNKNOWN && shape_is_known(&part)) return int_vector(g, DT_INT32, part.dims, part.rank);
  return OP("StridedSlice", shape_of(g, x), INTS(begin), INTS(end), INTS(1));
}

Sym *vector_part(Grad *g, Sym *vector, Sym *begin, Sym *end) {
  return OP("StridedSlice", vector, PACK(begin), PACK(end), INTS(1));
}

Sym *last_axis_part(Grad *g, Sym *x, Sym *begin, Sym *end) {
  return OP_WITH("StridedSlice", WITH(INT_ATTR("ellipsis_mask", 1)), x, PACK(INT(0), begin),
                 PACK(INT(0), end), INTS(1, 1));
}

Sym *vector_product(Grad *g, Sym *vector) { return OP("Prod", vector, INT(0)); }
Sym *ones_vector(Grad *g, Sym *length) { return OP("Fill", PACK(length), INT(1)); }
Sym *count_to(Grad *g, Sym *limit) { return OP("Range", INT(0), limit, INT(1)); }
Sym *positive_axes(Grad *g, Sym *axes, Sym *rank) { return OP("FloorMod", cast(g, axes, DT_INT32), rank); }

Sym *kept_shape(Grad *g, Sym *shape, Sym *axes) {
  Shape kept;
  if (shape->value && axes->value && succeeded(shape_of_rank(&kept, tensor_count(shape->value)))) {
    for (int axis = 0; axis < kept.rank; axis++) kept.dims[axis] = tensor_int(shape->value, axis);
    for (int64_t i = 0; i < tensor_count(axes->value); i++) {
      int axis = 0;
      if (emitter_note(g->emitter, resolve_axis(tensor_int(axes->value, i), kept.rank, &axis)))
        kept.dims[axis] = 1;
    }
    return int_vector(g, DT_INT32, kept.dims, kept.rank);
  }
  Sym *rank = size_of(g, shape), *positive = positive_axes(g, axes, rank);
  return OP("DynamicStitch", count_to(g, rank), positive, cast(g, shape, DT_INT32),
            filled_like(g, positive, DT_INT32, 1));
}

Sym *take_rows(Grad *g, Sym *rows, Sym *ids) {
  Sym *zeros = OP("Fill", CONCAT(INTS(1), dims_of(g, rows, 1, TO_END)), scalar(g, rows->dtype, 0));
  Sym *shifted = OP("Maximum", ADD(ids, scalar(g, ids->dtype, 1)), scalar(g, ids->dtype, 0));
  return OP("GatherV2", CONCAT(zeros, rows), shifted, INT(0));
}

Sym *add_rows(Grad *g, Sym *rows, Sym *ids, Sym *count) { return OP("UnsortedSegmentSum", rows, ids, count); }

void pass_through(Grad *g) {
  for (int i = 0; i < g->num_outputs; i++) DX(i) = g->dys[i];
}

void zero_rule(Grad *g) { DX(0) = zeros_like(g, X(0)); }

static bool holds_elements(const Sym *x) { return dtype_in(x->dtype, FLOAT_TYPES | COMPLEX_TYPES); }

// Elements are numbered from one, so that number zero collects what the op filled in.
void moved_elements_rule(Grad *g) {
  Sym **numbered = SYMS(g->num_inputs), **bounds = SYMS(g->num_inputs + 1), **terms = SYMS(g->num_outputs);
  if (!terms) return;
  bounds[0] = INT(1);
  for (int i = 0; i < g->num_inputs; i++) {
    bounds[i + 1] = holds_elements(X(i)) ? ADD(bounds[i], size_of(g, X(i))) : bounds[i];
    numbered[i] =
        holds_elements(X(i)) ? reshape_like(g, OP("Range", bounds[i], bounds[i + 1], INT(1)), X(i)) : X(i);
  }
  Sym *numbers = emit(g, g->op, WITH(SAME_ATTRS), numbered, g->num_inputs);
  for (int i = 0; i < g->num_outputs; i++)
    if (HAS_DY(i) && holds_elements(Y(i)))
      terms[i] = add_rows(g, DY(i), nth(numbers, i), bounds[g->num_inputs]);
  Sym *totals = sum_of(g, terms, g->num_outputs);
  for (int i = 0; totals && i < g->num_inputs; i++)
    if (WANTS(i) && holds_elements(X(i)))
      DX(i) = reshape_like(g, vector_part(g, totals, bounds[i], bounds[i + 1]), X(i));
}
