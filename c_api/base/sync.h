// Locks, threads, reference counts and clocks. All zeros is a ready Mutex, Condition or Once, and none of
// them needs destroying.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/status.h"

typedef pthread_mutex_t Mutex;
static inline void mutex_lock(Mutex *mutex) { pthread_mutex_lock(mutex); }
static inline void mutex_unlock(Mutex *mutex) { pthread_mutex_unlock(mutex); }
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

typedef struct Condition {
  atomic_uint sequence, sleepers;
} Condition;
// May wake for no reason. Returns false once monotonic_ns() has passed the deadline.
bool condition_wait(Condition *condition, Mutex *mutex, int64_t deadline_ns);
void condition_broadcast(Condition *condition);
void condition_wake_one(Condition *condition);

// Sleeps while *word is `expected`, until a wake or the deadline.
void futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns);
void futex_wake_all(atomic_uint *word);

typedef pthread_once_t Once;
static inline void run_once(Once *once, void (*function)(void)) { pthread_once(once, function); }

typedef pthread_t Thread;
// The thread blocks all signals. A stack size of 0 is the default.
MUST_USE Status *thread_start(Thread *thread, size_t stack_size, void *(*function)(void *), void *argument);
void thread_join(Thread thread);
static inline void thread_detach(Thread thread) { pthread_detach(thread); }
// The CPUs that this process may use, by affinity and cgroup quota.
int usable_cpu_count(void);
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
