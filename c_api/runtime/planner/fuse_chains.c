// Joining a depthwise convolution with its neighbours, where what passes between them would outgrow the
// cache.
#include "runtime/planner/rewrite.h"

enum { FEWEST_PASSED_FLOATS = 64 << 10, WIDEST_WINDOW = 7, FEW_CHANNELS = 4 };
enum { MOST_FILTER_FLOATS = 128 << 10 };  // Each band reads the whole filter again.

static bool has_tail(const Step *step) { return step->num_inputs > 2; }

// Whether the step is that fused op or the one it is named after, with nothing unknown or empty.
static bool is_link(const Step *step, const char *fused) {
  return (step_is(step, fused) || step_is(step, fused + strlen("_TFC"))) && step->rule == RULE_SETTLED &&
         attr_is(step->attrs, "data_format", "NHWC") && shape_count(&step->inputs[0]->tensor.shape) > 0 &&
         shape_count(&step->outputs[0]->tensor.shape) > 0;
}

static bool is_depthwise(const Step *step) {
  return is_link(step, "_TFCDepthwiseConv2dNative") && tensor_dim(&step->inputs[1]->tensor, 3) == 1;
}

// A window over many channels is left alone, since it may suit Winograd's method.
static bool may_come_before(const Step *step) {
  if (!is_link(step, "_TFCConv2D") || tensor_count(&step->inputs[1]->tensor) > MOST_FILTER_FLOATS)
    return false;
  const int64_t *filter = step->inputs[1]->tensor.shape.dims;
  return filter[2] == tensor_dim(&step->inputs[0]->tensor, 3) && is_all_ones(step->attrs, "dilations") &&
         MAX(filter[0], filter[1]) <= (filter[2] <= FEW_CHANNELS ? WIDEST_WINDOW : 1);
}

static bool may_come_after(const Step *step) {
  return may_come_before(step) && shape_product(&step->inputs[1]->tensor.shape, 0, 2) == 1 &&
         is_all_ones(step->attrs, "strides") && !attr_is(step->attrs, "padding", "EXPLICIT");
}

static void add_link(Fuser *fuser, const Step *step, Draft *draft, FunctionRef *link) {
  *link = (FunctionRef){is_depthwise(step) ? "_TFCDepthwiseConv2dNative" : "_TFCConv2D", *step->attrs};
  for (int i = 1; i <= LINK_INPUTS; i++)
    draft->inputs[draft->num_inputs++] = i == 1 || has_tail(step) ? step->inputs[i] : fuser->unused;
}

// The step that makes this one's input, if it may be joined to it.
static const Step *source_link(const Fuser *fuser, const Step *step) {
  const Value *value = step->inputs[0];
  const Step *source = value->readers == 1 ? source_of(fuser, value) : NULL;
  if (!source || (shape_count(&value->tensor.shape) < FEWEST_PASSED_FLOATS && !step_is(source, "_TFCChain")))
    return NULL;
  bool has_residual = source->num_inputs > TAIL_INPUTS &&
                      source->inputs[source->num_inputs - TAIL_INPUTS + TAIL_RESIDUAL] != fuser->unused;
  return has_residual ? NULL : source;
}

Status *fuse_chain(Fuser *fuser) {
  const Step *step = fuser->step;
  bool is_middle = is_depthwise(step);
  const Step *source = is_middle || may_come_after(step) ? source_link(fuser, step) : NULL;
  const Attr *earlier = step_is(source, "_TFCChain") ? attr_list(source->attrs, "links", ATTR_FUNC) : NULL;
  bool extends = earlier && earlier->count == 2 && text_equal(earlier->functions[0].name, "_TFCConv2D");
  if (is_middle ? !may_come_before(source) : !extends && !is_depthwise(source)) return OK;
  FunctionRef links[MAX_LINKS];
  int count = extends ? earlier->count : 1;
  Draft draft;
  TRY(draft_new(fuser, "_TFCChain", NULL, source->inputs, extends ? source->num_inputs : 1, &draft));
  if (extends)
    memcpy(links, earlier->functions, (size_t)count * sizeof *links);
  else
    add_link(fuser, source, &draft, &links[0]);
  add_link(fuser, step, &draft, &links[count]);
  TRY(attrs_set(draft.attrs, "links", ATTR_FUNC, links, count + 1));
  return rewrite(fuser, &draft);
}
