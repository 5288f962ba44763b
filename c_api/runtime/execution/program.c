#include "runtime/execution/program.h"

#include "runtime/eager/handle.h"
#include "runtime/execution/changes.h"
#include "runtime/execution/interpreter.h"

// Past the first number, a plan counts on no resource that has differed. The last of all assumes nothing of
// sizes.
enum { PLANS_BY_RESOURCE = 6, MOST_PLANS = 12 };

struct Program {
  RefCount refs;
  Runtime *runtime;
  Subject subject;
  Arena arena;
  Program *root;  // The program that a client asked for: this one, or one that calls it.

  Rewriter *rewriter;  // A root's.

  Mutex compile_mutex;  // Held while compiling, and taken before the next.
  Mutex plans_mutex;    // Guards these three.
  Plan *plans[MOST_PLANS];
  int num_plans;
  Changes changes;

  // A root keeps these for all its callees, which may call each other.
  Mutex kept_mutex;
  Map functions;  // By name.
  VEC(Function *) replaced_functions;
  VEC(Program *) callees;
};

static Status *new_under(Program *root, Runtime *runtime, const Subject *subject, Program **program) {
  SCOPED(program_release_scoped) Program *made = NEW(Program);
  TRY_ALLOC(made);
  *made = (Program){.refs = 1, .runtime = runtime, .subject = *subject, .root = root ? root : made};
  if (!root) TRY(rewriter_new(runtime, subject, &made->rewriter));
  if (subject->graph) TRY(request_keep(&made->subject.request, &made->arena));
  *program = TAKE(made);
  return OK;
}

Status *program_new(Runtime *runtime, const Subject *subject, Program **program) {
  return new_under(NULL, runtime, subject, program);
}

Program *program_share(Program *program) {
  ref_acquire(&program->refs);
  return program;
}

void program_release(Program *program) {
  if (!program || !ref_release(&program->refs)) return;
  for (int i = 0; i < program->num_plans; i++) plan_release(program->plans[i]);
  changes_free(&program->changes);
  VEC_EACH (callee, &program->callees) program_release(*callee);
  MAP_EACH (entry, &program->functions) function_release(entry->value);
  VEC_EACH (function, &program->replaced_functions) function_release(*function);
  vec_free(&program->callees);
  map_free(&program->functions);
  vec_free(&program->replaced_functions);
  rewriter_free(program->rewriter);
  arena_free(&program->arena);
  if (program->root == program) weight_store_sweep(&program->runtime->weights);
  mem_free(program);
}

static Status *keep_function(Program *program, Function *function) {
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

// --- What the compiler asks ---

typedef struct Surroundings {
  Environment environment;
  Program *program;
} Surroundings;

static Program *program_of(const Environment *environment) {
  return ((const Surroundings *)environment)->program;
}

static Status *find_callee(const Environment *environment, const Node *node, const FunctionRef *ref,
                           FunctionInstance *callee) {
  Program *root = program_of(environment)->root;
  FunctionLibrary *library = NULL;
  SCOPED(function_release_scoped)
  Function *function = rewriter_find_function(root->rewriter, node, ref, &library);
  REQUIRE_OR(NOT_FOUND, function, "Function '%s' is not defined", ref->name);
  TRY(keep_function(root, function));
  callee->function = function;
  return rewriter_instantiate(root->rewriter, function, library, ref ? &ref->attrs : &node->attrs,
                              &callee->body, &callee->is_refused);
}

static Status *write_gradient(const Environment *environment, const Node *node, const char **name) {
  const Runtime *runtime = program_of(environment)->runtime;
  return runtime->write_gradient(runtime->library, node, name);
}

static Status *lower_xla(const Environment *environment, const Node *node, const Tensor *known,
                         const char **name) {
  return rewriter_lower(program_of(environment)->root->rewriter, node, known, name);
}

static Status *find_device(const Environment *environment, const char *name, bool is_soft, Device **device) {
  return runtime_device(program_of(environment)->runtime, name, is_soft, device);
}

static bool is_changing(const Environment *environment, const Variable *variable) {
  Program *program = program_of(environment);
  LOCK(&program->plans_mutex);
  return changes_include(&program->changes, variable);
}

static Status *make_kernel(const Environment *environment, const char *path, const OpKernel *op,
                           const char *name, const Attrs *attrs, Device *device, Kernel **kernel) {
  return runtime_kernel(program_of(environment)->runtime, path, op, name, attrs, device, kernel);
}

static Status *find_program(const Environment *environment, const Node *node, Device *device,
                            Program **callee) {
  Program *root = program_of(environment)->root;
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

Status *program_compile(Program *program, CompileJob *job, Plan **plan) {
  Runtime *runtime = program->runtime;
  Rewriter *rewriter = program->root->rewriter;
  Surroundings surroundings = {.environment = {.store = &runtime->weights,
                                               .threads = runtime->config.threads,
                                               .soft_placement = runtime->config.soft_placement,
                                               .is_int8 = runtime->config.precision == PRECISION_INT8,
                                               .find_callee = find_callee,
                                               .write_gradient = write_gradient,
                                               .lower_xla = lower_xla,
                                               .find_device = find_device,
                                               .unpack = packed_component,
                                               .is_changing = is_changing,
                                               .make_kernel = make_kernel,
                                               .find_program = find_program},
                               .program = program};
  job->subject = &program->subject;
  job->no_folding = rewriter_settings(rewriter)->no_folding;
  job->no_fusion = rewriter_settings(rewriter)->no_fusion;
  TRY(rewriter_subject(rewriter, &job->subject));
  Status *status = compile(&surroundings.environment, job, plan);
  weight_store_sweep(&runtime->weights);
  return status;
}

// --- What a new plan is for ---

static bool is_packed(const Tensor *tensor) {
  const Resource *resource = tensor_resource(tensor);
  return resource && resource->object.type == &packed_type;
}

static void open_sizes(Shape *shape, const Shape *other, bool only_unknown) {
  for (int axis = 0; shape->rank == other->rank && axis < shape->rank; axis++)
    if (only_unknown ? other->dims[axis] == UNKNOWN : other->dims[axis] != shape->dims[axis])
      shape->dims[axis] = UNKNOWN;
}

// The sizes that the graph or the function leaves open are open from the start.
static void open_declared_sizes(const Program *program, Tensor *accepted) {
  const Subject *subject = &program->subject;
  if (subject->graph) {
    LOCK(&subject->graph->mutex);
    for (int i = 0; i < subject->request.num_feeds; i++) {
      const Attr *declared = attrs_find(&subject->request.feeds[i].node->attrs, "shape");
      if (declared && declared->kind == ATTR_SHAPE && declared->count == 1)
        open_sizes(&accepted[i].shape, declared->shapes, true);
    }
  }
}

// Opens the sizes that have differed. A packed handle always stays, since the compiler takes it apart. False
// if the plan is to assume nothing of the open sizes.
static bool choose_accepted(Program *program, const Tensor *const *arguments, Tensor *accepted) {
  int count = subject_arity(&program->subject);
  bool are_modest = true;
  for (int i = 0; i < count; i++) {
    accepted[i] = *arguments[i];
    if (!tensor_resource(&accepted[i]) || tensor_rank(&accepted[i]) > 0)
      accepted[i] = (Tensor){arguments[i]->dtype, .shape = arguments[i]->shape};
    for (int axis = 0; axis < tensor_rank(&accepted[i]); axis++)
      are_modest &= tensor_dim(&accepted[i], axis) <= INT32_MAX;
  }
  open_declared_sizes(program, accepted);
  LOCK(&program->plans_mutex);
  bool is_last = program->num_plans >= MOST_PLANS - 1;
  for (int p = 0; p < program->num_plans; p++)
    for (int i = 0; i < count; i++) {
      const Tensor *earlier = &program->plans[p]->accepted[i];
      if (is_last)
        shape_relax(&accepted[i].shape, &earlier->shape);
      else
        open_sizes(&accepted[i].shape, &earlier->shape, false);
      if (program->num_plans >= PLANS_BY_RESOURCE && !is_packed(&accepted[i]) &&
          tensor_resource(earlier) != tensor_resource(&accepted[i]))
        accepted[i] = (Tensor){accepted[i].dtype, .shape = accepted[i].shape};
    }
  return are_modest && !is_last;
}

static Status *compile_for(Program *program, const Tensor *const *arguments, StrBuilder *listing,
                           Plan **plan) {
  SCOPED(mem_free_scoped) Tensor *accepted = NEW_ARRAY(Tensor, subject_arity(&program->subject));
  TRY_ALLOC(accepted);
  bool has_samples = choose_accepted(program, arguments, accepted);
  CompileJob job = {.accepted = accepted, .arguments = has_samples ? arguments : NULL, .listing = listing};
  return program_compile(program, &job, plan);
}

Status *program_list(Program *program, const Tensor *const *arguments, StrBuilder *listing) {
  SCOPED(plan_release_scoped) Plan *plan = NULL;
  LOCK(&program->compile_mutex);
  return compile_for(program, arguments, listing, &plan);
}

// --- Finding a plan ---

// A plan, and an activation of it that has the request's sizes.
typedef struct Binding {
  Plan *plan;
  Activation *activation;
} Binding;

static void binding_end(Binding *binding) {
  activation_free(binding->activation);
  plan_release_scoped(&binding->plan);
}

// Leaves the binding empty if a guard refuses the request.
static Status *try_guards(Plan *plan, const Tensor *const *arguments, Binding *binding) {
  SCOPED(activation_free_scoped) Activation *activation = NULL;
  bool passes = false;
  TRY(activation_take(plan, &activation));
  TRY(sizes_bind(&plan->sizes, arguments, activation->sizes, &passes));
  if (passes) {
    ref_acquire(&plan->refs);
    *binding = (Binding){plan, TAKE(activation)};
  } else {
    activation_return(TAKE(activation));
  }
  return OK;
}

static bool suits(const Plan *plan, const Tensor *const *arguments) {
  for (int i = 0; i < plan->main.num_arguments; i++)
    if (arguments[i]->dtype == DT_RESOURCE && !plan->accepted[i].data && is_packed(arguments[i]))
      return false;
  return plan_accepts(plan, arguments);
}

// With the mutex.
static void drop_stale_plans(Program *program, bool drops_all) {
  int kept = 0;
  for (int i = 0; i < program->num_plans; i++) {
    if (!drops_all && changes_check(&program->changes, &program->plans[i]->assumptions))
      program->plans[kept++] = program->plans[i];
    else
      plan_release(program->plans[i]);
  }
  program->num_plans = kept;
}

// The oldest plan comes first, as it assumes the most. So a request keeps its plan, and with that its exact
// answer.
static Status *find_plan(Program *program, const Tensor *const *arguments, Binding *binding) {
  LOCK(&program->plans_mutex);
  if (UNLIKELY(changes_have_ended(&program->changes))) drop_stale_plans(program, true);
  for (int i = 0; i < program->num_plans && !binding->plan; i++) {
    Plan *plan = program->plans[i];
    if (!suits(plan, arguments)) continue;
    if (LIKELY(changes_check(&program->changes, &plan->assumptions))) {
      TRY(try_guards(plan, arguments, binding));
    } else {
      drop_stale_plans(program, false);
      break;
    }
  }
  return OK;
}

static Status *add_plan(Program *program, const Tensor *const *arguments, Binding *binding) {
  LOCK(&program->compile_mutex);
  TRY(find_plan(program, arguments, binding));
  if (binding->plan) return OK;
  SCOPED(plan_release_scoped) Plan *plan = NULL;
  TRY(compile_for(program, arguments, NULL, &plan));
  TRY(try_guards(plan, arguments, binding));
  REQUIRE_OR(INTERNAL, binding->plan, "A new plan refuses the request that it was made for");
  if (plan->is_provisional) return OK;
  LOCK(&program->plans_mutex);
  if (program->num_plans == MOST_PLANS) plan_release(program->plans[--program->num_plans]);
  program->plans[program->num_plans++] = TAKE(plan);
  return OK;
}

Status *program_run(Program *program, Run *run, const Tensor *const *arguments, Tensor *results,
                    const DeviceName **devices) {
  SCOPED(binding_end) Binding binding = {0};
  TRY(find_plan(program, arguments, &binding));
  if (UNLIKELY(!binding.plan)) TRY(add_plan(program, arguments, &binding));
  TRY(plan_run(binding.activation, run, arguments, results));
  activation_return(TAKE(binding.activation));
  for (int i = 0; devices && i < binding.plan->main.yield->num_inputs; i++) {
    const Resource *resource = tensor_resource(&results[i]);
    const DeviceName *device = resource ? resource->device : binding.plan->devices[i];
    if (device) devices[i] = device;
  }
  return OK;
}
