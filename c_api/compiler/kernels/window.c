// Convolutions, chains of them, and pooling.
#include "compiler/kernels/kernels.h"
#include "compute/conv/chain.h"
#include "compute/conv/pooling.h"

typedef struct WindowSpec {
  Window constant;  // Its taps, strides and dilations.
  Size batch, inputs[WINDOW_AXES], outputs[WINDOW_AXES], before[WINDOW_AXES];
} WindowSpec;

static WindowSpec add_window(Lowering *lowering, const Instr *instr) {
  const Windowing *window = instr->window;
  const Value *input = ir_operand(instr, 0), *output = ir_result(instr);
  if (window->is_transposed) SWAP(input, output);
  WindowSpec spec = {.batch = add_size(lowering, ir_dim(input, 0))};
  for (int axis = 0, own = ir_rank(input) - 2 - WINDOW_AXES; axis < WINDOW_AXES; axis++, own++) {
    spec.constant.axes[axis] = UNIT_AXIS;
    if (own >= 0)
      spec.constant.axes[axis] = (WindowAxis){
          .taps = window->taps[own], .stride = window->strides[own], .dilation = window->dilations[own]};
    spec.inputs[axis] = add_size(lowering, own < 0 ? DIM(1) : ir_dim(input, 1 + own));
    spec.outputs[axis] = add_size(lowering, own < 0 ? DIM(1) : ir_dim(output, 1 + own));
    spec.before[axis] = add_size(lowering, own < 0 ? DIM(0) : window->before[own]);
  }
  return spec;
}

static Window bind_window(const OpContext *ctx, const WindowSpec *spec) {
  Window window = spec->constant;
  window.batch = SIZE_OF(spec->batch);
  for (int axis = 0; axis < WINDOW_AXES; axis++) {
    window.axes[axis].input = SIZE_OF(spec->inputs[axis]);
    window.axes[axis].output = SIZE_OF(spec->outputs[axis]);
    window.axes[axis].padding = SIZE_OF(spec->before[axis]);
  }
  return window;
}

typedef struct ConvSpec {
  WindowSpec window;
  int64_t groups, group_inputs, group_outputs;  // No groups stands for a link that a chain lacks.
  bool is_transposed;
  NarrowFormat format;
  WeightsSpec filter;
  EpilogueSpec epilogue;
} ConvSpec;

// Winograd's method needs float32, and so does a chain for any but a plain product.
static bool may_keep_halves(const Instr *instr) {
  const Windowing *window = instr->window;
  bool is_strided = window->strides[0] > 1 || window->strides[1] > 1;
  if (instr->join || instr->next->join)
    return !is_strided && window->taps[0] * window->taps[1] == 1 &&
           dim_same(dims_product(ir_result(instr)->shape, 1, 3),
                    dims_product(ir_operand(instr, 0)->shape, 1, 3));
  return !window->is_transposed && (is_strided || window->taps[0] != 3 || window->taps[1] != 3);
}

static ConvSpec add_conv(Lowering *lowering, const Instr *instr) {
  Value *filter = ir_operand(instr, 1);
  Layout layout = layout_of(filter);
  if (!layout_is_contiguous(&layout)) layout = layout_dense(filter);
  ConvSpec spec = {.window = add_window(lowering, instr),
                   .groups = instr->window->groups,
                   .group_inputs = dim_static(ir_dim(filter, -2)),
                   .group_outputs = dim_static(ir_dim(filter, -1)) / instr->window->groups,
                   .is_transposed = instr->window->is_transposed};
  Shape taps = dims_static(filter->shape);
  Shape matrices = SHAPE(shape_product(&taps, 0, taps.rank - 2), spec.group_inputs, spec.group_outputs);
  if (instr->is_int8 || (dim_is_static(layout.offset) && may_keep_halves(instr)))
    spec.format = choose_format(lowering, instr, &layout.base, &matrices);
  spec.filter = add_weights(lowering, layout.base, layout.offset, true);
  spec.epilogue = add_epilogue(lowering, instr);
  return spec;
}

static Conv bind_conv(const OpContext *ctx, const ConvSpec *spec) {
  return (Conv){bind_window(ctx, &spec->window), spec->groups, spec->group_inputs, spec->group_outputs};
}

static Status *run_conv(OpContext *ctx) {
  const ConvSpec *spec = launch_of(ctx)->parameters;
  SCOPED(weights_close) OpenWeights filter = {0};
  TRY(weights_open(ctx, &spec->filter, &filter));
  Conv conv = bind_conv(ctx, spec);
  Mapping mapping;
  Output output = bind_output(ctx, 0, &spec->epilogue, &mapping);
  bool is_done =
      narrow_conv(weights_host(&filter), spec->format, &conv, spec->is_transposed, IN(0)->data, &output);
  return is_done ? OK : weights_failure(&filter, 1);
}

typedef struct Filters {
  OpenWeights items[CHAIN_LINKS];
} Filters;

static void close_filters(Filters *filters) {
  for (int i = 0; i < CHAIN_LINKS; i++) weights_close(&filters->items[i]);
}

static Status *run_chain(OpContext *ctx) {
  const ConvSpec *specs = launch_of(ctx)->parameters;
  SCOPED(close_filters) Filters filters = {0};
  Mapping mappings[CHAIN_LINKS];
  ChainLink links[CHAIN_LINKS] = {0};
  for (int i = 0; i < CHAIN_LINKS; i++) {
    if (!specs[i].groups) continue;
    TRY(weights_open(ctx, &specs[i].filter, &filters.items[i]));
    links[i] = (ChainLink){.host = weights_host(&filters.items[i]),
                           .conv = bind_conv(ctx, &specs[i]),
                           .format = specs[i].format,
                           .epilogue = bind_epilogue(ctx, &specs[i].epilogue, &mappings[i])};
  }
  bool is_done = conv_chain(links, IN(0)->data, OUT(0)->data, output_stride(ctx, 0));
  return is_done ? OK : weights_failure(filters.items, CHAIN_LINKS);
}

bool lower_conv(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel lone = {"conv", .run = run_conv}, chain = {"conv_chain", .run = run_chain};
  ConvSpec *spec =
      use_kernel(lowering, first == last ? &lone : &chain, (first == last ? 1 : CHAIN_LINKS) * sizeof *spec);
  if (!spec) return true;
  add_input(lowering, ir_operand(first, 0));
  if (first != last && first->window->groups > 1) spec += LINK_DEPTHWISE;
  for (const Instr *instr = first; instr != last->next; instr = instr->next)
    *spec++ = add_conv(lowering, instr);
  return true;
}

typedef struct PoolSpec {
  WindowSpec window;
  Pooling constant;
} PoolSpec;

static Status *run_pool(OpContext *ctx) {
  const PoolSpec *spec = launch_of(ctx)->parameters;
  Pooling pooling = spec->constant;
  pooling.window = bind_window(ctx, &spec->window);
  pooling.channels = tensor_dim(OUT(0), -1);
  pool_forward(&pooling, IN(0)->data, OUT(0)->data, ctx->run->threads);
  return OK;
}

bool lower_pool(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"pool", .run = run_pool};
  PoolSpec *spec = use_kernel(lowering, &kernel, sizeof *spec);
  if (!spec) return true;
  add_input(lowering, ir_operand(last, 0));
  spec->window = add_window(lowering, last);
  spec->constant = (Pooling){.kind = last->window->pooling, .counts_padding = last->window->counts_padding};
  return true;
}
