// Stopping work from another thread. All zeros is a Cancellation that has not fired.
#pragma once

#include "base/sync.h"

typedef struct CancelWatch {
  struct CancelWatch *next;
  void (*notify)(void *context);  // Runs once, on the cancelling thread; must not watch or unwatch.
  void *context;
} CancelWatch;

typedef struct Cancellation {
  Mutex mutex;  // Taken before any mutex that a watch takes.
  CancelWatch *watches;
  Status *_Atomic reason;
} Cancellation;

// Takes `reason`. Only the first call has an effect.
void cancellation_fire(Cancellation *cancellation, Status *reason);
// Frees the reason, after which it may be used again. Nothing may be watching.
void cancellation_reset(Cancellation *cancellation);
// The watch is notified at once if the cancellation has fired. After unwatching, it is not running.
void cancellation_watch(Cancellation *cancellation, CancelWatch *watch);
void cancellation_unwatch(Cancellation *cancellation, CancelWatch *watch);

// What may stop a run: a cancellation (or NULL), a deadline, and whatever stops the run around it.
typedef struct Stop {
  Cancellation *cancellation;
  int64_t deadline_ns;  // Monotonic, or NO_DEADLINE.
  const struct Stop *outer;
} Stop;

// The reason to stop, if there is one. `stop` may be NULL here and below.
MUST_USE Status *stop_check(const Stop *stop);

// Blocks until `ready(context)` holds, and fails if the run is stopped first. Called with `mutex` held, which
// it lets go of meanwhile. Whoever makes `ready` true does so under the mutex, and broadcasts `changed`.
MUST_USE Status *stop_wait(const Stop *stop, Mutex *mutex, Condition *changed, bool (*ready)(void *context),
                           void *context);

// From now on, stop_check and stop_wait on this thread call `check` every few hundredths of a second, with no
// lock held, and fail if it gives true. NULL ends this.
void stop_on_interrupt(bool (*check)(void *argument), void *argument);
