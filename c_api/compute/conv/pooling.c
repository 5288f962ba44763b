#include "compute/conv/pooling.h"

#include <string.h>

#include "base/pool.h"
#include "base/work.h"

typedef struct Job {
  const Pooling *pooling;
  const float *input, *gradient;
  float *result;
} Job;

static double line_cycles(const Pooling *pooling) {
  double taps = 1;
  for (int i = 0; i < WINDOW_AXES; i++)
    taps *= (double)MIN(pooling->window.axes[i].taps, pooling->window.axes[i].input);
  return (double)pooling->window.axes[WIDTH_AXIS].output * (20 + taps * (double)(pooling->channels + 7) / 8);
}

static void forward_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  for (int64_t line = begin; line < end && !work_should_stop(); line++)
    ISA_PICK(pooling_loops)->forward(job->pooling, line, job->input, job->result);
}

void pool_forward(const Pooling *pooling, const float *input, float *output, int threads) {
  parallel_for(threads, window_lines(&pooling->window), line_cycles(pooling), forward_lines,
               &(Job){pooling, input, NULL, output});
}

// Windows overlap, so a thread takes whole images.
static void backward_images(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const Window *window = &job->pooling->window;
  int64_t lines = window_lines(window) / window->batch, size = window_inputs(window) * job->pooling->channels;
  for (int64_t image = begin; image < end; image++) {
    memset(job->result + image * size, 0, (size_t)size * sizeof(float));
    for (int64_t line = image * lines; line < (image + 1) * lines && !work_should_stop(); line++)
      ISA_PICK(pooling_loops)->backward(job->pooling, line, job->input, job->gradient, job->result);
  }
}

void pool_backward(const Pooling *pooling, const float *input, const float *gradient, float *input_gradient,
                   int threads) {
  const Window *window = &pooling->window;
  double lines = (double)(window->axes[DEPTH_AXIS].output * window->axes[HEIGHT_AXIS].output);
  parallel_for(threads, window->batch, 3 * lines * line_cycles(pooling), backward_images,
               &(Job){pooling, input, gradient, input_gradient});
}
