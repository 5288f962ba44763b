// Convolution and its gradients as one small matrix product for each line of outputs and each tap.
#include <string.h>

#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/conv_methods.h"

typedef struct Job {
  Scalar scalar;
  const Conv *conv;
  void *const *parts;
  ConvPart wanted;
} Job;

// `count` outputs from `output` on meet inputs a stride apart from `input` on.
typedef struct TapRun {
  int64_t input, tap, output, count;
} TapRun;

// With one channel a group there is no matrix to speak of.
static void add_double_channels(void *const *at, const int64_t *steps, ConvPart wanted, int64_t count,
                                int64_t channels) {
  ConvPart first = (wanted + 1) % CONV_PARTS, second = (wanted + 2) % CONV_PARTS;
  for (int64_t i = 0; i < count; i++) {
    double *total = (double *)at[wanted] + i * steps[wanted];
    const double *a = (double *)at[first] + i * steps[first], *b = (double *)at[second] + i * steps[second];
    for (int64_t c = 0; c < channels; c++) total[c] += a[c] * b[c];
  }
}

static void add_run(const Job *job, TapRun run) {
  const Conv *conv = job->conv;
  int64_t size = (int64_t)scalar_size(job->scalar), ins = conv->group_inputs, outs = conv->group_outputs;
  int64_t outputs = conv_outputs(conv), step = conv_inputs(conv) * conv->window.axes[WIDTH_AXIS].stride;
  char *x = (char *)job->parts[CONV_INPUT] + run.input * conv_inputs(conv) * size;
  char *f = (char *)job->parts[CONV_FILTER] + run.tap * ins * outputs * size;
  char *y = (char *)job->parts[CONV_OUTPUT] + run.output * outputs * size;
  if (ins == 1 && outs == 1 && job->scalar == SCALAR_DOUBLE) {
    add_double_channels((void *[]){x, f, y}, (int64_t[]){step, 0, outputs}, job->wanted, run.count, outputs);
    return;
  }
  for (int64_t group = 0; group < conv->groups;
       group++, x += ins * size, f += outs * size, y += outs * size) {
    if (job->wanted == CONV_OUTPUT)
      matmul_add_stoppably(
          job->scalar,
          &(Matmul){
              .rows = run.count, .depth = ins, .columns = outs, .a = {x, step, 1}, .b = {f, outputs, 1}},
          y, outputs, 1, false);
    else if (job->wanted == CONV_INPUT)
      matmul_add_stoppably(
          job->scalar,
          &(Matmul){
              .rows = run.count, .depth = outs, .columns = ins, .a = {y, outputs, 1}, .b = {f, 1, outputs}},
          x, step, 1, false);
    else
      matmul_add_stoppably(
          job->scalar,
          &(Matmul){
              .rows = ins, .depth = run.count, .columns = outs, .a = {x, 1, step}, .b = {y, outputs, 1}},
          f, outputs, 1, false);
  }
}

static void add_lines(const Job *job, Interval lines, Interval taps) {
  const Window *window = &job->conv->window;
  const WindowAxis *d = &window->axes[0], *h = &window->axes[1], *w = &window->axes[2];
  for (int64_t index = lines.begin; index < lines.end; index++) {
    Line line = window_line(window, index);
    Interval zs = axis_taps_inside(d, line.z), ys = axis_taps_inside(h, line.y);
    for (int64_t z = zs.begin; z < zs.end; z++)
      for (int64_t y = ys.begin; y < ys.end; y++)
        for (int64_t x = 0, tap = (z * h->taps + y) * w->taps; x < w->taps; x++, tap++) {
          Interval inside = axis_outputs_inside(w, x);
          if (tap < taps.begin || tap >= taps.end || inside.begin == inside.end) continue;
          if (work_should_stop()) return;
          add_run(job, (TapRun){window_input_line(window, line, z, y) + axis_input_at(w, inside.begin, x),
                                tap, index * w->output + inside.begin, inside.end - inside.begin});
        }
  }
}

// The items are whatever no two threads then both write: images, taps or lines.
static void add_items(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  const Window *window = &job->conv->window;
  Interval lines = {begin, end}, taps = {0, window_taps(window)};
  int64_t image_lines = window_lines(window) / window->batch;
  if (job->wanted == CONV_INPUT) lines = (Interval){begin * image_lines, end * image_lines};
  if (job->wanted == CONV_FILTER) {
    taps = lines;
    lines = (Interval){0, window_lines(window)};
  }
  add_lines(job, lines, taps);
}

void conv_plain(Scalar scalar, const Conv *conv, void *const parts[CONV_PARTS], ConvPart wanted,
                int threads) {
  const Window *window = &conv->window;
  int64_t pixels = window->batch * window_outputs(window);
  int64_t sizes[] = {window->batch * window_inputs(window) * conv_inputs(conv),
                     window_taps(window) * conv->group_inputs * conv_outputs(conv),
                     pixels * conv_outputs(conv)};
  int64_t items[] = {window->batch, window_taps(window), window_lines(window)};
  memset(parts[wanted], 0, (size_t)sizes[wanted] * scalar_size(scalar));
  double cycles = (double)pixels * (double)sizes[CONV_FILTER] / 4;
  parallel_for(threads, items[wanted], cycles / (double)items[wanted], add_items,
               &(Job){scalar, conv, parts, wanted});
  if (work_should_stop()) return;
  if (wanted == CONV_FILTER)
    multiply_padding_by_gradient(scalar, conv, parts[CONV_OUTPUT], parts[CONV_FILTER]);
  if (wanted == CONV_OUTPUT && padding_may_give_nan(scalar, conv, parts[CONV_FILTER]))
    multiply_padding_by_filter(scalar, conv, parts[CONV_FILTER], parts[CONV_OUTPUT], conv_outputs(conv));
}
