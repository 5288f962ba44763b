// The system's own thread types, with the calls that are worth inlining. Include base/sync.h instead.
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef pthread_mutex_t Mutex;
static inline void mutex_lock(Mutex *mutex) { pthread_mutex_lock(mutex); }
static inline void mutex_unlock(Mutex *mutex) { pthread_mutex_unlock(mutex); }

typedef pthread_once_t Once;
static inline void run_once(Once *once, void (*function)(void)) { pthread_once(once, function); }

typedef pthread_t Thread;
static inline Thread thread_self(void) { return pthread_self(); }
static inline bool thread_is_self(Thread thread) { return pthread_equal(thread, pthread_self()); }
