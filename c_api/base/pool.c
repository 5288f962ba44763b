// Hands the pieces of a loop to workers, and waits for them.
#include "base/pool.h"

#include "base/cpus.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/work.h"

enum {
  // Handing work to a spinning thread and back costs a twentieth of this, or a third if it is on another die.
  CYCLES_PER_THREAD = 16000,
  PIECES_PER_THREAD = 4,
  SPIN_NS = 300000,
  SPINS_PER_CHECK = 256,
  POLLING_SLEEP_NS = 20000000,
};

typedef struct Share {
  _Alignas(ALIGNMENT) atomic_llong next;  // In pieces.
  int64_t end;
} Share;

typedef struct Job {
  RangeFunction function;
  void *context;
  int64_t count, grain;
  int threads;
  Work *work;  // The caller's, or NULL.
  FloatModes float_modes;
  Share shares[MAX_THREADS];
} Job;

// A caller moves a worker IDLE -> CLAIMED -> POSTED, and in the end back to IDLE. In between, the worker may
// move itself POSTED -> RUNNING -> DONE.
enum { IDLE, CLAIMED, POSTED, RUNNING, DONE };

typedef struct Worker {
  _Alignas(ALIGNMENT) atomic_uint state;
  atomic_uint sleepers;
  atomic_bool may_spin;  // As the last caller wished.
  Job *job;
  int index;
  bool started;  // Touched only by the caller that claimed it.
} Worker;

static Worker workers[MAX_THREADS - 1];

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static bool move_state(Worker *worker, unsigned from, unsigned to) {
  return atomic_compare_exchange_strong(&worker->state, &from, to);
}

static void announce(Worker *worker, unsigned state) {
  worker->state = state;
  if (worker->sleepers) futex_wake_all(&worker->state);
}

// Gives whether the state came within a short time.
static bool spin_for_state(Worker *worker, unsigned wanted) {
  int64_t give_up_ns = 0;
  for (unsigned spins = 1;; spins++) {
    if (atomic_load_explicit(&worker->state, memory_order_acquire) == wanted) return true;
    if (!atomic_load_explicit(&worker->may_spin, memory_order_relaxed)) return false;
    relax();
    if (spins % SPINS_PER_CHECK) continue;
    int64_t now = monotonic_ns();
    if (!give_up_ns)
      give_up_ns = now + SPIN_NS;
    else if (now < give_up_ns)
      thread_yield();  // The thread that we wait for may need this very CPU.
    else
      return false;
  }
}

// Only a caller learns of an interrupt, so it goes on polling for `work` while it waits.
static void await_state(Worker *worker, unsigned wanted, const Work *work) {
  while (!spin_for_state(worker, wanted)) {
    worker->sleepers++;
    unsigned state = worker->state;
    if (state != wanted)
      futex_wait(&worker->state, state, work ? monotonic_ns() + POLLING_SLEEP_NS : NO_DEADLINE);
    worker->sleepers--;
    if (work && work->is_polled) work_should_stop();
  }
}

// A thread does its own share of the pieces, and then what is left of the others'.
static void work_on(Job *job, int index) {
  for (int turn = 0; turn < job->threads; turn++) {
    Share *share = &job->shares[(index + turn) % job->threads];
    while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
      int64_t piece = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
      if (piece >= share->end) break;
      int64_t begin = piece * job->grain;
      job->function(job->context, begin, MIN(begin + job->grain, job->count), index);
    }
  }
}

static void *serve(void *argument) {
  Worker *worker = argument;
  thread_use_process_cpus();
  Work **work = work_slot();
  for (;;) {
    await_state(worker, POSTED, NULL);
    if (!move_state(worker, POSTED, RUNNING)) continue;
    *work = worker->job->work;
    float_modes_set(worker->job->float_modes);
    work_on(worker->job, worker->index);
    announce(worker, DONE);
  }
  return NULL;
}

static void forget_workers(void) {
  for (size_t i = 0; i < COUNT_OF(workers); i++) workers[i] = (Worker){0};
}

static int useful_workers;

static void set_up(void) {
  on_fork(NULL, NULL, forget_workers);
  useful_workers = usable_cpu_count() - 1;
}

static bool claim(Worker *worker) {
  if (!move_state(worker, IDLE, CLAIMED)) return false;
  Thread thread;
  if (!worker->started && succeeded(thread_start(&thread, 0, serve, worker))) {
    thread_detach(thread);
    worker->started = true;
  }
  if (!worker->started) worker->state = IDLE;
  return worker->started;
}

void parallel_pieces(int threads, int64_t count, int64_t grain, RangeFunction function, void *context) {
  if (count <= 0) return;
  grain = MAX(grain, 1);
  if (threads <= 1 || count <= grain) {
    function(context, 0, count, 0);
    return;
  }
  static Once once;
  run_once(&once, set_up);
  int64_t pieces = ceil_div(count, grain);
  threads = (int)MIN(MIN(threads, MAX_THREADS), pieces);
  // Callers that run at once share the CPUs' workers instead of each starting its own.
  int candidates = MIN(MAX(useful_workers, threads - 1), MAX_THREADS - 1);
  int helping = 0;
  Worker *helpers[MAX_THREADS];
  for (int i = 0; i < candidates && helping < threads - 1; i++)
    if (claim(&workers[i])) helpers[helping++] = &workers[i];

  Job job;  // Not zeroed: most of the shares are unused.
  job.function = function;
  job.context = context;
  job.count = count;
  job.grain = grain;
  job.threads = helping + 1;
  job.work = *work_slot();
  job.float_modes = float_modes_get();
  bool may_spin = !job.work || !job.work->forbids_spinning;
  for (int i = 0; i < job.threads; i++) {
    atomic_init(&job.shares[i].next, pieces * i / job.threads);
    job.shares[i].end = pieces * (i + 1) / job.threads;
  }
  for (int i = 0; i < helping; i++) {
    helpers[i]->job = &job;
    helpers[i]->index = i + 1;
    atomic_store_explicit(&helpers[i]->may_spin, may_spin, memory_order_relaxed);
    announce(helpers[i], POSTED);
  }
  work_on(&job, 0);
  for (int i = 0; i < helping; i++) {
    if (move_state(helpers[i], POSTED, IDLE)) continue;
    await_state(helpers[i], DONE, job.work);
    atomic_store_explicit(&helpers[i]->state, IDLE, memory_order_release);
  }
}

int threads_worth_using(int threads, double cycles) {
  double useful = cycles / CYCLES_PER_THREAD;
  return useful >= threads ? threads : useful >= 1 ? (int)useful : 1;
}

void parallel_for(int threads, int64_t count, double cycles_per_item, RangeFunction function, void *context) {
  if (count <= 0) return;
  threads = threads_worth_using(threads, (double)count * cycles_per_item);
  if (threads <= 1)
    function(context, 0, count, 0);
  else
    parallel_pieces(threads, count, ceil_div(count, (int64_t)threads * PIECES_PER_THREAD), function, context);
}
