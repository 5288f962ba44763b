// Short forms for the arithmetic and the shape arithmetic that rules are written in. Shapes are int32.
#pragma once

#include "autodiff/rule.h"

#define ADD(a, b) OP("AddV2", a, b)
#define SUB(a, b) OP("Sub", a, b)
#define MUL(a, b) OP("Mul", a, b)
#define DIV(a, b) divide(g, a, b)
#define NEG(a) OP("Neg", a)
#define SQUARE(a) OP("Square", a)
#define CONJ(a) conjugate(g, a)
#define WHERE(condition, a, b) OP("SelectV2", condition, a, b)
#define RESHAPE(x, shape) OP("Reshape", x, shape)
#define EXPAND(x, axis) OP("ExpandDims", x, INT(axis))
#define KEEPING_DIMS WITH(BOOL_ATTR("keep_dims", true))
// A number of the type of the op's first input.
#define NUMBER(value) scalar(g, X(0)->dtype, value)

#define PACK(...) OP("Pack", __VA_ARGS__)
#define CONCAT(...) OP("ConcatV2", __VA_ARGS__, INT(0))

// Gives a wanted input of a broadcasting op its gradient, which is computed only then.
#define BROADCAST_DX(index, gradient)                                 \
  do {                                                                \
    if (WANTS(index)) DX(index) = unbroadcast(g, gradient, X(index)); \
  } while (0)

Sym *divide(Grad *g, Sym *a, Sym *b);
Sym *scaled_by(Grad *g, Sym *x, double factor);
Sym *masked(Grad *g, Sym *condition, Sym *x);  // Zero where the condition is false.
Sym *sum_all(Grad *g, Sym *x);
Sym *real_part(Grad *g, Sym *x);
// Of batches of matrices, or of their adjoints.
Sym *matrix_product(Grad *g, Sym *a, bool flips_a, Sym *b, bool flips_b);
// The op that is being differentiated, once more, with one input replaced.
Sym *again_with(Grad *g, int index, Sym *input);
// Fails if that input's gradient is wanted.
void lacks_gradient(Grad *g, int index);

enum { TO_END = INT32_MAX };
// Negative axes and bounds count from the end.
Sym *dim_of(Grad *g, Sym *x, int axis);
Sym *dims_of(Grad *g, Sym *x, int begin, int end);
Sym *vector_part(Grad *g, Sym *vector, Sym *begin, Sym *end);  // The bounds are scalars.
Sym *last_axis_part(Grad *g, Sym *x, Sym *begin, Sym *end);
Sym *vector_product(Grad *g, Sym *vector);
Sym *ones_vector(Grad *g, Sym *length);
Sym *count_to(Grad *g, Sym *limit);  // 0, 1, ... limit - 1.
Sym *positive_axes(Grad *g, Sym *axes, Sym *rank);
// The shape with those axes set to one.
Sym *kept_shape(Grad *g, Sym *shape, Sym *axes);

// The rows that the ids pick, with zeros for a negative id; and its adjoint.
Sym *take_rows(Grad *g, Sym *rows, Sym *ids);
Sym *add_rows(Grad *g, Sym *rows, Sym *ids, Sym *count);

// Rules that several families use.
void pass_through(Grad *g);  // Each output's gradient is that of the input in its place.
void zero_rule(Grad *g);
// For an op whose floating-point outputs only copy elements of its floating-point inputs, and which takes
// integers too. It runs the op on the elements' numbers, to see where each went.
void moved_elements_rule(Grad *g);
