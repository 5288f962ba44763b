#include "base/sync.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

Status *thread_start(Thread *thread, size_t stack_size, void *(*function)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_size) pthread_attr_setstacksize(&attributes, stack_size);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error_number = pthread_create(thread, &attributes, function, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  REQUIRE_OR(RESOURCE_EXHAUSTED, !error_number, "Could not start a thread (error %d)", error_number);
  return OK;
}

void thread_join(Thread thread) { pthread_join(thread, NULL); }

// Reads up to two leading numbers; those that are missing stay as they were.
static void read_numbers(const char *path, long *first, long *second) {
  char line[64], *rest = line;
  FILE *file = fopen(path, "re");
  if (!file) return;
  if (fgets(line, sizeof line, file)) {
    *first = strtol(line, &rest, 10);
    if (second) *second = strtol(rest, NULL, 10);
  }
  fclose(file);
}

int usable_cpu_count(void) {
  cpu_set_t allowed;
  long count =
      sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
  long quota = 0, period = 0;
  read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
  if (quota <= 0) {
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, NULL);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, NULL);
  }
  if (quota > 0 && period > 0) count = MIN(count, ceil_div(quota, period));
  return (int)MAX(count, 1);
}

uint64_t random_seed(void) {
  uint64_t seed;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
  return (uint64_t)wall_clock_ns() * 0x9e3779b97f4a7c15u + (uint64_t)getpid();
}
