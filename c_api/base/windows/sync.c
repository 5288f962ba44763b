// Locks, clocks and threads.
#include "base/sync.h"

#include "base/windows/win32.h"
// This one needs the types of <windows.h>.
#include <ntsecapi.h>
#include <process.h>

enum { NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000, DEFAULT_STACK_SIZE = 8 << 20 };

void mutex_lock(Mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
void mutex_unlock(Mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void run_once(Once *once, void (*function)(void)) {
  BOOL is_first;
  if (!InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) || !is_first) return;
  function();
  InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

static int64_t ticks_per_second;

__attribute__((constructor)) static void set_up_clock(void) {
  LARGE_INTEGER frequency;
  QueryPerformanceFrequency(&frequency);
  ticks_per_second = frequency.QuadPart;
}

int64_t monotonic_ns(void) {
  LARGE_INTEGER now;
  QueryPerformanceCounter(&now);
  int64_t seconds = now.QuadPart / ticks_per_second, ticks = now.QuadPart % ticks_per_second;
  return seconds * NS_PER_SECOND + ticks * NS_PER_SECOND / ticks_per_second;
}

// Windows' coarse clocks have another origin, and callers compare the two.
int64_t coarse_monotonic_ns(void) { return monotonic_ns(); }

int64_t wall_clock_ns(void) {
  FILETIME now;
  GetSystemTimePreciseAsFileTime(&now);
  return unix_ns(now);
}

void futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns) {
  DWORD timeout_ms = INFINITE;
  if (deadline_ns != NO_DEADLINE) {
    int64_t left_ns = deadline_ns - monotonic_ns();
    timeout_ms = (DWORD)MIN(ceil_div(MAX(left_ns, 0), NS_PER_MS), INFINITE - 1);
  }
  WaitOnAddress(word, &expected, sizeof expected, timeout_ms);
}

void futex_wake_one(atomic_uint *word) { WakeByAddressSingle(word); }
void futex_wake_all(atomic_uint *word) { WakeByAddressAll(word); }

typedef struct Start {
  void *(*function)(void *);
  void *argument;
} Start;

static unsigned __stdcall begin(void *argument) {
  Start start = *(Start *)argument;
  mem_free(argument);
  start.function(start.argument);
  return 0;
}

Status *thread_start(Thread *thread, size_t stack_size, void *(*function)(void *), void *argument) {
  Start *start = mem_copy(&(Start){function, argument}, sizeof *start);
  TRY_ALLOC(start);
  // The default is otherwise the program's, which is often 1 MB. The thread waits until *thread is set.
  unsigned reserved = stack_size ? (unsigned)MIN(stack_size, UINT32_MAX) : DEFAULT_STACK_SIZE;
  HANDLE handle = (HANDLE)_beginthreadex(NULL, reserved, begin, start,
                                         STACK_SIZE_PARAM_IS_A_RESERVATION | CREATE_SUSPENDED, &thread->id);
  if (!handle) {
    DWORD error = GetLastError();
    mem_free(start);
    return fail(RESOURCE_EXHAUSTED, "Could not start a thread (error %lu)", error);
  }
  thread->handle = handle;
  ResumeThread(handle);
  return OK;
}

Thread thread_self(void) { return (Thread){.id = GetCurrentThreadId()}; }

void thread_join(Thread thread) {
  if (!thread_is_self(thread)) WaitForSingleObject(thread.handle, INFINITE);
  CloseHandle(thread.handle);
}

void thread_detach(Thread thread) { CloseHandle(thread.handle); }
void thread_yield(void) { SwitchToThread(); }
void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {}  // There are none.

uint64_t random_seed(void) {
  uint64_t seed;
  if (RtlGenRandom(&seed, sizeof seed)) return seed;
  return (uint64_t)wall_clock_ns() * 0x9e3779b97f4a7c15u + GetCurrentProcessId();
}
