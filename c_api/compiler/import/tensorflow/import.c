// Importing a subject, again and again until no guess turns out wrong.
#include "compiler/import/tensorflow/importer.h"

// An open size is a symbol. Unless it is zero now, it is guarded to stay positive, which spares later
// reasoning that case.
static void open_sizes(Module *module, Value *argument, const Shape *accepted, const Tensor *sample) {
  if (!sample) {
    ir_set_shape(module, argument, accepted);
    return;
  }
  Dims dims = dims_of_shape(&sample->shape);
  for (int axis = 0; axis < dims.rank; axis++) {
    int64_t size = tensor_dim(sample, axis);
    if (shape_dim(accepted, axis) != UNKNOWN) continue;
    Symbol symbol = {.kind = SYMBOL_ARGUMENT, .index = argument->index, .axis = axis};
    dims.at[axis] = dim_symbol(&module->dims, symbol, size);
    if (size) dim_assume_at_least(dims.at[axis], DIM(1));
  }
  const Dims *kept = module_copy(module, &dims, sizeof dims);
  if (kept) argument->shape = kept;
}

static Status *accept_arguments(Importer *importer, const CompileJob *job, Edge *edges) {
  Module *module = importer->module;
  int count = subject_arity(job->subject);
  TRY_ALLOC(ir_add_arguments(module, &module->body, NULL, count));
  for (int i = 0; i < count; i++) {
    Value *argument = module->body.arguments[i];
    argument->dtype = job->accepted[i].dtype;
    open_sizes(module, argument, &job->accepted[i].shape, job->arguments ? job->arguments[i] : NULL);
    edges[i] = (Edge){.value = argument, .device = job->subject->device->name};
    if (job->accepted[i].data) edges[i].value = ir_constant(module, &job->accepted[i]);
  }
  return module_status(module);
}

static Status *give_results(Site *site, const Edge *edges, int count, Imported *imported) {
  Module *module = site->importer->module;
  Value **results = MODULE_NEW(module, Value *, count);
  TRY_ALLOC(imported->devices = MODULE_NEW(module, const DeviceName *, count));
  for (int i = 0; i < count; i++) {
    results[i] = gate(site, &edges[i]);
    imported->devices[i] = edges[i].device;
  }
  TRY_ALLOC(ir_add_yield(&site->b, &module->body, results, count));
  return OK;
}

static Status *import_lone_node(Importer *importer, const Subject *subject, Edge *arguments,
                                Imported *imported) {
  const Node *node = subject->node;
  Scope scope = {.path = "", .device = subject->device};
  Site site;
  TRY(site_begin(importer, &scope, node, subject->device, &site));
  site.is_required = true;
  for (int i = 0; i < node->num_inputs; i++) {
    site.edges[i] = arguments[i];
    site.inputs[i] = arguments[i].value;
  }
  TRY(import_site(&site));
  return give_results(&site, site.outputs, node->num_outputs, imported);
}

static bool is_not_fed(void *scope, const Node *node, Port source) {
  return source.index == CONTROL_EDGE || !port_edge(scope, source);
}

static Status *feed(Site *site, Scope *scope, Port port, const Edge *edge) {
  NodeState *state = &scope->nodes[port.node->id];
  if (!state->fed) TRY_ALLOC(state->fed = ARENA_NEW(&site->importer->scratch, Edge, port.node->num_outputs));
  state->fed[port.index] = *edge;
  // A control edge from a placeholder asks for nothing but its feed.
  state->is_imported = str_starts_with(str_of(port.node->op), "Placeholder") && !port.node->function;
  if (state->is_imported) state->done = arrival(site, edge);
  return OK;
}

// A target runs for its own sake, even if it only passes on another node's output.
static void keep_target(const Scope *scope, const Node *target) {
  const NodeState *state = &scope->nodes[target->id];
  for (int i = 0; state->outputs && !state->frame && i < target->num_outputs; i++) {
    Instr *producer = state->outputs[i].value->producer;
    if (producer && !ir_is_total(producer)) producer->is_kept = true;
  }
}

static Status *list_roots(const Request *request, Scope *scope, Nodes *roots) {
  for (int i = 0; i < request->num_targets; i++) {
    TRY_ALLOC(VEC_PUSH(roots, request->targets[i]));
    scope->nodes[request->targets[i]->id].is_required = true;
  }
  for (const Port *fetch = request->fetches; fetch < request->fetches + request->num_fetches; fetch++) {
    if (port_edge(scope, *fetch)) continue;
    TRY_ALLOC(VEC_PUSH(roots, fetch->node));
    scope->nodes[fetch->node->id].used |= output_bit(fetch->index);
    scope->nodes[fetch->node->id].is_fetched = true;
  }
  return OK;
}

static Status *import_request(Importer *importer, const Subject *subject, Edge *arguments,
                              Imported *imported) {
  static const Node outside = {.name = "_results", .op = "Identity"};
  const Request *request = &subject->request;
  Scope scope = {.path = "", .device = subject->device};
  Site site;
  TRY(scope_open(importer, &scope, subject->graph));
  TRY(site_begin(importer, &scope, &outside, subject->device, &site));
  for (int i = 0; i < request->num_feeds; i++) TRY(feed(&site, &scope, request->feeds[i], &arguments[i]));
  SCOPED(vec_free) Nodes roots = {0};
  SCOPED(vec_free) Nodes order = {0};
  TRY(list_roots(request, &scope, &roots));
  TRY(graph_walk(subject->graph, roots.items, roots.count, is_not_fed, &scope, &order));
  TRY(import_nodes(importer, &scope, &order));

  Edge *results = ARENA_NEW(&importer->scratch, Edge, request->num_fetches);
  TRY_ALLOC(results);
  for (int i = 0; i < request->num_fetches; i++)
    TRY(result_edge(&site, &scope, request->fetches[i], &results[i]));
  for (int i = 0; i < request->num_targets; i++) keep_target(&scope, request->targets[i]);
  return give_results(&site, results, request->num_fetches, imported);
}

static void importer_end(Importer *importer) {
  map_free(&importer->joins);
  arena_free(&importer->scratch);
  module_free_scoped(&importer->module);
}

// Leaves the module NULL if the attempt must be made again.
static Status *attempt(const Environment *environment, const CompileJob *job, Findings *findings,
                       Imported *imported) {
  static const Tensor no_tensor = {.shape = {UNKNOWN}};
  SCOPED(importer_end)
  Importer importer = {.environment = environment,
                       .findings = findings,
                       .folds = !job->no_folding,
                       .is_plain = job->no_folding || job->no_fusion || findings->is_ordered};
  TRY(module_new(environment->store, environment->threads, &importer.module));
  Module *module = importer.module;
  module->widens_halves = findings->widens_halves && !importer.is_plain;
  importer.region = &module->body;
  importer.region->may_block = job->subject->is_partial;
  importer.dead = ir_new_value(module, DT_INVALID, &(Dims){UNKNOWN});
  Edge *arguments = ARENA_NEW(&importer.scratch, Edge, subject_arity(job->subject));
  TRY_ALLOC(arguments && module_is_sound(module));
  importer.dead->constant = &no_tensor;
  TRY(accept_arguments(&importer, job, arguments));
  TRY((job->subject->graph ? import_request : import_lone_node)(&importer, job->subject, arguments,
                                                                imported));
  TRY(module_status(module));
  if (findings->must_retry) return OK;
  imported->module = TAKE(importer.module);
  imported->is_plain = importer.is_plain;
  imported->lacks_a_function = importer.lacks_a_function;
  return OK;
}

Status *import_subject(const Environment *environment, const CompileJob *job, Imported *imported) {
  SCOPED(findings_free) Findings findings = {.is_ordered = job->subject->is_partial};
  for (*imported = (Imported){0}; !imported->module; findings_restart(&findings))
    TRY(attempt(environment, job, &findings, imported));
  return OK;
}
