#include "runtime/execution/program.h"
#include "runtime/planner/builder.h"

// Gives the main block its arguments, and `seen` the values that the nodes will see for them.
static Status *accept_arguments(Builder *builder, const Subject *subject, const Tensor *accepted,
                                Value **seen) {
  Plan *plan = builder->plan;
  int count = subject_arity(subject);
  for (int i = 0; i < count; i++) {
    TRY_ALLOC(seen[i] = plan_new_value(plan, accepted[i].dtype, &accepted[i].shape));
    seen[i]->device = subject->device->name;
  }
  TRY(add_arguments(builder, &plan->main, NULL, seen, count));
  TRY_ALLOC(plan->accepted = ARENA_NEW(&plan->arena, Tensor, count));
  for (int i = 0; i < count; i++) {
    plan->accepted[i] = (Tensor){accepted[i].dtype, .shape = accepted[i].shape};
    seen[i] = plan->main.arguments[i];
    if (!accepted[i].data) continue;
    TRY(tensor_copy(&plan->accepted[i], &accepted[i]));
    TRY_ALLOC(seen[i] = plan_new_constant(plan, &plan->accepted[i]));
    seen[i]->device = subject->device->name;
  }
  return OK;
}

static Status *lower_lone_node(Builder *builder, const Subject *subject, Value **arguments) {
  const Node *node = subject->node;
  Block *main = &builder->plan->main;
  Scope scope = {.path = "", .device = subject->device};
  Site site = {&scope, node, subject->device, arguments, .is_required = true};
  TRY_ALLOC(site.outputs = main->results = ARENA_NEW(&builder->plan->arena, Value *, node->num_outputs));
  TRY(lower_site(builder, &site));
  main->num_results = node->num_outputs;
  for (int i = 0; i < node->num_outputs; i++)
    TRY(materialise(builder, &site, main->results[i], &main->results[i]));
  return OK;
}

static bool is_not_fed(void *scope, const Node *node, Port source) {
  return source.index == CONTROL_EDGE || !port_value(scope, source);
}

static Status *feed(Builder *builder, Scope *scope, Port port, Value *value) {
  Lowered *lowered = &scope->nodes[port.node->id];
  if (!lowered->fed) TRY_ALLOC(lowered->fed = ARENA_NEW(&builder->scratch, Value *, port.node->num_outputs));
  lowered->fed[port.index] = value;
  // A control edge from a placeholder asks for nothing but its feed.
  lowered->is_lowered = str_starts_with(str_of(port.node->op), "Placeholder") && !port.node->function;
  if (lowered->is_lowered) lowered->done = witness(builder, value);
  return OK;
}

// A target runs for its own sake, even if the planner has passed its work on to another node's step.
static void keep_target(Builder *builder, const Scope *scope, const Node *target) {
  const Lowered *lowered = &scope->nodes[target->id];
  for (int i = 0; lowered->outputs && !lowered->frame && i < target->num_outputs; i++) {
    const Value *output = lowered->outputs[i];
    if (output->producer && !output->is_argument) step_keep(builder, output->producer);
  }
}

static Status *lower_request(Builder *builder, const Subject *subject, Value **arguments) {
  const Request *request = &subject->request;
  Scope scope = {.path = "", .device = subject->device};
  TRY(scope_open(builder, &scope, subject->graph));
  for (int i = 0; i < request->num_feeds; i++) TRY(feed(builder, &scope, request->feeds[i], arguments[i]));
  SCOPED(vec_free) Nodes roots = {0};
  for (int i = 0; i < request->num_targets; i++) {
    TRY_ALLOC(VEC_PUSH(&roots, request->targets[i]));
    scope.nodes[request->targets[i]->id].is_required = true;
  }
  for (int i = 0; i < request->num_fetches; i++)
    if (!port_value(&scope, request->fetches[i])) TRY_ALLOC(VEC_PUSH(&roots, request->fetches[i].node));
  SCOPED(vec_free) Nodes order = {0};
  TRY(graph_walk(subject->graph, roots.items, roots.count, is_not_fed, &scope, &order));
  TRY(lower_nodes(builder, &scope, &order));

  Block *main = &builder->plan->main;
  TRY_ALLOC(main->results = ARENA_NEW(&builder->plan->arena, Value *, request->num_fetches));
  for (int i = 0; i < request->num_fetches; i++)
    TRY(result_of(builder, &scope, request->fetches[i], &main->results[i]));
  main->num_results = request->num_fetches;
  for (int i = 0; i < request->num_targets; i++) keep_target(builder, &scope, request->targets[i]);
  return OK;
}

static void builder_end(Builder *builder) {
  arena_free(&builder->scratch);
  plan_release_scoped(&builder->plan);
}

// Leaves `*plan` NULL if the attempt must be made again.
static Status *attempt(Builder start, const Subject *subject, const Tensor *accepted, Plan **plan) {
  SCOPED(builder_end) Builder builder = start;
  TRY(plan_new(&builder.plan));
  builder.block = &builder.plan->main;
  builder.block->may_block = subject->is_partial;
  Value **arguments = ARENA_NEW(&builder.scratch, Value *, subject_arity(subject));
  TRY_ALLOC(arguments);
  TRY(accept_arguments(&builder, subject, accepted, arguments));
  TRY((subject->graph ? lower_request : lower_lone_node)(&builder, subject, arguments));
  if (builder.findings->undo_the_plan) return OK;
  TRY(prune_plan(builder.plan));
  if (!builder.rewrites->no_fusion) {
    TRY(fuse_plan(&builder));
    TRY(prune_plan(builder.plan));
    put_loops_abreast(&builder.plan->main, builder.runtime->config.threads);
  }
  TRY(schedule_plan(&builder));
  *plan = TAKE(builder.plan);
  return OK;
}

Status *plan_build(Runtime *runtime, Program *owner, const Subject *subject, const Tensor *accepted,
                   Plan **plan) {
  Rewriter *rewriter = program_rewriter(owner);
  TRY(rewriter_subject(rewriter, &subject));
  SCOPED(mutex_unlock_scoped)
  __attribute__((unused)) Mutex *held = subject->graph ? mutex_locked(&subject->graph->mutex) : NULL;
  SCOPED(findings_free) Findings findings = {.is_ordered = subject->is_partial};
  for (*plan = NULL; !*plan; findings_restart(&findings))
    TRY(attempt((Builder){runtime, owner, rewriter_settings(rewriter), .findings = &findings}, subject,
                accepted, plan));
  return OK;
}
