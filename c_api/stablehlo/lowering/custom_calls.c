// The custom calls that JAX writes for a CPU, but for LAPACK's.
#include "stablehlo/lowering/site.h"

static Port lower_assertion(Site *site) {
  Emitter *e = site->e;
  EXPECT(e, site->count && !site->num_results, "It needs a condition, and gives nothing");
  if (site->lowering->skips_assertions) return NO_PORT;
  for (int i = 0; i < site->count; i++) {
    INPUT(i) = declare_shape(e, dense(e, &site->operands[i]), &SCALAR_SHAPE);
    INPUT(i) = i ? as_indices(e, INPUT(i)) : cast_to(e, INPUT(i), DT_BOOL);
  }
  Str message = string_attr(site, "error_message");
  double holds;
  if (!add_work(site->lowering, (int64_t)message.size / 64) || (constant_number(INPUT(0), &holds) && holds))
    return NO_PORT;
  emit_requirement(e, emit_own(e, "_HloAssert", SETTINGS(SET_STRING("message", message)), site->inputs,
                               site->count, &(DType){DT_BOOL}, 1));
  return NO_PORT;
}

static Port lower_function_of(Site *site) { return EMIT(site->e, site->rule->op, INPUT(0)); }

// Its contents are unspecified.
static Port lower_allocation(Site *site) {
  EXPECT(site->e, site->num_results == 1 && result_type(site)->kind == HLO_TENSOR,
         "Its result must be a tensor");
  site->results[0].port = number_of(site->e, result_dtype(site), 0);
  site->results[0].sizes = site->count
                               ? declare_shape(site->e, as_indices(site->e, dense(site->e, site->operands)),
                                               &SHAPE(result_type(site)->shape.rank))
                               : result_sizes(site);
  return NO_PORT;
}

// Floats are ranked in their total order, so -0 is below 0 and NaN by its sign.
static Port top_k(Site *site, Port k) {
  Emitter *e = site->e;
  EXPECT(e, site->num_results == 2, "It has the wrong number of results");
  Port x = INPUT(0), keys = dtype_of(x) == DT_BOOL ? cast_to(e, x, DT_UINT8) : build_order_keys(e, x);
  Port top = EMIT(e, "TopKV2", keys, cast_to(e, k, DT_INT32));
  site->results[1].port = cast_to(e, output_of(top, 1), site->results[1].type->dtype);
  if (!dtype_in(dtype_of(x), FLOAT_TYPES)) return cast_to(e, top, dtype_of(x));
  // Making keys twice gives the bits back.
  Port bits = emit_own(e, "_HloEachOrderKey", NULL, &top, 1, &(DType){dtype_of(top)}, 1);
  return EMIT_WITH(e, "Bitcast", SETTINGS(SET_TYPE("type", dtype_of(x))), bits);
}

static Port lower_top_k(Site *site) {
  if (site->count == 2) return top_k(site, INPUT(1));
  return top_k(site, size_constant(site->e, int_entry(site, find_attr(site, site->rule->op), "k")));
}

static void lower_called(Site *site, Computation *computation) {
  HloFunction *function = called_computation(site);
  if (!function) return;
  if (function->is_running) refuse(site->e, UNIMPLEMENTED, "A function of the module calls itself");
  function->is_running = true;
  lower_computation(site, function->body, computation);
  function->is_running = false;
}

// The exact answer is a permitted approximation. The inputs are the operands, their first values, and perhaps
// k.
static Port lower_approximate_top_k(Site *site) {
  Emitter *e = site->e;
  int count = site->count / 2;
  EXPECT(e, count == site->num_results, "It has the wrong number of results");
  const HloAttr *config = backend_config(site);
  Port axis = size_constant(e, int_entry(site, config, "reduction_dim"));
  int64_t declared = shape_dim(&result_type(site)->shape, (int)int_entry(site, config, "reduction_dim"));
  Port k = site->count % 2
               ? INPUT(site->count - 1)
               : size_constant(e, declared != UNKNOWN ? declared : int_entry(site, config, "top_k"));
  SCOPED(computation_free) Computation comparator = {0};
  lower_called(site, &comparator);
  Port sorted = build_sort(e, site->inputs, count, axis, &comparator);
  for (int i = 0; i < count; i++) site->results[i].port = keep_first(e, output_of(sorted, i), axis, k);
  return site->results[0].port;
}

static Port lower_dynamic_reduce_window(Site *site) {
  enum { SIZES, STRIDES, BASE_DILATIONS, WINDOW_DILATIONS, PADDING, PARTS };
  EXPECT(site->e, site->count == 2 * site->num_results + PARTS, "It cannot take %d operands", site->count);
  const Port *parts = site->inputs + site->count - PARTS;
  Sliding sliding = {.sizes = parts[SIZES],
                     .strides = parts[STRIDES],
                     .base_dilations = parts[BASE_DILATIONS],
                     .window_dilations = parts[WINDOW_DILATIONS],
                     .padding = parts[PADDING]};
  SCOPED(computation_free) Computation body = {0};
  lower_called(site, &body);
  return give_outputs(site, build_reduce_window(site->e, site->inputs, site->num_results, &sliding, &body));
}

static Port lower_dynamic_random_bits(Site *site) {
  EXPECT(site->e, site->num_results == 2, "It has the wrong number of results");
  Port algorithm = size_constant(site->e, int_attr(site, "rng_algorithm"));
  return give_outputs(
      site, build_random_bits(site->e, algorithm, INPUT(0), INPUT(1), site->results[1].type->dtype));
}

#define ANNOTATION(name) {name, lower_passing, ANY_COUNT, TAKES_VALUES}

// Those that begin "chlo." are the names of composites.
const Rule hlo_custom_call_rules[] = {
    {"shape_assertion", lower_assertion, ANY_COUNT, TAKES_VALUES},
    {"tf.call_tf_function", lower_callback, ANY_COUNT, TAKES_VALUES},
    {"AllocateBuffer", lower_allocation, ANY_COUNT, TAKES_VALUES},
    {"mhlo.erf", lower_function_of, 1, BROADCASTS, "Erf"},
    {"chlo.erf", lower_function_of, 1, BROADCASTS, "Erf"},
    {"chlo.erfc", lower_function_of, 1, BROADCASTS, "Erfc"},
    {"mhlo.tan", lower_function_of, 1, BROADCASTS, "Tan"},
    {"mhlo.topk", lower_top_k, 1, .op = "mhlo.attributes"},
    {"chlo.top_k", lower_top_k, 1, .op = "composite_attributes"},
    {"stablehlo.dynamic_top_k", lower_top_k, 2},
    {"ApproxTopK", lower_approximate_top_k, ANY_COUNT},
    {"stablehlo.dynamic_approx_top_k", lower_approximate_top_k, ANY_COUNT},
    {"stablehlo.dynamic_reduce_window", lower_dynamic_reduce_window, ANY_COUNT},
    {"stablehlo.dynamic_rng_bit_generator", lower_dynamic_random_bits, 2, WHOLE_BYTES},
    ANNOTATION("Sharding"),
    ANNOTATION("SPMDFullToShardShape"),
    ANNOTATION("SPMDShardToFullShape"),
    ANNOTATION("LayoutConstraint"),
    ANNOTATION("annotate_device_placement"),
    ANNOTATION("xla.sdy.FuncResultSharding"),
    ANNOTATION("xla.sdy.PropagationBarrier"),
    ANNOTATION("xla.sdy.ShardingGroup"),
    ANNOTATION("xla.sdy.GlobalToLocalShape"),
    ANNOTATION("xla.sdy.LocalToGlobalShape"),
    {0},
};

Port lower_custom_call(Site *site) {
  Str target = string_attr(site, "call_target_name");
  const Rule *rule = str_starts_with(target, "lapack_") ? find_lapack_rule(target)
                                                        : find_rule(hlo_custom_call_rules, target);
  if (!rule)
    return refuse(site->e, UNIMPLEMENTED, "The custom call '%.*s' is not supported", STR_ARGS(target));
  // The last operands may give the results' shapes, which follow from the others.
  if (find_attr(site, "indices_of_shape_operands") && rule->lower != lower_allocation)
    site->count = MAX(0, site->count - ints_attr(site, "indices_of_shape_operands").count);
  site->e->origin = rule->name;
  apply_rule(site, rule);
  if (!site->lowering->error_has_origin)
    site->e->error = status_prefix(site->e->error, "%.*s: ", STR_ARGS(target));
  return NO_PORT;
}
