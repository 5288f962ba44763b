// The system's own thread types, without the macros of <windows.h>. Include base/sync.h instead.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Mutex {
  void *lock;  // An SRWLOCK.
} Mutex;
void mutex_lock(Mutex *mutex);
void mutex_unlock(Mutex *mutex);

typedef struct Once {
  void *state;  // An INIT_ONCE.
} Once;
void run_once(Once *once, void (*function)(void));

typedef struct Thread {
  uint32_t id;
  void *handle;  // Only from thread_start.
} Thread;
Thread thread_self(void);
static inline bool thread_is_self(Thread thread) { return thread.id == thread_self().id; }
