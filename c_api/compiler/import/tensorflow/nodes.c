// Turning each node into instructions, constants, or nothing at all.
#include "compiler/import/tensorflow/importer.h"
#include "stablehlo/stablehlo.h"

static Status *import_identity(Site *site) {
  for (int i = 0; i < site->node->num_outputs; i++) pass_input(site, i, i);
  return OK;
}

static Status *import_const(Site *site) {
  const Tensor *value = attr_tensor(site->attrs, "value");
  if (!value || value->dtype != site->node->output_types[0]) return import_kernel(site);
  give_output(site, 0, ir_constant(site->b.module, value));
  return OK;
}

static Status *import_no_op(Site *site) { return OK; }

// It comes after its inputs, and is alive even if they are not.
static Status *import_trigger(Site *site) {
  site->done = site->scope->predicate;
  if (!site->importer->findings->is_ordered) return OK;
  Instr *trigger = ir_add(&site->b, IR_JOIN, NULL, 0, 0);
  TRY_ALLOC(trigger);
  trigger->runs_if_dead = true;
  site->done = ir_done(site->b.module, trigger);
  return OK;
}

static Status *import_read(Site *site) {
  Value *value;
  Instr *reader;
  TRY(read_variable(site, site->inputs[0], site->node->output_types[0], &value, &reader));
  give_output(site, 0, value);
  if (reader && reader->opcode == IR_OPAQUE) finish_node_instr(site, reader);
  return OK;
}

static const struct {
  const char *op;
  Status *(*import)(Site *site);
} own_imports[] = {
    {"Const", import_const},
    {"Identity", import_identity},
    {"ReadVariableOp", import_read},
    {"NoOp", import_no_op},
    {"VarHandleOp", import_variable},
    {"Variable", import_variable},
    {"VariableV2", import_variable},
    {"IdentityN", import_identity},
    {"RefIdentity", import_identity},
    {"StopGradient", import_identity},
    {"PreventGradient", import_identity},
    {"PlaceholderWithDefault", import_identity},
    {"LoopCond", import_identity},
    {"ControlTrigger", import_trigger},
    {"Switch", import_switch},
    {"RefSwitch", import_switch},
    {"Merge", import_merge},
    {"RefMerge", import_merge},
    {"PartitionedCall", import_call},
    {"StatefulPartitionedCall", import_call},
    {"SymbolicGradient", import_symbolic_gradient},
    {"If", import_if},
    {"StatelessIf", import_if},
    {"Case", import_case},
    {"StatelessCase", import_case},
    {"While", import_while},
    {"StatelessWhile", import_while},
};

static Status *import_op(Site *site) {
  if (site->node->function) return import_call(site);
  if (stablehlo_lowers(site->node)) return import_xla(site);
  if (is_expanded(site->node)) return import_expanded(site);
  for (size_t i = 0; i < COUNT_OF(own_imports); i++)
    if (node_is(site->node, own_imports[i].op)) return own_imports[i].import(site);
  return import_kernel(site);
}

bool is_merge(const Node *node) { return node_is(node, "Merge") || node_is(node, "RefMerge"); }

static bool is_always_dead(const Site *site) {
  const Node *node = site->node;
  const Value *dead = site->importer->dead;
  if (!is_merge(node))
    return site->b.predicate == dead && !node_is(node, "ControlTrigger") && !node_is(node, "_Send");
  for (int i = 0; i < node->num_inputs; i++)
    if (site->edges[i].predicate != dead) return false;
  return true;
}

static Status *check_references(const Site *site) {
  for (int i = 0; i < site->node->num_inputs; i++)
    REQUIRE(!dtype_is_ref(site->node->input_types[i]) || site->inputs[i]->is_ref || !site->inputs[i]->dtype,
            "Input %d of node %s must be a variable, and cannot be fed", i, site->node->name);
  return OK;
}

static Status *add_failure(Site *site, Status *mistake) {
  Module *module = site->b.module;
  if (!VEC_PUSH(&module->statuses, mistake)) {
    status_free(mistake);
    return out_of_memory();
  }
  Instr *instr = add_node_instr(site, IR_FAIL, site->inputs, site->node->num_inputs);
  TRY_ALLOC(instr);
  instr->error = mistake;
  finish_node_instr(site, instr);
  if (site->node->def->is_stateful) ir_mark_effect(instr);
  return OK;
}

Status *import_site(Site *site) {
  Importer *importer = site->importer;
  importer->num_imported++;
  site->done = site->b.predicate;
  if (is_always_dead(site)) {
    site->b.predicate = importer->dead;
    site->done = importer->dead;
    for (int i = 0; i < site->node->num_outputs; i++) give_output(site, i, importer->dead);
    return OK;
  }
  SCOPED(status_free_scoped) Status *mistake = check_references(site);
  if (!mistake) mistake = import_op(site);
  TRY(module_status(importer->module));
  if (!mistake || mistake->code == RESOURCE_EXHAUSTED || importer->is_refused) return TAKE(mistake);
  return add_failure(site, TAKE(mistake));
}

Status *site_begin(Importer *importer, const Scope *scope, const Node *node, Device *device, Site *site) {
  Origin origin = {.scope = scope->path, .name = node->name, .op = node->op, .device = device};
  *site = (Site){.importer = importer,
                 .scope = scope,
                 .node = node,
                 .attrs = &node->attrs,
                 .b = {.module = importer->module,
                       .region = importer->region,
                       .origin = module_copy(importer->module, &origin, sizeof origin),
                       .predicate = scope->predicate},
                 .edges = ARENA_NEW(&importer->scratch, Edge, node->num_inputs + node->num_outputs),
                 .inputs = ARENA_NEW(&importer->scratch, Value *, node->num_inputs),
                 .controls = scope->predicate,
                 .used = UINT64_MAX};
  TRY_ALLOC(site->b.origin && site->edges && site->inputs);
  site->outputs = site->edges + node->num_inputs;
  return OK;
}

static Status *place(const Importer *importer, const Scope *scope, const Node *node, Device **device) {
  const Environment *environment = importer->environment;
  *device = scope->device;
  if (!node->device || !*node->device) return OK;
  bool is_soft = environment->soft_placement || scope->function;
  return status_prefix(environment->find_device(environment, node->device, is_soft, device),
                       "Cannot assign a device for operation %s: ", node->name);
}

// An op that names a device takes its own part of a packed handle.
static void unpack(const Site *site, Edge *edge) {
  const Node *node = site->node;
  if (!edge->value->constant || !node->device || !*node->device || node->function) return;
  const Tensor *part = site->importer->environment->unpack(edge->value->constant, site_device(site)->name);
  if (part) edge->value = ir_constant(site->b.module, part);
}

static Status *read_reference(Site *site, Value *handle, DType dtype, Edge *edge) {
  Importer *importer = site->importer;
  Alias alias = {handle, importer->num_reference_writes, importer->loop_depth};
  TRY_ALLOC(edge->alias = arena_copy(&importer->scratch, &alias, sizeof alias));
  Instr *reader;
  // A Merge's input may be dead while the Merge is not.
  Site own = *site;
  own.b.predicate = join_predicates(site, site->controls, edge->predicate);
  edge->predicate = own.b.predicate;
  return read_variable(&own, handle, dtype, &edge->value, &reader);
}

// What was read from a variable is read again where the graph puts a write, or a loop, between.
static Status *prepare_input(Site *site, int index, int last_write) {
  Edge *edge = &site->edges[index];
  DType wanted = site->node->input_types[index];
  const Alias *alias = edge->alias;
  if (edge->predicate == site->importer->dead) return OK;
  if (edge->value->is_ref && !dtype_is_ref(wanted)) return read_reference(site, edge->value, wanted, edge);
  if (alias && (last_write > alias->writes_before || site->importer->loop_depth > alias->loop_depth)) {
    edge->predicate = is_merge(site->node) ? edge->predicate : site->b.predicate;
    return read_reference(site, alias->handle, wanted, edge);
  }
  if (edge->value->dtype == DT_RESOURCE) unpack(site, edge);
  return OK;
}

Status *site_open(Importer *importer, const Scope *scope, const Node *node, Site *site) {
  NodeState *state = &scope->nodes[node->id];
  Device *device;
  TRY(place(importer, scope, node, &device));
  TRY(site_begin(importer, scope, node, device, site));
  site->is_required = state->is_required;
  site->is_fetched = state->is_fetched;
  site->used = state->used;
  VEC_EACH (source, &node->control_inputs) {
    site->controls = join_predicates(site, site->controls, scope->nodes[(*source)->id].done);
    state->last_write = MAX(state->last_write, scope->nodes[(*source)->id].last_write);
  }
  site->b.predicate = site->controls;
  for (int i = 0; i < node->num_inputs; i++) {
    const Edge *edge = port_edge(scope, node->inputs[i]);
    REQUIRE(edge, "Node '%s' takes an input from '%s', which is in another loop", node->name,
            node->inputs[i].node->name);
    site->edges[i] = *edge;
    if (!is_merge(node)) site->b.predicate = join_predicates(site, site->b.predicate, edge->predicate);
    state->last_write = MAX(state->last_write, scope->nodes[node->inputs[i].node->id].last_write);
  }
  for (int i = 0; i < node->num_inputs; i++) {
    if (site->b.predicate != importer->dead) TRY(prepare_input(site, i, state->last_write));
    site->inputs[i] = site->edges[i].value;
  }
  return module_status(importer->module);
}

// What comes after a node also comes after the loops that it depends on, which may be waiting for a write.
static Status *keep_awaited_loops(Importer *importer, const Site *site) {
  SCOPED(vec_free) Values waiting = {0};
  if (!importer->awaited_mark) importer->awaited_mark = ir_new_mark(importer->module);
  for (int i = 0; i < site->node->num_outputs; i++) TRY_ALLOC(VEC_PUSH(&waiting, site->outputs[i].value));
  while (waiting.count) {
    Value *value = VEC_POP(&waiting);
    Instr *instr = value->producer;
    if (!instr || value->mark == importer->awaited_mark) continue;
    value->mark = importer->awaited_mark;
    instr->is_kept |= instr->opcode == IR_WHILE || instr->opcode == IR_FRAME;
    for (int i = 0; i < instr->num_operands; i++) TRY_ALLOC(VEC_PUSH(&waiting, ir_operand(instr, i)));
  }
  return OK;
}

Status *import_node(Importer *importer, const Scope *scope, const Node *node) {
  NodeState *state = &scope->nodes[node->id];
  if (state->is_imported) return OK;
  Site site;
  int writes = importer->num_reference_writes;
  TRY(site_open(importer, scope, node, &site));
  TRY(import_site(&site));
  if (site.is_required && importer->may_poll) TRY(keep_awaited_loops(importer, &site));
  if (importer->num_reference_writes != writes) state->last_write = importer->num_reference_writes;
  state->outputs = site.outputs;
  state->done = site.done;
  state->is_imported = true;
  return OK;
}

Status *import_nodes(Importer *importer, const Scope *scope, const Nodes *order) {
  bool has_frames = false;
  VEC_EACH (item, order) {
    const Node *node = *item;
    has_frames |= is_frame_edge(node);
    VEC_EACH (source, &node->control_inputs) scope->nodes[(*source)->id].is_required = true;
    for (int i = 0; i < node->num_inputs; i++)
      scope->nodes[node->inputs[i].node->id].used |= output_bit(node->inputs[i].index);
  }
  if (has_frames) return import_with_frames(importer, scope, order);
  VEC_EACH (node, order) TRY(import_node(importer, scope, *node));
  return OK;
}

Status *scope_open(Importer *importer, Scope *scope, const Graph *graph) {
  TRY_ALLOC(scope->nodes = ARENA_NEW(&importer->scratch, NodeState, graph->nodes.count));
  return OK;
}

Status *result_edge(Site *site, const Scope *scope, Port port, Edge *edge) {
  REQUIRE(!scope->nodes[port.node->id].frame, "Tensor %s:%d is inside a loop, and cannot be fetched",
          port.node->name, port.index);
  *edge = *port_edge(scope, port);
  if (!edge->value->is_ref) return OK;
  Site reading;
  TRY(site_begin(site->importer, scope, port.node, scope->device, &reading));
  return read_reference(&reading, edge->value, dtype_base(port_type(port)), edge);
}
