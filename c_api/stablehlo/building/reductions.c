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

// --- Pooling ---

// A window that slides along two neighbouring axes of a tensor of rank 4, or one of a tensor of rank 3.
typedef struct Pooling {
  Ints sizes, strides, padding;
  Port open_padding;  // If it is not constant. The list then has zeros.
  const char *format;
} Pooling;

static bool slides_along(const Pooling *pooling, int axis) {
  return pooling->sizes.at[axis] != 1 || pooling->strides.at[axis] != 1;
}

static bool read_pooling(Port x, const Sliding *sliding, Pooling *pooling) {
  int rank = rank_of(x);
  Ints base, window;
  pooling->open_padding = constant_ints(sliding->padding, &pooling->padding) ? NO_PORT : sliding->padding;
  if (pooling->open_padding.node) pooling->padding = ints_filled(2 * rank, 0);
  if (!constant_ints(sliding->sizes, &pooling->sizes) ||
      !constant_ints(sliding->strides, &pooling->strides) || !constant_ints(sliding->base_dilations, &base) ||
      !constant_ints(sliding->window_dilations, &window) || !ints_are_all(&base, 1) ||
      !ints_are_all(&window, 1))
    return false;
  if ((rank != 3 && rank != 4) || pooling->sizes.count != rank || pooling->strides.count != rank ||
      pooling->padding.count != 2 * rank || !dtype_in(dtype_of(x), FLOAT_TYPES))
    return false;
  for (size_t axis = 0; axis < (size_t)rank; axis++) {
    int64_t size = known_shape(x)->dims[axis], taps = pooling->sizes.at[axis],
            stride = pooling->strides.at[axis];
    int64_t before = pooling->padding.at[2 * axis], after = pooling->padding.at[2 * axis + 1];
    if (MIN(taps, stride) < 1 || MAX(taps, stride) > INT16_MAX || MIN(before, after) < 0 ||
        MAX(before, after) >= taps)
      return false;
    if (size != UNKNOWN && (!size || size < taps - before - after)) return false;
    // The kernel takes running sums and their kin in linear time.
    if (taps > 8 && taps == size && stride == 1 && before + after == taps - 1) return false;
  }
  pooling->format = slides_along(pooling, rank - 1) ? "NCHW" : "NHWC";
  return !slides_along(pooling, 0) && !(slides_along(pooling, 1) && slides_along(pooling, rank - 1));
}

static bool pads_as_same(Port x, const Pooling *pooling) {
  for (size_t axis = 0; axis < (size_t)rank_of(x); axis++) {
    int64_t size = known_shape(x)->dims[axis], taps = pooling->sizes.at[axis],
            stride = pooling->strides.at[axis];
    if (size == UNKNOWN && stride != 1) return false;
    int64_t total = MAX(0, taps - (stride == 1 ? 1 : (size - 1) % stride + 1));
    if (pooling->padding.at[2 * axis] != total / 2 || pooling->padding.at[2 * axis + 1] != total - total / 2)
      return false;
  }
  return true;
}

// One axis counts as the width of images one pixel high.
static Ints for_images(const Ints *ints, int height_axis) {
  if (ints->count == 4) return *ints;
  return height_axis == 1 ? INTS(ints->at[0], 1, ints->at[1], ints->at[2])
                          : INTS(ints->at[0], ints->at[1], 1, ints->at[2]);
}

static Port pool(Emitter *e, Port x, Port first, const Pooling *pooling, bool takes_maximum) {
  bool is_padded = !ints_are_all(&pooling->padding, 0),
       is_same = is_padded && takes_maximum && pads_as_same(x, pooling);
  if (pooling->open_padding.node) {
    Port sides = transpose(e, pooling->open_padding, &INTS(1, 0));
    Ints gaps = ints_filled(rank_of(x), 0);
    x = build_pad(e, x, first, element_of(e, sides, 0), element_of(e, sides, 1), ints_constant(e, &gaps));
  }
  if (is_padded && !is_same) x = EMIT(e, "PadV2", x, pairs_constant(e, &pooling->padding), first);
  int rank = rank_of(x), height_axis = text_equal(pooling->format, "NHWC") ? 1 : 2;
  Ints sizes = for_images(&pooling->sizes, height_axis), strides = for_images(&pooling->strides, height_axis);
  Port y = EMIT_WITH(e, takes_maximum ? "MaxPool" : "AvgPool",
                     SETTINGS(SET_INTS("ksize", &sizes), SET_INTS("strides", &strides),
                              SET_STRING("padding", str_of(is_same ? "SAME" : "VALID")),
                              SET_STRING("data_format", str_of(pooling->format))),
                     rank == 3 ? insert_axis(e, x, height_axis) : x);
  if (rank == 3) y = remove_axis(e, y, height_axis);
  return takes_maximum
             ? y
             : EMIT(e, "Mul", y, number_like(e, y, (double)(sizes.at[1] * sizes.at[2] * sizes.at[3])));
}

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
  Pooling pooling;
  if (reduction && is_identity(operands[1], reduction) && read_pooling(operands[0], sliding, &pooling)) {
    if (text_equal(reduction->op, "Max")) return pool(e, operands[0], operands[1], &pooling, true);
    // A mean times its count is not quite the sum, which matters where the sum is a count itself.
    if (text_equal(reduction->op, "Sum") && dtype_of(operands[0]) == DT_FLOAT &&
        !is_made_by(operands[0], "BroadcastTo") && !is_made_by(operands[0], "Cast"))
      return pool(e, operands[0], operands[1], &pooling, false);
  }
  memcpy(inputs, operands, 2 * (size_t)count * sizeof *inputs);
  add_sliding(e, sliding, inputs + 2 * (size_t)count);
  return emit_computing(e, "_HloReduceWindow", body, NULL, inputs, 2 * count + SLIDING_INPUTS,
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
