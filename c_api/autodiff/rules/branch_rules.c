// The rules of branches in the older style, where what is not taken is dead. Their loops are rewritten as
// While nodes before any rule runs.
#include "autodiff/formulas.h"

// Each gradient is gated again, since one that is a constant would be alive in either branch.
static void switch_rule(Grad *g) {
  Sym *gated[2];
  DType dtype = g->dys[HAS_DY(1)]->dtype;
  for (int i = 0; i < 2; i++)
    gated[i] = nth(OP("Switch", HAS_DY(i) ? DY(i) : filled_like(g, X(0), dtype, 0), X(1)), i);
  DX(0) = OP("Merge", gated[0], gated[1]);
}

static void merge_rule(Grad *g) {
  for (int i = 0; i < g->num_inputs; i++)
    if (WANTS(i)) DX(i) = nth(OP("Switch", DY(0), OP("Equal", Y(1), INT(i))), 1);
}

RULE_FAMILY(branch_rules, {"Switch", switch_rule}, {"RefSwitch", switch_rule}, {"Merge", merge_rule},
            {"RefMerge", merge_rule});
