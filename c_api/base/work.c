// Polls for the reasons to stop a kernel, a hundred times a second on each thread.
#include "base/work.h"

enum { POLL_PERIOD_NS = 10 * 1000 * 1000 };

typedef struct Poller {
  Work *work;
  int64_t due_ns;
} Poller;

static _Thread_local Poller own;

Work **work_slot(void) { return &own.work; }

bool work_should_stop(void) {
  Poller *poller = &own;
  Work *work = poller->work;
  if (!work) return false;
  if (UNLIKELY(atomic_load_explicit(&work->stop_reason, memory_order_relaxed))) return true;
  int64_t now = coarse_monotonic_ns();
  if (LIKELY(now < poller->due_ns)) return false;
  poller->due_ns = now + POLL_PERIOD_NS;
  // Checking for an interrupt can wait for Python's lock, which a short kernel is spared.
  if (!atomic_exchange(&work->is_polled, true)) return false;
  Status *reason = stop_check(work->stop);
  if (!reason) return false;
  Status *none = NULL;
  if (!atomic_compare_exchange_strong(&work->stop_reason, &none, reason)) status_free(reason);
  return true;
}
