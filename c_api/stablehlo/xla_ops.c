// The ops of TensorFlow's XLA bridge, which jax2tf wrote before it had XlaCallModule.
#include "proto/repeated.h"
#include "stablehlo/building/primitives.h"
#include "stablehlo/sources.h"

typedef struct Call {
  Emitter *e;
  const Attrs *attrs;
  FunctionLibrary *library;
  const DType *types;  // Of the outputs.
  Port *inputs;
  int count;
  Port outputs[2];  // Unless they are those of the node that the lowering gives.
} Call;

#define INPUT(index) (call->inputs[index])

// --- Attrs ---

// The values of a field of attr "dimension_numbers", which is one of XLA's messages.
static Ints numbers(const Call *call, uint32_t number) {
  Ints ints = {0};
  ints.count = wire_read_ints(attr_str(call->attrs, "dimension_numbers"), number, ints.at, COUNT_OF(ints.at));
  if (ints.count >= 0) return ints;
  refuse(call->e, INVALID_ARGUMENT, "Attr 'dimension_numbers' is malformed");
  return (Ints){0};
}

static int64_t number(const Call *call, uint32_t field) {
  Ints ints = numbers(call, field);
  return ints.count ? ints.at[ints.count - 1] : 0;
}

static Status *read_function(const Call *call, const char *name, Computation *computation) {
  const FunctionRef *ref = attr_function(call->attrs, name);
  REQUIRE(ref, "Attr '%s' names no function", name);
  SCOPED(function_release_scoped) Function *function = library_find(call->library, str_of(ref->name));
  REQUIRE_OR(NOT_FOUND, function, "Function '%s' is not defined", ref->name);
  const FunctionBody *body;
  TRY(function_instantiate(function, call->library, &ref->attrs, &body));
  computation_read(call->e, body, computation);
  return OK;
}

#define READ_COMPUTATION(variable, name)               \
  SCOPED(computation_free) Computation variable = {0}; \
  emitter_try(call->e, read_function(call, name, &(variable)))

// --- Lowerings ---

static Port lower_dot(Call *call) {
  DotAxes axes = {.contracted = {numbers(call, 1), numbers(call, 2)},
                  .batch = {numbers(call, 3), numbers(call, 4)}};
  return build_dot(call->e, INPUT(0), INPUT(1), &axes, call->types[0]);
}

static Port lower_einsum(Call *call) {
  return build_einsum(call->e, call->inputs, 2, attr_str(call->attrs, "equation"), call->types[0]);
}

static Ints image_order(const Call *call, uint32_t batch, uint32_t spatial, uint32_t feature) {
  Ints middle = numbers(call, spatial), order = ints_joined(&INTS(number(call, batch)), &middle);
  ints_add(&order, number(call, feature));
  return order;
}

static Port lower_convolution(Call *call) {
  Convolution convolution = {.input_order = image_order(call, 7, 11, 8),
                             .output_order = image_order(call, 9, 12, 10),
                             .filter_order = numbers(call, 6),
                             .sliding = {.strides = INPUT(2),
                                         .padding = INPUT(3),
                                         .base_dilations = INPUT(4),
                                         .window_dilations = INPUT(5)},
                             .batch_groups = attrs_find(call->attrs, "batch_group_count")
                                                 ? attr_int(call->attrs, "batch_group_count")
                                                 : 1};
  ints_add(&convolution.filter_order, number(call, 3));
  ints_add(&convolution.filter_order, number(call, 4));
  return build_convolution(call->e, INPUT(0), INPUT(1), &convolution, call->types[0]);
}

// The messages of gathers and of scatters number their fields alike.
static Indexing read_indexing(const Call *call) {
  return (Indexing){.window_axes = numbers(call, 1),
                    .dropped_axes = numbers(call, 2),
                    .indexed_axes = numbers(call, 3),
                    .index_vector_axis = number(call, 4),
                    .batch_axes = numbers(call, 5),
                    .index_batch_axes = numbers(call, 6)};
}

static Port lower_gather(Call *call) {
  Indexing indexing = read_indexing(call);
  return build_gather(call->e, INPUT(0), INPUT(1), INPUT(2), &indexing);
}

static Port lower_scatter(Call *call) {
  READ_COMPUTATION(update, "update_computation");
  Indexing indexing = read_indexing(call);
  return build_scatter(call->e, (Port[]){INPUT(0), INPUT(2)}, 1, INPUT(1), &indexing, &update);
}

static Port lower_pad(Call *call) {
  return build_pad(call->e, INPUT(0), INPUT(1), INPUT(2), INPUT(3), INPUT(4));
}

static Port lower_reduce(Call *call) {
  READ_COMPUTATION(body, "reducer");
  const Attr *listed = attr_list(call->attrs, "dimensions_to_reduce", ATTR_INT);
  Ints axes = {0};
  for (int i = 0; i < listed->count; i++) ints_add(&axes, listed->ints[i]);
  return build_reduce(call->e, call->inputs, call->count / 2, &axes, &body);
}

static Port lower_reduce_window(Call *call) {
  READ_COMPUTATION(body, "computation");
  Sliding sliding = {.sizes = INPUT(2),
                     .strides = INPUT(3),
                     .base_dilations = INPUT(4),
                     .window_dilations = INPUT(5),
                     .padding = INPUT(6)};
  return build_reduce_window(call->e, call->inputs, 1, &sliding, &body);
}

static Port lower_select_and_scatter(Call *call) {
  READ_COMPUTATION(select, "select");
  READ_COMPUTATION(scatter, "scatter");
  Ints ones = ints_filled(rank_of(INPUT(0)), 1);
  Port undilated = ints_constant(call->e, &ones);
  Sliding sliding = {.sizes = INPUT(1),
                     .strides = INPUT(2),
                     .base_dilations = undilated,
                     .window_dilations = undilated,
                     .padding = INPUT(3)};
  return build_select_and_scatter(call->e, INPUT(0), INPUT(4), INPUT(5), &sliding, &select, &scatter);
}

static Port lower_sort(Call *call) {
  return build_sort(call->e, call->inputs, call->count, size_constant(call->e, -1), NULL);
}

static Port lower_variadic_sort(Call *call) {
  READ_COMPUTATION(comparator, "comparator");
  return build_sort(call->e, call->inputs, call->count - 1, INPUT(call->count - 1), &comparator);
}

// TensorFlow numbers Philox 1 and ThreeFry 2, and XLA the other way round.
static Port lower_random_bits(Call *call) {
  Port algorithm = EMIT(call->e, "Sub", number_like(call->e, INPUT(0), 3), INPUT(0));
  return build_random_bits(call->e, algorithm, INPUT(1), INPUT(2), call->types[1]);
}

static Port lower_reduce_precision(Call *call) {
  return build_reduce_precision(call->e, INPUT(0), attr_int(call->attrs, "exponent_bits"),
                                attr_int(call->attrs, "mantissa_bits"));
}

// The operand of lower rank gets axes of size 1, around those that the third input lists.
static Port lower_broadcast_helper(Call *call) {
  Emitter *e = call->e;
  int lower = rank_of(INPUT(1)) <= rank_of(INPUT(0));
  Ints ones = ints_filled(rank_of(INPUT(!lower)), 1);
  call->outputs[!lower] = INPUT(!lower);
  call->outputs[lower] = INPUT(lower);
  if (!rank_of(INPUT(lower)) || rank_of(INPUT(0)) == rank_of(INPUT(1))) return NO_PORT;
  Port sizes = EMIT(e, "TensorScatterUpdate", ints_constant(e, &ones), insert_axis(e, INPUT(2), 1),
                    sizes_of(e, INPUT(lower)));
  call->outputs[lower] = reshape_to(e, INPUT(lower), sizes);
  return NO_PORT;
}

static Port lower_eigen(Call *call) {
  Port a = attr_bool(call->attrs, "lower") ? INPUT(0) : adjoint(call->e, INPUT(0));
  return EMIT(call->e, "SelfAdjointEigV2", a);
}

static Port lower_svd(Call *call) {
  return EMIT_WITH(call->e, "Svd", SETTINGS(SET_BOOL("full_matrices", true)), INPUT(0));
}

static Port lower_identity(Call *call) {
  return call->count ? emit_op(call->e, "IdentityN", NULL, call->inputs, call->count) : NO_PORT;
}
static Port lower_first(Call *call) { return INPUT(0); }
static Port lower_replica_id(Call *call) { return number_of(call->e, DT_INT32, 0); }
static Port lower_set_size(Call *call) { return keep_first(call->e, INPUT(0), INPUT(1), INPUT(2)); }

static Port with_own_attrs(Call *call, const char *op) {
  Setting *settings = EMITTER_NEW(call->e, Setting, call->attrs->count + 1);
  int count = 0;
  VEC_EACH (item, call->attrs) {
    const Attr *attr = *item;
    if (settings && attr->name[0] != '_')
      settings[count++] =
          (Setting){attr->name, attr->kind, attr->values, attr->is_list ? attr->count : NOT_A_LIST};
  }
  return emit_op(call->e, op, settings, call->inputs, call->count);
}

static Port lower_if(Call *call) { return with_own_attrs(call, "If"); }
static Port lower_while(Call *call) { return with_own_attrs(call, "While"); }

typedef struct XlaOp {
  const char *name;
  Port (*lower)(Call *call);
  int num_ranked;  // How many of the first inputs must have a known rank.
} XlaOp;

static const XlaOp *find_op(const Node *node) {
  static const XlaOp ops[] = {
      {"XlaBroadcastHelper", lower_broadcast_helper, 2},
      {"XlaConv", lower_convolution, 2},
      {"XlaConvV2", lower_convolution, 2},
      {"XlaDot", lower_dot, 2},
      {"XlaDotV2", lower_dot, 2},
      {"XlaEinsum", lower_einsum},
      {"XlaGather", lower_gather, 2},
      {"XlaIf", lower_if},
      {"XlaKeyValueSort", lower_sort},
      {"XlaOptimizationBarrier", lower_identity},
      {"XlaPad", lower_pad},
      {"XlaReduce", lower_reduce, 1},
      {"XlaReducePrecision", lower_reduce_precision},
      {"XlaReduceWindow", lower_reduce_window},
      {"XlaRemoveDynamicDimensionSize", lower_first},
      {"XlaReplicaId", lower_replica_id},
      {"XlaRngBitGenerator", lower_random_bits},
      {"XlaScatter", lower_scatter, 3},
      {"XlaSelectAndScatter", lower_select_and_scatter, 1},
      {"XlaSelfAdjointEig", lower_eigen, 1},
      {"XlaSetBound", lower_first},
      {"XlaSetDynamicDimensionSize", lower_set_size, 1},
      {"XlaSharding", lower_first},
      {"XlaSort", lower_sort},
      {"XlaSvd", lower_svd},
      {"XlaVariadicReduce", lower_reduce, 1},
      {"XlaVariadicReduceV2", lower_reduce, 1},
      {"XlaVariadicSort", lower_variadic_sort},
      {"XlaWhile", lower_while},
  };
  for (size_t i = 0; i < COUNT_OF(ops); i++)
    if (node_is(node, ops[i].name)) return &ops[i];
  return NULL;
}

bool is_xla_op(const Node *node) { return find_op(node); }

bool xla_op_reads_value(const Tensor *known) {
  if (!known->data || !dtype_is_plain(known->dtype)) return false;
  return !tensor_rank(known) ||
         (dtype_in(known->dtype, INDEX_TYPES) && tensor_count(known) <= 2 * (int64_t)MAX_RANK);
}

Status *lower_xla_op(const Node *node, const Tensor *known, FunctionLibrary *library, FunctionBody *body) {
  const XlaOp *op = find_op(node);
  for (int i = 0; i < op->num_ranked; i++)
    REQUIRE_OR(UNIMPLEMENTED, tensor_rank(&known[i]) != UNKNOWN, "%s needs to know the rank of input %d",
               op->name, i);
  SCOPED(emitter_free) Emitter emitter = {.origin = op->name};
  SCOPED(frame_free) Frame frame = {0};
  Emitter *e = &emitter;
  Call call = {.e = e,
               .attrs = &node->attrs,
               .library = library,
               .types = node->output_types,
               .inputs = EMITTER_NEW(e, Port, node->num_inputs),
               .count = node->num_inputs};
  frame_open(e, &frame, NULL);
  for (int i = 0; i < node->num_inputs && !e->error; i++) {
    call.inputs[i] = frame_argument(e, node->input_types[i], &known[i].shape);
    if (xla_op_reads_value(&known[i])) call.inputs[i] = emit_constant(e, &known[i]);
  }
  Port first = e->error ? NO_PORT : op->lower(&call);
  for (int i = 0; i < node->num_outputs && !e->error; i++)
    frame_result(e, first.node ? (i ? output_of(first, i) : first) : call.outputs[i]);
  SWAP(*body, frame.body);
  return TAKE(emitter.error);
}
