// Narrow convolutions. Each tap of an output points to a pixel, which in int8 has been quantized as one row.
#include <string.h>

#include "base/pool.h"
#include "compute/conv/conv_methods.h"
#include "compute/conv/winograd.h"
#include "compute/narrow/tiles.h"

enum { QUANTIZED_BYTES = 1 << 20 };  // Images are taken in batches of about this size.

// The outputs along one axis that a product makes: `count` of them, from `first` on, `step` apart. Output i
// reads input i * stride + start + j * dilation with the filter's tap first_tap + j * tap_step, for j < taps.
typedef struct Walk {
  int64_t count, first, step;
  int64_t stride, start, dilation;
  int64_t taps, first_tap, tap_step;
  int64_t inputs, outputs;  // Of the whole images.
} Walk;

static Walk forward_walk(const WindowAxis *axis) {
  return (Walk){.count = axis->output,
                .step = 1,
                .stride = axis->stride,
                .start = -axis->padding,
                .dilation = axis->dilation,
                .taps = axis->taps,
                .tap_step = 1,
                .inputs = axis->input,
                .outputs = axis->output};
}

// The positions that are equal modulo the stride meet the same taps, so no zeros are multiplied.
static Walk backward_walk(const WindowAxis *axis, int64_t phase) {
  Walk walk = {.count = ceil_div(axis->input - phase, axis->stride),
               .first = phase,
               .step = axis->stride,
               .stride = 1,
               .inputs = axis->output,
               .outputs = axis->input};
  for (int64_t tap = 0; tap < axis->taps; tap++) {
    int64_t distance = phase + axis->padding - tap * axis->dilation;
    if (distance % axis->stride) continue;
    if (walk.taps == 0) {
      walk.first_tap = tap;
      walk.start = distance / axis->stride;
    } else if (walk.taps == 1) {
      walk.tap_step = tap - walk.first_tap;
      walk.dilation = distance / axis->stride - walk.start;
    }
    walk.taps++;
  }
  return walk;
}

typedef struct Pixels {
  NarrowRows rows;
  Walk walks[WINDOW_AXES];
  const char *data, *zeros;
  int64_t size;  // From one pixel to the next.
} Pixels;

// For the output at that place of its walks.
static void point_taps(const Pixels *pixels, const int64_t *at, int64_t image, const char **sources) {
  const Walk *d = &pixels->walks[DEPTH_AXIS], *h = &pixels->walks[HEIGHT_AXIS],
             *w = &pixels->walks[WIDTH_AXIS];
  for (int64_t i = 0, z = at[0] * d->stride + d->start; i < d->taps; i++, z += d->dilation)
    for (int64_t j = 0, y = at[1] * h->stride + h->start; j < h->taps; j++, y += h->dilation) {
      bool has_line = z >= 0 && z < d->inputs && y >= 0 && y < h->inputs;
      int64_t line = ((image * d->inputs + z) * h->inputs + y) * w->inputs;
      for (int64_t k = 0, x = at[2] * w->stride + w->start; k < w->taps; k++, x += w->dilation) {
        *sources =
            has_line && x >= 0 && x < w->inputs ? pixels->data + (line + x) * pixels->size : pixels->zeros;
        sources += TALLEST_STRIP;
      }
    }
}

static void point_strip(const NarrowRows *rows, int64_t first, NarrowStrip *strip, const char **sources,
                        char *scratch) {
  const Pixels *pixels = (const Pixels *)rows;
  const Walk *walks = pixels->walks;
  int64_t at[WINDOW_AXES], image = first;
  for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
    at[axis] = image % walks[axis].count;
    image /= walks[axis].count;
  }
  for (int i = 0; i < strip->count; i++) {
    point_taps(pixels, at, image, sources + i);
    int64_t row = image;
    for (int axis = 0; axis < WINDOW_AXES; axis++)
      row = row * walks[axis].outputs + walks[axis].first + at[axis] * walks[axis].step;
    strip->output_rows[i] = row;
    int axis = WINDOW_AXES - 1;
    for (; axis >= 0 && ++at[axis] == walks[axis].count; axis--) at[axis] = 0;
    image += axis < 0;
  }
}

typedef struct Job {
  const Host *host;
  const Window *window;
  bool is_backward;
  FloatRows input;  // The pixels of the images at hand, in the channels of one group.
  int64_t images;
  NarrowProduct product;
  char *quantized;  // NULL for halves.
  int64_t *taps;
  Pixels pixels;
} Job;

static void quantize_pixels(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  FloatRows part = {job->input.data + begin * job->input.step, end - begin, job->input.step};
  quantize_rows(job->quantized + begin * job->pixels.size, &part, &job->product.weights);
}

static bool run_walks(Job *job) {
  const Walk *d = &job->pixels.walks[0], *h = &job->pixels.walks[1], *w = &job->pixels.walks[2];
  const WindowAxis *axes = job->window->axes;
  int64_t count = 0;
  for (int64_t i = 0; i < d->taps; i++)
    for (int64_t j = 0; j < h->taps; j++)
      for (int64_t k = 0; k < w->taps; k++) {
        int64_t line = (d->first_tap + i * d->tap_step) * axes[1].taps + h->first_tap + j * h->tap_step;
        job->taps[count++] = line * axes[2].taps + w->first_tap + k * w->tap_step;
      }
  job->pixels.rows = (NarrowRows){.count = job->images * d->count * h->count * w->count,
                                  .num_taps = count,
                                  .taps = job->taps,
                                  .fill = point_strip};
  return narrow_run(job->host, &job->pixels.rows, &job->product, 1);
}

static bool run_images(Job *job) {
  const WindowAxis *axes = job->window->axes;
  job->pixels.data = job->quantized ? job->quantized : (const char *)job->input.data;
  if (job->quantized)
    parallel_for(job->host->threads, job->input.count, (double)job->product.weights.depth * 0.5,
                 quantize_pixels, job);
  int64_t phases[WINDOW_AXES];
  for (int axis = 0; axis < WINDOW_AXES; axis++)
    phases[axis] = job->is_backward ? MIN(axes[axis].stride, axes[axis].input) : 1;
  for (int64_t index = 0; index < phases[0] * phases[1] * phases[2]; index++) {
    for (int64_t axis = WINDOW_AXES - 1, rest = index; axis >= 0; rest /= phases[axis--])
      job->pixels.walks[axis] =
          job->is_backward ? backward_walk(&axes[axis], rest % phases[axis]) : forward_walk(&axes[axis]);
    if (!run_walks(job)) return false;
  }
  return true;
}

static bool is_pointwise(const Window *window) {
  for (const WindowAxis *axis = window->axes; axis < window->axes + WINDOW_AXES; axis++)
    if (axis->taps > 1 || axis->stride > 1 || axis->padding || axis->input != axis->output) return false;
  return true;
}

// For one group.
static bool convolve(const Host *host, const Window *window, bool is_backward, FloatRows input,
                     const NarrowProduct *product) {
  int64_t inputs = is_backward ? window_outputs(window) : window_inputs(window);
  int64_t outputs = is_backward ? window_inputs(window) : window_outputs(window);
  input.count = window->batch * inputs;
  if (!window->batch || !outputs) return true;
  if (is_pointwise(window)) return narrow_multiply(host, &input, product, 1);
  bool is_half = is_half_format(product->weights.format);
  int64_t size = is_half ? input.step * (int64_t)sizeof(float) : quantized_row_size(&product->weights);
  int64_t batch =
      is_half ? window->batch : MIN(window->batch, MAX(1, QUANTIZED_BYTES / MAX(1, inputs * size)));
  char *zeros = HOST_SCRATCH(host, char, is_half ? size : (1 + batch * inputs) * size);
  int64_t *taps = HOST_SCRATCH(host, int64_t, window_taps(window));
  if (!zeros || !taps) return false;
  memset(zeros, 0, (size_t)size);
  Job job = {.host = host,
             .window = window,
             .is_backward = is_backward,
             .product = *product,
             .quantized = is_half ? NULL : zeros + size,
             .taps = taps,
             .pixels = {.zeros = zeros, .size = size}};
  for (int64_t first = 0; first < window->batch; first += batch) {
    job.images = MIN(batch, window->batch - first);
    job.input = (FloatRows){input.data + first * inputs * input.step, job.images * inputs, input.step};
    job.product.output = output_at(&product->output, first * outputs, 0);
    if (!run_images(&job)) return false;
  }
  return true;
}

// Without byte dot products, Winograd's method in float32 saves more.
static bool prefers_winograd(const Conv *conv, bool is_backward) {
  Conv one_image = is_backward ? reversed_conv(conv) : *conv;
  one_image.window.batch = 1;
  return !isa_has_byte_dots() && winograd_pays(&one_image, true);
}

bool narrow_filter(const Host *host, NarrowFormat format, const Conv *conv, NarrowWeights *weights) {
  WeightsSource source = forward_source(conv);
  return narrow_weights(host, format, &source, conv->groups, conv->group_outputs, weights);
}

bool narrow_conv(const Host *host, NarrowFormat format, const Conv *conv, bool is_backward,
                 const float *input, const Output *output) {
  WeightsSource source = forward_source(conv);
  if (is_backward) {
    SWAP(source.depth, source.columns);
    SWAP(source.row_step, source.column_step);
  }
  if (format == NARROW_ROUNDED && prefers_winograd(conv, is_backward)) format = NOT_NARROW;
  NarrowWeights weights;
  if (!narrow_weights(host, format, &source, conv->groups, conv->group_outputs, &weights)) return false;
  if (!weights.panels) return (is_backward ? conv_backward : conv_forward)(host, conv, input, output);
  for (int64_t group = 0; group < conv->groups; group++, weights.panels += packed_group_size(&weights)) {
    FloatRows pixels = {.data = input + group * source.depth, .step = conv->groups * source.depth};
    NarrowProduct product = {weights, output_at(output, 0, group * source.columns)};
    if (!convolve(host, &conv->window, is_backward, pixels, &product)) return false;
  }
  return true;
}
