// The transforms of Winograd's F(4x4, 3x3), at the points 0, +-P, +-Q and infinity. These two values round
// several times better than the usual 1 and 2, and cost the same where there is a fused multiply-add.
#include "compute/conv/winograd.h"
#include "compute/gemm/finish.h"

#define P 0.625f
#define Q 1.5f
enum { SIDE = WINOGRAD_INPUT };

// What interpolation needs each point's value to be multiplied by. The output's transform does that.
#define WEIGHT(own, other) (1 / (2 * (own) * (own) * ((own) * (own) - (other) * (other))))
#define ZERO_WEIGHT (1 / (P * P * Q * Q))
#define P_WEIGHT WEIGHT(P, Q)
#define Q_WEIGHT WEIGHT(Q, P)

// Evaluates the taps' polynomial at each point.
SIMD_INLINE void filter_line(Floats *u, Floats g0, Floats g1, Floats g2) {
  Floats p_even = v_scale_add(g2, P * P, g0), q_even = v_scale_add(g2, Q * Q, g0);
  u[0] = g0;
  u[1] = v_scale_add(g1, P, p_even);
  u[2] = v_scale_add(g1, -P, p_even);
  u[3] = v_scale_add(g1, Q, q_even);
  u[4] = v_scale_add(g1, -Q, q_even);
  u[5] = g2;
}

// The compiler drops the work for the other rows.
SIMD_INLINE void transform_filter(float *points, int64_t point_step, const TapRows *shared, int y) {
  const TapRows taps = *shared;
  for (int64_t i = 0; i < taps.count; i += LANES) {
    Floats columns[3][SIDE], line[SIDE];
    UNROLL for (int x = 0; x < 3; x++) {
      const float *tap = taps.data + x * taps.tap_step + i;
      filter_line(columns[x], v_load(tap), v_load(tap + 3 * taps.tap_step), v_load(tap + 6 * taps.tap_step));
    }
    filter_line(line, columns[0][y], columns[1][y], columns[2][y]);
    UNROLL for (int x = 0; x < SIDE; x++) v_store(points + x * point_step + i, line[x]);
  }
}

#define EACH_ROW_OF_POINTS(X) X(0) X(1) X(2) X(3) X(4) X(5)
#define DEFINE_FILTER_ROW(y)                                                           \
  static void filter_row_##y(float *points, int64_t point_step, const TapRows *taps) { \
    transform_filter(points, point_step, taps, y);                                     \
  }
EACH_ROW_OF_POINTS(DEFINE_FILTER_ROW)

SIMD_INLINE void input_line(Floats *v, const Floats *d) {
  Floats p_even = v_scale_add(d[2], -Q * Q, d[4]), p_odd = v_scale_add(d[1], -Q * Q, d[3]);
  Floats q_even = v_scale_add(d[2], -P * P, d[4]), q_odd = v_scale_add(d[1], -P * P, d[3]);
  v[0] = v_scale_add(d[0], P * P * Q * Q, v_scale_add(d[2], -(P * P + Q * Q), d[4]));
  v[1] = v_scale_add(p_odd, P, p_even);
  v[2] = v_scale_add(p_odd, -P, p_even);
  v[3] = v_scale_add(q_odd, Q, q_even);
  v[4] = v_scale_add(q_odd, -Q, q_even);
  v[5] = v_scale_add(d[1], P * P * Q * Q, v_scale_add(d[3], -(P * P + Q * Q), d[5]));
}

// One vector of channels. `corner` indexes the image, and only the pixels in the spans are read. Gives the
// sum of their squares.
SIMD_INLINE Floats input_vector(float *points, int64_t point_step, const float *image, int64_t corner,
                                int64_t line_step, int64_t channels, Interval ys, Interval xs, int64_t left) {
  Floats lines[SIDE][SIDE], d[SIDE], v[SIDE], even_squares = v_zero(), odd_squares = v_zero();
#pragma GCC unroll 1
  for (int y = 0; y < SIDE; y++, corner += line_step) {
    UNROLL for (int x = 0; x < SIDE; x++) {
      bool inside = y >= ys.begin && y < ys.end && x >= xs.begin && x < xs.end;
      d[x] = inside ? v_load_up_to(image + (corner + x * channels), left) : v_zero();
    }
    if (y >= SIDE - WINOGRAD_OUTPUT) {  // What the tile after next will be the first to read.
      UNROLL for (int x = 0; x < WINOGRAD_OUTPUT; x++) fetch_address(
          (uintptr_t)image + (uintptr_t)(corner + (x + SIDE + WINOGRAD_OUTPUT) * channels) * sizeof(float));
    }
    UNROLL for (int x = 0; x < SIDE; x += 2) {
      even_squares = v_fma(d[x], d[x], even_squares);
      odd_squares = v_fma(d[x + 1], d[x + 1], odd_squares);
    }
    input_line(v, d);
    UNROLL for (int x = 0; x < SIDE; x++) lines[x][y] = v[x];
  }
#pragma GCC unroll 1
  for (int x = 0; x < SIDE; x++, points += point_step) {
    input_line(v, lines[x]);
    UNROLL for (int y = 0; y < SIDE; y++) v_store(points + y * SIDE * point_step, v[y]);
  }
  return even_squares + odd_squares;
}

// Where a tile lies in its image. Its pixels in the two spans exist.
typedef struct Patch {
  const float *image, *channel_shares;
  int64_t corner, line_step, channels;
  Interval ys, xs;
} Patch;

SIMD_INLINE float pixel_energy(const Patch *patch, int y, int x) {
  if (y < patch->ys.begin || y >= patch->ys.end || x < patch->xs.begin || x >= patch->xs.end) return 0;
  const float *pixel = patch->image + (patch->corner + y * patch->line_step + x * patch->channels);
  Floats energy = v_zero();
  for (int64_t c = 0; c < patch->channels; c += LANES) {
    Floats d = v_load_up_to(pixel + c, patch->channels - c);
    energy = v_fma(d * d, v_load_up_to(patch->channel_shares + c, patch->channels - c), energy);
  }
  return v_sum_of_lanes(energy);
}

// Whether each window of the first `height` by `width` outputs has that much energy.
static bool windows_reach(const Patch *patch, int64_t height, int64_t width, float least) {
  float energies[SIDE][SIDE];
  for (int y = 0; y < height + 2; y++)
    for (int x = 0; x < width + 2; x++) energies[y][x] = pixel_energy(patch, y, x);
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) {
      float window = 0;
      for (int tap = 0; tap < 9; tap++) window += energies[y + tap / 3][x + tap % 3];
      if (window < least) return false;
    }
  return true;
}

// Every window holds one of the four middle pixels, so those decide most tiles.
SIMD_INLINE bool middle_reaches(const Patch *patch, float least) {
  if (patch->ys.begin > 2 || patch->xs.begin > 2 || patch->ys.end < 4 || patch->xs.end < 4) return false;
  const float *first = patch->image + (patch->corner + 2 * patch->line_step + 2 * patch->channels);
  Floats energies[4] = {0};
  for (int64_t c = 0; c + LANES <= patch->channels; c += LANES) {
    UNROLL for (int i = 0; i < 4; i++) {
      Floats d = v_load(first + i / 2 * patch->line_step + i % 2 * patch->channels + c);
      energies[i] = v_fma(d * d, v_load(patch->channel_shares + c), energies[i]);
    }
  }
  bool reaches = true;
  UNROLL for (int i = 0; i < 4; i++) reaches &= v_sum_of_lanes(energies[i]) >= least;
  return reaches;
}

static bool transform_input(float *points, int64_t point_step, const float *image, const Window *window,
                            int64_t channels, const float *channel_shares, int64_t y, int64_t x) {
  const WindowAxis *down = &window->axes[HEIGHT_AXIS], *across = &window->axes[WIDTH_AXIS];
  int64_t line_step = across->input * channels, corner = y * line_step + x * channels, c = 0;
  Interval all = {0, SIDE}, ys = {-y, down->input - y}, xs = {-x, across->input - x};
  Floats energies = v_zero();
  if (y >= 0 && x >= 0 && ys.end >= SIDE && xs.end >= SIDE)
    for (; c + LANES <= channels; c += LANES)
      energies += v_load(channel_shares + c) * input_vector(points + c, point_step, image, corner + c,
                                                            line_step, channels, all, all, LANES);
  for (; c + LANES <= channels; c += LANES)
    energies += v_load(channel_shares + c) *
                input_vector(points + c, point_step, image, corner + c, line_step, channels, ys, xs, LANES);
  if (c < channels)
    energies +=
        v_load_part(channel_shares + c, channels - c) *
        input_vector(points + c, point_step, image, corner + c, line_step, channels, ys, xs, channels - c);

  float least = v_sum_of_lanes(energies) / WINOGRAD_ENERGY_RATIO;
  if (!(least < INFINITY)) return false;
  Patch patch = {.image = image,
                 .channel_shares = channel_shares,
                 .corner = corner,
                 .line_step = line_step,
                 .channels = channels,
                 .ys = ys,
                 .xs = xs};
  return middle_reaches(&patch, least) ||
         windows_reach(&patch, MIN(WINOGRAD_OUTPUT, down->output - y - down->padding),
                       MIN(WINOGRAD_OUTPUT, across->output - x - across->padding), least);
}

SIMD_INLINE void output_line(Floats *y, const Floats *m) {
  Floats p_even = m[1] + m[2], p_odd = m[1] - m[2], q_even = m[3] + m[4], q_odd = m[3] - m[4];
  y[0] = v_scale_add(m[0], ZERO_WEIGHT, v_scale_add(p_even, P_WEIGHT, q_even * Q_WEIGHT));
  y[1] = v_scale_add(p_odd, P_WEIGHT * P, q_odd * (Q_WEIGHT * Q));
  y[2] = v_scale_add(p_even, P_WEIGHT * P * P, q_even * (Q_WEIGHT * Q * Q));
  y[3] = v_scale_add(p_odd, P_WEIGHT * P * P * P, v_scale_add(q_odd, Q_WEIGHT * Q * Q * Q, m[5]));
}

static void transform_output(const float *points, int64_t point_step, const Output *shared, int64_t pixel,
                             int64_t line_step, int64_t height, int64_t width, int64_t channel,
                             int64_t count) {
  const Output output = *shared;
  for (int64_t i = 0; i < count; i += LANES) {
    Floats lines[WINOGRAD_OUTPUT][SIDE], m[SIDE], results[WINOGRAD_OUTPUT];
#pragma GCC unroll 1
    for (int x = 0; x < SIDE; x++) {
      UNROLL for (int y = 0; y < SIDE; y++) m[y] = v_load(points + (y * SIDE + x) * point_step + i);
      output_line(results, m);
      UNROLL for (int y = 0; y < WINOGRAD_OUTPUT; y++) lines[y][x] = results[y];
    }
    for (int64_t y = 0, first = pixel; y < height; y++, first += line_step) {
      float *out = output.data + first * output.stride + channel + i;
      UNROLL for (int x = 0; x < WINOGRAD_OUTPUT; x++) fetch_address(
          (uintptr_t)out + (uintptr_t)((x + 2 * WINOGRAD_OUTPUT) * output.stride) * sizeof(float));
      output_line(results, lines[y]);
      v_finish_rows(results, WINOGRAD_OUTPUT, width, &output.epilogue, first, 1, channel + i, count - i);
      UNROLL for (int x = 0; x < WINOGRAD_OUTPUT; x++) if (x < width)
          v_store_up_to(out + x * output.stride, results[x], count - i);
    }
  }
  if (has_second_pass(&output.epilogue))
    for (int64_t y = 0; y < height; y++)
      run_second_pass(&output, pixel + y * line_step, width, channel, count);
}

#define FILTER_ROW_ENTRY(y) filter_row_##y,
const WinogradLoops SIMD_TABLE(winograd_loops) = {
    .filter = {EACH_ROW_OF_POINTS(FILTER_ROW_ENTRY)},
    .input = transform_input,
    .output = transform_output,
};
