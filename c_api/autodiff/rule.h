// How a gradient rule is written: once, against an emitter that adds graph nodes or runs eager ops. Forward
// mode and higher orders come from differentiating what a rule emits, so a rule uses differentiable ops on
// DY.
//
//   static void exp_rule(Grad *g) { DX(0) = OP("Mul", DY(0), conjugate(g, Y(0))); }
//   RULE_FAMILY(unary_rules, {"Exp", exp_rule, KEEPS_Y(0)});
//
// Nothing here returns a status. After the first failure every call does nothing and gives a dummy value,
// and the failure is reported when the rule returns. In a function's body nothing may be known of a shape,
// not even its rank; the compiler folds shape arithmetic away later.
#pragma once

#include "graph/graph.h"

typedef struct Emitter Emitter;

// A tensor that a rule can use. It lasts until the rule returns.
typedef struct Sym {
  DType dtype;
  Shape shape;          // As far as it is known.
  const Tensor *value;  // NULL unless its elements are known.
  int num_later;        // How many more outputs its op has.
  Port port;
  struct TFE_TensorHandle *handle;
} Sym;

// One op, whose inputs' gradients are wanted.
typedef struct Grad {
  Emitter *emitter;
  const char *op;
  const Attrs *attrs;
  int num_inputs, num_outputs;
  Sym *inputs, *outputs;
  Sym **dys;  // NULL for an output that has no gradient. At least one has.
  const bool *wants;
  Sym **dxs;   // To be filled. NULL stands for no gradient. A variable's is a dense tensor, like its value.
  Node *node;  // In a graph.
} Grad;

#define X(index) (&g->inputs[index])
#define Y(index) (&g->outputs[index])
#define DY(index) output_gradient(g, index)  // Zeros if it has none.
#define HAS_DY(index) (g->dys[index] != NULL)
#define WANTS(index) (g->wants[index])
#define DX(index) (g->dxs[index])

// A tape keeps only the floating-point tensors that a rule lists. Of the others it has the type and the
// shape.
#define KEEPS_X(index) (1u << (index))
#define KEEPS_Y(index) (1u << (16 + (index)))
enum { KEEPS_INPUTS = 0xffff, KEEPS_OUTPUTS = 0x7fff << 16 };

typedef struct GradientRule {
  const char *op;
  void (*derive)(Grad *g);  // NULL for an op that gradients do not pass: see NO_GRADIENT.
  unsigned keeps;
  int variant;  // Tells apart the rows that share a function.
} GradientRule;

#define NO_GRADIENT(name) {name, .derive = NULL}

typedef struct RuleFamily {
  const GradientRule *rows;
  size_t count;
} RuleFamily;

// Ends autodiff/rules/NAME_rules.c, which the build finds by its name.
#define RULE_FAMILY(family, ...)                             \
  static const GradientRule family##_rows[] = {__VA_ARGS__}; \
  const RuleFamily family = {family##_rows, COUNT_OF(family##_rows)}

const GradientRule *rule_find(const char *op);  // Or NULL.
void rules_visit(void (*visit)(const GradientRule *rule, void *context), void *context);
#define VARIANT (rule_find(g->op)->variant)

// --- Emitting ops. Lists of inputs are laid flat, and the attrs that follow from inputs are left out. ---

typedef struct AttrSpec {
  const char *name;
  AttrKind kind;
  int64_t count;
  const void *values;
  const char *copied;  // The name of an attr of the op that is being differentiated.
} AttrSpec;

#define WITH(...) ((const AttrSpec[]){__VA_ARGS__, {0}})
#define BOOL_ATTR(name, value)                     \
  {                                                \
    name, ATTR_BOOL, NOT_A_LIST, &(bool) { value } \
  }
#define INT_ATTR(name, value)                        \
  {                                                  \
    name, ATTR_INT, NOT_A_LIST, &(int64_t) { value } \
  }
#define FLOAT_ATTR(name, value)                      \
  {                                                  \
    name, ATTR_FLOAT, NOT_A_LIST, &(float) { value } \
  }
#define TYPE_ATTR(name, value)                      \
  {                                                 \
    name, ATTR_TYPE, NOT_A_LIST, &(DType) { value } \
  }
#define TEXT_ATTR(name, value)                               \
  {                                                          \
    name, ATTR_STRING, NOT_A_LIST, (Str[]) { str_of(value) } \
  }
#define COPIED_ATTR(name, from) {name, .copied = (from)}
// Each attr that both ops have. Those that follow it take precedence.
#define SAME_ATTRS COPIED_ATTR("", "")

// Gives the first output.
Sym *emit(Grad *g, const char *op, const AttrSpec *attrs, Sym *const *inputs, int count);
#define OP_WITH(op, attrs, ...) \
  emit(g, op, attrs, (Sym *[]){__VA_ARGS__}, (int)COUNT_OF(((Sym *[]){__VA_ARGS__})))
#define OP(op, ...) OP_WITH(op, NULL, __VA_ARGS__)
// Another output of the op whose first output is given.
Sym *nth(Sym *first, int index);

PRINTF_LIKE(3) void rule_fail(Grad *g, Code code, const char *format, ...);
// Zeroed memory that lasts until the rule returns. NULL, after which the rule should return, on any failure.
void *rule_memory(Grad *g, int64_t count, size_t size);
#define SYMS(count) ((Sym **)rule_memory(g, count, sizeof(Sym *)))

// --- Helpers. Each does without an op where what is known allows. ---

Sym *output_gradient(Grad *g, int index);
Sym *constant(Grad *g, const Tensor *tensor);
Sym *scalar(Grad *g, DType dtype, double value);  // Of any number type, or bool.
Sym *int_vector(Grad *g, DType dtype, const int64_t *values, int count);
#define INT(value) scalar(g, DT_INT32, value)
#define INTS(...) int_vector(g, DT_INT32, (int64_t[]){__VA_ARGS__}, (int)COUNT_OF(((int64_t[]){__VA_ARGS__})))
// These three give int32, and need no elements. For a variable, they describe its value.
Sym *shape_of(Grad *g, Sym *x);
Sym *rank_of(Grad *g, Sym *x);
Sym *size_of(Grad *g, Sym *x);
Sym *filled_like(Grad *g, Sym *x, DType dtype, double value);
Sym *zeros_like(Grad *g, Sym *x);
Sym *cast(Grad *g, Sym *x, DType dtype);
Sym *conjugate(Grad *g, Sym *x);
Sym *reshape_like(Grad *g, Sym *x, Sym *like);
// Sums the gradient of a broadcast result down to the shape of the operand.
Sym *unbroadcast(Grad *g, Sym *gradient, Sym *operand);
Sym *sum_of(Grad *g, Sym *const *terms, int count);  // Skips NULL, and gives NULL for no terms.

static inline bool is_differentiable(DType dtype) {
  return dtype_in(dtype_base(dtype), FLOAT_TYPES | COMPLEX_TYPES | TYPE(RESOURCE) | TYPE(VARIANT));
}
