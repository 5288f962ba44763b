// Walking a module: its functions, blocks and ops.
#include "base/stack.h"
#include "stablehlo/lowering/site.h"

enum { MAX_CALL_DEPTH = 256, MAX_WORK = 1 << 22 };

void lowering_free(Lowering *lowering) {
  MAP_EACH (entry, &lowering->constants) tensor_release(entry->value);
  map_free(&lowering->constants);
  map_free(&lowering->functions);
  bytecode_free(&lowering->code);
  emitter_free(&lowering->emitter);
}

static Status *add_function(Lowering *lowering, const Operation *op) {
  const HloAttr *name;
  TRY(vhlo_op_attr(&lowering->code, op, "sym_name", &name));
  if (!name || name->kind != HLO_STRING || op->num_regions != 1) return corrupt_module("functions");
  HloFunction *function = arena_copy(&lowering->code.arena, &(HloFunction){op->regions}, sizeof *function);
  TRY_ALLOC(function && map_put(&lowering->functions, name->bytes, function));
  return OK;
}

static bool is_op(const Operation *op, const char *dialect, const char *name) {
  return str_is(op->dialect, dialect) && str_is(op->name, name);
}

Status *lowering_open(Lowering *lowering, Str module, HloFunction **main) {
  Bytecode *code = &lowering->code;
  TRY(bytecode_read(module, code));
  TRY(vhlo_check_producer(code));
  const Operation *top = code->top.operations;
  if (code->top.num_operations != 1 || !is_op(top, "builtin", "module") || top->num_regions != 1)
    return corrupt_module("outermost op");
  const HloAttr *replicas;
  TRY(vhlo_op_attr(code, top, "mhlo.num_replicas", &replicas));
  REQUIRE_OR(UNIMPLEMENTED, !replicas || replicas->integer <= 1,
             "The StableHLO module is for %jd replicas, and only one is supported", replicas->integer);
  for (int i = 0; i < top->regions->num_operations; i++) {
    const Operation *op = &top->regions->operations[i];
    REQUIRE(!is_op(op, "func", "func"),
            "The module is not a StableHLO portable artifact: its functions are not in VHLO");
    if (is_op(op, "vhlo", "func_v1")) TRY(add_function(lowering, op));
  }
  *main = map_get(&lowering->functions, str_of("main"));
  REQUIRE(*main, "The StableHLO module has no function 'main'");
  return OK;
}

HloFunction *find_function(Lowering *lowering, Str name) {
  HloFunction *function = map_get(&lowering->functions, name);
  if (!function)
    refuse(&lowering->emitter, INVALID_ARGUMENT, "The module has no function '%.*s'", STR_ARGS(name));
  return function;
}

bool add_work(Lowering *lowering, int64_t amount) {
  lowering->work += amount;
  if (lowering->work > MAX_WORK)
    refuse(&lowering->emitter, RESOURCE_EXHAUSTED,
           "The StableHLO module expands to more than %d ops and values", MAX_WORK);
  return !lowering->emitter.error;
}

const HloType *type_of(Lowering *lowering, const SsaValue *value) {
  static const HloType foreign = {HLO_FOREIGN};
  const HloType *type;
  return emitter_try(&lowering->emitter, vhlo_type(&lowering->code, value->type, &type)) ? type : &foreign;
}

// --- Values ---

Port dense(Emitter *e, const HloValue *value) {
  EXPECT(e, value->port.node, "An operand is not a tensor");
  if (!value->sizes.node) return value->port;
  return declare_shape(e, EMIT(e, "BroadcastTo", value->port, value->sizes), &value->type->shape);
}

// Gives the value the type that the module declares for it. Another dialect's says nothing.
static Port apply_type(Emitter *e, HloValue *value, const HloType *type) {
  if (type->kind == HLO_FOREIGN && value->type->kind != HLO_FOREIGN) return NO_PORT;
  if (type->kind != HLO_TENSOR) {
    EXPECT(e,
           type->kind == HLO_TOKEN
               ? !value->port.node && !value->items
               : type->kind == HLO_TUPLE && value->items && value->type->count == type->count,
           "A value is not of the type that it is declared to have");
    value->type = type;
    return NO_PORT;
  }
  EXPECT(e, value->port.node && dtype_of(value->port) == type->dtype, "A value that is declared as %s is %s",
         dtype_name(type->dtype), value->port.node ? dtype_name(dtype_of(value->port)) : "no tensor");
  const Shape *own = known_shape(value->port);
  if (value->sizes.node && shape_is_known(own) && shape_equal(own, &type->shape)) value->sizes = NO_PORT;
  if (!value->sizes.node) declare_shape(e, value->port, &type->shape);
  EXPECT(e,
         !value->sizes.node ||
             (type->shape.rank != UNKNOWN && shapes_compatible(&value->type->shape, &type->shape) &&
              (own->rank == 0 || own->rank == type->shape.rank)),
         "A broadcast is declared to have shape %s", SHAPE_TEXT(&type->shape));
  value->type = type;
  return NO_PORT;
}

Port give_outputs(Site *site, Port first) {
  EXPECT(site->e, first.node && first.node->num_outputs == site->num_results,
         "The op has the wrong number of results");
  for (int i = 1; i < site->num_results; i++) site->results[i].port = output_of(first, i);
  return first;
}

Port result_sizes(Site *site) {
  const Shape *shape = &result_type(site)->shape;
  EXPECT(site->e, shape_count(shape) >= 0, "The result must have a static shape, not %s", SHAPE_TEXT(shape));
  Ints sizes = {0};
  for (int axis = 0; axis < shape->rank; axis++) ints_add(&sizes, shape->dims[axis]);
  return ints_constant(site->e, &sizes);
}

// --- Ops ---

static int value_rank(const HloValue *value) {
  return value->sizes.node ? value->type->shape.rank : rank_of(value->port);
}

// A map of operands that all wait to be broadcast waits too.
static Port pending_sizes(const Site *site) {
  Port sizes = NO_PORT;
  for (int i = 0; i < site->count; i++) {
    const HloValue *operand = &site->operands[i];
    if (!value_rank(operand)) continue;
    if (!operand->sizes.node) return NO_PORT;
    sizes = operand->sizes;
  }
  return sizes;
}

static bool is_narrow(const HloType *type) { return type->narrow_bits || type->narrow_dtype; }

static Port prepare_inputs(Site *site) {
  Emitter *e = site->e;
  const Rule *rule = site->rule;
  for (int i = 0; site->inputs && i < site->count; i++) {
    const HloValue *operand = &site->operands[i];
    INPUT(i) = (rule->flags & BROADCASTS) && operand->port.node ? operand->port : dense(e, operand);
    if (rank_of(INPUT(i)) == UNKNOWN) return refuse(e, UNIMPLEMENTED, "Operand %d has no static rank", i);
    if ((rule->flags & WHOLE_BYTES) &&
        (is_narrow(operand->type) || is_narrow(site->results[site->num_results - 1].type)))
      return refuse(e, UNIMPLEMENTED,
                    "The bits of float8, and of integers of fewer than 8 bits, are not supported");
  }
  return NO_PORT;
}

void apply_rule(Site *site, const Rule *rule) {
  Emitter *e = site->e;
  bool takes_values = rule->flags & TAKES_VALUES;
  site->rule = rule;
  if (rule->num_operands == ANY_COUNT ? !takes_values && !site->count : site->count != rule->num_operands)
    refuse(e, INVALID_ARGUMENT, "It cannot take %d operands", site->count);
  if (!takes_values && (!site->num_results || result_type(site)->kind != HLO_TENSOR))
    refuse(e, INVALID_ARGUMENT, "Its result must be a tensor");
  site->inputs = EMITTER_NEW(e, Port, site->count);
  if (!takes_values && !e->error) prepare_inputs(site);
  if (e->error) return;
  Port first = rule->lower(site);
  if (takes_values) return;
  site->results[0].port = first;
  if (rule->flags & BROADCASTS) site->results[0].sizes = pending_sizes(site);
  for (HloValue *result = site->results; result < site->results + site->num_results && !e->error; result++)
    result->port = fit_to_type(e, result->port, result->type);
}

const Rule *find_rule(const Rule *table, Str name) {
  for (const Rule *rule = table; name.size && rule->name; rule++)
    if (rule->name[0] == name.data[0] && str_is(name, rule->name)) return rule;
  return NULL;
}

static const Rule *rule_for(const Operation *op) {
  static const Rule *const tables[] = {hlo_elementwise_rules, hlo_movement_rules, hlo_layer_rules,
                                       hlo_control_rules};
  static const Rule passing = {"annotation", lower_passing, ANY_COUNT, TAKES_VALUES};
  // Shardy's ops say how values are spread over devices, and are cast to and from.
  if (is_op(op, "builtin", "unrealized_conversion_cast") || is_op(op, "sdy", "sharding_constraint") ||
      is_op(op, "sdy", "reshard") || is_op(op, "sdy", "propagation_barrier") ||
      is_op(op, "sdy", "sharding_group"))
    return &passing;
  const Rule *rule = NULL;
  for (size_t i = 0; !rule && i < COUNT_OF(tables) && vhlo_property_names(op); i++)
    rule = find_rule(tables[i], vhlo_op_name(op));
  return rule;
}

static HloValue *read_operands(Lowering *lowering, const Operation *op) {
  HloValue *operands = EMITTER_NEW(&lowering->emitter, HloValue, op->num_operands);
  for (int i = 0; operands && i < op->num_operands; i++) {
    if (!op->operands[i]->binding) return emitter_try(&lowering->emitter, corrupt_module("operands")), NULL;
    operands[i] = *op->operands[i]->binding;
  }
  return operands;
}

static void lower_operation(Lowering *lowering, const Operation *op) {
  Emitter *e = &lowering->emitter;
  const Rule *rule = rule_for(op);
  if (!rule) {
    refuse(e, UNIMPLEMENTED, "The op %.*s.%.*s is not supported; the module was written by %.*s",
           STR_ARGS(op->dialect), STR_ARGS(op->name), STR_ARGS(lowering->code.producer));
    lowering->error_has_origin = true;
  }
  if (!rule || !add_work(lowering, 1 + (int64_t)op->num_operands + op->num_results)) return;
  Site site = {.lowering = lowering,
               .e = e,
               .op = op,
               .count = op->num_operands,
               .num_results = op->num_results,
               .operands = read_operands(lowering, op),
               .results = EMITTER_NEW(e, HloValue, op->num_results)};
  for (int i = 0; !e->error && i < op->num_results; i++)
    site.results[i].type = type_of(lowering, &op->results[i]);
  const char *outer = e->origin;
  e->origin = rule->name;
  if (!e->error) apply_rule(&site, rule);
  e->origin = outer;
  for (int i = 0; !e->error && i < op->num_results; i++) {
    apply_type(e, &site.results[i], type_of(lowering, &op->results[i]));
    op->results[i].binding = &site.results[i];
  }
  if (!e->error || lowering->error_has_origin) return;
  e->error = status_suffix(e->error, " (in stablehlo.%s)", rule->name);
  lowering->error_has_origin = true;
}

// --- Blocks ---

const HloValue *lower_block(Lowering *lowering, const Block *block, const HloValue *arguments, int count,
                            int *num_results) {
  Emitter *e = &lowering->emitter;
  *num_results = 0;
  if (e->error || !emitter_try(e, stack_check()) || !add_work(lowering, count)) return NULL;
  const Operation *last = block->num_operations ? &block->operations[block->num_operations - 1] : NULL;
  if (lowering->depth >= MAX_CALL_DEPTH)
    refuse(e, RESOURCE_EXHAUSTED, "The StableHLO module nests calls and regions past the limit of %d",
           MAX_CALL_DEPTH);
  if (!last || !is_op(last, "vhlo", "return_v1"))
    refuse(e, INVALID_ARGUMENT, "A function or region does not end in a return");
  if (count != block->num_arguments)
    refuse(e, INVALID_ARGUMENT, "A function or region of %d arguments is given %d", block->num_arguments,
           count);
  HloValue *bound = EMITTER_NEW(e, HloValue, count);
  if (!bound || !last) return NULL;
  for (int i = 0; !e->error && i < count; i++) {
    bound[i] = arguments[i];
    apply_type(e, &bound[i], type_of(lowering, &block->arguments[i]));
    block->arguments[i].binding = &bound[i];
  }
  lowering->depth++;
  for (const Operation *op = block->operations; op < last && !e->error; op++) lower_operation(lowering, op);
  lowering->depth--;
  const HloValue *results = add_work(lowering, last->num_operands) ? read_operands(lowering, last) : NULL;
  if (results) *num_results = last->num_operands;
  return results;
}

const HloValue *lower_function(Lowering *lowering, HloFunction *function, const HloValue *arguments,
                               int count, int *num_results) {
  *num_results = 0;
  if (!function) return NULL;
  if (function->is_running)
    return refuse(&lowering->emitter, UNIMPLEMENTED, "A function of the module calls itself"), NULL;
  function->is_running = true;
  const HloValue *results = lower_block(lowering, function->body, arguments, count, num_results);
  function->is_running = false;
  return results;
}

const Block *region_of(Site *site, int index) {
  static const Block empty = {0};
  if (index < site->op->num_regions) return &site->op->regions[index];
  refuse(site->e, INVALID_ARGUMENT, "It has too few regions");
  return &empty;
}

void lower_computation(Site *site, const Block *block, Computation *computation) {
  Emitter *e = site->e;
  SCOPED(frame_free) Frame frame = {0};
  HloValue *arguments = EMITTER_NEW(e, HloValue, block->num_arguments);
  if (!arguments) return;
  frame_open(e, &frame, &computation->captures);
  for (int i = 0; i < block->num_arguments && !e->error; i++) {
    const HloType *type = type_of(site->lowering, &block->arguments[i]);
    if (type->kind != HLO_TENSOR) refuse(e, INVALID_ARGUMENT, "Its body must take scalars");
    arguments[i] = (HloValue){type, frame_argument(e, type->dtype, &SCALAR_SHAPE)};
  }
  int count;
  const HloValue *results = lower_block(site->lowering, block, arguments, block->num_arguments, &count);
  for (int i = 0; i < count; i++) frame_result(e, declare_shape(e, dense(e, &results[i]), &SCALAR_SHAPE));
  frame_leave(e);
  frame_complete(e, &frame, false);
  computation_read(e, &frame.body, computation);
}
