// Allocation from malloc's heap, and the memory limit.
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/idle.h"
#include "base/pages.h"

// Larger requests come from corrupt sizes, and sanitizers abort on them.
static const size_t LARGEST_ALLOCATION = (size_t)1 << 39;
static const size_t BYTES_BETWEEN_CHECKS = (size_t)1 << 20;

typedef struct Request {
  size_t size;
  void *resized;  // The block to resize, or NULL.
  bool is_zeroed, is_huge;
} Request;

static ALWAYS_INLINE void *from_heap(Request request) {
  size_t size = MAX(request.size, 1);
  if (request.resized) return realloc(request.resized, size);
  if (request.is_zeroed) return calloc(size, 1);
  return request.is_huge ? heap_huge(size) : malloc(size);
}

// Clients free some of our memory themselves, so it cannot be counted here. The limit is held against what
// the system says is resident.
static atomic_size_t limit, unchecked_bytes;
static Mutex limit_mutex;  // Held from a check until the memory that it allowed is resident.

static void lock_limit(void) { mutex_lock(&limit_mutex); }
static void unlock_limit(void) { mutex_unlock(&limit_mutex); }
static void watch_forks(void) { on_fork(lock_limit, unlock_limit, unlock_limit); }

void mem_set_limit(size_t bytes) {
  static Once once;
  run_once(&once, watch_forks);
  limit = bytes;
}

size_t mem_limit(void) { return limit; }

// Writes to each page, since the system counts none until then.
static void *resident_from_heap(Request request) {
  volatile char *memory = from_heap(request);
  size_t page = page_size();
  for (size_t i = 0; memory && i < request.size; i += page) memory[i] = memory[i];
  return (void *)memory;
}

static void *allocate_if_it_fits(Request request, size_t allowed) {
  LOCK(&limit_mutex);
  return resident_bytes() + request.size <= allowed ? resident_from_heap(request) : NULL;
}

static void *allocate_within(Request request, size_t allowed) {
  size_t unchecked = atomic_fetch_add(&unchecked_bytes, request.size) + request.size;
  if (unchecked < BYTES_BETWEEN_CHECKS) return resident_from_heap(request);
  unchecked_bytes = 0;
  void *memory = allocate_if_it_fits(request, allowed);
  if (memory || request.size > allowed) return memory;
  idle_release_all();
  heap_trim();
  return allocate_if_it_fits(request, allowed);
}

static ALWAYS_INLINE void *allocate(Request request) {
  if (request.size > LARGEST_ALLOCATION) return NULL;
  size_t allowed = atomic_load_explicit(&limit, memory_order_relaxed);
  return UNLIKELY(allowed) ? allocate_within(request, allowed) : from_heap(request);
}

void *mem_alloc(size_t size) { return allocate((Request){.size = size}); }

void *mem_zeroed(size_t count, size_t size) {
  size_t total;
  return CHECKED_MUL(count, size, &total) ? allocate((Request){.size = total, .is_zeroed = true}) : NULL;
}

void *mem_huge(size_t size) { return allocate((Request){.size = size, .is_huge = true}); }
void *mem_resize(void *memory, size_t size) { return allocate((Request){.size = size, .resized = memory}); }

void *mem_copy(const void *data, size_t size) {
  void *copy = mem_alloc(size);
  return copy && size ? memcpy(copy, data, size) : copy;
}

char *mem_text(const char *data, size_t size) {
  char *text = size < SIZE_MAX ? mem_alloc(size + 1) : NULL;
  if (!text) return NULL;
  if (size) memcpy(text, data, size);
  text[size] = '\0';
  return text;
}

char *mem_strdup(const char *text) { return mem_text(text, strlen(text)); }

void mem_free(void *memory) { free(memory); }

// The address of the whole block is stored just before the aligned part.
void *mem_aligned(size_t size) {
  char *block = size <= LARGEST_ALLOCATION ? mem_alloc(size + sizeof block + ALIGNMENT) : NULL;
  if (!block) return NULL;
  char *room = block + sizeof block;
  char **aligned = (char **)(room + (-(uintptr_t)room & (ALIGNMENT - 1)));
  aligned[-1] = block;
  return aligned;
}

void mem_free_aligned(void *memory) {
  if (memory) mem_free(((char **)memory)[-1]);
}
