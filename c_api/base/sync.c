// Deadlines and conditions, made of each system's clock and futex.
#include "base/sync.h"

enum { NS_PER_MS = 1000000 };

int64_t deadline_after_ms(int64_t milliseconds) {
  int64_t deadline;
  bool finite = milliseconds > 0 && CHECKED_MUL(milliseconds, NS_PER_MS, &deadline) &&
                CHECKED_ADD(deadline, monotonic_ns(), &deadline);
  return finite ? deadline : NO_DEADLINE;
}

void sleep_until(int64_t deadline_ns) {
  atomic_uint unchanging = 0;
  while (monotonic_ns() < deadline_ns) futex_wait(&unchanging, 0, deadline_ns);
}

bool condition_wait(Condition *condition, Mutex *mutex, int64_t deadline_ns) {
  condition->sleepers++;
  unsigned sequence = condition->sequence;
  mutex_unlock(mutex);
  futex_wait(&condition->sequence, sequence, deadline_ns);
  mutex_lock(mutex);
  condition->sleepers--;
  return deadline_ns == NO_DEADLINE || monotonic_ns() < deadline_ns;
}

void condition_broadcast(Condition *condition) {
  condition->sequence++;
  if (condition->sleepers) futex_wake_all(&condition->sequence);
}

void condition_wake_one(Condition *condition) {
  condition->sequence++;
  if (condition->sleepers) futex_wake_one(&condition->sequence);
}
