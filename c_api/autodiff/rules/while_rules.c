// The rule of While. The loop is extended to count its iterations, and to push what the gradient needs of
// each onto lists. A second loop pops them, and runs the body's backward half.
#include "autodiff/graph/split.h"

typedef struct Loop {
  Grad *g;
  int arity;
  const FunctionRef *condition, *body;
  bool *is_invariant;  // These are by loop variable.
  bool *wants;
  DType *seed_types;  // Set for those whose gradients go from one iteration to the one before.
  Split split;
} Loop;

// What the forward half saves of an invariant needs no list.
static bool needs_list(const Loop *loop, const SavedTensor *saved) {
  return !saved->is_argument || !loop->is_invariant[saved->index];
}
static bool is_summed(const Loop *loop, int index) {
  return loop->is_invariant[index] && loop->split.gradient_types[index];
}

// Fills a matrix whose entry [i][j] tells whether result j of the body depends on argument i.
static Status *find_influences(const Loop *loop, const FunctionBody *body, bool *influences) {
  Dependence dependence;
  SCOPED(arena_free) Arena arena = {0};
  const Derivation *derivation = graph_emitter_of(loop->g)->derivation;
  TRY(dependence_new(body->graph, &arena, &dependence));
  for (int i = 0; i < loop->arity; i++) {
    if (!carries_gradients(derivation, loop->g->inputs[i].dtype)) continue;
    memset(dependence.depends, 0, dependence.num_ports);
    dependence.depends[port_number(&dependence, (Port){body->arguments.items[i]})] = true;
    dependence_spread(&dependence, derivation, &body->graph->nodes);
    for (int j = 0; j < loop->arity; j++)
      influences[i * loop->arity + j] = dependence.depends[port_number(&dependence, body->results.items[j])];
  }
  return OK;
}

// Extends the set to all that it leads to, over any number of iterations.
static void close_over(const Loop *loop, const bool *influences, bool backwards, bool *set) {
  for (bool again = true; again;) {
    again = false;
    for (int i = 0; i < loop->arity; i++) {
      for (int j = 0; set[i] && j < loop->arity; j++) {
        if (set[j] || !influences[backwards ? j * loop->arity + i : i * loop->arity + j]) continue;
        set[j] = true;
        again = true;
      }
    }
  }
}

static Status *analyze_body(Loop *loop) {
  Grad *g = loop->g;
  FunctionLibrary *library = graph_emitter_of(g)->derivation->library;
  SCOPED(function_release_scoped) Function *function = library_find(library, str_of(loop->body->name));
  REQUIRE_OR(NOT_FOUND, function, "Function '%s' is not defined", loop->body->name);
  const FunctionBody *body;
  TRY(function_instantiate(function, library, &loop->body->attrs, &body));
  REQUIRE(body->arguments.count == (size_t)loop->arity && body->results.count == (size_t)loop->arity,
          "The body '%s' does not take and give the loop's variables", loop->body->name);
  bool *influences = rule_memory(g, (int64_t)loop->arity * loop->arity, 1),
       *matters = rule_memory(g, loop->arity, 1);
  TRY(TAKE(g->emitter->error));
  for (int i = 0; i < loop->arity; i++) {
    loop->is_invariant[i] = body_passes_through(body, i);
    loop->wants[i] = WANTS(i);
    matters[i] = HAS_DY(i);
  }
  TRY(find_influences(loop, body, influences));
  close_over(loop, influences, false, loop->wants);
  close_over(loop, influences, true, matters);
  for (int i = 0; i < loop->arity; i++) {
    loop->wants[i] &= matters[i];
    if (!loop->wants[i] || loop->is_invariant[i]) continue;
    REQUIRE_OR(UNIMPLEMENTED, X(i)->dtype != DT_RESOURCE, "Loop variable %d is a resource that changes", i);
    loop->seed_types[i] = X(i)->dtype;
  }
  return OK;
}

static Status *open_draft(const Loop *loop, const Sym *const *like, int count, GraphEmitter *draft,
                          Sym ***arguments) {
  TRY(draft_init(draft, graph_emitter_of(loop->g)->derivation, NULL));
  TRY_ALLOC(*arguments = ARENA_NEW(&draft->emitter.arena, Sym *, count));
  for (int i = 0; i < count; i++) (*arguments)[i] = draft_argument(draft, like[i]->dtype);
  return TAKE(draft->emitter.error);
}

// Each of the four writers is given its loop's variables, and replaces the first of them by its results.
typedef int (*Writer)(const Loop *loop, Grad *g, Sym **variables);

// The forward loop's variables: its own, the count, and the lists.
static int write_forward_condition(const Loop *loop, Grad *g, Sym **variables) {
  variables[0] =
      emit_with(g->emitter, loop->condition->name, &loop->condition->attrs, variables, loop->arity);
  return 1;
}

static int write_forward_body(const Loop *loop, Grad *g, Sym **variables) {
  const FunctionRef *ref = loop->split.forward ? &(FunctionRef){loop->split.forward} : loop->body;
  Sym *outputs = emit_with(g->emitter, ref->name, &ref->attrs, variables, loop->arity),
      **next = variables + loop->arity;
  *next = OP("AddV2", *next, INT(1));
  next++;
  for (const SavedTensor *saved = loop->split.saved; saved < loop->split.saved + loop->split.num_saved;
       saved++) {
    if (!needs_list(loop, saved)) continue;
    *next = OP("TensorListPushBack", *next,
               saved->is_argument ? variables[saved->index] : nth(outputs, saved->index));
    next++;
  }
  for (int i = 0; i < loop->arity; i++)
    if (!loop->is_invariant[i]) variables[i] = nth(outputs, i);
  return (int)(next - variables);
}

// The backward loop's variables: the count, a list or an invariant for each that is saved, and then a
// gradient for each loop variable that is seeded or summed.
static int write_backward_condition(const Loop *loop, Grad *g, Sym **variables) {
  variables[0] = OP("Greater", variables[0], INT(0));
  return 1;
}

static int write_backward_body(const Loop *loop, Grad *g, Sym **variables) {
  const Split *split = &loop->split;
  Sym **saved = SYMS(split->num_saved), **seeds = SYMS(loop->arity), **gradients = SYMS(loop->arity),
      **next = variables + 1;
  if (!gradients) return 0;
  variables[0] = OP("Sub", variables[0], INT(1));
  for (int i = 0; i < split->num_saved; i++, next++) {
    saved[i] = *next;
    if (!needs_list(loop, &split->saved[i])) continue;
    *next =
        OP_WITH("TensorListPopBack", WITH(TYPE_ATTR("element_dtype", split->saved[i].dtype)), *next, INT(-1));
    saved[i] = nth(*next, 1);
  }
  for (int i = 0, place = 0; i < loop->arity; i++)
    if (loop->seed_types[i] || is_summed(loop, i)) seeds[i] = next[place++];
  emit_backward(g->emitter, split, saved, seeds, gradients);
  for (int i = 0; i < loop->arity; i++) {
    if (is_summed(loop, i))
      *next++ = sum_of(g, (Sym *[]){seeds[i], gradients[i]}, 2);
    else if (loop->seed_types[i])
      *next++ = gradients[i] ? gradients[i] : zeros_like(g, seeds[i]);
  }
  return (int)(next - variables);
}

static Status *set_function(const Loop *loop, Sym *const *variables, int count, Writer write,
                            const char *name, Attrs *attrs) {
  SCOPED(graph_emitter_free) GraphEmitter draft = {0};
  Sym **arguments;
  FunctionRef ref = {0};
  TRY(open_draft(loop, (const Sym *const *)variables, count, &draft, &arguments));
  int num_results = write(loop, &(Grad){&draft.emitter}, arguments);
  TRY(draft_finish(&draft, name, arguments, num_results, &ref.name));
  return attrs_set(attrs, name, ATTR_FUNC, &ref, NOT_A_LIST);
}

static Status *extend_loop(Loop *loop) {
  Grad *g = loop->g;
  Sym **variables = SYMS(loop->arity + 1 + loop->split.num_saved);
  DType *types = rule_memory(g, loop->arity + 1 + loop->split.num_saved, sizeof(DType));
  TRY(TAKE(g->emitter->error));
  int count = 0;
  for (int i = 0; i < loop->arity; i++) variables[count++] = X(i);
  variables[count++] = INT(0);
  for (const SavedTensor *saved = loop->split.saved; saved < loop->split.saved + loop->split.num_saved;
       saved++)
    if (needs_list(loop, saved))
      variables[count++] =
          OP_WITH("EmptyTensorList", WITH(TYPE_ATTR("element_dtype", saved->dtype)), INT(-1), INT(-1));
  TRY(TAKE(g->emitter->error));
  for (int i = 0; i < count; i++) types[i] = variables[i]->dtype;

  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_put_all(&attrs, g->attrs));
  TRY(attrs_set(&attrs, "T", ATTR_TYPE, types, count));
  TRY(set_function(loop, variables, count, write_forward_condition, "cond", &attrs));
  TRY(set_function(loop, variables, count, write_forward_body, "body", &attrs));
  const Attr *shapes = attr_list(g->attrs, "output_shapes", ATTR_SHAPE);
  Shape *longer = rule_memory(g, count, sizeof(Shape));
  for (int i = 0; longer && i < count; i++) longer[i] = i < shapes->count ? shapes->shapes[i] : UNKNOWN_SHAPE;
  if (longer) TRY(attrs_set(&attrs, "output_shapes", ATTR_SHAPE, longer, count));
  extend_node(graph_emitter_of(g), g->node, g->op, &attrs, variables + loop->arity, count - loop->arity);
  return TAKE(g->emitter->error);
}

static Status *emit_backward_loop(const Loop *loop) {
  Grad *g = loop->g;
  const Split *split = &loop->split;
  Sym **variables = SYMS(1 + split->num_saved + loop->arity);
  Shape *shapes = rule_memory(g, 1 + split->num_saved + loop->arity, sizeof(Shape));
  TRY(TAKE(g->emitter->error));
  int count = 0, output = loop->arity;
  variables[count++] = port_sym(graph_emitter_of(g), (Port){g->node, output++});
  for (const SavedTensor *saved = split->saved; saved < split->saved + split->num_saved; saved++)
    variables[count++] =
        needs_list(loop, saved) ? port_sym(graph_emitter_of(g), (Port){g->node, output++}) : X(saved->index);
  int first_gradient = count;
  for (int i = 0; i < loop->arity; i++) {
    if (is_summed(loop, i))
      variables[count++] = HAS_DY(i) ? DY(i) : filled_like(g, X(i), split->gradient_types[i], 0);
    else if (loop->seed_types[i])
      variables[count++] = DY(i);
  }
  TRY(TAKE(g->emitter->error));
  SCOPED(attrs_free) Attrs attrs = {0};
  for (int i = 0; i < count; i++) shapes[i] = UNKNOWN_SHAPE;
  TRY(attrs_set(&attrs, "output_shapes", ATTR_SHAPE, shapes, count));
  TRY(set_function(loop, variables, count, write_backward_condition, "cond", &attrs));
  TRY(set_function(loop, variables, count, write_backward_body, "body", &attrs));
  Sym *results = emit_with(g->emitter, "StatelessWhile", &attrs, variables, count);
  for (int i = 0; i < loop->arity; i++)
    if (is_summed(loop, i) || loop->seed_types[i]) DX(i) = nth(results, first_gradient++);
  return OK;
}

static Status *derive_loop(Loop *loop) {
  Grad *g = loop->g;
  REQUIRE(loop->condition && loop->body, "Attrs 'cond' and 'body' must name functions");
  TRY(analyze_body(loop));
  TRY(function_split(graph_emitter_of(g)->derivation, loop->body, loop->wants, loop->arity, loop->seed_types,
                     loop->arity, &g->emitter->arena, &loop->split));
  for (int i = 0; i < loop->arity; i++)
    if (loop->is_invariant[i]) DX(i) = g->dys[i];
  // Even with no gradient through the body, a loop that never runs passes its variables on.
  bool is_seeded = false;
  for (int i = 0; i < loop->arity; i++) is_seeded |= loop->seed_types[i] != DT_INVALID;
  if (!is_seeded) return OK;
  TRY(extend_loop(loop));
  return emit_backward_loop(loop);
}

static void while_rule(Grad *g) {
  Loop loop = {.g = g,
               .arity = g->num_inputs,
               .condition = attr_function(g->attrs, "cond"),
               .body = attr_function(g->attrs, "body")};
  loop.is_invariant = rule_memory(g, loop.arity, sizeof(bool));
  loop.wants = rule_memory(g, loop.arity, sizeof(bool));
  loop.seed_types = rule_memory(g, loop.arity, sizeof(DType));
  if (loop.seed_types) emitter_note(g->emitter, derive_loop(&loop));
}

RULE_FAMILY(while_rules, {"While", while_rule}, {"StatelessWhile", while_rule});
