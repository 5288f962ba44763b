// Lines are transformed a few at a time, interleaved. A length with a large prime factor becomes a
// convolution at a length without one (Bluestein's algorithm), and an inverse is the transform between two
// conjugations.
#include "compute/signal/fft.h"

#include <math.h>
#include <string.h>

#include "base/pool.h"

enum { GROUP_LINES = 8, GROUP_POINTS = 1 << 17, ROOT_BLOCK = 32, SKEW = 40 };

typedef struct FftPlan {
  const Fft *fft;
  int64_t size;  // The length at which passes are made.
  int64_t lines, group;
  Split roots;
  Split chirp, response;  // Only for Bluestein's algorithm.
  Split turns;            // Only for a real input that is taken as half as many complex points.
  double *work;           // Four parts for each worker.
  int64_t part;
} FftPlan;

static int64_t first_radix(int64_t length) {
  if (length % 4 == 0) return 4;
  for (int64_t radix = 2; radix <= LARGEST_RADIX; radix++)
    if (length % radix == 0) return radix;
  return 0;
}

static bool has_small_factors(int64_t length) {
  while (length > 1) {
    int64_t radix = first_radix(length);
    if (!radix) return false;
    length /= radix;
  }
  return true;
}

// At least `length`, and a small odd number times a power of two.
static int64_t convenient_size(int64_t length) {
  int64_t best = INT64_MAX;
  for (int64_t odd = 1; odd <= 5; odd += 2) {
    int64_t size = odd;
    while (size < length) size *= 2;
    best = MIN(best, size);
  }
  return best;
}

static void set_root(Split split, int64_t at, int64_t turn, int64_t size) {
  static const double axes[] = {1, 0, -1, 0, 1};
  double angle = -2 * M_PI * (double)turn / (double)size;
  bool on_an_axis = 4 * turn % size == 0;
  split.real[at] = on_an_axis ? axes[4 * turn / size] : cos(angle);
  split.imaginary[at] = on_an_axis ? axes[4 * turn / size + 1] : sin(angle);
}

// Most are the product of two others, which is as good as a sine and much quicker.
static void fill_roots(Split roots, int64_t count, int64_t size) {
  int64_t block = size > 4096 ? 16 * ROOT_BLOCK : ROOT_BLOCK;
  for (int64_t first = 0; first < count; first += block) {
    set_root(roots, first, first, size);
    double real = roots.real[first], imaginary = roots.imaginary[first];
    for (int64_t i = 1; i < MIN(block, count - first); i++) {
      if (!first) set_root(roots, i, i, size);
      double a = roots.real[i], b = roots.imaginary[i];
      roots.real[first + i] = real * a - imaginary * b;
      roots.imaginary[first + i] = real * b + imaginary * a;
    }
  }
}

// The result ends in `data`, which may have changed places with `spare`.
static void transform(const FftPlan *plan, int64_t lines, Split *data, Split *spare) {
  for (int64_t done = 1; done < plan->size;) {
    int64_t radix = first_radix(plan->size / done);
    ISA_PICK(fft_loops)->pass(&(FftPass){.radix = radix,
                                         .count = plan->size / done / radix,
                                         .run = done * lines,
                                         .roots = plan->roots,
                                         .root_step = done},
                              *data, *spare);
    SWAP(*data, *spare);
    done *= radix;
  }
}

// Multiplies each point by its factor. A sign of -1 conjugates the point before, or the product after.
static void modulate(Split data, Split factors, int64_t points, int64_t lines, double before, double after) {
  for (int64_t point = 0, i = 0; point < points; point++)
    for (int64_t line = 0; line < lines; line++, i++) {
      double real = data.real[i], imaginary = data.imaginary[i] * before;
      data.real[i] = real * factors.real[point] - imaginary * factors.imaginary[point];
      data.imaginary[i] = (real * factors.imaginary[point] + imaginary * factors.real[point]) * after;
    }
}

static void clear(Split data, int64_t begin, int64_t end) {
  memset(data.real + begin, 0, (size_t)(end - begin) * sizeof(double));
  memset(data.imaginary + begin, 0, (size_t)(end - begin) * sizeof(double));
}

static void transform_by_convolution(const FftPlan *plan, int64_t lines, Split *data, Split *spare) {
  modulate(*data, plan->chirp, plan->fft->length, lines, 1, 1);
  transform(plan, lines, data, spare);
  modulate(*data, plan->response, plan->size, lines, 1, -1);
  transform(plan, lines, data, spare);
  modulate(*data, plan->chirp, plan->fft->length, lines, -1, 1);
}

static void prepare_convolution(const FftPlan *plan) {
  int64_t length = plan->fft->length, size = plan->size;
  Split data = {plan->work, plan->work + plan->part},
        spare = {data.real + 2 * plan->part, data.real + 3 * plan->part};
  clear(data, 0, size);
  for (int64_t i = 0; i < length; i++) {
    set_root(plan->chirp, i, (int64_t)((__int128)i * i % (2 * length)), 2 * length);
    data.real[i] = data.real[i ? size - i : 0] = plan->chirp.real[i] / (double)size;
    data.imaginary[i] = data.imaginary[i ? size - i : 0] = -plan->chirp.imaginary[i] / (double)size;
  }
  transform(plan, 1, &data, &spare);
  memcpy(plan->response.real, data.real, (size_t)size * sizeof(double));
  memcpy(plan->response.imaginary, data.imaginary, (size_t)size * sizeof(double));
}

typedef enum Direction { READ, WRITE } Direction;

static ALWAYS_INLINE void move_number(Direction direction, bool is_double, void *array, int64_t at,
                                      double *number, double factor) {
  if (direction == READ)
    *number = factor * (is_double ? ((double *)array)[at] : ((float *)array)[at]);
  else if (is_double)
    ((double *)array)[at] = factor * *number;
  else
    ((float *)array)[at] = (float)(factor * *number);
}

typedef float TwoFloats __attribute__((vector_size(8), aligned(4)));
typedef double TwoDoubles __attribute__((vector_size(16), aligned(8)));

// The same for a complex64 of each of two lines.
static ALWAYS_INLINE void move_pair(Direction direction, float *first, float *second, double *real,
                                    double *imaginary, TwoDoubles factors) {
  if (direction == READ) {
    TwoDoubles a = factors * __builtin_convertvector(*(TwoFloats *)first, TwoDoubles),
               b = factors * __builtin_convertvector(*(TwoFloats *)second, TwoDoubles);
    *(TwoDoubles *)real = (TwoDoubles){a[0], b[0]};
    *(TwoDoubles *)imaginary = (TwoDoubles){a[1], b[1]};
  } else {
    TwoDoubles a = *(TwoDoubles *)real, b = *(TwoDoubles *)imaginary;
    *(TwoFloats *)first = __builtin_convertvector(factors * (TwoDoubles){a[0], b[0]}, TwoFloats);
    *(TwoFloats *)second = __builtin_convertvector(factors * (TwoDoubles){a[1], b[1]}, TwoFloats);
  }
}

static ALWAYS_INLINE void move_typed(Direction direction, bool is_double, const Fft *fft, int64_t first,
                                     int64_t lines, Split data) {
  const FftArray array = direction == READ ? fft->input : fft->output;
  int64_t width = array.is_real ? 1 : 2, step = fft->inner * width, starts[GROUP_LINES];
  for (int64_t i = 0; i < lines; i++)
    starts[i] = (first + i) / fft->inner * array.stored * step + (first + i) % fft->inner * width;
  double factor = fft->inverse && direction == WRITE ? 1 / (double)fft->length : 1,
         sign = fft->inverse ? -1 : 1;
  if (!is_double && !array.is_real && lines == GROUP_LINES) {
    float *numbers = array.data;
    for (int64_t point = 0, i = 0; point < array.length; point++, numbers += step) {
#pragma GCC unroll 4
      for (int line = 0; line < GROUP_LINES; line += 2, i += 2)
        move_pair(direction, numbers + starts[line], numbers + starts[line + 1], &data.real[i],
                  &data.imaginary[i], (TwoDoubles){factor, factor * sign});
    }
    return;
  }
  for (int64_t point = 0, i = 0; point < array.length; point++)
    for (int64_t line = 0; line < lines; line++, i++) {
      int64_t at = starts[line] + point * step;
      move_number(direction, is_double, array.data, at, &data.real[i], factor);
      if (!array.is_real)
        move_number(direction, is_double, array.data, at + 1, &data.imaginary[i], factor * sign);
      else if (direction == READ)
        data.imaginary[i] = 0;
    }
}

static ALWAYS_INLINE void move_lines(Direction direction, const Fft *fft, int64_t first, int64_t lines,
                                     Split data) {
  if (direction == READ ? fft->input.is_double : fft->output.is_double)
    move_typed(direction, true, fft, first, lines, data);
  else
    move_typed(direction, false, fft, first, lines, data);
}

static void mirror(Split data, int64_t length, int64_t lines) {
  for (int64_t point = length / 2 + 1; point < length; point++)
    for (int64_t line = 0; line < lines; line++) {
      data.real[point * lines + line] = data.real[(length - point) * lines + line];
      data.imaginary[point * lines + line] = -data.imaginary[(length - point) * lines + line];
    }
}

static void transform_groups(void *context, int64_t begin, int64_t end, int worker) {
  const FftPlan *plan = context;
  const Fft *fft = plan->fft;
  double *work = plan->work + 4 * plan->part * worker;
  Split data = {work, work + plan->part}, spare = {work + 2 * plan->part, work + 3 * plan->part};
  for (int64_t group = begin; group < end; group++) {
    int64_t first = group * plan->group, lines = MIN(plan->group, plan->lines - first);
    move_lines(READ, fft, first, lines, data);
    clear(data, fft->input.length * lines, plan->size * lines);
    if (fft->output.is_real) mirror(data, fft->length, lines);
    if (plan->chirp.real)
      transform_by_convolution(plan, lines, &data, &spare);
    else
      transform(plan, lines, &data, &spare);
    if (plan->turns.real) {
      ISA_PICK(fft_loops)->unfold(plan->turns, fft->length, lines, data, spare);
      SWAP(data, spare);
    }
    move_lines(WRITE, fft, first, lines, data);
  }
}

static bool allocate_split(const Host *host, int64_t count, Split *split) {
  split->real = HOST_SCRATCH(host, double, 2 * count);
  if (split->real) split->imaginary = split->real + count;
  return split->real;
}

static bool folds(const Fft *fft) {
  return fft->input.is_real && !fft->inverse && fft->inner == 1 &&
         fft->output.length <= fft->length / 2 + 1 &&
         (fft->length | fft->input.length | fft->input.stored) % 2 == 0;
}

bool fft_run(const Host *host, const Fft *fft) {
  Fft folded = *fft;
  Split turns = {0};
  if (folds(fft)) {
    folded.length /= 2;
    folded.input = (FftArray){.data = fft->input.data,
                              .is_double = fft->input.is_double,
                              .is_real = false,
                              .length = fft->input.length / 2,
                              .stored = fft->input.stored / 2};
    if (!allocate_split(host, folded.length + 1, &turns)) return false;
    fill_roots(turns, folded.length + 1, fft->length);
    turns.imaginary[folded.length] = 0;
    fft = &folded;
  }
  bool direct = has_small_factors(fft->length);
  FftPlan plan = {.fft = fft,
                  .size = direct ? fft->length : convenient_size(2 * fft->length - 1),
                  .lines = fft->outer * fft->inner,
                  .turns = turns};
  plan.group = MIN(plan.lines, MAX(1, MIN(GROUP_LINES, GROUP_POINTS / plan.size)));
  plan.part =
      round_up((plan.size + 1) * plan.group, 8) + SKEW;  // So that the parts fall in different cache sets.
  int64_t groups = ceil_div(plan.lines, plan.group);
  double cycles = (double)plan.part * 12;
  int threads = (int)MIN(groups, threads_worth_using(host->threads, cycles * (double)groups));
  plan.work = HOST_SCRATCH(host, double, 4 * plan.part * threads);
  if (!plan.work || !allocate_split(host, plan.size, &plan.roots)) return false;
  fill_roots(plan.roots, plan.size, plan.size);
  if (!direct) {
    if (!allocate_split(host, fft->length, &plan.chirp) || !allocate_split(host, plan.size, &plan.response))
      return false;
    prepare_convolution(&plan);
  }
  parallel_for(threads, groups, cycles, transform_groups, &plan);
  return true;
}
