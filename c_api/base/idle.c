// The list of idle caches, and the thread that trims them.
#include "base/idle.h"

enum { BYTES_WORTH_A_THREAD = 8 << 20, TRIMS_PER_LIFETIME = 4 };

static Mutex list_mutex;  // Taken before any cache's.
static IdleCache *caches;
static atomic_bool has_trimmer;

static void lock_all(void) {
  mutex_lock(&list_mutex);
  for (IdleCache *cache = caches; cache; cache = cache->next) mutex_lock(&cache->mutex);
}

static void unlock_all(void) {
  for (IdleCache *cache = caches; cache; cache = cache->next) mutex_unlock(&cache->mutex);
  mutex_unlock(&list_mutex);
}

static void reset_in_child(void) {
  has_trimmer = false;
  unlock_all();
}

static void watch_forks(void) { on_fork(lock_all, unlock_all, reset_in_child); }

void idle_register(IdleCache *cache) {
  static Once once;
  run_once(&once, watch_forks);
  LOCK(&list_mutex);
  cache->previous = NULL;
  cache->next = caches;
  if (caches) caches->previous = cache;
  caches = cache;
}

void idle_unregister(IdleCache *cache) {
  LOCK(&list_mutex);
  if (cache->next) cache->next->previous = cache->previous;
  if (cache->previous)
    cache->previous->next = cache->next;
  else
    caches = cache->next;
}

// Gives the most bytes that any cache still holds.
static size_t trim_all(int64_t before_ns) {
  size_t most = 0;
  LOCK(&list_mutex);
  for (IdleCache *cache = caches; cache; cache = cache->next) {
    LOCK(&cache->mutex);
    size_t held = cache->trim(cache, before_ns);
    most = MAX(most, held);
  }
  return most;
}

void idle_release_all(void) { trim_all(INT64_MAX); }

static void *keep_trimming(void *unused) {
  for (;;) {
    sleep_until(monotonic_ns() + IDLE_LIFETIME_NS / TRIMS_PER_LIFETIME);
    if (trim_all(monotonic_ns() - IDLE_LIFETIME_NS) >= BYTES_WORTH_A_THREAD) continue;
    has_trimmer = false;
    // A cache that grew just before that store has started no thread, so look once more.
    if (trim_all(0) < BYTES_WORTH_A_THREAD || atomic_exchange(&has_trimmer, true)) return NULL;
  }
}

void idle_notify(size_t bytes) {
  if (bytes < BYTES_WORTH_A_THREAD || has_trimmer || atomic_exchange(&has_trimmer, true)) return;
  Thread thread;
  if (succeeded(thread_start(&thread, 0, keep_trimming, NULL)))
    thread_detach(thread);
  else
    has_trimmer = false;
}
