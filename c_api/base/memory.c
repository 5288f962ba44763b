#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Larger requests come from corrupt sizes, and sanitizers abort on them.
static const size_t LARGEST_ALLOCATION = (size_t)1 << 39;
static const size_t HUGE_PAGE = (size_t)2 << 20;

static atomic_bool injecting, injection_lasts;
static atomic_llong successes_left, injected_failures;

int64_t mem_inject_failure(int64_t successes, bool lasting) {
  successes_left = successes;
  injection_lasts = lasting;
  injecting = successes >= 0;
  return atomic_exchange(&injected_failures, 0);
}

static bool may_allocate(size_t size) {
  if (UNLIKELY(atomic_load_explicit(&injecting, memory_order_relaxed))) {
    long long left = successes_left--;
    if (left == 0 || (left < 0 && injection_lasts)) {
      injected_failures++;
      return false;
    }
  }
  return size <= LARGEST_ALLOCATION;
}

void *mem_alloc(size_t size) { return may_allocate(size) ? malloc(size ? size : 1) : NULL; }

void *mem_zeroed(size_t count, size_t size) {
  size_t total;
  if (!CHECKED_MUL(count, size, &total) || !may_allocate(total)) return NULL;
  return calloc(total ? total : 1, 1);
}

void *mem_aligned(size_t size) {
  void *memory = NULL;
  bool huge = size >= HUGE_PAGE;
  if (!may_allocate(size) || posix_memalign(&memory, huge ? HUGE_PAGE : ALIGNMENT, size ? size : 1))
    return NULL;
  // Huge pages spare a large tensor most of its page faults and TLB misses.
  if (huge) madvise(memory, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return memory;
}

void mem_prefault(void *memory, size_t size) {
  enum {
    PAGE = 4096,
    WORTHWHILE = 4 * PAGE,
    POPULATE_WRITE = 23
  };  // Linux before 5.14 refuses it, harmlessly.
  size_t before = (uintptr_t)memory % PAGE;
  if (size >= WORTHWHILE) madvise((char *)memory - before, size + before, POPULATE_WRITE);
}

void *mem_resize(void *memory, size_t size) {
  return may_allocate(size) ? realloc(memory, size ? size : 1) : NULL;
}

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
