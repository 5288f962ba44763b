// Caches of memory that nothing is using. They give it back to the system when it stays unused, and before
// the memory limit refuses an allocation.
#pragma once

#include "base/sync.h"

#define IDLE_LIFETIME_NS INT64_C(2000000000)

typedef struct IdleCache {
  // Called with `mutex` held, from any thread. Frees what was last used before that monotonic time, and gives
  // the bytes that it still holds.
  size_t (*trim)(struct IdleCache *cache, int64_t before_ns);
  Mutex mutex;  // Nothing may be allocated while it is held.
  struct IdleCache *previous, *next;
} IdleCache;

void idle_register(IdleCache *cache);
void idle_unregister(IdleCache *cache);
// Reports that a cache now holds so many bytes. If they are worth it, a thread trims the caches until they
// are small again, and then ends. Call it without the cache's mutex.
void idle_notify(size_t bytes);
// Empties every cache.
void idle_release_all(void);
