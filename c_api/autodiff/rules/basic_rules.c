// The rules of identities.
#include "autodiff/formulas.h"

static void prevent_rule(Grad *g) {
  rule_fail(g, NOT_FOUND, "Gradient explicitly disabled. Reason: %.*s",
            STR_ARGS(attr_str(g->attrs, "message")));
}

static void check_numerics_rule(Grad *g) {
  const char *message = "Not a number (NaN) or infinity (Inf) values detected in gradient";
  DX(0) = OP_WITH(g->op, WITH(TEXT_ATTR("message", message)), DY(0));
}

RULE_FAMILY(basic_rules,  //
            {"Identity", pass_through}, {"IdentityN", pass_through}, {"RefIdentity", pass_through},
            {"ReadVariableOp", pass_through}, {"PlaceholderWithDefault", pass_through},
            {"EnsureShape", pass_through}, {"Snapshot", pass_through}, {"DeepCopy", pass_through},
            {"GuaranteeConst", pass_through}, {"Print", pass_through}, {"PreventGradient", prevent_rule},
            {"CheckNumerics", check_numerics_rule}, {"CheckNumericsV2", check_numerics_rule});
