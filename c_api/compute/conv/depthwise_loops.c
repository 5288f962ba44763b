// Depthwise convolution, with a vector across channels.
#include "base/work.h"
#include "compute/conv/conv_methods.h"
#include "compute/gemm/finish.h"

enum { MOST_PIXELS = 8, MOST_TAPS = 7, L1_FLOATS = 8 << 10, PIXELS_PER_POLL = 128 };

// A run of outputs whose windows overlap, so that each input is loaded once for all of them.
typedef struct Block {
  int64_t first_input;   // In floats from the start of the line. It may lie in the padding.
  int64_t first_output;  // A pixel of the line.
  int64_t count;         // How many of the outputs exist.
  Interval channels;
  unsigned inside;  // Bit i: the i-th input exists.
} Block;

// A block goes across the channels first, an order that the CPU does not foresee. Only the last lines of its
// window are new to the cache.
SIMD_INLINE void fetch_next_block(const DepthwiseLine *line, const Block *block, int64_t c, int stride,
                                  int pixels) {
  if (c % 16 >= LANES) return;
  int64_t step = line->channels * (int64_t)sizeof(float),
          out_step = line->output->stride * (int64_t)sizeof(float);
  uintptr_t out = (uintptr_t)(line->output->data + c) +
                  (uintptr_t)((line->first_pixel + block->first_output + pixels) * out_step);
  UNROLL for (int p = 0; p < pixels; p++, out += (uintptr_t)out_step) fetch_address(out);
  UNROLL for (int y = 1; y <= stride; y++) {
    int64_t first = block->first_input + c + (line->tap_lines - y) * line->input_step;
    uintptr_t in =
        (uintptr_t)line->input + (uintptr_t)(first * (int64_t)sizeof(float) + (pixels * stride + 1) * step);
    UNROLL for (int i = 0; i < pixels * stride; i++, in += (uintptr_t)step) fetch_address(in);
  }
}

SIMD_INLINE void convolve_block(const DepthwiseLine *line, const Block *block, int taps, int stride,
                                int pixels) {
  const Output output = *line->output;
  const int64_t channels = line->channels, spacing = line->axis.dilation, step = spacing * channels;
  const int64_t count = block->count, first_output = line->first_pixel + block->first_output;
  const unsigned inside = block->inside;
  for (int64_t next = block->channels.begin, end = block->channels.end; next < end; next += LANES) {
    int64_t c = MIN(next, channels - LANES);  // The last vector steps back, and makes some channels again.
    Floats sums[MOST_PIXELS], weights[MOST_TAPS];
    UNROLL for (int p = 0; p < pixels; p++) sums[p] = v_zero();
    if (line->fetches_ahead) fetch_next_block(line, block, c, stride, pixels);
    const float *filter = line->filter + c;
    int64_t start = block->first_input + c;
    for (int64_t y = line->tap_lines; y > 0; y--, filter += line->filter_step, start += line->input_step) {
      UNROLL for (int t = 0; t < taps; t++) weights[t] = v_load(filter + t * channels);
      int64_t at = start;
      UNROLL for (int i = 0; i < (pixels - 1) * stride + taps; i++, at += step) {
        __asm__("" : "+r"(at));  // One running index; the compiler would keep one for each input, and spill.
        if (UNLIKELY(!(inside >> i & 1))) continue;
        Floats x = v_load(line->input + at);
        V_KEEP_IN_REGISTER(x);
        UNROLL for (int t = 0; t < taps;
                    t++) if (i >= t && (i - t) % stride == 0 && (i - t) / stride < pixels)
            sums[(i - t) / stride] = v_fma(x, weights[t], sums[(i - t) / stride]);
      }
    }
    v_finish_rows(sums, pixels, count, &output.epilogue, first_output, spacing, c, LANES);
    float *out = output.data + first_output * output.stride + c;
    UNROLL for (int p = 0; p < pixels; p++) if (p < count)
        v_store(out + p * spacing * output.stride, sums[p]);
  }
}

typedef void (*BlockFunction)(const DepthwiseLine *line, const Block *block);

#define EACH_BLOCK(X, pixels) X(3, 1, pixels) X(3, 2, pixels) X(5, 1, pixels) X(5, 2, pixels) X(7, 1, pixels)
#define DEFINE_BLOCK(taps, stride, pixels)                                                        \
  static void block_##taps##_##stride##_##pixels(const DepthwiseLine *line, const Block *block) { \
    convolve_block(line, block, taps, stride, pixels);                                            \
  }
EACH_BLOCK(DEFINE_BLOCK, 7)
EACH_BLOCK(DEFINE_BLOCK, 8)

#define BLOCK_ENTRY(taps, stride, pixels) \
  [taps][(stride) - 1][MOST_PIXELS - (pixels)] = block_##taps##_##stride##_##pixels,
static const BlockFunction blocks[MOST_TAPS + 1][2][2] = {EACH_BLOCK(BLOCK_ENTRY, 7)
                                                              EACH_BLOCK(BLOCK_ENTRY, 8)};

// At stride one, outputs a dilation apart share their inputs as neighbours do without dilation.
// Each block goes down all the lines, with few enough channels that its inputs stay in the L1 cache.
static bool convolve_in_blocks(const DepthwiseLine *line, int count) {
  const WindowAxis *axis = &line->axis;
  if (line->channels < LANES || axis->taps > MOST_TAPS || axis->stride > (axis->dilation == 1 ? 2 : 1) ||
      !blocks[axis->taps][axis->stride - 1][0])
    return false;
  int64_t window = (axis->taps + axis->stride) * (MOST_PIXELS * axis->stride + axis->taps) + MOST_PIXELS;
  int64_t span = round_up(ceil_div(line->channels, ceil_div(line->channels * window, L1_FLOATS)), 16);
  for (int64_t phase = 0; phase < MIN(axis->dilation, axis->output); phase++) {
    int64_t outputs = ceil_div(axis->output - phase, axis->dilation);
    int64_t pixels =
        ceil_div(outputs, MOST_PIXELS - 1) == ceil_div(outputs, MOST_PIXELS) ? MOST_PIXELS - 1 : MOST_PIXELS;
    for (int64_t done = 0; done < outputs; done += pixels) {
      int64_t output = phase + done * axis->dilation, input = axis_input_at(axis, output, 0);
      Interval inside =
          interval_inside(input, axis->dilation, (pixels - 1) * axis->stride + axis->taps, axis->input);
      Block block = {input * line->channels, output, outputs - done,
                     .inside = (1U << inside.end) - (1U << inside.begin)};
      for (int64_t first = 0; first < line->channels; first += span) {
        block.channels = (Interval){first, MIN(first + span, line->channels)};
        for (int i = 0; i < count; i++)
          blocks[axis->taps][axis->stride - 1][MOST_PIXELS - pixels](line + i, &block);
      }
    }
  }
  return true;
}

// One pixel from `count` taps on each line, given by the floats to the first and from one to the next.
typedef struct Taps {
  int64_t count, input, input_step, filter, filter_step;
} Taps;

SIMD_INLINE void convolve_vectors(const DepthwiseLine *line, const Taps *taps, int64_t pixel, int64_t c,
                                  int vectors, int64_t left) {
  Floats sums[4] = {0};
  for (int64_t y = 0; y < line->tap_lines; y++)
    for (int64_t t = 0; t < taps->count; t++) {
      const float *x = line->input + (y * line->input_step + taps->input + t * taps->input_step + c);
      const float *w = line->filter + (y * line->filter_step + taps->filter + t * taps->filter_step + c);
      UNROLL for (int v = 0; v < vectors; v++) sums[v] =
          v_fma(v_load_up_to(x + v * LANES, left), v_load_up_to(w + v * LANES, left), sums[v]);
    }
  const Output *output = line->output;
  UNROLL for (int v = 0; v < vectors; v++, c += LANES) v_store_up_to(
      output->data + pixel * output->stride + c, v_finish(sums[v], &output->epilogue, pixel, c, left), left);
}

static void convolve_pixel(const DepthwiseLine *line, const Taps *taps, int64_t pixel) {
  int64_t c = 0;
  for (; c + 4 * LANES <= line->channels; c += 4 * LANES) convolve_vectors(line, taps, pixel, c, 4, LANES);
  for (; c < line->channels; c += LANES) convolve_vectors(line, taps, pixel, c, 1, line->channels - c);
}

static void forward(const DepthwiseLine *line, int count) {
  const WindowAxis *axis = &line->axis;
  int64_t channels = line->channels;
  if (!convolve_in_blocks(line, count))
    for (int i = 0; i < count; i++)
      for (int64_t x = 0; x < axis->output; x++) {
        if ((x + 1) % PIXELS_PER_POLL == 0 && work_should_stop()) return;
        Interval inside = axis_taps_inside(axis, x);
        Taps taps = {inside.end - inside.begin, axis_input_at(axis, x, inside.begin) * channels,
                     axis->dilation * channels, inside.begin * channels, channels};
        convolve_pixel(line + i, &taps, line[i].first_pixel + x);
      }
  if (has_second_pass(&line->output->epilogue))
    run_second_pass(line->output, line->first_pixel, count * axis->output, 0, channels);
}

static void backward(const DepthwiseLine *line) {
  const WindowAxis *axis = &line->axis;
  int64_t channels = line->channels;
  for (int64_t x = 0; x < axis->input; x++) {
    if ((x + 1) % PIXELS_PER_POLL == 0 && work_should_stop()) return;
    Readers r = axis_readers(axis, x);
    Taps taps = {r.count, r.output * channels, r.output_step * channels, r.tap * channels,
                 r.tap_step * channels};
    convolve_pixel(line, &taps, line->first_pixel + x);
  }
  if (has_second_pass(&line->output->epilogue))
    run_second_pass(line->output, line->first_pixel, axis->input, 0, channels);
}

SIMD_INLINE void add_vectors(float *total, const float *a, int64_t a_step, const float *b, int64_t count,
                             int64_t b_step, int vectors, int64_t left) {
  Floats sums[4] = {0};
  for (int64_t i = 0; i < count; i++) {
    UNROLL for (int v = 0; v < vectors; v++) sums[v] =
        v_fma(v_load_up_to(a + i * a_step + v * LANES, left), v_load_up_to(b + i * b_step + v * LANES, left),
              sums[v]);
  }
  UNROLL for (int v = 0; v < vectors; v++)
      v_store_up_to(total + v * LANES, v_load_up_to(total + v * LANES, left) + sums[v], left);
}

static void add_products(float *total, const float *a, int64_t a_step, const float *b, int64_t count,
                         int64_t channels) {
  int64_t c = 0;
  for (; c + 4 * LANES <= channels; c += 4 * LANES)
    add_vectors(total + c, a + c, a_step, b + c, count, channels, 4, LANES);
  for (; c < channels; c += LANES)
    add_vectors(total + c, a + c, a_step, b + c, count, channels, 1, channels - c);
}

const DepthwiseLoops SIMD_TABLE(depthwise_loops) = {forward, backward, add_products};
