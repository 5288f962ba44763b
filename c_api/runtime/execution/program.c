#include "runtime/execution/program.h"

#include "runtime/eager/handle.h"
#include "runtime/execution/interpreter.h"

enum { EXACT_PLANS = 6, GENERAL_PLAN = EXACT_PLANS };

struct Program {
  RefCount refs;
  Runtime *runtime;
  Subject subject;
  Arena arena;
  Program *root;  // The program that a client asked for: this one, or one that calls it.

  Rewriter *rewriter;  // A root's.

  Mutex plans_mutex;
  Plan *plans[EXACT_PLANS + 1];  // Any may be NULL.

  // A root keeps these for all its callees, which may call each other.
  Mutex kept_mutex;
  Map functions;  // By name.
  VEC(Function *) replaced_functions;
  VEC(Program *) callees;
};

static Status *new_under(Program *root, Runtime *runtime, const Subject *subject, Program **program) {
  SCOPED(program_release_scoped) Program *made = NEW(Program);
  TRY_ALLOC(made);
  *made = (Program){1, runtime, *subject, .root = root ? root : made};
  if (!root) TRY(rewriter_new(runtime, subject, &made->rewriter));
  if (subject->graph) TRY(request_keep(&made->subject.request, &made->arena));
  *program = TAKE(made);
  return OK;
}

Status *program_new(Runtime *runtime, const Subject *subject, Program **program) {
  return new_under(NULL, runtime, subject, program);
}

Rewriter *program_rewriter(const Program *program) { return program->root->rewriter; }

Program *program_share(Program *program) {
  ref_acquire(&program->refs);
  return program;
}

void program_release(Program *program) {
  if (!program || !ref_release(&program->refs)) return;
  for (size_t i = 0; i < COUNT_OF(program->plans); i++) plan_release_scoped(&program->plans[i]);
  VEC_EACH (callee, &program->callees) program_release(*callee);
  MAP_EACH (entry, &program->functions) function_release(entry->value);
  VEC_EACH (function, &program->replaced_functions) function_release(*function);
  vec_free(&program->callees);
  map_free(&program->functions);
  vec_free(&program->replaced_functions);
  rewriter_free(program->rewriter);
  arena_free(&program->arena);
  mem_free(program);
}

Status *program_keep_function(Program *program, Function *function) {
  Program *root = program->root;
  Str name = str_of(function_name(function));
  LOCK(&root->kept_mutex);
  Function *kept = map_get(&root->functions, name);
  if (kept == function) return OK;
  TRY_ALLOC(VEC_RESERVE(&root->replaced_functions, root->replaced_functions.count + 1));
  TRY_ALLOC(map_put(&root->functions, name, function));
  function_share(function);
  if (kept) root->replaced_functions.items[root->replaced_functions.count++] = kept;
  return OK;
}

bool program_may_call(Program *program, const char *function) {
  LOCK(&program->kept_mutex);
  const Node *node = program->subject.node;
  return (node && node_is(node, function)) || map_get(&program->functions, str_of(function));
}

Status *program_callee(Program *program, const Node *node, Device *device, Program **callee) {
  Program *root = program->root;
  LOCK(&root->kept_mutex);
  VEC_EACH (known, &root->callees) {
    *callee = *known;
    if ((*known)->subject.node == node && (*known)->subject.device == device) return OK;
  }
  TRY_ALLOC(VEC_RESERVE(&root->callees, root->callees.count + 1));
  TRY(new_under(root, root->runtime, &(Subject){.node = node, .device = device}, callee));
  root->callees.items[root->callees.count++] = *callee;
  return OK;
}

static bool is_packed(const Tensor *tensor) {
  const Resource *resource = tensor_resource(tensor);
  return resource && resource->object.type == &packed_type;
}

// Keeps only what the arguments have in common with those of every plan so far. A packed handle stays, since
// the planner takes it apart.
static void generalise(const Program *program, Tensor *accepted, int count) {
  for (size_t p = 0; p < COUNT_OF(program->plans); p++) {
    for (int i = 0; program->plans[p] && i < count; i++) {
      const Tensor *earlier = &program->plans[p]->accepted[i];
      if (is_packed(&accepted[i])) continue;
      if (tensor_resource(earlier) != tensor_resource(&accepted[i])) accepted[i].data = NULL;
      shape_relax(&accepted[i].shape, &earlier->shape);
    }
  }
}

static Status *add_plan(Program *program, const Tensor *const *arguments, Plan **plan) {
  int count = subject_arity(&program->subject), place = 0;
  SCOPED(mem_free_scoped) Tensor *accepted = NEW_ARRAY(Tensor, count);
  TRY_ALLOC(accepted);
  for (int i = 0; i < count; i++) {
    accepted[i] = *arguments[i];
    if (!tensor_resource(&accepted[i]) || tensor_rank(&accepted[i]) > 0) accepted[i].data = NULL;
  }
  while (place < GENERAL_PLAN && program->plans[place]) place++;
  if (place == GENERAL_PLAN) generalise(program, accepted, count);
  TRY(plan_build(program->runtime, program, &program->subject, accepted, plan));
  if ((*plan)->is_provisional) return OK;
  plan_release_scoped(&program->plans[place]);
  ref_acquire(&(*plan)->refs);
  program->plans[place] = *plan;
  return OK;
}

static bool suits(const Plan *plan, const Tensor *const *arguments) {
  for (int i = 0; i < plan->main.num_arguments; i++)
    if (arguments[i]->dtype == DT_RESOURCE && !plan->accepted[i].data && is_packed(arguments[i]))
      return false;
  return plan_accepts(plan, arguments);
}

static Status *find_plan(Program *program, const Tensor *const *arguments, Plan **plan) {
  LOCK(&program->plans_mutex);
  for (size_t i = 0; i < COUNT_OF(program->plans); i++) {
    Plan *known = program->plans[i];
    if (!known || !suits(known, arguments)) continue;
    if (LIKELY(plan_holds(known))) {
      ref_acquire(&known->refs);
      *plan = known;
      return OK;
    }
    plan_release(TAKE(program->plans[i]));
  }
  return add_plan(program, arguments, plan);
}

Status *program_run(Program *program, Run *run, const Tensor *const *arguments, Tensor *results,
                    const DeviceName **devices) {
  SCOPED(plan_release_scoped) Plan *plan = NULL;
  TRY(find_plan(program, arguments, &plan));
  TRY(plan_run(plan, run, arguments, results));
  for (int i = 0; devices && i < plan->main.num_results; i++) {
    const Resource *resource = tensor_resource(&results[i]);
    const DeviceName *device = resource ? resource->device : plan->main.results[i]->device;
    if (device) devices[i] = device;
  }
  return OK;
}
