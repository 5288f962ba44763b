// The rules of identities, variables and plain arithmetic.
#include "autodiff/rule.h"

static void pass_through(Grad *g) {
  for (int i = 0; i < g->num_outputs; i++) DX(i) = g->dys[i];
}

static void add_n_rule(Grad *g) {
  for (int i = 0; i < g->num_inputs; i++) DX(i) = DY(0);
}

static void prevent_rule(Grad *g) {
  rule_fail(g, NOT_FOUND, "Gradient explicitly disabled. Reason: %.*s",
            STR_ARGS(attr_str(g->attrs, "message")));
}

static void neg_rule(Grad *g) { DX(0) = OP("Neg", DY(0)); }

static void add_rule(Grad *g) {
  for (int i = 0; i < 2; i++)
    if (WANTS(i)) DX(i) = unbroadcast(g, DY(0), X(i));
}

static void sub_rule(Grad *g) {
  add_rule(g);
  if (WANTS(1)) DX(1) = OP("Neg", DX(1));
}

static void mul_rule(Grad *g) {
  for (int i = 0; i < 2; i++)
    if (WANTS(i)) DX(i) = unbroadcast(g, OP("Mul", DY(0), conjugate(g, X(!i))), X(i));
}

static void square_rule(Grad *g) {
  DX(0) = OP("Mul", DY(0), OP("Mul", conjugate(g, X(0)), scalar(g, X(0)->dtype, 2)));
}

static void reshape_rule(Grad *g) { DX(0) = reshape_like(g, DY(0), X(0)); }

static Sym *product(Grad *g, Sym *a, bool flips_a, Sym *b, bool flips_b) {
  return OP_WITH("MatMul", WITH(BOOL_ATTR("transpose_a", flips_a), BOOL_ATTR("transpose_b", flips_b)), a, b);
}

static void matmul_rule(Grad *g) {
  bool flips_a = attr_bool(g->attrs, "transpose_a"), flips_b = attr_bool(g->attrs, "transpose_b");
  if (WANTS(0)) {
    Sym *b = conjugate(g, X(1));
    DX(0) = flips_a ? product(g, b, flips_b, DY(0), true) : product(g, DY(0), false, b, !flips_b);
  }
  if (WANTS(1)) {
    Sym *a = conjugate(g, X(0));
    DX(1) = flips_b ? product(g, DY(0), true, a, flips_a) : product(g, a, !flips_a, DY(0), false);
  }
}

RULE_FAMILY(basic_rules,  //
            {"Identity", pass_through}, {"IdentityN", pass_through}, {"ReadVariableOp", pass_through},
            {"PlaceholderWithDefault", pass_through}, {"StopGradient"}, {"PreventGradient", prevent_rule},
            {"AddN", add_n_rule}, {"Neg", neg_rule}, {"Add", add_rule}, {"AddV2", add_rule},
            {"Sub", sub_rule}, {"Mul", mul_rule, KEEPS_INPUTS}, {"Square", square_rule, KEEPS_X(0)},
            {"Reshape", reshape_rule}, {"MatMul", matmul_rule, KEEPS_INPUTS});
