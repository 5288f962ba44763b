// Cuts a product into tasks for threads, blocks for the L2 cache and strips for the L1 cache.
#include "compute/gemm/product.h"

#include "base/pool.h"
#include "base/work.h"

enum { LONG_CYCLES = 1 << 22, MOST_SWEPT_ROWS = 4 };
enum { TASKS_PER_THREAD = 4, FEWEST_BLOCK_ROWS = 4 * STRIP_ROWS, STRIDED_DEPTH = 256, STREAMED_ROWS = 16 };

typedef struct Schedule {
  const Product *product;
  const ProductLoops *loops;
  int64_t rows, panels;
  int64_t chunk_segments, chunk_length;  // The depth that is taken at a time.
  int64_t block_panels;
  int64_t row_tasks, column_tasks;
  bool by_columns;          // Neighbouring tasks, and so each thread's, share columns rather than rows.
  bool is_long;             // Worth asking, for each strip, whether to stop.
  bool sweeps;              // Each thread takes its columns in one go, in the direction of the sweep.
  bool prefetches;          // The weights.
  int64_t row_bytes_ahead;  // Otherwise, what each step of a tile fetches of the next strip.
} Schedule;

typedef struct Cursor {
  int64_t index[ROW_AXES], offset, output_row;
} Cursor;

static Cursor cursor_at(const RowAxis *axes, int64_t row) {
  Cursor cursor = {0};
  for (int axis = ROW_AXES - 1; row; axis--) {
    cursor.index[axis] = row % axes[axis].count;
    row /= axes[axis].count;
    cursor.offset += cursor.index[axis] * axes[axis].step;
    cursor.output_row += cursor.index[axis] * axes[axis].output_step;
  }
  return cursor;
}

static void take_rows(Strip *strip, const float *left, const RowAxis *axes, Cursor *cursor) {
  const RowAxis last = axes[ROW_AXES - 1];
  for (int filled = 0; filled < strip->count;) {
    int64_t count = MIN(strip->count - filled, last.count - cursor->index[ROW_AXES - 1]);
    int64_t offset = cursor->offset, output_row = cursor->output_row;
    for (int64_t i = 0; i < count; i++, filled++, offset += last.step, output_row += last.output_step) {
      strip->rows[filled] = left + offset;
      strip->output_rows[filled] = output_row;
    }
    cursor->offset = offset;
    cursor->output_row = output_row;
    cursor->index[ROW_AXES - 1] += count;
    for (int axis = ROW_AXES - 1; axis > 0 && cursor->index[axis] == axes[axis].count; axis--) {
      cursor->index[axis] = 0;
      cursor->index[axis - 1]++;
      cursor->offset += axes[axis - 1].step - axes[axis].count * axes[axis].step;
      cursor->output_row += axes[axis - 1].output_step - axes[axis].count * axes[axis].output_step;
    }
  }
}

typedef struct Task {
  Cursor first_row;
  int64_t rows, first_panel, end_panel;
} Task;

// Multiplies the task's rows by the part of the weights that the strip's segments meet. False if stopped.
static bool run_chunk(const Schedule *schedule, const Task *task, Strip *strip) {
  const Product *product = schedule->product;
  const ProductLoops *loops = schedule->loops;
  const Weights *weights = &product->weights;
  for (int64_t panel = task->first_panel; panel < task->end_panel; panel += schedule->block_panels) {
    int64_t end_panel = MIN(panel + schedule->block_panels, task->end_panel);
    int64_t begin = panel_start(loops, weights->columns, panel);
    int64_t end = panel_start(loops, weights->columns, end_panel);
    strip->ahead = (uintptr_t)weights->data;
    strip->ahead_step = 0;
    if (schedule->prefetches) {
      int64_t k = strip->segments.items[0].k, next = end < weights->columns ? end : 0;
      if (end_panel == task->end_panel) {
        k = strip->finishes ? 0 : k + strip->segments.count * strip->segments.length;
        if (k) next = task->first_panel * loops->panel_width;
      }
      strip->ahead += (uintptr_t)(next * weights->depth + k * loops->panel_width) * sizeof(float);
      int64_t tiles = ceil_div(task->rows, loops->tile_rows);
      strip->ahead_step = MIN(64, ceil_div(loops->panel_width * (int64_t)sizeof(float), tiles));
    }
    bool fetches_rows = !schedule->prefetches && schedule->row_bytes_ahead;
    Cursor cursor = task->first_row;
    for (int64_t left = task->rows; left > 0; left -= strip->count) {
      if (schedule->is_long && work_should_stop()) return false;
      strip->count = left <= STRIP_CAPACITY ? (int)left : STRIP_ROWS;
      take_rows(strip, product->left, product->rows, &cursor);
      // The first rows bring in the weights, each panel during the one before.
      bool opens =
          fetches_rows && left == task->rows && end_panel > panel + 1 && weights->layout == PACKED_PANELS;
      if (fetches_rows) strip->ahead_step = opens ? 64 : schedule->row_bytes_ahead;
      if (opens)
        strip->ahead = (uintptr_t)(weights->data + (begin + loops->panel_width) * weights->depth);
      else if (fetches_rows)
        strip->ahead = (uintptr_t)product->left +
                       (uintptr_t)(cursor.offset + strip->segments.items[strip->segments.count - 1].offset) *
                           sizeof(float);
      loops->multiply(strip, weights, begin, end, &product->output);
    }
  }
  return true;
}

static void run_task(const Schedule *schedule, const Task *task) {
  const Segments *all = &schedule->product->segments;
  Strip strip;
  strip.adds = schedule->product->adds;
  strip.goes_backwards = schedule->sweeps && schedule->product->sweep == SWEEP_BACKWARDS;
  strip.fetches_outputs = schedule->rows * schedule->product->weights.columns > schedule->loops->block_floats;
  int64_t first = 0;
  do {
    int64_t count = MIN(schedule->chunk_segments, all->count - first), done = 0;
    do {
      int64_t length = MIN(schedule->chunk_length, all->length - done);
      Segment part;
      if (done) part = (Segment){all->items[first].offset + done * all->step, all->items[first].k + done};
      strip.segments = (Segments){done ? &part : all->items + first, count, length, all->step};
      done += length;
      strip.finishes = first + count == all->count && done == all->length;
      if (!run_chunk(schedule, task, &strip)) return;
      strip.adds = true;
    } while (done < all->length);
    first += count;
  } while (first < all->count);
}

// Where the index-th of `parts` nearly equal parts of the rows begins: between tiles, if there are plenty.
static int64_t row_boundary(const Schedule *schedule, int64_t index) {
  int64_t parts = schedule->row_tasks, rows = schedule->rows, tile = schedule->loops->tile_rows;
  if (index == parts) return rows;
  int64_t row = rows / parts * index + rows % parts * index / parts;
  return rows >= parts * STRIP_ROWS ? (row + tile / 2) / tile * tile : row;
}

static void run_tasks(void *context, int64_t begin, int64_t end, int worker) {
  const Schedule *s = context;
  for (int64_t i = begin; i < end; i++) {
    int64_t row_task = s->by_columns ? i % s->row_tasks : i / s->column_tasks;
    int64_t column_task = s->by_columns ? i / s->row_tasks : i % s->column_tasks;
    int64_t row = row_boundary(s, row_task);
    run_task(s, &(Task){cursor_at(s->product->rows, row), row_boundary(s, row_task + 1) - row,
                        s->panels * column_task / s->column_tasks,
                        s->panels * (column_task + 1) / s->column_tasks});
  }
}

static void choose_blocks(Schedule *schedule) {
  const Product *product = schedule->product;
  const Segments *segments = &product->segments;
  int64_t budget = schedule->loops->block_floats, width = schedule->loops->panel_width;
  int64_t deepest = budget / width;
  if (product->weights.layout == PLAIN_ROWS)
    deepest = MIN(deepest, MAX(STREAMED_ROWS, budget / product->weights.stride));
  if (segments->step != 1) deepest = MIN(deepest, STRIDED_DEPTH);
  if (segments->length > deepest) {
    schedule->chunk_segments = 1;
    schedule->chunk_length = round_up(ceil_div(segments->length, ceil_div(segments->length, deepest)), 2);
  } else if (segments->count * segments->length > deepest) {
    schedule->chunk_segments =
        ceil_div(segments->count, ceil_div(segments->count, deepest / segments->length));
  }
  int64_t depth = MAX(1, schedule->chunk_segments * schedule->chunk_length);
  bool whole = depth >= segments->count * segments->length;
  bool packed = product->weights.layout == PACKED_PANELS;
  schedule->block_panels = packed && !whole ? 1 : MAX(1, budget / (depth * width));
  schedule->prefetches = packed && segments->count && (!whole || schedule->block_panels < schedule->panels);
  schedule->sweeps = product->sweep && whole && schedule->rows <= MOST_SWEPT_ROWS;
  if (schedule->sweeps) {
    schedule->block_panels = schedule->panels;
    schedule->prefetches = false;
    return;
  }
  int64_t row_step = product->rows[ROW_AXES - 1].step;
  if (segments->count && segments->step == 1 && row_step <= segments->length) {
    bool paired = product->weights.layout == PACKED_PAIRS;
    int64_t bytes =
        (schedule->panels > 1 ? schedule->loops->tile_rows : 8) * row_step * (int64_t)sizeof(float);
    schedule->row_bytes_ahead = MIN(64, ceil_div(bytes << paired, depth * schedule->panels));
  }
}

static void choose_tasks(Schedule *schedule, int threads) {
  int64_t rows = schedule->rows, panels = schedule->panels;
  int64_t wanted = threads > 1 ? threads * TASKS_PER_THREAD : 1, most_row_tasks = MAX(1, rows / STRIP_ROWS);
  int64_t depth = MAX(1, schedule->chunk_segments * schedule->chunk_length);
  int64_t block_rows = MAX(FEWEST_BLOCK_ROWS, 2 * schedule->loops->block_floats / depth);
  schedule->row_tasks = schedule->block_panels < panels ? ceil_div(rows, block_rows) : 1;
  // Each thread reads all of one operand, which had better be the smaller.
  schedule->by_columns = schedule->product->weights.columns > rows && threads > 1;
  if (schedule->by_columns) {
    bool streams = schedule->product->weights.layout == PLAIN_ROWS;  // Which is faster in long runs.
    schedule->column_tasks = MIN(panels, streams || schedule->sweeps ? threads : wanted);
    if (schedule->column_tasks % threads)
      schedule->row_tasks = MAX(schedule->row_tasks, MIN(most_row_tasks, threads));
  } else {
    schedule->row_tasks = MAX(schedule->row_tasks, MIN(wanted, most_row_tasks));
    schedule->row_tasks =
        MIN(round_up(schedule->row_tasks, threads), ceil_div(rows, schedule->loops->tile_rows));
    schedule->column_tasks = MIN(panels, ceil_div(threads, schedule->row_tasks));
  }
}

static int64_t count_rows(const Product *product) {
  int64_t rows = 1;
  for (int axis = 0; axis < ROW_AXES; axis++) rows *= product->rows[axis].count;
  return rows;
}

// With few rows the time goes on reading the weights.
static double count_cycles(const Product *product, const ProductLoops *loops) {
  double vectors = (double)(product->weights.columns + loops->lanes - 1) / loops->lanes;
  int64_t steps = product->segments.count * product->segments.length +
                  (has_second_pass(&product->output.epilogue) ? 20 : 4);
  return vectors * (double)steps * 0.5 * (double)(count_rows(product) + 1);
}

static Schedule make_schedule(const Product *product, const ProductLoops *loops, int threads) {
  Schedule schedule = {.product = product,
                       .loops = loops,
                       .rows = count_rows(product),
                       .panels = panel_count(loops, product->weights.columns),
                       .chunk_segments = product->segments.count,
                       .chunk_length = product->segments.length,
                       .is_long = count_cycles(product, loops) > LONG_CYCLES};
  choose_blocks(&schedule);
  choose_tasks(&schedule, threads);
  return schedule;
}

void product_run(const Product *product, int threads) {
  const ProductLoops *loops = ISA_PICK(product_loops);
  const Segments *segments = &product->segments;
  int64_t rows = count_rows(product), columns = product->weights.columns,
          depth = segments->count * segments->length;
  if (!rows || !columns) return;
  if (threads > 1) threads = threads_worth_using(threads, count_cycles(product, loops));
  if (threads == 1 && rows <= STRIP_CAPACITY && depth * columns <= 2 * loops->block_floats) {
    Strip strip;  // Not zeroed, as this path is for products that take a fraction of a microsecond.
    strip.count = (int)rows;
    strip.segments = *segments;
    strip.adds = product->adds;
    strip.finishes = true;
    strip.fetches_outputs = false;
    strip.goes_backwards = product->sweep == SWEEP_BACKWARDS;
    strip.ahead = (uintptr_t)product->weights.data;
    strip.ahead_step = 0;
    take_rows(&strip, product->left, product->rows, &(Cursor){0});
    loops->multiply(&strip, &product->weights, 0, columns, &product->output);
    return;
  }
  Schedule schedule = make_schedule(product, loops, threads);
  parallel_pieces(threads, schedule.row_tasks * schedule.column_tasks, 1, run_tasks, &schedule);
}

typedef struct Schedules {
  Schedule items[MOST_PRODUCTS];
  int count;
  int64_t shares;  // One for each thread.
  int64_t slots;   // The most tasks that one share of one product has.
} Schedules;

// The order is by share and then by product, so a thread meets the same part of each as it would alone.
static void run_all_tasks(void *context, int64_t begin, int64_t end, int worker) {
  const Schedules *all = context;
  for (int64_t i = begin; i < end; i++) {
    const Schedule *schedule = &all->items[i / all->slots % all->count];
    int64_t share = i / all->slots / all->count, tasks = schedule->row_tasks * schedule->column_tasks;
    int64_t task = tasks * share / all->shares + i % all->slots;
    if (task < tasks * (share + 1) / all->shares) run_tasks((void *)schedule, task, task + 1, worker);
  }
}

void products_run(const Product *products, int count, int threads) {
  const ProductLoops *loops = ISA_PICK(product_loops);
  double cycles = 0;
  for (int i = 0; threads > 1 && i < count; i++) cycles += count_cycles(&products[i], loops);
  if (threads > 1) threads = threads_worth_using(threads, cycles);
  if (threads == 1) {
    for (int i = 0; i < count; i++) product_run(&products[i], 1);
    return;
  }
  Schedules all = {.count = count, .shares = threads};
  for (int i = 0; i < count; i++) {
    all.items[i] = make_schedule(&products[i], loops, threads);
    all.slots = MAX(all.slots, ceil_div(all.items[i].row_tasks * all.items[i].column_tasks, threads));
  }
  parallel_pieces(threads, all.shares * count * all.slots, 1, run_all_tasks, &all);
}

void output_store(const Output *output, const float *results, int64_t rows, int64_t channels) {
  ISA_PICK(product_loops)->store(output, results, rows, channels);
}
