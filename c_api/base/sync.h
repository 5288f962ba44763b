// Locks, threads, reference counts and clocks. All zeros is a ready Mutex, Condition or Once, and none of
// them needs destroying.
#pragma once

#include <stdatomic.h>

#include "base/status.h"

#if defined(_WIN32)
#include "base/windows/threads.h"
#elif defined(__APPLE__)
#include "base/darwin/threads.h"
#else
#include "base/linux/threads.h"
#endif

DEFINE_SCOPED(Mutex, mutex_unlock)
static inline Mutex *mutex_locked(Mutex *mutex) {
  mutex_lock(mutex);
  return mutex;
}
// Holds the mutex until the end of the scope.
#define LOCK(mutex) LOCK_ON_LINE(mutex, __LINE__)
#define LOCK_ON_LINE(mutex, line) LOCK_NAMED(mutex, line)
#define LOCK_NAMED(mutex, line) \
  SCOPED(mutex_unlock_scoped) __attribute__((unused)) Mutex *held_##line = mutex_locked(mutex)

#define NO_DEADLINE INT64_MAX
int64_t monotonic_ns(void);
int64_t coarse_monotonic_ns(void);  // Quicker, and behind by up to a few milliseconds.
int64_t wall_clock_ns(void);
// The monotonic time `milliseconds` from now; NO_DEADLINE for zero or less.
int64_t deadline_after_ms(int64_t milliseconds);
void sleep_until(int64_t deadline_ns);

typedef struct Condition {
  atomic_uint sequence, sleepers;
} Condition;
// May wake for no reason. Returns false once monotonic_ns() has passed the deadline.
bool condition_wait(Condition *condition, Mutex *mutex, int64_t deadline_ns);
void condition_broadcast(Condition *condition);
void condition_wake_one(Condition *condition);

// Sleeps while *word is `expected`, until a wake or the deadline.
void futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns);
void futex_wake_one(atomic_uint *word);
void futex_wake_all(atomic_uint *word);

// The thread blocks the signals that are meant for the client's threads, but not those of crashes and
// profilers. A stack size of 0 is the default.
MUST_USE Status *thread_start(Thread *thread, size_t stack_size, void *(*function)(void *), void *argument);
void thread_join(Thread thread);
void thread_detach(Thread thread);
void thread_yield(void);
// Adds functions to call around each fork. Any may be NULL.
void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
// Fresh bits from the operating system.
uint64_t random_seed(void);

typedef atomic_int RefCount;
static inline void ref_acquire(RefCount *count) { atomic_fetch_add_explicit(count, 1, memory_order_relaxed); }
static inline bool ref_is_unique(const RefCount *count) {
  return atomic_load_explicit(count, memory_order_acquire) == 1;
}
// True when that was the last reference.
static inline bool ref_release(RefCount *count) {
  return ref_is_unique(count) || atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}
