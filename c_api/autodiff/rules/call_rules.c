// The rules of calls and branches. Each extends its node to return what the gradient needs. They work on
// graphs alone: a tape wraps such an op in a function, and splits that.
#include "autodiff/graph/split.h"
#include "graph/build.h"

static DType *seed_types(Grad *g) {
  DType *types = rule_memory(g, g->num_outputs, sizeof(DType));
  for (int i = 0; types && i < g->num_outputs; i++) types[i] = HAS_DY(i) ? DY(i)->dtype : DT_INVALID;
  return types;
}

static bool split_callee(Grad *g, const FunctionRef *ref, int first, Split *split) {
  const DType *types = seed_types(g);
  if (!ref) rule_fail(g, INVALID_ARGUMENT, "The node names no function");
  return !g->emitter->error &&
         emitter_note(g->emitter, function_split(graph_emitter_of(g)->derivation, ref, g->wants + first,
                                                 g->num_inputs - first, types, g->num_outputs,
                                                 &g->emitter->arena, split));
}

static Sym *all_outputs(Grad *g) {
  Sym *outputs = rule_memory(g, g->node->num_outputs, sizeof(Sym));
  for (int i = 0; outputs && i < g->node->num_outputs; i++)
    outputs[i] = *port_sym(graph_emitter_of(g), (Port){g->node, i});
  return outputs;
}

// It takes the inputs and then the outputs' gradients, and gives a gradient for each input.
static void call_given_gradient(Grad *g, const char *gradient, const Attrs *attrs) {
  Sym **inputs = SYMS(g->num_inputs + g->num_outputs);
  if (!inputs) return;
  for (int i = 0; i < g->num_inputs; i++) inputs[i] = X(i);
  for (int i = 0; i < g->num_outputs; i++) inputs[g->num_inputs + i] = DY(i);
  Sym *outputs = emit_with(g->emitter, gradient, attrs, inputs, g->num_inputs + g->num_outputs);
  if (!g->emitter->error && outputs->port.node->num_outputs != g->num_inputs)
    rule_fail(g, INVALID_ARGUMENT, "The gradient function '%s' must have %d results", gradient,
              g->num_inputs);
  for (int i = 0; i < g->num_inputs; i++) DX(i) = nth(outputs, i);
}

static Status *retarget_call(const Node *node, const Split *split, Attrs *attrs) {
  if (node->function) return OK;
  TRY(attrs_put_all(attrs, &node->attrs));
  TRY(attrs_set(attrs, "f", ATTR_FUNC, &(FunctionRef){split->forward}, NOT_A_LIST));
  return attrs_set(attrs, "Tout", ATTR_TYPE, split->output_types, split->num_outputs);
}

static void call_rule(Grad *g) {
  Node *node = g->node;
  const FunctionRef *ref =
      node->function ? &(FunctionRef){node->op, node->attrs} : attr_function(g->attrs, "f");
  const char *given =
      ref ? library_gradient(graph_emitter_of(g)->derivation->library, str_of(ref->name)) : NULL;
  Split split;
  if (given) call_given_gradient(g, given, &ref->attrs);
  if (given || !split_callee(g, ref, 0, &split)) return;
  SCOPED(attrs_free) Attrs attrs = {0};
  if (split.num_outputs > g->num_outputs && emitter_note(g->emitter, retarget_call(node, &split, &attrs)))
    extend_node(graph_emitter_of(g), node, node->function ? split.forward : node->op, &attrs, NULL, 0);
  emit_backward_of(g, &split, all_outputs(g));
}

// An If or a Case. Input 0 chooses. Its new outputs are those that each branch saves, branch after branch.
typedef struct Conditional {
  Grad *g;
  int count, arity;
  const FunctionRef **branches;
  Split *splits;
  int *first_saved;  // For each branch, its first new output. One more entry gives their total.
  DType *output_types, *gradient_types;
} Conditional;

static int place_of(const Conditional *conditional, int branch, int output) {
  int own = conditional->g->num_outputs;
  return output < own ? output : conditional->first_saved[branch] + output - own;
}

static Status *write_forward_branch(const Conditional *conditional, int branch, const char **name) {
  SCOPED(graph_emitter_free) GraphEmitter draft = {0};
  TRY(draft_init(&draft, graph_emitter_of(conditional->g)->derivation, NULL));
  Grad *g = &(Grad){&draft.emitter};
  const Split *split = &conditional->splits[branch];
  const FunctionRef *ref = split->forward ? &(FunctionRef){split->forward} : conditional->branches[branch];
  int total = conditional->first_saved[conditional->count];
  Sym **arguments = SYMS(conditional->arity), **results = SYMS(total);
  TRY(TAKE(draft.emitter.error));
  for (int i = 0; i < conditional->arity; i++)
    arguments[i] = draft_argument(&draft, conditional->g->inputs[1 + i].dtype);
  Sym *outputs = emit_with(&draft.emitter, ref->name, &ref->attrs, arguments, conditional->arity);
  for (int i = 0; i < MAX(split->num_outputs, split->num_results); i++)
    results[place_of(conditional, branch, i)] = nth(outputs, i);
  for (int i = 0; i < total; i++)
    if (!results[i])
      results[i] = emit(g, "FakeParam",
                        WITH(TYPE_ATTR("dtype", conditional->output_types[i]),
                             {"shape", ATTR_SHAPE, NOT_A_LIST, &SHAPE(0)}),
                        NULL, 0);
  return draft_finish(&draft, "forward_branch", results, total, name);
}

// It takes the node's arguments, all its outputs, and the gradients that there are.
static Status *write_backward_branch(const Conditional *conditional, int branch, const char **name) {
  const Grad *outer = conditional->g;
  SCOPED(graph_emitter_free) GraphEmitter draft = {0};
  TRY(draft_init(&draft, graph_emitter_of(outer)->derivation, NULL));
  Grad *g = &(Grad){&draft.emitter};
  const Split *split = &conditional->splits[branch];
  int total = conditional->first_saved[conditional->count], count = 0;
  Sym **arguments = SYMS(conditional->arity), **outputs = SYMS(total), **seeds = SYMS(outer->num_outputs);
  Sym **saved = SYMS(split->num_saved), **gradients = SYMS(conditional->arity);
  TRY(TAKE(draft.emitter.error));
  for (int i = 0; i < conditional->arity; i++)
    arguments[i] = draft_argument(&draft, outer->inputs[1 + i].dtype);
  for (int i = 0; i < total; i++) outputs[i] = draft_argument(&draft, conditional->output_types[i]);
  for (int i = 0; i < outer->num_outputs; i++)
    if (outer->dys[i]) seeds[i] = draft_argument(&draft, outer->dys[i]->dtype);
  for (int i = 0; i < split->num_saved; i++) {
    int index = split->saved[i].index;
    saved[i] = split->saved[i].is_argument ? arguments[index] : outputs[place_of(conditional, branch, index)];
  }
  emit_backward(&draft.emitter, split, saved, seeds, gradients);
  for (int i = 0; i < conditional->arity; i++)
    if (conditional->gradient_types[i])
      gradients[count++] =
          gradients[i] ? gradients[i] : filled_like(g, arguments[i], conditional->gradient_types[i], 0);
  return draft_finish(&draft, "backward_branch", gradients, count, name);
}

static bool is_if(const Grad *g) { return attrs_find(g->attrs, "then_branch"); }

static Status *write_branches(const Conditional *conditional,
                              Status *(*write)(const Conditional *, int, const char **), Attrs *attrs) {
  FunctionRef *refs = ARENA_NEW(&conditional->g->emitter->arena, FunctionRef, conditional->count);
  TRY_ALLOC(refs);
  for (int i = 0; i < conditional->count; i++) TRY(write(conditional, i, &refs[i].name));
  if (!is_if(conditional->g)) return attrs_set(attrs, "branches", ATTR_FUNC, refs, conditional->count);
  TRY(attrs_set(attrs, "then_branch", ATTR_FUNC, &refs[0], NOT_A_LIST));
  return attrs_set(attrs, "else_branch", ATTR_FUNC, &refs[1], NOT_A_LIST);
}

static Status *extend_conditional(const Conditional *conditional) {
  Grad *g = conditional->g;
  SCOPED(attrs_free) Attrs attrs = {0};
  if (conditional->first_saved[conditional->count] == g->num_outputs) return OK;
  TRY(attrs_put_all(&attrs, g->attrs));
  attrs_remove(&attrs, "output_shapes");
  TRY(write_branches(conditional, write_forward_branch, &attrs));
  TRY(attrs_set(&attrs, "Tout", ATTR_TYPE, conditional->output_types,
                conditional->first_saved[conditional->count]));
  extend_node(graph_emitter_of(g), g->node, g->op, &attrs, NULL, 0);
  return TAKE(g->emitter->error);
}

static Status *emit_backward_conditional(const Conditional *conditional) {
  Grad *g = conditional->g;
  SCOPED(vec_free) DTypes types = {0};
  for (int i = 0; i < conditional->arity; i++)
    if (conditional->gradient_types[i]) TRY_ALLOC(VEC_PUSH(&types, conditional->gradient_types[i]));
  if (!types.count) return OK;
  TRY(extend_conditional(conditional));
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(write_branches(conditional, write_backward_branch, &attrs));
  TRY(attrs_set(&attrs, "Tout", ATTR_TYPE, types.items, (int64_t)types.count));
  Sym *outputs = all_outputs(g), **inputs = SYMS(g->num_inputs + g->node->num_outputs + g->num_outputs);
  TRY(TAKE(g->emitter->error));
  int count = 0;
  for (int i = 0; i < g->num_inputs; i++) inputs[count++] = X(i);
  for (int i = 0; i < g->node->num_outputs; i++) inputs[count++] = &outputs[i];
  for (int i = 0; i < g->num_outputs; i++)
    if (HAS_DY(i)) inputs[count++] = DY(i);
  Sym *gradients = emit_with(g->emitter, is_if(g) ? "StatelessIf" : "StatelessCase", &attrs, inputs, count);
  for (int i = 0, place = 0; i < conditional->arity; i++)
    if (conditional->gradient_types[i]) DX(1 + i) = nth(gradients, place++);
  return OK;
}

static void conditional_rule(Grad *g) {
  const Attr *listed = attr_list(g->attrs, "branches", ATTR_FUNC);
  Conditional conditional = {.g = g, .count = is_if(g) ? 2 : listed->count, .arity = g->num_inputs - 1};
  conditional.branches = rule_memory(g, conditional.count, sizeof(FunctionRef *));
  conditional.splits = rule_memory(g, conditional.count, sizeof(Split));
  conditional.first_saved = rule_memory(g, conditional.count + 1, sizeof(int));
  conditional.gradient_types = rule_memory(g, conditional.arity, sizeof(DType));
  if (!conditional.gradient_types) return;
  conditional.first_saved[0] = g->num_outputs;
  for (int b = 0; b < conditional.count; b++) {
    const Split *split = &conditional.splits[b];
    conditional.branches[b] =
        is_if(g) ? attr_function(g->attrs, b ? "else_branch" : "then_branch") : &listed->functions[b];
    if (!split_callee(g, conditional.branches[b], 1, &conditional.splits[b])) return;
    conditional.first_saved[b + 1] =
        conditional.first_saved[b] + MAX(split->num_outputs - split->num_results, 0);
    for (int i = 0; i < conditional.arity; i++)
      if (split->gradient_types[i]) conditional.gradient_types[i] = split->gradient_types[i];
  }
  conditional.output_types = rule_memory(g, conditional.first_saved[conditional.count], sizeof(DType));
  if (!conditional.output_types) return;
  for (int i = 0; i < g->num_outputs; i++) conditional.output_types[i] = Y(i)->dtype;
  for (int b = 0; b < conditional.count; b++)
    for (int i = g->num_outputs; i < conditional.splits[b].num_outputs; i++)
      conditional.output_types[place_of(&conditional, b, i)] = conditional.splits[b].output_types[i];
  emitter_note(g->emitter, emit_backward_conditional(&conditional));
}

RULE_FAMILY(call_rules,  //
            {"PartitionedCall", call_rule}, {"StatefulPartitionedCall", call_rule}, {"If", conditional_rule},
            {"StatelessIf", conditional_rule}, {"Case", conditional_rule},
            {"StatelessCase", conditional_rule});
