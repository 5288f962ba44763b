// Clocks and threads.
#include "base/sync.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/float_mode.h"

#ifdef __APPLE__
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

enum { NS_PER_SECOND = 1000000000, DEFAULT_STACK_SIZE = 8 << 20 };

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t monotonic_ns(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t coarse_monotonic_ns(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }
int64_t wall_clock_ns(void) { return read_clock(CLOCK_REALTIME); }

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
#ifdef __APPLE__
  if (!stack_size) stack_size = DEFAULT_STACK_SIZE;  // Its own default is 512 KB.
#endif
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
#ifdef __APPLE__
  if (getentropy(&seed, sizeof seed) == 0) return seed;
#else
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
#endif
  return (uint64_t)wall_clock_ns() * 0x9e3779b97f4a7c15u + (uint64_t)getpid();
}
