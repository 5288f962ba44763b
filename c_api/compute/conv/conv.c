// Float convolutions as matrix products that read the images where they lie. Only padding needs a copy.
#include "compute/conv/conv.h"

#include <math.h>
#include <string.h>

#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/conv_methods.h"
#include "compute/conv/winograd.h"

enum {
  PADDED_FLOATS = 1 << 20,  // Images are padded in groups of about this size.
  LINE_PIECE_FLOATS = 4096,
  WORST_PADDING = 64,  // Beyond this growth, nearly all of the work would be on zeros.
};

// Images as a product reads them: the originals, or copies with a border of zeros.
typedef struct Images {
  const float *source;
  int64_t channels;
  int64_t size[WINDOW_AXES], before[WINDOW_AXES], padded[WINDOW_AXES];
  int64_t steps[WINDOW_AXES], image_step;  // In floats, with the border.
  int64_t group;                           // How many are read at a time.
  float *copy;
} Images;

// Makes positions [first, last] of an axis readable.
static void images_cover(Images *images, int axis, int64_t size, int64_t first, int64_t last) {
  images->size[axis] = size;
  images->before[axis] = MAX(0, -first);
  images->padded[axis] = images->before[axis] + MAX(size, last + 1);
}

static double images_growth(const Images *images) {
  double growth = 1;
  for (int axis = 0; axis < WINDOW_AXES; axis++)
    growth *= (double)images->padded[axis] / (double)images->size[axis];
  return growth;
}

static bool images_prepare(Images *images, const Host *host, int64_t batch, int64_t group_floats) {
  images->image_step = images->channels;
  for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
    images->steps[axis] = images->image_step;
    images->image_step *= images->padded[axis];
  }
  images->group = batch;
  if (memcmp(images->size, images->padded, sizeof images->size) == 0) return true;
  images->group = ceil_div(batch, ceil_div(batch, MAX(1, group_floats / images->image_step)));
  images->copy = HOST_SCRATCH(host, float, images->group * images->image_step);
  return images->copy;
}

// A long line, such as a whole sequence, is padded in pieces, so that each thread copies what it will read.
static int64_t line_pieces(const Images *images) { return ceil_div(images->steps[1], LINE_PIECE_FLOATS); }

static void pad_pieces(void *context, int64_t begin, int64_t end, int worker) {
  const Images *images = context;
  const int64_t *size = images->size, *before = images->before, *padded = images->padded;
  int64_t left = before[2] * images->channels, middle = size[2] * images->channels, width = images->steps[1];
  for (int64_t piece = begin, pieces = line_pieces(images); piece < end; piece++) {
    int64_t line = piece / pieces, first = piece % pieces * LINE_PIECE_FLOATS;
    int64_t plane = line / padded[1], y = line % padded[1] - before[1], z = plane % padded[0] - before[0];
    int64_t last = MIN(first + LINE_PIECE_FLOATS, width), start = last, stop = last;
    float *to = images->copy + line * width;
    if (y >= 0 && y < size[1] && z >= 0 && z < size[0] && first < left + middle && last > left) {
      const float *from = images->source + ((plane / padded[0] * size[0] + z) * size[1] + y) * middle;
      start = MAX(first, left);
      stop = MIN(last, left + middle);
      memcpy(to + start, from + (start - left), (size_t)(stop - start) * sizeof *to);
    }
    memset(to + first, 0, (size_t)(start - first) * sizeof *to);
    memset(to + stop, 0, (size_t)(last - stop) * sizeof *to);
  }
}

// Gives the first float of the border of these images.
static const float *images_read(const Images *images, int64_t first, int64_t count, int threads) {
  Images part = *images;
  part.source += first * part.size[0] * part.size[1] * part.size[2] * part.channels;
  if (!part.copy) return part.source;
  parallel_for(threads, count * part.padded[0] * part.padded[1] * line_pieces(&part),
               40 + (double)MIN(part.steps[1], LINE_PIECE_FLOATS) * 0.3, pad_pieces, &part);
  return part.copy;
}

static Images input_images(const Conv *conv, const float *input) {
  Images images = {input, conv_inputs(conv)};
  for (int i = 0; i < WINDOW_AXES; i++) {
    const WindowAxis *axis = &conv->window.axes[i];
    images_cover(&images, i, axis->input, -axis->padding,
                 axis_input_at(axis, axis->output - 1, axis->taps - 1));
  }
  return images;
}

typedef struct Filter {
  WeightsSource source;  // Of the first group.
  int64_t groups, group_step;
  WeightsLayout layout;
  int threads;
  const float *packed;
} Filter;

// The taps in reverse order, each transposed.
static WeightsSource backward_source(const Conv *conv) {
  WeightsSource source = forward_source(conv);
  source.matrix_step = -source.matrix_step;
  SWAP(source.depth, source.columns);
  SWAP(source.row_step, source.column_step);
  return source;
}

static void pack_groups(void *context, const void *weights, void *into) {
  const Filter *filter = context;
  WeightsSource source = source_within(filter->source, weights);
  for (int64_t group = 0; group < filter->groups; group++, source.data += filter->group_step)
    pack_weights((float *)into + group * packed_size(&source, filter->layout), &source, filter->layout,
                 filter->threads);
}

static bool pack_filter_as(Filter *filter, const Host *host, const Conv *conv, WeightsSource source,
                           WeightsLayout layout) {
  *filter = (Filter){.source = source,
                     .groups = conv->groups,
                     .group_step = conv->group_outputs,
                     .layout = layout,
                     .threads = host->threads};
  WeightsKey key = packing_key(&source, layout, conv->groups);
  filter->packed = host_weights(host, &key, conv->groups * packed_size(&source, layout), pack_groups, filter);
  return filter->packed;
}

static bool pack_filter(Filter *filter, const Host *host, const Conv *conv, WeightsSource source,
                        int64_t segment_length) {
  int64_t rows = conv->window.batch * window_outputs(&conv->window);
  return pack_filter_as(filter, host, conv, source,
                        best_layout(rows, source.columns, segment_length, source.depth));
}

// Sets `*is_done` if Winograd's method has given the output.
static bool try_winograd(const Host *host, const Conv *conv, WeightsSource source, const float *input,
                         const Output *output, bool *is_done) {
  WinogradGuard guard = {0};
  if (winograd_pays(conv, host->keep) && !winograd_guard_init(&guard, host, conv, &source)) return false;
  *is_done = guard.suits_filter;
  if (!guard.suits_filter) return true;
  Filter filter;
  if (!pack_filter_as(&filter, host, conv, source, PACKED_PANELS)) return false;
  Weights taps = packed_weights(filter.packed, &source, PACKED_PANELS);
  return winograd_forward(host, conv, input, &taps, &guard, output) &&
         winograd_redo_inexact(&guard, host, conv, input, &taps, output);
}

typedef struct GroupedProduct {
  const Product *product;
  const Filter *filter;
  int inner_threads;
} GroupedProduct;

static void multiply_some_groups(void *context, int64_t begin, int64_t end, int worker) {
  const GroupedProduct *job = context;
  const Filter *filter = job->filter;
  for (int64_t group = begin; group < end && !work_should_stop(); group++) {
    Product product = *job->product;
    const float *packed = filter->packed + group * packed_size(&filter->source, filter->layout);
    product.left += group * filter->source.depth;
    product.weights = packed_weights(packed, &filter->source, filter->layout);
    product.output = output_at(&product.output, 0, group * filter->source.columns);
    product_run(&product, job->inner_threads);
  }
}

// The product lacks only its weights.
static void multiply_groups(const Product *product, const Filter *filter) {
  if (filter->groups < 4 * (int64_t)filter->threads) {
    multiply_some_groups(&(GroupedProduct){product, filter, filter->threads}, 0, filter->groups, 0);
    return;
  }
  double cycles = (double)packed_size(&filter->source, filter->layout) / 16;
  for (int axis = 0; axis < ROW_AXES; axis++) cycles *= (double)product->rows[axis].count;
  parallel_for(filter->threads, filter->groups, cycles, multiply_some_groups,
               &(GroupedProduct){product, filter, 1});
}

// For windows that are nearly all padding.
static bool run_plain(const Host *host, const Conv *conv, const float *from, ConvPart wanted,
                      const Output *output) {
  bool forward = wanted == CONV_OUTPUT;
  int64_t channels = forward ? conv_outputs(conv) : conv_inputs(conv);
  int64_t pixels =
      conv->window.batch * (forward ? window_outputs(&conv->window) : window_inputs(&conv->window));
  float *bare = HOST_SCRATCH(host, float, pixels *channels);
  const float *filter = host->read(host);
  if (!bare || !filter) return false;
  void *parts[CONV_PARTS] = {(void *)from, (void *)filter, (void *)from};
  parts[wanted] = bare;
  conv_plain(SCALAR_FLOAT, conv, parts, wanted, host->threads);
  output_store(output, bare, pixels, channels);
  return true;
}

static bool is_depthwise(const Conv *conv) {
  const WindowAxis *depth = &conv->window.axes[DEPTH_AXIS];
  return conv->group_inputs == 1 && conv->groups > 1 && conv->group_outputs < 8 && depth->input == 1 &&
         depth->output == 1 && depth->taps == 1 && !depth->padding;
}

// Fills the product's rows and segments, for a whole group of the images.
static bool plan_forward(const Host *host, const Conv *conv, const Images *images, Filter *packed,
                         Product *product) {
  const Window *window = &conv->window;
  const WindowAxis *d = &window->axes[0], *h = &window->axes[1], *w = &window->axes[2];
  int64_t joined = conv->groups == 1 && w->dilation == 1 ? w->taps : 1;  // Taps that are adjacent in memory.
  int64_t length = joined * conv->group_inputs, count = 0;
  Segment *segments = HOST_SCRATCH(host, Segment, window_taps(window));
  if (!segments || !pack_filter(packed, host, conv, forward_source(conv), length)) return false;
  const int64_t *steps = images->steps;
  for (int64_t z = 0; z < d->taps; z++)
    for (int64_t y = 0; y < h->taps; y++)
      for (int64_t x = 0; x < w->taps; x += joined, count++)
        segments[count] =
            (Segment){z * d->dilation * steps[0] + y * h->dilation * steps[1] + x * w->dilation * steps[2],
                      count * length};
  *product = (Product){.rows = {{images->group, images->image_step, window_outputs(window)},
                                {d->output, d->stride * steps[0], h->output * w->output},
                                {h->output, h->stride * steps[1], w->output},
                                {w->output, w->stride * steps[2], 1}},
                       {segments, count, length, 1}};
  return true;
}

bool conv_as_product(const Host *host, const Conv *conv, const float *input, Product *product) {
  Images images = input_images(conv, input);
  Filter packed;
  if (!images_prepare(&images, host, conv->window.batch, INT64_MAX) ||
      !plan_forward(host, conv, &images, &packed, product))
    return false;
  product->left = images_read(&images, 0, images.group, host->threads);
  product->weights = packed_weights(packed.packed, &packed.source, packed.layout);
  return true;
}

bool conv_forward(const Host *host, const Conv *conv, const float *input, const Output *output) {
  if (is_depthwise(conv)) {
    const float *filter = host->read(host);
    if (!filter || !depthwise_forward(host, conv, input, filter, output)) return false;
    if (padding_may_give_nan(SCALAR_FLOAT, conv, filter))
      multiply_padding_by_filter(SCALAR_FLOAT, conv, filter, output->data, output->stride);
    return true;
  }
  bool is_done;
  if (!try_winograd(host, conv, forward_source(conv), input, output, &is_done)) return false;
  if (is_done) return true;
  Images images = input_images(conv, input);
  if (images_growth(&images) > WORST_PADDING) return run_plain(host, conv, input, CONV_OUTPUT, output);
  int64_t batch = conv->window.batch;
  Filter packed;
  Product product;
  if (!images_prepare(&images, host, batch, PADDED_FLOATS) ||
      !plan_forward(host, conv, &images, &packed, &product))
    return false;
  for (int64_t first = 0; first < batch && !work_should_stop(); first += images.group) {
    product.rows[0].count = MIN(images.group, batch - first);
    product.left = images_read(&images, first, product.rows[0].count, host->threads);
    product.output = output_at(output, first * window_outputs(&conv->window), 0);
    multiply_groups(&product, &packed);
  }
  return true;
}

// The input positions that are equal modulo the stride meet the same taps, and so make an ordinary
// convolution of the gradient. Gives whether a tap is one of this phase's, and the output that it meets at
// its first position.
static bool phase_meets(const WindowAxis *axis, int64_t phase, int64_t tap, int64_t *output) {
  int64_t distance = phase + axis->padding - tap * axis->dilation;
  *output = distance / axis->stride;
  return distance % axis->stride == 0;
}

static Segments phase_segments(const Conv *conv, const Images *images, const int64_t *phase, Segment *items) {
  const WindowAxis *axes = conv->window.axes;
  int64_t count = 0, k = 0, at[WINDOW_AXES];
  for (int64_t z = axes[0].taps - 1; z >= 0; z--)
    for (int64_t y = axes[1].taps - 1; y >= 0; y--)
      for (int64_t x = axes[2].taps - 1; x >= 0; x--, k += conv->group_outputs) {
        if (!phase_meets(&axes[0], phase[0], z, &at[0]) || !phase_meets(&axes[1], phase[1], y, &at[1]) ||
            !phase_meets(&axes[2], phase[2], x, &at[2]))
          continue;
        items[count] = (Segment){0, k};
        for (int i = 0; i < WINDOW_AXES; i++)
          items[count].offset += (at[i] + images->before[i]) * images->steps[i];
        count++;
      }
  return (Segments){items, count, conv->group_outputs, 1};
}

static void multiply_phases(const Conv *conv, const Images *images, const Filter *filter,
                            const float *gradient, int64_t batch, Segment *segments, const Output *output) {
  const WindowAxis *d = &conv->window.axes[0], *h = &conv->window.axes[1], *w = &conv->window.axes[2];
  for (int64_t z = 0; z < MIN(d->stride, d->input); z++)
    for (int64_t y = 0; y < MIN(h->stride, h->input); y++)
      for (int64_t x = 0; x < MIN(w->stride, w->input); x++) {
        Product product = {
            .left = gradient,
            .rows = {{batch, images->image_step, window_inputs(&conv->window)},
                     {ceil_div(d->input - z, d->stride), images->steps[0], d->stride * h->input * w->input},
                     {ceil_div(h->input - y, h->stride), images->steps[1], h->stride * w->input},
                     {ceil_div(w->input - x, w->stride), images->steps[2], w->stride}},
            .segments = phase_segments(conv, images, (int64_t[]){z, y, x}, segments),
            .output = output_at(output, (z * h->input + y) * w->input + x, 0)};
        multiply_groups(&product, filter);
      }
}

static void sum_weights(void *count, const void *weights, void *into) {
  *(float *)into = floats_sum(weights, *(int64_t *)count);
}

// NULL without memory.
static const float *filter_sum(const Host *host, const Conv *conv) {
  int64_t count = window_taps(&conv->window) * conv->group_inputs * conv_outputs(conv);
  return host_weights(host, &(WeightsKey){filter_sum, {count}}, 1, sum_weights, &count);
}

bool conv_backward(const Host *host, const Conv *conv, const float *gradient, const Output *output) {
  if (is_depthwise(conv) && conv->group_outputs == 1) {
    const float *filter = host->read(host);
    return filter && depthwise_backward(host, conv, gradient, filter, output);
  }
  WeightsSource source = backward_source(conv);
  Conv reversed = reversed_conv(conv);
  bool is_done;
  if (!try_winograd(host, &reversed, source, gradient, output, &is_done)) return false;
  if (is_done) return true;
  const Window *window = &conv->window;
  Images images = {gradient, conv_outputs(conv)};
  for (int i = 0; i < WINDOW_AXES; i++) {
    const WindowAxis *axis = &window->axes[i];
    images_cover(&images, i, axis->output, -reversed.window.axes[i].padding / axis->stride,
                 (axis->input - 1 + axis->padding) / axis->stride);
  }
  // The border stands for outputs that do not exist, so an infinite weight must not make NaN of it.
  const float *sum = images_growth(&images) > 1 ? filter_sum(host, conv) : &(float){0};
  if (!sum) return false;
  if (images_growth(&images) > WORST_PADDING || !isfinite(*sum))
    return run_plain(host, conv, gradient, CONV_INPUT, output);
  Filter packed;
  Segment *segments = HOST_SCRATCH(host, Segment, source.count);
  if (!segments || !images_prepare(&images, host, window->batch, PADDED_FLOATS) ||
      !pack_filter(&packed, host, conv, source, conv->group_outputs))
    return false;
  for (int64_t first = 0; first < window->batch && !work_should_stop(); first += images.group) {
    int64_t batch = MIN(images.group, window->batch - first);
    Output part = output_at(output, first * window_inputs(window), 0);
    multiply_phases(conv, &images, &packed, images_read(&images, first, batch, host->threads), batch,
                    segments, &part);
  }
  return true;
}

// For the filter's gradient, the rows are the filter's, and the segments are the lines of the output. The
// lines are cut into parts, each with a sum of its own, since a small filter has too few rows to share out.
typedef struct FilterJob {
  const Conv *conv;
  Product product;  // For all lines of the images at hand, and the first group.
  const float *gradient;
  int64_t parts, filter_size;
  float *sums, *packed;
  int inner_threads;
  bool adds;
} FilterJob;

static WeightsSource gradient_source(const Conv *conv, const float *gradient, int64_t pixels) {
  return (WeightsSource){.data = gradient,
                         .count = 1,
                         .depth = pixels,
                         .columns = conv->group_outputs,
                         .matrix_step = 0,
                         .row_step = conv_outputs(conv),
                         .column_step = 1};
}

static void sum_filter_parts(void *context, int64_t begin, int64_t end, int worker) {
  const FilterJob *job = context;
  const Conv *conv = job->conv;
  const Segments *all = &job->product.segments;
  int64_t outputs = conv_outputs(conv);
  for (int64_t part = begin; part < end; part++) {
    int64_t first = all->count * part / job->parts, lines = all->count * (part + 1) / job->parts - first;
    for (int64_t group = 0; group < conv->groups && !work_should_stop(); group++) {
      Product product = job->product;
      const float *gradient = job->gradient + first * all->length * outputs + group * conv->group_outputs;
      WeightsSource source = gradient_source(conv, gradient, lines * all->length);
      Segment *segments = (Segment *)all->items + first;
      for (int64_t i = 0; i < lines; i++) segments[i].k = i * all->length;
      product.left += group * conv->group_inputs;
      product.segments = (Segments){segments, lines, all->length, all->step};
      product.weights = (Weights){.layout = PLAIN_ROWS,
                                  .data = gradient,
                                  .depth = source.depth,
                                  .columns = source.columns,
                                  .stride = outputs};
      if (job->packed) {
        WeightsSource earlier = gradient_source(conv, NULL, first * all->length);
        float *packed = job->packed + packed_size(&earlier, PACKED_PANELS);
        pack_weights(packed, &source, PACKED_PANELS, job->inner_threads);
        product.weights = packed_weights(packed, &source, PACKED_PANELS);
      }
      product.output = (Output){job->sums + part * job->filter_size + group * conv->group_outputs, outputs};
      product.adds = job->adds;
      product_run(&product, job->inner_threads);
    }
  }
}

bool conv_filter_gradient(const Host *host, const Conv *conv, const float *input, const float *gradient,
                          float *filter_gradient) {
  enum { SMALL_FILTER = 64 << 10, WIDEST_UNPACKED = 64 };
  if (is_depthwise(conv) && conv->group_outputs == 1)
    return depthwise_filter_gradient(host, conv, input, gradient, filter_gradient);
  Images images = input_images(conv, input);
  if (images_growth(&images) > WORST_PADDING) {
    conv_plain(SCALAR_FLOAT, conv, (void *[]){(void *)input, filter_gradient, (void *)gradient}, CONV_FILTER,
               host->threads);
    return true;
  }
  Window window = conv->window;
  if (!images_prepare(&images, host, window.batch, PADDED_FLOATS)) return false;
  const WindowAxis *d = &window.axes[0], *h = &window.axes[1], *w = &window.axes[2];
  const int64_t *steps = images.steps;
  int64_t inputs = conv->group_inputs, outputs = conv_outputs(conv), pixels = window_outputs(&window);
  int64_t image_lines = d->output * h->output;
  FilterJob job = {conv, .parts = 1, .filter_size = window_taps(&window) * inputs * outputs,
                   .sums = filter_gradient};
  if (job.filter_size <= SMALL_FILTER)
    job.parts =
        threads_worth_using(host->threads, (double)job.filter_size * (double)(images.group * pixels) / 16);
  job.inner_threads = job.parts > 1 ? 1 : host->threads;
  if (job.parts > 1) job.sums = HOST_SCRATCH(host, float, job.parts *job.filter_size);
  Segment *lines = HOST_SCRATCH(host, Segment, images.group * image_lines);
  if (!job.sums || !lines) return false;
  if (conv->group_outputs % ISA_PICK(product_loops)->lanes || outputs > WIDEST_UNPACKED) {
    WeightsSource source = gradient_source(conv, NULL, images.group * pixels);
    job.packed = HOST_SCRATCH(host, float, packed_size(&source, PACKED_PANELS));
    if (!job.packed) return false;
  }
  for (int64_t i = 0; i < images.group * image_lines; i++) {
    Line line = window_line(&window, i);
    lines[i].offset =
        line.image * images.image_step + line.z * d->stride * steps[0] + line.y * h->stride * steps[1];
  }
  for (int64_t first = 0; first < window.batch && !work_should_stop();
       first += images.group, job.adds = true) {
    int64_t batch = MIN(images.group, window.batch - first);
    job.gradient = gradient + first * pixels * outputs;
    job.product = (Product){images_read(&images, first, batch, host->threads),
                            {{d->taps, d->dilation * steps[0], h->taps * w->taps * inputs},
                             {h->taps, h->dilation * steps[1], w->taps * inputs},
                             {w->taps, w->dilation * steps[2], inputs},
                             {inputs, 1, 1}},
                            {lines, batch * image_lines, w->output, w->stride * steps[2]}};
    parallel_pieces((int)job.parts, job.parts, 1, sum_filter_parts, &job);
  }
  if (job.parts > 1)
    floats_sum_columns(filter_gradient, job.sums, job.parts, job.filter_size, job.filter_size);
  return true;
}
