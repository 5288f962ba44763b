// The rules of identities.
#include "autodiff/formulas.h"

static void prevent_rule(Grad *g) {
  rule_fail(g, NOT_FOUND, "Gradient explicitly disabled. Reason: %.*s",
            STR_ARGS(attr_str(g->attrs, "message")));
}

// jax2tf saves a gradient as a custom one around the node, and that is used before this is reached.
static void call_module_rule(Grad *g) {
  rule_fail(g, NOT_FOUND,
            "The model holds no gradient for its JAX program (XlaCallModule). Export it with "
            "jax2tf's with_gradient=True and SaveOptions(experimental_custom_gradients=True)");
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
            {"XlaSharding", pass_through}, {"XlaCallModule", call_module_rule},
            {"CheckNumerics", check_numerics_rule}, {"CheckNumericsV2", check_numerics_rule});
