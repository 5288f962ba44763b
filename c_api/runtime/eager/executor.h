// Executors of eager ops. An asynchronous one does its tasks in order on a thread of its own, and after an
// error fails them all until the error is cleared.
#pragma once

#include "base/sync.h"

typedef struct Task {
  struct Task *next;
  // Does the work, or with an `earlier` error gives it up. Either way it frees the task.
  Status *(*finish)(struct Task *task, const Status *earlier);
} Task;

typedef struct TFE_Executor {
  RefCount refs;
  bool is_async;
  int limit;  // Of unfinished tasks; 0 for none.

  Mutex mutex;  // Guards what follows.
  Condition changed;
  Task *first, *last;
  int64_t unfinished;
  bool has_thread;
  Status *error;
} Executor;

MUST_USE Executor *executor_new(bool is_async, int limit);
Executor *executor_share(Executor *executor);
void executor_release(Executor *executor);  // Accepts NULL. Unfinished tasks go on.
DEFINE_SCOPED(Executor, executor_release)

// On failure the task stays the caller's.
MUST_USE Status *executor_add(Executor *executor, Task *task);
// Waits for every task, and gives the error that the executor holds.
MUST_USE Status *executor_wait(Executor *executor);
void executor_clear_error(Executor *executor);
