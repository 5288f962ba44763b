// Calls, loops, branches, tuples and tokens, and the collectives of a program that has one device.
//
// A token holds nothing, since all effects run in the order in which they are written.
#include "base/stack.h"
#include "stablehlo/lowering/site.h"

static Port give_values(Site *site, const HloValue *values, int count) {
  EXPECT(site->e, count == site->num_results, "It gives %d results, but declares %d", count,
         site->num_results);
  for (int i = 0; i < count; i++) site->results[i] = values[i];
  return NO_PORT;
}

// An annotation without a result marks its operand, and does nothing.
Port lower_passing(Site *site) {
  return site->num_results ? give_values(site, site->operands, site->count) : NO_PORT;
}

static Port lower_token(Site *site) { return NO_PORT; }

static Port lower_tuple(Site *site) {
  EXPECT(site->e, site->num_results == 1 && result_type(site)->count == site->count,
         "Its result must be a tuple of its operands");
  site->results[0].items = site->operands;
  return NO_PORT;
}

static Port lower_tuple_item(Site *site) {
  const HloValue *tuple = site->operands;
  int index = axis_attr(site, "index", tuple->items ? tuple->type->count : 0);
  return site->e->error || !tuple->items ? NO_PORT : give_values(site, &tuple->items[index], 1);
}

// --- Calls ---

static Port call_into_results(Site *site, HloFunction *function) {
  int count;
  const HloValue *results = lower_function(site->lowering, function, site->operands, site->count, &count);
  return give_values(site, results, count);
}

static Port lower_call(Site *site) {
  Str callee = string_attr(site, "callee");
  bool was_resizing = site->lowering->is_resizing;
  site->lowering->is_resizing = str_starts_with(callee, "_resize");
  call_into_results(site, find_function(site->lowering, callee));
  site->lowering->is_resizing = was_resizing;
  return NO_PORT;
}

// CHLO's functions have a meaning of their own, and kernels that beat their decompositions.
static Port lower_composite(Site *site) {
  Str name = string_attr(site, "name");
  bool is_real = site->count == 1 && dtype_in(site->operands[0].type->dtype, FLOAT_TYPES);
  const Rule *rule =
      is_real && str_starts_with(name, "chlo.") ? find_rule(hlo_custom_call_rules, name) : NULL;
  if (!rule)
    return call_into_results(site, find_function(site->lowering, string_attr(site, "decomposition")));
  apply_rule(site, rule);
  return NO_PORT;
}

// --- Values as flat lists of tensors ---

static void flatten(Lowering *lowering, const HloValue *values, int count, Ports *ports) {
  Emitter *e = &lowering->emitter;
  if (!add_work(lowering, count) || !emitter_try(e, stack_check())) return;
  for (const HloValue *value = values; value < values + count && !e->error; value++) {
    if (value->items) flatten(lowering, value->items, value->type->count, ports);
    Port port = value->port.node ? dense(e, value) : NO_PORT;
    if (port.node && !VEC_PUSH(ports, port)) emitter_try(e, out_of_memory());
  }
}

// Makes a value of that type from the next outputs of a node, or without one from new arguments of the frame.
static HloValue unflatten(Lowering *lowering, const HloType *type, Port *next) {
  Emitter *e = &lowering->emitter;
  HloValue value = {type};
  if (!add_work(lowering, 1) || !emitter_try(e, stack_check())) return value;
  if (type->kind == HLO_TUPLE) {
    HloValue *items = EMITTER_NEW(e, HloValue, type->count);
    for (int i = 0; items && i < type->count; i++) items[i] = unflatten(lowering, type->items[i], next);
    value.items = items;
  } else if (type->kind == HLO_TENSOR && !next) {
    value.port = frame_argument(e, type->dtype, &type->shape);
  } else if (type->kind == HLO_TENSOR) {
    if (next->index >= next->node->num_outputs) refuse(e, INVALID_ARGUMENT, "It declares too many results");
    value.port = e->error ? NO_PORT : declare_shape(e, *next, &type->shape);
    next->index++;
  }
  return value;
}

static Port give_flat(Site *site, Port first) {
  for (int i = 0; first.node && i < site->num_results; i++)
    site->results[i] = unflatten(site->lowering, site->results[i].type, &first);
  return NO_PORT;
}

// Lowers the block into a frame of its own.
static void fill_frame(Site *site, const Block *block, Frame *frame, Captures *captures) {
  Lowering *lowering = site->lowering;
  Emitter *e = site->e;
  HloValue *arguments = EMITTER_NEW(e, HloValue, block->num_arguments);
  frame_open(e, frame, captures);
  for (int i = 0; arguments && i < block->num_arguments; i++)
    arguments[i] = unflatten(lowering, type_of(lowering, &block->arguments[i]), NULL);
  int count;
  const HloValue *results = lower_block(lowering, block, arguments, block->num_arguments, &count);
  SCOPED(vec_free) Ports ports = {0};
  if (results) flatten(lowering, results, count, &ports);
  VEC_EACH (port, &ports) frame_result(e, *port);
  frame_leave(e);
}

static void add_captures(Emitter *e, const Captures *captures, Ports *inputs) {
  VEC_EACH (port, &captures->ports)
    if (!VEC_PUSH(inputs, *port)) emitter_try(e, out_of_memory());
}

static DType *types_of(Emitter *e, const Port *ports, size_t count) {
  DType *types = EMITTER_NEW(e, DType, count);
  for (size_t i = 0; types && i < count; i++) types[i] = dtype_of(ports[i]);
  return types;
}

// --- Loops and branches ---

static Port lower_while(Site *site) {
  Emitter *e = site->e;
  SCOPED(captures_free) Captures captures = {0};
  SCOPED(frame_free) Frame condition = {0};
  SCOPED(frame_free) Frame body = {0};
  SCOPED(vec_free) Ports inputs = {0};
  fill_frame(site, region_of(site, 0), &condition, &captures);
  fill_frame(site, region_of(site, 1), &body, &captures);
  frame_complete(e, &condition, false);
  frame_complete(e, &body, true);
  flatten(site->lowering, site->operands, site->count, &inputs);
  add_captures(e, &captures, &inputs);
  bool has_effects = condition.body.effects.count || body.body.effects.count;
  FunctionRef functions[] = {{frame_publish(e, &condition)}, {frame_publish(e, &body)}};
  return give_flat(site, emit_op(e, has_effects ? "While" : "StatelessWhile",
                                 SETTINGS({"cond", ATTR_FUNC, &functions[0], NOT_A_LIST},
                                          {"body", ATTR_FUNC, &functions[1], NOT_A_LIST}),
                                 inputs.items, (int)inputs.count));
}

static Port emit_branches(Site *site, Port index, Frame *frames, Captures *captures) {
  Emitter *e = site->e;
  int count = site->op->num_regions;
  FunctionRef *functions = EMITTER_NEW(e, FunctionRef, count);
  for (int i = 0; i < count && !e->error; i++) fill_frame(site, region_of(site, i), &frames[i], captures);
  size_t num_outputs = frames->body.results.count;
  const DType *types = types_of(e, frames->body.results.items, num_outputs);
  bool has_effects = false;
  for (int i = 0; functions && i < count; i++) {
    has_effects |= frames[i].body.effects.count > 0;
    frame_complete(e, &frames[i], false);
    functions[i].name = frame_publish(e, &frames[i]);
  }
  SCOPED(vec_free) Ports inputs = {0};
  if (!VEC_PUSH(&inputs, index)) emitter_try(e, out_of_memory());
  add_captures(e, captures, &inputs);
  return emit_op(
      e, has_effects ? "Case" : "StatelessCase",
      SETTINGS({"branches", ATTR_FUNC, functions, count}, {"Tout", ATTR_TYPE, types, (int64_t)num_outputs}),
      inputs.items, (int)inputs.count);
}

// A constant choice drops the other branches unread: they may be for other platforms.
static Port lower_branches(Site *site) {
  Emitter *e = site->e;
  int count = site->op->num_regions;
  Port index = dense(e, site->operands);
  EXPECT(e, count && !rank_of(index), "It needs a scalar, and a branch to choose");
  index = cast_to(e, dtype_of(index) == DT_BOOL ? EMIT(e, "LogicalNot", index) : index, DT_INT32);
  double chosen;
  if (constant_number(index, &chosen)) {
    int num_results;
    const Block *block = region_of(site, chosen >= 0 && chosen < count ? (int)chosen : count - 1);
    const HloValue *results = lower_block(site->lowering, block, NULL, 0, &num_results);
    return give_values(site, results, num_results);
  }
  SCOPED(captures_free) Captures captures = {0};
  Frame *frames = add_work(site->lowering, count) ? EMITTER_NEW(e, Frame, count) : NULL;
  if (!frames) return NO_PORT;
  Port first = emit_branches(site, index, frames, &captures);
  for (int i = 0; i < count; i++) frame_free(&frames[i]);
  return give_flat(site, first);
}

static void flatten_types(Lowering *lowering, const HloType *type, DTypes *types) {
  for (int i = 0; i < type->count && add_work(lowering, 1); i++)
    flatten_types(lowering, type->items[i], types);
  if (type->kind == HLO_TENSOR && !VEC_PUSH(types, type->dtype))
    emitter_try(&lowering->emitter, out_of_memory());
}

Port lower_callback(Site *site) {
  Lowering *lowering = site->lowering;
  int64_t index = int_entry(site, find_attr(site, "tf.backend_config"), "called_index");
  EXPECT(site->e, index >= 0 && index < lowering->callbacks->count,
         "It calls function %jd of the %d in attr 'function_list'", index, lowering->callbacks->count);
  SCOPED(vec_free) Ports inputs = {0};
  SCOPED(vec_free) DTypes types = {0};
  flatten(lowering, site->operands, site->count, &inputs);
  for (int i = 0; i < site->num_results; i++) flatten_types(lowering, site->results[i].type, &types);
  return give_flat(site,
                   emit_op(site->e, "StatefulPartitionedCall",
                           SETTINGS({"f", ATTR_FUNC, &lowering->callbacks->functions[index], NOT_A_LIST},
                                    {"Tout", ATTR_TYPE, types.items, (int64_t)types.count}),
                           inputs.items, (int)inputs.count));
}

// --- One device ---

static Port lower_device_id(Site *site) { return number_of(site->e, result_dtype(site), 0); }

static Port lower_collective(Site *site) {
  Ints members = ints_attr(site, site->rule->op);
  if (!ints_are_all(&members, 0)) return refuse(site->e, UNIMPLEMENTED, "It needs more than one device");
  EXPECT(site->e, site->count == site->num_results, "It has the wrong number of results");
  // What no device sends to is zero.
  bool is_unsent = site->rule->variant && !members.count;
  for (int i = 0; i < site->count; i++)
    site->results[i].port = is_unsent ? EMIT(site->e, "ZerosLike", INPUT(i))
                                      : cast_to(site->e, INPUT(i), site->results[i].type->dtype);
  return site->results[0].port;
}

#define COLLECTIVE(name) {name, lower_collective, ANY_COUNT, .op = "replica_groups"}

const Rule hlo_control_rules[] = {
    {"call", lower_call, ANY_COUNT, TAKES_VALUES},
    {"composite", lower_composite, ANY_COUNT, TAKES_VALUES},
    {"custom_call", lower_custom_call, ANY_COUNT, TAKES_VALUES},
    {"while", lower_while, ANY_COUNT, TAKES_VALUES},
    {"if", lower_branches, 1, TAKES_VALUES},
    {"case", lower_branches, 1, TAKES_VALUES},
    {"tuple", lower_tuple, ANY_COUNT, TAKES_VALUES},
    {"get_tuple_element", lower_tuple_item, 1, TAKES_VALUES},
    {"optimization_barrier", lower_passing, ANY_COUNT, TAKES_VALUES},
    {"after_all", lower_token, ANY_COUNT, TAKES_VALUES},
    {"create_token", lower_token, 0, TAKES_VALUES},
    {"replica_id", lower_device_id, 0},
    {"partition_id", lower_device_id, 0},
    COLLECTIVE("all_gather"),
    COLLECTIVE("all_reduce"),
    COLLECTIVE("all_to_all"),
    COLLECTIVE("collective_broadcast"),
    COLLECTIVE("collective_reduce"),
    COLLECTIVE("reduce_scatter"),
    {"collective_permute", lower_collective, 1, .op = "source_target_pairs", .variant = true},
    {0},
};
