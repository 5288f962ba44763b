// Turning each node into steps, constants, or nothing at all.
#include "runtime/eager/handle.h"
#include "runtime/planner/builder.h"
#include "stablehlo/stablehlo.h"

static Status *lower_identity(Builder *builder, Site *site) {
  for (int i = 0; i < site->node->num_outputs; i++)
    TRY(pass_on(builder, site, site->inputs[i], &site->outputs[i]));
  site->done = witness(builder, site->outputs[0]);
  return OK;
}

static Status *lower_identities(Builder *builder, Site *site) {
  bool is_free = !site->num_guards;
  for (int i = 0; i < site->node->num_inputs; i++) is_free &= !witness(builder, site->inputs[i]);
  return is_free ? lower_identity(builder, site) : lower_kernel(builder, site);
}

static Status *lower_const(Builder *builder, Site *site) {
  const Tensor *value = attr_tensor(&site->node->attrs, "value");
  if (!value || value->dtype != site->node->output_types[0]) return lower_kernel(builder, site);
  TRY(join_guards(builder, site, NULL, 0, &site->done));
  return gated_constant(builder, site, &(Value){*value}, site->done, &site->outputs[0]);
}

static Status *lower_no_op(Builder *builder, Site *site) {
  return join_guards(builder, site, NULL, 0, &site->done);
}

static Status *lower_trigger(Builder *builder, Site *site) {
  if (!builder->findings->is_ordered) return OK;
  Step *step;
  TRY(add_helper_step(builder, site, "NoOp", NULL, 0, DT_INVALID, &step));
  step_never_dies(step);
  site->done = step->done;
  return OK;
}

static Status *lower_read(Builder *builder, Site *site) {
  TRY(read_variable(builder, site, site->inputs[0], site->node->output_types[0], &site->outputs[0]));
  site->done = witness(builder, site->outputs[0]);
  if (site->is_required && site->outputs[0]->producer) step_keep(builder, site->outputs[0]->producer);
  return OK;
}

typedef struct Lowering {
  const char *op;
  Status *(*lower)(Builder *builder, Site *site);
} Lowering;

static const Lowering lowerings[] = {
    {"Const", lower_const},
    {"Identity", lower_identity},
    {"ReadVariableOp", lower_read},
    {"NoOp", lower_no_op},
    {"VarHandleOp", lower_variable},
    {"Variable", lower_variable},
    {"VariableV2", lower_variable},
    {"IdentityN", lower_identities},
    {"RefIdentity", lower_identity},
    {"StopGradient", lower_identity},
    {"PreventGradient", lower_identity},
    {"PlaceholderWithDefault", lower_identity},
    {"LoopCond", lower_identity},
    {"ControlTrigger", lower_trigger},
    {"Switch", lower_switch},
    {"RefSwitch", lower_switch},
    {"Merge", lower_merge},
    {"RefMerge", lower_merge},
    {"PartitionedCall", lower_call},
    {"StatefulPartitionedCall", lower_call},
    {"SymbolicGradient", lower_symbolic_gradient},
    {"If", lower_if},
    {"StatelessIf", lower_if},
    {"Case", lower_case},
    {"StatelessCase", lower_case},
    {"While", lower_while},
    {"StatelessWhile", lower_while},
};

static Status *lower_op(Builder *builder, Site *site) {
  if (site->node->function) return lower_call(builder, site);
  if (stablehlo_lowers(site->node)) return lower_xla(builder, site);
  if (is_expanded(site->node)) return lower_expanded(builder, site);
  for (size_t i = 0; i < COUNT_OF(lowerings); i++)
    if (node_is(site->node, lowerings[i].op)) return lowerings[i].lower(builder, site);
  return lower_kernel(builder, site);
}

static bool is_always_dead(const Builder *builder, const Site *site) {
  const Node *node = site->node;
  bool is_merge = node_is(node, "Merge") || node_is(node, "RefMerge");
  int dead = 0;
  for (int i = 0; i < node->num_inputs; i++) dead += site->inputs[i] == builder->plan->dead;
  if (is_merge) return dead == node->num_inputs;
  for (int i = 0; i < site->num_guards; i++) dead += site->guards[i] == builder->plan->dead;
  return dead && !node_is(node, "ControlTrigger") && !node_is(node, "_Send");
}

static Status *check_references(const Site *site) {
  for (int i = 0; i < site->node->num_inputs; i++)
    REQUIRE(!dtype_is_ref(site->node->input_types[i]) || site->inputs[i]->is_ref ||
                !site->inputs[i]->tensor.dtype,
            "Input %d of node %s must be a variable, and cannot be fed", i, site->node->name);
  return OK;
}

Status *lower_site(Builder *builder, Site *site) {
  builder->num_lowered++;
  if (is_always_dead(builder, site)) {
    for (int i = 0; i < site->node->num_outputs; i++) site->outputs[i] = builder->plan->dead;
    site->done = builder->plan->dead;
    return OK;
  }
  SCOPED(status_free_scoped) Status *mistake = check_references(site);
  if (!mistake) mistake = lower_op(builder, site);
  if (!mistake || mistake->code == RESOURCE_EXHAUSTED || builder->is_refused) return TAKE(mistake);
  Step *step;
  TRY(add_node_step(builder, site, STEP_FAIL, site->inputs, site->node->num_inputs, &step));
  step->error = TAKE(mistake);
  if (site->node->def->is_stateful) step_keep(builder, step);
  return OK;
}

static Status *place(const Builder *builder, const Scope *scope, const Node *node, Device **device) {
  *device = scope->device;
  if (!node->device || !*node->device) return OK;
  bool is_soft = builder->runtime->config.soft_placement || scope->function;
  return status_prefix(runtime_device(builder->runtime, node->device, is_soft, device),
                       "Cannot assign a device for operation %s: ", node->name);
}

// An op that names a device takes its own part of a packed handle.
static Status *unpack(Builder *builder, const Site *site, Value **input) {
  const Tensor *component = packed_component(&(*input)->tensor, site->device->name);
  if (!component || !site->node->device || !*site->node->device || site->node->function) return OK;
  return gated_constant(builder, site, &(Value){*component}, (*input)->gate, input);
}

static bool passes_memory_on(const Node *node) {
  return node_is(node, "Identity") || node_is(node, "Switch") || node_is(node, "RefSwitch") ||
         attr_bool(&node->attrs, "is_constant");
}

static bool may_poll(const Lowered *node) { return node->frame && node->decides_loop; }

// In TensorFlow an Identity of a reference variable shares its memory, and so shows later writes.
static Status *read_again(Builder *builder, Site *site, int index) {
  const Lowered *nodes = site->scope->nodes;
  Port port = site->node->inputs[index];
  while (!nodes[port.node->id].fed && passes_memory_on(port.node)) port = port.node->inputs[0];
  Value *variable = port_value(site->scope, port);
  if (!variable || !variable->is_ref || !is_constant(variable)) return OK;
  if (may_poll(&nodes[site->node->id])) note_unknown_writes(builder);
  Value *guards[2] = {witness(builder, site->inputs[index])};
  Site reader = *site;
  TRY(join_guards(builder, site, site->inputs, site->node->num_inputs, &guards[1]));
  reader.guards = guards + !guards[0];
  reader.num_guards = !!guards[0] + !!guards[1];
  TRY(gated_constant(builder, site, variable, NULL, &variable));
  return read_variable(builder, &reader, variable, site->node->input_types[index], &site->inputs[index]);
}

Status *site_open(Builder *builder, const Scope *scope, const Node *node, Site *site) {
  *site = (Site){scope, node, .is_required = scope->nodes[node->id].is_required};
  TRY(place(builder, scope, node, &site->device));
  size_t edges = (size_t)node->num_inputs + (size_t)node->num_outputs + node->control_inputs.count;
  TRY_ALLOC(site->inputs = ARENA_NEW(&builder->scratch, Value *, edges));
  site->outputs = site->inputs + node->num_inputs;
  site->guards = site->outputs + node->num_outputs;
  VEC_EACH (source, &node->control_inputs) {
    Value *done = scope->nodes[(*source)->id].done;
    if (done) site->guards[site->num_guards++] = done;
  }
  for (int i = 0; i < node->num_inputs; i++) {
    Value **input = &site->inputs[i];
    *input = port_value(scope, node->inputs[i]);
    REQUIRE(*input, "Node '%s' takes an input from '%s', which is in another loop", node->name,
            node->inputs[i].node->name);
    if ((*input)->is_ref && !dtype_is_ref(node->input_types[i]))
      TRY(read_variable(builder, site, *input, node->input_types[i], input));
    else if ((*input)->tensor.dtype == DT_RESOURCE)
      TRY(unpack(builder, site, input));
  }
  const Lowered *lowered = &scope->nodes[node->id];
  if (!(lowered->follows_write || lowered->frame) || node_is(node, "Merge")) return OK;
  for (int i = 0; i < node->num_inputs; i++)
    if (!site->inputs[i]->is_ref && site->inputs[i] != builder->plan->dead) TRY(read_again(builder, site, i));
  return OK;
}

static void track_polling(Builder *builder, const Site *site) {
  bool is_polled = false;
  for (int i = 0; builder->loop_depth && i < site->node->num_inputs; i++) {
    bool is_resource = site->inputs[i]->tensor.dtype == DT_RESOURCE;
    is_polled |= is_resource || site->inputs[i]->is_polled;
    if (is_resource && may_poll(&site->scope->nodes[site->node->id])) note_unknown_writes(builder);
  }
  for (int i = 0; is_polled && i < site->node->num_outputs; i++) site->outputs[i]->is_polled = true;
}

Status *lower_node(Builder *builder, const Scope *scope, const Node *node) {
  Lowered *lowered = &scope->nodes[node->id];
  if (lowered->is_lowered) return OK;
  Site site;
  TRY(site_open(builder, scope, node, &site));
  TRY(lower_site(builder, &site));
  track_polling(builder, &site);
  lowered->outputs = site.outputs;
  lowered->done = site.done;
  lowered->is_lowered = true;
  return OK;
}

// Tells whether it found any more.
static bool find_followers(const Scope *scope, const Nodes *order) {
  bool found = false;
  VEC_EACH (item, order) {
    const Node *node = *item;
    bool follows = false;
    for (int i = 0; i < node->num_inputs; i++)
      follows |= dtype_is_ref(node->input_types[i]) || scope->nodes[node->inputs[i].node->id].follows_write;
    VEC_EACH (source, &node->control_inputs) follows |= scope->nodes[(*source)->id].follows_write;
    found |= follows != scope->nodes[node->id].follows_write;
    scope->nodes[node->id].follows_write = follows;
  }
  return found;
}

static bool mark_decider(const Scope *scope, const Node *node) {
  bool is_new = !scope->nodes[node->id].decides_loop;
  scope->nodes[node->id].decides_loop = true;
  return is_new;
}

// Tells whether it found any more.
static bool find_deciders(const Scope *scope, const Nodes *order) {
  bool found = false;
  for (size_t at = order->count; at--;) {
    const Node *node = order->items[at];
    if (!scope->nodes[node->id].decides_loop && !node_is(node, "LoopCond")) continue;
    for (int i = 0; i < node->num_inputs; i++) found |= mark_decider(scope, node->inputs[i].node);
    VEC_EACH (source, &node->control_inputs) found |= mark_decider(scope, *source);
  }
  return found;
}

Status *lower_nodes(Builder *builder, const Scope *scope, const Nodes *order) {
  while (find_followers(scope, order)) continue;
  while (find_deciders(scope, order)) continue;
  bool has_frames = false;
  VEC_EACH (node, order) {
    has_frames |= is_frame_edge(*node);
    VEC_EACH (source, &(*node)->control_inputs) scope->nodes[(*source)->id].is_required = true;
  }
  if (has_frames) return lower_with_frames(builder, scope, order);
  VEC_EACH (node, order) TRY(lower_node(builder, scope, *node));
  return OK;
}

Status *scope_open(Builder *builder, Scope *scope, const Graph *graph) {
  TRY_ALLOC(scope->nodes = ARENA_NEW(&builder->scratch, Lowered, graph->nodes.count));
  return OK;
}

Status *result_of(Builder *builder, const Scope *scope, Port port, Value **result) {
  REQUIRE(!scope->nodes[port.node->id].frame, "Tensor %s:%d is inside a loop, and cannot be fetched",
          port.node->name, port.index);
  Site site = {scope, port.node, scope->device};
  *result = port_value(scope, port);
  if ((*result)->is_ref) TRY(read_variable(builder, &site, *result, dtype_base(port_type(port)), result));
  return materialise(builder, &site, *result, result);
}
