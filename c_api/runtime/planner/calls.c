// Function calls, and the control flow that is made of them.
#include "base/stack.h"
#include "runtime/execution/interpreter.h"
#include "runtime/execution/program.h"
#include "runtime/planner/builder.h"

enum {
  MAX_INLINED_NODES = 1 << 18,  // Past this, calls get plans of their own, so that nesting cannot explode.
  MAX_SHAPED_LOOP_DEPTH = 3,    // Finding a loop's shapes lowers its body several times.
};

typedef struct Callee {
  Function *function;  // The owner keeps it.
  const FunctionBody *body;
} Callee;

static Status *find_callee(Builder *builder, const Node *node, const FunctionRef *ref, Callee *callee) {
  Rewriter *rewriter = program_rewriter(builder->owner);
  FunctionLibrary *library = NULL;
  SCOPED(function_release_scoped) Function *function = rewriter_find_function(rewriter, node, ref, &library);
  builder->plan->is_provisional |= !function;
  REQUIRE_OR(NOT_FOUND, function, "Function '%s' is not defined", ref->name);
  TRY(program_keep_function(builder->owner, function));
  callee->function = function;
  return rewriter_instantiate(rewriter, function, library, ref ? &ref->attrs : &node->attrs, &callee->body,
                              &builder->is_refused);
}

static Status *check_arguments(const Callee *callee, const DType *types, int count) {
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
static Status *check_results(const Callee *callee, const DType *types, int count) {
  const FunctionBody *body = callee->body;
  REQUIRE(body->results.count == (size_t)count, "Function '%s' has %zu results, but %d are expected",
          function_name(callee->function), body->results.count, count);
  for (int i = 0; types && i < count; i++)
    REQUIRE(dtype_base(port_type(body->results.items[i])) == types[i],
            "Result %d of function '%s' is %s, but %s is expected", i, function_name(callee->function),
            dtype_name(port_type(body->results.items[i])), dtype_name(types[i]));
  return OK;
}

static bool must_wait_for_the_run(const Builder *builder, const Site *site, const Callee *callees,
                                  int count) {
  if (builder->depth >= MAX_NESTING || builder->num_lowered > MAX_INLINED_NODES) return true;
  for (const Scope *scope = site->scope; scope; scope = scope->caller)
    for (int i = 0; i < count; i++)
      if (scope->function == callees[i].function) return true;
  return false;
}

static Status *add_late_call(Builder *builder, Site *site) {
  Step *step;
  TRY(add_node_step(builder, site, STEP_CALL, site->inputs, site->node->num_inputs, &step));
  step->called = site->node;
  step_keep(builder, step);
  note_unknown_writes(builder);
  return OK;
}

static Status *walk_body(const FunctionBody *body, Nodes *order) {
  SCOPED(vec_free) Nodes roots = {0};
  TRY_ALLOC(VEC_RESERVE(&roots, body->effects.count + body->results.count));
  VEC_EACH (effect, &body->effects) roots.items[roots.count++] = *effect;
  VEC_EACH (result, &body->results) roots.items[roots.count++] = result->node;
  LOCK(&body->graph->mutex);
  return graph_walk(body->graph, roots.items, roots.count, NULL, NULL, order);
}

// Adds the function's steps to the current block.
static Status *inline_body(Builder *builder, const Site *site, const Callee *callee, Value **arguments,
                           Value **results) {
  const FunctionBody *body = callee->body;
  const char *name = function_name(callee->function);
  Scope scope = {site->scope, callee->function, .device = site->device};
  TRY_ALLOC(scope.path = site->node->graph ? arena_format(&builder->plan->arena, "%s%s/%s/",
                                                          site->scope->path, site->node->name, name)
                                           : arena_format(&builder->plan->arena, "%s/", name));
  TRY(scope_open(builder, &scope, body->graph));
  for (size_t i = 0; i < body->arguments.count; i++)
    scope.nodes[body->arguments.items[i]->id] = (Lowered){&arguments[i], .is_lowered = true};
  VEC_EACH (effect, &body->effects) scope.nodes[(*effect)->id].is_required = true;
  SCOPED(vec_free) Nodes order = {0};
  TRY(stack_check());
  TRY(walk_body(body, &order));
  builder->depth++;
  Status *status = lower_nodes(builder, &scope, &order);
  builder->depth--;
  for (size_t i = 0; !status && i < body->results.count; i++)
    status = result_of(builder, &scope, body->results.items[i], &results[i]);
  return status;
}

// TensorFlow turns such a node of a session's graph into Switch and Merge, and prunes what is inside it.
static bool is_prunable(const Site *site) {
  return site->node->graph && !site->scope->function && !site->is_required &&
         attr_bool(&site->node->attrs, "_lower_using_switch_merge");
}

// Leaves it to the results to ask for the effects, for which the plan must record every dependency.
static void forget_effects(Builder *builder, Block *block) {
  builder->findings->undo_the_plan |= !builder->findings->is_ordered;
  builder->findings->is_ordered = true;
  block->has_effect = false;
  VEC_EACH (step, &block->steps) (*step)->has_effect = false;
}

// The block's arguments are like `given`, and where one of those is a constant the body sees just that.
static Status *build_block(Builder *builder, const Site *site, const Callee *callee, Step *step, Block *block,
                           Value *const *given) {
  int count = (int)callee->body->arguments.count;
  TRY(add_arguments(builder, block, step, given, count));
  Value **arguments = ARENA_NEW(&builder->scratch, Value *, count);
  TRY_ALLOC(arguments &&
            (block->results = ARENA_NEW(&builder->plan->arena, Value *, callee->body->results.count)));
  for (int i = 0; i < count; i++) {
    arguments[i] = block->arguments[i];
    if (is_constant(given[i])) TRY(gated_constant(builder, site, given[i], NULL, &arguments[i]));
  }
  Block *outer = builder->block;
  size_t num_stateful = builder->num_stateful;
  builder->block = block;
  Status *status = inline_body(builder, site, callee, arguments, block->results);
  builder->block = outer;
  TRY(status);
  block->num_results = (int)callee->body->results.count;
  if (is_prunable(site) && builder->num_stateful > num_stateful) forget_effects(builder, block);
  if (block->has_effect) step_keep(builder, step);
  if (block->may_block) step->may_block = outer->may_block = true;
  return OK;
}

static Status *build_branches(Builder *builder, const Site *site, const Callee *callees, int count,
                              Step *step) {
  TRY_ALLOC(step->blocks = plan_new_blocks(builder->plan, count));
  step->num_blocks = count;
  for (int b = 0; b < count; b++) {
    TRY(build_block(builder, site, &callees[b], step, &step->blocks[b], step->inputs));
    for (int i = 0; i < step->num_outputs; i++) {
      const Value *result = step->blocks[b].results[i];
      if (b > 0 || result == builder->plan->dead) {
        TRY(relax_facts(builder, step->outputs[i], result, &(bool){0}));
      } else {
        copy_facts(step->outputs[i], result);
        step->outputs[i]->device = result->device;
      }
    }
  }
  return OK;
}

// A step that could not be finished is the block's last, and is taken back.
static Status *or_take_back(Builder *builder, Status *status) {
  if (status) builder->block->steps.count--;
  return status;
}

static bool needs_no_guard(const Builder *builder, const Site *site) {
  bool is_free = !site->num_guards && !builder->findings->is_ordered && !is_prunable(site);
  for (int i = 0; i < site->node->num_inputs; i++) is_free &= !witness(builder, site->inputs[i]);
  return is_free;
}

// Runs one of the functions on the node's inputs from `first` on. With several, input 0 chooses.
static Status *lower_choice(Builder *builder, Site *site, const FunctionRef *const *refs, int count,
                            int first, bool by_truth) {
  const Node *node = site->node;
  int arity = node->num_inputs - first;
  Callee *callees = ARENA_NEW(&builder->scratch, Callee, count);
  Value **inputs = ARENA_NEW(&builder->scratch, Value *, node->num_inputs);
  TRY_ALLOC(callees && inputs);
  for (int i = 0; i < count; i++) {
    TRY(find_callee(builder, node, refs[i], &callees[i]));
    TRY(check_arguments(&callees[i], node->input_types + first, arity));
    TRY(check_results(&callees[i], node->output_types, node->num_outputs));
  }
  if (must_wait_for_the_run(builder, site, callees, count)) return add_late_call(builder, site);
  if (count == 1 && needs_no_guard(builder, site))
    return inline_body(builder, site, callees, site->inputs + first, site->outputs);

  for (int i = 0; i < node->num_inputs; i++) inputs[i] = site->inputs[(i + first) % node->num_inputs];
  Step *step;
  TRY(add_node_step(builder, site, STEP_BRANCH, inputs, node->num_inputs, &step));
  step->chooses_by_truth = by_truth;
  return or_take_back(builder, build_branches(builder, site, callees, count, step));
}

Status *lower_call(Builder *builder, Site *site) {
  const FunctionRef *ref = site->node->function ? NULL : attr_function(&site->node->attrs, "f");
  REQUIRE(ref || site->node->function, "Attr 'f' names no function");
  return lower_choice(builder, site, &ref, 1, 0, false);
}

Status *lower_symbolic_gradient(Builder *builder, Site *site) {
  FunctionRef gradient = {0};
  const FunctionRef *ref = &gradient;
  Status *status = builder->runtime->write_gradient(builder->runtime->library, site->node, &gradient.name);
  builder->plan->is_provisional |= status != OK;
  return status ? status : lower_choice(builder, site, &ref, 1, 0, false);
}

Status *lower_xla(Builder *builder, Site *site) {
  Tensor *known = ARENA_NEW(&builder->scratch, Tensor, site->node->num_inputs);
  TRY_ALLOC(known);
  for (int i = 0; i < site->node->num_inputs; i++) known[i] = site->inputs[i]->tensor;
  FunctionRef lowered = {0};
  const FunctionRef *ref = &lowered;
  Status *status = rewriter_lower(program_rewriter(builder->owner), site->node, known, &lowered.name);
  builder->plan->is_provisional |= status && status->code == NOT_FOUND;
  return status ? status : lower_choice(builder, site, &ref, 1, 0, false);
}

static Status *two_functions(const Node *node, const char *first, const char *second,
                             const FunctionRef **refs) {
  refs[0] = attr_function(&node->attrs, first);
  refs[1] = attr_function(&node->attrs, second);
  REQUIRE(refs[0] && refs[1], "Attrs '%s' and '%s' must name functions", first, second);
  return OK;
}

Status *lower_if(Builder *builder, Site *site) {
  const FunctionRef *refs[2];
  TRY(two_functions(site->node, "else_branch", "then_branch", refs));
  if (!is_constant(site->inputs[0])) return lower_choice(builder, site, refs, 2, 1, true);
  bool truth;
  TRY(tensor_truth(&site->inputs[0]->tensor, &truth));
  return lower_choice(builder, site, &refs[truth], 1, 1, true);
}

Status *lower_case(Builder *builder, Site *site) {
  const Attr *branches = attr_list(&site->node->attrs, "branches", ATTR_FUNC);
  REQUIRE(branches->count, "Attr 'branches' names no function");
  const FunctionRef **refs = ARENA_NEW(&builder->scratch, const FunctionRef *, branches->count);
  TRY_ALLOC(refs);
  for (int i = 0; i < branches->count; i++) refs[i] = &branches->functions[i];
  if (!is_constant(site->inputs[0])) return lower_choice(builder, site, refs, branches->count, 1, false);
  int chosen;
  TRY(choose_branch(&site->inputs[0]->tensor, branches->count, &chosen));
  return lower_choice(builder, site, &refs[chosen], 1, 1, false);
}

// What is true of each loop variable as the loop begins.
static Status *first_guess(Builder *builder, const Site *site, const FunctionBody *body, Value **state) {
  for (int i = 0; i < site->node->num_inputs; i++) {
    Value *input = site->inputs[i];
    state[i] = input;
    if (body_passes_through(body, i)) continue;
    TRY_ALLOC(state[i] = plan_new_value(builder->plan, input->tensor.dtype, &UNKNOWN_SHAPE));
    state[i]->device = site->device->name;
    if (builder->loop_depth <= MAX_SHAPED_LOOP_DEPTH) copy_facts(state[i], input);
    if (state[i]->hints && state[i]->hints->has_elements) state[i]->hints = NULL;
  }
  return OK;
}

// Lowers the body until what it assumes of the loop's variables is true of its results too.
static Status *build_loop(Builder *builder, Site *site, const Callee *callees, Step *step) {
  const FunctionBody *body = callees[1].body;
  Value **state = ARENA_NEW(&builder->scratch, Value *, step->num_inputs);
  TRY_ALLOC(state);
  TRY(first_guess(builder, site, body, state));
  for (bool changed = true; changed;) {
    changed = false;
    TRY_ALLOC(step->blocks = plan_new_blocks(builder->plan, 2));
    TRY(build_block(builder, site, &callees[1], step, &step->blocks[1], state));
    for (int i = 0; i < step->num_inputs; i++)
      if (state[i] != site->inputs[i])
        TRY(relax_facts(builder, state[i], step->blocks[1].results[i], &changed));
  }
  TRY(build_block(builder, site, &callees[0], step, &step->blocks[0], state));
  // The loop may be waiting for another thread, whose other writes must then be seen too.
  if (step->blocks[0].results[0]->is_polled) note_unknown_writes(builder);
  step->num_blocks = 2;
  for (int i = 0; i < step->num_outputs; i++) {
    copy_facts(step->outputs[i], state[i]);
    if (state[i] == site->inputs[i] && !step->done) site->outputs[i] = state[i];
  }
  return OK;
}

Status *lower_while(Builder *builder, Site *site) {
  const Node *node = site->node;
  const FunctionRef *refs[2];
  Callee callees[2];
  TRY(two_functions(node, "cond", "body", refs));
  for (int i = 0; i < 2; i++) {
    TRY(find_callee(builder, node, refs[i], &callees[i]));
    TRY(check_arguments(&callees[i], node->input_types, node->num_inputs));
  }
  TRY(check_results(&callees[0], NULL, 1));
  TRY(check_results(&callees[1], node->output_types, node->num_outputs));
  if (must_wait_for_the_run(builder, site, callees, 2)) return add_late_call(builder, site);
  Step *step;
  TRY(add_node_step(builder, site, STEP_WHILE, site->inputs, node->num_inputs, &step));
  builder->loop_depth++;
  Status *status = build_loop(builder, site, callees, step);
  builder->loop_depth--;
  return or_take_back(builder, status);
}
