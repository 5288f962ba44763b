// Reductions, windows and sorts.
#include <math.h>

#include "stablehlo/building/primitives.h"

typedef struct Reduction {
  const char *combiner, *op;
  double identity;
} Reduction;

static const Reduction *find_reduction(const Computation *body) {
  static const Reduction reductions[] = {
      {"Add", "Sum", 0},
      {"AddV2", "Sum", 0},
      {"Mul", "Prod", 1},
      {"LogicalOr", "Any", 0},
      {"LogicalAnd", "All", 1},
      {"Maximum", "Max", -INFINITY},
      {"Minimum", "Min", INFINITY},
  };
  for (size_t i = 0; body->combiner && i < COUNT_OF(reductions); i++)
    if (text_equal(body->combiner, reductions[i].combiner)) return &reductions[i];
  return NULL;
}

static bool is_identity(Port first, const Reduction *reduction) {
  double number;
  return constant_number(first, &number) && number == reduction->identity;
}

Port build_reduce(Emitter *e, Port *operands, int count, const Ints *axes, const Computation *body) {
  if (!computation_folds(e, body, operands, count, 2)) return NO_PORT;
  int rank = rank_of(operands[0]);
  EXPECT(e, are_axes(axes, rank), "The dimensions do not fit an operand of shape %s",
         SHAPE_TEXT(known_shape(operands[0])));
  const Reduction *reduction = find_reduction(body);
  if (reduction) {
    Port first = declare_shape(e, operands[1], &SCALAR_SHAPE),
         total = EMIT(e, reduction->op, operands[0], ints_constant(e, axes));
    return is_identity(first, reduction) ? total : EMIT(e, reduction->combiner, first, total);
  }
  Ints kept = other_axes(axes, rank), reduced = other_axes(&kept, rank), order = ints_joined(&reduced, &kept);
  for (int i = 0; i < count; i++) operands[i] = transpose(e, operands[i], &order);
  return emit_computing(e, "_HloReduce", body, SETTINGS(SET_INT("num_axes", axes->count)), operands,
                        2 * count, body->results.items, count);
}

// --- Windows ---

static void add_sliding(Emitter *e, const Sliding *sliding, Port *inputs) {
  const Port parts[] = {sliding->sizes, sliding->strides, sliding->base_dilations, sliding->window_dilations,
                        sliding->padding};
  for (size_t i = 0; i < COUNT_OF(parts); i++) inputs[i] = as_sizes(e, parts[i]);
}
enum { SLIDING_INPUTS = 5 };

Port build_reduce_window(Emitter *e, Port *operands, int count, const Sliding *sliding,
                         const Computation *body) {
  Port *inputs = EMITTER_NEW(e, Port, 2 * count + SLIDING_INPUTS);
  if (!computation_folds(e, body, operands, count, 2)) return NO_PORT;
  const Reduction *reduction = find_reduction(body);
  memcpy(inputs, operands, 2 * (size_t)count * sizeof *inputs);
  add_sliding(e, sliding, inputs + 2 * (size_t)count);
  // The compiler finds pooling by this attr.
  const Setting *settings = reduction ? SETTINGS(SET_STRING("reduction", str_of(reduction->op))) : NULL;
  return emit_computing(e, "_HloReduceWindow", body, settings, inputs, 2 * count + SLIDING_INPUTS,
                        body->results.items, count);
}

// The first kernel finds the place that each window selects, and a scatter does the rest.
Port build_select_and_scatter(Emitter *e, Port x, Port source, Port first, const Sliding *sliding,
                              const Computation *select, const Computation *scatter) {
  if (!computation_compares(e, select, &x, 1)) return NO_PORT;
  Port inputs[1 + SLIDING_INPUTS] = {x};
  add_sliding(e, sliding, inputs + 1);
  Port places =
      emit_computing(e, "_HloSelect", select, NULL, inputs, 1 + SLIDING_INPUTS, &(DType){DT_INT64}, 1);
  Port operands[] = {merge_axes(e, EMIT(e, "Fill", sizes_of(e, x), first), 0, rank_of(x)), source};
  Indexing indexing = {.dropped_axes = INTS(0), .indexed_axes = INTS(0), .index_vector_axis = rank_of(x)};
  return reshape_to(e, build_scatter(e, operands, 1, places, &indexing, scatter), sizes_of(e, x));
}

// --- Sorting ---

Port build_order_keys(Emitter *e, Port x) {
  static const DType keys[] = {[2] = DT_INT16, [4] = DT_INT32, [8] = DT_INT64};
  if (!dtype_in(dtype_of(x), FLOAT_TYPES)) return x;
  DType key = keys[dtype_size(dtype_of(x))];
  return emit_own(e, "_HloEachOrderKey", NULL,
                  PORTS(EMIT_WITH(e, "Bitcast", SETTINGS(SET_TYPE("type", key)), x)), &key, 1);
}

static void compare_first(Emitter *e, const Port *operands, int count, Computation *comparator) {
  SCOPED(frame_free) Frame frame = {0};
  Port keys[2] = {0};
  frame_open(e, &frame, &comparator->captures);
  for (int i = 0; i < 2 * count; i++) {
    Port argument = frame_argument(e, dtype_of(operands[i / 2]), &SCALAR_SHAPE);
    if (i < 2) keys[i] = argument;
  }
  frame_result(e, EMIT(e, "Less", build_order_keys(e, keys[0]), build_order_keys(e, keys[1])));
  frame_leave(e);
  computation_read(e, &frame.body, comparator);
}

Port build_sort(Emitter *e, const Port *operands, int count, Port axis, const Computation *comparator) {
  SCOPED(computation_free) Computation rising = {0};
  if (!comparator) compare_first(e, operands, count, &rising);
  if (!comparator) comparator = &rising;
  Port *inputs = EMITTER_NEW(e, Port, count + 1);
  DType *types = EMITTER_NEW(e, DType, count);
  if (!computation_compares(e, comparator, operands, count)) return NO_PORT;
  for (int i = 0; i < count; i++) {
    inputs[i] = operands[i];
    types[i] = dtype_of(operands[i]);
    EXPECT(e, dtype_is_plain(types[i]), "Cannot sort %s", dtype_name(types[i]));
  }
  inputs[count] = as_sizes(e, axis);
  return emit_computing(e, "_HloSort", comparator, NULL, inputs, count + 1, types, count);
}
