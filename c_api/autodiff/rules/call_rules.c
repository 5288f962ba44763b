// The rules of calls and branches. Each extends its node to return what the gradient needs. They work on
// graphs alone: a tape wraps such an op in a function, and splits that.
#include "autodiff/split.h"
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

// An If or a Case. Input 0 chooses. Its new outputs are those that each branch keeps, branch after branch.
typedef struct Choice {
  Grad *g;
  int count, arity;
  const FunctionRef **branches;
  Split *splits;
  int *first_kept;  // For each branch, its first new output. One more entry gives their total.
  DType *output_types, *gradient_types;
} Choice;

static int place_of(const Choice *choice, int branch, int output) {
  int own = choice->g->num_outputs;
  return output < own ? output : choice->first_kept[branch] + output - own;
}

static Status *write_forward_branch(const Choice *choice, int branch, const char **name) {
  SCOPED(graph_emitter_free) GraphEmitter draft = {0};
  TRY(draft_init(&draft, graph_emitter_of(choice->g)->derivation, NULL));
  Grad *g = &(Grad){&draft.emitter};
  const Split *split = &choice->splits[branch];
  const FunctionRef *ref = split->forward ? &(FunctionRef){split->forward} : choice->branches[branch];
  int total = choice->first_kept[choice->count];
  Sym **arguments = SYMS(choice->arity), **results = SYMS(total);
  TRY(TAKE(draft.emitter.error));
  for (int i = 0; i < choice->arity; i++)
    arguments[i] = draft_argument(&draft, choice->g->inputs[1 + i].dtype);
  Sym *outputs = emit_with(&draft.emitter, ref->name, &ref->attrs, arguments, choice->arity);
  for (int i = 0; i < MAX(split->num_outputs, split->num_results); i++)
    results[place_of(choice, branch, i)] = nth(outputs, i);
  for (int i = 0; i < total; i++)
    if (!results[i])
      results[i] = emit(
          g, "FakeParam",
          WITH(TYPE_ATTR("dtype", choice->output_types[i]), {"shape", ATTR_SHAPE, NOT_A_LIST, &SHAPE(0)}),
          NULL, 0);
  return draft_finish(&draft, "forward_branch", results, total, name);
}

// It takes the node's arguments, all its outputs, and the gradients that there are.
static Status *write_backward_branch(const Choice *choice, int branch, const char **name) {
  const Grad *outer = choice->g;
  SCOPED(graph_emitter_free) GraphEmitter draft = {0};
  TRY(draft_init(&draft, graph_emitter_of(outer)->derivation, NULL));
  Grad *g = &(Grad){&draft.emitter};
  const Split *split = &choice->splits[branch];
  int total = choice->first_kept[choice->count], count = 0;
  Sym **arguments = SYMS(choice->arity), **outputs = SYMS(total), **seeds = SYMS(outer->num_outputs);
  Sym **kept = SYMS(split->num_kept), **gradients = SYMS(choice->arity);
  TRY(TAKE(draft.emitter.error));
  for (int i = 0; i < choice->arity; i++) arguments[i] = draft_argument(&draft, outer->inputs[1 + i].dtype);
  for (int i = 0; i < total; i++) outputs[i] = draft_argument(&draft, choice->output_types[i]);
  for (int i = 0; i < outer->num_outputs; i++)
    if (outer->dys[i]) seeds[i] = draft_argument(&draft, outer->dys[i]->dtype);
  for (int i = 0; i < split->num_kept; i++) {
    int index = split->kept[i].index;
    kept[i] = split->kept[i].is_argument ? arguments[index] : outputs[place_of(choice, branch, index)];
  }
  emit_backward(&draft.emitter, split, kept, seeds, gradients);
  for (int i = 0; i < choice->arity; i++)
    if (choice->gradient_types[i])
      gradients[count++] =
          gradients[i] ? gradients[i] : filled_like(g, arguments[i], choice->gradient_types[i], 0);
  return draft_finish(&draft, "backward_branch", gradients, count, name);
}

static bool is_if(const Grad *g) { return attrs_find(g->attrs, "then_branch"); }

static Status *write_branches(const Choice *choice, Status *(*write)(const Choice *, int, const char **),
                              Attrs *attrs) {
  FunctionRef *refs = ARENA_NEW(&choice->g->emitter->arena, FunctionRef, choice->count);
  TRY_ALLOC(refs);
  for (int i = 0; i < choice->count; i++) TRY(write(choice, i, &refs[i].name));
  if (!is_if(choice->g)) return attrs_set(attrs, "branches", ATTR_FUNC, refs, choice->count);
  TRY(attrs_set(attrs, "then_branch", ATTR_FUNC, &refs[0], NOT_A_LIST));
  return attrs_set(attrs, "else_branch", ATTR_FUNC, &refs[1], NOT_A_LIST);
}

static Status *extend_choice(const Choice *choice) {
  Grad *g = choice->g;
  SCOPED(attrs_free) Attrs attrs = {0};
  if (choice->first_kept[choice->count] == g->num_outputs) return OK;
  TRY(attrs_put_all(&attrs, g->attrs));
  attrs_remove(&attrs, "output_shapes");
  TRY(write_branches(choice, write_forward_branch, &attrs));
  TRY(attrs_set(&attrs, "Tout", ATTR_TYPE, choice->output_types, choice->first_kept[choice->count]));
  extend_node(graph_emitter_of(g), g->node, g->op, &attrs, NULL, 0);
  return TAKE(g->emitter->error);
}

static Status *emit_backward_choice(const Choice *choice) {
  Grad *g = choice->g;
  SCOPED(vec_free) DTypes types = {0};
  for (int i = 0; i < choice->arity; i++)
    if (choice->gradient_types[i]) TRY_ALLOC(VEC_PUSH(&types, choice->gradient_types[i]));
  if (!types.count) return OK;
  TRY(extend_choice(choice));
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(write_branches(choice, write_backward_branch, &attrs));
  TRY(attrs_set(&attrs, "Tout", ATTR_TYPE, types.items, (int64_t)types.count));
  Sym *outputs = all_outputs(g), **inputs = SYMS(g->num_inputs + g->node->num_outputs + g->num_outputs);
  TRY(TAKE(g->emitter->error));
  int count = 0;
  for (int i = 0; i < g->num_inputs; i++) inputs[count++] = X(i);
  for (int i = 0; i < g->node->num_outputs; i++) inputs[count++] = &outputs[i];
  for (int i = 0; i < g->num_outputs; i++)
    if (HAS_DY(i)) inputs[count++] = DY(i);
  Sym *gradients = emit_with(g->emitter, is_if(g) ? "StatelessIf" : "StatelessCase", &attrs, inputs, count);
  for (int i = 0, place = 0; i < choice->arity; i++)
    if (choice->gradient_types[i]) DX(1 + i) = nth(gradients, place++);
  return OK;
}

static void choice_rule(Grad *g) {
  const Attr *listed = attr_list(g->attrs, "branches", ATTR_FUNC);
  Choice choice = {g, is_if(g) ? 2 : listed->count, g->num_inputs - 1};
  choice.branches = rule_memory(g, choice.count, sizeof(FunctionRef *));
  choice.splits = rule_memory(g, choice.count, sizeof(Split));
  choice.first_kept = rule_memory(g, choice.count + 1, sizeof(int));
  if (!(choice.gradient_types = rule_memory(g, choice.arity, sizeof(DType)))) return;
  choice.first_kept[0] = g->num_outputs;
  for (int b = 0; b < choice.count; b++) {
    const Split *split = &choice.splits[b];
    choice.branches[b] =
        is_if(g) ? attr_function(g->attrs, b ? "else_branch" : "then_branch") : &listed->functions[b];
    if (!split_callee(g, choice.branches[b], 1, &choice.splits[b])) return;
    choice.first_kept[b + 1] = choice.first_kept[b] + MAX(split->num_outputs - split->num_results, 0);
    for (int i = 0; i < choice.arity; i++)
      if (split->gradient_types[i]) choice.gradient_types[i] = split->gradient_types[i];
  }
  if (!(choice.output_types = rule_memory(g, choice.first_kept[choice.count], sizeof(DType)))) return;
  for (int i = 0; i < g->num_outputs; i++) choice.output_types[i] = Y(i)->dtype;
  for (int b = 0; b < choice.count; b++)
    for (int i = g->num_outputs; i < choice.splits[b].num_outputs; i++)
      choice.output_types[place_of(&choice, b, i)] = choice.splits[b].output_types[i];
  emitter_note(g->emitter, emit_backward_choice(&choice));
}

RULE_FAMILY(call_rules,  //
            {"PartitionedCall", call_rule}, {"StatefulPartitionedCall", call_rule}, {"If", choice_rule},
            {"StatelessIf", choice_rule}, {"Case", choice_rule}, {"StatelessCase", choice_rule});
