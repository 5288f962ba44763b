// Waiting on an address, and the locks that are made of it.
#include "base/sync.h"

// The calls under libc++'s std::atomic::wait. Their public names came only with macOS 14.4.
int __ulock_wait(uint32_t operation, void *address, uint64_t value, uint32_t timeout_us);
int __ulock_wake(uint32_t operation, void *address, uint64_t value);
enum { COMPARE_AND_WAIT = 1, WAKE_ALL = 0x100 };

void futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns) {
  uint32_t timeout_us = 0;  // Never.
  if (deadline_ns != NO_DEADLINE) {
    int64_t left_ns = deadline_ns - monotonic_ns();
    if (left_ns <= 0) return;
    timeout_us = (uint32_t)MIN(ceil_div(left_ns, 1000), UINT32_MAX);
  }
  __ulock_wait(COMPARE_AND_WAIT, word, expected, timeout_us);
}

void futex_wake_one(atomic_uint *word) { __ulock_wake(COMPARE_AND_WAIT, word, 0); }
void futex_wake_all(atomic_uint *word) { __ulock_wake(COMPARE_AND_WAIT | WAKE_ALL, word, 0); }

enum { UNLOCKED, LOCKED, CONTENDED };

void mutex_lock(Mutex *mutex) {
  if (atomic_compare_exchange_strong(&mutex->state, &(unsigned){UNLOCKED}, LOCKED)) return;
  while (atomic_exchange(&mutex->state, CONTENDED) != UNLOCKED)
    futex_wait(&mutex->state, CONTENDED, NO_DEADLINE);
}

void mutex_unlock(Mutex *mutex) {
  if (atomic_exchange(&mutex->state, UNLOCKED) == CONTENDED) futex_wake_one(&mutex->state);
}

void run_once(Once *once, void (*function)(void)) {
  if (once->is_done) return;
  LOCK(&once->mutex);
  if (!once->is_done) function();
  once->is_done = true;
}
