// A custom gradient in a graph, as gradients.h describes it.
#include "autodiff/graph_gradients.h"

static void custom_rule(Grad *g) {
  const FunctionRef *backward = attr_function(g->attrs, CUSTOM_GRADIENT_ATTR);
  const Attr *sizes = attr_list(g->attrs, "_custom_gradient_sizes", ATTR_INT);
  int64_t num_results = sizes && sizes->count == 2 ? sizes->ints[0] : -1;
  int64_t num_sources = num_results < 0 ? -1 : sizes->ints[1];
  if (!backward || num_sources < 0 || num_results > g->num_inputs ||
      num_sources > g->num_inputs - num_results || g->num_inputs != g->num_outputs)
    return rule_fail(g, INVALID_ARGUMENT, "The attrs of its custom gradient do not fit its inputs");
  Sym **arguments = SYMS(g->num_inputs);
  if (!arguments) return;
  int count = 0;
  for (int i = 0; i < g->num_inputs; i++)
    if (i < num_results || i >= num_results + num_sources)
      arguments[count++] = i < num_results ? DY(i) : X(i);
  Sym *gradients = emit_with(g->emitter, backward->name, &backward->attrs, arguments, count);
  if (num_sources && !g->emitter->error && gradients->port.node->num_outputs != num_sources)
    return rule_fail(g, INVALID_ARGUMENT, "The custom gradient '%s' must have %ld results", backward->name,
                     num_sources);
  for (int i = 0; i < num_sources; i++) DX(num_results + i) = nth(gradients, i);
}

const GradientRule custom_gradient_rule = {"IdentityN", custom_rule};
