// Translating products, convolutions, pooling and batch norms.
#include "compiler/import/tensorflow/translate.h"
#include "ops/nn/equation.h"
#include "ops/nn/sliding.h"

// --- Products ---

typedef struct Einsum {
  Value *operands[2];
  Labels labels[3];
} Einsum;

// Drops the operand's axis, which is broadcast.
static void drop_axis(Site *site, Einsum *einsum, int operand, int axis) {
  Labels *labels = &einsum->labels[operand];
  Dims shape = *einsum->operands[operand]->shape;
  dims_remove(&shape, axis);
  einsum->operands[operand] = ir_reshape(&site->b, einsum->operands[operand], &shape);
  memmove(labels->items + axis, labels->items + axis + 1, (size_t)(--labels->count - axis));
}

static int find_label(const Labels *labels, int label) {
  const uint8_t *found = memchr(labels->items, label, (size_t)labels->count);
  return found ? (int)(found - labels->items) : UNKNOWN;
}

// Labels below `num_broadcast` may have size 1 in one operand.
static Value *multiply(Site *site, Einsum *einsum, int num_broadcast) {
  for (int axis = einsum->labels[0].count - 1; axis >= 0; axis--) {
    int label = einsum->labels[0].items[axis], other = find_label(&einsum->labels[1], label);
    if (other == UNKNOWN) continue;
    Dim left = ir_dim(einsum->operands[0], axis), right = ir_dim(einsum->operands[1], other);
    bool broadcasts = label < num_broadcast;
    if (!(broadcasts && dim_is(left, 1) != dim_is(right, 1)) && dim_assume_equal(left, right)) continue;
    bool drops_left =
        broadcasts && (dim_is(left, 1) || (!dim_is(right, 1) && dim_assume_equal(left, DIM(1))));
    if (!drops_left && !(broadcasts && dim_assume_equal(right, DIM(1)))) return NULL;
    drop_axis(site, einsum, !drops_left, drops_left ? axis : other);
  }
  const uint8_t *labels[] = {einsum->labels[0].items, einsum->labels[1].items, einsum->labels[2].items};
  return ir_einsum(&site->b, einsum->operands, labels, einsum->labels[2].count);
}

enum { SINGLE, SAME_BATCHES, BROADCAST_BATCHES };

static Value *translate_matmul(Site *site, int kind) {
  enum { ROW = MAX_RANK, DEPTH, COLUMN };
  static const char *const flips[][2] = {{"transpose_a", "transpose_b"}, {"adj_x", "adj_y"}};
  static const uint8_t last[][2] = {{ROW, DEPTH}, {DEPTH, COLUMN}, {ROW, COLUMN}};
  int rank = MAX(ir_rank(INPUT(0)), ir_rank(INPUT(1)));
  if (INPUT(1)->dtype != DT_FLOAT || site->node->output_types[0] != DT_FLOAT || rank >= MAX_RANK) return NULL;
  Einsum einsum = {{INPUT(0), INPUT(1)}};
  for (int i = 0; i < 3; i++) {
    Labels *labels = &einsum.labels[i];
    bool is_flipped = i < 2 && attr_bool(site->attrs, flips[kind != SINGLE][i]);
    for (int label = i < 2 ? rank - ir_rank(INPUT(i)) : 0; label < rank - 2; label++)
      labels->items[labels->count++] = (uint8_t)label;
    labels->items[labels->count++] = last[i][is_flipped];
    labels->items[labels->count++] = last[i][!is_flipped];
  }
  return multiply(site, &einsum, kind == BROADCAST_BATCHES ? rank - 2 : 0);
}

// Each label is in two or three of the tensors, and once in each.
static bool is_plain_product(const Einsum *einsum) {
  for (int i = 0; i < 3; i++)
    for (int axis = 0; axis < einsum->labels[i].count; axis++) {
      int label = einsum->labels[i].items[axis];
      if (find_label(&einsum->labels[i], label) != axis || einsum->labels[i].count >= MAX_RANK - 1)
        return false;
      if (find_label(&einsum->labels[(i + 1) % 3], label) == UNKNOWN &&
          find_label(&einsum->labels[(i + 2) % 3], label) == UNKNOWN)
        return false;
    }
  return true;
}

static Value *translate_einsum(Site *site, int variant) {
  if (site->node->num_inputs != 2) return NULL;
  Tensor left = {.shape = dims_static(INPUT(0)->shape)}, right = {.shape = dims_static(INPUT(1)->shape)};
  OpContext ctx = {.op = kernel_find(str_of("Einsum")),
                   .attrs = site->attrs,
                   .num_inputs = 2,
                   .inputs = (const Tensor *[]){&left, &right}};
  Equation equation;
  if (!succeeded(equation_read(&ctx, &equation))) return NULL;
  Einsum einsum = {{INPUT(0), INPUT(1)}, {equation.inputs[0], equation.inputs[1], equation.output}};
  return is_plain_product(&einsum) ? multiply(site, &einsum, equation.num_broadcast) : NULL;
}

// --- Windows ---

static Value *channels_last(Site *site, Value *x, ImageFormat format) {
  return ir_move_axis(&site->b, x, channel_axis(format), format.spatial + 1);
}

static Value *in_format(Site *site, Value *x, ImageFormat format) {
  return ir_move_axis(&site->b, x, format.spatial + 1, channel_axis(format));
}

// A late size may turn out too small. The output's is then negative, and the run fails there, as stock's
// does.
static bool count_outputs(Dim room, int64_t stride, Dim *output) {
  *output = dim_floor_divide(room, DIM(stride));
  if (dim_assume_at_least(room, DIM(0))) return true;
  if (stride > 1) *output = dim_max(*output, dim_min(DIM(0), dim_ceil_divide(room, stride)));
  return dim_is_late(room);
}

// Lays a window that has its taps over images that have their channels last, and gives the output's sizes.
static bool place(const Site *site, ImageFormat format, const Dims *images, Windowing *window, Dims *output) {
  const Attr *strides = attr_list(site->attrs, "strides", ATTR_INT),
             *dilations = attr_list(site->attrs, "dilations", ATTR_INT);
  const Attr *padding = attr_list(site->attrs, "explicit_paddings", ATTR_INT);
  *output = *images;
  for (int i = 0; i < format.spatial; i++) {
    int64_t at = spatial_axis(format, i);
    Dim size = images->at[1 + i];
    window->strides[i] = strides->ints[at];
    window->dilations[i] = dilations->count ? dilations->ints[at] : 1;
    int64_t stride = window->strides[i], span = (window->taps[i] - 1) * window->dilations[i] + 1;
    if (window->taps[i] < 1 || span > INT32_MAX) return false;
    if (attr_is(site->attrs, "padding", "SAME")) {
      output->at[1 + i] = dim_ceil_divide(size, stride);
      Dim excess = dim_minus(dim_plus(dim_times(output->at[1 + i], DIM(stride)), DIM(span - stride)), size);
      window->before[i] = span == 1 ? DIM(0) : dim_floor_divide(dim_max(excess, DIM(0)), DIM(2));
      continue;
    }
    int64_t before = padding->count ? padding->ints[2 * at] : 0,
            after = padding->count ? padding->ints[2 * at + 1] : 0;
    window->before[i] = DIM(before);
    if (before + after && !dim_assume_at_least(size, DIM(1))) return false;
    if (!count_outputs(dim_plus(size, DIM(before + after - span + stride)), stride, &output->at[1 + i]))
      return false;
  }
  return true;
}

// One whose size may be negative has to run, so that it fails.
static Value *kept_if_unsure(Value *windowed) {
  for (int axis = 0; windowed->producer && axis < ir_rank(windowed); axis++)
    windowed->producer->is_kept |=
        dim_is_late(ir_dim(windowed, axis)) && dim_bounds(ir_dim(windowed, axis)).low < 0;
  return windowed;
}

// The filter is static and not empty, and the images have a whole number of groups.
static bool read_filter(const Value *filter, Dim channels, Windowing *window) {
  Shape shape = dims_static(filter->shape);
  if (shape_count(&shape) <= 0) return false;
  for (int i = 0; i < shape.rank - 2; i++) window->taps[i] = shape.dims[i];
  int64_t depth = shape_dim(&shape, -2), given = dim_is_late(channels) ? 0 : dim_sample(channels);
  window->groups = given / depth;
  return window->groups && given % depth == 0 && shape_dim(&shape, -1) % window->groups == 0 &&
         dim_assume_equal(channels, DIM(given));
}

enum { DEPTHWISE = 1 };

static Value *translate_conv(Site *site, int variant) {
  ImageFormat format = image_format(site->attrs, ir_rank(INPUT(0)) - 2);
  Value *x = channels_last(site, INPUT(0), format), *filter = INPUT(1);
  if (variant == DEPTHWISE) {
    if (!dim_assume_equal(ir_dim(x, -1), ir_dim(filter, 2))) return NULL;
    filter =
        ir_reshape(&site->b, filter,
                   &DIMS(ir_dim(filter, 0), ir_dim(filter, 1), DIM(1), dims_product(filter->shape, 2, 4)));
  }
  Windowing window = {0};
  Dims shape;
  if (!module_is_sound(site->b.module) || !read_filter(filter, ir_dim(x, -1), &window) ||
      !place(site, format, x->shape, &window, &shape))
    return NULL;
  shape.at[shape.rank - 1] = ir_dim(filter, -1);
  return in_format(site, kept_if_unsure(ir_conv(&site->b, x, filter, &window, &shape)), format);
}

static Value *translate_transposed_conv(Site *site, int variant) {
  ImageFormat format = image_format(site->attrs, ir_rank(INPUT(2)) - 2);
  Value *x = channels_last(site, INPUT(2), format), *filter = INPUT(1);
  Windowing window = {.is_transposed = true};
  Dims shape, forward;
  if (x->dtype != DT_FLOAT || !shape_of_elements(INPUT(0), &shape) || shape.rank != ir_rank(x) ||
      dims_are_late(&shape))
    return NULL;
  Dim channels = shape.at[channel_axis(format)];
  dims_remove(&shape, channel_axis(format));
  dims_insert(&shape, shape.rank, channels);
  if (!read_filter(filter, channels, &window) || !place(site, format, &shape, &window, &forward)) return NULL;
  forward.at[forward.rank - 1] = ir_dim(filter, -1);
  for (int axis = 0; axis < forward.rank; axis++)
    if (!dim_assume_equal(forward.at[axis], ir_dim(x, axis)) || !dim_assume_at_least(ir_dim(x, axis), DIM(1)))
      return NULL;
  return in_format(site, ir_conv(&site->b, x, filter, &window, &shape), format);
}

static Value *translate_pool(Site *site, int pooling) {
  ImageFormat format = image_format(site->attrs, ir_rank(INPUT(0)) - 2);
  const Attr *taps = attr_list(site->attrs, "ksize", ATTR_INT),
             *strides = attr_list(site->attrs, "strides", ATTR_INT);
  if (taps->count != format_rank(format) || strides->count != taps->count ||
      !is_spatial_only(taps->ints, format) || !is_spatial_only(strides->ints, format) ||
      attr_is(site->attrs, "padding", "EXPLICIT") || attr_is(site->attrs, "data_format", "NCHW_VECT_C"))
    return NULL;
  Windowing window = {.pooling = pooling};
  for (int i = 0; i < format.spatial; i++) window.taps[i] = taps->ints[spatial_axis(format, i)];
  Value *x = channels_last(site, INPUT(0), format);
  Dims shape;
  if (!module_is_sound(site->b.module) || !place(site, format, x->shape, &window, &shape)) return NULL;
  return in_format(site, kept_if_unsure(ir_pool(&site->b, x, &window, &shape)), format);
}

// Looks through a reshape that only adds or drops axes of size 1.
static Value *before_unit_axes(Value *x) {
  return ir_made_by(x, IR_RESHAPE) && ir_keeps_axes(x->producer) ? ir_operand(x->producer, 0) : x;
}

// With one axis, that is the width of images one pixel high.
static Dims as_images(const Dims *shape) {
  Dims images = *shape;
  if (images.rank == 3) dims_insert(&images, 1, DIM(1));
  return images;
}

static bool is_plain_window(const Windowing *window) {
  for (int i = 0; i < 2; i++)
    if (window->strides[i] != 1 || window->dilations[i] != 1 || !dim_is(window->before[i], 0)) return false;
  return !window->is_transposed;
}

// SpaceToBatchND, an unpadded convolution and BatchToSpaceND make one dilated convolution.
static Value *translate_dilation(Site *site, int variant) {
  const Instr *conv = ir_made_by(before_unit_axes(INPUT(0)), IR_CONV);
  const Instr *split = conv ? ir_made_by_op(before_unit_axes(ir_operand(conv, 0)), "SpaceToBatchND") : NULL;
  int axes = count_elements(INPUT(1));
  if (!split || ir_operand(split, 1) != INPUT(1) || !INPUT(1)->constant || axes < 1 || axes > 2) return NULL;
  Value *x = ir_operand(split, 0);
  const Dim *padding = ir_operand(split, 2)->elements, *crops = INPUT(2)->elements;
  Dims split_images = as_images(ir_result(split)->shape), merged_images = as_images(INPUT(0)->shape);
  if (!padding || !crops || ir_rank(x) != axes + 2 || dims_are_late(x->shape) ||
      !is_plain_window(conv->window) || !dims_same(&split_images, ir_operand(conv, 0)->shape) ||
      !dims_same(&merged_images, ir_result(conv)->shape))
    return NULL;
  Windowing window = *conv->window;
  Dims images = as_images(x->shape), shape = images;
  shape.at[3] = ir_dim(ir_result(conv), 3);
  for (int64_t i = 0; i < 2; i++) {
    int64_t given = i - (2 - axes), rate = given < 0 ? 1 : INPUT(1)->elements[given].constant;
    Dim padded = images.at[1 + i];
    if (given >= 0) {
      window.before[i] = dim_minus(padding[2 * given], crops[2 * given]);
      padded = dim_plus(padded, dim_plus(padding[2 * given], padding[2 * given + 1]));
      shape.at[1 + i] = dim_minus(padded, dim_plus(crops[2 * given], crops[2 * given + 1]));
      for (int64_t end = 0; end < 2; end++)
        if (!dim_assume_between(crops[2 * given + end], DIM(0), padding[2 * given + end])) return NULL;
    }
    window.dilations[i] = rate;
    shape.at[1 + i] = dim_minus(shape.at[1 + i], DIM((window.taps[i] - 1) * rate));
    if (rate < 1 || rate > INT16_MAX ||
        !dim_assume_equal(dim_times(split_images.at[1 + i], DIM(rate)), padded) ||
        !dim_assume_equal(dim_plus(merged_images.at[1 + i], DIM(window.taps[i] - 1)),
                          split_images.at[1 + i]) ||
        !dim_assume_at_least(shape.at[1 + i], DIM(1)) || !dim_assume_at_least(images.at[1 + i], DIM(1)))
      return NULL;
  }
  Value *result = ir_conv(&site->b, ir_reshape(&site->b, x, &images), ir_operand(conv, 1), &window, &shape);
  if (axes == 1) dims_remove(&shape, 1);
  return ir_reshape(&site->b, result, &shape);
}

// --- Batch norms ---

// In the order that the kernel has, which keeps the digits of data that lies far from zero.
static Value *translate_batch_norm(Site *site, int variant) {
  enum { SCALE = 1, OFFSET, MEAN, VARIANCE };
  Builder *b = &site->b;
  Value *x = INPUT(0), *parts[VARIANCE + 1];
  bool is_training = attr_bool(site->attrs, "is_training");
  int axis = image_format(site->attrs, 0).channels_first ? 1 : ir_rank(x) - 1;
  float epsilon = attr_float(site->attrs, "epsilon");
  if (site->used != output_bit(0) || (is_training && attr_float(site->attrs, "exponential_avg_factor") != 1))
    return NULL;
  for (int i = SCALE; i <= (is_training ? OFFSET : VARIANCE); i++) {
    parts[i] = along_axis(site, INPUT(i), x, axis);
    if (!parts[i]) return NULL;
  }
  for (int i = 1; i < site->node->num_outputs; i++) give_output(site, i, INPUT(SCALE));
  if (is_training) {
    x = ir_norm(b, x, ((1U << ir_rank(x)) - 1) & ~(1U << axis), true, epsilon);
  } else {
    Value *variance = IR_MAP_OF(b, ADD, parts[VARIANCE], ir_scalar(b, DT_FLOAT, epsilon, ir_rank(x)));
    parts[SCALE] = IR_MAP_OF(b, DIV, parts[SCALE], IR_MAP_OF(b, SQRT, variance));
    x = IR_MAP_OF(b, SUB, x, parts[MEAN]);
  }
  return IR_MAP_OF(b, ADD, IR_MAP_OF(b, MUL, x, parts[SCALE]), parts[OFFSET]);
}

const Translation layer_translations[] = {
    {"MatMul", translate_matmul, TYPE(FLOAT), SINGLE},
    {"BatchMatMul", translate_matmul, TYPE(FLOAT), SAME_BATCHES},
    {"BatchMatMulV2", translate_matmul, TYPE(FLOAT), BROADCAST_BATCHES},
    {"BatchMatMulV3", translate_matmul, TYPE(FLOAT), BROADCAST_BATCHES},
    {"Einsum", translate_einsum, TYPE(FLOAT)},
    {"Conv2D", translate_conv, TYPE(FLOAT)},
    {"Conv3D", translate_conv, TYPE(FLOAT)},
    {"DepthwiseConv2dNative", translate_conv, TYPE(FLOAT), DEPTHWISE},
    {"Conv2DBackpropInput", translate_transposed_conv, INDEX_TYPES},
    {"Conv3DBackpropInputV2", translate_transposed_conv, INDEX_TYPES},
    {"MaxPool", translate_pool, TYPE(FLOAT), POOL_MAX},
    {"AvgPool", translate_pool, TYPE(FLOAT), POOL_AVERAGE},
    {"BatchToSpaceND", translate_dilation, TYPE(FLOAT)},
    {"FusedBatchNorm", translate_batch_norm, TYPE(FLOAT)},
    {"FusedBatchNormV2", translate_batch_norm, TYPE(FLOAT)},
    {"FusedBatchNormV3", translate_batch_norm, TYPE(FLOAT)},
    {0},
};
