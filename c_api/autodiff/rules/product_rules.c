// The rules of matrix products, Einsum, convolutions and Fourier transforms.
#include <stdio.h>

#include "autodiff/formulas.h"

static Sym *product(Grad *g, Sym *a, bool flips_a, Sym *b, bool flips_b) {
  return OP_WITH("MatMul", WITH(BOOL_ATTR("transpose_a", flips_a), BOOL_ATTR("transpose_b", flips_b)), a, b);
}

static void matmul_rule(Grad *g) {
  bool flips_a = attr_bool(g->attrs, "transpose_a"), flips_b = attr_bool(g->attrs, "transpose_b");
  if (WANTS(0)) {
    Sym *b = CONJ(cast(g, X(1), Y(0)->dtype));
    DX(0) = cast(g, flips_a ? product(g, b, flips_b, DY(0), true) : product(g, DY(0), false, b, !flips_b),
                 X(0)->dtype);
  }
  if (WANTS(1)) {
    Sym *a = CONJ(cast(g, X(0), Y(0)->dtype));
    DX(1) = cast(g, flips_b ? product(g, DY(0), true, a, flips_a) : product(g, a, !flips_a, DY(0), false),
                 X(1)->dtype);
  }
}

static Sym *as_rows(Grad *g, Sym *x) {
  return RESHAPE(x, PACK(vector_product(g, dims_of(g, x, 0, -1)), dim_of(g, x, -1)));
}

static void batch_matmul_rule(Grad *g) {
  bool flips_a = attr_bool(g->attrs, "adj_x"), flips_b = attr_bool(g->attrs, "adj_y");
  Sym *a = cast(g, X(0), Y(0)->dtype), *b = cast(g, X(1), Y(0)->dtype), *dy = DY(0);
  BROADCAST_DX(
      0,
      cast(g, flips_a ? matrix_product(g, b, flips_b, dy, true) : matrix_product(g, dy, false, b, !flips_b),
           X(0)->dtype));
  // One matrix that serves the whole batch gets its gradient from one product, with no sum after it.
  if (WANTS(1) && b->shape.rank == 2 && !flips_a) {
    a = as_rows(g, a);
    dy = as_rows(g, dy);
  }
  BROADCAST_DX(
      1,
      cast(g, flips_b ? matrix_product(g, dy, true, a, flips_a) : matrix_product(g, a, !flips_a, dy, false),
           X(1)->dtype));
}

// An Einsum's subscripts, with a single dot for an ellipsis.
enum { LONGEST_TERM = MAX_RANK + 4 };
typedef char Term[LONGEST_TERM];

static void read_terms(const Grad *g, Term *terms) {
  size_t length = 0;
  for (const char *at = attr_str(g->attrs, "equation").data, *last = terms[g->num_inputs]; *at; at++) {
    if ((*at == ',' || *at == '>') && *terms != last) {
      terms++;
      length = 0;
    } else if (!strchr("- ", *at) && length + 2 < LONGEST_TERM && (*at != '.' || !strchr(*terms, '.'))) {
      (*terms)[length++] = *at;
    }
  }
}

// `b` may be NULL.
static Sym *einsum(Grad *g, Sym *a, const char *a_term, Sym *b, const char *b_term, const char *result) {
  char brief[3 * sizeof(Term) + 4], equation[sizeof brief + 6], *end = equation;
  snprintf(brief, sizeof brief, "%s%s%s->%s", a_term, b ? "," : "", b ? b_term : "", result);
  for (const char *at = brief; *at; at++)
    for (int i = 0; i < (*at == '.' ? 3 : 1); i++) *end++ = *at;
  *end = '\0';
  return emit(g, "Einsum", WITH(TEXT_ATTR("equation", equation)), (Sym *[]){a, b}, b ? 2 : 1);
}

// Sums over what the ellipsis was broadcast along. It stands after `leading` axes.
static Sym *unbroadcast_ellipsis(Grad *g, Sym *gradient, Sym *x, int leading) {
  if (!leading) return unbroadcast(g, gradient, x);
  Sym *added = ones_vector(g, SUB(rank_of(g, gradient), rank_of(g, x)));
  Sym *padded = CONCAT(dims_of(g, x, 0, leading), added, dims_of(g, x, leading, TO_END));
  return reshape_like(g, OP("Sum", gradient, OP("BroadcastGradientArgs", padded, shape_of(g, gradient))), x);
}

// A label that only this operand has was summed over, and comes back by way of a tensor of ones.
static Sym *einsum_gradient(Grad *g, Term *terms, int input) {
  const char *own = terms[input], *result = terms[g->num_inputs],
             *other = g->num_inputs > 1 ? terms[!input] : "";
  bool broadcasts = strchr(other, '.') && strchr(result, '.');
  Term target = "", reached = "";
  snprintf(target, sizeof target, "%s%.*s", broadcasts && !strchr(own, '.') ? "." : "", LONGEST_TERM - 2,
           own);
  for (size_t i = 0, count = 0; target[i]; i++)
    if ((strchr(result, target[i]) || strchr(other, target[i])) && !strchr(reached, target[i]))
      reached[count++] = target[i];
  Sym *gradient = einsum(g, DY(0), result, g->num_inputs > 1 ? CONJ(X(!input)) : NULL, other, reached);
  if (!text_equal(reached, target))
    gradient = einsum(g, gradient, reached, filled_like(g, X(input), X(input)->dtype, 1), own, target);
  return broadcasts ? unbroadcast_ellipsis(g, gradient, X(input), (int)strcspn(target, ".")) : gradient;
}

static void einsum_rule(Grad *g) {
  Term *terms = rule_memory(g, g->num_inputs + 1, sizeof(Term));
  if (!terms) return;
  read_terms(g, terms);
  for (int i = 0; i < g->num_inputs; i++)
    if (WANTS(i)) DX(i) = einsum_gradient(g, terms, i);
}

// A convolution ties three tensors together, and has an op that gives each from the other two. Where an op
// takes the one that it gives, that is its shape. A row's variant is the tensor that its op gives.
enum { IMAGES, FILTER, RESULT, TIED_TENSORS };

static void convolution_rule(Grad *g) {
  static const char *const families[][TIED_TENSORS] = {
      {"Conv2DBackpropInput", "Conv2DBackpropFilter", "Conv2D"},
      {"Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", "Conv3D"},
      {"DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter", "DepthwiseConv2dNative"}};
  int given = VARIANT, family = 0;
  while (!text_equal(families[family][given], g->op)) family++;
  for (int wanted = 0; wanted < g->num_inputs; wanted++) {
    if (wanted == given || !WANTS(wanted)) continue;
    Sym *inputs[TIED_TENSORS] = {0};
    int count = wanted == RESULT ? 2 : TIED_TENSORS;
    for (int i = 0; i < count; i++) inputs[i] = i == given ? DY(0) : i == wanted ? shape_of(g, X(i)) : X(i);
    DX(wanted) = emit(g, families[family][wanted], WITH(SAME_ATTRS), inputs, count);
  }
}

// A row's variant is the number of axes that it transforms.
static Sym *transform(Grad *g, const char *stem, const AttrSpec *attrs, Sym *x, Sym *lengths) {
  char op[16];
  snprintf(op, sizeof op, "%s%s", stem, VARIANT == 1 ? "" : VARIANT == 2 ? "2D" : "3D");
  return emit(g, op, attrs, (Sym *[]){x, lengths}, lengths ? 2 : 1);
}

static Sym *transformed_size(Grad *g, Sym *x, DType dtype) {
  return cast(g, vector_product(g, dims_of(g, x, -VARIANT, TO_END)), dtype);
}

static void fft_rule(Grad *g) {
  DX(0) = MUL(transform(g, "IFFT", NULL, DY(0), NULL), transformed_size(g, X(0), X(0)->dtype));
}
static void inverse_fft_rule(Grad *g) {
  DX(0) = DIV(transform(g, "FFT", NULL, DY(0), NULL), transformed_size(g, X(0), X(0)->dtype));
}

// Pads with zeros, or cuts, at the end of each axis.
static Sym *fit_to(Grad *g, Sym *x, Sym *shape) {
  Sym *zeros = zeros_like(g, shape), *missing = OP("Maximum", SUB(shape, shape_of(g, x)), INT(0));
  return OP("Slice", OP("Pad", x, OP_WITH("Pack", WITH(INT_ATTR("axis", 1)), zeros, missing)), zeros, shape);
}

static void real_fft_rule(Grad *g) {
  Sym *spectrum = fit_to(g, DY(0), CONCAT(dims_of(g, Y(0), 0, -VARIANT), X(1)));
  Sym *signal = MUL(real_part(g, transform(g, "IFFT", NULL, spectrum, NULL)),
                    transformed_size(g, spectrum, X(0)->dtype));
  DX(0) = fit_to(g, signal, shape_of(g, X(0)));
}

// Each frequency stands for its mirror image too, unless it is its own.
static void inverse_real_fft_rule(Grad *g) {
  Sym *spectrum = transform(g, "RFFT", WITH(SAME_ATTRS), DY(0), X(1));
  Sym *doubled = MUL(count_to(g, dim_of(g, spectrum, -1)), INT(2));
  Sym *copies =
      WHERE(OP("Equal", OP("FloorMod", doubled, dim_of(g, Y(0), -1)), INT(0)), NUMBER(1), NUMBER(2));
  DX(0) = fit_to(g, MUL(spectrum, DIV(copies, transformed_size(g, Y(0), X(0)->dtype))), shape_of(g, X(0)));
}

#define CONVOLUTION_ROW(name, given) {name, convolution_rule, KEEPS_INPUTS, given}

RULE_FAMILY(product_rules,  //
            {"MatMul", matmul_rule, KEEPS_INPUTS}, {"SparseMatMul", matmul_rule, KEEPS_INPUTS},
            {"BatchMatMul", batch_matmul_rule, KEEPS_INPUTS},
            {"BatchMatMulV2", batch_matmul_rule, KEEPS_INPUTS},
            {"BatchMatMulV3", batch_matmul_rule, KEEPS_INPUTS}, {"Einsum", einsum_rule, KEEPS_INPUTS},
            {"XlaEinsum", einsum_rule, KEEPS_INPUTS}, CONVOLUTION_ROW("Conv2D", RESULT),
            CONVOLUTION_ROW("Conv2DBackpropInput", IMAGES), CONVOLUTION_ROW("Conv2DBackpropFilter", FILTER),
            CONVOLUTION_ROW("Conv3D", RESULT), CONVOLUTION_ROW("Conv3DBackpropInputV2", IMAGES),
            CONVOLUTION_ROW("Conv3DBackpropFilterV2", FILTER),
            CONVOLUTION_ROW("DepthwiseConv2dNative", RESULT),
            CONVOLUTION_ROW("DepthwiseConv2dNativeBackpropInput", IMAGES),
            CONVOLUTION_ROW("DepthwiseConv2dNativeBackpropFilter", FILTER), {"FFT", fft_rule, 0, 1},
            {"FFT2D", fft_rule, 0, 2}, {"FFT3D", fft_rule, 0, 3}, {"IFFT", inverse_fft_rule, 0, 1},
            {"IFFT2D", inverse_fft_rule, 0, 2}, {"IFFT3D", inverse_fft_rule, 0, 3},
            {"RFFT", real_fft_rule, 0, 1}, {"RFFT2D", real_fft_rule, 0, 2}, {"RFFT3D", real_fft_rule, 0, 3},
            {"IRFFT", inverse_real_fft_rule, 0, 1}, {"IRFFT2D", inverse_real_fft_rule, 0, 2},
            {"IRFFT3D", inverse_real_fft_rule, 0, 3});
