// Shares out the lines of a depthwise convolution. The filter is read as it is, with no packing.
#include <string.h>

#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/conv_methods.h"

enum { CACHED_FLOATS = 128 << 10 };  // An input of this size may still be in the L2 cache.

typedef struct Job {
  const Window *window;
  int64_t channels;
  const float *input, *filter, *gradient;
  const Output *output;
  float *sums;  // For the filter's gradient: one for each part of the lines.
  int64_t parts;
  bool fetches_ahead;
} Job;

static double line_cycles(const Job *job) {
  return (double)(job->window->axes[WIDTH_AXIS].output * (job->channels + 8)) *
         (double)(window_taps(job->window) + 8) / 12;
}

static DepthwiseLine forward_line(const Job *job, int64_t index) {
  const WindowAxis *h = &job->window->axes[HEIGHT_AXIS], *w = &job->window->axes[WIDTH_AXIS];
  int64_t channels = job->channels;
  Line line = window_line(job->window, index);
  Interval taps = axis_taps_inside(h, line.y);
  DepthwiseLine work = {.input = job->input,
                        .filter = job->filter,
                        .tap_lines = taps.end - taps.begin,
                        .input_step = h->dilation * w->input * channels,
                        .filter_step = w->taps * channels,
                        .channels = channels,
                        .axis = *w,
                        .output = job->output,
                        .first_pixel = index * w->output,
                        .fetches_ahead = w->dilation == 1 && job->fetches_ahead};
  if (work.tap_lines) {
    work.input += window_input_line(job->window, line, 0, taps.begin) * channels;
    work.filter += taps.begin * work.filter_step;
  }
  return work;
}

static void forward_lines(void *context, int64_t begin, int64_t end, int worker) {
  enum { BAND = 8 };
  DepthwiseLine lines[BAND];
  for (int64_t first = begin; first < end && !work_should_stop(); first += BAND) {
    int count = (int)MIN(BAND, end - first);
    for (int i = 0; i < count; i++) lines[i] = forward_line(context, first + i);
    ISA_PICK(depthwise_loops)->forward(lines, count);
  }
}

void depthwise_lines(const Window *window, int64_t channels, const float *input, const float *filter,
                     const Output *output, bool fetches_ahead) {
  forward_lines(&(Job){.window = window,
                       .channels = channels,
                       .input = input,
                       .filter = filter,
                       .output = output,
                       .fetches_ahead = fetches_ahead},
                0, window_lines(window), 0);
}

bool depthwise_forward(const Host *host, const Conv *conv, const float *input, const float *filter,
                       const Output *output) {
  if (conv->group_outputs > 1) {  // Each input is repeated for its outputs.
    int64_t count = conv->window.batch * window_inputs(&conv->window) * conv->groups,
            copies = conv->group_outputs;
    float *repeated = HOST_SCRATCH(host, float, count *copies);
    if (!repeated) return false;
    for (int64_t i = 0; i < count; i++)
      for (int64_t copy = 0; copy < copies; copy++) repeated[i * copies + copy] = input[i];
    input = repeated;
  }
  Job job = {.window = &conv->window,
             .channels = conv_outputs(conv),
             .input = input,
             .filter = filter,
             .output = output};
  job.fetches_ahead = conv->window.batch * window_inputs(&conv->window) * job.channels > CACHED_FLOATS;
  parallel_for(host->threads, window_lines(job.window), line_cycles(&job), forward_lines, &job);
  return true;
}

static void backward_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const WindowAxis *h = &job->window->axes[HEIGHT_AXIS], *w = &job->window->axes[WIDTH_AXIS];
  int64_t line_floats = w->output * job->channels, tap_floats = w->taps * job->channels;
  for (int64_t index = begin; index < end && !work_should_stop(); index++) {
    Readers r = axis_readers(h, index % h->input);
    DepthwiseLine work = {.input = job->gradient + (index / h->input * h->output + r.output) * line_floats,
                          .filter = job->filter + r.tap * tap_floats,
                          .tap_lines = r.count,
                          .input_step = r.output_step * line_floats,
                          .filter_step = r.tap_step * tap_floats,
                          .channels = job->channels,
                          .axis = *w,
                          .output = job->output,
                          .first_pixel = index * w->input};
    ISA_PICK(depthwise_loops)->backward(&work);
  }
}

bool depthwise_backward(const Host *host, const Conv *conv, const float *gradient, const float *filter,
                        const Output *output) {
  const Window *window = &conv->window;
  int64_t channels = conv->groups, taps = window_taps(window);
  if (window->axes[HEIGHT_AXIS].stride == 1 && window->axes[WIDTH_AXIS].stride == 1) {
    float *reversed = HOST_SCRATCH(host, float, taps *channels);
    if (!reversed) return false;
    for (int64_t tap = 0; tap < taps; tap++)
      memcpy(reversed + tap * channels, filter + (taps - 1 - tap) * channels,
             (size_t)channels * sizeof *filter);
    Conv forward = reversed_conv(conv);
    return depthwise_forward(host, &forward, gradient, reversed, output);
  }
  Job job = {
      .window = window, .channels = channels, .filter = filter, .gradient = gradient, .output = output};
  parallel_for(host->threads, window->batch * window->axes[HEIGHT_AXIS].input, line_cycles(&job),
               backward_lines, &job);
  return true;
}

static void sum_filter_parts(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const WindowAxis *h = &job->window->axes[HEIGHT_AXIS], *w = &job->window->axes[WIDTH_AXIS];
  int64_t channels = job->channels, size = window_taps(job->window) * channels,
          lines = window_lines(job->window);
  for (int64_t part = begin; part < end; part++) {
    float *sums = memset(job->sums + part * size, 0, (size_t)size * sizeof(float));
    for (int64_t index = lines * part / job->parts;
         index < lines * (part + 1) / job->parts && !work_should_stop(); index++) {
      Line line = window_line(job->window, index);
      Interval taps = axis_taps_inside(h, line.y);
      for (int64_t y = taps.begin; y < taps.end; y++)
        for (int64_t x = 0; x < w->taps; x++) {
          Interval inside = axis_outputs_inside(w, x);
          if (inside.begin == inside.end) continue;
          int64_t pixel = window_input_line(job->window, line, 0, y) + axis_input_at(w, inside.begin, x);
          ISA_PICK(depthwise_loops)
              ->add_products(sums + (y * w->taps + x) * channels, job->input + pixel * channels,
                             w->stride * channels,
                             job->gradient + (index * w->output + inside.begin) * channels,
                             inside.end - inside.begin, channels);
        }
    }
  }
}

bool depthwise_filter_gradient(const Host *host, const Conv *conv, const float *input, const float *gradient,
                               float *filter_gradient) {
  enum { MOST_PARTS = 16 };
  Job job = {.window = &conv->window, .channels = conv->groups, .input = input, .gradient = gradient};
  int64_t size = window_taps(job.window) * job.channels, lines = window_lines(job.window);
  job.parts = MIN(MOST_PARTS, ceil_div(lines, 4));
  job.sums = HOST_SCRATCH(host, float, job.parts *size);
  if (!job.sums) return false;
  parallel_for(host->threads, job.parts, line_cycles(&job) * (double)lines / (double)job.parts,
               sum_filter_parts, &job);
  floats_sum_columns(filter_gradient, job.sums, job.parts, size, size);
  multiply_padding_by_gradient(SCALAR_FLOAT, conv, gradient, filter_gradient);
  return true;
}
