// Clocks, futexes and threads on Linux.
#include "base/sync.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/float_mode.h"

enum { NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000 };

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t monotonic_ns(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t coarse_monotonic_ns(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }
int64_t wall_clock_ns(void) { return read_clock(CLOCK_REALTIME); }

int64_t deadline_after_ms(int64_t milliseconds) {
  int64_t deadline;
  bool finite = milliseconds > 0 && CHECKED_MUL(milliseconds, NS_PER_MS, &deadline) &&
                CHECKED_ADD(deadline, monotonic_ns(), &deadline);
  return finite ? deadline : NO_DEADLINE;
}

void futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns) {
  struct timespec deadline = {deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND};
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline_ns == NO_DEADLINE ? NULL : &deadline,
          NULL, FUTEX_BITSET_MATCH_ANY);
}

void sleep_until(int64_t deadline_ns) {
  atomic_uint unchanging = 0;
  while (monotonic_ns() < deadline_ns) futex_wait(&unchanging, 0, deadline_ns);
}

void futex_wake_all(atomic_uint *word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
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
  if (condition->sleepers) syscall(SYS_futex, &condition->sequence, FUTEX_WAKE_PRIVATE, 1);
}

// A blocked fault would end the process without its crash handler, and a blocked timer would hide our threads
// from a profiler.
static sigset_t blocked_signals(void) {
  static const int delivered[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,   SIGABRT,
                                  SIGTRAP, SIGSYS, SIGPROF, SIGVTALRM};
  sigset_t blocked;
  sigfillset(&blocked);
  for (size_t i = 0; i < COUNT_OF(delivered); i++) sigdelset(&blocked, delivered[i]);
  return blocked;
}

Status *thread_start(Thread *thread, size_t stack_size, void *(*function)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_size) pthread_attr_setstacksize(&attributes, stack_size);
  CLIENT_FLOAT_MODE;  // The thread inherits this, and the mask.
  sigset_t blocked = blocked_signals(), before;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  int error_number = pthread_create(thread, &attributes, function, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  REQUIRE_OR(RESOURCE_EXHAUSTED, !error_number, "Could not start a thread (error %d)", error_number);
  return OK;
}

void thread_join(Thread thread) { pthread_join(thread, NULL); }
void thread_detach(Thread thread) { pthread_detach(thread); }
void thread_yield(void) { sched_yield(); }

void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  pthread_atfork(before, in_parent, in_child);
}

uint64_t random_seed(void) {
  uint64_t seed;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
  return (uint64_t)wall_clock_ns() * 0x9e3779b97f4a7c15u + (uint64_t)getpid();
}
