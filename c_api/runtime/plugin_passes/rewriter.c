#include "runtime/plugin_passes/rewriter.h"

#include "graph/function.h"
#include "runtime/plugin_passes/graph_optimizers.h"
#include "runtime/plugin_passes/registry.h"
#include "stablehlo/stablehlo.h"

// A function, for one set of attrs.
typedef struct Instance {
  const FunctionBody *original, *body;
  Function *rewritten;  // If a function pass changed it.
  Optimized optimized;
  FunctionBody optimized_body;  // It borrows from `optimized`, but for its arguments.
} Instance;

// Where the names in a graph are found, if not in the runtime's library.
typedef struct Origin {
  const Graph *graph;
  FunctionLibrary *library;
} Origin;

struct Rewriter {
  FunctionLibrary *library;
  FunctionLibrary *lowered;  // For the Xla* nodes that are in no function.
  Rewrites settings;
  bool has_passes;  // It had when it was made. If not, nothing below is used.

  bool has_subject;
  Subject subject;
  Optimized optimized;

  Mutex mutex;  // Guards what follows.
  VEC(Instance *) instances;
  VEC(Origin) origins;
};

Status *rewriter_new(Runtime *runtime, const Subject *subject, Rewriter **rewriter) {
  Rewriter made = {.library = runtime->library, .settings = runtime->config.rewrites};
  if (subject->node) TRY(rewrites_parse(attr_str(&subject->node->attrs, "config_proto"), &made.settings));
  SCOPED(passes_free) Passes passes = {0};
  TRY(passes_list(&passes));
  made.has_passes = passes.count;
  VEC_EACH (pass, &passes) {
    made.settings.no_folding |= (*pass)->no_folding && !made.settings.no_optimizers;
    made.settings.no_fusion |= (*pass)->no_fusion && !made.settings.no_optimizers;
  }
  TRY_ALLOC(*rewriter = mem_copy(&made, sizeof made));
  return OK;
}

static void instance_free(Instance *instance) {
  vec_free(&instance->optimized_body.arguments);
  optimized_free(&instance->optimized);
  function_release_scoped(&instance->rewritten);
  mem_free(instance);
}
DEFINE_SCOPED(Instance, instance_free)

void rewriter_free(Rewriter *rewriter) {
  if (!rewriter) return;
  VEC_EACH (instance, &rewriter->instances) instance_free(*instance);
  vec_free(&rewriter->instances);
  vec_free(&rewriter->origins);
  optimized_free(&rewriter->optimized);
  library_free(rewriter->lowered);
  mem_free(rewriter);
}

const Rewrites *rewriter_settings(const Rewriter *rewriter) { return &rewriter->settings; }

static Status *optimize_subject(Rewriter *rewriter, const Subject *subject) {
  SCOPED(optimized_free) Optimized optimized = {0};
  TRY(optimize_graph(subject->graph, &subject->request, false, rewriter->library, &rewriter->settings,
                     &optimized));
  rewriter->subject = *subject;
  if (!optimized.graph) return OK;
  LOCK(&rewriter->mutex);
  TRY_ALLOC(VEC_PUSH(&rewriter->origins, (Origin){optimized.graph, optimized.graph->library}));
  rewriter->subject.graph = optimized.graph;
  rewriter->subject.request.feeds = optimized.feeds.items;
  rewriter->subject.request.fetches = optimized.fetches.items;
  rewriter->subject.request.targets = optimized.targets.items;
  SWAP(rewriter->optimized, optimized);
  return OK;
}

Status *rewriter_subject(Rewriter *rewriter, const Subject **subject) {
  if (!rewriter->has_passes || !(*subject)->graph) return OK;
  if (!rewriter->has_subject) TRY(optimize_subject(rewriter, *subject));
  rewriter->has_subject = true;
  *subject = &rewriter->subject;
  return OK;
}

static FunctionLibrary *origin_of(Rewriter *rewriter, const Graph *graph) {
  if (!rewriter->has_passes) return NULL;
  LOCK(&rewriter->mutex);
  VEC_EACH (origin, &rewriter->origins)
    if (origin->graph == graph) return origin->library;
  return NULL;
}

static bool is_lowered(const char *name) { return str_starts_with(str_of(name), LOWERED_PREFIX); }

// A function's body has a library of its own, so all programs share what is lowered there.
static FunctionLibrary *home_of_lowered(Rewriter *rewriter, const Node *node) {
  if (node->graph && node->graph->library != rewriter->library) return node->graph->library;
  LOCK(&rewriter->mutex);
  if (!rewriter->lowered) status_free(library_new(&rewriter->lowered));
  return rewriter->lowered;
}

Status *rewriter_lower(Rewriter *rewriter, const Node *node, const Tensor *known, const char **name) {
  FunctionLibrary *home = home_of_lowered(rewriter, node);
  TRY_ALLOC(home);
  SCOPED(function_release_scoped) Function *function = NULL;
  TRY(stablehlo_function(node, known, rewriter->library, home, &function));
  *name = function_name(function);
  return OK;
}

Function *rewriter_find_function(Rewriter *rewriter, const Node *node, const FunctionRef *ref,
                                 FunctionLibrary **library) {
  *library = rewriter->library;
  FunctionLibrary *home = ref && is_lowered(ref->name) ? home_of_lowered(rewriter, node) : NULL;
  if (home) return library_find(home, str_of(ref->name));
  FunctionLibrary *origin = origin_of(rewriter, node->graph);
  if (!ref && !origin) return function_share(node->function);
  Str name = str_of(ref ? ref->name : node->op);
  SCOPED(function_release_scoped) Function *usual = library_find(*library, name);
  SCOPED(function_release_scoped) Function *brought = origin ? library_find(origin, name) : NULL;
  if (!brought) return usual || ref ? TAKE(usual) : function_share(node->function);
  // A mere copy counts as the original, so that recursion is recognised.
  bool is_copy = false;
  if (usual && succeeded(functions_equal(usual, brought, &is_copy)) && is_copy) return TAKE(usual);
  *library = origin;
  return TAKE(brought);
}

static Status *instantiate(Function *function, FunctionLibrary *library, const Attrs *attrs,
                           const FunctionBody **body) {
  return status_prefix(function_instantiate(function, library, attrs, body),
                       "In function '%s': ", function_name(function));
}

static Status *run_function_passes(Function *function, Function **rewritten) {
  SCOPED(passes_free) Passes passes = {0};
  TRY(passes_list(&passes));
  const char *name = function_name(function);
  VEC_EACH (pass, &passes) {
    if (!(*pass)->rewrite) continue;
    SCOPED(builder_free) StrBuilder bytes = {0};
    TRY((*pass)->rewrite(*pass, name, function_encoded(*rewritten ? *rewritten : function), &bytes));
    if (!bytes.size) continue;
    SCOPED(function_release_scoped) Function *next = NULL;
    TRY(status_prefix(function_from_encoded(builder_str(&bytes), &next),
                      "A pass made function '%s' invalid: ", name));
    REQUIRE(text_equal(function_name(next), name), "A pass renamed function '%s'", name);
    SWAP(*rewritten, next);
  }
  return OK;
}

static Status *optimize_body(Rewriter *rewriter, FunctionLibrary *library, Instance *instance) {
  const FunctionBody *body = instance->body;
  SCOPED(vec_free) Ports arguments = {0};
  VEC_EACH (node, &body->arguments) TRY_ALLOC(VEC_PUSH(&arguments, (Port){*node}));
  Request request = {.feeds = arguments.items,
                     .fetches = body->results.items,
                     .targets = body->effects.items,
                     .num_feeds = (int)arguments.count,
                     .num_fetches = (int)body->results.count,
                     .num_targets = (int)body->effects.count};
  Optimized *optimized = &instance->optimized;
  TRY(optimize_graph(body->graph, &request, true, library, &rewriter->settings, optimized));
  if (!optimized->graph) return OK;
  FunctionBody *made = &instance->optimized_body;
  *made = (FunctionBody){optimized->graph, .results = {optimized->fetches.items, optimized->fetches.count},
                         .effects = optimized->targets, .names_its_effects = body->names_its_effects};
  VEC_EACH (port, &optimized->feeds) TRY_ALLOC(VEC_PUSH(&made->arguments, port->node));
  instance->body = made;
  return OK;
}

// `*body` is the original, and becomes the rewritten one.
static Status *rewrite_body(Rewriter *rewriter, Function *function, FunctionLibrary *library,
                            const Attrs *attrs, const FunctionBody **body) {
  LOCK(&rewriter->mutex);
  VEC_EACH (known, &rewriter->instances)
    if ((*known)->original == *body) return *body = (*known)->body, OK;
  SCOPED(instance_free_scoped) Instance *instance = NEW(Instance);
  TRY_ALLOC(instance && VEC_RESERVE(&rewriter->instances, rewriter->instances.count + 1));
  instance->original = *body;
  instance->body = *body;
  TRY(run_function_passes(function, &instance->rewritten));
  if (instance->rewritten) TRY(instantiate(instance->rewritten, library, attrs, &instance->body));
  TRY(optimize_body(rewriter, library, instance));
  *body = instance->body;
  if (instance->optimized.graph) library = instance->optimized.graph->library;
  if (library != rewriter->library)
    TRY_ALLOC(VEC_PUSH(&rewriter->origins, (Origin){(*body)->graph, library}));
  rewriter->instances.items[rewriter->instances.count++] = TAKE(instance);
  return OK;
}

Status *rewriter_instantiate(Rewriter *rewriter, Function *function, FunctionLibrary *library,
                             const Attrs *attrs, const FunctionBody **body, bool *is_refused) {
  TRY(instantiate(function, library, attrs, body));
  if (is_lowered(function_name(function))) return OK;
  Status *status = rewriter->has_passes ? rewrite_body(rewriter, function, library, attrs, body) : OK;
  *is_refused |= status != OK;
  return status;
}
