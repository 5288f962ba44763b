// General dots and convolutions.
#include "stablehlo/building/primitives.h"

// Sums are kept in the wider of the operands' type and the result's.
static DType summing_type(Port operand, DType result) {
  DType given = dtype_of(operand);
  bool is_wider = dtype_size(given) > dtype_size(result) && dtype_in(given, FLOAT_TYPES | COMPLEX_TYPES);
  if (is_wider) return given;
  return result == DT_BOOL ? DT_INT32 : result;
}

Port build_einsum(Emitter *e, const Port *operands, int count, Str equation, DType dtype) {
  Port converted[2];
  DType summed = summing_type(operands[count - 1], summing_type(operands[0], dtype));
  for (int i = 0; i < count; i++) converted[i] = cast_to(e, operands[i], summed);
  return cast_to(e, emit_op(e, "Einsum", SETTINGS(SET_STRING("equation", equation)), converted, count),
                 dtype);
}

// The labels of a dot's operands and result. Those of the batch come first, and then those that are summed
// over.
typedef struct Dot {
  Port operands[2];
  Ints labels[3];
  int num_batch, num_shared;
} Dot;

static bool is_summed(const Dot *dot, int64_t label) {
  return label >= dot->num_batch && label < dot->num_shared;
}

static bool ends_summed(const Dot *dot, int side) {
  return dot->labels[side].count && is_summed(dot, dot->labels[side].at[dot->labels[side].count - 1]);
}

// Query heads that share a key head are axes of their own in JAX. As batch axes, which the keys are broadcast
// along, they leave one axis of rows: the shape in which attention is found. Gives NO_PORT for any other dot.
static Port multiply_grouped(Emitter *e, const Dot *dot) {
  const Ints *left = &dot->labels[0], *right = &dot->labels[1];
  int num_free = left->count - dot->num_shared, rows = UNKNOWN, num_long = 0;
  if (dot->num_batch < 2 || dot->num_shared != dot->num_batch + 1 || right->count != dot->num_shared + 1 ||
      num_free != 2)
    return NO_PORT;
  const int64_t *sizes = known_shape(dot->operands[0])->dims;
  for (int axis = 0; axis < left->count; axis++) {
    if (left->at[axis] < dot->num_shared) continue;
    num_long += sizes[axis] != 1;
    if (rows == UNKNOWN || sizes[axis] == UNKNOWN || (sizes[rows] != UNKNOWN && sizes[axis] >= sizes[rows]))
      rows = axis;
  }
  if (num_long < 2) return NO_PORT;
  Ints orders[3] = {0}, product = {0};
  for (int label = 0; label < dot->num_batch; label++) ints_add(&product, label);
  for (int axis = 0; axis < left->count; axis++)
    if (left->at[axis] >= dot->num_shared && axis != rows) ints_add(&product, left->at[axis]);
  ints_add(&product, left->at[rows]);
  for (int i = 0; i < product.count; i++) ints_add(&orders[0], ints_find(left, product.at[i]));
  ints_add(&orders[0], ints_find(left, dot->num_batch));
  for (int label = 0; label < dot->num_shared; label++) ints_add(&orders[1], ints_find(right, label));
  int64_t columns = other_axes(&orders[1], right->count).at[0];
  ints_add(&orders[1], columns);
  ints_add(&product, right->at[columns]);
  for (int i = 0; i < product.count; i++) ints_add(&orders[2], ints_find(&product, dot->labels[2].at[i]));
  Port keys = insert_axis(e, transpose(e, dot->operands[1], &orders[1]), dot->num_batch);
  Port queries = transpose(e, dot->operands[0], &orders[0]), wanted[MAX_RANK];
  for (int axis = 0; axis < left->count; axis++)
    wanted[axis] = axis_size(e, axis == dot->num_batch ? queries : keys, axis);
  keys = EMIT(e, "BroadcastTo", keys, vector_of(e, wanted, left->count));
  return transpose(e, EMIT(e, "BatchMatMulV2", queries, keys), &orders[2]);
}

// The product has the batch axes, the left operand's own and then the right one's, and is put in order after.
static Port multiply_by_einsum(Emitter *e, const Dot *dot, DType dtype) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEF";
  static const char *const endings[] = {",", "->", ""};
  Ints labels[] = {dot->labels[0], dot->labels[1], ints_range(0, dot->num_batch)}, order = {0};
  SCOPED(builder_free) StrBuilder equation = {0};
  for (int i = 0; i < 3; i++) {
    for (int axis = 0; axis < labels[i].count; axis++) {
      builder_add_char(&equation, letters[labels[i].at[axis]]);
      if (i < 2 && labels[i].at[axis] >= dot->num_shared) ints_add(&labels[2], labels[i].at[axis]);
    }
    builder_add_text(&equation, endings[i]);
  }
  if (equation.failed) emitter_try(e, out_of_memory());
  for (int axis = 0; axis < labels[2].count; axis++)
    ints_add(&order, ints_find(&labels[2], dot->labels[2].at[axis]));
  return transpose(e, build_einsum(e, dot->operands, 2, builder_str(&equation), dtype), &order);
}

Port build_dot(Emitter *e, Port left, Port right, const DotAxes *axes, DType dtype) {
  Dot dot = {{left, right},
             .num_batch = axes->batch[0].count,
             .num_shared = axes->batch[0].count + axes->contracted[0].count};
  EXPECT(e, dot.num_batch == axes->batch[1].count && axes->contracted[0].count == axes->contracted[1].count,
         "The operands have different numbers of batch or contracting dimensions");
  dot.labels[2] = ints_range(0, dot.num_batch);
  for (int side = 0, next = dot.num_shared; side < 2; side++) {
    Ints shared = ints_joined(&axes->batch[side], &axes->contracted[side]);
    EXPECT(e, are_axes(&shared, rank_of(dot.operands[side])),
           "The dimensions do not fit an operand of shape %s", SHAPE_TEXT(known_shape(dot.operands[side])));
    for (int axis = 0; axis < rank_of(dot.operands[side]); axis++) {
      int label = ints_find(&shared, axis);
      if (label == UNKNOWN) ints_add(&dot.labels[2], next);
      ints_add(&dot.labels[side], label == UNKNOWN ? next++ : label);
    }
  }
  // JAX puts attention's values before its weights. The other way round, neither needs transposing.
  if (dot.num_batch && ends_summed(&dot, 1) && !ends_summed(&dot, 0)) {
    SWAP(dot.operands[0], dot.operands[1]);
    SWAP(dot.labels[0], dot.labels[1]);
  }
  bool is_float = dtype == DT_FLOAT && dtype_of(left) == dtype && dtype_of(right) == dtype;
  Port grouped = is_float ? multiply_grouped(e, &dot) : NO_PORT;
  return grouped.node ? grouped : multiply_by_einsum(e, &dot, dtype);
}

// Each product of a resize moves its axis to an end. Working in the layout before lets those moves cancel.
static Port resample(Emitter *e, Port x, Port matrix, int axis) {
  Ints order;
  if (is_made_by(x, "Transpose") && constant_ints(x.node->inputs[1], &order))
    x = x.node->inputs[0];
  else
    order = ints_range(0, rank_of(x));
  Port y = emit_own(e, "_HloResample", SETTINGS(SET_INT("axis", order.at[axis])), PORTS(x, matrix),
                    &(DType){DT_FLOAT}, 1);
  return transpose(e, y, &order);
}

Port build_sparse_dot(Emitter *e, Port left, Port right, const DotAxes *axes, DType dtype) {
  Port operands[] = {left, right};
  int side = rank_of(right) == 2, rank = rank_of(operands[!side]);
  bool fits = rank_of(operands[side]) == 2 && rank > 2 && dtype == DT_FLOAT;
  for (int i = 0; i < 2; i++)
    fits &= dtype_of(operands[i]) == dtype && !axes->batch[i].count && axes->contracted[i].count == 1 &&
            are_axes(&axes->contracted[i], rank_of(operands[i]));
  // The kernel's vectors lie along the axes after the one that it sums over.
  int axis = (int)axes->contracted[!side].at[0];
  if (!fits || axis == rank - 1) return build_dot(e, left, right, axes, dtype);
  Port matrix = move_axis(e, operands[side], (int)axes->contracted[side].at[0], 0);
  return move_axis(e, resample(e, operands[!side], matrix, axis), axis, side ? rank - 1 : 0);
}

// --- Convolutions, once the batch is first and the features are last ---

// What is constant of a Sliding.
typedef struct Steps {
  Ints strides, base_dilations, window_dilations, padding;
  bool has_padding;
} Steps;

static bool are_modest(const Ints *ints, int count, int64_t lowest) {
  for (int i = 0; i < ints->count; i++)
    if (ints->at[i] < lowest || ints->at[i] > INT16_MAX) return false;
  return ints->count == count;
}

static bool read_steps(const Sliding *sliding, int spatial, Steps *steps) {
  steps->has_padding =
      constant_ints(sliding->padding, &steps->padding) && are_modest(&steps->padding, 2 * spatial, 0);
  return constant_ints(sliding->strides, &steps->strides) && are_modest(&steps->strides, spatial, 1) &&
         constant_ints(sliding->base_dilations, &steps->base_dilations) &&
         are_modest(&steps->base_dilations, spatial, 1) &&
         constant_ints(sliding->window_dilations, &steps->window_dilations) &&
         are_modest(&steps->window_dilations, spatial, 1);
}

static Port around_spatial(Emitter *e, Port vector, int64_t edge) {
  Port end = ints_constant(e, &INTS(edge));
  return concatenate(e, PORTS(end, vector, end), 0);
}

static Port pad_images(Emitter *e, Port x, const Sliding *sliding) {
  Port sides = transpose(e, as_sizes(e, sliding->padding), &INTS(1, 0));
  Port gaps = EMIT(e, "Sub", as_sizes(e, sliding->base_dilations), size_constant(e, 1));
  return build_pad(e, x, number_like(e, x, 0), around_spatial(e, element_of(e, sides, 0), 0),
                   around_spatial(e, element_of(e, sides, 1), 0), around_spatial(e, gaps, 0));
}

// As Conv2D and Conv3D list them.
static Ints for_images(const Ints *spatial, int per_axis, int64_t neutral) {
  Ints edge = ints_filled(per_axis, neutral), front = ints_joined(&edge, spatial);
  return ints_joined(&front, &edge);
}

static int64_t span_of(Port filter, const Steps *steps, int axis) {
  return (shape_dim(known_shape(filter), axis) - 1) * steps->window_dilations.at[axis] + 1;
}

// The gradient of a convolution skips the zeros that dilating its input would make.
static Port convolve_transposed(Emitter *e, Port x, Port filter, const Steps *steps) {
  int spatial = steps->strides.count;
  Ints padding = {0}, axes = ints_range(0, spatial);
  Port sizes[4] = {axis_size(e, x, 0)};
  for (int axis = 0; axis < spatial; axis++) {
    int64_t span = span_of(filter, steps, axis), step = steps->base_dilations.at[axis], extra = span - step;
    for (int side = 0; side < 2; side++) {
      ints_add(&padding, span - 1 - steps->padding.at[2 * axis + side]);
      if (padding.at[padding.count - 1] < 0) return NO_PORT;
      extra -= padding.at[padding.count - 1];
    }
    int64_t size = shape_dim(known_shape(x), 1 + axis);
    if (size != UNKNOWN && dim_multiply(size, step) <= -extra) return NO_PORT;
    Port spread = EMIT(e, "Mul", axis_size(e, x, 1 + axis), size_constant(e, step));
    sizes[1 + axis] = EMIT(e, "AddV2", spread, size_constant(e, extra));
  }
  sizes[3] = axis_size(e, filter, spatial + 1);
  filter = move_axis(e, EMIT(e, "ReverseV2", filter, ints_constant(e, &axes)), spatial + 1, spatial);
  Ints strides = for_images(&steps->base_dilations, 1, 1),
       dilations = for_images(&steps->window_dilations, 1, 1);
  padding = for_images(&padding, 2, 0);
  return EMIT_WITH(
      e, "Conv2DBackpropInput",
      SETTINGS(SET_INTS("strides", &strides), SET_INTS("dilations", &dilations),
               SET_STRING("padding", str_of("EXPLICIT")), SET_INTS("explicit_paddings", &padding)),
      cast_to(e, vector_of(e, sizes, 4), DT_INT32), filter, x);
}

// TensorFlow's ops refuse some empty tensors, and windows that have no room.
static bool suits_layers(Port x, Port filter, const Steps *steps) {
  if (!dtype_in(dtype_of(x), FLOAT_TYPES) || shape_count(known_shape(filter)) == 0) return false;
  for (int axis = 0; axis < rank_of(x); axis++)
    if (known_shape(x)->dims[axis] == 0 || known_shape(filter)->dims[axis] > INT32_MAX) return false;
  for (int axis = 0; axis < steps->strides.count; axis++) {
    int64_t size = shape_dim(known_shape(x), 1 + axis);
    if (size == UNKNOWN || size > INT32_MAX || shape_dim(known_shape(filter), axis) == UNKNOWN) continue;
    int64_t padding = steps->padding.at[2 * (size_t)axis] + steps->padding.at[2 * axis + 1];
    if ((size - 1) * steps->base_dilations.at[axis] + 1 + padding < span_of(filter, steps, axis))
      return false;
  }
  return steps->strides.count == 2 || steps->strides.count == 3;
}

static Port convolve_by_layer(Emitter *e, Port x, Port filter, const Sliding *sliding, const Steps *steps) {
  int spatial = steps->strides.count;
  bool is_dilated = !ints_are_all(&steps->base_dilations, 1), has_list = steps->has_padding && spatial < 3;
  if (is_dilated && has_list && ints_are_all(&steps->strides, 1) && shape_is_known(known_shape(filter)) &&
      shape_dim(known_shape(x), -1) == shape_dim(known_shape(filter), -2)) {
    Port y = convolve_transposed(e, x, filter, steps);
    if (y.node) return y;
  }
  Ints padding = {0}, strides = for_images(&steps->strides, 1, 1),
       dilations = for_images(&steps->window_dilations, 1, 1);
  if (is_dilated || !has_list)
    x = pad_images(e, x, sliding);
  else if (!ints_are_all(&steps->padding, 0))
    padding = for_images(&steps->padding, 2, 0);
  return EMIT_WITH(e, spatial == 3 ? "Conv3D" : "Conv2D",
                   SETTINGS(SET_INTS("strides", &strides), SET_INTS("dilations", &dilations),
                            SET_STRING("padding", str_of(padding.count ? "EXPLICIT" : "VALID")),
                            SET_INTS("explicit_paddings", &padding)),
                   x, filter);
}

// Serves every type and rank, as a product of the filter with a copy of each window.
static Port convolve_by_patches(Emitter *e, Port x, Port filter, const Sliding *sliding) {
  int spatial = rank_of(x) - 2;
  Port one = size_constant(e, 1), taps[MAX_RANK];
  for (int axis = 0; axis < spatial; axis++) taps[axis] = axis_size(e, filter, axis);
  Port groups = EMIT(e, "FloorDiv", axis_size(e, x, spatial + 1),
                     EMIT(e, "Maximum", axis_size(e, filter, spatial), one));
  groups = EMIT(e, "Maximum", groups, one);
  Port inputs[] = {pad_images(e, x, sliding), vector_of(e, taps, spatial), as_sizes(e, sliding->strides),
                   as_sizes(e, sliding->window_dilations)};
  Port patches = emit_own(e, "_HloPatches", NULL, inputs, 4, &(DType){dtype_of(x)}, 1);
  Port operands[] = {split_axis(e, patches, spatial + 2, groups),
                     split_axis(e, merge_axes(e, filter, 0, spatial), 2, groups)};
  Port grouped = build_einsum(e, operands, 2, str_of("...tgc,tcgo->...go"), dtype_of(x));
  return merge_axes(e, grouped, spatial + 1, spatial + 3);
}

static Port convolve(Emitter *e, Port x, Port filter, const Sliding *sliding) {
  Steps steps;
  int spatial = rank_of(x) - 2;
  if (e->error) return NO_PORT;
  bool is_layer = read_steps(sliding, spatial, &steps) &&
                  (!value_of(sliding->padding) || steps.padding.count == 2 * spatial) &&
                  suits_layers(x, filter, &steps);
  return is_layer ? convolve_by_layer(e, x, filter, sliding, &steps)
                  : convolve_by_patches(e, x, filter, sliding);
}

static Port prepend(Emitter *e, Port first, Port list) {
  return concatenate(e, PORTS(first, as_sizes(e, list)), 0);
}

// One axis counts as the width of images one pixel high.
static Port convolve_line(Emitter *e, Port x, Port filter, const Sliding *line) {
  Port one = ints_constant(e, &INTS(1));
  Sliding sliding = {.strides = prepend(e, one, line->strides),
                     .base_dilations = prepend(e, one, line->base_dilations),
                     .window_dilations = prepend(e, one, line->window_dilations),
                     .padding = prepend(e, pairs_constant(e, &INTS(0, 0)), line->padding)};
  return remove_axis(e, convolve(e, insert_axis(e, x, 1), insert_axis(e, filter, 0), &sliding), 1);
}

// The number of feature groups follows from the shapes.
Port build_convolution(Emitter *e, Port x, Port filter, const Convolution *convolution, DType dtype) {
  int rank = rank_of(x);
  EXPECT(e, rank >= 2 && rank == rank_of(filter) && convolution->batch_groups >= 1,
         "Cannot convolve a tensor of shape %s with one of shape %s", SHAPE_TEXT(known_shape(x)),
         SHAPE_TEXT(known_shape(filter)));
  DType summed = summing_type(x, dtype);
  x = cast_to(e, transpose(e, x, &convolution->input_order), summed);
  filter = cast_to(e, transpose(e, filter, &convolution->filter_order), summed);
  if (convolution->reversed.count)
    filter = EMIT(e, "ReverseV2", filter, ints_constant(e, &convolution->reversed));
  if (convolution->batch_groups > 1) {
    Port grouped = split_axis(e, x, 0, size_constant(e, convolution->batch_groups));
    x = merge_axes(e, move_axis(e, grouped, 0, rank - 1), rank - 1, rank + 1);
  }
  Port y = (rank == 3 ? convolve_line : convolve)(e, x, filter, &convolution->sliding);
  Ints order = inverse_order(&convolution->output_order);
  return transpose(e, cast_to(e, y, dtype), &order);
}
