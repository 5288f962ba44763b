// Function calls, and the control flow that is made of them.
#include "base/stack.h"
#include "compiler/import/tensorflow/importer.h"
#include "compiler/passes/passes.h"

// Past this, calls become programs of their own, so that nesting cannot explode.
enum { MAX_INLINED_NODES = 1 << 18 };

static Status *find_callee(const Site *site, const FunctionRef *ref, FunctionInstance *callee) {
  Importer *importer = site->importer;
  *callee = (FunctionInstance){0};
  Status *status = importer->environment->find_callee(importer->environment, site->node, ref, callee);
  importer->lacks_a_function |= !callee->function;
  importer->is_refused |= callee->is_refused;
  return status;
}

static Status *check_arguments(const FunctionInstance *callee, const DType *types, int count) {
  const Nodes *arguments = &callee->body->arguments;
  REQUIRE(arguments->count == (size_t)count, "Function '%s' takes %zu arguments, but is given %d",
          function_name(callee->function), arguments->count, count);
  for (int i = 0; i < count; i++)
    REQUIRE(arguments->items[i]->output_types[0] == types[i],
            "Argument %d of function '%s' is %s, but is given %s", i, function_name(callee->function),
            dtype_name(arguments->items[i]->output_types[0]), dtype_name(types[i]));
  return OK;
}

// With no types, any will do.
static Status *check_results(const FunctionInstance *callee, const DType *types, int count) {
  const FunctionBody *body = callee->body;
  REQUIRE(body->results.count == (size_t)count, "Function '%s' has %zu results, but %d are expected",
          function_name(callee->function), body->results.count, count);
  for (int i = 0; types && i < count; i++)
    REQUIRE(dtype_base(port_type(body->results.items[i])) == types[i],
            "Result %d of function '%s' is %s, but %s is expected", i, function_name(callee->function),
            dtype_name(port_type(body->results.items[i])), dtype_name(types[i]));
  return OK;
}

static bool must_wait_for_the_run(const Site *site, const FunctionInstance *callees, int count) {
  const Importer *importer = site->importer;
  if (importer->depth >= MAX_NESTING || importer->num_imported > MAX_INLINED_NODES) return true;
  for (const Scope *scope = site->scope; scope; scope = scope->caller)
    for (int i = 0; i < count; i++)
      if (scope->function == callees[i].function) return true;
  return false;
}

static Status *add_late_call(Site *site) {
  Instr *instr = add_node_instr(site, IR_CALL, site->inputs, site->node->num_inputs);
  TRY_ALLOC(instr);
  instr->callee = site->node;
  ir_mark_effect(instr);
  finish_node_instr(site, instr);
  note_unknown_writes(site->importer);
  return OK;
}

// One function, as a site calls it.
typedef struct Call {
  const FunctionInstance *callee;
  const Edge *arguments;
  Value *predicate;
  bool is_pruned;      // Only what the wanted results need is run.
  const bool *wanted;  // With NULL, those that the site uses.
  Edge *results;
} Call;

static bool is_wanted(const Site *site, const Call *call, size_t result) {
  if (call->wanted) return call->wanted[result];
  return !call->is_pruned || (site->used & output_bit((int)result));
}

static Status *walk_body(const Site *site, const Call *call, const Scope *scope, Nodes *order) {
  const FunctionBody *body = call->callee->body;
  SCOPED(vec_free) Nodes roots = {0};
  for (size_t i = 0; i < body->effects.count && !(call->is_pruned && !body->names_its_effects); i++) {
    TRY_ALLOC(VEC_PUSH(&roots, body->effects.items[i]));
    scope->nodes[body->effects.items[i]->id].is_required = true;
  }
  for (size_t i = 0; i < body->results.count; i++) {
    Port result = body->results.items[i];
    if (is_wanted(site, call, i)) TRY_ALLOC(VEC_PUSH(&roots, result.node));
    scope->nodes[result.node->id].used |= output_bit(result.index);
  }
  LOCK(&body->graph->mutex);
  return graph_walk(body->graph, roots.items, roots.count, NULL, NULL, order);
}

// Adds the function's instructions to the current region.
static Status *inline_body(Site *site, const Call *call) {
  Importer *importer = site->importer;
  const FunctionBody *body = call->callee->body;
  const char *name = function_name(call->callee->function);
  Arena *arena = &importer->module->arena;
  Scope scope = {.caller = site->scope,
                 .function = call->callee->function,
                 .device = site_device(site),
                 .predicate = call->predicate};
  TRY_ALLOC(scope.path = site->node->graph
                             ? arena_format(arena, "%s%s/%s/", site->scope->path, site->node->name, name)
                             : arena_format(arena, "%s/", name));
  TRY(scope_open(importer, &scope, body->graph));
  Edge *arguments = ARENA_NEW(&importer->scratch, Edge, body->arguments.count);
  TRY_ALLOC(arguments);
  for (size_t i = 0; i < body->arguments.count; i++) {
    arguments[i] = (Edge){
        .value = call->arguments[i].value, .predicate = call->predicate, .device = call->arguments[i].device};
    scope.nodes[body->arguments.items[i]->id] = (NodeState){&arguments[i], .is_imported = true};
  }
  SCOPED(vec_free) Nodes order = {0};
  TRY(stack_check());
  TRY(walk_body(site, call, &scope, &order));
  importer->depth++;
  Status *status = import_nodes(importer, &scope, &order);
  importer->depth--;
  for (size_t i = 0; !status && i < body->results.count; i++) {
    call->results[i] = (Edge){importer->dead, importer->dead};
    if (is_wanted(site, call, i))
      status = result_edge(site, &scope, body->results.items[i], &call->results[i]);
  }
  return status;
}

// Fills the region, and yields the results for which `yields`, unless it is NULL, is true.
static Status *fill_region(Site *site, Region *region, const Call *call, const bool *yields) {
  Importer *importer = site->importer;
  size_t count = call->callee->body->results.count;
  Value **yielded = ARENA_NEW(&importer->scratch, Value *, count);
  TRY_ALLOC(yielded);
  Region *outer = importer->region;
  importer->region = region;
  Status *status = inline_body(site, call);
  int num_yielded = 0;
  for (size_t i = 0; !status && i < count; i++)
    if (!yields || yields[i]) yielded[num_yielded++] = gate(site, &call->results[i]);
  importer->region = outer;
  TRY(status);
  TRY_ALLOC(ir_add_yield(&site->b, region, yielded, num_yielded));
  return OK;
}

// Stock turns such a branch into plain nodes of the session's graph, and prunes those like any others.
static bool is_pruned_like_nodes(const Site *site) {
  return attr_bool(site->attrs, "_lower_using_switch_merge") && !site->scope->function &&
         !site->is_required && !site->is_fetched;
}

static Status *fill_branches(Site *site, Instr *instr, const FunctionInstance *callees, int count,
                             int first) {
  Importer *importer = site->importer;
  Edge *results = ARENA_NEW(&importer->scratch, Edge, instr->num_results);
  Value **choices = ARENA_NEW(&importer->scratch, Value *, count);
  TRY_ALLOC(results && choices && ir_add_regions(importer->module, instr, count));
  for (int r = count - 1; r >= 0; r--) {
    Call call = {&callees[r], site->edges + first, .is_pruned = is_pruned_like_nodes(site),
                 .results = results};
    TRY(fill_region(site, &instr->regions[r], &call, NULL));
  }
  for (int i = 0; i < instr->num_results; i++) {
    for (int r = 0; r < count; r++) choices[r] = ir_operand(instr->regions[r].last, i);
    merge_shapes(importer->module, instr->results[i], choices, count, count > 1);
    if (results[i].device) site->outputs[i].device = results[i].device;
  }
  return OK;
}

// Where instructions run as their operands come, one that holds regions waits for all the node's inputs.
static void await_inputs(Site *site) {
  for (int i = 0; i < site->node->num_inputs; i++)
    site->b.predicate = join_predicates(site, site->b.predicate, arrival(site, &site->edges[i]));
}

// Runs one of the functions on the node's inputs from `first` on. With several, input 0 picks.
static Status *import_choice(Site *site, const FunctionRef *const *refs, int count, int first,
                             bool by_truth) {
  const Node *node = site->node;
  FunctionInstance *callees = ARENA_NEW(&site->importer->scratch, FunctionInstance, count);
  TRY_ALLOC(callees);
  for (int i = 0; i < count; i++) {
    TRY(find_callee(site, refs[i], &callees[i]));
    TRY(check_arguments(&callees[i], node->input_types + first, node->num_inputs - first));
    TRY(check_results(&callees[i], node->output_types, node->num_outputs));
  }
  if (must_wait_for_the_run(site, callees, count)) return add_late_call(site);
  if (count == 1 && !site->importer->findings->is_ordered)
    return inline_body(site, &(Call){.callee = callees,
                                     .arguments = site->edges + first,
                                     .predicate = site->b.predicate,
                                     .is_pruned = first && is_pruned_like_nodes(site),
                                     .results = site->outputs});
  await_inputs(site);
  Instr *instr = add_node_instr(site, IR_IF, site->inputs, count > 1);
  TRY_ALLOC(instr);
  instr->picks_by_truth = by_truth;
  finish_node_instr(site, instr);
  Status *status = fill_branches(site, instr, callees, count, first);
  if (status) ir_erase(instr);
  return status;
}

Status *import_call(Site *site) {
  const FunctionRef *ref = site->node->function ? NULL : attr_function(site->attrs, "f");
  REQUIRE(ref || site->node->function, "Attr 'f' names no function");
  return import_choice(site, &ref, 1, 0, false);
}

Status *import_symbolic_gradient(Site *site) {
  const Environment *environment = site->importer->environment;
  FunctionRef gradient = {0};
  const FunctionRef *ref = &gradient;
  Status *status = environment->write_gradient(environment, site->node, &gradient.name);
  site->importer->lacks_a_function |= status != OK;
  return status ? status : import_choice(site, &ref, 1, 0, false);
}

Status *import_xla(Site *site) {
  const Environment *environment = site->importer->environment;
  Tensor *known = ARENA_NEW(&site->importer->scratch, Tensor, site->node->num_inputs);
  TRY_ALLOC(known);
  for (int i = 0; i < site->node->num_inputs; i++) {
    const Value *input = site->inputs[i];
    if (ir_rank(input) == UNKNOWN) return add_late_call(site);
    known[i] =
        input->constant ? *input->constant : (Tensor){input->dtype, .shape = dims_static(input->shape)};
  }
  FunctionRef lowered = {0};
  const FunctionRef *ref = &lowered;
  Status *status = environment->lower_xla(environment, site->node, known, &lowered.name);
  site->importer->lacks_a_function |= status && status->code == NOT_FOUND;
  return status ? status : import_choice(site, &ref, 1, 0, false);
}

static Status *two_functions(const Site *site, const char *first, const char *second,
                             const FunctionRef **refs) {
  refs[0] = attr_function(site->attrs, first);
  refs[1] = attr_function(site->attrs, second);
  REQUIRE(refs[0] && refs[1], "Attrs '%s' and '%s' must name functions", first, second);
  return OK;
}

Status *import_if(Site *site) {
  const FunctionRef *refs[2];
  TRY(two_functions(site, "else_branch", "then_branch", refs));
  if (!site->inputs[0]->constant) return import_choice(site, refs, 2, 1, true);
  bool truth;
  TRY(tensor_truth(site->inputs[0]->constant, &truth));
  return import_choice(site, &refs[truth], 1, 1, true);
}

Status *import_case(Site *site) {
  const Attr *branches = attr_list(site->attrs, "branches", ATTR_FUNC);
  REQUIRE(branches->count, "Attr 'branches' names no function");
  const FunctionRef **refs = ARENA_NEW(&site->importer->scratch, const FunctionRef *, branches->count);
  TRY_ALLOC(refs);
  for (int i = 0; i < branches->count; i++) refs[i] = &branches->functions[i];
  if (!site->inputs[0]->constant) return import_choice(site, refs, branches->count, 1, false);
  int chosen;
  TRY(choose_branch(site->inputs[0]->constant, branches->count, &chosen));
  return import_choice(site, &refs[chosen], 1, 1, false);
}

// What the body passes through unchanged is not carried, but used from outside.
typedef struct Loop {
  Site *site;
  const FunctionInstance *callees;
  bool *is_carried;
  bool is_pruned;
  Value **carried;
  int num_carried;
} Loop;

static Status *fill_loop_region(const Loop *loop, Instr *instr, int which) {
  Site *site = loop->site;
  Region *region = &instr->regions[which];
  int count = site->node->num_inputs;
  Edge *edges = ARENA_NEW(&site->importer->scratch, Edge, 2 * count + 1);
  TRY_ALLOC(edges && ir_add_arguments(site->b.module, region, instr->results, instr->num_results));
  for (int i = 0, carried = 0; i < count; i++)
    edges[i] = loop->is_carried[i] ? (Edge){region->arguments[carried++], .device = site_device(site)->name}
                                   : site->edges[i];
  Call call = {&loop->callees[which], edges, .results = edges + count};
  call.is_pruned = loop->is_pruned && which == WHILE_BODY;
  call.wanted = call.is_pruned ? loop->is_carried : NULL;
  site->importer->loop_depth++;
  Status *status = fill_region(site, region, &call, which == WHILE_BODY ? loop->is_carried : NULL);
  site->importer->loop_depth--;
  return status;
}

static Status *fill_loop(const Loop *loop, Instr *instr) {
  Site *site = loop->site;
  Importer *importer = site->importer;
  for (int i = 0; i < loop->num_carried; i++) {
    Value *result = ir_add_result(importer->module, instr, loop->carried[i]->dtype, &(Dims){0});
    guess_loop_shape(importer, site->node, i, loop->carried[i], result);
  }
  TRY_ALLOC(ir_add_regions(importer->module, instr, 2));
  TRY(fill_loop_region(loop, instr, WHILE_BODY));
  TRY(fill_loop_region(loop, instr, WHILE_CONDITION));
  for (int i = 0; i < loop->num_carried; i++)
    check_loop_shape(importer, site->node, i, instr->results[i],
                     ir_operand(instr->regions[WHILE_BODY].last, i));
  return OK;
}

static Status *add_loop(Loop *loop) {
  Site *site = loop->site;
  Importer *importer = site->importer;
  await_inputs(site);
  Instr *instr = ir_add(&site->b, IR_WHILE, loop->carried, loop->num_carried, loop->num_carried);
  TRY_ALLOC(instr);
  Status *status = fill_loop(loop, instr);
  if (status) {
    ir_erase(instr);
    return status;
  }
  finish_node_instr(site, instr);
  memcpy(loop->carried, instr->results, (size_t)loop->num_carried * sizeof(Value *));
  if (!importer->is_plain && !importer->findings->must_retry)
    raise_scan(importer->module, instr, loop->carried);
  for (int i = 0, carried = 0; i < site->node->num_outputs; i++) {
    give_output(site, i, loop->is_carried[i] ? loop->carried[carried++] : site->inputs[i]);
    site->outputs[i].predicate = site->done;
  }
  return OK;
}

// Notes the arguments that the call's results depend on, and whether any is new.
static Status *find_arguments(Site *site, const Call *call, bool *is_needed, bool *has_grown) {
  const FunctionBody *body = call->callee->body;
  Scope scope = {0};
  SCOPED(vec_free) Nodes order = {0};
  TRY(scope_open(site->importer, &scope, body->graph));
  TRY(walk_body(site, call, &scope, &order));
  VEC_EACH (node, &order) scope.nodes[(*node)->id].is_imported = true;
  for (size_t i = 0; i < body->arguments.count; i++) {
    bool is_reached = scope.nodes[body->arguments.items[i]->id].is_imported;
    *has_grown |= is_reached && !is_needed[i];
    is_needed[i] |= is_reached;
  }
  return OK;
}

// Leaves as carried only what the used outputs and the condition depend on, so that the effects of the rest
// do not run.
static Status *prune_loop(Loop *loop) {
  enum { MOST_ROUNDS = 64 };
  Site *site = loop->site;
  bool has_grown = true;
  for (int i = 0; i < site->node->num_inputs; i++) loop->is_carried[i] = site->used & output_bit(i);
  TRY(find_arguments(site, &(Call){&loop->callees[WHILE_CONDITION]}, loop->is_carried, &has_grown));
  for (int round = 0; has_grown && round < MOST_ROUNDS; round++) {
    has_grown = false;
    Call call = {&loop->callees[WHILE_BODY], .is_pruned = true, .wanted = loop->is_carried};
    TRY(find_arguments(site, &call, loop->is_carried, &has_grown));
  }
  loop->is_pruned = !has_grown;
  return OK;
}

Status *import_while(Site *site) {
  const Node *node = site->node;
  const FunctionRef *refs[2];
  FunctionInstance callees[2];
  TRY(two_functions(site, "cond", "body", refs));
  for (int i = 0; i < 2; i++) {
    TRY(find_callee(site, refs[i], &callees[i]));
    TRY(check_arguments(&callees[i], node->input_types, node->num_inputs));
  }
  TRY(check_results(&callees[WHILE_CONDITION], NULL, 1));
  TRY(check_results(&callees[WHILE_BODY], node->output_types, node->num_outputs));
  if (must_wait_for_the_run(site, callees, 2)) return add_late_call(site);
  Loop loop = {.site = site,
               .callees = callees,
               .is_carried = ARENA_NEW(&site->importer->scratch, bool, node->num_inputs),
               .carried = ARENA_NEW(&site->importer->scratch, Value *, node->num_inputs)};
  TRY_ALLOC(loop.is_carried && loop.carried);
  const FunctionBody *body = callees[WHILE_BODY].body;
  if (is_pruned_like_nodes(site) && body->effects.count && !body->names_its_effects) TRY(prune_loop(&loop));
  for (int i = 0; i < node->num_inputs; i++) {
    loop.is_carried[i] = (!loop.is_pruned || loop.is_carried[i]) && !body_passes_through(body, i);
    if (loop.is_carried[i]) loop.carried[loop.num_carried++] = site->inputs[i];
  }
  return add_loop(&loop);
}
