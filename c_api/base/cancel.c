// Cancellations, deadlines and interrupts, and waits that any of them can end.
#include "base/cancel.h"

#include "base/float_mode.h"

void cancellation_fire(Cancellation *cancellation, Status *reason) {
  LOCK(&cancellation->mutex);
  if (cancellation->reason) {
    status_free(reason);
    return;
  }
  cancellation->reason = reason;
  for (CancelWatch *watch = TAKE(cancellation->watches); watch; watch = watch->next)
    watch->notify(watch->context);
}

void cancellation_reset(Cancellation *cancellation) {
  status_free(atomic_exchange(&cancellation->reason, NULL));
}

void cancellation_watch(Cancellation *cancellation, CancelWatch *watch) {
  LOCK(&cancellation->mutex);
  if (cancellation->reason) {
    watch->notify(watch->context);
    return;
  }
  watch->next = cancellation->watches;
  cancellation->watches = watch;
}

void cancellation_unwatch(Cancellation *cancellation, CancelWatch *watch) {
  LOCK(&cancellation->mutex);
  CancelWatch **link = &cancellation->watches;
  while (*link && *link != watch) link = &(*link)->next;
  if (*link) *link = watch->next;
}

enum { INTERRUPT_PERIOD_NS = 30 * 1000 * 1000 };

static atomic_bool interrupts_in_use;
static _Thread_local struct {
  bool (*check)(void *argument);
  void *argument;
  int64_t due_ns;
} interrupt;

void stop_on_interrupt(bool (*check)(void *argument), void *argument) {
  interrupt.check = check;
  interrupt.argument = argument;
  interrupt.due_ns = 0;
  if (check) interrupts_in_use = true;
}

static Status *check_interrupt(void) {
  if (!atomic_load_explicit(&interrupts_in_use, memory_order_relaxed) || !interrupt.check) return OK;
  int64_t now = coarse_monotonic_ns();
  if (now < interrupt.due_ns) return OK;
  interrupt.due_ns = now + INTERRUPT_PERIOD_NS;
  CLIENT_FLOAT_MODE;
  REQUIRE_OR(CANCELLED, !interrupt.check(interrupt.argument), "The run was interrupted");
  return OK;
}

static Status *check_chain(const Stop *stop) {
  for (; stop; stop = stop->outer) {
    if (stop->cancellation && UNLIKELY(stop->cancellation->reason))
      return status_copy(stop->cancellation->reason);
    REQUIRE_OR(DEADLINE_EXCEEDED, stop->deadline_ns == NO_DEADLINE || monotonic_ns() < stop->deadline_ns,
               "Timed out before the run finished");
  }
  return OK;
}

Status *stop_check(const Stop *stop) {
  TRY(check_interrupt());
  return check_chain(stop);
}

typedef struct Waiter {
  Mutex *mutex;
  Condition *changed;
} Waiter;

static void wake(void *context) {
  Waiter *waiter = context;
  LOCK(waiter->mutex);
  condition_broadcast(waiter->changed);
}

// Watches the cancellation of `link` and of each stop around it, one for each level of recursion, and then
// waits.
static Status *wait_watching(const Stop *stop, const Stop *link, int64_t deadline_ns, Waiter *waiter,
                             bool (*ready)(void *), void *context) {
  if (!link) {
    LOCK(waiter->mutex);
    if (ready(context)) return OK;
    TRY(check_chain(stop));
    condition_wait(waiter->changed, waiter->mutex, deadline_ns);
    return OK;
  }
  CancelWatch watch = {.notify = wake, .context = waiter};
  if (link->cancellation) cancellation_watch(link->cancellation, &watch);
  Status *status =
      wait_watching(stop, link->outer, MIN(deadline_ns, link->deadline_ns), waiter, ready, context);
  if (link->cancellation) cancellation_unwatch(link->cancellation, &watch);
  return status;
}

Status *stop_wait(const Stop *stop, Mutex *mutex, Condition *changed, bool (*ready)(void *context),
                  void *context) {
  Waiter waiter = {mutex, changed};
  while (!ready(context)) {
    mutex_unlock(mutex);
    int64_t deadline_ns = interrupt.check ? monotonic_ns() + INTERRUPT_PERIOD_NS : NO_DEADLINE;
    Status *status = check_interrupt();
    if (!status) status = wait_watching(stop, stop, deadline_ns, &waiter, ready, context);
    mutex_lock(mutex);
    TRY(status);
  }
  return OK;
}
