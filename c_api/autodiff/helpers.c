// The small computations that many rules share.
#include "autodiff/emitter.h"

Sym *output_gradient(Grad *g, int index) {
  if (!g->dys[index]) g->dys[index] = zeros_like(g, Y(index));
  return g->dys[index];
}

static void set_number(Tensor *tensor, double value) {
  void *data = tensor->data;
  if (dtype_in(tensor->dtype, TYPE(FLOAT) | TYPE(COMPLEX64)))
    *(float *)data = (float)value;
  else if (dtype_in(tensor->dtype, TYPE(DOUBLE) | TYPE(COMPLEX128)))
    *(double *)data = value;
  else if (dtype_in(tensor->dtype, HALF_TYPES))
    *(uint16_t *)data = (tensor->dtype == DT_HALF ? float_to_half : float_to_bfloat16)((float)value);
  else if (dtype_is_plain(tensor->dtype))
    tensor_set_int(tensor, 0, (int64_t)value);
}

Sym *scalar(Grad *g, DType dtype, double value) {
  SCOPED(tensor_release) Tensor tensor = {0};
  if (emitter_note(g->emitter, tensor_zeros(&tensor, dtype, &SCALAR_SHAPE))) set_number(&tensor, value);
  return constant(g, &tensor);
}

Sym *int_vector(Grad *g, DType dtype, const int64_t *values, int count) {
  SCOPED(tensor_release) Tensor tensor = {0};
  emitter_note(g->emitter, tensor_from_ints(&tensor, dtype, &SHAPE(count), values));
  return constant(g, &tensor);
}

static bool has_known_shape(const Sym *x) { return x->dtype != DT_RESOURCE && shape_is_known(&x->shape); }

Sym *shape_of(Grad *g, Sym *x) {
  if (has_known_shape(x)) return int_vector(g, DT_INT32, x->shape.dims, x->shape.rank);
  return OP(x->dtype == DT_RESOURCE ? "VariableShape" : "Shape", x);
}

Sym *rank_of(Grad *g, Sym *x) {
  if (x->dtype == DT_RESOURCE) return OP("Size", shape_of(g, x));
  return x->shape.rank == UNKNOWN ? OP("Rank", x) : INT(x->shape.rank);
}

Sym *size_of(Grad *g, Sym *x) {
  if (x->dtype == DT_RESOURCE) return OP("Prod", shape_of(g, x), INT(0));
  return has_known_shape(x) ? INT((double)shape_count(&x->shape)) : OP("Size", x);
}

Sym *filled_like(Grad *g, Sym *x, DType dtype, double value) {
  if (dtype == DT_VARIANT) return OP("ZerosLike", x);
  Sym *element = scalar(g, dtype, value);
  return has_known_shape(x) && x->shape.rank == 0 ? element : OP("Fill", shape_of(g, x), element);
}

Sym *zeros_like(Grad *g, Sym *x) { return filled_like(g, x, x->dtype, 0); }

Sym *cast(Grad *g, Sym *x, DType dtype) {
  return x->dtype == dtype ? x : OP_WITH("Cast", WITH(TYPE_ATTR("DstT", dtype)), x);
}

Sym *conjugate(Grad *g, Sym *x) {
  return dtype_in(x->dtype, COMPLEX_TYPES | TYPE(VARIANT)) ? OP("Conj", x) : x;
}

static bool have_same_shape(const Sym *a, const Sym *b) {
  return has_known_shape(a) && has_known_shape(b) && shape_equal(&a->shape, &b->shape);
}

Sym *reshape_like(Grad *g, Sym *x, Sym *like) {
  return have_same_shape(x, like) ? x : OP("Reshape", x, shape_of(g, like));
}

Sym *unbroadcast(Grad *g, Sym *gradient, Sym *operand) {
  if (have_same_shape(gradient, operand)) return gradient;
  const Shape *whole = &gradient->shape, *part = &operand->shape;
  if (!has_known_shape(operand) || !has_known_shape(gradient)) {
    Sym *shape = shape_of(g, operand);
    return OP("Reshape", OP("Sum", gradient, OP("BroadcastGradientArgs", shape, shape_of(g, gradient))),
              shape);
  }
  int64_t axes[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < whole->rank; axis++)
    if (shape_dim(part, axis - whole->rank) != whole->dims[axis]) axes[count++] = axis;
  return reshape_like(g, OP("Sum", gradient, int_vector(g, DT_INT32, axes, count)), operand);
}

Sym *sum_of(Grad *g, Sym *const *terms, int count) {
  Sym **given = SYMS(count);
  int total = 0;
  if (!given) return &g->emitter->dummy;
  for (int i = 0; i < count; i++)
    if (terms[i]) given[total++] = terms[i];
  if (total <= 1) return total ? given[0] : NULL;
  return emit(g, total == 2 && given[0]->dtype != DT_VARIANT ? "AddV2" : "AddN", NULL, given, total);
}
