// Turning the body of a reduction, scatter or sort into steps that its kernel can follow.
#include "base/stack.h"
#include "core/op/kernel.h"
#include "stablehlo/building/primitives.h"

enum { MAX_STEPS = 1 << 14 };

// Given vectors in place of scalars, each of these gives the vector of its results.
static const char elementwise_ops[] =
    " Abs Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Cast Ceil Complex ComplexAbs Cos Div Equal Erf "
    "Erfc Exp"
    " Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Identity Imag Invert IsFinite IsNan Less LessEqual "
    "Log"
    " Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual PopulationCount Pow Real "
    "RealDiv Rint"
    " Rsqrt SelectV2 Sigmoid Sign Sin Sqrt Square StopGradient Sub Tan Tanh TruncateMod ";
static const char commuting_ops[] = " Add AddV2 LogicalAnd LogicalOr Maximum Minimum Mul ";

static bool is_listed(const char *list, const char *op) {
  size_t size = strlen(op);
  for (const char *at = strstr(list, op); at; at = strstr(at + 1, op))
    if (at[-1] == ' ' && at[size] == ' ') return true;
  return false;
}

static bool is_own(const Node *node) { return !node->function && str_starts_with(str_of(node->op), "_Hlo"); }

static bool is_elementwise(const Node *node) {
  const Tensor *value = value_of((Port){(Node *)node});
  if (value) return !tensor_rank(value);
  if (node_is(node, "Bitcast")) return dtype_size(node->input_types[0]) == dtype_size(node->output_types[0]);
  return is_listed(elementwise_ops, node->op) || str_starts_with(str_of(node->op), "_HloEach");
}

static Port before_identities(Port port) {
  while (is_made_by(port, "Identity")) port = port.node->inputs[0];
  return port;
}

static const char *find_combiner(const FunctionBody *body) {
  if (body->arguments.count != 2 || body->results.count != 1) return NULL;
  const Node *node = before_identities(body->results.items[0]).node;
  if (!is_listed(commuting_ops, node->op) || node->function) return NULL;
  const Node *a = before_identities(node->inputs[0]).node, *b = before_identities(node->inputs[1]).node;
  return a != b && node_is(a, "_Arg") && node_is(b, "_Arg") ? node->op : NULL;
}

// Whether the second port is what the first would be with each even argument replaced by the next one.
static bool are_mirrored(const Nodes *order, size_t num_arguments, Port first, Port second, Node **mirrors) {
  mirrors[first.node->id] = second.node;
  for (size_t at = order->count; at-- > 0;) {
    const Node *node = order->items[at], *mirror = mirrors[node->id];
    if (!mirror) continue;
    if (!text_equal(node->op, mirror->op) || node->num_inputs != mirror->num_inputs || node->num_outputs != 1)
      return false;
    if (node_is(node, "_Arg")) {
      size_t index = (size_t)attr_int(&node->attrs, "index"),
             other = (size_t)attr_int(&mirror->attrs, "index");
      if (index < num_arguments ? index % 2 || other != index + 1 : other != index) return false;
    } else if (!attrs_equal(&node->attrs, &mirror->attrs)) {
      return false;
    }
    for (int i = 0; i < node->num_inputs; i++) {
      Node **known = &mirrors[node->inputs[i].node->id];
      if (*known && *known != mirror->inputs[i].node) return false;
      *known = mirror->inputs[i].node;
    }
  }
  return true;
}

typedef struct Writer {
  VEC(FunctionRef) steps;
  Arena arena;
  int64_t *numbers;  // Of each node's first output, by its id.
  int64_t num_values;
  bool may_loop;
} Writer;

static void writer_free(Writer *writer) {
  VEC_EACH (step, &writer->steps) attrs_free(&step->attrs);
  vec_free(&writer->steps);
  arena_free(&writer->arena);
}

static Status *add_step(Writer *writer, const char *op, const Port *inputs, int count, const DType *types,
                        int num_outputs) {
  int64_t *numbers = ARENA_NEW(&writer->arena, int64_t, count);
  TRY_ALLOC(numbers && VEC_PUSH(&writer->steps, (FunctionRef){op}));
  for (int i = 0; i < count; i++) {
    Port source = before_identities(inputs[i]);
    numbers[i] = writer->numbers[source.node->id] + source.index;
  }
  writer->num_values += num_outputs;
  TRY(attrs_set(&VEC_LAST(&writer->steps).attrs, "_inputs", ATTR_INT, numbers, count));
  return attrs_set(&VEC_LAST(&writer->steps).attrs, "_types", ATTR_TYPE, types, num_outputs);
}

static Status *read_body(const FunctionBody *body, Computation *computation);

static bool are_types(const DTypes *types, const DType *expected, int count) {
  return types->count == (size_t)count &&
         (!count || memcmp(types->items, expected, types->count * sizeof *expected) == 0);
}

// Only lowered regions are in the graph's own library.
static Status *read_region(Writer *writer, const Node *node, const FunctionRef *ref, bool is_condition,
                           Attrs *attrs) {
  FunctionLibrary *library = node->graph->library;
  SCOPED(function_release_scoped) Function *function = ref ? library_find(library, str_of(ref->name)) : NULL;
  REQUIRE_OR(UNIMPLEMENTED, function, "%s is not supported in the function of an Xla* op", node->op);
  const FunctionBody *body;
  SCOPED(computation_free) Computation region = {0};
  TRY(stack_check());
  TRY(function_instantiate(function, library, NULL, &body));
  TRY(read_body(body, &region));
  int first = strstr(node->op, "Case") != NULL;
  REQUIRE(are_types(&region.arguments, node->input_types + first, node->num_inputs - first) &&
              (is_condition ? region.results.count == 1
                            : are_types(&region.results, node->output_types, node->num_outputs)),
          "A region's types are not those of its op");
  writer->may_loop |= region.may_loop || is_condition;
  return attrs_put(attrs, region.steps);
}

static Status *add_regions(Writer *writer, const Node *node, bool is_loop, Attrs *attrs) {
  const Attr *branches = attr_list(&node->attrs, "branches", ATTR_FUNC);
  int count = is_loop ? 2 : branches->count;
  FunctionRef *regions = ARENA_NEW(&writer->arena, FunctionRef, count);
  TRY_ALLOC(regions);
  Status *status = OK;
  for (int i = 0; !status && i < count; i++) {
    const FunctionRef *ref =
        is_loop ? attr_function(&node->attrs, i ? "body" : "cond") : &branches->functions[i];
    regions[i].name = "region";
    status = read_region(writer, node, ref, is_loop && !i, &regions[i].attrs);
  }
  if (!status) status = attrs_set(attrs, "_regions", ATTR_FUNC, regions, count);
  for (int i = 0; i < count; i++) attrs_free(&regions[i].attrs);
  return status;
}

// Our own ops are stateful only in that they may loop.
static bool can_be_a_step(const Node *node) {
  const OpKernel *op = node->function ? NULL : kernel_find(str_of(node->op));
  if (!op || (op->flags & (OP_BY_RUNTIME | OP_IMPURE | OP_BLOCKS | OP_ADDED))) return false;
  for (int i = 0; i < node->num_outputs; i++)
    if (!dtype_is_plain(node->output_types[i]) || dtype_is_ref(node->output_types[i])) return false;
  return !node->def->is_stateful || is_own(node);
}

static Status *add_node_step(Writer *writer, const Node *node) {
  bool is_loop = is_listed(" StatelessWhile While ", node->op),
       is_branch = is_listed(" StatelessCase Case ", node->op);
  REQUIRE_OR(UNIMPLEMENTED, is_loop || is_branch || can_be_a_step(node),
             "%s is not supported in the body of a reduction, scatter, sort or map", node->op);
  const char *op = is_loop ? "_HloWhile" : is_branch ? "_HloCase" : node->op;
  writer->numbers[node->id] = writer->num_values;
  TRY(add_step(writer, op, node->inputs, node->num_inputs, node->output_types, node->num_outputs));
  Attrs *attrs = &VEC_LAST(&writer->steps).attrs;
  if (is_loop || is_branch) return add_regions(writer, node, is_loop, attrs);
  writer->may_loop |= node->def->is_stateful;
  VEC_EACH (attr, &node->attrs)
    if (is_own(node) || op_def_attr(node->def, (*attr)->name)) TRY(attrs_put(attrs, *attr));
  return OK;
}

static Status *walk_body(const FunctionBody *body, Nodes *order) {
  SCOPED(vec_free) Nodes roots = {0};
  VEC_EACH (effect, &body->effects) TRY_ALLOC(VEC_PUSH(&roots, *effect));
  VEC_EACH (result, &body->results) TRY_ALLOC(VEC_PUSH(&roots, result->node));
  LOCK(&body->graph->mutex);
  TRY(graph_walk(body->graph, roots.items, roots.count, NULL, NULL, order));
  REQUIRE_OR(RESOURCE_EXHAUSTED, order->count + body->arguments.count <= MAX_STEPS,
             "The body of a reduction, scatter, sort or map has more than %d ops", MAX_STEPS);
  return OK;
}

// A comparison of one key of each of two elements lets a sort compute the keys once.
static Status *note_key(Writer *writer, const FunctionBody *body, const Nodes *order, size_t num_arguments) {
  Port result = body->results.count == 1 ? before_identities(body->results.items[0]) : NO_PORT;
  if (!is_made_by(result, "Less") && !is_made_by(result, "Greater")) return OK;
  Node **mirrors = ARENA_NEW(&writer->arena, Node *, body->graph->nodes.count);
  TRY_ALLOC(mirrors);
  if (!are_mirrored(order, num_arguments, result.node->inputs[0], result.node->inputs[1], mirrors)) return OK;
  Port key = before_identities(result.node->inputs[0]);
  Attrs *summary = &writer->steps.items[0].attrs;
  TRY(attrs_set_int(summary, "key", writer->numbers[key.node->id]));
  TRY(attrs_set_type(summary, "key_type", port_type(key)));
  return attrs_set_bool(summary, "descends", is_made_by(result, "Greater"));
}

static Status *read_body(const FunctionBody *body, Computation *computation) {
  SCOPED(writer_free) Writer writer = {0};
  SCOPED(vec_free) Nodes order = {0};
  TRY(walk_body(body, &order));
  TRY_ALLOC(writer.numbers = ARENA_NEW(&writer.arena, int64_t, body->graph->nodes.count));
  DTypes *arguments = &computation->arguments;
  VEC_EACH (argument, &body->arguments) {
    writer.numbers[(*argument)->id] = (int64_t)arguments->count;
    TRY_ALLOC(VEC_PUSH(arguments, (*argument)->output_types[0]));
  }
  TRY(add_step(&writer, "_Arg", NULL, 0, arguments->items, (int)arguments->count));
  arguments->count -= computation->captures.ports.count;

  bool takes_vectors = true;
  VEC_EACH (captured, &computation->captures.ports) takes_vectors &= !rank_of(*captured);
  VEC_EACH (node, &order) {
    if (node_is(*node, "_Arg") || node_is(*node, "Identity") || node_is(*node, "NoOp")) continue;
    takes_vectors &= is_elementwise(*node);
    TRY(add_node_step(&writer, *node));
  }
  VEC_EACH (result, &body->results) TRY_ALLOC(VEC_PUSH(&computation->results, port_type(*result)));
  TRY(add_step(&writer, "_Retval", body->results.items, (int)body->results.count, NULL, 0));

  computation->may_loop = writer.may_loop;
  computation->combiner = computation->captures.ports.count ? NULL : find_combiner(body);
  TRY(note_key(&writer, body, &order, arguments->count));
  Attrs *summary = &writer.steps.items[0].attrs;
  TRY(attrs_set_int(summary, "num_captures", (int64_t)computation->captures.ports.count));
  TRY(attrs_set_bool(summary, "takes_vectors", takes_vectors));
  TRY(attrs_set_string(summary, "combiner", computation->combiner ? computation->combiner : ""));
  return attr_new(str_of("_body"), ATTR_FUNC, writer.steps.items, (int64_t)writer.steps.count,
                  &computation->steps);
}

void computation_read(Emitter *e, const FunctionBody *body, Computation *computation) {
  if (!e->error) emitter_try(e, read_body(body, computation));
}

void computation_free(Computation *computation) {
  attr_release(computation->steps);
  vec_free(&computation->arguments);
  vec_free(&computation->results);
  captures_free(&computation->captures);
}

bool computation_folds(Emitter *e, const Computation *computation, Port *operands, int count, int groups) {
  const DType *types = computation->arguments.items;
  bool fits = !e->error && count && computation->arguments.count == 2 * (size_t)count &&
              computation->results.count == (size_t)count;
  for (int i = 0; fits && i < count; i++)
    fits =
        types[i] == types[count + i] && types[i] == computation->results.items[i] && dtype_is_plain(types[i]);
  if (!fits)
    refuse(e, INVALID_ARGUMENT, "The body must take two values for each of the %d operands, and give one",
           count);
  for (int i = 0; fits && i < count * groups; i++) operands[i] = cast_to(e, operands[i], types[i % count]);
  return !e->error;
}

bool computation_compares(Emitter *e, const Computation *computation, const Port *operands, int count) {
  bool fits = !e->error && count && computation->arguments.count == 2 * (size_t)count &&
              computation->results.count == 1 && computation->results.items[0] == DT_BOOL;
  for (int i = 0; fits && i < 2 * count; i++)
    fits = computation->arguments.items[i] == dtype_of(operands[i / 2]);
  if (!fits)
    refuse(e, INVALID_ARGUMENT, "The comparison must take two values of each operand, and give a bool");
  return !e->error;
}

Port emit_computing(Emitter *e, const char *op, const Computation *computation, const Setting *settings,
                    const Port *inputs, int count, const DType *types, int num_outputs) {
  int num_settings = 0, total = count + (int)computation->captures.ports.count;
  while (settings && settings[num_settings].name) num_settings++;
  Setting *all_settings = EMITTER_NEW(e, Setting, num_settings + 3);
  Port *all_inputs = EMITTER_NEW(e, Port, total);
  if (!all_settings || !all_inputs) return NO_PORT;
  for (int i = 0; i < num_settings; i++) all_settings[i] = settings[i];
  all_settings[num_settings] =
      (Setting){"_body", ATTR_FUNC, computation->steps->functions, computation->steps->count};
  if (computation->may_loop)
    all_settings[num_settings + 1] = (Setting){MAY_LOOP_ATTR, ATTR_BOOL, &computation->may_loop, NOT_A_LIST};
  for (int i = 0; i < total; i++)
    all_inputs[i] = i < count ? inputs[i] : computation->captures.ports.items[i - count];
  return emit_own(e, op, all_settings, all_inputs, total, types, num_outputs);
}
