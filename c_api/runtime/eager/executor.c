#include "runtime/eager/executor.h"

#include "base/cancel.h"
#include "base/memory.h"

enum { IDLE_MS = 200 };

Executor *executor_new(bool is_async, int limit) {
  Executor *executor = NEW(Executor);
  if (executor) *executor = (Executor){1, is_async, MAX(limit, 0)};
  return executor;
}

Executor *executor_share(Executor *executor) {
  ref_acquire(&executor->refs);
  return executor;
}

void executor_release(Executor *executor) {
  if (!executor || !ref_release(&executor->refs)) return;
  status_free(executor->error);
  mem_free(executor);
}

// The executors that have a thread, which a forked child must learn that it lacks.
typedef struct Served {
  Executor *executor;
  struct Served *next;
} Served;

static Mutex served_mutex;  // Taken before any executor's.
static Served *served;

static void before_fork(void) {
  mutex_lock(&served_mutex);
  for (Served *item = served; item; item = item->next) mutex_lock(&item->executor->mutex);
}

static void after_fork(void) {
  for (Served *item = served; item; item = item->next) mutex_unlock(&item->executor->mutex);
  mutex_unlock(&served_mutex);
}

static void after_fork_in_child(void) {
  for (Served *item = served; item; item = item->next) item->executor->has_thread = false;
  after_fork();
  served = NULL;
}

static void watch_forks(void) { on_fork(before_fork, after_fork, after_fork_in_child); }

static void enlist(Served *item) {
  static Once once;
  run_once(&once, watch_forks);
  LOCK(&served_mutex);
  item->next = served;
  served = item;
}

static void unlist(Served *item) {
  LOCK(&served_mutex);
  Served **link = &served;
  while (*link != item) link = &(*link)->next;
  *link = item->next;
}

// The thread holds a reference and ends when it has been idle for a while, so nobody has to join it.
static void *work(void *argument) {
  SCOPED(executor_release_scoped) Executor *executor = argument;
  SCOPED(unlist) Served entry = {executor};
  enlist(&entry);
  LOCK(&executor->mutex);
  for (;;) {
    int64_t deadline_ns = deadline_after_ms(IDLE_MS);
    while (!executor->first && condition_wait(&executor->changed, &executor->mutex, deadline_ns)) continue;
    Task *task = executor->first;
    if (!task) break;
    executor->first = task->next;
    // The error is only cleared once no task is unfinished.
    const Status *earlier = executor->error;
    mutex_unlock(&executor->mutex);
    Status *status = task->finish(task, earlier);
    mutex_lock(&executor->mutex);
    if (earlier)
      status_free(status);
    else
      executor->error = status;
    executor->unfinished--;
    condition_broadcast(&executor->changed);
  }
  executor->has_thread = false;
  return NULL;
}

static bool has_room(void *context) {
  const Executor *executor = context;
  return !executor->limit || executor->unfinished < executor->limit;
}

static bool is_idle(void *executor) { return !((Executor *)executor)->unfinished; }

Status *executor_add(Executor *executor, Task *task) {
  LOCK(&executor->mutex);
  TRY(stop_wait(NULL, &executor->mutex, &executor->changed, has_room, executor));
  TRY(status_copy(executor->error));
  if (!executor->has_thread) {
    Thread thread;
    TRY(thread_start(&thread, 0, work, executor));
    thread_detach(thread);
    executor_share(executor);
    executor->has_thread = true;
  }
  task->next = NULL;
  *(executor->first ? &executor->last->next : &executor->first) = task;
  executor->last = task;
  executor->unfinished++;
  condition_broadcast(&executor->changed);
  return OK;
}

Status *executor_wait(Executor *executor) {
  LOCK(&executor->mutex);
  TRY(stop_wait(NULL, &executor->mutex, &executor->changed, is_idle, executor));
  return status_copy(executor->error);
}

void executor_clear_error(Executor *executor) {
  LOCK(&executor->mutex);
  while (executor->error && executor->unfinished)
    condition_wait(&executor->changed, &executor->mutex, NO_DEADLINE);
  status_free(TAKE(executor->error));
}
