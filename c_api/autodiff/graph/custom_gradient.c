// Custom gradients in a graph: those that gradients.h describes, and those that TensorFlow saved.
#include "autodiff/graph/custom_gradient.h"

#include "autodiff/formulas.h"
#include "graph/build.h"

#define FUNCTION_ATTR "_custom_gradient"
#define SIZES_ATTR "_custom_gradient_sizes"
#define COMPONENTS_ATTR "_custom_gradient_components"

enum { DENSE = 1, MAX_COMPONENTS = 3 };

static int count_components(const Attr *components, int source) {
  return components->count ? (int)components->ints[source] : DENSE;
}

static bool components_fit(const Attr *components, int64_t num_sources) {
  for (int i = 0; i < components->count; i++)
    if (components->ints[i] < DENSE || components->ints[i] > MAX_COMPONENTS) return false;
  return !components->count || components->count == num_sources;
}

static void custom_rule(Grad *g) {
  const FunctionRef *backward = attr_function(g->attrs, FUNCTION_ATTR);
  const Attr *sizes = attr_list(g->attrs, SIZES_ATTR, ATTR_INT);
  const Attr *components = attr_list(g->attrs, COMPONENTS_ATTR, ATTR_INT);
  int64_t num_results = sizes->count == 2 ? sizes->ints[0] : -1;
  int64_t num_sources = num_results < 0 ? -1 : sizes->ints[1];
  if (!backward || num_sources < 0 || num_results > g->num_inputs ||
      num_sources > g->num_inputs - num_results || g->num_inputs != g->num_outputs ||
      !components_fit(components, num_sources))
    return rule_fail(g, INVALID_ARGUMENT, "The attrs of its custom gradient do not fit its inputs");
  Sym **arguments = SYMS(g->num_inputs);
  if (!arguments) return;
  int count = 0;
  for (int i = 0; i < num_results; i++) arguments[count++] = DY(i);
  for (int64_t i = num_results + num_sources; i < g->num_inputs; i++) arguments[count++] = X(i);
  Sym *gradients = emit_with(g->emitter, backward->name, &backward->attrs, arguments, count);

  int expected = 0;
  for (int i = 0; i < num_sources; i++) expected += count_components(components, i);
  if (num_sources && !g->emitter->error && gradients->port.node->num_outputs != expected)
    return rule_fail(g, INVALID_ARGUMENT, "The custom gradient '%s' must have %d results", backward->name,
                     expected);
  for (int i = 0, first = 0; i < num_sources; i++) {
    int64_t source = num_results + i;
    Sym *values = nth(gradients, first);
    if (count_components(components, i) == DENSE)
      DX(source) = values;
    else if (WANTS(source))
      DX(source) = add_rows(g, values, nth(gradients, first + 1), dim_of(g, X(source), 0));
    first += count_components(components, i);
  }
}

// Differentiating the ops as they are would give another answer than the model's author asked for.
static void unavailable_rule(Grad *g) {
  rule_fail(
      g, NOT_FOUND,
      "The node has the custom gradient '%.*s', which the model does not hold in a form that can be used. "
      "Export it with tf.saved_model.SaveOptions(experimental_custom_gradients=True)",
      STR_ARGS(attr_str(g->attrs, GRADIENT_TYPE_ATTR)));
}

const GradientRule *custom_rule_of(const Node *node) {
  static const GradientRule custom = {"IdentityN", custom_rule};
  static const GradientRule unavailable = {"IdentityN", unavailable_rule};
  if (attrs_find(&node->attrs, FUNCTION_ATTR)) return &custom;
  Str type = attr_str(&node->attrs, GRADIENT_TYPE_ATTR);
  // TensorFlow also marks each call, with a name that stands for the gradient of its function.
  bool is_call = node->function || str_ends_with(str_of(node->op), "PartitionedCall");
  if (!type.size || is_call || str_is(type, node->op)) return NULL;
  bool is_straight_through = str_is(type, "Identity") && node->num_inputs == 1 && node->num_outputs == 1;
  return is_straight_through ? rule_find("Identity") : &unavailable;
}

// All the node's inputs count as results. Those that have a gradient are added again as sources, and then the
// captures.
static Status *attach(Node *node, const FunctionRef *gradient) {
  const Attr *given = attr_list(&gradient->attrs, "components", ATTR_INT);
  const Attr *captures = attr_list(&gradient->attrs, "captures", ATTR_STRING);
  REQUIRE(given->count == node->num_inputs, "It gives %d gradients for %d inputs", given->count,
          node->num_inputs);
  SCOPED(vec_free) Ports added = {0};
  SCOPED(vec_free) VEC(int64_t) components = {0};
  for (int i = 0; i < given->count; i++)
    if (given->ints[i]) TRY_ALLOC(VEC_PUSH(&added, node->inputs[i]) && VEC_PUSH(&components, given->ints[i]));
  for (int i = 0; i < captures->count; i++) {
    Port port;
    TRY(graph_find_port(node->graph, captures->strings[i], &port));
    TRY_ALLOC(VEC_PUSH(&added, port));
  }
  SCOPED(vec_free) DTypes types = {0};
  for (int i = 0; i < node->num_inputs; i++) TRY_ALLOC(VEC_PUSH(&types, node->input_types[i]));
  VEC_EACH (port, &added) TRY_ALLOC(VEC_PUSH(&types, dtype_base(port_type(*port))));

  SCOPED(attrs_free) Attrs attrs = {0};
  int64_t sizes[] = {node->num_inputs, (int64_t)components.count};
  TRY(attrs_set(&attrs, "T", ATTR_TYPE, types.items, (int64_t)types.count));
  TRY(attrs_set(&attrs, FUNCTION_ATTR, ATTR_FUNC, &(FunctionRef){gradient->name}, NOT_A_LIST));
  TRY(attrs_set(&attrs, SIZES_ATTR, ATTR_INT, sizes, COUNT_OF(sizes)));
  TRY(attrs_set(&attrs, COMPONENTS_ATTR, ATTR_INT, components.items, (int64_t)components.count));
  Node before;
  TRY(node_extend(node, (Callee){node->def}, &attrs, added.items, (int)added.count, &before));
  attrs_free(&before.attrs);
  return OK;
}

Status *attach_saved_gradients(const Function *function, FunctionBody *body) {
  SCOPED(attr_release_scoped) const Attr *saved = NULL;
  TRY(function_attr(function, SAVED_GRADIENTS_ATTR, &saved));
  if (!saved || saved->kind != ATTR_FUNC) return OK;
  SCOPED(map_free) Map by_type = {0};
  for (int i = 0; i < saved->count; i++)
    TRY_ALLOC(map_put(&by_type, attr_str(&saved->functions[i].attrs, "type"), (void *)&saved->functions[i]));
  VEC_EACH (item, &body->graph->nodes) {
    Node *node = *item;
    const FunctionRef *gradient = map_get(&by_type, attr_str(&node->attrs, GRADIENT_TYPE_ATTR));
    if (gradient && node_is(node, "IdentityN"))
      TRY(status_suffix(attach(node, gradient), " (in the custom gradient of '%s')", node->name));
  }
  return status_suffix(graph_sort_from(body->graph, body->arguments.count),
                       " (a custom gradient in '%s' closes over its own result)", function_name(function));
}
