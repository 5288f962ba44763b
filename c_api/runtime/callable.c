// Functions that kernels call. Their programs are cached in the runtime, as the state of a kernel, so a
// callable belongs to no runtime and may outlive any.
#include "core/op/callable.h"

#include "base/stack.h"
#include "runtime/execution/program.h"
#include "runtime/lone_node.h"

typedef struct Callable {
  Object object;
  Node node;   // A call of the function.
  char *path;  // In the runtime's cache.
} Callable;

static void callable_destroy(Object *object) {
  Callable *callable = (Callable *)object;
  lone_node_free(&callable->node);
  mem_free(callable->path);
}

static const ObjectType callable_type = {"function", sizeof(Callable), callable_destroy};

static Status *find(const RunState *run, const FunctionRef *ref, Object **result) {
  SCOPED(object_release_scoped) Callable *callable = object_new(&callable_type);
  TRY_ALLOC(callable);
  Node *node = &callable->node;
  node->function = library_find(run->runtime->library, str_of(ref->name));
  REQUIRE_OR(NOT_FOUND, node->function, "Function '%s' is not defined", ref->name);
  TRY(function_signature(node->function, &node->def));
  const OpDef *def = node->def;
  node->name = def->name;
  node->op = def->name;
  node->device = "";
  TRY(attrs_put_all(&node->attrs, &ref->attrs));
  TRY(lone_node_finish(node));
  // Under the function's name, so that the program goes when the function is removed.
  SCOPED(builder_free) StrBuilder path = {0};
  builder_format(&path, "%s/ called at %p", def->name, (void *)node->function);
  TRY_ALLOC(!path.failed);
  callable->path = TAKE(path.data);
  *result = &TAKE(callable)->object;
  return OK;
}

static int num_results(const Object *callable) { return ((const Callable *)callable)->node.num_outputs; }

typedef struct CachedProgram {
  Mutex mutex;
  Callable *callable;  // The program points to its node.
  Program *program;
} CachedProgram;

static void cached_program_free(void *state) {
  CachedProgram *cached = state;
  program_release(cached->program);
  object_release(cached->callable);
}

static const OpKernel cache_row = {"_Call", .state_size = sizeof(CachedProgram),
                                   .destroy = cached_program_free};

static Status *compile_once(CachedProgram *cached, Runtime *runtime, Device *device,
                            const Callable *callable) {
  LOCK(&cached->mutex);
  if (cached->program) return OK;
  TRY(program_new(runtime, &(Subject){.node = &callable->node, .device = device}, &cached->program));
  cached->callable = object_share((Callable *)callable);
  return OK;
}

static Status *call(const RunState *state, Device *device, const Object *object,
                    const Tensor *const *arguments, int count, Tensor *results) {
  const Callable *callable = (const Callable *)object;
  const Node *node = &callable->node;
  REQUIRE(count == node->num_inputs, "Function '%s' takes %d arguments, but is given %d", node->name,
          node->num_inputs, count);
  for (int i = 0; i < count; i++)
    REQUIRE(arguments[i]->dtype == node->input_types[i],
            "Argument %d of function '%s' is %s, but is given %s", i, node->name,
            dtype_name(node->input_types[i]), dtype_name(arguments[i]->dtype));
  TRY(stack_check());
  TRY(stop_check(state->stop));
  SCOPED(kernel_release_scoped) Kernel *kernel = NULL;
  TRY(runtime_kernel(state->runtime, callable->path, &cache_row, node->name, &node->attrs, device, &kernel));
  CachedProgram *cached = kernel->state;
  TRY(compile_once(cached, state->runtime, device, callable));
  Run run = {
      .state = *state, .runtime = state->runtime, .stop = {.deadline_ns = NO_DEADLINE, .outer = state->stop}};
  run.state.stop = &run.stop;
  return program_run(cached->program, &run, arguments, results, NULL);
}

const FunctionCaller function_caller = {.find = find, .num_results = num_results, .call = call};
