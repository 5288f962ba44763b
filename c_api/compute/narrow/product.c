// Cuts a narrow product into tasks: a strip of rows by a few panels.
#include "base/memory.h"
#include "base/pool.h"
#include "base/work.h"
#include "compute/narrow/tiles.h"

enum { TASK_COLUMNS = 256, TASKS_PER_THREAD = 4, FEWEST_OWN_ROWS = 36 };

// Halves save only memory, so their padding must be slight.
bool narrow_pays(NarrowFormat format, int64_t taps, int64_t depth, int64_t columns) {
  enum { NARROWEST = 32, FEWEST_WEIGHTS = 8192, NARROWEST_PADDED = 512 };
  if (is_half_format(format) && columns % WIDEST_PANEL && columns < NARROWEST_PADDED) return false;
  return depth >= NARROWEST && columns >= NARROWEST && taps * depth * columns >= FEWEST_WEIGHTS;
}

// A worker's next task usually has the same strip, so it keeps that ready.
typedef struct Worker {
  _Alignas(ALIGNMENT) int64_t strip_index;
  NarrowStrip strip;
} Worker;

typedef struct Job {
  MultiplyLoop multiply;
  const NarrowRows *rows;
  const NarrowProduct *products;
  int64_t strips, task_columns, column_tasks;
  char *workers;  // Each is followed by the sources of its strip, and by its scratch.
  int64_t sources_size, worker_size;
} Job;

// Strips are whole tiles, but for the last.
static int64_t strip_start(const Job *job, int64_t index) {
  int64_t count = job->rows->count;
  return MIN(count, ceil_div(count, TILE_ROWS) * index / job->strips * TILE_ROWS);
}

static const NarrowStrip *take_strip(const Job *job, int64_t index, int number) {
  Worker *worker = (Worker *)(job->workers + number * job->worker_size);
  if (worker->strip_index == index) return &worker->strip;
  const char **sources = (const char **)(worker + 1);
  int64_t first = strip_start(job, index);
  worker->strip_index = index;
  worker->strip.count = (int)(strip_start(job, index + 1) - first);
  worker->strip.num_taps = job->rows->num_taps;
  worker->strip.taps = job->rows->taps;
  worker->strip.sources = sources;
  job->rows->fill(job->rows, first, &worker->strip, sources, (char *)sources + job->sources_size);
  return &worker->strip;
}

static void run_tasks(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  for (int64_t task = begin; task < end && !work_should_stop(); task++) {
    const NarrowProduct *product = job->products;
    int64_t column = task % job->column_tasks * job->task_columns;
    for (; column >= product->weights.columns; product++)
      column -= round_up(product->weights.columns, job->task_columns);
    job->multiply(take_strip(job, task / job->column_tasks, worker), product, column,
                  MIN(column + job->task_columns, product->weights.columns));
  }
}

// With few rows the time goes on reading the weights.
static double count_cycles(const Job *job, int count) {
  const Int8Loops *loops = int8_loops();
  int terms = is_half_format(job->products->weights.format) ? 1 : loops->group;
  double cycles = 0;
  for (const NarrowProduct *product = job->products; product < job->products + count; product++) {
    double steps = (double)(job->rows->num_taps * product->weights.depth) / terms +
                   (has_second_pass(&product->output.epilogue) ? 20 : 4);
    cycles += (double)product->weights.columns / loops->lanes * steps * 0.6;
  }
  return cycles * (double)(job->rows->count + 3);
}

// Threads take rows of their own if those are enough to be worth reading all the weights for.
static void choose_tasks(Job *job, int count, int threads) {
  job->strips = ceil_div(job->rows->count, TALLEST_STRIP);
  if (job->rows->count >= (int64_t)threads * FEWEST_OWN_ROWS) job->strips = round_up(job->strips, threads);
  for (job->task_columns = TASK_COLUMNS;; job->task_columns /= 2) {
    job->column_tasks = 0;
    for (int i = 0; i < count; i++)
      job->column_tasks += ceil_div(job->products[i].weights.columns, job->task_columns);
    if (threads == 1 || job->task_columns == int8_loops()->panel_width ||
        job->strips * job->column_tasks >= (int64_t)threads * TASKS_PER_THREAD)
      return;
  }
}

static void size_workers(Job *job) {
  const NarrowRows *rows = job->rows;
  job->sources_size = rows->num_taps * TALLEST_STRIP * (int64_t)sizeof(char *);
  job->worker_size = (int64_t)sizeof(Worker) + job->sources_size +
                     round_up(MIN(rows->count, TALLEST_STRIP) * rows->room, ALIGNMENT);
}

bool narrow_run(const Host *host, const NarrowRows *rows, const NarrowProduct *products, int count) {
  if (!rows->count) return true;
  bool is_half = is_half_format(products->weights.format);
  Job job = {.multiply = is_half ? ISA_PICK(half_loops)->multiply : int8_loops()->multiply,
             .rows = rows,
             .products = products};
  int threads = threads_worth_using(host->threads, count_cycles(&job, count));
  choose_tasks(&job, count, threads);
  size_workers(&job);
  job.workers = HOST_SCRATCH(host, char, threads *job.worker_size);
  if (!job.workers) return false;
  for (int i = 0; i < threads; i++) ((Worker *)(job.workers + i * job.worker_size))->strip_index = -1;
  parallel_pieces(threads, job.strips * job.column_tasks, 1, run_tasks, &job);
  return true;
}

typedef struct MatrixRows {
  NarrowRows rows;
  const FloatRows *left;
  const NarrowWeights *weights;
} MatrixRows;

// Each thread quantizes what it will read, which is cheaper than waiting for another to.
static void fill_from_matrix(const NarrowRows *rows, int64_t first, NarrowStrip *strip, const char **sources,
                             char *scratch) {
  const MatrixRows *matrix = (const MatrixRows *)rows;
  FloatRows part = *matrix->left;
  part.data += first * part.step;
  part.count = strip->count;
  if (rows->room) quantize_rows(scratch, &part, matrix->weights);
  for (int i = 0; i < strip->count; i++) {
    sources[i] = rows->room ? scratch + i * rows->room : (const char *)(part.data + i * part.step);
    strip->output_rows[i] = first + i;
  }
}

static NarrowRows rows_for(const NarrowWeights *weights, int64_t count) {
  static const int64_t only_tap = 0;
  return (NarrowRows){.count = count,
                      .num_taps = 1,
                      .taps = &only_tap,
                      .room = quantized_row_size(weights),
                      .fill = fill_from_matrix};
}

bool narrow_multiply(const Host *host, const FloatRows *left, const NarrowProduct *products, int count) {
  for (int first = 0, end = 0; first < count; first = end) {
    const NarrowWeights *weights = &products[first].weights;
    while (end < count && products[end].weights.format == weights->format) end++;
    MatrixRows matrix = {rows_for(weights, left->count), left, weights};
    if (!narrow_run(host, &matrix.rows, products + first, end - first)) return false;
  }
  return true;
}

int64_t narrow_room(const NarrowWeights *weights) {
  NarrowRows rows = rows_for(weights, TALLEST_STRIP);
  Job job = {.rows = &rows};
  size_workers(&job);
  return job.worker_size;
}

typedef struct LoneHost {
  Host host;
  void *room;
} LoneHost;

static void *lend_room(const Host *host, int64_t count, size_t size) {
  return ((const LoneHost *)host)->room;
}

void narrow_multiply_alone(void *room, const FloatRows *left, const NarrowProduct *product) {
  LoneHost lone = {{.threads = 1, .scratch = lend_room}, room};
  bool has_memory = narrow_multiply(&lone.host, left, product, 1);
  (void)has_memory;
}
