// The rules of elementwise ops of several tensors, which broadcast.
#include "autodiff/formulas.h"

static void add_n_rule(Grad *g) {
  for (int i = 0; i < g->num_inputs; i++) DX(i) = DY(0);
}

static void add_rule(Grad *g) {
  for (int i = 0; i < 2; i++) BROADCAST_DX(i, DY(0));
}

static void sub_rule(Grad *g) {
  add_rule(g);
  if (WANTS(1)) DX(1) = NEG(DX(1));
}

static void mul_rule(Grad *g) {
  for (int i = 0; i < 2; i++) BROADCAST_DX(i, MUL(DY(0), CONJ(X(!i))));
}

static void mul_no_nan_rule(Grad *g) {
  BROADCAST_DX(0, OP("MulNoNan", DY(0), CONJ(X(1))));
  BROADCAST_DX(1, OP("MulNoNan", CONJ(X(0)), DY(0)));
}

static void div_rule(Grad *g) {
  Sym *share = OP(g->op, DY(0), CONJ(X(1)));
  BROADCAST_DX(0, share);
  if (WANTS(1)) DX(1) = NEG(unbroadcast(g, MUL(share, CONJ(Y(0))), X(1)));
}

static Sym *first_is_not_zero(Grad *g) { return cast(g, OP("NotEqual", X(0), NUMBER(0)), X(0)->dtype); }

static void x_over_y_rule(Grad *g) {
  BROADCAST_DX(0, MUL(DY(0), CONJ(OP("Xdivy", first_is_not_zero(g), X(1)))));
  BROADCAST_DX(1, MUL(DY(0), CONJ(OP("Xdivy", X(0), NEG(SQUARE(X(1)))))));
}

// The variant is what is added to the logarithm's argument.
static void x_log_y_rule(Grad *g) {
  BROADCAST_DX(0, MUL(DY(0), CONJ(OP(g->op, first_is_not_zero(g), X(1)))));
  BROADCAST_DX(1, MUL(DY(0), CONJ(OP("Xdivy", X(0), VARIANT ? ADD(X(1), NUMBER(1)) : X(1)))));
}

static void floor_mod_rule(Grad *g) {
  BROADCAST_DX(0, DY(0));
  BROADCAST_DX(1, MUL(DY(0), NEG(OP("FloorDiv", X(0), X(1)))));
}

static void squared_difference_rule(Grad *g) {
  Sym *share = MUL(scaled_by(g, DY(0), 2), SUB(X(0), X(1)));
  BROADCAST_DX(0, share);
  if (WANTS(1)) DX(1) = NEG(unbroadcast(g, share, X(1)));
}

// Where the base has no logarithm, the exponent gets no gradient.
static void pow_rule(Grad *g) {
  BROADCAST_DX(0, MUL(DY(0), CONJ(MUL(X(1), OP("Pow", X(0), SUB(X(1), NUMBER(1)))))));
  if (!WANTS(1)) return;
  Sym *has_logarithm = OP(dtype_in(X(0)->dtype, COMPLEX_TYPES) ? "NotEqual" : "Greater", X(0), NUMBER(0));
  BROADCAST_DX(1, MUL(DY(0), CONJ(MUL(Y(0), OP("Log", WHERE(has_logarithm, X(0), NUMBER(1)))))));
}

static void choose_between(Grad *g, Sym *condition, int first) {
  Sym *zero = scalar(g, Y(0)->dtype, 0);
  BROADCAST_DX(first, WHERE(condition, DY(0), zero));
  BROADCAST_DX(first + 1, WHERE(condition, zero, DY(0)));
}

// A tie goes to the first.
static void maximum_rule(Grad *g) { choose_between(g, OP("GreaterEqual", X(0), X(1)), 0); }
static void minimum_rule(Grad *g) { choose_between(g, OP("LessEqual", X(0), X(1)), 0); }
static void select_rule(Grad *g) { choose_between(g, X(0), 1); }

static void select_rows_rule(Grad *g) {
  Sym *zeros = zeros_like(g, Y(0));
  if (WANTS(1)) DX(1) = OP("Select", X(0), DY(0), zeros);
  if (WANTS(2)) DX(2) = OP("Select", X(0), zeros, DY(0));
}

static void clip_rule(Grad *g) {
  Sym *is_low = OP("Less", X(0), X(1)), *is_high = OP("Greater", X(0), X(2));
  BROADCAST_DX(0, WHERE(OP("LogicalOr", is_low, is_high), NUMBER(0), DY(0)));
  BROADCAST_DX(1, masked(g, is_low, DY(0)));
  BROADCAST_DX(2, masked(g, is_high, DY(0)));
}

static void atan2_rule(Grad *g) {
  Sym *share = DIV(DY(0), ADD(SQUARE(X(0)), SQUARE(X(1))));
  BROADCAST_DX(0, MUL(share, X(1)));
  BROADCAST_DX(1, MUL(share, NEG(X(0))));
}

static void next_after_rule(Grad *g) {
  BROADCAST_DX(0, DY(0));
  if (WANTS(1)) DX(1) = zeros_like(g, X(1));
}

static void complex_rule(Grad *g) {
  for (int i = 0; i < 2; i++)
    BROADCAST_DX(i, OP_WITH(i ? "Imag" : "Real", WITH(TYPE_ATTR("Tout", X(0)->dtype)), DY(0)));
}

static void cross_rule(Grad *g) {
  if (WANTS(0)) DX(0) = OP("Cross", X(1), DY(0));
  if (WANTS(1)) DX(1) = OP("Cross", DY(0), X(0));
}

// The variant is the sign.
static void incomplete_gamma_rule(Grad *g) {
  Sym *a = X(0), *x = X(1), *dy = scaled_by(g, DY(0), VARIANT);
  BROADCAST_DX(0, MUL(dy, OP("IgammaGradA", a, x)));
  BROADCAST_DX(1, MUL(dy, OP("Exp", SUB(OP("Xlogy", SUB(a, NUMBER(1)), x), ADD(x, OP("Lgamma", a))))));
}

// These three have a gradient for their last input alone.
static void zeta_rule(Grad *g) {
  lacks_gradient(g, 0);
  BROADCAST_DX(1, MUL(DY(0), MUL(NEG(X(0)), OP("Zeta", ADD(X(0), NUMBER(1)), X(1)))));
}
static void polygamma_rule(Grad *g) {
  lacks_gradient(g, 0);
  BROADCAST_DX(1, MUL(DY(0), OP("Polygamma", ADD(X(0), NUMBER(1)), X(1))));
}

static void incomplete_beta_rule(Grad *g) {
  lacks_gradient(g, 0);
  lacks_gradient(g, 1);
  Sym *a = X(0), *b = X(1), *x = X(2);
  Sym *log_beta = SUB(ADD(OP("Lgamma", a), OP("Lgamma", b)), OP("Lgamma", ADD(a, b)));
  Sym *log_powers = ADD(OP("Xlogy", SUB(a, NUMBER(1)), x), OP("Xlog1py", SUB(b, NUMBER(1)), NEG(x)));
  BROADCAST_DX(2, MUL(DY(0), OP("Exp", SUB(log_powers, log_beta))));
}

RULE_FAMILY(binary_rules,  //
            {"AddN", add_n_rule}, {"Add", add_rule}, {"AddV2", add_rule}, {"Sub", sub_rule},
            {"Mul", mul_rule, KEEPS_INPUTS}, {"MulNoNan", mul_no_nan_rule, KEEPS_INPUTS},
            {"Div", div_rule, KEEPS_X(1) | KEEPS_Y(0)}, {"RealDiv", div_rule, KEEPS_X(1) | KEEPS_Y(0)},
            {"DivNoNan", div_rule, KEEPS_X(1) | KEEPS_Y(0)}, {"Xdivy", x_over_y_rule, KEEPS_INPUTS},
            {"Xlogy", x_log_y_rule, KEEPS_INPUTS}, {"Xlog1py", x_log_y_rule, KEEPS_INPUTS, 1},
            {"FloorMod", floor_mod_rule, KEEPS_INPUTS},
            {"SquaredDifference", squared_difference_rule, KEEPS_INPUTS},
            {"Pow", pow_rule, KEEPS_INPUTS | KEEPS_Y(0)}, {"Maximum", maximum_rule, KEEPS_INPUTS},
            {"Minimum", minimum_rule, KEEPS_INPUTS}, {"SelectV2", select_rule}, {"Select", select_rows_rule},
            {"ClipByValue", clip_rule, KEEPS_INPUTS}, {"Atan2", atan2_rule, KEEPS_INPUTS},
            {"NextAfter", next_after_rule}, {"Complex", complex_rule}, {"Cross", cross_rule, KEEPS_INPUTS},
            {"Igamma", incomplete_gamma_rule, KEEPS_INPUTS, 1},
            {"Igammac", incomplete_gamma_rule, KEEPS_INPUTS, -1}, {"Zeta", zeta_rule, KEEPS_INPUTS},
            {"Polygamma", polygamma_rule, KEEPS_INPUTS}, {"Betainc", incomplete_beta_rule, KEEPS_INPUTS});
