#include "ops/nn/plain.h"

#include <float.h>

#include "base/work.h"
#include "compute/elementwise/vector_math.h"

typedef struct Visit {
  const Window *window;
  int64_t item_lines;
  MeetingFunction function;
  void *context;
} Visit;

static void visit_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Visit *visit = context;
  const WindowAxis *d = &visit->window->axes[0], *h = &visit->window->axes[1], *w = &visit->window->axes[2];
  for (int64_t index = begin * visit->item_lines; index < end * visit->item_lines && !work_should_stop();
       index++) {
    Line line = window_line(visit->window, index);
    Interval zs = axis_taps_inside(d, line.z), ys = axis_taps_inside(h, line.y);
    for (int64_t column = 0; column < w->output; column++) {
      Interval xs = axis_taps_inside(w, column);
      Meeting meeting = {index * w->output + column,
                         .count = (zs.end - zs.begin) * (ys.end - ys.begin) * (xs.end - xs.begin)};
      for (int64_t z = zs.begin; z < zs.end; z++)
        for (int64_t y = ys.begin; y < ys.end; y++)
          for (int64_t x = xs.begin, first = window_input_line(visit->window, line, z, y); x < xs.end; x++) {
            meeting.input = first + axis_input_at(w, column, x);
            meeting.tap = (z * h->taps + y) * w->taps + x;
            visit->function(visit->context, &meeting);
          }
    }
  }
}

void visit_meetings(const OpContext *ctx, const Window *window, int64_t channels, Written written,
                    MeetingFunction function, void *context) {
  int64_t lines = window_lines(window);
  if (!lines) return;
  Visit visit = {window, written == WRITES_INPUTS ? lines / window->batch : 1, function, context};
  double cycles =
      (double)visit.item_lines * (double)window->axes[WIDTH_AXIS].output * (double)(10 + channels);
  for (int i = 0; i < WINDOW_AXES; i++) cycles *= (double)MIN(window->axes[i].taps, window->axes[i].input);
  parallel_for(ctx->run->threads, lines / visit.item_lines, cycles, visit_lines, &visit);
}

#define LOWEST(T)         \
  _Generic((T)0,          \
      float: -FLT_MAX,    \
      double: -DBL_MAX,   \
      int8_t: INT8_MIN,   \
      int16_t: INT16_MIN, \
      int32_t: INT32_MIN, \
      int64_t: INT64_MIN, \
      default: 0)

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define DEFINE_REAL_LOOPS(DTYPE, T, ...)                                                                 \
  static void lower_##DTYPE(void *values, int64_t count) {                                               \
    for (int64_t i = 0; i < count; i++) ((T *)values)[i] = LOWEST(T);                                    \
  }                                                                                                      \
  static void compare_##DTYPE(void *context, const Meeting *meeting) {                                   \
    const Search s = *(const Search *)context;                                                           \
    const T *input = (const T *)s.input + meeting->input * s.channels;                                   \
    const T *filter = s.filter ? (const T *)s.filter + meeting->tap * s.channels : NULL;                 \
    T *largest = (T *)s.largest + meeting->output * s.channels;                                          \
    int64_t *positions = s.positions + meeting->output * s.channels;                                     \
    int64_t position = (s.reports_taps ? meeting->tap : meeting->input) * s.channels;                    \
    bool is_first = positions[0] < 0;                                                                    \
    for (int64_t c = 0; c < s.channels; c++) {                                                           \
      T x = filter ? (T)(input[c] + filter[c]) : input[c],                                               \
        best = is_first && s.starts_from_first ? x : largest[c];                                         \
      positions[c] ^= (positions[c] ^ (position + c)) & -(int64_t)((x > best) | is_first);               \
      largest[c] = x > best ? x : best;                                                                  \
    }                                                                                                    \
  }                                                                                                      \
  static void add_at_##DTYPE(void *total, const int64_t *positions, const void *values, int64_t count) { \
    for (int64_t i = 0; i < count; i++)                                                                  \
      if (positions[i] >= 0) ((T *)total)[positions[i]] += ((const T *)values)[i];                       \
  }
EACH_REAL(DEFINE_REAL_LOOPS, )

#define ADD_ROW_CASE(DTYPE, T, ...)                                                \
  case DT_##DTYPE:                                                                 \
    for (int64_t i = 0; i < count; i++) ((T *)total)[i] += ((const T *)values)[i]; \
    break;
// NOLINTEND(bugprone-macro-parentheses)

#define REAL_LOOPS_ENTRY(DTYPE, ...) [DT_##DTYPE] = {lower_##DTYPE, compare_##DTYPE, add_at_##DTYPE},
static const struct {
  void (*lower)(void *values, int64_t count);
  MeetingFunction compare;
  void (*add_at)(void *total, const int64_t *positions, const void *values, int64_t count);
} real_loops[DTYPE_COUNT] = {EACH_REAL(REAL_LOOPS_ENTRY, )};

Status *find_largest(OpContext *ctx, const Window *window, Search *search) {
  int64_t count = window->batch * window_outputs(window) * search->channels;
  if (!search->largest) search->largest = op_scratch(ctx, count, dtype_size(search->dtype));
  if (!search->positions) search->positions = SCRATCH(int64_t, count);
  TRY_ALLOC(search->largest && search->positions);
  if (!count) return OK;
  real_loops[search->dtype].lower(search->largest, count);
  memset(search->positions, -1, (size_t)count * sizeof(int64_t));
  visit_meetings(ctx, window, search->channels, WRITES_OUTPUTS, real_loops[search->dtype].compare, search);
  return OK;
}

void add_at(DType dtype, void *total, const int64_t *positions, const void *values, int64_t count) {
  real_loops[dtype].add_at(total, positions, values, count);
}

void add_row(DType dtype, void *total, const void *values, int64_t count) {
  if (dtype == DT_FLOAT) {
    floats_accumulate(total, values, count);
    return;
  }
  switch (dtype) {
    EACH_INTEGER(ADD_ROW_CASE, )
    EACH_COMPLEX(ADD_ROW_CASE, )
    ADD_ROW_CASE(DOUBLE, double, )
    default:
      break;
  }
}
