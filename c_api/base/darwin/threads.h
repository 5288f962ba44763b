// The system's own thread types. Include base/sync.h instead.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

// All zeros is no ready pthread_mutex_t here, and an os_unfair_lock cannot be released after a fork.
typedef struct Mutex {
  atomic_uint state;
} Mutex;
void mutex_lock(Mutex *mutex);
void mutex_unlock(Mutex *mutex);

typedef struct Once {
  Mutex mutex;
  atomic_bool is_done;
} Once;
void run_once(Once *once, void (*function)(void));

typedef pthread_t Thread;
static inline Thread thread_self(void) { return pthread_self(); }
static inline bool thread_is_self(Thread thread) { return pthread_equal(thread, pthread_self()); }
