// Letting a sliding window do the padding or the dilation that other ops were doing for it.
#include "runtime/planner/rewrite.h"

enum { IMAGE_RANK = 4, SPATIAL_AXES = 2, WIDTH_MARGINS = 4, LARGEST_PADDING = 1 << 20 };

static bool is_unpadded(const Step *step) {
  return attr_is(step->attrs, "padding", "VALID") && attr_is(step->attrs, "data_format", "NHWC");
}

static bool is_convolution(const Step *step) {
  return (step_is(step, "Conv2D") || step_is(step, "DepthwiseConv2dNative")) && is_unpadded(step);
}

// Reads a constant of shape [rows, 2] whose elements are all modest and not negative.
static bool read_margins(const Value *value, int64_t rows, int64_t *margins) {
  if (!is_constant(value) || !shape_equal(&value->tensor.shape, &SHAPE(rows, 2))) return false;
  for (int64_t i = 0; i < 2 * rows; i++) {
    margins[i] = tensor_int(&value->tensor, i);
    if (margins[i] < 0 || margins[i] > LARGEST_PADDING) return false;
  }
  return true;
}

static Status *draft_padded(Fuser *fuser, const Step *window, Value *images, const int64_t *margins,
                            Draft *draft) {
  TRY(draft_new(fuser, window->op->name, window->attrs, window->inputs, window->num_inputs, draft));
  draft->inputs[0] = images;
  TRY(attrs_set_string(draft->attrs, "padding", "EXPLICIT"));
  return attrs_set(draft->attrs, "explicit_paddings", ATTR_INT, margins, 2 * (int64_t)IMAGE_RANK);
}

// Zeros make no difference to the maximum of a window that also holds something no smaller.
static bool ignores_zeros(const Fuser *fuser, const Step *pool, const Value *images, const int64_t *margins) {
  const Attr *taps = attr_list(pool->attrs, "ksize", ATTR_INT);
  if (taps->count != IMAGE_RANK || taps->ints[0] != 1 || taps->ints[3] != 1 ||
      shape_count(&images->tensor.shape) <= 0)
    return false;
  for (int i = 0; i < 2 * IMAGE_RANK; i++)
    if (margins[i] >= taps->ints[i / 2]) return false;
  return made_by(fuser, images, "Relu") || made_by(fuser, images, "Relu6");
}

// One spatial axis becomes the width of an image one pixel high.
static Shape as_images(const Shape *shape) {
  return shape->rank == IMAGE_RANK ? *shape : SHAPE(shape->dims[0], 1, shape->dims[1], shape->dims[2]);
}

static bool is_same_images(const Value *images, const Value *other) {
  Shape shape = as_images(&other->tensor.shape);
  return shape_equal(&images->tensor.shape, &shape);
}

// The step that has padded just the length of a sequence, or NULL. Adds its two margins to those given.
static const Step *sequence_padding(const Fuser *fuser, const Value *sequence, int64_t *margins) {
  const Step *pad = made_only_by(fuser, sequence, "Pad");
  int64_t given[2 * (IMAGE_RANK - 1)];
  if (!pad || pad->rule != RULE_SETTLED || !read_margins(pad->inputs[1], IMAGE_RANK - 1, given) || given[0] ||
      given[1] || given[4] || given[5] || shape_count(&pad->inputs[0]->tensor.shape) <= 0)
    return NULL;
  margins[0] += given[2];
  margins[1] += given[3];
  return pad;
}

// A causal convolution pads its sequence before making an image of it.
static Status *fuse_sequence_padding(Fuser *fuser) {
  int64_t margins[2 * IMAGE_RANK] = {0};
  const Step *step = fuser->step,
             *pad = sequence_padding(fuser, before_views(fuser, step->inputs[0]), margins + WIDTH_MARGINS);
  if (!pad || !is_same_images(step->inputs[0], pad->outputs[0])) return OK;
  Value *images;
  Draft draft;
  Shape shape = as_images(&pad->inputs[0]->tensor.shape);
  TRY(insert_reshape(fuser, pad->inputs[0], &shape, &images));
  TRY(draft_padded(fuser, step, images, margins, &draft));
  return rewrite(fuser, &draft);
}

Status *fuse_padding(Fuser *fuser) {
  const Step *step = fuser->step;
  if (is_convolution(step)) TRY(fuse_sequence_padding(fuser));
  bool is_pool = step_is(step, "MaxPool") && is_unpadded(step);
  const Step *pad = is_pool || is_convolution(step) ? made_only_by(fuser, step->inputs[0], "Pad") : NULL;
  int64_t margins[2 * IMAGE_RANK];
  if (!pad || !read_margins(pad->inputs[1], IMAGE_RANK, margins) || margins[0] || margins[1] || margins[6] ||
      margins[7] || (is_pool && !ignores_zeros(fuser, step, pad->inputs[0], margins)))
    return OK;
  Draft draft;
  TRY(draft_padded(fuser, step, pad->inputs[0], margins, &draft));
  return rewrite(fuser, &draft);
}

bool is_all_ones(const Attrs *attrs, const char *name) {
  const Attr *list = attr_list(attrs, name, ATTR_INT);
  for (int i = 0; i < list->count; i++)
    if (list->ints[i] != 1) return false;
  return true;
}

// SpaceToBatchND, a convolution and BatchToSpaceND make one dilated convolution.
Status *fuse_dilation(Fuser *fuser) {
  const Step *merge = fuser->step;
  if (!step_is(merge, "BatchToSpaceND") || merge->rule != RULE_SETTLED) return OK;
  Value *result = before_views(fuser, merge->inputs[0]);
  const Step *convolution = result->readers == 1 ? source_of(fuser, result) : NULL;
  if (!is_convolution(convolution) || !is_all_ones(convolution->attrs, "strides") ||
      !is_all_ones(convolution->attrs, "dilations"))
    return OK;
  const Step *split = made_only_by(fuser, before_views(fuser, convolution->inputs[0]), "SpaceToBatchND");
  if (!split || split->rule != RULE_SETTLED || !is_constant(split->inputs[1]) ||
      !is_constant(merge->inputs[1]) || !tensor_equal(&split->inputs[1]->tensor, &merge->inputs[1]->tensor))
    return OK;
  Value *images = split->inputs[0];
  int64_t axes = tensor_count(&split->inputs[1]->tensor), paddings[2 * SPATIAL_AXES], crops[2 * SPATIAL_AXES];
  if (axes < 1 || axes > SPATIAL_AXES || tensor_rank(&images->tensor) != axes + 2 ||
      tensor_rank(&merge->inputs[0]->tensor) != axes + 2 ||
      !is_same_images(convolution->inputs[0], split->outputs[0]) ||
      !is_same_images(result, merge->inputs[0]) || !read_margins(split->inputs[2], axes, paddings) ||
      !read_margins(merge->inputs[2], axes, crops) || shape_count(&merge->outputs[0]->tensor.shape) <= 0)
    return OK;

  int64_t margins[2 * IMAGE_RANK] = {0}, dilations[IMAGE_RANK] = {1, 1, 1, 1}, first = IMAGE_RANK - 1 - axes;
  for (int64_t i = 0; i < 2 * axes; i++) {
    dilations[first + i / 2] = tensor_int(&split->inputs[1]->tensor, i / 2);
    margins[2 * first + i] = paddings[i] - crops[i];
    if (crops[i] > paddings[i]) return OK;
  }
  const Step *pad = sequence_padding(fuser, images, margins + WIDTH_MARGINS);
  if (pad) images = pad->inputs[0];
  Draft draft;
  Shape shape = as_images(&images->tensor.shape);
  if (axes == 1) TRY(insert_reshape(fuser, images, &shape, &images));
  TRY(draft_padded(fuser, convolution, images, margins, &draft));
  TRY(attrs_set(draft.attrs, "dilations", ATTR_INT, dilations, IMAGE_RANK));
  if (axes == SPATIAL_AXES) return rewrite(fuser, &draft);
  TRY(insert(fuser, &draft, &result));
  return rewrite_as_view(fuser, result);
}
