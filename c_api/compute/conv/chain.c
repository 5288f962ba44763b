#include "compute/conv/chain.h"

#include <string.h>

#include "base/memory.h"
#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/conv_methods.h"

enum { BANDS_PER_THREAD = 2 };

// What a worker still holds of the depthwise convolution's input. Its next band is usually the one below,
// which needs the last few lines again.
typedef struct Held {
  _Alignas(ALIGNMENT) int64_t image;
  Interval lines;
} Held;

typedef struct Chain {
  const ChainLink *links;
  Product before, after;  // For the whole batch.
  const float *input, *depthwise_filter;
  Output output;
  int64_t image_bands;  // Their heights differ by a line at most, so that threads get equal shares.
  int64_t input_line, output_line;  // The floats in a line, on each side of the depthwise convolution.
  float *buffers;
  int64_t input_room, room;  // For each worker: its input lines, and those with its output lines.
  Held *held;
  bool padding_gives_nan;
  NarrowWeights narrow[CHAIN_LINKS];  // A link that has these has no Product.
  char *narrow_rooms;
  int64_t narrow_room;
} Chain;

static void multiply_narrow(const Chain *chain, int link, const float *input, int64_t pixels,
                            const Output *output, int worker) {
  const NarrowWeights *weights = &chain->narrow[link];
  narrow_multiply_alone(chain->narrow_rooms + worker * chain->narrow_room,
                        &(FloatRows){input, pixels, weights->depth}, &(NarrowProduct){*weights, *output});
}

static const float *make_lines(const Chain *chain, int64_t image, Interval lines, int worker) {
  const ChainLink *link = &chain->links[LINK_BEFORE];
  Held *held = &chain->held[worker];
  float *buffer = chain->buffers + worker * chain->room;
  int64_t kept = held->image == image && lines.begin >= held->lines.begin
                     ? MIN(held->lines.end, lines.end) - lines.begin
                     : 0;
  if (kept > 0)
    memmove(buffer, buffer + (lines.begin - held->lines.begin) * chain->input_line,
            (size_t)(kept * chain->input_line) * sizeof(float));
  kept = MAX(kept, 0);
  *held = (Held){image, lines};
  Output output = {buffer + kept * chain->input_line, conv_outputs(&link->conv), link->epilogue};
  if (chain->narrow[LINK_BEFORE].panels) {
    const WindowAxis *axes = link->conv.window.axes;
    int64_t width = axes[WIDTH_AXIS].input, line = image * axes[HEIGHT_AXIS].input + lines.begin + kept;
    multiply_narrow(chain, LINK_BEFORE, chain->input + line * width * link->conv.group_inputs,
                    (lines.end - lines.begin - kept) * width, &output, worker);
    return buffer;
  }
  Product product = chain->before;
  RowAxis *images = &product.rows[0], *down = &product.rows[1 + HEIGHT_AXIS];
  images->count = 1;
  down->count = lines.end - lines.begin - kept;
  if (down->count) product.left += image * images->step + (lines.begin + kept) * down->step;
  product.output = output;
  product_run(&product, 1);
  return buffer;
}

static void run_band(const Chain *chain, int64_t image, int64_t band, int worker) {
  const ChainLink *link = &chain->links[LINK_DEPTHWISE];
  const WindowAxis *whole = &link->conv.window.axes[HEIGHT_AXIS];
  int64_t top = whole->output * band / chain->image_bands;
  int64_t height = whole->output * (band + 1) / chain->image_bands - top;
  int64_t width = link->conv.window.axes[WIDTH_AXIS].output;
  int64_t first = axis_input_at(whole, top, 0),
          end = axis_input_at(whole, top + height - 1, whole->taps - 1) + 1;
  Interval lines = {MIN(MAX(first, 0), whole->input), MAX(MIN(end, whole->input), 0)};
  const float *input = chain->links[LINK_BEFORE].host
                           ? make_lines(chain, image, lines, worker)
                           : chain->input + (image * whole->input + lines.begin) * chain->input_line;
  Conv part = link->conv;
  part.window.batch = 1;
  part.window.axes[HEIGHT_AXIS] = (WindowAxis){.input = lines.end - lines.begin,
                                               .output = height,
                                               .taps = whole->taps,
                                               .stride = whole->stride,
                                               .dilation = whole->dilation,
                                               .padding = lines.begin - first};
  Output output = output_at(&chain->output, (image * whole->output + top) * width, 0);
  Output between = {chain->buffers + worker * chain->room + chain->input_room, part.groups, link->epilogue};
  bool is_first = !chain->links[LINK_BEFORE].host, is_last = !chain->links[LINK_AFTER].host;
  const Output *made = is_last ? &output : &between;
  depthwise_lines(&part.window, part.groups, input, chain->depthwise_filter, made, is_first || is_last);
  if (chain->padding_gives_nan)
    multiply_padding_by_filter(SCALAR_FLOAT, &part, chain->depthwise_filter, made->data, made->stride);
  if (is_last) return;
  if (chain->narrow[LINK_AFTER].panels) {
    multiply_narrow(chain, LINK_AFTER, between.data, height * width, &output, worker);
    return;
  }
  Product product = chain->after;
  product.left = between.data;
  product.rows[0].count = 1;
  product.rows[1 + HEIGHT_AXIS].count = height;
  product.output = output;
  product_run(&product, 1);
}

static void run_bands(void *context, int64_t begin, int64_t end, int worker) {
  const Chain *chain = context;
  for (int64_t i = begin; i < end && !work_should_stop(); i++)
    run_band(chain, i / chain->image_bands, i % chain->image_bands, worker);
}

static void choose_bands(Chain *chain, int threads) {
  const Conv *conv = &chain->links[LINK_DEPTHWISE].conv;
  const WindowAxis *down = &conv->window.axes[HEIGHT_AXIS];
  chain->input_line = conv->window.axes[WIDTH_AXIS].input * conv->groups;
  chain->output_line = conv->window.axes[WIDTH_AXIS].output * conv->groups;
  int64_t inputs = chain->links[LINK_BEFORE].host ? chain->input_line : 0,
          outputs = chain->links[LINK_AFTER].host ? chain->output_line : 0;
  int64_t tallest =
      MAX(1, 2 * ISA_PICK(product_loops)->block_floats / (down->stride * chain->input_line + outputs));
  chain->image_bands = ceil_div(down->output, tallest);
  if (threads > 1 && conv->window.batch % threads)
    chain->image_bands = round_up(chain->image_bands, (int64_t)threads * BANDS_PER_THREAD);
  chain->image_bands = MIN(chain->image_bands, down->output);
  int64_t height = ceil_div(down->output, chain->image_bands);
  int64_t reach = (height - 1) * down->stride + (down->taps - 1) * down->dilation + 1;
  chain->input_room = round_up(MIN(reach, down->input) * inputs, ALIGNMENT / sizeof(float));
  chain->room = chain->input_room + round_up(height * outputs, ALIGNMENT / sizeof(float));
}

static bool prepare_link(Chain *chain, int index, const float *input, Product *product) {
  const ChainLink *link = &chain->links[index];
  NarrowWeights *narrow = &chain->narrow[index];
  if (!link->host) return true;
  if (!narrow_filter(link->host, link->format, &link->conv, narrow)) return false;
  if (!narrow->panels) return conv_as_product(link->host, &link->conv, input, product);
  chain->narrow_room = MAX(chain->narrow_room, narrow_room(narrow));
  return true;
}

bool conv_chain(const ChainLink links[CHAIN_LINKS], const float *input, float *out, int64_t stride) {
  const ChainLink *after = &links[LINK_AFTER];
  const ChainLink *last = after->host ? after : &links[LINK_DEPTHWISE];
  const Host *host = last->host;
  Chain chain = {links, .input = input, .output = {out, stride, last->epilogue}};
  if (!prepare_link(&chain, LINK_BEFORE, input, &chain.before) ||
      !prepare_link(&chain, LINK_AFTER, out, &chain.after))
    return false;
  if (chain.narrow_room &&
      !(chain.narrow_rooms = HOST_SCRATCH(host, char, chain.narrow_room * host->threads)))
    return false;
  const ChainLink *depthwise = &links[LINK_DEPTHWISE];
  chain.depthwise_filter = depthwise->host->read(depthwise->host);
  if (!chain.depthwise_filter) return false;
  chain.padding_gives_nan = padding_may_give_nan(SCALAR_FLOAT, &depthwise->conv, chain.depthwise_filter);
  choose_bands(&chain, host->threads);
  chain.buffers = HOST_SCRATCH(host, float, chain.room * host->threads);
  chain.held = HOST_SCRATCH(host, Held, host->threads);
  if (!chain.buffers || !chain.held) return false;
  for (int worker = 0; worker < host->threads; worker++) chain.held[worker] = (Held){-1};
  parallel_pieces(host->threads, last->conv.window.batch * chain.image_bands, 1, run_bands, &chain);
  return true;
}
