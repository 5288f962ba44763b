// Which buffer a workspace hands out, and which ones it lets go of.
#include "core/tensor/workspace.h"

#include <string.h>

#include "base/idle.h"
#include "base/memory.h"

enum {
  SMALL_COUNT = 64,
  LARGE_COUNT = 32,
  MOST_IDLE_BYTES = 256 << 20,
  LARGEST_WASTE = 8,             // A buffer serves requests down to this fraction of its size.
  SIZE_CLASSES = 8,              // From one power of two to the next.
  LARGEST_ROUNDED = 32 << 20,    // Past this, rounding up would cost too much of a memory limit.
  SMALLEST_REPLACED = 64 << 10,  // Smaller ones cannot add up to much.
};

typedef struct Entry {
  Buffer *buffer;
  size_t size;
  int64_t used_ns;  // When the last run that used it ended, or IN_THIS_RUN.
} Entry;

#define IN_THIS_RUN (INT64_MAX - 1)

struct Workspace {
  IdleCache cache;  // Its mutex guards the large buffers, unless `is_private`.
  // Without a memory limit, other threads leave a running workspace alone, so that it needs no lock.
  bool is_private;
  int small_count, large_count;
  size_t idle_bytes, lent_bytes;  // Of large buffers: those here, and those that this run has not returned.
  size_t most_bytes;              // The most that the two have come to.
  Buffer *small[SMALL_COUNT];
  Entry large[LARGE_COUNT];  // The least recently used first.
};

static Buffer *remove_large(Workspace *workspace, int index) {
  Entry *entry = &workspace->large[index];
  Buffer *buffer = entry->buffer;
  workspace->idle_bytes -= entry->size;
  workspace->large_count--;
  for (; entry < workspace->large + workspace->large_count; entry++) entry[0] = entry[1];
  return buffer;
}

static void discard_oldest(Workspace *workspace) {
  buffer_discard(remove_large(workspace, 0));
  workspace->most_bytes = 0;
}

static size_t trim(IdleCache *cache, int64_t before_ns) {
  Workspace *workspace = (Workspace *)cache;
  if (workspace->is_private) return 0;
  while (workspace->large_count && workspace->large[0].used_ns < before_ns) discard_oldest(workspace);
  return workspace->idle_bytes;
}

Workspace *workspace_new(void) {
  Workspace *workspace = NEW(Workspace);
  if (!workspace) return NULL;
  workspace->cache.trim = trim;
  idle_register(&workspace->cache);
  return workspace;
}

void workspace_free(Workspace *workspace) {
  idle_unregister(&workspace->cache);
  for (int i = 0; i < workspace->small_count; i++) buffer_destroy(workspace->small[i]);
  while (workspace->large_count) discard_oldest(workspace);
  mem_free(workspace);
}

void workspace_begin(Workspace *workspace) {
  LOCK(&workspace->cache.mutex);
  workspace->is_private = !mem_limit();
  workspace->lent_bytes = 0;
}

// Gives the bytes that stay.
static size_t trim_after_run(Workspace *workspace) {
  LOCK(&workspace->cache.mutex);
  workspace->is_private = false;
  if (!workspace->large_count) return 0;
  int64_t now = coarse_monotonic_ns();
  for (int i = 0; i < workspace->large_count; i++)
    workspace->large[i].used_ns = MIN(workspace->large[i].used_ns, now);
  for (int i = workspace->large_count - 1; i >= 0; i--)
    if (workspace->large[i].size > MOST_IDLE_BYTES) buffer_discard(remove_large(workspace, i));
  while (workspace->idle_bytes > MOST_IDLE_BYTES) discard_oldest(workspace);
  workspace->most_bytes = MIN(workspace->most_bytes, MOST_IDLE_BYTES);
  return trim(&workspace->cache, now - IDLE_LIFETIME_NS);
}

void workspace_end(Workspace *workspace) { idle_notify(trim_after_run(workspace)); }

static void lock_if_shared(Workspace *workspace) {
  if (UNLIKELY(!workspace->is_private)) mutex_lock(&workspace->cache.mutex);
}

static void unlock_if_shared(Workspace *workspace) {
  if (UNLIKELY(!workspace->is_private)) mutex_unlock(&workspace->cache.mutex);
}

// The index of a buffer that serves the request, or -1.
static int best_fit(const Workspace *workspace, size_t size) {
  int best = -1;
  for (int i = workspace->large_count - 1; i >= 0; i--) {
    size_t offered = workspace->large[i].size;
    if (offered < size || offered / LARGEST_WASTE > size) continue;
    // An older buffer is colder, and is chosen only if it fits much better.
    if (best < 0 || offered <= workspace->large[best].size / 2) best = i;
  }
  return best;
}

// Requests that grow a little at a time then find their buffers again.
static size_t round_to_class(size_t size) {
  if (size > LARGEST_ROUNDED) return size;
  size_t power_of_two = (size_t)1 << (63 - __builtin_clzll(size));
  return (size_t)round_up((int64_t)size, (int64_t)power_of_two / SIZE_CLASSES);
}

// A new buffer replaces the largest that was too small, so that ever larger requests leave no trail of sizes.
// That holds only while the workspace grows: one that replaces the results that left with the last run needs
// all that it has.
static void make_room(Workspace *workspace, size_t size) {
  size_t total = workspace->idle_bytes + workspace->lent_bytes + size;
  if (total <= workspace->most_bytes) return;
  workspace->most_bytes = total;
  int replaced = -1;
  size_t largest = MAX(SMALLEST_REPLACED, size / LARGEST_WASTE);
  for (int i = 0; i < workspace->large_count; i++) {
    size_t offered = workspace->large[i].size;
    if (offered >= size || offered <= largest) continue;
    replaced = i;
    largest = offered;
  }
  if (replaced >= 0) buffer_discard(remove_large(workspace, replaced));
}

static Buffer *take_large(Workspace *workspace, size_t size) {
  lock_if_shared(workspace);
  int index = best_fit(workspace, size);
  Buffer *buffer = index >= 0 ? remove_large(workspace, index) : NULL;
  if (!buffer) make_room(workspace, round_to_class(size));
  unlock_if_shared(workspace);
  if (!buffer) buffer = buffer_new(round_to_class(size), DT_INVALID);
  if (buffer) workspace->lent_bytes += buffer->size;
  return buffer;
}

static Buffer *take_small(Workspace *workspace) {
  if (!workspace->small_count) return buffer_new(WORKSPACE_SMALL_SIZE, DT_INVALID);
  workspace->small_count--;
  return workspace->small[workspace->small_count];
}

Buffer *workspace_take(Workspace *workspace, size_t size) {
  Buffer *buffer = size <= WORKSPACE_SMALL_SIZE ? take_small(workspace) : take_large(workspace, size);
  if (!buffer) return NULL;
  mem_poison(buffer->data, buffer->size);
  mem_unpoison(buffer->data, size);
  return buffer;
}

static void keep_large(Workspace *workspace, Buffer *buffer) {
  workspace->lent_bytes -= MIN(workspace->lent_bytes, buffer->size);  // It may have come from elsewhere.
  lock_if_shared(workspace);
  Buffer *evicted = workspace->large_count == LARGE_COUNT ? remove_large(workspace, 0) : NULL;
  workspace->large[workspace->large_count++] = (Entry){buffer, buffer->size, IN_THIS_RUN};
  workspace->idle_bytes += buffer->size;
  unlock_if_shared(workspace);
  if (evicted) buffer_destroy(evicted);
}

void workspace_return(Workspace *workspace, Buffer *buffer) {
  if (buffer->cell_type || buffer->size < WORKSPACE_SMALL_SIZE || !buffer_claim(buffer)) {
    buffer_release(buffer);
    return;
  }
  mem_poison(buffer->data, buffer->size);
  if (buffer->size > WORKSPACE_SMALL_SIZE)
    keep_large(workspace, buffer);
  else if (workspace->small_count < SMALL_COUNT)
    workspace->small[workspace->small_count++] = buffer;
  else
    buffer_destroy(buffer);
}
